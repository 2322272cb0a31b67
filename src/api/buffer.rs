//! The buffer handle.

use std::fmt;
use std::ops::RangeBounds;

use ash::vk;

use super::{BufferView, BufferViewMut, Pending, ShareOptions, SharedBuffer};
use crate::engine::{self, EngineUse, Share, View};
use crate::error::{Error, Result};
use crate::validate::{self, BufferUsages, MapMode, MapState, Request};
use crate::vulkan::Region;

/// Zero-initialised bytes on the device. Clones are the same buffer.
///
/// Its memory is freed after the last clone is dropped, or after [`destroy`](Self::destroy), once
/// the GPU has finished with it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Buffer(pub(super) engine::Buffer);

/// Where a [`Buffer`] or an arena's bytes lie in Vulkan's terms. A `VkBuffer` may hold many, so always
/// use the offset and the size, never `VK_WHOLE_SIZE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct RawBuffer {
    /// The `VkBuffer`. Unless it was imported, it is vkbuf's: never destroy it.
    pub handle: vk::Buffer,
    /// Where the bytes start in `handle`. It is a multiple of 256, or of the alignment that a pool or an arena was
    /// asked for.
    pub offset: u64,
    /// How many there are.
    pub size: u64,
    /// The address of the first, on a device with
    /// [`RawFeatures::BUFFER_DEVICE_ADDRESS`](crate::RawFeatures::BUFFER_DEVICE_ADDRESS). An import has one only if
    /// its Vulkan usage has `SHADER_DEVICE_ADDRESS`.
    ///
    /// It is the address of `handle` plus `offset`. Vulkan aligns the former only to `handle`'s
    /// `VkMemoryRequirements::alignment`, so the sum is a multiple of 256 only where that is.
    pub device_address: Option<vk::DeviceAddress>,
}

impl RawBuffer {
    #[inline]
    pub(super) fn of(region: &Region, size: u64) -> Self {
        let (offset, device_address) = (region.offset(), region.device_address());
        Self { handle: region.handle, offset, size, device_address }
    }

    /// A part of it, whose offset and device address have moved together. It is `None` if `range` does not fit.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// let meshes = device.create_buffer_init(None, BufferUsages::VERTEX, &[0u8; 4096])?.raw();
    /// let rock = meshes.slice(1024..1060).unwrap();
    /// assert_eq!((rock.offset - meshes.offset, rock.size), (1024, 36));
    /// assert_eq!(rock.slice(..37), None);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn slice(&self, range: impl RangeBounds<u64>) -> Option<Self> {
        let span = validate::within(Request::from_bounds(range), self.size).ok()?;
        let moved = |start: u64| start.wrapping_add(span.start());
        let (offset, device_address) = (moved(self.offset), self.device_address.map(moved));
        Some(Self { offset, size: span.len(), device_address, ..*self })
    }

    /// The whole buffer, for a descriptor write.
    pub fn descriptor(&self) -> vk::DescriptorBufferInfo {
        vk::DescriptorBufferInfo { buffer: self.handle, offset: self.offset, range: self.size }
    }
}

