//! Tells pending results of a queue's progress: in the order of their serials, on whichever thread
//! learns of it, or on a thread of vkbuf's when only futures are waiting.

use std::sync::{Arc, Condvar, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use smallvec::SmallVec;

use super::progress::SLICE;
use super::{Awaited, Progress, Ticket};
use crate::error::{Outcome, Reason};
use crate::plan::Serial;
use crate::util::{Mutex, ThreadKey, sleep_while};
use crate::vulkan::{Deferred, LastUse, SyncPoint, Timeline};

/// The thread can block on only one semaphore, so this is how often it looks at the others.
const SHORT_SLICE: Duration = Duration::from_millis(1);

/// How long teardown waits for the thread to come out of a waker, which may be waiting for a lock that
/// the thread of the teardown holds.
const WAKER_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Waiters {
    state: Mutex<State>,
    watch_changed: Condvar,
    wakers_returned: Condvar,
}

#[derive(Default)]
struct State {
    tickets: Deferred<Arc<Ticket>>,
    /// They had no serial when they were queued, so only the loss of the device may end them here.
    unsubmitted: Vec<Arc<Ticket>>,
    /// Pushes until cancelled and abandoned tickets are next swept out.
    until_sweep: usize,
    /// The thread runs while a ticket up to this serial is queued, or any waits for another timeline.
    watched: Option<Serial>,
    thread: Option<JoinHandle<()>>,
    /// That thread, while it may be running wakers.
    waking: Option<ThreadKey>,
    stopped: bool,
}

impl State {
    fn sweep(&mut self) {
        let wanted =
            |ticket: &Arc<Ticket>| ticket.outcome().is_none() && Arc::strong_count(ticket) > 1;
        self.unsubmitted.retain(|ticket| ticket.serial().is_none() && wanted(ticket));
        self.until_sweep = 64 + self.unsubmitted.len() + self.tickets.retain(wanted);
    }

    fn next_watched(&self) -> Option<Serial> {
        self.tickets.first_serial().filter(|&first| Some(first) <= self.watched)
    }
}

impl Progress {
    /// Queues a ticket whose serial, if it has one, is submitted.
    pub(crate) fn enqueue(&self, ticket: &Arc<Ticket>) {
        let mut state = self.waiters.state.lock();
        match ticket.serial() {
            None => state.unsubmitted.push(Arc::clone(ticket)),
            Some(serial) => {
                let until = LastUse { serial, points: ticket.points().to_vec() };
                state.tickets.push(until, Arc::clone(ticket));
            }
        }
        match state.until_sweep {
            0 => state.sweep(),
            _ => state.until_sweep -= 1,
        }
        drop(state);
        if self.gpu.lost().is_some() {
            self.notify();
        }
    }

    /// Gives a queued ticket the serial of the submit that has been made for it. Must run under no lock.
    pub(crate) fn assign(&self, ticket: &Arc<Ticket>, serial: Serial) {
        ticket.set_serial(serial);
        self.enqueue(ticket);
        if ticket.has_waker() {
            self.watch_serial(&mut self.waiters.state.lock(), serial);
        }
    }

    /// Settles, in order, the tickets whose time has come, and wakes them. Must run under no lock.
    pub(crate) fn notify(&self) {
        let mut state = self.waiters.state.lock();
        let (completed, alive) = (self.completed(), self.gpu.check());
        let mut due = SmallVec::<[_; 4]>::new();
        if alive.is_err() {
            due.extend(state.unsubmitted.drain(..).filter(|ticket| ticket.serial().is_none()));
        }
        let reached = if self.gpu.is_broken() { Serial::NEVER } else { completed };
        let elsewhere = |it: &Timeline| if alive.is_ok() { it.reached() } else { Serial::NEVER };
        state.tickets.drain_by(reached, elsewhere, |ticket| due.push(ticket));
        for ticket in &due {
            ticket.settle(match ticket.awaited() {
                Awaited::Map if alive.is_err() => Err(Reason::MapAborted),
                Awaited::Work if ticket.serial().is_none_or(|own| own > completed) => alive.clone(),
                _ => Ok(()),
            });
        }
        drop(state);
        due.iter().for_each(|ticket| ticket.wake());
    }

    /// Has the completion thread see to it that `ticket`, which has a waker, is woken. The thread shares
    /// this structure alone, so it does not keep the device open.
    pub(crate) fn watch(self: &Arc<Self>, ticket: &Ticket) -> Outcome {
        let mut state = self.waiters.state.lock();
        if state.thread.is_none() && !state.stopped {
            let progress = Arc::clone(self);
            let thread = thread::Builder::new()
                .name("vkbuf completion".into())
                .spawn(move || progress.run());
            state.thread = Some(thread.map_err(|_| Reason::HostExhausted { what: "a thread" })?);
        }
        self.watch_serial(&mut state, ticket.serial().unwrap_or_default());
        Ok(())
    }

    fn watch_serial(&self, state: &mut State, serial: Serial) {
        state.watched = state.watched.max(Some(serial));
        self.waiters.watch_changed.notify_one();
    }

    fn run(&self) {
        loop {
            let state = sleep_while(&self.waiters.watch_changed, self.waiters.state.lock(), |s| {
                !s.stopped && s.next_watched().is_none() && s.tickets.first_point().is_none()
            });
            if state.stopped {
                return;
            }
            let (first, point) = (state.next_watched(), state.tickets.first_point());
            drop(state);
            if self.wait_a_while(first, point).is_err_and(|reason| reason.is_out_of_memory()) {
                thread::sleep(SLICE);
            }
            let mut state = self.waiters.state.lock();
            if state.stopped {
                return;
            }
            state.waking = Some(ThreadKey::current());
            drop(state);
            self.notify();
            self.waiters.state.lock().waking = None;
            self.waiters.wakers_returned.notify_all();
        }
    }

    fn wait_a_while(&self, first: Option<Serial>, point: Option<SyncPoint>) -> Outcome {
        // One submit at a time, since a ticket for an earlier one may arrive meanwhile.
        let serial = first.map(|first| first.min(self.completed().next()));
        let Some(point) = point else {
            return self.wait(serial.unwrap_or_default(), SLICE, || false);
        };
        match serial {
            Some(serial) => self.wait(serial, SHORT_SLICE, || false),
            None => self.wait_for(&point, SHORT_SLICE, || false),
        }?;
        self.gpu.timelines.refresh(&self.gpu)
    }

    /// Ends the thread. If that is this one, or is stuck in a waker, it is left to end by itself.
    pub(crate) fn stop(&self) {
        let mut state = self.waiters.state.lock();
        state.stopped = true;
        let elsewhere =
            |state: &mut State| state.waking.is_some_and(|key| key != ThreadKey::current());
        let waited =
            self.waiters.wakers_returned.wait_timeout_while(state, WAKER_PATIENCE, elsewhere);
        state = waited.unwrap_or_else(PoisonError::into_inner).0;
        let thread = state.thread.take().filter(|_| state.waking.is_none());
        drop(state);
        self.waiters.watch_changed.notify_one();
        if let Some(thread) = thread {
            let _ = thread.join();
        }
    }
}
