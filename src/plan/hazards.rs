//! What the queue may still be reading and writing: every access since the last barrier. Submits
//! on one queue can overlap, so the record lasts from one submit to the next.

use std::ops::BitOrAssign;

use super::Extent;
use super::range_set::RangeSet;

/// Past this many extents the record gives up and everything conflicts. One barrier is cheaper
/// than the memory and the searches.
const MAX_EXTENTS: usize = 1 << 16;

/// Pipeline stages, as `VkPipelineStageFlags2`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stages(pub(crate) u64);

impl Stages {
    pub(crate) const TRANSFER: Self = Self(0x1000);
    pub(crate) const ALL: Self = Self(0x1_0000);
}

impl BitOrAssign for Stages {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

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
        self.stages == Stages::default()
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

    /// Anything may be under way, at any stage.
    pub(super) fn assume_anything(&mut self) {
        self.unknown = true;
        self.stages |= Stages::ALL;
    }

    /// Forgets all, and returns the stages that a barrier must wait for to make that true.
    pub(super) fn clear(&mut self) -> Stages {
        self.reads.clear();
        self.writes.clear();
        self.unknown = false;
        std::mem::take(&mut self.stages)
    }
}
