//! Buffers in plain Vulkan, each with memory of its own. They live until the process ends.

use std::ptr::NonNull;

use anyhow::{Context, Result};
use ash::vk::{self, MemoryPropertyFlags as Memory};

pub(crate) const COHERENT: Memory =
    Memory::from_raw(Memory::HOST_VISIBLE.as_raw() | Memory::HOST_COHERENT.as_raw());
/// The wishes for the host's memory, cached if possible.
pub(crate) const HOST: [Memory; 2] =
    [Memory::from_raw(COHERENT.as_raw() | Memory::HOST_CACHED.as_raw()), COHERENT];
/// The device's own memory, mapped through the BAR or unified with the host's.
pub(crate) const MAPPED: Memory =
    Memory::from_raw(COHERENT.as_raw() | Memory::DEVICE_LOCAL.as_raw());

pub(crate) struct Heaps {
    pub(crate) allocated_bytes: u64,
    device: ash::Device,
    memory: vk::PhysicalDeviceMemoryProperties,
}

pub(crate) struct Block {
    pub(crate) buffer: vk::Buffer,
    /// `Some` for coherent, host-visible memory.
    pub(crate) mapping: Option<Mapping>,
}

#[derive(Clone, Copy)]
pub(crate) struct Mapping(NonNull<u8>);

// SAFETY: the pointer is reached only through `bytes`, whose callers keep their ranges apart.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// # Safety
    ///
    /// The range lies in the block, and neither the device nor another slice uses it meanwhile.
    #[inline]
    pub(crate) unsafe fn bytes<'a>(self, offset: u64, len: usize) -> &'a mut [u8] {
        // SAFETY: the caller's contract, and the memory is never unmapped.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_ptr().add(offset as usize), len) }
    }
}

impl Block {
    /// The whole buffer, as a storage binding.
    pub(crate) fn descriptor(&self) -> vk::DescriptorBufferInfo {
        vk::DescriptorBufferInfo { buffer: self.buffer, offset: 0, range: vk::WHOLE_SIZE }
    }
}

impl Heaps {
    /// # Safety
    ///
    /// The handles belong together, and are never destroyed.
    pub(crate) unsafe fn new(
        instance: &ash::Instance,
        physical: vk::PhysicalDevice,
        device: &ash::Device,
    ) -> Self {
        // SAFETY: the caller's contract.
        let memory = unsafe { instance.get_physical_device_memory_properties(physical) };
        Self { allocated_bytes: 0, device: device.clone(), memory }
    }

    /// Takes the first of `wishes` that a memory type meets, in a heap with room to spare.
    pub(crate) fn allocate(&mut self, size: u64, wishes: &[Memory]) -> Result<Block> {
        use vk::BufferUsageFlags as Usage;
        let usage = Usage::TRANSFER_SRC | Usage::TRANSFER_DST | Usage::STORAGE_BUFFER;
        let device = &self.device;
        // SAFETY: the size is not 0, and the memory is of a type and size that the buffer asks for.
        unsafe {
            let info = vk::BufferCreateInfo::default().size(size).usage(usage);
            let buffer = device.create_buffer(&info, None)?;
            let needs = device.get_buffer_memory_requirements(buffer);
            let meeting = |&wish: &Memory| {
                (0..).zip(self.memory.memory_types_as_slice()).find(|&(index, kind)| {
                    needs.memory_type_bits >> index & 1 == 1
                        && kind.property_flags.contains(wish)
                        && self.memory.memory_heaps[kind.heap_index as usize].size >= 2 * size
                })
            };
            let (index, kind) = wishes.iter().find_map(meeting).context("no memory type fits")?;
            let info = vk::MemoryAllocateInfo::default().memory_type_index(index);
            let memory = device.allocate_memory(&info.allocation_size(needs.size), None)?;
            device.bind_buffer_memory(buffer, memory, 0)?;
            self.allocated_bytes += needs.size;
            let mut mapping = None;
            if kind.property_flags.contains(Memory::HOST_COHERENT) {
                let pointer = device.map_memory(memory, 0, size, vk::MemoryMapFlags::empty())?;
                mapping = NonNull::new(pointer.cast()).map(Mapping);
            }
            Ok(Block { buffer, mapping })
        }
    }
}
