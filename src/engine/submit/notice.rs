//! Waiting for a ticket: by blocking, by checking, or as a future.

use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use ash::vk;

use crate::engine::queue::{Awaited, Progress, Ticket};
use crate::engine::{Core, Route};
use crate::error::{Outcome, Reason};
use crate::plan::Serial;
use crate::vulkan::{LastUse, SyncPoint};

/// One caller's interest in a ticket.
pub(crate) struct Notice {
    ticket: Arc<Ticket>,
    /// Where the ticket keeps its waker, once it has been polled.
    place: OnceLock<usize>,
    core: Arc<Core>,
    /// The queue that the ticket's serial belongs to.
    route: Route,
}

impl Notice {
    /// The ticket is new. Its serial, if it has one yet, is submitted.
    pub(in crate::engine) fn new(core: &Arc<Core>, ticket: Arc<Ticket>) -> Self {
        core.queue.progress().enqueue(&ticket);
        Self::of_queued(core, ticket)
    }

    /// Another notice has had the ticket.
    #[inline]
    pub(in crate::engine) fn of_queued(core: &Arc<Core>, ticket: Arc<Ticket>) -> Self {
        Self { ticket, place: OnceLock::new(), core: Arc::clone(core), route: Route::Main }
    }

    /// Completes with the submit `serial`, which has been made.
    pub(in crate::engine) fn of_submit(core: &Arc<Core>, route: Route, serial: Serial) -> Self {
        let mut notice = Self::of_queued(core, Ticket::new(Awaited::Work, LastUse::at(serial)));
        notice.route = route;
        notice.progress().enqueue(&notice.ticket);
        notice
    }

    /// It has completed already.
    pub(in crate::engine) fn ready(core: &Arc<Core>) -> Self {
        let ticket = Ticket::new(Awaited::Work, LastUse::default());
        ticket.settle(Ok(()));
        ticket.set_told();
        Self::of_queued(core, ticket)
    }

    /// Completes when the device is lost or destroyed.
    pub(crate) fn of_loss(core: &Arc<Core>) -> Self {
        Self::new(core, Ticket::unsubmitted(Awaited::Loss))
    }

    /// Another notice of the same submit.
    pub(crate) fn again(&self) -> Self {
        let mut notice = Self::of_queued(&self.core, Arc::clone(&self.ticket));
        notice.route = self.route;
        notice
    }

    pub(crate) fn core(&self) -> &Core {
        &self.core
    }

    fn progress(&self) -> &Arc<Progress> {
        self.core.queue_of(self.route).progress()
    }

    /// The timeline semaphore and the value of a submit.
    pub(crate) fn point(&self) -> (vk::Semaphore, u64) {
        (self.progress().timeline().semaphore(), self.ticket.serial().unwrap_or_default().value())
    }

    /// What is known without asking the GPU.
    pub(crate) fn known_outcome(&self) -> Option<&Outcome> {
        self.ticket.outcome()
    }

    /// Asks the GPU, and never blocks.
    pub(crate) fn check(&self) -> Option<Outcome> {
        if self.ticket.outcome().is_none() {
            self.core.refresh();
        }
        self.settle()
    }

    /// Gives `None` if `timeout` passes first. After `OutOfMemory` or `NotSubmitted` the ticket is still
    /// pending.
    pub(crate) fn wait(&self, timeout: Duration) -> Option<Outcome> {
        if let Some(outcome) = self.ticket.told_outcome() {
            return Some(outcome.clone());
        }
        let (progress, start) = (self.progress(), Instant::now());
        let settled = || self.ticket.outcome().is_some();
        let wait_for = |point: &SyncPoint| {
            progress.wait_for(point, timeout.saturating_sub(start.elapsed()), settled)
        };
        let waited = (self.ticket.serial().ok_or(Reason::NotSubmitted))
            .and_then(|serial| progress.wait(serial, timeout, settled))
            .and_then(|()| self.ticket.points().iter().try_for_each(wait_for));
        self.settle().or_else(|| waited.err().map(Err))
    }

    /// As [`wait`](Self::wait), for as long as it takes.
    pub(crate) fn outwait(&self) -> Outcome {
        loop {
            if let Some(outcome) = self.wait(Duration::MAX) {
                return outcome;
            }
        }
    }

    pub(crate) fn poll(&self, context: &mut Context<'_>) -> Poll<Outcome> {
        if let Some(outcome) = self.check() {
            return Poll::Ready(outcome);
        }
        let place = *self.place.get_or_init(|| self.ticket.add_place());
        self.ticket.set_waker(place, context.waker().clone());
        if self.core.settings.completion_thread && self.ticket.awaited() != Awaited::Loss {
            self.progress().watch(&self.ticket)?;
        }
        // It may have settled just before the waker was set.
        self.ticket.outcome().and_then(|_| self.settle()).map_or(Poll::Pending, Poll::Ready)
    }

    /// Passes on what is known of the GPU's progress, and gives this ticket's outcome.
    fn settle(&self) -> Option<Outcome> {
        if let Some(outcome) = self.ticket.told_outcome() {
            return Some(outcome.clone());
        }
        self.core.notify();
        let outcome = self.ticket.outcome()?;
        if outcome.is_ok() {
            self.progress().timeline().observe(self.ticket.serial().unwrap_or_default());
            self.ticket.points().iter().for_each(|point| point.timeline.observe(point.value));
            self.core.reclaim();
        }
        self.ticket.set_told();
        Some(outcome.clone())
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        // The queue may outlive this, and must not keep the task alive or drop it under its lock.
        self.place.get().and_then(|&place| self.ticket.remove_place(place));
    }
}
