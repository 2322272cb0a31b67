//! The queue handle: writes and reads.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use bytemuck::NoUninit;

use super::{Buffer, BufferWriter, Pending, ReadBytes, WriteView};
use crate::engine::{BufferInner, Core, May, Read, Scattered, StagedBytes, Write, Writer};
use crate::error::Result;
use crate::validate::{self, Request, Unit};

/// Runs writes, reads and command buffers in the order that they were given.
#[derive(Clone)]
pub struct Queue {
    pub(super) core: Arc<Core>,
}

impl Queue {
    /// Writes `data` at byte `offset`, after all earlier submits and before all later ones. The data
    /// is copied before the call returns.
    ///
    /// At any length it is one step: no other call and no frame sees a part of it. When the staging budget is
    /// used up, the call submits what is pending and waits for room. A write of more than 4 MiB to a buffer that
    /// is not shared submits each piece while it copies the next. If the driver fails meanwhile, the earlier
    /// pieces stay.
    ///
    /// # Errors
    ///
    /// - `Operation`: the data's length in bytes is not a multiple of 4.
    /// - `Validation`: the buffer lacks `COPY_DST`, is mapped, has a map pending, is destroyed or is
    ///   another device's; the offset is not a multiple of 4; the range does not fit.
    /// - `OutOfMemory`.
    #[inline]
    pub fn write_buffer<T: NoUninit>(
        &self,
        buffer: &Buffer,
        offset: u64,
        data: &[T],
    ) -> Result<()> {
        self.write_words(buffer, offset, bytemuck::cast_slice(data))
    }

    /// As [`write_buffer`](Self::write_buffer), but it never submits or waits for the GPU, and
    /// writes all of the data or none.
    ///
    /// # Errors
    ///
    /// As for `write_buffer`, and, if the write must be staged:
    /// - `WouldBlock`: there is no room now. It comes back after a [`flush`](Self::flush) has finished.
    /// - `Operation`: the data is longer than [`Limits::staging_budget`](crate::Limits::staging_budget).
    pub fn try_write_buffer<T: NoUninit>(
        &self,
        buffer: &Buffer,
        offset: u64,
        data: &[T],
    ) -> Result<()> {
        self.write(
            "try_write_buffer",
            buffer,
            offset,
            bytemuck::cast_slice(data),
            Unit::Word,
            May::Nothing,
        )
    }

    /// As [`write_buffer`](Self::write_buffer), at any offset and of any length. On a GPU, a write
    /// that is not whole words costs a few microseconds unless it continues the one before.
    ///
    /// # Errors
    ///
    /// As for `write_buffer`, without the rules on alignment.
    pub fn write_bytes(&self, buffer: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        self.write("write_bytes", buffer, offset, data, Unit::Byte, May::Submit)
    }

    /// Writes record `i` at byte `indices[i] * size_of::<T>()`, for each `i`. It is the fastest way to make many
    /// small writes. All the records take their place in order together, and the later of two equal indices wins.
    /// They are copied before the call returns, to memory outside the staging budget. The call may submit and
    /// wait, to get memory back.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// # let (queue, usage) = (device.queue(), BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
    /// let health = device.create_buffer_init(None, usage, &[100u32; 4])?;
    /// queue.write_scattered(&health, &[3, 1], &[0u32, 75])?;
    /// assert_eq!(bytemuck::cast_slice::<_, u32>(&queue.read_buffer(&health, ..)?.wait()?), [100, 75, 100, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Nothing is written.
    /// - `Operation`: the size of `T` is not a multiple of 4.
    /// - `Validation`: the slices are not equally long; an index is past the end; the buffer lacks `COPY_DST`, is
    ///   mapped, has a map pending, is destroyed or is another device's.
    /// - `OutOfMemory`.
    pub fn write_scattered<T: NoUninit>(
        &self,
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
        &self,
        buffer: &Buffer,
        indices: &[u32],
        data: &[u8],
        count: usize,
        size: usize,
    ) -> Result<()> {
        self.scatter(buffer, Scattered::of_bytes(indices, data, count, size))
    }

    fn scatter(&self, Buffer(buffer): &Buffer, records: Scattered<'_>) -> Result<()> {
        let hull =
            self.core.gpu().check().and_then(|()| records.check(buffer.argument(&self.core)));
        let written = hull.and_then(|hull| records.write(buffer, hull));
        written.map_err(|reason| self.core.fail("write_scattered", buffer.label(), reason))
    }

