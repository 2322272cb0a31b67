//! Finds a region: in a chunk that exists if possible, and otherwise in a new one. Every Vulkan call here is
//! made with the store unlocked.

use std::sync::Arc;

use ash::vk;

use super::buffer::NewBuffer;
use super::chunk::Limits;
use super::region::{Holding, Origin, padded};
use super::store::State;
use super::{Lease, Purpose, Region, Store, Wish};
use crate::error::{Outcome, Reason};
use crate::flags::Location;
use crate::plan::{ALIGNMENT, Cut, Extent, Home, Kind, MemoryType, Role, offset_of};
use crate::vulkan::{LastUse, Live, failed};

/// A search for memory that finds none has no driver's result of its own.
pub(super) fn none_found() -> Reason {
    failed("vkAllocateMemory")(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)
}

impl Store {
    /// A region with no `VkBuffer` of its own, from a chunk that exists. It makes no Vulkan call, and may run
    /// under a lock. The caller must [`retire`](Self::retire) the region once.
    #[inline]
    pub(crate) fn take(&self, wish: &Wish<'_>) -> Option<Region> {
        let mut state = self.state.lock();
        let size = (padded(wish.size), ALIGNMENT);
        self.kinds(wish).find_map(|(_, kind)| state.cut(kind, size, wish))
    }

    /// As [`take`](Self::take), for a home that is host-visible.
    pub(crate) fn lease_at_hand(self: &Arc<Self>, wish: &Wish<'_>) -> Option<Lease> {
        // SAFETY: the region is new.
        self.take(wish).map(|region| unsafe { Lease::new(region, self) })
    }

    /// As [`allocate`](Self::allocate), for a home that is host-visible.
    pub(crate) fn lease(self: &Arc<Self>, wish: &Wish<'_>) -> Outcome<Lease> {
        // SAFETY: the region is new.
        self.allocate(wish).map(|region| unsafe { Lease::new(region, self) })
    }

