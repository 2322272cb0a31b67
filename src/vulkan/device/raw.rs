//! A Vulkan device as plain handles: how an engine lends its own, and borrows vkbuf's.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use ash::vk;

use super::QueueLock;
use crate::vulkan::Owner;

bitflags::bitflags! {
    /// What was enabled when a device and its instance were created.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct RawFeatures: u32 {
        /// The `timelineSemaphore` feature. vkbuf needs it. If the instance or the device is for
        /// Vulkan 1.1, `VK_KHR_timeline_semaphore` is enabled too.
        const TIMELINE_SEMAPHORE = 0x1;
        /// The `bufferDeviceAddress` feature. Every [`RawBuffer`](crate::RawBuffer) gets an address, but
        /// for an import that lacks `SHADER_DEVICE_ADDRESS` usage.
        const BUFFER_DEVICE_ADDRESS = 0x2;
        /// The instance extension `VK_EXT_debug_utils`. Labels and debug groups reach it.
        const DEBUG_UTILS = 0x4;
        /// The `synchronization2` feature, for [`Queue::submit_raw2`](crate::Queue::submit_raw2).
        const SYNCHRONIZATION_2 = 0x8;
    }
}

/// The handles of a device, for [`Device::from_raw`](crate::Device::from_raw) and from
/// [`Device::raw`](crate::Device::raw).
///
/// With another version of ash, convert each handle with `Handle::as_raw` and `Handle::from_raw`.
#[derive(Clone)]
#[non_exhaustive]
pub struct RawDevice {
    /// vkbuf loads every other function through this one.
    pub get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    /// The instance.
    pub instance: vk::Instance,
    /// The physical device.
    pub physical_device: vk::PhysicalDevice,
    /// The logical device.
    pub device: vk::Device,
    /// The `apiVersion` that the instance was created with: 1.1 or later.
    pub api_version: u32,
    /// The queue that vkbuf submits to.
    pub queue: vk::Queue,
    /// That queue's family.
    pub queue_family: u32,
    /// What is enabled.
    pub features: RawFeatures,
    /// The families of the other queues that use vkbuf's buffers.
    pub other_queue_families: Vec<u32>,
    /// Held round every use of `queue`.
    pub lock: QueueLock,
    /// The queue that uploaders submit to, with its family and the lock held round every use of it.
    pub transfer_queue: Option<(vk::Queue, u32, QueueLock)>,
    pub(crate) owner: Option<Owner>,
}

impl RawDevice {
    /// A device with no features, no other queues, a new lock and no owner.
    pub fn new(
        get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr,
        instance: vk::Instance,
        physical_device: vk::PhysicalDevice,
        device: vk::Device,
        api_version: u32,
        queue: vk::Queue,
        queue_family: u32,
    ) -> Self {
        Self {
            get_instance_proc_addr,
            instance,
            physical_device,
            device,
            api_version,
            queue,
            queue_family,
            features: RawFeatures::empty(),
            other_queue_families: Vec::new(),
            lock: QueueLock::new(),
            transfer_queue: None,
            owner: None,
        }
    }

    /// Says what is enabled. It must include [`RawFeatures::TIMELINE_SEMAPHORE`].
    #[must_use]
    pub fn features(self, features: RawFeatures) -> Self {
        Self { features, ..self }
    }

    /// Names the family of every other queue that uses vkbuf's buffers, even if it is vkbuf's own
    /// family. Buffers are then `CONCURRENT`, if the families differ.
    #[must_use]
    pub fn other_queue_families(self, families: &[u32]) -> Self {
        Self { other_queue_families: families.to_vec(), ..self }
    }

    /// Sets the lock that the engine holds round its own use of the queue.
    #[must_use]
    pub fn queue_lock(self, lock: QueueLock) -> Self {
        Self { lock, ..self }
    }

    /// Lends uploaders a second queue, of `family`. The engine holds `lock` round its own use of that
    /// queue. vkbuf's buffers are then `CONCURRENT` if the families differ, and still share slabs.
    #[must_use]
    pub fn transfer_queue(self, queue: vk::Queue, family: u32, lock: QueueLock) -> Self {
        Self { transfer_queue: Some((queue, family, lock)), ..self }
    }

    /// Gives vkbuf a value to drop after its last Vulkan call, such as the `Arc` that keeps the
    /// engine's device alive. If `from_raw` fails, it is dropped there.
    #[must_use]
    pub fn owner(self, owner: impl Any + Send + Sync) -> Self {
        Self { owner: Some(Arc::new(owner)), ..self }
    }
}

impl fmt::Debug for RawDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawDevice")
            .field("device", &self.device)
            .field("queue", &self.queue)
            .field("queue_family", &self.queue_family)
            .field("features", &self.features)
            .finish_non_exhaustive()
    }
}
