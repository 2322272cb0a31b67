//! The lock that an engine and vkbuf share, since Vulkan leaves a queue's locking to its users.

use std::fmt;
use std::sync::{Arc, PoisonError};

use crate::util::{Mutex, ThreadKey};

/// Serialises the use of one `VkQueue`. Clones are the same lock.
///
/// vkbuf holds it round its own queue calls alone. The engine holds it for its submits, presents
/// and wait-idles, and never across a vkbuf call: inside [`with`](Self::with), a call that would
/// submit fails with [`Reason::QueueLockHeld`](crate::Reason::QueueLockHeld).
#[derive(Clone)]
pub struct QueueLock(Arc<Inner<Section>>);

// A panic in `with` releases the lock, which guards no data.
impl std::panic::UnwindSafe for QueueLock {}
impl std::panic::RefUnwindSafe for QueueLock {}

type Section = dyn Fn(&mut dyn FnMut()) + Send + Sync;

struct Inner<F: ?Sized> {
    holder: Mutex<Option<ThreadKey>>,
    section: F,
}

impl QueueLock {
    /// A new lock.
    pub fn new() -> Self {
        Self::from_mutex(Arc::new(std::sync::Mutex::new(())))
    }

    /// Uses a mutex that the engine already has, such as an `Arc<Mutex<vk::Queue>>`.
    pub fn from_mutex<T: Send + 'static>(mutex: Arc<std::sync::Mutex<T>>) -> Self {
        let section = move |work: &mut dyn FnMut()| {
            let _guard = mutex.lock().unwrap_or_else(PoisonError::into_inner);
            work();
        };
        // SAFETY: the closure calls `work` once, under the mutex.
        unsafe { Self::from_fn(section) }
    }

    /// Uses any other lock. `section` takes it, calls its argument, and releases it.
    ///
    /// # Safety
    ///
    /// `section` must call its argument exactly once, with the lock held, and must not call vkbuf.
    pub unsafe fn from_fn(section: impl Fn(&mut dyn FnMut()) + Send + Sync + 'static) -> Self {
        Self(Arc::new(Inner { holder: Mutex::new(None), section }))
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
