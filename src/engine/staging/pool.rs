//! A pool of equal staging blocks, which lends pieces of them as [`Lease`]s.
//!
//! Lending never allocates. A caller that finds no room drops its locks, asks the pool to
//! [`grow`](Pool::grow), and tries again.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::Outcome;
use crate::plan::{ALIGNMENT, Extent, Serial, StagingBudget, block_of};
use crate::util::Mutex;
use crate::vulkan::{LastUse, Lease, Lender};

pub(crate) struct Pool {
    state: Mutex<State>,
    block_size: u64,
    capacity: u64,
}

struct State {
    budget: StagingBudget,
    /// By block number. `None` after teardown.
    blocks: Option<HashMap<usize, Lease>>,
}

/// What a caller did not find in the pool.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Need {
    Bytes(u64),
    /// Bytes for a short write, which may take the reserve.
    ShortWrite(u64),
    WholeBlock,
    /// Leave to record more writes, which only a flush gives.
    Records,
}

impl Need {
    fn bytes(self, block_size: u64) -> u64 {
        match self {
            Self::Bytes(bytes) | Self::ShortWrite(bytes) => bytes.next_multiple_of(ALIGNMENT),
            Self::WholeBlock | Self::Records => block_size,
        }
    }
}

impl State {
    /// The bytes that new blocks must add to meet `need`, or `None` if the budget rules that out.
    fn lacking(&self, need: Need) -> Option<u64> {
        let (budget, bytes) = (&self.budget, need.bytes(self.budget.block_size()));
        let lacking = match need {
            Need::Records => return None,
            Need::Bytes(_) | Need::WholeBlock if !budget.leaves_reserve(bytes) => return None,
            Need::WholeBlock => u64::from(!budget.has_idle_block()),
            Need::Bytes(_) | Need::ShortWrite(_) => bytes.saturating_sub(budget.room()),
        };
        Some(lacking).filter(|_| self.blocks.is_some() && lacking <= budget.room_to_grow())
    }
}

impl Pool {
    pub(crate) fn new(budget: u64, usual_block: u64) -> Arc<Self> {
        let budget = StagingBudget::new(budget, usual_block);
        let (block_size, capacity) = (budget.block_size(), budget.capacity());
        let state = Mutex::new(State { budget, blocks: Some(HashMap::new()) });
        Arc::new(Self { state, block_size, capacity })
    }

    pub(crate) fn block_size(&self) -> u64 {
        self.block_size
    }

    /// The most that can be staged at once.
    pub(crate) fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The bytes in blocks now, and at the peak.
    pub(crate) fn bytes(&self) -> (u64, u64) {
        let state = self.state.lock();
        let (now, peak) = state.budget.bytes();
        (if state.blocks.is_some() { now } else { 0 }, peak)
    }

    /// Adds the bytes of `need` to `pieces`, and up to `wanted` if it has them.
    pub(crate) fn lend(
        self: &Arc<Self>,
        need: Need,
        wanted: u64,
        pieces: &mut impl Extend<Lease>,
    ) -> Result<(), Need> {
        let mut state = self.state.lock();
        if state.lacking(need) != Some(0) {
            return Err(need);
        }
        let mut rest = need.bytes(self.block_size).max(wanted / ALIGNMENT * ALIGNMENT);
        while rest > 0
            && let Some((block, offset, len)) = state.budget.lend(rest)
        {
            pieces.extend(self.piece(&state, block, offset, len));
            rest -= len;
        }
        Ok(())
    }

    /// Lends a whole block, for a read.
    pub(crate) fn lend_block(self: &Arc<Self>) -> Result<Lease, Need> {
        let mut state = self.state.lock();
        let at_hand = state.lacking(Need::WholeBlock) == Some(0);
        let block = at_hand.then(|| state.budget.lend_block()).flatten();
        block
            .and_then(|block| self.piece(&state, block, 0, self.block_size))
            .ok_or(Need::WholeBlock)
    }

    fn piece(
        self: &Arc<Self>,
        state: &State,
        block: usize,
        offset: u64,
        len: u64,
    ) -> Option<Lease> {
        let block = &state.blocks.as_ref()?[&block];
        let extent = Extent::new(block.extent().start + offset, len);
        // SAFETY: the budget lends each byte once, and keeps the block until the piece is back.
        Some(unsafe { block.sublet(extent, Arc::clone(self) as _) })
    }

    /// Adds blocks from `allocate` until `need` can be met. It returns `false`, having added none, if
    /// the budget does not allow that. `allocate` runs under no lock of the pool's.
    pub(crate) fn grow(
        &self,
        need: Need,
        allocate: impl Fn(u64) -> Outcome<Lease>,
    ) -> Outcome<bool> {
        /// Ends the allocation of one block, even in a panic.
        struct Growth<'a>(&'a Pool, Option<Lease>);
        impl Drop for Growth<'_> {
            fn drop(&mut self) {
                let state = &mut *self.0.state.lock();
                let added = state.blocks.as_mut().and_then(|blocks| {
                    let number = block_of(self.1.as_ref()?.extent().start);
                    blocks.insert(number, self.1.take()?);
                    Some(number)
                });
                state.budget.end_block(added);
            }
        }

        loop {
            let mut state = self.state.lock();
            match state.lacking(need) {
                None => return Ok(false),
                Some(0) => return Ok(true),
                Some(_) => {}
            }
            state.budget.begin_block();
            drop(state);
            let mut growth = Growth(self, None);
            growth.1 = Some(allocate(self.block_size)?);
        }
    }

    /// Grants leave to record some more writes.
    pub(super) fn grant_records(&self) -> Result<usize, Need> {
        Some(self.state.lock().budget.grant_records()).filter(|&n| n > 0).ok_or(Need::Records)
    }

    /// A flush has taken every record.
    pub(crate) fn renew_records(&self) {
        self.state.lock().budget.renew_records();
    }

    /// The GPU has finished `reached`.
    pub(crate) fn reclaim(&self, reached: Serial) {
        self.state.lock().budget.reclaim(reached);
    }

    /// The first serial whose end frees a block.
    pub(crate) fn oldest(&self) -> Option<Serial> {
        self.state.lock().budget.oldest()
    }

    /// Gives up the idle blocks.
    pub(crate) fn trim(&self) -> Vec<Lease> {
        let state = &mut *self.state.lock();
        let idle = state.budget.trim().into_iter();
        idle.filter_map(|block| state.blocks.as_mut()?.remove(&block)).collect()
    }

    /// Gives up every block, for good.
    ///
    /// # Safety
    ///
    /// The host will not touch a piece that is still lent, and the caller keeps the blocks from being
    /// reused until the GPU has finished with them.
    pub(crate) unsafe fn close(&self) -> Vec<Lease> {
        self.state.lock().blocks.take().into_iter().flat_map(HashMap::into_values).collect()
    }
}

impl Lender for Pool {
    fn take_back(&self, extent: Extent, last_use: LastUse) {
        self.state.lock().budget.take_back(block_of(extent.start), last_use.serial);
    }
}
