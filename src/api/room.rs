//! Finding room: in the staging pool, within its budget, and in memory, when that runs out.

use std::thread;
use std::time::Duration;

use super::core::Core;
use super::lane::Lane;
use super::submit::Work;
use crate::error::Outcome;
use crate::plan::{ALIGNMENT, Extent, Staging};
use crate::vulkan::{Garbage, HostRange, Placement, Store};

/// A lane takes as much staging as it has taken since the last flush, within these bounds, so that
/// it seldom needs the pool's lock and wastes at most half.
const LANE_SHARE: (u64, u64) = (4 << 10, 256 << 10);

impl Core {
    /// Allocates, and tries once more after a [`relieve`](Self::relieve). Must run under no lock.
    pub(super) fn allocate<T>(&self, allocate: impl Fn(&mut Store) -> Outcome<T>) -> Outcome<T> {
        self.progress.refresh();
        self.reclaim();
        let first = allocate(&mut self.store.lock());
        match first {
            Err(reason) if reason.is_out_of_memory() => {
                self.relieve().and_then(|()| allocate(&mut self.store.lock()))
            }
            first => first,
        }
    }

    /// Waits for every pending free, and gives back all that is idle. Must run under no lock.
    pub(super) fn relieve(&self) -> Outcome {
        let last = self.store.lock().last_pending_free();
        if let Some(serial) = last {
            self.submit(Work::through(serial))?;
            self.stall(serial)?;
        }
        self.trim();
        Ok(())
    }

    /// Gives back the staging blocks, slabs and pools that are idle.
    pub(super) fn trim(&self) {
        let blocks = self.staging.lock().trim();
        let mut store = self.store.lock();
        blocks.iter().for_each(|block| store.retire(Garbage::Region(block.extent), 0));
        store.trim();
    }

    /// Submits what is pending and waits for the oldest staging block. Must run under no lock.
    pub(super) fn wait_for_staging(&self) -> Outcome {
        self.submit(Work::default())?;
        let oldest = self.staging.lock().oldest();
        match oldest {
            Some(serial) => self
                .submit(Work::through(serial))
                .map_err(Into::into)
                .and_then(|_| self.stall(serial)),
            // Either the submit found blocks free, or reads on other threads will soon return some.
            None => {
                thread::sleep(Duration::from_micros(50));
                Ok(())
            }
        }
    }

    pub(super) fn stall(&self, serial: u64) -> Outcome {
        let _span = tracing::debug_span!("stall", serial).entered();
        self.stats.lock().stalls += 1;
        self.wait(serial)
    }

    /// Waits for a submitted serial, and frees what that allows. Must run under no lock.
    pub(super) fn wait(&self, serial: u64) -> Outcome {
        self.progress.wait(serial, Duration::MAX, || false)?;
        self.progress.observe(serial);
        self.reclaim();
        Ok(())
    }

    /// Gives the lane room for one more write of `bytes`, unless the budget has none.
    #[inline(never)]
    pub(super) fn refill(&self, lane: &mut Lane, bytes: u64) -> Outcome<bool> {
        let mut staging = self.staging.lock();
        if lane.batch.len() >= lane.max_records {
            let granted = staging.take_records();
            if granted == 0 {
                return Ok(false);
            }
            lane.max_records = lane.batch.len() + granted;
        }
        let missing = bytes.saturating_sub(lane.room_bytes).next_multiple_of(ALIGNMENT);
        if missing == 0 {
            return Ok(true);
        }
        if !self.grow(&mut staging, |staging| missing.saturating_sub(staging.room()))? {
            return Ok(false);
        }
        let share = lane
            .taken_bytes
            .clamp(LANE_SHARE.0, LANE_SHARE.1)
            .min(self.block_size / 4 / ALIGNMENT * ALIGNMENT);
        let mut wanted = missing.max(share);
        while let Some((block, offset, len)) = (wanted > 0).then(|| staging.take(wanted)).flatten()
        {
            let range = block.with(Extent::new(block.extent.start + offset, len));
            if !range.is_coherent() {
                lane.unflushed.push(range);
            }
            lane.room.push_back(range);
            lane.room_bytes += len;
            lane.taken_bytes += len;
            wanted -= len;
        }
        Ok(true)
    }

    /// A whole staging block for a read, unless the budget has none.
    pub(super) fn borrow_block(&self) -> Outcome<Option<HostRange>> {
        let mut staging = self.staging.lock();
        self.grow(&mut staging, |staging| u64::from(!staging.can_lend()))?;
        Ok(staging.lend())
    }

    /// Reuses or adds blocks until no bytes are `lacking`. It adds none if that cannot be reached.
    fn grow(
        &self,
        staging: &mut Staging<HostRange>,
        lacking: impl Fn(&Staging<HostRange>) -> u64,
    ) -> Outcome<bool> {
        if lacking(staging) > 0 {
            self.progress.refresh();
            staging.reclaim(self.progress.reusable());
        }
        if lacking(staging) > staging.room_to_grow() {
            return Ok(false);
        }
        while lacking(staging) > 0 {
            staging.add(self.store.lock().allocate_host(self.block_size, Placement::Staging)?);
        }
        Ok(true)
    }
}

/// Repeats `attempt` until it finds room in the staging pool, waiting in between. When memory runs
/// out below the budget, it first tries the blocks that exist, and then frees all that it can.
pub(super) fn with_room<T>(
    core: &Core,
    mut attempt: impl FnMut() -> Outcome<Option<T>>,
) -> Outcome<T> {
    let mut shortages = 0;
    loop {
        match attempt() {
            Ok(Some(value)) => return Ok(value),
            Ok(None) => core.wait_for_staging()?,
            Err(reason) if reason.is_out_of_memory() && shortages < 2 => {
                shortages += 1;
                if shortages == 1 { core.wait_for_staging() } else { core.relieve() }?;
            }
            Err(reason) => return Err(reason),
        }
    }
}
