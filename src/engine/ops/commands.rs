//! What an encoder, a read or an uploader has collected, from its first command until the submit. Each command is
//! validated and kept as plain data: the barriers and the zeroing are known only at the submit.

use std::collections::HashMap;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use super::Buffer;
use super::buffer::Kept;
use super::read::ListedRead;
use crate::engine::buffers::{Access, Use};
use crate::engine::{Engine, Route};
use crate::error::{Outcome, Reason, Refusal, shorten};
use crate::plan::{Command, Extent, Marker, Serial, Transfer};
use crate::stats::Stats;
use crate::util::Held;
use crate::validate::{self, Request, Unit};
use crate::vulkan::{CommandList, Lease};

/// This many buffers are found by a scan, which is faster than hashing.
const SCANNED: usize = 8;

/// Each command buffer repeats the debug groups that it lies in, so deeper ones are not shown.
const SHOWN_GROUPS: usize = 32;

/// The longest lists that are kept for the next encoder: 2 MiB in all.
const KEPT: usize = 1 << 15;

pub(crate) struct Commands {
    pub(super) list: Vec<Command>,
    /// The debug groups that are open, on a device that shows labels.
    groups: Vec<Arc<str>>,
    /// Each buffer that is named, once, with the most that is done to it.
    pub(super) buffers: Vec<(Buffer, Use)>,
    /// Where the buffers past the first few are in `buffers`, by address.
    indices: HashMap<usize, usize>,
    /// In order. A submit decides zeroing from these.
    pub(super) touches: Vec<Touch>,
    /// The bytes of the writes, and where the submit has put them.
    data: Vec<u8>,
    uploaded: Option<Lease>,
    held: Option<Held>,
    /// What `record_raw` closures have recorded into.
    pub(super) raw_lists: Vec<CommandList>,
    pub(super) reads: Vec<ListedRead>,
    /// An uploader's buffers, which were checked as they were added and are not checked again.
    pub(super) kept: Vec<Kept>,
    pub(super) route: Route,
    /// The submit that carries the commands; 0 until that is sealed.
    serial: Serial,
    pub(super) stats: Stats,
    pub(super) engine: Arc<Engine>,
}

// As for `Engine`, whose memory and command buffers it borrows.
impl UnwindSafe for Commands {}
impl RefUnwindSafe for Commands {}

/// A finished encoder's lists, emptied, for the next. Growing them afresh costs page faults.
#[derive(Default)]
pub(crate) struct Lists(Vec<Command>, Vec<Touch>);

pub(super) struct Touch {
    /// An index into `Commands::buffers`.
    pub(super) buffer: usize,
    pub(super) extent: Extent,
    pub(super) access: Access,
}

/// For `map_err`: names the buffer at fault.
pub(super) fn blame(buffer: &Buffer) -> impl Fn(Reason) -> Refusal {
    move |reason| Refusal::of(buffer.label(), reason)
}

