//! Buffers are dealt out to eight shards, called *lanes*. A lane's lock guards its buffers' state and their pending
//! writes together, so a write takes one lock, and threads that write to different lanes never meet.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use slab::Slab;

use super::Job;
use super::entry::{BufferEntry, BufferState};
use super::ledger::Ledger;
use crate::error::Outcome;
use crate::plan::{Batch, Neighbours, Serial, Size, Transfer};
use crate::stats::{MemoryReport, Stats};
use crate::util::{QuickGuard, QuickLock};
use crate::vulkan::{Gpu, Lease, Live};

/// Four threads wrote 5.7 times as fast as wgpu under one lock, and 47 times under eight.
pub(crate) const LANES: usize = 8;

/// Each lane also guards an `X` for the caller.
#[derive(Default)]
pub(crate) struct Lanes<X> {
    lanes: [Aligned<X>; LANES],
    next: AtomicUsize,
}

/// No two lanes share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Aligned<X>(QuickLock<Lane<X>>);

pub(crate) type LaneGuard<'a, X> = QuickGuard<'a, Lane<X>>;

impl<X> Lanes<X> {
    /// The lane for a new buffer.
    #[inline]
    pub(crate) fn deal(&self) -> usize {
        // A race only puts two buffers in one lane, which is not worth an atomic exchange.
        let lane = self.next.load(Relaxed);
        self.next.store((lane + 1) % LANES, Relaxed);
        lane
    }

    #[inline]
    pub(crate) fn lock(&self, lane: usize) -> LaneGuard<'_, X> {
        self.lanes[lane % LANES].0.lock()
    }

    /// Locks a lane of `gpu`, unless that is lost.
    #[inline]
    pub(crate) fn lock_live<'a>(&'a self, lane: usize, gpu: &'a Gpu) -> Outcome<LiveLane<'a, X>> {
        let lane = self.lock(lane);
        gpu.check().map(|()| LiveLane { lane, gpu })
    }

    pub(crate) fn lock_all(&self) -> [LaneGuard<'_, X>; LANES] {
        self.lanes.each_ref().map(|lane| lane.0.lock())
    }

    /// Locks one lane after another.
    pub(crate) fn each(&self) -> impl Iterator<Item = LaneGuard<'_, X>> {
        self.lanes.iter().map(|lane| lane.0.lock())
    }
}

/// A lane that was locked while its device was not lost.
pub(crate) struct LiveLane<'a, X> {
    lane: LaneGuard<'a, X>,
    gpu: &'a Gpu,
}

impl<'a, X> LiveLane<'a, X> {
    pub(crate) fn into_guard(self) -> LaneGuard<'a, X> {
        self.lane
    }

    /// One buffer, and the right to touch mapped memory.
    #[inline(always)]
    pub(crate) fn split(&mut self, slot: usize) -> (BufferEntry<'_>, Live<'_>) {
        // SAFETY: between losing the device and closing it, teardown takes every lane's lock.
        (self.lane.entry(slot), unsafe { Live::assume(self.gpu) })
    }
}

impl<X> Deref for LiveLane<'_, X> {
    type Target = Lane<X>;

    #[inline]
    fn deref(&self) -> &Lane<X> {
        &self.lane
    }
}

impl<X> DerefMut for LiveLane<'_, X> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Lane<X> {
        &mut self.lane
    }
}

#[derive(Default)]
pub(crate) struct Lane<X> {
    buffers: Slab<BufferState>,
    ledger: Ledger,
    extra: X,
}

impl<X> Lane<X> {
    /// A slot for a buffer to [`begin`](BufferEntry::begin) in.
    pub(crate) fn add_slot(&mut self) -> usize {
        self.buffers.insert(BufferState::default())
    }

    /// Gives up a slot whose buffer has been released, and has no handle left.
    #[inline]
    pub(crate) fn remove(&mut self, slot: usize) {
        self.buffers.remove(slot);
    }

