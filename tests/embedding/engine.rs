//! A small engine: its own `VkDevice`, with up to two queues of each family, and its own submits.

use std::sync::Mutex;
use std::thread;

use vkbuf::ash::{self, khr, vk};
use vkbuf::*;

use crate::common::sim::load_device;
use crate::common::{Gpu, functions};
use crate::traps;

#[derive(Clone, Copy, Debug)]
pub(crate) struct EngineQueue {
    pub(crate) handle: vk::Queue,
    pub(crate) family: u32,
    pub(crate) flags: vk::QueueFlags,
}

/// Dropping it fails the test if vkbuf made a forbidden call or the layer spoke, as it does of leaks.
pub(crate) struct Engine {
    pub(crate) device: ash::Device,
    /// The first has graphics.
    pub(crate) queues: Vec<EngineQueue>,
    pub(crate) lock: QueueLock,
    pools: Mutex<Vec<vk::CommandPool>>,
    /// Supplies the instance, and collects the layer's messages for every device on it.
    pub(crate) host: Gpu,
}

/// A timeline semaphore and a value.
pub(crate) type Point = (vk::Semaphore, u64);

impl Engine {
    pub(crate) fn new() -> Self {
        let host = Gpu::plain(DeviceOptions::new());
        let (instance, physical) = (functions(&host.raw()).0, host.raw().physical_device);
        // SAFETY: the handles are alive, and the queues and features that are asked for exist.
        unsafe {
            let mut families = Vec::from_iter(
                (0..).zip(instance.get_physical_device_queue_family_properties(physical)),
            );
            let transfers =
                vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE | vk::QueueFlags::TRANSFER;
            // Video and optical-flow queues need extensions.
            families.retain(|(_, family)| {
                family.queue_flags.intersects(transfers) && family.queue_flags.as_raw() < 0x20
            });
            families
                .sort_by_key(|(_, family)| !family.queue_flags.contains(vk::QueueFlags::GRAPHICS));
            let infos = Vec::from_iter(families.iter().map(|(index, family)| {
                vk::DeviceQueueCreateInfo::default()
                    .queue_family_index(*index)
                    .queue_priorities(&[1.0; 2][..family.queue_count.min(2) as usize])
            }));
            let mut timeline =
                vk::PhysicalDeviceTimelineSemaphoreFeatures::default().timeline_semaphore(true);
            let mut addresses = vk::PhysicalDeviceBufferDeviceAddressFeatures::default()
                .buffer_device_address(true);
            // A device that offers the portability subset (MoltenVK) must have it enabled.
            let subset = khr::portability_subset::NAME;
            let offered = instance.enumerate_device_extension_properties(physical).unwrap();
            let is_offered = offered.iter().any(|one| one.extension_name_as_c_str() == Ok(subset));
            let mut extensions = Vec::from_iter(is_offered.then_some(subset.as_ptr()));
            if host.info().api_version < vk::API_VERSION_1_2 {
                let names = [khr::timeline_semaphore::NAME, khr::buffer_device_address::NAME];
                extensions.extend(names.map(|name| name.as_ptr()));
            }
            let info = vk::DeviceCreateInfo::default()
                .queue_create_infos(&infos)
                .enabled_extension_names(&extensions)
                .push_next(&mut timeline)
                .push_next(&mut addresses);
            let device = instance.create_device(physical, &info, None).unwrap().handle();
            let device = load_device(&instance, device);
            let mut queues = Vec::new();
            for (family, properties) in families {
                for index in 0..properties.queue_count.min(2) {
                    queues.push(EngineQueue {
                        handle: device.get_device_queue(family, index),
                        family,
                        flags: properties.queue_flags,
                    });
                }
            }
            Self { device, queues, lock: QueueLock::new(), pools: Mutex::default(), host }
        }
    }

    pub(crate) fn raw_on(&self, queue: EngineQueue) -> RawDevice {
        let RawDevice { instance, physical_device, api_version, .. } = self.host.raw();
        RawDevice::new(
            traps::get_instance_proc_addr,
            instance,
            physical_device,
            self.device.handle(),
            api_version,
            queue.handle,
            queue.family,
        )
        .features(RawFeatures::all() - RawFeatures::SYNCHRONIZATION_2)
        .queue_lock(self.lock.clone())
    }

    pub(crate) fn raw(&self) -> RawDevice {
        self.raw_on(self.queues[0])
    }

