//! A long write to a buffer that is not shared, in pieces that are each submitted while the next is copied.
//! A job keeps every other call off its bytes until the last piece has its place.

use std::collections::VecDeque;

use super::Write;
use crate::engine::backlog::Need;
use crate::engine::lanes::Task;
use crate::engine::submit::PIECE;
use crate::engine::write_list::WriteList;
use crate::engine::{May, Work};
use crate::error::{Outcome, Reason};
use crate::plan::Footprint;
use crate::validate;
use crate::vulkan::{LastUse, Purpose, Wish};

/// Pieces in flight of a write that does not fit the budget. So few stay in the cache: 256 MiB took
/// 20 ms on lavapipe, against 33 when they filled the budget.
const PIECES_IN_FLIGHT: usize = 3;

pub(super) fn write_in_pieces(write: Write<'_>) -> Outcome {
    let Write { buffer, destination: mut rest, mut data } = write;
    let _span = tracing::debug_span!("write in pieces", bytes = data.len()).entered();
    let (core, backlog) = (&buffer.core, buffer.core.backlog(May::Submit));
    let mut lane = buffer.lock_for(rest)?;
    let entry = lane.entry(buffer.slot);
    validate::available(entry.status())?;
    if entry.is_shared() {
        drop(lane);
        return write.make(May::Submit);
    }
    let _job = buffer.begin_job(lane, Footprint::new([rest]), Task::Submit);

    let (fits, size) =
        (rest.len() <= core.staging_budget(), PIECE.min(core.staging_budget() / 64 * 16));
    let mut in_flight = VecDeque::new();
    loop {
        let destination = WriteList::take_piece(&mut rest, size);
        let part;
        (part, data) = data.split_at(destination.len() as usize);
        let least = WriteList::lease_for(destination);
        let lease = match backlog.staging((least, least))? {
            Some(lease) => lease,
            None => backlog.lease(&Wish::new(Purpose::Writes, least))?,
        };
        let piece = Write { buffer, destination, data: part };
        let mut list = piece.staged_in(lease)?;
        list.count_writes(-i64::from(!rest.is_empty()));
        buffer.lock_live()?.entry(buffer.slot).commit(&mut list);
        drop(list);
        if rest.is_empty() {
            return Ok(());
        }
        match Work::pending_writes().submit_piece(core).map_err(Reason::from) {
            Ok(serial) if !fits => in_flight.push_back(LastUse::at(serial)),
            // For a write that fits, the submit is only a head start.
            Err(reason) if !fits || !reason.is_out_of_memory() => return Err(reason),
            _ => {}
        }
        if in_flight.len() == PIECES_IN_FLIGHT {
            in_flight
                .pop_front()
                .map_or(Ok(false), |oldest| backlog.make_way(Need::Until(&oldest)))?;
        }
    }
}
