//! Passes memory from one device to another, with `VK_KHR_external_memory_fd`. Two processes would do
//! the same, and send an [`Export`] over a Unix socket.

use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};

use ash::khr::external_memory_fd;
use ash::vk::{self, ExternalMemoryFeatureFlags as Features};
use vkbuf::{Buffer, Device, ImportOptions};

use crate::engine::{Engine, ExternalBuffer, USAGE};
use crate::{Result, descriptor, random_bytes, verify};

/// Such a descriptor serves only devices whose `deviceUUID` and `driverUUID` are the exporter's.
const KIND: vk::ExternalMemoryHandleTypeFlags = vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD;
const SIZE: usize = 1 << 20;

/// What the importer needs. Vulkan requires the exporter's size and type, and has no query for them.
struct Export {
    descriptor: OwnedFd,
    size: u64,
    memory_type: u32,
}

pub(crate) fn run(adapter: &Device) -> Result<String> {
    let open = || Engine::new(adapter, &[external_memory_fd::NAME]);
    let (producer, consumer) = (open()?, open()?);
    let family = adapter.raw().queue_family;
    let bytes = random_bytes(3, SIZE);

    let (exported, export) = export(&producer)?;
    let sent = adopt(&producer, exported)?;
    producer.buffers.queue().write_buffer(&sent, 0, &bytes)?;
    hand_over(&producer, sent.raw().handle, family, vk::QUEUE_FAMILY_EXTERNAL)?;

    let imported = import(&consumer, export)?;
    hand_over(&consumer, imported.handle, vk::QUEUE_FAMILY_EXTERNAL, family)?;
    let received = adopt(&consumer, imported)?;
    let found = consumer.buffers.queue().read_buffer(&received, ..)?.wait()?;
    verify("what the second device read", &found, &bytes)?;
    Ok(format!("{SIZE} bytes match, written by one device and read by another"))
}

fn export(engine: &Engine) -> Result<(ExternalBuffer, Export)> {
    let mut buffer = engine.external_buffer(SIZE, KIND, Features::EXPORTABLE)?;
    let vk::MemoryRequirements { size, memory_type_bits, .. } = buffer.needs;
    let memory_type =
        engine.memory_type(memory_type_bits, vk::MemoryPropertyFlags::DEVICE_LOCAL)?;
    // Some drivers require a dedicated allocation, and all allow one.
    let mut dedicated = vk::MemoryDedicatedAllocateInfo::default().buffer(buffer.handle);
    let mut exportable = vk::ExportMemoryAllocateInfo::default().handle_types(KIND);
    let info = vk::MemoryAllocateInfo::default()
        .allocation_size(size)
        .memory_type_index(memory_type)
        .push_next(&mut dedicated)
        .push_next(&mut exportable);
    let functions = external_memory_fd::Device::new(&engine.instance, &engine.device);
    // SAFETY: the memory meets the buffer's needs and is exportable, and the new descriptor is ours.
    let descriptor = unsafe {
        buffer.bind(&info)?;
        let info = vk::MemoryGetFdInfoKHR::default().memory(buffer.memory).handle_type(KIND);
        OwnedFd::from_raw_fd(functions.get_memory_fd(&info)?)
    };
    Ok((buffer, Export { descriptor, size, memory_type }))
}

fn import(engine: &Engine, export: Export) -> Result<ExternalBuffer> {
    // Dedicated memory must be imported as such, for a buffer that was created just as the exporter's.
    let mut buffer = engine.external_buffer(SIZE, KIND, Features::IMPORTABLE)?;
    let mut dedicated = vk::MemoryDedicatedAllocateInfo::default().buffer(buffer.handle);
    let mut import =
        vk::ImportMemoryFdInfoKHR::default().handle_type(KIND).fd(export.descriptor.as_raw_fd());
    let info = vk::MemoryAllocateInfo::default()
        .allocation_size(export.size)
        .memory_type_index(export.memory_type)
        .push_next(&mut dedicated)
        .push_next(&mut import);
    // SAFETY: the descriptor is from the same adapter, and the size and type are those of its memory.
    let bound = unsafe { buffer.bind(&info) };
    if buffer.memory != vk::DeviceMemory::null() {
        // Once it is imported, the driver closes it.
        let _ = export.descriptor.into_raw_fd();
    }
    bound.map(|()| buffer)
}

fn adopt(engine: &Engine, buffer: ExternalBuffer) -> vkbuf::Result<Buffer> {
    let options = ImportOptions::new(buffer.handle, 0, USAGE).owner(buffer);
    // SAFETY: the buffer is bound, its owner keeps it so, and this device's queue family has it.
    unsafe { engine.buffers.import_buffer(&descriptor("passed", SIZE), options) }
}

/// Releases or acquires a buffer after all earlier work, and waits. To keep the host out of it, the two
/// devices would share a semaphore too.
fn hand_over(engine: &Engine, buffer: vk::Buffer, from: u32, to: u32) -> vkbuf::Result<()> {
    let barrier = vk::BufferMemoryBarrier::default()
        .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
        .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE)
        .src_queue_family_index(from)
        .dst_queue_family_index(to)
        .buffer(buffer)
        .size(vk::WHOLE_SIZE);
    let (all, flags) = (vk::PipelineStageFlags::ALL_COMMANDS, vk::DependencyFlags::empty());
    let mut encoder = engine.buffers.create_command_encoder(Some("hand over"));
    // SAFETY: the barrier is the only command, and the buffer outlives the wait.
    unsafe {
        encoder.record_raw(&[], |recorder| {
            let commands = recorder.command_buffer();
            engine.device.cmd_pipeline_barrier(commands, all, all, flags, &[], &[barrier], &[]);
        })
    }?;
    engine.buffers.queue().submit([encoder.finish()?])?.wait()
}
