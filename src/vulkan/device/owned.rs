//! Creates an instance and a device for `Device::new`. They enter vkbuf as an engine's would: as a
//! [`RawDevice`], whose owner destroys them.

use std::ffi::CStr;
use std::sync::Arc;

use ash::{ext, khr, vk};

use super::adapter::{Adapter, can_transfer, offers};
use super::gpu::needs_vulkan_1_1;
use super::loader::{System, entry};
use super::{AdapterInfo, Messages, QueueLock, RawDevice, RawFeatures};
use crate::error::{Outcome, Reason};
use crate::util::Mutex;
use crate::vulkan::failed;

const API_VERSION: u32 = vk::API_VERSION_1_3;
const LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

pub(crate) fn adapters() -> Outcome<Vec<AdapterInfo>> {
    Ok(Owned::new(None)?.adapters()?.into_iter().map(|(_, adapter)| adapter.info).collect())
}

/// The adapter that `open` would take.
pub(crate) fn choose_adapter(wanted: Option<&str>) -> Outcome<AdapterInfo> {
    Ok(Owned::new(None)?.choose(wanted)?.2.info)
}

/// Opens the best device, or the one that `wanted` names. With `messages`, the layer is on.
pub(crate) fn open(
    wanted: Option<&str>,
    with_transfer_queue: bool,
    messages: Option<Arc<Messages>>,
) -> Outcome<RawDevice> {
    let mut owned = Owned::new(messages)?;
    let (physical, family, adapter) = owned.choose(wanted)?;
    // A device that offers the portability subset (MoltenVK) must have it enabled.
    let subset = khr::portability_subset::NAME;
    let mut extensions =
        Vec::from_iter(offers(&adapter.extensions, subset).then_some(subset.as_ptr()));
    if adapter.info.api_version < vk::API_VERSION_1_2 {
        extensions.push(khr::timeline_semaphore::NAME.as_ptr());
    }
    let transfer = transfer_family(&adapter, family).filter(|_| with_transfer_queue);
    let queues = Vec::from_iter([family].into_iter().chain(transfer).map(|family| {
        vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])
    }));
    let mut timeline =
        vk::PhysicalDeviceTimelineSemaphoreFeatures::default().timeline_semaphore(true);
    let mut info = vk::DeviceCreateInfo::default()
        .queue_create_infos(&queues)
        .enabled_extension_names(&extensions)
        .push_next(&mut timeline);
    let mut features = RawFeatures::TIMELINE_SEMAPHORE;
    let mut synchronization2 =
        vk::PhysicalDeviceSynchronization2Features::default().synchronization2(true);
    if adapter.info.api_version >= vk::API_VERSION_1_3 {
        info = info.push_next(&mut synchronization2);
        features |= RawFeatures::SYNCHRONIZATION_2;
    }
    // SAFETY: `choose` checked the family and timeline semaphores, and every 1.3 device has the rest.
    let device = unsafe { owned.instance.create_device(physical, &info, None) }
        .map_err(failed("vkCreateDevice"))?;
    // SAFETY: the device was created with one queue of each family that this is called with.
    let queue = |family| unsafe { device.get_device_queue(family, 0) };
    features.set(RawFeatures::DEBUG_UTILS, owned.debug_utils);
    let loader = entry()?.static_fn().get_instance_proc_addr;
    let mut raw = RawDevice::new(
        loader,
        owned.instance.handle(),
        physical,
        device.handle(),
        API_VERSION,
        queue(family),
        family,
    );
    raw.transfer_queue = transfer.map(|family| (queue(family), family, QueueLock::new()));
    owned.device = Some(device);
    Ok(raw.features(features).owner(owned))
}

/// The family beside `main` that can do least but transfer, which is the one with the DMA engines.
fn transfer_family(adapter: &Adapter, main: u32) -> Option<u32> {
    let others = (0..).zip(&adapter.queue_families).filter(|&(family, _)| family != main);
    let capable = others.filter(|(_, flags)| can_transfer(**flags));
    capable.min_by_key(|(_, flags)| flags.as_raw().count_ones()).map(|(family, _)| family)
}

