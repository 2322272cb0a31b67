//! One submit, as a chain of types: [`Turn`] → [`Sealed`] → sent.
//!
//! If a link is dropped before Vulkan has accepted the submit, by an error or a panic, the submit is
//! undone. The sealed writes stay here, and go first next time under the same serial. So the buffers'
//! last uses stay correct, and no timeline value is spent.

use std::sync::MutexGuard;

use smallvec::SmallVec;

use super::Queue;
use super::claims::Waits;
use crate::error::{ErrorKind, LostReason, Outcome, Reason};
use crate::plan::{Batch, CommandsOf, Extent, Neighbours, Planner, Segment, Serial};
use crate::stats::Stats;
use crate::vulkan::{Batches, CommandBuffers, Encoder, Lease, Live, Semaphores, Signals};

pub(super) struct Submitter {
    /// `None` after teardown.
    encoder: Option<Encoder>,
    planner: Planner,
    /// Sealed, and not yet accepted by Vulkan.
    batch: Batch,
    /// Staging memory of `batch` that the host has written and not yet flushed.
    unflushed: Vec<Lease>,
}

impl Submitter {
    pub(super) fn new(encoder: Encoder, planner: Planner) -> Self {
        let (batch, unflushed) = Default::default();
        Self { encoder: Some(encoder), planner, batch, unflushed }
    }

    pub(super) fn trim(&mut self) {
        self.planner.trim();
        if self.batch.is_empty() {
            self.batch = Batch::default();
        }
    }

    pub(super) fn take_encoder(&mut self) -> Option<Encoder> {
        self.encoder.take()
    }
}

/// The submit lock, held.
pub(crate) struct Turn<'a> {
    queue: &'a Queue,
    submitter: MutexGuard<'a, Submitter>,
}

impl<'a> Turn<'a> {
    pub(super) fn new(queue: &'a Queue, submitter: MutexGuard<'a, Submitter>) -> Self {
        Self { queue, submitter }
    }

    /// What an earlier submit sealed and could not send.
    pub(crate) fn unsent(&self) -> &Batch {
        &self.submitter.batch
    }

    /// Takes the next serial, for a plan of so many records and commands. If the submit is undone, `undo`
    /// runs under the submit lock, and is told how many bytes must be zeroed after all.
    pub(crate) fn seal(mut self, items: usize, undo: &'a dyn Fn(u64)) -> Outcome<Sealed<'a>> {
        let (progress, planner) = (&self.queue.progress, &mut self.submitter.planner);
        planner
            .begin(items)
            .map_err(|_| Reason::HostExhausted { what: "a plan for the commands" })?;
        if progress.reusable() == progress.submitted() {
            planner.queue_is_idle();
        }
        let (serial, (spared, waited, waits)) = (progress.submitted().next(), Default::default());
        Ok(Sealed { turn: self, serial, spared, waited, waits, undo })
    }
}

/// A submit that has its serial.
pub(crate) struct Sealed<'a> {
    turn: Turn<'a>,
    serial: Serial,
    /// Gaps that are left unzeroed because one of the submit's commands overwrites them.
    spared: Vec<Extent>,
    /// The claims that the segments so far wait for, and all that each segment waits for.
    waited: Waits,
    waits: SmallVec<[Semaphores; 2]>,
    undo: &'a dyn Fn(u64),
}

