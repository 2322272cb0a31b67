//! Memory for data that lives one frame.

use std::fmt;

use ash::vk;
use bytemuck::NoUninit;

use super::{RawBuffer, Submission};
use crate::engine::{self, ArenaSettings};
use crate::error::Result;
use crate::flags::Location;
use crate::plan::{Extent, Home};
use crate::validate::{self, Request};

/// How to set an [`Arena`] up.
#[derive(Clone, Debug)]
#[must_use]
pub struct ArenaOptions(pub(super) ArenaSettings);

impl Default for ArenaOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl ArenaOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self(ArenaSettings {
            label: None,
            home: Home::At(Location::Host),
            block_size: 4 << 20,
            budget: 256 << 20,
            extra_usage: vk::BufferUsageFlags::empty(),
        })
    }

    /// Names the arena in errors and debuggers.
    pub fn label(self, label: &str) -> Self {
        Self(ArenaSettings { label: Some(label.into()), ..self.0 })
    }

    /// [`Location::Host`], the default, or [`Location::DeviceMapped`] for data that the GPU reads many
    /// times a frame.
    pub fn location(self, location: Location) -> Self {
        Self(ArenaSettings { home: Home::At(location), ..self.0 })
    }

    /// The size of the first block, and the least size of later ones: 4 MiB by default. While the frames
    /// in flight fit the first block, every allocation has the same `VkBuffer`.
    pub fn block_size(self, bytes: u64) -> Self {
        Self(ArenaSettings { block_size: bytes, ..self.0 })
    }

    /// Caps the blocks' total size: 256 MiB by default, and at least 256 bytes.
    pub fn budget(self, bytes: u64) -> Self {
        Self(ArenaSettings { budget: bytes, ..self.0 })
    }

    /// Vulkan usage beyond transfer, uniform, storage, index, vertex and indirect.
    ///
    /// # Safety
    ///
    /// The usage must be valid for a `VkBuffer` on the device that the arena is created on.
    pub unsafe fn extra_usage(self, extra_usage: vk::BufferUsageFlags) -> Self {
        Self(ArenaSettings { extra_usage, ..self.0 })
    }
}

/// Memory for data that lives one frame: uniforms, UI vertices, the source of a texture copy. The GPU
/// reads it in place, so it costs no lock, submit, barrier or copy. The GPU must not write it.
///
/// ```
/// # use vkbuf::*;
/// # let device = Device::new(DeviceOptions::default())?;
/// # let (queue, batches, fence) = (device.queue(), [], ash::vk::Fence::null());
/// let mut arena = device.create_arena(ArenaOptions::new().label("frame"))?;
/// for time in [0.0f32, 0.016] {
///     let uniforms = arena.push(&[time])?;
///     // Record commands that read `uniforms.handle` at `uniforms.offset`.
///     let frame = arena.end_frame();
///     let done = unsafe { queue.submit_raw(&batches, fence) }?;
///     arena.recycle_with(frame, &done);
/// }
/// # Ok::<(), Error>(())
/// ```
///
/// [`Device::destroy`](crate::Device::destroy) is refused while the open frame has bytes in it. Once the arena
/// and its frames are dropped, its memory is freed after a later flush has finished, and after the values that its frames were
/// recycled at.
#[derive(Debug)]
pub struct Arena(pub(super) engine::Arena);

/// All that an [`Arena`] has handed out for one frame. Keep it until the `vkQueueSubmit` that reads it
/// has returned, and then give it back with [`Arena::recycle_with`] or [`Arena::recycle_after`], or
/// later with [`Arena::recycle`].
///
/// A frame that is dropped instead comes back once a later flush has finished.
#[derive(Debug)]
#[must_use = "the frame's memory may be reused once this is dropped and a flush has finished"]
pub struct ArenaFrame(engine::Frame);

impl Arena {
    /// Copies `data` into the open frame, at an offset that suits any kind of binding.
    ///
    /// # Errors
    ///
    /// As for [`alloc`](Self::alloc).
    #[inline(always)]
    pub fn push<T: NoUninit>(&mut self, data: &[T]) -> Result<RawBuffer> {
        let alignment = self.0.binding_alignment().max(align_of::<T>() as u64);
        let data: &[u8] = bytemuck::cast_slice(data);
        let extent = self.0.allocate("push", data.len() as u64, alignment)?;
        self.0.write(extent, data);
        Ok(RawBuffer::of(&self.0.region(extent), extent.len()))
    }

