//! Slices of a mapped buffer. A view keeps its memory alive, whatever happens to the buffer or the
//! device, and its mapping's [`Views`](crate::validate::Views) keep it from aliasing a mutable one.

use std::fmt;
use std::ops::{Deref, DerefMut, RangeBounds};

use super::Buffer;
use crate::error::{Error, Outcome, Reason, Result};
use crate::validate::{MapState, Request, Span};

struct View {
    buffer: Buffer,
    span: Span,
    exclusive: bool,
    pointer: *mut u8,
}

// SAFETY: it stands for a `&[u8]` or a `&mut [u8]`, which are both `Send` and `Sync`.
unsafe impl Send for View {}
// SAFETY: as above.
unsafe impl Sync for View {}

impl View {
    fn new(handle: &Buffer, request: Request, exclusive: bool) -> Outcome<Self> {
        let buffer = &*handle.0;
        let mut lane = buffer.lock_live()?;
        let state = &mut lane.buffers[buffer.slot];
        let is_mapped = state.status().map_state == MapState::Mapped;
        let mapping = state.mapping.as_mut().filter(|_| is_mapped).ok_or(Reason::NotMapped)?;
        let span = mapping.views.add(request, exclusive)?;
        let pointer = mapping
            .show(span, &buffer.core)
            .inspect_err(|_| mapping.views.remove(span, exclusive))?;
        Ok(Self { buffer: handle.clone(), span, exclusive, pointer })
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the bytes are initialised and stay mapped while this view is recorded; the queue
        // cannot use a mapped buffer; no other view that overlaps this one is mutable.
        unsafe { std::slice::from_raw_parts(self.pointer, self.span.len() as usize) }
    }
}

impl Drop for View {
    fn drop(&mut self) {
        let buffer = &*self.buffer.0;
        let mut lane = buffer.lock();
        if let Some(mapping) = &mut lane.buffers[buffer.slot].mapping {
            mapping.views.remove(self.span, self.exclusive);
        }
        lane.release(buffer.slot, &buffer.core);
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{} of {:?}", self.span.start(), self.span.end(), self.buffer)
    }
}

/// Mapped bytes to read. It derefs to `[u8]`, in cached memory, and stays readable even after the
/// buffer or the device is destroyed. Drop it before [`Buffer::unmap`].
#[derive(Debug)]
pub struct BufferView(View);

/// Mapped bytes to read and write, like a [`BufferView`]. It starts with the buffer's contents.
#[derive(Debug)]
pub struct BufferViewMut(View);

impl Deref for BufferView {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl Deref for BufferViewMut {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl DerefMut for BufferViewMut {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `View::bytes`, and no other view overlaps an exclusive one.
        unsafe { std::slice::from_raw_parts_mut(self.0.pointer, self.0.span.len() as usize) }
    }
}

impl AsRef<[u8]> for BufferView {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsRef<[u8]> for BufferViewMut {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for BufferViewMut {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl Buffer {
    /// A view of mapped bytes. Offsets count from the start of the buffer, and an open end of
    /// `range` is that end of the mapping. Such views may overlap each other.
    ///
    /// # Errors
    ///
    /// - `Operation`: the buffer is not mapped; the range is not within the mapping, overlaps a
    ///   mutable view, or its start is not a multiple of 8 or its length of 4.
    /// - `OutOfMemory`.
    pub fn get_mapped_range(&self, range: impl RangeBounds<u64>) -> Result<BufferView> {
        let view = View::new(self, Request::from_bounds(range), false);
        view.map(BufferView).map_err(|reason| self.refuse("get_mapped_range", reason))
    }

    /// A mutable view of mapped bytes, which may overlap no other view.
    ///
    /// # Errors
    ///
    /// As for [`get_mapped_range`](Self::get_mapped_range), and `Operation` if the mapping is for
    /// reading.
    pub fn get_mapped_range_mut(&self, range: impl RangeBounds<u64>) -> Result<BufferViewMut> {
        let view = View::new(self, Request::from_bounds(range), true);
        view.map(BufferViewMut).map_err(|reason| self.refuse("get_mapped_range_mut", reason))
    }

    /// Unlike other failures it wakes no future, since `webgpu` takes its views under a lock.
    fn refuse(&self, operation: &'static str, reason: Reason) -> Error {
        self.0.core.progress.latch(&reason);
        Error::new(operation, self.0.label.as_ref(), reason)
    }
}
