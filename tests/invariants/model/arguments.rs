//! Drawing arguments: mostly ones that suit the call, and sometimes ones that break a rule.

use std::ops::{Bound, Range};

use super::{Handle, Model, SLOTS, Shadow};

/// An offset, and a size or "the rest".
#[derive(Clone, Copy, Debug)]
pub(super) struct Request(pub u64, pub Option<u64>);

impl Request {
    /// The range, if it lies in `within` and its offset and size are multiples of the two units.
    pub(super) fn check(self, within: Range<u64>, units: (u64, u64)) -> Option<Range<u64>> {
        let Self(offset, size) = self;
        let size = size.unwrap_or(within.end.saturating_sub(offset));
        let end = offset.checked_add(size)?;
        let aligned = offset.is_multiple_of(units.0) && size.is_multiple_of(units.1);
        (aligned && within.start <= offset && end <= within.end).then_some(offset..end)
    }

    /// As a Rust range. An end past 2^64 wraps, so the range is reversed and no more valid.
    pub(super) fn bounds(self) -> (Bound<u64>, Bound<u64>) {
        let end = self.1.map(|size| self.0.wrapping_add(size));
        (Bound::Included(self.0), end.map_or(Bound::Unbounded, Bound::Excluded))
    }
}

impl Model<'_> {
    /// True one time in `odds`.
    pub(super) fn rarely(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    pub(super) fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub(super) fn index(&mut self, len: usize) -> Option<usize> {
        (len > 0).then(|| self.rng.usize(..len))
    }

    /// A buffer that `suits`, if there is one.
    pub(super) fn suitable(&mut self, suits: impl Fn(&Shadow) -> bool) -> Option<Handle> {
        let first = self.rng.usize(..SLOTS);
        let mut handles = (0..SLOTS).filter_map(|slot| self.slots[(first + slot) % SLOTS].as_ref());
        handles.find(|handle| suits(&self.shadows[handle.id])).cloned()
    }

    /// Mostly a buffer that `suits`, and sometimes any of this device's.
    pub(super) fn own(&mut self, suits: impl Fn(&Shadow) -> bool) -> Option<Handle> {
        let any = self.rarely(30);
        self.suitable(|shadow| any || suits(shadow))
    }

    /// As `own`, and sometimes another device's.
    pub(super) fn pick(&mut self, suits: impl Fn(&Shadow) -> bool) -> Option<Handle> {
        if self.rarely(300) { Some(self.foreign.clone()) } else { self.own(suits) }
    }

    /// A range in `within` of at most `most` bytes. Half of them crowd the start, so that they meet.
    pub(super) fn fitting(
        &mut self,
        within: Range<u64>,
        most: u64,
        units: (u64, u64),
    ) -> Range<u64> {
        let room = within.end - within.start;
        let longest = self.one_of(&[8, 32, 32, 300, 300, 5000, room, room]).min(room).min(most);
        let size = if self.rarely(6) { longest } else { self.rng.u64(..=longest) };
        let size = size / units.1 * units.1;
        let latest = self.one_of(&[256, room]).min(room - size);
        let offset = if self.rarely(12) { room - size } else { self.rng.u64(..=latest) };
        let offset = within.start + offset / units.0 * units.0;
        offset..offset + size
    }

    pub(super) fn request(&mut self, within: Range<u64>, most: u64, units: (u64, u64)) -> Request {
        let Range { start, end } = self.fitting(within.clone(), most, units);
        let size = end - start;
        match self.rng.u32(..200) {
            0 => Request(start + self.rng.u64(1..8), Some(size)),
            1 => Request(start, Some(size + self.rng.u64(1..4))),
            2 => Request(within.end - size + self.one_of(&[1, 4, 8]), Some(size)),
            3 => Request(within.end + self.one_of(&[0, 4, 8]), None),
            4 => {
                Request(u64::MAX - self.one_of(&[0, 3, 7]), self.one_of(&[None, Some(0), Some(8)]))
            }
            5 => Request(start, Some(u64::MAX - self.one_of(&[0, 3, 7]))),
            6 => Request(start.saturating_sub(8), Some(size)),
            7..20 if within.end - start <= most => Request(start, None),
            _ => Request(start, Some(size)),
        }
    }

    /// An offset and a length for a call that takes a slice.
    pub(super) fn slice_request(&mut self, size: u64, unit: u64) -> (u64, u64) {
        let most = self.most_in_chunks();
        let Request(offset, len) = self.request(0..size, most, (unit, unit));
        (offset, len.unwrap_or(size.saturating_sub(offset)).min(most + 8))
    }

    /// Enough to overflow a tiny staging budget several times, and not so much that it is slow.
    pub(super) fn most_in_chunks(&self) -> u64 {
        (3 * self.gpu.limits().staging_budget).min(1 << 19)
    }
}
