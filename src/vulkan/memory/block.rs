//! Blocks, each one `VkBuffer`, and the regions cut from them.

use std::num::NonZeroU64;

use ash::vk;

use super::HostBlock;
use crate::error::Outcome;
use crate::plan::{ALIGNMENT, Extent, offset_of};
use crate::vulkan::{Live, RawFeatures, failed};

/// Every block of vkbuf's own allows every WebGPU usage, so that any buffers can share one.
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

/// Memory for one buffer, padded to [`ALIGNMENT`] unless it is imported. It is plain data, and its
/// holder frees it once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub(crate) extent: Extent,
    pub(crate) handle: vk::Buffer,
    /// Where the block's addresses start in `handle`. It is 0 but for an import.
    pub(super) origin: u64,
    /// The device address of the first byte of `handle`.
    pub(super) base_address: Option<NonZeroU64>,
    /// `None` also for host-visible memory that the host never touches.
    pub(super) host: Option<HostBlock>,
    /// `None` for an import.
    pub(crate) heap: Option<u8>,
}

impl Region {
    #[inline]
    pub(crate) fn host(&self) -> Option<&HostBlock> {
        self.host.as_ref()
    }

    pub(crate) fn is_imported(&self) -> bool {
        self.heap.is_none()
    }

    /// Another extent of the same block.
    #[inline]
    pub(crate) fn at(&self, extent: Extent) -> Self {
        Self { extent, ..*self }
    }

    /// Where an address of the same block is in `handle`.
    #[inline]
    pub(crate) fn offset_of(&self, address: u64) -> u64 {
        self.origin + offset_of(address)
    }

    #[inline]
    pub(crate) fn offset(&self) -> u64 {
        self.offset_of(self.extent.start)
    }

    #[inline]
    pub(crate) fn device_address(&self) -> Option<vk::DeviceAddress> {
        self.base_address.map(|base| base.get() + self.offset())
    }
}

/// What a region shares with others.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Placement<'a> {
    /// A slab, if it is small.
    Shared { label: Option<&'a str> },
    /// Only `VkDeviceMemory`. `families` has a bit for each further queue family that uses it.
    OwnBuffer { label: Option<&'a str>, extra_usage: vk::BufferUsageFlags, families: u64 },
    /// The same, and new memory for it is no larger, so that a staging budget holds to the byte.
    Staging,
}

/// Vulkan has no empty buffers, so even those get a unit.
#[inline]
pub(super) fn padded(size: u64) -> u64 {
    size.max(1).next_multiple_of(ALIGNMENT)
}

/// A new `VkBuffer`, which is destroyed unless it is kept.
pub(super) struct NewBuffer<'a> {
    pub(super) handle: vk::Buffer,
    live: Live<'a>,
}

impl<'a> NewBuffer<'a> {
    /// `size` is padded and within the limit, and the placement's usage and families are valid.
    pub(super) fn new(size: u64, placement: Placement<'_>, live: Live<'a>) -> Outcome<Self> {
        let gpu = live.gpu();
        let (label, mut usage, own) = match placement {
            Placement::Shared { label } => (label, USAGE, 0),
            Placement::OwnBuffer { label, extra_usage, families } => {
                (label, USAGE | extra_usage, families)
            }
            Placement::Staging => (Some("vkbuf staging"), USAGE, 0),
        };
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
        label.inspect(|label| gpu.name(handle, label));
        Ok(Self { handle, live })
    }

    pub(super) fn requirements(&self) -> vk::MemoryRequirements {
        // SAFETY: the buffer is alive.
        unsafe { self.live.gpu().device.get_buffer_memory_requirements(self.handle) }
    }

    /// # Safety
    ///
    /// The memory at `offset` meets the buffer's requirements.
    pub(super) unsafe fn bind(&self, memory: vk::DeviceMemory, offset: u64) -> Outcome {
        // SAFETY: by the contract above, and the buffer is not yet bound.
        unsafe { self.live.gpu().device.bind_buffer_memory(self.handle, memory, offset) }
            .map_err(failed("vkBindBufferMemory"))
    }

    /// The caller must destroy the result.
    pub(super) fn keep(self) -> vk::Buffer {
        std::mem::ManuallyDrop::new(self).handle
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
