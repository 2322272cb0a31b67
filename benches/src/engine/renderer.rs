//! The engine: plain ash, with two frames in flight. It waits for a frame, records the next and checks
//! what was read in the same way whichever [`Feed`] brings the data and submits.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ash::vk::{self, AccessFlags as Access, MemoryPropertyFlags, PipelineStageFlags as Stage};
use vkbuf::{Device, Pending, RawDevice, ReadBytes, Submission};

use super::data::{DISPATCHES, Data, Item, Tally};
use crate::compute::{Pipeline, barrier, compile};
use crate::memory::{Block, HOST, Heaps, Mapping};

pub(super) const IN_FLIGHT: usize = 2;

const GROUP_SIZE: u32 = 256;
/// A dispatch on a GPU has this many threads, which gives each of an H100's processors some.
const GPU_THREADS: u32 = 32 << 10;
/// A wait on a GPU spins for this long before it sleeps, as vkbuf's own does.
const SPIN: Duration = Duration::from_micros(100);
/// The distance between the words that a frame reads in the loader's pool.
pub(super) const ASSET_STRIDE: usize = 256;

/// One way to get a frame's data to the GPU.
pub(super) trait Feed {
    /// Takes the next frame's data. The frame that last had this `slot` has finished.
    fn write(&mut self, slot: usize, items: &[Item]) -> Result<Placed>;

    /// Records commands of its own before the frame's dispatches. The result is what they write, which
    /// the barrier before the first dispatch then covers too.
    ///
    /// # Safety
    ///
    /// The command buffer is recording the frame of the last `write`.
    unsafe fn record_before(&self, _: vk::CommandBuffer) -> (Stage, Access) {
        (Stage::empty(), Access::empty())
    }

    /// # Safety
    ///
    /// As for `record_before`.
    unsafe fn record_after(&self, _: vk::CommandBuffer) {}

    /// # Safety
    ///
    /// `batch` is valid, and reads the data as the last `write` placed it.
    unsafe fn submit(&mut self, batch: vk::SubmitInfo<'_>) -> Result<Submitted>;
}

/// Where a frame's items are: in the data of `set`, as the shader's `base` and `stride` say.
pub(super) struct Placed {
    pub(super) set: vk::DescriptorSet,
    pub(super) base: u32,
    pub(super) stride: u32,
}

/// A frame in flight, which has finished when the timeline semaphore has reached the value.
pub(super) struct Submitted {
    pub(super) semaphore: vk::Semaphore,
    pub(super) value: u64,
    pub(super) submission: Option<Submission>,
    pub(super) read: Option<Read>,
}

/// Where a frame's tally is, once the frame has finished.
pub(super) enum Read {
    Pending(Pending<ReadBytes>),
    Mapped(Mapping),
}

/// When the wait for a frame's slot ended, and how long the thread then worked on the frame.
#[derive(Clone, Copy)]
pub(super) struct Drawn {
    pub(super) start: Instant,
    pub(super) busy: Duration,
}

pub(super) struct Renderer {
    pub(super) device: ash::Device,
    pub(super) raw: RawDevice,
    pub(super) heaps: Heaps,
    /// How long each thread of the shader spins.
    pub(super) loops: u32,
    /// How many frames it has drawn.
    pub(super) frames: usize,
    pub(super) data: Data,
    is_cpu: bool,
    pipeline: Pipeline<4>,
    groups: u32,
    slots: Vec<Slot>,
    assets: Option<vk::DescriptorBufferInfo>,
    state: Block,
    readback: Block,
}

struct Slot {
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    frame: Option<Submitted>,
    /// How many frames came before that one.
    number: usize,
}

impl Renderer {
    /// Runs on the device and the queue of `buffers`, and keeps them until the process ends.
    ///
    /// # Safety
    ///
    /// `assets` is shared for compute shaders to read for as long as frames are drawn, and has a word at
    /// [`ASSET_STRIDE`] for each item.
    pub(super) unsafe fn new(
        buffers: &Device,
        data: Data,
        assets: Option<vk::DescriptorBufferInfo>,
    ) -> Result<Self> {
        std::mem::forget(buffers.clone());
        let (device, raw) = (buffers.ash_device().clone(), buffers.raw());
        let is_cpu = buffers.info().device_type == vk::PhysicalDeviceType::CPU;
        let items = data.items(0).len() as u32;
        let groups = if is_cpu { items } else { GPU_THREADS }.div_ceil(GROUP_SIZE);
        let state_size = 4 * u64::from(items + groups * GROUP_SIZE);
        let loader = ash::StaticFn { get_instance_proc_addr: raw.get_instance_proc_addr };
        // SAFETY: the handles are of a device that is never destroyed, and the fill is of a new buffer.
        unsafe {
            let instance = ash::Instance::load(&loader, raw.instance);
            let mut heaps = Heaps::new(&instance, raw.physical_device, &device);
            let slot = |_| {
                let info =
                    vk::CommandPoolCreateInfo::default().queue_family_index(raw.queue_family);
                let pool = device.create_command_pool(&info, None)?;
                let info = vk::CommandBufferAllocateInfo::default().command_pool(pool);
                let commands = device.allocate_command_buffers(&info.command_buffer_count(1))?[0];
                Ok(Slot { pool, commands, frame: None, number: 0 })
            };
            let mut renderer = Self {
                slots: (0..IN_FLIGHT).map(slot).collect::<Result<_>>()?,
                pipeline: Pipeline::new(&device, &compile(include_str!("frame.wgsl"))?)?,
                state: heaps.allocate(state_size, &[MemoryPropertyFlags::DEVICE_LOCAL])?,
                readback: heaps.allocate(state_size, &HOST)?,
                loops: 0,
                frames: 0,
                device,
                raw,
                heaps,
                is_cpu,
                groups,
                data,
                assets,
            };
            let state = renderer.state.buffer;
            renderer.transfer(|device, commands| {
                device.cmd_fill_buffer(commands, state, 0, state_size, 0);
            })?;
            Ok(renderer)
        }
    }

