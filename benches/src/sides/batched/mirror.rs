//! The gather variant's copy, on the CPU, of the range that a script's records go to.
//!
//! Writes and clears keep it equal to the bank. A copy on the GPU does not, so a script that copies
//! into the range must renew the buffer before it next writes records there.

use std::ops::Range;

use super::layout::Place;
use super::{RECORD, Record};

pub(super) struct Mirror {
    start: Place,
    pub(super) bytes: Vec<u8>,
}

impl Mirror {
    pub(super) fn new(bank: u32, range: Range<u32>) -> Self {
        Self { start: Place { bank, offset: range.start }, bytes: vec![0; range.len()] }
    }

    /// The part of the mirror that `len` bytes from `place` cover, and how many bytes come before.
    pub(super) fn overlap(&mut self, place: Place, len: u32) -> Option<(&mut [u8], usize)> {
        let first = self.start.offset;
        let start = place.offset.max(first);
        let end = (place.offset + len).min(first + self.bytes.len() as u32);
        (place.bank == self.start.bank && start < end).then(|| {
            let part = &mut self.bytes[(start - first) as usize..(end - first) as usize];
            (part, (start - place.offset) as usize)
        })
    }

    pub(super) fn zero(&mut self, place: Place, len: u32) {
        if let Some((part, _)) = self.overlap(place, len) {
            part.fill(0);
        }
    }

    /// Takes the records in. Gives the dirty range: its offset in the bank, and its bytes.
    pub(super) fn gather(&mut self, records: &[Record], data: &[u8]) -> (u32, &[u8]) {
        let (mut low, mut high) = (usize::MAX, 0);
        for record in records {
            let at = (record.to - self.start.offset) as usize;
            self.bytes[at..at + RECORD].copy_from_slice(record.bytes(data));
            (low, high) = (low.min(at), high.max(at));
        }
        (self.start.offset + low as u32, &self.bytes[low..high + RECORD])
    }
}
