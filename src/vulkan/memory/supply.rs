//! Makes new blocks: from memory that is at hand if possible, and otherwise from the driver, within
//! the budgets. Every Vulkan call here is made with the store unlocked.

use std::sync::Arc;

use ash::vk;

use super::allocation::DriverMemory;
use super::block::{NewBuffer, device_address, padded};
use super::store::{Block, Source, State};
use super::{Lease, Placement, Region, Store};
use crate::error::{Outcome, Reason};
use crate::plan::{
    ALIGNMENT, Chunks, Cut, Extent, Home, Kind, MemoryType, Slabs, choose_memory_types,
};
use crate::vulkan::{Live, failed};

/// A search for memory that finds none has no driver's result of its own.
fn none_found() -> Reason {
    failed("vkAllocateMemory")(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)
}

/// Where the memory of a new block may come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Supply {
    /// Only from the chunks that exist.
    AtHand,
    /// Also from a new chunk, of the usual size or of the block's.
    Usual,
    Exact,
}

impl Store {
    /// The caller must [`retire`](Self::retire) the region once. Must run under no lock.
    pub(crate) fn allocate(
        &self,
        size: u64,
        home: Home,
        placement: Placement<'_>,
    ) -> Outcome<Region> {
        let supply = if let Placement::Staging = placement { Supply::Exact } else { Supply::Usual };
        self.find_region(size, home, placement, supply)?.ok_or_else(none_found)
    }

    /// As [`allocate`](Self::allocate), for a home that is host-visible.
    pub(crate) fn lease(
        self: &Arc<Self>,
        size: u64,
        home: Home,
        placement: Placement<'_>,
    ) -> Outcome<Lease> {
        self.allocate(size, home, placement).map(|region| self.lend(region))
    }

    /// A lease for the host, unless that would take a `vkAllocateMemory`. It may run under a lock.
    pub(crate) fn lease_at_hand(
        self: &Arc<Self>,
        size: u64,
        label: &str,
    ) -> Outcome<Option<Lease>> {
        let placement = Placement::Shared { label: Some(label) };
        let region = self.find_region(size, Home::Mappable, placement, Supply::AtHand)?;
        Ok(region.map(|region| self.lend(region)))
    }

    fn lend(self: &Arc<Self>, region: Region) -> Lease {
        assert!(region.host().is_some());
        // SAFETY: the region is host-visible and new, and the store keeps it until it is retired.
        unsafe { Lease::new(region, Arc::clone(self) as _) }
    }

    fn find_region(
        &self,
        size: u64,
        home: Home,
        placement: Placement<'_>,
        supply: Supply,
    ) -> Outcome<Option<Region>> {
        let size = padded(size);
        if !matches!(placement, Placement::Shared { .. }) || !Slabs::suits(size) {
            return self.create_block(size, home, placement, supply, None);
        }
        if let Some(region) = self.take_slot(size, home) {
            return Ok(Some(region));
        }
        let bytes = self.state.lock().slabs[home.index()].next_size(size);
        self.create_block(
            bytes,
            home,
            Placement::Shared { label: Some("vkbuf slab") },
            supply,
            Some(size),
        )
    }

    /// With `slot`, the block is a slab, and the result is its first slot of that size.
    fn create_block(
        &self,
        size: u64,
        home: Home,
        placement: Placement<'_>,
        supply: Supply,
        slot: Option<u64>,
    ) -> Outcome<Option<Region>> {
        let _span = tracing::debug_span!("allocate", size, ?home).entered();
        let pin = self.gpu.pin()?;
        let buffer = NewBuffer::new(size, placement, pin.live())?;
        let needs = buffer.requirements();
        // A cut starts at a multiple of 256, so a stricter alignment is found inside a longer one.
        let length = padded(needs.size) + needs.alignment.saturating_sub(ALIGNMENT);
        let types = self.types_for(home, needs.memory_type_bits);
        let Some((cut, kind)) = self.find_memory(&types, length, supply, pin.live())? else {
            return Ok(None);
        };
        let offset = cut.offset.next_multiple_of(needs.alignment);
        let (memory, host, heap) = {
            let memory = &self.state.lock().memory[&cut.chunk];
            let host = memory.host_block(offset).filter(|_| kind.for_host);
            (memory.handle(), host, Some(memory.memory_type.heap as u8))
        };
        // SAFETY: the cut is of a type that the buffer allows, and is long enough from `offset` on.
        if let Err(reason) = unsafe { buffer.bind(memory, offset) } {
            self.state.lock().give_cut(cut);
            return Err(reason);
        }
        // SAFETY: the buffer is bound, and has the usage if the device has the feature.
        let base_address = unsafe { device_address(buffer.handle, pin.live()) };

        let mut state = self.state.lock();
        let extent = Extent::of_block(state.blocks.vacant_key(), size);
        let whole = Region { extent, handle: buffer.keep(), origin: 0, base_address, host, heap };
        state.blocks.insert(Block { whole, source: Source::Memory(cut, slot.map(|_| home)) });
        state.totals.stats.allocations += 1;
        Ok(Some(whole.at(slot.map_or(extent, |slot| state.slabs[home.index()].add(extent, slot)))))
    }

