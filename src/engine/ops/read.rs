//! Reading a buffer that cannot be mapped: a copy to host memory, and a memcpy out of that.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Buffer, Commands, Notice, Work};
use crate::engine::Engine;
use crate::engine::buffers::{Access, Use};
use crate::error::Outcome;
use crate::plan::{Command, Serial, Transfer};
use crate::util::{HeapBytes, Held, Mutex};
use crate::validate::{self, Request, Span, Unit};
use crate::vulkan::Lease;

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

impl Engine {
    pub(crate) fn read(
        self: &Arc<Self>,
        buffer: &Buffer,
        request: Request,
    ) -> Outcome<(Notice, Readback)> {
        let span = self.check_read(buffer, request)?;
        let (mut lease, len) = (self.lease(span.len(), "vkbuf read")?, span.len());
        let serial = self.copy_to_host(buffer, span, &mut lease, true)?;
        let bytes = Bytes::InLease { lease, len, _held: Held::new(&self.held, len) };
        Ok((Notice::of_submit(self, serial), Readback(Mutex::new(bytes))))
    }

    pub(crate) fn read_into(
        self: &Arc<Self>,
        buffer: &Buffer,
        offset: u64,
        bytes: &mut [u8],
    ) -> Outcome {
        let mut rest = self.check_read(buffer, Request::new(offset, Some(bytes.len() as u64)))?;
        let collect = |(mut block, serial, chunk): (Lease, Serial, &mut [u8])| {
            self.wait(serial)?;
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
            let span;
            (span, rest) = rest.split(chunk.len() as u64);
            let serial = self.copy_to_host(buffer, span, &mut block, rest.is_empty())?;
            in_flight.push_back((block, serial, chunk));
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

    /// Submits a copy of `span` to the start of `lease`.
    fn copy_to_host(
        self: &Arc<Self>,
        buffer: &Buffer,
        span: Span,
        lease: &mut Lease,
        is_last_chunk: bool,
    ) -> Outcome<Serial> {
        let (source, mut commands) = (buffer.at(span), Commands::new(self));
        if span.is_empty() {
            commands.touch(buffer, source, Access::Read, Use::Read);
        } else {
            commands.touch(buffer, source, Access::Read, Use::ReadBack);
            let destination = lease.prefix(span.len());
            commands.list.push(Command::Copy(Transfer { source: source.start, destination }));
        }
        (commands.stats.reads, commands.stats.bytes_read) = (is_last_chunk.into(), span.len());
        let result = self.submit(Work::of(std::slice::from_mut(&mut commands)));
        lease.use_until(commands.serial());
        Ok(result?)
    }

    /// The copy to `lease` has finished.
    fn copy_out(&self, lease: &mut Lease, bytes: &mut [u8]) -> Outcome {
        let pin = self.gpu.pin()?;
        lease.bytes(lease.prefix(bytes.len() as u64), pin.live()).read(bytes, &self.copier)
    }
}