    /// Takes `size` bytes for the open frame, at an offset that is a multiple of `align`. That need not
    /// be a power of two, so it can be the size of a texel or a vertex.
    ///
    /// At the budget it waits for frames that have been given back, after a flush if they were dropped.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// # let mut arena = device.create_arena(ArenaOptions::new())?;
    /// let mut texels = arena.alloc(24, 12)?;
    /// texels.write(0, &[1.0f32, 0.0, 0.0])?;
    /// texels.write(12, &[0.0f32, 1.0, 0.0])?;
    /// assert_eq!(texels.raw().offset % 12, 0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The frame keeps what it has.
    /// - `Validation`: `align` is 0.
    /// - `Operation`: `size` is past the whole budget, or the adapter's largest buffer.
    /// - `WouldBlock`: the budget is taken by this frame, and by frames that have not been given back.
    /// - `OutOfMemory`.
    #[inline]
    pub fn alloc(&mut self, size: u64, align: u64) -> Result<ArenaSlice<'_>> {
        let extent = self.0.allocate("alloc", size, align)?;
        Ok(ArenaSlice { arena: &mut self.0, extent })
    }

    /// The `VkBuffer` of the first block, for a descriptor with dynamic offsets. If the `budget` equals the
    /// `block_size`, every allocation lies in it, and it never changes. Otherwise an allocation that fits no
    /// block may, at the budget, replace the idle blocks and so destroy this one.
    pub fn handle(&self) -> vk::Buffer {
        self.0.first_handle()
    }

    /// Closes the open frame, and opens the next. Call it before the submit that reads the frame.
    pub fn end_frame(&mut self) -> ArenaFrame {
        ArenaFrame(self.0.end_frame())
    }

    /// Gives back a frame that the GPU has finished with, such as one whose fence has been waited for.
    /// If that is too early the GPU reads a later frame's bytes, and the Khronos layer cannot tell.
    ///
    /// A frame always goes back to the arena that it came from.
    pub fn recycle(&mut self, frame: ArenaFrame) {
        frame.0.recycle();
    }

    /// Gives back a frame that the GPU has finished with once `submission` has completed. If that is
    /// another device's, the frame comes back as a dropped one does.
    pub fn recycle_with(&mut self, frame: ArenaFrame, submission: &Submission) {
        frame.0.recycle_with(submission.notice());
    }

    /// Gives back a frame that the GPU has finished with once `semaphore` has reached `value`.
    ///
    /// # Safety
    ///
    /// As for [`SharedBuffer::release_after`](crate::SharedBuffer::release_after).
    pub unsafe fn recycle_after(
        &mut self,
        frame: ArenaFrame,
        semaphore: vk::Semaphore,
        value: u64,
    ) {
        // SAFETY: the caller's contract.
        unsafe { frame.0.recycle_after((semaphore, value)) };
    }
}

/// Bytes from [`Arena::alloc`]. They cannot be read, since they may be write-combined. Those that are
/// not written are zero, or whatever this arena had there before.
#[must_use = "the bytes stay unwritten, and only this slice says where they are"]
pub struct ArenaSlice<'a> {
    arena: &'a mut engine::Arena,
    extent: Extent,
}

impl ArenaSlice<'_> {
    /// The handle, offset and size for the engine's commands.
    #[inline]
    pub fn raw(&self) -> RawBuffer {
        RawBuffer::of(&self.arena.region(self.extent), self.extent.len())
    }

    /// Writes `data` at byte `offset` of the slice, at any alignment.
    ///
    /// # Errors
    ///
    /// `Validation`: the range does not fit.
    #[inline]
    pub fn write<T: NoUninit>(&mut self, offset: u64, data: &[T]) -> Result<()> {
        let data: &[u8] = bytemuck::cast_slice(data);
        let span =
            validate::within(Request::new(offset, Some(data.len() as u64)), self.extent.len());
        let span = span.map_err(|reason| self.arena.fail("write", reason))?;
        self.arena.write(self.extent.at(span), data);
        Ok(())
    }

    /// The first byte, for a decoder that writes through a pointer. It is valid for writes of the
    /// slice's size until [`Arena::end_frame`].
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.arena.pointer(self.extent)
    }
}

impl fmt::Debug for ArenaSlice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ArenaSlice").field(&self.raw()).finish()
    }
}
