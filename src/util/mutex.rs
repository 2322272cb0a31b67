//! A mutex without poisoning. A logger can panic under one of vkbuf's locks, and that must not make
//! every later call, and every `Drop`, panic too.

use std::sync::{self, Condvar, MutexGuard, PoisonError};

#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    /// `None` if it is held.
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Err(sync::TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            result => result.ok(),
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Sleeps on `signal` for as long as `idle` holds.
pub(crate) fn sleep_while<'a, T>(
    signal: &Condvar,
    guard: MutexGuard<'a, T>,
    idle: impl FnMut(&mut T) -> bool,
) -> MutexGuard<'a, T> {
    signal.wait_while(guard, idle).unwrap_or_else(PoisonError::into_inner)
}
