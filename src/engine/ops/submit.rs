//! A submit: lock every lane, validate, seal what is pending under the next serial, unlock, and
//! only then plan, encode and call Vulkan. Writes on other threads wait for the first part alone.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::commands::blame;
use super::{Commands, LaneExtra, Notice};
use crate::engine::buffers::{HostJob, LANES, LaneGuard};
use crate::engine::queue::{Sealed, Turn};
use crate::engine::{Engine, Route};
use crate::error::{Outcome, Reason, Refusal};
use crate::plan::{Home, Serial};
use crate::validate;
use crate::vulkan::{Batches, Lease, Placement, Signals};

const TABLE: &str = "vkbuf table";

type Lanes<'a> = [LaneGuard<'a, LaneExtra>; LANES];

/// What to submit after the pending writes, and when to call Vulkan at all.
pub(crate) struct Work<'a> {
    commands: &'a mut [Commands],
    signals: Option<&'a Signals>,
    engines: Batches<'a>,
    purpose: Purpose,
    /// Memory that an earlier attempt lacked.
    table: Option<Lease>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// To send the pending writes and the commands, if there are any.
    Send,
    /// The same, and to cover the engine's earlier work on shared buffers.
    Flush,
    /// To wait for semaphores, before all later maps and frees.
    Wait,
    /// To make sure that this serial has been submitted.
    Reach(Serial),
}

impl<'a> Work<'a> {
    pub(crate) fn new(commands: &'a mut [Commands], signals: Option<&'a Signals>) -> Self {
        Self {
            commands,
            signals,
            engines: Batches::Original(&[]),
            purpose: Purpose::Flush,
            table: None,
        }
    }

    pub(crate) fn flush() -> Self {
        Self::new(&mut [], None)
    }

    /// The engine's own batches. `signals` has their fence.
    pub(crate) fn around(engines: Batches<'a>, signals: &'a Signals) -> Self {
        Self { engines, ..Self::new(&mut [], Some(signals)) }
    }

    pub(crate) fn wait_for(signals: &'a Signals) -> Self {
        Self { purpose: Purpose::Wait, ..Self::new(&mut [], Some(signals)) }
    }

    pub(super) fn of(commands: &'a mut [Commands]) -> Self {
        Self { purpose: Purpose::Send, ..Self::new(commands, None) }
    }

    pub(super) fn pending_writes() -> Self {
        Self::of(&mut [])
    }

    pub(super) fn through(serial: Serial) -> Self {
        Self { purpose: Purpose::Reach(serial), ..Self::flush() }
    }

    fn is_needed(&self, turn: &Turn<'_>, lanes: &Lanes<'_>, submitted: Serial) -> bool {
        let pending = |lane: &LaneGuard<'_, LaneExtra>| {
            lane.has_pending_work() || self.purpose == Purpose::Flush && lane.has_shared_buffers()
        };
        match self.purpose {
            Purpose::Reach(serial) => serial > submitted,
            _ if !self.commands.is_empty() || self.signals.is_some() => true,
            _ => !turn.unsent().is_empty() || lanes.iter().any(pending),
        }
    }
}

/// How one attempt at a submit has ended, short of an error.
enum Attempt {
    Done(Serial),
    /// Nothing has changed, since another thread is copying bytes that the commands use.
    After(HostJob),
    /// It has been undone, since a table of this size must be allocated, which takes too long for a lock.
    NeedsTable(u64),
}

impl Engine {
    /// Submits for a user, and completes the pending results whose time has come.
    pub(crate) fn submit_and_notify(self: &Arc<Self>, work: Work<'_>) -> Result<Notice, Refusal> {
        let serial = self.submit(work)?;
        self.pace.lock().note_submitter(serial);
        self.notify();
        Ok(Notice::of_submit(self, Route::Main, serial))
    }

    /// Returns the last serial submitted. Must run under no lock.
    pub(in crate::engine) fn submit(&self, mut work: Work<'_>) -> Result<Serial, Refusal> {
        let mut allocations_left = 2;
        loop {
            let submitted = self.queue.progress().submitted();
            if matches!(work.purpose, Purpose::Reach(serial) if serial <= submitted) {
                return Ok(submitted);
            }
            self.prepare(&mut work, submitted)?;
            match self.attempt(&mut work, allocations_left > 0)? {
                Attempt::After(job) => job.wait(),
                Attempt::NeedsTable(size) => {
                    allocations_left -= 1;
                    let placement = Placement::Shared { label: Some(TABLE) };
                    work.table = self.store.lease(size, Home::Mappable, placement).ok();
                }
                // A serial that was handed out during a refused submit is two submits ahead.
                Attempt::Done(_) if matches!(work.purpose, Purpose::Reach(_)) => {}
                Attempt::Done(serial) => {
                    let reads = work.commands.iter().flat_map(|commands| &commands.reads);
                    reads.for_each(|read| self.queue.progress().assign(&read.ticket, serial));
                    return Ok(serial);
                }
            }
        }
    }

    /// Makes sure that `serial` has been submitted. Unlike [`submit`](Self::submit) it waits for no GPU
    /// work and frees nothing, so the caller may have jobs that other threads wait for.
    pub(super) fn submit_at_once(&self, serial: Serial) -> Outcome {
        while self.queue.progress().submitted() < serial {
            self.gpu.milestones.refresh(&self.gpu)?;
            self.attempt(&mut Work::through(serial), false)?;
        }
        Ok(())
    }

