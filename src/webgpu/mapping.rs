//! Mapped ranges that last until `unmap`.
//!
//! A [`Mapping`] holds one view of all the mapped bytes, and its buffer drops it on `unmap`. A
//! [`MappedRange`] is only a place in that view, so it cannot dangle: it copies under the buffer's
//! lock, and fails once its mapping has gone.

use std::ops::Range;

use bytemuck::{NoUninit, Pod};

use super::{Buffer, Exception, ExceptionKind};
use crate::error::Outcome;
use crate::validate::{Request, Span, Views};
use crate::{BufferView, BufferViewMut, MapMode};

/// What lies behind a mapping.
#[derive(Debug)]
pub(super) enum Bytes {
    Read(BufferView),
    Write(BufferViewMut),
    /// An invalid buffer that was mapped at creation.
    Zeros,
}

impl Bytes {
    /// All that is mapped of `buffer`.
    pub(super) fn of(buffer: &crate::Buffer, mode: MapMode) -> crate::Result<Self> {
        match mode {
            MapMode::Read => buffer.get_mapped_range(..).map(Self::Read),
            MapMode::Write => buffer.get_mapped_range_mut(..).map(Self::Write),
        }
    }
}

#[derive(Debug)]
pub(super) struct Mapping {
    /// Tells this mapping from the buffer's earlier and later ones.
    pub(super) ticket: u64,
    bytes: Bytes,
    ranges: Views,
}

impl Mapping {
    /// `rest` runs from the start of the mapping to the end of the buffer.
    pub(super) fn new(ticket: u64, rest: Span, bytes: Bytes) -> Self {
        let span = match &bytes {
            Bytes::Read(view) => rest.split(view.len() as u64).0,
            Bytes::Write(view) => rest.split(view.len() as u64).0,
            Bytes::Zeros => rest,
        };
        // In either mode a range may be changed, and may overlap no other: the rules of mutable views.
        Self { ticket, bytes, ranges: Views::new(span, MapMode::Write) }
    }

    pub(super) fn add_range(&mut self, buffer: &Buffer, request: Request) -> Outcome<MappedRange> {
        let span = self.ranges.add(request, true)?;
        Ok(MappedRange {
            buffer: buffer.clone(),
            ticket: self.ticket,
            start: (span.start() - self.ranges.mapped().start()) as usize,
            size: span.len() as usize,
            keeps_changes: matches!(self.bytes, Bytes::Write(_)),
            changed: None,
        })
    }

    fn read(&self, start: usize, into: &mut [u8]) {
        match &self.bytes {
            Bytes::Read(view) => into.copy_from_slice(&view[start..][..into.len()]),
            Bytes::Write(view) => into.copy_from_slice(&view[start..][..into.len()]),
            Bytes::Zeros => into.fill(0),
        }
    }
}

/// Part of a mapped buffer: what `getMappedRange` returns.
///
/// It is detached when its buffer is unmapped or destroyed, or its device is destroyed. Until
/// then no other range may overlap it, even if it is dropped.
#[derive(Debug)]
pub struct MappedRange {
    buffer: Buffer,
    ticket: u64,
    /// Counted from the start of the mapping.
    start: usize,
    size: usize,
    keeps_changes: bool,
    /// The whole range, once it has changes that the buffer will not keep.
    changed: Option<Vec<u8>>,
}

impl MappedRange {
    /// Its length in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether writes reach the buffer. If it is mapped for reading, or invalid, they show in this
    /// range alone and are discarded with it.
    pub fn keeps_changes(&self) -> bool {
        self.keeps_changes
    }

    /// Fills `into` from byte `offset` of the range.
    ///
    /// # Errors
    ///
    /// `Range` if that runs past the end; `Type` if the range is detached.
    pub fn read<T: Pod>(&self, offset: usize, into: &mut [T]) -> Result<(), Exception> {
        let into: &mut [u8] = bytemuck::cast_slice_mut(into);
        let part = self.part("read", offset, into.len())?;
        let read = self.buffer.with_mapping(self.ticket, |mapping| match &self.changed {
            Some(changed) => into.copy_from_slice(&changed[part]),
            None => mapping.read(self.start + offset, into),
        });
        read.ok_or_else(|| detached("read"))
    }

    /// Writes `data` at byte `offset` of the range.
    ///
    /// # Errors
    ///
    /// `Range` if that runs past the end, or there is no memory for changes that the buffer does
    /// not keep; `Type` if the range is detached.
    pub fn write<T: NoUninit>(&mut self, offset: usize, data: &[T]) -> Result<(), Exception> {
        let data: &[u8] = bytemuck::cast_slice(data);
        let part = self.part("write", offset, data.len())?;
        let written = self.buffer.with_mapping(self.ticket, |mapping| {
            let range = match (&mut mapping.bytes, &mut self.changed) {
                (Bytes::Write(view), _) => &mut view[self.start..],
                (_, Some(changed)) => changed,
                (_, changed) => {
                    let copy = changed.insert(zeroed(self.size)?);
                    mapping.read(self.start, copy);
                    copy
                }
            };
            range[part].copy_from_slice(data);
            Ok(())
        });
        written.ok_or_else(|| detached("write"))?
    }

    fn part(&self, operation: &str, offset: usize, len: usize) -> Result<Range<usize>, Exception> {
        let size = self.size;
        match offset.checked_add(len) {
            Some(end) if end <= size => Ok(offset..end),
            _ => Err(Exception::new(
                ExceptionKind::Range,
                format!("{operation}: {len} bytes from {offset} do not fit a range of {size}"),
            )),
        }
    }
}

fn detached(operation: &str) -> Exception {
    let message = format!("{operation}: the range was detached by unmap or destroy");
    Exception::new(ExceptionKind::Type, message)
}

fn zeroed(size: usize) -> Result<Vec<u8>, Exception> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size).map_err(|error| {
        Exception::new(ExceptionKind::Range, format!("write: no copy of {size} bytes: {error}"))
    })?;
    bytes.resize(size, 0);
    Ok(bytes)
}
