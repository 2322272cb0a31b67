//! A set of addresses, as disjoint extents in order.
//!
//! The extents lie in short sorted leaves. A look-up is two binary searches, an insertion moves at
//! most a leaf, and ascending insertions only push.

use super::Extent;

/// A leaf splits past this many extents.
const LEAF: usize = 64;

#[derive(Debug, Default)]
pub(super) struct RangeSet {
    /// No leaf is empty, and no extent.
    leaves: Vec<Vec<Extent>>,
    /// The end of each leaf's last extent.
    ends: Vec<u64>,
    len: usize,
}

impl RangeSet {
    /// The number of extents held.
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn clear(&mut self) {
        self.leaves.clear();
        self.ends.clear();
        self.len = 0;
    }

    /// The leaf and the index of the first extent that ends after `address`.
    #[inline]
    fn find(&self, address: u64) -> Option<(usize, usize)> {
        if address >= *self.ends.last()? {
            return None;
        }
        let leaf = self.ends.partition_point(|&end| end <= address);
        Some((leaf, self.leaves[leaf].partition_point(|extent| extent.end <= address)))
    }

    #[inline]
    pub(super) fn intersects(&self, extent: Extent) -> bool {
        self.leaves.first().is_some_and(|first| first[0].start < extent.end)
            && self
                .find(extent.start)
                .is_some_and(|(leaf, i)| self.leaves[leaf][i].start < extent.end)
    }

    /// Adds `extent`, which is not empty, and calls `added` with each part that was not yet in the
    /// set, in order.
    #[inline]
    pub(super) fn insert(&mut self, extent: Extent, mut added: impl FnMut(Extent)) {
        if self.ends.last().is_none_or(|&end| end <= extent.start) {
            added(extent);
            self.push(extent);
        } else {
            self.merge(extent, added);
        }
    }

    fn merge(&mut self, extent: Extent, mut added: impl FnMut(Extent)) {
        let mut merged = extent;
        let mut next = extent.start;
        let place = loop {
            let place = self.find(merged.start);
            let Some((leaf, index)) = place else { break place };
            let old = self.leaves[leaf][index];
            if old.start >= extent.end {
                break place;
            }
            if old.start <= extent.start && extent.end <= old.end {
                return;
            }
            if next < old.start {
                added(Extent { start: next, end: old.start });
            }
            next = old.end;
            merged = Extent { start: merged.start.min(old.start), end: merged.end.max(old.end) };
            self.remove_at(leaf, index);
        };
        if next < extent.end {
            added(Extent { start: next, end: extent.end });
        }
        match place {
            Some((leaf, index)) => self.insert_at(leaf, index, merged),
            None => self.push(merged),
        }
    }

    #[inline]
    fn push(&mut self, extent: Extent) {
        self.len += 1;
        match self.leaves.last_mut().zip(self.ends.last_mut()) {
            Some((leaf, end)) if leaf.len() < LEAF => {
                leaf.push(extent);
                *end = extent.end;
            }
            _ => self.add_leaf(self.leaves.len(), &[extent]),
        }
    }

    fn insert_at(&mut self, leaf: usize, index: usize, extent: Extent) {
        self.len += 1;
        self.leaves[leaf].insert(index, extent);
        if self.leaves[leaf].len() > LEAF {
            let upper = self.leaves[leaf].split_off(LEAF / 2);
            self.ends[leaf] = self.leaves[leaf][LEAF / 2 - 1].end;
            self.add_leaf(leaf + 1, &upper);
        }
    }

    fn add_leaf(&mut self, at: usize, extents: &[Extent]) {
        let mut leaf = Vec::with_capacity(LEAF + 1);
        leaf.extend_from_slice(extents);
        self.ends.insert(at, extents[extents.len() - 1].end);
        self.leaves.insert(at, leaf);
    }

    fn remove_at(&mut self, leaf: usize, index: usize) {
        self.len -= 1;
        self.leaves[leaf].remove(index);
        match self.leaves[leaf].last() {
            Some(last) => self.ends[leaf] = last.end,
            None => {
                self.leaves.remove(leaf);
                self.ends.remove(leaf);
            }
        }
    }
}
