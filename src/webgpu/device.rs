//! The device: where errors go, and what ends with it.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};

use super::adapter::FEATURES;
use super::buffer::BufferInner;
use super::scopes::Scopes;
use super::{AdapterInfo, Buffer, CommandEncoder, ErrorFilter, Exception, GpuError, Limits, Queue};
use crate::util::Mutex;
use crate::{BufferDescriptor, LostReason};

type Handler = Arc<dyn Fn(GpuError) + Send + Sync>;

/// A device with error scopes (`GPUDevice`). Clones are the same device.
///
/// It comes from [`Adapter::request_device`](super::Adapter::request_device), or `from` any
/// [`crate::Device`], an engine's included, whose limit on buffers it then keeps.
#[derive(Clone)]
pub struct Device(Arc<DeviceInner>);

struct DeviceInner {
    inner: crate::Device,
    scopes: Mutex<Scopes>,
    handler: Mutex<Handler>,
    /// Every live buffer, by its address, for `destroy` to unmap.
    buffers: Mutex<HashMap<usize, Weak<BufferInner>>>,
}

impl From<crate::Device> for Device {
    fn from(inner: crate::Device) -> Self {
        let log: Handler = Arc::new(|error| tracing::error!("uncaptured error: {error}"));
        Self(Arc::new(DeviceInner {
            inner,
            scopes: Mutex::default(),
            handler: Mutex::new(log),
            buffers: Mutex::default(),
        }))
    }
}

impl Device {
    /// The same device in the Rust API, for its counters, its Vulkan handles and the like.
    pub fn inner(&self) -> &crate::Device {
        &self.0.inner
    }

    /// What its adapter is.
    pub fn adapter_info(&self) -> AdapterInfo {
        AdapterInfo::of(self.inner().info())
    }

    /// The names of its features.
    pub fn features(&self) -> &'static [&'static str] {
        FEATURES
    }

    /// The limits in force.
    pub fn limits(&self) -> Limits {
        Limits { max_buffer_size: self.inner().limits().max_buffer_size }
    }

    /// The device's one queue.
    pub fn queue(&self) -> Queue {
        Queue { device: self.clone() }
    }

    /// Creates a buffer of zeros. Where [`crate::Device::create_buffer`] fails, this raises the
    /// error and returns an invalid buffer, which still appears mapped if it was asked to be.
    ///
    /// # Errors
    ///
    /// `Range` if it is mapped at creation, and its size is not a multiple of 4 or is over 4 GiB.
    pub fn create_buffer(&self, descriptor: &BufferDescriptor<'_>) -> Result<Buffer, Exception> {
        Buffer::new(self, descriptor)
    }

    /// Starts recording commands. The label names them in errors and debuggers.
    pub fn create_command_encoder(&self, label: Option<&str>) -> CommandEncoder {
        CommandEncoder::new(self, label)
    }

    /// Opens a scope for the errors of one class that this thread's calls raise.
    pub fn push_error_scope(&self, filter: ErrorFilter) {
        self.0.scopes.lock().push(filter);
    }

    /// Closes this thread's innermost scope, and gives the first error that it caught. On a lost
    /// device it always gives `None`.
    ///
    /// # Errors
    ///
    /// `Operation` if this thread has no open scope.
    pub fn pop_error_scope(&self) -> Result<Option<GpuError>, Exception> {
        let popped = self.0.scopes.lock().pop();
        if self.inner().lost().is_some() {
            return Ok(None);
        }
        popped.ok_or_else(|| Exception::operation("pop_error_scope: no error scope is open"))
    }

    /// Replaces the handler of errors that no scope catches. The first one logs them through
    /// `tracing`. A handler runs inside the call that failed, on its thread, and may call the
    /// device; one that owns a clone of the device keeps it alive until it is replaced.
    pub fn on_uncaptured_error(&self, handler: impl Fn(GpuError) + Send + Sync + 'static) {
        // The old handler is the user's to drop, and so not under the lock.
        let old = std::mem::replace(&mut *self.0.handler.lock(), Arc::new(handler));
        drop(old);
    }

    /// Completes when the device is destroyed, or a call or a wait finds that the driver has lost
    /// it. To ask without waiting, use [`crate::Device::lost`].
    pub fn lost(&self) -> impl Future<Output = LostReason> + Send + use<> {
        let device = self.inner().clone();
        async move {
            // It ends in the error that reports the loss.
            let _ = device.when_lost().await;
            device.lost().unwrap_or(LostReason::Unknown)
        }
    }

    /// Loses the device: aborts pending maps, detaches every range, waits for submitted work and
    /// frees everything. It may be repeated. If [`crate::Device::destroy`] fails, that is logged.
    pub fn destroy(&self) {
        self.inner().lose();
        let buffers: Vec<_> = self.0.buffers.lock().values().cloned().collect();
        buffers.iter().filter_map(Weak::upgrade).for_each(|buffer| buffer.detach());
        if let Err(error) = self.inner().destroy() {
            tracing::error!("{error}");
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn remember(&self, buffer: &Arc<BufferInner>) {
        self.0.buffers.lock().insert(Arc::as_ptr(buffer).addr(), Arc::downgrade(buffer));
    }

    pub(super) fn forget(&self, buffer: &BufferInner) {
        self.0.buffers.lock().remove(&std::ptr::from_ref(buffer).addr());
    }

    /// Sends an error to its scope or the handler. No lock may be held.
    pub(super) fn raise(&self, error: GpuError) {
        if self.inner().lost().is_some() {
            return;
        }
        let uncaptured = self.0.scopes.lock().capture(error);
        if let Some(error) = uncaptured {
            let handler = Arc::clone(&self.0.handler.lock());
            handler(error);
        }
    }

    /// Raises the error, if there is one.
    pub(super) fn check<T>(&self, result: Result<T, GpuError>) -> Option<T> {
        result.map_err(|error| self.raise(error)).ok()
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner().fmt(f)
    }
}