    /// The memory types for `home` among those in `bits`, best first.
    fn types_for(&self, home: Home, bits: u32) -> Vec<(MemoryType, Kind)> {
        let mut allowed = self.gpu.memory_types.clone();
        allowed.retain(|t| bits >> t.index & 1 == 1);
        let direct_writes = self.settings.direct_writes;
        let for_host = direct_writes || home == Home::Mappable || home.is_coherent();
        let types =
            choose_memory_types(&allowed, home, direct_writes, self.gpu.info.is_integrated());
        let kind = |t: MemoryType| Kind { memory_type: t.index, for_host: for_host && t.visible };
        types.into_iter().map(|t| (t, kind(t))).collect()
    }

    fn find_memory(
        &self,
        types: &[(MemoryType, Kind)],
        size: u64,
        supply: Supply,
        live: Live<'_>,
    ) -> Outcome<Option<(Cut, Kind)>> {
        let mut shortage = None;
        for &(memory_type, kind) in types {
            if let Some(cut) = self.state.lock().chunks.cut(kind, size) {
                return Ok(Some((cut, kind)));
            }
            if supply == Supply::AtHand {
                continue;
            }
            let wanted = |state: &State| {
                let few = state.totals.live_allocations > self.gpu.max_allocations / 4;
                let usual = state.chunks.next_size(kind, size, few);
                if supply == Supply::Exact && !few { size } else { usual }
            };
            match self.grow(memory_type, kind, size, wanted, live) {
                Ok(memory) => {
                    let mut state = self.state.lock();
                    let cut = state.chunks.add(kind, memory.size(), size);
                    state.memory.insert(cut.chunk, memory);
                    return Ok(Some((cut, kind)));
                }
                Err(reason) if reason.is_out_of_memory() => shortage = shortage.or(Some(reason)),
                Err(reason) => return Err(reason),
            }
        }
        shortage.map_or(Ok(None), Err)
    }

    /// Allocates at least `size` bytes, and up to `wanted` if there is plenty. The kept chunks of this
    /// kind, which are too small, go back first, and all others if that is what it takes.
    fn grow(
        &self,
        memory_type: MemoryType,
        kind: Kind,
        size: u64,
        wanted: impl FnOnce(&State) -> u64,
        live: Live<'_>,
    ) -> Outcome<DriverMemory> {
        let give_back = |unwanted: &dyn Fn(&mut Chunks) -> Vec<usize>| {
            let mut state = self.state.lock();
            let chunks = unwanted(&mut state.chunks);
            state.give_back(chunks);
            drop(state);
            self.sweep();
        };
        give_back(&|chunks| chunks.make_way(kind));
        let wanted = wanted(&self.state.lock());
        match self.allocate_within_budgets(memory_type, size, wanted, live) {
            Err(reason) if reason.is_out_of_memory() => {
                give_back(&Chunks::give_up);
                self.allocate_within_budgets(memory_type, size, size, live)
            }
            first => first,
        }
    }

