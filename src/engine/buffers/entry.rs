//! One buffer's state, and every change that can be made to it.
//!
//! [`BufferEntry::note_use`] is the rule of ordering: it alone ties a buffer to the next submit, and
//! decides who needs a barrier against that.

use std::sync::{Arc, OnceLock};

use super::shares::Shares;
use super::{Footprint, MapRequest, Mapping};
use crate::plan::{Batch, Extent, Neighbours, Serial, Transfer, Unzeroed};
use crate::stats::Stats;
use crate::validate::{MapState, Status};
use crate::vulkan::LastUse;

/// On an H200 a short write through the BAR takes 250 ns, several times a staged one. So a lane makes
/// only this many between flushes, which is about the cost of the submit that they may save.
const MAX_UNCACHED_WRITES: u32 = 16;

/// What the next submit does with a buffer. The second implies the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Use {
    /// It reads or writes the buffer, or passes it between vkbuf, the engine and the host.
    Ordinary,
    /// It copies the buffer to memory that the host then reads.
    ReadBack,
}

/// What is about to happen to some bytes, which decides whether they need zeroing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// Every byte is written before any is read.
    Overwrite,
}

/// What some thread is doing to part of a buffer, under no lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Task {
    /// It copies or zeroes in the buffer's own memory.
    Copy,
    /// It submits an upload, for which it needs the queues' locks.
    Submit,
}

/// A [`Task`] that other threads can wait for.
#[derive(Clone)]
pub(crate) struct HostJob {
    pub(crate) task: Task,
    ended: Arc<OnceLock<()>>,
}

impl HostJob {
    pub(crate) fn wait(&self) {
        self.ended.wait();
    }
}

/// What a destroyed buffer has let go of. The caller disposes of it once the lane is unlocked.
#[derive(Default)]
#[must_use]
pub(crate) struct Released {
    /// A map that was cancelled, whose future must be woken.
    pub(crate) request: Option<Arc<dyn MapRequest>>,
    pub(crate) mapping: Option<Box<Mapping>>,
    /// The buffer's region is free after this.
    pub(crate) region: Option<LastUse>,
}

impl Released {
    #[inline]
    pub(crate) fn had_mapping(&self) -> bool {
        self.request.is_some() || self.mapping.is_some()
    }
}

/// What the buffers of one lane have in common.
#[derive(Default)]
pub(super) struct Ledger {
    /// The last serial that was sealed. What is added now goes with the one after.
    pub(super) sealed: Serial,
    /// The latest serial that has ever been sealed. It is past `sealed` while a refused submit is owed.
    highest_sealed: Serial,
    /// The serial of the last `wait_for`. Until then another queue may be using any buffer.
    last_wait: Serial,
    /// This serial must be submitted, even if there is nothing else to send.
    pub(super) owed: Serial,
    batch: Batch,
    /// Short direct writes to uncached memory since the last flush, or all that are allowed.
    uncached_writes: u32,
    /// `stats.writes` at the last flush.
    flushed_writes: u64,
    /// Live guards on the lane's buffers.
    pub(super) shares: Shares,
    /// Buffers that hold memory, and the sum of their sizes.
    pub(super) live_buffers: u64,
    pub(super) live_bytes: u64,
    pub(super) stats: Stats,
}

impl Ledger {
    /// Asks for the barriers of one use of memory that has these `neighbours`, and returns its serial.
    #[inline(always)]
    fn note_use(&mut self, how: Use, mut neighbours: Neighbours) -> Serial {
        if how == Use::ReadBack {
            neighbours |= Neighbours::HOST;
        }
        self.batch.neighbours |= neighbours;
        self.sealed.next()
    }

    /// A lane that has made more writes than its allowance will probably do so again, and then a submit
    /// is needed anyway. So it gets none until it has made fewer.
    pub(super) fn renew_uncached_writes(&mut self) {
        let writes = self.stats.writes - self.flushed_writes;
        if writes > 0 {
            let many = writes > MAX_UNCACHED_WRITES.into();
            self.uncached_writes = if many { MAX_UNCACHED_WRITES } else { 0 };
            self.flushed_writes = self.stats.writes;
        }
    }

