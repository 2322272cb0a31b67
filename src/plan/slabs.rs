//! Small buffers as slots of shared blocks, taken and returned in constant time.
//!
//! A slab is a block cut into equal slots, whose size is a power of two. One empty slab of each
//! size is kept, so that churn at a slab's edge makes no Vulkan call.

use super::{ALIGNMENT, Extent, block_of, offset_of};

pub(crate) const SLAB_SIZE: u64 = 2 << 20;
const MAX_SLOT: u64 = 128 << 10;
const CLASSES: usize = (MAX_SLOT / ALIGNMENT).ilog2() as usize + 1;

#[derive(Debug, Default)]
pub(crate) struct Slabs {
    /// By block number.
    slabs: Vec<Option<Slab>>,
    classes: [Class; CLASSES],
}

#[derive(Debug, Default)]
struct Class {
    /// The slabs that have both used and free slots.
    partial: Vec<usize>,
    empty: Option<usize>,
}

#[derive(Debug)]
struct Slab {
    class: usize,
    /// Slot numbers; the last is taken next.
    free: Vec<u16>,
    /// Its index in `partial`, while it is there.
    position: usize,
}

fn class_of(size: u64) -> usize {
    size.div_ceil(ALIGNMENT).next_power_of_two().ilog2() as usize
}

fn slot_count(class: usize) -> usize {
    ((SLAB_SIZE / ALIGNMENT) >> class) as usize
}

impl Slabs {
    pub(crate) fn suits(size: u64) -> bool {
        size <= MAX_SLOT
    }

    /// Adds a block of [`SLAB_SIZE`] bytes, after `take(size)` found no slot.
    pub(crate) fn add(&mut self, block: usize, size: u64) {
        let class = class_of(size);
        if self.slabs.len() <= block {
            self.slabs.resize_with(block + 1, || None);
        }
        let free = (0..slot_count(class) as u16).rev().collect();
        self.slabs[block] = Some(Slab { class, free, position: 0 });
        self.classes[class].empty = Some(block);
    }

    /// The first `size` bytes of a free slot.
    pub(crate) fn take(&mut self, size: u64) -> Option<Extent> {
        let class = &mut self.classes[class_of(size)];
        if class.partial.is_empty() {
            class.partial.push(class.empty.take()?);
        }
        let block = *class.partial.last()?;
        let slab = self.slabs[block].as_mut()?;
        let slot = slab.free.pop()?;
        slab.position = class.partial.len() - 1;
        if slab.free.is_empty() {
            class.partial.pop();
        }
        Some(Extent::new(
            Extent::of_block(block, 0).start + ((u64::from(slot) * ALIGNMENT) << slab.class),
            size,
        ))
    }

    /// Returns the slot at `address`. The result is a block that is no longer a slab.
    pub(crate) fn give(&mut self, address: u64) -> Option<usize> {
        let block = block_of(address);
        let slab = self.slabs[block].as_mut()?;
        let class = &mut self.classes[slab.class];
        if slab.free.is_empty() {
            slab.position = class.partial.len();
            class.partial.push(block);
        }
        slab.free.push(((offset_of(address) / ALIGNMENT) >> slab.class) as u16);
        if slab.free.len() < slot_count(slab.class) {
            return None;
        }
        let position = slab.position;
        class.partial.swap_remove(position);
        if let Some(moved) =
            class.partial.get(position).and_then(|&moved| self.slabs[moved].as_mut())
        {
            moved.position = position;
        }
        let surplus = class.empty.replace(block)?;
        self.slabs[surplus] = None;
        Some(surplus)
    }

    /// Gives up the empty slabs.
    pub(crate) fn trim(&mut self) -> Vec<usize> {
        let blocks: Vec<_> =
            self.classes.iter_mut().filter_map(|class| class.empty.take()).collect();
        blocks.iter().for_each(|&block| self.slabs[block] = None);
        blocks
    }
}
