//! Memory for data that lives one frame.
//!
//! An arena takes one free range of its [`Blocks`] at a time, and allocates by moving that range's start.
//! What a frame has used goes back to them with its [`LastUse`].

mod blocks;

use std::sync::Arc;
use std::{fmt, mem};

use ash::vk;

pub(super) use blocks::Blocks;
use blocks::Ranges;

use super::{Core, Notice};
use crate::error::{Error, Outcome, Reason};
use crate::plan::{ALIGNMENT, Extent, Home, offset_of};
use crate::util::{drain_stores, out_of_line};
use crate::validate;
use crate::vulkan::{Hold, HostBytes, LastUse, Region};

/// [`ArenaOptions`](crate::ArenaOptions) describes each field.
#[derive(Clone, Debug)]
pub(crate) struct ArenaSettings {
    pub(crate) label: Option<Arc<str>>,
    pub(crate) home: Home,
    pub(crate) block_size: u64,
    pub(crate) budget: u64,
    pub(crate) extra_usage: vk::BufferUsageFlags,
}

pub(crate) struct Arena {
    /// The unused end of the range in hand, in the blocks' own addresses.
    room: Extent,
    /// The start of that range, and the block that it lies in.
    room_taken_at: u64,
    block: Region,
    /// The alignment that suits any binding.
    alignment: u64,
    /// The earlier ranges of the open frame.
    used: Ranges,
    /// It has one while the open frame has any bytes.
    hold: Option<Hold>,
    blocks: Arc<Blocks>,
}

/// The ranges that one frame has used.
pub(crate) struct Frame {
    used: Ranges,
    blocks: Arc<Blocks>,
}

impl Arena {
    pub(crate) fn new(core: &Arc<Core>, mut settings: ArenaSettings) -> Outcome<Self> {
        core.gpu.check()?;
        validate::arena(settings.block_size, settings.budget, settings.home.is_coherent())?;
        settings.budget = settings.budget / ALIGNMENT * ALIGNMENT;
        let largest = settings.budget.min(core.gpu.info.max_buffer_size);
        settings.block_size = settings.block_size.min(largest).next_multiple_of(ALIGNMENT);
        let blocks = core.arenas.add(Blocks::new(core, settings));
        Ok(Self {
            room: Extent::default(),
            room_taken_at: 0,
            block: blocks.add(blocks.settings.block_size)?,
            alignment: core.gpu.binding_alignment,
            used: Ranges::new(),
            hold: None,
            blocks,
        })
    }

    #[inline]
    pub(crate) fn binding_alignment(&self) -> u64 {
        self.alignment
    }

    pub(crate) fn first_handle(&self) -> vk::Buffer {
        self.blocks.first().map_or(vk::Buffer::null(), |block| block.handle)
    }

    #[cold]
    pub(crate) fn fail(&self, operation: &'static str, reason: Reason) -> Error {
        self.blocks.core.fail(operation, self.blocks.settings.label.as_ref(), reason)
    }

    /// `size` bytes for the open frame, at an offset that is a multiple of `alignment`.
    #[inline(always)]
    pub(crate) fn allocate(
        &mut self,
        operation: &'static str,
        size: u64,
        alignment: u64,
    ) -> Result<Extent, Error> {
        let works = |hold: &Hold| hold.live().gpu().lost().is_none();
        let extent = match self.room.fit(size, alignment) {
            Some(extent) if size > 0 && self.hold.as_ref().is_some_and(works) => {
                self.room.start = extent.end;
                extent
            }
            _ => out_of_line(|| {
                self.allocate_slowly(size, alignment).map_err(|reason| self.fail(operation, reason))
            })?,
        };
        Ok(Extent::new(self.block.extent.start + offset_of(extent.start), size))
    }

    /// Where the last allocation, `extent`, lies in Vulkan's terms.
    #[inline(always)]
    pub(crate) fn region(&self, extent: Extent) -> Region {
        self.block.at(extent)
    }

