//! Bytes that are in use elsewhere until some sync point: by an upload on the transfer queue, or by the
//! engine on another queue. A submit that touches them waits for that semaphore, and one that does not
//! goes ahead.
//!
//! A dispatch binds more bytes than it touches, so it must not run beside another queue's use of any of them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use ash::vk;
use rangemap::RangeMap;

use crate::plan::{Extent, Footprint, Serial, Stretch};
use crate::util::Mutex;
use crate::vulkan::{Deferred, LastUse, SyncPoint};

/// The latest claim on each timeline that a submit follows, by the timeline's address.
#[derive(Clone, Default)]
pub(super) struct Waits(BTreeMap<usize, SyncPoint>);

impl Waits {
    fn covers(&self, point: &SyncPoint) -> bool {
        self.0.get(&Arc::as_ptr(&point.timeline).addr()).is_some_and(|it| it.value >= point.value)
    }

    /// Those that `earlier` lacks. One that is reached is left out, since its semaphore may have gone.
    pub(super) fn beyond(&self, earlier: &Self) -> impl Iterator<Item = (vk::Semaphore, u64)> {
        self.0.values().filter(|it| !earlier.covers(it) && !it.is_reached()).map(SyncPoint::raw)
    }
}

pub(crate) struct Claims {
    /// Whether `state` has any, to spare its lock.
    any: AtomicBool,
    has_transfer_queue: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    latest: RangeMap<u64, LastUse>,
    /// The claims as they were made, for forgetting them.
    expiring: Deferred<Extent>,
    /// Uploads that are being submitted, and have no claim yet.
    announced: Vec<Arc<Footprint>>,
    /// What the dispatches in flight bind, in order. It is kept only if there is a transfer queue.
    bound: VecDeque<(Serial, Extent)>,
}

impl State {
    fn claims_on(&self, extent: Extent) -> impl Iterator<Item = &SyncPoint> {
        let claims = (!extent.is_empty()).then(|| self.latest.overlapping(extent.range()));
        claims.into_iter().flatten().flat_map(|(_, it)| &it.points).filter(|it| !it.has_passed())
    }
}

impl Claims {
    pub(super) fn new(has_transfer_queue: bool) -> Self {
        Self { any: AtomicBool::new(false), has_transfer_queue, state: Mutex::default() }
    }

    pub(crate) fn add(&self, extents: impl IntoIterator<Item = Extent>, point: &SyncPoint) {
        let (State { latest, expiring, .. }, until) =
            (&mut *self.state.lock(), LastUse::after([point.clone()]));
        for range in extents.into_iter().filter(|it| !it.is_empty()).map(Extent::range) {
            let earlier = latest.overlapping(&range).map(|(other, earlier)| {
                let mut both = until.clone();
                both.extend(earlier);
                (other.start.max(range.start)..other.end.min(range.end), both)
            });
            let earlier = Vec::from_iter(earlier);
            expiring.push(until.clone(), Extent { start: range.start, end: range.end });
            latest.insert(range, until.clone());
            latest.extend(earlier);
            self.any.store(true, Release);
        }
    }

    /// Forgets the claims that have passed. The main queue has finished `reached`.
    #[inline]
    pub(super) fn reclaim(&self, reached: Serial) {
        if !self.any.load(Acquire) && !self.has_transfer_queue {
            return;
        }
        let State { latest, expiring, bound, .. } = &mut *self.state.lock();
        bound.drain(..bound.partition_point(|&(serial, _)| serial <= reached));
        expiring.drain(reached, |extent| {
            let passed =
                latest.overlapping(extent.range()).filter(|(_, it)| it.has_passed(reached));
            let passed = Vec::from_iter(passed.map(|(range, _)| range.clone()));
            passed.into_iter().for_each(|range| latest.remove(range));
        });
        self.any.store(!latest.is_empty(), Release);
    }

    /// Notes that a dispatch of the submit `serial` binds `extent`, unless that may still be in use elsewhere
    /// after the submit's `waits`.
    pub(super) fn bind(&self, extent: Extent, serial: Serial, waits: &Waits) -> bool {
        if !self.any.load(Acquire) && !self.has_transfer_queue {
            return true;
        }
        let mut state = self.state.lock();
        let free = state.announced.iter().all(|upload| !upload.overlaps(extent))
            && state.claims_on(extent).all(|claim| waits.covers(claim));
        if free && self.has_transfer_queue {
            state.bound.push_back((serial, extent));
        }
        free
    }

    /// Keeps dispatches off the bytes of `upload` until [`withdraw`](Self::withdraw), and returns the last
    /// submit that has one there.
    pub(crate) fn announce(&self, upload: &Arc<Footprint>) -> Serial {
        let mut state = self.state.lock();
        state.announced.push(Arc::clone(upload));
        let last = state.bound.iter().rfind(|&&(_, bound)| upload.overlaps(bound));
        last.map(|&(serial, _)| serial).unwrap_or_default()
    }

    pub(crate) fn withdraw(&self, upload: &Arc<Footprint>) {
        self.state.lock().announced.retain(|other| !Arc::ptr_eq(other, upload));
    }

    /// Adds to `waits` what work on `extents` and `writes` must wait for.
    pub(super) fn add_waits<'a>(
        &self,
        extents: impl Iterator<Item = Extent>,
        writes: impl Iterator<Item = Stretch<'a>>,
        waits: &mut Waits,
    ) {
        if !self.any.load(Acquire) {
            return;
        }
        let state = self.state.lock();
        let add = |extent, waits: &mut Waits| {
            for claim in state.claims_on(extent) {
                if !waits.covers(claim) {
                    waits.0.insert(Arc::as_ptr(&claim.timeline).addr(), claim.clone());
                }
            }
        };
        extents.for_each(|extent| add(extent, waits));
        for stretch in writes {
            // Usually no claim comes near the stretch, or its first records meet all that do.
            let (hull, mut rest) = (stretch.hull(), stretch.transfers());
            for count in [1, 64, usize::MAX] {
                if state.claims_on(hull).any(|claim| !waits.covers(claim)) {
                    rest.by_ref().take(count).for_each(|write| add(write.destination, waits));
                }
            }
        }
    }
}
