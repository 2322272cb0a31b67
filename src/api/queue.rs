//! The queue handle: writes, reads and submits.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use ash::vk;
use bytemuck::NoUninit;

use super::{Buffer, CommandBuffer, Pending, ReadBytes, Submission};
use crate::engine::{BufferInner, Engine, Work};
use crate::error::{Outcome, Result};
use crate::util::out_of_line;
use crate::validate::{self, Request, Span, Unit};
use crate::vulkan::Signals;

/// Runs writes, reads and command buffers in the order that they were given.
#[derive(Clone)]
pub struct Queue {
    pub(super) engine: Arc<Engine>,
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

    /// Signals `fence` when the submit has finished.
    pub fn fence(mut self, fence: vk::Fence) -> Self {
        self.0.fence = fence;
        self
    }
}

impl Queue {
    /// Writes `data` at byte `offset`, after all earlier submits and before all later ones. The data
    /// is copied before the call returns.
    ///
    /// When the staging budget is used up, the call submits what is pending and waits for room. A
    /// write that does not fit goes in chunks, and if it then fails it may leave a prefix written.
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
            BufferInner::try_write,
        )
    }

    /// As [`write_buffer`](Self::write_buffer), at any offset and of any length. On a GPU, a write
    /// that is not whole words costs a few microseconds unless it continues the one before.
    ///
    /// # Errors
    ///
    /// As for `write_buffer`, without the rules on alignment.
    pub fn write_bytes(&self, buffer: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        self.write("write_bytes", buffer, offset, data, Unit::Byte, BufferInner::write)
    }

    /// Not generic, so that the whole hot path is compiled here as one function.
    fn write_words(&self, buffer: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        self.write("write_buffer", buffer, offset, data, Unit::Word, BufferInner::write)
    }

    #[inline(always)]
    fn write(
        &self,
        operation: &'static str,
        buffer: &Buffer,
        offset: u64,
        data: &[u8],
        unit: Unit,
        write: impl FnOnce(&BufferInner, Span, &[u8]) -> Outcome,
    ) -> Result<()> {
        let buffer = &*buffer.0;
        if let Ok(span) =
            validate::write(buffer.argument(&self.engine), offset, data.len() as u64, unit)
            && buffer.write_simply(span, data)
        {
            return Ok(());
        }
        out_of_line(move || {
            let span =
                validate::write(buffer.argument(&self.engine), offset, data.len() as u64, unit);
            let written =
                self.engine.gpu().check().and(span).and_then(|span| write(buffer, span, data));
            written.map_err(|reason| self.engine.fail(operation, buffer.label(), reason))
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
        const OPERATION: &str = "read_buffer";
        let read = self.engine.read(&buffer.0, Request::from_bounds(range));
        let (notice, bytes) =
            read.map_err(|reason| self.engine.fail(OPERATION, buffer.0.label(), reason))?;
        let value = move |engine: &Engine| bytes.bytes(engine).map(ReadBytes);
        Ok(Pending::new(notice, OPERATION, buffer.0.label(), value))
    }

    /// Fills `bytes` from `offset` on, at any alignment, and blocks until it has. It goes in chunks
    /// within the staging budget, so another thread's write may show in the later chunks alone.
    ///
    /// # Errors
    ///
    /// As for [`read_buffer`](Self::read_buffer). Part of `bytes` may have been filled.
    pub fn read_buffer_into(&self, buffer: &Buffer, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let read = self.engine.read_into(&buffer.0, offset, bytes);
        read.map_err(|reason| self.engine.fail("read_buffer_into", buffer.0.label(), reason))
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
    /// until it has finished. Each semaphore waited on must get signalled with no further vkbuf call.
    pub unsafe fn submit_with(
        &self,
        command_buffers: impl IntoIterator<Item = CommandBuffer>,
        options: &SubmitOptions,
    ) -> Result<Submission> {
        self.submit_all("submit_with", command_buffers.into_iter().collect(), Some(&options.0))
    }

    /// Submits the pending writes, if there are any. An engine calls this before each submit of its
    /// own that uses a shared buffer.
    ///
    /// While any buffer is shared it always submits, so the result covers the engine's earlier work.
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
    /// `semaphore` must be valid for a wait on this queue, live until the result has completed, and
    /// get signalled with no further vkbuf call. A binary semaphore ignores the value.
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
            let ours = validate::submit(Arc::ptr_eq(commands.engine(), &self.engine));
            let ours = ours.or_else(|reason| self.engine.gpu().check().and(Err(reason)));
            ours.map_err(|reason| self.engine.fail(operation, label.as_ref(), reason))?;
        }
        let mut commands =
            Vec::from_iter(command_buffers.into_iter().map(|buffer| buffer.commands));
        self.run(operation, Work::new(&mut commands, signals))
    }

    fn run(&self, operation: &'static str, work: Work<'_>) -> Result<Submission> {
        let notice = self.engine.submit_and_notify(work);
        let notice = notice.map_err(|refusal| self.engine.refuse(operation, refusal))?;
        Ok(Submission::new(notice, operation))
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("device", &self.engine.gpu().info.name).finish()
    }
}
