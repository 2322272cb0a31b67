//! The standard library with loom's locks, atomics and thread-locals in place of its own, so that the
//! library needs no branch for loom. `Arc` stays as it is.

pub use loom;
pub use std as real;
pub use std::*;

pub mod sync;

use std::cell::Cell;

pub mod prelude {
    pub mod rust_2024 {
        pub use std::prelude::rust_2024::*;

        pub use crate::thread_local;
    }
}

pub mod hint {
    pub use std::hint::*;

    pub use crate::sync::atomic::spin_loop;
}

/// Runs `model` once for each interleaving with at most `preemptions`, and returns how many there were.
pub fn explore(preemptions: usize, model: fn()) -> usize {
    let runs = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let (mut builder, counted) = (loom::model::Builder::new(), runs.clone());
    builder.preemption_bound = builder.preemption_bound.or(Some(preemptions));
    builder.max_branches = 100_000;
    builder.check(move || {
        counted.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        sync::atomic::make_flags();
        spawn(model).join().unwrap();
    });
    runs.load(std::sync::atomic::Ordering::Relaxed)
}

/// Starts one of loom's threads, with stack enough for a driver.
pub fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> loom::thread::JoinHandle<T> {
    loom::thread::Builder::new().stack_size(1 << 17).spawn(work).unwrap()
}

#[macro_export]
macro_rules! thread_local {
    ($(#[$attribute:meta])* static $name:ident: $type:ty = const $value:block $(;)?) => {
        static $name: $crate::Local<$type> = {
    $crate::loom::thread_local!(static KEY: $type = $value);
            $crate::Local(&KEY)
        };
    };
}

pub struct Local<T: 'static>(pub &'static loom::thread::LocalKey<T>);

impl<T> Local<T> {
    pub fn with<R>(&self, work: impl FnOnce(&T) -> R) -> R {
        self.0.with(work)
    }
}

impl<T: Copy> Local<Cell<T>> {
    pub fn get(&self) -> T {
        self.with(Cell::get)
    }

    pub fn set(&self, value: T) {
        self.replace(value);
    }

    pub fn replace(&self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }
}
