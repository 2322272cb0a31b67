//! Streaming from a loader thread.

use std::ffi::{c_char, c_void};

use vkbuf::{RawBuffer, RawRecorder, Uploader, UploaderOptions};

use crate::abandon::{abandon, unless_abandoned};
use crate::arguments::{borrow, bytes, output, required, text};
use crate::buffer::VkbufBuffer;
use crate::device::VkbufDevice;
use crate::exclusive::Exclusive;
use crate::handle;
use crate::pending::VkbufPending;
use crate::raw_buffer::VkbufRawBuffer;
use crate::status::{Failure, VKBUF_ERROR_ABORT, VkbufStatus, call};
use crate::structs::{self, SizedStruct};
use crate::vulkan::{VkBool32, VkCommandBuffer, VkDeviceSize};
use crate::writes::{VkbufWriteView, create_view};

/// A batch of writes with its own staging, so that a loader thread never takes a frame's staging or
/// rides in a frame's submit. It uses the device's transfer queue if there is one. A write takes its
/// place in order when the batch is sent: by a flush, or by a call that finds the budget full.
///
/// In a shared buffer, the engine's earlier use of the bytes must have finished when they are written.
/// It then leaves them alone until the flush has completed and it has flushed the queue or submitted
/// through it, or else it waits on the flush's semaphore.
pub struct VkbufUploader {
    inner: Exclusive<Uploader>,
}

/// How to set an uploader up.
#[repr(C)]
pub struct VkbufUploaderOptions {
    pub struct_size: usize,
    /// Names the uploader in errors and debuggers.
    pub label: *const c_char,
    /// The most bytes that are unsent or in flight, at least 1 KiB. 0: 32 MiB. One view or recording
    /// alone may pass it.
    pub budget: VkDeviceSize,
}

// SAFETY: it is integers and a pointer.
unsafe impl SizedStruct for VkbufUploaderOptions {}

/// As a VkbufRecordCallback, with the place of the staged bytes. It returns VK_TRUE to keep its
/// commands, or VK_FALSE to drop them, in which case it need not close what it has opened.
pub type VkbufUploadCallback = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        command_buffer: VkCommandBuffer,
        source: *const VkbufRawBuffer,
    ) -> VkBool32,
>;

/// Creates an uploader. `options` may be null. It allocates nothing until its first write.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_create_uploader(
    device: *mut VkbufDevice,
    options: *const VkbufUploaderOptions,
    uploader: *mut *mut VkbufUploader,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("create_uploader", uploader, || {
            let device = &borrow(device, "device")?.inner;
            let given = structs::read_optional(options, "options")?;
            let mut options = UploaderOptions::new();
            if let Some(label) = text(given.label) {
                options = options.label(&label);
            }
            if given.budget != 0 {
                options = options.budget(given.budget);
            }
            let uploader = device.create_uploader(options)?;
            Ok(VkbufUploader { inner: Exclusive::new("uploader", uploader) })
        })
    }
}

/// As vkbuf_queue_write_buffer, into the batch, for a buffer with no map usage. When the budget is
/// full, it sends the batch and waits for room. A write of over 4 MiB, or a quarter of the budget, goes
/// in pieces.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_uploader_write_buffer(
    uploader: *mut VkbufUploader,
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    data: *const c_void,
    size: usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("write_buffer", || unsafe {
        let (uploader, buffer) = (borrow(uploader, "uploader")?, borrow(buffer, "buffer")?);
        Ok(uploader.inner.get()?.write_buffer(&buffer.inner, offset, bytes(data, size)?)?)
    })
}

/// As vkbuf_uploader_write_buffer, at any offset and of any size.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_uploader_write_bytes(
    uploader: *mut VkbufUploader,
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    data: *const c_void,
    size: usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("write_bytes", || unsafe {
        let (uploader, buffer) = (borrow(uploader, "uploader")?, borrow(buffer, "buffer")?);
        Ok(uploader.inner.get()?.write_bytes(&buffer.inner, offset, bytes(data, size)?)?)
    })
}

/// As vkbuf_queue_write_buffer_with. The write joins the batch when the view is finished.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_uploader_write_buffer_with(
    uploader: *mut VkbufUploader,
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    size: VkDeviceSize,
    data: *mut *mut c_void,
    view: *mut *mut VkbufWriteView,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        create_view(data, view, || {
            let (uploader, buffer) = (borrow(uploader, "uploader")?, borrow(buffer, "buffer")?);
            Ok(uploader.inner.get()?.write_buffer_with(&buffer.inner, offset, size)?)
        })
    }
}

/// Stages `data` at an offset that is a multiple of `align` and of 4, and has `callback` record commands
/// that read it: the way to upload an image. If the callback drops them, it gives VKBUF_ERROR_ABORT.
///
/// The commands must be valid for the uploader's queue family, and touch no vkbuf memory but the staged
/// bytes. Hazards on whatever else they use are the caller's, and it must outlive a later flush.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_uploader_record_raw(
    uploader: *mut VkbufUploader,
    data: *const c_void,
    size: usize,
    align: VkDeviceSize,
    callback: VkbufUploadCallback,
    user_data: *mut c_void,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the commands.
    call("record_raw", || unsafe {
        let (callback, data) = (required(callback, "callback")?, bytes(data, size)?);
        let mut uploader = borrow(uploader, "uploader")?.inner.get()?;
        let record = |with: &RawRecorder<'_>, source: RawBuffer| {
            if callback(user_data, with.command_buffer(), &source.into()) == 0 {
                abandon();
            }
        };
        let recorded = unless_abandoned(|| uploader.record_raw(data, align, record));
        let dropped = || Failure::new(VKBUF_ERROR_ABORT, "the callback dropped its commands");
        Ok(recorded.ok_or_else(dropped)??)
    })
}

/// Gives the family of the queue that runs the commands of vkbuf_uploader_record_raw.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_uploader_get_queue_family(
    uploader: *mut VkbufUploader,
    family: *mut u32,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_queue_family", || unsafe {
        let family = output(family, "family", 0)?;
        *family = borrow(uploader, "uploader")?.inner.get()?.queue_family();
        Ok(())
    })
}

/// Sends the batch, and may wait to do so. `pending` may be null; it completes when all that this
/// uploader has sent has arrived. If the call fails, what was not sent stays in the batch.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_uploader_flush(
    uploader: *mut VkbufUploader,
    pending: *mut *mut VkbufPending,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create_if_wanted("flush", pending, || {
            Ok(borrow(uploader, "uploader")?.inner.get()?.flush()?.into())
        })
    }
}

/// Uses the uploader up, and drops what it has not sent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_uploader_discard(uploader: *mut VkbufUploader) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("discard", || unsafe { borrow(uploader, "uploader") }?.inner.take().map(Uploader::discard))
}

/// Takes the unsent commands of vkbuf_uploader_record_raw out of the batch, and leaves its writes. It is
/// for an error that is about to destroy what those commands use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_uploader_discard_raw(uploader: *mut VkbufUploader) -> VkbufStatus {
    call("discard_raw", || {
        // SAFETY: the pointer rule.
        unsafe { borrow(uploader, "uploader") }?.inner.get()?.discard_raw();
        Ok(())
    })
}

/// Frees the handle, and sends what is left in the batch. If it cannot submit, as inside the queue's
/// lock, the batch goes with the next flush.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_uploader_release(uploader: *mut VkbufUploader) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(uploader) }
}
