//! Lets any number of threads use something until one thread closes it for good.
//!
//! Unlike with a read-write lock, entering never blocks, so a thread may enter twice.

use std::sync::Condvar;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::{Mutex, sleep_while};

const CLOSED: usize = 1;
const ONE_PASS: usize = 2;

#[derive(Default)]
pub(crate) struct Gate {
    /// [`ONE_PASS`] for each thread inside, plus [`CLOSED`].
    state: AtomicUsize,
    sleeping: Mutex<()>,
    emptied: Condvar,
}

/// While it lives, [`Gate::close`] does not return.
pub(crate) struct Pass<'a>(&'a Gate);

impl Gate {
    /// `None` once closing has begun.
    pub(crate) fn enter(&self) -> Option<Pass<'_>> {
        let before = self.state.fetch_add(ONE_PASS, AcqRel);
        Some(Pass(self)).filter(|_| before & CLOSED == 0)
    }

    /// Refuses new passes, and waits for those that exist. It may be repeated.
    pub(crate) fn close(&self) {
        self.state.fetch_or(CLOSED, AcqRel);
        let in_use = |(): &mut ()| self.state.load(Acquire) != CLOSED;
        drop(sleep_while(&self.emptied, self.sleeping.lock(), in_use));
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        if self.0.state.fetch_sub(ONE_PASS, AcqRel) == CLOSED + ONE_PASS {
            drop(self.0.sleeping.lock());
            self.0.emptied.notify_all();
        }
    }
}
