//! The planner's input: the pending writes, and the commands of encoders.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::{Extent, KEPT_RECORDS, Neighbours, Records, Stages, Stretch, Transfer};

/// What the queue must do ahead of the next command buffer.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    /// The work that comes before the rest, in order: each is what was pending when some buffers were moved.
    earlier: Vec<Batch>,
    /// Word-aligned and disjoint. They go before the writes, whenever they were added.
    pub(crate) zeros: Vec<Extent>,
    /// The writes, in call order: those of `long`, and then those of `last`.
    long: Vec<Records>,
    last: Records,
    /// The copies of those moves, which come after the writes.
    pub(super) moves: Vec<Command>,
    /// Bytes that go to the engine with the submit, which therefore waits for other queues' use of them.
    pub(crate) handed_over: Vec<Extent>,
    pub(crate) neighbours: Neighbours,
}

impl Batch {
    /// Its parts, in order. The last is its own fields.
    pub(super) fn parts(&self) -> impl Iterator<Item = &Self> + Clone {
        self.earlier.iter().chain([self])
    }

    /// How many writes and moves it has, and their bytes.
    pub(crate) fn size(&self) -> Size {
        let mut size = Size::default();
        for part in self.parts() {
            part.long.iter().chain([&part.last]).for_each(|list| size.add_writes(list));
            size.copies += part.moves.len();
            size.bytes += part.moved().map(|copy| copy.destination.len()).sum::<u64>();
        }
        size
    }

    fn moved(&self) -> impl Iterator<Item = Transfer> + Clone {
        self.moves.iter().filter_map(Command::as_copy)
    }

    /// Adds `moves` after all that it has. What is added later comes after them.
    pub(crate) fn add_moves(&mut self, moves: impl Iterator<Item = Transfer>) {
        let (earlier, neighbours) = (mem::take(&mut self.earlier), self.neighbours);
        let part = Self { moves: moves.map(Command::Copy).collect(), ..mem::take(self) };
        (self.earlier, self.neighbours) = (earlier, neighbours);
        self.earlier.push(part);
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.last.is_empty()
            && self.long.is_empty()
            && self.earlier.is_empty()
            && self.zeros.is_empty()
            && self.neighbours == Neighbours::default()
    }

    /// Moves all of `later` to the end of this batch.
    pub(crate) fn append(&mut self, later: &mut Self) {
        if !later.earlier.is_empty() {
            self.add_moves(std::iter::empty());
            self.earlier.append(&mut later.earlier);
        }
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

    pub(super) fn own_writes(&self) -> impl Iterator<Item = Stretch<'_>> + Clone {
        self.long.iter().chain([&self.last]).flat_map(Records::all)
    }

    pub(crate) fn writes(&self) -> impl Iterator<Item = Stretch<'_>> + Clone {
        self.parts().flat_map(Self::own_writes)
    }

    /// The bytes that it zeroes, moves or hands over.
    pub(crate) fn extents(&self) -> impl Iterator<Item = Extent> + Clone {
        self.parts().flat_map(|part| {
            let moved = part.moved().flat_map(|copy| [copy.source_extent(), copy.destination]);
            part.zeros.iter().chain(&part.handed_over).copied().chain(moved)
        })
    }

    pub(crate) fn clear(&mut self) {
        self.zeros.clear();
        self.zeros.shrink_to(KEPT_RECORDS);
        self.earlier.clear();
        self.long.clear();
        self.last.clear();
        self.handed_over.clear();
        self.neighbours = Neighbours::default();
    }
}

/// How much there is to plan.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub(crate) writes: usize,
    pub(crate) copies: usize,
    /// Those of both.
    pub(crate) bytes: u64,
}

impl Size {
    pub(crate) fn add_writes(&mut self, records: &Records) {
        self.add(Self { writes: records.len(), copies: 0, bytes: records.totals().1 });
    }

    pub(crate) fn add(&mut self, Self { writes, copies, bytes }: Self) {
        *self = Self {
            writes: self.writes + writes,
            copies: self.copies + copies,
            bytes: self.bytes + bytes,
        };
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

impl Command {
    #[inline]
    pub(super) fn as_copy(&self) -> Option<Transfer> {
        if let Self::Copy(copy) = *self { Some(copy) } else { None }
    }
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
