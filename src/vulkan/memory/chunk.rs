//! Gets a new chunk from the driver, within the budgets.
//!
//! Each chunk has one `VkBuffer` that spans it. vkbuf's own commands name that one, so a single dispatch can
//! serve many buffers, and a lease or a small buffer needs no Vulkan object.

use std::sync::{Arc, OnceLock};

use ash::vk;

use super::allocation::DriverMemory;
use super::buffer::NewBuffer;
use super::region::{Holding, Origin};
use super::store::{Block, Source, State};
use super::{MemorySettings, Region, Store, Wish};
use crate::error::{Outcome, Reason};
use crate::plan::{ALIGNMENT, Extent, Home, Kind, MemoryType, block_of, choose_memory_types};
use crate::vulkan::{Gpu, Live};

/// The usual size of a chunk in a heap that is past the driver's budget.
const OVER_BUDGET: u64 = 8 << 20;

/// What may stop an allocation before the driver is asked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Limits {
    /// `memory_budget`, and the number of allocations.
    Hard,
    /// The driver's budget for the heap too.
    WithEstimates,
}

/// A chunk that one thread is allocating. Others that it will have room for wait for it.
pub(super) struct Growth {
    kind: Kind,
    size: u64,
    /// The bytes that nobody has asked for yet.
    spare: u64,
    ended: Arc<OnceLock<()>>,
}

/// Ends a [`Growth`], even in a panic.
struct Growing<'a>(&'a Store, Arc<OnceLock<()>>);

impl Drop for Growing<'_> {
    fn drop(&mut self) {
        self.0.state.lock().growing.retain(|growth| !Arc::ptr_eq(&growth.ended, &self.1));
        let _ = self.1.set(());
    }
}

/// The memory types for each home, best first. Buffers with the same usage allow the same types.
pub(super) fn memory_types(
    gpu: &Gpu,
    settings: MemorySettings,
) -> Outcome<[Vec<MemoryType>; Home::ALL.len()]> {
    let pin = gpu.pin()?;
    let probe = NewBuffer::new(ALIGNMENT, Default::default(), "vkbuf probe", pin.live())?;
    let (bits, mut allowed) = (probe.requirements().memory_type_bits, gpu.memory_types.clone());
    allowed.retain(|it| bits >> it.index & 1 == 1);
    let unified = gpu.info.is_integrated();
    Ok(Home::ALL.map(|home| choose_memory_types(&allowed, home, settings.direct_writes, unified)))
}

impl Store {
    /// A region from a chunk of `kind`, new if need be. It gives `None` if the driver's estimate forbids that.
    pub(super) fn cut_or_grow(
        &self,
        (memory_type, kind): (MemoryType, Kind),
        fit @ (size, _): (u64, u64),
        wish: &Wish<'_>,
        limits: Limits,
        live: Live<'_>,
    ) -> Outcome<Option<Region>> {
        let (wanted, _growing) = loop {
            let mut state = self.state.lock();
            if let Some(region) = state.cut(kind, fit, wish) {
                return Ok(Some(region));
            }
            let serves = |it: &&mut Growth| {
                it.kind == kind && kind.shares_chunks(it.size, size) && it.spare >= size
            };
            let Some(growth) = state.growing.iter_mut().find(serves) else {
                let few = state.totals.live_allocations > self.gpu.max_allocations / 4;
                let (wanted, ended) = (state.chunks.next_size(kind, size, few), Arc::default());
                let growing = Growing(self, Arc::clone(&ended));
                state.growing.push(Growth {
                    kind,
                    size,
                    spare: wanted.saturating_sub(size),
                    ended,
                });
                break (wanted, growing);
            };
            growth.spare -= size;
            let ended = Arc::clone(&growth.ended);
            drop(state);
            ended.wait();
        };
        let chunk = self.grow((memory_type, kind), (size, wanted), limits, live)?;
        Ok(chunk.map(|chunk| {
            let mut state = self.state.lock();
            let cut = state.chunks.add(kind, chunk, size, Holding::of(wish, fit.1));
            state.hand_out(cut, Extent::new(chunk.start, size), wish)
        }))
    }

    /// Allocates at least `size` bytes, and up to `wanted` if there is plenty. The kept chunks of this
    /// kind that are too small go back first, and all others if that is what it takes.
    pub(super) fn grow(
        &self,
        place @ (_, kind): (MemoryType, Kind),
        (size, wanted): (u64, u64),
        limits: Limits,
        live: Live<'_>,
    ) -> Outcome<Option<Extent>> {
        self.give_back(|chunks, surplus| chunks.make_way(kind, size, surplus));
        let wanted = match self.add_chunk(place, (size, wanted), limits, live) {
            Ok(None) => wanted,
            Err(reason) if reason.is_out_of_memory() => size,
            first => return first,
        };
        self.give_back(|chunks, surplus| chunks.give_up(surplus));
        self.add_chunk(place, (size, wanted), limits, live)
    }

