//! Allocating ahead, for buffers that are yet to be created.

use super::chunk::Limits;
use super::region::padded;
use super::supply::none_found;
use super::{Purpose, Store, Wish};
use crate::error::{Outcome, Reason};
use crate::plan::{Extent, Home, Kind, MemoryType};

impl Store {
    /// Makes sure that reserved chunks of `home` have `bytes` free, in one piece if a buffer can be so large.
    /// Must run under no lock.
    pub(crate) fn reserve(&self, home: Home, bytes: u64) -> Outcome {
        let (wish, mut shortage) = (Wish { home, ..Wish::new(Purpose::Buffer, bytes) }, None);
        for limits in [Limits::WithEstimates, Limits::Hard] {
            for place in self.kinds(&wish) {
                let mut added = Vec::new();
                let reserved = self.reserve_in(place, bytes, limits, &mut added);
                // New chunks replace the empty ones that were too small, unless they too fall short.
                let succeeded = matches!(reserved, Ok(true));
                let is_last = added.iter().map(|chunk| chunk.len()).sum::<u64>() >= bytes.max(1);
                self.give_back(|chunks, surplus| {
                    let unwanted = |kind, chunk| match succeeded {
                        true => is_last && kind == place.1 && !added.contains(&chunk),
                        false => added.contains(&chunk),
                    };
                    chunks.unreserve(unwanted, surplus);
                });
                match reserved {
                    Ok(true) => return Ok(()),
                    Ok(false) => {}
                    Err(reason) if reason.is_out_of_memory() => {
                        shortage = shortage.or(Some(reason))
                    }
                    Err(reason) => return Err(reason),
                }
            }
        }
        Err(shortage.unwrap_or_else(none_found))
    }

    /// It returns `false` if the driver's estimate forbids it.
    fn reserve_in(
        &self,
        place @ (memory_type, kind): (MemoryType, Kind),
        bytes: u64,
        limits: Limits,
        added: &mut Vec<Extent>,
    ) -> Outcome<bool> {
        let (heap, budget) = (memory_type.heap as usize, self.settings.memory_budget);
        for (heap, budget) in [(None, budget), (Some(heap), memory_type.heap_size)] {
            if bytes > budget {
                return Err(Reason::OverBudget { size: bytes, used: 0, budget, heap });
            }
        }
        let (pin, piece) = (self.gpu.pin()?, padded(bytes).min(self.gpu.info.max_buffer_size));
        while !self.state.lock().chunks.renew_reserved(kind, bytes, piece) {
            let kept = self.state.lock().chunks.take_kept(kind, piece);
            let grow = || self.grow(place, (piece, piece), limits, pin.live());
            let Some(chunk) = kept.map_or_else(grow, |kept| Ok(Some(kept)))? else {
                return Ok(false);
            };
            self.state.lock().chunks.reserve(kind, chunk);
            added.push(chunk);
        }
        Ok(true)
    }
}
