//! The one list under every write: the bytes on a [`Belt`], and their [`Records`].
//!
//! A lane, an encoder, a writer and an uploader each own one. They differ only in who may add to it, where
//! its leases come from, and when it takes its place in the queue's order.

use crate::error::{Outcome, Reason};
use crate::plan::{Extent, Records, Transfer};
use crate::stats::Stats;
use crate::util::Copier;
use crate::vulkan::{Belt, Lease, Live};

/// Past this many bytes a write's copy costs far more than the general path's bookkeeping.
pub(crate) const SHORT: usize = 4 << 10;

/// A source agrees with its destination modulo this, so that the shader can move whole vectors.
const VECTOR: u64 = 16;

#[derive(Default)]
pub(crate) struct WriteList {
    pub(crate) belt: Belt,
    pub(crate) records: Records,
    /// What turns the count of records into that of the user's writes, by wrapping addition.
    further_writes: u64,
}

impl WriteList {
    /// One write, whose bytes are at the front of `lease` and have been flushed.
    pub(crate) fn of_lease(lease: Lease, destination: Extent) -> Self {
        let mut list = Self::default();
        if destination.is_empty() {
            list.count_writes(1);
        } else {
            list.records.begin_stretch(Transfer { source: lease.extent().start, destination });
            list.records.close();
            list.belt.add_full(lease);
        }
        list
    }

    /// The usual write: short, and with room at hand. It declines any other, having written nothing.
    ///
    /// # Safety
    ///
    /// That of [`Belt::append_short`]. `data` is as long as `destination`.
    #[inline(always)]
    pub(crate) unsafe fn push_short(&mut self, destination: Extent, data: &[u8]) -> bool {
        let fits = (1..=SHORT).contains(&data.len())
            && data.len() <= self.belt.short_room()
            && (self.records.extend_stretch(destination) || self.begin_stretch(destination));
        if fits {
            // SAFETY: the caller's contract.
            unsafe { self.belt.append_short(data) };
        }
        fits
    }

    #[inline(never)]
    fn begin_stretch(&mut self, destination: Extent) -> bool {
        let skipped = destination.start.wrapping_sub(self.belt.position()) % VECTOR;
        let fits =
            skipped + destination.len() <= self.belt.short_room() as u64 && self.records.has_room();
        if fits {
            self.belt.skip(skipped as usize);
            self.records.begin_stretch(Transfer { source: self.belt.position(), destination });
        }
        fits
    }

    /// Takes at most `size` bytes off the front of a long write. Each piece but the last ends on a whole vector.
    pub(crate) fn take_piece(rest: &mut Extent, size: u64) -> Extent {
        rest.take(size - rest.start % VECTOR)
    }

    /// The least lease that can take a write to `destination`. Whole words stay aligned in it.
    pub(crate) fn lease_for(destination: Extent) -> u64 {
        destination.start % 4 + destination.len()
    }

    /// Whether [`push`](Self::push) can take a write to `destination`.
    pub(crate) fn has_room(&self, destination: Extent) -> bool {
        self.place(destination).is_some()
    }

    fn place(&self, destination: Extent) -> Option<u64> {
        let room = self.belt.room();
        let starts =
            [VECTOR, 4].map(|unit| room.start + destination.start.wrapping_sub(room.start) % unit);
        starts.into_iter().find(|start| start + destination.len() <= room.end)
    }

    /// Later bytes go to `lease`. If it starts where the last bytes end, their stretch goes on.
    pub(crate) fn add_lease(&mut self, lease: Lease, live: Live<'_>) {
        if lease.extent().start != self.belt.position() {
            self.records.close();
        }
        self.belt.add(lease, live);
    }

    /// Makes sure that `records` more take no heap memory.
    pub(crate) fn reserve(&mut self, records: usize) -> Outcome {
        self.records.reserve(records, 1).map_err(|_| Reason::HostExhausted { what: "more writes" })
    }

    /// Adds a write that is not empty, for which the list [`has_room`](Self::has_room).
    pub(crate) fn push(
        &mut self,
        destination: Extent,
        data: &[u8],
        copier: &Copier,
        live: Live<'_>,
    ) {
        assert_eq!(destination.len(), data.len() as u64);
        let room = self.belt.room();
        let source =
            match destination.len() <= room.len() && self.records.extend_stretch(destination) {
                true => room.start,
                false => {
                    let source = self.place(destination).expect("the list has room");
                    self.records.begin_stretch(Transfer { source, destination });
                    source
                }
            };
        self.belt.append(source, data, copier, live);
    }

    /// Adds bytes with no record, where [`push`](Self::push) would put them, and returns their address.
    pub(crate) fn append(
        &mut self,
        destination: Extent,
        data: &[u8],
        copier: &Copier,
        live: Live<'_>,
    ) -> u64 {
        let source = self.place(destination).expect("the list has room");
        self.belt.append(source, data, copier, live);
        source
    }

    /// Counts writes that have no record, or with a negative number, takes back records that are only part
    /// of a write.
    pub(crate) fn count_writes(&mut self, writes: i64) {
        self.further_writes = self.further_writes.wrapping_add_signed(writes);
    }

    /// What its writes add to the counters.
    pub(crate) fn stats(&self) -> Stats {
        let (records, bytes) = self.records.totals();
        let writes = records.wrapping_add(self.further_writes);
        Stats { writes, bytes_written: bytes, bytes_staged: bytes, ..Stats::default() }
    }

    /// As [`stats`](Self::stats), before the records are taken out.
    pub(crate) fn take_stats(&mut self) -> Stats {
        let stats = self.stats();
        self.further_writes = 0;
        stats
    }

    pub(crate) fn destinations(&self) -> impl Iterator<Item = Extent> + Clone {
        self.records.all().flat_map(|stretch| stretch.transfers()).map(|write| write.destination)
    }

    /// Gives the leases back, and keeps the heap memory for the next writes.
    pub(crate) fn clear(&mut self) {
        self.belt.clear();
        self.records.clear();
        self.further_writes = 0;
    }
}
