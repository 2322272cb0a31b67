//! A queue write: a memcpy into the buffer itself where that is safe, and otherwise into staging,
//! with a record for the next flush.
//!
//! A short write takes one lock, its buffer's lane's, and copies under it. A long one reserves its
//! memory, copies under no lock, and then commits.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::buffer::{BufferInner, LaneExtra};
use super::pace::PIECE;
use super::{BRIEF, Work};
use crate::engine::buffers::{Access, BufferEntry, LiveLane};
use crate::engine::staging::Need;
use crate::error::{Outcome, Reason};
use crate::plan::{Extent, Transfer};
use crate::validate::Span;
use crate::vulkan::{HostBlock, HostBytes, Lease};

/// A write through the BAR that is shorter than this is slower than a staged one.
const SHORT: u64 = 1 << 10;

/// Past this many bytes the memcpy costs far more than the general path's bookkeeping.
const SIMPLE: usize = 4 << 10;

/// Chunks in flight of a write that does not fit the budget. So few stay in the cache: 256 MiB took
/// 20 ms on lavapipe, against 33 when they filled the budget.
const CHUNKS_IN_FLIGHT: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Path {
    Direct,
    Staged,
}

impl BufferInner {
    /// The usual write, in few instructions: short, in whole words, with room at hand.
    /// It declines any other, having written nothing.
    #[inline(always)]
    pub(crate) fn write_simply(&self, span: Span, data: &[u8]) -> bool {
        let destination = self.at(span);
        if !(1..=SIMPLE).contains(&data.len()) || !destination.is_word_aligned() {
            return false;
        }
        assert_eq!(span.len(), data.len() as u64);
        let Ok(mut lane) = self.lock_live() else { return false };
        let (mut entry, LaneExtra { cursor, .. }, live) = lane.split(self.slot);
        if !entry.is_ordinary() {
            return false;
        }
        let direct = self.direct_memory(&mut entry, destination);
        if direct.is_none() && !cursor.has_words(span.len(), entry.pending_records())
            || !entry.overwrite_for_free(destination)
        {
            return false;
        }
        entry.count_write(span.len(), true);
        if let Some(block) = direct {
            entry.stats().bytes_direct += span.len();
            // SAFETY: the buffer is idle, unmapped and alive, it has no job, and its lane is locked.
            unsafe { HostBytes::new(block, destination, live) }.write_short(data);
        } else {
            entry.stage(Transfer { source: cursor.write_words(data, live), destination });
        }
        true
    }

    /// Writes all of `data`, which is as long as `span`, waiting for room if it must.
    pub(crate) fn write(&self, span: Span, data: &[u8]) -> Outcome {
        if span.len() <= self.engine.staging.capacity().min(PIECE) {
            match self.engine.try_with_staging(|| self.write_at_once(span, data, true)) {
                Ok(Some(_)) => return Ok(()),
                Err(reason) if !reason.is_out_of_memory() => return Err(reason),
                _ => {}
            }
        }
        self.write_in_chunks(span, data)
    }

    /// Writes all of `data` or none of it, and never waits for the GPU.
    pub(crate) fn try_write(&self, span: Span, data: &[u8]) -> Outcome {
        let (size, budget) = (span.len(), self.engine.staging.capacity());
        match self.engine.try_with_staging(|| self.write_at_once(span, data, true))? {
            Some(_) => Ok(()),
            None if size > budget => Err(Reason::TooLargeToStage { size, budget }),
            None => {
                self.engine.note_refusal();
                Err(Reason::StagingFull { size, budget })
            }
        }
    }

    /// Each chunk is submitted while the next is copied.
    fn write_in_chunks(&self, mut rest: Span, mut data: &[u8]) -> Outcome {
        let _span = tracing::debug_span!("write in chunks", bytes = data.len()).entered();
        let engine = &self.engine;
        let chunk_size = PIECE.min(engine.staging.capacity() / 16 * 4);
        let fits = rest.len() <= engine.staging.capacity();
        let mut in_flight = VecDeque::new();
        loop {
            let (span, chunk);
            (span, rest) = rest.split(chunk_size);
            (chunk, data) = data.split_at(span.len() as usize);
            let path = engine.with_staging(|| self.write_at_once(span, chunk, rest.is_empty()))?;
            if rest.is_empty() {
                return Ok(());
            }
            if path == Path::Direct || fits && engine.check_queues_unlocked().is_err() {
                continue;
            }
            match engine.submit_piece(Work::pending_writes()).map_err(Reason::from) {
                Ok(serial) if !fits => in_flight.push_back(serial),
                // For a write that fits, the submit is only a head start.
                Err(reason) if !fits || !reason.is_out_of_memory() => return Err(reason),
                _ => {}
            }
            if in_flight.len() == CHUNKS_IN_FLIGHT {
                in_flight.pop_front().map_or(Ok(()), |oldest| engine.stall(oldest))?;
            }
        }
    }

