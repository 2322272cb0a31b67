//! Teardown, for `Device::destroy` and for the drop of the last handle. Every step may be repeated,
//! so a call that fails, or that races with another, can simply be made again.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::time::Duration;

use super::core::Core;
use super::submit::{Refusal, Work};
use crate::error::{ErrorKind, LostReason, Outcome, Reason};

impl Core {
    pub(super) fn destroy(&self) -> Result<(), Refusal> {
        if self.gpu.raw.lock.is_held_here() {
            return Err(Reason::QueueLockHeld.into());
        }
        // After this the timeline covers the engine's work on shared buffers too.
        let mut work = Work::default();
        work.covers_engine = true;
        let flushed = self.submit(work).is_ok();
        self.tear_down(flushed)
    }

    fn tear_down(&self, flushed: bool) -> Result<(), Refusal> {
        self.progress.lose(LostReason::Destroyed);
        fence(SeqCst);
        // Taking each lock outwaits the calls that began before the loss.
        let mut engine_may_be_busy = self.submitter.lock().batch.meets_engine;
        let mut held = Ok(());
        for lane in &self.lanes {
            let mut lane = lane.lock();
            let mut tickets = Vec::new();
            for slot in 0..lane.buffers.len() {
                tickets.extend(lane.destroy(slot, self));
                let state = &lane.buffers[slot];
                let views =
                    state.mapping.as_ref().map_or(Ok(()), |mapping| mapping.views.none_alive());
                held = held.and(views.map_err(|reason| Refusal(reason, state.label.clone())));
            }
            engine_may_be_busy |= lane.batch.meets_engine || lane.guards > 0 && !flushed;
            drop(lane);
            tickets.iter().for_each(|ticket| ticket.wake());
        }
        self.progress.notify();
        held?;
        if self.recordings.load(SeqCst) > 0 {
            return Err(Reason::StillRecording.into());
        }

        self.finish_work(engine_may_be_busy)?;
        self.progress.notify();
        {
            let mut submitter = self.submitter.lock();
            self.progress.timeline.close();
            submitter.recorder = None;
            let mut staging = self.staging.lock();
            staging.close();
            self.store.lock().close();
        }
        self.copier.stop();
        self.progress.stop();
        let owner = self.owner.lock().take();
        drop(owner);
        Ok(())
    }

    /// Returns `Ok` once nothing can be running: on a lost device a wait ends in finite time, and
    /// the objects must still be destroyed.
    fn finish_work(&self, engine_may_be_busy: bool) -> Outcome {
        let waited = self.progress.wait(self.progress.submitted(), Duration::MAX, || false);
        if waited.is_ok() && !engine_may_be_busy && !self.progress.is_broken() {
            return Ok(());
        }
        match self
            .progress
            .timeline
            .wait_for_queue()
            .inspect_err(|reason| self.progress.latch(reason))
        {
            Err(reason) if reason.kind() != ErrorKind::DeviceLost => return Err(reason),
            _ => self.progress.all_finished(),
        }
        Ok(())
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        // Only a wait can fail here, for lack of memory. Leaking is then all that is safe.
        if (0..3).all(|_| self.tear_down(false).is_err()) {
            tracing::error!("could not wait for the queue; the device's objects are leaked");
            self.copier.stop();
            self.progress.stop();
            std::mem::forget((self.submitter.lock().recorder.take(), self.owner.lock().take()));
            self.store.lock().leak();
        }
    }
}
