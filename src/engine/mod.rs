//! All that the handles of one device share, which is its [`Core`], and the operations on that.
//!
//! `queue` and `lanes` each guard their own state, and know nothing of one another. The other folders are
//! the operations. Each validates, does its work under the locks, and only after releasing them wakes a
//! future, drops a handle or copies more than [`BRIEF`] bytes.
//!
//! Locks are taken in this order: an uploader's, one queue's submit lock, the lanes by index, and then any
//! one of the rest. The engine's queue lock is taken inside the submit lock or under none. No wait for the
//! GPU holds a lock that a frame needs, but for the queue lock in a last-resort `vkQueueWaitIdle`.

mod arena;
mod backlog;
mod buffer;
mod commands;
mod drop_later;
mod lanes;
mod queue;
mod read;
mod registry;
mod settings;
mod submit;
mod teardown;
mod upload;
mod write;
mod write_list;

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use ash::vk;

pub(crate) use arena::{Arena, ArenaSettings, Frame};
pub(crate) use backlog::May;
pub(crate) use buffer::{
    Buffer, BufferInner, BufferSettings, Description, EngineUse, Pool, PoolSettings, Share, View,
    defragment,
};
pub(crate) use commands::{Commands, DeclaredUse, blame};
pub(crate) use read::Read;
pub(crate) use settings::Settings;
pub(crate) use submit::{Notice, Work};
pub(crate) use upload::{Uploader, UploaderSettings};
pub(crate) use write::{Scattered, StagedBytes, Write, Writer};

use crate::error::{Error, Outcome, Reason, Refusal};
use crate::flags::Location;
use crate::memory_map::{MemoryMap, Totals};
use crate::plan::{ALIGNMENT, Home, KEPT_SUBMITS, Serial, Tuning};
use crate::stats::{Heap, MemoryReport, Stats};
use crate::util::{Copier, Mutex, QuickLock};
use crate::vulkan::{
    Gpu, LastUse, Mark, MemorySettings, Messages, Owner, RawDevice, RawQueue, Store,
};
use backlog::Backlog;
use lanes::Lanes;
use queue::Queue;
use registry::Registry;

/// The most bytes that one call copies or zeroes under a lane's lock: a few microseconds' worth.
const BRIEF: u64 = 64 << 10;

pub(crate) struct Core {
    gpu: Arc<Gpu>,
    settings: Settings,
    queue: Queue,
    /// The queue that uploaders have to themselves.
    transfer: Option<Queue>,
    lanes: Lanes<buffer::Spares>,
    store: Arc<Store>,
    copier: Copier,
    /// What is not counted in a lane.
    stats: Mutex<Stats>,
    /// The writes that both an uploader and a lane have counted.
    counted_twice: Mutex<Stats>,
    /// The part of [`MemoryReport::held_bytes`] that is on the heap.
    held: Arc<AtomicU64>,
    arenas: Registry<arena::Blocks>,
    uploads: Registry<upload::Batch>,
    /// The submit at which those last gave back what they had not used for a while.
    aged: Mark,
    stranded: Mutex<Vec<upload::Stranded>>,
    /// The position at which the last `defragment` used up its bytes.
    defragmented: AtomicUsize,
    values: drop_later::Values,
    spare_lists: QuickLock<Vec<commands::Lists>>,
    pace: QuickLock<submit::Pace>,
    race: QuickLock<write::Race>,
    messages: Arc<Messages>,
    /// No other thread can be waiting for a queue lock, so the last flush may run inside one.
    is_dropping: bool,
    /// Teardown destroys the device's objects under this lock, and then takes the owner.
    owner: Mutex<Option<Owner>>,
}

/// Which queue some work goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Route {
    Main,
    /// The transfer queue if there is one, and otherwise the main queue.
    Transfer,
}

// A panic under its locks can only come from a logger or the queue lock, and is undone like an error.
impl UnwindSafe for Core {}
impl RefUnwindSafe for Core {}

