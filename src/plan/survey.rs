//! What one pass over some transfers shows, which spares later steps their own passes.

use super::{Extent, Transfer};

/// It holds for any parts of those transfers too, but for the two counts.
#[derive(Clone, Copy)]
pub(super) struct Survey {
    /// The hulls of each side.
    pub(super) source: Extent,
    pub(super) destination: Extent,
    /// Every bit that is set in the start of a source, and in either end of a destination.
    pub(super) source_edges: u64,
    pub(super) edges: u64,
    pub(super) longest: u64,
    pub(super) count: usize,
    pub(super) bytes: u64,
}

impl Survey {
    /// `None` if there are none.
    #[inline]
    pub(super) fn of<'a>(transfers: impl IntoIterator<Item = &'a Transfer>) -> Option<Self> {
        let nothing = Extent { start: u64::MAX, end: 0 };
        let (source, destination) = (nothing, nothing);
        let mut all =
            Self { source, destination, source_edges: 0, edges: 0, longest: 0, count: 0, bytes: 0 };
        for transfer @ &Transfer { source, destination: to } in transfers {
            (all.source, all.destination) =
                (all.source.hull(transfer.source_extent()), all.destination.hull(to));
            (all.source_edges, all.edges) =
                (all.source_edges | source, all.edges | to.start | to.end);
            (all.longest, all.count, all.bytes) =
                (all.longest.max(to.len()), all.count + 1, all.bytes + to.len());
        }
        (all.count > 0).then_some(all)
    }

    /// Whether one dispatch could bind both sides.
    pub(super) fn is_in_one_window(&self) -> bool {
        self.source.is_in_one_window() && self.destination.is_in_one_window()
    }

    pub(super) fn is_in_units_of(&self, bytes: u64) -> bool {
        (self.source_edges | self.edges).is_multiple_of(bytes)
    }
}
