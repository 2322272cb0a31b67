//! The kinds of hardware that the simulated device can pose as.

use ash::vk::{self, MemoryPropertyFlags as Flags};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

const LOCAL: Flags = Flags::DEVICE_LOCAL;
const UNCACHED: Flags = both(Flags::HOST_VISIBLE, Flags::HOST_COHERENT);
const CACHED: Flags = both(UNCACHED, Flags::HOST_CACHED);
const NON_COHERENT: Flags = both(Flags::HOST_VISIBLE, Flags::HOST_CACHED);
const BAR: Flags = both(LOCAL, UNCACHED);

const fn both(a: Flags, b: Flags) -> Flags {
    Flags::from_raw(a.as_raw() | b.as_raw())
}

/// What the simulated device reports, and then holds its user to.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub name: &'static str,
    pub device_type: vk::PhysicalDeviceType,
    /// Each heap's size in bytes. An allocation that doesn't fit fails.
    pub heaps: &'static [u64],
    /// Each memory type's flags and heap.
    pub types: &'static [(Flags, usize)],
    pub compute: bool,
    /// Whether there is a second family, with one queue that can only transfer.
    pub transfer_queue: bool,
    /// Whether every limit is the worst that Vulkan allows.
    pub lowest_limits: bool,
    /// On NVIDIA's, long fills must start at a multiple of 16.
    pub driver: vk::DriverId,
    /// Whether it has only Vulkan 1.1, and so the later functions only under their extensions' names.
    pub vulkan_1_1: bool,
    /// Whether it has the functions of `VK_EXT_debug_utils`.
    pub labels: bool,
    /// Each heap's budget, on a driver with `VK_EXT_memory_budget`. It does not enforce them.
    pub budgets: Option<&'static [u64]>,
    pub max_allocations: Option<u32>,
}

impl Profile {
    pub const UNIFIED: Self = Self {
        name: "unified",
        device_type: vk::PhysicalDeviceType::INTEGRATED_GPU,
        heaps: &[8 * GIB],
        types: &[(LOCAL, 0), (BAR, 0), (both(LOCAL, CACHED), 0)],
        ..Self::NO_BAR
    };
    pub const NO_BAR: Self = Self {
        name: "no-bar",
        device_type: vk::PhysicalDeviceType::DISCRETE_GPU,
        heaps: &[8 * GIB, 8 * GIB],
        types: &[(Flags::empty(), 1), (LOCAL, 0), (UNCACHED, 1), (CACHED, 1)],
        compute: true,
        transfer_queue: false,
        lowest_limits: false,
        driver: vk::DriverId::from_raw(0),
        vulkan_1_1: false,
        labels: true,
        budgets: None,
        max_allocations: None,
    };
    pub const SMALL_BAR: Self = Self {
        name: "small-bar",
        heaps: &[8 * GIB, 8 * GIB, 256 * MIB],
        types: &[(LOCAL, 0), (UNCACHED, 1), (BAR, 2), (CACHED, 1)],
        driver: vk::DriverId::MESA_RADV,
        ..Self::NO_BAR
    };
    pub const FULL_BAR: Self = Self {
        name: "full-bar",
        types: &[(LOCAL, 0), (UNCACHED, 1), (CACHED, 1), (BAR, 0)],
        driver: vk::DriverId::NVIDIA_PROPRIETARY,
        ..Self::NO_BAR
    };
    pub const NON_COHERENT: Self = Self {
        name: "non-coherent",
        types: &[(LOCAL, 0), (BAR, 0), (both(LOCAL, NON_COHERENT), 0)],
        ..Self::UNIFIED
    };
    pub const UNCACHED: Self =
        Self { name: "uncached", types: &[(LOCAL, 0), (UNCACHED, 1)], ..Self::NO_BAR };
    pub const NO_COMPUTE: Self = Self { name: "no-compute", compute: false, ..Self::NO_BAR };
    pub const LOWEST_LIMITS: Self = Self {
        name: "lowest-limits",
        types: &[(LOCAL, 0), (UNCACHED, 1), (NON_COHERENT, 1)],
        lowest_limits: true,
        ..Self::NO_BAR
    };
    pub const APU: Self = Self {
        name: "apu",
        heaps: &[64 * MIB, 8 * GIB],
        types: &[(LOCAL, 0), (UNCACHED, 1), (BAR, 0), (CACHED, 1)],
        budgets: Some(&[60 * MIB, 8 * GIB]),
        ..Self::UNIFIED
    };
    pub const FEW_ALLOCATIONS: Self =
        Self { name: "few-allocations", max_allocations: Some(96), ..Self::SMALL_BAR };
    pub const TRANSFER_QUEUE: Self =
        Self { name: "transfer-queue", transfer_queue: true, ..Self::FULL_BAR };
    pub const VULKAN_1_1: Self = Self {
        name: "vulkan-1.1",
        driver: vk::DriverId::MESA_TURNIP,
        vulkan_1_1: true,
        ..Self::UNIFIED
    };

