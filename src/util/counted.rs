//! A counted pointer whose allocation can be used again. With `Arc`, the heap and the weak count
//! took 40% of the time to create and drop a buffer.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// A value that decides what becomes of its allocation.
pub(crate) trait Recycle: Sized {
    /// Runs when the last pointer to the value is dropped.
    fn recycle(self, allocation: Spare<Self>);
}

struct Inner<T> {
    count: AtomicUsize,
    value: T,
}

/// An allocation that holds no value.
pub(crate) struct Spare<T>(Box<MaybeUninit<Inner<T>>>);

impl<T> Default for Spare<T> {
    fn default() -> Self {
        Self(Box::new_uninit())
    }
}

/// Two are equal if they point at the same value.
pub(crate) struct Counted<T: Recycle>(NonNull<Inner<T>>);

// SAFETY: it stands for an `Arc<T>`, which has the same bounds.
unsafe impl<T: Recycle + Send + Sync> Send for Counted<T> {}
// SAFETY: as above.
unsafe impl<T: Recycle + Send + Sync> Sync for Counted<T> {}

impl<T: Recycle> Counted<T> {
    #[inline(always)]
    pub(crate) fn new(spare: Spare<T>, value: T) -> Self {
        Self(Box::leak(Box::write(spare.0, Inner { count: AtomicUsize::new(1), value })).into())
    }

    /// How many pointers to the value there are.
    pub(crate) fn count(&self) -> usize {
        self.inner().count.load(Acquire)
    }

    /// The value, if this is the last pointer to it.
    pub(crate) fn get_mut(&mut self) -> Option<&mut T> {
        if self.count() > 1 {
            return None;
        }
        // SAFETY: no other pointer exists, and none can be made while this one is borrowed.
        Some(unsafe { &mut self.0.as_mut().value })
    }

    #[inline]
    fn inner(&self) -> &Inner<T> {
        // SAFETY: it is alive, and only shared, for as long as any pointer is.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Recycle> Deref for Counted<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.inner().value
    }
}

impl<T: Recycle> Clone for Counted<T> {
    #[inline]
    fn clone(&self) -> Self {
        // Only forgotten clones can count this high, and wrapping round would free a live value.
        if self.inner().count.fetch_add(1, Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
        Self(self.0)
    }
}

impl<T: Recycle> Drop for Counted<T> {
    fn drop(&mut self) {
        // A count of 1 is this pointer, which nothing can now clone.
        let count = &self.inner().count;
        if count.load(Acquire) != 1 && count.fetch_sub(1, AcqRel) != 1 {
            return;
        }
        // SAFETY: this was the last pointer, so the box is ours again, and is read out only here.
        let (value, allocation) =
            unsafe { (self.0.read().value, Box::from_raw(self.0.as_ptr().cast())) };
        value.recycle(Spare(allocation));
    }
}

impl<T: Recycle + fmt::Debug> fmt::Debug for Counted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: Recycle> PartialEq for Counted<T> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Recycle> Eq for Counted<T> {}

impl<T: Recycle> Hash for Counted<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}
