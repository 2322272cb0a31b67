//! Heap memory that the program holds through vkbuf, and its share of the memory report.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{Outcome, Reason};

/// Zeroed bytes, aligned for any vector type. Unlike a `Box`, it may be moved while slices of it
/// are alive, and running out of memory is an error.
#[derive(Debug)]
pub(crate) struct HeapBytes {
    pointer: NonNull<u8>,
    layout: Layout,
    len: usize,
    /// The count of held bytes, which includes these.
    total: Arc<AtomicU64>,
}

// SAFETY: it owns its bytes, and each use of `pointer()` says why it is sound.
unsafe impl Send for HeapBytes {}
// SAFETY: as above.
unsafe impl Sync for HeapBytes {}

impl HeapBytes {
    pub(crate) fn new(total: &Arc<AtomicU64>, len: u64) -> Outcome<Self> {
        const EXHAUSTED: Reason = Reason::HostExhausted { what: "a copy of the buffer's bytes" };
        let size = usize::try_from(len.max(1)).map_err(|_| EXHAUSTED)?;
        let layout = Layout::from_size_align(size, 16).map_err(|_| EXHAUSTED)?;
        // SAFETY: the size is not 0.
        let pointer = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or(EXHAUSTED)?;
        total.fetch_add(len, Relaxed);
        Ok(Self { pointer, layout, len: len as usize, total: Arc::clone(total) })
    }

    /// No slice from `bytes` or `bytes_mut` may be in use while this is written through.
    pub(crate) fn pointer(&self) -> *mut u8 {
        self.pointer.as_ptr()
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, and whoever writes through `pointer` keeps this call out.
        unsafe { std::slice::from_raw_parts(self.pointer(), self.len) }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `bytes`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(), self.len) }
    }
}

impl Drop for HeapBytes {
    fn drop(&mut self) {
        self.total.fetch_sub(self.len as u64, Relaxed);
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.pointer(), self.layout) };
    }
}
