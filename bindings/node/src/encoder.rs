//! Encoders and command buffers.

use napi::Env;
use napi::bindgen_prelude::ClassInstance;
use napi_derive::napi;
use vkbuf::webgpu;

use crate::buffer::Buffer;
use crate::held::{self, Held};
use crate::{Result, optional};

#[napi]
pub(crate) struct CommandBuffer {
    pub(crate) inner: Held<webgpu::CommandBuffer>,
}

#[napi]
impl CommandBuffer {
    #[napi]
    pub fn set_label(&self, label: String) {
        self.inner.get_mut().set_label(&label);
    }
}

#[napi]
pub(crate) struct CommandEncoder {
    pub(crate) inner: Held<webgpu::CommandEncoder>,
}

#[napi]
impl CommandEncoder {
    #[napi]
    pub fn set_label(&self, label: String) {
        self.inner.get_mut().set_label(&label);
    }

    #[napi]
    pub fn clear_buffer(&self, buffer: &Buffer, offset: f64, size: Option<f64>) {
        self.inner.get_mut().clear_buffer(&buffer.inner.get(), offset as u64, optional(size));
    }

    #[napi]
    pub fn copy_buffer_to_buffer(
        &self,
        source: &Buffer,
        source_offset: f64,
        destination: &Buffer,
        destination_offset: f64,
        size: Option<f64>,
    ) {
        self.inner.get_mut().copy_buffer_to_buffer(
            &source.inner.get(),
            source_offset as u64,
            &destination.inner.get(),
            destination_offset as u64,
            optional(size),
        );
    }

    #[napi]
    pub fn push_debug_group(&self, label: String) {
        self.inner.get_mut().push_debug_group(&label);
    }

    #[napi]
    pub fn pop_debug_group(&self) {
        self.inner.get_mut().pop_debug_group();
    }

    #[napi]
    pub fn insert_debug_marker(&self, label: String) {
        self.inner.get_mut().insert_debug_marker(&label);
    }

    #[napi]
    pub fn finish<'env>(&self, env: &'env Env) -> Result<ClassInstance<'env, CommandBuffer>> {
        let commands = self.inner.get_mut().finish();
        held::expose(env, commands, 0, |inner| CommandBuffer { inner })
    }
}
