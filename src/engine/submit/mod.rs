//! A submit, on either queue: take the pending work and the buffers under the next serial, and only then plan,
//! encode and call Vulkan. Writes on other threads wait for the first part alone.

mod handover;
mod notice;
mod pace;
mod seal;

use std::sync::Arc;

pub(crate) use notice::Notice;
pub(super) use pace::{PIECE, Pace};

use super::lanes::Job;
use super::queue::Sealed;
use super::{Commands, Core, Route};
use crate::error::{Outcome, Refusal};
use crate::plan::{Neighbours, Serial};
use crate::vulkan::{Batches, LastUse, Lease, Signals};
use handover::Handover;
use seal::Neighbourhood;

/// What to submit after the pending writes, and when to call Vulkan at all.
pub(crate) struct Work<'a> {
    commands: &'a mut [Box<Commands>],
    /// The engine's batches, and how many of `commands` come before each of them.
    engines: &'a [Batches<'a>],
    cuts: &'a [usize],
    signals: Option<&'a Signals>,
    aim: Aim,
    /// Memory for the dispatches' entries.
    table: Option<Lease>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Aim {
    /// To send the pending writes and the commands, if there are any.
    Send,
    /// The same, after every call that has returned, and to cover the engine's work on shared buffers.
    Flush,
    /// A flush that waits for semaphores, before all later maps and frees.
    Wait,
    /// To make sure that this serial has been submitted.
    Reach(Serial),
    /// To send at most one piece of an upload on the transfer queue, after this submit of the main queue.
    Transfer(Serial),
}

/// How one attempt at a submit has ended, short of an error.
enum Attempt {
    Done(Serial),
    /// Nothing has changed, since another thread has a job that comes first.
    After(Job),
    /// Nothing has changed, since a table of this size must be allocated, which takes too long for a lock.
    NeedsTable(u64),
}

impl<'a> Work<'a> {
    pub(crate) fn new(commands: &'a mut [Box<Commands>], signals: Option<&'a Signals>) -> Self {
        Self { commands, engines: &[], cuts: &[], signals, aim: Aim::Flush, table: None }
    }

