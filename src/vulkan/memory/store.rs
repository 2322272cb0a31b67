//! Owns every block, and takes each region back with the last use after which it is free.
//!
//! Its lock is held only for bookkeeping. Vulkan objects that are no longer needed collect in a list,
//! which [`Store::sweep`] destroys under no lock. `supply` makes new ones in the same spirit.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use ash::vk;
use slab::Slab;

use super::allocation::DriverMemory;
use super::block::padded;
use super::{Lender, Owner, Region};
use crate::plan::{Chunks, Cut, Extent, Home, KEPT_SUBMITS, Serial, SerialQueue, Slabs, block_of};
use crate::stats::{MemoryReport, Stats};
use crate::util::QuickLock;
use crate::vulkan::{Gpu, LastUse, Milestone, MilestoneQueue};

/// [`DeviceOptions`](crate::DeviceOptions) describes each field.
#[derive(Clone, Copy)]
pub(crate) struct MemorySettings {
    pub(crate) direct_writes: bool,
    pub(crate) memory_budget: u64,
    pub(crate) kept_memory: u64,
}

pub(crate) struct Store {
    pub(super) gpu: Arc<Gpu>,
    pub(super) settings: MemorySettings,
    pub(super) state: QuickLock<State>,
}

// A panic under its lock can only come from a logger, and at worst leaks one cut.
impl RefUnwindSafe for Store {}

pub(super) struct State {
    /// By block number.
    pub(super) blocks: Slab<Block>,
    /// By [`Home::index`].
    pub(super) slabs: [Slabs; Home::COUNT],
    pub(super) chunks: Chunks,
    /// By chunk.
    pub(super) memory: HashMap<usize, DriverMemory>,
    /// The end of each import that is not empty, by its handle and offset.
    pub(super) imports: BTreeMap<(vk::Buffer, u64), u64>,
    pub(super) totals: Totals,
    retired: SerialQueue<Extent>,
    /// Retired regions that wait for milestones, after which they join the others.
    parked: MilestoneQueue<(Extent, LastUse)>,
    retired_bytes: u64,
    /// A region that is retired at this serial or an earlier one is freed at once.
    reached: Serial,
    /// The serial at which the empty slabs last aged.
    slabs_aged: Serial,
    garbage: Vec<Garbage>,
    closed: bool,
}

pub(super) struct Block {
    pub(super) whole: Region,
    pub(super) source: Source,
}

pub(super) enum Source {
    /// With the home whose slabs it is one of, if it is a slab.
    Memory(Cut, Option<Home>),
    Import(Option<Owner>),
}

enum Garbage {
    Buffer(vk::Buffer),
    Memory(DriverMemory),
    Owner(Owner),
}

/// The driver's allocations count from just before they are made until just after they are freed.
#[derive(Default)]
pub(super) struct Totals {
    pub(super) heap_bytes: [u64; vk::MAX_MEMORY_HEAPS],
    pub(super) live_allocations: u64,
    pub(super) peak_bytes: u64,
    /// Those of blocks, and of the driver's allocations and frees.
    pub(super) stats: Stats,
}

impl Totals {
    pub(super) fn bytes(&self) -> u64 {
        self.heap_bytes.iter().sum()
    }
}

impl Store {
    pub(crate) fn new(gpu: Arc<Gpu>, settings: MemorySettings) -> Arc<Self> {
        Arc::new(Self { gpu, settings, state: QuickLock::new(State::new(settings.kept_memory)) })
    }

    /// A free slot of a slab, if one fits. It makes no Vulkan call.
    #[inline]
    pub(crate) fn take_slot(&self, size: u64, home: Home) -> Option<Region> {
        let mut state = Slabs::suits(size).then(|| self.state.lock())?;
        let extent = state.slabs[home.index()].take(padded(size))?;
        Some(state.region(extent))
    }

    /// The region at `extent`, which must lie in a live block.
    pub(in crate::vulkan) fn region(&self, extent: Extent) -> Region {
        self.state.lock().region(extent)
    }

