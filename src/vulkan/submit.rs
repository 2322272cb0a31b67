//! The calls on a `VkQueue`, each made under the lock that vkbuf shares with the engine.

use ash::prelude::VkResult;
use ash::vk;
use smallvec::SmallVec;

use super::{CommandBuffers, Gpu, Live, QueueLock, Timeline, failed};
use crate::error::{ErrorKind, Outcome};
use crate::plan::Serial;

/// A semaphore and a value, which a binary semaphore ignores.
pub(crate) type Point = (vk::Semaphore, u64);

/// A list that the usual submit keeps off the heap.
type Few<T> = SmallVec<[T; 4]>;

/// What a submit waits for and signals, besides the timeline.
#[derive(Clone, Debug, Default)]
pub(crate) struct Signals {
    pub(crate) waits: Few<Point>,
    pub(crate) signals: Few<Point>,
    pub(crate) fence: vk::Fence,
}

/// The engine's own batches, to go between vkbuf's commands and its signal.
#[derive(Clone, Copy)]
pub(crate) enum Batches<'a> {
    Original(&'a [vk::SubmitInfo<'a>]),
    /// For `vkQueueSubmit2`, which the device has.
    Second(&'a [vk::SubmitInfo2<'a>]),
}

#[derive(Clone)]
pub(crate) struct RawQueue {
    pub(crate) handle: vk::Queue,
    pub(crate) family: u32,
    pub(crate) flags: vk::QueueFlags,
    pub(crate) lock: QueueLock,
}

impl RawQueue {
    /// Submits `ours` and then `engines`, to signal `serial`. After a failure nothing has run, unless
    /// the device is lost. `accepted` runs under the queue's lock, so that a panic in the engine's
    /// unlocking cannot skip it.
    ///
    /// # Safety
    ///
    /// `serial` is greater than every earlier one on `timeline`. The batches and the signals are valid
    /// for this queue.
    pub(crate) unsafe fn submit(
        &self,
        (mut ours, engines): (CommandBuffers, Batches<'_>),
        mut signals: Signals,
        (timeline, serial): (Timeline, Serial),
        live: Live<'_>,
        accepted: impl FnOnce(),
    ) -> Outcome {
        signals.signals.push((timeline.semaphore(), serial.value()));
        let device = &live.gpu().device;
        self.lock.with(|| {
            // SAFETY: the queue's lock is held, and the rest is the contract above
            // (VUID-VkSubmitInfo-pSignalSemaphores-03242).
            let result = unsafe {
                match engines {
                    Batches::Original(batches) => {
                        (self.call(device, ours.handles(), batches, &signals))
                            .map_err(failed("vkQueueSubmit"))
                    }
                    Batches::Second(batches) => {
                        (self.call2(device, ours.handles(), batches, &signals))
                            .map_err(failed("vkQueueSubmit2"))
                    }
                }
            };
            if !result.as_ref().is_err_and(|reason| reason.kind() != ErrorKind::DeviceLost) {
                ours.use_until(serial);
            }
            result.map(|()| accepted())
        })
    }

    unsafe fn call(
        &self,
        device: &ash::Device,
        ours: &[vk::CommandBuffer],
        engines: &[vk::SubmitInfo<'_>],
        signals: &Signals,
    ) -> VkResult<()> {
        let (waits, wait_values): (Few<_>, Few<_>) = signals.waits.iter().copied().unzip();
        let (semaphores, values): (Few<_>, Few<_>) = signals.signals.iter().copied().unzip();
        let stages = Few::from_elem(vk::PipelineStageFlags::ALL_COMMANDS, waits.len());
        let mut first_values =
            vk::TimelineSemaphoreSubmitInfo::default().wait_semaphore_values(&wait_values);
        let first = vk::SubmitInfo::default()
            .wait_semaphores(&waits)
            .wait_dst_stage_mask(&stages)
            .command_buffers(ours);
        let alone = engines.is_empty();
        let mut last_values =
            if alone { first_values } else { Default::default() }.signal_semaphore_values(&values);
        let last = if alone { first } else { Default::default() }.signal_semaphores(&semaphores);
        let needed = !alone && ours.len() + waits.len() > 0;
        let first = needed.then(|| first.push_next(&mut first_values));
        let all = surround(first, engines, last.push_next(&mut last_values));
        // SAFETY: that of `submit`, under the queue's lock.
        unsafe { device.queue_submit(self.handle, &all, signals.fence) }
    }

    unsafe fn call2(
        &self,
        device: &ash::Device,
        ours: &[vk::CommandBuffer],
        engines: &[vk::SubmitInfo2<'_>],
        signals: &Signals,
    ) -> VkResult<()> {
        let [waits, semaphores] = [&signals.waits, &signals.signals].map(|points| {
            Few::from_iter(points.iter().map(|&(semaphore, value)| {
                let info = vk::SemaphoreSubmitInfo::default().semaphore(semaphore).value(value);
                info.stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS)
            }))
        });
        let info = |&handle| vk::CommandBufferSubmitInfo::default().command_buffer(handle);
        let ours = Few::from_iter(ours.iter().map(info));
        let first =
            vk::SubmitInfo2::default().wait_semaphore_infos(&waits).command_buffer_infos(&ours);
        let last = vk::SubmitInfo2::default().signal_semaphore_infos(&semaphores);
        let all = surround((ours.len() + waits.len() > 0).then_some(first), engines, last);
        // SAFETY: that of `submit`, under the queue's lock.
        unsafe { device.queue_submit2(self.handle, &all, signals.fence) }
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

fn surround<T: Copy>(first: Option<T>, middle: &[T], last: T) -> Few<T> {
    first.into_iter().chain(middle.iter().copied()).chain([last]).collect()
}
