//! Owns all memory, and takes each region back with the last use after which it is free.
//!
//! Its lock is held only for bookkeeping. Vulkan objects that are no longer needed collect in a list,
//! which [`Store::sweep`] destroys under no lock. `supply` and `chunk` make new ones in the same spirit.

use std::collections::BTreeMap;
use std::mem;
use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ash::vk;
use slab::Slab;
use smallvec::SmallVec;

use super::allocation::DriverMemory;
use super::chunk::Growth;
use super::pool::Pool;
use super::region::{Holding, Origin};
use super::{Owner, Purpose, Region};
use crate::error::Outcome;
use crate::flags::Location;
use crate::plan::{Chunks, Cutter, Extent, Home, MemoryType, Serial, block_of};
use crate::stats::{MemoryReport, Stats};
use crate::util::QuickLock;
use crate::vulkan::{Deferred, Gpu, LastUse};

/// [`DeviceOptions`](crate::DeviceOptions) describes each field.
#[derive(Clone, Copy)]
pub(crate) struct MemorySettings {
    pub(crate) direct_writes: bool,
    pub(crate) memory_budget: u64,
    pub(crate) kept_memory: u64,
    pub(crate) staging_budget: u64,
}

pub(crate) struct Store {
    pub(super) gpu: Arc<Gpu>,
    pub(super) settings: MemorySettings,
    /// By [`Home::index`], best first.
    pub(super) types: [Vec<MemoryType>; Home::ALL.len()],
    pub(super) state: QuickLock<State>,
    /// [`Totals::retired`], for those who do not take the lock.
    backlog: AtomicU64,
}

// No code of the user's runs under its lock.
impl RefUnwindSafe for Store {}

pub(super) struct State {
    /// By block number.
    pub(super) blocks: Slab<Block>,
    pub(super) chunks: Chunks<Holding>,
    pub(super) pools: Slab<Pool>,
    /// The end of each import that is not empty, by its handle and offset, and its last use once it is retired.
    pub(super) imports: BTreeMap<(vk::Buffer, u64), (u64, Option<LastUse>)>,
    pub(super) has_imported: bool,
    /// The chunks that threads are allocating.
    pub(super) growing: Vec<Growth>,
    pub(super) totals: Totals,
    retired: Deferred<(Extent, Origin)>,
    /// A region that is retired at this serial or an earlier one is freed at once.
    reached: Serial,
    /// Chunks that have been given up, by block number, and other things to destroy.
    pub(super) surplus: Vec<usize>,
    garbage: Vec<Garbage>,
    /// The engine's values that are due to be dropped.
    owners: Vec<Owner>,
    pub(super) closed: bool,
}

pub(super) struct Block {
    pub(super) whole: Region,
    pub(super) source: Source,
}

pub(super) enum Source {
    Chunk(DriverMemory),
    Import(Option<Owner>),
}

enum Garbage {
    Buffer(vk::Buffer),
    Chunk(Region, DriverMemory),
}

/// In bytes, but for the counts. The driver's allocations count from just before they are made until just
/// after they are freed.
#[derive(Default)]
pub(super) struct Totals {
    pub(super) heap_bytes: [u64; vk::MAX_MEMORY_HEAPS],
    pub(super) live_allocations: u64,
    pub(super) peak_bytes: u64,
    /// Staging that is not yet free, and the most that there has been.
    pub(super) staging: u64,
    pub(super) peak_staging: u64,
    /// Leases that the program holds.
    pub(super) held: u64,
    /// Regions other than staging that wait for their last use: all, the small, and those that wait for the
    /// latest serial.
    retired: u64,
    retired_small: u64,
    newest: (Serial, u64),
    /// All that has ever been freed or allocated, and what other threads are freeing or allocating now.
    pub(super) turnover: u64,
    pub(super) in_transit: u64,
    /// Those of `VkBuffer`s, and of the driver's allocations and frees.
    pub(super) stats: Stats,
}

impl Totals {
    pub(super) fn bytes(&self) -> u64 {
        self.heap_bytes.iter().sum()
    }
}

impl Store {
    /// The largest region that a frame is expected to ask for.
    pub(crate) const SMALL: u64 = 1 << 20;

