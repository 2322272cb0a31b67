//! The queue handle: writes, reads and submits.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use ash::vk;
use bytemuck::NoUninit;

use super::{Buffer, BufferWriter, CommandBuffer, Pending, ReadBytes, Submission, WriteView};
use crate::engine::{Core, May, Read, StagedBytes, Work, Write, Writer};
use crate::error::{Reason, Result};
use crate::util::out_of_line;
use crate::validate::{self, Request, Unit};
use crate::vulkan::{Batches, Signals};

/// Runs writes, reads and command buffers in the order that they were given.
#[derive(Clone)]
pub struct Queue {
    pub(super) core: Arc<Core>,
}

/// The semaphores and the fence of one [`Queue::submit_with`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SubmitOptions(Signals);

impl SubmitOptions {
    /// None of either.
    pub fn new() -> Self {
        Self::default()
    }

    /// The submit's command buffers wait, at every stage, for `semaphore` to reach `value`. A binary
    /// semaphore ignores the value.
    pub fn wait(mut self, semaphore: vk::Semaphore, value: u64) -> Self {
        self.0.waits.push((semaphore, value));
        self
    }

    /// Signals `semaphore` when the submit has finished. A binary semaphore ignores the value.
    pub fn signal(mut self, semaphore: vk::Semaphore, value: u64) -> Self {
        self.0.signals.push((semaphore, value));
        self
    }