/// Leaves one idle instance alive for good, since the loader unloads the drivers with its last.
/// NVIDIA's (580) then crashes the process when a thread that had used it exits.
fn keep_drivers_loaded(entry: &ash::Entry, info: &vk::InstanceCreateInfo<'_>) {
    static KEPT: Mutex<bool> = Mutex::new(false);
    let mut kept = KEPT.lock();
    // SAFETY: everything that the info points at is alive.
    *kept = *kept || unsafe { entry.create_instance(info, None) }.is_ok();
}

struct Owned {
    instance: ash::Instance,
    debug_utils: bool,
    messenger: Option<(ext::debug_utils::Instance, vk::DebugUtilsMessengerEXT)>,
    device: Option<ash::Device>,
    /// The messenger points at these.
    messages: Option<Arc<Messages>>,
}

impl Owned {
    fn new(messages: Option<Arc<Messages>>) -> Outcome<Self> {
        let entry = entry()?;
        // SAFETY: it takes no handle.
        let offered = unsafe { entry.enumerate_instance_extension_properties(None) }
            .map_err(failed("vkEnumerateInstanceExtensionProperties"))?;
        let debug_utils = messages.is_some() || offers(&offered, ext::debug_utils::NAME);
        let mut extensions = Vec::from_iter(debug_utils.then_some(ext::debug_utils::NAME.as_ptr()));
        let application =
            vk::ApplicationInfo::default().engine_name(c"vkbuf").api_version(API_VERSION);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        if offers(&offered, khr::portability_enumeration::NAME) {
            extensions.push(khr::portability_enumeration::NAME.as_ptr());
            info = info.flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }
        keep_drivers_loaded(entry, &info.enabled_extension_names(&extensions));
        let layers = [LAYER.as_ptr()];
        let mut checks = vk::ValidationFeaturesEXT::default().enabled_validation_features(&[
            vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION,
        ]);
        if messages.is_some() {
            extensions.push(ext::validation_features::NAME.as_ptr());
            info = info.enabled_layer_names(&layers).push_next(&mut checks);
        }
        // SAFETY: everything that the info points at is alive.
        let instance =
            unsafe { entry.create_instance(&info.enabled_extension_names(&extensions), None) };
        let instance = instance.map_err(|result| match result {
            vk::Result::ERROR_INCOMPATIBLE_DRIVER => {
                Reason::unsupported(System::current().no_driver())
            }
            vk::Result::ERROR_LAYER_NOT_PRESENT => {
                Reason::unsupported(System::current().no_layer())
            }
            result => failed("vkCreateInstance")(result),
        })?;
        let mut owned = Self { instance, debug_utils, messenger: None, device: None, messages };
        if let Some(messages) = &owned.messages {
            let functions = ext::debug_utils::Instance::new(entry, &owned.instance);
            // SAFETY: the extension is enabled, and `messages` is dropped after the messenger.
            let messenger =
                unsafe { functions.create_debug_utils_messenger(&messages.messenger(), None) }
                    .map_err(failed("vkCreateDebugUtilsMessengerEXT"))?;
            owned.messenger = Some((functions, messenger));
        }
        Ok(owned)
    }

    fn adapters(&self) -> Outcome<Vec<(vk::PhysicalDevice, Adapter)>> {
        // SAFETY: the instance is alive.
        let all = match unsafe { self.instance.enumerate_physical_devices() } {
            // The loader's answer when every driver that it has finds no hardware.
            Err(vk::Result::ERROR_INITIALIZATION_FAILED) => Vec::new(),
            all => all.map_err(failed("vkEnumeratePhysicalDevices"))?,
        };
        // SAFETY: each comes from this instance, which was created for this version.
        let query =
            |physical| (physical, unsafe { Adapter::query(&self.instance, physical, API_VERSION) });
        Ok(all.into_iter().map(query).collect())
    }

