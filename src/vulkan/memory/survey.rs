//! Takes a [`MemoryMap`] of the store. It holds the lock for a few cuts at a time, so that no frame waits.

use std::collections::BTreeMap;
use std::sync::Arc;

use ash::vk;

use super::region::{Holding, Origin};
use super::store::{Source, State};
use super::{Purpose, Store};
use crate::memory_map::{MemoryAllocation, MemoryMap, MemoryPart, MemoryUse};
use crate::plan::{Extent, block_of, offset_of};

/// How many cuts are copied under one lock.
const AT_A_TIME: usize = 256;

impl Store {
    pub(crate) fn memory_map(&self) -> MemoryMap {
        let mut found = BTreeMap::new();
        for (number, block) in &self.state.lock().blocks {
            if let Source::Chunk(memory) = &block.source {
                let (heap, size) = (memory.memory_type.heap as usize, memory.size());
                found.insert(number, MemoryAllocation { heap, size, parts: Vec::new() });
            }
        }
        self.each_part(|block, part| {
            if let Some(allocation) = found.get_mut(&block) {
                allocation.parts.push(part);
            }
        });
        MemoryMap::of_cuts(found.into_values().collect())
    }

    /// Gives `visit` every cut, with the number of its chunk. A pool's block comes as one hole of the pool's, and its
    /// buffers come too.
    pub(crate) fn each_part(&self, mut visit: impl FnMut(usize, MemoryPart)) {
        let state = self.state.lock();
        let (cutters, pools) = (state.chunks.cutters().count(), state.pools.capacity());
        drop(state);
        let mut parts = Vec::with_capacity(AT_A_TIME);
        for cutter in 0..cutters + pools {
            for first in (0..).step_by(AT_A_TIME) {
                if self.state.lock().copy_parts((cutter, cutters), first, &mut parts).is_none() {
                    break;
                }
                parts.drain(..).for_each(|(block, part)| visit(block, part));
            }
        }
    }
}

impl State {
    /// The pools' cutters count on from the `cutters` of the chunks. It gives `None` past the last cut.
    fn copy_parts(
        &self,
        (cutter, cutters): (usize, usize),
        first: usize,
        parts: &mut Vec<(usize, MemoryPart)>,
    ) -> Option<()> {
        let pool = cutter.checked_sub(cutters).map(|pool| self.pools.get(pool));
        let cutter = pool.map_or(self.chunks.cutters().nth(cutter), |it| Some(&it?.cutter))?;
        for (bytes, holding, is_leaving) in cutter.cuts(first..first + AT_A_TIME)? {
            let region = pool
                .flatten()
                .map_or_else(|| self.region(bytes), |it| it.region(Origin::Block, bytes));
            let has_own = holding.own_buffer != vk::Buffer::null();
            let place =
                if has_own { (holding.own_buffer, 0) } else { (region.handle, region.offset()) };
            parts.push((
                block_of(region.extent.start),
                part(region.extent, holding, is_leaving, place),
            ));
        }
        Some(())
    }
}

fn part(
    bytes: Extent,
    holding: &Holding,
    is_leaving: bool,
    (handle, offset): (vk::Buffer, u64),
) -> MemoryPart {
    let usage = match holding.purpose {
        Purpose::Staging | Purpose::Writes | Purpose::Table => MemoryUse::Writes,
        _ if is_leaving => MemoryUse::PendingFree,
        Purpose::Buffer => MemoryUse::Buffer,
        Purpose::Arena => MemoryUse::Arena,
        Purpose::Pool => MemoryUse::PoolHole,
        Purpose::Read => MemoryUse::Reads,
    };
    let (start, label) = (offset_of(bytes.start), holding.label.as_ref().map(Arc::clone));
    MemoryPart { usage, start, end: start + bytes.len(), size: holding.size, label, handle, offset }
}
