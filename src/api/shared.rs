//! The guard under which an engine's own commands use a buffer.

use std::ptr::NonNull;

use ash::vk;

use super::{Buffer, RawBuffer};
use crate::engine::{EngineUse, Share};
use crate::validate::Access;

/// How an engine uses a buffer, for [`Buffer::share_with`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct ShareOptions(pub(super) EngineUse);

impl ShareOptions {
    /// Every stage and access of the engine's on the buffer. The device needs no `synchronization2` for
    /// these flags.
    pub fn new(stages: vk::PipelineStageFlags2, access: vk::AccessFlags2) -> Self {
        Self(EngineUse { stages, access: Access(access), overwrites: false })
    }

    /// Promises that every byte is written before anything reads it, so that the buffer need not be
    /// zeroed first.
    pub fn overwrites(self) -> Self {
        Self(EngineUse { overwrites: true, ..self.0 })
    }
}

/// Lets the engine's own commands use a [`Buffer`], and keeps its memory alive even after
/// [`Buffer::destroy`].
///
/// Hold it until the last `vkQueueSubmit` that uses the buffer has returned. It need not outlive
/// that work: the memory is freed only after a later [`submit_frame`](crate::Queue::submit_frame) or
/// [`flush`](crate::Queue::flush) has finished. A guard that is dropped with neither in its life logs a warning.
#[derive(Debug)]
#[must_use = "the engine may use the buffer only while this guard lives"]
pub struct SharedBuffer {
    /// `None` once it has ended.
    pub(super) share: Option<Share>,
    pub(super) buffer: Buffer,
}

impl SharedBuffer {
    /// The handle, offset and size for the engine's commands.
    pub fn raw(&self) -> RawBuffer {
        self.buffer.raw()
    }

    /// The buffer, for writes and vkbuf's other calls.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The first byte of a buffer at [`Location::Host`](crate::Location::Host) or
    /// [`Location::DeviceMapped`](crate::Location::DeviceMapped), in coherent memory. It is `None` for any
    /// other buffer, and once the device is lost.
    ///
    /// It shows every write that was made while the buffer was idle and not shared. It is valid for the buffer's
    /// size until this guard is dropped or the device is destroyed. Keeping the host's accesses apart from the GPU's, vkbuf's writes and copies included, is up to the engine.
    pub fn host_pointer(&self) -> Option<NonNull<u8>> {
        Share::host_pointer(&self.buffer.0)
    }

    /// Says that the engine uses the buffer, usually on another queue, until `semaphore` reaches `value`. vkbuf's
    /// later use of this buffer waits for that value, as do its maps and its free. Nothing else does, and the call
    /// makes no submit. The manual's recipes include a frame with async compute.
    ///
    /// # Safety
    ///
    /// That of [`release_after`](Self::release_after), for the work so far.
    pub unsafe fn used_until(&self, semaphore: vk::Semaphore, value: u64) {
        // SAFETY: the caller's contract.
        unsafe { Share::claim(&self.buffer.0, (semaphore, value)) };
    }

    /// Ends the share when `semaphore` reaches `value`, with no submit. The buffer's maps and its free
    /// then wait for that value, and for no later work. If vkbuf uses the buffer on the GPU before then,
    /// that submit waits. It returns the buffer.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// # let (queue, batches, fence) = (device.queue(), [], ash::vk::Fence::null());
    /// # let readback = device.create_buffer_init(None, BufferUsages::MAP_READ, &[0u8; 64])?;
    /// let shared = readback.share()?;
    /// let done = unsafe { queue.submit_raw(&batches, fence) }?;
    /// let readback = unsafe { shared.release_after(done.semaphore(), done.value()) };
    /// let map = readback.map_async(MapMode::Read, ..)?; // waits for that frame alone
    /// # map.wait()?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// - `semaphore` is a timeline semaphore of this device, and reaches `value` after all the engine's work
    ///   on the memory. That signal is already submitted, or comes from the host with no further vkbuf call.
    /// - Unless it is vkbuf's own, it lives until the device is destroyed, or until it has reached `value`
    ///   and a flush made after that has finished.
    /// - If that work writes the memory, it ends with a barrier to `HOST_READ | HOST_WRITE`.
    pub unsafe fn release_after(mut self, semaphore: vk::Semaphore, value: u64) -> Buffer {
        // SAFETY: the caller's contract.
        let until = unsafe { Share::claim(&self.buffer.0, (semaphore, value)) };
        self.share.take().into_iter().for_each(|share| share.end(&self.buffer.0, until.as_ref()));
        self.buffer.clone()
    }
}

impl Drop for SharedBuffer {
    fn drop(&mut self) {
        self.share.into_iter().for_each(|share| share.end(&self.buffer.0, None));
    }
}
