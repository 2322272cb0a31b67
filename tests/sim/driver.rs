//! The real Vulkan device under a simulated one, with the Khronos layer between the two.
//!
//! Opening one takes far longer than most tests, so each is kept for the next simulation.

use std::ffi::c_void;
use std::sync::{LazyLock, Mutex};

use ash::khr;
use ash::vk::{self, Handle};

static ENTRY: LazyLock<ash::Entry> = LazyLock::new(|| {
    // NVIDIA's driver can crash if two threads load it at once, so vkbuf, which does that once, goes first.
    vkbuf::Device::adapters().expect("a Vulkan driver is installed");
    // SAFETY: this is the system's Vulkan loader, and it is never unloaded.
    unsafe { ash::Entry::load() }.expect("the Vulkan loader is installed")
});
static SPARE: Mutex<Vec<&'static Driver>> = Mutex::new(Vec::new());

type Messages = Mutex<Vec<String>>;

pub(super) struct Driver {
    pub instance: ash::Instance,
    pub physical_device: vk::PhysicalDevice,
    pub device: ash::Device,
    pub queue: vk::Queue,
    /// The cached, coherent memory type that backs every simulated one.
    pub memory_type: u32,
    /// The layer's warnings and errors.
    pub messages: &'static Messages,
}

pub(super) fn entry() -> &'static ash::Entry {
    &ENTRY
}

impl Driver {
    pub fn borrow() -> &'static Self {
        let spare = SPARE.lock().unwrap().pop();
        // SAFETY: `open` passes only structures that outlive its calls.
        spare.unwrap_or_else(|| Box::leak(Box::new(unsafe { Self::open() })))
    }

    /// The handle of the simulated transfer queue. The driver never sees it.
    pub fn transfer_queue(&'static self) -> vk::Queue {
        vk::Queue::from_raw(std::ptr::from_ref(self).addr() as u64)
    }

    pub fn give_back(&'static self) {
        self.messages.lock().unwrap().clear();
        SPARE.lock().unwrap().push(self);
    }

    unsafe fn open() -> Self {
        let messages: &Messages = Box::leak(Box::default());
        let instance = open_instance(messages);
        let physical_device = (instance.enumerate_physical_devices().unwrap().into_iter())
            .max_by_key(|&device| {
                let properties = instance.get_physical_device_properties(device);
                properties.device_type == vk::PhysicalDeviceType::CPU
            })
            .expect("a Vulkan driver is installed");

        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let mut timeline =
            vk::PhysicalDeviceTimelineSemaphoreFeatures::default().timeline_semaphore(true);
        let mut addresses =
            vk::PhysicalDeviceBufferDeviceAddressFeatures::default().buffer_device_address(true);
        let extensions = [khr::timeline_semaphore::NAME, khr::buffer_device_address::NAME];
        let offered = instance.enumerate_device_extension_properties(physical_device).unwrap();
        let names = offered.iter().filter_map(|one| one.extension_name_as_c_str().ok());
        let extensions = Vec::from_iter(
            names.filter(|name| extensions.contains(name)).map(|name| name.as_ptr()),
        );
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .push_next(&mut timeline)
            .push_next(&mut addresses);
        let device = instance.create_device(physical_device, &info, None).unwrap();
        let device = super::load_device(&instance, device.handle());

        let wanted = vk::MemoryPropertyFlags::HOST_COHERENT | vk::MemoryPropertyFlags::HOST_CACHED;
        let memory = instance.get_physical_device_memory_properties(physical_device);
        let memory_type = (memory.memory_types_as_slice().iter())
            .position(|memory_type| memory_type.property_flags.contains(wanted))
            .expect("the driver has cached, coherent memory");
        Self {
            queue: device.get_device_queue(0, 0),
            memory_type: memory_type as u32,
            instance,
            physical_device,
            device,
            messages,
        }
    }
}

unsafe fn open_instance(messages: &'static Messages) -> ash::Instance {
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
    let extensions = [ash::ext::debug_utils::NAME.as_ptr()];
    let mut info = vk::InstanceCreateInfo::default()
        .application_info(&application)
        .enabled_extension_names(&extensions);
    let layers = [c"VK_LAYER_KHRONOS_validation".as_ptr()];
    let mut features = vk::ValidationFeaturesEXT::default()
        .enabled_validation_features(&[vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION]);
    if std::env::var_os("VKBUF_VULKAN_VALIDATION").is_none_or(|value| value != "0") {
        info = info.enabled_layer_names(&layers).push_next(&mut features);
    }
    let instance = (ENTRY.create_instance(&info, None))
        .expect("a Vulkan driver and the Khronos validation layer are installed");

    type Severity = vk::DebugUtilsMessageSeverityFlagsEXT;
    let messenger = vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(Severity::WARNING | Severity::ERROR)
        .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
        .pfn_user_callback(Some(collect))
        .user_data(std::ptr::from_ref(messages).cast_mut().cast());
    ash::ext::debug_utils::Instance::new(&ENTRY, &instance)
        .create_debug_utils_messenger(&messenger, None)
        .unwrap();
    instance
}

unsafe extern "system" fn collect(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    messages: *mut c_void,
) -> vk::Bool32 {
    let text = (*data).message_as_c_str().unwrap_or_default().to_string_lossy();
    let messages = &*messages.cast::<Messages>();
    messages.lock().unwrap().push(text.into_owned());
    vk::FALSE
}
