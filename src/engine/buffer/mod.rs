//! A buffer: what never changes about it, the way to the rest, and its end.

mod create;
mod defragment;
mod map;
mod pool;
mod share;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::{fmt, iter, mem};

pub(crate) use create::{BufferSettings, Description};
pub(crate) use defragment::defragment;
pub(crate) use map::View;
pub(crate) use pool::{Pool, PoolSettings};
pub(crate) use share::{EngineUse, Share};

use super::lanes::{BufferEntry, Job, LaneGuard, LiveLane, Released, Task};
use super::{BRIEF, Core};
use crate::error::{Error, Outcome, Reason};
use crate::plan::{Extent, Footprint, Records};
use crate::util::{Counted, Quiet, Recycle, Spare, out_of_line};
use crate::validate::{self, Argument, MapState, Shape, Span, Status};
use crate::vulkan::{HostBytes, LastUse, Live, Region};

/// Allocations that a lane keeps for later buffers.
const MAX_SPARE: usize = 64;

pub(crate) type Buffer = Counted<BufferInner>;

/// Heap memory that a lane's lock guards, for reuse.
#[derive(Default)]
pub(crate) struct Spares {
    /// Each with a slot that no buffer has.
    handles: Vec<(Spare<BufferInner>, usize)>,
    /// An empty list for the next writer. Growing one afresh costs page faults.
    records: Records,
}

impl Spares {
    /// Gives back those of a lane.
    pub(super) fn trim(lane: &mut LaneGuard<'_, Self>) {
        mem::take(lane.extra()).handles.into_iter().for_each(|(_, slot)| lane.remove(slot));
    }
}

pub(crate) struct BufferInner {
    pub(super) core: Arc<Core>,
    /// Where its state is.
    pub(super) lane: usize,
    pub(super) slot: usize,
    pub(super) shape: Shape,
    /// Alive until its entry has released it. Only the last handle can change it, by a move.
    pub(super) region: Region,
    label: Option<Arc<str>>,
    pub(super) has_extra_usage: bool,
    /// Its location promises the engine a pointer.
    pub(super) has_host_pointer: bool,
    /// How much its last writer or encoder wrote, as a hint for the next.
    pub(super) last_list_bytes: AtomicU32,
}

impl BufferInner {
    #[inline]
    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.core
    }

    #[inline]
    pub(crate) fn shape(&self) -> Shape {
        self.shape
    }

    pub(crate) fn region(&self) -> &Region {
        &self.region
    }

    pub(crate) fn label(&self) -> Option<&Arc<str>> {
        self.label.as_ref()
    }

    /// Tells it from every other live buffer. It is never 0 or 1.
    #[inline(always)]
    pub(super) fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// The buffer as an argument of a call on `core`.
    #[inline]
    pub(crate) fn argument(&self, core: &Arc<Core>) -> Argument {
        Argument { shape: self.shape, ours: Arc::ptr_eq(&self.core, core) }
    }

    #[cold]
    pub(crate) fn fail(&self, operation: &'static str, reason: Reason) -> Error {
        self.core.fail(operation, self.label.as_ref(), reason)
    }

    pub(crate) fn map_state(&self) -> MapState {
        self.lock().entry(self.slot).status().map_state
    }

    pub(crate) fn destroy(&self) {
        self.change(|entry| entry.destroy());
    }

    #[inline]
    pub(super) fn at(&self, span: Span) -> Extent {
        self.region.extent.at(span)
    }

    #[inline]
    pub(super) fn lock(&self) -> LaneGuard<'_, Spares> {
        self.core.lanes.lock(self.lane)
    }

    #[inline]
    pub(super) fn lock_live(&self) -> Outcome<LiveLane<'_, Spares>> {
        self.core.lanes.lock_live(self.lane, &self.core.gpu)
    }

    /// Fails unless the queue may use the buffer at this moment.
    pub(super) fn check_available(&self) -> Outcome {
        validate::available(self.lock_live()?.entry(self.slot).status())
    }

    /// As [`check_available`](Self::check_available), and it gives an empty list with heap memory at hand.
    pub(super) fn take_spare_records(&self) -> Outcome<Records> {
        let mut lane = self.lock_live()?;
        validate::available(lane.entry(self.slot).status())?;
        Ok(mem::take(&mut lane.extra().records))
    }

    pub(super) fn keep_spare_records(&self, empty: &mut Records) {
        mem::swap(&mut self.lock().extra().records, empty);
    }

    /// Locks the lane once no other thread has a job on any of `extent`.
    pub(super) fn lock_for(&self, extent: Extent) -> Outcome<LiveLane<'_, Spares>> {
        Ok(self.lock_unless(iter::once(extent), |_| false)?.0)
    }

    /// As [`lock_for`](Self::lock_for), but it does not wait for a job that submits if `lines_up` agrees,
    /// given how many lists have done so. It returns whether there is such a job.
    pub(super) fn lock_unless(
        &self,
        extents: impl Iterator<Item = Extent> + Clone,
        lines_up: impl Fn(usize) -> bool,
    ) -> Outcome<(LiveLane<'_, Spares>, bool)> {
        loop {
            let mut lane = self.lock_live()?;
            let entry = lane.entry(self.slot);
            let Some(job) = entry.job_on(extents.clone()) else { return Ok((lane, false)) };
            if job.task == Task::Submit && lines_up(entry.lined_up()) {
                return Ok((lane, true));
            }
            drop(lane);
            if job.task == Task::Submit {
                self.core.check_queues_unlocked()?;
            }
            job.wait();
        }
    }

    /// Begins a job, and unlocks the lane.
    pub(super) fn begin_job(
        &self,
        mut lane: LiveLane<'_, Spares>,
        bytes: Footprint,
        task: Task,
    ) -> Working<'_> {
        Working {
            job: lane.entry(self.slot).begin_job(bytes, task),
            buffer: self,
            _quiet: Quiet::begin(),
        }
    }

    /// Makes a change that may release the mapping or the memory.
    pub(super) fn change(&self, change: impl FnOnce(&mut BufferEntry<'_>) -> Released) {
        let mut lane = self.lock();
        let released = change(&mut lane.entry(self.slot));
        self.dispose(lane, released);
    }

    /// Unlocks the lane, and then disposes of what its entry has released.
    #[inline]
    fn dispose(&self, lane: LaneGuard<'_, Spares>, mut released: Released) {
        drop(lane);
        let last_use = released.region.take();
        if released.had_mapping() {
            end_mapping(&self.core, released);
        }
        if last_use.is_some_and(|last_use| self.core.store.retire(&self.region, &last_use)) {
            self.core.sweep();
        }
    }

    /// Zeroes `gaps`, and then runs `work` on `extent`, in the buffer's own memory, where it touches `len` bytes.
    /// If that is much to do, the lane is unlocked meanwhile, and only calls that touch `extent` wait.
    ///
    /// # Safety
    ///
    /// The memory is host-visible, and the buffer is idle, not destroyed, and has no view. No job is on
    /// `extent`, and the gaps have been taken under this lock.
    pub(super) unsafe fn work_on_host<T>(
        &self,
        mut lane: LiveLane<'_, Spares>,
        gaps: &[Extent],
        (extent, len): (Extent, u64),
        work: impl FnOnce(HostBytes<'_>, Live<'_>) -> T,
    ) -> Outcome<T> {
        let run = |live: Live<'_>| {
            let block = self.region.host().expect("the memory is host-visible");
            // SAFETY: by the contract above, the lane's lock or the job keeps everyone else away.
            let mut bytes = unsafe { HostBytes::new(block, self.region.extent, live) };
            gaps.iter().for_each(|&gap| bytes.part(gap).zero());
            work(bytes.part(extent), live)
        };
        if gaps.iter().map(|gap| gap.len()).sum::<u64>() + len <= BRIEF {
            return Ok(run(lane.split(self.slot).1));
        }
        let pin = self.core.gpu.pin()?;
        let hull = gaps.iter().fold(extent, |hull, &gap| hull.hull(gap));
        let _job = self.begin_job(lane, Footprint::new([hull]), Task::Copy);
        let value = run(pin.live());
        drop(pin);
        Ok(value)
    }
}

