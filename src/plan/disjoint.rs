//! A quick proof that no two writes overlap, which is the usual case and spares a sort.
//!
//! Each write marks its units in a bitmap, where a unit is the writes' common alignment. If the writes lie
//! far apart, the bitmap's words go in a hash table, so its size follows their number and not the buffers'.

use super::survey::{self, Bounds, Stretch, Survey, WINDOW_BITS};
use super::{Extent, Transfer};

/// An estimate, not a measurement: clearing this many words of a plain bitmap costs about as much as
/// hashing one write.
const WORDS_PER_WRITE: u64 = 16;

#[derive(Debug, Default)]
pub(super) struct Marks {
    words: Vec<u64>,
    /// Open addressing: a word's number, and its bits. A slot with no bits is vacant.
    slots: Vec<(u64, u64)>,
}

impl Marks {
    /// It also gives `false` if the writes are so long that a sort would be faster. The list must
    /// have at least one write, and no write may be empty.
    pub(super) fn proves_disjoint(
        &mut self,
        writes: &[Transfer],
        survey: Option<&Survey<'_>>,
    ) -> bool {
        let Some(Survey(stretches)) = survey else { return self.by_hashing(writes) };
        let windows = || stretches.chunk_by(|a, b| a.windows().0 == b.windows().0);
        let words = windows().map(Bounds::of).try_fold(0, |words, bounds| {
            // A write that leaves its window might meet one of the next.
            (bounds.destination_binding().len() <= 1 << WINDOW_BITS).then(|| words + size(&bounds))
        });
        match words {
            Some(words) if words <= WORDS_PER_WRITE * writes.len() as u64 => {
                windows().all(|stretches| self.by_bitmap(stretches))
            }
            _ => self.by_hashing(writes),
        }
    }

    fn by_bitmap(&mut self, stretches: &[Stretch<'_>]) -> bool {
        let bounds = Bounds::of(stretches);
        let (base, unit_bits) =
            (bounds.destination.start, bounds.destination_bits.trailing_zeros());
        self.words.clear();
        self.words.resize(size(&bounds) as usize, 0);
        let (words, mut clashes) = (&mut self.words[..], 0);
        let mut mark = |word: u64, bits: u64| {
            clashes |= words[word as usize] & bits;
            words[word as usize] |= bits;
            clashes == 0
        };
        let unit = |address: u64| (address - base) >> unit_bits;
        if bounds.longest == 1 << unit_bits {
            // Each write is one unit.
            return survey::transfers(stretches)
                .map(|write| unit(write.destination.start))
                .all(|unit| mark(unit / 64, 1 << (unit % 64)));
        }
        survey::transfers(stretches).all(
            |Transfer { destination: Extent { start, end }, .. }| {
                let (first, last) = (unit(start), unit(end - 1));
                let (mut word, mut bits) = (first / 64, u64::MAX << (first % 64));
                while word < last / 64 {
                    mark(word, bits);
                    (word, bits) = (word + 1, u64::MAX);
                }
                mark(word, bits & u64::MAX >> (63 - last % 64))
            },
        )
    }

    fn by_hashing(&mut self, writes: &[Transfer]) -> bool {
        let first = writes.first().map_or(0, |write| write.destination.start);
        let (edges, differing) = writes.iter().fold((0, 0), |(edges, differing), write| {
            let Extent { start, end } = write.destination;
            (edges | start | end, differing | (start ^ first) | ((end - 1) ^ first))
        });
        let unit_bits = edges.trailing_zeros();
        // Close writes share few words, and a small table stays in the cache.
        let words = (writes.len() as u64).min(1 << ((differing / 64) >> unit_bits).count_ones());
        let size = (2 * words as usize).next_power_of_two().max(4);
        self.slots.clear();
        self.slots.resize(size, (0, 0));
        let (slots, mut vacancies) = (&mut self.slots[..size], size / 4 * 3);
        // Long writes may take as many further words as there are writes.
        let mut further = writes.len();
        for write in writes {
            let Extent { start, end } = write.destination;
            let (first, last) = (start >> unit_bits, (end - 1) >> unit_bits);
            let (mut word, mut bits) = (first / 64, u64::MAX << (first % 64));
            while word < last / 64 {
                if further == 0 || !mark(slots, &mut vacancies, word, bits) {
                    return false;
                }
                (word, bits, further) = (word + 1, u64::MAX, further - 1);
            }
            if !mark(slots, &mut vacancies, word, bits & u64::MAX >> (63 - last % 64)) {
                return false;
            }
        }
        true
    }
}

/// The words of a plain bitmap for some writes.
fn size(bounds: &Bounds) -> u64 {
    (bounds.destination.len() >> bounds.destination_bits.trailing_zeros()).div_ceil(64)
}

/// Sets `bits` in `word`, unless one of them is set or the table is too full.
#[inline(always)]
fn mark(slots: &mut [(u64, u64)], vacancies: &mut usize, word: u64, bits: u64) -> bool {
    // Fibonacci hashing: the top bits of the product.
    let mut index =
        (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - slots.len().ilog2())) as usize;
    // Testing the two at once spares a branch that cannot be predicted.
    while (slots[index].0 ^ word).min(slots[index].1) != 0 {
        index = (index + 1) & (slots.len() - 1);
    }
    let (_, old) = std::mem::replace(&mut slots[index], (word, bits));
    slots[index].1 |= old;
    *vacancies -= usize::from(old == 0);
    old & bits == 0 && *vacancies > 0
}
