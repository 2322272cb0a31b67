//! The device and its queue. Errors are raised inside calls, so they wait in a channel until the
//! call has returned and JavaScript asks for them.

use std::sync::mpsc::{self, Receiver};

use napi::Env;
use napi::bindgen_prelude::ClassInstance;
use napi_derive::napi;
use vkbuf::webgpu::{self, ErrorFilter, GpuError};
use vkbuf::{BufferDescriptor, BufferUsages, LostReason};

use crate::buffer::Buffer;
use crate::encoder::{CommandBuffer, CommandEncoder};
use crate::held::{self, Held};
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

/// What V8 is told that a device weighs. An unused one takes 4 MiB and a thread on lavapipe, and
/// one that has been written through keeps up to 64 MiB of staging.
const WEIGHT: u64 = 32 << 20;

#[napi]
pub(crate) struct Device {
    inner: Held<webgpu::Device>,
    uncaptured: Receiver<GpuError>,
    loss_reported: bool,
}

#[napi]
impl Device {
    pub(crate) fn expose(env: &Env, device: webgpu::Device) -> Result<ClassInstance<'_, Self>> {
        let (sender, uncaptured) = mpsc::channel();
        device.on_uncaptured_error(move |error| drop(sender.send(error)));
        held::expose(env, device, WEIGHT, |inner| Self { inner, uncaptured, loss_reported: false })
    }

    #[napi]
    pub fn features(&self) -> Vec<&'static str> {
        self.inner.get().features().to_vec()
    }

    #[napi]
    pub fn limits(&self) -> Vec<Entry> {
        entries(self.inner.get().limits().iter())
    }

    #[napi]
    pub fn create_buffer<'env>(
        &self,
        env: &'env Env,
        label: String,
        size: f64,
        usage: u32,
        mapped_at_creation: bool,
    ) -> Result<ClassInstance<'env, Buffer>> {
        let descriptor = BufferDescriptor {
            label: Some(&label),
            size: size as u64,
            usage: BufferUsages::from_bits_retain(usage),
            mapped_at_creation,
        };
        Buffer::expose(env, self.inner.get().create_buffer(&descriptor).map_err(throw)?)
    }

    #[napi]
    pub fn create_command_encoder<'env>(
        &self,
        env: &'env Env,
        label: String,
    ) -> Result<ClassInstance<'env, CommandEncoder>> {
        let encoder = self.inner.get().create_command_encoder(Some(&label));
        held::expose(env, encoder, 0, |inner| CommandEncoder { inner })
    }

    #[napi]
    pub fn push_error_scope(&self, filter: String) -> Result<()> {
        self.inner.get().push_error_scope(match filter.as_str() {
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
        Ok(self.inner.get().pop_error_scope().map_err(throw)?.map(failure))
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
        let (queue, buffer) = (self.inner.get().queue(), &*buffer.inner.get());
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
        // The list may name one command buffer twice, so each is borrowed for reading alone.
        let list: Vec<_> = command_buffers.iter().map(|commands| commands.inner.get()).collect();
        self.inner.get().queue().submit(list.iter().map(|commands| &**commands));
    }

    #[napi]
    pub fn on_submitted_work_done(&self) -> Task {
        let done = self.inner.get().queue().on_submitted_work_done();
        Task::new(async move {
            done.await;
            Ok(())
        })
    }

    /// What has happened since the last time, if anything.
    #[napi]
    pub fn take_events(&mut self) -> Option<Events> {
        let errors: Vec<_> = self.uncaptured.try_iter().map(failure).collect();
        let loss = self.inner.get().inner().lost().filter(|_| !self.loss_reported).map(loss);
        self.loss_reported |= loss.is_some();
        (!errors.is_empty() || loss.is_some()).then_some(Events { errors, loss })
    }

    #[napi]
    pub fn destroy(&self) {
        self.inner.get().destroy();
        self.inner.weigh(0);
    }
}