    /// Hands a region back. Neither the host nor any work after `last_use` may use it. It returns
    /// whether there is now anything to [`sweep`](Self::sweep).
    #[inline]
    pub(crate) fn retire(&self, region: Extent, last_use: LastUse) -> bool {
        let mut state = self.state.lock();
        state.retire(region, last_use);
        !state.garbage.is_empty()
    }

    /// The main queue has finished `reached`. Must run under no lock.
    pub(crate) fn reclaim(&self, reached: Serial) {
        let mut state = self.state.lock();
        state.reclaim(reached);
        if !state.garbage.is_empty() {
            drop(state);
            self.sweep();
        }
    }

    /// What some of the pending frees wait for, if there are any.
    pub(crate) fn pending_free(&self) -> Option<LastUse> {
        let state = self.state.lock();
        let last = state.retired.iter().next_back().map(|(serial, _)| serial);
        let mut last_use = LastUse::at(last.unwrap_or_default());
        state.parked.milestones().for_each(|milestone| last_use.add(milestone));
        (last.is_some() || !state.parked.is_empty()).then_some(last_use)
    }

    /// Gives back the empty slabs, and all memory that is kept or reserved. Must run under no lock.
    pub(crate) fn trim(&self) {
        let mut state = self.state.lock();
        state.age_slabs(true);
        let chunks = state.chunks.trim();
        state.give_back(chunks);
        state.blocks.shrink_to_fit();
        drop(state);
        self.sweep();
    }

    /// Destroys what has been freed, and drops the owners of imports. Must run under no lock.
    pub(crate) fn sweep(&self) {
        // The pin makes teardown wait for the owners too, which may use the device as they go.
        let Ok(_pin) = self.gpu.pin() else { return };
        let garbage = mem::take(&mut self.state.lock().garbage);
        // SAFETY: the device is pinned, and a region is freed only after its last use.
        drop(unsafe { self.destroy(garbage) });
    }

    /// Returns the owners among `garbage`.
    ///
    /// # Safety
    ///
    /// The `VkDevice` is alive if there is any garbage, and nothing uses that.
    unsafe fn destroy(&self, garbage: Vec<Garbage>) -> Vec<Owner> {
        let mut owners = Vec::new();
        for garbage in garbage {
            match garbage {
                // SAFETY: by the contract above.
                Garbage::Buffer(handle) => unsafe { self.gpu.device.destroy_buffer(handle, None) },
                Garbage::Memory(memory) => {
                    let (heap, size) = (memory.memory_type.heap as usize, memory.size());
                    // SAFETY: as above.
                    unsafe { memory.free() };
                    let totals = &mut self.state.lock().totals;
                    totals.heap_bytes[heap] -= size;
                    totals.live_allocations -= 1;
                    totals.stats.driver_frees += 1;
                }
                Garbage::Owner(owner) => owners.push(owner),
            }
        }
        owners
    }

    /// Destroys everything, and returns the owners of the imports.
    ///
    /// # Safety
    ///
    /// The device is closed, and the GPU has finished.
    pub(crate) unsafe fn close(&self) -> Vec<Owner> {
        // SAFETY: by the contract above. After the first call there is nothing left.
        unsafe { self.destroy(self.take_everything()) }
    }

    /// Forgets everything, for when the GPU cannot be waited for.
    pub(crate) fn leak(&self) {
        mem::forget(self.take_everything());
    }

    fn take_everything(&self) -> Vec<Garbage> {
        let mut state = self.state.lock();
        let totals = mem::take(&mut state.totals);
        let old = mem::replace(&mut *state, State { totals, closed: true, ..State::new(0) });
        let blocks = old.blocks.into_iter().filter_map(|(_, block)| block.dispose().0);
        blocks.chain(old.garbage).chain(old.memory.into_values().map(Garbage::Memory)).collect()
    }

    pub(crate) fn stats(&self) -> Stats {
        self.state.lock().totals.stats
    }