    fn allocate_within_budgets(
        &self,
        memory_type: MemoryType,
        size: u64,
        wanted: u64,
        live: Live<'_>,
    ) -> Outcome<DriverMemory> {
        let heap = memory_type.heap as usize;
        let drivers = self.gpu.heap_budgets(live).map(|budgets| budgets[heap]);
        let mut state = self.state.lock();
        let room = self.room(&state, memory_type, drivers, size)?;
        // A chunk leaves most of what remains to others, staging among them.
        let wanted = wanted.min(room / 4).min(self.gpu.info.max_buffer_size);
        let bytes = Chunks::whole_cuts(size, wanted);
        state.totals.heap_bytes[heap] += bytes;
        state.totals.live_allocations += 1;
        drop(state);

        let memory = DriverMemory::allocate(bytes, memory_type, live);
        let totals = &mut self.state.lock().totals;
        if memory.is_ok() {
            totals.stats.driver_allocations += 1;
            totals.peak_bytes = totals.peak_bytes.max(totals.bytes());
        } else {
            totals.heap_bytes[heap] -= bytes;
            totals.live_allocations -= 1;
        }
        memory
    }

    /// How much one more allocation may take, if that is at least `size`. `drivers` is the driver's budget
    /// for the heap, and the whole process's use of it.
    fn room(
        &self,
        state: &State,
        memory_type: MemoryType,
        drivers: Option<(u64, u64)>,
        size: u64,
    ) -> Outcome<u64> {
        let (totals, heap) = (&state.totals, memory_type.heap as usize);
        if totals.live_allocations >= self.gpu.max_allocations {
            return Err(Reason::TooManyAllocations { count: totals.live_allocations });
        }
        // A CPU driver's heap is the process's address space, whatever size it reports.
        let heaps = drivers.unwrap_or((memory_type.heap_size, totals.heap_bytes[heap]));
        let heaps = if self.gpu.is_cpu() { (u64::MAX, 0) } else { heaps };
        let limits = [(None, (self.settings.memory_budget, totals.bytes())), (Some(heap), heaps)];
        limits.into_iter().try_fold(u64::MAX, |room, (heap, (budget, used))| {
            match budget.saturating_sub(used) {
                left if left < size => Err(Reason::OverBudget { size, used, budget, heap }),
                left => Ok(room.min(left)),
            }
        })
    }

    /// Makes sure that `bytes` are free in reserved chunks of `home`. Must run under no lock.
    pub(crate) fn reserve(&self, home: Home, bytes: u64) -> Outcome {
        let pin = self.gpu.pin()?;
        let probe = NewBuffer::new(ALIGNMENT, Placement::Shared { label: None }, pin.live())?;
        let mut shortage = None;
        for (memory_type, kind) in self.types_for(home, probe.requirements().memory_type_bits) {
            let mut added = Vec::new();
            let Err(reason) = self.reserve_in(memory_type, kind, bytes, &mut added, pin.live())
            else {
                return Ok(());
            };
            let mut state = self.state.lock();
            let surplus = state.chunks.unreserve(|chunk| added.contains(&chunk));
            state.give_back(surplus);
            drop(state);
            self.sweep();
            if !reason.is_out_of_memory() {
                return Err(reason);
            }
            shortage = shortage.or(Some(reason));
        }
        Err(shortage.unwrap_or_else(none_found))
    }

    fn reserve_in(
        &self,
        memory_type: MemoryType,
        kind: Kind,
        bytes: u64,
        added: &mut Vec<usize>,
        live: Live<'_>,
    ) -> Outcome {
        let (heap, budget) = (memory_type.heap as usize, self.settings.memory_budget);
        for (heap, budget) in [(None, budget), (Some(heap), memory_type.heap_size)] {
            if bytes > budget {
                return Err(Reason::OverBudget { size: bytes, used: 0, budget, heap });
            }
        }
        let mut missing = bytes.saturating_sub(self.state.lock().chunks.reserved_bytes(kind));
        while missing > 0 {
            let size = padded(missing).min(self.gpu.info.max_buffer_size);
            let kept = self.state.lock().chunks.reserve_kept(kind, size);
            added.push(match kept {
                Some(chunk) => chunk,
                None => {
                    let memory = self.grow(memory_type, kind, size, |_| size, live)?;
                    let mut state = self.state.lock();
                    let chunk = state.chunks.add_reserved(kind, size);
                    state.memory.insert(chunk, memory);
                    chunk
                }
            });
            missing = missing.saturating_sub(size);
        }
        Ok(())
    }
}