    /// It changes nothing if staging has no room at hand.
    fn write_at_once(&self, span: Span, data: &[u8], is_last: bool) -> Outcome<Result<Path, Need>> {
        assert_eq!(span.len(), data.len() as u64);
        let destination = self.at(span);
        let mut lane = self.lock_available(destination)?;
        let (mut entry, LaneExtra { cursor, .. }, live) = lane.split(self.slot);
        if span.is_empty() {
            entry.count_write(span.len(), is_last);
            return Ok(Ok(Path::Direct));
        }
        if let Some(block) = self.direct_memory(&mut entry, destination) {
            entry.count_write(span.len(), is_last);
            return self.write_directly(lane, block, destination, data).map(|()| Ok(Path::Direct));
        }
        if span.len() > BRIEF {
            drop(lane);
            return self.write_long(span, data, is_last);
        }
        if let Err(need) =
            cursor.reserve(destination, entry.pending_records(), &self.engine.staging)
        {
            return Ok(Err(need));
        }
        entry.zero_for(Access::Overwrite, destination, drop);
        cursor.write(destination, data, live, |write| _ = entry.stage(write));
        entry.count_write(span.len(), is_last);
        Ok(Ok(Path::Staged))
    }

    /// The buffer's own memory, if the host may write `destination` now.
    #[inline(always)]
    fn direct_memory(
        &self,
        entry: &mut BufferEntry<'_>,
        destination: Extent,
    ) -> Option<&HostBlock> {
        let block = self.region.host().filter(|_| self.engine.settings.direct_writes)?;
        // Uncached memory is zeroed by the GPU, later, which would undo a write to part of a word.
        let safe = block.coherent && (block.cached || destination.is_word_aligned());
        let direct = safe
            && entry.is_idle(self.engine.queue.progress().reusable())
            && (block.cached || destination.len() >= SHORT || entry.allow_uncached_write());
        direct.then_some(block)
    }

    /// The lane comes from `lock_available`, and `block` from `direct_memory`.
    fn write_directly(
        &self,
        mut lane: LiveLane<'_, LaneExtra>,
        block: &HostBlock,
        destination: Extent,
        data: &[u8],
    ) -> Outcome {
        let mut entry = lane.entry(self.slot);
        entry.stats().bytes_direct += destination.len();
        // The GPU zeroes uncached memory faster than the host does.
        let gaps = if block.cached {
            entry.take_gaps(Access::Overwrite, destination, drop)
        } else {
            entry.zero_for(Access::Overwrite, destination, drop);
            Vec::new()
        };
        let copy = |mut bytes: HostBytes<'_>| bytes.write(data, &self.engine.copier);
        // SAFETY: the buffer is idle and unmapped, and the GPU will zero none of the destination.
        unsafe { self.work_on_host(lane, &gaps, destination, copy) }
    }

    /// Stages `data` in memory that no flush can take until it is committed.
    fn write_long(
        &self,
        span: Span,
        mut data: &[u8],
        is_last: bool,
    ) -> Outcome<Result<Path, Need>> {
        let (engine, mut pieces) = (&self.engine, SmallVec::<[Lease; 5]>::new());
        if let Err(need) = engine.staging.lend(Need::Bytes(span.len()), 0, &mut pieces) {
            return Ok(Err(need));
        }
        let pin = engine.gpu.pin()?;
        for piece in &mut pieces {
            let part;
            (part, data) = data.split_at(data.len().min(piece.extent().len() as usize));
            let mut bytes = piece.bytes(piece.prefix(part.len() as u64), pin.live());
            bytes.write(part, &engine.copier);
            bytes.flush()?;
        }
        drop(pin);

        let mut rest = self.at(span);
        let mut lane = self.lock_available(rest)?;
        let mut entry = lane.entry(self.slot);
        entry.zero_for(Access::Overwrite, rest, drop);
        for piece in &mut pieces {
            let source = piece.extent();
            let write = Transfer { source: source.start, destination: rest.take(source.len()) };
            piece.use_until(entry.stage(write));
        }
        entry.count_write(span.len(), is_last);
        Ok(Ok(Path::Staged))
    }
}
