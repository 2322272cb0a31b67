//! A stable radix sort of transfers that visits only the bits in which the keys differ. Addresses
//! in one flush differ in few bits, so it takes two or three passes.

use std::mem;

use super::Transfer;

/// Below this length a comparison sort is faster than clearing the counts.
const FEW: usize = 100;
const MAX_DIGIT_BITS: u32 = 11;

pub(super) fn sort(
    list: &mut Vec<Transfer>,
    scratch: &mut Vec<Transfer>,
    key: impl Fn(&Transfer) -> u64,
) {
    if list.len() < FEW {
        return list.sort_by_key(key);
    }
    let first = key(&list[0]);
    let mut differing = list.iter().fold(0, |bits, transfer| bits | (key(transfer) ^ first));
    let mask = (1 << MAX_DIGIT_BITS.min(list.len().ilog2() - 1)) - 1;
    let mut counts = [0u32; 1 << MAX_DIGIT_BITS];
    scratch.resize(list.len(), Transfer::default());
    while differing != 0 {
        let shift = differing.trailing_zeros();
        differing &= !(mask << shift);
        let digit =
            |transfer: &Transfer| (key(transfer) >> shift & mask) as usize % (1 << MAX_DIGIT_BITS);
        counts[..=mask as usize].fill(0);
        list.iter().for_each(|transfer| counts[digit(transfer)] += 1);
        let mut total = 0;
        for count in &mut counts[..=mask as usize] {
            total += mem::replace(count, total);
        }
        for transfer in list.iter() {
            let next = &mut counts[digit(transfer)];
            scratch[*next as usize] = *transfer;
            *next += 1;
        }
        mem::swap(list, scratch);
    }
}
