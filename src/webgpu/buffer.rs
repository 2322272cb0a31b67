//! A buffer, valid or not, and its map state as the caller sees it.
//!
//! The specification keeps that state apart from the device's: a request is pending until its
//! promise settles, even one that is bound to fail or that the GPU has already granted. So a buffer
//! holds the ticket of its pending request, and a request whose ticket has gone was aborted.
//!
//! Calls that may wake a future or run the error handler are made outside the buffer's lock.

use std::fmt;
use std::sync::Arc;

use super::label::{self, Label};
use super::mapping::{Bytes, Mapping};
use super::promise::Source;
use super::{Device, ErrorFilter, Exception, ExceptionKind, GpuError, MappedRange, Promise};
use crate::util::Mutex;
use crate::validate::{self, Request, Span};
use crate::{BufferDescriptor, BufferUsages, Error, ErrorKind, MapMode, MapState, Reason};

/// The mode of [`Buffer::map_async`] for reading (`GPUMapMode.READ`).
pub const MAP_MODE_READ: u32 = 0x1;
/// The mode of [`Buffer::map_async`] for writing (`GPUMapMode.WRITE`).
pub const MAP_MODE_WRITE: u32 = 0x2;

const MAP_ASYNC: &str = "map_async";

/// A buffer, which may be invalid (`GPUBuffer`). Clones are the same buffer.
#[derive(Clone)]
pub struct Buffer(Arc<BufferInner>);

pub(super) struct BufferInner {
    device: Device,
    /// For an invalid buffer, why it is.
    inner: Result<crate::Buffer, Error>,
    first_label: Option<Arc<str>>,
    label: Arc<Label>,
    whole: Span,
    usage: BufferUsages,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The latest ticket. A mapping at creation has 0.
    tickets: u64,
    pending: Option<u64>,
    mapping: Option<Mapping>,
}

impl Buffer {
    pub(super) fn new(
        device: &Device,
        descriptor: &BufferDescriptor<'_>,
    ) -> Result<Self, Exception> {
        let &BufferDescriptor { label, size, usage, mapped_at_creation } = descriptor;
        let label = label.map(Arc::from);
        // With a usage and a limit that always pass, this leaves only the rule that throws.
        let whole =
            validate::create_buffer(size, BufferUsages::COPY_DST, mapped_at_creation, u64::MAX)
                .map_err(|reason| {
                    Exception::of(Error::new("create_buffer", label.as_ref(), reason))
                })?
                .whole();

        let mut bytes = Bytes::Zeros;
        // A buffer is known by the address of its label, so it always has one.
        let labelled = BufferDescriptor { label: descriptor.label.or(Some("")), ..*descriptor };
        let inner = device.inner().create_buffer(&labelled).and_then(|buffer| {
            if mapped_at_creation {
                bytes = Bytes::of(&buffer, MapMode::Write)?;
            }
            Ok(buffer)
        });
        let inner = inner.map_err(|error| error.relabel(label.as_ref()));
        let mapping = mapped_at_creation.then(|| Mapping::new(0, whole, bytes));
        let state = Mutex::new(State { mapping, ..State::default() });
        let buffer = Arc::new(BufferInner {
            device: device.clone(),
            label: Arc::new(Label::new(label.clone(), inner.as_ref().ok())),
            first_label: label,
            inner,
            whole,
            usage,
            state,
        });
        device.remember(&buffer);
        if let Err(error) = &buffer.inner {
            device.raise(GpuError::of(error.clone()));
        }
        Ok(Self(buffer))
    }

    /// The same buffer in the Rust API, to share with an engine, say. `None` if it is invalid.
    /// Leave mapping to this handle, which does not see a map made through that one.
    pub fn inner(&self) -> Option<&crate::Buffer> {
        self.0.inner.as_ref().ok()
    }

    /// The size that was asked for, in bytes.
    pub fn size(&self) -> u64 {
        self.0.whole.len()
    }

    /// The usage that was asked for.
    pub fn usage(&self) -> BufferUsages {
        self.0.usage
    }

    /// The label that it was created with.
    pub fn label(&self) -> Option<&str> {
        self.0.first_label.as_deref()
    }

