//! Kinds of memory, and how much of each a device holds.

use std::ffi::c_void;

use vkbuf::{Heap, Location};

use crate::arguments::{borrow, required};
use crate::device::VkbufDevice;
use crate::status::{Failure, Outcome, VkbufStatus, call};
use crate::structs::{self, SizedStruct};
use crate::vulkan::{VkBool32, VkDeviceSize};

/// The kind of memory that a buffer, a pool or an arena is in.
pub type VkbufLocation = u32;
/// DEVICE for a buffer or a pool, and HOST for an arena.
pub const VKBUF_LOCATION_DEFAULT: VkbufLocation = 0;
/// The GPU's own memory. A buffer that can be mapped goes to the host's instead.
pub const VKBUF_LOCATION_DEVICE: VkbufLocation = 1;
/// As DEVICE, and the host's memory once that is full.
pub const VKBUF_LOCATION_DEVICE_OR_HOST: VkbufLocation = 2;
/// The host's memory: coherent, and cached if possible.
pub const VKBUF_LOCATION_HOST: VkbufLocation = 3;
/// Coherent memory of the GPU's that the host can write, or else HOST. Reading it can be very slow.
pub const VKBUF_LOCATION_DEVICE_MAPPED: VkbufLocation = 4;

/// `None` stands for the default.
pub(crate) fn read_location(location: VkbufLocation) -> Outcome<Option<Location>> {
    Ok(Some(match location {
        VKBUF_LOCATION_DEFAULT => return Ok(None),
        VKBUF_LOCATION_DEVICE => Location::Device,
        VKBUF_LOCATION_DEVICE_OR_HOST => Location::DeviceOrHost,
        VKBUF_LOCATION_HOST => Location::Host,
        VKBUF_LOCATION_DEVICE_MAPPED => Location::DeviceMapped,
        _ => return Err(Failure::argument(format!("{location} is no VkbufLocation"))),
    }))
}

/// Where a device's memory is.
#[repr(C)]
pub struct VkbufMemoryReport {
    pub struct_size: usize,
    /// Buffers that hold memory.
    pub buffers: u64,
    /// The sum of their sizes.
    pub buffer_bytes: VkDeviceSize,
    /// All VkDeviceMemory that vkbuf holds, used or not.
    pub allocated_bytes: VkDeviceSize,
    pub peak_allocated_bytes: VkDeviceSize,
    /// Staging memory that the queue's writes have taken, and the GPU has yet to finish with.
    pub staging_bytes: VkDeviceSize,
    pub peak_staging_bytes: VkDeviceSize,
    /// Arenas, uploaders, writers, write views, copies behind mappings, read results, and data in
    /// encoders that are not yet submitted.
    pub held_bytes: VkDeviceSize,
    /// Memory that will be freed once the GPU has finished with it.
    pub pending_free_bytes: VkDeviceSize,
    /// The part of allocated_bytes that is kept for reuse, or reserved and not in use.
    pub kept_bytes: VkDeviceSize,
}

// SAFETY: it is integers.
unsafe impl SizedStruct for VkbufMemoryReport {}

/// One of the device's memory heaps.
#[repr(C)]
pub struct VkbufHeap {
    pub struct_size: usize,
    pub size: VkDeviceSize,
    /// The VkDeviceMemory that vkbuf holds in it.
    pub allocated_bytes: VkDeviceSize,
    /// Whether it is the GPU's own memory.
    pub device_local: VkBool32,
    /// Whether the driver has VK_EXT_memory_budget. Without it, the next two fields are 0.
    pub has_driver_budget: VkBool32,
    /// The driver's estimate of how much this process can use now. vkbuf refuses nothing because of
    /// it; the hard limit is the option memory_budget.
    pub driver_budget: VkDeviceSize,
    /// How much the whole process uses.
    pub driver_usage: VkDeviceSize,
}

impl From<Heap> for VkbufHeap {
    fn from(heap: Heap) -> Self {
        Self {
            struct_size: size_of::<Self>(),
            size: heap.size,
            allocated_bytes: heap.allocated_bytes,
            device_local: heap.device_local.into(),
            has_driver_budget: heap.driver_budget.is_some().into(),
            driver_budget: heap.driver_budget.unwrap_or(0),
            driver_usage: heap.driver_usage.unwrap_or(0),
        }
    }
}

/// Runs on the calling thread, inside the call. `heap` lasts until it returns.
pub type VkbufHeapCallback =
    Option<unsafe extern "C" fn(user_data: *mut c_void, heap: *const VkbufHeap)>;

/// Says where the memory is now.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_get_memory_report(
    device: *mut VkbufDevice,
    report: *mut VkbufMemoryReport,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_memory_report", || unsafe {
        let from = borrow(device, "device")?.inner.memory_report();
        let value = VkbufMemoryReport {
            struct_size: 0,
            buffers: from.buffers,
            buffer_bytes: from.buffer_bytes,
            allocated_bytes: from.allocated_bytes,
            peak_allocated_bytes: from.peak_allocated_bytes,
            staging_bytes: from.staging_bytes,
            peak_staging_bytes: from.peak_staging_bytes,
            held_bytes: from.held_bytes,
            pending_free_bytes: from.pending_free_bytes,
            kept_bytes: from.kept_bytes,
        };
        structs::write(report, "report", value)
    })
}

/// Calls `callback` for each of the device's heaps, in order of index.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_list_heaps(
    device: *mut VkbufDevice,
    callback: VkbufHeapCallback,
    user_data: *mut c_void,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("list_heaps", || unsafe {
        let callback = required(callback, "callback")?;
        for heap in borrow(device, "device")?.inner.heaps() {
            callback(user_data, &heap.into());
        }
        Ok(())
    })
}

/// Allocates ahead, so that `bytes` are free in one piece for buffers at `location`, and keeps that
/// memory until vkbuf_device_trim. It may submit, to get memory back.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_reserve(
    device: *mut VkbufDevice,
    location: VkbufLocation,
    bytes: VkDeviceSize,
) -> VkbufStatus {
    call("reserve", || {
        // SAFETY: the pointer rule.
        let device = &unsafe { borrow(device, "device") }?.inner;
        Ok(device.reserve(read_location(location)?.unwrap_or_default(), bytes)?)
    })
}
