//! How far the GPU has got, and who is waiting to hear.
//!
//! Each pending result has a [`Ticket`] in a queue ordered by serial. Learning of progress
//! (`refresh`, `wait`) is apart from passing it on (`notify`), because the first may happen under a
//! lock and the second runs users' wakers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, OnceLock};
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::error::{ErrorKind, LostReason, Outcome, Reason};
use crate::plan::SerialQueue;
use crate::sync::{Mutex, sleep_while};
use crate::vulkan::Timeline;

/// A 4-byte read on an H200 takes 19 µs with a spin, and 51 if the thread sleeps.
const SPIN: Duration = Duration::from_micros(100);

/// How long a blocked thread may take to notice an abort or a loss on another thread.
const SLICE: Duration = Duration::from_millis(20);

/// The serial of a ticket that waits for the device to be lost.
pub(super) const ON_LOSS: u64 = u64::MAX;

/// One pending result. It settles once.
#[derive(Debug)]
pub(super) struct Ticket {
    pub(super) serial: u64,
    is_map: bool,
    outcome: OnceLock<Outcome>,
    waker: Mutex<Option<Waker>>,
}

impl Ticket {
    pub(super) fn new(serial: u64, is_map: bool) -> Arc<Self> {
        Arc::new(Self { serial, is_map, outcome: OnceLock::new(), waker: Mutex::default() })
    }

    #[inline]
    pub(super) fn outcome(&self) -> Option<&Outcome> {
        self.outcome.get()
    }

    /// Settles a map as cancelled, unless it has settled. Call `wake` afterwards.
    pub(super) fn abort(&self) {
        let _ = self.outcome.set(Err(Reason::MapAborted));
    }

    /// Returns the previous waker, so that it is dropped outside the lock.
    pub(super) fn set_waker(&self, waker: Option<Waker>) -> Option<Waker> {
        std::mem::replace(&mut self.waker.lock(), waker)
    }

    /// Must run under no lock. A waker that panics must not keep the others asleep.
    pub(super) fn wake(&self) {
        if let Some(waker) = self.set_waker(None) {
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }
}

pub(super) struct Progress {
    pub(super) timeline: Timeline,
    spins: bool,
    deterministic: bool,
    /// The last serial that `vkQueueSubmit` accepted.
    submitted: AtomicU64,
    /// The last serial known to have finished; at most `submitted`.
    completed: AtomicU64,
    /// The last serial that decisions may take as finished. It is `completed`, or in deterministic
    /// mode the last serial that the program has been told of.
    reusable: AtomicU64,
    lost: OnceLock<LostReason>,
    /// The driver has reported a loss, so nothing that it says about progress holds.
    broken: AtomicBool,
    waiting: Mutex<Waiting>,
    watch_changed: Condvar,
}

#[derive(Default)]
struct Waiting {
    tickets: SerialQueue<Arc<Ticket>>,
    on_loss: Vec<Arc<Ticket>>,
    /// Pushes until cancelled and abandoned tickets are next swept out.
    until_sweep: usize,
    /// The thread runs while a ticket up to this serial is queued.
    watched: Option<u64>,
    thread: Option<JoinHandle<()>>,
    stopped: bool,
}

impl Progress {
    pub(super) fn new(timeline: Timeline, spins: bool, deterministic: bool) -> Self {
        let (submitted, completed, reusable, lost, broken, waiting, watch_changed) =
            Default::default();
        Self {
            timeline,
            spins,
            deterministic,
            submitted,
            completed,
            reusable,
            lost,
            broken,
            waiting,
            watch_changed,
        }
    }

    pub(super) fn submitted(&self) -> u64 {
        self.submitted.load(Acquire)
    }

    pub(super) fn set_submitted(&self, serial: u64) {
        self.submitted.store(serial, Release);
    }

    #[inline]
    pub(super) fn reusable(&self) -> u64 {
        self.reusable.load(Acquire)
    }

    /// The program has been told that `serial` has finished.
    pub(super) fn observe(&self, serial: u64) {
        self.reusable.fetch_max(serial.min(self.completed.load(Acquire)), Release);
    }

    #[inline]
    pub(super) fn lost(&self) -> Option<LostReason> {
        self.lost.get().copied()
    }

    #[inline]
    pub(super) fn check(&self) -> Outcome {
        self.lost().map_or(Ok(()), |reason| Err(Reason::DeviceLost { reason }))
    }

    /// The first reason stands. Call `notify` afterwards.
    pub(super) fn lose(&self, reason: LostReason) {
        if self.lost.set(reason).is_ok() && reason == LostReason::Unknown {
            tracing::error!("the device is lost");
        }
    }

    /// Remembers a loss that the driver reported.
    pub(super) fn latch(&self, reason: &Reason) {
        if matches!(reason, Reason::Vulkan { .. }) && reason.kind() == ErrorKind::DeviceLost {
            self.lose(LostReason::Unknown);
            self.broken.store(true, SeqCst);
        }
    }

    pub(super) fn is_broken(&self) -> bool {
        self.broken.load(SeqCst)
    }

    /// The queue has been seen idle.
    pub(super) fn all_finished(&self) {
        self.advance(self.submitted());
    }

