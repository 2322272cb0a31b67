//! A handle is the pointer of an `Arc`, so C's references are its strong count. Each unsafe function
//! here needs its pointer to obey the pointer rule.

use std::ptr;
use std::sync::Arc;

use crate::arguments::{borrow, output};
use crate::status::{Outcome, VkbufStatus, call};

pub(crate) fn new<T: Send + Sync>(value: T) -> *mut T {
    Arc::into_raw(Arc::new(value)).cast_mut()
}

/// Runs the body of a function that gives a handle in `out`, which is null unless it succeeds.
pub(crate) unsafe fn create<T: Send + Sync>(
    operation: &str,
    out: *mut *mut T,
    body: impl FnOnce() -> Outcome<T>,
) -> VkbufStatus {
    call(operation, || {
        // SAFETY: the pointer rule.
        let out = unsafe { output(out, "the place for the new handle", ptr::null_mut()) }?;
        *out = new(body()?);
        Ok(())
    })
}

/// As `create`, where a null `out` means that the caller has no use for the handle.
pub(crate) unsafe fn create_if_wanted<T: Send + Sync>(
    operation: &str,
    out: *mut *mut T,
    body: impl FnOnce() -> Outcome<T>,
) -> VkbufStatus {
    if out.is_null() {
        return call(operation, || body().map(drop));
    }
    // SAFETY: the pointer rule.
    unsafe { create(operation, out, body) }
}

/// A reference of the binding's own.
pub(crate) unsafe fn share<T>(handle: *const T, name: &str) -> Outcome<Arc<T>> {
    // SAFETY: a handle that is not null came from `new`, and still has a reference.
    unsafe {
        borrow(handle, name)?;
        Arc::increment_strong_count(handle);
        Ok(Arc::from_raw(handle))
    }
}

pub(crate) unsafe fn retain<T>(handle: *const T) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("retain", || unsafe { share(handle, "the handle") }.map(std::mem::forget))
}

pub(crate) unsafe fn release<T>(handle: *const T) {
    call("release", || {
        if !handle.is_null() {
            // SAFETY: the handle came from `new`, and the caller gives up one reference.
            unsafe { Arc::decrement_strong_count(handle) };
        }
        Ok(())
    });
}
