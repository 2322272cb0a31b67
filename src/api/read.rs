//! Reading a buffer that cannot be mapped: a copy to host memory, and a memcpy out of that.

use std::collections::VecDeque;
use std::fmt;
use std::ops::{Deref, RangeBounds};
use std::sync::Arc;

use super::core::Core;
use super::heap::{HeapBytes, Held};
use super::progress::Ticket;
use super::recording::Recording;
use super::room::with_room;
use super::submit::Work;
use super::{Buffer, Pending, Queue};
use crate::error::{Outcome, Result};
use crate::plan::{Command, Extent, Transfer};
use crate::sync::Mutex;
use crate::validate::{self, Request, Span, Unit};
use crate::vulkan::{Garbage, HostRange, Placement};

/// Chunks of one read in flight: one being copied out, one arriving, and one queued behind it.
const CHUNKS_IN_FLIGHT: usize = 3;

/// The result of [`Queue::read_buffer`]. It derefs to `[u8]`, starts at a multiple of 16 in memory,
/// and is independent of the device. Clones share the bytes.
#[derive(Clone)]
pub struct ReadBytes(Arc<HeapBytes>);

impl Deref for ReadBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, and nothing writes them once they are in a `ReadBytes`.
        unsafe { std::slice::from_raw_parts(self.0.pointer(), self.0.len()) }
    }
}

impl AsRef<[u8]> for ReadBytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for ReadBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadBytes").field("len", &self.len()).finish()
    }
}

impl Queue {
    /// Reads `range`, at any alignment, as it is after all earlier writes and submits. It submits,
    /// and does not wait for the bytes.
    ///
    /// # Errors
    ///
    /// - `Validation`: the buffer lacks `COPY_SRC`, is mapped, has a map pending, is destroyed or is
    ///   another device's; the range does not fit.
    /// - `OutOfMemory`.
    pub fn read_buffer(
        &self,
        buffer: &Buffer,
        range: impl RangeBounds<u64>,
    ) -> Result<Pending<ReadBytes>> {
        const OPERATION: &str = "read_buffer";
        let (core, label) = (&self.core, buffer.0.label.as_ref());
        let start = |span: Span| {
            let placement = Placement::Shared { label: Some("vkbuf read") };
            let memory = core.allocate(|store| store.allocate_host(span.len(), placement))?;
            let mut landing = Landing {
                core: Arc::clone(core),
                memory,
                len: 0,
                serial: 0,
                held: Some(Held::new(&core.held, span.len())),
            };
            landing.request(buffer, span, true)?;
            let ticket = Ticket::new(landing.serial, false);
            let arrival = Mutex::new(Arrival::Landing(landing));
            Ok(Pending::new(core, ticket, OPERATION, label, move || arrival.lock().bytes()))
        };
        self.check_read(buffer, Request::from_bounds(range))
            .and_then(start)
            .map_err(|reason| core.fail(OPERATION, label, reason))
    }

    /// Fills `bytes` from `offset` on, at any alignment, and blocks until it has. It goes in chunks
    /// within the staging budget, so another thread's write may show in the later chunks alone.
    ///
    /// # Errors
    ///
    /// As for [`read_buffer`](Self::read_buffer). Part of `bytes` may have been filled.
    pub fn read_buffer_into(&self, buffer: &Buffer, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.check_read(buffer, Request::new(offset, Some(bytes.len() as u64)))
            .and_then(|span| self.read_in_chunks(buffer, span, bytes))
            .map_err(|reason| self.core.fail("read_buffer_into", buffer.0.label.as_ref(), reason))
    }

    /// The submit checks the buffer's state again. This refuses before any memory is taken.
    fn check_read(&self, buffer: &Buffer, request: Request) -> Outcome<Span> {
        self.core.progress.check()?;
        let span = validate::source(buffer.0.argument(&self.core), request, Unit::Byte)?;
        validate::available(buffer.0.lock_live()?.buffers[buffer.0.slot].status())?;
        Ok(span)
    }

