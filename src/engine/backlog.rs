//! The one policy that keeps memory bounded: when a producer submits what is pending, and when it waits.
//!
//! All memory that awaits a submit or the GPU is in the store, as staging or as the *backlog*: finished
//! views and writers, submitted encoders and uploads, dropped buffers and arenas. A producer asks here before
//! it takes more. All of it must run under no lock.

use std::thread;
use std::time::{Duration, Instant};

use super::{Core, Work};
use crate::error::Outcome;
use crate::plan::Serial;
use crate::vulkan::{LastUse, Lease, Store, Wish};

/// With this much backlog waiting for a submit, there is one, so that the GPU can work it off meanwhile.
const MAX_UNSUBMITTED: u64 = 64 << 20;
/// Past this much backlog a producer waits. One that asks for little, as a frame does, waits only if a quarter
/// of that is in small regions too, and so not for a loader's.
const MAX_BACKLOG: u64 = 192 << 20;
/// The longest write that may take the last eighth of the staging budget, which a loader's leave to frames.
const SHORT_WRITE: u64 = 4 << 10;
/// How often an allocation is tried while other threads keep taking what comes free.
const MAX_TRIES: usize = 64;

/// What a call is allowed to do for room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum May {
    Nothing,
    /// It may wait for work that has been submitted. It submits only if memory has run out, and the queue lock
    /// is known not to be its caller's.
    Wait,
    Submit,
}

/// What a producer lacks.
#[derive(Clone, Copy)]
pub(super) enum Need<'a> {
    /// Leave to add this many bytes to the backlog.
    Headroom(u64),
    /// Some of the staging that was in use at this serial.
    Staging(Serial),
    /// A submit, since a lane has as many records as it may.
    Flush,
    /// All that is waiting to be freed.
    Memory,
    /// The end of something of its own.
    Until(&'a LastUse),
}

#[derive(Clone, Copy)]
pub(super) struct Backlog<'a> {
    pub(super) core: &'a Core,
    pub(super) may: May,
}

