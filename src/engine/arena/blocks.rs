//! An arena's blocks, which of their bytes are free, and the frames that are on their way back.
//!
//! The blocks have addresses of their own, in which the first block comes first. Each frame starts at the
//! first free range again, so steady frames take turns in the same few ranges, which stay in the cache.

use std::mem;
use std::sync::Arc;

use rangemap::RangeSet;
use slab::Slab;
use smallvec::SmallVec;

use super::ArenaSettings;
use crate::engine::backlog::Need;
use crate::engine::{Core, May};
use crate::error::{Outcome, Reason};
use crate::plan::{ALIGNMENT, Extent, block_of};
use crate::util::Mutex;
use crate::vulkan::{Deferred, LastUse, Lease, Purpose, Region, Wish};

/// A block other than the first goes back once it has lain idle for one or two periods of this many frames.
const IDLE_FRAMES: u64 = 128;
/// With this many frames on their way back, the arena asks how far the GPU has got.
const MAX_UNSEEN: usize = 16;
/// A search tries this many of the first free ranges, and then goes on from where the last one ended. So a
/// frame takes time in proportion to its allocations, however many blocks there are.
const FRONT: usize = 8;

/// A frame seldom has more ranges than these, which need no heap memory.
pub(super) type Ranges = SmallVec<[Extent; 2]>;

/// They outlive the arena until its last frame has come back.
pub(in crate::engine) struct Blocks {
    pub(super) core: Arc<Core>,
    pub(super) settings: ArenaSettings,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each with whether it has been used since the last [`shed`](Blocks::shed).
    blocks: Slab<(Lease, bool)>,
    bytes: u64,
    free: RangeSet<u64>,
    /// Where the open frame's last search ended.
    cursor: u64,
    returned: Deferred<Ranges>,
    /// How many frames are in `returned`, and the end of all that have ever been.
    in_flight: usize,
    last_use: LastUse,
    frames: u64,
}

impl Blocks {
    pub(super) fn new(core: &Arc<Core>, settings: ArenaSettings) -> Self {
        Self { core: Arc::clone(core), settings, state: Mutex::default() }
    }

    pub(super) fn first(&self) -> Option<Region> {
        self.state.lock().blocks.iter().next().map(|(_, (lease, _))| *lease.region())
    }

    pub(super) fn count(&self) -> usize {
        self.state.lock().blocks.len()
    }

    /// Takes the whole of a free range that has `size` bytes at a multiple of `alignment`, and gives its block.
    pub(super) fn take(&self, size: u64, alignment: u64) -> Outcome<(Region, Extent)> {
        let (core, budget, mut has_asked_the_gpu) = (&self.core, self.settings.budget, false);
        loop {
            let mut state = self.collect();
            if let Some(found) = state.take(size, alignment, false) {
                return Ok(found);
            }
            if !mem::replace(&mut has_asked_the_gpu, true) {
                drop(state);
                core.catch_up();
                continue;
            }
            let new_size = state.make_way(size, &self.settings, core);
            drop(state);
            let failure = match new_size.map(|size| self.add(size)) {
                Some(Ok(_)) => continue,
                Some(Err(reason)) if reason.is_out_of_memory() => reason,
                Some(Err(reason)) => return Err(reason),
                None => Reason::ArenaFull { size, budget },
            };
            let mut state = self.collect();
            if let Some(found) = state.take(size, alignment, true) {
                return Ok(found);
            }
            let oldest = state.returned.first(core.queue.progress().submitted());
            drop(state);
            if !oldest
                .map_or(Ok(false), |it| core.backlog(May::Submit).make_way(Need::Until(&it)))?
            {
                return Err(failure);
            }
        }
    }

    /// Adds a block of zeros.
    pub(super) fn add(&self, size: u64) -> Outcome<Region> {
        let (core, ArenaSettings { label, home, extra_usage, .. }) = (&self.core, &self.settings);
        let (label, own_buffer) = (label.as_ref(), Some(*extra_usage));
        let wish = Wish { home: *home, label, own_buffer, ..Wish::new(Purpose::Arena, size) };
        let mut lease = core.backlog(May::Submit).lease(&wish)?;
        let (region, pin) = (*lease.region(), core.gpu.pin()?);
        lease.bytes(region.extent, pin.live()).zero();
        core.stats.lock().bytes_zeroed += size;
        let state = &mut *self.state.lock();
        let whole = Extent::of_block(state.blocks.insert((lease, true)), size);
        state.free.insert(whole.range());
        (state.bytes, state.cursor) = (state.bytes + size, whole.start);
        Ok(region)
    }

    /// Frees the unused end of a range.
    pub(super) fn give(&self, range: Extent) {
        if !range.is_empty() {
            self.state.lock().free.insert(range.range());
        }
    }

