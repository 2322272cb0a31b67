//! A long, blocking read of a buffer that is not shared, in pieces that arrive while earlier ones are copied
//! out. A job keeps every other call off its bytes until the last piece is submitted.

use std::collections::VecDeque;
use std::slice;

use super::Read;
use crate::engine::commands::Standing;
use crate::engine::lanes::Task;
use crate::engine::{Buffer, Commands, May, Work};
use crate::error::Outcome;
use crate::plan::{Footprint, Serial};
use crate::validate::{self, Span};
use crate::vulkan::LastUse;

/// One being copied out, one arriving, and one queued behind it.
const PIECES_IN_FLIGHT: usize = 3;

/// It declines a read that is short, and one of a shared buffer, which the engine could change between pieces.
pub(super) fn read_in_pieces(buffer: &Buffer, mut rest: Span, bytes: &mut [u8]) -> Outcome<bool> {
    let core = &buffer.core;
    let size = core.queue.tuning().read_piece.min(core.staging_budget() / 4);
    if rest.len() <= size {
        return Ok(false);
    }
    let mut lane = buffer.lock_for(buffer.at(rest))?;
    let entry = lane.entry(buffer.slot);
    validate::available(entry.status())?;
    if entry.is_shared() {
        return Ok(false);
    }
    let job = buffer.begin_job(lane, Footprint::new([buffer.at(rest)]), Task::Submit);
    // Unlike a notice, this wakes no future, which could make a call that waits for the job.
    let collect = |((serial, read), part): ((Serial, Read), &mut [u8])| {
        core.backlog(May::Wait).wait(&LastUse::at(serial))?;
        read.copy_to(part, core)
    };
    let mut in_flight = VecDeque::new();
    for part in bytes.chunks_mut(size as usize) {
        if in_flight.len() == PIECES_IN_FLIGHT {
            in_flight.pop_front().map_or(Ok(()), collect)?;
        }
        let span;
        (span, rest) = rest.split(size);
        let read = loop {
            match submit_piece(buffer, span, rest.is_empty()) {
                // With little memory, fewer pieces are in flight.
                Err(reason) if reason.is_out_of_memory() => {
                    in_flight.pop_front().map_or(Err(reason), collect)?
                }
                read => break read?,
            }
        };
        in_flight.push_back((read, part));
    }
    drop(job);
    in_flight.into_iter().try_for_each(collect)?;
    core.notify();
    Ok(true)
}

fn submit_piece(buffer: &Buffer, span: Span, is_last: bool) -> Outcome<(Serial, Read)> {
    let mut commands = Commands::new(&buffer.core);
    (commands.standing, commands.stats.reads) = (Standing::InJob, is_last.into());
    let (_, read) = Read::add(&mut commands, buffer, span, May::Submit)?;
    Ok((Work::of(slice::from_mut(&mut commands)).submit(&buffer.core)?, read))
}
