//! Cuts spans of addresses into pieces, and takes them back, in constant time.
//!
//! It is a two-level segregated fit. Every cut and every hole is a node that knows its neighbours, and each
//! hole is also listed in a bin by its size, with eight bins for each power of two.

mod moves;

use std::collections::BTreeSet;
use std::ops::Range;

use slab::Slab;

use super::{Extent, block_of};

const BINS: usize = 8 * 40;
/// How many holes of one bin are tried, since some may be a little too short.
const PROBES: usize = 8;
const NONE: u32 = u32::MAX;

/// A hole, and the bytes of it to take.
pub(crate) type Place = (u32, Extent);

/// Each cut holds a `T`.
pub(crate) struct Cutter<T> {
    nodes: Slab<Node<T>>,
    /// The first hole of each bin, and a bit for each bin that has one.
    first: [u32; BINS],
    occupied: [u64; BINS / 64],
    free_bytes: u64,
    /// The blocks whose spans are being emptied by moves. A new cut in one reopens it.
    closing: BTreeSet<usize>,
    /// The block whose span stays even when it is empty, so that emptying it would gain nothing.
    pub(crate) lasting: Option<usize>,
}

struct Node<T> {
    extent: Extent,
    /// The nodes either side in the same span. No two holes are neighbours.
    before: u32,
    after: u32,
    /// For a hole, the one before and the one after in its bin.
    links: [u32; 2],
    /// `None` for a hole.
    value: Option<T>,
    /// The cut will be given back without any move.
    is_leaving: bool,
}

/// A span in which nothing is cut.
pub(crate) struct EmptySpan {
    node: u32,
    pub(crate) extent: Extent,
}

impl EmptySpan {
    /// Its first `size` bytes, for [`Cutter::cut`].
    pub(crate) fn front(&self, size: u64) -> Place {
        (self.node, Extent::new(self.extent.start, size))
    }
}

#[inline]
fn bin_of(size: u64) -> usize {
    let level = (size | 8).ilog2();
    (8 * level as usize + (size >> (level - 3)) as usize % 8).min(BINS - 1)
}

impl<T> Default for Cutter<T> {
    fn default() -> Self {
        let (nodes, occupied, free_bytes, closing, lasting) = Default::default();
        Self { nodes, first: [NONE; BINS], occupied, free_bytes, closing, lasting }
    }
}

impl<T> Cutter<T> {
    pub(crate) fn free_bytes(&self) -> u64 {
        self.free_bytes
    }

    /// Adds a span that is not empty, and touches no other.
    pub(crate) fn add(&mut self, extent: Extent) -> EmptySpan {
        let node = self.insert(extent, NONE, NONE);
        self.list(node);
        self.free_bytes += extent.len();
        EmptySpan { node, extent }
    }

    /// Removes a span that has had no cut since it was found empty.
    pub(crate) fn remove(&mut self, span: EmptySpan) {
        self.unlist(span.node);
        self.closing.remove(&block_of(span.extent.start));
        self.nodes.remove(span.node as usize);
        self.free_bytes -= span.extent.len();
    }

    /// The spans in which nothing is cut. It takes time for each hole.
    pub(crate) fn empty_spans(&self) -> impl Iterator<Item = EmptySpan> {
        self.holes(0, usize::MAX).filter_map(|node| self.as_empty_span(node))
    }

    /// About the tightest hole that has `size` bytes at a multiple of `alignment`, and those bytes.
    #[inline]
    pub(crate) fn find(&self, size: u64, alignment: u64) -> Option<Place> {
        (self.holes(size, PROBES))
            .find_map(|hole| Some((hole, self.node(hole).extent.fit(size, alignment)?)))
    }

    /// Cuts `bytes`, which are not empty, out of `hole`, and returns the cut's number.
    #[inline(always)]
    pub(crate) fn cut(&mut self, (hole, bytes): Place, value: T) -> u32 {
        let &Node { extent: Extent { start, end }, before, .. } = self.node(hole);
        if !self.closing.is_empty() {
            self.closing.remove(&block_of(start));
        }
        let cut = if bytes.end < end {
            self.resize(hole, Extent { start: bytes.end, end });
            self.insert(bytes, before, hole)
        } else {
            self.unlist(hole);
            self.nodes[hole as usize].extent = bytes;
            hole
        };
        self.nodes[cut as usize].value = Some(value);
        self.free_bytes -= bytes.len();
        if start < bytes.start {
            let skipped = self.insert(Extent { start, end: bytes.start }, before, cut);
            self.list(skipped);
        }
        cut
    }

