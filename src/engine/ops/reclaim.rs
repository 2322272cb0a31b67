//! Getting memory back: what the GPU has finished with, room in the staging pool, and everything
//! possible when memory runs out. All of it must run under no lock.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use super::Work;
use crate::engine::Engine;
use crate::engine::staging::Need;
use crate::error::Outcome;
use crate::plan::{Home, Serial};
use crate::vulkan::{LastUse, Lease, Placement};

/// A program that creates, writes and drops buffers and never submits would hold them all. Past
/// this many bytes, creating another one flushes.
const MAX_UNFLUSHED_GARBAGE: u64 = 64 << 20;

impl Engine {
    /// Catches up with the GPU without blocking: frees memory and completes pending results.
    pub(crate) fn poll(&self) {
        self.catch_up();
        self.notify();
    }

    /// Asks how far the GPU has got, and frees what that allows.
    pub(super) fn catch_up(&self) {
        self.refresh();
        self.reclaim();
    }

    /// Asks how far the GPU has got. Unless it is a loss, a failure only means no news.
    pub(super) fn refresh(&self) {
        self.queues().for_each(|queue| queue.progress().refresh());
        let _ = self.gpu.milestones.refresh(&self.gpu);
    }

    /// The serial of a submit that the next flush is sure to make, after all that the engine has
    /// submitted so far.
    pub(in crate::engine) fn after_the_engines_work(&self) -> Serial {
        self.lanes.lock(0).owe_submit()
    }

    /// Frees what the GPU is known to have finished with.
    pub(super) fn reclaim(&self) {
        self.transfer.iter().for_each(|transfer| _ = transfer.reclaim());
        let reached = self.queue.reclaim();
        self.staging.reclaim(reached);
        self.store.reclaim(reached);
    }

    /// Gives back all that is idle: staging blocks, slabs, kept memory, pools and scratch memory.
    pub(crate) fn trim(&self) {
        drop(self.staging.trim());
        self.store.trim();
        if let Ok(pin) = self.gpu.pin() {
            self.queues().for_each(|queue| queue.trim(pin.live()));
        }
        *self.spare_lists.lock() = Default::default();
        for mut lane in self.lanes.each() {
            lane.trim();
            lane.extra().spare_handles = Vec::new();
            lane.extra().spare_records = Vec::new();
        }
    }

    /// Submits if too much dropped memory is waiting for a submit.
    #[inline]
    pub(super) fn flush_garbage(&self) -> Outcome {
        if self.unflushed_garbage.load(Relaxed) > MAX_UNFLUSHED_GARBAGE {
            self.submit(Work::through(self.queue.progress().submitted().next()))?;
        }
        Ok(())
    }

    /// Allocates, and tries once more after a [`relieve`](Self::relieve).
    pub(super) fn allocate<T>(&self, allocate: impl Fn() -> Outcome<T>) -> Outcome<T> {
        self.catch_up();
        match allocate() {
            Err(reason) if reason.is_out_of_memory() => self.relieve().and_then(|()| allocate()),
            first => first,
        }
    }

    /// Host memory outside the staging budget. The label is for debuggers.
    pub(super) fn lease(&self, size: u64, label: &str) -> Outcome<Lease> {
        if let Ok(Some(lease)) = self.store.lease_at_hand(size, label) {
            return Ok(lease);
        }
        let placement = Placement::Shared { label: Some(label) };
        self.allocate(|| self.store.lease(size, Home::Mappable, placement))
    }

    /// Waits for every pending free, and gives back all that is idle.
    fn relieve(&self) -> Outcome {
        self.wait_for_frees().map(|()| self.trim())
    }

    pub(super) fn wait_for_frees(&self) -> Outcome {
        // A free can wait for several semaphores in turn, and other threads can keep adding frees.
        for _ in 0..3 {
            self.store.pending_free().map_or(Ok(()), |last_use| self.stall_for(&last_use))?;
        }
        Ok(())
    }

    pub(super) fn stall(&self, serial: Serial) -> Outcome {
        self.stall_for(&LastUse::at(serial))
    }

    /// Waits because something is full, after submitting the serial if need be.
    pub(super) fn stall_for(&self, last_use: &LastUse) -> Outcome {
        self.submit(Work::through(last_use.serial))?;
        let _span = tracing::debug_span!("stall", serial = last_use.serial.value()).entered();
        self.stats.lock().stalls += 1;
        self.wait(last_use)
    }

    /// Waits for a use whose serial is submitted, and frees what that allows.
    pub(super) fn wait(&self, last_use: &LastUse) -> Outcome {
        self.queue.outwait(last_use.serial)?;
        for milestone in &last_use.milestones {
            for queue in self.queues() {
                queue
                    .serial_at(milestone.point())
                    .map_or(Ok(()), |serial| queue.outwait(serial))?;
            }
            self.queue.progress().wait_for(milestone, Duration::MAX, || false)?;
            milestone.observe();
        }
        self.reclaim();
        Ok(())
    }

    /// Repeats `attempt` until it has what it needs from the staging pool, reusing and adding blocks in
    /// between. It gives `None` if that would take a submit or a wait.
    pub(super) fn try_with_staging<T>(
        &self,
        mut attempt: impl FnMut() -> Outcome<Result<T, Need>>,
    ) -> Outcome<Option<T>> {
        loop {
            let need = match attempt()? {
                Ok(value) => return Ok(Some(value)),
                Err(need) => need,
            };
            self.catch_up();
            if !self
                .staging
                .grow(need, |size| self.store.lease(size, Home::Mappable, Placement::Staging))?
            {
                return self.gpu.check().map(|()| None);
            }
        }
    }

    /// As [`try_with_staging`](Self::try_with_staging), but it submits and waits for room. When memory
    /// runs out below the budget, it first tries the blocks that exist, and then frees all that it can.
    pub(super) fn with_staging<T>(
        &self,
        mut attempt: impl FnMut() -> Outcome<Result<T, Need>>,
    ) -> Outcome<T> {
        let mut shortages = 0;
        loop {
            match self.try_with_staging(&mut attempt) {
                Ok(Some(value)) => return Ok(value),
                Ok(None) => self.wait_for_staging()?,
                Err(reason) if reason.is_out_of_memory() && shortages < 2 => {
                    shortages += 1;
                    if shortages == 1 { self.wait_for_staging() } else { self.relieve() }?;
                }
                Err(reason) => return Err(reason),
            }
        }
    }

    /// Submits what is pending and waits for the oldest staging block.
    fn wait_for_staging(&self) -> Outcome {
        self.submit(Work::pending_writes())?;
        match self.staging.oldest() {
            Some(serial) => self.stall(serial),
            // Either the submit found blocks free, or calls on other threads will soon return some.
            None => {
                thread::sleep(Duration::from_micros(50));
                Ok(())
            }
        }
    }
}
