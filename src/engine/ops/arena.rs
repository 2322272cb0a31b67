//! Memory for data that lives one frame.
//!
//! An arena takes one free range of a block at a time, and allocates by moving that range's start.
//! What a frame has used comes back with its [`LastUse`]. Each frame starts at the first free range
//! again, so steady frames take turns in the same few ranges, which stay in the cache.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, mem};

use ash::vk;
use smallvec::SmallVec;

use super::Notice;
use crate::engine::Engine;
use crate::error::{Error, Outcome, Reason, Refusal};
use crate::plan::{ALIGNMENT, Extent, FreeRanges, Home, block_of};
use crate::util::{Held, Mutex, drain_stores, out_of_line};
use crate::validate;
use crate::vulkan::{Hold, HostBytes, LastUse, Lease, Placement, Point, Region};

/// A block other than the first goes back to the device once this many frames have not used it.
const IDLE_FRAMES: u64 = 256;

/// A frame seldom has more ranges than these, which need no heap memory.
type Ranges = SmallVec<[Extent; 2]>;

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
    /// The unused end of the range in hand, which is part of `blocks[current]`.
    room: Extent,
    current: usize,
    /// The start of that range.
    room_taken_at: u64,
    /// The alignment that suits any binding.
    alignment: u64,
    blocks: Vec<Block>,
    /// The earlier ranges of the open frame.
    used: Ranges,
    frames: u64,
    settings: ArenaSettings,
    hold: Hold,
    home: Arc<FrameHome>,
}

struct Block {
    lease: Lease,
    free: FreeRanges,
    last_frame: u64,
    _held: Held,
}

/// Where frames come back to. It outlives the arena until the last has, and then frees the blocks.
struct FrameHome {
    returned: Mutex<Vec<(Ranges, LastUse)>>,
    orphaned_blocks: Mutex<Vec<Block>>,
    engine: Arc<Engine>,
}

/// The ranges that one frame has used.
pub(crate) struct Frame {
    used: Ranges,
    home: Arc<FrameHome>,
}

impl Arena {
    pub(crate) fn new(engine: &Arc<Engine>, mut settings: ArenaSettings) -> Outcome<Self> {
        engine.gpu.check()?;
        validate::arena(settings.block_size, settings.budget, settings.home.is_coherent())?;
        settings.budget = settings.budget / ALIGNMENT * ALIGNMENT;
        let largest = settings.budget.min(engine.gpu.info.max_buffer_size);
        settings.block_size = settings.block_size.min(largest).next_multiple_of(ALIGNMENT);
        let refusal =
            Refusal::of(settings.label.as_ref(), Reason::StillWriting { what: "an Arena" });
        let (returned, orphaned_blocks) = Default::default();
        let mut arena = Self {
            room: Extent::default(),
            current: 0,
            room_taken_at: 0,
            alignment: engine.gpu.binding_alignment,
            blocks: Vec::new(),
            used: Ranges::new(),
            frames: 0,
            hold: engine.gpu.hold(refusal)?,
            home: Arc::new(FrameHome { returned, orphaned_blocks, engine: Arc::clone(engine) }),
            settings,
        };
        engine.arenas.fetch_add(1, Relaxed);
        arena.add_block(arena.settings.block_size)?;
        Ok(arena)
    }

    #[inline]
    pub(crate) fn binding_alignment(&self) -> u64 {
        self.alignment
    }

    pub(crate) fn first_handle(&self) -> vk::Buffer {
        self.blocks.first().map_or(vk::Buffer::null(), |block| block.lease.region().handle)
    }

    #[cold]
    pub(crate) fn fail(&self, operation: &'static str, reason: Reason) -> Error {
        self.home.engine.fail(operation, self.settings.label.as_ref(), reason)
    }

    /// `size` bytes for the open frame, at an offset that is a multiple of `alignment`.
    #[inline(always)]
    pub(crate) fn allocate(
        &mut self,
        operation: &'static str,
        size: u64,
        alignment: u64,
    ) -> Result<Extent, Error> {
        match self.room.fit(size, alignment) {
            Some(extent) if size > 0 && self.hold.live().gpu().lost().is_none() => {
                self.room.start = extent.end;
                Ok(extent)
            }
            _ => out_of_line(move || {
                self.allocate_slowly(size, alignment).map_err(|reason| self.fail(operation, reason))
            }),
        }
    }

