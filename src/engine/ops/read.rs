//! Reading a buffer that cannot be mapped: a copy to host memory, and a memcpy out of that.

use std::collections::VecDeque;
use std::slice;
use std::sync::Arc;

use super::{Buffer, Commands, Notice, Work};
use crate::engine::Engine;
use crate::engine::buffers::{Access, Use};
use crate::engine::queue::{Awaited, Ticket};
use crate::error::{Outcome, Reason};
use crate::plan::{Command, Extent, Serial, Transfer};
use crate::util::{HeapBytes, Held, Mutex};
use crate::validate::{self, Request, Span, Unit};
use crate::vulkan::{LastUse, Lease};

/// Chunks of one read in flight: one being copied out, one arriving, and one queued behind it.
const CHUNKS_IN_FLIGHT: usize = 3;

/// The bytes of one read. They move to the heap when they are first asked for, so that a result which
/// is kept does not stand in the way of `Device::destroy`.
pub(crate) struct Readback(Mutex<Bytes>);

enum Bytes {
    InLease { lease: Lease, len: u64, _held: Held },
    OnHeap(Arc<HeapBytes>),
}

impl Readback {
    /// The read's notice must have succeeded.
    pub(crate) fn bytes(&self, engine: &Engine) -> Outcome<Arc<HeapBytes>> {
        let mut bytes = self.0.lock();
        let (lease, len) = match &mut *bytes {
            Bytes::OnHeap(heap) => return Ok(Arc::clone(heap)),
            Bytes::InLease { lease, len, .. } => (lease, *len),
        };
        let mut heap = HeapBytes::new(&engine.held, len)?;
        engine.copy_out(lease, heap.bytes_mut())?;
        let heap = Arc::new(heap);
        *bytes = Bytes::OnHeap(Arc::clone(&heap));
        Ok(heap)
    }
}

/// A read among some [`Commands`]. If they are dropped before they are submitted, it ends with `Abort`.
pub(super) struct ListedRead {
    pub(super) ticket: Arc<Ticket>,
    bytes: Arc<Readback>,
}

impl ListedRead {
    pub(super) fn use_until(&self, serial: Serial) {
        if let Bytes::InLease { lease, .. } = &mut *self.bytes.0.lock() {
            lease.use_until(serial);
        }
    }
}

impl Drop for ListedRead {
    fn drop(&mut self) {
        if self.ticket.serial().is_none() {
            self.ticket.settle(Err(Reason::ReadAborted));
            self.ticket.wake();
        }
    }
}

impl Commands {
    /// Adds a read, whose notice completes with the submit of these commands.
    pub(crate) fn read(
        &mut self,
        buffer: &Buffer,
        request: Request,
    ) -> Outcome<(Notice, Arc<Readback>)> {
        let span = validate::source(buffer.argument(&self.engine), request, Unit::Byte)?;
        let (lease, len) = (self.engine.lease(span.len(), "vkbuf read")?, span.len());
        self.copy_to_host(buffer, span, lease.prefix(len));
        self.stats.reads += 1;
        let bytes = Bytes::InLease { lease, len, _held: Held::new(&self.engine.held, len) };
        let (ticket, bytes) =
            (Ticket::unsubmitted(Awaited::Work), Arc::new(Readback(Mutex::new(bytes))));
        self.reads.push(ListedRead { ticket: Arc::clone(&ticket), bytes: Arc::clone(&bytes) });
        Ok((Notice::new(&self.engine, ticket), bytes))
    }

    fn copy_to_host(&mut self, buffer: &Buffer, span: Span, destination: Extent) {
        let source = buffer.at(span);
        self.stats.bytes_read += span.len();
        if span.is_empty() {
            self.touch(buffer, source, Access::Read, Use::Ordinary);
        } else {
            self.touch(buffer, source, Access::Read, Use::ReadBack);
            self.list.push(Command::Copy(Transfer { source: source.start, destination }));
        }
    }
}

impl Engine {
    pub(crate) fn read(
        self: &Arc<Self>,
        buffer: &Buffer,
        request: Request,
    ) -> Outcome<(Notice, Arc<Readback>)> {
        self.check_read(buffer, request)?;
        let mut commands = Commands::new(self);
        let read = commands.read(buffer, request)?;
        self.submit(Work::of(slice::from_mut(&mut commands)))?;
        Ok(read)
    }

    pub(crate) fn read_into(
        self: &Arc<Self>,
        buffer: &Buffer,
        offset: u64,
        bytes: &mut [u8],
    ) -> Outcome {
        let mut rest = self.check_read(buffer, Request::new(offset, Some(bytes.len() as u64)))?;
        let collect = |(mut block, serial, chunk): (Lease, Serial, &mut [u8])| {
            self.wait(&LastUse::at(serial))?;
            self.copy_out(&mut block, chunk)?;
            drop(block);
            self.staging.reclaim(self.queue.progress().reusable());
            Outcome::Ok(())
        };
        let lend = || Ok(self.staging.lend_block());
        let mut in_flight = VecDeque::new();
        for chunk in bytes.chunks_mut(self.staging.block_size() as usize) {
            // Waiting for room with blocks in hand could deadlock with another reader.
            let mut block = loop {
                if in_flight.is_empty() {
                    break self.with_staging(lend)?;
                }
                if in_flight.len() < CHUNKS_IN_FLIGHT
                    && let Ok(Some(block)) = self.try_with_staging(lend)
                {
                    break block;
                }
                in_flight.pop_front().map_or(Ok(()), collect)?;
            };
            let (span, mut commands);
            ((span, rest), commands) = (rest.split(chunk.len() as u64), Commands::new(self));
            commands.copy_to_host(buffer, span, block.prefix(span.len()));
            commands.stats.reads = rest.is_empty().into();
            let submitted = self.submit(Work::of(slice::from_mut(&mut commands)));
            block.use_until(commands.serial());
            in_flight.push_back((block, submitted?, chunk));
        }
        in_flight.into_iter().try_for_each(collect)?;
        self.notify();
        Ok(())
    }

    /// The submit checks the buffer's state again. This refuses before any memory is taken.
    fn check_read(self: &Arc<Self>, buffer: &Buffer, request: Request) -> Outcome<Span> {
        self.gpu.check()?;
        let span = validate::source(buffer.argument(self), request, Unit::Byte)?;
        validate::available(buffer.lock_live()?.entry(buffer.slot).status())?;
        Ok(span)
    }

    /// The copy to `lease` has finished.
    fn copy_out(&self, lease: &mut Lease, bytes: &mut [u8]) -> Outcome {
        let pin = self.gpu.pin()?;
        lease.bytes(lease.prefix(bytes.len() as u64), pin.live()).read(bytes, &self.copier)
    }
}
