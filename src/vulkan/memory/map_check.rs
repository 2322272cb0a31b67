//! When the process runs out of address space, lavapipe 26 allocates memory all the same, and
//! `vkMapMemory` succeeds with the address -1. gpu-allocator would keep such a block and cut more
//! allocations from it, so it is given a `vkMapMemory` that fails instead.

use std::cell::Cell;
use std::ffi::c_void;

use ash::vk;

thread_local! {
    /// The driver's function, since a function pointer can carry no state.
    static MAP_MEMORY: Cell<Option<vk::PFN_vkMapMemory>> = const { Cell::new(None) };
}

/// A copy of `device` that checks its mappings. It can map only inside [`with_driver`].
pub(super) fn checked(device: &ash::Device) -> ash::Device {
    ash::Device::from_parts_1_3(
        device.handle(),
        ash::DeviceFnV1_0 { map_memory, ..device.fp_v1_0().clone() },
        device.fp_v1_1().clone(),
        device.fp_v1_2().clone(),
        device.fp_v1_3().clone(),
    )
}

/// Runs `work`, which uses the [`checked`] copy of `device`.
pub(super) fn with_driver<R>(device: &ash::Device, work: impl FnOnce() -> R) -> R {
    let outer = MAP_MEMORY.replace(Some(device.fp_v1_0().map_memory));
    let result = work();
    MAP_MEMORY.set(outer);
    result
}

unsafe extern "system" fn map_memory(
    device: vk::Device,
    memory: vk::DeviceMemory,
    offset: vk::DeviceSize,
    size: vk::DeviceSize,
    flags: vk::MemoryMapFlags,
    address: *mut *mut c_void,
) -> vk::Result {
    let Some(map) = MAP_MEMORY.get() else { return vk::Result::ERROR_UNKNOWN };
    // SAFETY: the caller keeps `vkMapMemory`'s contract, and a success has set `address`.
    unsafe {
        match map(device, memory, offset, size, flags, address) {
            vk::Result::SUCCESS if (*address).addr() == usize::MAX => {
                vk::Result::ERROR_MEMORY_MAP_FAILED
            }
            result => result,
        }
    }
}
