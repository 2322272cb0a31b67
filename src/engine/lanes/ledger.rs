//! What the buffers of one lane have in common: their pending work, and their counters.

use super::Job;
use super::shares::Shares;
use crate::engine::write_list::WriteList;
use crate::plan::{Batch, Extent, Serial};
use crate::stats::Stats;
use crate::vulkan::Lease;

/// On an H200 a short write through the BAR takes 250 ns, several times a staged one. So a lane makes
/// only this many between flushes, which is about the cost of the submit that they may save.
const MAX_UNCACHED_WRITES: u64 = 16;

#[derive(Default)]
pub(super) struct Ledger {
    /// The queue's own short writes, which come after those of `batch`.
    pub(super) list: WriteList,
    /// How many submits have taken the lane's work, including those that were then refused.
    pub(super) seals: u64,
    /// The last serial that was sealed. What is added now goes with the one after.
    pub(super) sealed: Serial,
    /// The latest serial that has ever been sealed. It is past `sealed` while a refused submit is owed.
    pub(super) highest_sealed: Serial,
    /// The serial of the last `wait_for`. Until then another queue may be using any buffer.
    pub(super) last_wait: Serial,
    /// This serial must be submitted, even if there is nothing else to send.
    pub(super) owed: Serial,
    pub(super) batch: Batch,
    /// Until this serial is sealed, some of the lane's pending work is in the first lane's batch.
    pub(super) handed_on: Serial,
    /// The jobs that a write or a share has lined up behind.
    pub(super) overtaken: Vec<Job>,
    /// The staging that `list` has taken since the last submit, and used before the last that found any.
    pub(super) staging: (u64, u64),
    /// Short direct writes to uncached memory since the last flush, or all that are allowed.
    uncached_writes: u64,
    /// The count of writes at the last flush.
    flushed_writes: u64,
    /// Live guards on the lane's buffers.
    pub(super) shares: Shares,
    /// Buffers that hold memory, and the sum of their sizes.
    pub(super) live_buffers: u64,
    pub(super) live_bytes: u64,
    /// They leave out `list`.
    pub(super) stats: Stats,
}

impl Ledger {
    pub(super) fn has_work(&self) -> bool {
        !self.batch.is_empty() || !self.list.records.is_empty()
    }

    /// Moves the records of the lane's own list to the batch, so that other writes can follow them.
    pub(super) fn close_list(&mut self) {
        if !self.list.records.is_empty() {
            self.stats += self.list.take_stats();
            self.batch.take_writes(&mut self.list.records);
        }
    }

    /// Whether any pending work may change bytes that `overlap`. It gives up, and says yes, once it has looked
    /// at as many records as its `patience` has left.
    pub(super) fn may_change(
        &self,
        overlap: impl Fn(Extent) -> bool,
        patience: &mut usize,
    ) -> bool {
        let writes = self.batch.writes().flat_map(|stretch| stretch.transfers());
        let all = writes.map(|write| write.destination).chain(self.list.destinations());
        all.chain(self.batch.extents()).any(|extent| {
            *patience = patience.saturating_sub(1);
            *patience == 0 || overlap(extent)
        })
    }

    /// Counts one more short write to uncached memory, unless the lane has had its share.
    #[inline]
    pub(super) fn allow_uncached_write(&mut self) -> bool {
        let allowed = self.uncached_writes < MAX_UNCACHED_WRITES;
        self.uncached_writes += u64::from(allowed);
        allowed
    }

    /// A lane that has made more writes than its allowance will probably do so again, and then a submit
    /// is needed anyway. So it gets none until it has made fewer.
    pub(super) fn renew_uncached_writes(&mut self) {
        let total = self.stats.writes + self.list.records.totals().0;
        let writes = total.wrapping_sub(std::mem::replace(&mut self.flushed_writes, total));
        if writes > 0 {
            self.uncached_writes =
                if writes > MAX_UNCACHED_WRITES { MAX_UNCACHED_WRITES } else { 0 };
        }
    }

    /// Gives the pending work to the submit `serial`, and returns the staging that it has written.
    pub(super) fn seal<'a>(
        &'a mut self,
        serial: Serial,
        batch: &mut Batch,
    ) -> impl Iterator<Item = Lease> + use<'a> {
        if !self.batch.is_empty() {
            batch.append(&mut self.batch);
        }
        if !self.list.records.is_empty() {
            self.stats += self.list.take_stats();
            batch.take_writes(&mut self.list.records);
        }
        if self.staging.0 > 0 {
            self.staging = (0, self.staging.0 - self.list.belt.room().len());
        }
        (self.sealed, self.highest_sealed, self.seals) = (serial, serial, self.seals + 1);
        self.list.belt.drain()
    }
}