    /// A descriptor set for frames whose data lies in this range, and which may keep a tally.
    ///
    /// # Safety
    ///
    /// They are valid storage bindings.
    pub(super) unsafe fn bind(
        &self,
        data: vk::DescriptorBufferInfo,
        tally: Option<vk::DescriptorBufferInfo>,
    ) -> Result<vk::DescriptorSet> {
        let (assets, state) = (self.assets.unwrap_or(data), self.state.descriptor());
        // SAFETY: the caller's contract, and that of `new`.
        unsafe { self.pipeline.bind([data, assets, state, tally.unwrap_or(state)]) }
    }

    /// Waits for the frame two back, and then writes, records and submits one.
    pub(super) fn draw(&mut self, feed: &mut dyn Feed) -> Result<Drawn> {
        let slot = self.frames % IN_FLIGHT;
        self.wait(slot)?;
        let start = Instant::now();
        self.retire(slot)?;
        let items = self.data.items(self.frames);
        let Placed { set, base, stride } = feed.write(slot, items)?;
        let asset_stride = self.assets.map_or(0, |_| ASSET_STRIDE as u32 / 4);
        let tallied = self.data.tallied.len() as u32;
        let parameters = [base, stride, items.len() as u32, asset_stride, self.loops, tallied];
        let written = (Stage::COMPUTE_SHADER, Access::SHADER_WRITE);
        let used = (Stage::COMPUTE_SHADER, Access::SHADER_READ | Access::SHADER_WRITE);
        // SAFETY: the slot's last frame has finished, and the feed has placed the items so.
        let frame = unsafe {
            let commands = self.record(slot, |commands| {
                let fed = feed.record_before(commands);
                let mut before = (written.0 | fed.0, written.1 | fed.1);
                self.pipeline.select(commands, set, &parameters);
                // The first dispatch depends on the last of the frame before.
                for _ in 0..DISPATCHES {
                    barrier(&self.device, commands, before, used);
                    self.device.cmd_dispatch(commands, self.groups, 1, 1);
                    before = written;
                }
                feed.record_after(commands);
            })?;
            feed.submit(vk::SubmitInfo::default().command_buffers(&[commands]))
        };
        (self.slots[slot].frame, self.slots[slot].number) = (Some(frame?), self.frames);
        self.frames += 1;
        Ok(Drawn { start, busy: start.elapsed() })
    }

