//! The engine's own instance, device and queue, and vkbuf on top of them.

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ash::{ext::debug_utils, khr, vk};
use vkbuf::{DeviceOptions, QueueLock, RawDevice, RawFeatures};

use super::Result;

const API_VERSION: u32 = vk::API_VERSION_1_2;

static LAYER_SPOKE: AtomicBool = AtomicBool::new(false);

pub(crate) struct Engine {
    pub(crate) entry: ash::Entry,
    pub(crate) instance: ash::Instance,
    messenger: vk::DebugUtilsMessengerEXT,
    pub(crate) physical_device: vk::PhysicalDevice,
    pub(crate) device: ash::Device,
    pub(crate) queue: vk::Queue,
    /// Held round each present and wait-idle, and never across a call to vkbuf. `submit_raw` takes it
    /// itself.
    pub(crate) lock: QueueLock,
    pool: vk::CommandPool,
    pub(crate) buffers: vkbuf::Device,
}

impl Engine {
    /// With no `surface_extensions`, it cannot present.
    pub(crate) fn new(validate: bool, surface_extensions: &[*const c_char]) -> Result<Self> {
        // SAFETY: each object is made from ones made just before, and `raw` describes them truly.
        unsafe {
            let entry = ash::Entry::load()?;
            let instance = create_instance(&entry, validate, surface_extensions)?;
            let messenger = debug_utils::Instance::new(&entry, &instance)
                .create_debug_utils_messenger(&messenger_info(), None)?;
            let (physical_device, family) = choose_queue(&instance)?;

            let queues = [vk::DeviceQueueCreateInfo::default()
                .queue_family_index(family)
                .queue_priorities(&[1.0])];
            let extensions =
                Vec::from_iter(surface_extensions.first().map(|_| khr::swapchain::NAME.as_ptr()));
            // This is all that vkbuf asks of a device.
            let mut features =
                vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
            let info = vk::DeviceCreateInfo::default()
                .queue_create_infos(&queues)
                .enabled_extension_names(&extensions)
                .push_next(&mut features);
            let device = instance.create_device(physical_device, &info, None)?;
            let queue = device.get_device_queue(family, 0);
            let info = vk::CommandPoolCreateInfo::default()
                .queue_family_index(family)
                .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER);
            let pool = device.create_command_pool(&info, None)?;

            let lock = QueueLock::new();
            let loader = entry.static_fn().get_instance_proc_addr;
            let raw = RawDevice::new(
                loader,
                instance.handle(),
                physical_device,
                device.handle(),
                API_VERSION,
                queue,
                family,
            )
            .features(RawFeatures::TIMELINE_SEMAPHORE | RawFeatures::DEBUG_UTILS)
            .queue_lock(lock.clone());
            let buffers = vkbuf::Device::from_raw(raw, DeviceOptions::default())?;
            println!("on {}", buffers.info().name);
            Ok(Self {
                entry,
                instance,
                messenger,
                physical_device,
                device,
                queue,
                lock,
                pool,
                buffers,
            })
        }
    }

    pub(crate) fn command_buffer(&self) -> Result<vk::CommandBuffer> {
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(self.pool)
            .command_buffer_count(1);
        // SAFETY: one thread uses the pool.
        Ok(unsafe { self.device.allocate_command_buffers(&info) }?[0])
    }

    pub(crate) fn wait_idle(&self) -> Result {
        // SAFETY: the queue's lock is held.
        Ok(self.lock.with(|| unsafe { self.device.queue_wait_idle(self.queue) })?)
    }

    /// vkbuf goes first, after its arenas and views. Its other handles may outlive this: they make no
    /// further Vulkan call.
    ///
    /// # Safety
    ///
    /// The queue is idle, and all else that was made from the device has been destroyed.
    pub(crate) unsafe fn destroy(self) -> Result {
        self.buffers.destroy()?;
        // SAFETY: the caller's contract, and vkbuf has let go.
        unsafe {
            self.device.destroy_command_pool(self.pool, None);
            self.device.destroy_device(None);
            debug_utils::Instance::new(&self.entry, &self.instance)
                .destroy_debug_utils_messenger(self.messenger, None);
            self.instance.destroy_instance(None);
        }
        if LAYER_SPOKE.load(Relaxed) { Err("the validation layer spoke".into()) } else { Ok(()) }
    }
}

fn create_instance(
    entry: &ash::Entry,
    validate: bool,
    surface_extensions: &[*const c_char],
) -> Result<ash::Instance> {
    let application = vk::ApplicationInfo::default().api_version(API_VERSION);
    let extensions = [surface_extensions, &[debug_utils::NAME.as_ptr()]].concat();
    let mut info = vk::InstanceCreateInfo::default()
        .application_info(&application)
        .enabled_extension_names(&extensions);
    let layers = [c"VK_LAYER_KHRONOS_validation".as_ptr()];
    let mut checks = vk::ValidationFeaturesEXT::default()
        .enabled_validation_features(&[vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION]);
    if validate {
        info = info.enabled_layer_names(&layers).push_next(&mut checks);
    }
    // SAFETY: everything that the info points at is alive.
    Ok(unsafe { entry.create_instance(&info, None) }?)
}

/// A graphics queue, on a GPU if there is one.
fn choose_queue(instance: &ash::Instance) -> Result<(vk::PhysicalDevice, u32)> {
    // SAFETY: the physical devices are this instance's.
    unsafe {
        let mut all = instance.enumerate_physical_devices()?;
        all.sort_by_key(|&physical| {
            instance.get_physical_device_properties(physical).device_type
                == vk::PhysicalDeviceType::CPU
        });
        let graphics = |physical| {
            let families = instance.get_physical_device_queue_family_properties(physical);
            let family = families
                .iter()
                .position(|family| family.queue_flags.contains(vk::QueueFlags::GRAPHICS))?;
            Some((physical, family as u32))
        };
        Ok(all.into_iter().find_map(graphics).ok_or("no device has a graphics queue")?)
    }
}

fn messenger_info() -> vk::DebugUtilsMessengerCreateInfoEXT<'static> {
    type Severity = vk::DebugUtilsMessageSeverityFlagsEXT;
    unsafe extern "system" fn print(
        _: Severity,
        _: vk::DebugUtilsMessageTypeFlagsEXT,
        data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
        _: *mut c_void,
    ) -> vk::Bool32 {
        // SAFETY: Vulkan passes valid data.
        eprintln!("{:?}", unsafe { (*data).message_as_c_str() }.unwrap_or_default());
        LAYER_SPOKE.store(true, Relaxed);
        vk::FALSE
    }
    vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(Severity::WARNING | Severity::ERROR)
        .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
        .pfn_user_callback(Some(print))
}
