//! A queue write: a memcpy into the buffer itself where that is safe, and otherwise into staging, with a
//! record for the next submit. At any length it is one step, of which no other call sees a part.
//!
//! A short write takes one lock, its buffer's lane's, and copies under it. A longer one fills a list of its own
//! under no lock, and then commits that.

mod list;
mod long;
mod race;
mod scattered;
mod view;
mod writer;

use std::iter;
use std::time::Duration;

pub(super) use list::{Supply, commit};
pub(super) use race::Race;
pub(crate) use scattered::Scattered;
pub(crate) use view::StagedBytes;
pub(crate) use writer::Writer;

use super::backlog::Need;
use super::buffer::{BufferInner, Spares};
use super::lanes::{Access, BufferEntry, LiveLane};
use super::submit::PIECE;
use super::write_list::{SHORT, WriteList};
use super::{BRIEF, May};
use crate::error::{Outcome, Reason};
use crate::plan::Extent;
use crate::validate::{self, Span};
use crate::vulkan::{HostBlock, HostBytes, Lease, Live, Purpose, Wish};

/// A write through the BAR that is shorter than this is slower than a staged one.
const MIN_THROUGH_THE_BAR: u64 = 1 << 10;
/// The least staging that a lane takes at a time.
const MIN_SHARE: u64 = 4 << 10;
/// A lane's records may take a sixteenth of the staging budget on the heap, or this much.
const MIN_RECORD_BYTES: u64 = 16 << 10;
/// A long write waits this long to see the engine's queue mutex free. It then takes its own thread for the holder, and
/// is staged whole, with no submit.
const LOCK_PATIENCE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(crate) struct Write<'a> {
    buffer: &'a BufferInner,
    destination: Extent,
    data: &'a [u8],
}

/// What a lane lacks for a write.
enum Lack {
    /// From so many to so many bytes.
    Staging((u64, u64)),
    /// It has as many records as it may.
    Flush,
}

impl<'a> Write<'a> {
    #[inline(always)]
    pub(crate) fn new(buffer: &'a BufferInner, span: Span, data: &'a [u8]) -> Self {
        assert_eq!(span.len(), data.len() as u64);
        Self { buffer, destination: buffer.at(span), data }
    }

    /// The usual write, in few instructions: short, and either the buffer's second since the last submit or
    /// direct. It declines any other, having written nothing.
    #[inline(always)]
    pub(crate) fn simply(self) -> bool {
        let Self { buffer, destination, data } = self;
        let Ok(mut lane) = buffer.lock_live() else { return false };
        let (mut entry, live) = lane.split(buffer.slot);
        match buffer.region.host() {
            _ if entry.push_if_ready(destination, data, live) => true,
            Some(block) if entry.is_direct() => self.directly_and_simply(&mut entry, block, live),
            _ => Self::first_since_a_submit(buffer, destination.start, data, lane),
        }
    }

    /// `block` comes from [`direct_memory`], and nothing has used the buffer since.
    #[inline(always)]
    fn directly_and_simply(
        self,
        entry: &mut BufferEntry<'_>,
        block: &HostBlock,
        live: Live<'_>,
    ) -> bool {
        let Self { destination, data, .. } = self;
        let is_simple = data.len() <= SHORT
            && destination.is_word_aligned()
            && entry.overwrite_for_free(destination);
        if is_simple {
            count_direct(entry, 1, destination.len());
            // SAFETY: the buffer is idle, unmapped and alive, it has no job, and its lane is locked.
            unsafe { HostBytes::new(block, destination, live) }.write_short(data);
        }
        is_simple
    }

    /// Its arguments fit in registers. Each store before a lock is taken delays that.
    #[inline(never)]
    fn first_since_a_submit(
        buffer: &'a BufferInner,
        start: u64,
        data: &'a [u8],
        mut lane: LiveLane<'_, Spares>,
    ) -> bool {
        let (destination, (mut entry, live)) =
            (Extent::new(start, data.len() as u64), lane.split(buffer.slot));
        let entry = &mut entry;
        if !(1..=SHORT).contains(&data.len()) || !entry.is_ordinary() {
            return false;
        }
        let Some(block) = direct_memory(buffer, entry, destination) else {
            // SAFETY: the device is live.
            let pushed = unsafe { entry.list().0.push_short(destination, data) };
            return pushed.then(|| entry.prepare_write(destination)).is_some();
        };
        if block.cached {
            entry.allow_direct();
        }
        Self { buffer, destination, data }.directly_and_simply(entry, block, live)
    }

    /// Writes all of the data or none of it.
    pub(crate) fn make(self, may: May) -> Outcome {
        if self.destination.len() < race::MIN_RACED {
            self.make_as(may, true)
        } else {
            race::make(self, may)
        }
    }