impl Core {
    /// # Safety
    ///
    /// That of [`Device::from_raw`](crate::Device::from_raw).
    pub(crate) unsafe fn new(
        mut raw: RawDevice,
        settings: Settings,
        messages: Arc<Messages>,
    ) -> Outcome<Arc<Self>> {
        // Declared first, so that a failure below drops it last.
        let owner = raw.owner.take();
        // SAFETY: the caller's contract.
        let gpu = Arc::new(unsafe { Gpu::adopt(raw) }?);
        settings.check_against(&gpu.info)?;
        let Settings { direct_writes, memory_budget, kept_memory, .. } = settings;
        let staging_budget =
            settings.staging_share(settings.staging_budget) / ALIGNMENT * ALIGNMENT;
        let memory = MemorySettings { direct_writes, memory_budget, kept_memory, staging_budget };
        let (store, settings) =
            (Store::new(Arc::clone(&gpu), memory)?, Settings { staging_budget, ..settings });
        let tuning = gpu.tuning();
        let open = |raw: &RawQueue, tuning| {
            Queue::new(&gpu, raw.clone(), Arc::clone(&store), tuning, settings.deterministic)
        };
        let queue = open(&gpu.main_queue, tuning)?;
        let without_shader = Tuning { scatter_max: 0, ..tuning };
        let transfer =
            (gpu.transfer_queue.as_ref().map(|raw| open(raw, without_shader)).transpose())
                // SAFETY: nothing has used the main queue, or has it.
                .inspect_err(|_| unsafe { queue.close(&gpu) })?;
        let core = Arc::new(Self {
            queue,
            transfer,
            lanes: Lanes::default(),
            copier: Copier::new(settings.copy_threads),
            stats: Mutex::default(),
            held: Arc::default(),
            arenas: Registry::default(),
            uploads: Registry::default(),
            aged: Mark::default(),
            stranded: Mutex::default(),
            counted_twice: Mutex::default(),
            defragmented: AtomicUsize::new(0),
            values: Default::default(),
            spare_lists: QuickLock::default(),
            pace: QuickLock::default(),
            race: QuickLock::default(),
            is_dropping: false,
            owner: Mutex::new(owner),
            gpu,
            settings,
            store,
            messages,
        });
        let (info, options) = (&core.gpu.info, &core.settings);
        tracing::info!(device = info.name, driver = info.driver, ?options, "opened");
        Ok(core)
    }

    #[inline]
    pub(crate) fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    #[inline]
    pub(crate) fn max_buffer_size(&self) -> u64 {
        self.settings.max_buffer_size.unwrap_or(self.gpu.info.max_buffer_size)
    }

    /// The option, lowered to its share of the memory budget and rounded down.
    pub(crate) fn staging_budget(&self) -> u64 {
        self.settings.staging_budget
    }

    pub(crate) fn take_validation_messages(&self) -> Vec<String> {
        self.messages.take()
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut stats = *self.stats.lock();
        self.lanes.each().for_each(|lane| stats += lane.stats());
        stats += self.store.stats();
        stats - *self.counted_twice.lock()
    }

    pub(crate) fn memory_report(&self) -> MemoryReport {
        let mut report = self.store.report();
        report.held_bytes += self.held.load(Relaxed);
        self.lanes.each().for_each(|lane| lane.report(&mut report));
        report
    }

    pub(crate) fn memory_map(&self) -> MemoryMap {
        self.store.memory_map()
    }

