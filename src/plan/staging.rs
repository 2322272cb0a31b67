//! The staging budget: a capped pool of equal blocks, of which `B` is the caller's handle.
//!
//! Writes take ranges from the front of the open block. A block that they have used up waits for
//! the next flush (`filled`), then for that flush to finish (`busy`), and is then `idle` again. The
//! budget also caps the number of writes between flushes, since each costs heap memory to record.

use super::{ALIGNMENT, SerialQueue};

pub(crate) const MIN_STAGING_BUDGET: u64 = 4 * ALIGNMENT;

/// Planning a record takes up to about 150 bytes of heap at its peak.
const BUDGET_PER_RECORD: u64 = 256;

#[derive(Debug)]
pub(crate) struct Staging<B> {
    block_size: u64,
    max_blocks: u64,
    /// Blocks that exist, lent ones included, and the most that there have been.
    blocks: u64,
    peak_blocks: u64,
    open: Option<Open<B>>,
    filled: Vec<B>,
    busy: SerialQueue<B>,
    idle: Vec<B>,
    /// Records that may be granted between two flushes, and how many of those are left.
    max_records: u64,
    records: u64,
}

#[derive(Debug)]
struct Open<B> {
    block: B,
    /// Bytes taken, a multiple of [`ALIGNMENT`] and less than the block's size.
    used: u64,
    /// The flush that carries its last range; `None` until that flush.
    serial: Option<u64>,
}

impl<B: Copy> Staging<B> {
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
            open: None,
            filled: Vec::new(),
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
        (self.blocks * self.block_size, self.peak_blocks * self.block_size)
    }

    /// Bytes that `take` can give now.
    pub(crate) fn room(&self) -> u64 {
        let open = self.open.as_ref().map_or(0, |open| self.block_size - open.used);
        open + self.idle.len() as u64 * self.block_size
    }

    /// Bytes that new blocks could add.
    pub(crate) fn room_to_grow(&self) -> u64 {
        (self.max_blocks - self.blocks) * self.block_size
    }

    pub(crate) fn add(&mut self, block: B) {
        self.blocks += 1;
        self.peak_blocks = self.peak_blocks.max(self.blocks);
        self.idle.push(block);
    }

    /// Takes up to `len` bytes, a multiple of [`ALIGNMENT`]: a block, an offset and a length.
    pub(crate) fn take(&mut self, len: u64) -> Option<(B, u64, u64)> {
        let (block, used) = match self.open.take() {
            Some(open) => (open.block, open.used),
            None => (self.idle.pop()?, 0),
        };
        let len = len.min(self.block_size - used);
        if used + len == self.block_size {
            self.filled.push(block);
        } else {
            self.open = Some(Open { block, used: used + len, serial: None });
        }
        Some((block, used, len))
    }

    /// Grants some more records; 0 when none is left before the next flush.
    pub(crate) fn take_records(&mut self) -> usize {
        let granted = self.records.min(self.max_records / 64);
        self.records -= granted;
        granted as usize
    }

    /// All ranges taken so far go with the flush `serial`.
    pub(crate) fn seal(&mut self, serial: u64) {
        self.filled.drain(..).for_each(|block| self.busy.push(serial, block));
        if let Some(open) = &mut self.open {
            open.serial.get_or_insert(serial);
        }
        self.records = self.max_records;
    }

    pub(crate) fn reclaim(&mut self, reached: u64) {
        while let Some(block) = self.busy.pop(reached) {
            self.idle.push(block);
        }
        let finished = |open: &mut Open<B>| open.serial.is_some_and(|serial| serial <= reached);
        self.idle.extend(self.open.take_if(finished).map(|open| open.block));
    }

    /// The first flush whose end frees a block.
    pub(crate) fn oldest(&self) -> Option<u64> {
        self.busy.first_serial().or_else(|| self.open.as_ref()?.serial)
    }

    /// Lends out a whole block, for a read.
    pub(crate) fn lend(&mut self) -> Option<B> {
        self.idle.pop()
    }

    pub(crate) fn can_lend(&self) -> bool {
        !self.idle.is_empty()
    }

    /// Takes back a lent block, which the GPU may use until `serial`.
    pub(crate) fn take_back(&mut self, block: B, serial: u64) {
        if self.max_blocks > 0 {
            self.busy.push(serial, block);
        }
    }

    /// Forgets every block, for good.
    pub(crate) fn close(&mut self) {
        (self.open, self.filled, self.busy, self.idle) = Default::default();
        (self.blocks, self.max_blocks) = (0, 0);
    }

    /// Gives up the idle blocks.
    pub(crate) fn trim(&mut self) -> Vec<B> {
        self.blocks -= self.idle.len() as u64;
        std::mem::take(&mut self.idle)
    }
}
