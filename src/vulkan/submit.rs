//! The calls on a `VkQueue`, each made under the lock that vkbuf shares with the engine.

use std::ops::Range;

use ash::prelude::VkResult;
use ash::vk;
use smallvec::SmallVec;

use super::{CommandBuffers, Gpu, Live, QueueLock, failed};
use crate::error::Outcome;

/// A list that the usual submit keeps off the heap.
type Few<T> = SmallVec<[T; 4]>;

/// Semaphores with their values, which a binary semaphore ignores.
pub(crate) type Semaphores = Few<(vk::Semaphore, u64)>;

/// What a submit waits for and signals, besides the timeline.
#[derive(Clone, Debug, Default)]
pub(crate) struct Signals {
    pub(crate) waits: Semaphores,
    pub(crate) signals: Semaphores,
    pub(crate) fence: vk::Fence,
}

/// The engine's own batches. One submit has only one of the two kinds.
#[derive(Clone, Copy)]
pub(crate) enum Batches<'a> {
    Original(&'a [vk::SubmitInfo<'a>]),
    /// For `vkQueueSubmit2`, which the device has.
    Second(&'a [vk::SubmitInfo2<'a>]),
}

/// One batch of vkbuf's, and the engine's that follow it.
struct Part<'a> {
    waits: &'a [(vk::Semaphore, u64)],
    commands: &'a [vk::CommandBuffer],
    signals: &'a [(vk::Semaphore, u64)],
    then: Option<Batches<'a>>,
}

impl Part<'_> {
    fn is_needed(&self) -> bool {
        self.waits.len() + self.commands.len() + self.signals.len() > 0
    }
}

#[derive(Clone)]
pub(crate) struct RawQueue {
    pub(crate) handle: vk::Queue,
    pub(crate) family: u32,
    pub(crate) flags: vk::QueueFlags,
    pub(crate) lock: QueueLock,
}

impl RawQueue {
    pub(super) fn only_transfers(&self) -> bool {
        !self.flags.intersects(vk::QueueFlags::COMPUTE | vk::QueueFlags::GRAPHICS)
    }

    /// Submits each segment of `ours` after its `waits`, with `engines[i]` after segment `i`, and then signals
    /// `timeline`. After a failure nothing has run, unless the device is lost. `ended` gets the result under
    /// the queue's lock, so that a panic in the engine's unlocking cannot skip it.
    ///
    /// # Safety
    ///
    /// The timeline's value is greater than every earlier one. The batches and the semaphores are valid for
    /// this queue.
    pub(crate) unsafe fn submit(
        &self,
        (mut ours, waits): (CommandBuffers, &[Semaphores]),
        engines: &[Batches<'_>],
        (signals, timeline): (&Signals, (vk::Semaphore, u64)),
        live: Live<'_>,
        ended: impl FnOnce(&Outcome, &mut CommandBuffers),
    ) -> Outcome {
        let (device, timeline) = (&live.gpu().device, [timeline]);
        self.lock.with(|| {
            let mut parts = Few::from_iter(ours.segments().zip(waits).enumerate().map(
                |(index, (commands, waits))| Part {
                    waits,
                    commands,
                    signals: &[],
                    then: engines.get(index).copied(),
                },
            ));
            // One batch's semaphores are signalled in no order, and the engine's must come before vkbuf's.
            for signals in [&signals.signals[..], &timeline].into_iter().filter(|it| !it.is_empty())
            {
                match parts.last_mut().filter(|it| it.signals.is_empty() && it.then.is_none()) {
                    Some(last) => last.signals = signals,
                    None => parts.push(Part { waits: &[], commands: &[], signals, then: None }),
                }
            }
            // SAFETY: the queue's lock is held, and the rest is the contract above
            // (VUID-VkSubmitInfo-pSignalSemaphores-03242).
            let result = unsafe {
                match engines.first() {
                    Some(Batches::Second(_)) => {
                        self.call2(device, &parts, signals.fence).map_err(failed("vkQueueSubmit2"))
                    }
                    _ => self.call(device, &parts, signals.fence).map_err(failed("vkQueueSubmit")),
                }
            };
            drop(parts);
            ended(&result, &mut ours);
            result
        })
    }

    unsafe fn call(
        &self,
        device: &ash::Device,
        parts: &[Part<'_>],
        fence: vk::Fence,
    ) -> VkResult<()> {
        let all = parts.iter().flat_map(|part| part.waits.iter().chain(part.signals));
        let (semaphores, values): (Few<_>, Few<_>) = all.copied().unzip();
        let stages = Few::from_elem(vk::PipelineStageFlags::ALL_COMMANDS, semaphores.len());
        let mut chained = Few::from_iter(ranges(parts).map(|(waits, signals)| {
            let info = vk::TimelineSemaphoreSubmitInfo::default();
            info.wait_semaphore_values(&values[waits]).signal_semaphore_values(&values[signals])
        }));
        let mut batches = Few::new();
        for ((part, (waits, signals)), values) in parts.iter().zip(ranges(parts)).zip(&mut chained)
        {
            let info = vk::SubmitInfo::default()
                .wait_semaphores(&semaphores[waits.clone()])
                .wait_dst_stage_mask(&stages[waits])
                .command_buffers(part.commands)
                .signal_semaphores(&semaphores[signals]);
            batches.extend(part.is_needed().then(|| info.push_next(values)));
            if let Some(Batches::Original(engines)) = part.then {
                batches.extend_from_slice(engines);
            }
        }
        // SAFETY: that of `submit`, under the queue's lock.
        unsafe { device.queue_submit(self.handle, &batches, fence) }
    }

    unsafe fn call2(
        &self,
        device: &ash::Device,
        parts: &[Part<'_>],
        fence: vk::Fence,
    ) -> VkResult<()> {
        let all = parts.iter().flat_map(|part| part.waits.iter().chain(part.signals));
        let semaphores = Few::from_iter(all.map(|&(semaphore, value)| {
            let info = vk::SemaphoreSubmitInfo::default().semaphore(semaphore).value(value);
            info.stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS)
        }));
        let info = |&handle| vk::CommandBufferSubmitInfo::default().command_buffer(handle);
        let commands = Few::from_iter(parts.iter().flat_map(|part| part.commands).map(info));
        let (mut batches, mut rest) = (Few::new(), &commands[..]);
        for (part, (waits, signals)) in parts.iter().zip(ranges(parts)) {
            let own;
            (own, rest) = rest.split_at(part.commands.len());
            let info = vk::SubmitInfo2::default()
                .wait_semaphore_infos(&semaphores[waits])
                .command_buffer_infos(own)
                .signal_semaphore_infos(&semaphores[signals]);
            batches.extend(part.is_needed().then_some(info));
            if let Some(Batches::Second(engines)) = part.then {
                batches.extend_from_slice(engines);
            }
        }
        // SAFETY: that of `submit`, under the queue's lock.
        unsafe { device.queue_submit2(self.handle, &batches, fence) }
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

/// Where each part's waits and signals lie in a list of them all.
fn ranges(parts: &[Part<'_>]) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    parts.iter().scan(0, |next, part| {
        let (start, middle) = (*next, *next + part.waits.len());
        *next = middle + part.signals.len();
        Some((start..middle, middle..*next))
    })
}