    pub(super) fn note_wait(&mut self) {
        self.last_wait = self.note_use(Use::Ordinary, Neighbours::HOST);
    }

    pub(super) fn pending(&self) -> &Batch {
        &self.batch
    }

    pub(super) fn seal(&mut self, serial: Serial, batch: &mut Batch) {
        batch.append(&mut self.batch);
        batch.bystanders |= self.shares.engine();
        (self.sealed, self.highest_sealed) = (serial, serial);
    }
}

pub(super) struct BufferState {
    /// The buffer's size, until its region is handed back.
    size: Option<u64>,
    destroyed: bool,
    /// A pending write counts as a use at the next serial.
    last_use: LastUse,
    /// The host if it can reach the memory, and the engine while the buffer is shared.
    neighbours: Neighbours,
    unzeroed: Unzeroed,
    mapping: Option<Box<Mapping>>,
    /// Live [`SharedBuffer`](crate::SharedBuffer) guards.
    shares: Shares,
    /// `record_raw` closures and unsent uploads, which need its memory even if it is destroyed.
    keepers: usize,
    /// Each job, with the bytes that it may touch.
    jobs: Vec<(Footprint, HostJob)>,
}

impl BufferState {
    #[inline(always)]
    pub(super) fn new(
        size: u64,
        neighbours: Neighbours,
        unzeroed: Extent,
        ledger: &mut Ledger,
    ) -> Self {
        ledger.live_buffers += 1;
        ledger.live_bytes += size;
        ledger.stats.buffers_created += 1;
        Self {
            size: Some(size),
            destroyed: false,
            last_use: LastUse::default(),
            neighbours,
            unzeroed: Unzeroed::new(unzeroed),
            mapping: None,
            shares: Shares::default(),
            keepers: 0,
            jobs: Vec::new(),
        }
    }
}

/// One buffer of a locked lane.
pub(crate) struct BufferEntry<'a> {
    state: &'a mut BufferState,
    ledger: &'a mut Ledger,
}

impl<'a> BufferEntry<'a> {
    #[inline(always)]
    pub(super) fn new(state: &'a mut BufferState, ledger: &'a mut Ledger) -> Self {
        Self { state, ledger }
    }

    /// Makes the next submit a use of the buffer, and returns that submit's serial.
    #[inline(always)]
    pub(crate) fn note_use(&mut self, how: Use) -> Serial {
        self.state.last_use.serial = self.ledger.note_use(how, self.state.neighbours);
        self.state.last_use.serial
    }

    /// Notes a use that has been submitted elsewhere, and that is ordered by semaphores.
    pub(crate) fn note_use_elsewhere(&mut self, until: &LastUse) {
        self.state.last_use.extend(until);
    }

    #[inline]
    pub(crate) fn status(&self) -> Status {
        let mapping = self.state.mapping.as_ref().filter(|_| !self.state.destroyed);
        Status {
            destroyed: self.state.destroyed,
            map_state: mapping.map_or(MapState::Unmapped, |mapping| mapping.state()),
        }
    }

    /// The buffer is not destroyed, and has no mapping and no job.
    #[inline(always)]
    pub(crate) fn is_ordinary(&self) -> bool {
        !self.state.destroyed && self.state.mapping.is_none() && self.state.jobs.is_empty()
    }

    pub(crate) fn is_shared(&self) -> bool {
        !self.state.shares.is_empty()
    }

    /// When no queue uses the buffer any more, leaving aside a live guard.
    #[inline]
    pub(crate) fn busy_until(&self) -> LastUse {
        let LastUse { serial, milestones } = &self.state.last_use;
        let milestones = if milestones.is_empty() { Vec::new() } else { milestones.clone() };
        LastUse { serial: self.ledger.last_wait.max(*serial), milestones }
    }

