//! Lends vkbuf a device with three functions wrapped: one to see which memory type it chooses, and two
//! to make up for gaps in the shims.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::mem::transmute;
use std::ops::Deref;
use std::sync::Mutex;

use vkbuf::ash::vk;
use vkbuf::*;

use crate::common::{Gpu, functions};

/// The functions that the wrappers call. Live devices share them, but the layer that holds them is
/// unloaded between tests.
#[derive(Clone, Copy)]
struct Real {
    get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    get_device_proc_addr: vk::PFN_vkGetDeviceProcAddr,
    allocate_memory: vk::PFN_vkAllocateMemory,
}

static REAL: Mutex<Option<Real>> = Mutex::new(None);

thread_local! {
    static LAST_TYPE: Cell<Option<u32>> = const { Cell::new(None) };
}

pub(crate) struct Spied {
    gpu: Gpu,
    /// Owns the `VkDevice`, so it is dropped last. It then fails the test if the layer spoke.
    _host: Gpu,
}

impl Spied {
    pub(crate) fn new(options: DeviceOptions) -> Self {
        let host = Gpu::plain(DeviceOptions::new());
        let mut raw = host.raw();
        let (instance, device) = functions(&raw);
        *REAL.lock().unwrap() = Some(Real {
            get_instance_proc_addr: raw.get_instance_proc_addr,
            get_device_proc_addr: instance.fp_v1_0().get_device_proc_addr,
            allocate_memory: device.fp_v1_0().allocate_memory,
        });
        raw.get_instance_proc_addr = get_instance_proc_addr;
        // SAFETY: the host keeps the handles alive, and the two share one queue lock.
        let device = unsafe { Device::from_raw(raw, options) }.unwrap();
        Self { gpu: Gpu::adopt(device, None), _host: host }
    }
}

impl Deref for Spied {
    type Target = Gpu;

    fn deref(&self) -> &Gpu {
        &self.gpu
    }
}

/// The properties of the last memory that `create` allocates, on a new device.
pub(crate) fn memory_of(create: impl FnOnce(&Gpu) -> Buffer) -> vk::MemoryPropertyFlags {
    let gpu = Spied::new(DeviceOptions::new());
    LAST_TYPE.set(None);
    drop(create(&gpu));
    let (index, raw) = (LAST_TYPE.get().expect("the buffer took new memory"), gpu.raw());
    // SAFETY: the handles are alive.
    let memory =
        unsafe { functions(&raw).0.get_physical_device_memory_properties(raw.physical_device) };
    memory.memory_types[index as usize].property_flags
}

fn real() -> Real {
    REAL.lock().unwrap().unwrap()
}

/// # Safety
///
/// `name` is a C string.
unsafe fn spy(name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: the caller's contract.
    let function = match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"vkGetDeviceProcAddr" => get_device_proc_addr as *const (),
        b"vkAllocateMemory" => allocate_memory as *const (),
        b"vkGetSemaphoreCounterValue" | b"vkGetSemaphoreCounterValueKHR" => counter as *const (),
        b"vkGetEventStatus" => event_status as *const (),
        _ => return None,
    };
    // SAFETY: whoever asked casts it back to the type that goes with the name.
    unsafe { transmute::<*const (), vk::PFN_vkVoidFunction>(function) }
}

unsafe extern "system" fn get_instance_proc_addr(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the arguments are those of the real function.
    unsafe { spy(name).or_else(|| (real().get_instance_proc_addr)(instance, name)) }
}

unsafe extern "system" fn get_device_proc_addr(
    device: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the arguments are those of the real function.
    unsafe { spy(name).or_else(|| (real().get_device_proc_addr)(device, name)) }
}

unsafe extern "system" fn allocate_memory(
    device: vk::Device,
    info: *const vk::MemoryAllocateInfo<'_>,
    callbacks: *const vk::AllocationCallbacks<'_>,
    memory: *mut vk::DeviceMemory,
) -> vk::Result {
    // SAFETY: the arguments are those of the real function.
    unsafe {
        LAST_TYPE.set(Some((*info).memory_type_index));
        (real().allocate_memory)(device, info, callbacks, memory)
    }
}

/// A shim answers this query with success but leaves the value unwritten. A counter that stays at 0
/// makes vkbuf learn of progress from its waits, which do succeed, and which the layer sees.
unsafe extern "system" fn counter(_: vk::Device, _: vk::Semaphore, value: *mut u64) -> vk::Result {
    // SAFETY: the caller gives a place for the value.
    unsafe { value.write(0) };
    vk::Result::SUCCESS
}

/// A shim sets no event, and vkbuf would take that for the loss of the device.
extern "system" fn event_status(_: vk::Device, _: vk::Event) -> vk::Result {
    vk::Result::EVENT_SET
}
