//! A [`WriteList`] that is filled under no lock: where its memory comes from, and its commit.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::count_direct;
use crate::engine::May;
use crate::engine::buffer::{BufferInner, Spares};
use crate::engine::lanes::LiveLane;
use crate::engine::submit::PIECE;
use crate::engine::write_list::WriteList;
use crate::error::Outcome;
use crate::plan::Extent;
use crate::validate;
use crate::vulkan::{HostBytes, Lease, Live, Purpose, Wish};

/// The least lease of a list. Each later one is three times all before it, up to [`PIECE`].
const MIN_LEASE: u64 = 4 << 10;
/// How many lists may line up behind one buffer's job before the next waits for it.
const MAX_LINED_UP: usize = 32;

/// Gives a list the memory for its writes to one buffer. That lies outside the staging budget, since the
/// program may hold the list for as long as it likes.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Supply<'a> {
    pub(in crate::engine) buffer: &'a BufferInner,
    pub(in crate::engine) may: May,
}

impl Supply<'_> {
    /// Adds a write of any length to `list`, whole or not at all.
    pub(in crate::engine) fn push(
        self,
        list: &mut WriteList,
        destination: Extent,
        data: &[u8],
    ) -> Outcome {
        if destination.is_empty() {
            list.count_writes(1);
            return Ok(());
        }
        let core = &self.buffer.core;
        list.reserve(1)?;
        let (lease, pin) = (self.lease_unless_room(list, destination)?, core.gpu.pin()?);
        lease.into_iter().for_each(|lease| list.add_lease(lease, pin.live()));
        list.push(destination, data, &core.copier, pin.live());
        Ok(())
    }

    /// The next lease of `list`, if it needs one for a write to `destination`.
    pub(super) fn lease_unless_room(
        self,
        list: &WriteList,
        destination: Extent,
    ) -> Outcome<Option<Lease>> {
        if list.has_room(destination) {
            return Ok(None);
        }
        let (core, usual) =
            (&self.buffer.core, u64::from(self.buffer.last_list_bytes.load(Relaxed)));
        let size = (3 * list.belt.capacity()).max(usual + usual / 8).clamp(MIN_LEASE, PIECE);
        let size =
            size.min(core.settings.memory_budget / 16).max(WriteList::lease_for(destination));
        core.backlog(self.may).lease(&Wish::new(Purpose::Writes, size)).map(Some)
    }

    /// Notes that a list has had `bytes` for the buffer, so that the next one can take them in one lease.
    pub(in crate::engine) fn remember(buffer: &BufferInner, bytes: u64) {
        buffer.last_list_bytes.store(bytes.min(PIECE) as u32, Relaxed);
    }
}

/// Locks the buffer's lane for writes to `destinations`, and says whether they must line up behind a job.
pub(super) fn lock_to_commit(
    buffer: &BufferInner,
    destinations: impl Iterator<Item = Extent> + Clone,
) -> Outcome<(LiveLane<'_, Spares>, bool)> {
    let must_not_wait = || buffer.core.may_take_queues(Duration::ZERO) == Some(false);
    buffer.lock_unless(destinations, |lists| lists < MAX_LINED_UP || must_not_wait())
}

/// Gives the writes of `list`, which are all to `buffer` and have been flushed, their place in the queue's
/// order. It leaves the list empty, unless it fails.
pub(in crate::engine) fn commit(buffer: &BufferInner, list: &mut WriteList) -> Outcome {
    let (mut lane, is_behind) = lock_to_commit(buffer, list.destinations())?;
    let mut entry = lane.entry(buffer.slot);
    validate::available(entry.status())?;
    if is_behind {
        entry.line_up(mem::take(list));
    } else if buffer.has_host_pointer && entry.is_idle(buffer.core.queue.progress().reusable()) {
        // A pointer must show the writes as soon as the buffer is shared.
        let stats = list.take_stats();
        count_direct(&mut entry, stats.writes, stats.bytes_written);
        let copy = |mut bytes: HostBytes<'_>, live: Live<'_>| {
            for write in list.records.all().flat_map(|stretch| stretch.transfers()) {
                // SAFETY: the records are those of the list's own bytes.
                let data = unsafe { list.belt.written(write.source_extent(), live) };
                bytes.part(write.destination).write(data, &buffer.core.copier);
            }
        };
        // SAFETY: the buffer is idle and unmapped, and has no gaps. Other jobs are on other bytes.
        unsafe {
            buffer.work_on_host(lane, &[], (buffer.region.extent, stats.bytes_written), copy)
        }?;
    } else {
        entry.commit(list);
        drop(lane);
    }
    list.clear();
    Ok(())
}
