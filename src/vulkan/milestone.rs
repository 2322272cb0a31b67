//! Work that vkbuf's main timeline does not cover ends at a value of some other timeline semaphore:
//! the engine's, or the transfer queue's. A [`Milestone`] is one such value.
//!
//! The engine may destroy its semaphore soon after the value is reached, so once vkbuf has seen that,
//! it never names the semaphore to Vulkan again.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use ash::vk;

use super::{Gpu, Timeline};
use crate::error::Outcome;
use crate::plan::{Serial, SerialQueue};
use crate::util::{Gate, Mutex};

/// Clones are the same milestone, and equal.
#[derive(Clone)]
pub(crate) struct Milestone(Arc<Inner>);

struct Inner {
    timeline: Timeline,
    value: Serial,
    /// Whoever blocks on the semaphore is inside. It closes when the value is reached.
    blocked: Gate,
    reached: AtomicBool,
    /// Decisions may take it as reached. In deterministic mode that comes later than `reached`.
    passed: AtomicBool,
}

impl Milestone {
    pub(crate) fn point(&self) -> (vk::Semaphore, u64) {
        (self.0.timeline.semaphore(), self.0.value.value())
    }

    pub(crate) fn is_reached(&self) -> bool {
        self.0.reached.load(Acquire)
    }

    #[inline]
    pub(crate) fn has_passed(&self) -> bool {
        self.0.passed.load(Acquire)
    }

    /// Whether `other` needs no wait once this has been waited for.
    pub(crate) fn implies(&self, other: &Self) -> bool {
        let same = self.point().0 == other.point().0 && !self.is_reached();
        other.has_passed() || same && self.0.value >= other.0.value
    }

    /// The program has been told of it, which it may only be once it is reached.
    pub(crate) fn observe(&self) {
        self.0.passed.store(self.is_reached(), Release);
    }
}

impl PartialEq for Milestone {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Milestone {}

/// Items that each wait for a milestone.
pub(crate) struct MilestoneQueue<T>(HashMap<vk::Semaphore, SerialQueue<(Milestone, T)>>);

impl<T> Default for MilestoneQueue<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> MilestoneQueue<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn push(&mut self, milestone: Milestone, item: T) {
        self.0.entry(milestone.point().0).or_default().push(milestone.0.value, (milestone, item));
    }

    /// Removes from the front of each semaphore's items for as long as they are `due`.
    pub(crate) fn drain(&mut self, due: impl Fn(&Milestone) -> bool) -> Vec<(Milestone, T)> {
        let mut items = Vec::new();
        self.0.retain(|_, queue| {
            while queue.iter().next().is_some_and(|(_, (milestone, _))| due(milestone)) {
                items.extend(queue.pop(Serial::NEVER));
            }
            queue.first_serial().is_some()
        });
        items
    }

    /// The earliest milestone of each semaphore.
    pub(crate) fn earliest(&self) -> impl Iterator<Item = &Milestone> {
        self.0.values().filter_map(|queue| Some(&queue.iter().next()?.1.0))
    }

    pub(crate) fn milestones(&self) -> impl Iterator<Item = &Milestone> {
        self.0.values().flat_map(|queue| queue.iter().map(|(_, (milestone, _))| milestone))
    }

    /// Returns how many items remain.
    pub(crate) fn retain(&mut self, keep: impl Fn(&T) -> bool) -> usize {
        let count = self.0.values_mut().map(|queue| queue.retain(|(_, item)| keep(item))).sum();
        self.0.retain(|_, queue| queue.first_serial().is_some());
        count
    }
}

/// The milestones of one device that have not been reached.
#[derive(Default)]
pub(crate) struct Milestones {
    /// Whether `state` has any, to spare its lock.
    any: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// On the engine's semaphores, which are polled. With `true`, it passes as soon as it is reached.
    engines: MilestoneQueue<bool>,
    /// On vkbuf's own, whose queues report their progress.
    own: MilestoneQueue<bool>,
    /// In deterministic mode, the engine's milestones, each with the last submit before it was named.
    lagging: VecDeque<(Serial, Milestone)>,
}

impl Milestones {
    /// A value of one of vkbuf's own timelines, whose progress is given to [`advance`](Self::advance).
    pub(crate) fn own(&self, timeline: Timeline, value: Serial) -> Milestone {
        self.add(timeline, value, |state, milestone| state.own.push(milestone, true))
    }

    /// A value of the engine's. With `named_at`, it passes only when it is observed or outwaited.
    ///
    /// # Safety
    ///
    /// `semaphore` is a timeline semaphore of this device. It lives until the milestone is reached, or
    /// the device is closed.
    pub(crate) unsafe fn engines(
        &self,
        (semaphore, value): (vk::Semaphore, u64),
        named_at: Option<Serial>,
    ) -> Milestone {
        // SAFETY: by the contract above, and the timeline is used only until then.
        let timeline = unsafe { Timeline::from_raw(semaphore) };
        self.add(timeline, Serial::from_value(value), |state, milestone| {
            state.lagging.extend(named_at.map(|serial| (serial, milestone.clone())));
            state.engines.push(milestone, named_at.is_none());
        })
    }

