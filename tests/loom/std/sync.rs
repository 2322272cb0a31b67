//! loom's types cannot be made in a constant, so these make theirs at first use.

use std::ops::{Deref, DerefMut};
pub use std::sync::*;
use std::time::Duration;

type Lazy<T> = std::sync::LazyLock<T>;

/// loom decides who holds it, and the real mutex, which is then free, holds the value.
#[derive(Debug, Default)]
pub struct Mutex<T>(Lazy<loom::sync::Mutex<()>>, std::sync::Mutex<T>);

pub struct MutexGuard<'a, T> {
    value: std::sync::MutexGuard<'a, T>,
    turn: loom::sync::MutexGuard<'a, ()>,
    mutex: &'a Mutex<T>,
}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(Lazy::new(Default::default), std::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        Ok(self.guard(self.0.lock().unwrap()))
    }

    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        self.0.try_lock().map(|turn| self.guard(turn)).map_err(|_| TryLockError::WouldBlock)
    }

    fn guard<'a>(&'a self, turn: loom::sync::MutexGuard<'a, ()>) -> MutexGuard<'a, T> {
        MutexGuard { value: self.1.try_lock().unwrap(), turn, mutex: self }
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// No wait times out, so a lost wake-up is a deadlock, which loom reports.
#[derive(Default)]
pub struct Condvar(Lazy<loom::sync::Condvar>);

pub struct WaitTimeoutResult;

impl WaitTimeoutResult {
    pub fn timed_out(&self) -> bool {
        false
    }
}

impl Condvar {
    pub const fn new() -> Self {
        Self(Lazy::new(Default::default))
    }

    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    pub fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        _: Duration,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let MutexGuard { value, turn, mutex } = guard;
        drop(value);
        Ok((mutex.guard(self.0.wait(turn).unwrap()), WaitTimeoutResult))
    }

    pub fn wait_while<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut idle: impl FnMut(&mut T) -> bool,
    ) -> LockResult<MutexGuard<'a, T>> {
        while idle(&mut guard) {
            guard = self.wait_timeout(guard, Duration::MAX).unwrap().0;
        }
        Ok(guard)
    }

    pub fn wait_timeout_while<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        _: Duration,
        idle: impl FnMut(&mut T) -> bool,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        Ok((self.wait_while(guard, idle).unwrap(), WaitTimeoutResult))
    }
}

/// A reader learns that it is set through an atomic of loom's, and so is ordered after the writer.
pub struct OnceLock<T> {
    value: std::sync::OnceLock<T>,
    is_set: atomic::AtomicBool,
    setting: Mutex<()>,
    was_set: Condvar,
}

impl<T> Default for OnceLock<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> From<T> for OnceLock<T> {
    fn from(value: T) -> Self {
        let lock = Self::new();
        lock.get_or_init(|| value);
        lock
    }
}

impl<T> OnceLock<T> {
    pub const fn new() -> Self {
        Self {
            value: std::sync::OnceLock::new(),
            is_set: atomic::AtomicBool::new(false),
            setting: Mutex::new(()),
            was_set: Condvar::new(),
        }
    }

    pub fn get(&self) -> Option<&T> {
        self.is_set.inner().load(atomic::Ordering::Acquire).then(|| self.value.get())?
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let _setting = self.setting.lock();
        let value = self.value.get_or_init(make);
        self.is_set.store(true, atomic::Ordering::Release);
        self.was_set.notify_all();
        value
    }

    pub fn set(&self, value: T) -> Result<(), T> {
        let mut value = Some(value);
        self.get_or_init(|| value.take().unwrap());
        value.map_or(Ok(()), Err)
    }

    pub fn wait(&self) -> &T {
        drop(self.was_set.wait_while(self.setting.lock().unwrap(), |()| self.get().is_none()));
        self.value.get().unwrap()
    }
}

pub mod atomic {
    use std::cell::{Cell, RefCell};

    pub use loom::sync::atomic::*;

    /// Of this many spins, one is a step for loom. The others find their flag set, as a stale load may.
    const SPINS: u32 = 100;

    // These are the real thread's, on which all of loom's run.
    std::thread_local! {
        static FLAGS: RefCell<Vec<loom::sync::atomic::AtomicBool>> = RefCell::default();
        static SPUN: Cell<u32> = const { Cell::new(0) };
    }

    /// loom takes the making of an atomic for a plain write, so all are made before any thread starts.
    pub(crate) fn make_flags() {
        FLAGS.set((0..96).map(|_| Default::default()).collect());
    }

    pub fn spin_loop() {
        SPUN.set((SPUN.get() + 1) % SPINS);
    }

    /// Every access is an exchange, with the ordering that was asked for, so a load sees the latest value.
    /// That leaves out the wake-up which `QuickLock` is allowed to miss, and makes up for by a timeout.
    #[derive(Default)]
    pub struct AtomicBool(std::sync::OnceLock<loom::sync::atomic::AtomicBool>);

    impl AtomicBool {
        pub const fn new(value: bool) -> Self {
            assert!(!value);
            Self(std::sync::OnceLock::new())
        }

        pub(super) fn inner(&self) -> &loom::sync::atomic::AtomicBool {
            self.0.get_or_init(|| FLAGS.with_borrow_mut(Vec::pop).expect("there are flags enough"))
        }

        pub fn load(&self, order: Ordering) -> bool {
            SPUN.get() != 0 || self.inner().fetch_or(false, order)
        }

        pub fn store(&self, value: bool, order: Ordering) {
            self.swap(value, order);
        }

        pub fn swap(&self, value: bool, order: Ordering) -> bool {
            self.inner().swap(value, order)
        }
    }
}
