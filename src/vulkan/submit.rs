//! The calls on a `VkQueue`, each made under the lock that vkbuf shares with the engine.

use ash::vk;

use super::{CommandBuffers, Gpu, Live, QueueLock, Timeline, failed};
use crate::error::{ErrorKind, Outcome};
use crate::plan::Serial;

/// What a submit waits for and signals, besides the timeline. Binary semaphores ignore the value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Signals {
    pub(crate) waits: Vec<(vk::Semaphore, u64)>,
    pub(crate) signals: Vec<(vk::Semaphore, u64)>,
    pub(crate) fence: vk::Fence,
}

#[derive(Clone)]
pub(crate) struct RawQueue {
    pub(crate) handle: vk::Queue,
    pub(crate) family: u32,
    pub(crate) flags: vk::QueueFlags,
    pub(crate) lock: QueueLock,
}

impl RawQueue {
    /// Submits `encoded`, to signal `serial`. After a failure nothing has run, unless the device is
    /// lost. `accepted` runs under the queue's lock, so a panic in the engine's unlocking cannot skip it.
    ///
    /// # Safety
    ///
    /// `serial` is greater than every earlier one on `timeline`, and `signals` are valid for this queue.
    pub(crate) unsafe fn submit(
        &self,
        mut encoded: CommandBuffers,
        signals: &Signals,
        (timeline, serial): (Timeline, Serial),
        live: Live<'_>,
        accepted: impl FnOnce(),
    ) -> Outcome {
        let (waits, wait_values): (Vec<_>, Vec<_>) = signals.waits.iter().copied().unzip();
        let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; waits.len()];
        let ours = (timeline.semaphore(), serial.value());
        let (semaphores, values): (Vec<_>, Vec<_>) =
            signals.signals.iter().copied().chain([ours]).unzip();
        let mut timeline = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&wait_values)
            .signal_semaphore_values(&values);
        self.lock.with(|| {
            let info = vk::SubmitInfo::default()
                .wait_semaphores(&waits)
                .wait_dst_stage_mask(&stages)
                .command_buffers(encoded.handles())
                .signal_semaphores(&semaphores)
                .push_next(&mut timeline);
            // SAFETY: the queue's lock is held, and the rest is the contract above
            // (VUID-VkSubmitInfo-pSignalSemaphores-03242).
            let result =
                unsafe { live.gpu().device.queue_submit(self.handle, &[info], signals.fence) };
            let result = result.map_err(failed("vkQueueSubmit"));
            if !result.as_ref().is_err_and(|reason| reason.kind() != ErrorKind::DeviceLost) {
                encoded.use_until(serial);
            }
            result.map(|()| accepted())
        })
    }

    /// Waits for all work on the queue, the engine's too. It is for when no submit can be made.
    pub(crate) fn wait_idle(&self, gpu: &Gpu) -> Outcome {
        // After teardown the engine's lock may be gone too.
        drop(gpu.pin()?);
        self.lock.with(|| {
            let _pin = gpu.pin()?;
            // SAFETY: the queue's lock is held, and the pin keeps the device alive.
            unsafe { gpu.device.queue_wait_idle(self.handle) }.map_err(failed("vkQueueWaitIdle"))
        })
    }
}