    /// Where the last allocation, `extent`, lies in Vulkan's terms.
    #[inline(always)]
    pub(crate) fn region(&self, extent: Extent) -> Region {
        self.blocks[self.current].lease.region().at(extent)
    }

    /// Part of the last allocation.
    #[inline(always)]
    pub(crate) fn bytes(&mut self, extent: Extent) -> HostBytes<'_> {
        self.blocks[self.current].lease.bytes(extent, self.hold.live())
    }

    /// Fills `extent`, part of the last allocation, sharing a long copy among threads.
    #[inline(always)]
    pub(crate) fn write(&mut self, extent: Extent, data: &[u8]) {
        let mut bytes = self.blocks[self.current].lease.bytes(extent, self.hold.live());
        bytes.write_undrained(data, &self.home.engine.copier);
    }

    fn allocate_slowly(&mut self, size: u64, alignment: u64) -> Outcome<Extent> {
        let engine = Arc::clone(&self.home.engine);
        engine.gpu.check()?;
        let budget = self.settings.budget;
        validate::arena_slice(size, alignment, budget.min(engine.gpu.info.max_buffer_size))?;
        if let Some(block) = self.blocks.get(self.current).filter(|_| size == 0) {
            return Ok(block.lease.prefix(0));
        }
        self.give_room_back();
        let mut asked_the_gpu = false;
        loop {
            self.collect_frames();
            if let Some(extent) = self.take_room(size, alignment) {
                return Ok(extent);
            }
            if !mem::replace(&mut asked_the_gpu, true) {
                engine.catch_up();
                continue;
            }
            let failure = match self.grow(size.next_multiple_of(ALIGNMENT)) {
                Ok(true) => continue,
                Ok(false) => Reason::ArenaFull { size, budget },
                Err(reason) if reason.is_out_of_memory() => reason,
                Err(reason) => return Err(reason),
            };
            let submitted = engine.queue.progress().submitted();
            let returned = self.home.returned.lock();
            let oldest =
                returned.iter().map(|(_, until)| until).find(|u| u.serial <= submitted).cloned();
            drop(returned);
            engine.stall_for(&oldest.ok_or(failure)?)?;
        }
    }

    /// Adds what has been used of the range in hand to the open frame, and frees the rest.
    fn give_room_back(&mut self) {
        let room = mem::take(&mut self.room);
        let used = Extent { start: mem::take(&mut self.room_taken_at), end: room.start };
        self.used.extend((!used.is_empty()).then_some(used));
        if let Some(block) = self.blocks.get_mut(self.current) {
            block.free.give(room);
        }
    }

    fn take_room(&mut self, size: u64, alignment: u64) -> Option<Extent> {
        let mut blocks = self.blocks.iter_mut().enumerate();
        (self.current, self.room) =
            blocks.find_map(|(index, block)| Some((index, block.free.take(size, alignment)?)))?;
        (self.room_taken_at, self.blocks[self.current].last_frame) = (self.room.start, self.frames);
        self.room.fit(size, alignment).inspect(|extent| self.room.start = extent.end)
    }

    /// Frees the ranges of the returned frames that are known to have finished.
    fn collect_frames(&mut self) {
        let reached = self.home.engine.queue.progress().reusable();
        let mut returned = self.home.returned.lock();
        for range in returned
            .extract_if(.., |(_, until)| until.has_passed(reached))
            .flat_map(|(used, _)| used)
        {
            let holds =
                |block: &&mut Block| block_of(block.lease.extent().start) == block_of(range.start);
            self.blocks.iter_mut().filter(holds).for_each(|block| block.free.give(range));
        }
    }

    /// Adds a block of at least `size` bytes, in place of idle ones if the budget requires it.
    fn grow(&mut self, size: u64) -> Outcome<bool> {
        let spare = |blocks: &[Block], counts: fn(&Block) -> bool| {
            let taken = blocks.iter().filter(|block| counts(block)).map(|b| b.lease.extent().len());
            self.settings.budget - taken.sum::<u64>()
        };
        let (now, at_best) = (spare(&self.blocks, |_| true), spare(&self.blocks, |b| !b.is_idle()));
        if at_best < size {
            return Ok(false);
        }
        if now < size {
            self.drop_blocks(|_, block| block.is_idle());
        }
        let room = if now < size { at_best } else { now };
        self.add_block(self.settings.block_size.max(size).min(room)).map(|()| true)
    }

    fn add_block(&mut self, size: u64) -> Outcome {
        let (engine, settings) = (&self.home.engine, &self.settings);
        let label = Some(settings.label.as_deref().unwrap_or("vkbuf arena"));
        let placement =
            Placement::OwnBuffer { label, extra_usage: settings.extra_usage, families: 0 };
        let mut lease = engine.allocate(|| engine.store.lease(size, settings.home, placement))?;
        let extent = lease.extent();
        lease.bytes(extent, self.hold.live()).zero();
        engine.stats.lock().bytes_zeroed += size;
        let (free, _held) = (FreeRanges::new(extent), Held::new(&engine.held, size));
        self.blocks.push(Block { lease, free, last_frame: self.frames, _held });
        Ok(())
    }

    /// No range may be in hand.
    fn drop_blocks(&mut self, unwanted: impl Fn(usize, &Block) -> bool) {
        let mut indices = 0..;
        self.blocks.retain(|block| !indices.next().is_some_and(|index| unwanted(index, block)));
        self.current = 0;
    }

    pub(crate) fn end_frame(&mut self) -> Frame {
        self.give_room_back();
        drain_stores();
        self.frames += 1;
        let stale = self.frames.saturating_sub(IDLE_FRAMES);
        self.drop_blocks(|index, block| index > 0 && block.last_frame < stale && block.is_idle());
        Frame { used: mem::take(&mut self.used), home: Arc::clone(&self.home) }
    }
}