    pub(crate) fn heaps(&self) -> Vec<Heap> {
        let drivers = self.gpu.pin().ok().and_then(|pin| self.gpu.heap_budgets(pin.live()));
        let ours = self.store.heap_bytes();
        let heap = |(index, heap): (usize, &vk::MemoryHeap)| Heap {
            size: heap.size,
            device_local: heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL),
            allocated_bytes: ours[index],
            driver_budget: drivers.map(|all| all[index].0),
            driver_usage: drivers.map(|all| all[index].1),
        };
        self.gpu.heaps.iter().enumerate().map(heap).collect()
    }

    /// Turns a failure into the caller's error. If the device is lost, everything pending completes,
    /// so this must run under no lock.
    #[cold]
    pub(crate) fn fail(
        &self,
        operation: &'static str,
        label: Option<&Arc<str>>,
        reason: Reason,
    ) -> Error {
        self.gpu.latch(&reason);
        if self.gpu.lost().is_some() {
            self.notify();
        }
        let mut totals = Totals::default();
        if reason.is_out_of_device_memory() {
            self.store.each_part(|_, part| totals.add(&part));
        }
        Error::with_holders(operation, label, reason, totals.largest_holders())
    }

    /// As [`fail`](Self::fail).
    #[cold]
    pub(crate) fn refuse(&self, operation: &'static str, refusal: Refusal) -> Error {
        self.fail(operation, refusal.label(), refusal.reason.clone())
    }

    /// Catches up with the GPU without blocking: frees memory and completes pending results. Like the next
    /// few methods, it must run under no lock.
    pub(crate) fn poll(&self) {
        self.catch_up();
        self.notify();
    }

    /// Completes the pending results whose time is known to have come.
    fn notify(&self) {
        self.queues().for_each(|queue| queue.progress().notify());
    }

    /// Asks how far the GPU has got, and frees what that allows.
    fn catch_up(&self) {
        self.refresh();
        self.reclaim();
    }

    /// Asks how far the GPU has got. Unless it is a loss, a failure only means no news.
    fn refresh(&self) {
        self.queues().for_each(|queue| queue.progress().refresh());
        let _ = self.gpu.timelines.refresh(&self.gpu);
    }

    /// Frees what the GPU is known to have finished with.
    fn reclaim(&self) {
        self.transfer.iter().for_each(|transfer| _ = transfer.reclaim());
        let reached = self.queue.reclaim();
        self.sweep_if(self.store.reclaim(reached));
        if self.aged.get() < reached.before(KEPT_SUBMITS / 4) {
            self.aged.raise(reached);
            self.shed(false);
        }
    }

    /// Has the pools, the arenas and the uploaders give back what has lain idle since the last call, or `all` that is idle.
    fn shed(&self, all: bool) {
        self.store.shed_pools(None, all);
        self.arenas.alive().iter().for_each(|arena| arena.shed(all));
        self.uploads.alive().iter().for_each(|batch| batch.shed());
    }

    /// Gives back all that is idle: blocks, kept memory, Vulkan's pools and scratch memory.
    pub(crate) fn trim(&self) {
        self.shed(true);
        self.store.trim();
        self.sweep();
        if let Ok(pin) = self.gpu.pin() {
            self.queues().for_each(|queue| queue.trim(pin.live()));
        }
        *self.spare_lists.lock() = Vec::new();
        for mut lane in self.lanes.each() {
            buffer::Spares::trim(&mut lane);
            lane.trim();
        }
    }

    /// Allocates ahead, for buffers at `location`.
    pub(crate) fn reserve(&self, location: Location, bytes: u64) -> Outcome {
        self.gpu.check()?;
        self.backlog(May::Submit).allocate(bytes, || self.store.reserve(Home::At(location), bytes))
    }

    fn backlog(&self, may: May) -> Backlog<'_> {
        Backlog { core: self, may }
    }

    /// The serial of a submit that the next flush is sure to make, after all that the engine has
    /// submitted so far.
    fn after_the_engines_work(&self) -> Serial {
        self.lanes.lock(0).owe_submit()
    }

    /// The end of the engine's work, from a value of any timeline. It gives `None` for a value of
    /// vkbuf's own that has not been submitted, which nothing may wait for, and on a lost device.
    ///
    /// # Safety
    ///
    /// The semaphore is a timeline semaphore of this device. It lives until it has reached the value
    /// and a later submit has begun, or until the device is destroyed.
    unsafe fn last_use_at(
        &self,
        point @ (semaphore, value): (vk::Semaphore, u64),
    ) -> Option<LastUse> {
        self.gpu.check().ok()?;
        let (serial, main) = (Serial::from_value(value), self.queue.progress());
        let own = |queue: &&Queue| queue.progress().timeline().semaphore() == semaphore;
        match self.queues().find(own) {
            Some(queue) if serial > queue.progress().submitted() => None,
            Some(queue) if std::ptr::eq(queue, &self.queue) => Some(LastUse::at(serial)),
            Some(transfer) => Some(LastUse::after(transfer.point(serial))),
            None => {
                let named_at = self.settings.deterministic.then(|| main.submitted());
                // SAFETY: every submit begins by refreshing the engine's timelines.
                Some(LastUse::after([unsafe { self.gpu.timelines.point(point, named_at) }]))
            }
        }
    }

    fn queues(&self) -> impl Iterator<Item = &Queue> {
        [&self.queue].into_iter().chain(&self.transfer)
    }

    fn queue_of(&self, route: Route) -> &Queue {
        self.transfer.as_ref().filter(|_| route == Route::Transfer).unwrap_or(&self.queue)
    }

    /// Refuses a call that may need a queue while this thread is inside the lock of either.
    fn check_queues_unlocked(&self) -> Outcome {
        let is_locked = self.queues().any(|queue| queue.lock().is_held_here());
        if is_locked && !self.is_dropping { Err(Reason::QueueLockHeld) } else { Ok(()) }
    }
}
