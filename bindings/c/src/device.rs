//! Opening and closing a device. What it can tell is in `reports`; adopting one is in `embedding`.

use std::ffi::c_char;

use vkbuf::{Device, DeviceOptions, RawDevice};

use crate::arguments::{borrow, text};
use crate::status::{Failure, Outcome, VkbufStatus, call};
use crate::strings::AdapterText;
use crate::structs::{self, SizedStruct};
use crate::vulkan::VkDeviceSize;
use crate::{handle, log};

/// A Vulkan device and one of its queues. Every other handle but a memory map keeps it alive.
pub struct VkbufDevice {
    pub(crate) inner: Device,
    /// This and `raw` hold what C is given pointers to.
    pub(crate) adapter: AdapterText,
    pub(crate) raw: RawDevice,
}

impl From<Device> for VkbufDevice {
    fn from(inner: Device) -> Self {
        Self { adapter: AdapterText::of(inner.info()), raw: inner.raw(), inner }
    }
}

/// An option that is on or off.
pub type VkbufSwitch = u32;
/// As the option's comment says.
pub const VKBUF_SWITCH_DEFAULT: VkbufSwitch = 0;
/// On.
pub const VKBUF_SWITCH_ON: VkbufSwitch = 1;
/// Off.
pub const VKBUF_SWITCH_OFF: VkbufSwitch = 2;

/// How to set a device up. An environment variable that is named here overrides its field.
#[repr(C)]
pub struct VkbufDeviceOptions {
    pub struct_size: usize,
    /// An adapter's index, or part of its name (VKBUF_ADAPTER). Null: the best GPU, else the CPU.
    pub adapter: *const c_char,
    /// The largest buffer. 0: what the adapter allows.
    pub max_buffer_size: VkDeviceSize,
    /// The most staging memory, at least 1 KiB. 0: 64 MiB.
    pub staging_budget: VkDeviceSize,
    /// How many threads share a large memcpy, up to 64. 0: one a core, up to 8.
    pub copy_threads: u32,
    /// Loads the Khronos layer (VKBUF_VULKAN_VALIDATION). Off by default.
    pub vulkan_validation: VkbufSwitch,
    /// A write to an idle, host-visible buffer is a memcpy (VKBUF_DIRECT_WRITES). On by default.
    pub direct_writes: VkbufSwitch,
    /// Small buffers share a VkBuffer (VKBUF_SLABS). On by default.
    pub slabs: VkbufSwitch,
    /// Counters do not depend on timing (VKBUF_DETERMINISTIC). Off by default.
    pub deterministic: VkbufSwitch,
    /// A thread runs vkbuf_pending_on_ready's callbacks. On by default; see vkbuf_device_poll.
    pub completion_thread: VkbufSwitch,
    /// The most VkDeviceMemory that vkbuf holds (VKBUF_MEMORY_BUDGET). 0: no cap.
    pub memory_budget: VkDeviceSize,
    /// How much freed memory is kept for reuse. 0: 256 MiB, so to keep none give 1.
    pub kept_memory: VkDeviceSize,
    /// Opens a second queue for uploaders, if the adapter has a family to spare. Off by default.
    pub transfer_queue: VkbufSwitch,
}

// SAFETY: it is integers and a pointer.
unsafe impl SizedStruct for VkbufDeviceOptions {}

/// `options` must obey the pointer rule.
pub(crate) unsafe fn read_options(options: *const VkbufDeviceOptions) -> Outcome<DeviceOptions> {
    // SAFETY: the pointer rule.
    let given = unsafe { structs::read_optional(options, "options") }?;
    let mut options = DeviceOptions::new();
    // SAFETY: the pointer rule.
    if let Some(adapter) = unsafe { text(given.adapter) } {
        options = options.adapter(adapter);
    }
    let sizes: [(_, fn(_, _) -> _); 4] = [
        (given.max_buffer_size, DeviceOptions::max_buffer_size),
        (given.staging_budget, DeviceOptions::staging_budget),
        (given.memory_budget, DeviceOptions::memory_budget),
        (given.kept_memory, DeviceOptions::kept_memory),
    ];
    for (bytes, set) in sizes.into_iter().filter(|(bytes, _)| *bytes != 0) {
        options = set(options, bytes);
    }
    if given.copy_threads != 0 {
        options = options.copy_threads(given.copy_threads as usize);
    }
    let switches: [(_, _, fn(_, _) -> _); 6] = [
        ("vulkan_validation", given.vulkan_validation, DeviceOptions::vulkan_validation),
        ("direct_writes", given.direct_writes, DeviceOptions::direct_writes),
        ("slabs", given.slabs, DeviceOptions::slabs),
        ("deterministic", given.deterministic, DeviceOptions::deterministic),
        ("completion_thread", given.completion_thread, DeviceOptions::completion_thread),
        ("transfer_queue", given.transfer_queue, DeviceOptions::transfer_queue),
    ];
    switches.into_iter().try_fold(options, |options, (name, switch, set)| match switch {
        VKBUF_SWITCH_DEFAULT => Ok(options),
        VKBUF_SWITCH_ON | VKBUF_SWITCH_OFF => Ok(set(options, switch == VKBUF_SWITCH_ON)),
        _ => Err(Failure::argument(format!("{name} is {switch}, which is no VkbufSwitch"))),
    })
}

/// Loads Vulkan and opens a device. `options` may be null.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_create(
    options: *const VkbufDeviceOptions,
    device: *mut *mut VkbufDevice,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("create", device, || {
            log::install();
            Ok(Device::new(read_options(options)?)?.into())
        })
    }
}

/// Catches up with the GPU: runs the callbacks that are due, and frees memory. It never blocks or
/// submits. It is needed only with completion_thread off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_device_poll(device: *mut VkbufDevice) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("poll", || Ok(unsafe { borrow(device, "device") }?.inner.poll()?))
}

/// Gives idle memory back: what is kept or reserved, and the idle blocks of an arena or a pool but its
/// first. It never submits or waits for the GPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_device_trim(device: *mut VkbufDevice) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("trim", || unsafe { borrow(device, "device") }.map(|device| device.inner.trim()))
}

/// Submits what is pending, each uploader's batch included, waits for it, stops vkbuf's threads and
/// frees all its Vulkan objects. After success no handle makes a Vulkan call, so an engine may destroy
/// its VkDevice. It may be repeated.
///
/// It gives VKBUF_ERROR_OPERATION, and changes nothing, while something is still in use: a view, a
/// writer, an arena's open frame with bytes in it, a recording callback, or the queue's lock on this
/// thread. The message names it.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_destroy(device: *mut VkbufDevice) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("destroy", || Ok(unsafe { borrow(device, "device") }?.inner.destroy()?))
}

/// Adds a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_device_retain(device: *mut VkbufDevice) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe { handle::retain(device) }
}

/// Drops a reference. The release of a device's last handle, of any kind, waits for submitted work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_device_release(device: *mut VkbufDevice) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(device) }
}
