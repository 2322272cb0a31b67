//! What one or more pending results wait for.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use slab::Slab;

use crate::error::Outcome;
use crate::plan::Serial;
use crate::util::Mutex;
use crate::vulkan::{LastUse, SyncPoint};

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
    points: Vec<SyncPoint>,
    outcome: OnceLock<Outcome>,
    /// One place for each result that has been polled.
    wakers: Mutex<Slab<Option<Waker>>>,
    /// The program has been told of the outcome.
    told: OnceLock<()>,
}

impl Ticket {
    pub(crate) fn new(awaited: Awaited, LastUse { serial, points }: LastUse) -> Arc<Self> {
        let (outcome, wakers, told) = Default::default();
        Arc::new(Self { awaited, serial: serial.into(), points, outcome, wakers, told })
    }

    pub(crate) fn unsubmitted(awaited: Awaited) -> Arc<Self> {
        let (serial, points, outcome, wakers, told) = Default::default();
        Arc::new(Self { awaited, serial, points, outcome, wakers, told })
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
    pub(crate) fn points(&self) -> &[SyncPoint] {
        &self.points
    }

    pub(super) fn has_waker(&self) -> bool {
        !self.wakers.lock().is_empty()
    }

    #[inline]
    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        self.outcome.get()
    }

    /// The first outcome stands. Call [`wake`](Self::wake) afterwards.
    pub(crate) fn settle(&self, outcome: Outcome) {
        let _ = self.outcome.set(outcome);
    }

    /// The outcome, if the program has already been told of it.
    #[inline]
    pub(crate) fn told_outcome(&self) -> Option<&Outcome> {
        self.told.get().and(self.outcome())
    }

    pub(crate) fn set_told(&self) {
        let _ = self.told.set(());
    }

    /// A place for one result's waker, until [`remove_place`](Self::remove_place).
    pub(crate) fn add_place(&self) -> usize {
        self.wakers.lock().insert(None)
    }

    /// Returns the previous waker, so that it is dropped outside the lock.
    pub(crate) fn set_waker(&self, place: usize, waker: Waker) -> Option<Waker> {
        self.wakers.lock()[place].replace(waker)
    }

    /// Returns the waker, likewise.
    pub(crate) fn remove_place(&self, place: usize) -> Option<Waker> {
        self.wakers.lock().remove(place)
    }

    /// Must run under no lock. A waker that panics must not keep the others asleep.
    pub(crate) fn wake(&self) {
        let wakers = Vec::from_iter(self.wakers.lock().iter_mut().filter_map(|(_, it)| it.take()));
        for waker in wakers {
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }
}
