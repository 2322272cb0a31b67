//! The specification's two kinds of failure. A [`GpuError`] is raised on the device and the call
//! returns normally; an [`Exception`] is thrown at the caller.

use crate::{Error, ErrorKind};

/// The class of a [`GpuError`], and so what an error scope catches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorFilter {
    /// A call broke a rule (`GPUValidationError`).
    Validation,
    /// Memory ran out (`GPUOutOfMemoryError`).
    OutOfMemory,
    /// The driver failed in some other way (`GPUInternalError`).
    Internal,
}

/// An error for an error scope or the uncaptured-error handler (`GPUError`).
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct GpuError {
    filter: ErrorFilter,
    message: String,
}

impl GpuError {
    /// The filter of the scopes that catch it.
    pub fn filter(&self) -> ErrorFilter {
        self.filter
    }

    pub(super) fn validation(message: String) -> Self {
        Self { filter: ErrorFilter::Validation, message }
    }

    pub(super) fn of(error: Error) -> Self {
        let filter = match error.kind() {
            ErrorKind::Validation | ErrorKind::Operation => ErrorFilter::Validation,
            ErrorKind::OutOfMemory => ErrorFilter::OutOfMemory,
            _ => ErrorFilter::Internal,
        };
        Self { filter, message: format!("{error:#}") }
    }
}

/// The name that JavaScript gives to an [`Exception`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ExceptionKind {
    /// `TypeError`.
    Type,
    /// `RangeError`.
    Range,
    /// `OperationError`.
    Operation,
    /// `AbortError`.
    Abort,
}

/// What the specification throws, or rejects a promise with.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Exception {
    kind: ExceptionKind,
    message: String,
}

impl Exception {
    /// Which exception it is.
    pub fn kind(&self) -> ExceptionKind {
        self.kind
    }

    pub(super) fn new(kind: ExceptionKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(super) fn operation(message: impl ToString) -> Self {
        Self::new(ExceptionKind::Operation, message)
    }

    pub(super) fn of(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Range => ExceptionKind::Range,
            ErrorKind::Abort | ErrorKind::DeviceLost => ExceptionKind::Abort,
            _ => ExceptionKind::Operation,
        };
        Self::new(kind, format_args!("{error:#}"))
    }
}