    /// The part that may wait, and so holds no lock.
    fn prepare(&self, work: &mut Work<'_>, submitted: Serial) -> Outcome {
        self.gpu.check()?;
        self.check_queues_unlocked()?;
        // Once a flush has finished, the engine may destroy the semaphores that were reached before it.
        self.gpu.milestones.refresh(&self.gpu)?;
        self.limit_in_flight(submitted)?;
        work.commands.iter_mut().try_for_each(Commands::upload)
    }

    /// Without `may_allocate`, copy regions stand in for dispatches whose table is not at hand.
    fn attempt(&self, work: &mut Work<'_>, may_allocate: bool) -> Result<Attempt, Refusal> {
        let progress = self.queue.progress();
        let undo = |bytes_zeroed| {
            self.stats.lock().bytes_zeroed += bytes_zeroed;
            self.lanes.each().for_each(|mut lane| lane.unseal(progress.submitted()));
        };
        let turn = self.queue.turn();
        self.gpu.check()?;
        let (pin, submitted) = (self.gpu.pin()?, progress.submitted());
        let mut lanes = self.lanes.lock_all();
        lanes.iter_mut().for_each(|lane| lane.renew_uncached_writes());
        if !work.is_needed(&turn, &lanes, submitted) {
            return Ok(Attempt::Done(submitted));
        }
        if let Some(job) = check_buffers(work.commands, &mut lanes)? {
            return Ok(Attempt::After(job));
        }
        let mut sealed = turn.seal(&undo);
        self.seal(lanes, work, &mut sealed);

        let (serial, writes) = (sealed.serial(), sealed.batch().writes.len());
        work.commands.iter_mut().for_each(|commands| commands.use_until(serial));
        let mut signals = work.signals.cloned().unwrap_or_default();
        let touches = work.commands.iter().flat_map(|commands| &commands.touches);
        let extents = sealed.batch().extents().chain(touches.map(|touch| touch.extent));
        signals.waits.extend(self.queue.claims().waits(extents));
        let _span = tracing::debug_span!("submit", serial = serial.value(), writes).entered();
        let mut missing_table = None;
        let allocated = work.table.take();
        let at_hand = |size| match allocated.filter(|lease| lease.extent().len() >= size) {
            None => self.store.lease_at_hand(size, TABLE),
            lease => Ok(lease),
        };
        let table = |size| match at_hand(size) {
            Ok(None) if may_allocate => {
                missing_table = Some(size);
                Err(Reason::HostExhausted { what: TABLE })
            }
            Err(reason) if reason.is_out_of_memory() => Ok(None),
            lease => lease,
        };
        let lists = work.commands.iter().map(Commands::for_planner);
        // SAFETY: sealing has marked every buffer and lease as in use until the serial. The engine
        // has vouched for its batches, semaphores and fence.
        let committed = unsafe {
            (sealed.encode(lists, table, pin.live()))
                .and_then(|encoded| encoded.commit(work.engines, signals, pin.live()))
        };
        if let Some(size) = missing_table {
            return Ok(Attempt::NeedsTable(size));
        }
        let mut cost = committed?;
        work.commands.iter().for_each(|commands| cost += commands.stats);
        *self.stats.lock() += cost;
        Ok(Attempt::Done(serial))
    }

    /// Marks the buffers busy, decides zeroing, takes the lanes' writes, and unlocks the lanes.
    fn seal(&self, mut lanes: Lanes<'_>, work: &Work<'_>, sealed: &mut Sealed<'_>) {
        for commands in work.commands.iter() {
            let mut any_gaps = false;
            for (buffer, how) in &commands.buffers {
                let mut entry = lanes[buffer.lane].entry(buffer.slot);
                entry.note_use(*how);
                any_gaps |= entry.has_gaps();
            }
            // A gap is something that no earlier command has touched, so it can be zeroed first.
            for touch in commands.touches.iter().filter(|_| any_gaps) {
                let (buffer, _) = &commands.buffers[touch.buffer];
                let mut entry = lanes[buffer.lane].entry(buffer.slot);
                entry.zero_for(touch.access, touch.extent, |gap| sealed.spare(gap));
            }
        }
        for lane in &mut lanes {
            if work.purpose == Purpose::Wait {
                lane.note_wait();
            }
            lane.seal(sealed.serial(), sealed.batch());
            lane.extra().cursor.drain().for_each(|piece| sealed.add_source(piece));
        }
        self.staging.renew_records();
        self.unflushed_garbage.store(0, Relaxed);
    }
}

/// Checks that the queue may use each buffer of `commands`, and finds a job that must end first.
fn check_buffers(all: &[Commands], lanes: &mut Lanes<'_>) -> Result<Option<HostJob>, Refusal> {
    for commands in all {
        let mut any_jobs = false;
        for (buffer, _) in &commands.buffers {
            let entry = lanes[buffer.lane].entry(buffer.slot);
            if commands.kept.is_empty() {
                validate::available(entry.status()).map_err(blame(buffer))?;
            }
            any_jobs |= entry.has_jobs();
        }
        for touch in commands.touches.iter().filter(|_| any_jobs) {
            let (buffer, _) = &commands.buffers[touch.buffer];
            if let Some(job) = lanes[buffer.lane].entry(buffer.slot).job_on(touch.extent) {
                return Ok(Some(job));
            }
        }
    }
    Ok(None)
}
