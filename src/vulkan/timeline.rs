//! A timeline semaphore with what is known of its value, and a [`SyncPoint`] on one.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::time::Duration;

use ash::vk;

use super::{Gpu, Live, failed};
use crate::error::Outcome;
use crate::plan::Serial;
use crate::util::Gate;

/// A serial that only grows.
#[derive(Default)]
pub(crate) struct Mark(AtomicU64);

impl Mark {
    #[inline]
    pub(crate) fn get(&self) -> Serial {
        Serial::from_value(self.0.load(Acquire))
    }

    pub(crate) fn raise(&self, serial: Serial) {
        let raised = |old: u64| Some(serial.value()).filter(|&new| new > old);
        let _ = self.0.fetch_update(AcqRel, Acquire, raised);
    }
}

/// The semaphore of one of vkbuf's queues, or one of the engine's.
pub(crate) struct Timeline {
    semaphore: vk::Semaphore,
    /// Its value, as far as vkbuf has seen.
    reached: Mark,
    /// The value that decisions may take as reached. In deterministic mode that is the last one that the
    /// program has been told of.
    passed: Mark,
    deterministic: bool,
    /// Whoever blocks on the semaphore is inside. It closes when vkbuf has finished with the engine's.
    pub(super) blocked: Gate,
}

impl Timeline {
    /// The caller must [`destroy`](Self::destroy) it.
    pub(crate) fn new(deterministic: bool, live: Live<'_>) -> Outcome<Arc<Self>> {
        let mut timeline =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
        // SAFETY: the feature is enabled, and the semaphore lives until the device is closed.
        unsafe {
            let semaphore = live.gpu().device.create_semaphore(&info, None);
            let semaphore = semaphore.map_err(failed("vkCreateSemaphore"))?;
            Ok(Self::from_raw(live.gpu().name(semaphore, "vkbuf timeline"), deterministic))
        }
    }

    /// # Safety
    ///
    /// `semaphore` is a timeline semaphore that lives until the device or `blocked` is closed.
    pub(super) unsafe fn from_raw(semaphore: vk::Semaphore, deterministic: bool) -> Arc<Self> {
        let (reached, passed, blocked) = Default::default();
        Arc::new(Self { semaphore, reached, passed, deterministic, blocked })
    }

    pub(crate) fn semaphore(&self) -> vk::Semaphore {
        self.semaphore
    }

    #[inline]
    pub(crate) fn reached(&self) -> Serial {
        self.reached.get()
    }

    #[inline]
    pub(crate) fn passed(&self) -> Serial {
        self.passed.get()
    }

    /// Keeps the larger value, since some drivers' counters lag behind a wait that has ended.
    pub(crate) fn advance(&self, value: Serial) {
        self.reached.raise(value);
        if !self.deterministic {
            self.observe(value);
        }
    }

    /// The program has been told that `value` is reached.
    pub(crate) fn observe(&self, value: Serial) {
        self.passed.raise(value.min(self.reached()));
    }

    pub(crate) fn at(self: &Arc<Self>, value: Serial) -> SyncPoint {
        SyncPoint { timeline: Arc::clone(self), value }
    }

    /// Asks the driver.
    pub(crate) fn value(&self, live: Live<'_>) -> Outcome<Serial> {
        // SAFETY: the semaphore is alive, since the device is open.
        let value = unsafe { live.gpu().device.get_semaphore_counter_value(self.semaphore) };
        value.map(Serial::from_value).map_err(failed("vkGetSemaphoreCounterValue"))
    }

    /// Returns whether `value` was reached in time.
    pub(crate) fn wait(&self, value: Serial, timeout: Duration, live: Live<'_>) -> Outcome<bool> {
        let Some(_inside) = self.blocked.enter() else { return Ok(true) };
        let (semaphores, values) = ([self.semaphore], [value.value()]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: the semaphore is alive, since the device and the gate are open.
        match unsafe { live.gpu().device.wait_semaphores(&info, timeout.as_nanos() as u64) } {
            Err(vk::Result::TIMEOUT) => Ok(false),
            result => result.map(|()| true).map_err(failed("vkWaitSemaphores")),
        }
    }

    /// # Safety
    ///
    /// It is called once, when no submit is pending and the device is closed or has never had it.
    pub(crate) unsafe fn destroy(&self, gpu: &Gpu) {
        // SAFETY: by the contract above.
        unsafe { gpu.device.destroy_semaphore(self.semaphore, None) };
    }
}

/// A value of a timeline.
#[derive(Clone)]
pub(crate) struct SyncPoint {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) value: Serial,
}

impl SyncPoint {
    pub(crate) fn is_reached(&self) -> bool {
        self.value <= self.timeline.reached()
    }

    #[inline]
    pub(crate) fn has_passed(&self) -> bool {
        self.value <= self.timeline.passed()
    }

    pub(crate) fn is_on(&self, timeline: &Arc<Timeline>) -> bool {
        Arc::ptr_eq(&self.timeline, timeline)
    }

    /// Whether `other` needs no wait once this has been waited for.
    pub(crate) fn implies(&self, other: &Self) -> bool {
        other.has_passed() || self.is_on(&other.timeline) && self.value >= other.value
    }

    pub(crate) fn raw(&self) -> (vk::Semaphore, u64) {
        (self.timeline.semaphore, self.value.value())
    }
}

impl PartialEq for SyncPoint {
    fn eq(&self, other: &Self) -> bool {
        self.is_on(&other.timeline) && self.value == other.value
    }
}

impl Eq for SyncPoint {}
