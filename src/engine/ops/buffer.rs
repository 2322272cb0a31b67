//! A buffer: what never changes about it, the way to the rest, and its end.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::BRIEF;
use super::create::Traits;
use crate::engine::Engine;
use crate::engine::buffers::{BufferEntry, Footprint, LaneGuard, LiveLane, Released, Task};
use crate::engine::staging::Cursor;
use crate::error::{Error, Outcome, Reason};
use crate::plan::{Extent, Serial, Transfer};
use crate::util::{Counted, Recycle, Spare};
use crate::validate::{self, Argument, MapState, Shape, Span, Status};
use crate::vulkan::{HostBytes, Live, Region};

/// Allocations that a lane keeps for later buffers.
const MAX_SPARE: usize = 64;

pub(crate) type Buffer = Counted<BufferInner>;

/// What a lane's lock guards besides the state of its buffers.
#[derive(Default)]
pub(crate) struct LaneExtra {
    pub(super) cursor: Cursor,
    pub(super) spare_handles: Vec<Spare<BufferInner>>,
    /// An empty list for the next writer. Growing one afresh costs page faults.
    pub(super) spare_records: Vec<Transfer>,
}

pub(crate) struct BufferInner {
    pub(super) engine: Arc<Engine>,
    /// Where its state is.
    pub(super) lane: usize,
    pub(super) slot: usize,
    pub(super) shape: Shape,
    /// Alive until its entry has released it.
    pub(super) region: Region,
    pub(super) label: Option<Arc<str>>,
    pub(super) traits: Traits,
    /// How much its last writer wrote, as a hint for the next; 0 if it has had none.
    pub(super) last_writer_bytes: AtomicU32,
}

impl BufferInner {
    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.engine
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

    /// The buffer as an argument of a call on `engine`.
    #[inline]
    pub(crate) fn argument(&self, engine: &Arc<Engine>) -> Argument {
        Argument { shape: self.shape, ours: Arc::ptr_eq(&self.engine, engine) }
    }

    #[cold]
    pub(crate) fn fail(&self, operation: &'static str, reason: Reason) -> Error {
        self.engine.fail(operation, self.label.as_ref(), reason)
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
    pub(super) fn lock(&self) -> LaneGuard<'_, LaneExtra> {
        self.engine.lanes.lock(self.lane)
    }

