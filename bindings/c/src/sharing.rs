//! The two ways for an engine's commands to reach a buffer: under a guard, or with each use declared.

use std::ffi::c_void;

use vkbuf::{BufferUse, RawBuffer, SharedBuffer};

use crate::arguments::{borrow, range, required};
use crate::buffer::VkbufBuffer;
use crate::commands::VkbufCommandEncoder;
use crate::encoder::record;
use crate::handle;
use crate::status::{Failure, Outcome, VkbufStatus, call};
use crate::structs::{self, Growable};
use crate::vulkan::{
    VkAccessFlags2, VkBuffer, VkCommandBuffer, VkDeviceAddress, VkDeviceSize, VkPipelineStageFlags2,
};

/// Lets the engine's own commands use a buffer, and keeps its memory alive.
pub struct VkbufSharedBuffer {
    inner: SharedBuffer,
}

/// Where a buffer lies. Small buffers share a VkBuffer, so always use the offset and the size.
#[repr(C)]
pub struct VkbufRawBuffer {
    pub struct_size: usize,
    /// It is vkbuf's: never destroy it.
    pub handle: VkBuffer,
    /// A multiple of 256.
    pub offset: VkDeviceSize,
    pub size: VkDeviceSize,
    /// Of the buffer's first byte; 0 without VKBUF_RAW_FEATURE_BUFFER_DEVICE_ADDRESS.
    pub device_address: VkDeviceAddress,
}

// SAFETY: it is integers, with no padding.
unsafe impl Growable for VkbufRawBuffer {}

impl From<RawBuffer> for VkbufRawBuffer {
    fn from(RawBuffer { handle, offset, size, device_address, .. }: RawBuffer) -> Self {
        Self { struct_size: 0, handle, offset, size, device_address: device_address.unwrap_or(0) }
    }
}

/// Promises about a VkbufBufferUse.
pub type VkbufBufferUseFlags = u64;
/// The commands write every byte of the range before reading any, so it need not be zeroed first.
pub const VKBUF_BUFFER_USE_OVERWRITES: VkbufBufferUseFlags = 0x1;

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

// SAFETY: it is integers and a pointer, with no padding.
unsafe impl Growable for VkbufBufferUse {}

impl VkbufBufferUse {
    /// `self.buffer` must obey the pointer rule.
    unsafe fn convert(&self) -> Outcome<BufferUse<'_>> {
        // SAFETY: the pointer rule.
        let buffer = &unsafe { borrow(self.buffer, "the buffer of a use") }?.inner;
        let used =
            BufferUse::new(buffer, self.stages, self.access).range(range(self.offset, self.size));
        match self.flags {
            0 => Ok(used),
            VKBUF_BUFFER_USE_OVERWRITES => Ok(used.overwrites()),
            flags => Err(Failure::argument(format!("flags {flags:#x} has unknown bits"))),
        }
    }
}

/// Runs on the calling thread, inside the call. `command_buffer` has begun, with no state bound. The
/// callback must not end, reset or keep it, and must close what it opens.
pub type VkbufRecordCallback =
    Option<unsafe extern "C" fn(user_data: *mut c_void, command_buffer: VkCommandBuffer)>;

/// Gives the buffer's place, for descriptor sets. It is valid until the buffer is destroyed. The GPU
/// may use it only while it is shared, or as declared to vkbuf_command_encoder_record_raw.
#[unsafe(no_mangle)]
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
/// Call vkbuf_queue_flush before each submit of your own, and submit no work on the buffer while it
/// is mapped. Hold `shared` until the last vkQueueSubmit that uses the buffer has returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_buffer_share(
    buffer: *mut VkbufBuffer,
    shared: *mut *mut VkbufSharedBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("share", shared, || {
            Ok(VkbufSharedBuffer { inner: borrow(buffer, "buffer")?.inner.share()? })
        })
    }
}

/// Gives the buffer's place. It is valid as long as this handle, unless the device is destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_shared_buffer_get_raw(
    shared: *mut VkbufSharedBuffer,
    raw: *mut VkbufRawBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_raw", || unsafe {
        structs::write(raw, "raw", borrow(shared, "shared")?.inner.raw().into())
    })
}

/// Adds a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_shared_buffer_retain(shared: *mut VkbufSharedBuffer) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe { handle::retain(shared) }
}

/// Drops a reference. After the last, the engine must submit no more work on the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_shared_buffer_release(shared: *mut VkbufSharedBuffer) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(shared) }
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
