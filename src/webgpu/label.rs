//! Labels that change after creation.
//!
//! The Rust API fixes a label when it creates an object, and its errors share that very string. So
//! the address of an error's label says which buffer it is about, even among buffers of one name.

use std::sync::Arc;

use crate::Error;
use crate::util::Mutex;

/// The name that errors give to a buffer.
#[derive(Debug)]
pub(super) struct Label {
    /// The address of the label in the Rust API's buffer, if there is one.
    address: Option<usize>,
    text: Mutex<Option<Arc<str>>>,
}

impl Label {
    pub(super) fn new(text: Option<Arc<str>>, buffer: Option<&crate::Buffer>) -> Self {
        Self { address: address(buffer.and_then(crate::Buffer::label)), text: Mutex::new(text) }
    }

    pub(super) fn get(&self) -> Option<Arc<str>> {
        self.text.lock().clone()
    }

    pub(super) fn set(&self, text: &str) {
        *self.text.lock() = Some(text.into());
    }
}

fn address(label: Option<&str>) -> Option<usize> {
    label.map(|label| label.as_ptr().addr())
}

/// If `error` is about one of the buffers with these labels, names it as it is called now.
pub(super) fn update<'a>(error: Error, labels: impl IntoIterator<Item = &'a Arc<Label>>) -> Error {
    let at_fault = address(error.label());
    match labels.into_iter().find(|label| at_fault.is_some() && label.address == at_fault) {
        Some(label) => error.relabel(label.get().as_ref()),
        None => error,
    }
}
