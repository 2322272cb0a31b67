//! Imports part of a buffer from the engine's own gpu-allocator. One from VMA goes the same way.

use std::sync::{Arc, Mutex};

use ash::vk;
use gpu_allocator::MemoryLocation;
use gpu_allocator::vulkan::{
    Allocation, AllocationCreateDesc, AllocationScheme, Allocator, AllocatorCreateDesc,
};
use vkbuf::{Device, ImportOptions};

use crate::engine::{Engine, USAGE};
use crate::{Result, descriptor, random_bytes, verify};

const SIZE: usize = 64 << 10;
/// Where the imported range starts, which must be a multiple of 256.
const OFFSET: usize = 1024;

/// The import's owner. vkbuf drops it after its last use of the range.
struct Allocated {
    device: ash::Device,
    allocator: Arc<Mutex<Allocator>>,
    handle: vk::Buffer,
    allocation: Allocation,
}

impl Drop for Allocated {
    fn drop(&mut self) {
        // SAFETY: the GPU has finished with it.
        unsafe { self.device.destroy_buffer(self.handle, None) };
        let allocation = std::mem::take(&mut self.allocation);
        self.allocator.lock().unwrap().free(allocation).expect("it is this allocator's");
    }
}

pub(crate) fn run(adapter: &Device) -> Result<String> {
    let engine = Engine::new(adapter, &[])?;
    let allocator = Arc::new(Mutex::new(Allocator::new(&AllocatorCreateDesc {
        instance: engine.instance.clone(),
        device: engine.device.clone(),
        physical_device: engine.physical_device,
        debug_settings: Default::default(),
        buffer_device_address: false,
        allocation_sizes: Default::default(),
    })?));
    let mut bytes = random_bytes(1, OFFSET + SIZE);
    let owner = allocate(&engine.device, &allocator, &bytes)?;

    let options = ImportOptions::new(owner.handle, OFFSET as u64, USAGE).owner(owner);
    // SAFETY: the buffer is bound and holds the range, and the owner keeps it so.
    let buffer = unsafe { engine.buffers.import_buffer(&descriptor("mesh", SIZE), options) }?;

    // It keeps the engine's bytes, and takes writes as any other buffer does.
    let queue = engine.buffers.queue();
    queue.write_buffer(&buffer, 8, b"vkbuf's!")?;
    bytes[OFFSET + 8..][..8].copy_from_slice(b"vkbuf's!");
    verify("the import", &queue.read_buffer(&buffer, ..)?.wait()?, &bytes[OFFSET..])?;

    drop(buffer);
    queue.flush()?.wait()?;
    engine.buffers.poll()?;
    if allocator.lock().unwrap().generate_report().total_allocated_bytes > 0 {
        return Err("the memory has not gone back to the engine's allocator".into());
    }
    Ok(format!("{SIZE} bytes match, and have gone back to the allocator"))
}

/// A buffer that holds `bytes`, as the engine would make it without vkbuf.
fn allocate(
    device: &ash::Device,
    allocator: &Arc<Mutex<Allocator>>,
    bytes: &[u8],
) -> Result<Allocated> {
    let info = vk::BufferCreateInfo::default().size(bytes.len() as u64).usage(USAGE);
    // SAFETY: the memory is allocated for this buffer's requirements.
    unsafe {
        let handle = device.create_buffer(&info, None)?;
        let mut allocation = allocator.lock().unwrap().allocate(&AllocationCreateDesc {
            name: "mesh",
            requirements: device.get_buffer_memory_requirements(handle),
            location: MemoryLocation::CpuToGpu,
            linear: true,
            allocation_scheme: AllocationScheme::GpuAllocatorManaged,
        })?;
        device.bind_buffer_memory(handle, allocation.memory(), allocation.offset())?;
        let mapped = allocation.mapped_slice_mut().ok_or("the memory is not mapped")?;
        mapped[..bytes.len()].copy_from_slice(bytes);
        Ok(Allocated { device: device.clone(), allocator: allocator.clone(), handle, allocation })
    }
}
