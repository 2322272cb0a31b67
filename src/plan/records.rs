//! Writes in call order, in the form that the scatter shader reads.
//!
//! A *stretch* is a run of records of one length, whose bytes lie packed in host memory. Each record is
//! then one `u32`, its destination. A change of length, of block or of source begins a new stretch, so a
//! list of mixed lengths has a stretch for each record.

use std::collections::TryReserveError;
use std::ops::Range;

use super::{Extent, Transfer};

/// The most records whose heap memory is kept for reuse.
pub(crate) const KEPT_RECORDS: usize = 1 << 15;

/// The bits of an address that a place holds: a count of words.
const PLACE_BITS: u64 = (u32::MAX as u64) << 2;

#[derive(Debug, Default)]
pub(crate) struct Records {
    places: Vec<u32>,
    closed: Vec<Head>,
    /// The stretch that the next record may join. Its length is 0 if there is none.
    open: Head,
    /// No stretch before this index may grow.
    fence: usize,
    /// How many records the closed stretches were given, and their bytes.
    totals: (u64, u64),
}

#[derive(Clone, Copy, Debug, Default)]
struct Head {
    source: u64,
    base: u64,
    len: u64,
    /// The index after its last place. While it is open, that of its first.
    end: usize,
}

/// Record `i` moves `len` bytes from `source + i * len` to `base + 4 * places[i]`. It has at least one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stretch<'a> {
    pub(crate) source: u64,
    pub(crate) base: u64,
    pub(crate) len: u64,
    pub(crate) places: &'a [u32],
}

impl<'a> Stretch<'a> {
    #[inline]
    pub(crate) fn transfers(self) -> impl Iterator<Item = Transfer> + Clone + 'a {
        (0..self.places.len()).map(move |index| self.transfer(index))
    }

    #[inline]
    pub(super) fn transfer(self, index: usize) -> Transfer {
        let destination = Extent::new(self.base + 4 * u64::from(self.places[index]), self.len);
        Transfer { source: self.source + index as u64 * self.len, destination }
    }

    /// The shortest extent that holds every destination.
    pub(crate) fn hull(self) -> Extent {
        // SSE2 compares only signed numbers.
        let signed = self.places.iter().map(|&place| (place ^ 1 << 31) as i32);
        let ends = signed.fold((i32::MAX, i32::MIN), |(low, high), it| (low.min(it), high.max(it)));
        let [first, last] = [ends.0, ends.1].map(|it| 4 * u64::from(it as u32 ^ 1 << 31));
        Extent { start: self.base + first, end: self.base + last + self.len }
    }

    /// Cuts it into stretches of at most `count` records.
    pub(super) fn chunks(self, count: usize) -> impl Iterator<Item = Self> {
        let sources = (0..).map(move |index| self.source + index * count as u64 * self.len);
        self.places.chunks(count).zip(sources).map(move |(places, source)| Self {
            source,
            places,
            ..self
        })
    }

    /// Whether each record starts where the one before ends.
    fn is_one_run(self) -> bool {
        let step = u32::try_from(self.len / 4).ok().filter(|_| self.len.is_multiple_of(4));
        let adjacent = |step: u32, places: &[u32]| {
            let pairs = places.iter().zip(&places[1..]);
            pairs.fold(0, |bits, (a, b)| bits | (b.wrapping_sub(*a) ^ step)) == 0
        };
        let (places, count) = (self.places, self.places.len() as u64);
        count == 1
            || u64::from(places[0]) * 4 + (count - 1) * self.len
                == u64::from(places[places.len() - 1]) * 4
                && step.is_some_and(|step| adjacent(step, places))
    }
}

impl Records {
    /// How many records there are. Those that are adjacent count as one once their stretch is closed.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.places.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// How many records it has been given since it was cleared, and their bytes.
    #[inline]
    pub(crate) fn totals(&self) -> (u64, u64) {
        let open = if self.open.len == 0 { 0 } else { (self.places.len() - self.open.end) as u64 };
        (self.totals.0 + open, self.totals.1 + open * self.open.len)
    }

    /// The heap memory that its records take.
    pub(crate) fn heap_bytes(&self) -> u64 {
        (size_of_val(&*self.places) + size_of_val(&*self.closed)) as u64
    }

    /// Makes sure that `records` more, in up to `stretches` new stretches, take no heap memory.
    pub(crate) fn reserve(
        &mut self,
        records: usize,
        stretches: usize,
    ) -> Result<(), TryReserveError> {
        self.places.try_reserve(records).and(self.closed.try_reserve(stretches + 1))
    }

