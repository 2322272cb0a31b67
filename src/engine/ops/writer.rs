//! Many writes to one buffer, collected under no lock and given their place in order all at once.
//!
//! The bytes go to chunks of host memory that the writer owns, and never to the staging pool, whose other
//! users may be waiting for room. The records are those of any staged write, so the planner treats them alike.

use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, mem};

use super::Buffer;
use crate::engine::buffers::Access;
use crate::error::{Outcome, Reason, Refusal};
use crate::plan::{Extent, KEPT_RECORDS, Transfer};
use crate::util::{Held, drain_stores};
use crate::validate::{self, Argument, Unit};
use crate::vulkan::{Hold, Lease};

/// The first chunk of a buffer's first writer, unless the buffer is smaller. Each chunk costs a dispatch,
/// so a later writer starts with room for what the last one wrote.
const FIRST_CHUNK: u64 = 1 << 20;

/// Chunks double within these bounds. A longer write has one to itself.
const CHUNK: (u64, u64) = (4 << 10, 16 << 20);

pub(crate) struct Writer {
    argument: Argument,
    /// In call order.
    records: Vec<Transfer>,
    /// The writes so far, and their total length.
    count: u64,
    bytes: u64,
    /// The last one is in use, and `room` is the rest of it.
    chunks: Vec<Lease>,
    room: Extent,
    next_chunk: u64,
    held: Held,
    hold: Hold,
    buffer: Buffer,
}

impl Writer {
    /// `argument` describes `buffer`. The commit checks the buffer's state again.
    pub(crate) fn new(buffer: &Buffer, argument: Argument) -> Outcome<Self> {
        let engine = &buffer.engine;
        validate::write(argument, 0, 0, Unit::Word)?;
        let mut lane = buffer.lock_available(Extent::default())?;
        let records = mem::take(&mut lane.extra().spare_records);
        drop(lane);
        engine.flush_garbage()?;
        let refusal = Refusal::of(buffer.label(), Reason::StillWriting { what: "a BufferWriter" });
        let next_chunk = match u64::from(buffer.last_writer_bytes.load(Relaxed)) {
            0 => FIRST_CHUNK.min(buffer.shape.size()),
            last => last + last / 4,
        };
        Ok(Self {
            argument,
            records,
            count: 0,
            bytes: 0,
            chunks: Vec::new(),
            room: Extent::default(),
            next_chunk,
            held: Held::new(&engine.held, 0),
            hold: engine.gpu.hold(refusal)?,
            buffer: buffer.clone(),
        })
    }

    pub(crate) fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The usual write: valid, not empty, and with room at hand. It declines any other, having written nothing.
    #[inline(always)]
    pub(crate) fn write_simply(&mut self, offset: u64, data: &[u8]) -> bool {
        let len = data.len() as u64;
        let (Ok(span), Some(chunk)) =
            (validate::write(self.argument, offset, len, Unit::Word), self.chunks.last_mut())
        else {
            return false;
        };
        if !(1..=self.room.len()).contains(&len) || self.records.len() == self.records.capacity() {
            return false;
        }
        let source = Extent::new(self.room.start, len);
        self.room.start = source.end;
        Transfer { source: source.start, destination: self.buffer.at(span) }
            .append_to(&mut self.records);
        self.count += 1;
        self.bytes += len;
        chunk.bytes(source, self.hold.live()).write_undrained(data, &self.buffer.engine.copier);
        true
    }

    /// Writes all of `data` or none of it.
    pub(crate) fn write(&mut self, offset: u64, data: &[u8]) -> Outcome {
        let (engine, len) = (&self.buffer.engine, data.len() as u64);
        engine.gpu.check()?;
        validate::write(self.argument, offset, len, Unit::Word)?;
        self.records.try_reserve(1).map_err(|_| Reason::HostExhausted { what: "more writes" })?;
        if len > self.room.len() {
            let most = CHUNK.1.min(engine.settings.memory_budget / 16);
            let size = self.next_chunk.min(most).max(CHUNK.0).max(len);
            let chunk = engine.lease(size, "vkbuf writer")?;
            self.held.add(size);
            (self.room, self.next_chunk) = (chunk.extent(), 2 * size);
            self.chunks.push(chunk);
        }
        if !self.write_simply(offset, data) {
            debug_assert!(data.is_empty());
            self.count += 1;
        }
        Ok(())
    }

    /// Gives the writes their place among the queue's.
    pub(crate) fn commit(mut self) -> Outcome {
        drain_stores();
        for chunk in &mut self.chunks {
            chunk.bytes(chunk.extent(), self.hold.live()).flush()?;
        }
        let (buffer, mut records) = (&self.buffer, self.records);
        let mut lane = buffer.lock_available(Extent::default())?;
        if lane.entry(buffer.slot).has_jobs() {
            drop(lane);
            let hull = records.iter().map(|write| write.destination).reduce(Extent::hull);
            lane = buffer.lock_available(hull.unwrap_or_default())?;
        }
        let sealed = lane.sealed();
        let mut entry = lane.entry(buffer.slot);
        entry.stats().writes += self.count;
        entry.stats().bytes_written += self.bytes;
        for write in &records {
            if !entry.has_gaps() {
                break;
            }
            entry.zero_for(Access::Overwrite, write.destination, drop);
        }
        if !records.is_empty() {
            let heap = Extent::new(0, size_of_val(&*records) as u64);
            let serial = entry.stage_all(&mut records, self.bytes);
            buffer.engine.count_garbage(heap, serial, sealed);
            for chunk in &mut self.chunks {
                chunk.use_until(serial);
                buffer.engine.count_garbage(chunk.extent(), serial, sealed);
            }
            buffer.last_writer_bytes.store(self.bytes.min(CHUNK.1) as u32, Relaxed);
        }
        if records.capacity() <= KEPT_RECORDS {
            lane.extra().spare_records = records;
        }
        Ok(())
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} writes to {:?}", self.count, self.buffer)
    }
}
