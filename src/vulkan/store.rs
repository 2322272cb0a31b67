//! Owns every Vulkan object that comes and goes: regions, command lists and descriptor pools. Each
//! is handed out as plain data, and handed back with the serial after which the GPU is done with it.

use std::sync::Arc;

use ash::vk;

use super::memory::Memory;
use super::{Gpu, HostRange, Placement, Region, failed, scatter};
use crate::error::{LostReason, Outcome, Reason};
use crate::plan::{Extent, Home, SerialQueue};
use crate::stats::MemoryReport;

/// A primary command buffer with a pool to itself, so that any thread can record into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CommandList {
    pool: vk::CommandPool,
    pub(crate) handle: vk::CommandBuffer,
}

impl CommandList {
    /// # Safety
    ///
    /// The list is the caller's, and the store has not been closed.
    pub(crate) unsafe fn begin(self, gpu: &Gpu) -> Outcome {
        let info = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: a list is handed out only when no pending submit has it.
        unsafe {
            gpu.device
                .reset_command_pool(self.pool, Default::default())
                .map_err(failed("vkResetCommandPool"))?;
            gpu.device
                .begin_command_buffer(self.handle, &info)
                .map_err(failed("vkBeginCommandBuffer"))
        }
    }

    /// # Safety
    ///
    /// As for `begin`, which has succeeded.
    pub(crate) unsafe fn end(self, gpu: &Gpu) -> Outcome {
        // SAFETY: it is in the recording state.
        unsafe { gpu.device.end_command_buffer(self.handle) }.map_err(failed("vkEndCommandBuffer"))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Garbage {
    Region(Extent),
    Commands(CommandList),
    Descriptors(vk::DescriptorPool),
}

/// Objects of one kind. Teardown destroys all of them, wherever they are.
struct Pool<T> {
    all: Vec<T>,
    idle: Vec<T>,
}

impl<T: Copy + Eq + std::hash::Hash> Pool<T> {
    const EMPTY: Self = Self { all: Vec::new(), idle: Vec::new() };

    fn take(&mut self, create: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        self.idle.pop().map_or_else(|| create().inspect(|&new| self.all.push(new)), Ok)
    }

    /// Gives up the idle objects, or all.
    fn drain(&mut self, all: bool) -> Vec<T> {
        let idle = std::mem::take(&mut self.idle);
        if all {
            return std::mem::take(&mut self.all);
        }
        let gone: std::collections::HashSet<_> = idle.iter().collect();
        self.all.retain(|object| !gone.contains(object));
        idle
    }
}

pub(crate) struct Store {
    gpu: Arc<Gpu>,
    memory: Memory,
    lists: Pool<CommandList>,
    descriptors: Pool<vk::DescriptorPool>,
    garbage: SerialQueue<Garbage>,
    /// The bytes of the regions in `garbage`.
    garbage_bytes: u64,
    /// Garbage up to this serial is freed at once.
    reached: u64,
    closed: bool,
}

impl Store {
    pub(crate) fn new(gpu: Arc<Gpu>, direct_writes: bool) -> Self {
        Self {
            memory: Memory::new(Arc::clone(&gpu), direct_writes),
            gpu,
            lists: Pool::EMPTY,
            descriptors: Pool::EMPTY,
            garbage: SerialQueue::default(),
            garbage_bytes: 0,
            reached: 0,
            closed: false,
        }
    }

    fn check_open(&self) -> Outcome {
        if self.closed { Err(Reason::DeviceLost { reason: LostReason::Destroyed }) } else { Ok(()) }
    }

    /// A free slot of a slab, if one fits. It makes no Vulkan call.
    #[inline]
    pub(crate) fn take_slot(&mut self, size: u64, home: Home) -> Option<Region> {
        self.memory.take_slot(size, home)
    }

    pub(crate) fn allocate(
        &mut self,
        size: u64,
        home: Home,
        placement: Placement<'_>,
    ) -> Outcome<Region> {
        self.check_open()?;
        self.memory.allocate(size, home, placement)
    }

    pub(crate) fn allocate_host(
        &mut self,
        size: u64,
        placement: Placement<'_>,
    ) -> Outcome<HostRange> {
        let region = self.allocate(size, Home::Host, placement)?;
        Ok(region.host().expect("the host's memory types are all host-visible"))
    }

    /// The region at `extent`, which must lie in a live block.
    pub(super) fn region(&self, extent: Extent) -> Region {
        self.memory.region(extent)
    }

    pub(crate) fn take_command_list(&mut self) -> Outcome<CommandList> {
        self.check_open()?;
        let Gpu { device, raw, .. } = &*self.gpu;
        // SAFETY: the family is the queue's, and nothing else has the new pool.
        self.lists.take(|| unsafe {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(raw.queue_family);
            let pool =
                device.create_command_pool(&info, None).map_err(failed("vkCreateCommandPool"))?;
            let info =
                vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            let handles = device
                .allocate_command_buffers(&info)
                .inspect_err(|_| device.destroy_command_pool(pool, None));
            Ok(CommandList {
                pool,
                handle: handles.map_err(failed("vkAllocateCommandBuffers"))?[0],
            })
        })
    }

    pub(super) fn take_descriptor_pool(&mut self) -> Outcome<vk::DescriptorPool> {
        self.descriptors.take(|| scatter::create_descriptor_pool(&self.gpu))
    }

    /// Hands something back. No work after `serial` may use it.
    #[inline]
    pub(crate) fn retire(&mut self, garbage: Garbage, serial: u64) {
        if self.closed {
            return;
        }
        if serial <= self.reached {
            return self.free(garbage);
        }
        self.garbage_bytes += garbage.bytes();
        self.garbage.push(serial, garbage);
    }

    /// The GPU has finished `reached`.
    pub(crate) fn reclaim(&mut self, reached: u64) {
        self.reached = self.reached.max(reached);
        while let Some(garbage) = self.garbage.pop(reached) {
            self.garbage_bytes -= garbage.bytes();
            self.free(garbage);
        }
    }

    #[inline]
    fn free(&mut self, garbage: Garbage) {
        match garbage {
            Garbage::Region(extent) => self.memory.free(extent),
            Garbage::Commands(list) => self.lists.idle.push(list),
            Garbage::Descriptors(pool) => self.descriptors.idle.push(pool),
        }
    }

    /// The serial after which no region waits to be freed.
    pub(crate) fn last_pending_free(&self) -> Option<u64> {
        self.garbage.iter().rev().find(|(_, garbage)| garbage.bytes() > 0).map(|(serial, _)| serial)
    }

    /// Destroys whatever is idle.
    pub(crate) fn trim(&mut self) {
        self.memory.trim();
        self.destroy_pools(false);
    }

    /// Destroys everything. The GPU must have finished, and no list may be recording.
    pub(crate) fn close(&mut self) {
        self.closed = true;
        (self.garbage, self.garbage_bytes) = Default::default();
        self.destroy_pools(true);
        self.memory.clear();
    }

    /// Forgets everything, for when the GPU cannot be waited for.
    pub(crate) fn leak(&mut self) {
        std::mem::forget(std::mem::replace(
            &mut self.memory,
            Memory::new(Arc::clone(&self.gpu), false),
        ));
    }

    fn destroy_pools(&mut self, all: bool) {
        let device = &self.gpu.device;
        // SAFETY: the GPU has finished with idle objects, and with all of them at `close`.
        unsafe {
            self.lists
                .drain(all)
                .iter()
                .for_each(|list| device.destroy_command_pool(list.pool, None));
            self.descriptors
                .drain(all)
                .iter()
                .for_each(|&pool| device.destroy_descriptor_pool(pool, None));
        }
    }

    pub(crate) fn allocations(&self) -> u64 {
        self.memory.allocations
    }

    pub(crate) fn report(&self) -> MemoryReport {
        MemoryReport {
            allocated_bytes: self.memory.bytes(),
            peak_allocated_bytes: self.memory.peak_bytes,
            pending_free_bytes: self.garbage_bytes,
            ..MemoryReport::default()
        }
    }
}

impl Garbage {
    fn bytes(&self) -> u64 {
        if let Self::Region(extent) = self { extent.len() } else { 0 }
    }
}