    #[inline]
    pub(crate) fn entry(&mut self, slot: usize) -> BufferEntry<'_> {
        BufferEntry::new(&mut self.buffers[slot], &mut self.ledger)
    }

    pub(crate) fn for_each_entry(&mut self, mut visit: impl FnMut(BufferEntry<'_>)) {
        let ledger = &mut self.ledger;
        self.buffers.iter_mut().for_each(|(_, state)| visit(BufferEntry::new(state, ledger)));
    }

    #[inline]
    pub(crate) fn extra(&mut self) -> &mut X {
        &mut self.extra
    }

    /// Whether the lane needs a submit.
    pub(crate) fn has_pending_work(&self) -> bool {
        self.ledger.has_work() || self.ledger.owed > self.ledger.sealed
    }

    pub(crate) fn pending_size(&self) -> Size {
        let mut size = self.ledger.batch.size();
        size.add_writes(&self.ledger.list.records);
        size
    }

    /// Puts `moves` after the pending work of all `lanes`, which the first of them takes over.
    pub(crate) fn add_moves(lanes: &mut [LaneGuard<'_, X>], moves: impl Iterator<Item = Transfer>) {
        let mut all = Batch::default();
        for ledger in lanes.iter_mut().map(|lane| &mut lane.ledger) {
            ledger.close_list();
            ledger.handed_on = ledger.sealed.next();
            all.append(&mut ledger.batch);
        }
        all.add_moves(moves);
        lanes[0].ledger.batch = all;
    }

    /// A job that must end before a flush, since a write or a share has lined up behind it.
    pub(crate) fn overtaken_job(&self) -> Option<Job> {
        self.ledger.overtaken.first().cloned()
    }

    /// Whether the engine may have work on vkbuf's memory that only the next submit will cover.
    pub(crate) fn awaits_the_engine(&self) -> bool {
        self.ledger.batch.neighbours.includes_engine() || self.ledger.owed > self.ledger.sealed
    }

    /// Makes the next flush submit, and returns that submit's serial.
    pub(crate) fn owe_submit(&mut self) -> Serial {
        self.ledger.owed = self.ledger.sealed.next();
        self.ledger.owed
    }

    /// All that the engine may do under the guards on its buffers.
    pub(crate) fn shares(&self) -> Neighbours {
        self.ledger.shares.engine()
    }

    /// Orders every later map, free and direct write of this lane after the next submit.
    pub(crate) fn note_wait(&mut self) {
        self.ledger.batch.neighbours |= Neighbours::HOST | Neighbours::READER;
        self.ledger.last_wait = self.ledger.sealed.next();
    }

    /// Gives the pending work to the submit `serial`, and returns the staging that it has written. What is
    /// added from now on goes with the next.
    pub(crate) fn seal<'a>(
        &'a mut self,
        serial: Serial,
        batch: &mut Batch,
    ) -> impl Iterator<Item = Lease> + use<'a, X> {
        self.ledger.seal(serial, batch)
    }

    /// Undoes the numbering of a [`seal`](Self::seal) whose submit failed.
    pub(crate) fn unseal(&mut self, last_submitted: Serial) {
        // What was added meanwhile has been marked with the serial after the failed one.
        if self.ledger.has_work() {
            self.owe_submit();
        }
        self.ledger.sealed = last_submitted;
    }

    /// A flush has begun, which decides how many short writes may go through the BAR until the next.
    pub(crate) fn renew_uncached_writes(&mut self) {
        self.ledger.renew_uncached_writes();
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut stats = self.ledger.stats;
        stats += self.ledger.list.stats();
        stats
    }

    pub(crate) fn report(&self, report: &mut MemoryReport) {
        report.buffers += self.ledger.live_buffers;
        report.buffer_bytes += self.ledger.live_bytes;
    }

    /// Gives back the heap memory of buffers that have gone, and of records.
    pub(crate) fn trim(&mut self) {
        if !self.ledger.has_work() {
            (self.ledger.list.records, self.ledger.batch) = Default::default();
        }
        if self.buffers.len() < self.buffers.capacity() / 2 {
            self.buffers.shrink_to_fit();
        }
    }
}