    /// Changes what later errors call the buffer. Debuggers and [`label`](Self::label) keep the first one.
    pub fn set_label(&self, label: &str) {
        self.0.label.set(label);
    }

    pub(super) fn current_label(&self) -> &Arc<Label> {
        &self.0.label
    }

    /// An error of a call on this buffer, to be raised.
    pub(super) fn error(&self, error: Error) -> GpuError {
        GpuError::of(label::update(error, [&self.0.label]))
    }

    /// An unmapped buffer is `Pending` from [`map_async`](Self::map_async) until the result of the
    /// promise is taken, whatever that will be.
    pub fn map_state(&self) -> MapState {
        match &*self.0.state.lock() {
            State { mapping: Some(_), .. } => MapState::Mapped,
            State { pending: Some(_), .. } => MapState::Pending,
            _ => MapState::Unmapped,
        }
    }

    /// Asks for `size` bytes from `offset`, or all the rest, to be mapped. They are once the
    /// promise has given `Ok`; dropping it before then cancels the request.
    ///
    /// If the buffer is invalid, `mode` is not [`MAP_MODE_READ`] or [`MAP_MODE_WRITE`], or a rule of
    /// [`crate::Buffer::map_async`] is broken, this raises a validation error now, and the promise
    /// gives `Operation`. It gives `Abort` if `unmap`, `destroy` or device loss comes first, and
    /// `Range` if memory runs out.
    ///
    /// # Errors
    ///
    /// `Operation` if a request is already pending. That raises no error.
    pub fn map_async(
        &self,
        mode: u32,
        offset: u64,
        size: Option<u64>,
    ) -> Result<Promise<Result<(), Exception>>, Exception> {
        let ticket = {
            let mut state = self.0.state.lock();
            if state.pending.is_some() {
                return Err(self.exception(MAP_ASYNC, Reason::MapPending));
            }
            state.tickets += 1;
            let ticket = state.tickets;
            *state.pending.insert(ticket)
        };
        let (source, granted) = match self.ask(mode, offset, size) {
            Ok((pending, mode)) => (Source::Map(pending), Ok(mode)),
            Err(error) => (Source::Refused, Err(error)),
        };
        let request = MapRequest { buffer: self.clone(), ticket, offset, granted };
        match &request.granted {
            Err(error) => self.0.device.raise(error.clone()),
            // Another thread unmapped just before the device heard of this request.
            Ok(_) if self.0.state.lock().pending != Some(ticket) => self.unmap_inner(),
            Ok(_) => {}
        }
        Ok(Promise::new(source, move |outcome| request.conclude(outcome)))
    }

    fn ask(
        &self,
        mode: u32,
        offset: u64,
        size: Option<u64>,
    ) -> Result<(crate::Pending<()>, MapMode), GpuError> {
        let buffer = self.valid(MAP_ASYNC)?;
        let mode = match mode {
            MAP_MODE_READ => MapMode::Read,
            MAP_MODE_WRITE => MapMode::Write,
            _ => {
                let message = format!("{MAP_ASYNC}: mode {mode:#x} is neither READ nor WRITE");
                return Err(GpuError::validation(message));
            }
        };
        let pending = match size {
            Some(size) => buffer.map_async(mode, offset..offset.saturating_add(size)),
            None => buffer.map_async(mode, offset..),
        };
        Ok((pending.map_err(|error| self.error(error))?, mode))
    }

    /// Gives `size` bytes from `offset`, or all the rest of the buffer (not of the mapping).
    ///
    /// # Errors
    ///
    /// `Operation` if the buffer is not mapped; the offset is not a multiple of 8 or the size of 4;
    /// the bytes are not all mapped, or overlap an earlier range of this mapping.
    pub fn get_mapped_range(
        &self,
        offset: u64,
        size: Option<u64>,
    ) -> Result<MappedRange, Exception> {
        let request = Request::new(offset, size.or(Some(self.size().saturating_sub(offset))));
        let range = match &mut self.0.state.lock().mapping {
            Some(mapping) => mapping.add_range(self, request),
            None => Err(Reason::NotMapped),
        };
        range.map_err(|reason| self.exception("get_mapped_range", reason))
    }

