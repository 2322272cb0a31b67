//! Hands out regions, and takes each back with the serial after which the GPU is done with it.

use std::sync::Arc;

use super::blocks::Blocks;
use super::{Lease, Lender, Placement, Region};
use crate::error::{LostReason, Outcome, Reason};
use crate::plan::{Extent, Home, Serial, SerialQueue};
use crate::stats::MemoryReport;
use crate::util::QuickLock;
use crate::vulkan::{Gpu, LastUse, Milestone, MilestoneQueue};

pub(crate) struct Store(QuickLock<State>);

struct State {
    /// `None` after teardown.
    blocks: Option<Blocks>,
    retired: SerialQueue<Extent>,
    /// Retired regions that wait for milestones, after which they join the others.
    parked: MilestoneQueue<(Extent, LastUse)>,
    retired_bytes: u64,
    /// A region that is retired at this serial or an earlier one is freed at once.
    reached: Serial,
    /// The figures of `blocks` when it was closed.
    last_figures: (u64, u64),
}

impl Store {
    pub(crate) fn new(gpu: Arc<Gpu>, direct_writes: bool) -> Arc<Self> {
        Arc::new(Self(QuickLock::new(State {
            blocks: Some(Blocks::new(gpu, direct_writes)),
            retired: SerialQueue::default(),
            parked: MilestoneQueue::default(),
            retired_bytes: 0,
            reached: Serial::default(),
            last_figures: (0, 0),
        })))
    }

    /// A free slot of a slab, if one fits. It makes no Vulkan call.
    #[inline]
    pub(crate) fn take_slot(&self, size: u64, home: Home) -> Option<Region> {
        self.0.lock().blocks.as_mut()?.take_slot(size, home)
    }

    /// The caller must [`retire`](Self::retire) the region once.
    pub(crate) fn allocate(
        &self,
        size: u64,
        home: Home,
        placement: Placement<'_>,
    ) -> Outcome<Region> {
        let closed = Reason::DeviceLost { reason: LostReason::Destroyed };
        self.0.lock().blocks.as_mut().ok_or(closed)?.allocate(size, home, placement)
    }

    pub(crate) fn lease(
        self: &Arc<Self>,
        size: u64,
        home: Home,
        placement: Placement<'_>,
    ) -> Outcome<Lease> {
        assert!(home == Home::Mappable || home.is_coherent());
        let region = self.allocate(size, home, placement)?;
        // SAFETY: those homes are host-visible, and the region is new.
        Ok(unsafe { Lease::new(region, Arc::clone(self) as _) })
    }

    /// The region at `extent`, which must lie in a live block.
    pub(in crate::vulkan) fn region(&self, extent: Extent) -> Region {
        self.0.lock().blocks.as_ref().expect("the device is open").region(extent)
    }

    /// Hands a region back. Neither the host nor any work after `last_use` may use it.
    #[inline]
    pub(crate) fn retire(&self, region: Extent, last_use: LastUse) {
        self.0.lock().retire(region, last_use);
    }

    /// The main queue has finished `reached`.
    pub(crate) fn reclaim(&self, reached: Serial) {
        let state = &mut *self.0.lock();
        state.reached = state.reached.max(reached);
        for (_, (region, last_use)) in state.parked.drain(Milestone::has_passed) {
            state.retired_bytes -= region.len();
            state.retire(region, last_use);
        }
        while let Some((region, blocks)) = state.retired.pop(reached).zip(state.blocks.as_mut()) {
            state.retired_bytes -= region.len();
            blocks.free(region);
        }
    }

    /// What some of the pending frees wait for, if there are any.
    pub(crate) fn pending_free(&self) -> Option<LastUse> {
        let state = self.0.lock();
        let mut last_use = LastUse::at(
            state.retired.iter().next_back().map_or_else(Serial::default, |(serial, _)| serial),
        );
        state.parked.milestones().for_each(|milestone| last_use.add(milestone));
        (state.retired_bytes > 0).then_some(last_use)
    }

    /// Destroys whatever is idle.
    pub(crate) fn trim(&self) {
        self.0.lock().blocks.iter_mut().for_each(Blocks::trim);
    }

    /// Destroys everything.
    ///
    /// # Safety
    ///
    /// The device is closed, and the GPU has finished.
    pub(crate) unsafe fn close(&self) {
        let mut state = self.0.lock();
        (state.retired, state.parked, state.retired_bytes) = Default::default();
        if let Some(mut blocks) = state.blocks.take() {
            blocks.clear();
            state.last_figures = (blocks.allocations, blocks.peak_bytes);
        }
    }

    /// Forgets everything, for when the GPU cannot be waited for.
    pub(crate) fn leak(&self) {
        std::mem::forget(self.0.lock().blocks.take());
    }

    pub(crate) fn allocations(&self) -> u64 {
        let state = self.0.lock();
        state.blocks.as_ref().map_or(state.last_figures.0, |blocks| blocks.allocations)
    }

    pub(crate) fn report(&self) -> MemoryReport {
        let state = self.0.lock();
        let blocks = state.blocks.as_ref();
        MemoryReport {
            allocated_bytes: blocks.map_or(0, Blocks::bytes),
            peak_allocated_bytes: blocks.map_or(state.last_figures.1, |blocks| blocks.peak_bytes),
            pending_free_bytes: state.retired_bytes,
            ..MemoryReport::default()
        }
    }
}

// A panic under its lock can only come from a logger, before anything has changed.
impl std::panic::RefUnwindSafe for Store {}

impl Lender for Store {
    fn take_back(&self, extent: Extent, last_use: LastUse) {
        self.retire(extent, last_use);
    }
}

impl State {
    #[inline]
    fn retire(&mut self, region: Extent, mut last_use: LastUse) {
        let Some(blocks) = &mut self.blocks else { return };
        if last_use.has_passed(self.reached) {
            return blocks.free(region);
        }
        self.retired_bytes += region.len();
        match last_use.milestones.pop() {
            Some(milestone) => self.parked.push(milestone, (region, last_use)),
            None => self.retired.push(last_use.serial, region),
        }
    }
}
