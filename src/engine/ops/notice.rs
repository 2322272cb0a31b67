//! Waiting for a ticket: by blocking, by checking, or as a future.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use crate::engine::queue::{Awaited, Progress, Ticket};
use crate::engine::{Engine, Route};
use crate::error::{Outcome, Reason};
use crate::plan::Serial;
use crate::vulkan::{LastUse, Milestone, Point};

/// One caller's interest in a ticket.
pub(crate) struct Notice {
    ticket: Arc<Ticket>,
    engine: Arc<Engine>,
    /// The queue that the ticket's serial belongs to.
    route: Route,
}

impl Notice {
    /// The ticket's serial, if it has one yet, is submitted.
    pub(super) fn new(engine: &Arc<Engine>, ticket: Arc<Ticket>) -> Self {
        Self::on(engine, Route::Main, ticket)
    }

    fn on(engine: &Arc<Engine>, route: Route, ticket: Arc<Ticket>) -> Self {
        let notice = Self { ticket, engine: Arc::clone(engine), route };
        notice.progress().enqueue(&notice.ticket);
        notice
    }

    /// Completes with the submit `serial`, which has been made.
    pub(super) fn of_submit(engine: &Arc<Engine>, route: Route, serial: Serial) -> Self {
        Self::on(engine, route, Ticket::new(Awaited::Work, LastUse::at(serial)))
    }

    /// Completes when the device is lost or destroyed.
    pub(crate) fn of_loss(engine: &Arc<Engine>) -> Self {
        Self::new(engine, Ticket::unsubmitted(Awaited::Loss))
    }

    /// Another notice of the same submit.
    pub(crate) fn again(&self) -> Self {
        Self::of_submit(&self.engine, self.route, Serial::from_value(self.point().1))
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.engine
    }

    fn progress(&self) -> &Arc<Progress> {
        self.engine.queue_of(self.route).progress()
    }

    /// The timeline semaphore and the value of a submit.
    pub(crate) fn point(&self) -> Point {
        (self.progress().timeline().semaphore(), self.ticket.serial().unwrap_or_default().value())
    }

    /// What is known without asking the GPU.
    pub(crate) fn known_outcome(&self) -> Option<&Outcome> {
        self.ticket.outcome()
    }

    /// Asks the GPU, and never blocks.
    pub(crate) fn check(&self) -> Option<Outcome> {
        if self.ticket.outcome().is_none() {
            self.engine.refresh();
        }
        self.settle()
    }

    /// Gives `None` if `timeout` passes first. After `OutOfMemory` or `NotSubmitted` the ticket is still
    /// pending.
    pub(crate) fn wait(&self, timeout: Duration) -> Option<Outcome> {
        let (progress, start) = (self.progress(), Instant::now());
        let settled = || self.ticket.outcome().is_some();
        let wait_for = |milestone: &Milestone| {
            progress.wait_for(milestone, timeout.saturating_sub(start.elapsed()), settled)
        };
        let waited = (self.ticket.serial().ok_or(Reason::NotSubmitted))
            .and_then(|serial| progress.wait(serial, timeout, settled))
            .and_then(|()| self.ticket.milestones().iter().try_for_each(wait_for));
        self.settle().or_else(|| waited.err().map(Err))
    }

    pub(crate) fn poll(&self, context: &mut Context<'_>) -> Poll<Outcome> {
        if let Some(outcome) = self.check() {
            return Poll::Ready(outcome);
        }
        self.ticket.set_waker(Some(context.waker().clone()));
        if self.engine.settings.completion_thread && self.ticket.awaited() != Awaited::Loss {
            self.progress().watch(&self.ticket)?;
        }
        // It may have settled just before the waker was set.
        self.ticket.outcome().and_then(|_| self.settle()).map_or(Poll::Pending, Poll::Ready)
    }

    /// Passes on what is known of the GPU's progress, and gives this ticket's outcome.
    fn settle(&self) -> Option<Outcome> {
        self.engine.notify();
        let outcome = self.ticket.outcome()?;
        if outcome.is_ok() {
            self.progress().observe(self.ticket.serial().unwrap_or_default());
            self.ticket.milestones().iter().for_each(Milestone::observe);
            self.engine.reclaim();
        }
        Some(outcome.clone())
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        // The queue may outlive this, and must not keep the task alive or drop it under its lock.
        self.ticket.set_waker(None);
    }
}
