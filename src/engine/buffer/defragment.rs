//! Moves buffers so that free memory joins up. It first finds every new place, which can fail, and then makes all
//! the moves at once, which cannot.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Buffer, BufferInner};
use crate::engine::Core;
use crate::engine::lanes::Lane;
use crate::error::{Outcome, Reason, Refusal};
use crate::plan::{Place, Transfer, evacuate};
use crate::vulkan::{LastUse, Live, Origin, Region};

/// A copy takes 2 µs on an H200, so this many take a tenth of a short frame's millisecond.
const FEW_COPIES: u64 = 48;

/// A call that may move this share of its buffers' bytes first tries to empty whole spans. Planning that takes time for
/// every buffer, so a call that moves a little in each frame does it only when no single move helps.
const LARGE_SHARE: u64 = 16;

/// The moves that have their places. Dropping it gives those back.
struct Moves<'a> {
    core: &'a Core,
    live: Live<'a>,
    /// The caller's buffers, but for those that have been chosen.
    waiting: Vec<Option<&'a mut Buffer>>,
    /// Each with its position among those.
    chosen: Vec<(usize, &'a mut BufferInner, Region)>,
    bytes_left: u64,
    is_full: bool,
    /// The buffers beside the old places, whose moves may now help.
    next: Vec<Origin>,
}

/// Returns the positions of the buffers that have moved, in order.
pub(crate) fn defragment(
    core: &Arc<Core>,
    waiting: Vec<Option<&mut Buffer>>,
    max_bytes: u64,
) -> Result<Vec<usize>, Refusal> {
    core.gpu.check()?;
    // Each call goes on from where the last one stopped. A copy costs about the same whatever its length, so the long
    // buffers come first.
    let start = core.defragmented.load(Relaxed) % waiting.len().max(1);
    let ([mut long, mut short], mut total) = ([Vec::new(), Vec::with_capacity(waiting.len())], 0);
    for position in (start..waiting.len()).chain(0..start) {
        let Some(buffer) = waiting[position].as_ref() else { continue };
        if !Arc::ptr_eq(&buffer.core, core) {
            return Err(Refusal::of(buffer.label(), Reason::WrongDevice { what: "the buffer" }));
        }
        let size = buffer.shape.size();
        (if size >= max_bytes / FEW_COPIES { &mut long } else { &mut short }).push(position);
        total += size;
    }
    core.catch_up();
    let (pin, (chosen, next, is_full)) = (core.gpu.pin()?, Default::default());
    let mut moves =
        Moves { core, live: pin.live(), waiting, chosen, bytes_left: max_bytes, is_full, next };
    if max_bytes >= total / LARGE_SHARE {
        moves.empty_spans(max_bytes)?;
    }
    for position in long.into_iter().chain(short) {
        moves.consider(position)?;
        if moves.is_full {
            core.defragmented.store(position, Relaxed);
            break;
        }
    }
    moves.follow_up()?;
    if moves.chosen.is_empty() && max_bytes < total {
        moves.empty_spans(u64::MAX)?;
    }
    Ok(moves.make()?)
}

fn may_move(buffer: &Buffer) -> bool {
    buffer.count() == 1
        && !buffer.has_host_pointer
        && buffer.lock().entry(buffer.slot).is_ordinary()
}

impl Moves<'_> {
    fn origins(&self, wanted: fn(&Buffer) -> bool) -> impl Iterator<Item = (Origin, usize)> {
        let buffers = self.waiting.iter().enumerate();
        buffers.filter_map(move |(at, it)| {
            Some((it.as_ref().filter(|it| wanted(it))?.region.origin, at))
        })
    }

    /// Chooses the first moves of a plan that has at most `planned` bytes for each cutter.
    fn empty_spans(&mut self, planned: u64) -> Outcome {
        let mut cutters = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (origin, position) in self.origins(may_move) {
            if let Some((cutter, resident)) = self.core.store.resident(origin) {
                cutters.entry(cutter).or_default().extend([(position, resident)]);
            }
        }
        for (cutter, (positions, residents)) in cutters {
            for (index, place) in evacuate(&residents, self.core.store.spare(cutter), planned) {
                if !self.has_room_for(residents[index].bytes.len()) {
                    return Ok(());
                }
                self.choose(positions[index], Some(place))?;
            }
        }
        Ok(())
    }

    fn has_room_for(&self, size: u64) -> bool {
        size <= self.bytes_left || self.chosen.is_empty()
    }

    /// Chooses the buffer if it may move, and that would help.
    #[inline]
    fn consider(&mut self, position: usize) -> Outcome {
        let helps =
            |it: &&&mut Buffer| self.core.store.would_move(it.region.origin) && may_move(it);
        match self.waiting[position].as_ref().filter(helps).map(|it| it.shape.size()) {
            Some(size) if self.has_room_for(size) => self.choose(position, None)?,
            too_long => self.is_full |= too_long.is_some(),
        }
        Ok(())
    }

    fn follow_up(&mut self) -> Outcome {
        if !self.is_full && !self.next.is_empty() {
            let positions = HashMap::<_, _>::from_iter(self.origins(|_| true));
            while let Some(origin) = self.next.pop().filter(|_| !self.is_full) {
                positions.get(&origin).map_or(Ok(()), |&position| self.consider(position))?;
            }
        }
        Ok(())
    }

    fn choose(&mut self, position: usize, place: Option<Place>) -> Outcome {
        if let Some(buffer) = self.waiting[position].take().and_then(Buffer::get_mut)
            && let Some((new, beside)) =
                self.core.store.begin_move(&buffer.region, place, self.live)?
        {
            self.bytes_left = self.bytes_left.saturating_sub(buffer.shape.size());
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
