//! Waiting for a ticket: by blocking, by checking, or as a future.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use ash::vk;

use crate::engine::Engine;
use crate::engine::queue::{Awaited, Ticket};
use crate::error::Outcome;
use crate::plan::Serial;

/// One caller's interest in a ticket.
pub(crate) struct Notice {
    ticket: Arc<Ticket>,
    engine: Arc<Engine>,
}

impl Notice {
    /// The ticket's serial is submitted.
    pub(super) fn new(engine: &Arc<Engine>, ticket: Arc<Ticket>) -> Self {
        engine.queue.progress().enqueue(&ticket);
        Self { ticket, engine: Arc::clone(engine) }
    }

    /// Completes with the submit `serial`, which has been made.
    pub(crate) fn of_submit(engine: &Arc<Engine>, serial: Serial) -> Self {
        Self::new(engine, Ticket::new(Awaited::Work, serial))
    }

    /// Completes when the device is lost or destroyed. It must not be waited for by blocking.
    pub(crate) fn of_loss(engine: &Arc<Engine>) -> Self {
        Self::new(engine, Ticket::new(Awaited::Loss, Serial::NEVER))
    }

    /// Another notice of the same submit.
    pub(crate) fn again(&self) -> Self {
        Self::of_submit(&self.engine, self.ticket.serial())
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The timeline semaphore and the value that it waits for.
    pub(crate) fn point(&self) -> (vk::Semaphore, u64) {
        (self.engine.queue.progress().timeline().semaphore(), self.ticket.serial().value())
    }

    /// What is known without asking the GPU.
    pub(crate) fn known_outcome(&self) -> Option<&Outcome> {
        self.ticket.outcome()
    }

    /// Asks the GPU, and never blocks.
    pub(crate) fn check(&self) -> Option<Outcome> {
        if self.ticket.outcome().is_none() {
            self.engine.queue.progress().refresh();
        }
        self.settle()
    }

    /// Gives `None` if `timeout` passes first. After `OutOfMemory` the ticket is still pending.
    pub(crate) fn wait(&self, timeout: Duration) -> Option<Outcome> {
        let settled = || self.ticket.outcome().is_some();
        let waited = self.engine.queue.progress().wait(self.ticket.serial(), timeout, settled);
        self.settle().or_else(|| waited.err().map(Err))
    }

    pub(crate) fn poll(&self, context: &mut Context<'_>) -> Poll<Outcome> {
        if let Some(outcome) = self.check() {
            return Poll::Ready(outcome);
        }
        self.ticket.set_waker(Some(context.waker().clone()));
        if self.engine.settings.completion_thread && self.ticket.awaited() != Awaited::Loss {
            self.engine.queue.progress().watch(self.ticket.serial())?;
        }
        // It may have settled just before the waker was set.
        self.ticket.outcome().and_then(|_| self.settle()).map_or(Poll::Pending, Poll::Ready)
    }

    /// Passes on what is known of the GPU's progress, and gives this ticket's outcome.
    fn settle(&self) -> Option<Outcome> {
        self.engine.notify();
        let outcome = self.ticket.outcome()?;
        if outcome.is_ok() {
            self.engine.queue.progress().observe(self.ticket.serial());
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