    /// For the entries of dispatches. An H200 ends a frame 1.6 µs sooner if it finds them in its own memory.
    pub(crate) fn table_wish(&self, size: u64) -> Wish<'static> {
        let home =
            if self.has_whole_bar() { Home::At(Location::DeviceMapped) } else { Home::Mappable };
        Wish { home, ..Wish::new(Purpose::Table, size) }
    }

    /// Counts `least` to `most` bytes of staging, unless that would bring it past `limit` while any is in
    /// use. The caller gives the result to [`staging`](Self::staging).
    pub(crate) fn grant_staging(&self, (least, most): (u64, u64), limit: u64) -> Option<u64> {
        let totals = &mut self.state.lock().totals;
        let limit = if totals.staging == 0 { self.settings.staging_budget } else { limit };
        let room = limit.saturating_sub(totals.staging) / ALIGNMENT * ALIGNMENT;
        let size = Some(padded(most.max(least)).min(room)).filter(|&size| size >= least.max(1))?;
        totals.staging += size;
        totals.peak_staging = totals.peak_staging.max(totals.staging);
        Some(size)
    }

    /// Takes the staging that has been granted, or else ends the grant. Without `may_allocate` it makes no
    /// Vulkan call, and may run under a lock.
    pub(crate) fn staging(
        self: &Arc<Self>,
        size: u64,
        may_allocate: bool,
    ) -> Outcome<Option<Lease>> {
        let wish = Wish::new(Purpose::Staging, size);
        let lease = match self.lease_at_hand(&wish) {
            None if may_allocate => self.lease(&wish).map(Some),
            lease => Ok(lease),
        };
        if !matches!(lease, Ok(Some(_))) {
            let totals = &mut self.state.lock().totals;
            totals.staging = totals.staging.saturating_sub(size);
        }
        lease
    }

    /// The caller must [`retire`](Self::retire) the region once. Must run under no lock.
    pub(crate) fn allocate(&self, wish: &Wish<'_>) -> Outcome<Region> {
        let _span = tracing::debug_span!("allocate", wish.size, ?wish.home).entered();
        let (pin, size) = (self.gpu.pin()?, padded(wish.size));
        let Some(buffer) = self.own_buffer(wish, pin.live())? else {
            return self.find(wish, (size, ALIGNMENT), u32::MAX, pin.live());
        };
        let needs = buffer.requirements();
        let fit = (padded(needs.size), needs.alignment.max(ALIGNMENT));
        let region = self.find(wish, fit, needs.memory_type_bits, pin.live())?;
        // SAFETY: the region's cut was made for the buffer's requirements.
        unsafe { self.bind(buffer, region.at(Extent::new(region.extent.start, size))) }
    }

    pub(super) fn own_buffer<'a>(
        &self,
        wish: &Wish<'_>,
        live: Live<'a>,
    ) -> Outcome<Option<NewBuffer<'a>>> {
        let label = wish.label.map_or("vkbuf buffer", |label| label);
        let create = |usage| NewBuffer::new(padded(wish.size), (usage, wish.families), label, live);
        wish.own_buffer.map(create).transpose()
    }

    /// Makes `buffer` the handle of `region`, which goes back if that fails.
    ///
    /// # Safety
    ///
    /// The region is new, and its cut meets the buffer's requirements.
    pub(super) unsafe fn bind(&self, buffer: NewBuffer<'_>, region: Region) -> Outcome<Region> {
        let (Origin::Chunk(cut), offset) = (region.origin, offset_of(region.extent.start)) else {
            unreachable!("only a cut of a chunk gets a VkBuffer");
        };
        let memory = self.state.lock().memory_of(region.extent);
        // SAFETY: the caller's contract.
        let (handle, base_address) = unsafe { buffer.bind(memory, offset) }
            .inspect_err(|_| _ = self.retire(&region, &LastUse::default()))?;
        let mut state = self.state.lock();
        state.chunks.cutter(cut).value(cut.node).own_buffer = handle;
        state.totals.stats.allocations += 1;
        Ok(Region { handle, shift: offset.wrapping_neg(), base_address, ..region })
    }

    /// The memory types for `wish`, best first.
    #[inline]
    pub(super) fn kinds(&self, wish: &Wish<'_>) -> impl Iterator<Item = (MemoryType, Kind)> {
        let (role, families) = (wish.role(), wish.families);
        let for_host = self.settings.direct_writes || role != Role::Device;
        self.types[wish.home.index()].iter().map(move |&it| {
            (it, Kind { memory_type: it.index, for_host: for_host && it.visible, role, families })
        })
    }

    /// The driver's budget for a heap is an estimate. So a heap that is within it comes first, and after that
    /// the driver itself decides. `bits` has the memory types that are allowed.
    fn find(&self, wish: &Wish<'_>, fit: (u64, u64), bits: u32, live: Live<'_>) -> Outcome<Region> {
        let kinds = || self.kinds(wish).filter(|(it, _)| bits >> it.index & 1 == 1);
        let (mut shortage, mut refused) = (None, 0u32);
        for limits in [Limits::WithEstimates, Limits::Hard] {
            for (memory_type, kind) in kinds() {
                if refused >> memory_type.index & 1 == 1 {
                    continue;
                }
                match self.cut_or_grow((memory_type, kind), fit, wish, limits, live) {
                    Ok(Some(region)) => return Ok(region),
                    Ok(None) => continue,
                    Err(reason) if reason.is_out_of_memory() => {
                        shortage = shortage.or(Some(reason))
                    }
                    Err(reason) => return Err(reason),
                }
                refused |= 1 << memory_type.index;
            }
        }
        let mut state = self.state.lock();
        let anywhere = |(_, kind)| state.chunks.cut_anywhere(kind, fit, Holding::of(wish, fit.1));
        let (cut, extent) =
            kinds().find_map(anywhere).ok_or(shortage.unwrap_or_else(none_found))?;
        Ok(state.hand_out(cut, extent, wish))
    }
}

impl State {
    /// `fit` is a size and an alignment.
    #[inline]
    pub(super) fn cut(&mut self, kind: Kind, fit: (u64, u64), wish: &Wish<'_>) -> Option<Region> {
        let (cut, extent) = self.chunks.cut(kind, fit, || Holding::of(wish, fit.1))?;
        Some(self.hand_out(cut, extent, wish))
    }

    #[inline]
    pub(super) fn hand_out(&mut self, cut: Cut, extent: Extent, wish: &Wish<'_>) -> Region {
        self.totals.held += if wish.purpose.is_held() { padded(wish.size) } else { 0 };
        Region { origin: Origin::Chunk(cut), ..self.region(extent) }
    }
}
