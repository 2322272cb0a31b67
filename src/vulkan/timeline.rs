//! The timeline semaphore that every submit signals.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use ash::vk;

use super::{Gpu, failed};
use crate::error::{LostReason, Outcome, Reason};

pub(crate) struct Timeline {
    gpu: Arc<Gpu>,
    pub(crate) semaphore: vk::Semaphore,
    /// Read by whoever uses the device under no other lock. Only `close` writes it, and only once
    /// the GPU has finished, so a reader that waits on the GPU holds nobody up.
    open: RwLock<bool>,
}

impl Timeline {
    pub(crate) fn new(gpu: Arc<Gpu>) -> Outcome<Self> {
        let mut timeline =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
        // SAFETY: the feature is enabled.
        let semaphore = unsafe { gpu.device.create_semaphore(&info, None) }
            .map_err(failed("vkCreateSemaphore"))?;
        Ok(Self { gpu, semaphore, open: RwLock::new(true) })
    }

    /// Holds off teardown, which starts with `close`. A thread may have one pin at a time.
    pub(crate) fn pin(&self) -> Outcome<RwLockReadGuard<'_, bool>> {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        if *open { Ok(open) } else { Err(Reason::DeviceLost { reason: LostReason::Destroyed }) }
    }

    pub(crate) fn value(&self) -> Outcome<u64> {
        let _pin = self.pin()?;
        // SAFETY: the pin keeps the semaphore alive.
        let value = unsafe { self.gpu.device.get_semaphore_counter_value(self.semaphore) };
        // Some drivers show a lost device by jumping to the largest value.
        value
            .and_then(|value| {
                if value == u64::MAX { Err(vk::Result::ERROR_DEVICE_LOST) } else { Ok(value) }
            })
            .map_err(failed("vkGetSemaphoreCounterValue"))
    }

    /// Returns whether `value` was reached in time.
    pub(crate) fn wait(&self, value: u64, timeout: Duration) -> Outcome<bool> {
        let _pin = self.pin()?;
        let (semaphores, values) = ([self.semaphore], [value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: the pin keeps the semaphore alive.
        match unsafe { self.gpu.device.wait_semaphores(&info, timeout.as_nanos() as u64) } {
            Err(vk::Result::TIMEOUT) => Ok(false),
            result => result.map(|()| true).map_err(failed("vkWaitSemaphores")),
        }
    }

    /// Waits for all work on the queue, the engine's too. It is for when no submit can be made.
    pub(crate) fn wait_for_queue(&self) -> Outcome {
        // After teardown the engine's lock may be gone too.
        drop(self.pin()?);
        self.gpu.raw.lock.with(|| {
            let _pin = self.pin()?;
            // SAFETY: the queue's lock is held, and the pin keeps the device alive.
            unsafe { self.gpu.device.queue_wait_idle(self.gpu.raw.queue) }
                .map_err(failed("vkQueueWaitIdle"))
        })
    }

    /// The GPU must have finished.
    pub(crate) fn close(&self) {
        let mut open = self.open.write().unwrap_or_else(PoisonError::into_inner);
        if std::mem::take(&mut *open) {
            // SAFETY: no submit is pending, and no thread has a pin.
            unsafe { self.gpu.device.destroy_semaphore(self.semaphore, None) };
        }
    }
}
