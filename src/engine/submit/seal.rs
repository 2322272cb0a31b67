//! The part of a submit on the main queue that holds every lane's lock: it checks the buffers' state, marks
//! them busy, decides what to zero, and takes the pending writes.

use smallvec::SmallVec;

use super::{Aim, Attempt, Work};
use crate::engine::buffer::Spares;
use crate::engine::commands::{Bytes, Standing, blame};
use crate::engine::lanes::{Job, LANES, LaneGuard};
use crate::engine::queue::{Sealed, Turn};
use crate::engine::{Commands, Core};
use crate::error::Refusal;
use crate::plan::{Neighbours, Size};
use crate::validate;
use crate::vulkan::Semaphores;

type Lanes<'a> = [LaneGuard<'a, Spares>; LANES];

/// Whom a submit must be ordered against.
#[derive(Default)]
pub(super) struct Neighbourhood {
    /// Who else uses the buffers of each segment's commands.
    pub(super) segments: SmallVec<[Neighbours; 4]>,
    /// The engine's use of all shared buffers.
    pub(super) bystanders: Neighbours,
    pub(super) waits: Semaphores,
}

/// Seals `work`, or else says why it has changed nothing.
pub(super) fn seal<'a>(
    core: &'a Core,
    work: &mut Work<'_>,
    may_allocate: bool,
    undo: &'a dyn Fn(u64),
) -> Result<Result<(Sealed<'a>, Neighbourhood), Attempt>, Refusal> {
    let turn = core.queue.turn();
    core.gpu.check()?;
    let mut lanes = core.lanes.lock_all();
    lanes.iter_mut().for_each(|lane| lane.renew_uncached_writes());
    let is_flush = matches!(work.aim, Aim::Flush | Aim::Wait);
    if let Some(job) = lanes.iter().find_map(|lane| lane.overtaken_job()).filter(|_| is_flush) {
        return Ok(Err(Attempt::After(job)));
    }
    let bystanders = lanes.iter().fold(Neighbours::default(), |all, lane| all | lane.shares());
    let submitted = core.queue.progress().submitted();
    let is_needed = match work.aim {
        Aim::Reach(serial) => serial > submitted,
        _ if work.commands.len() + work.engines.len() > 0 || work.signals.is_some() => true,
        _ if is_flush && bystanders.includes_engine() => true,
        _ => !turn.unsent().is_empty() || lanes.iter().any(|lane| lane.has_pending_work()),
    };
    if !is_needed {
        return Ok(Err(Attempt::Done(submitted)));
    }
    for commands in work.commands.iter().filter(|it| it.standing != Standing::InJob) {
        if let Some(job) = check_buffers(commands, &mut lanes)? {
            return Ok(Err(Attempt::After(job)));
        }
    }
    let (items, table_bytes) = measure(core, work, &turn, &lanes);
    if work.table.as_ref().map_or(0, |table| table.extent().len()) < table_bytes {
        work.table = core.store.lease_at_hand(&core.store.table_wish(table_bytes));
        if work.table.is_none() && may_allocate {
            return Ok(Err(Attempt::NeedsTable(table_bytes)));
        }
    }

    let (mut sealed, mut around) = (turn.seal(items, undo)?, Neighbourhood::default());
    for segment in work.segments() {
        let each = segment.iter().map(|commands| take_buffers(commands, &mut lanes, &mut sealed));
        around.segments.push(each.fold(Neighbours::default(), |all, more| all | more));
    }
    // A map may come to rely on this submit alone, after the engine's work on its buffer.
    around.segments.last_mut().into_iter().for_each(|last| *last |= bystanders.only_reader());
    around.bystanders = bystanders;
    let serial = sealed.serial();
    for lane in &mut lanes {
        if work.aim == Aim::Wait {
            lane.note_wait();
        }
        sealed.add_pending(|batch| lane.seal(serial, batch));
    }
    Ok(Ok((sealed, around)))
}

/// Checks that the queue may use each buffer of `commands`, and finds a job that must end first.
fn check_buffers(commands: &Commands, lanes: &mut Lanes<'_>) -> Result<Option<Job>, Refusal> {
    let mut any_jobs = false;
    for (buffer, _) in commands.uses.buffers() {
        let entry = lanes[buffer.lane].entry(buffer.slot);
        if commands.standing == Standing::Unchecked {
            validate::available(entry.status()).map_err(blame(buffer))?;
        }
        any_jobs |= entry.has_jobs();
    }
    Ok(commands.uses.touches().take_while(|_| any_jobs).find_map(|(buffer, bytes)| {
        lanes[buffer.lane].entry(buffer.slot).job_on(bytes.extents(&commands.writes.records))
    }))
}

/// How many records and commands the submit has, and how large a table they may need.
fn measure(core: &Core, work: &Work<'_>, turn: &Turn<'_>, lanes: &Lanes<'_>) -> (usize, u64) {
    let (mut size, mut commands) = (turn.unsent().size(), 0);
    lanes.iter().for_each(|lane| size.add(lane.pending_size()));
    for Commands { list, writes, stats, .. } in work.commands.iter().map(|it| &**it) {
        let (copies, bytes) =
            ((stats.copies + stats.reads) as usize, stats.bytes_copied + stats.bytes_read);
        size.add(Size { writes: 0, copies, bytes });
        size.add_writes(&writes.records);
        commands += list.len();
    }
    (size.writes + size.copies.max(commands), core.queue.tuning().table_bytes(size))
}

/// Marks the buffers of `commands` busy, decides their zeroing, and returns who else uses them.
fn take_buffers(commands: &Commands, lanes: &mut Lanes<'_>, sealed: &mut Sealed<'_>) -> Neighbours {
    let (mut neighbours, mut any_gaps) = (Neighbours::default(), false);
    for (buffer, how) in commands.uses.buffers() {
        let mut entry = lanes[buffer.lane].entry(buffer.slot);
        neighbours |= entry.mark_use(*how);
        any_gaps |= entry.has_gaps();
    }
    // A gap is something that no earlier command has touched, so it can be zeroed first.
    for (buffer, bytes) in commands.uses.touches().take_while(|_| any_gaps) {
        let (mut entry, spare) = (lanes[buffer.lane].entry(buffer.slot), |gap| sealed.spare(gap));
        match *bytes {
            Bytes::Range(extent, access) => entry.zero_for(access, extent, spare),
            Bytes::Writes(_) => {
                entry.zero_for_writes(bytes.extents(&commands.writes.records), spare)
            }
        }
    }
    neighbours
}
