//! Stands in for `libvulkan.so.1` in `faults.test.cjs`, and passes calls on to the loader that
//! `REAL_LOADER` names. Large allocations fail, no work is ever seen to finish, and a wait for it
//! finds the device lost. While `FAIL_SUBMITS` is set, a submit runs out of memory.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::sync::OnceLock;

type Pointer = *const c_void;
type Lookup = unsafe extern "C" fn(Pointer, *const c_char) -> Pointer;
type Allocate = unsafe extern "C" fn(Pointer, &AllocateInfo, Pointer, Pointer) -> i32;
type Submit = unsafe extern "C" fn(Pointer, u32, Pointer, u64) -> i32;

const SUCCESS: i32 = 0;
const ERROR_OUT_OF_DEVICE_MEMORY: i32 = -2;
const ERROR_DEVICE_LOST: i32 = -4;
const RTLD_NOW: c_int = 2;

/// The start of `VkMemoryAllocateInfo`.
#[repr(C)]
struct AllocateInfo {
    structure_type: u32,
    next: Pointer,
    size: u64,
}

unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const c_char;
    fn dlopen(path: *const c_char, flags: c_int) -> Pointer;
    fn dlsym(library: Pointer, name: *const c_char) -> Pointer;
}

fn real(name: &CStr) -> Pointer {
    static LOADER: OnceLock<usize> = OnceLock::new();
    // SAFETY: the variable names the Vulkan loader, which is never closed.
    unsafe {
        let loader = LOADER.get_or_init(|| dlopen(getenv(c"REAL_LOADER".as_ptr()), RTLD_NOW) as _);
        dlsym(*loader as Pointer, name.as_ptr())
    }
}

/// Gives this file's function for `name`, or else what the real `lookup` gives.
unsafe fn find(lookup: &CStr, object: Pointer, name: *const c_char) -> Pointer {
    // SAFETY: the arguments are those of a valid call of `lookup`.
    unsafe {
        match CStr::from_ptr(name).to_bytes() {
            b"vkGetDeviceProcAddr" => get_device_proc_addr as Pointer,
            b"vkAllocateMemory" => allocate_memory as Pointer,
            b"vkQueueSubmit" => queue_submit as Pointer,
            b"vkGetSemaphoreCounterValue" => get_semaphore_counter_value as Pointer,
            b"vkWaitSemaphores" => wait_semaphores as Pointer,
            _ => transmute::<Pointer, Lookup>(real(lookup))(object, name),
        }
    }
}

#[unsafe(export_name = "vkGetInstanceProcAddr")]
unsafe extern "C" fn get_instance_proc_addr(instance: Pointer, name: *const c_char) -> Pointer {
    // SAFETY: the caller keeps this command's contract.
    unsafe { find(c"vkGetInstanceProcAddr", instance, name) }
}

unsafe extern "C" fn get_device_proc_addr(device: Pointer, name: *const c_char) -> Pointer {
    // SAFETY: the caller keeps this command's contract.
    unsafe { find(c"vkGetDeviceProcAddr", device, name) }
}

unsafe extern "C" fn allocate_memory(
    device: Pointer,
    info: &AllocateInfo,
    allocator: Pointer,
    memory: Pointer,
) -> i32 {
    if info.size >= 256 << 20 {
        return ERROR_OUT_OF_DEVICE_MEMORY;
    }
    // SAFETY: the caller keeps this command's contract.
    unsafe {
        transmute::<Pointer, Allocate>(real(c"vkAllocateMemory"))(device, info, allocator, memory)
    }
}

unsafe extern "C" fn queue_submit(queue: Pointer, count: u32, submits: Pointer, fence: u64) -> i32 {
    if std::env::var_os("FAIL_SUBMITS").is_some() {
        return ERROR_OUT_OF_DEVICE_MEMORY;
    }
    // SAFETY: the caller keeps this command's contract.
    unsafe { transmute::<Pointer, Submit>(real(c"vkQueueSubmit"))(queue, count, submits, fence) }
}

extern "C" fn get_semaphore_counter_value(_: Pointer, _: u64, value: &mut u64) -> i32 {
    *value = 0;
    SUCCESS
}

extern "C" fn wait_semaphores(_: Pointer, _: Pointer, _: u64) -> i32 {
    ERROR_DEVICE_LOST
}
