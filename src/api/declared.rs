//! What [`CommandEncoder::record_raw`](crate::CommandEncoder::record_raw) takes and gives.

use std::fmt;
use std::ops::RangeBounds;

use ash::vk;

use super::Buffer;
use crate::engine::DeclaredUse;
use crate::validate::{Access, Request};

/// One range that the commands of a [`record_raw`](crate::CommandEncoder::record_raw) touch, and how.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BufferUse<'a>(pub(super) DeclaredUse<'a>);

impl<'a> BufferUse<'a> {
    /// A use of the whole buffer. The device needs no `synchronization2` for these flags.
    pub fn new(
        buffer: &'a Buffer,
        stages: vk::PipelineStageFlags2,
        access: vk::AccessFlags2,
    ) -> Self {
        let access = Access(access);
        let range = Request::new(0, None);
        Self(DeclaredUse { buffer: &buffer.0, range, stages, access, overwrites: false })
    }

    /// Narrows the use to `range`, at any alignment.
    pub fn range(self, range: impl RangeBounds<u64>) -> Self {
        Self(DeclaredUse { range: Request::from_bounds(range), ..self.0 })
    }

    /// Promises that the commands write every byte of the range before reading any, so that it
    /// need not be zeroed first.
    pub fn overwrites(self) -> Self {
        Self(DeclaredUse { overwrites: true, ..self.0 })
    }
}

/// What the closure of [`record_raw`](crate::CommandEncoder::record_raw) records with.
pub struct RawRecorder<'a> {
    pub(super) device: &'a ash::Device,
    pub(super) command_buffer: vk::CommandBuffer,
}

impl RawRecorder<'_> {
    /// The device's functions.
    pub fn ash_device(&self) -> &ash::Device {
        self.device
    }

    /// A primary command buffer that has begun, with no state bound. vkbuf ends it.
    pub fn command_buffer(&self) -> vk::CommandBuffer {
        self.command_buffer
    }
}

impl fmt::Debug for RawRecorder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RawRecorder").field(&self.command_buffer).finish()
    }
}
