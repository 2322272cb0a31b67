//! The planner's input: the pending writes, and the commands of encoders.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::{Extent, KEPT_RECORDS, Neighbours, Records, Stages, Stretch, Transfer};

/// What the queue must do ahead of the next command buffer.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    /// Word-aligned and disjoint. They go before the writes, whenever they were added.
    pub(crate) zeros: Vec<Extent>,
    /// The writes, in call order: those of `long`, and then those of `last`.
    long: Vec<Records>,
    last: Records,
    /// Bytes that go to the engine with the submit, which therefore waits for other queues' use of them.
    pub(crate) handed_over: Vec<Extent>,
    pub(crate) neighbours: Neighbours,
}

impl Batch {
    /// How many records its writes have, and their bytes.
    pub(crate) fn size(&self) -> (usize, u64) {
        let lists = self.long.iter().chain([&self.last]);
        lists.fold((0, 0), |(count, bytes), list| (count + list.len(), bytes + list.totals().1))
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.last.is_empty()
            && self.long.is_empty()
            && self.zeros.is_empty()
            && self.neighbours == Neighbours::default()
    }

    /// Moves all of `later` to the end of this batch.
    pub(crate) fn append(&mut self, later: &mut Self) {
        self.zeros.append(&mut later.zeros);
        later.long.drain(..).for_each(|records| self.push_whole(records));
        self.take_writes(&mut later.last);
        self.handed_over.append(&mut later.handed_over);
        self.neighbours |= mem::take(&mut later.neighbours);
    }

    /// Moves `later` to the end of the writes, in bounded time. A short list is copied, and so keeps its
    /// heap memory for the next writes.
    pub(crate) fn take_writes(&mut self, later: &mut Records) {
        if later.len() > KEPT_RECORDS {
            self.push_whole(mem::take(later));
        } else if !later.is_empty() {
            if self.last.len() > KEPT_RECORDS {
                self.long.push(mem::take(&mut self.last));
            }
            later.close();
            self.last.extend(later.all());
            later.clear();
        }
    }

    fn push_whole(&mut self, records: Records) {
        if !self.last.is_empty() {
            self.long.push(mem::take(&mut self.last));
        }
        self.long.push(records);
    }

    pub(crate) fn writes(&self) -> impl Iterator<Item = Stretch<'_>> + Clone {
        self.long.iter().chain([&self.last]).flat_map(Records::all)
    }

    /// The bytes that it zeroes or hands over.
    pub(crate) fn extents(&self) -> impl Iterator<Item = Extent> + Clone {
        self.zeros.iter().chain(&self.handed_over).copied()
    }

    pub(crate) fn clear(&mut self) {
        self.zeros.clear();
        self.zeros.shrink_to(KEPT_RECORDS);
        self.long.clear();
        self.last.clear();
        self.handed_over.clear();
        self.neighbours = Neighbours::default();
    }
}

/// One encoder's commands, and the records that their writes refer to.
pub(crate) type CommandsOf<'a> = (&'a [Command], &'a Records);

/// One command of an encoder. No extent is empty.
#[derive(Debug)]
pub(crate) enum Command {
    Fill {
        destination: Extent,
        value: u32,
    },
    Copy(Transfer),
    /// These stretches of the encoder's records.
    Writes(Range<usize>),
    Raw(Box<RawCommands>),
    Marker(Marker),
}

/// A command buffer that the caller recorded, with what it declared.
#[derive(Debug)]
pub(crate) struct RawCommands {
    pub(crate) handle: u64,
    pub(crate) stages: Stages,
    /// Each extent, and whether it is written.
    pub(crate) accesses: Vec<(Extent, bool)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Marker {
    Push(Arc<str>),
    Pop,
    Insert(Arc<str>),
}