impl Backlog<'_> {
    /// Submits, waits or both, as `need` calls for. It returns whether it has brought anything about.
    pub(super) fn make_way(self, need: Need<'_>) -> Outcome<bool> {
        let (Core { store, queue, .. }, submitted) =
            (self.core, self.core.queue.progress().submitted());
        let pending = || store.report().staging_bytes > 0 && self.core.has_pending_work();
        let (wants_flush, until) = match need {
            _ if self.may == May::Nothing => return Ok(false),
            Need::Headroom(size) => {
                let (small, unsubmitted) = store.backlog_parts(submitted);
                let waits = store.backlog() > MAX_BACKLOG
                    && (size > Store::SMALL || small > MAX_BACKLOG / 4);
                (unsubmitted > MAX_UNSUBMITTED, store.first_free(submitted).filter(|_| waits))
            }
            Need::Staging(at) => {
                let first = store.first_serial_to_free().filter(|&first| first <= at);
                (submitted < at && pending(), first.map(LastUse::at))
            }
            Need::Flush => (true, None),
            Need::Memory => (pending(), store.last_free()),
            Need::Until(until) => (false, Some(until.clone())),
        };
        let needs_flush = until.as_ref().is_some_and(|until| until.serial > submitted);
        if (wants_flush || needs_flush) && self.can_submit(need, needs_flush) {
            let through = until.as_ref().map_or(submitted, |until| until.serial);
            Work::through(through.max(submitted.next())).submit(self.core)?;
        }
        let (now, mut until) = (queue.progress().submitted(), until);
        until.take_if(|until| until.serial > now);
        if let Some(until) = &until {
            let _span = tracing::debug_span!("stall", serial = until.serial.value()).entered();
            self.core.stats.lock().stalls += 1;
            self.wait(until)?;
        }
        Ok(now > submitted || until.is_some())
    }

    /// Taking the queue lock would deadlock if this thread has it. A mutex of the engine's does not say who
    /// has it, so this waits a while to see it free, and for longer if the call would otherwise fail.
    fn can_submit(self, need: Need<'_>, is_needed: bool) -> bool {
        let (patience, unless_unknown) = match need {
            Need::Headroom(_) if !is_needed => (Duration::ZERO, false),
            Need::Headroom(_) | Need::Staging(_) | Need::Flush => (Duration::from_millis(2), true),
            Need::Memory | Need::Until(_) => (Duration::from_secs(1), true),
        };
        let may_submit = self.may == May::Submit;
        (may_submit || matches!(need, Need::Memory))
            && self.core.may_take_queues(patience).unwrap_or(unless_unknown && may_submit)
    }

    /// Waits for a use whose serial is submitted, and frees what that allows.
    pub(super) fn wait(self, until: &LastUse) -> Outcome {
        let core = self.core;
        core.queue.outwait(until.serial)?;
        for point in &until.points {
            match core.queues().find(|queue| point.is_on(queue.progress().timeline())) {
                Some(queue) => queue.outwait(point.value)?,
                None => core.queue.progress().wait_for(point, Duration::MAX, || false)?,
            }
            point.timeline.observe(point.value);
        }
        core.reclaim();
        Ok(())
    }

    /// Lets a producer go on that is about to take `size` bytes.
    #[inline]
    pub(super) fn admit(self, size: u64) -> Outcome {
        if self.core.store.backlog() > MAX_UNSUBMITTED {
            self.core.catch_up();
            while self.make_way(Need::Headroom(size))? {}
        }
        Ok(())
    }

    /// Allocates. When memory has run out it waits for the pending frees and gives back all that is idle, and
    /// it goes on trying for as long as enough memory changes hands.
    pub(super) fn allocate<T>(self, size: u64, allocate: impl Fn() -> Outcome<T>) -> Outcome<T> {
        let (store, mut tries) = (&self.core.store, 0);
        self.core.catch_up();
        loop {
            let (before, _) = store.turnover();
            let reason = match allocate() {
                Err(reason) if reason.is_out_of_memory() && self.may != May::Nothing => reason,
                result => return result,
            };
            let (after, coming) = store.turnover();
            tries += 1;
            if tries > 1 && after - before + coming < size.max(1) || tries > MAX_TRIES {
                return Err(reason);
            }
            // A flush leaves more to wait for, and a free can wait for several semaphores in turn.
            let mut rounds = 0;
            while rounds < 3 && self.make_way(Need::Memory)? {
                rounds += 1;
            }
            if rounds == 0 {
                thread::sleep(Duration::from_micros(50));
            }
            self.core.trim();
        }
    }

    /// Host memory outside the staging budget.
    pub(super) fn lease(self, wish: &Wish<'_>) -> Outcome<Lease> {
        let store = &self.core.store;
        self.admit(wish.size)?;
        let at_hand = wish.own_buffer.is_none().then(|| store.lease_at_hand(wish)).flatten();
        at_hand.map_or_else(|| self.allocate(wish.size, || store.lease(wish)), Ok)
    }

    /// From `least` to `most` bytes of staging, if they are within the budget and need no allocation. It may
    /// run under a lane's lock.
    pub(super) fn staging_at_hand(self, sizes: (u64, u64)) -> Option<Lease> {
        self.core.store.staging(self.grant(sizes)?, false).ok()?
    }

    fn grant(self, (least, most): (u64, u64)) -> Option<u64> {
        let budget = self.core.staging_budget();
        let limit = if least <= SHORT_WRITE { budget } else { budget - budget / 8 };
        self.core.store.grant_staging((least, most), limit)
    }

    /// As [`staging_at_hand`](Self::staging_at_hand), but it allocates and makes way. It gives `None` if that
    /// is not allowed, or if other threads are using the room.
    pub(super) fn staging(self, sizes @ (least, _): (u64, u64)) -> Outcome<Option<Lease>> {
        let (store, at) = (&self.core.store, self.core.queue.progress().submitted().next());
        if let Some(lease) = self.staging_at_hand(sizes) {
            return Ok(Some(lease));
        }
        let attempt = || self.grant(sizes).map_or(Ok(None), |size| store.staging(size, true));
        while least <= self.core.staging_budget() {
            if let Some(lease) = self.allocate(least, attempt)? {
                return Ok(Some(lease));
            }
            if !self.make_way(Need::Staging(at))? {
                // Another thread may have made way meanwhile.
                return attempt();
            }
        }
        Ok(None)
    }
}

impl Core {
    /// Whether this thread is sure to hold neither queue's lock, after watching them for up to `patience`. It is
    /// `None` if a lock cannot say.
    pub(super) fn may_take_queues(&self, patience: Duration) -> Option<bool> {
        let start = Instant::now();
        self.queues()
            .map(|queue| queue.lock())
            .try_fold(true, |all, lock| {
                while !lock.is_safe_to_take()? {
                    if lock.is_held_here() || start.elapsed() >= patience {
                        return Some(false);
                    }
                    thread::sleep(Duration::from_micros(100));
                }
                Some(all)
            })
            .or(self.check_queues_unlocked().err().map(|_| false))
    }

    fn has_pending_work(&self) -> bool {
        self.lanes.each().any(|lane| lane.has_pending_work())
    }
}