    pub(crate) fn new(gpu: Arc<Gpu>, settings: MemorySettings) -> Outcome<Arc<Self>> {
        let (types, state) = (super::chunk::memory_types(&gpu, settings)?, State::new(settings));
        Ok(Arc::new(Self { gpu, settings, types, state: state.into(), backlog: AtomicU64::new(0) }))
    }

    /// Whether the host can write anywhere in a discrete card's own memory.
    pub(crate) fn has_whole_bar(&self) -> bool {
        let through_the_bar = |it: &MemoryType| it.visible && it.coherent && !it.cached;
        let in_the_main_heap = &self.types[Home::At(Location::Device).index()];
        !self.gpu.info.is_integrated() && in_the_main_heap.iter().any(through_the_bar)
    }

    /// The region at `extent`, which must lie in a live block.
    pub(in crate::vulkan) fn region(&self, extent: Extent) -> Region {
        self.state.lock().region(extent)
    }

    /// Hands a region back. Neither the host nor any work after `last_use` may use it. It returns
    /// whether there is now anything to [`sweep`](Self::sweep).
    #[inline]
    pub(crate) fn retire(&self, region: &Region, last_use: &LastUse) -> bool {
        let mut state = self.state.lock();
        if !state.closed {
            state.retire(region, last_use);
            self.backlog.store(state.totals.retired, Relaxed);
        }
        state.has_garbage()
    }

    /// The main queue has finished `reached`. It returns whether there is now anything to sweep.
    pub(crate) fn reclaim(&self, reached: Serial) -> bool {
        let mut state = self.state.lock();
        state.reclaim(reached);
        self.backlog.store(state.totals.retired, Relaxed);
        state.has_garbage()
    }

    /// The bytes outside staging that will be free once the GPU has finished with them.
    #[inline]
    pub(crate) fn backlog(&self) -> u64 {
        self.backlog.load(Relaxed)
    }

    /// Of those bytes: the ones in regions of up to [`SMALL`](Self::SMALL), and the ones that need a submit
    /// after `submitted`.
    pub(crate) fn backlog_parts(&self, submitted: Serial) -> (u64, u64) {
        let Totals { retired_small, newest: (serial, bytes), .. } = self.state.lock().totals;
        (retired_small, if serial > submitted { bytes } else { 0 })
    }

    /// What the next of the pending frees waits for, as [`Deferred::first`] chooses it.
    pub(crate) fn first_free(&self, submitted: Serial) -> Option<LastUse> {
        self.state.lock().retired.first(submitted)
    }

    /// The first serial of the main queue that any of them waits for.
    pub(crate) fn first_serial_to_free(&self) -> Option<Serial> {
        self.state.lock().retired.first_serial()
    }

    /// What the last of them waits for.
    pub(crate) fn last_free(&self) -> Option<LastUse> {
        self.state.lock().retired.last()
    }

    /// A count that grows with every byte that becomes available, and the bytes that soon will.
    pub(crate) fn turnover(&self) -> (u64, u64) {
        let totals = &self.state.lock().totals;
        (totals.turnover, totals.retired + totals.staging + totals.in_transit)
    }

    /// Gives back all memory that is kept or reserved. Must run under no lock.
    pub(crate) fn trim(&self) {
        self.give_back(|chunks, surplus| chunks.trim(surplus));
        self.state.lock().blocks.shrink_to_fit();
    }

    /// Frees the chunks that `unwanted` gives up. It runs no code of the engine's. Must run under no lock.
    pub(super) fn give_back(&self, unwanted: impl FnOnce(&mut Chunks<Holding>, &mut Vec<usize>)) {
        let mut state = self.state.lock();
        let State { chunks, surplus, .. } = &mut *state;
        unwanted(chunks, surplus);
        let garbage = self.gpu.pin().map(|pin| (pin, state.take_garbage()));
        drop(state);
        // SAFETY: the device is pinned, and a region is freed only after its last use.
        let _ = garbage.map(|(_pin, garbage)| unsafe { self.destroy(garbage) });
    }

    /// Destroys what has been freed. Must run under no lock.
    pub(crate) fn sweep(&self) {
        self.give_back(|_, _| {});
    }