    fn add_chunk(
        &self,
        (memory_type, kind): (MemoryType, Kind),
        (size, wanted): (u64, u64),
        limits: Limits,
        live: Live<'_>,
    ) -> Outcome<Option<Extent>> {
        let estimate = self.estimated_room(memory_type, live);
        if estimate < size && limits == Limits::WithEstimates {
            return Ok(None);
        }
        // A chunk leaves most of what remains to others, staging among them.
        let room = self.room(&self.state.lock(), size)?.min(estimate.max(4 * OVER_BUDGET));
        let wanted = wanted.min(room / 4).min(self.gpu.info.max_buffer_size);
        let bytes = if limits == Limits::WithEstimates { wanted.min(estimate) } else { wanted };
        let bytes = size * (bytes / size).max(1);

        let spanned = bytes.min(self.gpu.info.max_buffer_size);
        let buffer = NewBuffer::new(spanned, (Default::default(), kind.families), NAME, live)?;
        let memory =
            self.allocate_memory(bytes.max(buffer.requirements().size), memory_type, live)?;
        // SAFETY: the memory is of a type that the buffer allows, and is long enough.
        let bound = unsafe { buffer.bind(live.gpu().name(memory.handle(), NAME), 0) };

        let mut state = self.state.lock();
        let extent = Extent::of_block(state.blocks.vacant_key(), bytes);
        let (handle, base_address) = bound.clone().unwrap_or_default();
        let (host, heap) =
            (memory.host_block().filter(|_| kind.for_host), Some(memory_type.heap as u8));
        let whole =
            Region { extent, handle, shift: 0, base_address, host, heap, origin: Origin::Block };
        let number = state.blocks.insert(Block { whole, source: Source::Chunk(memory) });
        state.totals.stats.allocations += u64::from(bound.is_ok());
        bound.map(|_| Some(extent)).inspect_err(|_| state.surplus.push(number))
    }

    fn allocate_memory(
        &self,
        bytes: u64,
        memory_type: MemoryType,
        live: Live<'_>,
    ) -> Outcome<DriverMemory> {
        let (heap, mut state) = (memory_type.heap as usize, self.state.lock());
        self.room(&state, bytes)?;
        state.totals.heap_bytes[heap] += bytes;
        state.totals.in_transit += bytes;
        state.totals.live_allocations += 1;
        drop(state);
        let memory = DriverMemory::allocate(bytes, memory_type, live);
        let totals = &mut self.state.lock().totals;
        totals.in_transit -= bytes;
        if memory.is_ok() {
            totals.stats.driver_allocations += 1;
            totals.turnover += bytes;
            totals.peak_bytes = totals.peak_bytes.max(totals.bytes());
        } else {
            totals.heap_bytes[heap] -= bytes;
            totals.live_allocations -= 1;
        }
        memory
    }

    /// How much the hard limits let one more allocation take, if that is at least `size`.
    fn room(&self, state: &State, size: u64) -> Outcome<u64> {
        let (count, used) = (state.totals.live_allocations, state.totals.bytes());
        let budget = self.settings.memory_budget;
        match budget.saturating_sub(used) {
            _ if count >= self.gpu.max_allocations => Err(Reason::TooManyAllocations { count }),
            left if left < size => Err(Reason::OverBudget { size, used, budget, heap: None }),
            left => Ok(left),
        }
    }

    /// What is left of the driver's budget for the heap, or of its size if the driver gives none.
    fn estimated_room(&self, memory_type: MemoryType, live: Live<'_>) -> u64 {
        let heap = memory_type.heap as usize;
        let drivers = self.gpu.heap_budgets(live).map(|budgets| budgets[heap]);
        let (budget, used) = drivers.unwrap_or((memory_type.heap_size, self.heap_bytes()[heap]));
        // A CPU driver's heap is the process's address space, whatever size it reports.
        if self.gpu.is_cpu() { u64::MAX } else { budget.saturating_sub(used) }
    }
}

const NAME: &str = "vkbuf chunk";

impl State {
    pub(super) fn memory_of(&self, extent: Extent) -> vk::DeviceMemory {
        match &self.blocks[block_of(extent.start)].source {
            Source::Chunk(memory) => memory.handle(),
            Source::Import(_) => unreachable!("nothing is cut from an import"),
        }
    }
}
