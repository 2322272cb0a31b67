//! The device handle: opening, creating buffers, reports and shutdown.

use std::fmt;
use std::sync::Arc;

use bytemuck::NoUninit;

use super::{
    Arena, ArenaOptions, Buffer, BufferDescriptor, BufferOptions, CommandEncoder, DeviceOptions,
    ImportOptions, Limits, Pending, Pool, PoolOptions, Queue, Uploader, UploaderOptions,
};
use crate::engine::{self, Core, May, Notice, Settings, Write};
use crate::error::{Error, LostReason, Outcome, Result};
use crate::flags::Location;
use crate::memory_map::MemoryMap;
use crate::stats::{Heap, MemoryReport, Stats};
use crate::validate::{BufferUsages, MAX_MAPPED_AT_CREATION};
use crate::vulkan::{self, AdapterInfo, Messages, RawDevice};

/// A Vulkan device, one of its queues, and perhaps a second for uploaders. Clones are the same device.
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
    ///   with Vulkan 1.1 and timeline semaphores, no such adapter or no validation layer; an option
    ///   or a `VKBUF_` variable is not valid.
    /// - `OutOfMemory` or `Internal`: the driver failed.
    pub fn new(options: DeviceOptions) -> Result<Self> {
        Self::open("Device::new", options, |options, messages| {
            vulkan::open(
                options.adapter.as_deref(),
                options.transfer_queue,
                options.vulkan_validation.then(|| Arc::clone(messages)),
            )
        })
    }

    /// Adopts an engine's device. vkbuf loads no library, destroys none of these handles, and never
    /// calls `vkDeviceWaitIdle`.
    ///
    /// # Errors
    ///
    /// - `Unsupported`, naming what is missing: a handle is null; the version is below 1.1; timeline
    ///   semaphores are off; a queue family does not exist or cannot transfer; the transfer queue is the
    ///   main queue; an option is not valid.
    /// - `OutOfMemory` or `Internal`: the driver failed.
    ///
    /// # Safety
    ///
    /// - The handles are valid and belong together, and the version and the features are true.
    /// - They stay valid until [`destroy`](Self::destroy) has returned `Ok` or the owner is dropped.
    /// - Every other use of the queue, and `vkDeviceWaitIdle`, happens under `raw.lock`. The same goes
    ///   for a transfer queue and its lock.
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
        let core = options.0.resolve().and_then(|settings| unsafe {
            Core::new(raw(&settings, &messages)?, settings, messages)
        });
        core.map(|core| Self { core }).map_err(|reason| Error::new(operation, None, reason))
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

    /// The device's main queue. Only an [`Uploader`] uses a transfer queue.
    pub fn queue(&self) -> Queue {
        Queue { core: Arc::clone(&self.core) }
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

    /// As [`create_buffer`](Self::create_buffer), in a chosen kind of memory. A buffer at
    /// [`Location::Host`] or [`Location::DeviceMapped`] is zeroed at once, and has a
    /// [`host_pointer`](crate::SharedBuffer::host_pointer).
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// let usage = BufferUsages::STORAGE;
    /// let descriptor = BufferDescriptor { label: None, size: 4, usage, mapped_at_creation: false };
    /// let counter = device.create_buffer_in(Location::Host, &descriptor)?.share()?;
    /// assert_eq!(unsafe { counter.host_pointer().unwrap().cast::<u32>().read() }, 0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for `create_buffer`.
    pub fn create_buffer_in(
        &self,
        location: Location,
        descriptor: &BufferDescriptor<'_>,
    ) -> Result<Buffer> {
        self.create("create_buffer_in", descriptor, BufferOptions::new().location(location))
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
        let written = Write::new(&buffer.0, buffer.0.shape().whole(), data).make(May::Submit);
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
        let wanted = descriptor.to_description();
        let buffer = wanted.create(&self.core, options.0);
        buffer
            .map(Buffer)
            .map_err(|reason| self.core.fail(operation, wanted.label.as_ref(), reason))
    }

    /// Adopts `descriptor.size` bytes of the engine's own `VkBuffer` as a [`Buffer`]. Its contents count as
    /// written, and vkbuf touches no byte outside the range. Without `STORAGE_BUFFER` usage, many small
    /// writes cost more. The call submits only to wait for a dropped import of the same bytes.
    ///
    /// ```
    /// # use vkbuf::{ash::vk, *};
    /// # let device = Device::new(DeviceOptions::default())?;
    /// # let ash = device.ash_device();
    /// let vulkan_usage = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
    /// # let (handle, memory) = unsafe {
    /// #     let info = vk::BufferCreateInfo::default().size(512).usage(vulkan_usage);
    /// #     let handle = ash.create_buffer(&info, None).unwrap();
    /// #     let needs = ash.get_buffer_memory_requirements(handle);
    /// #     let info = vk::MemoryAllocateInfo::default()
    /// #         .allocation_size(needs.size)
    /// #         .memory_type_index(needs.memory_type_bits.trailing_zeros());
    /// #     let memory = ash.allocate_memory(&info, None).unwrap();
    /// #     ash.bind_buffer_memory(handle, memory, 0).unwrap();
    /// #     (handle, memory)
    /// # };
    /// // `handle` is the engine's VkBuffer, of 512 bytes and with that usage.
    /// let usage = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    /// let descriptor = BufferDescriptor { label: None, size: 256, usage, mapped_at_creation: false };
    /// let options = ImportOptions::new(handle, 256, vulkan_usage);
    /// let second_half = unsafe { device.import_buffer(&descriptor, options) }?;
    /// device.queue().write_buffer(&second_half, 0, &[1u8, 2, 3, 4])?;
    /// assert_eq!(*device.queue().read_buffer(&second_half, ..4)?.wait()?, [1, 2, 3, 4]);
    ///
    /// drop(second_half);
    /// device.queue().flush()?.wait()?;
    /// unsafe { ash.destroy_buffer(handle, None) };
    /// # unsafe { ash.free_memory(memory, None) };
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - `Validation`: as for [`create_buffer`](Self::create_buffer); the handle is null, or the offset is
    ///   not a multiple of 256; the descriptor has a map usage or is mapped at creation; the Vulkan usage
    ///   cannot serve the descriptor's; the range overlaps a live import's.
    /// - `OutOfMemory`.
    ///
    /// # Safety
    ///
    /// - The handle is a bound `VkBuffer` of this device, which has the stated usage and contains the range.
    ///   vkbuf's queue family may use it, and no other buffer of vkbuf's aliases its memory.
    /// - It stays so until the owner is dropped. With no owner, that is until the device is destroyed, or
    ///   until the buffer has been dropped and a later [`Queue::flush`] has finished. Guards, views,
    ///   writers, unsubmitted commands and an uploader's unsent writes each hold a clone of the buffer.
    /// - Earlier work on the range has finished, or is ordered before vkbuf's by a barrier or a semaphore.
    ///   Meanwhile the engine uses the range only as it would any other `Buffer`, or on the host while
    ///   vkbuf has no work on it.
    pub unsafe fn import_buffer(
        &self,
        descriptor: &BufferDescriptor<'_>,
        options: ImportOptions,
    ) -> Result<Buffer> {
        let wanted = descriptor.to_description();
        // SAFETY: the caller's contract.
        let buffer = unsafe { wanted.import(&self.core, &options.0) };
        buffer
            .map(Buffer)
            .map_err(|reason| self.core.fail("import_buffer", wanted.label.as_ref(), reason))
    }

    /// Allocates ahead, so that `bytes` are free in one piece for buffers at `location`, and keeps that memory
    /// until [`trim`](Self::trim). Uploaders can use what is reserved at [`Location::Host`]. It may submit, to
    /// get memory back.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// device.reserve(Location::Device, 64 << 20)?;
    /// let before = device.stats();
    /// let usage = BufferUsages::VERTEX | BufferUsages::COPY_DST;
    /// let descriptor = BufferDescriptor { label: None, size: 20 << 20, usage, mapped_at_creation: false };
    /// let meshes = [device.create_buffer(&descriptor)?, device.create_buffer(&descriptor)?];
    /// assert_eq!((device.stats() - before).driver_allocations, 0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `OutOfMemory`.
    pub fn reserve(&self, location: Location, bytes: u64) -> Result<()> {
        self.core.reserve(location, bytes).map_err(|reason| self.core.fail("reserve", None, reason))
    }

    /// Creates an [`Arena`], with its first block. It may submit, to get memory back.
    ///
    /// # Errors
    ///
    /// - `Validation`: the location is not `Host` or `DeviceMapped`; the block size is 0; the budget is
    ///   under 256 bytes.
    /// - `OutOfMemory`.
    pub fn create_arena(&self, options: ArenaOptions) -> Result<Arena> {
        let label = options.0.label.clone();
        let arena = engine::Arena::new(&self.core, options.0);
        arena.map(Arena).map_err(|reason| self.core.fail("create_arena", label.as_ref(), reason))
    }

    /// Creates a [`Pool`], with its first block. It may submit, to get memory back.
    ///
    /// # Errors
    ///
    /// - `Validation`: the usage is empty, unknown or a map usage; the block size is 0; the budget is under 256 bytes;
    ///   the device has no such queue family.
    /// - `OutOfMemory`.
    pub fn create_pool(&self, options: PoolOptions) -> Result<Pool> {
        let label = options.0.label.clone();
        let pool = engine::Pool::new(&self.core, options.0).map(|pool| Pool(Arc::new(pool)));
        pool.map_err(|reason| self.core.fail("create_pool", label.as_ref(), reason))
    }

    /// Creates an [`Uploader`]. It allocates nothing until its first write.
    ///
    /// # Errors
    ///
    /// `Validation`: the budget is under 1 KiB.
    pub fn create_uploader(&self, options: UploaderOptions) -> Result<Uploader> {
        let label = options.0.label.clone();
        let uploader = engine::Uploader::new(&self.core, options.0).map(Uploader);
        uploader.map_err(|reason| self.core.fail("create_uploader", label.as_ref(), reason))
    }

    /// Starts recording commands. The label names them in errors and debuggers.
    pub fn create_command_encoder(&self, label: Option<&str>) -> CommandEncoder {
        CommandEncoder::new(&self.core, label)
    }

    /// The adapter that the device runs on.
    pub fn info(&self) -> &AdapterInfo {
        &self.core.gpu().info
    }

    /// The limits in force.
    pub fn limits(&self) -> Limits {
        Limits {
            max_buffer_size: self.core.max_buffer_size(),
            max_mapped_at_creation: MAX_MAPPED_AT_CREATION,
            staging_budget: self.core.staging_budget(),
            transfer_queue_family: self.core.gpu().transfer_queue.as_ref().map(|it| it.family),
        }
    }

    /// The Vulkan handles and the queue's lock. Those of a device that vkbuf created are valid until
    /// it shuts down, so destroy whatever you make from them before that.
    pub fn raw(&self) -> RawDevice {
        self.core.gpu().raw.clone()
    }

    /// The device's Vulkan functions, for making pipelines and the like. They are valid for as long as
    /// the handles of [`raw`](Self::raw).
    pub fn ash_device(&self) -> &ash::Device {
        &self.core.gpu().device
    }

    /// Catches up with the GPU: completes pending results, wakes their futures and frees memory. It
    /// never blocks or submits. It is needed only with [`DeviceOptions::completion_thread`] off.
    ///
    /// # Errors
    ///
    /// `DeviceLost`, after everything pending has been completed.
    pub fn poll(&self) -> Result<()> {
        self.core.poll();
        self.core.gpu().check().map_err(|reason| self.core.fail("poll", None, reason))
    }

    /// The counters since the device was created.
    pub fn stats(&self) -> Stats {
        self.core.stats()
    }

    /// Where the memory is now.
    pub fn memory_report(&self) -> MemoryReport {
        self.core.memory_report()
    }

    /// Each allocation, and what lies where in it. It takes time for each buffer, and holds up no other thread. A part
    /// that another thread changes meanwhile may be missing.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// let _rock = device.create_buffer_init(Some("rock"), BufferUsages::VERTEX, &[0u8; 4096])?;
    /// let map = device.memory_map();
    /// assert!(map.to_string().contains(r#"4.0 KiB       1  "rock""#));
    /// assert!(map.to_svg().starts_with("<svg"));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn memory_map(&self) -> MemoryMap {
        self.core.memory_map()
    }

    /// The device's memory heaps, with vkbuf's share of each and the driver's budget.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// let buffer = device.create_buffer_init(None, BufferUsages::VERTEX, &[0u8; 4096])?;
    /// let heap = device.heaps()[buffer.heap().unwrap()];
    /// assert!(heap.device_local && heap.allocated_bytes >= 4096);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn heaps(&self) -> Vec<Heap> {
        self.core.heaps()
    }

    /// Gives idle memory back: what is kept or reserved, and every idle block of an arena or a pool but its first. It never
    /// submits or waits for the GPU, so to get everything, first wait for a [`Queue::flush`] and for the uploads
    /// in flight.
    pub fn trim(&self) {
        self.core.poll();
        self.core.trim();
    }

    /// Takes what the Khronos layer has said, up to 1,000 messages, if
    /// [`DeviceOptions::vulkan_validation`] is on. After [`destroy`](Self::destroy) they include its
    /// report of leaks. Each is also logged through `tracing`, with the target `vkbuf::validation`.
    pub fn take_validation_messages(&self) -> Vec<String> {
        self.core.take_validation_messages()
    }

    /// Why the device has stopped working, if it has.
    pub fn lost(&self) -> Option<LostReason> {
        self.core.gpu().lost()
    }

    /// Completes when the device is lost or destroyed. It must be awaited or checked, never waited for.
    pub(crate) fn when_lost(&self) -> Pending<()> {
        Pending::of_notice(Notice::of_loss(&self.core), "lost", None)
    }

    /// Submits what is pending, each [`Uploader`]'s batch included, waits for it, and frees everything, shared
    /// buffers included.
    ///
    /// Once it has returned `Ok`, vkbuf's threads have stopped and its owner is dropped. Handles that
    /// survive give `DeviceLost` and make no Vulkan call, even when dropped, so an engine may destroy
    /// its `VkDevice`. It may be repeated. Of two calls at once, only the later to return is sure to find
    /// the threads stopped and the owner dropped.
    ///
    /// # Errors
    ///
    /// - `Operation`, which names what is still in use: a view, a writer, an arena's open frame with bytes in
    ///   it, a `record_raw` closure, or the queue lock on this thread. Nothing has changed.
    /// - `OutOfMemory`: the driver could not submit or wait. No write is lost, and the call may be repeated.
    pub fn destroy(&self) -> Result<()> {
        self.core.destroy().map_err(|refusal| self.core.refuse("destroy", refusal))
    }

    /// Loses the device, so that no new view can be had, even while views stand in the way of `destroy`.
    pub(crate) fn lose(&self) {
        let _ = self.core.lose(true);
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
