//! The buffer handle: what never changes about a buffer, and the way to the rest.

use std::fmt;
use std::sync::Arc;

use ash::vk;

use super::core::Core;
use super::handle::Handle;
use super::lane::Lane;
use crate::error::{Error, Outcome, Reason};
use crate::plan::Extent;
use crate::quick_lock::Guard;
use crate::validate::{Argument, BufferUsages, MapState, Shape, Span};
use crate::vulkan::Region;

/// Zero-initialised bytes on the device. Clones are the same buffer.
///
/// Its memory is freed after the last clone is dropped, or after [`destroy`](Self::destroy), once
/// the GPU has finished with it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Buffer(pub(super) Handle);

pub(super) struct BufferInner {
    pub(super) core: Arc<Core>,
    /// Where its [`BufferState`](super::lane::BufferState) is.
    pub(super) lane: usize,
    pub(super) slot: usize,
    pub(super) shape: Shape,
    /// Alive only for as long as the state has `memory`.
    pub(super) region: Region,
    pub(super) label: Option<Arc<str>>,
    pub(super) has_extra_usage: bool,
}

/// Where a [`Buffer`] lies in Vulkan's terms. Small buffers share a `VkBuffer`, so always use the
/// offset and the size, never `VK_WHOLE_SIZE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct RawBuffer {
    /// The `VkBuffer`. It is vkbuf's: never destroy it.
    pub handle: vk::Buffer,
    /// Where the buffer starts in `handle`: a multiple of 256.
    pub offset: u64,
    /// The buffer's size.
    pub size: u64,
    /// The address of the buffer's first byte, a multiple of 256, on a device with
    /// [`RawFeatures::BUFFER_DEVICE_ADDRESS`](crate::RawFeatures::BUFFER_DEVICE_ADDRESS).
    pub device_address: Option<vk::DeviceAddress>,
}

impl RawBuffer {
    /// The whole buffer, for a descriptor write.
    pub fn descriptor(&self) -> vk::DescriptorBufferInfo {
        vk::DescriptorBufferInfo { buffer: self.handle, offset: self.offset, range: self.size }
    }
}

impl Buffer {
    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.0.shape.size()
    }

    /// The usage that it was created with.
    pub fn usage(&self) -> BufferUsages {
        self.0.shape.usage()
    }

    /// The label that it was created with.
    pub fn label(&self) -> Option<&str> {
        self.0.label.as_deref()
    }

    /// A requested map is `Pending` until some wait, `.await`, `is_ready`, submit or
    /// [`Device::poll`](crate::Device::poll) has seen it complete. This call does not ask the GPU.
    pub fn map_state(&self) -> MapState {
        self.0.lock().buffers[self.0.slot].status().map_state
    }

    /// The Vulkan handle, for descriptor sets. It is valid until the buffer is destroyed.
    ///
    /// The GPU may use it only under a guard from [`share`](Self::share), or in a use declared to
    /// [`record_raw`](crate::CommandEncoder::record_raw).
    pub fn raw(&self) -> RawBuffer {
        let region = &self.0.region;
        RawBuffer {
            handle: region.handle,
            offset: region.offset(),
            size: self.size(),
            device_address: region.device_address(),
        }
    }

    /// Unmaps the buffer and refuses all further use. It may be repeated, and never blocks.
    ///
    /// Submitted work still completes. The memory is freed after that work, the last view and the
    /// last [`SharedBuffer`](crate::SharedBuffer) guard.
    pub fn destroy(&self) {
        let ticket = self.0.lock().destroy(self.0.slot, &self.0.core);
        ticket.inspect(|ticket| ticket.wake());
    }
}

impl BufferInner {
    #[inline]
    pub(super) fn lock(&self) -> Guard<'_, Lane> {
        self.core.lanes[self.lane].lock()
    }

    /// Locks the lane of a device that is not lost. Teardown locks every lane before it frees
    /// anything, so mapped memory stays valid for as long as the guard is held.
    #[inline]
    pub(super) fn lock_live(&self) -> Outcome<Guard<'_, Lane>> {
        let lane = self.lock();
        self.core.progress.check()?;
        Ok(lane)
    }

    /// The buffer as an argument of a call on `core`.
    #[inline]
    pub(super) fn argument(&self, core: &Arc<Core>) -> Argument {
        Argument { shape: self.shape, ours: Arc::ptr_eq(&self.core, core) }
    }

    #[inline]
    pub(super) fn at(&self, span: Span) -> Extent {
        self.region.extent.at(span)
    }

    #[cold]
    pub(super) fn fail(&self, operation: &'static str, reason: Reason) -> Error {
        self.core.fail(operation, self.label.as_ref(), reason)
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("label", &self.label())
            .field("size", &self.size())
            .field("usage", &self.usage())
            .finish()
    }
}