/// A job on a buffer, which ends when this is dropped.
pub(super) struct Working<'a> {
    buffer: &'a BufferInner,
    job: Job,
    _quiet: Quiet,
}

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.buffer.change(|entry| entry.end_job(&self.job, self.buffer.region.extent));
    }
}

/// Keeps a buffer's memory and Vulkan handle valid, even if the buffer is destroyed.
pub(super) struct Retained(Buffer);

impl Retained {
    /// It fails if the buffer's state breaks `rule`, which must refuse a destroyed buffer.
    pub(super) fn new(buffer: &Buffer, rule: fn(Status) -> Outcome) -> Outcome<Self> {
        let mut lane = buffer.lock_live()?;
        let mut entry = lane.entry(buffer.slot);
        rule(entry.status())?;
        entry.retain();
        Ok(Self(buffer.clone()))
    }

    pub(super) fn buffer(&self) -> &Buffer {
        &self.0
    }
}

impl Clone for Retained {
    fn clone(&self) -> Self {
        self.0.lock().entry(self.0.slot).retain();
        Self(self.0.clone())
    }
}

impl Drop for Retained {
    fn drop(&mut self) {
        self.0.change(|entry| entry.let_go());
    }
}

impl fmt::Debug for BufferInner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("label", &self.label)
            .field("size", &self.shape.size())
            .field("usage", &self.shape.usage())
            .finish()
    }
}

impl Recycle for BufferInner {
    #[inline]
    fn recycle(self, allocation: Spare<Self>) {
        let mut lane = self.lock();
        let Some(serial) = lane.entry(self.slot).release_simply() else {
            return out_of_line(|| {
                let released = lane.entry(self.slot).destroy();
                lane.remove(self.slot);
                self.dispose(lane, released);
            });
        };
        match &mut lane.extra().handles {
            spare if spare.len() < MAX_SPARE => spare.push((allocation, self.slot)),
            _ => lane.remove(self.slot),
        }
        drop(lane);
        if self.core.store.retire(&self.region, &LastUse::at(serial)) {
            self.core.sweep();
        }
    }
}

/// Wakes a cancelled map, and ends the mapping of a destroyed buffer. Must run under no lock.
pub(super) fn end_mapping(core: &Core, released: Released) {
    if let Some((mapping, pin)) = released.mapping.zip(core.gpu.pin().ok()) {
        mapping.bytes().lock().discard(pin.live());
    }
    released.request.inspect(|request| request.wake());
}
