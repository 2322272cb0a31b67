//! What a physical device is and what it offers.

use std::ffi::CStr;

use ash::{khr, vk};

use super::drivers::Driver;
use crate::flags::Location;
use crate::plan::{ALIGNMENT, Home, MAX_BLOCK_SIZE, MemoryType, Tuning, choose_memory_types};

/// Describes a physical device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AdapterInfo {
    /// The device's name.
    pub name: String,
    /// The driver's name and version. It may be empty before Vulkan 1.2.
    pub driver: String,
    /// Discrete, integrated, or a CPU such as lavapipe.
    pub device_type: vk::PhysicalDeviceType,
    /// The vendor's PCI or Khronos id.
    pub vendor_id: u32,
    /// The vendor's id for the device.
    pub device_id: u32,
    /// The Vulkan version that the device supports.
    pub api_version: u32,
    /// The largest buffer that the driver allows and the device's memory could hold. On a CPU driver it
    /// is under 2 GiB.
    pub max_buffer_size: u64,
}

impl AdapterInfo {
    pub(crate) fn is_cpu(&self) -> bool {
        self.device_type == vk::PhysicalDeviceType::CPU
    }

    pub(crate) fn is_integrated(&self) -> bool {
        self.device_type == vk::PhysicalDeviceType::INTEGRATED_GPU
    }
}

#[derive(Clone)]
pub(super) struct Adapter {
    pub(super) info: AdapterInfo,
    pub(super) queue_families: Vec<vk::QueueFlags>,
    pub(super) memory_types: Vec<MemoryType>,
    pub(super) heaps: Vec<vk::MemoryHeap>,
    pub(super) binding_alignment: u64,
    pub(super) max_allocations: u32,
    pub(super) extensions: Vec<vk::ExtensionProperties>,
    pub(super) tuning: Tuning,
}

impl Adapter {
    /// # Safety
    ///
    /// `physical` belongs to `instance`, which was created for `api_version`, 1.1 or later.
    pub(super) unsafe fn query(
        instance: &ash::Instance,
        physical: vk::PhysicalDevice,
        api_version: u32,
    ) -> Self {
        // SAFETY: the handles are valid, by the contract above.
        let (properties, families, memory) = unsafe {
            (
                instance.get_physical_device_properties(physical),
                instance.get_physical_device_queue_family_properties(physical),
                instance.get_physical_device_memory_properties(physical),
            )
        };
        let version = api_version.min(properties.api_version);
        let mut driver = vk::PhysicalDeviceDriverProperties::default();
        let mut maintenance3 = vk::PhysicalDeviceMaintenance3Properties::default();
        let mut maintenance4 =
            vk::PhysicalDeviceMaintenance4Properties::default().max_buffer_size(u64::MAX);
        // SAFETY: as above. A failure only hides the extensions.
        let extensions =
            unsafe { instance.enumerate_device_extension_properties(physical) }.unwrap_or_default();
        if version >= vk::API_VERSION_1_1 {
            let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut maintenance3);
            if version >= vk::API_VERSION_1_2 || offers(&extensions, khr::driver_properties::NAME) {
                chain = chain.push_next(&mut driver);
            }
            if version >= vk::API_VERSION_1_3 || offers(&extensions, khr::maintenance4::NAME) {
                chain = chain.push_next(&mut maintenance4);
            }
            // SAFETY: each structure in the chain is core in `version`, or its extension is offered.
            unsafe { instance.get_physical_device_properties2(physical, &mut chain) };
        }
        let known = Driver::of(driver.driver_id, &properties);
        let max_size = MAX_BLOCK_SIZE
            .min(maintenance3.max_memory_allocation_size.saturating_sub(known.padding))
            .min(maintenance4.max_buffer_size)
            .min(known.max_buffer_size);
        let memory_types = memory_types(&memory);
        let unified = properties.device_type == vk::PhysicalDeviceType::INTEGRATED_GPU;
        let homes = choose_memory_types(&memory_types, Home::At(Location::Device), false, unified);
        let heap = homes.iter().map(|t| t.heap_size).max().unwrap_or(0);
        let text = |text: Result<&CStr, _>| text.unwrap_or_default().to_string_lossy().into_owned();
        let driver = [text(driver.driver_name_as_c_str()), text(driver.driver_info_as_c_str())];
        Self {
            info: AdapterInfo {
                name: text(properties.device_name_as_c_str()),
                driver: driver.join(" ").trim().to_owned(),
                device_type: properties.device_type,
                vendor_id: properties.vendor_id,
                device_id: properties.device_id,
                api_version: properties.api_version,
                max_buffer_size: max_size.min(heap) / ALIGNMENT * ALIGNMENT,
            },
            queue_families: families.iter().map(|family| family.queue_flags).collect(),
            memory_types,
            heaps: memory.memory_heaps_as_slice().to_vec(),
            max_allocations: properties.limits.max_memory_allocation_count,
            extensions,
            tuning: known.tuning,
            binding_alignment: (properties.limits.min_uniform_buffer_offset_alignment)
                .max(properties.limits.min_storage_buffer_offset_alignment)
                .max(properties.limits.min_texel_buffer_offset_alignment)
                .max(16),
        }
    }
}

pub(super) fn offers(extensions: &[vk::ExtensionProperties], name: &CStr) -> bool {
    extensions.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

/// Graphics and compute queues can transfer whether or not they say so.
pub(super) fn can_transfer(family: vk::QueueFlags) -> bool {
    family.intersects(vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE | vk::QueueFlags::TRANSFER)
}

/// Leaves out types with any other flag: protected, lazily allocated, AMD's device-coherent.
fn memory_types(memory: &vk::PhysicalDeviceMemoryProperties) -> Vec<MemoryType> {
    use vk::MemoryPropertyFlags as Flags;
    let known =
        Flags::DEVICE_LOCAL | Flags::HOST_VISIBLE | Flags::HOST_COHERENT | Flags::HOST_CACHED;
    (0..)
        .zip(memory.memory_types_as_slice())
        .filter(|(_, t)| known.contains(t.property_flags))
        .map(|(index, t)| MemoryType {
            index,
            device_local: t.property_flags.contains(Flags::DEVICE_LOCAL),
            visible: t.property_flags.contains(Flags::HOST_VISIBLE),
            coherent: t.property_flags.contains(Flags::HOST_COHERENT),
            cached: t.property_flags.contains(Flags::HOST_CACHED),
            heap: t.heap_index,
            heap_size: memory.memory_heaps[t.heap_index as usize].size,
        })
        .collect()
}