    /// Waits for the frames in flight, and checks every byte that any frame has read.
    pub(super) fn verify(&mut self) -> Result<()> {
        let size = 4 * self.data.items(0).len();
        let (from, to) = (self.state.buffer, self.readback.buffer);
        let regions = [vk::BufferCopy::default().size(size as u64)];
        let mapping = self.readback.mapping.context("the readback buffer is not mapped")?;
        // SAFETY: both buffers hold the checksums, and the copy has finished before they are read.
        let found = unsafe {
            self.transfer(|device, commands| device.cmd_copy_buffer(commands, from, to, &regions))?;
            mapping.bytes(0, size)
        };
        self.data.verify(self.frames, bytemuck::cast_slice(found))
    }

    /// Blocks on the slot's semaphore. It makes no call to vkbuf, so that none of vkbuf's work can hide
    /// in the wait.
    fn wait(&self, slot: usize) -> Result<()> {
        let Some(Submitted { semaphore, value, .. }) = self.slots[slot].frame else {
            return Ok(());
        };
        let (start, semaphores, values) = (Instant::now(), [semaphore], [value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: it is a timeline semaphore of this device.
        unsafe {
            while !self.is_cpu && start.elapsed() < SPIN {
                if self.device.get_semaphore_counter_value(semaphore)? >= value {
                    return Ok(());
                }
            }
            Ok(self.device.wait_semaphores(&info, u64::MAX)?)
        }
    }

    /// Ends the slot's finished frame with the call that an engine on vkbuf would wait with, and
    /// collects and checks its read.
    fn retire(&mut self, slot: usize) -> Result<()> {
        let Some(Submitted { submission, read, .. }) = self.slots[slot].frame.take() else {
            return Ok(());
        };
        submission.map_or(Ok(()), |submission| submission.wait())?;
        let Some(read) = read else { return Ok(()) };
        let mut tally: Tally = bytemuck::Zeroable::zeroed();
        let bytes = bytemuck::cast_slice_mut(&mut tally);
        match read {
            Read::Pending(pending) => pending.wait_into(bytes)?,
            Read::Mapped(mapping) => {
                // SAFETY: it holds a tally, and the frame that copied that there has finished.
                bytes.copy_from_slice(unsafe { mapping.bytes(0, bytes.len()) })
            }
        }
        self.data.verify_tally(self.slots[slot].number, &tally)
    }

    /// # Safety
    ///
    /// The slot's last submit has finished.
    unsafe fn record(
        &self,
        slot: usize,
        record: impl FnOnce(vk::CommandBuffer),
    ) -> Result<vk::CommandBuffer> {
        let Slot { pool, commands, .. } = self.slots[slot];
        let flags = vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT;
        // SAFETY: the caller's contract.
        unsafe {
            self.device.reset_command_pool(pool, vk::CommandPoolResetFlags::empty())?;
            let info = vk::CommandBufferBeginInfo::default().flags(flags);
            self.device.begin_command_buffer(commands, &info)?;
            record(commands);
            self.device.end_command_buffer(commands)?;
        }
        Ok(commands)
    }

    /// Runs a transfer on the state after all frames, and waits for it.
    ///
    /// # Safety
    ///
    /// `record` records one valid transfer command.
    unsafe fn transfer(
        &mut self,
        record: impl FnOnce(&ash::Device, vk::CommandBuffer),
    ) -> Result<()> {
        for slot in 0..IN_FLIGHT {
            self.wait(slot)?;
            self.retire(slot)?;
        }
        let (device, queue) = (&self.device, self.raw.queue);
        let all = (Stage::ALL_COMMANDS, Access::MEMORY_READ | Access::MEMORY_WRITE);
        // SAFETY: no frame is in flight, and the queue is used under its lock.
        unsafe {
            let commands = [self.record(0, |commands| {
                barrier(device, commands, all, all);
                record(device, commands);
                barrier(device, commands, all, (all.0 | Stage::HOST, all.1 | Access::HOST_READ));
            })?];
            let batch = vk::SubmitInfo::default().command_buffers(&commands);
            Ok(self.raw.lock.with(|| {
                device.queue_submit(queue, &[batch], vk::Fence::null())?;
                device.queue_wait_idle(queue)
            })?)
        }
    }
}
