//! The planner's input: the pending writes, and the commands of encoders.

use std::sync::Arc;

use super::{Extent, Neighbours, Stages, Transfer};

/// The longest list of records that is kept for reuse. Each lane has its own, and each may have held all
/// the records at some time.
pub(crate) const KEPT_RECORDS: usize = 1 << 15;

/// What the queue must do ahead of the next command buffer.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    /// Word-aligned and disjoint. They go before the writes, whenever they were added.
    pub(crate) zeros: Vec<Extent>,
    /// From host memory, in call order.
    pub(crate) writes: Vec<Transfer>,
    /// Bytes that go to the engine with the submit, which therefore waits for uploads to them.
    pub(crate) handed_over: Vec<Extent>,
    pub(crate) neighbours: Neighbours,
    /// The engine's use of all shared buffers, whether or not the submit touches them.
    pub(crate) bystanders: Neighbours,
}

impl Batch {
    /// How many records it holds.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.zeros.len() + self.writes.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0 && self.neighbours == Neighbours::default()
    }

    /// Moves all of `later` to the end of this batch.
    pub(crate) fn append(&mut self, later: &mut Self) {
        self.zeros.extend_from_slice(&later.zeros);
        self.take_writes(&mut later.writes);
        self.handed_over.append(&mut later.handed_over);
        self.neighbours |= later.neighbours;
        later.clear();
    }

    /// Moves `later` to the end of the writes. It swaps the two lists if that leaves `later` with room to
    /// take as many again.
    pub(crate) fn take_writes(&mut self, later: &mut Vec<Transfer>) {
        if self.writes.is_empty() && (1..=self.writes.capacity()).contains(&later.len()) {
            std::mem::swap(&mut self.writes, later);
        } else {
            self.writes.append(later);
        }
    }

    /// The bytes that it changes or hands over.
    pub(crate) fn extents(&self) -> impl Iterator<Item = Extent> + Clone {
        let writes = self.writes.iter().map(|write| write.destination);
        self.zeros.iter().chain(&self.handed_over).copied().chain(writes)
    }

    pub(crate) fn clear(&mut self) {
        self.zeros.clear();
        self.zeros.shrink_to(KEPT_RECORDS);
        self.writes.clear();
        self.writes.shrink_to(KEPT_RECORDS);
        self.handed_over.clear();
        (self.neighbours, self.bystanders) = Default::default();
    }
}

/// One command of an encoder. No extent is empty.
#[derive(Debug)]
pub(crate) enum Command {
    Fill {
        destination: Extent,
        value: u32,
    },
    Copy(Transfer),
    /// The source is an offset into the encoder's data.
    Write(Transfer),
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
