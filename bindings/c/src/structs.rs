//! Structs that may grow. The caller's `struct_size` says which version it was compiled with, and
//! zero is every field's default, so a field that only one side knows counts as zero.

use std::{mem, ptr, slice};

use crate::arguments::{array_start, borrow};
use crate::status::{Failure, Outcome, VKBUF_ERROR_UNSUPPORTED};

/// No struct will grow past this, so a larger `struct_size` was never set.
const MAX_SIZE: usize = 4096;

/// # Safety
///
/// The type is `repr(C)`, starts with `struct_size: usize`, and may be all zeros. On a 64-bit
/// target it has no padding, in which a later field would find garbage.
pub(crate) unsafe trait Growable: Sized {
    /// Its size in the first release that had it. A struct that grows must spell this out.
    const FIRST_SIZE: usize = size_of::<Self>();

    /// Whether the field that stands in for padding is set, by a caller to whom it means something.
    fn uses_reserved(&self) -> bool {
        false
    }
}

/// The caller's size. One that no version has had, or that splits a pointer, is a mistake.
pub(crate) unsafe fn struct_size<T: Growable>(pointer: *const T, name: &str) -> Outcome<usize> {
    // SAFETY: the pointer rule; every version starts with its size.
    let size = *unsafe { borrow(pointer.cast::<usize>(), name) }?;
    if !(T::FIRST_SIZE..=MAX_SIZE).contains(&size) || !size.is_multiple_of(size_of::<usize>()) {
        let text = format!("struct_size of {name} is {size}; set it to the struct's sizeof");
        return Err(Failure::argument(text));
    }
    Ok(size)
}

/// Copies the caller's struct, which must obey the pointer rule.
pub(crate) unsafe fn read<T: Growable>(pointer: *const T, name: &str) -> Outcome<T> {
    // SAFETY: the caller's struct has `struct_size` bytes, and zeros are a valid `T`.
    unsafe {
        let bytes = slice::from_raw_parts(pointer.cast::<u8>(), struct_size(pointer, name)?);
        let (known, newer) = bytes.split_at(bytes.len().min(size_of::<T>()));
        let mut value: T = mem::zeroed();
        ptr::copy_nonoverlapping(known.as_ptr(), (&raw mut value).cast(), known.len());
        if value.uses_reserved() || newer.iter().any(|&byte| byte != 0) {
            let version = env!("CARGO_PKG_VERSION");
            let text = format!("a field of {name} is set that vkbuf {version} does not have");
            return Err(Failure::new(VKBUF_ERROR_UNSUPPORTED, text));
        }
        Ok(value)
    }
}

/// As `read`, where null means every default.
pub(crate) unsafe fn read_optional<T: Growable>(pointer: *const T, name: &str) -> Outcome<T> {
    // SAFETY: the pointer rule, and zeros are a valid `T`.
    unsafe { if pointer.is_null() { Ok(mem::zeroed()) } else { read(pointer, name) } }
}

/// As `read`, for an array. Its stride is the first element's `struct_size`.
pub(crate) unsafe fn read_array<T: Growable>(
    first: *const T,
    len: usize,
    name: &str,
) -> Outcome<Vec<T>> {
    array_start(first, len, name)?;
    // SAFETY: the pointer rule, for each of the `len` elements.
    let element = |index: usize| unsafe {
        let stride = struct_size(first, name)?;
        let pointer = first.byte_add(index * stride);
        if struct_size(pointer, name)? != stride {
            return Err(Failure::argument(format!("the elements of {name} differ in struct_size")));
        }
        read(pointer, name)
    };
    (0..len).map(element).collect()
}

/// Fills the caller's struct, which must obey the pointer rule, apart from its `struct_size`.
pub(crate) unsafe fn write<T: Growable>(pointer: *mut T, name: &str, value: T) -> Outcome {
    // SAFETY: the caller's struct has `struct_size` bytes.
    unsafe {
        let size = struct_size(pointer, name)?;
        if size == size_of::<T>() {
            // An arena's every allocation comes here, so the usual case calls no memcpy.
            pointer.write(value);
        } else {
            let known = size.min(size_of::<T>());
            ptr::copy_nonoverlapping((&raw const value).cast::<u8>(), pointer.cast(), known);
            pointer.cast::<u8>().add(known).write_bytes(0, size - known);
        }
        pointer.cast::<usize>().write(size);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A struct whose first version ended before `added`.
    #[repr(C)]
    struct Grown {
        struct_size: usize,
        first: usize,
        added: usize,
    }

    // SAFETY: it is integers, with no padding.
    unsafe impl Growable for Grown {
        const FIRST_SIZE: usize = mem::offset_of!(Self, added);
    }

    #[test]
    fn a_field_that_an_older_caller_lacks_is_read_as_zero_and_never_written() {
        let mut older = [Grown::FIRST_SIZE, 1, usize::MAX];
        // SAFETY: the array is longer than the size that it starts with.
        let given = unsafe { read(older.as_ptr().cast::<Grown>(), "older") }.ok().unwrap();
        assert_eq!((given.first, given.added), (1, 0));

        let value = Grown { struct_size: 0, first: 2, added: 3 };
        // SAFETY: as above.
        assert!(unsafe { write(older.as_mut_ptr().cast(), "older", value) }.is_ok());
        assert_eq!(older, [Grown::FIRST_SIZE, 2, usize::MAX]);
    }
}
