//! A quick proof that no two writes overlap, which is the usual case and spares a sort.
//!
//! Each write marks its units in a bitmap, where a unit is the writes' common alignment. The bitmap's
//! words lie in a hash table, so its size follows the number of writes, not that of the buffers.

use super::{Extent, Transfer};

#[derive(Debug, Default)]
pub(super) struct Marks {
    /// Open addressing: a word's number, and its bits. A slot with no bits is vacant.
    slots: Vec<(u64, u64)>,
}

impl Marks {
    /// It also gives `false` if the writes are so long that a sort would be faster. The list must
    /// have at least one write, and no write may be empty.
    pub(super) fn proves_disjoint(&mut self, writes: &[Transfer]) -> bool {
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
