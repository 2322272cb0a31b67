//! When the GPU has finished with something, and a queue of things that wait for that.

use std::collections::HashMap;
use std::sync::Arc;

use super::{SyncPoint, Timeline};
use crate::plan::{Serial, SerialQueue};

/// The end of all work on something.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct LastUse {
    /// On the main queue. Most work has no other, so it is kept inline.
    pub(crate) serial: Serial,
    /// At most one for each other timeline.
    pub(crate) points: Vec<SyncPoint>,
}

impl LastUse {
    #[inline]
    pub(crate) fn at(serial: Serial) -> Self {
        Self { serial, points: Vec::new() }
    }

    pub(crate) fn after(points: impl IntoIterator<Item = SyncPoint>) -> Self {
        Self { serial: Serial::default(), points: Vec::from_iter(points) }
    }

    /// Makes it no earlier than `other`.
    pub(crate) fn extend(&mut self, other: &Self) {
        self.serial = self.serial.max(other.serial);
        other.points.iter().for_each(|point| self.add(point));
    }

    /// Makes it no earlier than `point`.
    pub(crate) fn add(&mut self, point: &SyncPoint) {
        if !self.points.iter().any(|known| known.implies(point)) {
            self.points.retain(|known| !point.implies(known));
            self.points.push(point.clone());
        }
    }

    /// Whether it is over, given that the main queue has finished `reached`.
    #[inline(always)]
    pub(crate) fn has_passed(&self, reached: Serial) -> bool {
        self.serial <= reached && self.points.iter().all(SyncPoint::has_passed)
    }
}

/// Things that each wait for a [`LastUse`]: for its other points one by one, and then for the main queue.
pub(crate) struct Deferred<T> {
    main: SerialQueue<T>,
    /// By the address of the timeline. No queue is empty.
    elsewhere: HashMap<usize, Waiting<T>>,
}

/// A timeline, and the things that wait for it next.
type Waiting<T> = (Arc<Timeline>, SerialQueue<(LastUse, T)>);

impl<T> Default for Deferred<T> {
    fn default() -> Self {
        Self { main: SerialQueue::default(), elsewhere: HashMap::new() }
    }
}

impl<T> Deferred<T> {
    #[inline]
    pub(crate) fn push(&mut self, mut until: LastUse, item: T) {
        let Some(SyncPoint { timeline, value }) = until.points.pop() else {
            return self.main.push(until.serial, item);
        };
        let key = Arc::as_ptr(&timeline).addr();
        let (_, queue) = self.elsewhere.entry(key).or_insert((timeline, SerialQueue::default()));
        queue.push(value, (until, item));
    }

    /// Gives `due` what has nothing left to wait for, if the main queue has finished `reached`.
    #[inline]
    pub(crate) fn drain(&mut self, reached: Serial, due: impl FnMut(T)) {
        self.drain_by(reached, Timeline::passed, due);
    }

    /// As [`drain`](Self::drain), where `progress` says how far each other timeline has got.
    pub(crate) fn drain_by(
        &mut self,
        reached: Serial,
        progress: impl Fn(&Timeline) -> Serial,
        due: impl FnMut(T),
    ) {
        if !self.elsewhere.is_empty() {
            let mut moved = Vec::new();
            self.elsewhere.retain(|_, (timeline, queue)| {
                moved.extend(std::iter::from_fn(|| queue.pop(progress(timeline))));
                queue.first_serial().is_some()
            });
            for (mut until, item) in moved {
                until.points.retain(|point| point.value > progress(&point.timeline));
                self.push(until, item);
            }
        }
        std::iter::from_fn(|| self.main.pop(reached)).for_each(due);
    }

    /// The first serial of the main queue that anything waits for.
    pub(crate) fn first_serial(&self) -> Option<Serial> {
        self.main.first_serial()
    }

    /// The first point of some other timeline that anything waits for.
    pub(crate) fn first_point(&self) -> Option<SyncPoint> {
        let (timeline, queue) = self.elsewhere.values().next()?;
        queue.first_serial().map(|value| timeline.at(value))
    }

    /// What to wait for so that something moves on. It prefers what needs no submit after `submitted`.
    pub(crate) fn first(&self, submitted: Serial) -> Option<LastUse> {
        let elsewhere = || self.first_point().map(|point| LastUse::after([point]));
        match self.first_serial() {
            Some(serial) if serial <= submitted => Some(LastUse::at(serial)),
            serial => elsewhere().or(serial.map(LastUse::at)),
        }
    }

    /// What to wait for so that everything moves on.
    pub(crate) fn last(&self) -> Option<LastUse> {
        let last = |(timeline, queue): &(Arc<Timeline>, SerialQueue<_>)| {
            queue.last_serial().map(|value| timeline.at(value))
        };
        let points = Vec::from_iter(self.elsewhere.values().filter_map(last));
        let serial = self.main.last_serial().or(points.first().map(|_| Serial::default()))?;
        Some(LastUse { serial, points })
    }

    /// Returns how many items remain.
    pub(crate) fn retain(&mut self, keep: impl Fn(&T) -> bool) -> usize {
        let mut count = self.main.retain(&keep);
        self.elsewhere.retain(|_, (_, queue)| {
            count += queue.retain(|(_, item)| keep(item));
            queue.first_serial().is_some()
        });
        count
    }
}
