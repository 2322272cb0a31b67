//! What an encoder, a read or an uploader has collected, from its first command until the submit. Each
//! command is validated and kept as plain data: the barriers and the zeroing are known only at the submit.

mod record_raw;
mod uses;

use std::mem;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

pub(crate) use record_raw::DeclaredUse;
pub(super) use uses::{Bytes, Uses};

use super::lanes::{Access, Use};
use super::read::Reads;
use super::write::{Scattered, Supply};
use super::write_list::WriteList;
use super::{Buffer, Core, May, Route};
use crate::error::{Outcome, Reason, Refusal, shorten};
use crate::plan::{Command, CommandsOf, Extent, KEPT_RECORDS, Marker, Serial, Transfer};
use crate::stats::Stats;
use crate::validate::{self, Request, Unit, Writable};
use crate::vulkan::{CommandList, LastUse};

/// Each command buffer repeats the debug groups that it lies in, so deeper ones are not shown.
const SHOWN_GROUPS: usize = 32;
/// How many finished encoders leave their heap memory for later ones.
const MAX_SPARE_LISTS: usize = 8;
/// Stands for several buffers. Their records share a stretch, as a lane's do, and each write is a touch of its own.
const MIXED: usize = 1;
/// After this many mixed writes in a row to one buffer, it gets a run to itself, in which a write costs less.
const LONG_STREAK: u32 = 16;

pub(crate) struct Commands {
    pub(super) writes: WriteList,
    /// The address of the buffer that the last records go to, or [`MIXED`], until another command follows them. It
    /// is 0 if there is none.
    writing: usize,
    /// That buffer's size and addresses.
    writable: (Writable, Extent),
    /// That buffer's index in `uses`, and the bytes that `writes` had before.
    run: (usize, u64),
    /// The address of the buffer of the last mixed write, and how many in a row it has had.
    streak: (usize, u32),
    pub(super) list: Vec<Command>,
    pub(super) uses: Uses,
    /// The debug groups that are open, on a device that shows labels.
    groups: Vec<Arc<str>>,
    /// What `record_raw` closures have recorded into.
    pub(super) raw_lists: Vec<CommandList>,
    pub(super) reads: Reads,
    pub(super) route: Route,
    pub(super) standing: Standing,
    /// The submit of `route` that Vulkan has accepted them in.
    pub(super) accepted: Option<Serial>,
    pub(super) stats: Stats,
    pub(super) core: Arc<Core>,
}

// As for `Core`, whose memory and command buffers it borrows.
impl UnwindSafe for Commands {}
impl RefUnwindSafe for Commands {}

/// What a submit need not check.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Unchecked,
    /// Its buffers were checked and its writes counted as they were added, and their memory is retained.
    Admitted,
    /// The same, and its owner has a job on all that it touches.
    InJob,
}

/// A finished encoder's lists, emptied, for the next. Growing them afresh costs page faults.
#[derive(Default)]
pub(super) struct Lists(Vec<Command>, Uses, WriteList);

/// For `map_err`: names the buffer at fault.
pub(crate) fn blame(buffer: &Buffer) -> impl Fn(Reason) -> Refusal {
    move |reason| Refusal::of(buffer.label(), reason)
}

impl Commands {
    pub(crate) fn new(core: &Arc<Core>) -> Box<Self> {
        let lists = core.spare_lists.lock().pop();
        Self::with(core, lists.unwrap_or_default())
    }

    pub(super) fn with(core: &Arc<Core>, Lists(list, uses, writes): Lists) -> Box<Self> {
        Box::new(Self {
            writes,
            writing: 0,
            writable: Default::default(),
            run: (0, 0),
            streak: (0, 0),
            list,
            uses,
            groups: Vec::new(),
            raw_lists: Vec::new(),
            reads: Reads::default(),
            route: Route::Main,
            standing: Standing::Unchecked,
            accepted: None,
            stats: Stats::default(),
            core: Arc::clone(core),
        })
    }

