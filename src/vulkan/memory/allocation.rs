//! One `VkDeviceMemory`, from gpu-allocator.
//!
//! Each has an allocator to itself. A shared one would need a lock, which a frame could then find held
//! for the milliseconds that another thread's `vkAllocateMemory` takes.

use std::mem::ManuallyDrop;

use ash::vk;
use gpu_allocator::vulkan::{
    Allocation, AllocationCreateDesc, AllocationScheme, Allocator, AllocatorCreateDesc,
};
use gpu_allocator::{AllocationError, MemoryLocation};

use super::{HostBlock, map_check};
use crate::error::{Outcome, Reason};
use crate::plan::{ALIGNMENT, MemoryType};
use crate::vulkan::{Live, RawFeatures, failed};

/// Dropping it leaks the memory, and makes no Vulkan call.
pub(super) struct DriverMemory {
    allocator: ManuallyDrop<Box<Allocator>>,
    allocation: Allocation,
    pub(super) memory_type: MemoryType,
}

impl DriverMemory {
    /// `size` is not 0, and within the driver's limit.
    pub(super) fn allocate(size: u64, memory_type: MemoryType, live: Live<'_>) -> Outcome<Self> {
        let gpu = live.gpu();
        let mut allocator = Allocator::new(&AllocatorCreateDesc {
            instance: gpu.instance.clone(),
            device: map_check::checked(&gpu.device),
            physical_device: gpu.raw.physical_device,
            debug_settings: Default::default(),
            buffer_device_address: gpu.raw.features.contains(RawFeatures::BUFFER_DEVICE_ADDRESS),
            allocation_sizes: Default::default(),
        })
        .map_err(|error| allocation_failed(&error))?;
        let memory_type_bits = 1 << memory_type.index;
        let request = AllocationCreateDesc {
            name: "vkbuf",
            requirements: vk::MemoryRequirements { size, alignment: ALIGNMENT, memory_type_bits },
            location: MemoryLocation::Unknown,
            linear: true,
            // With a null buffer this gives exactly `size`, and any number of buffers can be bound to it.
            allocation_scheme: AllocationScheme::DedicatedBuffer(vk::Buffer::null()),
        };
        let allocation = map_check::with_driver(&gpu.device, || allocator.allocate(&request))
            .map_err(|error| allocation_failed(&error))?;
        Ok(Self { allocator: ManuallyDrop::new(Box::new(allocator)), allocation, memory_type })
    }

    pub(super) fn size(&self) -> u64 {
        self.allocation.size()
    }

    pub(super) fn handle(&self) -> vk::DeviceMemory {
        // SAFETY: the allocation is all of the memory, and only `free` frees it.
        unsafe { self.allocation.memory() }
    }

    /// Where the host finds the bytes, if it can.
    pub(super) fn host_block(&self) -> Option<HostBlock> {
        let (pointer, memory) = (self.allocation.mapped_ptr()?.cast(), self.handle());
        let MemoryType { coherent, cached, .. } = self.memory_type;
        Some(HostBlock { pointer, memory, coherent, cached })
    }

    /// # Safety
    ///
    /// The `VkDevice` is alive, and neither the GPU nor the host uses the memory.
    pub(super) unsafe fn free(self) {
        // It fails only for an allocation that is not this allocator's.
        let _ = ManuallyDrop::into_inner(self.allocator).free(self.allocation);
    }
}

/// gpu-allocator keeps the driver's result only as text.
fn allocation_failed(error: &AllocationError) -> Reason {
    use vk::Result as R;
    let find = |text: &str, otherwise| {
        let known = [
            R::ERROR_OUT_OF_HOST_MEMORY,
            R::ERROR_OUT_OF_DEVICE_MEMORY,
            R::ERROR_TOO_MANY_OBJECTS,
            R::ERROR_DEVICE_LOST,
        ];
        let named =
            |result: &R| text.ends_with(&format!("{result:?}")) || text == result.to_string();
        known.into_iter().find(named).unwrap_or(otherwise)
    };
    match error {
        AllocationError::OutOfMemory | AllocationError::NoCompatibleMemoryTypeFound => {
            failed("vkAllocateMemory")(R::ERROR_OUT_OF_DEVICE_MEMORY)
        }
        AllocationError::FailedToMap(text) => {
            failed("vkMapMemory")(find(text, R::ERROR_MEMORY_MAP_FAILED))
        }
        other => failed("vkAllocateMemory")(find(&other.to_string(), R::ERROR_UNKNOWN)),
    }
}
