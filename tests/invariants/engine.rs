//! Bare ash on any device, as an engine beside vkbuf would use it.

use std::sync::Mutex;

use ash::vk::{self, AccessFlags as Mask, PipelineStageFlags as Stages};

use crate::common::functions;

pub(crate) const WRITE: (Stages, Mask) = (Stages::TRANSFER, Mask::TRANSFER_WRITE);
pub(crate) const READ: (Stages, Mask) = (Stages::TRANSFER, Mask::TRANSFER_READ);
pub(crate) const READ_WRITE: (Stages, Mask) =
    (Stages::TRANSFER, Mask::from_raw(READ.1.as_raw() | WRITE.1.as_raw()));

pub(crate) const HOST: (Stages, Mask) =
    (Stages::HOST, Mask::from_raw(Mask::HOST_READ.as_raw() | Mask::HOST_WRITE.as_raw()));

pub(crate) struct Engine {
    pub device: ash::Device,
    pub queue: vk::Queue,
    pub pool: vk::CommandPool,
    /// A timeline semaphore, made on first need, and its last value.
    timeline: Mutex<(vk::Semaphore, u64)>,
}

impl Engine {
    pub(crate) fn new(device: ash::Device, queue: vk::Queue, family: u32) -> Self {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
        // SAFETY: the device is alive.
        let pool = unsafe { device.create_command_pool(&info, None) }.unwrap();
        Self { device, queue, pool, timeline: Mutex::default() }
    }

    /// An engine on vkbuf's device and queue. Drop it before the device is destroyed.
    pub(crate) fn beside(device: &vkbuf::Device) -> Self {
        let raw = device.raw();
        Self::new(functions(&raw).1, raw.queue, raw.queue_family)
    }

    pub(crate) fn record(&self, body: impl FnOnce(vk::CommandBuffer)) -> vk::CommandBuffer {
        self.record_as(Default::default(), body)
    }

    pub(crate) fn record_replayable(
        &self,
        body: impl FnOnce(vk::CommandBuffer),
    ) -> vk::CommandBuffer {
        self.record_as(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE, body)
    }

    fn record_as(
        &self,
        flags: vk::CommandBufferUsageFlags,
        body: impl FnOnce(vk::CommandBuffer),
    ) -> vk::CommandBuffer {
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(self.pool)
            .command_buffer_count(1);
        // SAFETY: the command buffer is new, and no two threads share an engine.
        unsafe {
            let commands = self.device.allocate_command_buffers(&info).unwrap()[0];
            self.device
                .begin_command_buffer(commands, &vk::CommandBufferBeginInfo::default().flags(flags))
                .unwrap();
            body(commands);
            self.device.end_command_buffer(commands).unwrap();
            commands
        }
    }

    /// Records and submits. The caller holds the queue's lock, if it has one.
    pub(crate) fn submit(&self, body: impl FnOnce(vk::CommandBuffer)) {
        self.submit_recorded(self.record(body));
    }

    pub(crate) fn submit_recorded(&self, commands: vk::CommandBuffer) {
        let commands = [commands];
        let info = vk::SubmitInfo::default().command_buffers(&commands);
        // SAFETY: the command buffer is this device's.
        unsafe { self.device.queue_submit(self.queue, &[info], vk::Fence::null()) }.unwrap();
    }

    /// Submits a signal of the engine's own timeline, and returns the semaphore and the value.
    pub(crate) fn signal(&self) -> (vk::Semaphore, u64) {
        let mut timeline = self.timeline.lock().unwrap();
        let (mut semaphore, last) = *timeline;
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        // SAFETY: the feature is on, and the value only grows.
        unsafe {
            if last == 0 {
                let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
                semaphore = self.device.create_semaphore(&info, None).unwrap();
            }
            let (semaphores, values) = ([semaphore], [last + 1]);
            let mut values =
                vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
            let info =
                vk::SubmitInfo::default().signal_semaphores(&semaphores).push_next(&mut values);
            self.device.queue_submit(self.queue, &[info], vk::Fence::null()).unwrap();
        }
        *timeline = (semaphore, last + 1);
        *timeline
    }

    pub(crate) fn barrier(
        &self,
        commands: vk::CommandBuffer,
        from: (Stages, Mask),
        to: (Stages, Mask),
    ) {
        let barrier = [vk::MemoryBarrier::default().src_access_mask(from.1).dst_access_mask(to.1)];
        let none = vk::DependencyFlags::empty();
        // SAFETY: `commands` is recording.
        unsafe {
            self.device.cmd_pipeline_barrier(commands, from.0, to.0, none, &barrier, &[], &[])
        };
    }

    pub(crate) fn fill(
        &self,
        commands: vk::CommandBuffer,
        buffer: vk::Buffer,
        offset: u64,
        size: u64,
        value: u32,
    ) {
        // SAFETY: `commands` is recording, and the layer checks the range.
        unsafe { self.device.cmd_fill_buffer(commands, buffer, offset, size, value) };
    }

    /// Each region is a source offset, a target offset and a size.
    pub(crate) fn copy(
        &self,
        commands: vk::CommandBuffer,
        source: vk::Buffer,
        target: vk::Buffer,
        regions: &[[u64; 3]],
    ) {
        let regions: Vec<_> = (regions.iter())
            .map(|&[src_offset, dst_offset, size]| vk::BufferCopy { src_offset, dst_offset, size })
            .collect();
        // SAFETY: `commands` is recording, and the layer checks the ranges.
        unsafe { self.device.cmd_copy_buffer(commands, source, target, &regions) };
    }

    pub(crate) fn wait_idle(&self) {
        // SAFETY: the queue is this device's.
        unsafe { self.device.queue_wait_idle(self.queue) }.unwrap();
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // SAFETY: the wait ends every use of the pool, if only by finding the device lost.
        unsafe {
            self.device.queue_wait_idle(self.queue).ok();
            self.device.destroy_command_pool(self.pool, None);
            self.device.destroy_semaphore(self.timeline.get_mut().unwrap().0, None);
        }
    }
}
