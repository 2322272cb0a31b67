//! Lets the later of two overlapping writes win, so that the rest can go in any order.
//!
//! One backward pass keeps of each write what no later one has covered. Short writes mark what they cover
//! in a bitmap, whose unit is their common alignment. Long or few ones use a set of ranges.

use std::ops::Range;

use super::extent::{WINDOW, window_of};
use super::ops::HIDDEN;
use super::range_set::RangeSet;
use super::{Extent, Stretch, Transfer};

/// Fewer writes than this are not worth a bitmap.
const FEW: usize = 32;
/// An estimate, not a measurement: a set of ranges costs as much as this many words of a bitmap.
const WORDS_PER_WRITE: u64 = 32;

#[derive(Debug, Default)]
pub(super) struct Overlaps {
    /// All zeros between calls. It covers at most one window.
    bits: Vec<u64>,
    covered: RangeSet,
}

/// Bit `i` of a bitmap stands for the `1 << shift` bytes from `base + (i << shift)`.
#[derive(Clone, Copy)]
struct Grid {
    base: u64,
    shift: u32,
}

impl Grid {
    #[inline(always)]
    fn bits(self, extent: Extent) -> Range<u64> {
        (extent.start - self.base) >> self.shift..(extent.end - self.base) >> self.shift
    }

    fn extent(self, bits: Range<u64>) -> Extent {
        let [start, end] = [bits.start, bits.end].map(|bit| self.base + (bit << self.shift));
        Extent { start, end }
    }
}

impl Overlaps {
    /// Adds to `visible` what shows of `writes`, which are in call order. It reorders `writes`.
    pub(super) fn resolve(&mut self, writes: &mut Vec<Transfer>, visible: &mut Vec<Transfer>) {
        if writes.is_sorted_by(|a, b| a.destination.end <= b.destination.start) {
            return visible.append(writes);
        }
        if !writes.iter().all(|write| write.destination.is_in_one_window()) {
            *writes = writes.iter().flat_map(|&write| by_window(write)).collect();
        }
        let window = |write: &Transfer| window_of(write.destination.start);
        if !writes.is_sorted_by_key(window) {
            writes.sort_by_key(window);
        }
        for writes in writes.chunk_by(|a, b| window(a) == window(b)) {
            let first = visible.len();
            self.resolve_window(writes, visible);
            visible[first..].reverse();
        }
        writes.clear();
    }

    fn resolve_window(&mut self, writes: &[Transfer], visible: &mut Vec<Transfer>) {
        let (mut hull, mut edges, mut bytes) = (writes[0].destination, 0, 0);
        for &Transfer { destination: to, .. } in writes {
            edges |= to.start.wrapping_sub(writes[0].destination.start) | to.len();
            (hull, bytes) = (hull.hull(to), bytes + to.len());
        }
        let grid = Grid { base: hull.start, shift: edges.trailing_zeros() };
        let is_short = (bytes >> grid.shift) / 64 <= WORDS_PER_WRITE * writes.len() as u64;
        if writes.len() < FEW || !is_short {
            for write in writes.iter().rev() {
                self.covered.insert(write.destination, |part| visible.push(write.part(part)));
            }
            return self.covered.clear();
        }
        let bits = self.bitmap(grid.bits(hull).end);
        for &write in writes.iter().rev() {
            let part = |bits| visible.push(write.part(grid.extent(bits)));
            if cover(bits, grid.bits(write.destination), part) {
                visible.push(write);
            }
        }
        wipe(bits, writes.iter().map(|write| grid.bits(write.destination)));
    }

