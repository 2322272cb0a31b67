//! What the library, the adapters and a device can tell. All of it still works on a lost device.

use std::ffi::{c_char, c_void};

use vkbuf::{AdapterInfo, Device, LostReason};

use crate::arguments::{borrow, output, required, text};
use crate::device::VkbufDevice;
use crate::status::{Failure, VkbufStatus, call};
use crate::strings::{AdapterText, c_string};
use crate::structs::{self, SizedStruct};
use crate::vulkan::{VkBool32, VkDeviceSize, VkPhysicalDeviceType};

/// Describes a physical device.
#[repr(C)]
pub struct VkbufAdapterInfo {
    pub struct_size: usize,
    pub name: *const c_char,
    /// The driver's name and version.
    pub driver: *const c_char,
    pub device_type: VkPhysicalDeviceType,
    pub vendor_id: u32,
    pub device_id: u32,
    pub api_version: u32,
    pub max_buffer_size: VkDeviceSize,
}

// SAFETY: it is integers and pointers.
unsafe impl SizedStruct for VkbufAdapterInfo {}

impl VkbufAdapterInfo {
    /// The result points into `text`.
    fn new(info: &AdapterInfo, text: &AdapterText) -> Self {
        Self {
            struct_size: size_of::<Self>(),
            name: text.name.as_ptr(),
            driver: text.driver.as_ptr(),
            device_type: info.device_type,
            vendor_id: info.vendor_id,
            device_id: info.device_id,
            api_version: info.api_version,
            max_buffer_size: info.max_buffer_size,
        }
    }
}

/// A device's limits.
#[repr(C)]
pub struct VkbufLimits {
    pub struct_size: usize,
    pub max_buffer_size: VkDeviceSize,
    /// A buffer that is mapped at creation must be within this too.
    pub max_mapped_at_creation: VkDeviceSize,
    pub staging_budget: VkDeviceSize,
    /// Whether uploaders have a queue to themselves. If not, the next field is 0.
    pub has_transfer_queue: VkBool32,
    pub transfer_queue_family: u32,
}

// SAFETY: it is integers.
unsafe impl SizedStruct for VkbufLimits {}

/// Whether a device has stopped working, and why.
pub type VkbufLostReason = u32;
/// The device works.
pub const VKBUF_LOST_REASON_NONE: VkbufLostReason = 0;
/// vkbuf_device_destroy was called.
pub const VKBUF_LOST_REASON_DESTROYED: VkbufLostReason = 1;
/// The driver lost it.
pub const VKBUF_LOST_REASON_UNKNOWN: VkbufLostReason = 2;

/// Runs on the calling thread, inside the call. `info` and its strings last until it returns.
pub type VkbufAdapterCallback =
    Option<unsafe extern "C" fn(user_data: *mut c_void, info: *const VkbufAdapterInfo)>;

/// Runs on the calling thread, inside the call. `message` lasts until it returns.
pub type VkbufMessageCallback =
    Option<unsafe extern "C" fn(user_data: *mut c_void, message: *const c_char)>;

/// Runs on the calling thread, inside the call. `name` lasts until it returns.
pub type VkbufCounterCallback =
    Option<unsafe extern "C" fn(user_data: *mut c_void, name: *const c_char, value: u64)>;

/// The version of the library, such as "0.1.0". The VKBUF_VERSION_ macros give the header's.
#[unsafe(no_mangle)]
pub extern "C" fn vkbuf_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Calls `callback` for each of the machine's adapters, suitable or not, in order of index.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_list_adapters(
    callback: VkbufAdapterCallback,
    user_data: *mut c_void,
) -> VkbufStatus {
    call("list_adapters", || {
        let callback = required(callback, "callback")?;
        for info in Device::adapters()? {
            // SAFETY: the pointer rule; the strings live until the end of the statement.
            unsafe { callback(user_data, &VkbufAdapterInfo::new(&info, &AdapterText::of(&info))) };
        }
        Ok(())
    })
}

/// Describes the device's adapter. The strings last as long as this handle.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_get_info(
    device: *mut VkbufDevice,
    info: *mut VkbufAdapterInfo,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_info", || unsafe {
        let device = borrow(device, "device")?;
        structs::write(info, "info", VkbufAdapterInfo::new(device.inner.info(), &device.adapter))
    })
}

/// Gives the limits in force.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_get_limits(
    device: *mut VkbufDevice,
    limits: *mut VkbufLimits,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_limits", || unsafe {
        let from = borrow(device, "device")?.inner.limits();
        let value = VkbufLimits {
            struct_size: 0,
            max_buffer_size: from.max_buffer_size,
            max_mapped_at_creation: from.max_mapped_at_creation,
            staging_budget: from.staging_budget,
            has_transfer_queue: from.transfer_queue_family.is_some().into(),
            transfer_queue_family: from.transfer_queue_family.unwrap_or(0),
        };
        structs::write(limits, "limits", value)
    })
}

/// Gives a counter, such as "submits", "stalls" or "bytes_staged", since the device was created.
/// The names are the fields of Rust's `Stats`, and vkbuf_device_list_counters gives them all.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_get_counter(
    device: *mut VkbufDevice,
    name: *const c_char,
    value: *mut u64,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_counter", || unsafe {
        let value = output(value, "value", 0)?;
        let stats = borrow(device, "device")?.inner.stats();
        let name = required(text(name), "name")?;
        (_, *value) = stats.counters().find(|(known, _)| *known == name).ok_or_else(|| {
            let names = Vec::from_iter(stats.counters().map(|(known, _)| known));
            Failure::argument(format!("{name:?} is none of {}", names.join(", ")))
        })?;
        Ok(())
    })
}

/// Calls `callback` for each counter, in the same order each time. The values are all read before
/// the first call.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_list_counters(
    device: *mut VkbufDevice,
    callback: VkbufCounterCallback,
    user_data: *mut c_void,
) -> VkbufStatus {
    // SAFETY: the pointer rule; each name lives until the end of its statement.
    call("list_counters", || unsafe {
        let callback = required(callback, "callback")?;
        for (name, value) in borrow(device, "device")?.inner.stats().counters() {
            callback(user_data, c_string(name).as_ptr(), value);
        }
        Ok(())
    })
}

/// Says whether the device is lost.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_get_lost_reason(
    device: *mut VkbufDevice,
    reason: *mut VkbufLostReason,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_lost_reason", || unsafe {
        let reason = output(reason, "reason", VKBUF_LOST_REASON_UNKNOWN)?;
        *reason = match borrow(device, "device")?.inner.lost() {
            None => VKBUF_LOST_REASON_NONE,
            Some(LostReason::Destroyed) => VKBUF_LOST_REASON_DESTROYED,
            Some(_) => VKBUF_LOST_REASON_UNKNOWN,
        };
        Ok(())
    })
}

/// Hands over what the Khronos layer has said, up to 1,000 messages, if vulkan_validation is on.
/// Each has also been logged. After vkbuf_device_destroy they include the layer's report of leaks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_device_take_validation_messages(
    device: *mut VkbufDevice,
    callback: VkbufMessageCallback,
    user_data: *mut c_void,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("take_validation_messages", || unsafe {
        let callback = required(callback, "callback")?;
        for message in borrow(device, "device")?.inner.take_validation_messages() {
            callback(user_data, c_string(&message).as_ptr());
        }
        Ok(())
    })
}
