//! The two ways for an engine's commands to reach a buffer: under a guard, or with each use declared.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use vkbuf::{BufferUse, ShareOptions, SharedBuffer};

use crate::arguments::{borrow, not_null, output, range, required};
use crate::buffer::VkbufBuffer;
use crate::commands::VkbufCommandEncoder;
use crate::encoder::record;
use crate::handle;
use crate::raw_buffer::VkbufRawBuffer;
use crate::status::{Failure, Outcome, VkbufStatus, call};
use crate::structs::{self, SizedStruct};
use crate::vulkan::{
    VkAccessFlags2, VkCommandBuffer, VkDeviceSize, VkPipelineStageFlags2, VkSemaphore,
};

/// Lets the engine's own commands use a buffer, and keeps its memory alive.
pub struct VkbufSharedBuffer {
    pub(crate) inner: SharedBuffer,
    /// The handle that was shared.
    pub(crate) buffer: Arc<VkbufBuffer>,
}

/// Promises about a VkbufBufferUse, or in VkbufShareOptions.
pub type VkbufBufferUseFlags = u64;
/// The commands write every byte of the range before reading any, so it need not be zeroed first.
pub const VKBUF_BUFFER_USE_OVERWRITES: VkbufBufferUseFlags = 0x1;

/// Whether `flags` promises that the commands overwrite.
fn overwrites(flags: VkbufBufferUseFlags) -> Outcome<bool> {
    match flags {
        0 | VKBUF_BUFFER_USE_OVERWRITES => Ok(flags != 0),
        _ => Err(Failure::argument(format!("flags {flags:#x} has unknown bits"))),
    }
}

/// Every stage and access of the engine's on a shared buffer.
#[repr(C)]
pub struct VkbufShareOptions {
    pub struct_size: usize,
    /// The device needs no synchronization2 for these flags.
    pub stages: VkPipelineStageFlags2,
    pub access: VkAccessFlags2,
    pub flags: VkbufBufferUseFlags,
}

// SAFETY: it is integers.
unsafe impl SizedStruct for VkbufShareOptions {}

/// One range that the commands of vkbuf_command_encoder_record_raw touch, and how.
#[repr(C)]
pub struct VkbufBufferUse {
    pub struct_size: usize,
    pub buffer: *mut VkbufBuffer,
    pub offset: VkDeviceSize,
    /// It may be VK_WHOLE_SIZE.
    pub size: VkDeviceSize,
    /// The device needs no synchronization2 for these flags.
    pub stages: VkPipelineStageFlags2,
    pub access: VkAccessFlags2,
    pub flags: VkbufBufferUseFlags,
}

// SAFETY: it is integers and a pointer.
unsafe impl SizedStruct for VkbufBufferUse {}

impl VkbufBufferUse {
    /// `self.buffer` must obey the pointer rule.
    unsafe fn convert(&self) -> Outcome<BufferUse<'_>> {
        // SAFETY: the pointer rule.
        let buffer = &unsafe { borrow(self.buffer, "the buffer of a use") }?.inner;
        let used =
            BufferUse::new(buffer, self.stages, self.access).range(range(self.offset, self.size));
        Ok(if overwrites(self.flags)? { used.overwrites() } else { used })
    }
}

/// Runs on the calling thread, inside the call. `command_buffer` has begun, with no state bound. The
/// callback must not end, reset or keep it, and must close what it opens.
pub type VkbufRecordCallback =
    Option<unsafe extern "C" fn(user_data: *mut c_void, command_buffer: VkCommandBuffer)>;

/// Gives the buffer's place, for descriptor sets. It is valid until the buffer is destroyed, or moved
/// by vkbuf_queue_defragment. The GPU may use it only while it is shared, or as declared to
/// vkbuf_command_encoder_record_raw.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_buffer_get_raw(
    buffer: *mut VkbufBuffer,
    raw: *mut VkbufRawBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_raw", || unsafe {
        structs::write(raw, "raw", borrow(buffer, "buffer")?.inner.raw().into())
    })
}

/// Shares an unmapped buffer with the engine's own command buffers on vkbuf's queue. vkbuf zeroes it,
/// puts barriers round its own commands, and makes maps and frees wait for the engine's work.
///
/// Submit with vkbuf_queue_submit_frame, or call vkbuf_queue_flush before each submit of your own.
/// Submit no work on the buffer while it is mapped. Hold `shared` until the last vkQueueSubmit that
/// uses the buffer has returned.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_buffer_share(
    buffer: *mut VkbufBuffer,
    shared: *mut *mut VkbufSharedBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("share", shared, || {
            let buffer = handle::share(buffer, "buffer")?;
            Ok(VkbufSharedBuffer { inner: buffer.inner.share()?, buffer })
        })
    }
}

