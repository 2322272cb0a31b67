//! Sending an uploader's batch, and keeping it within its budget.

use std::collections::VecDeque;
use std::slice;
use std::sync::MutexGuard;

use super::PATIENCE;
use super::batch::{Batch, Piece, Unsent};
use crate::engine::backlog::Need;
use crate::engine::{Commands, Core, May, Route, Work};
use crate::error::{Outcome, Reason};
use crate::plan::Serial;
use crate::util::Quiet;
use crate::vulkan::LastUse;

/// The heap memory that a batch may take, if its budget is less.
const MIN_HEAP: u64 = 256 << 10;
/// A transfer queue has no shader, so each record is a command there. On an H100 that takes as long as it does
/// to move three times this many bytes.
const SMALL_RECORD: u64 = 16 << 10;

#[derive(Default)]
pub(in crate::engine) struct Sent {
    /// The end of all the pieces that have been sent.
    pub(super) last_use: LastUse,
    /// The last submit on the transfer queue, and the last on the main queue that it is known to follow.
    last_transfer: (Serial, Serial),
    /// The size of each piece's leases that may not be free yet, with its end, and their total.
    in_flight: VecDeque<(u64, LastUse)>,
    bytes: u64,
}

/// A piece on its way. Unless Vulkan has accepted it, it goes back to the batch, in a panic too.
struct Sending<'a> {
    batch: &'a Batch,
    sent: &'a mut Sent,
    piece: Option<Piece>,
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        let (Some(mut piece), Self { batch, sent, .. }) = (self.piece.take(), self) else { return };
        let Some(serial) = piece.commands.accepted else {
            return batch.unsent.lock().pieces.push_front(piece);
        };
        sent.note(&batch.core, piece.commands.route, serial);
        piece.commands.writes.belt.keep_until(&sent.last_use);
        sent.in_flight.push_back((piece.staged(), sent.last_use.clone()));
        sent.bytes += piece.staged();
        let mut unsent = batch.unsent.lock();
        unsent.staged -= piece.staged();
        unsent.usual = piece.commands.writes.records.totals().1;
    }
}

impl Sent {
    fn note(&mut self, core: &Core, route: Route, serial: Serial) {
        match route {
            Route::Main => self.last_use.serial = serial,
            Route::Transfer => {
                self.last_transfer = (serial, self.last_use.serial);
                self.last_use.points = Vec::from_iter(core.queue_of(route).point(serial));
            }
        }
    }

    fn forget_finished(&mut self, reached: Serial) {
        while let Some((bytes, _)) = self.in_flight.front().filter(|(_, it)| it.has_passed(reached))
        {
            self.bytes -= bytes;
            self.in_flight.pop_front();
        }
    }
}

impl Batch {
    /// The right to send. Teardown may have it, and be waiting for a queue lock, so a thread that may hold one does
    /// not wait.
    pub(in crate::engine) fn turn(&self) -> Outcome<MutexGuard<'_, Sent>> {
        match self.sent.try_lock() {
            Some(sent) => Ok(sent),
            None if self.core.may_take_queues(PATIENCE) == Some(false) => {
                Err(Reason::QueueLockHeld)
            }
            None => Ok(self.sent.lock()),
        }
    }

    pub(super) fn send(&self) -> Outcome {
        self.send_in(&mut *self.turn()?)
    }

    /// Submits each piece in turn. One that is refused stays, with those after it.
    pub(in crate::engine) fn send_in(&self, sent: &mut Sent) -> Outcome {
        let _quiet = Quiet::begin();
        sent.forget_finished(self.core.queue.progress().reusable());
        loop {
            let piece = self.unsent.lock().pieces.pop_front();
            let mut sending = Sending { batch: self, sent, piece };
            let Some(Piece { commands, .. }) = &mut sending.piece else {
                let mut unsent = self.unsent.lock();
                (unsent.heap, unsent.kept) = (0, 0);
                return Ok(());
            };
            commands.finish()?;
            if self.suits_a_dispatch(commands) {
                commands.route = Route::Main;
            }
            match commands.route {
                Route::Main => Work::of(slice::from_mut(commands)).submit_piece(&self.core),
                Route::Transfer => {
                    Work::transfer(slice::from_mut(commands), sending.sent.last_use.serial)
                        .submit(&self.core)
                }
            }?;
        }
    }

    fn suits_a_dispatch(&self, commands: &Commands) -> bool {
        let (tuning, records) = (self.core.queue.tuning(), &commands.writes.records);
        commands.raw_lists.is_empty()
            && records.len() >= tuning.scatter_min_uploads
            && records.totals().1 / records.len() as u64 <= tuning.scatter_max.min(SMALL_RECORD)
    }

    /// Sends the batch, and returns one submit that ends after all that it has ever sent.
    pub(super) fn send_and_join(&self) -> Outcome<(Route, Serial)> {
        self.send()?;
        let (_quiet, sent) = (Quiet::begin(), &mut *self.turn()?);
        if self.core.transfer.is_none() || sent.last_transfer.0 == Serial::default() {
            return Ok((Route::Main, sent.last_use.serial));
        }
        if sent.last_transfer.1 < sent.last_use.serial {
            let serial = Work::transfer(&mut [], sent.last_use.serial).submit(&self.core)?;
            sent.note(&self.core, Route::Transfer, serial);
        }
        Ok((Route::Transfer, sent.last_transfer.0))
    }

    /// Sends the batch and waits, for as long as `size` more bytes would pass the budget. One call alone may.
    pub(super) fn make_room(&self, size: u64) -> Outcome {
        let mut has_asked_the_gpu = false;
        loop {
            let mut sent = self.turn()?;
            sent.forget_finished(self.core.queue.progress().reusable());
            let (in_flight, oldest) =
                (sent.bytes, sent.in_flight.front().map(|(_, it)| it.clone()));
            drop(sent);
            let Unsent { staged, heap, .. } = *self.unsent.lock();
            let taken = staged + in_flight;
            if heap <= self.budget.max(MIN_HEAP)
                && (taken == 0 || taken.saturating_add(size) <= self.budget)
            {
                return Ok(());
            }
            match oldest {
                _ if !std::mem::replace(&mut has_asked_the_gpu, true) => self.core.catch_up(),
                Some(oldest) if staged + heap == 0 => {
                    self.core.backlog(May::Wait).make_way(Need::Until(&oldest))?;
                }
                _ => self.send()?,
            }
        }
    }
}
