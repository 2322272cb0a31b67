//! One pending result.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use crate::error::Outcome;
use crate::plan::Serial;
use crate::util::Mutex;
use crate::vulkan::{LastUse, Milestone};

/// What a [`Ticket`] stands for, which decides how the loss of the device ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Awaited {
    /// It succeeds if the work had finished, and otherwise fails with `DeviceLost`.
    Work,
    /// It fails with `Abort`.
    Map,
    /// It succeeds then, and at no other time.
    Loss,
}

/// It settles once.
pub(crate) struct Ticket {
    awaited: Awaited,
    /// Unset until there is a submit to wait for.
    serial: OnceLock<Serial>,
    milestones: Vec<Milestone>,
    outcome: OnceLock<Outcome>,
    waker: Mutex<Option<Waker>>,
}

impl Ticket {
    pub(crate) fn new(awaited: Awaited, LastUse { serial, milestones }: LastUse) -> Arc<Self> {
        let (outcome, waker) = Default::default();
        Arc::new(Self { awaited, serial: serial.into(), milestones, outcome, waker })
    }

    pub(crate) fn unsubmitted(awaited: Awaited) -> Arc<Self> {
        let (serial, milestones, outcome, waker) = Default::default();
        Arc::new(Self { awaited, serial, milestones, outcome, waker })
    }

    pub(crate) fn awaited(&self) -> Awaited {
        self.awaited
    }

    pub(crate) fn serial(&self) -> Option<Serial> {
        self.serial.get().copied()
    }

    pub(super) fn set_serial(&self, serial: Serial) {
        let _ = self.serial.set(serial);
    }

    /// What it waits for besides its serial.
    pub(crate) fn milestones(&self) -> &[Milestone] {
        &self.milestones
    }

    pub(super) fn has_waker(&self) -> bool {
        self.waker.lock().is_some()
    }

    #[inline]
    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        self.outcome.get()
    }

    /// The first outcome stands. Call [`wake`](Self::wake) afterwards.
    pub(crate) fn settle(&self, outcome: Outcome) {
        let _ = self.outcome.set(outcome);
    }

    /// Returns the previous waker, so that it is dropped outside the lock.
    pub(crate) fn set_waker(&self, waker: Option<Waker>) -> Option<Waker> {
        std::mem::replace(&mut self.waker.lock(), waker)
    }

    /// Must run under no lock. A waker that panics must not keep the others asleep.
    pub(crate) fn wake(&self) {
        if let Some(waker) = self.set_waker(None) {
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }
}