    /// Gives `size` zeroed bytes to fill in place, at any alignment, which saves the copy that
    /// [`write_buffer`](Self::write_buffer) makes. They count as held memory, outside the staging budget.
    /// The call may submit and wait, to get memory back.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// # let usage = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    /// # let (queue, buffer) = (device.queue(), device.create_buffer_init(None, usage, &[9u8; 12])?);
    /// let mut view = queue.write_buffer_with(&buffer, 4, 8)?;
    /// std::io::Read::read_exact(&mut &b"from a file"[..], &mut view[..4]).unwrap();
    /// view.finish()?;
    /// assert_eq!(*queue.read_buffer(&buffer, 4..)?.wait()?, *b"from\0\0\0\0");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`write_bytes`](Self::write_bytes).
    pub fn write_buffer_with(&self, buffer: &Buffer, offset: u64, size: u64) -> Result<WriteView> {
        let span = validate::write(buffer.0.argument(&self.core), offset, size, Unit::Byte);
        let bytes = self
            .core
            .gpu()
            .check()
            .and(span)
            .and_then(|span| StagedBytes::for_queue(&buffer.0, span));
        let fail = |reason| self.core.fail("write_buffer_with", buffer.0.label(), reason);
        bytes.map(|bytes| WriteView(Some(bytes))).map_err(fail)
    }

    /// Collects many writes to one buffer, at less cost for each than
    /// [`write_buffer`](Self::write_buffer). Its writes may submit and wait, to get memory back.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// # let usage = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    /// # let (queue, objects) = (device.queue(), device.create_buffer_init(None, usage, &[0u8; 64_000])?);
    /// let mut writer = queue.writer(&objects)?;
    /// for moved in (0..1000).step_by(3) {
    ///     writer.write(moved * 64, &[7u8; 64])?;
    /// }
    /// writer.finish()?;
    /// assert_eq!(*queue.read_buffer(&objects, 63..65)?.wait()?, [7, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - `Validation`: the buffer lacks `COPY_DST`, is mapped, has a map pending, is destroyed or is
    ///   another device's.
    /// - `OutOfMemory`.
    pub fn writer(&self, buffer: &Buffer) -> Result<BufferWriter> {
        let argument = buffer.0.argument(&self.core);
        let writer = self.core.gpu().check().and_then(|()| Writer::new(&buffer.0, argument));
        let fail = |reason| self.core.fail("writer", buffer.0.label(), reason);
        writer.map(|writer| BufferWriter(Some(writer))).map_err(fail)
    }

    /// Not generic, so that the whole hot path is compiled here as one function.
    fn write_words(&self, buffer: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        self.write("write_buffer", buffer, offset, data, Unit::Word, May::Submit)
    }

    #[inline(always)]
    fn write(
        &self,
        operation: &'static str,
        buffer: &Buffer,
        offset: u64,
        data: &[u8],
        unit: Unit,
        may: May,
    ) -> Result<()> {
        let buffer = &*buffer.0;
        if let Ok(writable) = validate::writable(buffer.argument(&self.core))
            && let Some(span) = writable.span(offset, data.len() as u64, unit)
            && Write::new(buffer, span, data).simply()
        {
            return Ok(());
        }
        self.write_slowly((operation, unit, may), buffer, offset, data)
    }

    #[inline(never)]
    fn write_slowly(
        &self,
        (operation, unit, may): (&'static str, Unit, May),
        buffer: &BufferInner,
        offset: u64,
        data: &[u8],
    ) -> Result<()> {
        let span = validate::write(buffer.argument(&self.core), offset, data.len() as u64, unit);
        let written = self
            .core
            .gpu()
            .check()
            .and(span)
            .and_then(|span| Write::new(buffer, span, data).make(may));
        written.map_err(|reason| self.core.fail(operation, buffer.label(), reason))
    }

    /// Reads `range`, at any alignment, as it is after all earlier writes and submits. It submits, and does not
    /// wait for the bytes. With direct writes on, an idle buffer in cached memory that is not shared is read at once,
    /// with no submit.
    ///
    /// # Errors
    ///
    /// - `Validation`: the buffer lacks `COPY_SRC`, is mapped, has a map pending, is destroyed or is
    ///   another device's; the range does not fit.
    /// - `OutOfMemory`.
    pub fn read_buffer(
        &self,
        buffer: &Buffer,
        range: impl RangeBounds<u64>,
    ) -> Result<Pending<ReadBytes>> {
        let (read, label) =
            (Read::submit(&self.core, &buffer.0, Request::from_bounds(range)), buffer.0.label());
        let read = read.map_err(|reason| self.core.fail("read_buffer", label, reason))?;
        Ok(Pending::of_read(read, label))
    }

    /// Fills `bytes` from `offset` on, at any alignment, and blocks until it has. It sees all of another thread's
    /// write, or none. A long read of a buffer that is not shared goes in pieces, and so needs little memory.
    ///
    /// # Errors
    ///
    /// As for [`read_buffer`](Self::read_buffer). Part of `bytes` may have been filled.
    pub fn read_buffer_into(&self, buffer: &Buffer, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let read = Read::blocking(&self.core, &buffer.0, offset, bytes);
        read.map_err(|reason| self.core.fail("read_buffer_into", buffer.0.label(), reason))
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("device", &self.core.gpu().info.name).finish()
    }
}