    pub const ALL: [Self; 12] = [
        Self::UNIFIED,
        Self::NO_BAR,
        Self::SMALL_BAR,
        Self::FULL_BAR,
        Self::NON_COHERENT,
        Self::UNCACHED,
        Self::NO_COMPUTE,
        Self::LOWEST_LIMITS,
        Self::APU,
        Self::FEW_ALLOCATIONS,
        Self::TRANSFER_QUEUE,
        Self::VULKAN_1_1,
    ];

    /// The profile that `VKBUF_TEST_PROFILE` names. Unset or `plain` means no simulation.
    pub fn from_env() -> Option<Self> {
        let name = std::env::var_os("VKBUF_TEST_PROFILE").filter(|name| name != "plain")?;
        let found = Self::ALL.into_iter().find(|profile| name == profile.name);
        let names = Self::ALL.map(|profile| profile.name).join(", ");
        assert!(found.is_some(), "VKBUF_TEST_PROFILE is {name:?}; use plain, {names}");
        found
    }

    pub fn is_nvidia(&self) -> bool {
        self.driver == vk::DriverId::NVIDIA_PROPRIETARY
    }

    /// The most bytes in one allocation or buffer.
    pub fn max_allocation(&self) -> u64 {
        if self.lowest_limits { GIB } else { 4 * GIB }
    }

    /// Turns the real driver's properties into this profile's.
    pub(super) fn disguise(&self, properties: &mut vk::PhysicalDeviceProperties) {
        properties.device_type = self.device_type;
        properties.vendor_id = if self.is_nvidia() { 0x10de } else { 0 };
        let limits = &mut properties.limits;
        limits.non_coherent_atom_size = 64;
        if self.lowest_limits {
            properties.api_version = vk::API_VERSION_1_2;
            limits.non_coherent_atom_size = 256;
            limits.min_storage_buffer_offset_alignment = 256;
            limits.min_uniform_buffer_offset_alignment = 256;
            limits.max_memory_allocation_count = 4096;
            limits.max_storage_buffer_range = 1 << 27;
            limits.max_compute_work_group_count = [65_535; 3];
            limits.max_compute_work_group_invocations = 128;
            limits.max_compute_work_group_size = [128, 128, 64];
        }
        if self.vulkan_1_1 {
            properties.api_version = vk::API_VERSION_1_1;
        }
        if let Some(count) = self.max_allocations {
            limits.max_memory_allocation_count = count;
        }
    }

    pub(super) fn memory_properties(&self) -> vk::PhysicalDeviceMemoryProperties {
        let mut properties = vk::PhysicalDeviceMemoryProperties {
            memory_type_count: self.types.len() as u32,
            memory_heap_count: self.heaps.len() as u32,
            ..Default::default()
        };
        for (heap, &size) in properties.memory_heaps.iter_mut().zip(self.heaps) {
            heap.size = size;
        }
        for (slot, &(flags, heap)) in properties.memory_types.iter_mut().zip(self.types) {
            slot.property_flags = flags;
            slot.heap_index = heap as u32;
            if flags.contains(LOCAL) {
                properties.memory_heaps[heap].flags = vk::MemoryHeapFlags::DEVICE_LOCAL;
            }
        }
        properties
    }
}
