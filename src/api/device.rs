//! The device handle: opening, creating buffers, reports and shutdown.

use std::fmt;
use std::sync::Arc;

use bytemuck::NoUninit;

use super::{
    Arena, ArenaOptions, Buffer, BufferDescriptor, BufferOptions, CommandEncoder, DeviceOptions,
    Limits, Pending, Queue,
};
use crate::engine::{self, Engine, Notice, Settings};
use crate::error::{Error, LostReason, Outcome, Result};
use crate::stats::{MemoryReport, Stats};
use crate::validate::{BufferUsages, MAX_MAPPED_AT_CREATION};
use crate::vulkan::{self, AdapterInfo, Messages, RawDevice};

/// A Vulkan device and one of its queues. Clones are the same device.
///
/// It shuts down when [`destroy`](Self::destroy) is called, or when the last handle of any kind is
/// dropped; that drop waits for submitted work.
#[derive(Clone)]
pub struct Device {
    pub(super) engine: Arc<Engine>,
}

impl Device {
    /// Loads Vulkan and opens the best GPU, or else a CPU driver such as lavapipe.
    ///
    /// The first call, or that of [`adapters`](Self::adapters), leaves one idle `VkInstance` alive for
    /// good, because some drivers crash the process once they have been unloaded.
    ///
    /// # Errors
    ///
    /// - `Unsupported`, with what to install or change: there is no loader, no driver, no device
    ///   with Vulkan 1.2 and timeline semaphores, no such adapter or no validation layer; an option
    ///   or a `VKBUF_` variable is not valid.
    /// - `OutOfMemory` or `Internal`: the driver failed.
    pub fn new(options: DeviceOptions) -> Result<Self> {
        Self::open("Device::new", options, |options, messages| {
            vulkan::open(
                options.adapter.as_deref(),
                options.vulkan_validation.then(|| Arc::clone(messages)),
            )
        })
    }

    /// Adopts an engine's device. vkbuf loads no library, destroys none of these handles, and never
    /// calls `vkDeviceWaitIdle`.
    ///
    /// # Errors
    ///
    /// - `Unsupported`, naming what is missing: a handle is null; the version is below 1.2; timeline
    ///   semaphores are off; a queue family does not exist or cannot transfer; an option is not valid.
    /// - `OutOfMemory` or `Internal`: the driver failed.
    ///
    /// # Safety
    ///
    /// - The handles are valid and belong together, and the version and the features are true.
    /// - They stay valid until [`destroy`](Self::destroy) has returned `Ok` or the owner is dropped.
    /// - Every other use of the queue, and `vkDeviceWaitIdle`, happens under `raw.lock`.
    pub unsafe fn from_raw(raw: RawDevice, options: DeviceOptions) -> Result<Self> {
        Self::open("Device::from_raw", options, |_, _| Ok(raw))
    }

    /// `raw` must give handles that meet the contract of `from_raw`.
    fn open(
        operation: &'static str,
        options: DeviceOptions,
        raw: impl FnOnce(&Settings, &Arc<Messages>) -> Outcome<RawDevice>,
    ) -> Result<Self> {
        let messages = Arc::default();
        // SAFETY: `new` has just created the handles, and the caller of `from_raw` vouches for them.
        let engine = options.0.resolve().and_then(|settings| unsafe {
            Engine::new(raw(&settings, &messages)?, settings, messages)
        });
        engine.map(|engine| Self { engine }).map_err(|reason| Error::new(operation, None, reason))
    }

    /// Lists the machine's adapters, suitable or not, for [`DeviceOptions::adapter`].
    ///
    /// # Errors
    ///
    /// `Unsupported`: there is no loader or no driver.
    pub fn adapters() -> Result<Vec<AdapterInfo>> {
        vulkan::adapters().map_err(|reason| Error::new("Device::adapters", None, reason))
    }

    /// The adapter that [`new`](Self::new) would open.
    pub(crate) fn choose_adapter(options: DeviceOptions) -> Result<AdapterInfo> {
        let info = options
            .0
            .resolve()
            .and_then(|options| vulkan::choose_adapter(options.adapter.as_deref()));
        info.map_err(|reason| Error::new("request_adapter", None, reason))
    }

    /// The device's one queue.
    pub fn queue(&self) -> Queue {
        Queue { engine: Arc::clone(&self.engine) }
    }

    /// Creates a buffer of zeros. It may submit, to get memory back.
    ///
    /// # Errors
    ///
    /// - `Range`: it is mapped at creation, and its size is not a multiple of 4 or is past
    ///   [`Limits::max_mapped_at_creation`](crate::Limits::max_mapped_at_creation).
    /// - `Validation`: the usage is empty or unknown; `MAP_READ` is joined to anything but
    ///   `COPY_DST`, or `MAP_WRITE` to anything but `COPY_SRC`; the size is past the limit.
    /// - `OutOfMemory`, after pending frees have been waited for.
    pub fn create_buffer(&self, descriptor: &BufferDescriptor<'_>) -> Result<Buffer> {
        self.create("create_buffer", descriptor, BufferOptions::new())
    }

    /// Creates a buffer that holds `data`, of any length and with any usage. It may submit and wait
    /// as [`Queue::write_buffer`](crate::Queue::write_buffer) does.
    ///
    /// # Errors
    ///
    /// As for [`create_buffer`](Self::create_buffer).
    pub fn create_buffer_init<T: NoUninit>(
        &self,
        label: Option<&str>,
        usage: BufferUsages,
        data: &[T],
    ) -> Result<Buffer> {
        const OPERATION: &str = "create_buffer_init";
        let data: &[u8] = bytemuck::cast_slice(data);
        let descriptor =
            BufferDescriptor { label, size: data.len() as u64, usage, mapped_at_creation: false };
        let buffer = self.create(OPERATION, &descriptor, BufferOptions::new())?;
        let written = buffer.0.write(buffer.0.shape().whole(), data);
        written.map_err(|reason| buffer.0.fail(OPERATION, reason))?;
        Ok(buffer)
    }