    #[inline]
    pub(super) fn lock_live(&self) -> Outcome<LiveLane<'_, LaneExtra>> {
        self.engine.lanes.lock_live(self.lane, &self.engine.gpu)
    }

    /// Locks the lane once no other thread has a job on any of `extent`.
    pub(super) fn lock_for(&self, extent: Extent) -> Outcome<LiveLane<'_, LaneExtra>> {
        loop {
            let mut lane = self.lock_live()?;
            let Some(job) = lane.entry(self.slot).job_on(extent) else { return Ok(lane) };
            drop(lane);
            if job.task == Task::Submit {
                self.engine.check_queues_unlocked()?;
            }
            job.wait();
        }
    }

    /// As [`lock_for`](Self::lock_for), if the queue may use the buffer.
    pub(super) fn lock_available(&self, extent: Extent) -> Outcome<LiveLane<'_, LaneExtra>> {
        let mut lane = self.lock_for(extent)?;
        validate::available(lane.entry(self.slot).status())?;
        Ok(lane)
    }

    /// Makes a change that may release the mapping or the memory.
    pub(super) fn change(&self, change: impl FnOnce(&mut BufferEntry<'_>) -> Released) {
        let mut lane = self.lock();
        let released = change(&mut lane.entry(self.slot));
        self.dispose(lane, released);
    }

    /// Unlocks the lane, and then disposes of what its entry has released.
    #[inline]
    pub(super) fn dispose(&self, lane: LaneGuard<'_, LaneExtra>, mut released: Released) {
        let last_use = released.region.take();
        if let Some(last_use) = &last_use {
            self.engine.count_garbage(self.region.extent.len(), last_use.serial, lane.sealed());
        }
        drop(lane);
        if released.had_mapping() {
            self.engine.end_mapping(released);
        }
        if last_use.is_some_and(|last_use| self.engine.store.retire(self.region.extent, last_use)) {
            self.engine.store.sweep();
        }
    }

    /// Zeroes `gaps`, and then runs `work` on `extent`, in the buffer's own memory. If that is much to
    /// do, the lane is unlocked meanwhile, and only calls that touch those bytes wait.
    ///
    /// # Safety
    ///
    /// The memory is host-visible, and the buffer is idle, not destroyed, and has no view. The lane
    /// comes from [`lock_for`](Self::lock_for) `extent`, and the gaps have been taken under that lock.
    pub(super) unsafe fn work_on_host(
        &self,
        mut lane: LiveLane<'_, LaneExtra>,
        gaps: &[Extent],
        extent: Extent,
        work: impl FnOnce(HostBytes<'_>),
    ) -> Outcome {
        let run = |live: Live<'_>| {
            let block = self.region.host().expect("the memory is host-visible");
            // SAFETY: by the contract above, the lane's lock or the job keeps everyone else away.
            let mut bytes = unsafe { HostBytes::new(block, self.region.extent, live) };
            gaps.iter().for_each(|&gap| bytes.part(gap).zero());
            work(bytes.part(extent));
        };
        let (mut entry, _, live) = lane.split(self.slot);
        if gaps.iter().map(|gap| gap.len()).sum::<u64>() + extent.len() <= BRIEF {
            run(live);
            return Ok(());
        }
        let pin = self.engine.gpu.pin()?;
        let hull = gaps.iter().fold(extent, |hull, &gap| hull.hull(gap));
        let job = entry.begin_job(Footprint::new([hull]), Task::Copy);
        drop(lane);
        run(pin.live());
        drop(pin);
        self.change(|entry| entry.end_job(job));
        Ok(())
    }
}

/// Keeps a buffer's memory and Vulkan handle valid, even if the buffer is destroyed.
pub(super) struct Kept(Buffer);

impl Kept {
    /// It fails if the buffer's state breaks `rule`, which must refuse a destroyed buffer.
    pub(super) fn new(buffer: &Buffer, rule: fn(Status) -> Outcome) -> Outcome<Self> {
        let mut lane = buffer.lock_live()?;
        let mut entry = lane.entry(buffer.slot);
        rule(entry.status())?;
        entry.keep();
        Ok(Self(buffer.clone()))
    }

    pub(super) fn buffer(&self) -> &Buffer {
        &self.0
    }
}

impl Clone for Kept {
    fn clone(&self) -> Self {
        self.0.lock().entry(self.0.slot).keep();
        Self(self.0.clone())
    }
}

impl Drop for Kept {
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
        let released = lane.entry(self.slot).destroy();
        lane.remove(self.slot);
        let spare = &mut lane.extra().spare_handles;
        if spare.len() < MAX_SPARE {
            spare.push(allocation);
        }
        self.dispose(lane, released);
    }
}

impl Engine {
    /// Wakes a cancelled map, and ends the mapping of a destroyed buffer. Must run under no lock.
    pub(in crate::engine) fn end_mapping(&self, released: Released) {
        if let Some((mapping, pin)) = released.mapping.zip(self.gpu.pin().ok()) {
            mapping.bytes().lock().discard(pin.live());
        }
        released.request.inspect(|request| request.wake());
    }

    /// Notes that `bytes` of memory are free after `last_use`, under the lock of a lane that has sealed `sealed`.
    #[inline]
    pub(super) fn count_garbage(&self, bytes: u64, last_use: Serial, sealed: Serial) {
        if last_use > sealed {
            self.unflushed_garbage.fetch_add(bytes, Relaxed);
        }
    }
}