    fn read_in_chunks(&self, buffer: &Buffer, mut rest: Span, bytes: &mut [u8]) -> Outcome {
        let core = &self.core;
        let collect = |(landing, chunk): (Landing, &mut [u8])| {
            core.wait(landing.serial)?;
            // SAFETY: the copy has finished, and the chunk is as long as it was.
            unsafe { landing.copy_out(chunk.as_mut_ptr()) }
        };
        let mut in_flight = VecDeque::new();
        for chunk in bytes.chunks_mut(core.block_size as usize) {
            // Waiting for room with blocks in hand could deadlock with another reader.
            let memory = loop {
                if in_flight.is_empty() {
                    break with_room(core, || core.borrow_block())?;
                }
                if let Some(Ok(Some(block))) =
                    (in_flight.len() < CHUNKS_IN_FLIGHT).then(|| core.borrow_block())
                {
                    break block;
                }
                in_flight.pop_front().map_or(Ok(()), collect)?;
            };
            let span;
            (span, rest) = rest.split(chunk.len() as u64);
            let mut landing =
                Landing { core: Arc::clone(core), memory, len: 0, serial: 0, held: None };
            landing.request(buffer, span, rest.is_empty())?;
            in_flight.push_back((landing, chunk));
        }
        in_flight.into_iter().try_for_each(collect)?;
        core.progress.notify();
        Ok(())
    }
}

/// Host memory that a copy arrives in. Dropping it hands the memory back.
struct Landing {
    core: Arc<Core>,
    memory: HostRange,
    len: u64,
    /// The submit with the copy; 0 before it.
    serial: u64,
    /// `None` for a block of the staging pool.
    held: Option<Held>,
}

impl Landing {
    fn request(&mut self, buffer: &Buffer, span: Span, is_last_chunk: bool) -> Outcome {
        let source = buffer.0.at(span);
        let mut recording = [Recording::new(&self.core)];
        let [copy] = &mut recording;
        copy.touch(buffer, source, false);
        if !span.is_empty() {
            let destination = Extent::new(self.memory.extent.start, span.len());
            copy.commands.push(Command::Copy(Transfer { source: source.start, destination }));
            copy.meets_host = true;
        }
        (copy.stats.reads, copy.stats.bytes_read) = (is_last_chunk.into(), span.len());
        let result = self.core.submit(Work::of(&mut recording));
        (self.len, self.serial) = (span.len(), recording[0].serial);
        result.map(drop).map_err(Into::into)
    }

    /// # Safety
    ///
    /// `serial` has finished, and `to` is valid for `len` bytes.
    unsafe fn copy_out(&self, to: *mut u8) -> Outcome {
        let _pin = self.core.progress.timeline.pin()?;
        let memory = self.memory.with(Extent::new(self.memory.extent.start, self.len));
        // SAFETY: the pin holds off teardown, and nothing else uses this memory.
        unsafe {
            memory.invalidate(&self.core.gpu)?;
            self.core.copier.copy(memory.pointer(), to, self.len as usize);
        }
        Ok(())
    }
}

impl Drop for Landing {
    fn drop(&mut self) {
        if self.held.is_some() {
            self.core.store.lock().retire(Garbage::Region(self.memory.extent), self.serial);
        } else {
            let mut staging = self.core.staging.lock();
            staging.take_back(self.memory, self.serial);
            staging.reclaim(self.core.progress.reusable());
        }
    }
}

/// The bytes move to the heap when they are first asked for, so that a result which is kept does
/// not stand in the way of `Device::destroy`.
enum Arrival {
    Landing(Landing),
    Copied(ReadBytes),
}

impl Arrival {
    fn bytes(&mut self) -> Outcome<ReadBytes> {
        let landing = match self {
            Self::Copied(bytes) => return Ok(bytes.clone()),
            Self::Landing(landing) => landing,
        };
        let heap = HeapBytes::new(&landing.core.held, landing.len)?;
        // SAFETY: a `Pending` asks only after its serial has finished, and the heap is that long.
        unsafe { landing.copy_out(heap.pointer()) }?;
        let bytes = ReadBytes(Arc::new(heap));
        *self = Self::Copied(bytes.clone());
        Ok(bytes)
    }
}
