//! Hands the bytes of an upload from the main queue to the transfer queue.
//!
//! The upload waits on the GPU for the main queue's earlier use of its bytes, which is submitted first.
//! It then has a claim on them, which later submits wait for. In between, a job keeps other users of those
//! bytes away. So neither queue ever waits for a value that has not been submitted, and no lock that a
//! frame needs is held while the transfer queue's is.

use std::sync::Arc;

use super::seal::Neighbourhood;
use super::{Attempt, Work};
use crate::engine::lanes::{Job, Task};
use crate::engine::queue::Queue;
use crate::engine::{Buffer, Commands, Core, May};
use crate::error::{Outcome, Refusal};
use crate::plan::{Extent, Footprint, Neighbours, Serial};
use crate::vulkan::LastUse;

/// How many pending records one upload looks through, under their lanes' locks, to spare the main queue a
/// submit.
const PATIENCE: usize = 8192;

/// Dropping it records the upload as its bytes' last use if Vulkan has accepted that, and otherwise gives them
/// back.
pub(super) struct Handover<'a, 'w> {
    core: &'a Core,
    transfer: &'a Queue,
    work: &'a mut Work<'w>,
    bytes: Arc<Footprint>,
    /// For each buffer: its job, and the gaps that are left unzeroed because the upload overwrites them.
    parts: Vec<(Buffer, Job, Vec<Extent>)>,
}

impl<'a, 'w> Handover<'a, 'w> {
    /// Submits the one piece of `work` on `transfer`, to run after the main queue's submit `after`.
    pub(super) fn send(
        core: &'a Core,
        transfer: &'a Queue,
        work: &'a mut Work<'w>,
        after: Serial,
    ) -> Result<Attempt, Refusal> {
        work.commands.iter().try_for_each(|piece| outwait_the_engine(piece))?;
        let bytes =
            Arc::new(Footprint::new(work.commands.iter().flat_map(|it| it.writes.destinations())));
        let after = core.queue.claims().announce(&bytes).max(after);
        let mut handover = Self { core, transfer, work, bytes, parts: Vec::new() };
        let after = handover.begin_jobs()?.max(after);
        // Unlike `Work::submit`, this waits for no GPU work and runs no code of the engine's, since other
        // threads may be waiting for the jobs.
        while core.queue.progress().submitted() < after {
            core.gpu.timelines.refresh(&core.gpu)?;
            Work::through(after).attempt(core, false)?;
        }

        // The host may be next to touch the bytes, with a direct write or through a pointer.
        let mut around = Neighbourhood::default();
        around.segments.push(Neighbours::HOST);
        around.waits.extend(
            (after > Serial::default()).then(|| core.queue.progress().timeline().at(after).raw()),
        );
        let turn = transfer.turn();
        core.gpu.check()?;
        let sealed = turn.seal(0, &|_| {})?;
        let until = LastUse::after([transfer.progress().timeline().at(sealed.serial())]);
        Ok(Attempt::Done(handover.work.send(core, sealed, &around, &until)?))
    }

    /// Returns the last serial of the main queue that the upload must follow.
    fn begin_jobs(&mut self) -> Outcome<Serial> {
        let Some(Commands { uses, writes, .. }) = self.work.commands.first().map(|it| &**it) else {
            return Ok(Serial::default());
        };
        // Jobs are begun in order of address, so that two uploaders cannot wait for each other.
        let mut touches = Vec::from_iter(uses.touches());
        touches.sort_by_key(|(buffer, _)| (buffer.region.extent.start, buffer.lane, buffer.slot));
        let (mut after, mut patience) = (Serial::default(), PATIENCE);
        for touches in touches.chunk_by(|a, b| a.0 == b.0) {
            let extents = touches.iter().flat_map(|(_, bytes)| bytes.extents(&writes.records));
            let (buffer, bytes, mut spared) = (touches[0].0, Footprint::new(extents), Vec::new());
            let (mut lane, _) = buffer.lock_unless(bytes.extents(), |_| false)?;
            let mut entry = lane.entry(buffer.slot);
            entry.zero_for_writes(bytes.extents(), |gap| spared.push(gap));
            after = after.max(entry.last_use_of(&bytes, &mut patience));
            self.parts.push((buffer.clone(), entry.begin_job(bytes, Task::Submit), spared));
        }
        Ok(after)
    }
}

impl Drop for Handover<'_, '_> {
    fn drop(&mut self) {
        let (claims, accepted) =
            (self.core.queue.claims(), self.work.commands.first().and_then(|it| it.accepted));
        let until = accepted.map(|serial| LastUse::after(self.transfer.point(serial)));
        until
            .iter()
            .flat_map(|it| &it.points)
            .for_each(|point| claims.add(self.bytes.extents(), point));
        claims.withdraw(&self.bytes);
        for (buffer, job, spared) in self.parts.drain(..) {
            buffer.change(|entry| {
                match &until {
                    Some(until) => entry.note_use_elsewhere(until),
                    None => spared.iter().for_each(|&gap| entry.zero_after_all(gap)),
                }
                entry.end_job(&job, buffer.region.extent)
            });
        }
    }
}

/// Waits on the host for the engine's use of the buffers on other queues. The engine may destroy a semaphore
/// once the main queue is done with it, so the transfer queue must not wait on it.
fn outwait_the_engine(Commands { uses, core, .. }: &Commands) -> Outcome {
    for (buffer, _) in uses.buffers() {
        let mut points = buffer.lock_live()?.entry(buffer.slot).busy_until().points;
        points.retain(|point| {
            !point.has_passed()
                && core.queues().all(|queue| !point.is_on(queue.progress().timeline()))
        });
        if !points.is_empty() {
            core.backlog(May::Wait).wait(&LastUse::after(points))?;
        }
    }
    Ok(())
}
