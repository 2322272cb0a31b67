//! The live guards of one buffer or one lane.

use crate::plan::Neighbours;

/// How many guards there are for each kind of use. Programs have few kinds.
#[derive(Default)]
pub(super) struct Shares(Vec<(Neighbours, usize)>);

impl Shares {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, engine: Neighbours) {
        match self.0.iter_mut().find(|(kind, _)| *kind == engine) {
            Some((_, count)) => *count += 1,
            None => self.0.push((engine, 1)),
        }
    }

    pub(super) fn remove(&mut self, engine: Neighbours) {
        self.0.retain_mut(|(kind, count)| {
            *count -= usize::from(*kind == engine);
            *count > 0
        });
    }

    /// All that the engine may do under these guards.
    #[inline]
    pub(super) fn engine(&self) -> Neighbours {
        self.0.iter().fold(Neighbours::default(), |all, &(kind, _)| all | kind)
    }
}
