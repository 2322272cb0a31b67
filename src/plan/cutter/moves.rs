//! Decides whether moving a cut would help, in constant time.
//!
//! A move helps if it empties a span, leaves one that is *closing*, or raises the sum of the squares of the holes'
//! sizes, so that free bytes gather in few large holes. No move puts a cut in another span that is empty or closing,
//! so moves cannot go on for ever. A cut that is *leaving* counts as free already, and the holes beside it take no cut
//! that is moved.

use super::{Cutter, NONE, Node, PROBES, Place};
use crate::plan::{Resident, block_of, offset_of};

/// How far the free run beside a cut is followed, in nodes. A run that is longer is taken for less than it is.
const MAX_RUN: usize = 32;
/// How many holes are tried for one that has room.
const MAX_HOLES: usize = 2 * PROBES;

impl<T> Cutter<T> {
    #[inline]
    pub(crate) fn set_leaving(&mut self, cut: u32, is_leaving: bool) {
        self.nodes[cut as usize].is_leaving = is_leaving;
    }

    /// Cuts `place` for the move of `cut`, which is then leaving, and returns the new cut. If the move `closes` the
    /// span, later moves take its other cuts away too.
    pub(crate) fn cut_for_move(&mut self, cut: u32, place: Place, value: T, closes: bool) -> u32 {
        let closes = closes || self.is_closing(cut);
        let new = self.cut(place, value);
        self.set_leaving(cut, true);
        if closes {
            self.closing.insert(block_of(self.node(cut).extent.start));
        }
        new
    }

    fn is_closing(&self, node: u32) -> bool {
        self.closing.contains(&block_of(self.node(node).extent.start))
    }

    fn is_lasting(&self, node: u32) -> bool {
        self.lasting == Some(block_of(self.node(node).extent.start))
    }

    /// The value of `cut`, if there is such a cut and it is not leaving.
    pub(crate) fn staying(&self, cut: u32) -> Option<&T> {
        self.nodes.get(cut as usize).filter(|node| !node.is_leaving)?.value.as_ref()
    }

    /// A place for `cut` that would help, in the form that [`cut`](Self::cut) takes. With it come the nearest cuts
    /// either side that are staying, which it may then help to move too.
    pub(crate) fn better_place(
        &self,
        cut: u32,
        alignment: u64,
    ) -> Option<(Place, [Option<u32>; 2])> {
        let (a, first) = self.free_run(cut, |node| node.before);
        let (b, last) = self.free_run(cut, |node| node.after);
        let is_alone = first == NONE && last == NONE && !self.is_lasting(cut);
        let (size, empties) = (self.node(cut).extent.len(), is_alone || self.is_closing(cut));
        if a + b == 0 && !empties {
            return None;
        }
        let square = |bytes: u64| i128::from(bytes).pow(2);
        let is_firm = |node: u32| node != cut && (node == NONE || !self.node(node).is_leaving);
        let (own, now) = (self.node(cut).before, square(a) + square(b));
        let fit = |hole: u32| {
            let &Node { extent, before, ref value, .. } = self.node(hole);
            let bytes =
                extent.fit(size, alignment).filter(|_| value.is_none() && is_firm(before))?;
            Some((hole, bytes, square(bytes.start - extent.start), extent.end - bytes.end))
        };
        let is_elsewhere = |&hole: &u32| {
            let &Node { before, after, .. } = self.node(hole);
            is_firm(after) && (before, after) != (NONE, NONE) && !self.is_closing(hole)
        };
        // The tightest hole loses the least.
        let elsewhere = self.holes(size, PROBES).take(MAX_HOLES).filter(is_elsewhere).find_map(fit);
        let elsewhere = elsewhere.filter(|&(hole, _, skipped, rest)| {
            empties
                || square(a + size + b) + skipped + square(rest)
                    > now + square(self.node(hole).extent.len())
        });
        let slid = || {
            let before = (own != NONE && a >= size).then(|| fit(own))?;
            before.filter(|&(_, _, skipped, rest)| skipped + square(rest + size + b) > now)
        };
        let place = elsewhere.or_else(slid).map(|(hole, bytes, ..)| (hole, bytes))?;
        Some((place, [first, last].map(|node| (node != NONE).then_some(node))))
    }

    /// What lies round `cut`, which is staying.
    pub(crate) fn resident(&self, cut: u32, alignment: u64) -> Resident {
        let &Node { extent: bytes, before, after, .. } = self.node(cut);
        let (a, first) = self.free_run(cut, |node| node.before);
        let (b, last) = self.free_run(cut, |node| node.after);
        let hole = |node: u32| {
            Some((node, self.nodes.get(node as usize).filter(|it| it.value.is_none())?.extent))
        };
        let (share, span_size) =
            (bytes.len() + b + if first == NONE { a } else { 0 }, offset_of(bytes.end) + b);
        Resident {
            bytes,
            alignment,
            share,
            span_size: (last == NONE && !self.is_lasting(cut)).then_some(span_size),
            holes: if self.is_closing(cut) { [None; 2] } else { [before, after].map(hole) },
        }
    }

    /// Whether `bytes` still lie in `hole`.
    pub(crate) fn is_free(&self, (hole, bytes): Place) -> bool {
        self.nodes
            .get(hole as usize)
            .is_some_and(|it| it.value.is_none() && it.extent.contains(bytes))
    }

    /// The bytes on one side of `cut` that are free or leaving, and the node after them.
    fn free_run(&self, cut: u32, step: impl Fn(&Node<T>) -> u32) -> (u64, u32) {
        let (mut bytes, mut next) = (0, step(self.node(cut)));
        for _ in 0..MAX_RUN {
            if next == NONE || self.staying(next).is_some() {
                break;
            }
            (bytes, next) = (bytes + self.node(next).extent.len(), step(self.node(next)));
        }
        (bytes, next)
    }
}
