//! A hint that memory is about to be written.

/// Readies the cache line `ahead` bytes past `address` for a store. Any address will do.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T, ahead: usize) {
    let _address = address.cast::<u8>().wrapping_add(ahead);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes no memory, and faults at no address.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags))
    };
}
