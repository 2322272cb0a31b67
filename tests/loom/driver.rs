//! One real device for every run. loom needs runs to repeat exactly, so a submit ends before it returns.

use std::ffi::{CStr, c_char};
use std::mem::transmute;
use std::real::sync::{LazyLock, Mutex};

use vkbuf::ash::{self, vk};
use vkbuf::{Device, DeviceOptions, RawDevice, RawFeatures};

struct Driver {
    entry: ash::Entry,
    instance: ash::Instance,
    physical: vk::PhysicalDevice,
    device: ash::Device,
    /// Tests run side by side, and this keeps them apart in the queue.
    submitting: Mutex<()>,
}

// SAFETY: the loader is the system's, and each structure outlives the call that it is passed to.
static DRIVER: LazyLock<Driver> = LazyLock::new(|| unsafe {
    let entry = ash::Entry::load().unwrap();
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
    let info = vk::InstanceCreateInfo::default().application_info(&application);
    let instance = entry.create_instance(&info, None).unwrap();
    let is_cpu = |&device: &vk::PhysicalDevice| {
        instance.get_physical_device_properties(device).device_type == vk::PhysicalDeviceType::CPU
    };
    let all = instance.enumerate_physical_devices().unwrap();
    let physical = all.into_iter().find(is_cpu).expect("lavapipe is installed");
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    let mut timeline =
        vk::PhysicalDeviceTimelineSemaphoreFeatures::default().timeline_semaphore(true);
    let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).push_next(&mut timeline);
    let device = instance.create_device(physical, &info, None).unwrap();
    Driver { entry, instance, physical, device, submitting: Mutex::new(()) }
});

/// Call it on the test's own thread first, which has the stack for loading a driver.
pub(crate) fn raw() -> RawDevice {
    let Driver { instance, physical, device, .. } = &*DRIVER;
    // SAFETY: the device has this queue.
    let queue = unsafe { device.get_device_queue(0, 0) };
    let (instance, version) = (instance.handle(), vk::API_VERSION_1_2);
    RawDevice::new(instance_function, instance, *physical, device.handle(), version, queue, 0)
        .features(RawFeatures::TIMELINE_SEMAPHORE)
}

/// A device that starts no thread of its own.
pub(crate) fn open(direct_writes: bool) -> Device {
    let options = DeviceOptions::new().copy_threads(1).completion_thread(false);
    // SAFETY: the handles are never destroyed, and the wrappers keep two users out of the queue.
    unsafe { Device::from_raw(raw(), options.direct_writes(direct_writes)) }.unwrap()
}

/// # Safety
///
/// `name` is a C string.
unsafe fn wrapper(name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: the caller's contract.
    let function = match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"vkGetDeviceProcAddr" => device_function as *const (),
        b"vkQueueSubmit" => submit as *const (),
        b"vkQueueWaitIdle" => wait_idle as *const (),
        _ => return None,
    };
    // SAFETY: whoever asked casts it back to the type that goes with the name.
    unsafe { transmute::<*const (), vk::PFN_vkVoidFunction>(function) }
}

unsafe extern "system" fn instance_function(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the arguments are those of the real function.
    unsafe { wrapper(name).or_else(|| DRIVER.entry.get_instance_proc_addr(instance, name)) }
}

unsafe extern "system" fn device_function(
    device: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the arguments are those of the real function.
    unsafe { wrapper(name).or_else(|| DRIVER.instance.get_device_proc_addr(device, name)) }
}

unsafe extern "system" fn submit(
    queue: vk::Queue,
    count: u32,
    infos: *const vk::SubmitInfo<'_>,
    fence: vk::Fence,
) -> vk::Result {
    let (functions, _alone) = (DRIVER.device.fp_v1_0(), DRIVER.submitting.lock());
    // SAFETY: the arguments are those of the real function, and this thread has the queue.
    unsafe {
        assert_eq!((functions.queue_submit)(queue, count, infos, fence), vk::Result::SUCCESS);
        (functions.queue_wait_idle)(queue)
    }
}

unsafe extern "system" fn wait_idle(_: vk::Queue) -> vk::Result {
    vk::Result::SUCCESS
}
