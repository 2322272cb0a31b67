//! The state that all handles of a device share.
//!
//! Locks are taken in the order of the fields: `submitter`, `lanes` (by index), `staging`, `store`.
//! The engine's queue lock is taken inside `submitter` or under none, and every other lock is a leaf.
//! No wait for the GPU holds any of them, but for the queue lock in a last-resort `vkQueueWaitIdle`.

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::copier::Copier;
use super::lane::{LANES, LaneLock};
use super::progress::Progress;
use super::recording::Lists;
use super::submit::Submitter;
use super::{DeviceOptions, Limits};
use crate::error::{Error, Outcome, Reason};
use crate::plan::Staging;
use crate::quick_lock::QuickLock;
use crate::stats::Stats;
use crate::sync::Mutex;
use crate::vulkan::{Gpu, HostRange, Messages, RawDevice, Recorder, Store, Timeline};

pub(super) struct Core {
    pub(super) submitter: Mutex<Submitter>,
    pub(super) lanes: [LaneLock; LANES],
    pub(super) staging: Mutex<Staging<HostRange>>,
    pub(super) store: QuickLock<Store>,

    pub(super) gpu: Arc<Gpu>,
    pub(super) options: DeviceOptions,
    pub(super) limits: Limits,
    /// The staging pool's block size, to be read without its lock.
    pub(super) block_size: u64,
    pub(super) progress: Arc<Progress>,
    pub(super) copier: Copier,
    /// What is not counted in a lane.
    pub(super) stats: Mutex<Stats>,
    /// [`MemoryReport::held_bytes`](crate::MemoryReport::held_bytes).
    pub(super) held: Arc<AtomicU64>,
    /// Bytes that cannot be freed until there is another submit.
    pub(super) unflushed_garbage: AtomicU64,
    pub(super) spare_lists: QuickLock<Lists>,
    pub(super) next_lane: AtomicUsize,
    /// How many `record_raw` closures are running.
    pub(super) recordings: AtomicUsize,
    pub(super) messages: Arc<Messages>,
    pub(super) owner: Mutex<Option<Arc<dyn Any + Send + Sync>>>,
}

// No user code but a logger runs under its locks, so no panic leaves its state half-changed.
impl UnwindSafe for Core {}
impl RefUnwindSafe for Core {}

impl Core {
    /// # Safety
    ///
    /// That of [`Device::from_raw`](crate::Device::from_raw).
    pub(super) unsafe fn new(
        mut raw: RawDevice,
        options: DeviceOptions,
        messages: Arc<Messages>,
    ) -> Outcome<Self> {
        // Declared first, so that a failure below drops it last.
        let owner = raw.owner.take();
        // SAFETY: the caller's contract.
        let gpu = Arc::new(unsafe { Gpu::adopt(raw) }?);
        let staging = Staging::new(options.staging_budget, gpu.tuning().staging_block);
        let limits = options.limits(gpu.info.max_buffer_size, staging.capacity())?;
        let timeline = Timeline::new(Arc::clone(&gpu))?;
        let recorder = Recorder::new(Arc::clone(&gpu), timeline.semaphore)
            .inspect_err(|_| timeline.close())?;
        tracing::info!(device = gpu.info.name, driver = gpu.info.driver, ?options, "opened");
        Ok(Self {
            submitter: Mutex::new(Submitter::new(recorder, gpu.tuning())),
            lanes: Default::default(),
            block_size: staging.block_size(),
            staging: Mutex::new(staging),
            store: QuickLock::new(Store::new(Arc::clone(&gpu), options.direct_writes)),
            progress: Arc::new(Progress::new(timeline, !gpu.is_cpu(), options.deterministic)),
            copier: Copier::new(options.copy_threads),
            stats: Mutex::default(),
            held: Arc::default(),
            unflushed_garbage: AtomicU64::new(0),
            spare_lists: QuickLock::default(),
            next_lane: AtomicUsize::new(0),
            recordings: AtomicUsize::new(0),
            owner: Mutex::new(owner),
            messages,
            gpu,
            options,
            limits,
        })
    }

    /// Turns a failure into the caller's error. If the device is lost, everything pending completes,
    /// so this must run under no lock.
    #[cold]
    pub(super) fn fail(
        &self,
        operation: &'static str,
        label: Option<&Arc<str>>,
        reason: Reason,
    ) -> Error {
        self.progress.latch(&reason);
        if self.progress.lost().is_some() {
            self.progress.notify();
        }
        Error::new(operation, label, reason)
    }

    /// Catches up with the GPU without blocking: frees memory and completes pending results.
    pub(super) fn poll(&self) {
        self.progress.refresh();
        self.reclaim();
        self.progress.notify();
    }

    /// Frees what the GPU is known to have finished with.
    pub(super) fn reclaim(&self) {
        let reached = self.progress.reusable();
        self.staging.lock().reclaim(reached);
        self.store.lock().reclaim(reached);
    }
}