    /// Keeps the larger value, since some drivers' counters lag behind a wait that has ended.
    fn advance(&self, serial: u64) {
        if !self.is_broken() {
            self.completed.fetch_max(serial, Release);
            if !self.deterministic {
                self.observe(serial);
            }
        }
    }

    /// Asks the driver, if anything is in flight. Unless it is a loss, a failure only means no news.
    pub(super) fn refresh(&self) {
        let submitted = self.submitted();
        if self.completed.load(Acquire) < submitted && !self.is_broken() {
            match self.timeline.value() {
                Ok(value) => self.advance(value.min(submitted)),
                Err(reason) => self.latch(&reason),
            }
        }
    }

    /// Blocks until `serial`, which is submitted, has finished, or the time is up, or `give_up`.
    pub(super) fn wait(
        &self,
        serial: u64,
        timeout: Duration,
        give_up: impl Fn() -> bool,
    ) -> Outcome {
        let start = Instant::now();
        while self.completed.load(Acquire) < serial && !give_up() {
            if self.is_broken() {
                return self.check();
            }
            let waited = start.elapsed();
            if self.spins && waited < SPIN.min(timeout) {
                self.refresh();
                continue;
            }
            let slice = SLICE.min(timeout.saturating_sub(waited));
            if self.timeline.wait(serial, slice).inspect_err(|reason| self.latch(reason))? {
                self.advance(serial);
            } else if slice < SLICE {
                break;
            }
        }
        Ok(())
    }

    /// Queues a ticket whose serial is submitted, or is [`ON_LOSS`].
    pub(super) fn enqueue(&self, ticket: &Arc<Ticket>) {
        let mut waiting = self.waiting.lock();
        if ticket.serial == ON_LOSS {
            waiting.on_loss.push(Arc::clone(ticket));
        } else {
            waiting.tickets.push(ticket.serial, Arc::clone(ticket));
        }
        waiting.until_sweep = match waiting.until_sweep {
            0 => {
                let wanted = |ticket: &Arc<Ticket>| {
                    ticket.outcome().is_none() && Arc::strong_count(ticket) > 1
                };
                waiting.on_loss.retain(wanted);
                64 + waiting.on_loss.len() + waiting.tickets.retain(wanted)
            }
            pushes => pushes - 1,
        };
        drop(waiting);
        if self.lost().is_some() {
            self.notify();
        }
    }

    /// Settles, in order, the tickets whose time has come, and wakes them. Must run under no lock.
    pub(super) fn notify(&self) {
        let mut settled = Vec::new();
        let mut waiting = self.waiting.lock();
        let broken = self.is_broken();
        let (completed, alive) = (self.completed.load(Acquire), self.check());
        if alive.is_err() {
            settled.append(&mut waiting.on_loss);
            settled.iter().for_each(|ticket| drop(ticket.outcome.set(Ok(()))));
        }
        while let Some(ticket) = waiting.tickets.pop(if broken { u64::MAX } else { completed }) {
            let _ = ticket.outcome.set(match alive {
                Err(_) if ticket.is_map => Err(Reason::MapAborted),
                _ if ticket.serial > completed => alive.clone(),
                _ => Ok(()),
            });
            settled.push(ticket);
        }
        drop(waiting);
        settled.iter().for_each(|ticket| ticket.wake());
    }

    /// Has the completion thread see to it that the tickets up to `serial` are woken. The thread
    /// shares this structure alone, so it does not keep the device alive.
    pub(super) fn watch(self: &Arc<Self>, serial: u64) -> Outcome {
        let mut waiting = self.waiting.lock();
        if waiting.thread.is_none() && !waiting.stopped {
            let progress = Arc::clone(self);
            let thread = thread::Builder::new()
                .name("vkbuf completion".into())
                .spawn(move || progress.run());
            waiting.thread = Some(thread.map_err(|_| Reason::HostExhausted { what: "a thread" })?);
        }
        waiting.watched = waiting.watched.max(Some(serial));
        self.watch_changed.notify_one();
        Ok(())
    }

    fn run(&self) {
        loop {
            let next = |waiting: &Waiting| {
                waiting.tickets.first_serial().filter(|&first| Some(first) <= waiting.watched)
            };
            let waiting = sleep_while(&self.watch_changed, self.waiting.lock(), |w| {
                !w.stopped && next(w).is_none()
            });
            let Some(first) = next(&waiting).filter(|_| !waiting.stopped) else { return };
            drop(waiting);
            // One submit at a time, since a ticket for an earlier one may arrive meanwhile.
            let serial = first.min(self.completed.load(Acquire) + 1);
            if self.wait(serial, SLICE, || false).is_err_and(|reason| reason.is_out_of_memory()) {
                thread::sleep(SLICE);
            }
            self.notify();
        }
    }

    /// Ends the thread. A waker may call this on the thread itself, which then ends by itself.
    pub(super) fn stop(&self) {
        let mut waiting = self.waiting.lock();
        waiting.stopped = true;
        let thread =
            waiting.thread.take().filter(|thread| thread.thread().id() != thread::current().id());
        drop(waiting);
        self.watch_changed.notify_one();
        if let Some(thread) = thread {
            let _ = thread.join();
        }
    }
}
