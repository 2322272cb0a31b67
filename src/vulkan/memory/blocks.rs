//! Blocks, each a `VkBuffer` bound to memory from gpu-allocator, and the regions cut from them.

use std::sync::Arc;

use ash::vk;
use gpu_allocator::vulkan::{
    Allocation, AllocationCreateDesc, AllocationScheme, Allocator, AllocatorCreateDesc,
};
use gpu_allocator::{AllocationError, AllocationSizes, MemoryLocation};
use slab::Slab;

use super::host::HostBlock;
use super::map_check;
use crate::error::{Outcome, Reason};
use crate::plan::{
    ALIGNMENT, Extent, Home, SLAB_SIZE, Slabs, block_of, choose_memory_types, offset_of,
};
use crate::vulkan::{Gpu, RawFeatures, failed};

/// Every block allows every WebGPU usage, so that any buffers can share one.
const USAGE: vk::BufferUsageFlags = {
    use vk::BufferUsageFlags as Usage;
    Usage::from_raw(
        Usage::TRANSFER_SRC.as_raw()
            | Usage::TRANSFER_DST.as_raw()
            | Usage::UNIFORM_BUFFER.as_raw()
            | Usage::STORAGE_BUFFER.as_raw()
            | Usage::INDEX_BUFFER.as_raw()
            | Usage::VERTEX_BUFFER.as_raw()
            | Usage::INDIRECT_BUFFER.as_raw(),
    )
};

/// Memory for one buffer, padded to [`ALIGNMENT`]. It is plain data, and its holder frees it once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub(crate) extent: Extent,
    pub(crate) handle: vk::Buffer,
    /// The device address of the block's first byte.
    base_address: Option<vk::DeviceAddress>,
    host: Option<HostBlock>,
}

impl Region {
    #[inline]
    pub(crate) fn host(&self) -> Option<&HostBlock> {
        self.host.as_ref()
    }

    /// Another extent of the same block.
    #[inline]
    pub(crate) fn at(&self, extent: Extent) -> Self {
        Self { extent, ..*self }
    }

    #[inline]
    pub(crate) fn offset(&self) -> u64 {
        offset_of(self.extent.start)
    }

    #[inline]
    pub(crate) fn device_address(&self) -> Option<vk::DeviceAddress> {
        self.base_address.map(|base| base + self.offset())
    }
}