    /// Where the last allocation, `extent`, is mapped.
    pub(crate) fn pointer(&self, extent: Extent) -> *mut u8 {
        self.block.host().map_or(std::ptr::null_mut(), |block| block.pointer_to(extent.start))
    }

    /// Fills `extent`, part of the last allocation, sharing a long copy among threads.
    #[inline(always)]
    pub(crate) fn write(&mut self, extent: Extent, data: &[u8]) {
        if let Some((hold, block)) =
            self.hold.as_ref().zip(self.block.host()).filter(|_| !data.is_empty())
        {
            assert!(self.block.extent.contains(extent));
            // SAFETY: the bytes are the open frame's, so their block stays and nothing else uses them.
            unsafe { HostBytes::new(block, extent, hold.live()) }
                .write_undrained(data, &self.blocks.core.copier);
        }
    }

    fn allocate_slowly(&mut self, size: u64, alignment: u64) -> Outcome<Extent> {
        let (gpu, settings) = (&self.blocks.core.gpu, &self.blocks.settings);
        gpu.check()?;
        validate::arena_slice(size, alignment, settings.budget.min(gpu.info.max_buffer_size))?;
        if size == 0 {
            // With no range in hand, the last block may have gone.
            self.block = self.blocks.first().filter(|_| self.hold.is_none()).unwrap_or(self.block);
            return Ok(Extent::default());
        }
        self.give_room_back();
        let (block, room) = self.blocks.take(size, alignment)?;
        (self.block, self.room, self.room_taken_at) = (block, room, room.start);
        if self.hold.is_none() {
            let Blocks { core, settings, .. } = &*self.blocks;
            self.hold = Some(core.gpu.hold("the open frame of an Arena", settings.label.as_ref())?);
        }
        let extent = room.fit(size, alignment).expect("the range was taken for this");
        self.room.start = extent.end;
        Ok(extent)
    }

    /// Adds what has been used of the range in hand to the open frame, and frees the rest.
    fn give_room_back(&mut self) {
        let room = mem::take(&mut self.room);
        let used = Extent { start: mem::take(&mut self.room_taken_at), end: room.start };
        self.used.extend((!used.is_empty()).then_some(used));
        self.blocks.give(room);
    }

    pub(crate) fn end_frame(&mut self) -> Frame {
        self.give_room_back();
        drain_stores();
        self.hold = None;
        self.blocks.count_frame();
        Frame { used: mem::take(&mut self.used), blocks: Arc::clone(&self.blocks) }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        drain_stores();
    }
}

impl Frame {
    /// The GPU has finished with it.
    pub(crate) fn recycle(mut self) {
        self.blocks.take_back(mem::take(&mut self.used), LastUse::default());
    }

    pub(crate) fn recycle_with(self, submit: &Notice) {
        if std::ptr::eq(submit.core(), &*self.blocks.core) {
            // SAFETY: it is a submitted value of one of this device's own timelines.
            unsafe { self.recycle_after(submit.point()) };
        }
    }

    /// # Safety
    ///
    /// That of [`Arena::recycle_after`](crate::Arena::recycle_after).
    pub(crate) unsafe fn recycle_after(mut self, point: (vk::Semaphore, u64)) {
        if self.used.is_empty() {
            return;
        }
        // SAFETY: the caller's contract.
        if let Some(last_use) = unsafe { self.blocks.core.last_use_at(point) } {
            self.blocks.take_back(mem::take(&mut self.used), last_use);
        }
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        if !self.used.is_empty() {
            let until = LastUse::at(self.blocks.core.after_the_engines_work());
            self.blocks.take_back(mem::take(&mut self.used), until);
        }
    }
}

impl fmt::Debug for Arena {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (label, blocks) = (&self.blocks.settings.label, self.blocks.count());
        f.debug_struct("Arena").field("label", label).field("blocks", &blocks).finish()
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.used.iter().map(|range| range.len()).sum::<u64>())
    }
}
