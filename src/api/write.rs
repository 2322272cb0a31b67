//! A queue write: a memcpy into the buffer itself where that is safe, and otherwise into staging,
//! with a record for the next flush. This is the hot path. It takes one lock, the buffer's lane's.

use super::buffer::BufferInner;
use super::lane::Lane;
use super::room::with_room;
use super::submit::Work;
use crate::error::{Outcome, Reason};
use crate::plan::{Extent, Transfer};
use crate::validate::{self, Span};
use crate::vulkan::HostRange;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Path {
    Direct,
    Staged,
}

impl BufferInner {
    /// Writes all of `data`, which is as long as `span`, waiting for room if it must.
    #[inline]
    pub(super) fn write(&self, span: Span, data: &[u8]) -> Outcome {
        if span.len() <= self.core.staging_capacity {
            match self.write_at_once(span, data, true) {
                Ok(Some(_)) => return Ok(()),
                Err(reason) if !reason.is_out_of_memory() => return Err(reason),
                _ => {}
            }
        }
        self.write_in_chunks(span, data)
    }

    /// Writes all of `data` or none of it, and never waits for the GPU.
    #[inline]
    pub(super) fn try_write(&self, span: Span, data: &[u8]) -> Outcome {
        let full =
            || Reason::StagingFull { size: span.len(), budget: self.core.limits.staging_budget };
        self.write_at_once(span, data, true)?.map(drop).ok_or_else(full)
    }

    /// Each chunk is submitted while the next is copied.
    #[inline(never)]
    fn write_in_chunks(&self, mut rest: Span, mut data: &[u8]) -> Outcome {
        let _span = tracing::debug_span!("write in chunks", bytes = data.len()).entered();
        loop {
            let (span, chunk);
            (span, rest) = rest.split(self.core.block_size);
            (chunk, data) = data.split_at(span.len() as usize);
            let path = with_room(&self.core, || self.write_at_once(span, chunk, rest.is_empty()))?;
            if rest.is_empty() {
                return Ok(());
            }
            if path == Path::Staged {
                self.core.submit(Work::default())?;
            }
        }
    }

    /// Gives `None`, having changed nothing, if staging has no room.
    #[inline]
    fn write_at_once(&self, span: Span, data: &[u8], is_last_chunk: bool) -> Outcome<Option<Path>> {
        assert_eq!(span.len(), data.len() as u64);
        let lane = &mut *self.lock_live()?;
        validate::available(lane.buffers[self.slot].status())?;
        let destination = self.at(span);
        let path = if span.is_empty() {
            Path::Direct
        } else if let Some(host) = self.direct_access(lane, destination) {
            self.write_direct(lane, host, data);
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

    #[inline]
    fn direct_access(&self, lane: &Lane, destination: Extent) -> Option<HostRange> {
        let host = self.region.host().filter(|_| self.core.options.direct_writes)?;
        // Uncached memory is zeroed by the GPU, later, which would undo a write to part of a word.
        let safe = host.is_coherent() && (host.is_cached() || destination.is_word_aligned());
        (safe && lane.is_idle(self.slot, &self.core)).then(|| host.with(destination))
    }

    #[inline]
    fn write_direct(&self, lane: &mut Lane, host: HostRange, data: &[u8]) {
        lane.zero(self.slot, Some(host), |unzeroed, mut zero| {
            unzeroed.overwrite(host.extent, &mut zero, &mut |_| {})
        });
        // SAFETY: the range is `data.len()` bytes of a live, idle buffer whose lane is locked. The
        // buffer is unmapped, so `data` is no view of it.
        unsafe { self.core.copier.copy(data.as_ptr(), host.pointer(), data.len()) };
        lane.stats.bytes_direct += data.len() as u64;
        // The GPU may now have gaps to zero.
        lane.batch.meets_host |=
            self.shape.usage().is_mappable() && lane.buffers[self.slot].last_use > lane.sealed;
    }

    /// The lane has room.
    #[inline]
    fn write_staged(&self, lane: &mut Lane, mut destination: Extent, mut data: &[u8]) {
        lane.zero(self.slot, None, |unzeroed, mut zero| {
            unzeroed.overwrite(destination, &mut zero, &mut |_| {})
        });
        let serial = lane.next_serial();
        let state = &mut lane.buffers[self.slot];
        state.last_use = serial;
        lane.batch.meets_engine |= state.guards > 0;
        lane.batch.meets_host |= self.shape.usage().is_mappable();
        lane.stats.bytes_staged += data.len() as u64;

        while let Some(room) = lane.room.front_mut().filter(|_| !data.is_empty()) {
            let before = room.extent.len();
            // Source and destination agree modulo 4, so whole words stay fit for the shader.
            room.extent.take(destination.start.wrapping_sub(room.extent.start) % 4);
            let source = room.extent.take(data.len() as u64);
            // SAFETY: the lane alone has this staging range, and it is alive while the lane is locked.
            unsafe {
                self.core.copier.copy(
                    data.as_ptr(),
                    room.with(source).pointer(),
                    source.len() as usize,
                )
            };
            data = &data[source.len() as usize..];
            if !source.is_empty() {
                Transfer { source: source.start, destination: destination.take(source.len()) }
                    .append_to(&mut lane.batch.writes);
            }
            lane.room_bytes -= before - room.extent.len();
            if room.extent.is_empty() {
                lane.room.pop_front();
            }
        }
        assert!(data.is_empty());
    }
}
