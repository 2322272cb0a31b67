//! Plain Vulkan with no library: a device, a ring of command buffers and one timeline semaphore.
//! They live until the process ends, so nothing here is ever destroyed.

use anyhow::{Context, Result, ensure};
use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

use crate::adapter::Adapter;
use crate::memory::Heaps;

/// More than any round submits without waiting.
const COMMAND_BUFFERS: u64 = 32;

pub(crate) struct Bare {
    pub(crate) device: ash::Device,
    pub(crate) is_cpu: bool,
    /// The timeline value of the last submit, and the highest that was seen to have finished.
    pub(crate) submitted: u64,
    pub(crate) finished: u64,
    pub(crate) heaps: Heaps,
    queue: vk::Queue,
    timeline: vk::Semaphore,
    ring: Vec<vk::CommandBuffer>,
    recording: Option<vk::CommandBuffer>,
}

impl Bare {
    pub(crate) fn new(adapter: &Adapter) -> Result<Self> {
        // SAFETY: each handle comes from the call before it, each info outlives its call, the loader
        // is leaked, and vkbuf has opened this adapter, so it has Vulkan 1.2 and timeline semaphores.
        unsafe {
            let entry = Box::leak(Box::new(ash::Entry::load()?));
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
            let info = vk::InstanceCreateInfo::default().application_info(&application);
            let instance = entry.create_instance(&info, None)?;
            let all = instance.enumerate_physical_devices()?;
            let physical = *all.get(adapter.index).context("the adapter has gone")?;
            let properties = instance.get_physical_device_properties(physical);
            let name = properties.device_name_as_c_str()?.to_string_lossy();
            ensure!(name == adapter.name, "found {name} in place of {}", adapter.name);
            let family = instance
                .get_physical_device_queue_family_properties(physical)
                .iter()
                .position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE))
                .context("the adapter has no compute queue")? as u32;

            let queue = vk::DeviceQueueCreateInfo::default().queue_family_index(family);
            let queues = [queue.queue_priorities(&[1.0])];
            let mut feature =
                vk::PhysicalDeviceTimelineSemaphoreFeatures::default().timeline_semaphore(true);
            let info =
                vk::DeviceCreateInfo::default().queue_create_infos(&queues).push_next(&mut feature);
            let device = instance.create_device(physical, &info, None)?;

            let mut kind =
                vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
            let semaphore = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
            let pool = vk::CommandPoolCreateInfo::default()
                .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
                .queue_family_index(family);
            let ring = vk::CommandBufferAllocateInfo::default()
                .command_pool(device.create_command_pool(&pool, None)?)
                .command_buffer_count(COMMAND_BUFFERS as u32);
            Ok(Self {
                is_cpu: properties.device_type == vk::PhysicalDeviceType::CPU,
                submitted: 0,
                finished: 0,
                heaps: Heaps::new(&instance, physical, &device),
                queue: device.get_device_queue(family, 0),
                timeline: device.create_semaphore(&semaphore, None)?,
                ring: device.allocate_command_buffers(&ring)?,
                recording: None,
                device,
            })
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.recording.is_none() && self.finished == self.submitted
    }

    /// The open command buffer, after a barrier against everything before.
    pub(crate) fn commands(&mut self) -> Result<vk::CommandBuffer> {
        let commands = match self.recording {
            Some(commands) => commands,
            None => {
                self.wait((self.submitted + 1).saturating_sub(COMMAND_BUFFERS))?;
                // An idle device starts the ring again, so that the driver's memory stays warm.
                let turn = if self.finished == self.submitted { 0 } else { 1 };
                self.ring.rotate_left(turn);
                let flags = vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT;
                let info = vk::CommandBufferBeginInfo::default().flags(flags);
                // SAFETY: its last submit has finished: the device is idle, or it is a ring's
                // length ago.
                unsafe { self.device.begin_command_buffer(self.ring[0], &info) }?;
                *self.recording.insert(self.ring[0])
            }
        };
        self.barrier(commands, Stage::TRANSFER, Access::TRANSFER_READ | Access::TRANSFER_WRITE);
        Ok(commands)
    }

    fn barrier(&self, commands: vk::CommandBuffer, stage: Stage, access: Access) {
        let barrier = vk::MemoryBarrier::default().src_access_mask(Access::TRANSFER_WRITE);
        let (barriers, flags) = ([barrier.dst_access_mask(access)], vk::DependencyFlags::empty());
        // SAFETY: the command buffer is recording, and the accesses suit the stages.
        unsafe {
            self.device.cmd_pipeline_barrier(
                commands,
                Stage::TRANSFER,
                stage,
                flags,
                &barriers,
                &[],
                &[],
            );
        }
    }

    /// Calls `vkQueueSubmit` even with nothing recorded.
    pub(crate) fn submit(&mut self) -> Result<()> {
        let commands = self.recording.take();
        if let Some(commands) = commands {
            self.barrier(commands, Stage::HOST, Access::HOST_READ | Access::HOST_WRITE);
            // SAFETY: it is recording.
            unsafe { self.device.end_command_buffer(commands) }?;
        }
        self.submitted += 1;
        let (semaphores, values) = ([self.timeline], [self.submitted]);
        let mut values =
            vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
        let submit = vk::SubmitInfo::default()
            .command_buffers(commands.as_slice())
            .signal_semaphores(&semaphores)
            .push_next(&mut values);
        // SAFETY: only this thread uses the queue, and the value is above every earlier one.
        Ok(unsafe { self.device.queue_submit(self.queue, &[submit], vk::Fence::null()) }?)
    }

    /// Spins on a GPU. On a CPU that would take a core from the driver.
    pub(crate) fn wait(&mut self, value: u64) -> Result<()> {
        let (semaphores, values) = ([self.timeline], [value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        while self.finished < value {
            // SAFETY: the semaphore is this device's timeline.
            unsafe {
                if self.is_cpu {
                    self.device.wait_semaphores(&info, u64::MAX)?;
                }
                self.finished = self.device.get_semaphore_counter_value(self.timeline)?;
            }
        }
        Ok(())
    }
}
