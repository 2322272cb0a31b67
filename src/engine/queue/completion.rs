//! Tells pending results of a queue's progress: in the order of their serials, on whichever thread
//! learns of it, or on a thread of vkbuf's when only futures are waiting.

use std::sync::{Arc, Condvar};
use std::thread::{self, JoinHandle};

use super::progress::SLICE;
use super::{Awaited, Progress, Ticket};
use crate::error::{Outcome, Reason};
use crate::plan::{Serial, SerialQueue};
use crate::util::{Mutex, sleep_while};

#[derive(Default)]
pub(super) struct Waiters {
    state: Mutex<State>,
    watch_changed: Condvar,
}

#[derive(Default)]
struct State {
    tickets: SerialQueue<Arc<Ticket>>,
    on_loss: Vec<Arc<Ticket>>,
    /// Pushes until cancelled and abandoned tickets are next swept out.
    until_sweep: usize,
    /// The thread runs while a ticket up to this serial is queued.
    watched: Option<Serial>,
    thread: Option<JoinHandle<()>>,
    stopped: bool,
}

impl Progress {
    /// Queues a ticket whose serial is submitted, or which waits for the loss of the device.
    pub(crate) fn enqueue(&self, ticket: &Arc<Ticket>) {
        let mut state = self.waiters.state.lock();
        match ticket.awaited() {
            Awaited::Loss => state.on_loss.push(Arc::clone(ticket)),
            _ => state.tickets.push(ticket.serial(), Arc::clone(ticket)),
        }
        state.until_sweep = match state.until_sweep {
            0 => {
                let wanted = |ticket: &Arc<Ticket>| {
                    ticket.outcome().is_none() && Arc::strong_count(ticket) > 1
                };
                state.on_loss.retain(wanted);
                64 + state.on_loss.len() + state.tickets.retain(wanted)
            }
            pushes => pushes - 1,
        };
        drop(state);
        if self.gpu.lost().is_some() {
            self.notify();
        }
    }

    /// Settles, in order, the tickets whose time has come, and wakes them. Must run under no lock.
    pub(crate) fn notify(&self) {
        let mut settled = Vec::new();
        let mut state = self.waiters.state.lock();
        let broken = self.gpu.is_broken();
        let (completed, alive) = (self.completed(), self.gpu.check());
        if alive.is_err() {
            settled.append(&mut state.on_loss);
            settled.iter().for_each(|ticket| ticket.settle(Ok(())));
        }
        while let Some(ticket) = state.tickets.pop(if broken { Serial::NEVER } else { completed }) {
            ticket.settle(match alive {
                Err(_) if ticket.awaited() == Awaited::Map => Err(Reason::MapAborted),
                _ if ticket.serial() > completed => alive.clone(),
                _ => Ok(()),
            });
            settled.push(ticket);
        }
        drop(state);
        settled.iter().for_each(|ticket| ticket.wake());
    }

    /// Has the completion thread see to it that the tickets up to `serial` are woken. The thread
    /// shares this structure alone, so it does not keep the device open.
    pub(crate) fn watch(self: &Arc<Self>, serial: Serial) -> Outcome {
        let mut state = self.waiters.state.lock();
        if state.thread.is_none() && !state.stopped {
            let progress = Arc::clone(self);
            let thread = thread::Builder::new()
                .name("vkbuf completion".into())
                .spawn(move || progress.run());
            state.thread = Some(thread.map_err(|_| Reason::HostExhausted { what: "a thread" })?);
        }
        state.watched = state.watched.max(Some(serial));
        self.waiters.watch_changed.notify_one();
        Ok(())
    }

    fn run(&self) {
        loop {
            let next = |state: &State| {
                state.tickets.first_serial().filter(|&first| Some(first) <= state.watched)
            };
            let state = sleep_while(&self.waiters.watch_changed, self.waiters.state.lock(), |s| {
                !s.stopped && next(s).is_none()
            });
            let Some(first) = next(&state).filter(|_| !state.stopped) else { return };
            drop(state);
            // One submit at a time, since a ticket for an earlier one may arrive meanwhile.
            let serial = first.min(self.completed().next());
            if self.wait(serial, SLICE, || false).is_err_and(|reason| reason.is_out_of_memory()) {
                thread::sleep(SLICE);
            }
            self.notify();
        }
    }

    /// Ends the thread. A waker may call this on the thread itself, which then ends by itself.
    pub(crate) fn stop(&self) {
        let mut state = self.waiters.state.lock();
        state.stopped = true;
        let thread =
            state.thread.take().filter(|thread| thread.thread().id() != thread::current().id());
        drop(state);
        self.waiters.watch_changed.notify_one();
        if let Some(thread) = thread {
            let _ = thread.join();
        }
    }
}
