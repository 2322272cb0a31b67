//! Creating a `VkBuffer`: the one that spans a chunk, or one that shows part of a chunk to the engine.

use std::num::NonZeroU64;

use ash::vk;

use crate::error::Outcome;
use crate::vulkan::{Live, RawFeatures, failed};

/// Every `VkBuffer` of vkbuf's allows every WebGPU usage, so that any buffers can share one.
pub(super) const USAGE: vk::BufferUsageFlags = {
    use vk::BufferUsageFlags as Usage;
    Usage::from_raw(
        Usage::TRANSFER_SRC.as_raw()
            | Usage::TRANSFER_DST.as_raw()
            | Usage::UNIFORM_BUFFER.as_raw()
            | Usage::STORAGE_BUFFER.as_raw()
            | Usage::INDEX_BUFFER.as_raw()
            | Usage::VERTEX_BUFFER.as_raw()
            | Usage::INDIRECT_BUFFER.as_raw(),
    )
};

/// A new `VkBuffer`, which is destroyed unless it gets bound.
pub(super) struct NewBuffer<'a> {
    handle: vk::Buffer,
    live: Live<'a>,
}

impl<'a> NewBuffer<'a> {
    /// `size` is padded and within the limit. `extra` is valid usage, and `own` has a bit for each further
    /// queue family.
    pub(super) fn new(
        size: u64,
        (extra, own): (vk::BufferUsageFlags, u64),
        label: &str,
        live: Live<'a>,
    ) -> Outcome<Self> {
        let (gpu, mut usage) = (live.gpu(), USAGE | extra);
        if gpu.raw.features.contains(RawFeatures::BUFFER_DEVICE_ADDRESS) {
            usage |= vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
        }
        let mut families = gpu.families.clone();
        families.extend(
            (0..64).filter(|family| own >> family & 1 == 1 && !gpu.families.contains(family)),
        );
        let mut info = vk::BufferCreateInfo::default().size(size).usage(usage);
        if families.len() > 1 {
            info = info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(&families);
        }
        // SAFETY: the size is not 0 and within the limit, and the families are distinct and exist.
        let handle =
            unsafe { gpu.device.create_buffer(&info, None) }.map_err(failed("vkCreateBuffer"))?;
        Ok(Self { handle: gpu.name(handle, label), live })
    }

    pub(super) fn requirements(&self) -> vk::MemoryRequirements {
        // SAFETY: the buffer is alive.
        unsafe { self.live.gpu().device.get_buffer_memory_requirements(self.handle) }
    }

    /// Returns the handle, which the caller must destroy, and its device address.
    ///
    /// # Safety
    ///
    /// The memory at `offset` meets the buffer's requirements.
    pub(super) unsafe fn bind(
        self,
        memory: vk::DeviceMemory,
        offset: u64,
    ) -> Outcome<(vk::Buffer, Option<NonZeroU64>)> {
        // SAFETY: by the contract above. The buffer is not yet bound, and has the usage for an address if
        // the device has the feature.
        unsafe {
            (self.live.gpu().device.bind_buffer_memory(self.handle, memory, offset))
                .map_err(failed("vkBindBufferMemory"))?;
            let address = device_address(self.handle, self.live);
            Ok((std::mem::ManuallyDrop::new(self).handle, address))
        }
    }
}

impl Drop for NewBuffer<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing else has the buffer.
        unsafe { self.live.gpu().device.destroy_buffer(self.handle, None) };
    }
}

/// `None` without the feature.
///
/// # Safety
///
/// `buffer` is bound, and if the device has the feature, the buffer has the usage.
pub(super) unsafe fn device_address(buffer: vk::Buffer, live: Live<'_>) -> Option<NonZeroU64> {
    let (gpu, info) = (live.gpu(), vk::BufferDeviceAddressInfo::default().buffer(buffer));
    let enabled = gpu.raw.features.contains(RawFeatures::BUFFER_DEVICE_ADDRESS);
    // SAFETY: by the contract above.
    enabled.then(|| NonZeroU64::new(unsafe { gpu.device.get_buffer_device_address(&info) }))?
}
