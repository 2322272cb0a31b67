//! The bytes of one buffer that a job touches. An upload to a pool has many ranges, and a frame's work
//! between them must not wait for it.

use smallvec::SmallVec;

use crate::plan::Extent;

/// Its extents are in order, and apart.
pub(crate) struct Footprint(SmallVec<[Extent; 1]>);

impl Footprint {
    /// `extents` come in order of their starts, and may overlap.
    pub(crate) fn new(extents: impl IntoIterator<Item = Extent>) -> Self {
        let mut merged = SmallVec::<[Extent; 1]>::new();
        for extent in extents {
            match merged.last_mut() {
                Some(last) if extent.start <= last.end => *last = last.hull(extent),
                _ => merged.push(extent),
            }
        }
        Self(merged)
    }

    pub(super) fn overlaps(&self, extent: Extent) -> bool {
        let first = self.0.partition_point(|part| part.end <= extent.start);
        self.0.get(first).is_some_and(|part| part.overlaps(extent))
    }
}