impl Block {
    fn is_idle(&self) -> bool {
        self.free.is(self.lease.extent())
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        drain_stores();
        *self.home.orphaned_blocks.lock() = mem::take(&mut self.blocks);
    }
}

impl Drop for FrameHome {
    fn drop(&mut self) {
        let mut last_use = LastUse::at(self.engine.after_the_engines_work());
        self.engine.arenas.fetch_sub(1, Relaxed);
        self.returned.lock().iter().for_each(|(_, until)| last_use.extend(until));
        for Block { lease, .. } in self.orphaned_blocks.lock().iter_mut() {
            lease.keep_until(&last_use);
            self.engine.count_garbage(lease.extent().len(), last_use.serial, Default::default());
        }
    }
}

impl Frame {
    /// The GPU has finished with it.
    pub(crate) fn recycle(mut self) {
        self.come_back(LastUse::default());
    }

    pub(crate) fn recycle_with(self, submit: &Notice) {
        if std::ptr::eq(submit.engine(), &*self.home.engine) {
            // SAFETY: it is a submitted value of one of this device's own timelines.
            unsafe { self.recycle_after(submit.point()) };
        }
    }

    /// # Safety
    ///
    /// That of [`Arena::recycle_after`](crate::Arena::recycle_after).
    pub(crate) unsafe fn recycle_after(mut self, point: Point) {
        // SAFETY: the caller's contract.
        if let Some(last_use) = unsafe { self.home.engine.last_use_at(point) } {
            self.come_back(last_use);
        }
    }

    fn come_back(&mut self, last_use: LastUse) {
        if !self.used.is_empty() {
            self.home.returned.lock().push((mem::take(&mut self.used), last_use));
        }
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        if !self.used.is_empty() {
            self.come_back(LastUse::at(self.home.engine.after_the_engines_work()));
        }
    }
}

impl fmt::Debug for Arena {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (label, blocks) = (&self.settings.label, self.blocks.len());
        f.debug_struct("Arena").field("label", label).field("blocks", &blocks).finish()
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.used.iter().map(|range| range.len()).sum::<u64>())
    }
}
