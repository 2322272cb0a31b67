//! A queue write: a memcpy into the buffer itself where that is safe, and otherwise into staging,
//! with a record for the next flush. This is the hot path. It takes one lock, the buffer's lane's.

use std::collections::VecDeque;

use super::buffer::BufferInner;
use super::lane::Lane;
use super::room::with_room;
use super::submit::Work;
use crate::error::{Outcome, Reason};
use crate::plan::{Extent, Transfer};
use crate::validate::{self, Span};
use crate::vulkan::HostRange;

/// On an H200 a short write through the BAR takes 250 ns, several times a staged one. So a lane makes
/// only this many between flushes, which is about the cost of the submit that they may save.
const MAX_UNCACHED_WRITES: u32 = 16;
const SHORT: u64 = 1 << 10;

/// Past this many bytes the memcpy costs far more than the general path's bookkeeping.
const SIMPLE: usize = 4 << 10;

/// A write that does not fit goes in chunks that hide the cost of a submit. With three in flight they
/// stay in the cache: 256 MiB took 20 ms on lavapipe, against 33 when they filled the budget.
const CHUNK: u64 = 4 << 20;
const CHUNKS_IN_FLIGHT: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Path {
    Direct,
    Staged,
}

impl BufferInner {
    /// The usual write, in few instructions: short, in whole words, with room at hand.
    /// It declines any other, having changed nothing.
    #[inline(always)]
    pub(super) fn write_simply(&self, span: Span, data: &[u8]) -> bool {
        let destination = self.at(span);
        if !(1..=SIMPLE).contains(&data.len()) || !destination.is_word_aligned() {
            return false;
        }
        assert_eq!(span.len(), data.len() as u64);
        let lane = &mut *self.lock();
        let state = &lane.buffers[self.slot];
        if self.core.progress.lost().is_some() || validate::available(state.status()).is_err() {
            return false;
        }
        let target = if let Some(host) = self.direct_access(lane, destination) {
            self.begin_direct(lane, host);
            host
        } else {
            let fits =
                |room: &HostRange| room.extent.len() > span.len() && room.extent.is_word_aligned();
            if !lane.room.front().is_some_and(fits) || lane.batch.len() >= lane.max_records {
                return false;
            }
            self.overwrite(lane, None, destination);
            let source = self.stage(lane, destination);
            source.prefetch_following();
            source
        };
        lane.stats.writes += 1;
        lane.stats.bytes_written += span.len();
        // SAFETY: as in `write_at_once` or `write_staged`.
        unsafe { target.pointer().copy_from_nonoverlapping(data.as_ptr(), data.len()) };
        true
    }

    /// Writes all of `data`, which is as long as `span`, waiting for room if it must.
    pub(super) fn write(&self, span: Span, data: &[u8]) -> Outcome {
        if span.len() <= self.core.limits.staging_budget {
            match self.write_at_once(span, data, true) {
                Ok(Some(_)) => return Ok(()),
                Err(reason) if !reason.is_out_of_memory() => return Err(reason),
                _ => {}
            }
        }
        self.write_in_chunks(span, data)
    }

    /// Writes all of `data` or none of it, and never waits for the GPU.
    pub(super) fn try_write(&self, span: Span, data: &[u8]) -> Outcome {
        let (size, budget) = (span.len(), self.core.limits.staging_budget);
        match self.write_at_once(span, data, true)? {
            Some(_) => Ok(()),
            None if size > budget => Err(Reason::TooLargeToStage { size, budget }),
            None => Err(Reason::StagingFull { size, budget }),
        }
    }

    /// Each chunk is submitted while the next is copied.
    fn write_in_chunks(&self, mut rest: Span, mut data: &[u8]) -> Outcome {
        let _span = tracing::debug_span!("write in chunks", bytes = data.len()).entered();
        let chunk_size = CHUNK.min(self.core.limits.staging_budget / 16 * 4);
        let mut in_flight = VecDeque::new();
        loop {
            let (span, chunk);
            (span, rest) = rest.split(chunk_size);
            (chunk, data) = data.split_at(span.len() as usize);
            let path = with_room(&self.core, || self.write_at_once(span, chunk, rest.is_empty()))?;
            if rest.is_empty() {
                return Ok(());
            }
            if path == Path::Staged {
                in_flight.push_back(self.core.submit(Work::default())?);
            }
            if in_flight.len() == CHUNKS_IN_FLIGHT {
                in_flight.pop_front().map_or(Ok(()), |oldest| self.core.stall(oldest))?;
            }
        }
    }