impl Buffer {
    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.0.shape().size()
    }

    /// The usage that it was created with.
    pub fn usage(&self) -> BufferUsages {
        self.0.shape().usage()
    }

    /// The label that it was created with.
    pub fn label(&self) -> Option<&str> {
        self.0.label().map(|label| &**label)
    }

    /// Where its memory is: an index into [`Device::heaps`](crate::Device::heaps). `None` for an import.
    pub fn heap(&self) -> Option<usize> {
        self.0.region().heap.map(usize::from)
    }

    /// A requested map is `Pending` until some wait, `.await`, `is_ready`, submit or
    /// [`Device::poll`](crate::Device::poll) has seen it complete. This call does not ask the GPU.
    pub fn map_state(&self) -> MapState {
        self.0.map_state()
    }

    /// The Vulkan handle, for descriptor sets. It is valid until the buffer is destroyed, or
    /// [`Queue::defragment`](crate::Queue::defragment) reports that it has moved.
    ///
    /// The GPU may use it only under a guard from [`share`](Self::share), or in a use declared to
    /// [`record_raw`](crate::CommandEncoder::record_raw).
    pub fn raw(&self) -> RawBuffer {
        RawBuffer::of(self.0.region(), self.size())
    }

    /// Unmaps the buffer and refuses all further use. It may be repeated, and never blocks.
    ///
    /// Submitted work still completes. The memory is freed after that work, the last view and the
    /// last [`SharedBuffer`](crate::SharedBuffer) guard.
    pub fn destroy(&self) {
        self.0.destroy();
    }

    /// Asks for `range` to be mapped once the queue has finished with the buffer. From now until
    /// [`unmap`](Self::unmap) the queue cannot use it. It submits the buffer's pending writes.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// let buffer = device.create_buffer_init(None, BufferUsages::MAP_READ, &[7u8; 16])?;
    /// buffer.map_async(MapMode::Read, ..)?.wait()?; // or .await
    /// assert_eq!(*buffer.get_mapped_range(8..12)?, [7; 4]);
    /// buffer.unmap()?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - `Operation`: a map is already pending.
    /// - `Validation`: the buffer is mapped or destroyed, or lacks the usage for `mode`; the range
    ///   does not fit, or its start is not a multiple of 8 or its length of 4.
    /// - `OutOfMemory`.
    pub fn map_async(&self, mode: MapMode, range: impl RangeBounds<u64>) -> Result<Pending<()>> {
        const OPERATION: &str = "map_async";
        let notice = self.0.request_map(mode, Request::from_bounds(range));
        let notice = notice.map_err(|reason| self.0.fail(OPERATION, reason))?;
        Ok(Pending::of_notice(notice, OPERATION, self.0.label()))
    }

    /// A view of mapped bytes. Offsets count from the start of the buffer, and an open end of
    /// `range` is that end of the mapping. Such views may overlap each other.
    ///
    /// # Errors
    ///
    /// - `Operation`: the buffer is not mapped; the range is not within the mapping, overlaps a
    ///   mutable view, or its start is not a multiple of 8 or its length of 4.
    /// - `OutOfMemory`.
    pub fn get_mapped_range(&self, range: impl RangeBounds<u64>) -> Result<BufferView> {
        self.view("get_mapped_range", Request::from_bounds(range), false).map(BufferView)
    }

    /// A mutable view of mapped bytes, which may overlap no other view.
    ///
    /// # Errors
    ///
    /// As for [`get_mapped_range`](Self::get_mapped_range), and `Operation` if the mapping is for
    /// reading.
    pub fn get_mapped_range_mut(&self, range: impl RangeBounds<u64>) -> Result<BufferViewMut> {
        self.view("get_mapped_range_mut", Request::from_bounds(range), true).map(BufferViewMut)
    }

    /// Gives the buffer back to the queue, with the changes of a mapping for writing. It cancels a
    /// pending map, and does nothing to a buffer that is unmapped or destroyed. It never submits.
    ///
    /// # Errors
    ///
    /// The buffer stays mapped.
    /// - `Operation`: a view is still alive.
    /// - `OutOfMemory`.
    pub fn unmap(&self) -> Result<()> {
        self.0.unmap().map_err(|reason| self.0.fail("unmap", reason))
    }

    /// Shares the buffer with the engine's own command buffers on vkbuf's queue.
    ///
    /// Submit through [`Queue::submit_frame`](crate::Queue::submit_frame), or call
    /// [`Queue::flush`](crate::Queue::flush) before each submit of your own, and submit no work
    /// on the buffer while it is mapped. vkbuf then zeroes what is unwritten, puts a barrier either
    /// side of its own commands, and makes maps and frees wait for all earlier work on the queue. A
    /// queue write may reach the GPU at any time up to the next flush, but never under earlier work. An encoder's write
    /// lands at its step of the frame.
    ///
    /// # Errors
    ///
    /// `Validation`: the buffer is mapped, has a map pending or is destroyed.
    pub fn share(&self) -> Result<SharedBuffer> {
        self.begin_share("share", None)
    }

    /// As [`share`](Self::share), but vkbuf's barriers name only the stages that the engine uses the
    /// buffer at, so the engine's other work can overlap with vkbuf's.
    ///
    /// ```
    /// # use vkbuf::*;
    /// use vkbuf::ash::vk::{AccessFlags2 as Access, PipelineStageFlags2 as Stage};
    /// # let device = Device::new(DeviceOptions::default())?;
    /// let vertices = device.create_buffer_init(None, BufferUsages::VERTEX, &[0.0f32; 9])?;
    /// let options = ShareOptions::new(Stage::VERTEX_INPUT, Access::VERTEX_ATTRIBUTE_READ);
    /// let shared = unsafe { vertices.share_with(options) }?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for `share`, and `Validation` if the buffer lacks the usage for an access, or the access is empty,
    /// or overwrites without writing.
    ///
    /// # Safety
    ///
    /// The stages are valid for vkbuf's queue. Under this guard, the engine uses the buffer only as
    /// `options` says.
    pub unsafe fn share_with(&self, options: ShareOptions) -> Result<SharedBuffer> {
        self.begin_share("share_with", Some(options.0))
    }

    fn begin_share(
        &self,
        operation: &'static str,
        declared: Option<EngineUse>,
    ) -> Result<SharedBuffer> {
        let share =
            Share::begin(&self.0, declared).map_err(|reason| self.0.fail(operation, reason))?;
        Ok(SharedBuffer { share: Some(share), buffer: self.clone() })
    }

    /// Unlike other failures, this one wakes no future, since `webgpu` takes its views under a lock.
    fn view(&self, operation: &'static str, request: Request, exclusive: bool) -> Result<View> {
        View::new(&self.0, request, exclusive).map_err(|reason| {
            self.0.core().gpu().latch(&reason);
            Error::new(operation, self.0.label(), reason)
        })
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
