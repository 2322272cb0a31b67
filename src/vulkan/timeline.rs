//! A timeline semaphore. Every submit of a queue signals that queue's.

use std::time::Duration;

use ash::vk;

use super::{Gpu, Live, failed};
use crate::error::Outcome;
use crate::plan::Serial;

#[derive(Clone, Copy)]
pub(crate) struct Timeline(vk::Semaphore);

impl Timeline {
    pub(crate) fn new(live: Live<'_>) -> Outcome<Self> {
        let mut timeline =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
        // SAFETY: the feature is enabled.
        let semaphore = unsafe { live.gpu().device.create_semaphore(&info, None) };
        semaphore.map(Self).map_err(failed("vkCreateSemaphore"))
    }

    /// # Safety
    ///
    /// `semaphore` is a timeline semaphore that lives for as long as the result is used.
    pub(super) unsafe fn from_raw(semaphore: vk::Semaphore) -> Self {
        Self(semaphore)
    }

    pub(crate) fn semaphore(self) -> vk::Semaphore {
        self.0
    }

    pub(crate) fn value(self, live: Live<'_>) -> Outcome<Serial> {
        // SAFETY: the semaphore is alive, since the device is open.
        match unsafe { live.gpu().device.get_semaphore_counter_value(self.0) } {
            // Some drivers show a lost device by jumping to the largest value.
            Ok(u64::MAX) => Err(vk::Result::ERROR_DEVICE_LOST),
            value => value.map(Serial::from_value),
        }
        .map_err(failed("vkGetSemaphoreCounterValue"))
    }

    /// Returns whether `serial` was reached in time.
    pub(crate) fn wait(self, serial: Serial, timeout: Duration, live: Live<'_>) -> Outcome<bool> {
        let (semaphores, values) = ([self.0], [serial.value()]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: the semaphore is alive, since the device is open.
        match unsafe { live.gpu().device.wait_semaphores(&info, timeout.as_nanos() as u64) } {
            Err(vk::Result::TIMEOUT) => Ok(false),
            result => result.map(|()| true).map_err(failed("vkWaitSemaphores")),
        }
    }

    /// # Safety
    ///
    /// It is called once, when no submit is pending and no copy of `self` will be used again.
    pub(crate) unsafe fn destroy(self, gpu: &Gpu) {
        // SAFETY: by the contract above.
        unsafe { gpu.device.destroy_semaphore(self.0, None) };
    }
}
