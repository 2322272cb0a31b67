//! One buffer's state, and every change that can be made to it.
//!
//! [`BufferEntry::mark_use`] ties a buffer to the next submit, and says who needs a barrier against that.
//! [`BufferEntry::commit`] gives a list of writes its place in the queue's order.

use std::sync::Arc;

use super::jobs::Jobs;
use super::ledger::Ledger;
use super::shares::Shares;
use super::{Job, MapRequest, Mapping, Task};
use crate::engine::write_list::WriteList;
use crate::plan::{Extent, Footprint, Neighbours, Serial, Unzeroed};
use crate::stats::Stats;
use crate::validate::{MapState, Status};
use crate::vulkan::{LastUse, Lease, Live};

/// After this many writes of one list, whatever is still uninitialised is zeroed, so that the lane's lock is
/// not held for each.
const MAX_CHECKED_WRITES: usize = 1024;
const EVERYTHING: Extent = Extent { start: 0, end: !3 };

/// What the next submit does with a buffer. The second implies the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Use {
    /// It reads or writes the buffer, or passes it between vkbuf, the engine and the host.
    Ordinary,
    /// The host then takes the bytes, or a copy of them, for a result.
    ReadBack,
}

/// What is about to happen to some bytes, which decides whether they need zeroing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// Every byte is written before any is read.
    Overwrite,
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

#[derive(Default)]
pub(super) struct BufferState {
    /// While this is one more than the ledger's `seals`, a write needs only its record: the buffer is
    /// available, has no job and nothing to zero, and is already part of the next submit.
    ready: u64,
    /// Likewise, a write needs only its memcpy: the buffer is available and idle in cached memory, and has no job.
    direct: u64,
    /// The buffer's size, until its region is handed back.
    size: Option<u64>,
    destroyed: bool,
    /// A pending write counts as a use at the next serial.
    last_use: LastUse,
    /// What the host may do with the memory.
    host: Neighbours,
    unzeroed: Unzeroed,
    mapping: Option<Box<Mapping>>,
    /// Live [`SharedBuffer`](crate::SharedBuffer) guards.
    shares: Shares,
    /// How many `record_raw` closures and unsent uploads need its memory, even if it is destroyed.
    retainers: usize,
    jobs: Option<Box<Jobs>>,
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

    /// Starts a buffer, of which `unzeroed` holds stale bytes. The slot is new, or its last buffer was
    /// [released simply](Self::release_simply).
    #[inline(always)]
    pub(crate) fn begin(&mut self, size: u64, host: Neighbours, unzeroed: Extent) {
        let Self { state, ledger } = self;
        (state.size, state.host, state.last_use.serial) = (Some(size), host, Serial::default());
        (state.destroyed, state.ready, state.direct) = (false, 0, 0);
        state.unzeroed.start_again(unzeroed);
        ledger.live_buffers += 1;
        ledger.live_bytes += size;
        ledger.stats.buffers_created += 1;
    }

    /// Makes the next submit a use of the buffer, and returns who needs a barrier against that use.
    #[inline(always)]
    pub(crate) fn mark_use(&mut self, how: Use) -> Neighbours {
        (self.state.last_use.serial, self.state.direct) = (self.ledger.sealed.next(), 0);
        let own = match self.is_shared() {
            true => self.state.host.only_host() | self.state.shares.engine(),
            false => self.state.host,
        };
        if how == Use::ReadBack { own | Neighbours::HOST | Neighbours::READER } else { own }
    }

    /// As [`mark_use`](Self::mark_use), for pending work. It returns the next submit's serial.
    #[inline(always)]
    pub(crate) fn note_use(&mut self, how: Use) -> Serial {
        let neighbours = self.mark_use(how);
        self.ledger.batch.neighbours |= neighbours;
        self.state.last_use.serial
    }

    /// Notes a use that has been submitted elsewhere, and that is ordered by semaphores.
    pub(crate) fn note_use_elsewhere(&mut self, until: &LastUse) {
        self.state.last_use.extend(until);
        self.state.direct = 0;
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
        !self.state.destroyed && self.state.mapping.is_none() && self.state.jobs.is_none()
    }

    #[inline(always)]
    pub(crate) fn is_shared(&self) -> bool {
        !self.state.shares.is_empty()
    }

    /// When no queue uses the buffer any more, leaving aside a live guard.
    #[inline]
    pub(crate) fn busy_until(&self) -> LastUse {
        let LastUse { serial, points } = &self.state.last_use;
        let points = if points.is_empty() { Vec::new() } else { points.clone() };
        LastUse { serial: self.ledger.last_wait.max(*serial), points }
    }

