//! Finds a buffer a better place in the memory that exists.

use ash::vk;

use super::region::{Holding, Origin};
use super::{Purpose, Region, Store, Wish};
use crate::error::Outcome;
use crate::plan::{Extent, Place, Resident};
use crate::vulkan::{LastUse, Live};

impl Store {
    /// Whether a move of the buffer at `origin` would help. The answer means nothing if that has been retired.
    #[inline]
    pub(crate) fn would_move(&self, origin: Origin) -> bool {
        let mut state = self.state.lock();
        let cutter = if state.closed { None } else { state.cutter(origin) };
        cutter.is_some_and(|(it, cut)| {
            it.staying(cut).and_then(|own| it.better_place(cut, own.alignment)).is_some()
        })
    }

    /// What lies round the buffer at `origin`, and the same value for all that are cut with it.
    pub(crate) fn resident(&self, origin: Origin) -> Option<(Origin, Resident)> {
        let mut state = self.state.lock();
        let (cutter, cut) = state.cutter(origin)?;
        Some((origin.with(0), cutter.resident(cut, cutter.staying(cut)?.alignment)))
    }

    /// An empty span that the buffer at `origin` may move to, since it would stay anyway.
    pub(crate) fn spare(&self, origin: Origin) -> Option<Place> {
        let Origin::Pool(pool, _) = origin else { return None };
        self.state.lock().pools.get(pool as usize)?.spare()
    }

    /// A new region for the buffer at `old`: at `place`, which is part of a plan to empty its span, if that is
    /// still free, or with none, where a move would help.
    /// With it come the buffers beside `old` that may then follow. The caller must retire one of the two regions, and
    /// if that is the new one, [`stay`](Self::stay).
    pub(crate) fn begin_move(
        &self,
        old: &Region,
        place: Option<Place>,
        live: Live<'_>,
    ) -> Outcome<Option<(Region, [Option<Origin>; 2])>> {
        let mut state = self.state.lock();
        let Some((cutter, cut)) = state.cutter(old.origin) else { return Ok(None) };
        let Holding { own_buffer, extra_usage, size, alignment, ref label, .. } =
            *cutter.value(cut);
        let label = label.clone();
        let closes = place.is_some();
        let place = match place {
            Some(place) => cutter.is_free(place).then_some((place, [None; 2])),
            None => cutter.better_place(cut, alignment),
        };
        let Some((found @ (_, bytes), beside)) = place else {
            return Ok(None);
        };
        // A pool's blocks may differ in their kind of memory, and a buffer keeps its own.
        if let Origin::Pool(pool, _) = old.origin
            && !state.pools[pool as usize].region(old.origin, bytes).is_like(old)
        {
            return Ok(None);
        }
        let Some((cutter, _)) = state.cutter(old.origin) else { return Ok(None) };
        let holding = Holding { own_buffer: vk::Buffer::null(), ..cutter.value(cut).clone() };
        let origin = old.origin.with(cutter.cut_for_move(cut, found, holding, closes));

        let (bytes, beside) = (
            Extent::new(bytes.start, old.extent.len()),
            beside.map(|it| Some(old.origin.with(it?))),
        );
        let (new, families) = match origin {
            Origin::Pool(pool, _) => (state.pools[pool as usize].note_cut(origin, bytes), 0),
            Origin::Chunk(cut) => {
                (Region { origin, ..state.region(bytes) }, state.chunks.kind(cut).families)
            }
            Origin::Block => unreachable!("an import has no cutter"),
        };
        drop(state);
        let own_buffer = (own_buffer != vk::Buffer::null()).then_some(extra_usage);
        let wish = Wish {
            label: label.as_ref(),
            own_buffer,
            families,
            ..Wish::new(Purpose::Buffer, size)
        };
        let bound = match self.own_buffer(&wish, live) {
            Ok(None) => Ok(new),
            // SAFETY: buffers that are created alike have the same requirements, which the cut keeps.
            Ok(Some(buffer)) => unsafe { self.bind(buffer, new) },
            Err(reason) => {
                self.retire(&new, &LastUse::default());
                Err(reason)
            }
        };
        bound.map(|new| Some((new, beside))).inspect_err(|_| self.stay(old))
    }

    /// Gives up a move from `old`.
    pub(crate) fn stay(&self, old: &Region) {
        self.state
            .lock()
            .cutter(old.origin)
            .into_iter()
            .for_each(|(it, cut)| it.set_leaving(cut, false));
    }
}
