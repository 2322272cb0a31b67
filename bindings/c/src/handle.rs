//! A handle is the pointer of an `Arc`, so C's references are its strong count. Each unsafe function
//! here needs its pointer to obey the pointer rule.

use std::ptr;
use std::sync::Arc;

use crate::arguments::{borrow, output};
use crate::status::{Failure, Outcome, VKBUF_ERROR_OPERATION, VkbufStatus, call};

pub(crate) fn new<T: Send + Sync>(value: T) -> *mut T {
    Arc::into_raw(Arc::new(value)).cast_mut()
}

/// Where a call puts a new handle. It holds null until then.
pub(crate) unsafe fn place<'a, T>(out: *mut *mut T) -> Outcome<&'a mut *mut T> {
    // SAFETY: the pointer rule.
    unsafe { output(out, "the place for the new handle", ptr::null_mut()) }
}

/// Runs the body of a function that gives a handle in `out`, which is null unless it succeeds.
pub(crate) unsafe fn create<T: Send + Sync>(
    operation: &str,
    out: *mut *mut T,
    body: impl FnOnce() -> Outcome<T>,
) -> VkbufStatus {
    call(operation, || {
        // SAFETY: the pointer rule.
        let out = unsafe { place(out) }?;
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

/// Takes the value out of a handle, and the caller's reference with it, if that is the only one.
pub(crate) unsafe fn take<T>(handle: *const T, name: &str) -> Outcome<T> {
    // SAFETY: a handle that is not null came from `new`, and a failure gives its reference back.
    let handle = unsafe { borrow(handle, name).map(|_| Arc::from_raw(handle)) }?;
    Arc::try_unwrap(handle).map_err(|handle| {
        std::mem::forget(handle);
        Failure::new(
            VKBUF_ERROR_OPERATION,
            format!("{name} has other references; release them first"),
        )
    })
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
