//! Many writes to one buffer, collected under no lock and given their place in order all at once.
//!
//! The bytes go to leases of host memory that the writer owns, and never to the staging pool, whose other
//! users may be waiting for room. The records are those of any staged write, so the planner treats them alike.

use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, mem};

use super::Buffer;
use crate::engine::buffers::Access;
use crate::error::{Outcome, Reason, Refusal};
use crate::plan::{Extent, KEPT_RECORDS, Transfer};
use crate::util::{Held, prefetch};
use crate::validate::{self, Argument, Unit};
use crate::vulkan::{Hold, Tape};

/// The first lease of a buffer's first writer, unless the buffer is smaller. Each lease costs a dispatch,
/// so a later writer starts with room for what the last one wrote.
const FIRST_LEASE: u64 = 1 << 20;

/// Leases double within these bounds. A longer write has one to itself.
const LEASE: (u64, u64) = (4 << 10, 16 << 20);

/// A longer write may share its copy among threads.
const SIMPLE: usize = 4 << 10;

pub(crate) struct Writer {
    argument: Argument,
    /// The addresses of the buffer.
    extent: Extent,
    /// In call order. They cover all that the tape holds, but for `run`.
    records: Vec<Transfer>,
    /// The destination of the last bytes on the tape, which the next write may continue.
    run: Extent,
    /// How many writes there have been, and the total length of the records.
    count: u64,
    bytes: u64,
    tape: Tape,
    next_lease: u64,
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
        let next_lease = match u64::from(buffer.last_writer_bytes.load(Relaxed)) {
            0 => FIRST_LEASE.min(buffer.shape.size()),
            last => last + last / 4,
        };
        Ok(Self {
            argument,
            extent: buffer.region.extent,
            records,
            run: Extent::default(),
            count: 0,
            bytes: 0,
            tape: Tape::new(),
            next_lease,
            held: Held::new(&engine.held, 0),
            hold: engine.gpu.hold(refusal)?,
            buffer: buffer.clone(),
        })
    }

    pub(crate) fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The usual write: valid, short, and with room at hand. It declines any other, having written nothing.
    #[inline(always)]
    pub(crate) fn write_simply(&mut self, offset: u64, data: &[u8]) -> bool {
        let Ok(span) = validate::write(self.argument, offset, data.len() as u64, Unit::Word) else {
            return false;
        };
        let fits = (1..=SIMPLE).contains(&data.len()) && data.len() <= self.tape.room();
        if !fits || !self.add_to_run(self.extent.at(span)) {
            return false;
        }
        self.tape.append(data, None, self.hold.live());
        true
    }

    /// Writes all of `data` or none of it.
    pub(crate) fn write(&mut self, offset: u64, data: &[u8]) -> Outcome {
        self.buffer.engine.gpu.check()?;
        let span = validate::write(self.argument, offset, data.len() as u64, Unit::Word)?;
        if span.is_empty() {
            self.count += 1;
            return Ok(());
        }
        let destination = self.extent.at(span);
        if destination.start != self.run.end || data.len() > self.tape.room() {
            self.end_run()?;
        }
        let engine = &self.buffer.engine;
        if data.len() > self.tape.room() {
            let most = LEASE.1.min(engine.settings.memory_budget / 16);
            let size = self.next_lease.min(most).max(LEASE.0).max(span.len());
            self.tape.add(engine.lease(size, "vkbuf writer")?);
            self.held.add(size);
            self.next_lease = 2 * size;
        }
        self.tape.append(data, Some(&engine.copier), self.hold.live());
        if self.run.is_empty() {
            self.run.start = destination.start;
        }
        (self.run.end, self.count) = (destination.end, self.count + 1);
        Ok(())
    }

    /// Counts a write whose bytes come next on the tape. It declines if the records would have to grow.
    #[inline(always)]
    fn add_to_run(&mut self, destination: Extent) -> bool {
        if destination.start != self.run.end {
            if self.records.len() == self.records.capacity() || self.run.is_empty() {
                return false;
            }
            self.record_run();
            self.run.start = destination.start;
        }
        (self.run.end, self.count) = (destination.end, self.count + 1);
        true
    }

    #[inline(always)]
    fn record_run(&mut self) {
        let (source, destination) = (self.tape.position() - self.run.len(), self.run);
        prefetch(self.records.as_ptr_range().end, 512);
        self.records.push(Transfer { source, destination });
        self.bytes += destination.len();
    }

    fn end_run(&mut self) -> Outcome {
        if !self.run.is_empty() {
            (self.records.try_reserve(1))
                .map_err(|_| Reason::HostExhausted { what: "more writes" })?;
            self.record_run();
            self.run.start = self.run.end;
        }
        Ok(())
    }

    /// Gives the writes their place among the queue's.
    pub(crate) fn commit(mut self) -> Outcome {
        self.end_run()?;
        let mut leases = self.tape.finish(self.hold.live())?;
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
            let heap = size_of_val(&*records) as u64;
            let serial = entry.stage_all(&mut records, self.bytes);
            buffer.engine.count_garbage(heap, serial, sealed);
            for lease in &mut leases {
                lease.use_until(serial);
                buffer.engine.count_garbage(lease.extent().len(), serial, sealed);
            }
            buffer.last_writer_bytes.store(self.bytes.min(LEASE.1) as u32, Relaxed);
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
