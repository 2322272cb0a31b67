//! Reads each frame's picture two frames later, as a video recorder would, with no submit of its own and
//! no wait for a newer frame. Each frame in flight has a buffer, which is shared, released and mapped in
//! turn.

use std::collections::VecDeque;

use ash::vk::{self, AccessFlags2 as Access, PipelineStageFlags2 as Stage};
use vkbuf::{Buffer, BufferDescriptor, BufferUsages, Device, MapMode, Pending};
use vkbuf::{RawBuffer, ShareOptions, SharedBuffer, Submission};

use crate::common::Result;
use crate::common::frames::FRAMES_IN_FLIGHT;
use crate::common::pass::Target;

#[derive(Default)]
pub(crate) struct Readback {
    /// The buffers of the frames in flight, oldest first, each with its map.
    in_flight: VecDeque<(Buffer, Pending<()>)>,
    /// How many pictures have arrived.
    pub(crate) received: usize,
    /// The last of them.
    pub(crate) picture: Vec<u8>,
}

impl Readback {
    /// Receives the picture that is due, and gives a buffer for the next, which [`record_copy`] fills.
    pub(crate) fn begin(&mut self, device: &Device, size: u64) -> Result<SharedBuffer> {
        let buffer = match self.receive()? {
            Some(buffer) if buffer.size() == size => buffer,
            _ => device.create_buffer(&BufferDescriptor {
                label: Some("readback"),
                size,
                usage: BufferUsages::MAP_READ | BufferUsages::COPY_DST,
                mapped_at_creation: false,
            })?,
        };
        let filled = ShareOptions::new(Stage::TRANSFER, Access::TRANSFER_WRITE).overwrites();
        // SAFETY: the copy is the guard's only use, and it writes every byte.
        Ok(unsafe { buffer.share_with(filled) }?)
    }

    /// Asks for the picture of the frame that has just been submitted.
    ///
    /// # Safety
    ///
    /// `done` is the submit that holds the [`record_copy`] to `shared`.
    pub(crate) unsafe fn end(&mut self, shared: SharedBuffer, done: &Submission) -> Result {
        // SAFETY: the semaphore is vkbuf's, and the copy is followed by a barrier to the host.
        let buffer = unsafe { shared.release_after(done.semaphore(), done.value()) };
        let map = buffer.map_async(MapMode::Read, ..)?;
        self.in_flight.push_back((buffer, map));
        Ok(())
    }

    /// Takes the oldest picture if its frame is no longer in flight, and gives its buffer.
    fn receive(&mut self) -> Result<Option<Buffer>> {
        let is_due = self.in_flight.len() == FRAMES_IN_FLIGHT;
        let Some((buffer, map)) = is_due.then(|| self.in_flight.pop_front()).flatten() else {
            return Ok(None);
        };
        // The frame loop has waited for that frame already, so this does not block.
        map.wait()?;
        buffer.get_mapped_range(..)?[..].clone_into(&mut self.picture);
        buffer.unmap()?;
        self.received += 1;
        Ok(Some(buffer))
    }
}

/// Records the copy of the picture, and the barrier to the host that `release_after` leaves to the engine.
///
/// # Safety
///
/// That of [`Target::copy_to`].
pub(crate) unsafe fn record_copy(
    device: &ash::Device,
    commands: vk::CommandBuffer,
    target: &Target,
    bytes: RawBuffer,
) {
    let (transfer, host) = (vk::PipelineStageFlags::TRANSFER, vk::PipelineStageFlags::HOST);
    let memory = [vk::MemoryBarrier::default()
        .src_access_mask(vk::AccessFlags::TRANSFER_WRITE)
        .dst_access_mask(vk::AccessFlags::HOST_READ | vk::AccessFlags::HOST_WRITE)];
    // SAFETY: the caller's contract.
    unsafe {
        target.copy_to(device, commands, bytes);
        device.cmd_pipeline_barrier(
            commands,
            transfer,
            host,
            Default::default(),
            &memory,
            &[],
            &[],
        );
    }
}
