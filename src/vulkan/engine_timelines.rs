//! The engine's timeline semaphores that vkbuf is waiting for.
//!
//! The engine may destroy one soon after it has reached the last value that was named, so once vkbuf has
//! seen that, it never names the semaphore to Vulkan again.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use ash::vk;

use super::{Gpu, SyncPoint, Timeline};
use crate::error::Outcome;
use crate::plan::Serial;
use crate::util::Mutex;

#[derive(Default)]
pub(crate) struct EngineTimelines {
    /// Whether `state` has any, to spare its lock.
    any: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The highest value that has been named of each.
    highest: HashMap<vk::Semaphore, SyncPoint>,
    /// In deterministic mode, the points that have not passed, each with the last submit before it was named.
    lagging: VecDeque<(Serial, SyncPoint)>,
}

impl EngineTimelines {
    /// With `named_at`, the point passes only when it is observed.
    ///
    /// # Safety
    ///
    /// `semaphore` is a timeline semaphore of this device. It lives until a [`refresh`](Self::refresh) has
    /// found `value` reached, or the device is closed.
    pub(crate) unsafe fn point(
        &self,
        (semaphore, value): (vk::Semaphore, u64),
        named_at: Option<Serial>,
    ) -> SyncPoint {
        let (value, state) = (Serial::from_value(value), &mut *self.state.lock());
        // SAFETY: by the contract above, and that `refresh` closes the timeline.
        let new = || unsafe { Timeline::from_raw(semaphore, named_at.is_some()) }.at(value);
        let highest = state.highest.entry(semaphore).or_insert_with(new);
        highest.value = highest.value.max(value);
        let point = highest.timeline.at(value);
        state.forget_passed();
        state.lagging.extend(named_at.map(|serial| (serial, point.clone())));
        self.any.store(true, Release);
        point
    }

    /// Asks the driver about each semaphore.
    #[inline]
    pub(crate) fn refresh(&self, gpu: &Gpu) -> Outcome {
        if !self.any.load(Acquire) || gpu.is_broken() {
            return Ok(());
        }
        let (pin, mut state) = (gpu.pin()?, self.state.lock());
        for SyncPoint { timeline, .. } in state.highest.values().filter(|it| !it.is_reached()) {
            timeline.advance(timeline.value(pin.live()).inspect_err(|reason| gpu.latch(reason))?);
        }
        let finished = state.highest.extract_if(|_, highest| highest.is_reached());
        finished.for_each(|(_, highest)| highest.timeline.blocked.close());
        self.any.store(!state.highest.is_empty(), Release);
        Ok(())
    }

    /// The last value of each semaphore that has not been seen reached.
    pub(crate) fn unreached(&self) -> Vec<SyncPoint> {
        self.state.lock().highest.values().filter(|it| !it.is_reached()).cloned().collect()
    }

    /// The next point that was named before the submit `serial`, and has not passed.
    pub(crate) fn named_before(&self, serial: Serial) -> Option<SyncPoint> {
        let mut state = self.state.lock();
        state.forget_passed();
        state.lagging.front().filter(|(named_at, _)| *named_at < serial).map(|(_, it)| it.clone())
    }
}

impl State {
    fn forget_passed(&mut self) {
        while self.lagging.front().is_some_and(|(_, point)| point.has_passed()) {
            self.lagging.pop_front();
        }
    }
}
