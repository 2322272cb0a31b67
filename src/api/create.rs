//! Creating a buffer: validate, find memory, and give it a slot in a lane.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ash::vk;
use bytemuck::NoUninit;

use super::buffer::BufferInner;
use super::handle::Handle;
use super::lane::{BufferState, LANES};
use super::mapping::Mapping;
use super::submit::Work;
use super::{Buffer, Device};
use crate::error::{Outcome, Result};
use crate::plan::{Home, Unzeroed};
use crate::validate::{self, BufferUsages};
use crate::vulkan::{Garbage, Placement, Region};

/// A program that creates, writes and drops buffers and never submits would hold them all. Past
/// this many bytes, creating another one flushes.
const MAX_UNFLUSHED_GARBAGE: u64 = 64 << 20;

/// Describes a buffer to create.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferDescriptor<'a> {
    /// Names the buffer in errors and debuggers. Any text will do.
    pub label: Option<&'a str>,
    /// The size in bytes. It may be 0 or odd.
    pub size: u64,
    /// What the buffer may be used for.
    pub usage: BufferUsages,
    /// Starts the buffer mapped for writing, whatever its usage. The size must be a multiple of 4.
    pub mapped_at_creation: bool,
}

/// What [`Device::create_buffer_with`] adds to a [`BufferDescriptor`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct BufferOptions {
    extra_usage: vk::BufferUsageFlags,
    dedicated: bool,
}

impl BufferOptions {
    /// Adds nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Vulkan usage that WebGPU has no name for, such as texel buffers or acceleration structures.
    /// The buffer gets a `VkBuffer` of its own.
    pub fn extra_usage(self, extra_usage: vk::BufferUsageFlags) -> Self {
        Self { extra_usage, ..self }
    }

    /// Gives the buffer a `VkBuffer` of its own, in which its offset is 0.
    pub fn dedicated(self, dedicated: bool) -> Self {
        Self { dedicated, ..self }
    }
}

impl Device {
    /// Creates a buffer of zeros. It may submit, to get memory back.
    ///
    /// # Errors
    ///
    /// - `Range`: it is mapped at creation, and its size is not a multiple of 4 or is past
    ///   [`Limits::max_mapped_at_creation`](crate::Limits::max_mapped_at_creation).
    /// - `Validation`: the usage is empty or unknown; `MAP_READ` is joined to anything but
    ///   `COPY_DST`, or `MAP_WRITE` to anything but `COPY_SRC`; the size is past the limit.
    /// - `OutOfMemory`, after pending frees have been waited for.
    pub fn create_buffer(&self, descriptor: &BufferDescriptor<'_>) -> Result<Buffer> {
        self.create("create_buffer", descriptor, BufferOptions::new())
    }

    /// Creates a buffer that holds `data`, of any length and with any usage. It may submit and wait
    /// as [`Queue::write_buffer`](crate::Queue::write_buffer) does.
    ///
    /// # Errors
    ///
    /// As for [`create_buffer`](Self::create_buffer).
    pub fn create_buffer_init<T: NoUninit>(
        &self,
        label: Option<&str>,
        usage: BufferUsages,
        data: &[T],
    ) -> Result<Buffer> {
        const OPERATION: &str = "create_buffer_init";
        let data: &[u8] = bytemuck::cast_slice(data);
        let descriptor =
            BufferDescriptor { label, size: data.len() as u64, usage, mapped_at_creation: false };
        let buffer = self.create(OPERATION, &descriptor, BufferOptions::new())?;
        buffer
            .0
            .write(buffer.0.shape.whole(), data)
            .map_err(|reason| buffer.0.fail(OPERATION, reason))?;
        Ok(buffer)
    }

    /// As [`create_buffer`](Self::create_buffer), with Vulkan's own options.
    ///
    /// # Errors
    ///
    /// As for [`create_buffer`](Self::create_buffer).
    ///
    /// # Safety
    ///
    /// The extra usage must be valid for a `VkBuffer` on this device, with the features and
    /// extensions that it has enabled.
    pub unsafe fn create_buffer_with(
        &self,
        descriptor: &BufferDescriptor<'_>,
        options: BufferOptions,
    ) -> Result<Buffer> {
        self.create("create_buffer_with", descriptor, options)
    }

    fn create(
        &self,
        operation: &'static str,
        descriptor: &BufferDescriptor<'_>,
        options: BufferOptions,
    ) -> Result<Buffer> {
        let label = descriptor.label.map(Arc::from);
        self.try_create(descriptor, options, &label)
            .map_err(|reason| self.core.fail(operation, label.as_ref(), reason))
    }

    fn try_create(
        &self,
        descriptor: &BufferDescriptor<'_>,
        options: BufferOptions,
        label: &Option<Arc<str>>,
    ) -> Outcome<Buffer> {
        let (core, &BufferDescriptor { size, usage, mapped_at_creation, .. }) =
            (&self.core, descriptor);
        core.progress.check()?;
        let shape =
            validate::create_buffer(size, usage, mapped_at_creation, core.limits.max_buffer_size)?;
        let region = self.find_memory(shape, descriptor.label, options)?;

        // A race only puts two buffers in one lane, which is not worth an atomic exchange.
        let lane_index = core.next_lane.load(Relaxed);
        core.next_lane.store((lane_index + 1) % LANES, Relaxed);
        let state = BufferState {
            memory: Some((region.extent, size)),
            label: label.clone(),
            unzeroed: Unzeroed::new(region.extent),
            ..BufferState::default()
        };
        let mut lane = core.lanes[lane_index].lock();
        if let Err(lost) = core.progress.check() {
            core.store.lock().retire(Garbage::Region(region.extent), 0);
            return Err(lost);
        }
        let (slot, spare) = (lane.insert(state), lane.spare_handles.pop());
        drop(lane);
        let has_extra_usage = !options.extra_usage.is_empty();
        let buffer = BufferInner {
            core: Arc::clone(core),
            lane: lane_index,
            slot,
            shape,
            region,
            label: label.clone(),
            has_extra_usage,
        };
        let buffer = Handle::new(spare, buffer);
        if mapped_at_creation {
            Mapping::at_creation(&buffer)?;
        }
        Ok(Buffer(buffer))
    }

    fn find_memory(
        &self,
        shape: validate::Shape,
        label: Option<&str>,
        options: BufferOptions,
    ) -> Outcome<Region> {
        let (core, BufferOptions { extra_usage, dedicated }) = (&self.core, options);
        if core.unflushed_garbage.load(Relaxed) > MAX_UNFLUSHED_GARBAGE {
            core.submit(Work::through(core.progress.submitted() + 1))?;
        }
        let home = if shape.usage().is_mappable() { Home::Host } else { Home::Device };
        // A dispatch binds a whole slab, which no other queue may be using then.
        let one_queue = core.gpu.raw.other_queue_families.is_empty();
        let placement = if core.options.slabs && one_queue && !dedicated && extra_usage.is_empty() {
            if let Some(region) = core.store.lock().take_slot(shape.size(), home) {
                return Ok(region);
            }
            Placement::Shared { label }
        } else {
            Placement::OwnBuffer { label, extra_usage }
        };
        core.allocate(|store| store.allocate(shape.size(), home, placement))
    }
}
