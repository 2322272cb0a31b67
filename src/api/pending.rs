//! Results that arrive when the GPU has got far enough.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use ash::vk;

use super::ReadBytes;
use crate::engine::{Core, Notice, Read};
use crate::error::{Outcome, Reason, Result};

/// A map or a read that has been requested. `.await` it on any executor, [`wait`](Self::wait) for
/// it, or check [`is_ready`](Self::is_ready) once a frame.
///
/// It always completes, if only with [`ErrorKind::Abort`](crate::ErrorKind::Abort) or
/// [`ErrorKind::DeviceLost`](crate::ErrorKind::DeviceLost). Dropping it does not cancel a map.
#[must_use = "nothing is ready until this has completed"]
pub struct Pending<T> {
    notice: Notice,
    operation: &'static str,
    label: Option<Arc<str>>,
    read: Option<Read>,
    /// Gives the result once the GPU has finished, as often as it is asked.
    value: fn(Option<&Read>, &Core) -> Outcome<T>,
}

// A panic leaves its bytes either in one place or in the other.
impl<T> UnwindSafe for Pending<T> {}
impl<T> RefUnwindSafe for Pending<T> {}

impl Pending<()> {
    pub(super) fn of_notice(
        notice: Notice,
        operation: &'static str,
        label: Option<&Arc<str>>,
    ) -> Self {
        Self { notice, operation, label: label.cloned(), read: None, value: |_, _| Ok(()) }
    }
}

impl<T> Pending<T> {
    /// Whether it has completed. It never blocks.
    pub fn is_ready(&self) -> bool {
        self.notice.check().is_some()
    }

    /// Blocks until the result is there. Calling it again gives the same result.
    ///
    /// # Errors
    ///
    /// `Abort` for a map that `unmap`, `destroy` or device loss came before, and for a read whose
    /// commands were dropped. After `OutOfMemory`, or `Operation` for a read that is not yet submitted,
    /// the result is still pending, and the wait may be repeated.
    pub fn wait(&self) -> Result<T> {
        self.result(self.notice.outwait())
    }

    /// As [`wait`](Self::wait), but gives `None` if `timeout` passes first.
    ///
    /// # Errors
    ///
    /// As for [`wait`](Self::wait).
    pub fn wait_timeout(&self, timeout: Duration) -> Result<Option<T>> {
        self.notice.wait(timeout).map(|outcome| self.result(outcome)).transpose()
    }

    /// What `.await` calls, by reference, for a result that other threads also wait for. Only the
    /// latest call's waker is woken.
    ///
    /// # Errors
    ///
    /// As for [`wait`](Self::wait).
    pub fn poll_ready(&self, context: &mut Context<'_>) -> Poll<Result<T>> {
        self.notice.poll(context).map(|outcome| self.result(outcome))
    }

    fn result(&self, outcome: Outcome) -> Result<T> {
        let core = self.notice.core();
        let value = outcome.and_then(|()| (self.value)(self.read.as_ref(), core));
        value.map_err(|reason| core.fail(self.operation, self.label.as_ref(), reason))
    }
}

impl Pending<ReadBytes> {
    /// As [`wait`](Self::wait), but it copies the result straight into `bytes`. After
    /// [`is_ready`](Self::is_ready) it does not block.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// let sums = device.create_buffer_init(None, BufferUsages::COPY_SRC, &[3u32, 5])?;
    /// let (read, mut values) = (device.queue().read_buffer(&sums, ..)?, [0u32; 2]);
    /// read.wait_into(bytemuck::cast_slice_mut(&mut values))?;
    /// assert_eq!(values, [3, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for `wait`, and `Operation` if `bytes` is not as long as the read, which can still be collected.
    pub fn wait_into(&self, bytes: &mut [u8]) -> Result<()> {
        let (read, core) = (self.read.as_ref().expect("it is a read"), self.notice.core());
        let (size, given) = (read.len() as u64, bytes.len() as u64);
        let copied = match size == given {
            true => self.notice.outwait().and_then(|()| read.copy_to(bytes, core)),
            false => Err(Reason::WrongLength { size, given }),
        };
        copied.map_err(|reason| core.fail("wait_into", self.label.as_ref(), reason))
    }

    pub(super) fn of_read((notice, read): (Notice, Read), label: Option<&Arc<str>>) -> Self {
        let value = |read: Option<&Read>, core: &Core| {
            read.expect("it is a read").bytes(core).map(|(block, range)| ReadBytes { block, range })
        };
        Self { notice, operation: "read_buffer", label: label.cloned(), read: Some(read), value }
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        self.poll_ready(context)
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending")
            .field("operation", &self.operation)
            .field("outcome", &self.notice.known_outcome())
            .finish()
    }
}

/// All work on a queue up to one submit. It is awaited like a [`Pending`], or may be dropped.
///
/// Submissions complete in order on each queue. The main queue's complete after the maps that were
/// requested before them, but for a map that waits for the semaphore of a
/// [`release_after`](crate::SharedBuffer::release_after).
#[derive(Debug)]
pub struct Submission(Pending<()>);

impl Submission {
    pub(super) fn new(notice: Notice, operation: &'static str) -> Self {
        Self(Pending::of_notice(notice, operation, None))
    }

    pub(super) fn notice(&self) -> &Notice {
        &self.0.notice
    }

    /// Whether the work has finished, or the device is lost. It never blocks.
    pub fn is_ready(&self) -> bool {
        self.0.is_ready()
    }

    /// Blocks until the work has finished.
    ///
    /// # Errors
    ///
    /// `DeviceLost` if the driver lost the device first. After `OutOfMemory` it may be repeated.
    pub fn wait(&self) -> Result<()> {
        self.0.wait()
    }

    /// As [`wait`](Self::wait), but gives `None` if `timeout` passes first.
    ///
    /// # Errors
    ///
    /// As for [`wait`](Self::wait).
    pub fn wait_timeout(&self, timeout: Duration) -> Result<Option<()>> {
        self.0.wait_timeout(timeout)
    }

    /// As [`Pending::poll_ready`].
    ///
    /// # Errors
    ///
    /// As for [`wait`](Self::wait).
    pub fn poll_ready(&self, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.0.poll_ready(context)
    }

    /// A timeline semaphore that reaches [`value`](Self::value) when the work has finished, for
    /// another queue to wait on. It is vkbuf's: never signal it, and stop using it before the device
    /// is destroyed.
    pub fn semaphore(&self) -> vk::Semaphore {
        self.0.notice.point().0
    }

    /// The value of [`semaphore`](Self::semaphore) that marks the end of the work.
    pub fn value(&self) -> u64 {
        self.0.notice.point().1
    }
}

impl Clone for Submission {
    fn clone(&self) -> Self {
        Self::new(self.0.notice.again(), self.0.operation)
    }
}

impl Future for Submission {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_ready(context)
    }
}
