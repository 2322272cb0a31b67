//! What an uploader has not yet sent: a list of *pieces*, each of which will be one submit.
//!
//! A piece is short enough to fit between two frames if it must use the main queue, and to hold the locks that
//! it shares with them only briefly. Views that finish on other threads join the batch too, and the device
//! reaches it to send it at teardown.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use super::send::Sent;
use super::stranded::strand;
use crate::engine::buffer::Retained;
use crate::engine::commands::Standing;
use crate::engine::submit::PIECE;
use crate::engine::write_list::WriteList;
use crate::engine::{Buffer, Commands, Core, May, Route};
use crate::error::Outcome;
use crate::flags::Location;
use crate::plan::{ALIGNMENT, Extent, Home, Transfer};
use crate::stats::Stats;
use crate::util::{Mutex, QuickLock, Quiet};
use crate::validate;
use crate::vulkan::{Lease, Live, Purpose, Wish};

/// The longest piece for a transfer queue, where no frame waits behind it. It halves the submits, but on an
/// H100 the gain over 4 MiB was within the spread between runs.
const LONG_PIECE: u64 = 8 << 20;
/// The most records in a piece, the most buffers and raw commands, and the most of those and changes of buffer.
const MAX_RECORDS: usize = 1 << 15;
const MAX_OBJECTS: usize = 1024;
const MAX_COMMANDS: usize = 1 << 14;
/// The least lease of a piece. Each later one is three times all before it.
const MIN_LEASE: u64 = 4 << 10;
/// A bound on the heap memory that a piece takes for itself, and for each of its commands.
const PIECE_COST: u64 = 2 << 10;
const COMMAND_COST: u64 = 256;
/// Each time that the batch has taken in buffers of this total size, it lets go of those that are dropped. That
/// looks at every buffer, so it also waits until it has taken in half as much again as it kept the last time.
const SHED_EVERY: u64 = 64 << 20;

pub(in crate::engine) struct Batch {
    pub(super) core: Arc<Core>,
    pub(super) budget: u64,
    pub(super) unsent: QuickLock<Unsent>,
    /// Whoever sends holds this, so that the pieces go in order.
    pub(super) sent: Mutex<Sent>,
}

// A piece stays here until Vulkan has accepted it, through a panic too.
impl std::panic::RefUnwindSafe for Batch {}

#[derive(Default)]
pub(super) struct Unsent {
    pub(super) pieces: VecDeque<Piece>,
    /// The size of their leases, and the heap memory of all but the last.
    pub(super) staged: u64,
    pub(super) heap: u64,
    /// The size of the buffers that it has taken in since it last let go of any.
    taken_in: u64,
    /// The size of those that it kept then.
    pub(super) kept: u64,
    /// What the last piece to be sent had on its belt, as a hint for the next.
    pub(super) usual: u64,
    is_closed: bool,
}

pub(super) struct Piece {
    pub(super) commands: Box<Commands>,
    /// One for each buffer of the commands.
    retained: Vec<Retained>,
    /// The length of what its raw commands read.
    raw_bytes: u64,
}

impl Piece {
    fn bytes(&self) -> u64 {
        self.raw_bytes + self.commands.writes.records.totals().1
    }

    /// The size of its leases.
    pub(super) fn staged(&self) -> u64 {
        self.commands.writes.belt.capacity() + self.commands.writes.belt.full_size().1
    }

    fn commands(&self) -> usize {
        self.commands.uses.touches().len()
            + self.commands.raw_lists.len()
            + self.commands.writes.belt.full_size().0
    }
}

impl Batch {
    pub(super) fn new(core: &Arc<Core>, budget: u64) -> Self {
        let budget = core.settings.staging_share(budget).min(core.gpu.info.max_buffer_size);
        let (unsent, sent) = Default::default();
        Self { core: Arc::clone(core), budget: budget / ALIGNMENT * ALIGNMENT, unsent, sent }
    }

    /// An import may belong to the main queue's family alone.
    fn route(&self, buffer: Option<&Buffer>) -> Route {
        let is_import = buffer.is_some_and(|buffer| buffer.region.is_imported());
        if is_import || self.core.transfer.is_none() { Route::Main } else { Route::Transfer }
    }

    /// The most that one piece has for `buffer`, or for raw commands.
    pub(super) fn piece_size(&self, buffer: Option<&Buffer>) -> u64 {
        let most = if self.route(buffer) == Route::Main { PIECE } else { LONG_PIECE };
        most.min(self.budget / 4) / ALIGNMENT * ALIGNMENT
    }

    pub(super) fn new_commands(&self, route: Route) -> Box<Commands> {
        let mut commands = Commands::with(&self.core, Default::default());
        commands.route = self.core.transfer.as_ref().map_or(Route::Main, |_| route);
        commands.standing = Standing::Admitted;
        commands
    }

    /// The length of its writes, if it has any piece.
    pub(super) fn unsent_bytes(&self) -> Option<u64> {
        self.unsent.lock().pieces.iter().map(Piece::bytes).reduce(|a, b| a + b)
    }

