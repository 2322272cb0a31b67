//! The planner's output: Vulkan commands, still in addresses.

use std::ops::Range;

use super::{ALIGNMENT, Barrier, Extent, Marker, Transfer};

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) steps: Vec<Step>,
    /// The regions of every [`Step::Copy`].
    pub(crate) regions: Vec<Transfer>,
    /// The entries of every [`Step::Scatter`]: source, destination and length, in words.
    pub(crate) table: Vec<[u32; 3]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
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
}

/// One dispatch. Its entries count from the starts of the two extents that it binds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Scatter {
    pub(crate) source: Extent,
    pub(crate) destination: Extent,
    pub(crate) entries: Range<usize>,
}

impl Scatter {
    /// The size of its entries, padded so that the next dispatch's can be bound.
    pub(crate) fn table_bytes(&self) -> u64 {
        ((self.entries.len() * size_of::<[u32; 3]>()) as u64).next_multiple_of(ALIGNMENT)
    }

    /// Whether either binds for writing what the other binds.
    pub(super) fn clashes(&self, other: &Self) -> bool {
        self.destination.overlaps(other.destination)
            || self.destination.overlaps(other.source)
            || self.source.overlaps(other.destination)
    }

    /// The same work as plain transfers.
    pub(crate) fn transfers(&self, table: &[[u32; 3]]) -> impl Iterator<Item = Transfer> {
        table[self.entries.clone()].iter().map(|entry| {
            let [source, destination, len] = entry.map(|words| u64::from(words) * 4);
            Transfer {
                source: self.source.start + source,
                destination: Extent::new(self.destination.start + destination, len),
            }
        })
    }
}

impl Plan {
    /// The host memory that the dispatches need for their entries.
    pub(crate) fn table_bytes(&self) -> u64 {
        let bytes = |step: &Step| if let Step::Scatter(s) = step { s.table_bytes() } else { 0 };
        if self.table.is_empty() { 0 } else { self.steps.iter().map(bytes).sum() }
    }

    pub(super) fn clear(&mut self) {
        self.steps.clear();
        self.regions.clear();
        self.table.clear();
    }
}