    /// The owners of the imports that have been swept.
    pub(crate) fn take_owners(&self) -> Vec<Owner> {
        mem::take(&mut self.state.lock().owners)
    }

    /// # Safety
    ///
    /// The `VkDevice` is alive if there is any garbage, and nothing uses that.
    unsafe fn destroy(&self, garbage: Vec<Garbage>) {
        let device = &self.gpu.device;
        for garbage in garbage {
            match garbage {
                // SAFETY: by the contract above.
                Garbage::Buffer(handle) => unsafe { device.destroy_buffer(handle, None) },
                Garbage::Chunk(whole, memory) => {
                    let (heap, size) = (memory.memory_type.heap as usize, memory.size());
                    // SAFETY: as above.
                    unsafe {
                        device.destroy_buffer(whole.handle, None);
                        memory.free();
                    }
                    let totals = &mut self.state.lock().totals;
                    totals.heap_bytes[heap] -= size;
                    (totals.in_transit, totals.turnover) =
                        (totals.in_transit - whole.extent.len(), totals.turnover + size);
                    totals.live_allocations -= 1;
                    totals.stats.driver_frees += 1;
                }
            }
        }
    }

    /// Destroys everything, and returns the owners of the imports.
    ///
    /// # Safety
    ///
    /// The device is closed, and the GPU has finished.
    pub(crate) unsafe fn close(&self) -> Vec<Owner> {
        let (garbage, owners) = self.take_everything();
        // SAFETY: by the contract above. After the first call there is nothing left.
        unsafe { self.destroy(garbage) };
        owners
    }

    /// Forgets everything, for when the GPU cannot be waited for.
    pub(crate) fn leak(&self) {
        mem::forget(self.take_everything());
    }

    fn take_everything(&self) -> (Vec<Garbage>, Vec<Owner>) {
        let mut state = self.state.lock();
        let chunks = mem::replace(&mut state.chunks, Chunks::new(0, 0));
        chunks.into_values().for_each(|holding| state.discard(holding.own_buffer));
        state.surplus = state.blocks.iter().map(|(number, _)| number).collect();
        let (garbage, totals) = (state.take_garbage(), mem::take(&mut state.totals));
        let totals = Totals { staging: 0, held: 0, retired: 0, ..totals };
        let closed = State { totals, closed: true, ..State::new(self.settings) };
        (garbage, mem::replace(&mut *state, closed).owners)
    }

    pub(crate) fn stats(&self) -> Stats {
        self.state.lock().totals.stats
    }

    pub(crate) fn report(&self) -> MemoryReport {
        let State { totals, chunks, .. } = &*self.state.lock();
        MemoryReport {
            allocated_bytes: totals.bytes(),
            peak_allocated_bytes: totals.peak_bytes,
            staging_bytes: totals.staging,
            peak_staging_bytes: totals.peak_staging,
            held_bytes: totals.held,
            pending_free_bytes: totals.retired,
            kept_bytes: chunks.kept_bytes(),
            ..MemoryReport::default()
        }
    }

    /// The bytes that vkbuf has allocated from each heap.
    pub(crate) fn heap_bytes(&self) -> [u64; vk::MAX_MEMORY_HEAPS] {
        self.state.lock().totals.heap_bytes
    }
}

impl State {
    fn new(settings: MemorySettings) -> Self {
        let (blocks, imports, has_imported, growing, totals) = Default::default();
        let (retired, reached, surplus, garbage, owners, closed) = Default::default();
        // Staging must not depend on `kept_memory`. It fills its chunks only in part.
        let chunks =
            Chunks::new(settings.kept_memory, settings.staging_budget.saturating_add(32 << 20));
        Self {
            blocks,
            chunks,
            pools: Slab::new(),
            imports,
            has_imported,
            growing,
            totals,
            retired,
            reached,
            surplus,
            garbage,
            owners,
            closed,
        }
    }

    #[inline]
    pub(super) fn region(&self, extent: Extent) -> Region {
        self.blocks[block_of(extent.start)].whole.at(extent)
    }

