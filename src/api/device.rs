//! The device handle: opening, reports and shutdown. Creating buffers is in `create`.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::core::Core;
use super::progress::{ON_LOSS, Ticket};
use super::submit::Refusal;
use super::{CommandEncoder, DeviceOptions, Limits, Pending, Queue};
use crate::error::{Error, LostReason, Outcome, Result};
use crate::stats::{MemoryReport, Stats};
use crate::vulkan::{self, AdapterInfo, Messages, RawDevice};

/// A Vulkan device and one of its queues. Clones are the same device.
///
/// It shuts down when [`destroy`](Self::destroy) is called, or when the last handle of any kind is
/// dropped; that drop waits for submitted work.
#[derive(Clone)]
pub struct Device {
    pub(super) core: Arc<Core>,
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
        raw: impl FnOnce(&DeviceOptions, &Arc<Messages>) -> Outcome<RawDevice>,
    ) -> Result<Self> {
        let messages = Arc::default();
        // SAFETY: `new` has just created the handles, and the caller of `from_raw` vouches for them.
        let core = options
            .resolve()
            .and_then(|options| unsafe { Core::new(raw(&options, &messages)?, options, messages) });
        core.map(|core| Self { core: Arc::new(core) })
            .map_err(|reason| Error::new(operation, None, reason))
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
            .resolve()
            .and_then(|options| vulkan::choose_adapter(options.adapter.as_deref()));
        info.map_err(|reason| Error::new("request_adapter", None, reason))
    }

    /// The device's one queue.
    pub fn queue(&self) -> Queue {
        Queue { core: Arc::clone(&self.core) }
    }

    /// Starts recording commands. The label names them in errors and debuggers.
    pub fn create_command_encoder(&self, label: Option<&str>) -> CommandEncoder {
        CommandEncoder::new(&self.core, label)
    }

    /// The adapter that the device runs on.
    pub fn info(&self) -> &AdapterInfo {
        &self.core.gpu.info
    }

    /// The limits in force.
    pub fn limits(&self) -> Limits {
        self.core.limits
    }

    /// The Vulkan handles and the queue's lock. Those of a device that vkbuf created are valid until
    /// it shuts down, so destroy whatever you make from them before that.
    pub fn raw(&self) -> RawDevice {
        self.core.gpu.raw.clone()
    }

    /// The device's Vulkan functions, for making pipelines and the like. They are valid for as long as
    /// the handles of [`raw`](Self::raw).
    pub fn ash_device(&self) -> &ash::Device {
        &self.core.gpu.device
    }

    /// Catches up with the GPU: completes pending results, wakes their futures and frees memory. It
    /// never blocks or submits. It is needed only with [`DeviceOptions::completion_thread`] off.
    ///
    /// # Errors
    ///
    /// `DeviceLost`, after everything pending has been completed.
    pub fn poll(&self) -> Result<()> {
        self.core.poll();
        self.core.progress.check().map_err(|reason| self.core.fail("poll", None, reason))
    }

    /// The counters since the device was created.
    pub fn stats(&self) -> Stats {
        let mut stats = *self.core.stats.lock();
        self.core.lanes.iter().for_each(|lane| stats += lane.lock().stats);
        Stats { allocations: self.core.store.lock().allocations(), ..stats }
    }

    /// Where the memory is now.
    pub fn memory_report(&self) -> MemoryReport {
        let mut report = self.core.store.lock().report();
        (report.staging_bytes, report.peak_staging_bytes) = self.core.staging.lock().bytes();
        report.held_bytes = self.core.held.load(Relaxed);
        for lane in &self.core.lanes {
            let lane = lane.lock();
            report.buffers += lane.live_buffers;
            report.buffer_bytes += lane.live_bytes;
        }
        report
    }

    /// Gives idle memory back: staging blocks, empty slabs and pools. It never submits or waits for
    /// the GPU, so to get everything, first wait for a [`Queue::flush`].
    pub fn trim(&self) {
        self.core.poll();
        self.core.trim();
        *self.core.spare_lists.lock() = Default::default();
        // A submit on another thread may be waiting for a queue lock that this thread holds.
        if let Some(mut submitter) = self.core.submitter.try_lock() {
            submitter.planner.trim();
        }
    }

    /// Takes what the Khronos layer has said, up to 1,000 messages, if
    /// [`DeviceOptions::vulkan_validation`] is on. After [`destroy`](Self::destroy) they include its
    /// report of leaks. Each is also logged through `tracing`, with the target `vkbuf::validation`.
    pub fn take_validation_messages(&self) -> Vec<String> {
        self.core.messages.take()
    }

    /// Why the device has stopped working, if it has.
    pub fn lost(&self) -> Option<LostReason> {
        self.core.progress.lost()
    }

    /// Completes when the device is lost or destroyed. It must be awaited or checked, never waited for.
    pub(crate) fn when_lost(&self) -> Pending<()> {
        Pending::new(&self.core, Ticket::new(ON_LOSS, false), "lost", None, || Ok(()))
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
    /// - `Operation`: a view is alive, and the error names its buffer; a `record_raw` closure is
    ///   running. (If this thread holds the queue lock, nothing at all has changed.)
    /// - `OutOfMemory`: the driver could not wait.
    pub fn destroy(&self) -> Result<()> {
        self.core
            .destroy()
            .map_err(|Refusal(reason, label)| self.core.fail("destroy", label.as_ref(), reason))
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
