//! A batch of writes with a budget of its own, for a loader thread.
//!
//! The batch is a list of pieces, each one submit. A piece is short enough to fit between two frames if
//! it must use the main queue, and to hold the locks that it shares with them only briefly.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::{fmt, iter, mem, slice};

use ash::vk;

use super::buffer::Kept;
use super::pace::PIECE;
use super::upload_memory::{Full, UploadMemory};
use super::{Buffer, Commands, Notice, StagedBytes, Work};
use crate::engine::{Engine, Route};
use crate::error::{Error, Outcome, Reason};
use crate::plan::{ALIGNMENT, Serial, Transfer};
use crate::util::{Held, Mutex};
use crate::validate::{self, Span};
use crate::vulkan::{LastUse, Lease, Region};

/// The longest piece for a transfer queue, where no frame waits behind it. It halves the submits, but on an
/// H100 the gain over 4 MiB was within the spread between runs.
const LONG_PIECE: u64 = 8 << 20;

/// The most commands in one piece.
const MAX_COMMANDS: usize = 1024;

/// What a command costs of the budget, for the heap memory that it takes until it is sent.
const COMMAND_COST: u64 = 256;

/// A write of at least this many bytes is staged at a multiple of [`ALIGNMENT`].
const LONG: u64 = 4 << 10;

/// [`UploaderOptions`](crate::UploaderOptions) describes each field.
#[derive(Clone, Debug)]
pub(crate) struct UploaderSettings {
    pub(crate) label: Option<Arc<str>>,
    pub(crate) budget: u64,
}

/// Where an uploader's views leave their writes. It is `None` once the uploader has gone.
pub(super) type Inbox = Arc<Mutex<Option<Vec<(Kept, Transfer, Lease, Held)>>>>;

struct Piece {
    commands: Commands,
    bytes: u64,
}

pub(crate) struct Uploader {
    unsent: VecDeque<Piece>,
    /// What the commands of `unsent` cost of the budget.
    unsent_cost: u64,
    /// How many pieces have been sent, which is the number of the first that has not.
    sent: u64,
    /// The end of all those pieces.
    last_use: LastUse,
    /// The last submit on the transfer queue, and the last on the main queue that it is known to follow.
    last_transfer: (Serial, Serial),
    memory: UploadMemory,
    inbox: Inbox,
    label: Option<Arc<str>>,
    engine: Arc<Engine>,
}

impl Uploader {
    pub(crate) fn new(engine: &Arc<Engine>, settings: UploaderSettings) -> Outcome<Self> {
        engine.gpu.check()?;
        validate::uploader(settings.budget)?;
        let budget = engine.settings.staging_share(settings.budget);
        let budget = budget.min(engine.gpu.info.max_buffer_size) / ALIGNMENT * ALIGNMENT;
        let block_size =
            (budget / 4).min(if engine.transfer.is_some() { LONG_PIECE } else { PIECE })
                / ALIGNMENT
                * ALIGNMENT;
        Ok(Self {
            unsent: VecDeque::new(),
            unsent_cost: 0,
            sent: 0,
            last_use: LastUse::default(),
            last_transfer: Default::default(),
            memory: UploadMemory::new(engine, budget, block_size, settings.label.clone()),
            inbox: Arc::new(Mutex::new(Some(Vec::new()))),
            label: settings.label,
            engine: Arc::clone(engine),
        })
    }

    pub(crate) fn queue_family(&self) -> u32 {
        self.engine.queue_of(Route::Transfer).family()
    }

    /// It names `buffer`, or else the uploader.
    #[cold]
    pub(crate) fn fail(
        &self,
        operation: &'static str,
        buffer: Option<&Buffer>,
        reason: Reason,
    ) -> Error {
        self.engine.fail(operation, buffer.map_or(self.label.as_ref(), |it| it.label()), reason)
    }

    pub(crate) fn write(&mut self, buffer: &Buffer, offset: u64, mut data: &[u8]) -> Outcome {
        let span = self.check(buffer, offset, data.len() as u64)?;
        let (kept, mut rest) = (Kept::new(buffer, validate::available)?, buffer.at(span));
        self.collect_views();
        let (alignment, block) =
            (if span.len() < LONG { 4 } else { ALIGNMENT }, self.piece_size(route(buffer)));
        while !rest.is_empty() {
            // A short write is never split, so that it is made whole or not at all.
            let room = self.memory.room(alignment).min(block);
            let destination =
                rest.take(if room > 0 && span.len() > block / 4 { room } else { block });
            let part;
            (part, data) = data.split_at(destination.len() as usize);
            let source = self.stage(part, alignment)?.extent.start;
            let piece = self.add_write(&kept, Transfer { source, destination });
            self.memory.use_in(piece);
        }
        self.count_write(span.len());
        Ok(())
    }

