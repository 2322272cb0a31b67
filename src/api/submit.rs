//! The queue's submits. All are forms of [`Queue::submit_frame`].

use std::sync::Arc;

use ash::vk;
use smallvec::SmallVec;

use super::{CommandBuffer, Queue, Submission};
use crate::engine::{Notice, Work};
use crate::error::{Reason, Refusal, Result};
use crate::validate;
use crate::vulkan::{Batches, Signals};

/// One part of a frame, for [`Queue::submit_frame`].
#[derive(Debug)]
pub enum Step<'a> {
    /// vkbuf's commands.
    Commands(CommandBuffer),
    /// The engine's own batches.
    Raw(&'a [vk::SubmitInfo<'a>]),
    /// The same for `vkQueueSubmit2`, which needs
    /// [`RawFeatures::SYNCHRONIZATION_2`](crate::RawFeatures::SYNCHRONIZATION_2).
    Raw2(&'a [vk::SubmitInfo2<'a>]),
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
    /// Submits the pending writes and then `steps`, in order, in one `vkQueueSubmit` under the queue lock.
    ///
    /// The engine's batches go unchanged, so it can replay its command buffers. vkbuf puts barriers between them and
    /// its own commands where those use a shared buffer. The result completes when every step has. `fence`, unless it
    /// is null, is signalled a little later, so it needs a wait of its own before it is reset.
    ///
    /// ```
    /// # use vkbuf::{ash::vk, *};
    /// # let device = Device::new(DeviceOptions::default())?;
    /// # let (queue, draw, fence) = (device.queue(), vk::SubmitInfo::default(), vk::Fence::null());
    /// # let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    /// let count = device.create_buffer_init(None, usage, &[7u32])?.share()?;
    /// let (mut before, mut after) = (device.create_command_encoder(None), device.create_command_encoder(None));
    /// before.clear_buffer(count.buffer(), 0, None)?;
    /// let drawn = after.read_buffer(count.buffer(), ..)?;
    /// // `draw` is the engine's batch, which adds to `count.raw()`.
    /// let steps = [Step::Commands(before.finish()?), Step::Raw(&[draw]), Step::Commands(after.finish()?)];
    /// unsafe { queue.submit_frame(steps, fence) }?;
    /// assert_eq!((&*drawn.wait()?, device.stats().submits), (&[0; 4][..], 1));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Nothing has been submitted, and the pending writes stay pending. The command buffers are used up.
    /// - `Validation`: there are both `Raw` and `Raw2` steps; a command buffer is another device's, or uses a buffer
    ///   that is mapped, has a map pending or is destroyed.
    /// - `Unsupported`: there is a `Raw2` step, and the device lacks its feature.
    /// - `OutOfMemory`.
    ///
    /// # Safety
    ///
    /// - The batches and the fence are valid for a submit on this queue.
    /// - Each signal that they wait for is already submitted, comes from an earlier batch of the frame, or comes from
    ///   the host with no further vkbuf call.
    /// - They use vkbuf's memory only under a guard from [`Buffer::share`](crate::Buffer::share), or in an
    ///   [`ArenaFrame`](crate::ArenaFrame) that has not been given back.
    pub unsafe fn submit_frame<'a>(
        &self,
        steps: impl IntoIterator<Item = Step<'a>>,
        fence: vk::Fence,
    ) -> Result<Submission> {
        self.frame("submit_frame", steps, Some(&Signals { fence, ..Signals::default() }))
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
        self.frame("submit", command_buffers.into_iter().map(Step::Commands), None)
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
        self.frame("submit_with", command_buffers.into_iter().map(Step::Commands), Some(&options.0))
    }

    /// As [`submit_frame`](Self::submit_frame), with one [`Step::Raw`]. With nothing pending, vkbuf adds no command
    /// buffer.
    ///
    /// # Errors
    ///
    /// As for `submit_frame`.
    ///
    /// # Safety
    ///
    /// That of `submit_frame`.
    pub unsafe fn submit_raw(
        &self,
        batches: &[vk::SubmitInfo<'_>],
        fence: vk::Fence,
    ) -> Result<Submission> {
        self.frame(
            "submit_raw",
            [Step::Raw(batches)],
            Some(&Signals { fence, ..Signals::default() }),
        )
    }

    /// As [`submit_frame`](Self::submit_frame), with one [`Step::Raw2`].
    ///
    /// # Errors
    ///
    /// As for `submit_frame`.
    ///
    /// # Safety
    ///
    /// That of `submit_frame`.
    pub unsafe fn submit_raw2(
        &self,
        batches: &[vk::SubmitInfo2<'_>],
        fence: vk::Fence,
    ) -> Result<Submission> {
        self.frame(
            "submit_raw2",
            [Step::Raw2(batches)],
            Some(&Signals { fence, ..Signals::default() }),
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
        self.frame("flush", [], None)
    }

    /// Completes when everything given to the queue so far has finished. It is
    /// [`flush`](Self::flush) under the specification's name.
    ///
    /// # Errors
    ///
    /// As for `flush`.
    pub fn on_submitted_work_done(&self) -> Result<Submission> {
        self.frame("on_submitted_work_done", [], None)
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
        let notice = Work::wait_for(&options.0).submit_for_user(&self.core);
        self.result("wait_for", notice)
    }

    /// Drops `value` once the program's next submit or flush has finished, and all that came before it on either of
    /// vkbuf's queues. So an image that the frame in hand still uses needs no deletion queue.
    ///
    /// The drop runs under no lock of vkbuf's, inside a later submit, wait or [`Device::poll`](crate::Device::poll) on
    /// any thread, and at the latest inside [`Device::destroy`](crate::Device::destroy). That call also waits for a
    /// drop that another thread has begun, and is refused inside one. A value that holds a handle of the device keeps it
    /// open until then.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let queue = Device::new(DeviceOptions::default())?.queue();
    /// let old_image = std::sync::Arc::new("its `Drop` destroys a VkImage");
    /// let watcher = std::sync::Arc::downgrade(&old_image);
    /// queue.drop_later(old_image);
    /// assert!(watcher.upgrade().is_some());
    /// queue.flush()?.wait()?;
    /// assert!(watcher.upgrade().is_none());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn drop_later(&self, value: impl Send + 'static) {
        self.core.drop_later(Box::new(value));
    }

    /// With `signals` it always calls Vulkan.
    fn frame<'a>(
        &self,
        operation: &'static str,
        steps: impl IntoIterator<Item = Step<'a>>,
        signals: Option<&Signals>,
    ) -> Result<Submission> {
        let mut commands = SmallVec::<[_; 4]>::new();
        let (mut engines, mut cuts) = (SmallVec::<[_; 2]>::new(), SmallVec::<[_; 2]>::new());
        let mut stranger = None;
        for step in steps {
            match step {
                Step::Raw(batches) => engines.push(Batches::Original(batches)),
                Step::Raw2(batches) => engines.push(Batches::Second(batches)),
                Step::Commands(CommandBuffer { commands: own, label }) => {
                    let ours = validate::submit(Arc::ptr_eq(own.core(), &self.core));
                    stranger = stranger.or(ours.err().map(|it| Refusal::of(label.as_ref(), it)));
                    commands.push(own);
                }
            }
            cuts.resize(engines.len(), commands.len());
        }
        let check = || {
            let second = engines.iter().filter(|it| matches!(it, Batches::Second(_))).count();
            self.core.gpu().check()?;
            match stranger {
                Some(refusal) => Err(refusal),
                None if second == 0 => Ok(()),
                None if second < engines.len() => Err(Reason::MixedSteps.into()),
                None if self.core.gpu().has_submit2 => Ok(()),
                None => Err(Refusal::from(Reason::unsupported(
                    "enable the synchronization2 feature and say so with \
                     RawFeatures::SYNCHRONIZATION_2, or use VkSubmitInfo",
                ))),
            }
        };
        let work = Work::new(&mut commands, signals).with_batches(&engines, &cuts);
        self.result(operation, check().and_then(|()| work.submit_for_user(&self.core)))
    }

    fn result(
        &self,
        operation: &'static str,
        notice: Result<Notice, Refusal>,
    ) -> Result<Submission> {
        let notice = notice.map_err(|refusal| self.core.refuse(operation, refusal))?;
        Ok(Submission::new(notice, operation))
    }
}
