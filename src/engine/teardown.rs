//! Teardown, for `Device::destroy` and for the drop of the last handle. Every step may be repeated,
//! so a call that fails, or that races with another, can simply be made again.

use std::time::Duration;

use super::lanes::Released;
use super::{Core, Work};
use crate::error::{ErrorKind, LostReason, Outcome, Refusal};

impl Core {
    /// Sends all that is pending, and loses the device. Unless `even_if_held`, it is refused while the program
    /// reaches vkbuf's memory with no lock. If it fails, the device goes on working.
    pub(crate) fn lose(&self, even_if_held: bool) -> Result<(), Refusal> {
        let unless_held = |then: &dyn Fn()| match even_if_held {
            true => {
                then();
                Ok(())
            }
            false => self.gpu.if_unheld(then),
        };
        self.check_queues_unlocked()?;
        unless_held(&|| {})?;
        let mut sent = Ok(());
        for batch in self.uploads.alive() {
            // A `record_raw` that began meanwhile may have added its bytes, and not yet its commands.
            let mut turn = batch.turn()?;
            unless_held(&|| {})?;
            sent = sent.and_then(|()| batch.send_in(&mut turn));
        }
        match sent.and_then(|()| self.flush_for_teardown()) {
            Err(reason) if self.gpu.lost().is_none() && !even_if_held => Err(reason.into()),
            _ => unless_held(&|| self.gpu.lose(LostReason::Destroyed)),
        }
    }

    pub(crate) fn destroy(&self) -> Result<(), Refusal> {
        let was_working = self.gpu.lost().is_none();
        self.values.check_not_dropping()?;
        self.lose(false)?;
        self.tear_down(was_working)
    }

    /// After this flush, the timeline covers the engine's work on shared buffers and arenas too.
    fn flush_for_teardown(&self) -> Outcome {
        if !self.arenas.alive().is_empty() || self.values.has_unsent() {
            self.after_the_engines_work();
        }
        Ok(super::upload::with_stranded(self, || Work::flush().submit(self)).map(drop)?)
    }

    /// The device is lost, and has no hold.
    fn tear_down(&self, flushed: bool) -> Result<(), Refusal> {
        // Taking each lock outwaits the calls that began before the loss.
        let mut engine_may_be_busy = self.queue.turn().unsent().neighbours.includes_engine();
        self.transfer.iter().for_each(|transfer| drop(transfer.turn()));
        for mut lane in self.lanes.each() {
            let mut released = Vec::new();
            lane.for_each_entry(|mut entry| {
                released.extend(Some(entry.destroy()).filter(Released::had_mapping));
            });
            engine_may_be_busy |= lane.awaits_the_engine();
            engine_may_be_busy |= lane.shares().includes_engine() && !flushed;
            drop(lane);
            // Closing the store frees the buffers' regions all at once.
            released.into_iter().for_each(|released| super::buffer::end_mapping(self, released));
        }
        engine_may_be_busy |=
            !flushed && (!self.arenas.alive().is_empty() || self.values.has_unsent());
        self.notify();

        self.queue.finish(&self.gpu, engine_may_be_busy)?;
        self.transfer.iter().try_for_each(|transfer| transfer.finish(&self.gpu, false))?;
        for point in self.gpu.timelines.unreached().iter().take_while(|_| self.gpu.pin().is_ok()) {
            match self.queue.progress().wait_for(point, Duration::MAX, || false) {
                Err(reason) if reason.kind() == ErrorKind::DeviceLost => break,
                waited => waited?,
            }
        }
        self.notify();
        self.gpu.close();

        let mut owner = self.owner.lock();
        // SAFETY: the device is closed, and the GPU has finished.
        let values = unsafe {
            self.queues().for_each(|queue| queue.close(&self.gpu));
            (self.store.close(), self.values.close())
        };
        let taken = owner.take();
        drop(owner);
        self.stop_threads();
        drop(values);
        drop(taken);
        Ok(())
    }

    fn stop_threads(&self) {
        self.copier.stop();
        self.queues().for_each(|queue| queue.progress().stop());
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        // Pending work can outlast the device only in the engine's own memory.
        if self.gpu.lost().is_none()
            && (self.store.has_imported() || !self.stranded.lock().is_empty())
        {
            self.is_dropping = true;
            let flush = || self.flush_for_teardown();
            if let Err(reason) = flush().or_else(|_| flush()).or_else(|_| flush()) {
                tracing::error!("the last writes could not be submitted: {reason}");
            }
        }
        self.gpu.lose(LostReason::Destroyed);
        // Only a wait can fail here, for lack of memory. Leaking is then all that is safe.
        if (0..3).all(|_| self.tear_down(false).is_err()) {
            tracing::error!("could not wait for the queue; the device's objects are leaked");
            self.stop_threads();
            std::mem::forget(self.owner.lock().take());
            std::mem::forget(self.values.close());
            self.store.leak();
        }
    }
}
