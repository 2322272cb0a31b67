//! Reading a buffer that cannot be mapped: a copy to host memory, and a memcpy out of that. At any length it
//! is one step, which sees all of another thread's write or none.

mod long;
mod readback;

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use readback::Readback;
pub(super) use readback::Reads;

use super::buffer::Spares;
use super::lanes::{Access, LiveLane, Use};
use super::{Buffer, Commands, Core, May, Notice, Work};
use crate::error::Outcome;
use crate::plan::{Command, Extent, Transfer};
use crate::util::HeapBytes;
use crate::validate::{self, Request, Span, Unit};
use crate::vulkan::{HostBytes, Live};

/// Where the bytes of one read are, once its notice has succeeded.
pub(crate) struct Read {
    block: Arc<Readback>,
    range: Range<usize>,
}

impl Read {
    /// Adds a read to `commands`, whose notice completes with their submit.
    pub(crate) fn among(
        commands: &mut Commands,
        buffer: &Buffer,
        request: Request,
    ) -> Outcome<(Notice, Self)> {
        let span = validate::source(buffer.argument(&commands.core), request, Unit::Byte)?;
        commands.stats.reads += 1;
        Self::add(commands, buffer, span, May::Wait)
    }

    fn add(
        commands: &mut Commands,
        buffer: &Buffer,
        span: Span,
        may: May,
    ) -> Outcome<(Notice, Self)> {
        let (destination, read) =
            commands.reads.take_room(commands.core.backlog(may), span.len())?;
        let source = buffer.at(span);
        commands.stats.bytes_read += span.len();
        if span.is_empty() {
            commands.touch(buffer, source, Access::Read, Use::Ordinary);
        } else {
            commands.touch(buffer, source, Access::Read, Use::ReadBack);
            commands.list.push(Command::Copy(Transfer { source: source.start, destination }));
        }
        Ok((commands.reads.notice(&commands.core), read))
    }

    /// Submits a read of its own, unless the bytes can be had at once.
    pub(crate) fn submit(
        core: &Arc<Core>,
        buffer: &Buffer,
        request: Request,
    ) -> Outcome<(Notice, Self)> {
        let span = check(core, buffer, request)?;
        if is_readable_now(buffer, &mut buffer.lock_live()?) {
            let mut heap = HeapBytes::new(&core.held, span.len())?;
            if read_now(buffer, span, heap.bytes_mut())? {
                let block = Arc::new(Readback::of_heap(heap));
                return Ok((Notice::ready(core), Self { block, range: 0..span.len() as usize }));
            }
        }
        Self::submit_span(buffer, span)
    }

    fn submit_span(buffer: &Buffer, span: Span) -> Outcome<(Notice, Self)> {
        let mut commands = Commands::new(&buffer.core);
        commands.stats.reads = 1;
        let read = Self::add(&mut commands, buffer, span, May::Submit)?;
        Work::of(slice::from_mut(&mut commands)).submit(&buffer.core)?;
        Ok(read)
    }

    /// Fills `bytes` from `offset` on, and blocks until it has.
    pub(crate) fn blocking(
        core: &Arc<Core>,
        buffer: &Buffer,
        offset: u64,
        bytes: &mut [u8],
    ) -> Outcome {
        let span = check(core, buffer, Request::new(offset, Some(bytes.len() as u64)))?;
        if bytes.is_empty() {
            core.stats.lock().reads += 1;
        } else if !read_now(buffer, span, bytes)? && !long::read_in_pieces(buffer, span, bytes)? {
            collect(Self::submit_span(buffer, span)?, bytes)?;
        }
        Ok(())
    }

    /// The bytes on the heap, where they need no device.
    pub(crate) fn bytes(&self, core: &Core) -> Outcome<(Arc<HeapBytes>, Range<usize>)> {
        Ok((self.block.on_the_heap(core)?, self.range.clone()))
    }

    pub(crate) fn len(&self) -> usize {
        self.range.len()
    }

    /// `bytes` is as long as the read.
    pub(crate) fn copy_to(&self, bytes: &mut [u8], core: &Core) -> Outcome {
        self.block.copy(self.range.start, bytes, core)
    }
}

/// The submit checks the buffer's state again. This refuses before any memory is taken.
fn check(core: &Arc<Core>, buffer: &Buffer, request: Request) -> Outcome<Span> {
    core.gpu.check()?;
    let span = validate::source(buffer.argument(core), request, Unit::Byte)?;
    buffer.check_available().map(|()| span)
}

/// Whether the host may read the buffer's own memory: it is cached, and every submit that has used it has left a
/// receipt.
fn is_readable_now(buffer: &Buffer, lane: &mut LiveLane<'_, Spares>) -> bool {
    let (entry, progress) = (lane.entry(buffer.slot), buffer.core.queue.progress());
    buffer.region.host().is_some_and(|block| block.cached && (block.coherent || !entry.has_gaps()))
        && buffer.core.settings.direct_writes
        && entry.is_ordinary()
        && entry.is_idle(progress.reusable().min(progress.proven()))
        && entry.busy_until().points.is_empty()
}

/// Fills `bytes` from the buffer's own memory, unless that needs a submit.
fn read_now(buffer: &Buffer, span: Span, bytes: &mut [u8]) -> Outcome<bool> {
    let (mut lane, extent) = (buffer.lock_live()?, buffer.at(span));
    if !is_readable_now(buffer, &mut lane) {
        return Ok(false);
    }
    let mut entry = lane.entry(buffer.slot);
    let gaps = entry.take_gaps(Access::Read, extent, drop);
    let read = |mut own: HostBytes<'_>, _: Live<'_>| own.read(bytes, &buffer.core.copier);
    // SAFETY: the buffer is idle, unmapped and alive, and has no job.
    unsafe { buffer.work_on_host(lane, &gaps, (extent, span.len()), read) }??;
    let stats = &mut buffer.core.stats.lock();
    stats.reads += 1;
    stats.bytes_read += span.len();
    Ok(true)
}

fn collect((notice, read): (Notice, Read), bytes: &mut [u8]) -> Outcome {
    notice.outwait()?;
    read.copy_to(bytes, notice.core())
}

/// The part of a lease that holds `len` bytes from `start` on.
fn part(lease: Extent, start: usize, len: usize) -> Extent {
    Extent::new(lease.start + start as u64, len as u64)
}
