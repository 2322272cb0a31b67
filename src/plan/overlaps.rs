//! Lets the later of two overlapping writes win, so that the rest can go in any order.
//!
//! One backward pass keeps of each write what no later one has covered. Short writes mark what they cover
//! in a bitmap, whose unit is their common alignment. Long or few ones use a set of ranges.

use std::ops::Range;

use super::extent::{WINDOW, window_of};
use super::ops::HIDDEN;
use super::range_set::RangeSet;
use super::survey::Survey;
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
    parts: Vec<Transfer>,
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
    /// Leaves of `writes`, which are in call order and have this survey, what shows.
    pub(super) fn resolve(&mut self, writes: &mut Vec<Transfer>, survey: &Survey) {
        if writes.is_sorted_by(|a, b| a.destination.end <= b.destination.start) {
            return;
        }
        let mut any_hidden = false;
        if survey.destination.is_in_one_window() {
            any_hidden = self.resolve_window(writes, survey);
        } else {
            if !writes.iter().all(|write| write.destination.is_in_one_window()) {
                *writes = writes.iter().flat_map(|&write| by_window(write)).collect();
            }
            let window = |write: &Transfer| window_of(write.destination.start);
            writes.sort_by_key(window);
            for writes in writes.chunk_by_mut(|a, b| window(a) == window(b)) {
                any_hidden |=
                    Survey::of(&*writes).is_some_and(|it| self.resolve_window(writes, &it));
            }
        }
        if any_hidden {
            writes.retain(|write| !write.destination.is_empty());
            writes.append(&mut self.parts);
        }
    }

    /// Empties each write that does not show whole, and returns whether there is any. What shows of it goes to `parts`.
    fn resolve_window(&mut self, writes: &mut [Transfer], survey: &Survey) -> bool {
        let grid = Grid { base: survey.destination.start, shift: survey.edges.trailing_zeros() };
        let is_short = (survey.bytes >> grid.shift) / 64 <= WORDS_PER_WRITE * writes.len() as u64;
        if writes.len() < FEW || !is_short {
            for write in writes.iter_mut().rev() {
                self.covered.insert(write.destination, |part| self.parts.push(write.part(part)));
                *write = Transfer::default();
            }
            self.covered.clear();
            return true;
        }
        let (bits, mut any_hidden) =
            (bitmap(&mut self.bits, grid.bits(survey.destination).end), false);
        let first_part = self.parts.len();
        for write in writes.iter_mut().rev() {
            let part = |bits| self.parts.push(write.part(grid.extent(bits)));
            if !cover(bits, grid.bits(write.destination), part) {
                (*write, any_hidden) = (Transfer::default(), true);
            }
        }
        let shown =
            writes.iter().chain(&self.parts[first_part..]).filter(|it| !it.destination.is_empty());
        wipe(bits, writes.len(), shown.map(|write| grid.bits(write.destination)));
        any_hidden
    }

    /// Adds an entry to `table` for each record of `stretch`: its destination, in words from `origin`, or
    /// [`HIDDEN`]. If only part of a record shows, that goes to `parts`. `hull` is the stretch's, and lies
    /// in one window. Every destination's two ends are multiples of each power of two that the result is.
    pub(super) fn resolve_packed(
        &mut self,
        (stretch, hull): (Stretch<'_>, Extent),
        origin: u64,
        table: &mut Vec<u32>,
        parts: &mut Vec<Transfer>,
    ) -> u64 {
        let [lowest, origin] = [hull.start, origin].map(|at| ((at - stretch.base) / 4) as u32);
        let (first, words) = (table.len(), (stretch.len / 4) as u32);
        table.extend(stretch.places.iter().map(|place| place - origin));
        let (entries, slots) = (&mut table[first..], hull.len().div_ceil(stretch.len));
        let bits = bitmap(&mut self.bits, slots);
        // Rotating by a count that is known only at run time takes a third of the loop.
        let is_on_a_grid = match words {
            16 => hide_repeats(entries, lowest - origin, 16, bits),
            _ => hide_repeats(entries, lowest - origin, words, bits),
        };
        let slot = |place: &u32| u64::from((place - lowest) / words);
        wipe(bits, entries.len(), stretch.places.iter().map(|place| slot(place)..slot(place) + 1));
        if is_on_a_grid {
            return (4 * u64::from(lowest)) | stretch.len;
        }
        let edges = stretch.places.iter().fold(0, |edges, place| edges | (place - lowest));
        let grid = Grid {
            base: hull.start,
            shift: ((4 * u64::from(edges)) | stretch.len).trailing_zeros(),
        };
        let bits = bitmap(&mut self.bits, grid.bits(hull).end);
        for (index, entry) in entries.iter_mut().enumerate().rev() {
            let write = stretch.transfer(index);
            let part = |bits| parts.push(write.part(grid.extent(bits)));
            let is_whole = cover(bits, grid.bits(write.destination), part);
            *entry = if is_whole { stretch.places[index] - origin } else { HIDDEN };
        }
        let writes = (0..stretch.places.len()).map(|index| stretch.transfer(index));
        wipe(bits, entries.len(), writes.map(|write| grid.bits(write.destination)));
        (4 * u64::from(lowest | edges)) | stretch.len
    }
}

fn bitmap(zeros: &mut Vec<u64>, bits: u64) -> &mut [u64] {
    let words = bits.div_ceil(64) as usize;
    if zeros.len() < words {
        // Fresh zeros take no memory until they are touched.
        *zeros = vec![0; words.next_power_of_two()];
    }
    &mut zeros[..words]
}

/// The hot case, in which the records lie on a grid of their own length, so that each is one bit. It has
/// no branch that depends on the repeats, and gives up at a record that is off the grid.
#[inline(always)]
fn hide_repeats(entries: &mut [u32], lowest: u32, words: u32, bits: &mut [u64]) -> bool {
    // This divides a multiple of `words` exactly, and turns any other number into more than 2^32 / `words`. The bitmap
    // is shorter than that, since a window has 2^25 words.
    let (twos, odd) = (words.trailing_zeros(), words >> words.trailing_zeros());
    let inverse =
        (0..4).fold(odd, |it, _| it.wrapping_mul(2u32.wrapping_sub(odd.wrapping_mul(it))));
    for entry in entries.iter_mut().rev() {
        let bit = (*entry - lowest).wrapping_mul(inverse).rotate_right(twos);
        let Some(word) = bits.get_mut(bit as usize / 64) else { return false };
        let before = std::mem::replace(word, *word | 1 << (bit % 64));
        *entry = if *word == before { HIDDEN } else { *entry };
    }
    true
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
    for (word, bits) in (first..).zip(&mut bits[first..last + 1]) {
        let mut clear = if whole { 0 } else { !*bits & mask(word) };
        *bits |= mask(word);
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

/// Clears a bitmap in which only `ranges` are set, in time that follows their rough `count`.
fn wipe(bits: &mut [u64], count: usize, ranges: impl Iterator<Item = Range<u64>>) {
    if bits.len() <= 8 * count {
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
