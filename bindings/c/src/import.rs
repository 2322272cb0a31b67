//! Adopting a range of the engine's own `VkBuffer`.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use vkbuf::ImportOptions;

use crate::arguments::{CallOnDrop, UserData, VkbufCallback, borrow, text};
use crate::buffer::{VkbufBuffer, VkbufBufferDescriptor};
use crate::device::VkbufDevice;
use crate::handle;
use crate::status::{Failure, VkbufStatus};
use crate::structs::{self, SizedStruct};
use crate::vulkan::{VkBuffer, VkBufferUsageFlags, VkDeviceSize, VkFlags64};

/// The engine's own VkBuffer, from VMA, a host pointer or another process.
#[repr(C)]
pub struct VkbufImportOptions {
    pub struct_size: usize,
    pub handle: VkBuffer,
    /// A multiple of 256.
    pub offset: VkDeviceSize,
    /// The VkBufferUsageFlags that it was created with, or a part of them.
    pub vulkan_usage: VkFlags64,
    pub user_data: *mut c_void,
    /// Runs once, after vkbuf's last use of the range, inside a later call on any thread. It must not
    /// destroy the device. It may be null, and never runs if vkbuf_device_import_buffer fails.
    pub release: VkbufCallback,
}

// SAFETY: it is integers and pointers that may be null.
unsafe impl SizedStruct for VkbufImportOptions {}

/// Adopts `descriptor->size` bytes of a VkBuffer. They count as written, and cannot be mapped. A range
/// that overlaps a live import is refused. The descriptor gives only a label, a size and a usage.
///
/// The handle must be bound, usable by vkbuf's queue family, and valid until `release` runs: that is,
/// until the buffer has been released and a later flush has finished, or the device is destroyed.
/// Guards, views, writers, unsubmitted commands and unsent uploads each keep the buffer unreleased.
/// Earlier work on the range must have finished, or be ordered before vkbuf's.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_import_buffer(
    device: *mut VkbufDevice,
    descriptor: *const VkbufBufferDescriptor,
    options: *const VkbufImportOptions,
    buffer: *mut *mut VkbufBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the handle.
    unsafe {
        handle::create("import_buffer", buffer, || {
            let device = &borrow(device, "device")?.inner;
            let descriptor = structs::read(descriptor, "descriptor")?;
            let given = structs::read(options, "options")?;
            if descriptor.has_options() {
                let text =
                    "an import has no extra_usage, dedicated, location or other_queue_families";
                return Err(Failure::argument(text));
            }
            // vkbuf has no use for the bits past the first 32.
            let usage = VkBufferUsageFlags::from_raw(given.vulkan_usage as u32);
            // It stays empty until the import has succeeded, so that a failure releases nothing.
            let owner = Arc::new(OnceLock::new());
            let options =
                ImportOptions::new(given.handle, given.offset, usage).owner(Arc::clone(&owner));
            let label = text(descriptor.label);
            let buffer = device.import_buffer(&descriptor.convert(label.as_deref()), options)?;
            owner.get_or_init(|| CallOnDrop(given.release, UserData(given.user_data)));
            Ok(buffer.into())
        })
    }
}
