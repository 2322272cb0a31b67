//! The engine's values that wait for a submit, and then for the GPU, before they are dropped.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::Core;
use crate::error::{Outcome, Reason, Refusal};
use crate::plan::Serial;
use crate::util::{Mutex, Quiet, ThreadKey};
use crate::vulkan::{Deferred, LastUse};

type Value = Box<dyn Send>;

#[derive(Default)]
pub(super) struct Values {
    /// Whether `state` has any, to spare its lock.
    any: AtomicBool,
    state: Mutex<State>,
    /// The threads that are dropping values or owners now.
    droppers: Mutex<Vec<ThreadKey>>,
}

/// Lists the calling thread among the droppers, for as long as it lives.
struct Dropping<'a>(&'a Values);

impl Drop for Dropping<'_> {
    fn drop(&mut self) {
        let mut droppers = self.0.droppers.lock();
        if let Some(own) = droppers.iter().position(|&it| it == ThreadKey::current()) {
            droppers.swap_remove(own);
        }
    }
}

#[derive(Default)]
struct State {
    /// They wait for a submit of the program's, since one of vkbuf's own may come before the frame that uses them.
    unsent: VecDeque<Value>,
    sent: Deferred<Value>,
    /// How many have ever been sent, and have been dropped.
    counts: (usize, usize),
    is_closed: bool,
}

impl Values {
    pub(super) fn has_unsent(&self) -> bool {
        self.any.load(Acquire) && !self.state.lock().unsent.is_empty()
    }

    /// Teardown waits for each drop that is under way, so it cannot run inside one.
    pub(super) fn check_not_dropping(&self) -> Outcome {
        match self.droppers.lock().contains(&ThreadKey::current()) {
            true => Err(Reason::StillInUse { what: "the value whose drop has made this call" }),
            false => Ok(()),
        }
    }

    /// Gives up every value. Later ones are dropped at once.
    pub(super) fn close(&self) -> impl Sized + use<> {
        std::mem::replace(&mut *self.state.lock(), State { is_closed: true, ..State::default() })
    }
}

impl Core {
    pub(crate) fn drop_later(&self, value: Value) {
        let mut state = self.values.state.lock();
        if !state.is_closed {
            state.unsent.push_back(value);
            self.values.any.store(true, Release);
        }
    }

    /// Runs the program's `submit`, after which the values so far wait for its end.
    #[inline]
    pub(super) fn with_values(
        &self,
        submit: impl FnOnce() -> Result<Serial, Refusal>,
    ) -> Result<Serial, Refusal> {
        if !self.values.has_unsent() {
            return submit();
        }
        let state = self.values.state.lock();
        let last = state.counts.0 + state.unsent.len();
        drop(state);
        self.after_the_engines_work();
        let serial = submit()?;
        let uploads = self.transfer.as_ref().and_then(|it| it.point(it.progress().submitted()));
        let until = LastUse { serial, points: Vec::from_iter(uploads) };
        let State { unsent, sent, counts, .. } = &mut *self.values.state.lock();
        for value in unsent.drain(..last.saturating_sub(counts.0).min(unsent.len())) {
            sent.push(until.clone(), value);
            counts.0 += 1;
        }
        Ok(serial)
    }

    /// Destroys what has been freed, and drops the values and the owners of imports whose time has come. Must run
    /// under no lock.
    pub(super) fn sweep(&self) {
        // The pin makes teardown wait for the values too, which may use the device as they go.
        let Ok(_pin) = self.gpu.pin() else { return };
        self.store.sweep();
        if Quiet::is_on() {
            return;
        }
        let (owners, mut due) = (self.store.take_owners(), Vec::new());
        if self.values.any.load(Acquire) {
            let State { unsent, sent, counts, .. } = &mut *self.values.state.lock();
            sent.drain(self.queue.progress().reusable(), |value| due.push(value));
            counts.1 += due.len();
            self.values.any.store(!unsent.is_empty() || counts.1 < counts.0, Release);
        }
        if !owners.is_empty() || !due.is_empty() {
            self.values.droppers.lock().push(ThreadKey::current());
            let _dropping = Dropping(&self.values);
            drop((owners, due));
        }
    }

    /// As [`sweep`](Self::sweep), if the store `has_garbage` or there are any values.
    pub(super) fn sweep_if(&self, has_garbage: bool) {
        if has_garbage || self.values.any.load(Acquire) {
            self.sweep();
        }
    }
}
