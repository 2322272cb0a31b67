//! How far a queue has got.
//!
//! Learning of progress (`refresh`, `wait`) is apart from passing it on (`notify`, in `completion`),
//! because the first may happen under a lock and the second runs users' wakers.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::time::{Duration, Instant};

use super::completion::Waiters;
use crate::error::Outcome;
use crate::plan::Serial;
use crate::vulkan::{Gpu, Milestone, Timeline};

/// A 4-byte read on an H200 takes 19 µs with a spin, and 51 if the thread sleeps.
const SPIN: Duration = Duration::from_micros(100);

/// How long a blocked thread may take to notice an abort or a loss on another thread.
pub(super) const SLICE: Duration = Duration::from_millis(20);

/// A serial that only grows.
#[derive(Default)]
struct Mark(AtomicU64);

impl Mark {
    #[inline]
    fn get(&self) -> Serial {
        Serial::from_value(self.0.load(Acquire))
    }

    fn raise(&self, serial: Serial) {
        let raised = |old: u64| Some(serial.value()).filter(|&new| new > old);
        let _ = self.0.fetch_update(AcqRel, Acquire, raised);
    }
}

pub(crate) struct Progress {
    pub(super) gpu: Arc<Gpu>,
    timeline: Timeline,
    deterministic: bool,
    /// The last serial that `vkQueueSubmit` accepted.
    submitted: Mark,
    /// The last serial known to have finished; at most `submitted`.
    completed: Mark,
    /// The last serial that decisions may take as finished. It is `completed`, or in deterministic
    /// mode the last serial that the program has been told of.
    reusable: Mark,
    pub(super) waiters: Waiters,
}

impl Progress {
    pub(super) fn new(gpu: Arc<Gpu>, timeline: Timeline, deterministic: bool) -> Self {
        let (submitted, completed, reusable, waiters) = Default::default();
        Self { gpu, timeline, deterministic, submitted, completed, reusable, waiters }
    }

    pub(crate) fn timeline(&self) -> Timeline {
        self.timeline
    }

    pub(crate) fn submitted(&self) -> Serial {
        self.submitted.get()
    }

    pub(super) fn set_submitted(&self, serial: Serial) {
        self.submitted.raise(serial);
    }

    pub(super) fn completed(&self) -> Serial {
        self.completed.get()
    }

    /// Whether all that was submitted is known to have finished.
    pub(crate) fn is_idle(&self) -> bool {
        self.completed() == self.submitted()
    }

    #[inline]
    pub(crate) fn reusable(&self) -> Serial {
        self.reusable.get()
    }

    /// The program has been told that `serial` has finished.
    pub(crate) fn observe(&self, serial: Serial) {
        self.reusable.raise(serial.min(self.completed()));
    }

    /// Keeps the larger value, since some drivers' counters lag behind a wait that has ended.
    pub(super) fn advance(&self, serial: Serial) {
        if !self.gpu.is_broken() {
            self.completed.raise(serial);
            if !self.deterministic {
                self.observe(serial);
            }
        }
    }

    /// Asks the driver, if anything is in flight. Unless it is a loss, a failure only means no news.
    pub(crate) fn refresh(&self) {
        let submitted = self.submitted();
        if self.completed() < submitted && !self.gpu.is_broken() {
            match self.gpu.pin().and_then(|pin| self.timeline.value(pin.live())) {
                Ok(value) => self.advance(value.min(submitted)),
                Err(reason) => self.gpu.latch(&reason),
            }
        }
    }

    /// Blocks until `serial`, which is submitted, has finished, or the time is up, or `give_up`.
    pub(crate) fn wait(
        &self,
        serial: Serial,
        timeout: Duration,
        give_up: impl Fn() -> bool,
    ) -> Outcome {
        let (gpu, start) = (&self.gpu, Instant::now());
        while self.completed() < serial && !give_up() {
            if gpu.is_broken() {
                return gpu.check();
            }
            let waited = start.elapsed();
            // On a CPU device a spin would take a core from the work that it waits for.
            if !gpu.is_cpu() && waited < SPIN.min(timeout) {
                self.refresh();
                continue;
            }
            let slice = SLICE.min(timeout.saturating_sub(waited));
            let reached = self.timeline.wait(serial, slice, gpu.pin()?.live());
            if reached.inspect_err(|reason| gpu.latch(reason))? {
                self.advance(serial);
            } else if slice < SLICE {
                break;
            }
        }
        Ok(())
    }

    /// As [`wait`](Self::wait), for a value of any semaphore.
    pub(crate) fn wait_for(
        &self,
        milestone: &Milestone,
        timeout: Duration,
        give_up: impl Fn() -> bool,
    ) -> Outcome {
        let start = Instant::now();
        while !milestone.is_reached() && !give_up() {
            let slice = SLICE.min(timeout.saturating_sub(start.elapsed()));
            self.gpu.milestones.wait(milestone, slice, &self.gpu)?;
            if slice < SLICE {
                break;
            }
        }
        Ok(())
    }
}