    /// Gives `None`, having changed nothing, if staging has no room.
    fn write_at_once(&self, span: Span, data: &[u8], is_last_chunk: bool) -> Outcome<Option<Path>> {
        assert_eq!(span.len(), data.len() as u64);
        let lane = &mut *self.lock_live()?;
        validate::available(lane.buffers[self.slot].status())?;
        let destination = self.at(span);
        let path = if span.is_empty() {
            Path::Direct
        } else if let Some(host) = self.direct_access(lane, destination) {
            self.begin_direct(lane, host);
            // SAFETY: the range is `data.len()` bytes of a live, idle buffer whose lane is locked. The
            // buffer is unmapped, so `data` is no view of it.
            unsafe { self.core.copier.copy(data.as_ptr(), host.pointer(), data.len()) };
            Path::Direct
        } else {
            // Aligning the source with the destination skips up to three bytes, in two ranges at most.
            let cursor = lane.room.front().map_or(0, |room| room.extent.start);
            let bytes =
                span.len() + if (cursor | destination.start).is_multiple_of(4) { 0 } else { 6 };
            let has_room = lane.room_bytes >= bytes && lane.batch.len() < lane.max_records;
            if !has_room && !self.core.refill(lane, bytes)? {
                return Ok(None);
            }
            self.write_staged(lane, destination, data);
            Path::Staged
        };
        lane.stats.writes += u64::from(is_last_chunk);
        lane.stats.bytes_written += span.len();
        Ok(Some(path))
    }

    #[inline(always)]
    fn direct_access(&self, lane: &mut Lane, destination: Extent) -> Option<HostRange> {
        let host = self.region.host().filter(|_| self.core.options.direct_writes)?;
        // Uncached memory is zeroed by the GPU, later, which would undo a write to part of a word.
        let safe = host.is_coherent() && (host.is_cached() || destination.is_word_aligned());
        if !safe || !lane.is_idle(self.slot, &self.core) {
            return None;
        }
        if !host.is_cached() && destination.len() < SHORT {
            if lane.uncached_writes == MAX_UNCACHED_WRITES {
                return None;
            }
            lane.uncached_writes += 1;
        }
        Some(host.with(destination))
    }

    #[inline(always)]
    fn begin_direct(&self, lane: &mut Lane, host: HostRange) {
        self.overwrite(lane, Some(host), host.extent);
        lane.stats.bytes_direct += host.extent.len();
    }

    /// Takes `destination` out of what is unzeroed. `host` is as for [`Lane::zero`].
    #[inline(always)]
    fn overwrite(&self, lane: &mut Lane, host: Option<HostRange>, destination: Extent) {
        if lane.buffers[self.slot].unzeroed.may_touch(destination) {
            out_of_line(move || {
                lane.zero(self.slot, host, |unzeroed, mut zero| {
                    unzeroed.overwrite(destination, &mut zero, &mut |_| {})
                });
                // The GPU may now have gaps to zero.
                lane.batch.meets_host |= self.shape.usage().is_mappable()
                    && lane.buffers[self.slot].last_use > lane.sealed;
            });
        }
    }

    /// The lane has room.
    fn write_staged(&self, lane: &mut Lane, mut destination: Extent, mut data: &[u8]) {
        self.overwrite(lane, None, destination);
        while !data.is_empty() {
            let room = &mut lane.room[0].extent;
            // Source and destination agree modulo 4, so whole words stay fit for the shader.
            lane.room_bytes -= room.take(destination.start.wrapping_sub(room.start) % 4).len();
            let piece = destination.take(room.len());
            if !piece.is_empty() {
                let bytes;
                (bytes, data) = data.split_at(piece.len() as usize);
                let source = self.stage(lane, piece);
                // SAFETY: the lane alone has this staging range, and it is alive while the lane is locked.
                unsafe { self.core.copier.copy(bytes.as_ptr(), source.pointer(), bytes.len()) };
            }
            if lane.room[0].extent.is_empty() {
                lane.room.pop_front();
            }
        }
    }

    /// Records a write from the front of the lane's room, which is long enough, and returns that
    /// part of it for the caller to fill.
    #[inline(always)]
    fn stage(&self, lane: &mut Lane, destination: Extent) -> HostRange {
        let room = &mut lane.room[0];
        let source = room.with(Extent::new(room.extent.start, destination.len()));
        room.extent.start = source.extent.end;
        lane.room_bytes -= destination.len();
        lane.stats.bytes_staged += destination.len();

        let serial = lane.next_serial();
        let state = &mut lane.buffers[self.slot];
        state.last_use = serial;
        lane.batch.meets_engine |= state.guards > 0;
        lane.batch.meets_host |= self.shape.usage().is_mappable();
        Transfer { source: source.extent.start, destination }.append_to(&mut lane.batch.writes);
        source
    }
}

/// Keeps a rare path's registers and stack out of a hot one.
#[inline(never)]
pub(super) fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
    work()
}
