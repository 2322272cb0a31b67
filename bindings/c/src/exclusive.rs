//! The value behind a handle that has one owner, where Rust has `&mut self` or `self`.
//!
//! These handles exist to spare a lock, so keeping threads apart is the caller's duty, as in Vulkan.
//! What one thread can get wrong is checked: a call from inside a callback, and a second `finish`.

use std::cell::{RefCell, RefMut};

use crate::status::{Failure, Outcome, VKBUF_ERROR_OPERATION};

pub(crate) struct Exclusive<T> {
    /// `None` once it is used up.
    value: RefCell<Option<T>>,
    name: &'static str,
}

// SAFETY: the pointer rule forbids two threads to use such a handle at once.
unsafe impl<T: Send> Sync for Exclusive<T> {}

impl<T> Exclusive<T> {
    pub(crate) fn new(name: &'static str, value: T) -> Self {
        Self { value: RefCell::new(Some(value)), name }
    }

    #[inline]
    pub(crate) fn get(&self) -> Outcome<RefMut<'_, T>> {
        RefMut::filter_map(self.place()?, Option::as_mut).map_err(|_| self.refuse("used up"))
    }

    pub(crate) fn take(&self) -> Outcome<T> {
        self.place()?.take().ok_or_else(|| self.refuse("used up"))
    }

    #[inline]
    fn place(&self) -> Outcome<RefMut<'_, Option<T>>> {
        self.value.try_borrow_mut().map_err(|_| self.refuse("in use by another call"))
    }

    #[cold]
    fn refuse(&self, state: &str) -> Failure {
        Failure::new(VKBUF_ERROR_OPERATION, format!("the {} is {state}", self.name))
    }
}
