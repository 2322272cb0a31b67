//! One submit, as a chain of types: [`Turn`] → [`Sealed`] → [`Encoded`] → committed.
//!
//! If a link is dropped before Vulkan has accepted the submit, by an error or a panic, the submit is
//! undone. The sealed writes stay here, and go first next time under the same serial. So the buffers'
//! last uses stay correct, and no timeline value is spent.

use std::sync::MutexGuard;

use super::Queue;
use crate::error::{LostReason, Outcome, Reason};
use crate::plan::{Batch, Command, Extent, Planner, Serial};
use crate::stats::Stats;
use crate::vulkan::{Batches, CommandBuffers, Encoder, Lease, Live, Signals};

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

    /// Takes the next serial. If the submit is undone, `undo` runs under the submit lock, and is told
    /// how many bytes must be zeroed after all.
    pub(crate) fn seal(self, undo: &'a dyn Fn(u64)) -> Sealed<'a> {
        let serial = self.queue.progress.submitted().next();
        Sealed { turn: self, serial, spared: Vec::new(), undo }
    }
}

/// A submit that has its serial.
pub(crate) struct Sealed<'a> {
    turn: Turn<'a>,
    serial: Serial,
    /// Gaps that are left unzeroed because one of the submit's commands overwrites them.
    spared: Vec<Extent>,
    undo: &'a dyn Fn(u64),
}

impl<'a> Sealed<'a> {
    pub(crate) fn serial(&self) -> Serial {
        self.serial
    }

    pub(crate) fn batch(&mut self) -> &mut Batch {
        &mut self.turn.submitter.batch
    }

    /// Takes staging memory that the batch's writes come from.
    pub(crate) fn add_source(&mut self, mut lease: Lease) {
        lease.use_until(self.serial);
        self.turn.submitter.unflushed.push(lease);
    }

    pub(crate) fn spare(&mut self, gap: Extent) {
        self.spared.push(gap);
    }

    /// Plans the batch and then `lists`, each with the address of its encoder's data, and encodes
    /// that. `table` supplies memory for the dispatches' entries, or `None` to do without dispatches.
    ///
    /// # Safety
    ///
    /// The memory that the batch and the commands name stays alive until the serial has finished.
    pub(crate) unsafe fn encode<'c>(
        mut self,
        lists: impl Iterator<Item = (&'c [Command], u64)> + Clone,
        table: impl FnOnce(u64) -> Outcome<Option<Lease>>,
        live: Live<'_>,
    ) -> Outcome<Encoded<'a>> {
        let Submitter { encoder, planner, batch, unflushed } = &mut *self.turn.submitter;
        let encoder =
            encoder.as_ref().ok_or(Reason::DeviceLost { reason: LostReason::Destroyed })?;
        unflushed.iter_mut().try_for_each(|lease| lease.bytes(lease.extent(), live).flush())?;
        unflushed.clear();

        if self.turn.queue.progress.reusable().next() == self.serial {
            planner.queue_is_idle();
        }
        (planner.make_room(lists.clone().map(|(list, _)| list.len()).sum()))
            .map_err(|_| Reason::HostExhausted { what: "a plan for the commands" })?;
        let plan = planner.plan(batch, lists);
        let table = match plan.table_bytes() {
            0 => None,
            bytes => table(bytes)?,
        };
        // SAFETY: the plan is this queue's, and the rest is the contract above.
        let command_buffers = unsafe { encoder.encode(plan, table, live) }?;
        Ok(Encoded { command_buffers, sealed: self })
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

/// A submit that has its command buffers.
pub(crate) struct Encoded<'a> {
    command_buffers: CommandBuffers,
    sealed: Sealed<'a>,
}

impl Encoded<'_> {
    /// Calls `vkQueueSubmit`, and returns what the submit cost.
    ///
    /// # Safety
    ///
    /// The engine's batches, the semaphores and the fence are valid for a submit on this queue.
    pub(crate) unsafe fn commit(
        self,
        engines: Batches<'_>,
        signals: Signals,
        live: Live<'_>,
    ) -> Outcome<Stats> {
        let (Queue { raw, progress, .. }, serial) = (self.sealed.turn.queue, self.sealed.serial);
        let stats = Stats { submits: 1, ..self.command_buffers.stats() };
        let (timeline, accepted) = (progress.timeline(), || progress.set_submitted(serial));
        // SAFETY: the serial is the next one, since the submit lock is held.
        unsafe {
            raw.submit((self.command_buffers, engines), signals, (timeline, serial), live, accepted)
        }
        .inspect_err(|reason| live.gpu().latch(reason))?;
        Ok(stats)
    }
}
