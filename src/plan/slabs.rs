//! Small buffers as slots of shared blocks, taken and returned in constant time.
//!
//! A slab is a block cut into equal slots. One empty slab of each slot size is kept, so that churn at
//! a slab's edge makes no Vulkan call.

use super::{ALIGNMENT, Extent, block_of, offset_of};

const MAX_SLOT: u64 = 128 << 10;
const MAX_UNITS: usize = (MAX_SLOT / ALIGNMENT) as usize;

/// The first slab of a slot size is small, since a program may have few such buffers. Later ones double.
const FIRST_SLAB: u64 = 256 << 10;
const MAX_SLAB: u64 = 2 << 20;

#[derive(Debug, Default)]
pub(crate) struct Slabs {
    /// By block number.
    slabs: Vec<Option<Slab>>,
    /// By slot size, in units of [`ALIGNMENT`].
    classes: Vec<Class>,
}

#[derive(Debug, Default)]
struct Class {
    /// The slabs that have both used and free slots.
    partial: Vec<usize>,
    empty: Option<usize>,
    /// `empty` has been unused since the last call of `age`.
    stale: bool,
    slabs: u32,
}

#[derive(Debug)]
struct Slab {
    units: usize,
    slots: usize,
    /// The offsets of the free slots, in units; the last is taken next.
    free: Vec<u16>,
    /// Its index in `partial`, while it is there.
    position: usize,
}

/// The slot for `size` bytes, in units. A slot wastes less than a fifth, and past 16 KiB less than a
/// ninth. Finer steps would spread small buffers over more slabs, each of which costs a dispatch.
#[inline]
fn units_for(size: u64) -> usize {
    let units = size.div_ceil(ALIGNMENT).max(1) as usize;
    let step_bits = units.ilog2().saturating_sub(if units > 64 { 3 } else { 2 });
    (units + (1 << step_bits) - 1) >> step_bits << step_bits
}

impl Slabs {
    #[inline]
    pub(crate) fn suits(size: u64) -> bool {
        size <= MAX_SLOT
    }

    /// The size of the next slab for buffers of `size`: a power of two of slots.
    pub(crate) fn next_size(&self, size: u64) -> u64 {
        let units = units_for(size);
        let slabs = self.classes.get(units).map_or(0, |class| class.slabs);
        let (slot, most) = (units as u64 * ALIGNMENT, (FIRST_SLAB << slabs.min(8)).min(MAX_SLAB));
        slot << (most / slot).ilog2()
    }

    /// Adds a block of a size from [`next_size`](Self::next_size), and takes its first slot.
    pub(crate) fn add(&mut self, block: Extent, size: u64) -> Extent {
        let (number, units) = (block_of(block.start), units_for(size));
        if self.slabs.len() <= number {
            self.slabs.resize_with(number + 1, || None);
        }
        self.classes.resize_with(MAX_UNITS + 1, Class::default);
        let (slots, class) = ((block.len() / ALIGNMENT) as usize / units, &mut self.classes[units]);
        let free = (1..slots).rev().map(|slot| (slot * units) as u16).collect();
        self.slabs[number] = Some(Slab { units, slots, free, position: class.partial.len() });
        class.partial.push(number);
        class.slabs += 1;
        Extent::new(block.start, size)
    }

    /// The first `size` bytes of a free slot.
    #[inline]
    pub(crate) fn take(&mut self, size: u64) -> Option<Extent> {
        let class = self.classes.get_mut(units_for(size))?;
        if class.partial.is_empty() {
            class.partial.push(class.empty.take()?);
        }
        let block = *class.partial.last()?;
        let slab = self.slabs[block].as_mut()?;
        let offset = u64::from(slab.free.pop()?) * ALIGNMENT;
        slab.position = class.partial.len() - 1;
        if slab.free.is_empty() {
            class.partial.pop();
        }
        Some(Extent::new(Extent::of_block(block, 0).start + offset, size))
    }

    /// Returns the slot at `address`. The result is a block that is no longer a slab.
    #[inline]
    pub(crate) fn give(&mut self, address: u64) -> Option<usize> {
        let block = block_of(address);
        let slab = self.slabs[block].as_mut()?;
        let class = &mut self.classes[slab.units];
        if slab.free.is_empty() {
            slab.position = class.partial.len();
            class.partial.push(block);
        }
        slab.free.push((offset_of(address) / ALIGNMENT) as u16);
        if slab.free.len() < slab.slots {
            return None;
        }
        let position = slab.position;
        class.partial.swap_remove(position);
        if let Some(moved) =
            class.partial.get(position).and_then(|&moved| self.slabs[moved].as_mut())
        {
            moved.position = position;
        }
        class.stale = false;
        let surplus = class.empty.replace(block)?;
        class.slabs -= 1;
        self.slabs[surplus] = None;
        Some(surplus)
    }

    /// Gives up the slabs that have been empty since the last call, or with `all`, every empty one.
    pub(crate) fn age(&mut self, all: bool) -> Vec<usize> {
        let give_up = |class: &mut Class| {
            let stale = std::mem::replace(&mut class.stale, true);
            class.empty.take_if(|_| all || stale).inspect(|_| class.slabs -= 1)
        };
        let blocks = Vec::from_iter(self.classes.iter_mut().filter_map(give_up));
        blocks.iter().for_each(|&block| self.slabs[block] = None);
        blocks
    }
}
