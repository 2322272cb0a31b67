//! The command encoder. It validates each command and keeps it as plain data: nothing is recorded
//! in Vulkan until the submit, when the barriers and the zeroing are known.

use std::fmt;
use std::sync::Arc;

use bytemuck::NoUninit;

use super::Buffer;
use super::core::Core;
use super::recording::Recording;
use crate::error::{Error, Outcome, Reason, Result, shorten};
use crate::plan::{Command, Marker, Transfer};
use crate::validate::{self, Request, Unit};

/// Records commands that run, in order, when its [`CommandBuffer`] is submitted.
///
/// A command that fails makes the encoder invalid: every later command, and `finish`, return that
/// first error. Whether a buffer is mapped or destroyed is checked at the submit.
///
/// ```
/// # use vkbuf::*;
/// # let device = Device::new(DeviceOptions::default())?;
/// let usage = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
/// let buffer = device.create_buffer_init(None, usage, &[1u8; 12])?;
/// let mut encoder = device.create_command_encoder(Some("frame"));
/// encoder.clear_buffer(&buffer, 4, Some(4))?;
/// device.queue().submit([encoder.finish()?])?;
/// assert_eq!(*device.queue().read_buffer(&buffer, 3..9)?.wait()?, [1, 0, 0, 0, 0, 1]);
/// # Ok::<(), Error>(())
/// ```
pub struct CommandEncoder {
    pub(super) recording: Recording,
    label: Option<Arc<str>>,
    open_groups: usize,
    error: Option<Error>,
}

/// Finished commands, for one [`Queue::submit`](crate::Queue::submit). It keeps its buffers alive.
#[must_use = "commands run only when they are submitted"]
pub struct CommandBuffer {
    pub(super) recording: Recording,
    pub(super) label: Option<Arc<str>>,
}

/// Why a command failed, and the buffer at fault.
pub(super) type Fault<'a> = (Reason, Option<&'a Buffer>);

/// For `map_err`.
pub(super) fn blame<'a>(buffer: &'a Buffer) -> impl Fn(Reason) -> Fault<'a> {
    move |reason| (reason, Some(buffer))
}

impl CommandEncoder {
    pub(super) fn new(core: &Arc<Core>, label: Option<&str>) -> Self {
        let mut encoder = Self {
            recording: Recording::new(core),
            label: label.map(Arc::from),
            open_groups: 0,
            error: None,
        };
        if let Some(label) = label {
            encoder.mark(|| Marker::Push(shorten(label).into()));
        }
        encoder
    }

    /// Zeroes `size` bytes from `offset`; with `None`, the rest of the buffer.
    ///
    /// # Errors
    ///
    /// `Validation`: the buffer lacks `COPY_DST` or is another device's; the offset or the size is
    /// not a multiple of 4; the range does not fit.
    pub fn clear_buffer(&mut self, buffer: &Buffer, offset: u64, size: Option<u64>) -> Result<()> {
        self.fill("clear_buffer", buffer, Request::new(offset, size), 0)
    }

    /// As [`clear_buffer`](Self::clear_buffer), with any value for each 4 bytes, in the host's byte
    /// order.
    ///
    /// # Errors
    ///
    /// As for `clear_buffer`.
    pub fn fill_buffer(
        &mut self,
        buffer: &Buffer,
        offset: u64,
        size: Option<u64>,
        value: u32,
    ) -> Result<()> {
        self.fill("fill_buffer", buffer, Request::new(offset, size), value)
    }

    /// Copies `size` bytes; with `None`, the rest of the source.
    ///
    /// # Errors
    ///
    /// `Validation`: the source lacks `COPY_SRC` or the destination `COPY_DST`; they are one buffer,
    /// or another device's; an offset or the size is not a multiple of 4; a range does not fit.
    pub fn copy_buffer_to_buffer(
        &mut self,
        source: &Buffer,
        source_offset: u64,
        destination: &Buffer,
        destination_offset: u64,
        size: Option<u64>,
    ) -> Result<()> {
        let from = (source, Request::new(source_offset, size));
        self.copy("copy_buffer_to_buffer", from, (destination, destination_offset), Unit::Word)
    }

    /// As [`copy_buffer_to_buffer`](Self::copy_buffer_to_buffer), at any alignment, and also between
    /// two ranges of one buffer.
    ///
    /// # Errors
    ///
    /// `Validation`: a usage is missing or a buffer is another device's; a range does not fit; the
    /// two ranges overlap.
    pub fn copy_bytes(
        &mut self,
        source: &Buffer,
        source_offset: u64,
        destination: &Buffer,
        destination_offset: u64,
        size: Option<u64>,
    ) -> Result<()> {
        let from = (source, Request::new(source_offset, size));
        self.copy("copy_bytes", from, (destination, destination_offset), Unit::Byte)
    }

