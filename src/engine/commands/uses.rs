//! The buffers that some commands name, and the bytes of each that they touch. A submit checks the buffers'
//! state and decides zeroing from these.

use std::collections::{HashMap, TryReserveError};
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;

use crate::engine::Buffer;
use crate::engine::lanes::{Access, Use};
use crate::plan::{Extent, Records};

/// This many buffers are found by a scan, which is faster than hashing.
const SCANNED: usize = 8;

#[derive(Default)]
pub(in crate::engine) struct Uses {
    /// Each once, with the most that is done to it.
    buffers: Vec<(Buffer, Use)>,
    /// Where those past the first few are in `buffers`, by address.
    indices: HashMap<usize, usize, BuildHasherDefault<AddressHasher>>,
    /// In order, each with an index into `buffers`.
    touches: Vec<(usize, Bytes)>,
}

#[derive(Clone)]
pub(in crate::engine) enum Bytes {
    Range(Extent, Access),
    /// The destinations of these stretches.
    Writes(Range<usize>),
}

impl Bytes {
    pub(in crate::engine) fn stretches(&self) -> Range<usize> {
        if let Self::Writes(stretches) = self { stretches.clone() } else { 0..0 }
    }

    pub(in crate::engine) fn extents<'a>(
        &self,
        records: &'a Records,
    ) -> impl Iterator<Item = Extent> + Clone + use<'a> {
        let range = if let Self::Range(extent, _) = *self { Some(extent) } else { None };
        let writes = records.stretches(self.stretches()).flat_map(|stretch| stretch.transfers());
        range.into_iter().chain(writes.map(|write| write.destination))
    }
}

impl Uses {
    #[inline]
    pub(super) fn reserve(&mut self, more: usize) -> Result<(), TryReserveError> {
        self.touches.try_reserve(more).and_then(|()| self.buffers.try_reserve(more))
    }

    pub(super) fn capacity(&self) -> usize {
        self.touches.capacity()
    }

    /// Returns the buffer's index.
    #[inline(always)]
    pub(super) fn add(&mut self, buffer: &Buffer, how: Use) -> usize {
        let count = self.buffers.len();
        let index = match self.buffers.iter().take(SCANNED).position(|(known, _)| known == buffer) {
            Some(index) => index,
            None if count < SCANNED => count,
            None => *self.indices.entry(buffer.address()).or_insert(count),
        };
        match self.buffers.get_mut(index) {
            Some((_, most)) => *most = how.max(*most),
            None => self.buffers.push((buffer.clone(), how)),
        }
        index
    }

    pub(in crate::engine) fn contains(&self, buffer: &Buffer) -> bool {
        self.buffers.iter().take(SCANNED).any(|(known, _)| known == buffer)
            || self.indices.contains_key(&buffer.address())
    }

    #[inline(always)]
    pub(super) fn touch(&mut self, buffer: usize, bytes: Bytes) {
        self.touches.push((buffer, bytes));
    }

    pub(super) fn buffer(&self, index: usize) -> &Buffer {
        &self.buffers[index].0
    }

    pub(in crate::engine) fn buffers(&self) -> &[(Buffer, Use)] {
        &self.buffers
    }

    pub(in crate::engine) fn touches(
        &self,
    ) -> impl ExactSizeIterator<Item = (&Buffer, &Bytes)> + Clone {
        self.touches.iter().map(|(buffer, bytes)| (self.buffer(*buffer), bytes))
    }

    /// The bytes of all commands but the runs of writes to one buffer.
    pub(in crate::engine) fn ranges(&self) -> impl Iterator<Item = Extent> {
        self.touches.iter().filter_map(|(_, bytes)| match *bytes {
            Bytes::Range(extent, _) => Some(extent),
            Bytes::Writes(_) => None,
        })
    }

    /// Forgets the buffers that are `unwanted`, and takes their writes out of `records`.
    pub(in crate::engine) fn forget(
        &mut self,
        unwanted: impl Fn(&Buffer) -> bool,
        records: &mut Records,
    ) {
        let old = std::mem::take(self);
        for (buffer, bytes) in old.touches() {
            match bytes {
                Bytes::Writes(stretches) if unwanted(buffer) => records.forget(stretches.clone()),
                _ => {
                    let buffer = self.add(buffer, Use::Ordinary);
                    self.touch(buffer, bytes.clone());
                }
            }
        }
    }

    pub(in crate::engine) fn clear(&mut self) {
        self.touches.clear();
        self.indices.clear();
        self.buffers.clear();
    }
}

/// The default hasher costs more than the rest of a write, and addresses need no defence against collisions.
#[derive(Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_usize(usize::from(byte) ^ self.0 as usize));
    }

    fn write_usize(&mut self, address: usize) {
        // Fibonacci hashing, with the good bits moved to where the table looks.
        self.0 = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
