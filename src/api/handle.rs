//! The counted pointer inside a [`Buffer`](super::Buffer). It is an `Arc` whose allocation goes back
//! to the buffer's lane: with `Arc`, the heap and the weak count took 40% of a creation and drop.

use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::buffer::BufferInner;

/// Allocations that a lane keeps for later buffers.
const MAX_SPARE: usize = 64;

pub(super) struct Counted {
    handles: AtomicUsize,
    buffer: BufferInner,
}

pub(super) type Spare = Box<MaybeUninit<Counted>>;

/// Equal handles are the same buffer.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Handle(NonNull<Counted>);

// SAFETY: it stands for an `Arc<BufferInner>`, and the bound below holds for that.
unsafe impl Send for Handle where BufferInner: Send + Sync {}
// SAFETY: as above.
unsafe impl Sync for Handle where BufferInner: Send + Sync {}

impl Handle {
    #[inline]
    pub(super) fn new(spare: Option<Spare>, buffer: BufferInner) -> Self {
        let counted = Counted { handles: AtomicUsize::new(1), buffer };
        Self(Box::leak(Box::write(spare.unwrap_or_else(Box::new_uninit), counted)).into())
    }

    #[inline]
    fn counted(&self) -> &Counted {
        // SAFETY: it is alive, and only shared, for as long as any handle is.
        unsafe { self.0.as_ref() }
    }
}

impl Deref for Handle {
    type Target = BufferInner;

    #[inline]
    fn deref(&self) -> &BufferInner {
        &self.counted().buffer
    }
}

impl Clone for Handle {
    #[inline]
    fn clone(&self) -> Self {
        // Only forgotten clones can count this high, and wrapping round would free a live buffer.
        if self.counted().handles.fetch_add(1, Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
        Self(self.0)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // A count of 1 is this handle, which nothing can now clone.
        let handles = &self.counted().handles;
        if handles.load(Acquire) != 1 && handles.fetch_sub(1, AcqRel) != 1 {
            return;
        }
        // SAFETY: this was the last handle, so the box is ours again, and is read out only here.
        let (buffer, spare): (_, Spare) =
            unsafe { (self.0.read().buffer, Box::from_raw(self.0.as_ptr().cast())) };
        let mut lane = buffer.lock();
        let ticket = lane.destroy(buffer.slot, &buffer.core);
        lane.remove(buffer.slot);
        if lane.spare_handles.len() < MAX_SPARE {
            lane.spare_handles.push(spare);
        }
        drop(lane);
        ticket.inspect(|ticket| ticket.wake());
    }
}