    /// As [`create_buffer`](Self::create_buffer), with Vulkan's own options.
    ///
    /// # Errors
    ///
    /// As for [`create_buffer`](Self::create_buffer), and `Validation` for a queue family that the device
    /// does not have.
    ///
    /// # Safety
    ///
    /// The extra usage must be valid for a `VkBuffer` on this device, with the features and
    /// extensions that it has enabled.
    pub unsafe fn create_buffer_with(
        &self,
        descriptor: &BufferDescriptor<'_>,
        options: BufferOptions,
    ) -> Result<Buffer> {
        self.create("create_buffer_with", descriptor, options)
    }

    fn create(
        &self,
        operation: &'static str,
        descriptor: &BufferDescriptor<'_>,
        options: BufferOptions,
    ) -> Result<Buffer> {
        let label = descriptor.label.map(Arc::from);
        let &BufferDescriptor { size, usage, mapped_at_creation, .. } = descriptor;
        (self.engine.create_buffer(&label, (size, usage, mapped_at_creation), options.0))
            .map(Buffer)
            .map_err(|reason| self.engine.fail(operation, label.as_ref(), reason))
    }

    /// Creates an [`Arena`], with its first block. It may submit, to get memory back.
    ///
    /// # Errors
    ///
    /// - `Validation`: an option is not valid.
    /// - `OutOfMemory`.
    pub fn create_arena(&self, options: ArenaOptions) -> Result<Arena> {
        let label = options.0.label.clone();
        let arena = engine::Arena::new(&self.engine, options.0);
        arena.map(Arena).map_err(|reason| self.engine.fail("create_arena", label.as_ref(), reason))
    }

    /// Starts recording commands. The label names them in errors and debuggers.
    pub fn create_command_encoder(&self, label: Option<&str>) -> CommandEncoder {
        CommandEncoder::new(&self.engine, label)
    }

    /// The adapter that the device runs on.
    pub fn info(&self) -> &AdapterInfo {
        &self.engine.gpu().info
    }

    /// The limits in force.
    pub fn limits(&self) -> Limits {
        Limits {
            max_buffer_size: self.engine.max_buffer_size(),
            max_mapped_at_creation: MAX_MAPPED_AT_CREATION,
            staging_budget: self.engine.staging_budget(),
        }
    }

    /// The Vulkan handles and the queue's lock. Those of a device that vkbuf created are valid until
    /// it shuts down, so destroy whatever you make from them before that.
    pub fn raw(&self) -> RawDevice {
        self.engine.gpu().raw.clone()
    }

    /// The device's Vulkan functions, for making pipelines and the like. They are valid for as long as
    /// the handles of [`raw`](Self::raw).
    pub fn ash_device(&self) -> &ash::Device {
        &self.engine.gpu().device
    }

    /// Catches up with the GPU: completes pending results, wakes their futures and frees memory. It
    /// never blocks or submits. It is needed only with [`DeviceOptions::completion_thread`] off.
    ///
    /// # Errors
    ///
    /// `DeviceLost`, after everything pending has been completed.
    pub fn poll(&self) -> Result<()> {
        self.engine.poll();
        self.engine.gpu().check().map_err(|reason| self.engine.fail("poll", None, reason))
    }

    /// The counters since the device was created.
    pub fn stats(&self) -> Stats {
        self.engine.stats()
    }

    /// Where the memory is now.
    pub fn memory_report(&self) -> MemoryReport {
        self.engine.memory_report()
    }

    /// Gives idle memory back: staging blocks, empty slabs and pools. It never submits or waits for
    /// the GPU, so to get everything, first wait for a [`Queue::flush`].
    pub fn trim(&self) {
        self.engine.poll();
        self.engine.trim();
    }

    /// Takes what the Khronos layer has said, up to 1,000 messages, if
    /// [`DeviceOptions::vulkan_validation`] is on. After [`destroy`](Self::destroy) they include its
    /// report of leaks. Each is also logged through `tracing`, with the target `vkbuf::validation`.
    pub fn take_validation_messages(&self) -> Vec<String> {
        self.engine.take_validation_messages()
    }

    /// Why the device has stopped working, if it has.
    pub fn lost(&self) -> Option<LostReason> {
        self.engine.gpu().lost()
    }

    /// Completes when the device is lost or destroyed. It must be awaited or checked, never waited for.
    pub(crate) fn when_lost(&self) -> Pending<()> {
        Pending::new(Notice::of_loss(&self.engine), "lost", None, |_| Ok(()))
    }

    /// Submits what is pending, waits for it, and frees everything, shared buffers included.
    ///
    /// Once it has returned `Ok`, vkbuf's threads have stopped and its owner is dropped. Handles that
    /// survive give `DeviceLost` and make no Vulkan call, even when dropped, so an engine may destroy
    /// its `VkDevice`. It may be repeated. Of two calls at once, only the later to return is sure to find
    /// the threads stopped and the owner dropped.
    ///
    /// # Errors
    ///
    /// The device is lost, but not yet freed: call this again.
    /// - `Operation`: a view or an arena is alive, and the error names it; a `record_raw` closure is
    ///   running. (If this thread holds the queue lock, nothing at all has changed.)
    /// - `OutOfMemory`: the driver could not wait.
    pub fn destroy(&self) -> Result<()> {
        self.engine.destroy().map_err(|refusal| self.engine.refuse("destroy", refusal))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device")
            .field("name", &self.info().name)
            .field("lost", &self.lost())
            .finish()
    }
}