    /// The cutter that a region is cut from, and its number there. An import has none.
    #[inline]
    pub(super) fn cutter(&mut self, origin: Origin) -> Option<(&mut Cutter<Holding>, u32)> {
        match origin {
            Origin::Block => None,
            Origin::Chunk(cut) => Some((self.chunks.cutter(cut), cut.node)),
            Origin::Pool(pool, cut) => Some((&mut self.pools.get_mut(pool as usize)?.cutter, cut)),
        }
    }

    #[inline]
    fn purpose(&mut self, origin: Origin) -> Purpose {
        self.cutter(origin).map_or(Purpose::Buffer, |(cutter, cut)| cutter.value(cut).purpose)
    }

    #[inline]
    pub(super) fn retire(&mut self, region: &Region, last_use: &LastUse) {
        let (size, purpose) = (region.extent.len(), self.purpose(region.origin));
        self.totals.held -= if purpose.is_held() { size } else { 0 };
        if last_use.has_passed(self.reached) {
            return self.free(region.extent, region.origin);
        }
        if purpose != Purpose::Staging {
            let Totals { retired, retired_small, newest: (serial, bytes), .. } = &mut self.totals;
            *retired += size;
            *retired_small += if size <= Store::SMALL { size } else { 0 };
            if last_use.serial >= *serial {
                *bytes = size + if last_use.serial == *serial { *bytes } else { 0 };
                *serial = last_use.serial;
            }
        }
        if region.is_imported() && size > 0 {
            let import = self.imports.entry((region.handle, region.shift));
            import.and_modify(|(_, until)| *until = Some(last_use.clone()));
        }
        self.cutter(region.origin).into_iter().for_each(|(it, cut)| it.set_leaving(cut, true));
        if let Origin::Pool(pool, _) = region.origin {
            self.pools[pool as usize].note_leaving(last_use);
        }
        self.retired.push(last_use.clone(), (region.extent, region.origin));
    }

    fn reclaim(&mut self, reached: Serial) {
        self.reached = self.reached.max(reached);
        self.chunks.age(reached, &mut self.surplus);
        let mut due = SmallVec::<[_; 8]>::new();
        self.retired.drain(reached, |region| due.push(region));
        for (extent, origin) in due {
            if self.purpose(origin) != Purpose::Staging {
                self.totals.retired -= extent.len();
                self.totals.retired_small -=
                    if extent.len() <= Store::SMALL { extent.len() } else { 0 };
            }
            self.free(extent, origin);
        }
    }

    #[inline]
    fn free(&mut self, extent: Extent, origin: Origin) {
        self.totals.turnover += extent.len();
        match origin {
            Origin::Chunk(cut) => {
                let &mut Holding { purpose, own_buffer, .. } =
                    self.chunks.cutter(cut).value(cut.node);
                self.totals.staging -= if purpose == Purpose::Staging { extent.len() } else { 0 };
                self.discard(own_buffer);
                self.chunks.give(cut, &mut self.surplus);
            }
            Origin::Pool(pool, cut) => self.free_in_pool(pool as usize, cut),
            Origin::Block => {
                let import = self.blocks[block_of(extent.start)].whole;
                if !extent.is_empty() {
                    self.imports.remove(&(import.handle, import.shift));
                }
                self.surplus.push(block_of(extent.start));
            }
        }
    }

    #[inline]
    fn discard(&mut self, own_buffer: vk::Buffer) {
        if own_buffer != vk::Buffer::null() {
            self.garbage.push(Garbage::Buffer(own_buffer));
        }
    }

    #[inline]
    fn has_garbage(&self) -> bool {
        !self.garbage.is_empty() || !self.surplus.is_empty() || !self.owners.is_empty()
    }

    /// Each `VkBuffer` comes before the memory that it is bound to.
    fn take_garbage(&mut self) -> Vec<Garbage> {
        for Block { whole, source } in self.surplus.drain(..).map(|it| self.blocks.remove(it)) {
            match source {
                Source::Import(owner) => self.owners.extend(owner),
                Source::Chunk(memory) => {
                    self.totals.in_transit += whole.extent.len();
                    self.garbage.push(Garbage::Chunk(whole, memory));
                }
            }
        }
        mem::take(&mut self.garbage)
    }
}
