//! Bytes that are in use elsewhere until some milestone: by an upload on the transfer queue, or by
//! the engine after `release_after`. A submit that touches them waits for that semaphore, and one that
//! does not goes ahead.
//!
//! A dispatch binds more bytes than it touches, so it must not run beside an upload to any of them.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use ash::vk;
use rangemap::RangeMap;

use crate::plan::{Extent, Serial, block_of};
use crate::util::Mutex;
use crate::vulkan::{Milestone, MilestoneQueue, Point};

#[derive(Default)]
pub(crate) struct Claims {
    /// Whether `state` has any, to spare its lock.
    any: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// For each semaphore, the latest milestone of each address.
    latest: HashMap<vk::Semaphore, RangeMap<u64, Milestone>>,
    /// The claims as they were made, for forgetting them.
    expiring: MilestoneQueue<Extent>,
    /// By block number.
    bindings: HashMap<usize, Bindings>,
}

#[derive(Default)]
struct Bindings {
    /// The last submit with a dispatch that binds part of the block.
    last: Serial,
    /// Uploads to the block that are being submitted, and have no claim yet.
    announced: usize,
}

impl Claims {
    pub(crate) fn add(&self, extents: impl IntoIterator<Item = Extent>, milestone: &Milestone) {
        let State { latest, expiring, .. } = &mut *self.state.lock();
        for extent in extents.into_iter().filter(|extent| !extent.is_empty()) {
            let (map, range) = (latest.entry(milestone.point().0).or_default(), extent.range());
            let later = map.overlapping(&range).filter(|(_, other)| !milestone.implies(other));
            let later = Vec::from_iter(later.map(|(range, other)| (range.clone(), other.clone())));
            map.insert(range, milestone.clone());
            map.extend(later.into_iter().filter(|(_, other)| !other.is_reached()));
            expiring.push(milestone.clone(), extent);
            self.any.store(true, Release);
        }
    }

    /// Forgets the claims whose milestones have passed.
    #[inline]
    pub(super) fn reclaim(&self) {
        if !self.any.load(Acquire) {
            return;
        }
        let State { latest, expiring, .. } = &mut *self.state.lock();
        for (milestone, extent) in expiring.drain(Milestone::has_passed) {
            let Some(map) = latest.get_mut(&milestone.point().0) else { continue };
            let passed = map.overlapping(extent.range()).filter(|(_, other)| other.has_passed());
            Vec::from_iter(passed.map(|(range, _)| range.clone()))
                .into_iter()
                .for_each(|range| map.remove(range));
        }
        latest.retain(|_, map| !map.is_empty());
        self.any.store(!expiring.is_empty(), Release);
    }

    /// Notes that a dispatch of the submit `serial` binds `extent`, unless that is in use elsewhere.
    pub(super) fn bind(&self, extent: Extent, serial: Serial) -> bool {
        let State { latest, bindings, .. } = &mut *self.state.lock();
        let block = bindings.entry(block_of(extent.start)).or_default();
        let free =
            block.announced == 0 && !latest.values().any(|map| map.overlaps(&extent.range()));
        if free {
            block.last = serial;
        }
        free
    }

    /// Keeps dispatches off the block of `extent` until [`withdraw`](Self::withdraw), and returns the
    /// last submit that has one there.
    pub(crate) fn announce(&self, extent: Extent) -> Serial {
        let bindings = &mut self.state.lock().bindings;
        let block = bindings.entry(block_of(extent.start)).or_default();
        block.announced += 1;
        block.last
    }

    pub(crate) fn withdraw(&self, extent: Extent) {
        let bindings = &mut self.state.lock().bindings;
        bindings.entry(block_of(extent.start)).and_modify(|block| block.announced -= 1);
    }

    /// What a submit that touches `extents` must wait for.
    pub(crate) fn waits(&self, extents: impl Iterator<Item = Extent> + Clone) -> Vec<Point> {
        if !self.any.load(Acquire) {
            return Vec::new();
        }
        let extents = extents.filter(|extent| !extent.is_empty());
        let last = |map: &RangeMap<u64, Milestone>| {
            let claims = extents.clone().flat_map(|extent| map.overlapping(extent.range()));
            claims.filter(|(_, claim)| !claim.is_reached()).map(|(_, claim)| claim.point()).max()
        };
        self.state.lock().latest.values().filter_map(last).collect()
    }
}
