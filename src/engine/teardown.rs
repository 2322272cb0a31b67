//! Teardown, for `Device::destroy` and for the drop of the last handle. Every step may be repeated,
//! so a call that fails, or that races with another, can simply be made again.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::buffers::Released;
use super::{Engine, Work};
use crate::error::{ErrorKind, LostReason, Refusal};

impl Engine {
    pub(crate) fn destroy(&self) -> Result<(), Refusal> {
        self.check_queues_unlocked()?;
        // After the flush, the timeline covers the engine's work on shared buffers and arenas too.
        if self.arenas.load(Relaxed) > 0 {
            self.after_the_engines_work();
        }
        let flushed = self.submit(Work::flush()).is_ok();
        self.tear_down(flushed)
    }

    fn tear_down(&self, flushed: bool) -> Result<(), Refusal> {
        self.gpu.lose(LostReason::Destroyed);
        // Taking each lock outwaits the calls that began before the loss.
        let mut engine_may_be_busy = self.queue.turn().unsent().neighbours.includes_engine();
        self.transfer.iter().for_each(|transfer| drop(transfer.turn()));
        let mut unviewed = Ok(());
        for mut lane in self.lanes.each() {
            let mut released = Vec::new();
            lane.for_each_entry(|mut entry| {
                if let Some(mapping) = entry.mapping().as_ref().filter(|_| unviewed.is_ok()) {
                    unviewed = mapping.check_no_views();
                }
                released.extend(Some(entry.destroy()).filter(Released::had_mapping));
            });
            engine_may_be_busy |= lane.awaits_the_engine();
            engine_may_be_busy |= lane.has_shared_buffers() && !flushed;
            drop(lane);
            // Closing the store frees the buffers' regions all at once.
            released.into_iter().for_each(|released| self.end_mapping(released));
        }
        self.notify();
        unviewed?;
        self.gpu.check_unheld()?;

        self.queue.finish(&self.gpu, engine_may_be_busy)?;
        self.transfer.iter().try_for_each(|transfer| transfer.finish(&self.gpu, false))?;
        while let Some(milestone) = self.gpu.milestones.unreached() {
            match self.queue.progress().wait_for(&milestone, Duration::MAX, || false) {
                Err(reason) if reason.kind() == ErrorKind::DeviceLost => break,
                waited => waited?,
            }
        }
        self.notify();
        self.gpu.close();
        let mut owner = self.owner.lock();
        // SAFETY: the device is closed, and the GPU has finished.
        let importers = unsafe {
            self.queues().for_each(|queue| queue.close(&self.gpu));
            drop(self.staging.close());
            self.store.close()
        };
        let taken = owner.take();
        drop(owner);
        self.stop_threads();
        drop(importers);
        drop(taken);
        Ok(())
    }

    fn stop_threads(&self) {
        self.copier.stop();
        self.queues().for_each(|queue| queue.progress().stop());
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // Only a wait can fail here, for lack of memory. Leaking is then all that is safe.
        if (0..3).all(|_| self.tear_down(false).is_err()) {
            tracing::error!("could not wait for the queue; the device's objects are leaked");
            self.stop_threads();
            std::mem::forget(self.owner.lock().take());
            self.store.leak();
        }
    }
}
