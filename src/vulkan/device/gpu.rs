//! The function tables, fixed facts and state of health of a device. It owns no Vulkan object.

use ash::ext::{self, debug_utils};
use ash::vk;

use super::adapter::{Adapter, can_transfer, offers};
use super::life::{Life, Live};
use super::{AdapterInfo, RawDevice, RawFeatures, functions};
use crate::error::{Outcome, Reason};
use crate::plan::{MemoryType, Tuning};
use crate::vulkan::{EngineTimelines, RawQueue};

pub(crate) struct Gpu {
    pub(crate) raw: RawDevice,
    pub(crate) info: AdapterInfo,
    pub(crate) device: ash::Device,
    pub(in crate::vulkan) instance: ash::Instance,
    pub(super) debug: Option<debug_utils::Device>,
    pub(in crate::vulkan) memory_types: Vec<MemoryType>,
    /// Every family that uses the buffers, once each.
    pub(in crate::vulkan) families: Vec<u32>,
    pub(crate) heaps: Vec<vk::MemoryHeap>,
    has_memory_budget: bool,
    tuning: Tuning,
    /// The most `VkDeviceMemory` objects that vkbuf holds. It leaves an eighth of the limit to the engine.
    pub(in crate::vulkan) max_allocations: u64,
    pub(crate) family_count: usize,
    pub(crate) has_submit2: bool,
    /// A device with the portability subset may lack events.
    has_events: bool,
    /// An offset that is a multiple of this suits every kind of descriptor.
    pub(crate) binding_alignment: u64,
    pub(crate) main_queue: RawQueue,
    pub(crate) transfer_queue: Option<RawQueue>,
    pub(crate) timelines: EngineTimelines,
    pub(super) life: Life,
}

// Its locks guard lists that no panic leaves half-changed.
impl std::panic::RefUnwindSafe for Gpu {}

impl Gpu {
    /// # Safety
    ///
    /// That of [`Device::from_raw`](crate::Device::from_raw).
    pub(crate) unsafe fn adopt(raw: RawDevice) -> Outcome<Self> {
        let handles = [
            ("instance", raw.instance == vk::Instance::null()),
            ("physical_device", raw.physical_device == vk::PhysicalDevice::null()),
            ("device", raw.device == vk::Device::null()),
            ("queue", raw.queue == vk::Queue::null()),
            (
                "transfer_queue",
                raw.transfer_queue.as_ref().is_some_and(|t| t.0 == vk::Queue::null()),
            ),
        ];
        if let Some((name, _)) = handles.iter().find(|(_, null)| *null) {
            return Err(Reason::unsupported(format!("RawDevice::{name} is null")));
        }
        needs_vulkan_1_1("the instance (RawDevice::api_version)", raw.api_version)?;
        if !raw.features.contains(RawFeatures::TIMELINE_SEMAPHORE) {
            return Err(Reason::unsupported(
                "timeline semaphores are needed: create the device with the timelineSemaphore \
                 feature (and before Vulkan 1.2, VK_KHR_timeline_semaphore), and say so with \
                 RawFeatures::TIMELINE_SEMAPHORE",
            ));
        }
        let loader = ash::StaticFn { get_instance_proc_addr: raw.get_instance_proc_addr };
        // SAFETY: the caller vouches for the handles, the loader and the version.
        let (instance, adapter) = unsafe {
            let instance = ash::Instance::load(&loader, raw.instance);
            let adapter = Adapter::query(&instance, raw.physical_device, raw.api_version);
            (instance, adapter)
        };
        needs_vulkan_1_1(&adapter.info.name, adapter.info.api_version)?;
        let families = check_families(&raw, &adapter)?;

        let version = raw.api_version.min(adapter.info.api_version);
        // SAFETY: as above.
        let (device, features) = unsafe { functions::load(&instance, &raw, version) }?;
        let queue = |(handle, family, lock)| RawQueue {
            handle,
            family,
            flags: adapter.queue_families[family as usize],
            lock,
        };
        Ok(Self {
            debug: (features.contains(RawFeatures::DEBUG_UTILS))
                .then(|| debug_utils::Device::new(&instance, &device)),
            has_submit2: features.contains(RawFeatures::SYNCHRONIZATION_2),
            has_events: !offers(&adapter.extensions, ash::khr::portability_subset::NAME),
            binding_alignment: adapter.binding_alignment,
            family_count: adapter.queue_families.len(),
            has_memory_budget: offers(&adapter.extensions, ext::memory_budget::NAME),
            max_allocations: (adapter.max_allocations - adapter.max_allocations / 8).into(),
            heaps: adapter.heaps,
            tuning: adapter.tuning,
            timelines: EngineTimelines::default(),
            main_queue: queue((raw.queue, raw.queue_family, raw.lock.clone())),
            transfer_queue: raw.transfer_queue.clone().map(queue),
            life: Life::default(),
            info: adapter.info,
            memory_types: adapter.memory_types,
            families,
            instance,
            device,
            raw,
        })
    }

