//! The objects of one kind that the program holds, for the calls that must reach them all.

use std::sync::{Arc, Weak};

use crate::util::Mutex;

pub(super) struct Registry<T>(Mutex<Vec<Weak<T>>>);

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Registry<T> {
    pub(super) fn add(&self, value: T) -> Arc<T> {
        let (value, mut all) = (Arc::new(value), self.0.lock());
        if all.len() == all.capacity() {
            all.retain(|known| known.strong_count() > 0);
            // With room for as many again, these sweeps take constant time for each object.
            let alive = all.len();
            all.reserve(alive);
        }
        all.push(Arc::downgrade(&value));
        value
    }

    pub(super) fn alive(&self) -> Vec<Arc<T>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