    /// Takes a cut back, and drops its value. It gives the span, if that is now empty.
    #[inline]
    pub(crate) fn give(&mut self, cut: u32) -> Option<EmptySpan> {
        let node = &mut self.nodes[cut as usize];
        assert!(node.value.is_some(), "a cut is given back once");
        (node.value, node.is_leaving) = (None, false);
        let Node { mut extent, before, after, .. } = *node;
        self.free_bytes += extent.len();
        let is_hole = |node: u32| node != NONE && self.node(node).value.is_none();
        let (kept, other) = match (is_hole(before), is_hole(after)) {
            (false, false) => {
                self.list(cut);
                return self.as_empty_span(cut);
            }
            (true, joins_both) => (before, joins_both.then_some(after)),
            (false, true) => (after, None),
        };
        self.unlink(cut);
        if let Some(other) = other {
            extent.end = self.node(other).extent.end;
            self.unlist(other);
            self.unlink(other);
        }
        self.resize(kept, extent.hull(self.node(kept).extent));
        self.as_empty_span(kept)
    }

    #[inline]
    pub(crate) fn value(&mut self, cut: u32) -> &mut T {
        self.nodes[cut as usize].value.as_mut().expect("the cut has not been given back")
    }

    /// The cuts whose numbers are in `numbers`, each with its bytes and whether it is leaving. It gives `None` once
    /// those are past every cut.
    pub(crate) fn cuts(
        &self,
        numbers: Range<usize>,
    ) -> Option<impl Iterator<Item = (Extent, &T, bool)>> {
        let cut = |number| {
            let node = self.nodes.get(number)?;
            Some((node.extent, node.value.as_ref()?, node.is_leaving))
        };
        (numbers.start < self.nodes.capacity()).then(|| numbers.filter_map(cut))
    }

    /// Gives up the values of all cuts.
    pub(crate) fn into_values(self) -> impl Iterator<Item = T> {
        self.nodes.into_iter().filter_map(|(_, node)| node.value)
    }

    /// Gives back the heap memory of cuts that have gone.
    pub(crate) fn trim(&mut self) {
        self.nodes.shrink_to_fit();
    }

    /// From the bin of `size` upwards, the first `each` holes of every bin.
    #[inline]
    fn holes(&self, size: u64, each: usize) -> impl Iterator<Item = u32> {
        let (mut bin, mut next, mut left) = (bin_of(size), NONE, 0);
        std::iter::from_fn(move || {
            while next == NONE || left == 0 {
                let later = self.occupied.get(bin / 64)? >> (bin % 64);
                if later == 0 {
                    bin = bin / 64 * 64 + 64;
                } else {
                    bin += later.trailing_zeros() as usize;
                    (next, left, bin) = (self.first[bin], each, bin + 1);
                }
            }
            left -= 1;
            let after = self.node(next).links[1];
            Some(std::mem::replace(&mut next, after))
        })
    }

    #[inline]
    fn node(&self, node: u32) -> &Node<T> {
        &self.nodes[node as usize]
    }

    #[inline]
    fn as_empty_span(&self, hole: u32) -> Option<EmptySpan> {
        let &Node { extent, before, after, .. } = self.node(hole);
        (before == NONE && after == NONE).then_some(EmptySpan { node: hole, extent })
    }

    #[inline]
    fn join(&mut self, before: u32, after: u32) {
        if let Some(node) = self.nodes.get_mut(before as usize) {
            node.after = after;
        }
        if let Some(node) = self.nodes.get_mut(after as usize) {
            node.before = before;
        }
    }

    /// Adds a hole that is in no bin yet.
    #[inline(always)]
    fn insert(&mut self, extent: Extent, before: u32, after: u32) -> u32 {
        let node = Node { extent, before, after, links: [NONE; 2], value: None, is_leaving: false };
        let number = self.nodes.insert(node) as u32;
        self.join(before, number);
        self.join(number, after);
        number
    }

    /// Removes a node that is in no bin.
    #[inline]
    fn unlink(&mut self, node: u32) {
        let &Node { before, after, .. } = self.node(node);
        self.join(before, after);
        self.nodes.remove(node as usize);
    }

    #[inline]
    fn resize(&mut self, hole: u32, extent: Extent) {
        if bin_of(extent.len()) == bin_of(self.node(hole).extent.len()) {
            return self.nodes[hole as usize].extent = extent;
        }
        self.unlist(hole);
        self.nodes[hole as usize].extent = extent;
        self.list(hole);
    }

    #[inline]
    fn list(&mut self, hole: u32) {
        let bin = bin_of(self.node(hole).extent.len());
        let next = std::mem::replace(&mut self.first[bin], hole);
        self.nodes[hole as usize].links = [NONE, next];
        if let Some(next) = self.nodes.get_mut(next as usize) {
            next.links[0] = hole;
        }
        self.occupied[bin / 64] |= 1 << (bin % 64);
    }

    #[inline]
    fn unlist(&mut self, hole: u32) {
        let &Node { extent, links: [previous, next], .. } = self.node(hole);
        if let Some(next) = self.nodes.get_mut(next as usize) {
            next.links[0] = previous;
        }
        if let Some(previous) = self.nodes.get_mut(previous as usize) {
            return previous.links[1] = next;
        }
        let bin = bin_of(extent.len());
        self.first[bin] = next;
        if next == NONE {
            self.occupied[bin / 64] &= !(1 << (bin % 64));
        }
    }
}