    fn add(
        &self,
        timeline: Timeline,
        value: Serial,
        file: impl FnOnce(&mut State, Milestone),
    ) -> Milestone {
        let (blocked, reached, passed) = Default::default();
        let milestone = Milestone(Arc::new(Inner { timeline, value, blocked, reached, passed }));
        let mut state = self.state.lock();
        file(&mut state, milestone.clone());
        self.any.store(true, Release);
        milestone
    }

    /// `timeline` has reached `value`.
    #[inline]
    pub(crate) fn advance(&self, timeline: Timeline, value: Serial) {
        if self.any.load(Acquire) {
            self.reach(&mut self.state.lock(), timeline, value);
        }
    }

    fn reach(&self, state: &mut State, timeline: Timeline, value: Serial) {
        let due = |m: &Milestone| m.point().0 == timeline.semaphore() && m.0.value <= value;
        for (milestone, passes) in state.own.drain(due).into_iter().chain(state.engines.drain(due))
        {
            milestone.0.blocked.close();
            milestone.0.reached.store(true, Release);
            if passes {
                milestone.observe();
            }
        }
        self.any.store(!state.own.is_empty() || !state.engines.is_empty(), Release);
    }

    /// Asks the driver about the engine's semaphores.
    #[inline]
    pub(crate) fn refresh(&self, gpu: &Gpu) -> Outcome {
        if !self.any.load(Acquire) || gpu.is_broken() {
            return Ok(());
        }
        let (pin, mut state) = (gpu.pin()?, self.state.lock());
        for timeline in Vec::from_iter(state.engines.earliest().map(|first| first.0.timeline)) {
            let value = timeline.value(pin.live()).inspect_err(|reason| gpu.latch(reason))?;
            self.reach(&mut state, timeline, value);
        }
        Ok(())
    }

    /// Blocks until `milestone` is reached, or `timeout` has passed. Must run under no lock.
    pub(crate) fn wait(&self, milestone: &Milestone, timeout: Duration, gpu: &Gpu) -> Outcome {
        let Inner { timeline, value, blocked, .. } = &*milestone.0;
        if gpu.is_broken() {
            return gpu.check();
        }
        let reached = match blocked.enter() {
            Some(_inside) => timeline.wait(*value, timeout, gpu.pin()?.live()),
            // The thread that has seen it reached says so under the lock.
            None => {
                drop(self.state.lock());
                return Ok(());
            }
        };
        if reached.inspect_err(|reason| gpu.latch(reason))? && !gpu.is_broken() {
            let mut state = self.state.lock();
            if !milestone.is_reached() {
                self.reach(&mut state, *timeline, *value);
            }
        }
        Ok(())
    }

    /// One of the engine's milestones that has not been reached.
    pub(crate) fn unreached(&self) -> Option<Milestone> {
        self.state.lock().engines.earliest().next().cloned()
    }

    /// The next milestone that was named before the submit `serial`, and has not passed.
    pub(crate) fn named_before(&self, serial: Serial) -> Option<Milestone> {
        let lagging = &mut self.state.lock().lagging;
        while lagging.front().is_some_and(|(_, milestone)| milestone.has_passed()) {
            lagging.pop_front();
        }
        lagging.front().filter(|(named_at, _)| *named_at < serial).map(|(_, m)| m.clone())
    }
}

/// When all work on some memory has ended.
#[derive(Clone, Default)]
pub(crate) struct LastUse {
    /// On the timeline of whichever queue the memory is tracked by.
    pub(crate) serial: Serial,
    pub(crate) milestones: Vec<Milestone>,
}

impl LastUse {
    #[inline]
    pub(crate) fn at(serial: Serial) -> Self {
        Self { serial, milestones: Vec::new() }
    }

    pub(crate) fn after(milestones: impl IntoIterator<Item = Milestone>) -> Self {
        Self { serial: Serial::default(), milestones: Vec::from_iter(milestones) }
    }

    /// Makes it no earlier than `other`.
    pub(crate) fn extend(&mut self, other: &Self) {
        self.serial = self.serial.max(other.serial);
        other.milestones.iter().for_each(|milestone| self.add(milestone));
    }

    /// Makes it no earlier than `milestone`.
    pub(crate) fn add(&mut self, milestone: &Milestone) {
        if !self.milestones.iter().any(|known| known.implies(milestone)) {
            self.milestones.retain(|known| !milestone.implies(known));
            self.milestones.push(milestone.clone());
        }
    }

    /// Whether it is over, given that the queue has finished `reached`.
    #[inline(always)]
    pub(crate) fn has_passed(&self, reached: Serial) -> bool {
        self.serial <= reached && self.milestones.iter().all(Milestone::has_passed)
    }
}
