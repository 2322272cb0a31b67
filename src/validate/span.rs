//! A range as the caller asked for it ([`Request`]), and once it is known to fit ([`Span`]).
//!
//! Requests count in 128 bits, so no argument can overflow.

use std::ops::{Bound, Range, RangeBounds};

use crate::error::{Outcome, Reason};

/// An unchecked range. A missing end is "the rest".
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    start: Option<u128>,
    end: Option<u128>,
}

impl Request {
    #[inline]
    pub(crate) fn new(offset: u64, size: Option<u64>) -> Self {
        let start = u128::from(offset);
        Self { start: Some(start), end: size.map(|size| start + u128::from(size)) }
    }

    pub(crate) fn from_bounds(range: impl RangeBounds<u64>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(&start) => Some(u128::from(start)),
            Bound::Excluded(&start) => Some(u128::from(start) + 1),
            Bound::Unbounded => None,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => Some(u128::from(end) + 1),
            Bound::Excluded(&end) => Some(u128::from(end)),
            Bound::Unbounded => None,
        };
        Self { start, end }
    }

    /// Closes the open ends with those of `whole`. "The rest" is never shorter than nothing.
    #[inline]
    pub(super) fn close(self, whole: Range<u64>) -> (u128, u128) {
        let start = self.start.unwrap_or(whole.start.into());
        (start, self.end.unwrap_or(start.max(whole.end.into())))
    }
}

/// Bytes that lie inside the buffer that they were checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    start: u64,
    end: u64,
}

impl Span {
    /// Checks that `request` fits a buffer of `size` bytes, and that its offset and its length are
    /// multiples of the two alignments.
    #[inline]
    pub(super) fn check(request: Request, size: u64, alignments: (u64, u64)) -> Outcome<Self> {
        let (start, end) = request.close(0..size);
        if end < start {
            return Err(Reason::Reversed { start, end });
        }
        if end > size.into() {
            return Err(Reason::OutOfRange { start, end, size });
        }
        let span = Self { start: start as u64, end: end as u64 };
        aligned("offset", span.start, alignments.0)?;
        aligned("size", span.len(), alignments.1)?;
        Ok(span)
    }

    #[inline(always)]
    pub(super) fn fitting(start: u64, len: u64, size: u64) -> Option<Self> {
        start.checked_add(len).filter(|&end| end <= size).map(|end| Self { start, end })
    }

    pub(super) fn whole(size: u64) -> Self {
        Self { start: 0, end: size }
    }

    #[inline]
    pub(crate) fn start(self) -> u64 {
        self.start
    }

    #[inline]
    pub(crate) fn end(self) -> u64 {
        self.end
    }

    #[inline]
    pub(crate) fn len(self) -> u64 {
        self.end - self.start
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// An empty span overlaps one that strictly contains it, as the specification has it.
    pub(super) fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    /// The first `len` bytes at most, and the rest.
    #[inline]
    pub(crate) fn split(self, len: u64) -> (Self, Self) {
        let middle = self.start + len.min(self.len());
        (Self { end: middle, ..self }, Self { start: middle, ..self })
    }
}

#[inline]
fn aligned(what: &'static str, value: u64, alignment: u64) -> Outcome {
    match value % alignment {
        0 => Ok(()),
        _ => Err(Reason::Misaligned { what, value, alignment }),
    }
}
