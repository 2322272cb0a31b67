//! The lock of the hot paths: one atomic exchange to take, and a plain store to release.
//!
//! A mutex spends a second exchange on release, to be sure that it sees a sleeper, and that was a
//! third of a small write's time. Here a release may miss a thread that is just falling asleep, so
//! sleepers also wake by themselves.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Condvar;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

use crate::sync::Mutex;

const SPINS: usize = 100;

/// The most that a missed wake-up costs.
const NAP: Duration = Duration::from_micros(200);

#[derive(Default)]
pub(crate) struct QuickLock<T> {
    locked: AtomicBool,
    /// A thread is asleep, or about to be, and has not been woken yet.
    wake_wanted: AtomicBool,
    bed: Mutex<()>,
    released: Condvar,
    value: UnsafeCell<T>,
}

// SAFETY: `value` is reached only through a guard, and there is one guard at a time.
unsafe impl<T: Send> Sync for QuickLock<T> {}

pub(crate) struct Guard<'a, T>(&'a QuickLock<T>, PhantomData<&'a mut T>);

impl<T> QuickLock<T> {
    pub(crate) fn new(value: T) -> Self {
        let (locked, wake_wanted, bed, released) = Default::default();
        Self { locked, wake_wanted, bed, released, value: UnsafeCell::new(value) }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        while self.locked.swap(true, Acquire) {
            self.wait();
        }
        Guard(self, PhantomData)
    }

    /// Returns when the lock may be free.
    #[cold]
    fn wait(&self) {
        for _ in 0..SPINS {
            if !self.locked.load(Relaxed) {
                return;
            }
            std::hint::spin_loop();
        }
        let bed = self.bed.lock();
        self.wake_wanted.store(true, SeqCst);
        if self.locked.load(SeqCst) {
            drop(self.released.wait_timeout(bed, NAP));
        }
    }

    #[cold]
    fn wake(&self) {
        let bed = self.bed.lock();
        self.wake_wanted.store(false, Relaxed);
        drop(bed);
        self.released.notify_all();
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.locked.store(false, Release);
        if self.0.wake_wanted.load(Relaxed) {
            self.0.wake();
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above.
        unsafe { &mut *self.0.value.get() }
    }
}

#[test]
fn no_update_is_lost_whether_waiters_spin_or_sleep() {
    let lock = QuickLock::new(0);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for round in 0..20_000 {
                    let mut count = lock.lock();
                    let seen = std::hint::black_box(*count);
                    if round % 2000 == 0 {
                        std::thread::sleep(NAP * 2);
                    }
                    *count = seen + 1;
                }
            });
        }
    });
    assert_eq!(*lock.lock(), 160_000);
}