    /// A view whose write joins this batch. It waits while earlier views take the budget.
    pub(crate) fn view(&mut self, buffer: &Buffer, offset: u64, size: u64) -> Outcome<StagedBytes> {
        let span = self.check(buffer, offset, size)?;
        drop(Kept::new(buffer, validate::available)?);
        self.collect_views();
        self.engine.catch_up();
        while let Err(full) = self.memory.fit_view(size) {
            self.make_way(full)?;
        }
        StagedBytes::new(buffer, span, Some(Arc::clone(&self.inbox)))
    }

    /// # Safety
    ///
    /// That of [`Uploader::record_raw`](crate::Uploader::record_raw).
    pub(crate) unsafe fn record_raw<R>(
        &mut self,
        data: &[u8],
        alignment: u64,
        record: impl FnOnce(&ash::Device, vk::CommandBuffer, Region) -> R,
    ) -> Outcome<R> {
        let size = data.len() as u64;
        self.engine.gpu.check()?;
        validate::raw_upload(size, alignment, self.memory.budget())?;
        self.collect_views();
        let source = self.stage(data, alignment)?;
        let piece = self.open_piece(Route::Transfer, size);
        self.memory.use_in(piece);
        let commands = &mut self.unsent.back_mut().expect("a piece is open").commands;
        // SAFETY: the caller's contract, and the source stays until the piece has finished.
        let value = unsafe {
            commands.record_raw(iter::empty(), |device, list| record(device, list, source))
        }?;
        self.engine.stats.lock().bytes_staged += size;
        Ok(value)
    }

    /// Sends the batch. The result completes when all that this uploader has ever sent has.
    pub(crate) fn flush(&mut self) -> Outcome<Notice> {
        let engine = Arc::clone(&self.engine);
        engine.gpu.check()?;
        engine.check_queues_unlocked()?;
        self.collect_views();
        // One value must stand for both queues, so an import's write is followed by a transfer.
        let ends_on_main = match self.unsent.back() {
            Some(last) => last.commands.route == Route::Main,
            None => self.last_transfer.1 < self.last_use.serial,
        };
        if ends_on_main && engine.transfer.is_some() {
            self.open_piece(Route::Transfer, 0);
        }
        self.send()?;
        engine.notify();
        let last =
            if engine.transfer.is_some() { self.last_transfer.0 } else { self.last_use.serial };
        Ok(Notice::of_submit(&engine, Route::Transfer, last))
    }

