//! Things that wait for the timeline. A serial is the value that one submit signals.

use std::collections::{BTreeMap, VecDeque};

/// Items come out by serial, and within one serial in the order that they went in.
#[derive(Debug)]
pub(crate) struct SerialQueue<T> {
    /// No list is empty.
    lists: BTreeMap<u64, VecDeque<T>>,
}

impl<T> Default for SerialQueue<T> {
    fn default() -> Self {
        Self { lists: BTreeMap::new() }
    }
}

impl<T> SerialQueue<T> {
    pub(crate) fn push(&mut self, serial: u64, item: T) {
        self.lists.entry(serial).or_default().push_back(item);
    }

    /// The next item whose serial is at most `reached`.
    pub(crate) fn pop(&mut self, reached: u64) -> Option<T> {
        let mut first = self.lists.first_entry().filter(|first| *first.key() <= reached)?;
        let item = first.get_mut().pop_front();
        if first.get().is_empty() {
            first.remove();
        }
        item
    }

    pub(crate) fn first_serial(&self) -> Option<u64> {
        self.lists.keys().next().copied()
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, &T)> {
        self.lists.iter().flat_map(|(&serial, list)| list.iter().map(move |item| (serial, item)))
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
