//! The command buffers and descriptor pools of one queue. Each is lent out, comes back when it is
//! dropped, and is lent again once its submit has finished.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use ash::vk;

use super::{Gpu, Live, failed, scatter};
use crate::error::Outcome;
use crate::plan::{Serial, SerialQueue};
use crate::util::QuickLock;

pub(crate) struct CommandPools {
    family: u32,
    lists: QuickLock<Recycler<(vk::CommandPool, vk::CommandBuffer)>>,
    descriptors: QuickLock<Recycler<vk::DescriptorPool>>,
}

/// Objects of one kind.
#[derive(Default)]
struct Recycler<T> {
    /// Teardown destroys all of these, wherever they are.
    all: HashSet<T>,
    busy: SerialQueue<T>,
    idle: Vec<T>,
    reached: Serial,
}

impl<T: Copy + Eq + Hash> Recycler<T> {
    fn take(this: &QuickLock<Self>, create: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let idle = this.lock().idle.pop();
        idle.map_or_else(|| create().inspect(|&new| _ = this.lock().all.insert(new)), Ok)
    }

    fn take_back(&mut self, object: T, last_use: Serial) {
        if last_use <= self.reached {
            self.idle.push(object);
        } else {
            self.busy.push(last_use, object);
        }
    }

    fn reclaim(&mut self, reached: Serial) {
        self.reached = self.reached.max(reached);
        while let Some(object) = self.busy.pop(reached) {
            self.idle.push(object);
        }
    }

    /// Gives up the idle objects, or all.
    fn drain(&mut self, all: bool) -> Vec<T> {
        let mut idle = std::mem::take(&mut self.idle);
        if all {
            return self.all.drain().collect();
        }
        idle.retain(|object| self.all.remove(object));
        idle
    }
}

impl CommandPools {
    pub(crate) fn new(family: u32) -> Arc<Self> {
        Arc::new(Self { family, lists: QuickLock::default(), descriptors: QuickLock::default() })
    }

    /// A command buffer that has begun, inside the debug groups `groups`.
    pub(crate) fn begin(
        self: &Arc<Self>,
        groups: &[Arc<str>],
        live: Live<'_>,
    ) -> Outcome<CommandList> {
        let (gpu, device) = (live.gpu(), &live.gpu().device);
        // SAFETY: the family is the queue's, and nothing else has the new pool.
        let (pool, handle) = Recycler::take(&self.lists, || unsafe {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.family);
            let pool =
                device.create_command_pool(&info, None).map_err(failed("vkCreateCommandPool"))?;
            let info =
                vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            let handles = device
                .allocate_command_buffers(&info)
                .inspect_err(|_| device.destroy_command_pool(pool, None));
            Ok((pool, handles.map_err(failed("vkAllocateCommandBuffers"))?[0]))
        })?;
        let list = CommandList {
            pool,
            handle,
            descriptor_pools: Vec::new(),
            last_use: Serial::default(),
            home: Arc::clone(self),
        };
        let info = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the pool was idle, so no pending submit and no other thread has it.
        unsafe {
            device
                .reset_command_pool(pool, Default::default())
                .map_err(failed("vkResetCommandPool"))?;
            device.begin_command_buffer(handle, &info).map_err(failed("vkBeginCommandBuffer"))?;
            gpu.begin_groups(handle, groups);
        }
        Ok(list)
    }

    /// The GPU has finished `reached`.
    pub(crate) fn reclaim(&self, reached: Serial) {
        self.lists.lock().reclaim(reached);
        self.descriptors.lock().reclaim(reached);
    }

    /// Destroys what is idle.
    pub(crate) fn trim(&self, live: Live<'_>) {
        // SAFETY: the device is alive, and the GPU has finished with idle objects.
        unsafe { self.destroy(live.gpu(), false) };
    }

    /// Destroys the idle objects, or all.
    ///
    /// # Safety
    ///
    /// The `VkDevice` is alive if there is anything to destroy, and nothing uses those objects.
    pub(crate) unsafe fn destroy(&self, gpu: &Gpu, all: bool) {
        let lists = self.lists.lock().drain(all);
        let descriptors = self.descriptors.lock().drain(all);
        // SAFETY: by the contract above.
        unsafe {
            lists.iter().for_each(|&(pool, _)| gpu.device.destroy_command_pool(pool, None));
            descriptors.iter().for_each(|&pool| gpu.device.destroy_descriptor_pool(pool, None));
        }
    }
}

/// A primary command buffer with a pool to itself, so that any thread can record into it.
pub(crate) struct CommandList {
    pool: vk::CommandPool,
    handle: vk::CommandBuffer,
    /// The pools of the descriptor sets that its commands bind.
    descriptor_pools: Vec<vk::DescriptorPool>,
    last_use: Serial,
    home: Arc<CommandPools>,
}

impl CommandList {
    pub(crate) fn handle(&self) -> vk::CommandBuffer {
        self.handle
    }

    /// An empty pool for [`scatter::SETS_PER_POOL`] sets, which lives as long as this list's commands.
    pub(super) fn add_descriptor_pool(&mut self, live: Live<'_>) -> Outcome<vk::DescriptorPool> {
        let pool =
            Recycler::take(&self.home.descriptors, || scatter::create_descriptor_pool(live))?;
        self.descriptor_pools.push(pool);
        // SAFETY: the pool was idle, so the GPU has finished with its sets.
        unsafe { live.gpu().device.reset_descriptor_pool(pool, Default::default()) }
            .map_err(failed("vkResetDescriptorPool"))?;
        Ok(pool)
    }

    /// # Safety
    ///
    /// The list is recording, with exactly `open_groups` debug groups open.
    pub(crate) unsafe fn end(&self, open_groups: usize, live: Live<'_>) -> Outcome {
        // SAFETY: by the contract above.
        unsafe {
            live.gpu().end_groups(self.handle, open_groups);
            live.gpu().device.end_command_buffer(self.handle).map_err(failed("vkEndCommandBuffer"))
        }
    }

    pub(crate) fn use_until(&mut self, serial: Serial) {
        self.last_use = serial;
    }
}

impl Drop for CommandList {
    fn drop(&mut self) {
        self.home.lists.lock().take_back((self.pool, self.handle), self.last_use);
        for &pool in &self.descriptor_pools {
            self.home.descriptors.lock().take_back(pool, self.last_use);
        }
    }
}
