//! Imports the process's own memory, with `VK_EXT_external_memory_host`. The GPU then copies from it
//! with no staging and no memcpy.

use std::time::Instant;

use ash::ext::external_memory_host;
use ash::vk::{self, MemoryPropertyFlags as Memory};
use vkbuf::{Buffer, Device, ImportOptions};

use crate::engine::{Engine, ExternalBuffer, USAGE};
use crate::{Result, descriptor, random_bytes, verify};

const KIND: vk::ExternalMemoryHandleTypeFlags =
    vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;
const TIMED_COPIES: usize = 8;

pub(crate) fn run(adapter: &Device, size: usize) -> Result<String> {
    let engine = Engine::new(adapter, &[external_memory_host::NAME])?;
    let (device, queue) = (&engine.buffers, engine.buffers.queue());
    let importable = vk::ExternalMemoryFeatureFlags::IMPORTABLE;
    let mut external = engine.external_buffer(size, KIND, importable)?;

    // Both the pointer and the length must be multiples of the driver's alignment, usually a page.
    let alignment = pointer_alignment(&engine);
    let len = (external.needs.size as usize).next_multiple_of(alignment);
    let mut memory = random_bytes(2, len + alignment);
    let start = memory.as_ptr().align_offset(alignment);
    let expected = memory[start..][..size].to_vec();
    let pointer = memory[start..].as_mut_ptr();
    // SAFETY: the range is aligned and long enough, and the owner below keeps it for the buffer's life.
    unsafe { bind(&engine, &mut external, pointer, len) }?;

    // A tuple drops in order, so Vulkan lets go of the bytes before they are freed.
    let options = ImportOptions::new(external.handle, 0, USAGE).owner((external, memory));
    // SAFETY: the buffer is bound and holds the range, and the owner keeps it so.
    let source = unsafe { device.import_buffer(&descriptor("host memory", size), options) }?;

    let target = device.create_buffer(&descriptor("device memory", size))?;
    copy(device, &source, &target)?;
    let timer = Instant::now();
    (0..TIMED_COPIES).try_for_each(|_| copy(device, &source, &target))?;
    let rate = (TIMED_COPIES * size) as f64 / timer.elapsed().as_secs_f64() / 1e9;
    let mut found = vec![0; size];
    queue.read_buffer_into(&target, 0, &mut found)?;
    verify("the copy", &found, &expected)?;

    // The other way, a write shows through the pointer once its submit has finished.
    queue.write_buffer(&source, 0, b"vkbuf's!")?;
    queue.flush()?.wait()?;
    // SAFETY: `source` keeps the bytes alive, and vkbuf has no work on them.
    verify("the host's memory", &unsafe { pointer.cast::<[u8; 8]>().read() }, b"vkbuf's!")?;
    Ok(format!("{size} bytes match, copied to a device buffer at {rate:.1} GB/s"))
}

fn pointer_alignment(engine: &Engine) -> usize {
    let mut host = vk::PhysicalDeviceExternalMemoryHostPropertiesEXT::default();
    let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut host);
    // SAFETY: the device has the extension.
    unsafe { engine.instance.get_physical_device_properties2(engine.physical_device, &mut all) };
    host.min_imported_host_pointer_alignment as usize
}

/// Makes `len` bytes at `pointer` the buffer's memory. Such memory may not be a dedicated allocation.
///
/// # Safety
///
/// The bytes are aligned for an import, are enough for the buffer, and outlive it.
unsafe fn bind(
    engine: &Engine,
    buffer: &mut ExternalBuffer,
    pointer: *mut u8,
    len: usize,
) -> Result {
    let functions = external_memory_host::Device::new(&engine.instance, &engine.device);
    let query = functions.fp().get_memory_host_pointer_properties_ext;
    let mut allowed = vk::MemoryHostPointerPropertiesEXT::default();
    // SAFETY: the extension is enabled, and the pointer is aligned.
    unsafe { query(engine.device.handle(), KIND, pointer.cast(), &mut allowed) }.result()?;

    // The type must suit both the pointer and the buffer. A coherent one needs no flushes.
    let bits = allowed.memory_type_bits & buffer.needs.memory_type_bits;
    let cached = engine.memory_type(bits, Memory::HOST_COHERENT | Memory::HOST_CACHED);
    let memory_type = cached.or_else(|_| engine.memory_type(bits, Memory::HOST_COHERENT))?;
    let mut import = vk::ImportMemoryHostPointerInfoEXT::default()
        .handle_type(KIND)
        .host_pointer(pointer.cast());
    let info = vk::MemoryAllocateInfo::default()
        .allocation_size(len as u64)
        .memory_type_index(memory_type)
        .push_next(&mut import);
    // SAFETY: the caller's contract, and the type is one that the driver gave.
    unsafe { buffer.bind(&info) }
}

fn copy(device: &Device, source: &Buffer, target: &Buffer) -> vkbuf::Result<()> {
    let mut encoder = device.create_command_encoder(None);
    encoder.copy_buffer_to_buffer(source, 0, target, 0, None)?;
    device.queue().submit([encoder.finish()?])?.wait()
}
