//! What the queue may still be reading and writing: every access since the last barrier. Submits
//! on one queue can overlap, so the record lasts from one submit to the next.

use super::range_set::RangeSet;
use super::{Extent, Stages};

/// Past this many extents the record gives up and everything conflicts. One barrier is cheaper
/// than the memory and the searches.
const MAX_EXTENTS: usize = 1 << 16;

#[derive(Debug, Default)]
pub(super) struct Hazards {
    reads: RangeSet,
    writes: RangeSet,
    /// The stages of those accesses.
    stages: Stages,
    /// The sets are incomplete, so any access conflicts.
    unknown: bool,
}

impl Hazards {
    pub(super) fn is_empty(&self) -> bool {
        self.stages == Stages::NONE
    }

    #[inline]
    pub(super) fn conflicts(&self, extent: Extent, write: bool) -> bool {
        self.unknown || self.writes.intersects(extent) || write && self.reads.intersects(extent)
    }

    #[inline]
    pub(super) fn add(&mut self, extent: Extent, write: bool, stages: Stages) {
        self.stages |= stages;
        let set = if write { &mut self.writes } else { &mut self.reads };
        self.unknown |= set.len() >= MAX_EXTENTS;
        if !self.unknown {
            set.insert(extent, |_| {});
        }
    }

    pub(super) fn stages(&self) -> Stages {
        self.stages
    }

    /// Any access may be under way at `stages`.
    pub(super) fn assume_anything(&mut self, stages: Stages) {
        self.unknown = true;
        self.stages |= stages;
    }

    /// Forgets all, and returns the stages that a barrier must wait for to make that true.
    pub(super) fn clear(&mut self) -> Stages {
        self.reads.clear();
        self.writes.clear();
        self.unknown = false;
        std::mem::take(&mut self.stages)
    }
}
