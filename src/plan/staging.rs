//! The arithmetic of a staging budget: a capped pool of equal blocks, known here by number.
//!
//! Pieces are lent from the front of the open block, and each comes back with the last serial that
//! reads it. A block whose pieces are all back is `busy` until their serials have finished, and is
//! then `idle` again. The budget also caps the number of writes between flushes, since each costs
//! heap memory to record.

use std::collections::HashMap;

use super::{ALIGNMENT, Serial, SerialQueue};

pub(crate) const MIN_STAGING_BUDGET: u64 = 4 * ALIGNMENT;

/// Planning a record takes up to about 150 bytes of heap at its peak.
const BUDGET_PER_RECORD: u64 = 256;

#[derive(Debug)]
pub(crate) struct StagingBudget {
    block_size: u64,
    max_blocks: u64,
    /// Blocks that exist or are being allocated, and the most that have existed.
    blocks: u64,
    peak_blocks: u64,
    /// The blocks that are open, or have pieces out.
    loans: HashMap<usize, Loans>,
    /// A block, and the bytes lent from it: a multiple of [`ALIGNMENT`], less than its size.
    open: Option<(usize, u64)>,
    busy: SerialQueue<usize>,
    idle: Vec<usize>,
    /// Records that may be granted between two flushes, and how many of those are left.
    max_records: u64,
    records: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Loans {
    out: usize,
    /// The latest serial of the pieces that have come back.
    last_use: Serial,
}

impl StagingBudget {
    pub(crate) fn new(budget: u64, usual_block: u64) -> Self {
        // A large budget has larger blocks, since Vulkan may allow only 4,096 allocations.
        let block_size =
            (budget / 4).min((budget / 64).clamp(usual_block, 64 << 20)) / ALIGNMENT * ALIGNMENT;
        let max_records = (budget / BUDGET_PER_RECORD).max(1024);
        Self {
            block_size,
            max_blocks: budget / block_size,
            blocks: 0,
            peak_blocks: 0,
            loans: HashMap::new(),
            open: None,
            busy: SerialQueue::default(),
            idle: Vec::new(),
            max_records,
            records: max_records,
        }
    }

    pub(crate) fn block_size(&self) -> u64 {
        self.block_size
    }

    /// The most that can be staged at once.
    pub(crate) fn capacity(&self) -> u64 {
        self.max_blocks * self.block_size
    }

    /// The bytes in blocks now, and at the peak.
    pub(crate) fn bytes(&self) -> (u64, u64) {
        (self.blocks * self.block_size, self.peak_blocks.max(self.blocks) * self.block_size)
    }

    /// Bytes that `lend` can give now.
    pub(crate) fn room(&self) -> u64 {
        let open = self.open.map_or(0, |(_, used)| self.block_size - used);
        open + self.idle.len() as u64 * self.block_size
    }

    /// Bytes that new blocks could add.
    pub(crate) fn room_to_grow(&self) -> u64 {
        (self.max_blocks - self.blocks) * self.block_size
    }

    /// Whether `bytes` more would leave the eighth that is kept for short writes, so that a frame's need
    /// not wait behind a loader's. When nothing at all is in use, that is lent too.
    pub(crate) fn leaves_reserve(&self, bytes: u64) -> bool {
        let unused = self.room() + self.room_to_grow();
        unused == self.capacity() || unused.saturating_sub(bytes) >= self.capacity() / 8
    }

    /// Counts a block that is about to be allocated, for which there is room to grow.
    pub(crate) fn begin_block(&mut self) {
        self.blocks += 1;
    }

    /// Ends what `begin_block` began, with `None` if the allocation failed.
    pub(crate) fn end_block(&mut self, block: Option<usize>) {
        self.blocks -= u64::from(block.is_none());
        self.peak_blocks = self.peak_blocks.max(self.blocks);
        self.idle.extend(block);
    }

    /// Lends up to `len` bytes, a multiple of [`ALIGNMENT`]: a block, an offset and a length.
    pub(crate) fn lend(&mut self, len: u64) -> Option<(usize, u64, u64)> {
        let (block, used) = self.open.take().or_else(|| Some((self.idle.pop()?, 0)))?;
        let len = len.min(self.block_size - used);
        self.open = Some((block, used + len)).filter(|&(_, used)| used < self.block_size);
        self.loans.entry(block).or_default().out += 1;
        Some((block, used, len))
    }

    /// Lends a whole block as one piece.
    pub(crate) fn lend_block(&mut self) -> Option<usize> {
        let block = self.idle.pop()?;
        self.loans.insert(block, Loans { out: 1, ..Loans::default() });
        Some(block)
    }

    pub(crate) fn has_idle_block(&self) -> bool {
        !self.idle.is_empty()
    }

    /// Takes back one piece of `block`, which the GPU may use until `last_use`.
    pub(crate) fn take_back(&mut self, block: usize, last_use: Serial) {
        let Some(loans) = self.loans.get_mut(&block) else { return };
        *loans = Loans { out: loans.out - 1, last_use: loans.last_use.max(last_use) };
        if loans.out == 0 && self.open.is_none_or(|(open, _)| open != block) {
            self.busy.push(loans.last_use, block);
            self.loans.remove(&block);
        }
    }

    /// Grants some more records; 0 when none is left before the next flush.
    pub(crate) fn grant_records(&mut self) -> usize {
        let granted = self.records.min(self.max_records / 64);
        self.records -= granted;
        granted as usize
    }

    /// A flush has taken every record.
    pub(crate) fn renew_records(&mut self) {
        self.records = self.max_records;
    }

    pub(crate) fn reclaim(&mut self, reached: Serial) {
        while let Some(block) = self.busy.pop(reached) {
            self.idle.push(block);
        }
        if self.open_until().is_some_and(|serial| serial <= reached)
            && let Some((block, _)) = self.open.take()
        {
            self.loans.remove(&block);
            self.idle.push(block);
        }
    }

    /// The last use of the open block, if all its pieces are back.
    fn open_until(&self) -> Option<Serial> {
        let loans = self.loans[&self.open?.0];
        (loans.out == 0).then_some(loans.last_use)
    }

    /// The first serial whose end frees a block.
    pub(crate) fn oldest(&self) -> Option<Serial> {
        self.busy.first_serial().or_else(|| self.open_until())
    }

    /// Gives up the idle blocks.
    pub(crate) fn trim(&mut self) -> Vec<usize> {
        self.blocks -= self.idle.len() as u64;
        std::mem::take(&mut self.idle)
    }
}
