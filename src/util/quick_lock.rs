//! The lock of the hot paths: one atomic exchange to take, and a plain store to release.
//!
//! A mutex spends a second exchange on release, to be sure that it sees a sleeper, and that was a
//! third of a small write's time. Here a release can miss a thread that is falling asleep at that
//! very moment. So a thread's first sleep is short, and only later ones are long.

use std::sync::Condvar;
use std::sync::PoisonError;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

use lock_api::RawMutex;

use super::Mutex;

const SPINS: usize = 100;

/// The most that a missed wake-up costs.
const FIRST_SLEEP: Duration = Duration::from_micros(200);

/// By now every release sees the sleeper, so this time limit is only a precaution.
const LATER_SLEEP: Duration = Duration::from_millis(200);

pub(crate) type QuickLock<T> = lock_api::Mutex<RawQuickLock, T>;
pub(crate) type QuickGuard<'a, T> = lock_api::MutexGuard<'a, RawQuickLock, T>;

pub(crate) struct RawQuickLock {
    locked: AtomicBool,
    /// The next release must wake a sleeper. The thread that it wakes sets this again for the rest.
    wake_wanted: AtomicBool,
    sleepers: Mutex<usize>,
    released: Condvar,
}

// SAFETY: only the thread whose exchange turns `locked` from false to true holds the lock.
unsafe impl RawMutex for RawQuickLock {
    const INIT: Self = Self {
        locked: AtomicBool::new(false),
        wake_wanted: AtomicBool::new(false),
        sleepers: Mutex::new(0),
        released: Condvar::new(),
    };

    type GuardMarker = lock_api::GuardNoSend;

    #[inline]
    fn lock(&self) {
        if !self.try_lock() {
            self.lock_contended();
        }
    }

    #[inline]
    fn try_lock(&self) -> bool {
        !self.locked.swap(true, Acquire)
    }

    #[inline]
    unsafe fn unlock(&self) {
        self.locked.store(false, Release);
        if self.wake_wanted.load(Relaxed) {
            self.wake_one();
        }
    }
}

impl RawQuickLock {
    #[cold]
    fn lock_contended(&self) {
        let (mut limit, mut others_sleep) = (FIRST_SLEEP, false);
        while !self.spin() {
            let mut sleepers = self.sleepers.lock();
            if !self.wake_wanted.swap(true, SeqCst) {
                limit = FIRST_SLEEP;
            }
            if self.locked.load(SeqCst) {
                *sleepers += 1;
                let woken = self.released.wait_timeout(sleepers, limit);
                let timeout;
                (sleepers, timeout) = woken.unwrap_or_else(PoisonError::into_inner);
                *sleepers -= 1;
                limit = if timeout.timed_out() { LATER_SLEEP } else { FIRST_SLEEP };
            }
            others_sleep = *sleepers > 0;
        }
        if others_sleep {
            self.wake_wanted.store(true, Relaxed);
        }
    }

    /// Returns whether it has taken the lock.
    fn spin(&self) -> bool {
        (0..SPINS).any(|_| {
            std::hint::spin_loop();
            !self.locked.load(Relaxed) && self.try_lock()
        })
    }

    #[cold]
    fn wake_one(&self) {
        let sleepers = self.sleepers.lock();
        self.wake_wanted.store(false, Relaxed);
        drop(sleepers);
        self.released.notify_one();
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
                        std::thread::sleep(FIRST_SLEEP * 2);
                    }
                    *count = seen + 1;
                }
            });
        }
    });
    assert_eq!(*lock.lock(), 160_000);
}