    /// Sends what is left, before the uploader is dropped. Views that finish later go to the queue, so the
    /// inbox closes only once nothing is left for them to overtake.
    pub(crate) fn close(&mut self) -> Outcome {
        while self.engine.gpu.lost().is_none() {
            self.collect_views();
            self.send()?;
            let mut inbox = self.inbox.lock();
            inbox.take_if(|views| views.is_empty());
            if inbox.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// Forgets the batch, before the uploader is dropped.
    pub(crate) fn discard(&mut self) {
        let views = self.inbox.lock().take();
        drop((views, mem::take(&mut self.unsent)));
    }

    fn check(&self, buffer: &Buffer, offset: u64, size: u64) -> Outcome<Span> {
        self.engine.gpu.check()?;
        validate::upload(buffer.argument(&self.engine), offset, size)
    }

    fn piece_size(&self, route: Route) -> u64 {
        self.memory.block_size().min(if route == Route::Main { PIECE } else { LONG_PIECE })
    }

    fn count_write(&self, bytes: u64) {
        let mut stats = self.engine.stats.lock();
        stats.writes += 1;
        stats.bytes_written += bytes;
        stats.bytes_staged += bytes;
    }

    /// Copies `data` to a block. If the budget is full, it sends the batch and waits for room.
    fn stage(&mut self, data: &[u8], alignment: u64) -> Outcome<Region> {
        if self.unsent_cost >= self.memory.budget().max(MAX_COMMANDS as u64 * COMMAND_COST) {
            self.send()?;
        }
        loop {
            match self.memory.stage(data, alignment)? {
                Ok(region) => return Ok(region),
                Err(full) => self.make_way(full)?,
            }
        }
    }

    fn make_way(&mut self, Full(oldest): Full) -> Outcome {
        self.send()?;
        oldest.map_or(Ok(()), |last_use| self.engine.stall_for(&last_use))
    }

    /// Makes the last piece one that can take a command of `bytes` on `route`, and returns its number.
    fn open_piece(&mut self, route: Route, bytes: u64) -> u64 {
        let (route, most) =
            (self.engine.transfer.as_ref().map_or(Route::Main, |_| route), self.piece_size(route));
        match self.unsent.back_mut() {
            Some(Piece { commands, bytes: taken })
                if commands.route == route
                    && commands.list.len() < MAX_COMMANDS
                    && *taken + bytes <= most =>
            {
                *taken += bytes;
            }
            _ => {
                let mut commands = Commands::new(&self.engine);
                commands.route = route;
                self.unsent.push_back(Piece { commands, bytes });
                self.unsent_cost += size_of::<Piece>() as u64;
            }
        }
        self.unsent_cost += COMMAND_COST;
        self.sent + self.unsent.len() as u64 - 1
    }

    /// Returns the number of the piece that has the write.
    fn add_write(&mut self, buffer: &Kept, write: Transfer) -> u64 {
        let piece = self.open_piece(route(buffer.buffer()), write.destination.len());
        self.unsent.back_mut().expect("a piece is open").commands.write_from(buffer, write);
        piece
    }

    fn collect_views(&mut self) {
        let views = self.inbox.lock().as_mut().map(mem::take);
        for (buffer, Transfer { mut source, destination: mut rest }, lease, held) in
            views.into_iter().flatten()
        {
            self.count_write(rest.len());
            let mut last_piece = None;
            while !rest.is_empty() {
                let destination = rest.take(self.piece_size(route(buffer.buffer())));
                last_piece = Some(self.add_write(&buffer, Transfer { source, destination }));
                source += destination.len();
            }
            if let Some(piece) = last_piece {
                self.memory.add_view(lease, held, piece);
            }
        }
    }

    /// Submits each piece in turn. One that is refused stays, with those after it.
    fn send(&mut self) -> Outcome {
        while let Some(mut piece) = self.unsent.pop_front() {
            let outcome = catch_unwind(AssertUnwindSafe(|| self.submit(&mut piece.commands)));
            match outcome {
                Ok(Ok(())) => {}
                Ok(Err(reason)) => {
                    self.unsent.push_front(piece);
                    return Err(reason);
                }
                // A logger or a queue lock has panicked. Vulkan may have the piece, so it counts as sent.
                Err(_) => {
                    self.last_use = self.engine.all_submitted();
                    self.last_transfer.0 =
                        self.engine.queue_of(Route::Transfer).progress().submitted();
                }
            }
            self.memory.sent(self.sent, &self.last_use);
            self.sent += 1;
            if let Err(panic) = outcome {
                resume_unwind(panic);
            }
        }
        self.unsent_cost = 0;
        Ok(())
    }

    fn submit(&mut self, commands: &mut Commands) -> Outcome {
        let (engine, after) = (&self.engine, self.last_use.serial);
        match engine.transfer.as_ref().filter(|_| commands.route == Route::Transfer) {
            None => {
                self.last_use.serial = engine.submit_piece(Work::of(slice::from_mut(commands)))?
            }
            Some(transfer) => {
                let serial = engine.submit_transfer(transfer, commands, after)?;
                self.last_transfer = (serial, after);
                self.last_use.milestones = Vec::from_iter(transfer.milestone(serial));
            }
        }
        Ok(())
    }
}

/// An import may belong to the main queue's family alone.
fn route(buffer: &Buffer) -> Route {
    if buffer.region.is_imported() { Route::Main } else { Route::Transfer }
}

impl Drop for Uploader {
    fn drop(&mut self) {
        // The views are dropped once the inbox is unlocked, since that takes their lanes' locks.
        let _views = self.inbox.lock().take();
    }
}

impl fmt::Debug for Uploader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unsent_bytes: u64 = self.unsent.iter().map(|piece| piece.bytes).sum();
        (f.debug_struct("Uploader").field("label", &self.label))
            .field("unsent_bytes", &unsent_bytes)
            .finish()
    }
}
