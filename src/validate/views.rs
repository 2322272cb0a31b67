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
    shared: BTreeMap<Span, usize>,
    exclusive: BTreeMap<Span, usize>,
}

impl Views {
    pub(crate) fn new(mapped: Span, mode: MapMode) -> Self {
        Self { mapped, mode, shared: BTreeMap::new(), exclusive: BTreeMap::new() }
    }

    pub(crate) fn mapped(&self) -> Span {
        self.mapped
    }

    pub(crate) fn mode(&self) -> MapMode {
        self.mode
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

        // Spans order by their start, so these are the views that start before `span` ends.
        let earlier = ..span.split(span.len()).1;
        // Exclusive views are disjoint: if any of them reaches `span`, the last one does.
        let last_exclusive = self.exclusive.range(earlier).next_back();
        let shared = exclusive.then(|| self.shared.range(earlier)).into_iter().flatten();
        if let Some((other, _)) =
            last_exclusive.into_iter().chain(shared).find(|(s, _)| s.overlaps(span))
        {
            return Err(bad(format!(
                "they overlap the view of {}..{}",
                other.start(),
                other.end()
            )));
        }
        *self.of_kind(exclusive).entry(span).or_default() += 1;
        Ok(span)
    }

    /// Forgets a view that `add` returned.
    pub(crate) fn remove(&mut self, span: Span, exclusive: bool) {
        let views = self.of_kind(exclusive);
        match views.get_mut(&span) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(views.remove(&span)),
        }
    }

    fn of_kind(&mut self, exclusive: bool) -> &mut BTreeMap<Span, usize> {
        if exclusive { &mut self.exclusive } else { &mut self.shared }
    }
}
