//! What describes a buffer to create.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use ash::vk;

use crate::engine::{BufferSettings, Description};
use crate::flags::{BufferUsages, Location};
use crate::vulkan::Import;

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

impl BufferDescriptor<'_> {
    #[inline]
    pub(super) fn to_description(self) -> Description {
        let Self { label, size, usage, mapped_at_creation: mapped } = self;
        Description { label: label.map(Arc::from), size, usage, mapped }
    }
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

    /// The kind of memory, as for [`Device::create_buffer_in`](crate::Device::create_buffer_in).
    pub fn location(self, location: Location) -> Self {
        Self(BufferSettings { location, ..self.0 })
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
    /// It shares a `VkBuffer` only with buffers that name the same families, and that is `CONCURRENT` if they
    /// differ from vkbuf's.
    pub fn other_queue_families(self, families: &[u32]) -> Self {
        let bits = families.iter().filter_map(|&family| 1u64.checked_shl(family));
        let other_families = bits.fold(0, |all, bit| all | bit);
        let highest_family = families.iter().copied().max();
        Self(BufferSettings { other_families, highest_family, ..self.0 })
    }
}

/// The engine's own `VkBuffer`, for [`Device::import_buffer`](crate::Device::import_buffer).
#[derive(Clone)]
#[must_use]
pub struct ImportOptions(pub(super) Import);

impl ImportOptions {
    /// The bytes of `handle` from `offset` on, which is a multiple of 256. `vulkan_usage` is the usage that
    /// it was created with, or a part of that.
    pub fn new(handle: vk::Buffer, offset: u64, vulkan_usage: vk::BufferUsageFlags) -> Self {
        Self(Import { handle, offset, usage: vulkan_usage, owner: None })
    }

    /// Gives vkbuf a value to drop after its last use of the range, such as one that frees the `VkBuffer`.
    /// It is dropped under no lock, inside a later call on any thread, as
    /// [`Queue::drop_later`](crate::Queue::drop_later) describes. If the import fails, it is dropped there. Clones of
    /// these options share the value, which lives until all of them and their imports have gone.
    pub fn owner(self, owner: impl Any + Send + Sync) -> Self {
        Self(Import { owner: Some(Arc::new(owner)), ..self.0 })
    }
}

impl fmt::Debug for ImportOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ImportOptions")
            .field("handle", &self.0.handle)
            .field("offset", &self.0.offset)
            .field("vulkan_usage", &self.0.usage.as_raw())
            .finish_non_exhaustive()
    }
}
