//! Moves buffers so that free memory joins up. It first finds every new place, which can fail, and then makes all
//! the moves at once, which cannot.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Buffer, BufferInner};
use crate::engine::Core;
use crate::engine::lanes::Lane;
use crate::error::{Outcome, Reason, Refusal};
use crate::plan::Transfer;
use crate::vulkan::{LastUse, Live, Origin, Region};

/// A copy takes 2 µs on an H200, so this many take a tenth of a short frame's millisecond.
const FEW_COPIES: u64 = 48;

/// The moves that have their places. Dropping it gives those back.
struct Moves<'a> {
    core: &'a Core,
    /// Each with its position among the caller's buffers.
    chosen: Vec<(usize, &'a mut BufferInner, Region)>,
    bytes_left: u64,
    is_full: bool,
    /// The buffers beside the old places, whose moves may now help.
    next: Vec<Origin>,
}

/// Returns the positions of the buffers that have moved, in order.
pub(crate) fn defragment<'a>(
    core: &'a Arc<Core>,
    mut waiting: Vec<Option<&'a mut Buffer>>,
    max_bytes: u64,
) -> Result<Vec<usize>, Refusal> {
    core.gpu.check()?;
    // Each call goes on from where the last one stopped. A copy costs about the same whatever its length, so the long
    // buffers come first.
    let start = core.defragmented.load(Relaxed) % waiting.len().max(1);
    let [mut long, mut short] = [Vec::new(), Vec::with_capacity(waiting.len())];
    for position in (start..waiting.len()).chain(0..start) {
        let Some(buffer) = waiting[position].as_ref() else { continue };
        if !Arc::ptr_eq(&buffer.core, core) {
            return Err(Refusal::of(buffer.label(), Reason::WrongDevice { what: "the buffer" }));
        }
        let list =
            if buffer.shape.size() >= max_bytes / FEW_COPIES { &mut long } else { &mut short };
        list.push(position);
    }
    core.catch_up();
    let pin = core.gpu.pin()?;
    let mut moves =
        Moves { core, chosen: Vec::new(), bytes_left: max_bytes, is_full: false, next: Vec::new() };
    for position in long.into_iter().chain(short) {
        moves.consider(position, &mut waiting[position], pin.live())?;
        if moves.is_full {
            core.defragmented.store(position, Relaxed);
            break;
        }
    }
    if !moves.is_full && !moves.next.is_empty() {
        let origins = waiting
            .iter()
            .enumerate()
            .filter_map(|(at, it)| Some((it.as_ref()?.region.origin, at)));
        let positions = HashMap::<_, _>::from_iter(origins);
        while let Some(origin) = moves.next.pop().filter(|_| !moves.is_full) {
            if let Some(&position) = positions.get(&origin) {
                moves.consider(position, &mut waiting[position], pin.live())?;
            }
        }
    }
    Ok(moves.make()?)
}

impl<'a> Moves<'a> {
    /// Takes the buffer, and finds its place, if it may move and that would help.
    fn consider(
        &mut self,
        position: usize,
        buffer: &mut Option<&'a mut Buffer>,
        live: Live<'_>,
    ) -> Outcome {
        let may_move = |it: &&mut Buffer| {
            it.count() == 1
                && !it.has_host_pointer
                && self.core.store.would_move(it.region.origin)
                && it.lock().entry(it.slot).is_ordinary()
        };
        let Some(size) = buffer.as_ref().filter(|it| may_move(it)).map(|it| it.shape.size()) else {
            return Ok(());
        };
        if size > self.bytes_left && !self.chosen.is_empty() {
            self.is_full = true;
        } else if let Some(buffer) = buffer.take().and_then(Buffer::get_mut)
            && let Some((new, beside)) = self.core.store.begin_move(&buffer.region, live)?
        {
            self.bytes_left = self.bytes_left.saturating_sub(size);
            self.is_full = self.bytes_left == 0;
            self.next.extend(beside.into_iter().flatten());
            self.chosen.push((position, buffer, new));
        }
        Ok(())
    }

    fn make(mut self) -> Outcome<Vec<usize>> {
        if self.chosen.is_empty() {
            return Ok(Vec::new());
        }
        let mut lanes = self.core.lanes.lock_all();
        self.core.gpu.check()?;
        let copies = self.chosen.iter().map(|(_, buffer, new)| Transfer {
            source: buffer.region.extent.start,
            destination: new.extent,
        });
        Lane::add_moves(&mut lanes, copies);
        let moved = self.chosen.drain(..).map(|(position, buffer, new)| {
            let old = mem::replace(&mut buffer.region, new);
            (
                position,
                old,
                lanes[buffer.lane].entry(buffer.slot).note_move(old.extent.start, new.extent.start),
            )
        });
        let mut moved = Vec::from_iter(moved);
        drop(lanes);
        moved.sort_unstable_by_key(|&(position, ..)| position);
        Ok(Vec::from_iter(moved.into_iter().map(|(position, old, until)| {
            self.core.store.retire(&old, &until);
            position
        })))
    }
}

impl Drop for Moves<'_> {
    fn drop(&mut self) {
        for (_, buffer, new) in &self.chosen {
            self.core.store.retire(new, &LastUse::default());
            self.core.store.stay(&buffer.region);
        }
    }
}
