//! The free parts of one block of an arena.

use super::{Extent, offset_of};

/// In order, none empty, and no two adjacent. There are at most as many as frames in flight.
#[derive(Debug)]
pub(crate) struct FreeRanges(Vec<Extent>);

impl FreeRanges {
    pub(crate) fn new(block: Extent) -> Self {
        Self(vec![block])
    }

    /// Whether all of `block` is free.
    pub(crate) fn is(&self, block: Extent) -> bool {
        self.0 == [block]
    }

    /// Takes the whole of the first range that has `size` bytes at a multiple of `alignment`.
    pub(crate) fn take(&mut self, size: u64, alignment: u64) -> Option<Extent> {
        let index = self.0.iter().position(|&range| range.fit(size, alignment).is_some())?;
        Some(self.0.remove(index))
    }

    pub(crate) fn give(&mut self, mut range: Extent) {
        if range.is_empty() {
            return;
        }
        let touching = self.0.partition_point(|free| free.end < range.start)
            ..self.0.partition_point(|free| free.start <= range.end);
        range = self.0[touching.clone()].iter().fold(range, |merged, &free| merged.hull(free));
        self.0.splice(touching, [range]);
    }
}

impl Extent {
    /// The first `size` bytes in it whose offset in the block is a multiple of `alignment`.
    #[inline(always)]
    pub(crate) fn fit(self, size: u64, alignment: u64) -> Option<Self> {
        let offset = offset_of(self.start);
        let skipped = match alignment.is_power_of_two() {
            true => offset.wrapping_neg() & (alignment - 1),
            false => offset.checked_next_multiple_of(alignment)? - offset,
        };
        (skipped.checked_add(size)? <= self.len()).then(|| Self::new(self.start + skipped, size))
    }
}