    /// Adds an entry to `table` for each record of `stretch`: its destination, in words from `origin`, or
    /// [`HIDDEN`]. If only part of a record shows, that goes to `parts`. `hull` is the stretch's, and lies
    /// in one window.
    pub(super) fn resolve_packed(
        &mut self,
        (stretch, hull): (Stretch<'_>, Extent),
        origin: u64,
        table: &mut Vec<u32>,
        parts: &mut Vec<Transfer>,
    ) {
        let [lowest, origin] = [hull.start, origin].map(|at| ((at - stretch.base) / 4) as u32);
        let edges = stretch.places.iter().fold(0, |edges, place| edges | (place - lowest));
        let shift = (4 * u64::from(edges) | stretch.len).trailing_zeros();
        let grid = Grid { base: hull.start, shift };
        let (bits, first) = (self.bitmap(grid.bits(hull).end), table.len());
        table.extend(stretch.places.iter().map(|place| place - origin));
        let entries = &mut table[first..];
        if stretch.len == 1 << shift {
            hide_repeats(entries, lowest - origin, shift - 2, bits);
        } else {
            for (index, entry) in entries.iter_mut().enumerate().rev() {
                let write = stretch.transfer(index);
                let part = |bits| parts.push(write.part(grid.extent(bits)));
                if !cover(bits, grid.bits(write.destination), part) {
                    *entry = HIDDEN;
                }
            }
        }
        let writes = (0..stretch.places.len()).map(|index| stretch.transfer(index));
        wipe(bits, writes.map(|write| grid.bits(write.destination)));
    }

    fn bitmap(&mut self, bits: u64) -> &mut [u64] {
        let words = bits.div_ceil(64) as usize;
        if self.bits.len() < words {
            // Fresh zeros take no memory until they are touched.
            self.bits = vec![0; words.next_power_of_two()];
        }
        &mut self.bits[..words]
    }
}

/// The hot case, in which each record is one bit. It has no branch that depends on the repeats.
#[inline(never)]
fn hide_repeats(entries: &mut [u32], lowest: u32, shift: u32, bits: &mut [u64]) {
    for entry in entries.iter_mut().rev() {
        let bit = (*entry - lowest) >> shift;
        let word = &mut bits[bit as usize / 64];
        *entry |= HIDDEN * (*word >> (bit % 64) & 1) as u32;
        *word |= 1 << (bit % 64);
    }
}

/// Sets the bits of `range`, and returns whether all were clear. If only some were, `part` gets those.
#[inline(always)]
fn cover(bits: &mut [u64], range: Range<u64>, mut part: impl FnMut(Range<u64>)) -> bool {
    let (first, last) = (range.start as usize / 64, (range.end - 1) as usize / 64);
    let mask = |word: usize| {
        let low = if word == first { u64::MAX << (range.start % 64) } else { u64::MAX };
        if word == last { low & u64::MAX >> (63 - (range.end - 1) % 64) } else { low }
    };
    if first == last {
        let old = bits[first] & mask(first);
        if old == 0 || old == mask(first) {
            bits[first] |= mask(first);
            return old == 0;
        }
    }
    let whole = (first..last + 1).all(|word| bits[word] & mask(word) == 0);
    let mut run = 0..0;
    for word in first..last + 1 {
        let mut clear = if whole { 0 } else { !bits[word] & mask(word) };
        bits[word] |= mask(word);
        while clear != 0 {
            let start = 64 * word as u64 + u64::from(clear.trailing_zeros());
            let end = start + u64::from((clear >> clear.trailing_zeros()).trailing_ones());
            // Adding the lowest set bit carries through the lowest run of them.
            clear &= clear.wrapping_add(1 << clear.trailing_zeros());
            if run.end != start {
                let done = std::mem::replace(&mut run, start..start);
                Some(done).filter(|done| !done.is_empty()).map(&mut part);
            }
            run.end = end;
        }
    }
    Some(run).filter(|run| !run.is_empty()).map(part);
    whole
}

/// Clears a bitmap in which only `ranges` are set, in time that follows their number.
fn wipe(bits: &mut [u64], ranges: impl ExactSizeIterator<Item = Range<u64>>) {
    if bits.len() <= 8 * ranges.len() {
        return bits.fill(0);
    }
    for range in ranges {
        let (first, last) = (range.start as usize / 64, (range.end - 1) as usize / 64);
        bits[first] = 0;
        if first < last {
            bits[first..=last].fill(0);
        }
    }
}

/// Cuts a write where its destination passes from one window to the next.
fn by_window(write: Transfer) -> impl Iterator<Item = Transfer> {
    let mut rest = write.destination;
    std::iter::from_fn(move || {
        (!rest.is_empty()).then(|| write.part(rest.take(WINDOW - rest.start % WINDOW)))
    })
}
