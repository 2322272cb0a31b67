//! The parts of one buffer that nothing has written or zeroed. The usual state is empty.
//!
//! The methods call `zero` with whatever must be zeroed *before* the access that they describe, and
//! forget it. All gaps are whole words, as `vkCmdFillBuffer` needs.

use super::Extent;

/// Past this many gaps, all are zeroed. On a fresh buffer written at random, an exact list cost
/// 470 ns a write, and this limit 67.
const MAX_GAPS: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct Unzeroed {
    /// The whole buffer, until its first use moves it to `gaps`. This keeps creation off the heap.
    fresh: Extent,
    /// In order, disjoint, none empty.
    gaps: Vec<Extent>,
}

impl Unzeroed {
    /// All of `buffer` is unwritten.
    #[inline]
    pub(crate) fn start_again(&mut self, buffer: Extent) {
        self.fresh = buffer;
        self.gaps.clear();
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.gaps.is_empty() && self.fresh.is_empty()
    }

    /// The buffer has moved from the address `from` to `to`.
    pub(crate) fn follow(&mut self, from: u64, to: u64) {
        for gap in self.gaps.iter_mut().chain([&mut self.fresh]).filter(|gap| !gap.is_empty()) {
            *gap = Extent::new(gap.start - from + to, gap.len());
        }
    }

    /// `extent` is about to be read.
    #[inline]
    pub(crate) fn read(&mut self, extent: Extent, zero: &mut impl FnMut(Extent)) {
        if self.may_touch(extent) && !extent.is_empty() {
            self.remove(extent.start & !3, extent.end.next_multiple_of(4), zero);
            self.limit(zero);
        }
    }

    /// Every byte of `extent` is about to be written. `spared` gets the gaps that this fills, which
    /// need zeroing only if the write does not happen after all.
    #[inline]
    pub(crate) fn overwrite(
        &mut self,
        extent: Extent,
        zero: &mut impl FnMut(Extent),
        spared: &mut impl FnMut(Extent),
    ) {
        if self.may_touch(extent) && !extent.is_empty() {
            self.remove(extent.start.next_multiple_of(4), extent.end & !3, spared);
            // What is left of it lies in words that it covers only in part.
            if !extent.is_word_aligned() {
                self.remove(extent.start & !3, extent.end.next_multiple_of(4), zero);
            }
            self.limit(zero);
        }
    }

    /// As `overwrite` for whole words, unless that might need something zeroed: it then returns
    /// `false` and changes nothing.
    #[inline(always)]
    pub(crate) fn overwrite_for_free(&mut self, words: Extent) -> bool {
        !self.may_touch(words) || self.remove_if_few(words)
    }

    #[inline(never)]
    fn remove_if_few(&mut self, words: Extent) -> bool {
        let few = self.gaps.len() < MAX_GAPS;
        if few {
            self.remove(words.start, words.end, &mut |_| {});
        }
        few
    }

    /// If not, an access to `extent` needs nothing.
    #[inline]
    fn may_touch(&self, extent: Extent) -> bool {
        !self.fresh.is_empty() || self.gaps.first().is_some_and(|first| first.start < extent.end)
    }

    fn limit(&mut self, zero: &mut impl FnMut(Extent)) {
        if self.gaps.len() > MAX_GAPS {
            std::mem::take(&mut self.gaps).into_iter().for_each(zero);
        }
    }

    fn remove(&mut self, start: u64, end: u64, removed: &mut impl FnMut(Extent)) {
        if !self.fresh.is_empty() {
            self.gaps.push(std::mem::take(&mut self.fresh));
        }
        let first = self.gaps.partition_point(|gap| gap.end <= start);
        let mut index = first;
        while let Some(gap) = self.gaps.get_mut(index).filter(|gap| gap.start < end && start < end)
        {
            let old = *gap;
            removed(Extent { start: old.start.max(start), end: old.end.min(end) });
            match (old.start < start, end < old.end) {
                (false, false) => drop(self.gaps.remove(index)),
                (false, true) => return gap.start = end,
                (true, keeps_tail) => {
                    gap.end = start;
                    index += 1;
                    if keeps_tail {
                        return self.gaps.insert(index, Extent { start: end, end: old.end });
                    }
                }
            }
        }
    }
}