    /// Writes `data` at byte `offset`, in order among this encoder's commands. The encoder holds a
    /// copy of the data, outside the staging budget.
    ///
    /// # Errors
    ///
    /// - `Operation`: the data's length in bytes is not a multiple of 4.
    /// - `Validation`: as for [`clear_buffer`](Self::clear_buffer); the encoder's writes together pass
    ///   [`AdapterInfo::max_buffer_size`](crate::AdapterInfo::max_buffer_size).
    /// - `OutOfMemory`.
    pub fn write_buffer<T: NoUninit>(
        &mut self,
        buffer: &Buffer,
        offset: u64,
        data: &[T],
    ) -> Result<()> {
        let data: &[u8] = bytemuck::cast_slice(data);
        self.record("write_buffer", |Self { recording, .. }| {
            let size = data.len() as u64;
            let span =
                validate::write(buffer.0.argument(&recording.core), offset, size, Unit::Word)
                    .map_err(blame(buffer))?;
            recording.write(buffer, buffer.0.at(span), data).map_err(blame(buffer))?;
            recording.stats.writes += 1;
            recording.stats.bytes_written += size;
            recording.stats.bytes_staged += size;
            Ok(())
        })
    }

    /// Opens a group of commands for debuggers. Groups nest; a debugger sees the outer 32.
    ///
    /// # Errors
    ///
    /// Only the encoder's earlier error.
    pub fn push_debug_group(&mut self, label: &str) -> Result<()> {
        self.annotate(
            "push_debug_group",
            |open| Ok(open + 1),
            || Marker::Push(shorten(label).into()),
        )
    }

    /// Closes the innermost group.
    ///
    /// # Errors
    ///
    /// `Validation`: no group is open.
    pub fn pop_debug_group(&mut self) -> Result<()> {
        self.annotate("pop_debug_group", validate::pop_debug_group, || Marker::Pop)
    }

    /// Marks this point for debuggers.
    ///
    /// # Errors
    ///
    /// Only the encoder's earlier error.
    pub fn insert_debug_marker(&mut self, label: &str) -> Result<()> {
        self.annotate("insert_debug_marker", Ok, || Marker::Insert(shorten(label).into()))
    }

    /// Ends the recording.
    ///
    /// # Errors
    ///
    /// The first command's error, if one failed; `Validation` if a debug group is still open.
    pub fn finish(mut self) -> Result<CommandBuffer> {
        self.record("finish", |encoder| {
            validate::finish(encoder.open_groups).map_err(|reason| (reason, None))
        })?;
        if self.label.is_some() {
            self.mark(|| Marker::Pop);
        }
        Ok(CommandBuffer { recording: self.recording, label: self.label })
    }

    /// Runs one command on a valid encoder, and makes the encoder invalid if it fails.
    #[inline]
    pub(super) fn record<'a, T>(
        &mut self,
        operation: &'static str,
        command: impl FnOnce(&mut Self) -> Result<T, Fault<'a>>,
    ) -> Result<T> {
        if let Some(error) = &self.error {
            return Err(error.clone());
        }
        let alive = self.recording.core.progress.check().map_err(|reason| (reason, None));
        alive.and_then(|()| command(self)).map_err(|(reason, buffer)| {
            let label = buffer.map_or(&self.label, |buffer| &buffer.0.label);
            self.error.insert(self.recording.core.fail(operation, label.as_ref(), reason)).clone()
        })
    }

    fn fill(
        &mut self,
        operation: &'static str,
        buffer: &Buffer,
        request: Request,
        value: u32,
    ) -> Result<()> {
        self.record(operation, |Self { recording, .. }| {
            let span =
                validate::destination(buffer.0.argument(&recording.core), request, Unit::Word)
                    .map_err(blame(buffer))?;
            let destination = buffer.0.at(span);
            recording.overwrite(buffer, destination, Command::Fill { destination, value });
            recording.stats.clears += 1;
            recording.stats.bytes_cleared += span.len();
            Ok(())
        })
    }

    fn copy(
        &mut self,
        operation: &'static str,
        (from, request): (&Buffer, Request),
        (to, offset): (&Buffer, u64),
        unit: Unit,
    ) -> Result<()> {
        self.record(operation, |Self { recording, .. }| {
            let read = validate::source(from.0.argument(&recording.core), request, unit)
                .map_err(blame(from))?;
            let request = Request::new(offset, Some(read.len()));
            let written = validate::destination(to.0.argument(&recording.core), request, unit)
                .map_err(blame(to))?;
            if from == to {
                validate::copy_within(read, written, unit).map_err(blame(to))?;
            }
            let (source, destination) = (from.0.at(read), to.0.at(written));
            recording.touch(from, source, false);
            recording.overwrite(
                to,
                destination,
                Command::Copy(Transfer { source: source.start, destination }),
            );
            recording.stats.copies += 1;
            recording.stats.bytes_copied += read.len();
            Ok(())
        })
    }

    /// `groups` gives the new number of open groups.
    fn annotate(
        &mut self,
        operation: &'static str,
        groups: fn(usize) -> Outcome<usize>,
        marker: impl FnOnce() -> Marker,
    ) -> Result<()> {
        self.record(operation, |encoder| {
            encoder.open_groups = groups(encoder.open_groups).map_err(|reason| (reason, None))?;
            encoder.mark(marker);
            Ok(())
        })
    }

    fn mark(&mut self, marker: impl FnOnce() -> Marker) {
        if self.recording.core.gpu.shows_labels() {
            self.recording.mark(marker());
        }
    }
}

impl fmt::Debug for CommandEncoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandEncoder")
            .field("label", &self.label)
            .field("error", &self.error)
            .finish()
    }
}

impl fmt::Debug for CommandBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandBuffer").field("label", &self.label).finish()
    }
}