    /// Signals `fence` just after the submit's result completes, so it needs a wait of its own before it is reset.
    pub fn fence(mut self, fence: vk::Fence) -> Self {
        self.0.fence = fence;
        self
    }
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
        if let Ok(span) =
            validate::write(buffer.argument(&self.core), offset, data.len() as u64, unit)
            && Write::new(buffer, span, data).simply()
        {
            return Ok(());
        }
        out_of_line(move || {
            let span =
                validate::write(buffer.argument(&self.core), offset, data.len() as u64, unit);
            let written = self
                .core
                .gpu()
                .check()
                .and(span)
                .and_then(|span| Write::new(buffer, span, data).make(may));
            written.map_err(|reason| self.core.fail(operation, buffer.label(), reason))
        })
    }

    /// Reads `range`, at any alignment, as it is after all earlier writes and submits. It submits,
    /// and does not wait for the bytes.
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

    /// Submits the pending writes, and then the command buffers in order. They are used up even if
    /// the call fails.
    ///
    /// # Errors
    ///
    /// None of them runs, and the pending writes stay pending.
    /// - `Validation`: one is another device's, or uses a buffer that is mapped, has a map pending
    ///   or is destroyed.
    /// - `OutOfMemory`.
    pub fn submit(
        &self,
        command_buffers: impl IntoIterator<Item = CommandBuffer>,
    ) -> Result<Submission> {
        self.submit_all("submit", command_buffers.into_iter().collect(), None)
    }

    /// As [`submit`](Self::submit), with semaphores and a fence. It always calls `vkQueueSubmit`.
    ///
    /// # Errors
    ///
    /// As for `submit`. Nothing is then waited on or signalled.
    ///
    /// # Safety
    ///
    /// The semaphores, values and fence must be valid for a `vkQueueSubmit` on this queue, and live
    /// until it has finished. Each signal that it waits for is already submitted, or comes from the host
    /// with no further vkbuf call.
    pub unsafe fn submit_with(
        &self,
        command_buffers: impl IntoIterator<Item = CommandBuffer>,
        options: &SubmitOptions,
    ) -> Result<Submission> {
        self.submit_all("submit_with", command_buffers.into_iter().collect(), Some(&options.0))
    }

    /// Submits the pending writes and then the engine's own `batches`, unchanged, in one `vkQueueSubmit`
    /// under the queue lock. The result completes when the batches have. `fence`, unless it is null, is signalled a
    /// little later, so it needs a wait of its own before it is reset.
    ///
    /// An engine that submits this way needs no [`flush`](Self::flush). With nothing pending, vkbuf adds
    /// no command buffer.
    ///
    /// ```
    /// # use vkbuf::{ash::vk, *};
    /// # let device = Device::new(DeviceOptions::default())?;
    /// # let (queue, commands) = (device.queue(), []);
    /// # let usage = BufferUsages::VERTEX | BufferUsages::COPY_DST;
    /// let instances = device.create_buffer_init(None, usage, &[0.0f32; 64])?.share()?;
    /// let before = device.stats();
    /// queue.write_buffer(instances.buffer(), 16, &[1.0f32; 4])?;
    /// // `commands` are the engine's command buffers, which read `instances.raw()`.
    /// let batch = vk::SubmitInfo::default().command_buffers(&commands);
    /// unsafe { queue.submit_raw(&[batch], vk::Fence::null()) }?.wait()?;
    /// assert_eq!((device.stats() - before).submits, 1);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `OutOfMemory`. Nothing has been submitted, and the writes stay pending.
    ///
    /// # Safety
    ///
    /// The batches and the fence must be valid for a `vkQueueSubmit` on this queue. Each signal that they wait
    /// for is already submitted, or comes from the host with no further vkbuf call. They use vkbuf's memory only under a
    /// guard from [`Buffer::share`], or in an [`ArenaFrame`](crate::ArenaFrame) that has not been given back.
    pub unsafe fn submit_raw(
        &self,
        batches: &[vk::SubmitInfo<'_>],
        fence: vk::Fence,
    ) -> Result<Submission> {
        let signals = Signals { fence, ..Signals::default() };
        self.run(
            "submit_raw",
            Work::new(&mut [], Some(&signals)).with_batches(&[Batches::Original(batches)], &[0]),
        )
    }

    /// As [`submit_raw`](Self::submit_raw), with `vkQueueSubmit2`.
    ///
    /// # Errors
    ///
    /// As for `submit_raw`, and `Unsupported` without
    /// [`RawFeatures::SYNCHRONIZATION_2`](crate::RawFeatures::SYNCHRONIZATION_2).
    ///
    /// # Safety
    ///
    /// As for `submit_raw`.
    pub unsafe fn submit_raw2(
        &self,
        batches: &[vk::SubmitInfo2<'_>],
        fence: vk::Fence,
    ) -> Result<Submission> {
        const OPERATION: &str = "submit_raw2";
        if !self.core.gpu().has_submit2 {
            let advice = "enable the synchronization2 feature and say so with \
                          RawFeatures::SYNCHRONIZATION_2, or use submit_raw";
            return Err(self.core.fail(OPERATION, None, Reason::unsupported(advice)));
        }
        let signals = Signals { fence, ..Signals::default() };
        self.run(
            OPERATION,
            Work::new(&mut [], Some(&signals)).with_batches(&[Batches::Second(batches)], &[0]),
        )
    }

    /// Submits the pending writes, if there are any. An engine that calls `vkQueueSubmit` itself
    /// calls this before each submit that uses a shared buffer.
    ///
    /// While any buffer is shared it always submits, so the result covers the engine's earlier work. It
    /// neither sends an [`Uploader`](crate::Uploader)'s batch nor covers its work on a transfer queue.
    ///
    /// # Errors
    ///
    /// `OutOfMemory`; the writes stay pending.
    pub fn flush(&self) -> Result<Submission> {
        self.submit_all("flush", Vec::new(), None)
    }

    /// Completes when everything given to the queue so far has finished. It is
    /// [`flush`](Self::flush) under the specification's name.
    ///
    /// # Errors
    ///
    /// As for `flush`.
    pub fn on_submitted_work_done(&self) -> Result<Submission> {
        self.submit_all("on_submitted_work_done", Vec::new(), None)
    }

    /// Orders all of vkbuf's later work, maps and frees after `semaphore` reaches `value`: the way to
    /// take buffers back from another queue. It submits the wait, and does not wait itself.
    ///
    /// # Errors
    ///
    /// `OutOfMemory`; call it again before using those buffers.
    ///
    /// # Safety
    ///
    /// `semaphore` must be valid for a wait on this queue, and live until the result has completed. Its
    /// signal is already submitted, or comes from the host with no further vkbuf call. A binary semaphore ignores the value.
    pub unsafe fn wait_for(&self, semaphore: vk::Semaphore, value: u64) -> Result<Submission> {
        let options = SubmitOptions::new().wait(semaphore, value);
        self.run("wait_for", Work::wait_for(&options.0))
    }

    fn submit_all(
        &self,
        operation: &'static str,
        command_buffers: Vec<CommandBuffer>,
        signals: Option<&Signals>,
    ) -> Result<Submission> {
        for CommandBuffer { commands, label } in &command_buffers {
            let ours = validate::submit(Arc::ptr_eq(commands.core(), &self.core));
            let ours = ours.or_else(|reason| self.core.gpu().check().and(Err(reason)));
            ours.map_err(|reason| self.core.fail(operation, label.as_ref(), reason))?;
        }
        let mut commands =
            Vec::from_iter(command_buffers.into_iter().map(|buffer| buffer.commands));
        self.run(operation, Work::new(&mut commands, signals))
    }

    fn run(&self, operation: &'static str, work: Work<'_>) -> Result<Submission> {
        let notice = work.submit_for_user(&self.core);
        let notice = notice.map_err(|refusal| self.core.refuse(operation, refusal))?;
        Ok(Submission::new(notice, operation))
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("device", &self.core.gpu().info.name).finish()
    }
}