    pub(super) fn count(&self, bytes: u64) {
        count_write(&mut self.core.stats.lock(), bytes);
    }

    /// The usual small write: to a buffer that the last piece has already, and with room at hand. It declines any other,
    /// having written nothing.
    #[inline]
    pub(super) fn write_simply(&self, buffer: &Buffer, destination: Extent, data: &[u8]) -> bool {
        let mut unsent = self.unsent.lock();
        let Some(piece) = unsent.pieces.back_mut() else { return false };
        if !piece.commands.is_writing(buffer) {
            if piece.commands() >= MAX_COMMANDS || !piece.commands.uses.contains(buffer) {
                return false;
            }
            piece.commands.write_to(buffer);
        }
        let commands = &mut piece.commands;
        if commands.writes.records.len() >= MAX_RECORDS {
            return false;
        }
        let Ok(mut lane) = buffer.lock_live() else { return false };
        let mut entry = lane.entry(buffer.slot);
        // SAFETY: a live lane keeps the device open.
        let pushed = validate::available(entry.status()).is_ok()
            && unsafe { commands.writes.push_short(destination, data) };
        if pushed {
            count_write(entry.stats(), destination.len());
        }
        pushed
    }

    /// Runs `add` on a piece that can take `len` more bytes for `buffer`, or for raw commands, and whose list
    /// `has_room`. A new lease of `least` bytes has that room.
    pub(super) fn add<T>(
        &self,
        buffer: Option<&Retained>,
        (len, least): (u64, u64),
        has_room: impl Fn(&WriteList) -> bool,
        add: impl FnOnce(&mut Commands, Live<'_>) -> T,
    ) -> Outcome<T> {
        let (target, mut spare) = (buffer.map(Retained::buffer), None::<Lease>);
        loop {
            let (pin, mut unsent) = (self.core.gpu.pin()?, self.unsent.lock());
            let last = self.last_with_room(&mut unsent, target, len).map(|it| &it.commands.writes);
            let (fits, taken) = last.map_or((false, 0), |it| (has_room(it), it.belt.capacity()));
            if fits || spare.is_some() {
                let lease = spare.filter(|_| !fits);
                unsent.staged += lease.as_ref().map_or(0, |lease| lease.extent().len());
                let piece = self.open(&mut unsent, buffer, len);
                piece.raw_bytes += if buffer.is_none() { len.max(1) } else { 0 };
                lease.into_iter().for_each(|it| piece.commands.writes.add_lease(it, pin.live()));
                piece.commands.writes.reserve(1)?;
                let value = add(&mut piece.commands, pin.live());
                drop(pin);
                if unsent.taken_in > SHED_EVERY.max(unsent.kept / 2) {
                    drop(unsent);
                    self.shed();
                }
                return Ok(value);
            }
            let rest = self.piece_size(target).saturating_sub(taken);
            let size = (3 * taken)
                .max(unsent.usual + unsent.usual / 8)
                .max(MIN_LEASE)
                .min(rest)
                .max(least);
            drop((unsent, pin));
            spare = Some(self.lease(size)?);
        }
    }

    fn lease(&self, size: u64) -> Outcome<Lease> {
        self.make_room(size)?;
        // Coherent memory needs no flush, which could fail where a dropped uploader has no way to say so.
        let wish = Wish { home: Home::At(Location::Host), ..Wish::new(Purpose::Writes, size) };
        match self.core.backlog(May::Submit).lease(&wish) {
            Err(reason) if reason.is_out_of_memory() && self.unsent_bytes().is_some() => {
                self.send().and_then(|()| self.core.backlog(May::Submit).lease(&wish))
            }
            lease => lease,
        }
    }

    fn last_with_room<'a>(
        &self,
        unsent: &'a mut Unsent,
        buffer: Option<&Buffer>,
        len: u64,
    ) -> Option<&'a mut Piece> {
        unsent.pieces.back_mut().filter(|piece| {
            piece.commands.route == self.route(buffer)
                && piece.commands.writes.records.len() < MAX_RECORDS
                && piece.retained.len() + piece.commands.raw_lists.len() < MAX_OBJECTS
                && piece.commands() < MAX_COMMANDS
                && piece.bytes() + len <= self.piece_size(buffer)
        })
    }

    /// Makes the last piece one that can take `len` more bytes, and whose next records go to `buffer`.
    fn open<'a>(
        &self,
        unsent: &'a mut Unsent,
        buffer: Option<&Retained>,
        len: u64,
    ) -> &'a mut Piece {
        let target = buffer.map(Retained::buffer);
        if self.last_with_room(unsent, target, len).is_none() {
            unsent.heap += unsent.pieces.back().map_or(0, |last| {
                PIECE_COST
                    + COMMAND_COST * last.commands() as u64
                    + last.commands.writes.records.heap_bytes()
            });
            let commands = self.new_commands(self.route(target));
            unsent.pieces.push_back(Piece { commands, retained: Vec::new(), raw_bytes: 0 });
        }
        let piece = unsent.pieces.back_mut().expect("there is a piece");
        match buffer {
            Some(buffer) => piece.commands.write_to(buffer.buffer()),
            None => piece.commands.end_writes(),
        }
        if let Some(buffer) =
            buffer.filter(|_| piece.retained.len() < piece.commands.uses.buffers().len())
        {
            piece.retained.push(buffer.clone());
            unsent.taken_in += buffer.buffer().shape.size();
        }
        piece
    }

    /// Moves raw commands to the piece that has the bytes which they read.
    pub(super) fn add_raw(&self, recorded: &mut Commands) {
        let pieces = &mut self.unsent.lock().pieces;
        // Only a call that loses the device whatever is held can have sent the bytes.
        let Some(Piece { commands: piece, .. }) = pieces.iter_mut().rfind(|it| it.raw_bytes > 0)
        else {
            return;
        };
        piece.end_writes();
        piece.list.append(&mut recorded.list);
        piece.raw_lists.append(&mut recorded.raw_lists);
    }

    /// Adds the write of a finished view, and takes its lease, unless the batch is closed.
    pub(in crate::engine) fn join(
        &self,
        buffer: &Buffer,
        mut rest: Extent,
        lease: &mut Option<Lease>,
    ) -> Outcome {
        let retained = Retained::new(buffer, validate::available)?;
        let mut unsent = self.unsent.lock();
        let Some(lease) = lease.take_if(|_| !unsent.is_closed) else { return Ok(()) };
        self.count(rest.len());
        let mut source = lease.extent().start;
        while !rest.is_empty() {
            let destination = rest.take(self.piece_size(Some(buffer)));
            let records = &mut self
                .open(&mut unsent, Some(&retained), destination.len())
                .commands
                .writes
                .records;
            records.begin_stretch(Transfer { source, destination });
            records.close();
            source += destination.len();
        }
        if source > lease.extent().start {
            unsent.staged += lease.extent().len();
            unsent
                .pieces
                .back_mut()
                .expect("the write has a piece")
                .commands
                .writes
                .belt
                .add_full(lease);
        }
        Ok(())
    }

    /// Forgets the writes to buffers that nothing can read any more, so that their memory comes free.
    pub(in crate::engine) fn shed(&self) {
        let Some(mut unsent) = self.unsent.try_lock() else { return };
        unsent.taken_in = 0;
        let (mut handles, mut dropped) = (HashMap::<&Buffer, usize>::new(), Vec::new());
        for retained in unsent.pieces.iter().flat_map(|piece| &piece.retained) {
            // The piece's commands have the other.
            *handles.entry(retained.buffer()).or_default() += 2;
        }
        let is_gone = |&(buffer, ours): &(&Buffer, usize)| {
            let mut lane = buffer.lock();
            let entry = lane.entry(buffer.slot);
            let is_destroyed = entry.status().destroyed && !entry.is_shared();
            !buffer.region.is_imported() && (buffer.count() == ours || is_destroyed)
        };
        let gone: HashSet<Buffer> =
            handles.into_iter().filter(is_gone).map(|(buffer, _)| buffer.clone()).collect();
        for Piece { commands, retained, .. } in
            unsent.pieces.iter_mut().filter(|_| !gone.is_empty())
        {
            commands.end_writes();
            let Commands { uses, writes, .. } = &mut **commands;
            uses.forget(|buffer| gone.contains(buffer), &mut writes.records);
            dropped.extend(retained.extract_if(.., |it| gone.contains(it.buffer())));
        }
        let kept = unsent.pieces.iter().flat_map(|piece| &piece.retained);
        unsent.kept = kept.map(|it| it.buffer().shape.size()).sum();
        drop(unsent);
    }

    /// Gives up each unsent piece. Views that finish later go to the queue, so the batch closes only once nothing
    /// is left for them to overtake. While teardown is sending the batch, the pieces stay for that.
    pub(super) fn close(&self, give_up: impl Fn(Piece)) {
        let (_quiet, Some(sent)) = (Quiet::begin(), self.sent.try_lock()) else { return };
        loop {
            let mut unsent = self.unsent.lock();
            let Some(mut piece) = unsent.pieces.pop_front() else { return unsent.is_closed = true };
            drop(unsent);
            // A view's lease may be read by earlier pieces that were sent.
            piece.commands.writes.belt.keep_until(&sent.last_use);
            give_up(piece);
        }
    }

    /// As [`close`](Self::close), and the pieces go with the queue's next flush.
    pub(super) fn strand(&self) {
        self.close(|piece| strand(&self.core, piece));
    }
}

#[inline]
fn count_write(stats: &mut Stats, bytes: u64) {
    stats.writes += 1;
    stats.bytes_written += bytes;
    stats.bytes_staged += bytes;
}

impl Drop for Batch {
    /// Pieces are left only if teardown was sending them when the uploader ended, and failed.
    fn drop(&mut self) {
        self.strand();
    }
}