    fn choose(&self, wanted: Option<&str>) -> Outcome<(vk::PhysicalDevice, u32, Adapter)> {
        let all = self.adapters()?;
        let is_wanted = |index: usize, name: &str| match wanted
            .map(|wanted| (wanted, wanted.parse::<usize>()))
        {
            // A longer number is a model, such as 4090.
            Some((_, Ok(number @ 0..100))) => number == index,
            Some((part, _)) => name.to_lowercase().contains(&part.to_lowercase()),
            None => true,
        };
        let mut candidates: Vec<_> =
            all.iter().enumerate().filter(|(i, (_, a))| is_wanted(*i, &a.info.name)).collect();
        candidates.sort_by_key(|(_, (_, adapter))| match adapter.info.device_type {
            vk::PhysicalDeviceType::DISCRETE_GPU => 0,
            vk::PhysicalDeviceType::INTEGRATED_GPU => 1,
            vk::PhysicalDeviceType::CPU => 3,
            _ => 2,
        });
        let mut refusals = Vec::new();
        for (_, (physical, adapter)) in candidates {
            match self.queue_family(*physical, adapter) {
                Ok(family) => return Ok((*physical, family, adapter.clone())),
                Err(reason) => refusals.push(reason.to_string()),
            }
        }
        let names: Vec<_> =
            all.iter().enumerate().map(|(i, (_, a))| format!("{i}: {}", a.info.name)).collect();
        Err(Reason::unsupported(match wanted {
            _ if all.is_empty() => System::current().no_driver(),
            Some(wanted) if refusals.is_empty() => {
                format!(
                    "no adapter matches {wanted:?}: give a number or part of a name from {}",
                    names.join("; ")
                )
            }
            _ => format!(
                "no suitable device ({}): update the driver, or install lavapipe",
                refusals.join("; ")
            ),
        }))
    }

    /// The most capable family, so that users can record anything through `Device::raw`.
    fn queue_family(&self, physical: vk::PhysicalDevice, adapter: &Adapter) -> Outcome<u32> {
        let name = &adapter.info.name;
        needs_vulkan_1_1(name, adapter.info.api_version)?;
        let mut timeline = vk::PhysicalDeviceTimelineSemaphoreFeatures::default();
        let mut features = vk::PhysicalDeviceFeatures2::default().push_next(&mut timeline);
        if adapter.info.api_version >= vk::API_VERSION_1_2
            || offers(&adapter.extensions, khr::timeline_semaphore::NAME)
        {
            // SAFETY: the structure is core, or its extension is offered.
            unsafe { self.instance.get_physical_device_features2(physical, &mut features) };
        }
        if timeline.timeline_semaphore == vk::FALSE {
            return Err(Reason::unsupported(format!(
                "{name} has no timeline semaphores, from Vulkan 1.2 or VK_KHR_timeline_semaphore"
            )));
        }
        let families =
            (0..).zip(&adapter.queue_families).filter(|(_, flags)| can_transfer(**flags));
        let lacks = |flags: &vk::QueueFlags| {
            [vk::QueueFlags::COMPUTE, vk::QueueFlags::GRAPHICS].map(|f| !flags.contains(f))
        };
        let best = families.min_by_key(|(_, flags)| lacks(flags)).map(|(family, _)| family);
        best.ok_or_else(|| Reason::unsupported(format!("{name} has no queue that can transfer")))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: an owner is dropped after vkbuf's last Vulkan call, with its objects destroyed.
        unsafe {
            if let Some(device) = &self.device {
                device.destroy_device(None);
            }
            if let Some((functions, messenger)) = &self.messenger {
                functions.destroy_debug_utils_messenger(*messenger, None);
            }
            self.instance.destroy_instance(None);
        }
    }
}
