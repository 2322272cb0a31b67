//! The bytes that a job touches. An upload to a pool has many ranges, and a frame's work between them
//! must not wait for it.

use smallvec::SmallVec;

use super::Extent;

/// Its extents are in order, and apart.
pub(crate) struct Footprint(SmallVec<[Extent; 1]>);

impl Footprint {
    /// `extents` may overlap, and come in any order.
    pub(crate) fn new(extents: impl IntoIterator<Item = Extent>) -> Self {
        let mut extents = SmallVec::<[Extent; 1]>::from_iter(extents);
        extents.sort_unstable_by_key(|extent| extent.start);
        extents.dedup_by(|next, last| {
            (next.start <= last.end).then(|| *last = last.hull(*next)).is_some()
        });
        Self(extents)
    }

    pub(crate) fn extents(&self) -> impl Iterator<Item = Extent> + Clone {
        self.0.iter().copied()
    }

    pub(crate) fn overlaps(&self, extent: Extent) -> bool {
        let first = self.0.partition_point(|part| part.end <= extent.start);
        self.0.get(first).is_some_and(|part| part.overlaps(extent))
    }
}
