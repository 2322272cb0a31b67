//! The planner's output: Vulkan commands, still in addresses.

use std::ops::Range;

use super::{ALIGNMENT, Barrier, Extent, Marker, Transfer};

/// In the table of a packed dispatch: a record that a later one covers.
pub(super) const HIDDEN: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) ops: Vec<Op>,
    /// The regions of every [`Op::Copy`].
    pub(crate) regions: Vec<Transfer>,
    /// The entries of every [`Op::Scatter`].
    pub(crate) table: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Barrier(Barrier),
    Fill {
        destination: Extent,
        value: u32,
    },
    /// The source is host memory, which is read while recording.
    Update(Transfer),
    /// Regions from one block to one block.
    Copy(Range<usize>),
    Scatter(Scatter),
    /// The caller's own command buffer, by its handle.
    Raw(u64),
    Marker(Marker),
    /// Leaves proof for the host that all before it has run.
    Receipt,
    /// The engine's batches may come here.
    EndOfSegment,
}

/// One dispatch. Its table counts in words, from the starts of the two extents that it binds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Scatter {
    pub(crate) source: Extent,
    pub(crate) destination: Extent,
    pub(crate) table: Range<usize>,
    /// The word at which the first record's bytes start, if the records lie packed. An entry is then only
    /// a destination. Otherwise it is a source, a destination and a length.
    pub(crate) packed_from: Option<u32>,
    /// The length of the longest record, in words.
    pub(crate) words: u32,
    /// Whether every source, destination and length is a multiple of 16 bytes.
    pub(crate) in_vectors: bool,
}

impl Scatter {
    pub(crate) fn entries(&self) -> usize {
        self.table.len() / if self.packed_from.is_some() { 1 } else { 3 }
    }

    /// The size of its entries, padded so that the next dispatch's can be bound.
    pub(crate) fn table_bytes(&self) -> u64 {
        (4 * self.table.len() as u64).next_multiple_of(ALIGNMENT)
    }

    /// The same work as plain transfers.
    pub(crate) fn transfers(&self, table: &[u32]) -> impl Iterator<Item = Transfer> {
        let table = &table[self.table.clone()];
        let entry = |index: usize| match self.packed_from {
            Some(first) => [first + index as u32 * self.words, table[index], self.words],
            None => [0, 1, 2].map(|field| table[3 * index + field]),
        };
        (0..self.entries()).map(entry).filter(|entry| entry[1] != HIDDEN).map(|entry| {
            let [source, destination, len] = entry.map(|words| u64::from(words) * 4);
            Transfer {
                source: self.source.start + source,
                destination: Extent::new(self.destination.start + destination, len),
            }
        })
    }
}

/// What a dispatch binds in order to reach `extent`.
pub(super) fn binding(extent: Extent) -> Extent {
    Extent { start: extent.start / ALIGNMENT * ALIGNMENT, ..extent }
}

impl Plan {
    pub(super) fn clear(&mut self) {
        self.ops.clear();
        self.regions.clear();
        self.table.clear();
    }
}