impl Commands {
    pub(crate) fn new(engine: &Arc<Engine>) -> Self {
        let Lists(list, touches) = std::mem::take(&mut *engine.spare_lists.lock());
        Self {
            list,
            groups: Vec::new(),
            buffers: Vec::new(),
            indices: HashMap::new(),
            touches,
            data: Vec::new(),
            uploaded: None,
            held: None,
            raw_lists: Vec::new(),
            reads: Vec::new(),
            kept: Vec::new(),
            route: Route::Main,
            serial: Serial::default(),
            stats: Stats::default(),
            engine: Arc::clone(engine),
        }
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// Makes sure that one more command, with up to `touches` ranges, cannot run out of heap memory.
    #[inline]
    pub(crate) fn make_room(&mut self, touches: usize) -> Outcome {
        (self.list.try_reserve(1))
            .and_then(|()| self.touches.try_reserve(touches))
            .and_then(|()| self.buffers.try_reserve(touches))
            .map_err(|_| Reason::HostExhausted { what: "more commands" })
    }

    #[inline]
    pub(crate) fn fill(
        &mut self,
        buffer: &Buffer,
        request: Request,
        value: u32,
    ) -> Result<(), Refusal> {
        let span = validate::destination(buffer.argument(&self.engine), request, Unit::Word)
            .map_err(blame(buffer))?;
        let destination = buffer.at(span);
        self.overwrite(buffer, destination, Command::Fill { destination, value });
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
            validate::source(from.argument(&self.engine), request, unit).map_err(blame(from))?;
        let request = Request::new(offset, Some(read.len()));
        let written =
            validate::destination(to.argument(&self.engine), request, unit).map_err(blame(to))?;
        if from == to {
            validate::copy_within(read, written, unit).map_err(blame(to))?;
        }
        let (source, destination) = (from.at(read), to.at(written));
        self.touch(from, source, Access::Read, Use::Ordinary);
        self.overwrite(
            to,
            destination,
            Command::Copy(Transfer { source: source.start, destination }),
        );
        self.stats.copies += 1;
        self.stats.bytes_copied += read.len();
        Ok(())
    }

    /// Keeps a copy of `data`, and adds a command that writes it.
    pub(crate) fn write(
        &mut self,
        buffer: &Buffer,
        offset: u64,
        data: &[u8],
    ) -> Result<(), Refusal> {
        let (source, size) = (self.data.len() as u64, data.len() as u64);
        let span = validate::write(buffer.argument(&self.engine), offset, size, Unit::Word)
            .map_err(blame(buffer))?;
        validate::encoder_data(source + size, self.engine.gpu.info.max_buffer_size)
            .map_err(blame(buffer))?;
        (self.data.try_reserve(data.len()))
            .map_err(|_| blame(buffer)(Reason::HostExhausted { what: "a copy of the data" }))?;
        self.data.extend_from_slice(data);
        self.held.get_or_insert_with(|| Held::new(&self.engine.held, 0)).add(size);
        let destination = buffer.at(span);
        self.overwrite(buffer, destination, Command::Write(Transfer { source, destination }));
        self.stats.writes += 1;
        self.stats.bytes_written += size;
        self.stats.bytes_staged += size;
        Ok(())
    }

    /// Adds a write that is not empty, from host memory that the caller keeps alive. Commands that have
    /// such writes have no data of their own.
    pub(super) fn write_from(&mut self, buffer: &Kept, write: Transfer) {
        if self.kept.last().is_none_or(|last| last.buffer() != buffer.buffer()) {
            self.kept.push(buffer.clone());
        } else if let (Some(Command::Write(last)), Some(touch)) =
            (self.list.last_mut(), self.touches.last_mut())
            && last.absorb(write)
        {
            return touch.extent = last.destination;
        }
        self.overwrite(buffer.buffer(), write.destination, Command::Write(write));
    }

    pub(crate) fn push_group(&mut self, label: &str) {
        if self.engine.gpu.shows_labels() {
            let name: Arc<str> = shorten(label).into();
            self.groups.push(Arc::clone(&name));
            if self.groups.len() <= SHOWN_GROUPS {
                self.list.push(Command::Marker(Marker::Push(name)));
            }
        }
    }

    pub(crate) fn pop_group(&mut self) {
        if self.groups.pop().is_some() && self.groups.len() < SHOWN_GROUPS {
            self.list.push(Command::Marker(Marker::Pop));
        }
    }

    pub(crate) fn insert_marker(&mut self, label: &str) {
        if self.engine.gpu.shows_labels() {
            self.list.push(Command::Marker(Marker::Insert(shorten(label).into())));
        }
    }

    pub(super) fn shown_groups(&self) -> &[Arc<str>] {
        &self.groups[..self.groups.len().min(SHOWN_GROUPS)]
    }

    /// Notes a use of `buffer`. Even an empty one is checked at the submit.
    #[inline(always)]
    pub(super) fn touch(&mut self, buffer: &Buffer, extent: Extent, access: Access, how: Use) {
        let count = self.buffers.len();
        let index = match self.buffers.iter().take(SCANNED).position(|(known, _)| known == buffer) {
            Some(index) => index,
            None if count < SCANNED => count,
            None => *self.indices.entry(std::ptr::from_ref(&**buffer).addr()).or_insert(count),
        };
        match self.buffers.get_mut(index) {
            Some((_, most)) => *most = how.max(*most),
            None => self.buffers.push((buffer.clone(), how)),
        }
        self.touches.push(Touch { buffer: index, extent, access });
    }

    /// Adds a command that writes all of `extent` of `buffer`, unless that is empty.
    #[inline(always)]
    fn overwrite(&mut self, buffer: &Buffer, extent: Extent, command: Command) {
        self.touch(buffer, extent, Access::Overwrite, Use::Ordinary);
        if !extent.is_empty() {
            self.list.push(command);
        }
    }

    /// Moves the data of the writes to where the GPU can read it. Must run under no lock.
    pub(super) fn upload(&mut self) -> Outcome {
        if self.data.is_empty() || self.uploaded.is_some() {
            return Ok(());
        }
        let (engine, len) = (&self.engine, self.data.len() as u64);
        let (mut lease, pin) = (engine.lease(len, "vkbuf encoder data")?, engine.gpu.pin()?);
        let mut bytes = lease.bytes(lease.prefix(len), pin.live());
        bytes.write(&self.data, &engine.copier);
        bytes.flush()?;
        self.uploaded = Some(lease);
        Ok(())
    }

    /// The commands, and the address of their data.
    pub(super) fn for_planner(&self) -> (&[Command], u64) {
        (&self.list, self.uploaded.as_ref().map_or(0, |lease| lease.extent().start))
    }

    pub(super) fn serial(&self) -> Serial {
        self.serial
    }

    /// Keeps all that the commands own from being reused before `serial` has finished.
    pub(super) fn use_until(&mut self, serial: Serial) {
        self.serial = serial;
        self.uploaded.iter_mut().for_each(|lease| lease.use_until(serial));
        self.raw_lists.iter_mut().for_each(|list| list.use_until(serial));
        self.reads.iter().for_each(|read| read.use_until(serial));
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        if self.list.capacity().max(self.touches.capacity()) <= KEPT {
            self.list.clear();
            self.touches.clear();
            let lists = Lists(std::mem::take(&mut self.list), std::mem::take(&mut self.touches));
            let mut spare = self.engine.spare_lists.lock();
            if lists.0.capacity() > spare.0.capacity() {
                *spare = lists;
            }
        }
    }
}