    /// Puts `engines[i]` after the first `cuts[i]` commands.
    pub(crate) fn with_batches(self, engines: &'a [Batches<'a>], cuts: &'a [usize]) -> Self {
        Self { engines, cuts, ..self }
    }

    pub(crate) fn flush() -> Self {
        Self::new(&mut [], None)
    }

    pub(crate) fn wait_for(signals: &'a Signals) -> Self {
        Self { aim: Aim::Wait, ..Self::new(&mut [], Some(signals)) }
    }

    pub(super) fn of(commands: &'a mut [Box<Commands>]) -> Self {
        Self { aim: Aim::Send, ..Self::new(commands, None) }
    }

    pub(super) fn pending_writes() -> Self {
        Self::of(&mut [])
    }

    pub(super) fn through(serial: Serial) -> Self {
        Self { aim: Aim::Reach(serial), ..Self::flush() }
    }

    pub(super) fn transfer(commands: &'a mut [Box<Commands>], after: Serial) -> Self {
        Self { aim: Aim::Transfer(after), ..Self::of(commands) }
    }

    /// Submits for a user, and completes the pending results whose time has come.
    pub(crate) fn submit_for_user(self, core: &Arc<Core>) -> Result<Notice, Refusal> {
        let serial =
            core.with_values(|| super::upload::with_stranded(core, || self.submit(core)))?;
        core.pace.lock().note_submitter(serial);
        core.notify();
        Ok(Notice::of_submit(core, Route::Main, serial))
    }

    /// Submits one piece of a long upload, leaving room in the queue for another thread's frames.
    pub(super) fn submit_piece(self, core: &Core) -> Result<Serial, Refusal> {
        pace::yield_to_frames(core)?;
        self.submit(core).inspect(|&serial| core.pace.lock().note_piece(serial))
    }

    /// Returns the last serial submitted on its queue. Must run under no lock.
    pub(super) fn submit(mut self, core: &Core) -> Result<Serial, Refusal> {
        let mut allocations_left = 2;
        loop {
            let submitted = core.queue.progress().submitted();
            if matches!(self.aim, Aim::Reach(serial) if serial <= submitted) {
                return Ok(submitted);
            }
            self.prepare(core)?;
            let attempt = match (self.aim, &core.transfer) {
                (Aim::Transfer(after), Some(transfer)) => {
                    Handover::send(core, transfer, &mut self, after)
                }
                _ => self.attempt(core, allocations_left > 0),
            };
            match attempt? {
                Attempt::After(job) => job.wait(),
                Attempt::NeedsTable(size) => {
                    allocations_left -= 1;
                    self.table = core.store.lease(&core.store.table_wish(size)).ok();
                }
                // A serial that was handed out during a refused submit is two submits ahead.
                Attempt::Done(_) if matches!(self.aim, Aim::Reach(_)) => {}
                Attempt::Done(serial) => {
                    let tickets =
                        self.commands.iter().filter_map(|commands| commands.reads.ticket());
                    tickets.for_each(|ticket| core.queue.progress().assign(ticket, serial));
                    return Ok(serial);
                }
            }
        }
    }

    /// The part that may wait, and so holds no lock.
    fn prepare(&self, core: &Core) -> Outcome {
        core.gpu.check()?;
        core.check_queues_unlocked()?;
        // Once a flush has finished, the engine may destroy the semaphores that were reached before it.
        core.gpu.timelines.refresh(&core.gpu)?;
        let is_transfer = matches!(self.aim, Aim::Transfer(_));
        pace::limit_in_flight(core, if is_transfer { Route::Transfer } else { Route::Main })
    }

    /// Submits on the main queue. Without `may_allocate`, copy regions stand in for dispatches whose table is
    /// not at hand.
    fn attempt(&mut self, core: &Core, may_allocate: bool) -> Result<Attempt, Refusal> {
        let undo = |bytes_zeroed| {
            core.stats.lock().bytes_zeroed += bytes_zeroed;
            core.lanes.each().for_each(|mut lane| lane.unseal(core.queue.progress().submitted()));
        };
        match seal::seal(core, self, may_allocate, &undo)? {
            Ok((sealed, around)) => {
                let until = LastUse::at(sealed.serial());
                Ok(Attempt::Done(self.send(core, sealed, &around, &until)?))
            }
            Err(attempt) => Ok(attempt),
        }
    }

    /// The commands of each segment: before the engine's first batches, between two, and after the last.
    fn segments(&self) -> impl Iterator<Item = &[Box<Commands>]> {
        let starts = [0].into_iter().chain(self.cuts.iter().copied());
        let ends = self.cuts.iter().copied().chain([self.commands.len()]);
        starts.zip(ends).map(|(start, end)| &self.commands[start..end])
    }

    /// Plans what has been sealed, and calls Vulkan. `until` is the end of that submit.
    fn send(
        &mut self,
        core: &Core,
        mut sealed: Sealed<'_>,
        around: &Neighbourhood,
        until: &LastUse,
    ) -> Outcome<Serial> {
        let (serial, no_signals, pin) = (sealed.serial(), Signals::default(), core.gpu.pin()?);
        let _span = tracing::debug_span!("submit", serial = serial.value()).entered();
        let signals = self.signals.unwrap_or(&no_signals);
        let mut waits = signals.waits.iter().chain(&around.waits).copied().collect();
        for (index, segment) in self.segments().enumerate() {
            let lists = segment.iter().map(|commands| commands.for_planner());
            let touched = segment.iter().flat_map(|commands| commands.uses.ranges());
            let neighbours = around.segments.get(index).copied().unwrap_or(Neighbours::default());
            sealed.plan(
                lists,
                touched,
                (neighbours, around.bystanders),
                std::mem::take(&mut waits),
            );
        }
        let in_use = |is_accepted: bool| {
            for commands in self.commands.iter_mut() {
                commands.use_until(serial, until);
                commands.accepted = is_accepted.then_some(serial);
            }
        };
        // SAFETY: sealing has marked every buffer as in use until the serial, and `in_use` does so for the
        // commands' own memory. The engine has vouched for its batches, semaphores and fence.
        let mut cost =
            unsafe { sealed.send(self.table.take(), (self.engines, signals), pin.live(), in_use) }?;
        for commands in self.commands.iter() {
            cost += commands.stats;
            if commands.standing == super::commands::Standing::Unchecked {
                cost += commands.writes.stats();
            }
        }
        *core.stats.lock() += cost;
        Ok(serial)
    }
}
