//! How many submits the host may run ahead of the queues.

use std::collections::VecDeque;
use std::time::Duration;

use crate::engine::backlog::Need;
use crate::engine::queue::Progress;
use crate::engine::{Core, May, Route};
use crate::error::Outcome;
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
pub(in crate::engine) const PIECE: u64 = 4 << 20;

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
    pub(in crate::engine) fn has_rival(&self, submitted: Serial) -> bool {
        self.submitters.iter().flatten().any(|&(thread, serial)| {
            thread != ThreadKey::current() && serial >= submitted.before(RECENT)
        })
    }

    /// Notes that a piece of a long upload has been submitted.
    pub(super) fn note_piece(&mut self, serial: Serial) {
        self.pieces.push_back(serial);
        self.pieces.drain(..self.pieces.len().saturating_sub(PIECES_IN_FLIGHT));
    }

    /// A write that may not wait has found no room. In deterministic mode, a program that does nothing but
    /// try again gets all its staging back at once, when the queue is idle.
    pub(in crate::engine) fn note_refusal(&mut self, progress: &Progress) {
        self.refusals += 1;
        if self.refusals > SPINNING && progress.is_idle() {
            progress.timeline().observe(progress.submitted());
        }
    }

    /// How many submits may be unfinished at this flush, in deterministic mode. A program whose writes are
    /// all refused submits nothing more, so its flushes count instead.
    fn lag(&mut self, submitted: Serial) -> u64 {
        let earlier = if self.starved.0 == submitted { self.starved.1 } else { 0 };
        self.starved = (submitted, earlier + u64::from(std::mem::take(&mut self.refusals) > 0));
        if self.starved.1 < DETERMINISTIC_LAG { DETERMINISTIC_LAG } else { 0 }
    }
}

/// Waits until one more submit may go to the queue of `route`, and frees what has finished. Must run under no
/// lock.
pub(super) fn limit_in_flight(core: &Core, route: Route) -> Outcome {
    let (queue, backlog) = (core.queue_of(route), core.backlog(May::Wait));
    let submitted = queue.progress().submitted();
    let overdue = |lag| match route {
        Route::Main => LastUse::at(submitted.before(lag)),
        Route::Transfer => LastUse::after(queue.point(submitted.before(lag))),
    };
    if core.settings.deterministic {
        let lag =
            if route == Route::Main { core.pace.lock().lag(submitted) } else { DETERMINISTIC_LAG };
        let overdue = overdue(lag);
        backlog.wait(&overdue)?;
        while let Some(point) = core.gpu.timelines.named_before(overdue.serial) {
            backlog.wait(&LastUse::after([point]))?;
        }
    } else {
        core.queues().for_each(|queue| queue.progress().refresh());
        if submitted.before(MAX_IN_FLIGHT - 1) > queue.progress().reusable() {
            backlog.make_way(Need::Until(&overdue(MAX_IN_FLIGHT - 1)))?;
        }
        core.reclaim();
    }
    Ok(())
}

/// Leaves room in the main queue for another thread's frames, before a piece of a long upload. Must run under
/// no lock.
pub(super) fn yield_to_frames(core: &Core) -> Outcome {
    let (progress, pace) = (core.queue.progress(), core.pace.lock());
    let must_wait = pace.pieces.len() == PIECES_IN_FLIGHT && pace.has_rival(progress.submitted());
    let ahead = pace.pieces.front().copied().filter(|_| must_wait);
    drop(pace);
    ahead.map_or(Ok(()), |serial| progress.wait(serial, PATIENCE, || false))
}
