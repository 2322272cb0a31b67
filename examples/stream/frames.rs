//! The engine: plain ash, with two frames in flight. A compute shader stands in for the drawing, and a
//! frame uses each new asset by copying its last word.

use std::time::{Duration, Instant};

use ash::vk::{self, AccessFlags, AccessFlags2, PipelineStageFlags, PipelineStageFlags2};
use vkbuf::{Device, ReadBytes, ShareOptions, SharedBuffer, Submission};

use crate::loader::Asset;
use crate::pipeline::{GROUP_SIZE, Squares};
use crate::{Result, create};

const IN_FLIGHT: u32 = 2;
/// The words that a frame's shader writes.
const WORDS: u32 = 1 << 18;

pub(crate) struct Frames {
    device: Device,
    shader: Squares,
    /// How often a frame runs the shader.
    passes: u32,
    /// What the shader writes.
    _picture: SharedBuffer,
    /// A word for each asset.
    seen: SharedBuffer,
    command_pool: vk::CommandPool,
    /// Each command buffer with the submit that it was last in, the oldest first.
    slots: Vec<(vk::CommandBuffer, Option<Submission>)>,
}

impl Frames {
    pub(crate) fn new(device: &Device, assets: usize) -> Result<Self> {
        let (ash, family) = (device.ash_device(), device.raw().queue_family);
        let drawn =
            ShareOptions::new(PipelineStageFlags2::COMPUTE_SHADER, AccessFlags2::SHADER_WRITE);
        let copied = ShareOptions::new(PipelineStageFlags2::TRANSFER, AccessFlags2::TRANSFER_WRITE);
        let is_cpu = device.info().device_type == vk::PhysicalDeviceType::CPU;
        // SAFETY: `draw` uses the two buffers as they are shared, and `drop` waits for the frames before
        // the Vulkan objects go.
        unsafe {
            let picture = create(device, "picture", 4 * u64::from(WORDS))?.share_with(drawn)?;
            let flags = vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER;
            let info = vk::CommandPoolCreateInfo::default().flags(flags).queue_family_index(family);
            let command_pool = ash.create_command_pool(&info, None)?;
            let info = vk::CommandBufferAllocateInfo::default().command_pool(command_pool);
            let commands = ash.allocate_command_buffers(&info.command_buffer_count(IN_FLIGHT))?;
            Ok(Self {
                device: device.clone(),
                shader: Squares::new(ash, picture.raw().descriptor())?,
                passes: if is_cpu { 1 } else { 128 },
                _picture: picture,
                seen: create(device, "seen", 4 * assets as u64)?.share_with(copied)?,
                command_pool,
                slots: commands.into_iter().map(|commands| (commands, None)).collect(),
            })
        }
    }

    /// Draws a frame that uses assets whose uploads have completed, and gives its time, the wait for an
    /// earlier frame included.
    pub(crate) fn draw(&mut self, pool: &SharedBuffer, arrived: &[Asset]) -> Result<Duration> {
        let start = Instant::now();
        let (commands, earlier) = &self.slots[0];
        earlier.as_ref().map_or(Ok(()), Submission::wait)?;

        let (ash, commands) = (self.device.ash_device(), *commands);
        let (from, to) = (pool.raw(), self.seen.raw());
        let (stage, access) = (PipelineStageFlags::COMPUTE_SHADER, AccessFlags::SHADER_WRITE);
        let barrier =
            [vk::MemoryBarrier::default().src_access_mask(access).dst_access_mask(access)];
        // SAFETY: the command buffer's last submit has finished, and the buffers' guards are held. An
        // upload that has completed is visible to whatever `submit_raw` submits after that.
        let done = unsafe {
            ash.begin_command_buffer(commands, &Default::default())?;
            for asset in arrived {
                let region = vk::BufferCopy {
                    src_offset: from.offset + asset.range.end - 4,
                    dst_offset: to.offset + 4 * asset.number as u64,
                    size: 4,
                };
                ash.cmd_copy_buffer(commands, from.handle, to.handle, &[region]);
            }
            for _ in 0..self.passes {
                ash.cmd_pipeline_barrier(
                    commands,
                    stage,
                    stage,
                    Default::default(),
                    &barrier,
                    &[],
                    &[],
                );
                self.shader.dispatch(commands, WORDS / GROUP_SIZE);
            }
            ash.end_command_buffer(commands)?;
            let batch = vk::SubmitInfo::default().command_buffers(std::slice::from_ref(&commands));
            self.device.queue().submit_raw(&[batch], vk::Fence::null())?
        };
        self.slots[0].1 = Some(done);
        self.slots.rotate_left(1);
        Ok(start.elapsed())
    }

    /// The last word of each asset, as the frames saw it.
    pub(crate) fn finish(self) -> Result<ReadBytes> {
        Ok(self.device.queue().read_buffer(self.seen.buffer(), ..)?.wait()?)
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        // A wait fails if the device is lost, and then nothing is running.
        self.slots.iter().flat_map(|(_, frame)| frame).for_each(|frame| _ = frame.wait());
        // SAFETY: the frames have finished.
        unsafe { self.device.ash_device().destroy_command_pool(self.command_pool, None) };
    }
}
