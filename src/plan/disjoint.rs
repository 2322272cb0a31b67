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
    /// It also gives `false` if the writes are so long that a sort would be faster. There are some,
    /// and none is empty.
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
        let (slots, mut vacancies, mut steps) =
            (&mut self.slots[..size], size / 4 * 3, 2 * writes.len());
        for write in writes {
            let (mut unit, end) =
                (write.destination.start >> unit_bits, write.destination.end >> unit_bits);
            while unit < end {
                let (word, count) = (unit / 64, (end - unit).min(64 - unit % 64));
                let bits = u64::MAX >> (64 - count) << (unit % 64);
                // Fibonacci hashing: the top bits of the product.
                let mut index =
                    (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - size.ilog2())) as usize;
                // Testing the two at once spares a branch that cannot be predicted.
                while (slots[index].0 ^ word).min(slots[index].1) != 0 {
                    index = (index + 1) & (size - 1);
                }
                if slots[index].1 & bits != 0 || steps == 0 || vacancies == 0 {
                    return false;
                }
                vacancies -= usize::from(slots[index].1 == 0);
                slots[index] = (word, slots[index].1 | bits);
                (unit, steps) = (unit + count, steps - 1);
            }
        }
        true
    }
}