    /// Frees a frame's ranges after `until`.
    pub(super) fn take_back(&self, ranges: Ranges, until: LastUse) {
        if !ranges.is_empty() {
            let mut state = self.state.lock();
            state.last_use.extend(&until);
            state.returned.push(until, ranges);
            state.in_flight += 1;
        }
    }

    pub(super) fn count_frame(&self) {
        let mut state = self.state.lock();
        (state.frames, state.cursor) = (state.frames + 1, 0);
        let (frames, in_flight) = (state.frames, state.in_flight);
        drop(state);
        if in_flight >= MAX_UNSEEN && frames.is_multiple_of(MAX_UNSEEN as u64) {
            self.core.refresh();
        }
        if frames.is_multiple_of(IDLE_FRAMES) {
            self.shed(false);
        }
    }

    /// Gives back the idle blocks other than the first: those unused since the last call, or `all`.
    pub(in crate::engine) fn shed(&self, all: bool) {
        let mut state = self.collect();
        let idle =
            Vec::from_iter(state.idle(usize::MAX).skip_while(|&number| number == state.first()));
        for number in idle {
            if !mem::take(&mut state.blocks[number].1) || all {
                state.remove(number);
            }
        }
    }

    /// Locks the state, and frees the ranges of the frames that are known to have finished.
    fn collect(&self) -> std::sync::MutexGuard<'_, State> {
        let mut state = self.state.lock();
        let State { returned, free, in_flight, .. } = &mut *state;
        returned.drain(self.core.queue.progress().reusable(), |ranges| {
            free.extend(ranges.into_iter().map(Extent::range));
            *in_flight -= 1;
        });
        state
    }
}

impl State {
    fn first(&self) -> usize {
        self.blocks.iter().next().map_or(0, |(number, _)| number)
    }

    fn take(&mut self, size: u64, alignment: u64, everywhere: bool) -> Option<(Region, Extent)> {
        let later = self.free.overlapping(self.cursor..u64::MAX);
        let front = self.free.iter().take(if everywhere { usize::MAX } else { FRONT });
        let mut ranges =
            front.chain(later).map(|range| Extent { start: range.start, end: range.end });
        let Some(range) = ranges.find(|range| range.fit(size, alignment).is_some()) else {
            self.cursor = u64::MAX - 1;
            return None;
        };
        self.free.remove(range.range());
        self.cursor = self.cursor.max(range.start);
        let (lease, is_used) = &mut self.blocks[block_of(range.start)];
        *is_used = true;
        Some((*lease.region(), range))
    }

    /// The blocks that are all free, among the first `count` free ranges.
    fn idle(&self, count: usize) -> impl Iterator<Item = usize> {
        let ranges = self.free.iter().take(count).map(|it| (block_of(it.start), it.end - it.start));
        ranges
            .filter(|&(number, len)| self.blocks[number].0.extent().len() == len)
            .map(|(number, _)| number)
    }

    fn remove(&mut self, number: usize) {
        let size = self.blocks.remove(number).0.extent().len();
        self.free.remove(Extent::of_block(number, size).range());
        self.bytes -= size;
    }

    /// The size of a new block for `size` bytes, if the budget allows one. Idle blocks go if that is what it
    /// takes, and so do those that the frames have outgrown.
    fn make_way(&mut self, size: u64, settings: &ArenaSettings, core: &Core) -> Option<u64> {
        let (size, len) = (size.next_multiple_of(ALIGNMENT), |state: &Self, n: usize| {
            state.blocks[n].0.extent().len()
        });
        let is_tight = settings.budget - self.bytes < size;
        let idle = Vec::from_iter(self.idle(if is_tight { usize::MAX } else { FRONT }));
        if settings.budget - self.bytes + idle.iter().map(|&it| len(self, it)).sum::<u64>() < size {
            return None;
        }
        for number in idle {
            if is_tight || number != self.first() && len(self, number) < size {
                self.remove(number);
            }
        }
        // Long allocations get the next of the sizes 2, 3, 4, 6, 8 and so on, which leaves them room to grow.
        let step = (size.next_power_of_two() / 4).max(ALIGNMENT);
        let wanted = if size <= settings.block_size {
            settings.block_size
        } else {
            size.next_multiple_of(step)
        };
        Some(wanted.min(settings.budget - self.bytes).min(core.gpu.info.max_buffer_size))
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        let (serial, state) = (self.core.after_the_engines_work(), &mut *self.state.lock());
        state.last_use.extend(&LastUse::at(serial));
        state.blocks.iter_mut().for_each(|(_, (lease, _))| lease.keep_until(&state.last_use));
    }
}