    pub(crate) fn is_cpu(&self) -> bool {
        self.info.is_cpu()
    }

    /// Older layers allow no label on a transfer queue
    /// (VUID-vkCmdBeginDebugUtilsLabelEXT-commandBuffer-cmdpool).
    pub(crate) fn shows_labels(&self) -> bool {
        self.debug.is_some() && !self.main_queue.only_transfers()
    }

    /// Whether the main queue can set an event (VUID-vkCmdSetEvent-commandBuffer-cmdpool).
    pub(crate) fn gives_receipts(&self) -> bool {
        self.has_events && !self.main_queue.only_transfers()
    }

    pub(crate) fn tuning(&self) -> Tuning {
        let has_compute = self.main_queue.flags.contains(vk::QueueFlags::COMPUTE);
        Tuning { scatter_max: if has_compute { self.tuning.scatter_max } else { 0 }, ..self.tuning }
    }

    /// For each heap, the driver's budget for this process and what the process uses. The query is the
    /// physical device's, so it is enough that the extension is offered.
    pub(crate) fn heap_budgets(&self, _: Live<'_>) -> Option<[(u64, u64); vk::MAX_MEMORY_HEAPS]> {
        self.has_memory_budget.then(|| {
            let mut budgets = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
            let mut chain = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budgets);
            let physical = self.raw.physical_device;
            // SAFETY: the instance is alive, and the physical device offers the extension.
            unsafe { self.instance.get_physical_device_memory_properties2(physical, &mut chain) };
            std::array::from_fn(|heap| (budgets.heap_budget[heap], budgets.heap_usage[heap]))
        })
    }
}

pub(super) fn needs_vulkan_1_1(who: &str, version: u32) -> Outcome {
    if version >= vk::API_VERSION_1_1 {
        return Ok(());
    }
    let (major, minor) = (vk::api_version_major(version), vk::api_version_minor(version));
    Err(Reason::unsupported(format!("Vulkan 1.1 is needed, and {who} has {major}.{minor}")))
}

fn check_families(raw: &RawDevice, adapter: &Adapter) -> Outcome<Vec<u32>> {
    let transfer = raw.transfer_queue.as_ref();
    if transfer.is_some_and(|(queue, ..)| *queue == raw.queue) {
        return Err(Reason::unsupported(
            "RawDevice::transfer_queue is the main queue: leave it out, and uploaders use that",
        ));
    }
    let own = Vec::from_iter(
        transfer.map(|(_, family, _)| *family).into_iter().chain([raw.queue_family]),
    );
    let mut families = [&raw.other_queue_families[..], &own].concat();
    families.sort_unstable();
    families.dedup();
    let count = adapter.queue_families.len();
    if let Some(family) = families.iter().find(|&&family| family as usize >= count) {
        return Err(Reason::unsupported(format!(
            "there is no queue family {family}: the device has {count}"
        )));
    }
    if let Some(family) =
        own.iter().find(|&&own| !can_transfer(adapter.queue_families[own as usize]))
    {
        return Err(Reason::unsupported(format!(
            "queue family {family} supports no transfer commands"
        )));
    }
    Ok(families)
}
