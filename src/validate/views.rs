//! The live views of one mapping. These rules are what makes the slices sound: an exclusive view
//! overlaps no other view, and shared views may overlap each other.

use std::collections::BTreeMap;

use super::{MapMode, Request, Span};
use crate::error::{Outcome, Reason};

#[derive(Debug)]
pub(crate) struct Views {
    mapped: Span,
    mode: MapMode,
    /// How many views there are of each span. Only empty exclusive spans can repeat.
    shared: BTreeMap<Key, usize>,
    exclusive: BTreeMap<Key, usize>,
}

/// Shared views are filed by the bits in their length, which bounds how far back one can start and
/// still reach a span. Exclusive views are all filed under 0.
type Key = (u32, Span);

fn key(span: Span, exclusive: bool) -> Key {
    (if exclusive { 0 } else { u64::BITS - span.len().leading_zeros() }, span)
}

impl Views {
    pub(crate) fn new(mapped: Span, mode: MapMode) -> Self {
        Self { mapped, mode, shared: BTreeMap::new(), exclusive: BTreeMap::new() }
    }

    pub(crate) fn mapped(&self) -> Span {
        self.mapped
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.shared.is_empty() && self.exclusive.is_empty()
    }

    /// Fails if any view is alive.
    pub(crate) fn none_alive(&self) -> Outcome {
        match self.shared.values().chain(self.exclusive.values()).sum() {
            0 => Ok(()),
            views => Err(Reason::LiveViews { views }),
        }
    }

    /// Checks a new view and records it.
    pub(crate) fn add(&mut self, request: Request, exclusive: bool) -> Outcome<Span> {
        let mapped = self.mapped.start()..self.mapped.end();
        let (start, end) = request.close(mapped.clone());
        let bad = |rule: String| Reason::BadView { start, end, rule };
        if exclusive && self.mode == MapMode::Read {
            return Err(bad("a mapping for reading gives no mutable view".into()));
        }
        if start < mapped.start.into() || end > mapped.end.into() || start > end {
            return Err(bad(format!("they are not within the mapped bytes {mapped:?}")));
        }
        let closed = Request::new(start as u64, Some((end - start) as u64));
        let span = Span::check(closed, mapped.end, (8, 4))
            .map_err(|_| bad("the offset must be a multiple of 8, and the size of 4".into()))?;

        // Spans order by their start, so those before this are the views that start before `span` ends.
        let after = span.split(span.len()).1;
        // Exclusive views are disjoint: if any of them reaches `span`, the last one does.
        let last_exclusive = self.exclusive.range(..(0, after)).next_back();
        let longest = self.shared.last_key_value().filter(|_| exclusive);
        let shared = longest.into_iter().flat_map(|(&(bits, _), _)| 0..=bits).flat_map(|bits| {
            let may_reach = move |(key, _): &(&Key, _)| {
                key.0 == bits && key.1.start() + (1 << bits) > span.start()
            };
            self.shared.range(..(bits, after)).rev().take_while(may_reach)
        });
        let mut nearby = last_exclusive.into_iter().chain(shared).map(|(key, _)| key.1);
        if let Some(other) = nearby.find(|other| other.overlaps(span)) {
            return Err(bad(format!(
                "they overlap the view of {}..{}",
                other.start(),
                other.end()
            )));
        }
        *self.of_kind(exclusive).entry(key(span, exclusive)).or_default() += 1;
        Ok(span)
    }

    /// Forgets a view that `add` returned.
    pub(crate) fn remove(&mut self, span: Span, exclusive: bool) {
        let (views, span) = (self.of_kind(exclusive), key(span, exclusive));
        match views.get_mut(&span) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(views.remove(&span)),
        }
    }

    fn of_kind(&mut self, exclusive: bool) -> &mut BTreeMap<Key, usize> {
        if exclusive { &mut self.exclusive } else { &mut self.shared }
    }
}

#[test]
fn a_view_is_refused_exactly_when_a_scan_of_all_views_finds_a_conflict() {
    let random = &mut fastrand::Rng::with_seed(1);
    let mut views = Views::new(Span::whole(4096), MapMode::Write);
    let mut live: Vec<(Span, bool)> = Vec::new();
    for _ in 0..50_000 {
        let (start, longest, exclusive) =
            (random.u64(0..256) * 8, 1 << random.u32(0..9), random.bool());
        let span = Span::whole(start + random.u64(0..longest) * 4).split(start).1;
        let conflict = live.iter().any(|&(other, is)| (is || exclusive) && other.overlaps(span));
        let added = views.add(Request::new(start, Some(span.len())), exclusive);
        assert_eq!(added.is_err(), conflict, "{span:?} among {live:?}");
        live.extend(added.map(|span| (span, exclusive)));
        if live.len() > 12 {
            let (span, exclusive) = live.swap_remove(random.usize(..live.len()));
            views.remove(span, exclusive);
        }
    }
}