/// What a region shares with others.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Placement<'a> {
    /// A slab, if it is small.
    Shared { label: Option<&'a str> },
    /// Only `VkDeviceMemory`. `families` has a bit for each further queue family that uses it.
    OwnBuffer { label: Option<&'a str>, extra_usage: vk::BufferUsageFlags, families: u64 },
    /// Nothing, so that freeing it gives the memory back to the system.
    Staging,
}

struct Block {
    whole: Region,
    allocation: Allocation,
    /// The slabs that it belongs to.
    slab: Option<Home>,
}

pub(super) struct Blocks {
    gpu: Arc<Gpu>,
    direct_writes: bool,
    /// Made on first need, and dropped when it is empty: it never frees its last block itself.
    allocator: Option<Allocator>,
    /// By block number.
    blocks: Slab<Block>,
    /// By [`Home`].
    slabs: [Slabs; Home::COUNT],
    pub(super) allocations: u64,
    pub(super) peak_bytes: u64,
}

impl Blocks {
    pub(super) fn new(gpu: Arc<Gpu>, direct_writes: bool) -> Self {
        let (blocks, slabs) = Default::default();
        Self { gpu, direct_writes, allocator: None, blocks, slabs, allocations: 0, peak_bytes: 0 }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.allocator.as_ref().map_or(0, Allocator::capacity)
    }

    /// The region at `extent`, which must lie in a live block.
    #[inline]
    pub(super) fn region(&self, extent: Extent) -> Region {
        Region { extent, ..self.blocks[block_of(extent.start)].whole }
    }

    /// A free slot of a slab, if one fits. It makes no Vulkan call.
    #[inline]
    pub(super) fn take_slot(&mut self, size: u64, home: Home) -> Option<Region> {
        let extent = Slabs::suits(size).then(|| self.slabs[home.index()].take(padded(size)))??;
        Some(self.region(extent))
    }

    pub(super) fn allocate(
        &mut self,
        size: u64,
        home: Home,
        placement: Placement<'_>,
    ) -> Outcome<Region> {
        if !matches!(placement, Placement::Shared { .. }) || !Slabs::suits(size) {
            return self.create_block(padded(size), home, placement, None);
        }
        loop {
            if let Some(region) = self.take_slot(size, home) {
                return Ok(region);
            }
            let label = Some("vkbuf slab");
            let slab =
                self.create_block(SLAB_SIZE, home, Placement::Shared { label }, Some(home))?;
            self.slabs[home.index()].add(block_of(slab.extent.start), padded(size));
        }
    }

    /// The GPU must have finished with the region.
    pub(super) fn free(&mut self, region: Extent) {
        let number = block_of(region.start);
        let unused = match self.blocks[number].slab {
            Some(home) => self.slabs[home.index()].give(region.start),
            None => Some(number),
        };
        if let Some(number) = unused {
            self.destroy_block(number);
        }
    }

    pub(super) fn trim(&mut self) {
        for number in self.slabs.each_mut().map(Slabs::trim).concat() {
            self.destroy_block(number);
        }
        if self.blocks.is_empty() {
            self.clear();
        }
    }

    /// Frees everything, used or not. The GPU must have finished.
    pub(super) fn clear(&mut self) {
        for number in Vec::from_iter(self.blocks.iter().map(|(number, _)| number)) {
            self.destroy_block(number);
        }
        (self.allocator, self.blocks, self.slabs) = Default::default();
    }

    fn create_block(
        &mut self,
        size: u64,
        home: Home,
        placement: Placement<'_>,
        slab: Option<Home>,
    ) -> Outcome<Region> {
        let _span = tracing::debug_span!("allocate", size, ?home).entered();
        let gpu = Arc::clone(&self.gpu);
        let (label, mut usage) = match placement {
            Placement::Shared { label } => (label, USAGE),
            Placement::OwnBuffer { label, extra_usage, .. } => (label, USAGE | extra_usage),
            Placement::Staging => (Some("vkbuf staging"), USAGE),
        };
        let has_address = gpu.raw.features.contains(RawFeatures::BUFFER_DEVICE_ADDRESS);
        if has_address {
            usage |= vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
        }
        let mut info = vk::BufferCreateInfo::default().size(size).usage(usage);
        let own = if let Placement::OwnBuffer { families, .. } = placement { families } else { 0 };
        let mut families = gpu.families.clone();
        families.extend(
            (0..64).filter(|family| own >> family & 1 == 1 && !gpu.families.contains(family)),
        );
        if families.len() > 1 {
            info = info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(&families);
        }
        // SAFETY: the size is not 0 and within the limit, and the families are distinct and exist.
        let handle =
            unsafe { gpu.device.create_buffer(&info, None) }.map_err(failed("vkCreateBuffer"))?;
        let allocation = self
            .bind_memory(handle, home, matches!(placement, Placement::Staging))
            // SAFETY: nothing else has the buffer.
            .inspect_err(|_| unsafe { gpu.device.destroy_buffer(handle, None) })?;
        if let Some(label) = label {
            gpu.name(handle, label);
        }

        let number = self.blocks.vacant_key();
        let flags = allocation.memory_properties();
        let address = vk::BufferDeviceAddressInfo::default().buffer(handle);
        let whole = Region {
            extent: Extent::of_block(number, size),
            handle,
            // SAFETY: the feature is on, and the buffer is bound and has the usage.
            base_address: has_address
                .then(|| unsafe { gpu.device.get_buffer_device_address(&address) }),
            host: allocation.mapped_ptr().map(|pointer| HostBlock {
                pointer: pointer.cast(),
                // SAFETY: the handle is used only to flush and invalidate this allocation's range.
                memory: unsafe { allocation.memory() },
                offset: allocation.offset(),
                coherent: flags.contains(vk::MemoryPropertyFlags::HOST_COHERENT),
                cached: flags.contains(vk::MemoryPropertyFlags::HOST_CACHED),
            }),
        };
        self.blocks.insert(Block { whole, allocation, slab });
        self.allocations += 1;
        self.peak_bytes = self.peak_bytes.max(self.bytes());
        Ok(whole)
    }

    fn bind_memory(
        &mut self,
        buffer: vk::Buffer,
        home: Home,
        dedicated: bool,
    ) -> Outcome<Allocation> {
        let gpu = &self.gpu;
        // SAFETY: the buffer is alive.
        let requirements = unsafe { gpu.device.get_buffer_memory_requirements(buffer) };
        let mut allowed = gpu.memory_types.clone();
        allowed.retain(|t| requirements.memory_type_bits >> t.index & 1 == 1);
        let allocator = match &mut self.allocator {
            Some(allocator) => allocator,
            empty => empty.insert(new_allocator(gpu)?),
        };
        // gpu-allocator gives up when a whole new block does not fit, so ask for the exact size next.
        let schemes =
            [AllocationScheme::GpuAllocatorManaged, AllocationScheme::DedicatedBuffer(buffer)];
        let mut error = AllocationError::NoCompatibleMemoryTypeFound;
        for memory_type in choose_memory_types(&allowed, home, self.direct_writes, false) {
            for &allocation_scheme in &schemes[usize::from(dedicated)..] {
                let requirements = requirements
                    .alignment(requirements.alignment.max(ALIGNMENT))
                    .memory_type_bits(1 << memory_type.index);
                let location = MemoryLocation::Unknown;
                let request = AllocationCreateDesc {
                    name: "vkbuf",
                    requirements,
                    location,
                    linear: true,
                    allocation_scheme,
                };
                match map_check::with_driver(&gpu.device, || allocator.allocate(&request)) {
                    // SAFETY: the allocation meets the buffer's requirements, and is ours alone.
                    Ok(allocation) => match unsafe {
                        gpu.device.bind_buffer_memory(
                            buffer,
                            allocation.memory(),
                            allocation.offset(),
                        )
                    } {
                        Ok(()) => return Ok(allocation),
                        Err(result) => {
                            let _ = allocator.free(allocation);
                            return Err(failed("vkBindBufferMemory")(result));
                        }
                    },
                    Err(next) if allocation_failed(&next).is_out_of_memory() => error = next,
                    Err(next) => return Err(allocation_failed(&next)),
                }
            }
        }
        Err(allocation_failed(&error))
    }

    fn destroy_block(&mut self, number: usize) {
        if let Some((block, allocator)) =
            self.blocks.try_remove(number).zip(self.allocator.as_mut())
        {
            // SAFETY: every caller has seen the GPU finish with the block.
            unsafe { self.gpu.device.destroy_buffer(block.whole.handle, None) };
            // It fails only for an allocation that is not this allocator's.
            let _ = allocator.free(block.allocation);
        }
    }
}

/// Vulkan has no empty buffers, so even those get a unit.
#[inline]
fn padded(size: u64) -> u64 {
    size.max(1).next_multiple_of(ALIGNMENT)
}

fn new_allocator(gpu: &Gpu) -> Outcome<Allocator> {
    Allocator::new(&AllocatorCreateDesc {
        instance: gpu.instance.clone(),
        device: map_check::checked(&gpu.device),
        physical_device: gpu.raw.physical_device,
        debug_settings: Default::default(),
        buffer_device_address: gpu.raw.features.contains(RawFeatures::BUFFER_DEVICE_ADDRESS),
        // Start small and double, so that a program with three buffers does not take 256 MiB.
        allocation_sizes: AllocationSizes::new(8 << 20, 8 << 20)
            .with_max_device_memblock_size(256 << 20)
            .with_max_host_memblock_size(64 << 20),
    })
    .map_err(|error| allocation_failed(&error))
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