    /// The last submit of the main queue that may use `bytes`. A shared buffer has writes pending in most
    /// frames, so there the next submit counts only if it changes those very bytes.
    pub(crate) fn last_use_of(&self, bytes: &Footprint) -> Serial {
        let (ledger, last) = (&*self.ledger, self.state.last_use.serial);
        let spared = self.is_shared()
            && last > ledger.highest_sealed
            && !ledger.batch.extents().any(|pending| bytes.overlaps(pending));
        if spared { ledger.highest_sealed } else { last }.max(ledger.last_wait)
    }

    /// Whether the GPU is done with the buffer, given that it has finished `reached`.
    #[inline(always)]
    pub(crate) fn is_idle(&self, reached: Serial) -> bool {
        self.state.last_use.has_passed(reached)
            && self.ledger.last_wait <= reached
            && !self.is_shared()
    }

    #[inline]
    pub(crate) fn stats(&mut self) -> &mut Stats {
        &mut self.ledger.stats
    }

    /// Counts a write, or one chunk of it.
    #[inline(always)]
    pub(crate) fn count_write(&mut self, bytes: u64, is_last_chunk: bool) {
        self.ledger.stats.writes += u64::from(is_last_chunk);
        self.ledger.stats.bytes_written += bytes;
    }

    /// How many records the lane has pending.
    #[inline]
    pub(crate) fn pending_records(&self) -> usize {
        self.ledger.batch.len()
    }

    /// Counts one more short write to uncached memory, unless the lane has had its share.
    #[inline]
    pub(crate) fn allow_uncached_write(&mut self) -> bool {
        let allowed = self.ledger.uncached_writes < MAX_UNCACHED_WRITES;
        self.ledger.uncached_writes += u32::from(allowed);
        allowed
    }

    /// Adds a write from host memory to the next submit, and returns that submit's serial. The
    /// destination has been given to [`zero_for`](Self::zero_for).
    #[inline(always)]
    pub(crate) fn stage(&mut self, write: Transfer) -> Serial {
        self.ledger.stats.bytes_staged += write.destination.len();
        write.append_to(&mut self.ledger.batch.writes);
        self.note_use(Use::Ordinary)
    }

    /// As [`stage`](Self::stage) for each of `writes`, which it empties. `bytes` is their total length.
    pub(crate) fn stage_all(&mut self, writes: &mut Vec<Transfer>, bytes: u64) -> Serial {
        self.ledger.stats.bytes_staged += bytes;
        self.ledger.batch.take_writes(writes);
        self.note_use(Use::Ordinary)
    }

    pub(crate) fn has_gaps(&self) -> bool {
        !self.state.unzeroed.is_empty()
    }

    /// Has the next submit zero whatever `access` to `extent` could otherwise expose. `spared` gets
    /// the gaps that are left alone because the access overwrites them.
    pub(crate) fn zero_for(&mut self, access: Access, extent: Extent, spared: impl FnMut(Extent)) {
        for gap in self.take_gaps(access, extent, spared) {
            self.ledger.batch.zeros.push(gap);
            self.note_use(Use::Ordinary);
        }
    }

    /// Has the next submit zero a gap that was spared for a write that has not happened.
    pub(crate) fn zero_after_all(&mut self, gap: Extent) {
        self.ledger.stats.bytes_zeroed += gap.len();
        self.ledger.batch.zeros.push(gap);
        self.note_use(Use::Ordinary);
    }

    /// As [`zero_for`](Self::zero_for), but the caller must zero the result itself.
    #[must_use]
    pub(crate) fn take_gaps(
        &mut self,
        access: Access,
        extent: Extent,
        mut spared: impl FnMut(Extent),
    ) -> Vec<Extent> {
        let mut gaps = Vec::new();
        let mut zero = |gap: Extent| {
            self.ledger.stats.bytes_zeroed += gap.len();
            gaps.push(gap);
        };
        match access {
            Access::Read => self.state.unzeroed.read(extent, &mut zero),
            Access::Overwrite => self.state.unzeroed.overwrite(extent, &mut zero, &mut spared),
        }
        gaps
    }

