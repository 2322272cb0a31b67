//! A list of writes, with what an application would know about its own. That is worked out when the
//! script is made, so that no side searches or converts a list in a timed round.

use std::ops::Deref;

use super::{RECORD, Transfer};

/// A write of at least this many bytes is long.
const LONG: u32 = 1 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Writes {
    list: Vec<Transfer>,
    /// The whole list in order, as `write_scattered` takes it.
    pub(crate) groups: Vec<Group>,
    /// Whether there are several writes, and all are long.
    pub(crate) are_long: bool,
    /// If writes may repeat a place, the number of places.
    places: Option<usize>,
}

/// Writes that follow one another in a list.
#[derive(Clone, Debug)]
pub(crate) enum Group {
    /// Records for one buffer. They lie end to end in the window, starting at `from`.
    Records { buffer: usize, from: u32, indices: Vec<u32> },
    /// A write that is not a record.
    Other(Transfer),
}

impl Writes {
    /// Says that the writes are records for the first `places` places of one buffer, and that
    /// several may go to one place. The last of those must win.
    pub(crate) fn with_repeats(self, places: u32) -> Self {
        Self { places: Some(places as usize), ..self }
    }

    pub(crate) fn has_repeats(&self) -> bool {
        self.places.is_some()
    }

    /// For a list with repeats: each write from last to first, and whether it is the one that wins.
    #[inline]
    pub(crate) fn winners(&self) -> Option<impl Iterator<Item = (&Transfer, bool)>> {
        let mut taken = vec![0u64; self.places?.div_ceil(64)];
        Some(self.list.iter().rev().map(move |write| {
            let place = write.to.offset as usize / RECORD;
            let (word, bit) = (&mut taken[place / 64], 1 << (place % 64));
            let wins = *word & bit == 0;
            *word |= bit;
            (write, wins)
        }))
    }
}

impl FromIterator<Transfer> for Writes {
    fn from_iter<I: IntoIterator<Item = Transfer>>(writes: I) -> Self {
        const LEN: u32 = RECORD as u32;
        let list = Vec::from_iter(writes);
        let is_record =
            |write: &Transfer| write.to.len == LEN && write.to.offset.is_multiple_of(LEN);
        let continues = |a: &Transfer, b: &Transfer| {
            is_record(a) && is_record(b) && (a.to.buffer, a.from + LEN) == (b.to.buffer, b.from)
        };
        let group = |writes: &[Transfer]| match writes[0] {
            Transfer { from, to } if is_record(&writes[0]) => {
                let indices = writes.iter().map(|write| write.to.offset / LEN).collect();
                Group::Records { buffer: to.buffer, from, indices }
            }
            other => Group::Other(other),
        };
        Self {
            groups: list.chunk_by(continues).map(group).collect(),
            are_long: list.len() > 1 && list.iter().all(|write| write.to.len >= LONG),
            places: None,
            list,
        }
    }
}

impl Deref for Writes {
    type Target = [Transfer];

    fn deref(&self) -> &[Transfer] {
        &self.list
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::Span;

    #[test]
    fn the_last_write_to_each_place_wins() {
        let write = |(from, place): (u32, u32)| Transfer { from, to: Span::new(0, place * 64, 64) };
        let writes = Writes::from_iter((0..).zip([1, 65, 1, 0, 65, 1]).map(write));
        assert!(writes.winners().is_none());
        let writes = writes.with_repeats(66);
        let winners = writes.winners().unwrap().filter(|&(_, wins)| wins);
        assert_eq!(Vec::from_iter(winners.map(|(write, _)| write.from)), [5, 4, 3]);
    }
}
