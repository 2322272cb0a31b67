//! Buffers are dealt out to eight lanes. A lane's lock guards its buffers' state and their pending
//! writes together, so a write takes one lock, and threads that write to different lanes never meet.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::core::Core;
use super::handle::Spare;
use super::mapping::Mapping;
use super::progress::Ticket;
use crate::plan::{Batch, Extent, Unzeroed};
use crate::quick_lock::QuickLock;
use crate::stats::Stats;
use crate::validate::{MapState, Status};
use crate::vulkan::{Garbage, HostRange};

/// Four threads wrote 5.7 times as fast as wgpu under one lock, and 47 times under eight.
pub(super) const LANES: usize = 8;

/// Aligned so that no two lanes share a cache line.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct LaneLock(QuickLock<Lane>);

impl Deref for LaneLock {
    type Target = QuickLock<Lane>;

    #[inline]
    fn deref(&self) -> &QuickLock<Lane> {
        &self.0
    }
}

#[derive(Default)]
pub(super) struct Lane {
    /// By slot. A vacant slot holds the default state.
    pub(super) buffers: Vec<BufferState>,
    vacant: Vec<usize>,
    pub(super) spare_handles: Vec<Spare>,
    /// The last serial that was sealed. What is added now goes with the one after.
    pub(super) sealed: u64,
    /// The serial of the last `wait_for`. Until then another queue may be using any buffer.
    pub(super) floor: u64,
    pub(super) batch: Batch,
    /// The length that `batch` may reach before the lane must ask the staging pool again.
    pub(super) max_records: usize,
    /// Staging memory that the lane has taken and not used, in order of use, and its total.
    pub(super) room: VecDeque<HostRange>,
    pub(super) room_bytes: u64,
    /// How much it has taken since the last flush.
    pub(super) taken_bytes: u64,
    /// The part of that which is not coherent.
    pub(super) unflushed: Vec<HostRange>,
    /// Short direct writes to uncached memory since the last flush.
    pub(super) uncached_writes: u32,
    /// Live guards on this lane's buffers.
    pub(super) guards: usize,
    /// Buffers that hold memory, and the sum of their sizes.
    pub(super) live_buffers: u64,
    pub(super) live_bytes: u64,
    pub(super) stats: Stats,
}

#[derive(Default)]
pub(super) struct BufferState {
    /// The buffer's region and its size, until the region is handed back.
    pub(super) memory: Option<(Extent, u64)>,
    pub(super) label: Option<Arc<str>>,
    /// The last serial that uses it. A pending write counts as a use at the next one.
    pub(super) last_use: u64,
    pub(super) unzeroed: Unzeroed,
    pub(super) mapping: Option<Box<Mapping>>,
    /// Live [`SharedBuffer`](crate::SharedBuffer) guards.
    pub(super) guards: usize,
    /// `record_raw` closures that are using its handle.
    pub(super) recordings: usize,
    pub(super) destroyed: bool,
}

impl BufferState {
    #[inline]
    pub(super) fn status(&self) -> Status {
        let mapping = self.mapping.as_ref().filter(|_| !self.destroyed);
        Status {
            destroyed: self.destroyed,
            map_state: mapping.map_or(MapState::Unmapped, |mapping| mapping.state()),
        }
    }
}

impl Lane {
    #[inline]
    pub(super) fn next_serial(&self) -> u64 {
        self.sealed + 1
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, state: BufferState) -> usize {
        self.live_buffers += 1;
        self.live_bytes += state.memory.map_or(0, |(_, size)| size);
        self.stats.buffers_created += 1;
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.buffers.push(BufferState::default());
            self.buffers.len() - 1
        });
        self.buffers[slot] = state;
        slot
    }

    /// The buffer's last handle has gone, and it has been destroyed.
    #[inline]
    pub(super) fn remove(&mut self, slot: usize) {
        self.buffers[slot] = BufferState::default();
        self.vacant.push(slot);
    }

    /// The serial after which no queue uses the buffer, leaving aside a live guard.
    #[inline]
    pub(super) fn busy_until(&self, slot: usize) -> u64 {
        self.buffers[slot].last_use.max(self.floor)
    }

    /// Whether the host may touch the buffer's memory now.
    #[inline(always)]
    pub(super) fn is_idle(&self, slot: usize, core: &Core) -> bool {
        self.buffers[slot].guards == 0 && self.busy_until(slot) <= core.progress.reusable()
    }

    /// Zeroes what `access` reports. With `host`, which the caller may give only for the memory of
    /// an idle buffer on a live device, it is done here; otherwise by the next submit.
    #[inline]
    pub(super) fn zero(
        &mut self,
        slot: usize,
        host: Option<HostRange>,
        access: impl FnOnce(&mut Unzeroed, &mut dyn FnMut(Extent)),
    ) {
        let serial = self.next_serial();
        let state = &mut self.buffers[slot];
        if state.unzeroed.is_empty() {
            return;
        }
        // Elsewhere the GPU is the faster, and needs no flush.
        let host = host.filter(|host| host.is_coherent() && host.is_cached());
        access(&mut state.unzeroed, &mut |gap| {
            self.stats.bytes_zeroed += gap.len();
            match host {
                // SAFETY: the buffer is idle and alive, and the lane is locked.
                Some(host) => unsafe { host.with(gap).zero() },
                None => {
                    self.batch.zeros.push(gap);
                    state.last_use = serial;
                }
            }
        });
    }

    /// Returns the ticket of a map that this may have cancelled, to wake once the lane is unlocked.
    #[must_use]
    pub(super) fn destroy(&mut self, slot: usize, core: &Core) -> Option<Arc<Ticket>> {
        let state = &mut self.buffers[slot];
        state.destroyed = true;
        let ticket = state.mapping.as_ref().and_then(|mapping| mapping.abort());
        self.release(slot, core);
        ticket
    }

    /// Hands back the memory of a destroyed buffer, unless something still holds it.
    pub(super) fn release(&mut self, slot: usize, core: &Core) {
        let serial = self.busy_until(slot);
        let state = &mut self.buffers[slot];
        if !state.destroyed {
            return;
        }
        if let Some(mapping) = state.mapping.take_if(|mapping| mapping.views.is_empty()) {
            mapping.discard(core);
        }
        let unheld = state.mapping.is_none() && state.guards == 0 && state.recordings == 0;
        if let Some((region, size)) = state.memory.take_if(|_| unheld) {
            self.live_buffers -= 1;
            self.live_bytes -= size;
            self.retire(region, serial, core);
        }
    }

    pub(super) fn retire(&self, region: Extent, serial: u64, core: &Core) {
        if serial > self.sealed {
            core.unflushed_garbage.fetch_add(region.len(), Relaxed);
        }
        core.store.lock().retire(Garbage::Region(region), serial);
    }
}
