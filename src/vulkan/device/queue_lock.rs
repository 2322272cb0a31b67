//! The lock that an engine and vkbuf share, since Vulkan leaves a queue's locking to its users.

use std::fmt;
use std::sync::{Arc, PoisonError, TryLockError};

use crate::util::{Mutex, ThreadKey};

/// Serialises the use of one `VkQueue`. Clones are the same lock.
///
/// vkbuf holds it round its own queue calls alone, and the engine holds it for its submits, presents
/// and wait-idles. Inside [`with`](Self::with), a vkbuf call that has to submit fails with
/// [`Reason::QueueLockHeld`](crate::Reason::QueueLockHeld).
#[derive(Clone)]
pub struct QueueLock(Arc<Inner<Section>>);

// A panic in `with` releases the lock, which guards no data.
impl std::panic::UnwindSafe for QueueLock {}
impl std::panic::RefUnwindSafe for QueueLock {}

type Section = dyn Fn(&mut dyn FnMut()) + Send + Sync;

struct Inner<F: ?Sized> {
    holder: Mutex<Option<ThreadKey>>,
    /// Says whether the engine's mutex is free at this moment.
    is_free: Option<Box<dyn Fn() -> bool + Send + Sync>>,
    section: F,
}

impl QueueLock {
    /// A new lock.
    pub fn new() -> Self {
        Self::from_mutex(Arc::new(std::sync::Mutex::new(())))
    }

    /// Uses a mutex that the engine already has, such as an `Arc<Mutex<vk::Queue>>`.
    pub fn from_mutex<T: Send + 'static>(mutex: Arc<std::sync::Mutex<T>>) -> Self {
        let probed = Arc::clone(&mutex);
        let is_free = move || !matches!(probed.try_lock(), Err(TryLockError::WouldBlock));
        let section = move |work: &mut dyn FnMut()| {
            let _guard = mutex.lock().unwrap_or_else(PoisonError::into_inner);
            work();
        };
        Self(Arc::new(Inner {
            holder: Mutex::new(None),
            is_free: Some(Box::new(is_free)),
            section,
        }))
    }

    /// Uses any other lock. `section` takes it, calls its argument, and releases it.
    ///
    /// # Safety
    ///
    /// `section` must call its argument exactly once, with the lock held, and must not call vkbuf.
    /// vkbuf cannot tell who holds this lock, so only [`with`](Self::with) may hold it across a call that
    /// can submit.
    pub unsafe fn from_fn(section: impl Fn(&mut dyn FnMut()) + Send + Sync + 'static) -> Self {
        Self(Arc::new(Inner { holder: Mutex::new(None), is_free: None, section }))
    }

    /// Runs `work` with the lock held. Calls may nest.
    pub fn with<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Release<'a>(&'a Mutex<Option<ThreadKey>>);
        impl Drop for Release<'_> {
            fn drop(&mut self) {
                *self.0.lock() = None;
            }
        }

        if self.is_held_here() {
            return work();
        }
        let (mut work, mut result) = (Some(work), None);
        (self.0.section)(&mut || {
            *self.0.holder.lock() = Some(ThreadKey::current());
            let _release = Release(&self.0.holder);
            result = work.take().map(|work| work());
        });
        result.expect("the closure given to QueueLock::from_fn calls its argument exactly once")
    }

    pub(crate) fn is_held_here(&self) -> bool {
        self.0.holder.lock().is_some_and(|holder| holder == ThreadKey::current())
    }

    /// Whether this thread is sure not to hold the lock, even through a guard of the engine's own. It is
    /// `None` for a lock that cannot say.
    pub(crate) fn is_safe_to_take(&self) -> Option<bool> {
        let holder = *self.0.holder.lock();
        let elsewhere = holder.map(|holder| holder != ThreadKey::current());
        elsewhere.or_else(|| self.0.is_free.as_ref().map(|is_free| is_free()))
    }
}

impl Default for QueueLock {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for QueueLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueLock").finish_non_exhaustive()
    }
}
