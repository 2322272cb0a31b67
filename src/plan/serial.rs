//! A queue's submits are numbered, and whatever must outlast one waits under its number.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

/// The value that one submit signals on its queue's timeline semaphore. The first submit has 1, so
/// the default, 0, has always finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Serial(u64);

impl Serial {
    /// Later than every submit.
    pub(crate) const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub(crate) fn from_value(value: u64) -> Self {
        Self(value)
    }

    #[inline]
    pub(crate) fn value(self) -> u64 {
        self.0
    }

    #[inline]
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// The serial `submits` before this one, or 0.
    pub(crate) fn before(self, submits: u64) -> Self {
        Self(self.0.saturating_sub(submits))
    }
}

/// Items come out by serial, and within one serial in the order that they went in.
#[derive(Debug)]
pub(crate) struct SerialQueue<T> {
    /// No list is empty.
    lists: BTreeMap<Serial, VecDeque<T>>,
    /// The last short list that was emptied, so that steady frames allocate none.
    spare: VecDeque<T>,
}

impl<T> Default for SerialQueue<T> {
    fn default() -> Self {
        Self { lists: BTreeMap::new(), spare: VecDeque::new() }
    }
}

impl<T> SerialQueue<T> {
    pub(crate) fn push(&mut self, serial: Serial, item: T) {
        self.lists.entry(serial).or_insert_with(|| mem::take(&mut self.spare)).push_back(item);
    }

    /// The next item whose serial is at most `reached`.
    pub(crate) fn pop(&mut self, reached: Serial) -> Option<T> {
        let mut first = self.lists.first_entry().filter(|first| *first.key() <= reached)?;
        let item = first.get_mut().pop_front();
        if first.get().is_empty() {
            self.spare =
                Some(first.remove()).filter(|list| list.capacity() <= 64).unwrap_or_default();
        }
        item
    }

    pub(crate) fn first_serial(&self) -> Option<Serial> {
        self.lists.keys().next().copied()
    }

    pub(crate) fn last_serial(&self) -> Option<Serial> {
        self.lists.keys().next_back().copied()
    }

    /// Returns how many items remain.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) -> usize {
        self.lists.retain(|_, list| {
            list.retain(&mut keep);
            !list.is_empty()
        });
        self.lists.values().map(VecDeque::len).sum()
    }
}
