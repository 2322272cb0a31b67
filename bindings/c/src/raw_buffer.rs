//! A place in Vulkan's terms: a `VkBuffer`, and a range of it.

use vkbuf::RawBuffer;

use crate::arguments::unless_whole;
use crate::status::{Failure, VKBUF_ERROR_VALIDATION, VkbufStatus, call};
use crate::structs::{self, SizedStruct};
use crate::vulkan::{VkBuffer, VkDeviceAddress, VkDeviceSize};

/// Where a buffer or an arena's bytes lie. A VkBuffer may hold many, so always use the offset and the
/// size.
#[repr(C)]
pub struct VkbufRawBuffer {
    pub struct_size: usize,
    /// Unless it was imported, it is vkbuf's: never destroy it.
    pub handle: VkBuffer,
    /// For a buffer, a multiple of 256, or in a pool of the alignment that was asked for.
    pub offset: VkDeviceSize,
    pub size: VkDeviceSize,
    /// Of the first byte; 0 without VKBUF_RAW_FEATURE_BUFFER_DEVICE_ADDRESS.
    pub device_address: VkDeviceAddress,
}

// SAFETY: it is integers.
unsafe impl SizedStruct for VkbufRawBuffer {}

impl From<RawBuffer> for VkbufRawBuffer {
    fn from(RawBuffer { handle, offset, size, device_address, .. }: RawBuffer) -> Self {
        let device_address = device_address.unwrap_or(0);
        Self { struct_size: size_of::<Self>(), handle, offset, size, device_address }
    }
}

/// Gives a part of `raw`, whose offset and device address have moved together. `size` may be
/// VK_WHOLE_SIZE, and `slice` may be `raw`. A range that does not fit gives VKBUF_ERROR_VALIDATION.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_raw_buffer_slice(
    raw: *const VkbufRawBuffer,
    offset: VkDeviceSize,
    size: VkDeviceSize,
    slice: *mut VkbufRawBuffer,
) -> VkbufStatus {
    // No other crate can build a `RawBuffer`, so this repeats `RawBuffer::slice`.
    call("slice", || {
        // SAFETY: the pointer rule.
        let whole = unsafe { structs::read(raw, "raw") }?;
        let size = unless_whole(size).unwrap_or(whole.size.saturating_sub(offset));
        let end = u128::from(offset) + u128::from(size);
        if end > whole.size.into() {
            let text = format!("bytes {offset}..{end} run past the end ({} bytes)", whole.size);
            return Err(Failure::new(VKBUF_ERROR_VALIDATION, text));
        }
        let device_address = match whole.device_address {
            0 => 0,
            first => first.wrapping_add(offset),
        };
        let offset = whole.offset.wrapping_add(offset);
        // SAFETY: the pointer rule.
        unsafe {
            structs::write(slice, "slice", VkbufRawBuffer { offset, size, device_address, ..whole })
        }
    })
}
