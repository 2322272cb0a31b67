//! How far a queue has got.
//!
//! Learning of progress (`refresh`, `wait`) is apart from passing it on (`notify`, in `completion`),
//! because the first may happen under a lock and the second runs users' wakers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ash::vk;

use super::completion::Waiters;
use crate::error::{Outcome, Reason};
use crate::plan::Serial;
use crate::util::Mutex;
use crate::vulkan::{Gpu, Live, Mark, Receipt, SyncPoint, Timeline};

/// A 4-byte read on an H200 takes 19 µs with a spin, and 51 if the thread sleeps.
const SPIN: Duration = Duration::from_micros(100);

/// How long a blocked thread may take to notice an abort or a loss on another thread.
pub(super) const SLICE: Duration = Duration::from_millis(20);

pub(crate) struct Progress {
    pub(super) gpu: Arc<Gpu>,
    timeline: Arc<Timeline>,
    /// The last serial that `vkQueueSubmit` accepted.
    submitted: Mark,
    /// The receipts of the submits that have not finished, in order.
    receipts: Mutex<VecDeque<(Serial, Receipt)>>,
    /// The last serial whose receipt has been checked.
    proven: Mark,
    pub(super) waiters: Waiters,
}

impl Progress {
    pub(super) fn new(gpu: Arc<Gpu>, timeline: Arc<Timeline>) -> Self {
        let (submitted, receipts, proven, waiters) = Default::default();
        Self { gpu, timeline, submitted, receipts, proven, waiters }
    }

    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.timeline
    }

    pub(crate) fn submitted(&self) -> Serial {
        self.submitted.get()
    }

    pub(super) fn set_submitted(&self, serial: Serial, receipt: Option<Receipt>) {
        receipt.inspect(|&receipt| self.receipts.lock().push_back((serial, receipt)));
        self.submitted.raise(serial);
    }

    /// The last serial known to have finished; at most `submitted`.
    pub(super) fn completed(&self) -> Serial {
        self.timeline.reached()
    }

    /// Whether all that was submitted is known to have finished.
    pub(crate) fn is_idle(&self) -> bool {
        self.completed() == self.submitted()
    }

    /// The last serial that decisions may take as finished.
    #[inline]
    pub(crate) fn reusable(&self) -> Serial {
        self.timeline.passed()
    }

    /// The last serial that is sure to have run, even if the device has been lost since.
    pub(crate) fn proven(&self) -> Serial {
        self.proven.get()
    }

    /// The driver says that `serial` has finished.
    pub(super) fn advance(&self, serial: Serial, live: Live<'_>) -> Outcome {
        let mut receipts = self.receipts.lock();
        let finished = receipts.partition_point(|&(own, _)| own <= serial);
        if let Some(&(own, receipt)) = finished.checked_sub(1).map(|last| &receipts[last]) {
            // SAFETY: its objects are reclaimed only after the timeline has advanced, below.
            unsafe { receipt.check(live) }.inspect_err(|reason| self.gpu.latch(reason))?;
            self.proven.raise(own);
            receipts.drain(..finished);
        }
        if !self.gpu.is_broken() {
            self.timeline.advance(serial);
        }
        Ok(())
    }

    /// Asks the driver, if anything is in flight. Unless it is a loss, a failure only means no news.
    pub(crate) fn refresh(&self) {
        let submitted = self.submitted();
        if self.completed() < submitted && !self.gpu.is_broken() {
            let ask = |live: Live<'_>| match self.timeline.value(live)? {
                // Some drivers show a lost device by jumping to the largest value.
                Serial::NEVER => Err(Reason::Vulkan {
                    call: "vkGetSemaphoreCounterValue",
                    result: vk::Result::ERROR_DEVICE_LOST,
                }),
                value if value > self.completed() => self.advance(value.min(submitted), live),
                _ => Ok(()),
            };
            let asked = self.gpu.pin().and_then(|pin| ask(pin.live()));
            let _ = asked.inspect_err(|reason| self.gpu.latch(reason));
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
            let pin = gpu.pin()?;
            if self
                .timeline
                .wait(serial, slice, pin.live())
                .inspect_err(|reason| gpu.latch(reason))?
            {
                self.advance(serial, pin.live())?;
            } else if slice < SLICE {
                break;
            }
        }
        Ok(())
    }

    /// As [`wait`](Self::wait), for a point on a timeline that leaves no receipts.
    pub(crate) fn wait_for(
        &self,
        point: &SyncPoint,
        timeout: Duration,
        give_up: impl Fn() -> bool,
    ) -> Outcome {
        let (gpu, start) = (&self.gpu, Instant::now());
        while !point.is_reached() && !give_up() {
            if gpu.is_broken() {
                return gpu.check();
            }
            let slice = SLICE.min(timeout.saturating_sub(start.elapsed()));
            let reached = point.timeline.wait(point.value, slice, gpu.pin()?.live());
            if reached.inspect_err(|reason| gpu.latch(reason))? && !gpu.is_broken() {
                point.timeline.advance(point.value);
            } else if slice < SLICE {
                break;
            }
        }
        Ok(())
    }
}