    fn make_as(self, may: May, may_be_direct: bool) -> Outcome {
        let (Self { buffer, destination, .. }, core) = (self, &self.buffer.core);
        let (backlog, mut spare, mut may_flush) = (core.backlog(may), None, true);
        let least = WriteList::lease_for(destination);
        let is_unshared = loop {
            let (mut lane, is_behind) = list::lock_to_commit(buffer, iter::once(destination))?;
            let (mut entry, live) = lane.split(buffer.slot);
            validate::available(entry.status())?;
            if destination.is_empty() {
                entry.stats().writes += 1;
                return Ok(());
            }
            if !is_behind
                && may_be_direct
                && let Some(block) = direct_memory(buffer, &mut entry, destination)
            {
                return self.directly(lane, block);
            }
            if is_behind || least > BRIEF.min(core.staging_budget()) {
                break !is_behind && !entry.is_shared();
            }
            let lack = self.add_to_lane(&mut entry, spare.take(), may_flush, live)?;
            drop(lane);
            match lack {
                None => return Ok(()),
                Some(Lack::Flush) if may == May::Nothing => return Err(self.no_room()),
                Some(Lack::Flush) => may_flush = backlog.make_way(Need::Flush)?,
                Some(Lack::Staging(sizes)) => match backlog.staging(sizes)? {
                    None => break false,
                    lease => spare = lease,
                },
            }
        };
        drop(spare);

        // A write that nothing else can see yet goes in pieces, each submitted while the next is copied.
        let in_pieces = is_unshared && may == May::Submit && core.check_queues_unlocked().is_ok();
        let staging = match core.backlog(if in_pieces { May::Nothing } else { may }) {
            _ if in_pieces && least > PIECE => Ok(None),
            backlog => backlog.staging((least, least)),
        };
        match staging {
            Ok(Some(lease)) => self.staged_in(lease).and_then(|mut list| commit(buffer, &mut list)),
            Err(reason) if !in_pieces || !reason.is_out_of_memory() => Err(reason),
            _ if in_pieces && core.may_take_queues(LOCK_PATIENCE) != Some(false) => {
                long::write_in_pieces(self)
            }
            _ if may == May::Nothing => Err(self.no_room()),
            _ => self.whole_past_the_budget(),
        }
    }

    fn whole_past_the_budget(self) -> Outcome {
        let wish = Wish::new(Purpose::Writes, WriteList::lease_for(self.destination));
        let lease = self.buffer.core.backlog(May::Submit).lease(&wish)?;
        commit(self.buffer, &mut self.staged_in(lease)?)
    }

    fn no_room(self) -> Reason {
        let (core, size) = (&self.buffer.core, self.destination.len());
        let budget = core.staging_budget();
        if size > budget {
            return Reason::TooLargeToStage { size, budget };
        }
        core.pace.lock().note_refusal(core.queue.progress());
        Reason::StagingFull { size, budget }
    }

    /// Adds it to the lane's own list, with `spare` if that needs more staging.
    fn add_to_lane(
        self,
        entry: &mut BufferEntry<'_>,
        spare: Option<Lease>,
        may_flush: bool,
        live: Live<'_>,
    ) -> Outcome<Option<Lack>> {
        let (Self { destination, data, .. }, core) = (self, &self.buffer.core);
        let ((list, (taken, usual)), budget) = (entry.list(), core.staging_budget());
        if may_flush && list.records.heap_bytes() >= MIN_RECORD_BYTES.max(budget / 16) {
            return Ok(Some(Lack::Flush));
        }
        list.reserve(1)?;
        if !list.has_room(destination) {
            // It takes what it used last time, and then doubles that. So its records seldom need a new stretch.
            let share = (if taken == 0 { usual + usual / 8 } else { taken }).max(MIN_SHARE);
            let sizes = (WriteList::lease_for(destination), share.min(budget / 16).min(PIECE));
            match spare.or_else(|| core.backlog(May::Nothing).staging_at_hand(sizes)) {
                Some(lease) => entry.add_staging(lease, live),
                None => return Ok(Some(Lack::Staging(sizes))),
            }
        }
        entry.list().0.push(destination, data, &core.copier, live);
        entry.prepare_write(destination);
        Ok(None)
    }

    /// A list of this write alone, ready to commit.
    fn staged_in(self, lease: Lease) -> Outcome<WriteList> {
        let (core, mut list) = (&self.buffer.core, WriteList::default());
        let pin = core.gpu.pin()?;
        list.add_lease(lease, pin.live());
        list.push(self.destination, self.data, &core.copier, pin.live());
        list.belt.flush(pin.live())?;
        Ok(list)
    }

    /// The lane is locked with no job on the destination, and `block` comes from [`direct_memory`].
    fn directly(self, mut lane: LiveLane<'_, Spares>, block: &HostBlock) -> Outcome {
        let Self { buffer, destination, data } = self;
        let mut entry = lane.entry(buffer.slot);
        count_direct(&mut entry, 1, destination.len());
        // The GPU zeroes uncached memory faster than the host does.
        let gaps = if block.cached {
            entry.take_gaps(Access::Overwrite, destination, drop)
        } else {
            entry.zero_for(Access::Overwrite, destination, drop);
            Vec::new()
        };
        let copy = |mut bytes: HostBytes<'_>, _: Live<'_>| bytes.write(data, &buffer.core.copier);
        // SAFETY: the buffer is idle and unmapped, and the GPU will zero none of the destination.
        unsafe { buffer.work_on_host(lane, &gaps, (destination, destination.len()), copy) }
    }
}

/// The buffer's own memory, if the host may write `destination` now.
#[inline(always)]
fn direct_memory<'a>(
    buffer: &'a BufferInner,
    entry: &mut BufferEntry<'_>,
    destination: Extent,
) -> Option<&'a HostBlock> {
    let block = buffer.region.host().filter(|block| block.coherent)?;
    let is_idle = |entry: &BufferEntry<'_>| entry.is_idle(buffer.core.queue.progress().reusable());
    // A pointer must show the write as soon as the buffer is shared, whatever that costs.
    let direct = if buffer.has_host_pointer {
        is_idle(entry)
    } else {
        // Uncached memory is zeroed by the GPU, later, which would undo a write to part of a word.
        buffer.core.settings.direct_writes
            && is_idle(entry)
            && (block.cached
                || destination.is_word_aligned()
                    && (destination.len() >= MIN_THROUGH_THE_BAR || entry.allow_uncached_write()))
    };
    direct.then_some(block)
}

#[inline(always)]
fn count_direct(entry: &mut BufferEntry<'_>, writes: u64, bytes: u64) {
    let stats = entry.stats();
    stats.writes += writes;
    stats.bytes_written += bytes;
    stats.bytes_direct += bytes;
}
