//! The lock of the lanes, the gate that teardown closes, and the counted pointer. loom fails a model if
//! two accesses to its cell are not ordered, or if a thread sleeps for ever.

use std::loom::cell::Cell;
use std::sync::Arc;
use std::{explore, spawn};

use crate::counted::{Counted, Recycle, Spare};
use crate::gate::Gate;
use crate::quick_lock::QuickLock;

#[derive(Default)]
struct Count(Cell<u32>);

// SAFETY: loom runs one thread at a time, and reports the accesses that would race.
unsafe impl Sync for Count {}

impl Count {
    fn add_one(&self) {
        self.0.set(self.0.get() + 1);
    }
}

#[test]
fn the_lock_excludes_three_threads_and_wakes_each_sleeper() {
    explore(3, || {
        let lock = Arc::new(QuickLock::new(Count::default()));
        let others = [lock.clone(), lock.clone()].map(|lock| spawn(move || lock.lock().add_one()));
        lock.lock().add_one();
        others.into_iter().for_each(|other| other.join().unwrap());
        assert_eq!(lock.lock().0.get(), 3);
    });
}

#[test]
#[should_panic = "Causality violation"]
fn an_access_after_the_lock_is_released_is_found() {
    explore(3, || {
        let shared = Arc::new((QuickLock::new(()), Count::default()));
        let work = move || {
            drop(shared.0.lock());
            shared.1.add_one();
        };
        spawn(work.clone());
        work();
    });
}

#[test]
fn closing_the_gate_outwaits_every_pass() {
    explore(3, || {
        let shared = Arc::new((Gate::default(), Count::default()));
        for shared in [shared.clone(), shared.clone()] {
            spawn(move || shared.0.enter().map(|_pass| assert_eq!(shared.1.0.get(), 0)));
        }
        shared.0.close();
        shared.1.add_one();
    });
}

#[test]
fn the_last_counted_pointer_recycles_its_value_once_and_after_every_use() {
    struct Value(Count, Arc<Count>);
    impl Recycle for Value {
        fn recycle(self, _: Spare<Self>) {
            self.0.add_one();
            self.1.add_one();
        }
    }
    explore(3, || {
        let recycled = Arc::new(Count::default());
        let pointer = Counted::new(Spare::default(), Value(Count::default(), recycled.clone()));
        let others =
            [pointer.clone(), pointer.clone()].map(|it| spawn(move || it.clone().0.0.get()));
        drop(pointer);
        others.into_iter().for_each(|other| assert_eq!(other.join().unwrap(), 0));
        assert_eq!(recycled.0.get(), 1);
    });
}
