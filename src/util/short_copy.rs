//! A memcpy that spares the call for the usual sizes of a vector or a matrix.

/// # Safety
///
/// That of [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
pub(crate) unsafe fn short_copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's contract. Each arm stays within `len` bytes.
    unsafe {
        // Two copies of a fixed length, which may overlap each other, cover any length up to twice that.
        let ends = |part: usize| {
            to.copy_from_nonoverlapping(from, part);
            to.add(len - part).copy_from_nonoverlapping(from.add(len - part), part);
        };
        match len {
            32..=64 => ends(32),
            16..32 => ends(16),
            _ => to.copy_from_nonoverlapping(from, len),
        }
    }
}

#[test]
fn every_length_copies_those_bytes_and_no_others() {
    let from: [u8; 80] = std::array::from_fn(|index| index as u8 + 1);
    for len in 0..=78 {
        let mut to = [0; 80];
        // SAFETY: both arrays have room.
        unsafe { short_copy(from.as_ptr(), to[1..].as_mut_ptr(), len) };
        assert_eq!(to[..], [&[0], &from[..len], &[0; 80][len + 1..]].concat());
    }
}
