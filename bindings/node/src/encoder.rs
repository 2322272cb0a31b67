//! Encoders and command buffers.

use napi_derive::napi;
use vkbuf::webgpu;

use crate::buffer::Buffer;
use crate::optional;

#[napi]
pub(crate) struct CommandBuffer {
    pub(crate) inner: webgpu::CommandBuffer,
}

#[napi]
pub(crate) struct CommandEncoder {
    pub(crate) inner: webgpu::CommandEncoder,
}

#[napi]
impl CommandEncoder {
    #[napi]
    pub fn clear_buffer(&mut self, buffer: &Buffer, offset: f64, size: Option<f64>) {
        self.inner.clear_buffer(&buffer.inner, offset as u64, optional(size));
    }

    #[napi]
    pub fn copy_buffer_to_buffer(
        &mut self,
        source: &Buffer,
        source_offset: f64,
        destination: &Buffer,
        destination_offset: f64,
        size: Option<f64>,
    ) {
        self.inner.copy_buffer_to_buffer(
            &source.inner,
            source_offset as u64,
            &destination.inner,
            destination_offset as u64,
            optional(size),
        );
    }

    #[napi]
    pub fn push_debug_group(&mut self, label: String) {
        self.inner.push_debug_group(&label);
    }

    #[napi]
    pub fn pop_debug_group(&mut self) {
        self.inner.pop_debug_group();
    }

    #[napi]
    pub fn insert_debug_marker(&mut self, label: String) {
        self.inner.insert_debug_marker(&label);
    }

    #[napi]
    pub fn finish(&mut self) -> CommandBuffer {
        CommandBuffer { inner: self.inner.finish() }
    }
}
