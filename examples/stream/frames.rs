//! The renderer: plain ash, with two frames in flight. Where a real one would draw each mesh, this one copies a
//! vertex of it, and checks those bytes when the frame has finished.

use std::collections::VecDeque;

use ash::vk::{self, AccessFlags2 as Access, PipelineStageFlags2 as Stage};
use vkbuf::{BufferUsages, Device, Pending, ReadBytes, ShareOptions, SharedBuffer, Step};

use crate::Result;
use crate::mesh::{MAX_STRIDE, Mesh, Resident};

const IN_FLIGHT: usize = 2;
const MAX_MESHES: usize = 1024;

/// A mesh, and the index of one of its vertices.
type Vertex = (Mesh, u64);

pub(crate) struct Frames {
    device: Device,
    command_pool: vk::CommandPool,
    commands: Vec<vk::CommandBuffer>,
    /// Room for a vertex of each mesh.
    seen: SharedBuffer,
    /// What each frame has drawn and what it saw, oldest first.
    in_flight: VecDeque<(Vec<Vertex>, Pending<ReadBytes>)>,
    drawn: usize,
}

impl Frames {
    pub(crate) fn new(device: &Device) -> Result<Self> {
        let (ash, family) = (device.ash_device(), device.raw().queue_family);
        let usage = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let seen = device.create_buffer_init(
            Some("seen"),
            usage,
            &[0u8; MAX_MESHES * MAX_STRIDE as usize],
        )?;
        let flags = vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER;
        let info = vk::CommandPoolCreateInfo::default().flags(flags).queue_family_index(family);
        // SAFETY: the device has that family, and `draw` only copies to `seen`.
        unsafe {
            let seen =
                seen.share_with(ShareOptions::new(Stage::TRANSFER, Access::TRANSFER_WRITE))?;
            let command_pool = ash.create_command_pool(&info, None)?;
            let info = vk::CommandBufferAllocateInfo::default().command_pool(command_pool);
            let commands =
                ash.allocate_command_buffers(&info.command_buffer_count(IN_FLIGHT as u32))?;
            Ok(Self {
                device: device.clone(),
                command_pool,
                commands,
                seen,
                in_flight: VecDeque::new(),
                drawn: 0,
            })
        }
    }

    /// Submits a frame of `world`, whose buffers are shared for reading by transfers.
    pub(crate) fn draw(&mut self, world: &[Resident]) -> Result {
        self.check_all_but(IN_FLIGHT - 1)?;
        let vertex = |mesh: Mesh| (mesh, self.drawn as u64 * 997 % mesh.vertices);
        let vertices = Vec::from_iter(world.iter().map(|resident| vertex(resident.mesh)));
        let mut after = self.device.create_command_encoder(None);
        let read = after.read_buffer(self.seen.buffer(), ..)?;

        let (ash, seen) = (self.device.ash_device(), self.seen.raw());
        let commands = [self.commands[self.drawn % IN_FLIGHT]];
        assert!(world.len() <= MAX_MESHES);
        // SAFETY: the command buffer's last submit has finished, each copy fits, and the guards are held.
        unsafe {
            ash.begin_command_buffer(commands[0], &Default::default())?;
            for ((resident, &(mesh, vertex)), slot) in world.iter().zip(&vertices).zip(0..) {
                // `raw` is asked for anew each frame, since the mesh may have moved.
                let raw = resident.buffer.raw();
                let first_vertex = raw.offset / mesh.stride;
                let region = vk::BufferCopy {
                    src_offset: (first_vertex + vertex) * mesh.stride,
                    dst_offset: seen.offset + slot * MAX_STRIDE,
                    size: mesh.stride,
                };
                ash.cmd_copy_buffer(commands[0], raw.handle, seen.handle, &[region]);
            }
            ash.end_command_buffer(commands[0])?;
            let batch = [vk::SubmitInfo::default().command_buffers(&commands)];
            let steps = [Step::Raw(&batch), Step::Commands(after.finish()?)];
            self.device.queue().submit_frame(steps, vk::Fence::null())?;
        }
        self.in_flight.push_back((vertices, read));
        self.drawn += 1;
        Ok(())
    }

    /// Waits for all frames but the `newest`, and checks what they saw.
    pub(crate) fn check_all_but(&mut self, newest: usize) -> Result {
        for (vertices, seen) in self.in_flight.drain(..self.in_flight.len().saturating_sub(newest))
        {
            for ((mesh, vertex), slot) in
                vertices.into_iter().zip(seen.wait()?.chunks(MAX_STRIDE as usize))
            {
                mesh.check(vertex, &slot[..mesh.stride as usize])?;
            }
        }
        Ok(())
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        // A wait fails if the device is lost, and then nothing is running.
        self.in_flight.iter().for_each(|(_, seen)| _ = seen.wait());
        // SAFETY: the frames have finished.
        unsafe { self.device.ash_device().destroy_command_pool(self.command_pool, None) };
    }
}
