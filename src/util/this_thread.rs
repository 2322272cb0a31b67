//! Who the calling thread is, and how it is scheduled.

use std::cell::Cell;
use std::marker::PhantomData;

/// Tells apart the threads that are alive.
///
/// `std::thread::current` would do, but it gives a foreign thread a destructor in this library, which
/// crashes that thread if it ends after the library has been unloaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ThreadKey(usize);

impl ThreadKey {
    #[inline]
    pub(crate) fn current() -> Self {
        thread_local!(static PLACE: u8 = const { 0 });
        PLACE.with(|place| Self(std::ptr::from_ref(place).addr()))
    }
}

/// While one lives, its thread has something that other calls wait for, and so drops none of the user's values.
pub(crate) struct Quiet(PhantomData<*const ()>);

thread_local!(static QUIET: Cell<u32> = const { Cell::new(0) });

impl Quiet {
    pub(crate) fn begin() -> Self {
        QUIET.with(|depth| depth.set(depth.get() + 1));
        Self(PhantomData)
    }

    pub(crate) fn is_on() -> bool {
        QUIET.with(Cell::get) > 0
    }
}

impl Drop for Quiet {
    fn drop(&mut self) {
        QUIET.with(|depth| depth.set(depth.get() - 1));
    }
}

/// The claim on the processor that a thread hands down to those that it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Priority {
    policy: i32,
    nice: i32,
}

#[cfg(any(target_os = "linux", target_os = "android"))]
impl Priority {
    pub(crate) fn current() -> Self {
        // SAFETY: neither takes a pointer, and on Linux 0 names the calling thread.
        let (policy, nice) =
            unsafe { (libc::sched_getscheduler(0), libc::getpriority(libc::PRIO_PROCESS, 0)) };
        Self { policy, nice }
    }

    /// Whether threads that this one starts would all be confined to one core with it.
    pub(crate) fn is_pinned() -> bool {
        // SAFETY: a set of zeros is valid, and the call writes no more than its size.
        unsafe {
            let mut cores = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut cores) == 0
                && libc::CPU_COUNT(&cores) == 1
        }
    }
}

/// Elsewhere a new thread starts with the process's priority and cores.
#[cfg(not(any(target_os = "linux", target_os = "android")))]
impl Priority {
    pub(crate) fn current() -> Self {
        Self::default()
    }

    pub(crate) fn is_pinned() -> bool {
        false
    }
}
