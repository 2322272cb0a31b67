//! Building blocks that know nothing of buffers.

mod copier;
mod counted;
mod fence;
mod gate;
mod heap;
mod mutex;
mod prefetch;
mod quick_lock;
mod short_copy;
mod this_thread;

pub(crate) use copier::Copier;
pub(crate) use counted::{Counted, Recycle, Spare};
pub(crate) use fence::drain_stores;
pub(crate) use gate::{Gate, Pass};
pub(crate) use heap::HeapBytes;
pub(crate) use mutex::{Mutex, sleep_while};
pub(crate) use prefetch::prefetch;
pub(crate) use quick_lock::{QuickGuard, QuickLock};
pub(crate) use short_copy::short_copy;
pub(crate) use this_thread::{Priority, Quiet, ThreadKey};

/// Keeps a rare path's registers and stack out of a hot one.
#[inline(never)]
pub(crate) fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
    work()
}
