//! A set of addresses, as disjoint extents in order.
//!
//! The extents lie in short sorted leaves. The last leaf is at hand, so a small set and ascending
//! insertions need no tree. The others are in a B-tree, so no order of insertions is worse than n log n.

use std::collections::BTreeMap;
use std::mem;

use super::Extent;

/// A leaf splits past this many extents.
const LEAF: usize = 64;

#[derive(Debug, Default)]
pub(super) struct RangeSet {
    /// Each leaf but the last, by the end of its last extent. None is empty, and no extent is.
    earlier: BTreeMap<u64, Vec<Extent>>,
    last: Vec<Extent>,
    /// From the first address in the set to the last.
    hull: Extent,
    len: usize,
}

impl RangeSet {
    /// The number of extents held.
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn clear(&mut self) {
        self.earlier.clear();
        self.last.clear();
        (self.hull, self.len) = (Extent::default(), 0);
    }

    #[inline]
    pub(super) fn intersects(&self, extent: Extent) -> bool {
        if extent.start >= self.hull.end || extent.end <= self.hull.start {
            return false;
        }
        let leaf = self.earlier.range(extent.start + 1..).next().map_or(&self.last, |(_, l)| l);
        leaf[leaf.partition_point(|old| old.end <= extent.start)].start < extent.end
    }

    /// Adds `extent`, which is not empty, and calls `added` with each part that was not yet in the
    /// set, in order.
    #[inline]
    pub(super) fn insert(&mut self, extent: Extent, mut added: impl FnMut(Extent)) {
        if extent.start < self.hull.end {
            self.hull = self.hull.hull(extent);
            return self.merge(extent, added);
        }
        if self.len == 0 {
            self.hull.start = extent.start;
        } else if self.last.len() == LEAF {
            let full = mem::replace(&mut self.last, Vec::with_capacity(LEAF + 1));
            self.earlier.insert(self.hull.end, full);
        }
        added(extent);
        self.last.push(extent);
        self.hull.end = extent.end;
        self.len += 1;
    }

    /// Takes out the extents that `extent` overlaps, leaf by leaf, and puts in their union.
    fn merge(&mut self, extent: Extent, mut added: impl FnMut(Extent)) {
        let (mut merged, mut next) = (extent, extent.start);
        loop {
            let (key, leaf) = match self.earlier.range_mut(extent.start + 1..).next() {
                Some((&key, leaf)) => (Some(key), leaf),
                None => (None, &mut self.last),
            };
            let first = leaf.partition_point(|old| old.end <= extent.start);
            if leaf.get(first).is_some_and(|old| old.start <= extent.start && extent.end <= old.end)
            {
                return;
            }
            let count = leaf[first..].iter().take_while(|old| old.start < extent.end).count();
            self.len -= count;
            for old in leaf.drain(first..first + count) {
                if next < old.start {
                    added(Extent { start: next, end: old.start });
                }
                (next, merged) = (old.end, merged.hull(old));
            }
            if let Some(key) = key.filter(|_| first == leaf.len()) {
                // The leaf has lost its last extent, and the next leaf may hold more to take out.
                let rest = self.earlier.remove(&key).unwrap_or_default();
                self.earlier.extend(rest.last().map(|last| last.end).zip(Some(rest)));
                continue;
            }
            if next < extent.end {
                added(Extent { start: next, end: extent.end });
            }
            leaf.insert(first, merged);
            self.len += 1;
            if leaf.len() > LEAF {
                let mut lower = Vec::with_capacity(LEAF + 1);
                lower.extend(leaf.drain(..LEAF / 2));
                self.earlier.insert(lower[LEAF / 2 - 1].end, lower);
            }
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::ptr;

    use super::*;

    /// Where in memory each leaf and each extent lies, with the address that it starts at.
    fn places(set: &RangeSet) -> HashSet<(usize, u64)> {
        let leaves = || set.earlier.values().chain([&set.last]);
        let extents = leaves().flatten().map(|extent| (ptr::from_ref(extent).addr(), extent.start));
        leaves().map(|leaf| (ptr::from_ref(leaf).addr(), leaf[0].start)).chain(extents).collect()
    }

    /// Overlaps among ascending writes are resolved from the last write to the first. A sorted list
    /// of leaves would move every leaf at each split, which is quadratic.
    #[test]
    fn descending_insertions_move_no_more_in_a_large_set_than_in_a_small_one() {
        for size in [1_000, 100_000] {
            let mut set = RangeSet::default();
            let mut extents = (0..size + LEAF as u64).rev().map(|index| Extent::new(8 * index, 4));
            extents.by_ref().take(size as usize).for_each(|extent| set.insert(extent, |_| {}));
            let (before, leaves) = (places(&set), set.earlier.len());
            extents.for_each(|extent| set.insert(extent, |_| {}));
            let moved = places(&set).difference(&before).count();
            assert!(set.earlier.len() > leaves && moved <= 3 * LEAF, "{moved} of {size} moved");
        }
    }
}