    /// As [`zero_for`](Self::zero_for) an overwrite of whole words, in the usual case that nothing
    /// needs zeroing. Otherwise it returns `false`, and changes nothing.
    #[inline(always)]
    pub(crate) fn overwrite_for_free(&mut self, words: Extent) -> bool {
        self.state.unzeroed.overwrite_for_free(words)
    }

    pub(crate) fn mapping(&mut self) -> &mut Option<Box<Mapping>> {
        &mut self.state.mapping
    }

    /// The GPU has finished `reached`. A buffer that was idle by then needs no barrier.
    pub(crate) fn begin_share(&mut self, engine: Neighbours, reached: Serial) {
        let was_idle = self.is_idle(reached);
        self.state.shares.add(engine);
        self.ledger.shares.add(engine);
        self.state.neighbours |= engine;
        if !was_idle {
            self.note_use(Use::Ordinary);
        }
    }

    /// The engine's work is over at `until`, or else with the next submit.
    pub(crate) fn end_share(&mut self, engine: Neighbours, until: Option<&LastUse>) -> Released {
        match until {
            Some(until) => self.note_use_elsewhere(until),
            None => _ = self.note_use(Use::Ordinary),
        }
        self.state.shares.remove(engine);
        self.ledger.shares.remove(engine);
        self.state.neighbours = self.state.neighbours.only_host() | self.state.shares.engine();
        self.release()
    }

    /// Has the next submit wait for whatever has a claim on `extent`, before the engine's later work.
    pub(crate) fn hand_over(&mut self, extent: Extent) {
        self.ledger.batch.handed_over.push(extent);
        self.note_use(Use::Ordinary);
    }

    /// Keeps the memory and the Vulkan handle valid until [`let_go`](Self::let_go).
    pub(crate) fn keep(&mut self) {
        self.state.keepers += 1;
    }

    pub(crate) fn let_go(&mut self) -> Released {
        self.state.keepers -= 1;
        self.release()
    }

    /// Keeps the memory alive, and every other user away from `bytes`, until [`end_job`](Self::end_job).
    pub(crate) fn begin_job(&mut self, bytes: Footprint, task: Task) -> HostJob {
        let job = HostJob { task, ended: Arc::default() };
        self.state.jobs.push((bytes, job.clone()));
        job
    }

    pub(crate) fn end_job(&mut self, job: HostJob) -> Released {
        self.state.jobs.retain(|(_, other)| !Arc::ptr_eq(&other.ended, &job.ended));
        let _ = job.ended.set(());
        self.release()
    }

    pub(crate) fn has_jobs(&self) -> bool {
        !self.state.jobs.is_empty()
    }

    /// A job that must end before `extent` is used.
    pub(crate) fn job_on(&self, extent: Extent) -> Option<HostJob> {
        self.state.jobs.iter().find(|(bytes, _)| bytes.overlaps(extent)).map(|(_, job)| job.clone())
    }

    #[inline]
    pub(crate) fn destroy(&mut self) -> Released {
        self.state.destroyed = true;
        let request = self.state.mapping.as_ref().and_then(|mapping| mapping.cancel());
        Released { request, ..self.release() }
    }

    /// Lets go of the mapping and the memory of a destroyed buffer, unless they are still in use.
    #[inline]
    pub(crate) fn release(&mut self) -> Released {
        let state = &mut *self.state;
        if !state.destroyed || !state.jobs.is_empty() {
            return Released::default();
        }
        let mapping = state.mapping.take_if(|mapping| !mapping.has_views());
        let unused = state.mapping.is_none() && state.shares.is_empty() && state.keepers == 0;
        let region = state.size.take_if(|_| unused).map(|size| {
            self.ledger.live_buffers -= 1;
            self.ledger.live_bytes -= size;
            self.busy_until()
        });
        Released { request: None, mapping, region }
    }
}
