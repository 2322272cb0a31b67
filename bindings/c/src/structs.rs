//! Structs that start with their own size. A size other than this library's shows that the program
//! was compiled with another version of the header, or never set it.

use std::mem;

use crate::arguments::{array_start, borrow};
use crate::status::{Failure, Outcome};

/// # Safety
///
/// The type is `repr(C)`, starts with `struct_size: usize`, and may be all zeros.
pub(crate) unsafe trait SizedStruct: Sized {}

/// Checks the caller's `struct_size`. The struct must obey the pointer rule.
pub(crate) unsafe fn check_size<T: SizedStruct>(pointer: *const T, name: &str) -> Outcome {
    // SAFETY: the pointer rule; the struct starts with its size in every version of the header.
    let size = *unsafe { borrow(pointer.cast::<usize>(), name) }?;
    if size != size_of::<T>() {
        return Err(Failure::argument(format!(
            "struct_size of {name} is {size}, not {}; set it to the struct's sizeof, and rebuild \
             with the vkbuf.h of this library, {}",
            size_of::<T>(),
            env!("CARGO_PKG_VERSION"),
        )));
    }
    Ok(())
}

/// Copies the caller's struct, which must obey the pointer rule.
pub(crate) unsafe fn read<T: SizedStruct>(pointer: *const T, name: &str) -> Outcome<T> {
    // SAFETY: the pointer rule, and the size shows that the caller's struct is a whole `T`.
    unsafe { check_size(pointer, name).map(|()| pointer.read()) }
}

/// As `read`, where null means every default.
pub(crate) unsafe fn read_optional<T: SizedStruct>(pointer: *const T, name: &str) -> Outcome<T> {
    // SAFETY: the pointer rule, and zeros are a valid `T`.
    unsafe { if pointer.is_null() { Ok(mem::zeroed()) } else { read(pointer, name) } }
}

/// As `read`, for an array.
pub(crate) unsafe fn read_array<T: SizedStruct>(
    first: *const T,
    len: usize,
    name: &str,
) -> Outcome<Vec<T>> {
    array_start(first, len, name)?;
    // SAFETY: the pointer rule. An element is reached only once those before it had the size of `T`.
    (0..len).map(|index| unsafe { read(first.add(index), name) }).collect()
}

/// Fills the caller's struct, which must obey the pointer rule, apart from its `struct_size`.
pub(crate) unsafe fn write<T: SizedStruct>(pointer: *mut T, name: &str, value: T) -> Outcome {
    // SAFETY: the pointer rule, and the size shows that the caller's struct is a whole `T`.
    unsafe {
        check_size(pointer, name)?;
        pointer.write(value);
        pointer.cast::<usize>().write(size_of::<T>());
    }
    Ok(())
}