    #[inline]
    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.core
    }

    /// Makes sure that one more command, with up to `touches` ranges, cannot run out of heap memory.
    #[inline]
    pub(crate) fn make_room(&mut self, touches: usize) -> Outcome {
        (self.list.try_reserve(2).and_then(|()| self.uses.reserve(touches + 1)))
            .map_err(|_| Reason::HostExhausted { what: "more commands" })
    }

    #[inline]
    pub(crate) fn fill(
        &mut self,
        buffer: &Buffer,
        request: Request,
        value: u32,
    ) -> Result<(), Refusal> {
        let span = validate::destination(buffer.argument(&self.core), request, Unit::Word)
            .map_err(blame(buffer))?;
        let destination = buffer.at(span);
        self.touch(buffer, destination, Access::Overwrite, Use::Ordinary);
        self.list.extend((!span.is_empty()).then_some(Command::Fill { destination, value }));
        self.stats.clears += 1;
        self.stats.bytes_cleared += span.len();
        Ok(())
    }

    #[inline]
    pub(crate) fn copy(
        &mut self,
        (from, request): (&Buffer, Request),
        (to, offset): (&Buffer, u64),
        unit: Unit,
    ) -> Result<(), Refusal> {
        let read =
            validate::source(from.argument(&self.core), request, unit).map_err(blame(from))?;
        let request = Request::new(offset, Some(read.len()));
        let written =
            validate::destination(to.argument(&self.core), request, unit).map_err(blame(to))?;
        if from == to {
            validate::copy_within(read, written, unit).map_err(blame(to))?;
        }
        let (source, destination) = (from.at(read), to.at(written));
        self.touch(from, source, Access::Read, Use::Ordinary);
        self.touch(to, destination, Access::Overwrite, Use::Ordinary);
        let copy = Command::Copy(Transfer { source: source.start, destination });
        self.list.extend((!read.is_empty()).then_some(copy));
        self.stats.copies += 1;
        self.stats.bytes_copied += read.len();
        Ok(())
    }

    /// Whether the last records go to `buffer`, with no other command after them.
    #[inline(always)]
    pub(super) fn is_writing(&self, buffer: &Buffer) -> bool {
        self.writing == buffer.address()
    }

    /// An encoder's usual write: valid, short, to the same buffer as the last, and with room at hand. It
    /// declines any other, having written nothing.
    #[inline(always)]
    pub(crate) fn write_simply(
        &mut self,
        buffer: &Buffer,
        offset: u64,
        data: &[u8],
        unit: Unit,
    ) -> bool {
        let (writable, extent) = self.writable;
        let span = writable.span(offset, data.len() as u64, unit);
        let Some(span) = span.filter(|_| self.is_writing(buffer)) else { return false };
        // SAFETY: an encoder's belt has a relay from its first write on.
        unsafe { self.writes.push_short(extent.at(span), data) }
    }

    /// An encoder's write. It may wait for memory, and never submits.
    pub(crate) fn write(
        &mut self,
        buffer: &Buffer,
        offset: u64,
        data: &[u8],
        unit: Unit,
    ) -> Outcome {
        let span = validate::write(buffer.argument(&self.core), offset, data.len() as u64, unit)?;
        // `Device::destroy` may run while an encoder is open, and a check for that costs more than the relay.
        self.writes.belt.use_relay();
        let (destination, is_mixed) = (buffer.at(span), self.mixes(buffer));
        if !is_mixed {
            self.write_to(buffer);
        } else if self.writing != MIXED {
            self.begin_run(buffer, MIXED);
        }
        // SAFETY: the belt has a relay.
        if !unsafe { self.writes.push_short(destination, data) } {
            Supply { buffer, may: May::Wait }.push(&mut self.writes, destination, data)?;
        }
        if is_mixed {
            let buffer = self.uses.add(buffer, Use::Ordinary);
            self.uses.touch(buffer, Bytes::Range(destination, Access::Overwrite));
        }
        Ok(())
    }

    /// Whether a write to `buffer` comes straight after writes to others, and has not yet had a long streak.
    #[inline]
    fn mixes(&mut self, buffer: &Buffer) -> bool {
        let (address, (last, count)) = (buffer.address(), self.streak);
        self.streak = (address, if address == last { count.saturating_add(1) } else { 0 });
        self.writing != 0 && self.writing != address && self.streak.1 < LONG_STREAK
    }

    /// As [`write`](Self::write), for many records.
    pub(crate) fn write_scattered(&mut self, buffer: &Buffer, records: Scattered<'_>) -> Outcome {
        records.check(buffer.argument(&self.core))?;
        self.writes.belt.use_relay();
        self.write_to(buffer);
        Supply { buffer, may: May::Wait }.push_scattered(&mut self.writes, records)
    }

    /// The next records go to `buffer`.
    #[inline]
    pub(super) fn write_to(&mut self, buffer: &Buffer) {
        if !self.is_writing(buffer) {
            self.begin_run(buffer, buffer.address());
            let size = validate::writable(buffer.argument(&self.core)).unwrap_or_default();
            self.writable = (size, buffer.region.extent);
        }
    }

    #[inline]
    fn begin_run(&mut self, first: &Buffer, writing: usize) {
        self.end_writes();
        self.run = (self.uses.add(first, Use::Ordinary), self.writes.records.totals().1);
        self.writing = writing;
    }

    /// Makes a command of the records since the last one.
    #[inline(always)]
    pub(crate) fn end_writes(&mut self) {
        if self.writing != 0 {
            self.end_run();
        }
    }

    fn end_run(&mut self) {
        let ((buffer, before), stretches) = (self.run, self.writes.records.fence());
        let is_mixed = mem::take(&mut self.writing) == MIXED;
        let bytes = self.writes.records.totals().1 - before;
        if bytes > super::write_list::SHORT as u64 {
            Supply::remember(self.uses.buffer(buffer), bytes);
        }
        if !is_mixed {
            self.uses.touch(buffer, Bytes::Writes(stretches.clone()));
        }
        match self.list.last_mut() {
            Some(Command::Writes(last)) => last.end = stretches.end,
            _ if stretches.is_empty() => {}
            _ => self.list.push(Command::Writes(stretches)),
        }
    }

    /// Ends the recording, and makes the bytes of the writes available to the device.
    pub(crate) fn finish(&mut self) -> Outcome {
        self.end_writes();
        match self.writes.belt.last_lease() {
            Some(_) => self.writes.belt.flush(self.core.gpu.pin()?.live()),
            None => Ok(()),
        }
    }

    pub(crate) fn push_group(&mut self, label: &str) {
        if self.core.gpu.shows_labels() {
            let name: Arc<str> = shorten(label).into();
            self.groups.push(Arc::clone(&name));
            if self.groups.len() <= SHOWN_GROUPS {
                self.mark(Marker::Push(name));
            }
        }
    }

    pub(crate) fn pop_group(&mut self) {
        if self.groups.pop().is_some() && self.groups.len() < SHOWN_GROUPS {
            self.mark(Marker::Pop);
        }
    }

    pub(crate) fn insert_marker(&mut self, label: &str) {
        if self.core.gpu.shows_labels() {
            self.mark(Marker::Insert(shorten(label).into()));
        }
    }

    fn mark(&mut self, marker: Marker) {
        self.end_writes();
        self.list.push(Command::Marker(marker));
    }

    fn shown_groups(&self) -> &[Arc<str>] {
        &self.groups[..self.groups.len().min(SHOWN_GROUPS)]
    }

    /// Notes the next command's use of `buffer`. Even an empty one is checked at the submit.
    #[inline(always)]
    pub(super) fn touch(&mut self, buffer: &Buffer, extent: Extent, access: Access, how: Use) {
        self.end_writes();
        let buffer = self.uses.add(buffer, how);
        self.uses.touch(buffer, Bytes::Range(extent, access));
    }

    pub(super) fn for_planner(&self) -> CommandsOf<'_> {
        (&self.list, &self.writes.records)
    }

    /// Keeps all that the commands own from being reused before their submit has finished. That is `serial`
    /// of their own queue, and `until` in the main queue's terms.
    pub(super) fn use_until(&mut self, serial: Serial, until: &LastUse) {
        self.writes.belt.keep_until(until);
        self.raw_lists.iter_mut().for_each(|list| list.use_until(serial));
        self.reads.use_until(serial);
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        let is_usual = self.list.capacity().max(self.uses.capacity()) <= KEPT_RECORDS;
        self.list.clear();
        self.uses.clear();
        self.writes.clear();
        // An uploader's belts must have no relay.
        if is_usual && self.standing != Standing::Admitted {
            let Self { list, uses, writes, .. } = self;
            let mut spare = self.core.spare_lists.lock();
            if spare.len() < MAX_SPARE_LISTS {
                spare.push(Lists(mem::take(list), mem::take(uses), mem::take(writes)));
            }
        }
    }
}
