//! A device's error scopes: one stack for each thread.
//!
//! The scopes of each filter are kept apart, so that finding the innermost one for an error takes
//! the same time however deep the stack is.

use std::collections::HashMap;
use std::thread::{self, ThreadId};

use super::{ErrorFilter, GpuError};

#[derive(Debug, Default)]
struct Stack {
    /// Every open scope, outermost first.
    filters: Vec<ErrorFilter>,
    /// By filter, the first error of each of its open scopes.
    errors: [Vec<Option<GpuError>>; 3],
}

/// Has an entry only for threads with an open scope.
#[derive(Debug, Default)]
pub(super) struct Scopes(HashMap<ThreadId, Stack>);

impl Scopes {
    pub(super) fn push(&mut self, filter: ErrorFilter) {
        let stack = self.0.entry(thread::current().id()).or_default();
        stack.filters.push(filter);
        stack.errors[filter as usize].push(None);
    }

    /// `None` if this thread has no open scope.
    pub(super) fn pop(&mut self) -> Option<Option<GpuError>> {
        let thread = thread::current().id();
        let stack = self.0.get_mut(&thread)?;
        let error = stack.errors[stack.filters.pop()? as usize].pop();
        if stack.filters.is_empty() {
            self.0.remove(&thread);
        }
        error
    }

    /// Gives the error back if no scope catches it.
    pub(super) fn capture(&mut self, error: GpuError) -> Option<GpuError> {
        let stack = self.0.get_mut(&thread::current().id());
        match stack.and_then(|stack| stack.errors[error.filter() as usize].last_mut()) {
            Some(first) => {
                first.get_or_insert(error);
                None
            }
            None => Some(error),
        }
    }
}