    /// Whether a new stretch would take no heap memory.
    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.places.len() < self.places.capacity() && self.closed.len() + 1 < self.closed.capacity()
    }

    /// Adds a record whose bytes follow those of the last one, if it suits the open stretch and there is room.
    #[inline(always)]
    pub(crate) fn extend_stretch(&mut self, destination: Extent) -> bool {
        let fits = destination.len() == self.open.len
            && destination.start & !PLACE_BITS == self.open.base
            && self.places.len() < self.places.capacity();
        if fits {
            self.places.push((destination.start >> 2) as u32);
        }
        fits
    }

    /// Begins a stretch with `write`, which is not empty.
    #[inline]
    pub(crate) fn begin_stretch(&mut self, Transfer { source, destination }: Transfer) {
        self.close();
        let base = destination.start & !PLACE_BITS;
        self.open = Head { source, base, len: destination.len(), end: self.places.len() };
        self.places.push((destination.start >> 2) as u32);
    }

    /// Makes sure that [`scatter`](Self::scatter) takes no heap memory.
    pub(crate) fn reserve_scattered(
        &mut self,
        buffer: Extent,
        count: usize,
    ) -> Result<(), TryReserveError> {
        self.reserve(count, if base_of(buffer).is_some() { 1 } else { count })
    }

    /// Adds records of `len` bytes, a multiple of 4, which lie packed from `source` on. Each goes to its
    /// index times `len` in `buffer`.
    pub(crate) fn scatter(&mut self, source: u64, buffer: Extent, len: u64, indices: &[u32]) {
        self.close();
        if let Some(base) = base_of(buffer) {
            self.open = Head { source, base, len, end: self.places.len() };
            let (first, words) = ((buffer.start >> 2) as u32, (len / 4) as u32);
            self.places.extend(indices.iter().map(|&index| first + index * words));
        } else {
            for (source, &index) in (source..).step_by(len as usize).zip(indices) {
                let destination = Extent::new(buffer.start + u64::from(index) * len, len);
                self.begin_stretch(Transfer { source, destination });
            }
        }
        self.close();
    }

    /// Ends the open stretch. If it is one run of bytes it becomes one record, or part of the one before.
    #[inline]
    pub(crate) fn close(&mut self) {
        self.totals = self.totals();
        let mut head = std::mem::take(&mut self.open);
        if head.len == 0 {
            return;
        }
        let (first, stretch) = (head.end, head.with(&self.places[head.end..]));
        if stretch.is_one_run() {
            let start = stretch.transfer(0).destination.start;
            head.len *= stretch.places.len() as u64;
            self.places.truncate(first + 1);
            let before = self.closed.len().checked_sub(1).filter(|&last| last >= self.fence);
            let before = before.map(|last| (last, self.stretch(last)));
            if let Some((last, before)) = before.filter(|(_, before)| before.places.len() == 1)
                && before.source + before.len == head.source
                && before.transfer(0).destination.end == start
            {
                self.closed[last].len += head.len;
                return self.places.truncate(first);
            }
        }
        self.closed.push(Head { end: self.places.len(), ..head });
    }

    /// Closes the open stretch, and keeps later records out of all so far. It returns the stretches since
    /// the last call.
    pub(crate) fn fence(&mut self) -> Range<usize> {
        self.close();
        std::mem::replace(&mut self.fence, self.closed.len())..self.closed.len()
    }

    /// Takes the records of these stretches out of the list, and leaves all indices as they are.
    pub(crate) fn forget(&mut self, stretches: Range<usize>) {
        self.closed[stretches].iter_mut().for_each(|head| head.len = 0);
    }

    #[inline]
    fn stretch(&self, index: usize) -> Stretch<'_> {
        let first = index.checked_sub(1).map_or(0, |before| self.closed[before].end);
        self.closed[index].with(&self.places[first..self.closed[index].end])
    }

    /// Some of the closed stretches.
    #[inline]
    pub(crate) fn stretches(
        &self,
        range: Range<usize>,
    ) -> impl Iterator<Item = Stretch<'_>> + Clone {
        range.map(|index| self.stretch(index)).filter(|stretch| stretch.len > 0)
    }

    /// Every stretch, the open one included.
    #[inline]
    pub(crate) fn all(&self) -> impl Iterator<Item = Stretch<'_>> + Clone {
        let open = (self.open.len > 0).then(|| self.open.with(&self.places[self.open.end..]));
        self.stretches(0..self.closed.len()).chain(open)
    }

    /// Adds copies of `stretches`.
    pub(crate) fn extend<'a>(&mut self, stretches: impl Iterator<Item = Stretch<'a>>) {
        self.close();
        for Stretch { source, base, len, places } in stretches {
            let count = places.len() as u64;
            self.totals = (self.totals.0 + count, self.totals.1 + count * len);
            self.places.extend_from_slice(places);
            self.closed.push(Head { source, base, len, end: self.places.len() });
        }
    }

    /// Empties it, and keeps a usual amount of heap memory.
    pub(crate) fn clear(&mut self) {
        self.places.clear();
        self.places.shrink_to(2 * KEPT_RECORDS);
        self.closed.clear();
        self.closed.shrink_to(KEPT_RECORDS);
        (self.open, self.fence, self.totals) = Default::default();
    }
}

/// The base of one stretch that could reach all of `buffer`. Places span 16 GiB.
fn base_of(buffer: Extent) -> Option<u64> {
    Some(buffer.start & !PLACE_BITS).filter(|&base| base | PLACE_BITS >= (buffer.end - 1) & !3)
}

impl Head {
    #[inline]
    fn with(self, places: &[u32]) -> Stretch<'_> {
        Stretch { source: self.source, base: self.base, len: self.len, places }
    }
}
