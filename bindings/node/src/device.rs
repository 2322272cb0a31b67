//! The device and its queue. Errors are raised inside calls, so they wait in a channel until the
//! call has returned and JavaScript asks for them.

use std::sync::mpsc::{self, Receiver};

use napi::Env;
use napi_derive::napi;
use vkbuf::webgpu::{self, ErrorFilter, GpuError};
use vkbuf::{BufferDescriptor, BufferUsages, LostReason};

use crate::buffer::Buffer;
use crate::encoder::{CommandBuffer, CommandEncoder};
use crate::task::Task;
use crate::{Entry, Result, entries, optional, throw, type_error};

#[napi(object)]
pub(crate) struct Failure {
    pub name: String,
    pub message: String,
}

fn failure(error: GpuError) -> Failure {
    let name = match error.filter() {
        ErrorFilter::Validation => "GPUValidationError",
        ErrorFilter::OutOfMemory => "GPUOutOfMemoryError",
        _ => "GPUInternalError",
    };
    Failure { name: name.into(), message: error.to_string() }
}

#[napi(object)]
pub(crate) struct Loss {
    pub reason: String,
    pub message: String,
}

fn loss(reason: LostReason) -> Loss {
    let (reason, message) = match reason {
        LostReason::Destroyed => ("destroyed", "destroy() was called"),
        _ => ("unknown", "the Vulkan driver lost the device"),
    };
    Loss { reason: reason.into(), message: message.into() }
}

#[napi(object)]
pub(crate) struct Events {
    pub errors: Vec<Failure>,
    pub loss: Option<Loss>,
}

#[napi]
pub(crate) struct Device {
    inner: webgpu::Device,
    queue: webgpu::Queue,
    uncaptured: Receiver<GpuError>,
    loss_reported: bool,
}

#[napi]
impl Device {
    pub(crate) fn new(inner: webgpu::Device) -> Self {
        let (sender, uncaptured) = mpsc::channel();
        inner.on_uncaptured_error(move |error| drop(sender.send(error)));
        Self { queue: inner.queue(), uncaptured, loss_reported: false, inner }
    }

    #[napi]
    pub fn features(&self) -> Vec<&'static str> {
        self.inner.features().to_vec()
    }

    #[napi]
    pub fn limits(&self) -> Vec<Entry> {
        entries(self.inner.limits().iter())
    }

    #[napi]
    pub fn create_buffer(
        &self,
        env: &Env,
        label: String,
        size: f64,
        usage: u32,
        mapped_at_creation: bool,
    ) -> Result<Buffer> {
        let descriptor = BufferDescriptor {
            label: Some(&label),
            size: size as u64,
            usage: BufferUsages::from_bits_retain(usage),
            mapped_at_creation,
        };
        Ok(Buffer::new(env, self.inner.create_buffer(&descriptor).map_err(throw)?))
    }

    #[napi]
    pub fn create_command_encoder(&self, label: String) -> CommandEncoder {
        CommandEncoder { inner: self.inner.create_command_encoder(Some(&label)) }
    }

    #[napi]
    pub fn push_error_scope(&self, filter: String) -> Result<()> {
        self.inner.push_error_scope(match filter.as_str() {
            "validation" => ErrorFilter::Validation,
            "out-of-memory" => ErrorFilter::OutOfMemory,
            "internal" => ErrorFilter::Internal,
            _ => {
                let names = "validation, out-of-memory, internal";
                return Err(type_error(format!("pushErrorScope: filter must be one of: {names}")));
            }
        });
        Ok(())
    }

    #[napi]
    pub fn pop_error_scope(&self) -> Result<Option<Failure>> {
        Ok(self.inner.pop_error_scope().map_err(throw)?.map(failure))
    }

    /// Another thread may be changing the bytes of a `SharedArrayBuffer`. They are only copied, so
    /// the buffer gets some mixture of old and new, as WebGPU allows.
    #[napi]
    pub fn write_buffer(
        &self,
        buffer: &Buffer,
        offset: f64,
        bytes: &[u8],
        element_size: u32,
        data_offset: f64,
        size: Option<f64>,
    ) -> Result<()> {
        let (queue, buffer) = (&self.queue, &buffer.inner);
        let (offset, first, count) = (offset as u64, data_offset as u64, optional(size));
        match element_size {
            8 => queue.write_buffer(buffer, offset, bytes.as_chunks::<8>().0, first, count),
            4 => queue.write_buffer(buffer, offset, bytes.as_chunks::<4>().0, first, count),
            2 => queue.write_buffer(buffer, offset, bytes.as_chunks::<2>().0, first, count),
            _ => queue.write_buffer(buffer, offset, bytes, first, count),
        }
        .map_err(throw)
    }

    #[napi]
    pub fn submit(&self, command_buffers: Vec<&CommandBuffer>) {
        self.queue.submit(command_buffers.iter().map(|commands| &commands.inner));
    }

    #[napi]
    pub fn on_submitted_work_done(&self) -> Task {
        let done = self.queue.on_submitted_work_done();
        Task::new(async move {
            done.await;
            Ok(())
        })
    }

    /// What has happened since the last time, if anything.
    #[napi]
    pub fn take_events(&mut self) -> Option<Events> {
        let errors: Vec<_> = self.uncaptured.try_iter().map(failure).collect();
        let loss = self.inner.inner().lost().filter(|_| !self.loss_reported).map(loss);
        self.loss_reported |= loss.is_some();
        (!errors.is_empty() || loss.is_some()).then_some(Events { errors, loss })
    }

    #[napi]
    pub fn destroy(&self) {
        self.inner.destroy();
    }
}
