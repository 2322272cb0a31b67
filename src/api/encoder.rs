//! The command encoder, and the command buffer that it becomes.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use bytemuck::NoUninit;

use super::{Buffer, BufferUse, Pending, RawRecorder, ReadBytes};
use crate::engine::{Commands, Core, Read, Scattered, blame};
use crate::error::{Error, Refusal, Result};
use crate::util::out_of_line;
use crate::validate::{self, Request, Unit};

/// Records commands that run, in order, when its [`CommandBuffer`] is submitted.
///
/// A command that fails makes the encoder invalid: every later command, and `finish`, return that
/// first error. Any command can fail with `OutOfMemory`. Whether a buffer is mapped or destroyed is checked at the submit.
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
    commands: Box<Commands>,
    label: Option<Arc<str>>,
    open_groups: usize,
    error: Option<Error>,
}

/// Finished commands, for one [`Queue::submit`](crate::Queue::submit) or
/// [`Queue::submit_frame`](crate::Queue::submit_frame). It keeps its buffers alive.
#[must_use = "commands run only when they are submitted"]
pub struct CommandBuffer {
    pub(super) commands: Box<Commands>,
    pub(super) label: Option<Arc<str>>,
}

impl CommandEncoder {
    pub(super) fn new(core: &Arc<Core>, label: Option<&str>) -> Self {
        let mut commands = Commands::new(core);
        label.inspect(|label| commands.push_group(label));
        Self { commands, label: label.map(Arc::from), open_groups: 0, error: None }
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

    /// Writes `data` at byte `offset`, in order among this encoder's commands. It takes no lock. The data is
    /// copied before the call returns, to memory that the encoder holds outside the staging budget. The call
    /// waits only while much of what earlier encoders have submitted is unfinished.
    ///
    /// # Errors
    ///
    /// - `Operation`: the data's length in bytes is not a multiple of 4.
    /// - `Validation`: as for [`clear_buffer`](Self::clear_buffer).
    /// - `OutOfMemory`.
    ///
    /// The loss of the device may show only at [`finish`](Self::finish).
    #[inline(always)]
    pub fn write_buffer<T: NoUninit>(
        &mut self,
        buffer: &Buffer,
        offset: u64,
        data: &[T],
    ) -> Result<()> {
        self.write("write_buffer", buffer, offset, bytemuck::cast_slice(data), Unit::Word)
    }

    /// As [`write_buffer`](Self::write_buffer), at any offset and of any length.
    ///
    /// # Errors
    ///
    /// As for `write_buffer`, without the rules on alignment.
    pub fn write_bytes(&mut self, buffer: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        self.write("write_bytes", buffer, offset, data, Unit::Byte)
    }

    /// As [`Queue::write_scattered`](crate::Queue::write_scattered), in order among this encoder's commands.
    ///
    /// # Errors
    ///
    /// As for that call, but the buffer's state is checked at the submit.
    pub fn write_scattered<T: NoUninit>(
        &mut self,
        buffer: &Buffer,
        indices: &[u32],
        records: &[T],
    ) -> Result<()> {
        self.scatter(buffer, Scattered::of(indices, records))
    }

    /// For the C binding, whose record size is known only at run time. It panics unless `data` is `count` records
    /// of `size` bytes.
    #[doc(hidden)]
    pub fn write_scattered_bytes(
        &mut self,
        buffer: &Buffer,
        indices: &[u32],
        data: &[u8],
        count: usize,
        size: usize,
    ) -> Result<()> {
        self.scatter(buffer, Scattered::of_bytes(indices, data, count, size))
    }

    fn scatter(&mut self, Buffer(buffer): &Buffer, records: Scattered<'_>) -> Result<()> {
        self.record("write_scattered", |encoder| {
            encoder.commands.write_scattered(buffer, records).map_err(blame(buffer))
        })
    }

    #[inline(always)]
    fn write(
        &mut self,
        operation: &'static str,
        Buffer(buffer): &Buffer,
        offset: u64,
        data: &[u8],
        unit: Unit,
    ) -> Result<()> {
        if self.commands.write_simply(buffer, offset, data, unit) {
            return Ok(());
        }
        out_of_line(move || {
            self.record(operation, |encoder| {
                encoder.commands.write(buffer, offset, data, unit).map_err(blame(buffer))
            })
        })
    }

    /// Reads `range`, at any alignment, as it is at this point among the commands. Any number of reads
    /// share one submit. The call submits only if memory has run out.
    ///
    /// A blocking wait before the commands are submitted gives `Operation`, and leaves the read pending.
    /// If they are dropped or refused, it ends with `Abort`.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// let matrix = device.create_buffer_init(None, BufferUsages::COPY_SRC, &[1u8, 2, 3, 4, 5, 6])?;
    /// let mut encoder = device.create_command_encoder(None);
    /// let rows = [encoder.read_buffer(&matrix, 0..2)?, encoder.read_buffer(&matrix, 3..5)?];
    /// device.queue().submit([encoder.finish()?])?;
    /// assert_eq!(*rows[1].wait()?, [4, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - `Validation`: the buffer lacks `COPY_SRC` or is another device's; the range does not fit.
    /// - `OutOfMemory`.
    pub fn read_buffer(
        &mut self,
        buffer: &Buffer,
        range: impl RangeBounds<u64>,
    ) -> Result<Pending<ReadBytes>> {
        let (request, label) = (Request::from_bounds(range), buffer.0.label());
        let read = self.record("read_buffer", |encoder| {
            Read::among(&mut encoder.commands, &buffer.0, request).map_err(blame(&buffer.0))
        });
        read.map(|read| Pending::of_read(read, label))
    }

    /// Runs `record` at once, on a command buffer of its own that will run at this point among the
    /// encoder's commands. vkbuf zeroes the declared ranges if they need it, puts barriers round them
    /// where they conflict, and makes maps and frees wait for the submit.
    ///
    /// # Errors
    ///
    /// The closure does not run, unless it is ending the command buffer that fails.
    /// - `Validation`: a buffer lacks the usage for an access, is destroyed or is another device's; a
    ///   range does not fit; an access is empty, or overwrites without writing.
    /// - `OutOfMemory`.
    ///
    /// # Safety
    ///
    /// - The commands are valid for vkbuf's queue, and so are the declared stages.
    /// - They touch no vkbuf memory but the declared ranges, at the declared stages and accesses.
    ///   Hazards among themselves, and on other resources, are the caller's.
    /// - The closure does not end, reset or keep the command buffer, and closes what it opens.
    /// - Whatever else they use lives until the submit has finished.
    pub unsafe fn record_raw<R>(
        &mut self,
        uses: &[BufferUse<'_>],
        record: impl FnOnce(&RawRecorder<'_>) -> R,
    ) -> Result<R> {
        let uses = uses.iter().map(|used| used.0);
        let record = |device: &_, command_buffer| record(&RawRecorder { device, command_buffer });
        // SAFETY: the caller's contract.
        self.record("record_raw", |encoder| unsafe { encoder.commands.record_raw(uses, record) })
    }

    /// Opens a group of commands for debuggers. Groups nest; a debugger sees the outer 32.
    ///
    /// # Errors
    ///
    /// Only the encoder's earlier error.
    pub fn push_debug_group(&mut self, label: &str) -> Result<()> {
        self.record("push_debug_group", |encoder| {
            encoder.open_groups += 1;
            encoder.commands.push_group(label);
            Ok(())
        })
    }

    /// Closes the innermost group.
    ///
    /// # Errors
    ///
    /// `Validation`: no group is open.
    pub fn pop_debug_group(&mut self) -> Result<()> {
        self.record("pop_debug_group", |encoder| {
            encoder.open_groups = validate::pop_debug_group(encoder.open_groups)?;
            encoder.commands.pop_group();
            Ok(())
        })
    }

    /// Marks this point for debuggers.
    ///
    /// # Errors
    ///
    /// Only the encoder's earlier error.
    pub fn insert_debug_marker(&mut self, label: &str) -> Result<()> {
        self.record("insert_debug_marker", |encoder| {
            encoder.commands.insert_marker(label);
            Ok(())
        })
    }

    /// Ends the recording.
    ///
    /// # Errors
    ///
    /// The first command's error, if one failed; `Validation` if a debug group is still open.
    pub fn finish(mut self) -> Result<CommandBuffer> {
        self.record("finish", |encoder| {
            validate::finish(encoder.open_groups)?;
            // The only group that can still be open is that of the encoder's label.
            encoder.commands.pop_group();
            Ok(encoder.commands.finish()?)
        })?;
        Ok(CommandBuffer { commands: self.commands, label: self.label })
    }

    /// Runs one command on a valid encoder, and makes the encoder invalid if it fails. The error has
    /// the encoder's label unless a buffer is at fault.
    #[inline]
    fn record<T>(
        &mut self,
        operation: &'static str,
        command: impl FnOnce(&mut Self) -> Result<T, Refusal>,
    ) -> Result<T> {
        if let Some(error) = &self.error {
            return Err(error.clone());
        }
        let ready = self.commands.core().gpu().check().and_then(|()| self.commands.make_room(2));
        ready.map_err(Refusal::from).and_then(|()| command(self)).map_err(|refusal| {
            // After this, no write takes the short way round the error.
            self.commands.end_writes();
            let refusal = refusal.or_blame(self.label.as_ref());
            self.error.insert(self.commands.core().refuse(operation, refusal)).clone()
        })
    }

    fn fill(
        &mut self,
        operation: &'static str,
        buffer: &Buffer,
        request: Request,
        value: u32,
    ) -> Result<()> {
        self.record(operation, |encoder| encoder.commands.fill(&buffer.0, request, value))
    }

    fn copy(
        &mut self,
        operation: &'static str,
        (from, request): (&Buffer, Request),
        (to, offset): (&Buffer, u64),
        unit: Unit,
    ) -> Result<()> {
        self.record(operation, |encoder| {
            encoder.commands.copy((&from.0, request), (&to.0, offset), unit)
        })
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