    pub(crate) fn report(&self) -> MemoryReport {
        let state = self.state.lock();
        MemoryReport {
            allocated_bytes: state.totals.bytes(),
            peak_allocated_bytes: state.totals.peak_bytes,
            pending_free_bytes: state.retired_bytes,
            kept_bytes: state.chunks.kept_bytes(),
            ..MemoryReport::default()
        }
    }

    /// The bytes that vkbuf has allocated from each heap.
    pub(crate) fn heap_bytes(&self) -> [u64; vk::MAX_MEMORY_HEAPS] {
        self.state.lock().totals.heap_bytes
    }
}

impl Lender for Store {
    fn take_back(&self, extent: Extent, last_use: LastUse) {
        self.retire(extent, last_use);
    }
}

impl Block {
    fn dispose(self) -> (Option<Garbage>, Option<Cut>) {
        match self.source {
            Source::Memory(cut, _) => (Some(Garbage::Buffer(self.whole.handle)), Some(cut)),
            Source::Import(owner) => (owner.map(Garbage::Owner), None),
        }
    }
}

impl State {
    fn new(kept_memory: u64) -> Self {
        let (blocks, slabs, memory, imports, totals) = Default::default();
        let (retired, parked, reached, slabs_aged, garbage) = Default::default();
        let (chunks, retired_bytes, closed) = (Chunks::new(kept_memory), 0, false);
        Self {
            blocks,
            slabs,
            chunks,
            memory,
            imports,
            totals,
            retired,
            parked,
            retired_bytes,
            reached,
            slabs_aged,
            garbage,
            closed,
        }
    }

    #[inline]
    pub(super) fn region(&self, extent: Extent) -> Region {
        self.blocks[block_of(extent.start)].whole.at(extent)
    }

    #[inline]
    fn retire(&mut self, region: Extent, mut last_use: LastUse) {
        if self.closed {
            return;
        }
        if last_use.has_passed(self.reached) {
            return self.free(region);
        }
        self.retired_bytes += region.len();
        match last_use.milestones.pop() {
            Some(milestone) => self.parked.push(milestone, (region, last_use)),
            None => self.retired.push(last_use.serial, region),
        }
    }

    fn reclaim(&mut self, reached: Serial) {
        self.reached = self.reached.max(reached);
        let stale = self.chunks.age(reached);
        self.give_back(stale);
        if self.slabs_aged < reached.before(KEPT_SUBMITS / 4) {
            self.slabs_aged = reached;
            self.age_slabs(false);
        }
        for (_, (region, last_use)) in self.parked.drain(Milestone::has_passed) {
            self.retired_bytes -= region.len();
            self.retire(region, last_use);
        }
        while let Some(region) = self.retired.pop(reached) {
            self.retired_bytes -= region.len();
            self.free(region);
        }
    }

    #[inline]
    fn free(&mut self, region: Extent) {
        let number = block_of(region.start);
        let unused = match self.blocks[number].source {
            Source::Memory(_, Some(home)) => self.slabs[home.index()].give(region.start),
            _ => Some(number),
        };
        if let Some(number) = unused {
            self.remove_block(number);
        }
    }

    fn age_slabs(&mut self, all: bool) {
        for number in self.slabs.each_mut().map(|slabs| slabs.age(all)).concat() {
            self.remove_block(number);
        }
    }

    fn remove_block(&mut self, number: usize) {
        let block = self.blocks.remove(number);
        if block.whole.is_imported() && !block.whole.extent.is_empty() {
            self.imports.remove(&(block.whole.handle, block.whole.origin));
        }
        let (garbage, cut) = block.dispose();
        self.garbage.extend(garbage);
        cut.into_iter().for_each(|cut| self.give_cut(cut));
    }

    pub(super) fn give_cut(&mut self, cut: Cut) {
        let surplus = self.chunks.give(cut);
        self.give_back(surplus);
    }

    /// Leaves the memory of `chunks`, which have been given up, for the next sweep.
    pub(super) fn give_back(&mut self, chunks: impl IntoIterator<Item = usize>) {
        let memory = chunks.into_iter().filter_map(|chunk| self.memory.remove(&chunk));
        self.garbage.extend(memory.map(Garbage::Memory));
    }
}