impl Sealed<'_> {
    pub(crate) fn serial(&self) -> Serial {
        self.serial
    }

    /// Adds pending work to the batch. `take` returns the staging memory that its writes come from.
    pub(crate) fn add_pending<L: Iterator<Item = Lease>>(
        &mut self,
        take: impl FnOnce(&mut Batch) -> L,
    ) {
        let Submitter { batch, unflushed, .. } = &mut *self.turn.submitter;
        for mut lease in take(batch) {
            lease.use_until(self.serial);
            unflushed.push(lease);
        }
    }

    pub(crate) fn spare(&mut self, gap: Extent) {
        self.spared.push(gap);
    }

    /// Plans the next segment, which has the batch too if it is the first. Its `lists` use `touched` and
    /// their writes' destinations. It starts after `waits`, and after the claims on those bytes.
    pub(crate) fn plan<'c>(
        &mut self,
        lists: impl Iterator<Item = CommandsOf<'c>> + Clone,
        touched: impl Iterator<Item = Extent>,
        (mut neighbours, bystanders): (Neighbours, Neighbours),
        mut waits: Semaphores,
    ) {
        let (Submitter { planner, batch, .. }, claims) =
            (&mut *self.turn.submitter, &self.turn.queue.claims);
        let (batch, earlier) =
            (Some(&*batch).filter(|_| self.waits.is_empty()), self.waited.clone());
        if let Some(batch) = batch {
            neighbours |= batch.neighbours;
            claims.add_waits(batch.extents(), batch.writes(), &mut self.waited);
        }
        let writes = lists.clone().flat_map(|(_, records)| records.all());
        claims.add_waits(touched, writes, &mut self.waited);
        waits.extend(self.waited.beyond(&earlier));
        self.waits.push(waits);
        let may_bind = &|extent| claims.bind(extent, self.serial, &self.waited);
        // An iterator's items keep their lifetime. Taking each apart lets it shorten to that of `may_bind`.
        let lists = lists.map(|list| (list.0, list.1));
        planner.add(Segment { batch, lists, neighbours, bystanders, may_bind });
    }

    /// Encodes the plan, calls `vkQueueSubmit` with `engines[i]` after segment `i`, and returns what that
    /// cost. `table` is for the dispatches' entries. `in_use` runs if the GPU may have got the commands, and
    /// is told whether it is sure to have.
    ///
    /// # Safety
    ///
    /// The memory that the batch and the commands name stays alive until the serial has finished. The engine's
    /// batches, the semaphores and the fence are valid for a submit on this queue.
    pub(crate) unsafe fn send(
        mut self,
        table: Option<Lease>,
        (engines, signals): (&[Batches<'_>], &Signals),
        live: Live<'_>,
        in_use: impl FnOnce(bool),
    ) -> Outcome<Stats> {
        let Submitter { encoder, planner, unflushed, .. } = &mut *self.turn.submitter;
        let encoder =
            encoder.as_ref().ok_or(Reason::DeviceLost { reason: LostReason::Destroyed })?;
        unflushed.iter_mut().try_for_each(|lease| lease.bytes(lease.extent(), live).flush())?;
        unflushed.clear();
        // SAFETY: the plan is this queue's, and the rest is the contract above.
        let encoded = unsafe { encoder.encode(planner.plan(), table, live) }?;
        let (Queue { raw, progress, .. }, serial) = (self.turn.queue, self.serial);
        let stats = Stats { submits: 1, ..encoded.stats() };
        let ended = |result: &Outcome, encoded: &mut CommandBuffers| {
            if !result.as_ref().is_err_and(|reason| reason.kind() != ErrorKind::DeviceLost) {
                encoded.use_until(serial);
                in_use(result.is_ok());
            }
            if result.is_ok() {
                progress.set_submitted(serial, encoded.receipt());
            }
        };
        let signals = (signals, (progress.timeline().semaphore(), serial.value()));
        // SAFETY: the serial is the next one, since the submit lock is held.
        unsafe { raw.submit((encoded, &self.waits), engines, signals, live, ended) }
            .inspect_err(|reason| live.gpu().latch(reason))?;
        Ok(stats)
    }
}

impl Drop for Sealed<'_> {
    fn drop(&mut self) {
        let submitter = &mut *self.turn.submitter;
        if self.turn.queue.progress.submitted() == self.serial {
            return submitter.batch.clear();
        }
        submitter.planner.plan_was_dropped();
        submitter.batch.zeros.extend(&self.spared);
        (self.undo)(self.spared.iter().map(|gap| gap.len()).sum());
    }
}
