//! A loader that notes, instead of making, the calls that vkbuf must never make on a lent device.

use std::ffi::{CStr, c_char};
use std::mem::transmute;
use std::sync::{LazyLock, Mutex};

use vkbuf::ash::{self, vk, vk::Handle};

static ENTRY: LazyLock<ash::Entry> = LazyLock::new(|| {
    // SAFETY: the system's loader is trusted.
    unsafe { ash::Entry::load() }.unwrap()
});
static GET_DEVICE_PROC_ADDR: Mutex<Option<vk::PFN_vkGetDeviceProcAddr>> = Mutex::new(None);
static SPRUNG: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// Takes the number of forbidden calls that were made on `handle`.
pub(crate) fn take_count(handle: impl Handle) -> usize {
    let handle = handle.as_raw();
    SPRUNG.lock().unwrap().extract_if(.., |sprung| *sprung == handle).count()
}

unsafe extern "system" fn destroy(handle: vk::Device, _: *const vk::AllocationCallbacks<'_>) {
    SPRUNG.lock().unwrap().push(handle.as_raw());
}

unsafe extern "system" fn wait_idle(device: vk::Device) -> vk::Result {
    SPRUNG.lock().unwrap().push(device.as_raw());
    vk::Result::SUCCESS
}

/// # Safety
///
/// `name` is a C string.
unsafe fn trap(name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: the caller's contract.
    let function = match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"vkDestroyDevice" | b"vkDestroyInstance" => destroy as *const (),
        b"vkDeviceWaitIdle" => wait_idle as *const (),
        b"vkGetDeviceProcAddr" => get_device_proc_addr as *const (),
        _ => return None,
    };
    // SAFETY: whoever asked casts it back to the type that goes with the name.
    unsafe { transmute::<*const (), vk::PFN_vkVoidFunction>(function) }
}

pub(crate) unsafe extern "system" fn get_instance_proc_addr(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the arguments are those of the real function, and so is the type.
    unsafe {
        let real = ENTRY.get_instance_proc_addr(instance, c"vkGetDeviceProcAddr".as_ptr());
        *GET_DEVICE_PROC_ADDR.lock().unwrap() =
            transmute::<vk::PFN_vkVoidFunction, Option<vk::PFN_vkGetDeviceProcAddr>>(real);
        trap(name).or_else(|| ENTRY.get_instance_proc_addr(instance, name))
    }
}

unsafe extern "system" fn get_device_proc_addr(
    device: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    let real = GET_DEVICE_PROC_ADDR.lock().unwrap().unwrap();
    // SAFETY: the arguments are those of the real function.
    unsafe { trap(name).or_else(|| real(device, name)) }
}
