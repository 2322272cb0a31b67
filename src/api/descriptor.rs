//! What describes a buffer to create.

use ash::vk;

use crate::engine::BufferSettings;
use crate::validate::BufferUsages;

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

/// What [`Device::create_buffer_with`](crate::Device::create_buffer_with) adds to a [`BufferDescriptor`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct BufferOptions(pub(super) BufferSettings);

impl BufferOptions {
    /// Adds nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Vulkan usage that WebGPU has no name for, such as texel buffers or acceleration structures.
    /// The buffer gets a `VkBuffer` of its own.
    pub fn extra_usage(self, extra_usage: vk::BufferUsageFlags) -> Self {
        Self(BufferSettings { extra_usage, ..self.0 })
    }

    /// Gives the buffer a `VkBuffer` of its own, in which its offset is 0.
    pub fn dedicated(self, dedicated: bool) -> Self {
        Self(BufferSettings { dedicated, ..self.0 })
    }

    /// Names the family of every other queue that uses this buffer, even if it is vkbuf's own family.
    /// The buffer gets a `VkBuffer` of its own, `CONCURRENT` if the families differ, and the device's
    /// other buffers keep their slabs.
    pub fn other_queue_families(self, families: &[u32]) -> Self {
        let bits = families.iter().filter_map(|&family| 1u64.checked_shl(family));
        let other_families = bits.fold(0, |all, bit| all | bit);
        let highest_family = families.iter().copied().max();
        Self(BufferSettings { other_families, highest_family, ..self.0 })
    }
}