/// As vkbuf_buffer_share, but vkbuf's barriers name only the stages in `options`. Those must be valid
/// for vkbuf's queue, and the engine must use the buffer in no other way.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_buffer_share_with(
    buffer: *mut VkbufBuffer,
    options: *const VkbufShareOptions,
    shared: *mut *mut VkbufSharedBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the stages and the accesses.
    unsafe {
        handle::create("share_with", shared, || {
            let buffer = handle::share(buffer, "buffer")?;
            let given = structs::read(options, "options")?;
            let options = ShareOptions::new(given.stages, given.access);
            let options = if overwrites(given.flags)? { options.overwrites() } else { options };
            Ok(VkbufSharedBuffer { inner: buffer.inner.share_with(options)?, buffer })
        })
    }
}

/// Gives the buffer's place. It is valid as long as this handle, unless the device is destroyed or
/// vkbuf_queue_defragment_shared moves the buffer.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_shared_buffer_get_raw(
    shared: *mut VkbufSharedBuffer,
    raw: *mut VkbufRawBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_raw", || unsafe {
        structs::write(raw, "raw", borrow(shared, "shared")?.inner.raw().into())
    })
}

/// Lends the handle that was shared, for writes and vkbuf's other calls. It adds no reference: the handle
/// lasts as long as `shared`, which holds one.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_shared_buffer_get_buffer(
    shared: *mut VkbufSharedBuffer,
    buffer: *mut *mut VkbufBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_buffer", || unsafe {
        let buffer = output(buffer, "buffer", ptr::null_mut())?;
        *buffer = Arc::as_ptr(&borrow(shared, "shared")?.buffer).cast_mut();
        Ok(())
    })
}

/// Points `data` at a buffer at VKBUF_LOCATION_HOST or VKBUF_LOCATION_DEVICE_MAPPED, and at null for
/// any other, or on a lost device. The bytes are coherent, and valid as long as this handle, unless
/// the device is destroyed. Keeping the host's accesses apart from the GPU's is up to the engine.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_shared_buffer_get_host_pointer(
    shared: *mut VkbufSharedBuffer,
    data: *mut *mut c_void,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_host_pointer", || unsafe {
        let data = output(data, "data", ptr::null_mut())?;
        let pointer = borrow(shared, "shared")?.inner.host_pointer();
        *data = pointer.map_or(ptr::null_mut(), |pointer| pointer.as_ptr().cast());
        Ok(())
    })
}

/// Says that the engine uses the buffer, usually on another queue, until a timeline semaphore reaches
/// `value`. vkbuf's later use of this buffer waits for that value, as do its maps and its free. Nothing
/// else does, and the call makes no submit. The semaphore is as for vkbuf_shared_buffer_release_after.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_shared_buffer_used_until(
    shared: *mut VkbufSharedBuffer,
    semaphore: VkSemaphore,
    value: u64,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the semaphore.
    call("used_until", || unsafe {
        borrow(shared, "shared")?.inner.used_until(not_null(semaphore)?, value);
        Ok(())
    })
}

/// Adds a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_shared_buffer_retain(shared: *mut VkbufSharedBuffer) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe { handle::retain(shared) }
}

/// Drops a reference. After the last, the engine must submit no more work on the buffer. A share that
/// ends with no submit or flush in its life logs a warning, unless the buffer has a host pointer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_shared_buffer_release(shared: *mut VkbufSharedBuffer) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(shared) }
}

/// Drops the last reference, and ends the share when a timeline semaphore reaches `value`, with no
/// submit. The buffer's maps and its free then wait for that value, and for no later work. If the
/// call fails, as it does while there are other references, the caller keeps its own.
///
/// The signal must be already submitted, or come from the host with no further vkbuf call, and follow
/// all the engine's work on the buffer. If that work writes, it must end with a barrier to HOST_READ |
/// HOST_WRITE. A semaphore of the engine's must live until the device is destroyed, or until it has
/// reached `value` and a later flush has finished.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_shared_buffer_release_after(
    shared: *mut VkbufSharedBuffer,
    semaphore: VkSemaphore,
    value: u64,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the semaphore.
    call("release_after", || unsafe {
        let semaphore = not_null(semaphore)?;
        handle::take(shared, "shared")?.inner.release_after(semaphore, value);
        Ok(())
    })
}

/// Has `callback` record Vulkan commands that run at this point among the encoder's. vkbuf zeroes the
/// declared ranges, puts barriers round them, and makes maps and frees wait for the submit.
///
/// The commands must be valid for vkbuf's queue, and touch no vkbuf memory but as declared. Hazards
/// among themselves are the caller's, and whatever else they use must outlive the submit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_encoder_record_raw(
    encoder: *mut VkbufCommandEncoder,
    uses: *const VkbufBufferUse,
    count: usize,
    callback: VkbufRecordCallback,
    user_data: *mut c_void,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the commands.
    unsafe {
        record("record_raw", encoder, |encoder| {
            let callback = required(callback, "callback")?;
            let uses = structs::read_array(uses, count, "uses")?;
            let uses = uses.iter().map(|used| used.convert()).collect::<Outcome<Vec<_>>>()?;
            Ok(encoder.record_raw(&uses, |with| callback(user_data, with.command_buffer()))?)
        })
    }
}