    /// The last submit of the main queue that may use `bytes`. A shared buffer has writes pending in most
    /// frames, so there the next submit counts only if it changes those very bytes, or `patience` runs out.
    pub(crate) fn last_use_of(&self, bytes: &Footprint, patience: &mut usize) -> Serial {
        let (ledger, last) = (&*self.ledger, self.state.last_use.serial);
        let spared = self.is_shared()
            && last > ledger.highest_sealed
            && ledger.handed_on <= ledger.highest_sealed
            && !ledger.may_change(|pending| bytes.overlaps(pending), patience);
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

    #[inline]
    pub(crate) fn allow_uncached_write(&mut self) -> bool {
        self.ledger.allow_uncached_write()
    }

    /// Adds a write to the lane's own list, if it needs nothing but room that is at hand.
    #[inline(always)]
    pub(crate) fn push_if_ready(&mut self, destination: Extent, data: &[u8], _: Live<'_>) -> bool {
        // SAFETY: the device is live, and the caller has made the destination from the data's length.
        self.state.ready > self.ledger.seals
            && unsafe { self.ledger.list.push_short(destination, data) }
    }

    /// Whether [`allow_direct`](Self::allow_direct) still holds.
    #[inline(always)]
    pub(crate) fn is_direct(&self) -> bool {
        self.state.direct > self.ledger.seals
    }

    /// Notes that the host may write the buffer, which is ordinary and idle, until anything else is done with it.
    pub(crate) fn allow_direct(&mut self) {
        self.state.direct = self.ledger.seals + 1;
    }

    /// The lane's own list, and the staging that it has taken since the last submit and used before that.
    /// Call [`prepare_write`](Self::prepare_write) for each write that is added.
    #[inline]
    pub(crate) fn list(&mut self) -> (&mut WriteList, (u64, u64)) {
        (&mut self.ledger.list, self.ledger.staging)
    }

    pub(crate) fn add_staging(&mut self, lease: Lease, live: Live<'_>) {
        self.ledger.staging.0 += lease.extent().len();
        self.ledger.list.add_lease(lease, live);
    }

    /// Makes an available buffer part of the next submit, for a write to `destination`.
    #[inline]
    pub(crate) fn prepare_write(&mut self, destination: Extent) {
        self.zero_for(Access::Overwrite, destination, drop);
        self.note_use(Use::Ordinary);
        if self.is_ordinary() && !self.has_gaps() {
            self.state.ready = self.ledger.seals + 1;
        }
    }

    /// Gives the writes of `list`, which are all to this buffer and have been flushed, their place in order.
    /// Its leases are then in use until the next submit.
    pub(crate) fn commit(&mut self, list: &mut WriteList) {
        self.ledger.stats += list.take_stats();
        if !list.records.is_empty() {
            list.records.close();
            self.zero_for_writes(list.destinations(), drop);
            list.belt.keep_until(&LastUse::at(self.note_use(Use::Ordinary)));
            self.ledger.close_list();
            self.ledger.batch.take_writes(&mut list.records);
        }
    }

    /// Commits `list` once the jobs that submit have ended. There is at least one.
    pub(crate) fn line_up(&mut self, list: WriteList) {
        self.overtake_jobs().behind.push(list);
    }

    /// How many lists have lined up.
    pub(crate) fn lined_up(&self) -> usize {
        self.state.jobs.as_ref().map_or(0, |jobs| jobs.behind.len())
    }

    /// Makes the next flush wait for the jobs that submit. There is at least one.
    fn overtake_jobs(&mut self) -> &mut Jobs {
        let (jobs, overtaken) =
            (self.state.jobs.get_or_insert_default(), &mut self.ledger.overtaken);
        for job in jobs.submitting() {
            overtaken.extend(overtaken.iter().all(|known| !known.is(job)).then(|| job.clone()));
        }
        jobs
    }

    #[inline]
    pub(crate) fn has_gaps(&self) -> bool {
        !self.state.unzeroed.is_empty()
    }

    /// Has the next submit zero whatever `access` to `extent` could otherwise expose. `spared` gets
    /// the gaps that are left alone because the access overwrites them.
    #[inline]
    pub(crate) fn zero_for(&mut self, access: Access, extent: Extent, spared: impl FnMut(Extent)) {
        if self.has_gaps() {
            for gap in self.take_gaps(access, extent, spared) {
                self.ledger.batch.zeros.push(gap);
                self.note_use(Use::Ordinary);
            }
        }
    }

    /// As [`zero_for`](Self::zero_for), for any number of overwrites and in bounded time.
    pub(crate) fn zero_for_writes(
        &mut self,
        writes: impl Iterator<Item = Extent>,
        mut spared: impl FnMut(Extent),
    ) {
        for (index, destination) in writes.enumerate() {
            match index {
                _ if !self.has_gaps() => break,
                MAX_CHECKED_WRITES => self.zero_for(Access::Read, EVERYTHING, drop),
                _ => self.zero_for(Access::Overwrite, destination, &mut spared),
            }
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
        (self.state.ready, self.state.direct) = (0, 0);
        &mut self.state.mapping
    }

    /// Adds a guard on the buffer at `region`. The GPU has finished `reached`, and a buffer that was idle by
    /// then needs no barrier.
    pub(crate) fn begin_share(&mut self, engine: Neighbours, region: Extent, reached: Serial) {
        let (was_idle, is_first) = (self.is_idle(reached), !self.is_shared());
        self.state.direct = 0;
        self.state.shares.add(engine);
        self.ledger.shares.add(engine);
        if is_first && self.state.jobs.as_ref().is_some_and(|jobs| jobs.submitting().count() > 0) {
            self.overtake_jobs().shared_meanwhile = true;
        }
        if !was_idle {
            self.ledger.batch.handed_over.extend(is_first.then_some(region));
            self.note_use(Use::Ordinary);
        }
    }

    /// The engine's work is over at `until`, or else with the next submit.
    pub(crate) fn end_share(&mut self, engine: Neighbours, until: Option<&LastUse>) -> Released {
        self.state.shares.remove(engine);
        self.ledger.shares.remove(engine);
        match until {
            Some(until) => self.note_use_elsewhere(until),
            None => {
                self.note_use(Use::Ordinary);
                self.ledger.batch.neighbours |= engine;
            }
        }
        self.release()
    }

    /// The next submit copies the buffer from the address `from` to `to`. It returns when the old bytes are free.
    pub(crate) fn note_move(&mut self, from: u64, to: u64) -> LastUse {
        self.state.unzeroed.follow(from, to);
        self.note_use(Use::Ordinary);
        self.busy_until()
    }

    /// Keeps the memory and the Vulkan handle valid until [`let_go`](Self::let_go).
    pub(crate) fn retain(&mut self) {
        self.state.retainers += 1;
    }

    pub(crate) fn let_go(&mut self) -> Released {
        self.state.retainers -= 1;
        self.release()
    }

    /// Keeps the memory alive, and every other user away from `bytes`, until [`end_job`](Self::end_job).
    pub(crate) fn begin_job(&mut self, bytes: Footprint, task: Task) -> Job {
        (self.state.ready, self.state.direct) = (0, 0);
        self.state.jobs.get_or_insert_default().begin(bytes, task)
    }

    /// Ends a job on the buffer at `region`, and lets what has lined up behind it follow.
    pub(crate) fn end_job(&mut self, job: &Job, region: Extent) -> Released {
        let Some(mut jobs) = self.state.jobs.take() else { return Released::default() };
        jobs.end(job);
        self.ledger.overtaken.retain(|other| !other.is(job));
        if jobs.submitting().next().is_none() {
            jobs.behind.drain(..).for_each(|mut list| self.commit(&mut list));
            if std::mem::take(&mut jobs.shared_meanwhile) {
                self.ledger.batch.handed_over.push(region);
                self.note_use(Use::Ordinary);
            }
        }
        self.state.jobs = Some(jobs).filter(|jobs| !jobs.is_empty());
        self.release()
    }

    #[inline]
    pub(crate) fn has_jobs(&self) -> bool {
        self.state.jobs.is_some()
    }

    /// A job that comes before any use of `extents`.
    #[inline]
    pub(crate) fn job_on(&self, extents: impl Iterator<Item = Extent> + Clone) -> Option<Job> {
        self.state.jobs.as_ref()?.on(extents).cloned()
    }

    #[inline]
    pub(crate) fn destroy(&mut self) -> Released {
        (self.state.destroyed, self.state.ready, self.state.direct) = (true, 0, 0);
        let request = self.state.mapping.as_ref().and_then(|mapping| mapping.cancel());
        Released { request, ..self.release() }
    }

    /// The usual end of a buffer that has no handle left: it is ordinary, and only the main queue has used it. Its
    /// region is free after the result. It declines any other buffer.
    #[inline(always)]
    pub(crate) fn release_simply(&mut self) -> Option<Serial> {
        let is_usual =
            self.is_ordinary() && !self.is_shared() && self.state.last_use.points.is_empty();
        let size = self.state.size.take_if(|_| is_usual)?;
        self.ledger.live_buffers -= 1;
        self.ledger.live_bytes -= size;
        Some(self.ledger.last_wait.max(self.state.last_use.serial))
    }

    /// Lets go of the mapping and the memory of a destroyed buffer, unless they are still in use.
    #[inline]
    pub(crate) fn release(&mut self) -> Released {
        let state = &mut *self.state;
        if !state.destroyed || state.jobs.is_some() {
            return Released::default();
        }
        let mapping = state.mapping.take_if(|mapping| !mapping.has_views());
        let unused = state.mapping.is_none() && state.shares.is_empty() && state.retainers == 0;
        let region = state.size.take_if(|_| unused).map(|size| {
            self.ledger.live_buffers -= 1;
            self.ledger.live_bytes -= size;
            self.busy_until()
        });
        Released { request: None, mapping, region }
    }
}
