//! Plans how to empty whole spans of one cutter at once: the sparsest ones, into the holes of the others.
//!
//! Single moves take many submits, since each must wait for the place that an earlier one has left. And they stop
//! short where the first move out of a span would, by itself, only split a hole.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Extent, Place, block_of};

/// How many holes are tried for a cut, since its alignment may waste some of each.
const PROBES: usize = 4;

/// A cut that may be moved. Its span starts a block.
pub(crate) struct Resident {
    pub(crate) bytes: Extent,
    pub(super) alignment: u64,
    /// Its bytes, and the free ones after it. The first cut of a span has those before it too.
    pub(super) share: u64,
    /// Known to the last cut of a span that is worth emptying.
    pub(super) span_size: Option<u64>,
    pub(super) holes: [Option<Place>; 2],
}

#[derive(Default)]
struct Span {
    residents: Vec<usize>,
    used: u64,
    shares: u64,
    size: Option<u64>,
    /// By length, each with its start and its number.
    holes: Holes,
}

type Holes = BTreeSet<(u64, u64, u32)>;

/// Returns moves of at most `max_bytes` in all, each as a position in `residents` and a place for
/// [`Cutter::cut`](super::Cutter::cut). `spare` is one more hole to move to.
pub(crate) fn evacuate(
    residents: &[Resident],
    spare: Option<Place>,
    mut max_bytes: u64,
) -> Vec<(usize, Place)> {
    let mut spans = BTreeMap::<usize, Span>::new();
    for (position, resident) in residents.iter().enumerate() {
        let span = spans.entry(block_of(resident.bytes.start)).or_default();
        span.residents.push(position);
        (span.used, span.shares) = (span.used + resident.bytes.len(), span.shares + resident.share);
        span.size = span.size.or(resident.span_size);
        span.holes
            .extend(resident.holes.iter().flatten().map(|&(hole, it)| (it.len(), it.start, hole)));
    }
    let mut spans = Vec::from_iter(spans.into_values());
    spans.sort_by_key(|span| (u128::from(span.used) << 16) / u128::from(span.shares));
    let holes = Holes::from_iter(spare.map(|(hole, it)| (it.len(), it.start, hole)));
    spans.push(Span { holes, ..Span::default() });

    let free = |span: &Span| span.holes.iter().map(|hole| hole.0).sum::<u64>();
    let (mut room, mut holes, mut closing) =
        (spans.iter().map(free).sum::<u64>(), Holes::new(), Vec::new());
    for span in spans {
        // Other cuts pin a span that its residents do not account for. Packing wastes a sixteenth or so.
        let cost = free(&span) + span.used + span.used / 16;
        if span.size == Some(span.shares) && cost <= room && span.used <= max_bytes {
            (room, max_bytes) = (room - cost, max_bytes - span.used);
            closing.push(span.residents);
        } else {
            holes.extend(span.holes);
        }
    }

    let mut moves = Vec::new();
    for mut positions in closing {
        positions.sort_by_key(|&position| Reverse(residents[position].bytes.len()));
        let placed =
            Vec::from_iter(positions.iter().map_while(|&at| place(&mut holes, &residents[at])));
        if placed.len() == positions.len() {
            moves.extend(
                positions
                    .into_iter()
                    .zip(placed.into_iter().map(|((.., hole), bytes)| (hole, bytes))),
            );
            continue;
        }
        for (whole @ (len, start, hole), bytes) in placed.into_iter().rev() {
            holes.remove(&(start + len - bytes.end, bytes.end, hole));
            holes.insert(whole);
        }
    }
    moves
}

/// Takes bytes from the tightest hole, whose rest keeps its number. It returns that hole as it was, and the bytes.
fn place(holes: &mut Holes, resident: &Resident) -> Option<((u64, u64, u32), Extent)> {
    let (size, alignment) = (resident.bytes.len(), resident.alignment);
    let tight =
        holes.range((size, 0, 0)..).take(PROBES).chain(holes.range((size + alignment, 0, 0)..));
    let (whole @ (len, start, hole), bytes) =
        tight.copied().find_map(|it| Some((it, Extent::new(it.1, it.0).fit(size, alignment)?)))?;
    holes.remove(&whole);
    holes.insert((start + len - bytes.end, bytes.end, hole));
    Some((whole, bytes))
}
