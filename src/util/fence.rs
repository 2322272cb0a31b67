//! The fence that write-combined memory needs.

/// Makes this thread's stores to write-combined memory reach it before any later store does. Releasing
/// a lock does not, so without this another thread's submit could overtake them.
#[inline]
pub(crate) fn drain_stores() {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    // SAFETY: a fence changes no memory.
    unsafe {
        std::arch::asm!("sfence", options(nostack, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("dmb oshst", options(nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}
