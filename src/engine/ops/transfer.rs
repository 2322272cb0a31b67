//! A submit on the transfer queue, and its order against the main queue.
//!
//! The upload waits on the GPU for the main queue's earlier use of its bytes, which is submitted first.
//! It then has a claim on them, which later submits wait for. In between, a job keeps other users of those
//! bytes away. So neither queue ever waits for a value that has not been submitted, and no lock that a
//! frame needs is held while the transfer queue's is.

use std::cell::Cell;
use std::iter;

use super::Commands;
use crate::engine::Engine;
use crate::engine::buffers::{Footprint, HostJob, Task};
use crate::engine::queue::Queue;
use crate::error::Outcome;
use crate::plan::{Extent, Neighbours, Serial};
use crate::vulkan::{Batches, LastUse, Signals};

impl Engine {
    /// Submits `commands` on `transfer`, to run after the main queue's submit `after`, and returns their
    /// serial. If it fails, they may be submitted again. Must run under no lock.
    pub(super) fn submit_transfer(
        &self,
        transfer: &Queue,
        commands: &mut Commands,
        after: Serial,
    ) -> Outcome<Serial> {
        self.gpu.check()?;
        self.check_queues_unlocked()?;
        self.limit_transfers(transfer)?;
        self.outwait_the_engine(commands)?;

        let sent = Cell::new(None);
        let mut handover = Handover { transfer, commands, parts: Vec::new(), sent: &sent };
        let after = handover.begin()?.max(after);
        self.submit_at_once(after)?;
        let mut signals = Signals::default();
        if after > Serial::default() {
            signals.waits.push((self.queue.progress().timeline().semaphore(), after.value()));
        }

        let (undo, turn) = (|_| sent.set(None), transfer.turn());
        self.gpu.check()?;
        let (pin, mut sealed) = (self.gpu.pin()?, turn.seal(&undo));
        let serial = sealed.serial();
        sent.set(Some(serial));
        handover.commands.use_until(serial);
        // The host may be next to touch the bytes, with a direct write or through a pointer.
        sealed.batch().neighbours |= Neighbours::HOST;
        // SAFETY: the handover keeps the buffers alive and then gives them this serial as a last use, as
        // the uploader does for the sources. The one semaphore is vkbuf's, at a submitted value.
        let cost = unsafe {
            let lists = iter::once(handover.commands.for_planner());
            let encoded = sealed.encode(lists, |_| Ok(None), pin.live())?;
            encoded.commit(Batches::Original(&[]), signals, pin.live())
        }?;
        *self.stats.lock() += cost;
        Ok(serial)
    }

    /// Waits on the host for shares that ended at the engine's semaphores. The engine may destroy one once
    /// the main queue is done with it, so the transfer queue must not wait on it.
    fn outwait_the_engine(&self, commands: &Commands) -> Outcome {
        for (buffer, _) in &commands.buffers {
            let mut milestones = buffer.lock_live()?.entry(buffer.slot).busy_until().milestones;
            milestones.retain(|milestone| {
                let is_ours =
                    self.queues().any(|queue| queue.serial_at(milestone.point()).is_some());
                !is_ours && !milestone.has_passed()
            });
            if !milestones.is_empty() {
                self.wait(&LastUse::after(milestones))?;
            }
        }
        Ok(())
    }
}

/// The bytes of an upload, on their way from the main queue to the transfer queue. Dropping it records
/// the upload as their last use if Vulkan has accepted that, and otherwise gives them back.
struct Handover<'a> {
    transfer: &'a Queue,
    commands: &'a mut Commands,
    parts: Vec<Part>,
    /// The serial of the submit, unless that has been undone.
    sent: &'a Cell<Option<Serial>>,
}

/// One buffer's part in a handover.
struct Part {
    /// An index into `Commands::buffers`.
    buffer: usize,
    job: HostJob,
    /// Gaps that are left unzeroed because the upload overwrites them.
    spared: Vec<Extent>,
}

impl Handover<'_> {
    /// Returns the last serial of the main queue that the upload must follow.
    fn begin(&mut self) -> Outcome<Serial> {
        let Commands { engine, buffers, touches, .. } = &*self.commands;
        // Jobs are begun in order of address, so that two uploaders cannot wait for each other.
        let mut touches = Vec::from_iter(touches);
        touches.sort_by_key(|touch| touch.extent.start);
        let mut after = Serial::default();
        for touches in touches.chunk_by(|a, b| a.buffer == b.buffer) {
            let (index, first) = (touches[0].buffer, touches[0].extent);
            let hull = touches.iter().fold(first, |hull, touch| hull.hull(touch.extent));
            let bytes = Footprint::new(touches.iter().map(|touch| touch.extent));
            let (buffer, mut spared) = (&buffers[index].0, Vec::new());
            let mut lane = buffer.lock_for(hull)?;
            let mut entry = lane.entry(buffer.slot);
            for touch in touches {
                entry.zero_for(touch.access, touch.extent, |gap| spared.push(gap));
            }
            after = after.max(entry.last_use_of(&bytes)).max(engine.queue.claims().announce(hull));
            self.parts.push(Part {
                buffer: index,
                job: entry.begin_job(bytes, Task::Submit),
                spared,
            });
        }
        Ok(after)
    }
}

impl Drop for Handover<'_> {
    fn drop(&mut self) {
        let Commands { engine, buffers, touches, .. } = &*self.commands;
        let claims = engine.queue.claims();
        let until = self.sent.get().map(|serial| LastUse::after(self.transfer.milestone(serial)));
        for milestone in until.iter().flat_map(|until| &until.milestones) {
            claims.add(touches.iter().map(|touch| touch.extent), milestone);
        }
        for Part { buffer, job, spared } in self.parts.drain(..) {
            let (buffer, _) = &buffers[buffer];
            claims.withdraw(buffer.region.extent);
            buffer.change(|entry| {
                match &until {
                    Some(until) => entry.note_use_elsewhere(until),
                    None => spared.iter().for_each(|&gap| entry.zero_after_all(gap)),
                }
                entry.end_job(job)
            });
        }
    }
}
