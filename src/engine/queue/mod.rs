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
    CommandList, CommandPools, Encoder, Gpu, Live, QueueLock, RawQueue, Store, SyncPoint, Timeline,
};
use claims::Claims;
use submitter::Submitter;

pub(super) struct Queue {
    raw: RawQueue,
    tuning: Tuning,
    pools: Arc<CommandPools>,
    submitter: Mutex<Submitter>,
    progress: Arc<Progress>,
    claims: Claims,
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
        let timeline = Timeline::new(deterministic, pin.live())?;
        let with =
            (tuning.scatter_max > 0, raw.handle == gpu.main_queue.handle && gpu.shows_labels());
        let encoder = Encoder::new(store, Arc::clone(&pools), with, pin.live())
            // SAFETY: nothing has used the semaphore.
            .inspect_err(|_| unsafe { timeline.destroy(gpu) })?;
        Ok(Self {
            claims: Claims::new(gpu.transfer_queue.is_some()),
            raw,
            pools,
            tuning,
            submitter: Mutex::new(Submitter::new(encoder, Planner::new(tuning))),
            progress: Arc::new(Progress::new(Arc::clone(gpu), timeline)),
        })
    }

    pub(super) fn tuning(&self) -> &Tuning {
        &self.tuning
    }

    #[inline]
    pub(super) fn progress(&self) -> &Arc<Progress> {
        &self.progress
    }

    pub(super) fn family(&self) -> u32 {
        self.raw.family
    }

    /// The end of one of its submits, unless that has passed.
    pub(super) fn point(&self, serial: Serial) -> Option<SyncPoint> {
        Some(self.progress.timeline().at(serial)).filter(|point| !point.has_passed())
    }

    pub(super) fn claims(&self) -> &Claims {
        &self.claims
    }

    /// The lock that the engine shares.
    pub(super) fn lock(&self) -> &QueueLock {
        &self.raw.lock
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
        self.progress.wait(serial, Duration::MAX, || false)?;
        self.progress.timeline().observe(serial);
        Ok(())
    }

    /// Lets go of what the GPU has finished with, and returns how far it has got.
    pub(super) fn reclaim(&self) -> Serial {
        let reached = self.progress.reusable();
        self.pools.reclaim(reached);
        self.claims.reclaim(reached);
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
            _ => {}
        }
        // A receipt that is missing has latched the loss.
        let _ =
            gpu.pin().and_then(|pin| self.progress.advance(self.progress.submitted(), pin.live()));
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
