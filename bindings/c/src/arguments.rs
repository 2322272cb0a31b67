//! C's pointers, text and sizes as Rust values. Each unsafe function here needs its pointer to obey
//! the pointer rule, and its result not to outlive the call.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ops::Bound;
use std::ptr::NonNull;

use vkbuf::ash::vk::{Semaphore, WHOLE_SIZE};

use crate::status::{Failure, Outcome};

pub(crate) fn required<T>(argument: Option<T>, name: &str) -> Outcome<T> {
    argument.ok_or_else(|| Failure::argument(format!("{name} is null")))
}

pub(crate) unsafe fn borrow<'a, T>(pointer: *const T, name: &str) -> Outcome<&'a T> {
    // SAFETY: the pointer rule.
    required(unsafe { pointer.as_ref() }, name)
}

/// Where a call puts a result. It holds `empty` until then, so a failure leaves nothing stale.
pub(crate) unsafe fn output<'a, T>(pointer: *mut T, name: &str, empty: T) -> Outcome<&'a mut T> {
    // SAFETY: the pointer rule; the place may be uninitialised.
    let place = unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() };
    Ok(required(place, name)?.write(empty))
}

/// A pointer from which a slice of `len` elements can be made.
pub(crate) fn array_start<T>(pointer: *const T, len: usize, name: &str) -> Outcome<*mut T> {
    if std::alloc::Layout::array::<T>(len).is_err() {
        return Err(Failure::argument(format!("{name} cannot have a length of {len}")));
    }
    let start = if len == 0 { Some(NonNull::dangling()) } else { NonNull::new(pointer.cast_mut()) };
    required(start, name).map(NonNull::as_ptr)
}

pub(crate) unsafe fn array<'a, T>(pointer: *const T, len: usize, name: &str) -> Outcome<&'a [T]> {
    // SAFETY: the pointer rule.
    Ok(unsafe { std::slice::from_raw_parts(array_start(pointer, len, name)?, len) })
}

pub(crate) unsafe fn bytes<'a>(data: *const c_void, size: usize) -> Outcome<&'a [u8]> {
    // SAFETY: the pointer rule.
    unsafe { array(data.cast(), size, "data") }
}

/// Bytes that a call only writes, so they need not be initialised.
pub(crate) unsafe fn bytes_to_fill<'a>(data: *mut c_void, size: usize) -> Outcome<&'a mut [u8]> {
    // SAFETY: the pointer rule.
    Ok(unsafe { std::slice::from_raw_parts_mut(array_start(data.cast(), size, "data")?, size) })
}

pub(crate) unsafe fn text<'a>(pointer: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: the pointer rule.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy())
}

pub(crate) fn not_null(semaphore: Semaphore) -> Outcome<Semaphore> {
    required((semaphore != Semaphore::null()).then_some(semaphore), "a semaphore")
}

pub(crate) fn unless_whole(size: u64) -> Option<u64> {
    (size != WHOLE_SIZE).then_some(size)
}

/// An end past 2^64 becomes one that no buffer reaches either.
pub(crate) fn range(offset: u64, size: u64) -> (Bound<u64>, Bound<u64>) {
    let end = unless_whole(size).map(|size| offset.saturating_add(size));
    (Bound::Included(offset), end.map_or(Bound::Unbounded, Bound::Excluded))
}

/// The field or the function that takes one says on which thread it runs.
pub type VkbufCallback = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

/// A callback's user data, which vkbuf only passes back.
#[derive(Clone, Copy)]
pub(crate) struct UserData(pub(crate) *mut c_void);

// SAFETY: it is never dereferenced here, and the header says on which threads each callback runs.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

/// Stands for something of the engine's, where the Rust API takes a value to drop.
pub(crate) struct CallOnDrop(pub(crate) VkbufCallback, pub(crate) UserData);

impl Drop for CallOnDrop {
    fn drop(&mut self) {
        if let Some(callback) = self.0 {
            // SAFETY: the engine gave this function with this data.
            unsafe { callback(self.1.0) };
        }
    }
}
