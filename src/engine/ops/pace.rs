//! How far the host may run ahead of the queues. All of it must run under no lock.

use std::collections::VecDeque;
use std::time::Duration;

use super::Work;
use crate::engine::Engine;
use crate::engine::queue::Queue;
use crate::error::{Outcome, Refusal};
use crate::plan::Serial;
use crate::util::ThreadKey;
use crate::vulkan::LastUse;

/// A submit waits rather than put more than this many in flight. Each holds some 7 KiB in the driver.
const MAX_IN_FLIGHT: u64 = 1024;

/// In deterministic mode a submit waits for the one this many before it, so that a program that
/// never waits still gets its memory back.
const DETERMINISTIC_LAG: u64 = 16;

/// In that mode, this many refused writes with no flush between them are a program that spins.
const SPINNING: u64 = 1024;

/// The most that one submit of a long upload carries: 90 µs of an H100's bus.
pub(super) const PIECE: u64 = 4 << 20;

/// How many pieces a frame may find ahead of it in the queue.
const PIECES_IN_FLIGHT: usize = 3;

/// Pacing is a courtesy, so an upload goes on if the queue stands still for this long.
const PATIENCE: Duration = Duration::from_millis(50);

/// A thread counts as submitting frames for this many submits after its last.
const RECENT: u64 = 64;

#[derive(Default)]
pub(crate) struct Pace {
    /// The last two threads that submitted for the user, the latest first, each with its serial.
    submitters: [Option<(ThreadKey, Serial)>; 2],
    /// The serials of the latest pieces.
    pieces: VecDeque<Serial>,
    /// Writes that were refused since the last flush.
    refusals: u64,
    /// The last serial submitted, and how many flushes since then have come after a refusal.
    starved: (Serial, u64),
}

impl Pace {
    pub(super) fn note_submitter(&mut self, serial: Serial) {
        let thread = ThreadKey::current();
        if self.submitters[0].is_some_and(|(last, _)| last != thread) {
            self.submitters[1] = self.submitters[0];
        }
        self.submitters[0] = Some((thread, serial));
    }

    /// Whether some other thread submits frames.
    fn has_rival(&self, submitted: Serial) -> bool {
        self.submitters.iter().flatten().any(|&(thread, serial)| {
            thread != ThreadKey::current() && serial >= submitted.before(RECENT)
        })
    }

    /// The piece that must finish before this thread sends another.
    fn piece_ahead(&self, submitted: Serial) -> Option<Serial> {
        let must_wait = self.pieces.len() == PIECES_IN_FLIGHT && self.has_rival(submitted);
        self.pieces.front().copied().filter(|_| must_wait)
    }

    /// How many submits may be unfinished at this flush, in deterministic mode. A program whose writes are
    /// all refused submits nothing more, so its flushes count instead.
    fn lag(&mut self, submitted: Serial) -> u64 {
        let earlier = if self.starved.0 == submitted { self.starved.1 } else { 0 };
        self.starved = (submitted, earlier + u64::from(std::mem::take(&mut self.refusals) > 0));
        if self.starved.1 < DETERMINISTIC_LAG { DETERMINISTIC_LAG } else { 0 }
    }
}

impl Engine {
    /// Waits until one more submit may follow `submitted`, and frees what has finished.
    pub(super) fn limit_in_flight(&self, submitted: Serial) -> Outcome {
        if self.settings.deterministic {
            let lag = self.pace.lock().lag(submitted);
            let mut overdue = LastUse::at(submitted.before(lag));
            self.wait(&overdue)?;
            while let Some(milestone) = self.gpu.milestones.named_before(overdue.serial) {
                overdue.milestones = vec![milestone];
                self.wait(&overdue)?;
            }
        } else {
            self.queues().for_each(|queue| queue.progress().refresh());
            let overdue = submitted.before(MAX_IN_FLIGHT - 1);
            if overdue > self.queue.progress().reusable() {
                self.stall(overdue)?;
            }
            self.reclaim();
        }
        Ok(())
    }

    /// As [`limit_in_flight`](Self::limit_in_flight), for the transfer queue.
    pub(super) fn limit_transfers(&self, transfer: &Queue) -> Outcome {
        let lag = if self.settings.deterministic { DETERMINISTIC_LAG } else { MAX_IN_FLIGHT - 1 };
        transfer.outwait(transfer.progress().submitted().before(lag)).map(|()| self.catch_up())
    }

    /// A write that may not wait has found no room. In deterministic mode, a program that does nothing but
    /// try again gets all its staging back at once, when the queue is idle.
    pub(super) fn note_refusal(&self) {
        let (progress, mut pace) = (self.queue.progress(), self.pace.lock());
        pace.refusals += 1;
        if pace.refusals > SPINNING && progress.is_idle() {
            progress.observe(progress.submitted());
        }
    }

    /// Submits one piece of a long upload, leaving room in the queue for another thread's frames.
    pub(super) fn submit_piece(&self, work: Work<'_>) -> Result<Serial, Refusal> {
        let progress = self.queue.progress();
        let ahead = self.pace.lock().piece_ahead(progress.submitted());
        ahead.map_or(Ok(()), |serial| progress.wait(serial, PATIENCE, || false))?;
        let serial = self.submit(work)?;
        let pieces = &mut self.pace.lock().pieces;
        pieces.push_back(serial);
        pieces.drain(..pieces.len().saturating_sub(PIECES_IN_FLIGHT));
        Ok(serial)
    }
}