    /// Detaches the ranges, aborts a pending request and gives the buffer back to the queue. It is
    /// legal in any state.
    pub fn unmap(&self) {
        self.0.detach();
        self.unmap_inner();
    }

    /// Unmaps the buffer and frees it once submitted work has finished. It may be repeated.
    pub fn destroy(&self) {
        // In this order, no request can complete between the two.
        self.inner().inspect(|buffer| buffer.destroy());
        self.0.detach();
    }

    fn unmap_inner(&self) {
        // A live view means that another thread has mapped the buffer again, and it stays so.
        if let Some(Err(error)) = self.inner().map(crate::Buffer::unmap)
            && error.kind() != ErrorKind::Operation
        {
            self.0.device.raise(self.error(error));
        }
    }

    /// The buffer as an argument of `operation`.
    pub(super) fn valid(&self, operation: &str) -> Result<&crate::Buffer, GpuError> {
        self.0.inner.as_ref().map_err(|cause| {
            let cause = cause.relabel(self.0.label.get().as_ref());
            GpuError::validation(format!("{operation}: the buffer is invalid ({cause})"))
        })
    }

    pub(super) fn exception(&self, operation: &'static str, reason: Reason) -> Exception {
        Exception::of(Error::new(operation, self.0.label.get().as_ref(), reason))
    }

    /// Runs `access` under the lock, unless that mapping has ended.
    pub(super) fn with_mapping<T>(
        &self,
        ticket: u64,
        access: impl FnOnce(&mut Mapping) -> T,
    ) -> Option<T> {
        self.0.state.lock().mapping.as_mut().filter(|mapping| mapping.ticket == ticket).map(access)
    }
}

impl BufferInner {
    /// Ends the mapping and the pending request, on the caller's side alone.
    pub(super) fn detach(&self) {
        let mut state = self.state.lock();
        (state.pending, state.mapping) = (None, None);
    }
}

impl Drop for BufferInner {
    fn drop(&mut self) {
        self.device.forget(self);
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.inner.fmt(f)
    }
}

/// A map request whose result has not been taken.
struct MapRequest {
    buffer: Buffer,
    ticket: u64,
    offset: u64,
    /// The mode, if the device accepted the request.
    granted: Result<MapMode, GpuError>,
}

impl MapRequest {
    /// Applies the device's answer, unless the request has been aborted.
    fn conclude(&self, outcome: crate::Result<()>) -> Result<(), Exception> {
        let buffer = &self.buffer;
        let mut state = buffer.0.state.lock();
        if !self.end(&mut state) || buffer.0.device.inner().lost().is_some() {
            drop(state);
            return Err(buffer.exception(MAP_ASYNC, Reason::MapAborted));
        }
        let mode = *self.granted.as_ref().map_err(rejection)?;
        let view =
            outcome.and_then(|()| Bytes::of(buffer.0.inner.as_ref().map_err(Error::clone)?, mode));
        match view {
            Ok(bytes) => {
                let rest = buffer.0.whole.split(self.offset).1;
                state.mapping = Some(Mapping::new(self.ticket, rest, bytes));
            }
            Err(error) => {
                drop(state);
                buffer.unmap_inner();
                if error.kind() != ErrorKind::OutOfMemory {
                    return Err(Exception::of(label::update(error, [&buffer.0.label])));
                }
                let error = buffer.error(error);
                buffer.0.device.raise(error.clone());
                return Err(rejection(&error));
            }
        }
        Ok(())
    }

    /// Returns whether it was still pending.
    fn end(&self, state: &mut State) -> bool {
        state.pending.take_if(|ticket| *ticket == self.ticket).is_some()
    }
}

/// What the promise of a map that raised `error` gives.
fn rejection(error: &GpuError) -> Exception {
    match error.filter() {
        ErrorFilter::OutOfMemory => Exception::new(ExceptionKind::Range, error),
        _ => Exception::operation(error),
    }
}

impl Drop for MapRequest {
    fn drop(&mut self) {
        let was_pending = self.end(&mut self.buffer.0.state.lock());
        if was_pending && self.granted.is_ok() {
            self.buffer.unmap_inner();
        }
    }
}