    /// vkbuf on the first queue. Declare it after the engine, so that it is dropped first.
    pub(crate) fn lend(&self) -> Gpu {
        adopt(self.raw())
    }

    /// Records and submits on the first queue.
    pub(crate) fn submit(&self, wait: Option<Point>, record: impl FnOnce(vk::CommandBuffer)) {
        self.submit_on(self.queues[0], wait, None, record);
    }

    pub(crate) fn submit_on(
        &self,
        queue: EngineQueue,
        wait: Option<Point>,
        signal: Option<Point>,
        record: impl FnOnce(vk::CommandBuffer),
    ) {
        let device = &self.device;
        let (waits, wait_values): (Vec<_>, Vec<_>) = wait.into_iter().unzip();
        let (signals, signal_values): (Vec<_>, Vec<_>) = signal.into_iter().unzip();
        // SAFETY: the pool is this call's alone and lives until the device is idle; the lock is held.
        unsafe {
            let pool = device
                .create_command_pool(
                    &vk::CommandPoolCreateInfo::default().queue_family_index(queue.family),
                    None,
                )
                .unwrap();
            self.pools.lock().unwrap().push(pool);
            let commands = device
                .allocate_command_buffers(
                    &vk::CommandBufferAllocateInfo::default()
                        .command_pool(pool)
                        .command_buffer_count(1),
                )
                .unwrap();
            device.begin_command_buffer(commands[0], &Default::default()).unwrap();
            record(commands[0]);
            device.end_command_buffer(commands[0]).unwrap();
            let mut values = vk::TimelineSemaphoreSubmitInfo::default()
                .wait_semaphore_values(&wait_values)
                .signal_semaphore_values(&signal_values);
            let info = vk::SubmitInfo::default()
                .command_buffers(&commands)
                .wait_semaphores(&waits)
                .wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS][..waits.len()])
                .signal_semaphores(&signals)
                .push_next(&mut values);
            self.lock
                .with(|| device.queue_submit(queue.handle, &[info], vk::Fence::null()))
                .unwrap();
        }
    }

    /// Records a copy of all of `source`, with no barrier.
    pub(crate) fn copy(
        &self,
        commands: vk::CommandBuffer,
        source: RawBuffer,
        destination: RawBuffer,
    ) {
        let region = vk::BufferCopy {
            src_offset: source.offset,
            dst_offset: destination.offset,
            size: source.size,
        };
        // SAFETY: the tests pass a recording command buffer, and buffers that the engine may use.
        unsafe {
            self.device.cmd_copy_buffer(commands, source.handle, destination.handle, &[region])
        };
    }

    /// Records a fill of the first `size` bytes, with no barrier.
    pub(crate) fn fill(&self, commands: vk::CommandBuffer, buffer: RawBuffer, size: u64, byte: u8) {
        // SAFETY: as for `copy`.
        unsafe {
            self.device.cmd_fill_buffer(
                commands,
                buffer.handle,
                buffer.offset,
                size,
                u32::from_ne_bytes([byte; 4]),
            )
        };
    }

    pub(crate) fn wait_idle(&self) {
        // SAFETY: one lock guards all the queues.
        self.lock.with(|| unsafe { self.device.device_wait_idle() }).unwrap();
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let forbidden =
            traps::take_count(self.device.handle()) + traps::take_count(self.host.raw().instance);
        self.wait_idle();
        // SAFETY: the device is idle.
        unsafe {
            self.pools
                .lock()
                .unwrap()
                .drain(..)
                .for_each(|pool| self.device.destroy_command_pool(pool, None));
            self.device.destroy_device(None);
        }
        assert!(
            forbidden == 0 || thread::panicking(),
            "{forbidden} forbidden calls on lent handles"
        );
    }
}

pub(crate) fn try_adopt(raw: RawDevice) -> Result<Device> {
    // SAFETY: the tests drop the result before the engine, and lie only where vkbuf checks.
    unsafe { Device::from_raw(raw, DeviceOptions::new()) }
}

pub(crate) fn adopt(raw: RawDevice) -> Gpu {
    Gpu::adopt(try_adopt(raw).unwrap(), None)
}

/// What `shaders/squares.wgsl` leaves in a fresh buffer of `len` words when it writes the first `written`.
pub(crate) fn squares(written: u32, len: u32) -> Vec<u8> {
    (0..len).flat_map(|i| if i < written { i * i + 1 } else { 0 }.to_ne_bytes()).collect()
}
