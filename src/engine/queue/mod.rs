//! One Vulkan queue: its submit lock, its planner, its timeline, and who is waiting for it.

mod claims;
mod completion;
mod progress;
mod submitter;
mod ticket;

use std::sync::Arc;
use std::time::Duration;

pub(super) use progress::Progress;
pub(super) use submitter::{Sealed, Turn};
pub(super) use ticket::{Awaited, Ticket};

use crate::error::{ErrorKind, Outcome};
use crate::plan::{Planner, Serial, Tuning};
use crate::util::Mutex;
use crate::vulkan::{
    CommandList, CommandPools, Encoder, Gpu, Live, Milestone, Point, RawQueue, Store, Timeline,
};
use claims::Claims;
use submitter::Submitter;

pub(super) struct Queue {
    raw: RawQueue,
    pools: Arc<CommandPools>,
    submitter: Mutex<Submitter>,
    progress: Arc<Progress>,
    claims: Arc<Claims>,
}

impl Queue {
    /// The caller must [`close`](Self::close) it.
    pub(super) fn new(
        gpu: &Arc<Gpu>,
        raw: RawQueue,
        store: Arc<Store>,
        tuning: Tuning,
        deterministic: bool,
    ) -> Outcome<Self> {
        let (pin, pools) = (gpu.pin()?, CommandPools::new(raw.family));
        let timeline = Timeline::new(pin.live())?;
        let encoder = Encoder::new(store, Arc::clone(&pools), tuning.scatter_max > 0, pin.live())
            // SAFETY: nothing has used the semaphore.
            .inspect_err(|_| unsafe { timeline.destroy(gpu) })?;
        let claims = Arc::<Claims>::default();
        let progress = Arc::new(Progress::new(Arc::clone(gpu), timeline, deterministic));
        let (claimed, planned) = (Arc::clone(&claims), Arc::clone(&progress));
        let planner =
            Planner::new(tuning, move |extent| claimed.bind(extent, planned.submitted().next()));
        Ok(Self {
            claims,
            raw,
            pools,
            submitter: Mutex::new(Submitter::new(encoder, planner)),
            progress,
        })
    }

    #[inline]
    pub(super) fn progress(&self) -> &Arc<Progress> {
        &self.progress
    }

    pub(super) fn family(&self) -> u32 {
        self.raw.family
    }

    /// A submit of this queue as a milestone, unless it has finished.
    pub(super) fn milestone(&self, serial: Serial) -> Option<Milestone> {
        let Progress { gpu, .. } = &*self.progress;
        (serial > self.progress.reusable())
            .then(|| gpu.milestones.own(self.progress.timeline(), serial))
    }

    /// The serial at `point`, if that is on this queue's timeline.
    pub(super) fn serial_at(&self, (semaphore, value): Point) -> Option<Serial> {
        (semaphore == self.progress.timeline().semaphore()).then(|| Serial::from_value(value))
    }

    pub(super) fn claims(&self) -> &Claims {
        &self.claims
    }

    /// Whether this thread is inside the engine's [`QueueLock::with`](crate::QueueLock::with).
    pub(super) fn is_locked_here(&self) -> bool {
        self.raw.lock.is_held_here()
    }

    /// Takes the submit lock.
    pub(super) fn turn(&self) -> Turn<'_> {
        Turn::new(self, self.submitter.lock())
    }

    /// A command buffer for this queue that has begun, inside the debug groups `groups`.
    pub(super) fn begin_list(&self, groups: &[Arc<str>], live: Live<'_>) -> Outcome<CommandList> {
        self.pools.begin(groups, live)
    }

    /// Blocks until `serial`, which is submitted, has finished and counts as finished.
    pub(super) fn outwait(&self, serial: Serial) -> Outcome {
        self.progress.wait(serial, Duration::MAX, || false).map(|()| self.progress.observe(serial))
    }

    /// Lets go of what the GPU has finished with, and returns how far it has got.
    pub(super) fn reclaim(&self) -> Serial {
        let reached = self.progress.reusable();
        self.pools.reclaim(reached);
        self.progress.gpu.milestones.advance(self.progress.timeline(), reached);
        self.claims.reclaim();
        reached
    }

    /// Gives back idle command buffers and the planner's scratch memory.
    pub(super) fn trim(&self, live: Live<'_>) {
        self.pools.trim(live);
        // A submit on another thread may be waiting for a queue lock that this thread holds.
        if let Some(mut submitter) = self.submitter.try_lock() {
            submitter.trim();
        }
    }

    /// Returns `Ok` once nothing can be running: on a lost device a wait ends in finite time, and the
    /// objects must still be destroyed. `engine_may_be_busy` says that the timeline may not cover
    /// all the work that uses vkbuf's memory.
    pub(super) fn finish(&self, gpu: &Gpu, engine_may_be_busy: bool) -> Outcome {
        let waited = self.progress.wait(self.progress.submitted(), Duration::MAX, || false);
        if waited.is_ok() && !engine_may_be_busy && !gpu.is_broken() {
            return Ok(());
        }
        match self.raw.wait_idle(gpu).inspect_err(|reason| gpu.latch(reason)) {
            Err(reason) if reason.kind() != ErrorKind::DeviceLost => return Err(reason),
            _ => self.progress.advance(self.progress.submitted()),
        }
        Ok(())
    }

    /// Destroys the queue's objects. It may be repeated.
    ///
    /// # Safety
    ///
    /// Nothing uses the queue any more, and nothing that was submitted can be running.
    pub(super) unsafe fn close(&self, gpu: &Gpu) {
        if let Some(encoder) = self.submitter.lock().take_encoder() {
            // SAFETY: by the contract above, and the encoder is taken only once.
            unsafe {
                self.progress.timeline().destroy(gpu);
                encoder.destroy(gpu);
            }
        }
    }
}
