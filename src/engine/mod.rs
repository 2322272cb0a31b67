//! The state that all handles of a device share, and the order of its locks.
//!
//! Three components each guard their own state and know nothing of one another: `queue`, `buffers`
//! and `staging`. Only `ops` and `teardown` combine them.
//!
//! Locks are taken in this order: one queue's submit lock, the lanes by index, a staging pool, the
//! store. The engine's queue lock is taken inside the submit lock or under none, and every other lock
//! is a leaf. No wait for the GPU holds one, but for the queue lock in a last-resort `vkQueueWaitIdle`.

mod buffers;
mod ops;
mod queue;
mod settings;
mod staging;
mod teardown;

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use ash::vk;

pub(crate) use ops::{
    Arena, ArenaSettings, Buffer, BufferInner, BufferSettings, Commands, DeclaredUse, Description,
    EngineUse, Frame, Notice, Readback, Share, StagedBytes, Uploader, UploaderSettings, View, Work,
    Writer,
};
pub(crate) use settings::Settings;

use crate::error::{Error, Outcome, Reason, Refusal};
use crate::plan::Tuning;
use crate::stats::{Heap, MemoryReport, Stats};
use crate::util::{Copier, Mutex, QuickLock};
use crate::vulkan::{Gpu, MemorySettings, Messages, Owner, RawDevice, RawQueue, Store};
use buffers::Lanes;
use ops::{LaneExtra, Lists, Pace};
use queue::Queue;
use staging::Pool;

pub(crate) struct Engine {
    gpu: Arc<Gpu>,
    settings: Settings,
    queue: Queue,
    /// The queue that uploaders have to themselves.
    transfer: Option<Queue>,
    lanes: Lanes<LaneExtra>,
    staging: Arc<Pool>,
    store: Arc<Store>,
    copier: Copier,
    /// What is not counted in a lane.
    stats: Mutex<Stats>,
    /// [`MemoryReport::held_bytes`].
    held: Arc<AtomicU64>,
    /// Bytes that cannot be freed until there is another submit.
    unflushed_garbage: AtomicU64,
    /// Arenas whose memory the engine may still be given to read.
    arenas: AtomicUsize,
    spare_lists: QuickLock<Lists>,
    pace: QuickLock<Pace>,
    messages: Arc<Messages>,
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
impl UnwindSafe for Engine {}
impl RefUnwindSafe for Engine {}

impl Engine {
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
        let store = Store::new(
            Arc::clone(&gpu),
            MemorySettings { direct_writes, memory_budget, kept_memory },
        );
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
        let engine = Arc::new(Self {
            queue,
            transfer,
            lanes: Lanes::default(),
            staging: Pool::new(
                settings.staging_share(settings.staging_budget),
                tuning.staging_block,
            ),
            copier: Copier::new(settings.copy_threads),
            stats: Mutex::default(),
            held: Arc::default(),
            unflushed_garbage: AtomicU64::new(0),
            arenas: AtomicUsize::new(0),
            spare_lists: QuickLock::default(),
            pace: QuickLock::default(),
            owner: Mutex::new(owner),
            gpu,
            settings,
            store,
            messages,
        });
        let (info, options) = (&engine.gpu.info, &engine.settings);
        tracing::info!(device = info.name, driver = info.driver, ?options, "opened");
        Ok(engine)
    }

    #[inline]
    pub(crate) fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    #[inline]
    pub(crate) fn max_buffer_size(&self) -> u64 {
        self.settings.max_buffer_size.unwrap_or(self.gpu.info.max_buffer_size)
    }

    /// The option, rounded down to whole blocks.
    pub(crate) fn staging_budget(&self) -> u64 {
        self.staging.capacity()
    }

    pub(crate) fn take_validation_messages(&self) -> Vec<String> {
        self.messages.take()
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut stats = *self.stats.lock();
        self.lanes.each().for_each(|lane| stats += lane.stats());
        stats += self.store.stats();
        stats
    }

    pub(crate) fn memory_report(&self) -> MemoryReport {
        let mut report = self.store.report();
        (report.staging_bytes, report.peak_staging_bytes) = self.staging.bytes();
        report.held_bytes = self.held.load(Relaxed);
        self.lanes.each().for_each(|lane| lane.report(&mut report));
        report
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
        Error::new(operation, label, reason)
    }

    /// As [`fail`](Self::fail).
    #[cold]
    pub(crate) fn refuse(&self, operation: &'static str, refusal: Refusal) -> Error {
        self.fail(operation, refusal.label(), refusal.reason.clone())
    }

    /// Completes the pending results whose time is known to have come. Must run under no lock.
    fn notify(&self) {
        self.queues().for_each(|queue| queue.progress().notify());
    }

    fn queues(&self) -> impl Iterator<Item = &Queue> {
        [&self.queue].into_iter().chain(&self.transfer)
    }

    fn queue_of(&self, route: Route) -> &Queue {
        self.transfer.as_ref().filter(|_| route == Route::Transfer).unwrap_or(&self.queue)
    }

    /// Refuses a call that may need a queue while this thread is inside the lock of either.
    fn check_queues_unlocked(&self) -> Outcome {
        if self.queues().any(Queue::is_locked_here) { Err(Reason::QueueLockHeld) } else { Ok(()) }
    }
}
