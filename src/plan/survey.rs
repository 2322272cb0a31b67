//! One pass over a list of transfers, which learns all that the later steps need to know about it.
//!
//! It cuts the list into stretches that each lie in one source window and one destination window, since a
//! dispatch binds one of each.

use smallvec::SmallVec;

use super::sort::sort;
use super::{Extent, Transfer};

/// A dispatch binds part of one aligned window of 2^27 bytes on each side, which is the least
/// `maxStorageBufferRange` that Vulkan allows.
pub(super) const WINDOW_BITS: u32 = 27;

/// The lanes' writes usually come in at most this many stretches.
const FEW: usize = 64;

/// The start of the window that holds `address`.
#[inline]
pub(super) fn window(address: u64) -> u64 {
    address >> WINDOW_BITS << WINDOW_BITS
}

/// What some transfers with the same two windows have in common.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// It holds every source, and starts where the window does.
    pub(super) source: Extent,
    /// The shortest extent that holds every destination.
    pub(super) destination: Extent,
    /// The bitwise or of the sources' starts, and of the destinations' starts and ends.
    pub(super) source_bits: u64,
    pub(super) destination_bits: u64,
    pub(super) longest: u64,
    pub(super) count: usize,
}

impl Bounds {
    /// Those of all of `stretches`, of which there is at least one.
    pub(super) fn of(stretches: &[Stretch<'_>]) -> Self {
        stretches[1..].iter().fold(stretches[0].bounds, |all, Stretch { bounds, .. }| Self {
            source: all.source.hull(bounds.source),
            destination: all.destination.hull(bounds.destination),
            source_bits: all.source_bits | bounds.source_bits,
            destination_bits: all.destination_bits | bounds.destination_bits,
            longest: all.longest.max(bounds.longest),
            count: all.count + bounds.count,
        })
    }

    /// What a dispatch binds of the destination.
    pub(super) fn destination_binding(&self) -> Extent {
        Extent { start: window(self.destination.start), ..self.destination }
    }
}

/// Consecutive transfers that start in the same two windows.
pub(super) struct Stretch<'a> {
    pub(super) transfers: &'a [Transfer],
    pub(super) bounds: Bounds,
}

impl<'a> Stretch<'a> {
    /// The longest at the front of `transfers`, which is not empty.
    fn first(transfers: &'a [Transfer]) -> Self {
        let Transfer { source: first_source, destination: first } = transfers[0];
        let (mut hull, mut source_end, mut count) = (first, 0, 0);
        let (mut source_bits, mut destination_bits, mut longest) = (0, 0, 0);
        for &Transfer { source, destination } in transfers {
            if ((source ^ first_source) | (destination.start ^ first.start)) >> WINDOW_BITS != 0 {
                break;
            }
            hull = hull.hull(destination);
            source_end = source_end.max(source + destination.len());
            source_bits |= source;
            destination_bits |= destination.start | destination.end;
            longest = longest.max(destination.len());
            count += 1;
        }
        let source = Extent { start: window(first_source), end: source_end };
        let bounds =
            Bounds { source, destination: hull, source_bits, destination_bits, longest, count };
        Self { transfers: &transfers[..count], bounds }
    }

    /// The destination's window, and the source's.
    pub(super) fn windows(&self) -> (u64, u64) {
        (window(self.bounds.destination.start), self.bounds.source.start)
    }
}

/// A list of transfers as stretches, in the order of their windows.
pub(super) struct Survey<'a>(pub(super) SmallVec<[Stretch<'a>; 4]>);

impl<'a> Survey<'a> {
    /// It gives `None` if the windows are so mixed that there are many stretches.
    pub(super) fn in_place(transfers: &'a [Transfer]) -> Option<Self> {
        Self::at_most(FEW, transfers)
    }

    /// Brings together the transfers that have the same two windows, in `scratch` if need be.
    pub(super) fn of(transfers: &'a [Transfer], scratch: &'a mut [Vec<Transfer>; 2]) -> Self {
        Self::in_place(transfers).unwrap_or_else(|| {
            let [sorted, spare] = scratch;
            transfers.clone_into(sorted);
            sort(sorted, spare, |transfer| window(transfer.source));
            sort(sorted, spare, |transfer| window(transfer.destination.start));
            Self::at_most(usize::MAX, sorted).expect("there is no limit")
        })
    }

    fn at_most(limit: usize, mut transfers: &'a [Transfer]) -> Option<Self> {
        let mut stretches = SmallVec::new();
        while !transfers.is_empty() && stretches.len() < limit {
            let stretch = Stretch::first(transfers);
            transfers = &transfers[stretch.transfers.len()..];
            stretches.push(stretch);
        }
        stretches.sort_by_key(Stretch::windows);
        transfers.is_empty().then_some(Self(stretches))
    }

    /// If not, no transfer reads what any writes.
    pub(super) fn may_feed_itself(&self) -> bool {
        let all = || self.0.iter().map(|stretch| &stretch.bounds);
        all().any(|read| all().any(|written| read.source.overlaps(written.destination)))
    }
}

/// The transfers of `stretches`, in order.
pub(super) fn transfers<'a>(stretches: &'a [Stretch<'_>]) -> impl Iterator<Item = Transfer> + 'a {
    stretches.iter().flat_map(|stretch| stretch.transfers).copied()
}
