//! Results that arrive later. A callback is a task of one step: its waker polls the result again,
//! and calls it once that is ready.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use vkbuf::{Pending, ReadBytes, Submission};

use crate::arguments::{UserData, borrow, bytes_to_fill, output, required};
use crate::handle;
use crate::status::{
    Failure, Outcome, VKBUF_ERROR_OPERATION, VKBUF_SUCCESS, VKBUF_TIMEOUT, VkbufStatus, call,
};
use crate::vulkan::{VkBool32, VkSemaphore};

/// A map, a read or a submit that has been requested. It always completes, if only with an error.
pub struct VkbufPending {
    work: Work,
    has_callback: AtomicBool,
}

enum Work {
    Map(Pending<()>),
    /// The bytes are kept once C has a pointer to them.
    Read(Pending<ReadBytes>, OnceLock<ReadBytes>),
    Submit(Submission),
}

impl From<Pending<()>> for VkbufPending {
    fn from(map: Pending<()>) -> Self {
        Self { work: Work::Map(map), has_callback: false.into() }
    }
}

impl From<Pending<ReadBytes>> for VkbufPending {
    fn from(read: Pending<ReadBytes>) -> Self {
        Self { work: Work::Read(read, OnceLock::new()), has_callback: false.into() }
    }
}

impl From<Submission> for VkbufPending {
    fn from(submission: Submission) -> Self {
        Self { work: Work::Submit(submission), has_callback: false.into() }
    }
}

impl VkbufPending {
    pub(crate) fn submission(&self) -> Outcome<&Submission> {
        match &self.work {
            Work::Submit(submission) => Ok(submission),
            _ => Err(Failure::argument("pending is not a submit")),
        }
    }

    /// The read, and its bytes once they have been asked for.
    fn read(&self) -> Outcome<(&Pending<ReadBytes>, &OnceLock<ReadBytes>)> {
        match &self.work {
            Work::Read(read, kept) => Ok((read, kept)),
            _ => Err(Failure::argument("pending is not a read")),
        }
    }
}

/// Runs once, with the result. `message` is "" on success; it and `pending` last until it returns.
///
/// Its thread is vkbuf's completion thread, or else that of the vkbuf call which first sees the
/// result, vkbuf_pending_on_ready and a release included. It may call vkbuf. While it blocks, later
/// callbacks wait. It can run under any lock that the program holds across a vkbuf call, and taking
/// that lock again would deadlock.
pub type VkbufReadyCallback = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        pending: *mut VkbufPending,
        status: VkbufStatus,
        message: *const c_char,
    ),
>;

/// It keeps the result alive, and is itself kept only as the result's waker, which a wake removes.
struct Notice {
    pending: Arc<VkbufPending>,
    callback: unsafe extern "C" fn(*mut c_void, *mut VkbufPending, VkbufStatus, *const c_char),
    user_data: UserData,
    delivered: AtomicBool,
}

impl Wake for Notice {
    fn wake(self: Arc<Self>) {
        let waker = Waker::from(Arc::clone(&self));
        let context = &mut Context::from_waker(&waker);
        let poll = match &self.pending.work {
            Work::Map(map) => map.poll_ready(context),
            Work::Read(read, _) => read.poll_ready(context).map_ok(drop),
            Work::Submit(submission) => submission.poll_ready(context),
        };
        let Poll::Ready(result) = poll else { return };
        if !self.delivered.swap(true, Relaxed) {
            let (status, message) = match result.map_err(Failure::from) {
                Ok(()) => (VKBUF_SUCCESS, Default::default()),
                Err(failure) => (failure.status, failure.message()),
            };
            let pending = Arc::as_ptr(&self.pending).cast_mut();
            // SAFETY: the caller of `on_ready` gave this function with this data.
            unsafe { (self.callback)(self.user_data.0, pending, status, message.as_ptr()) };
        }
    }
}

/// Says whether it has completed, if only with an error. It never blocks, and unlike a wait it does not
/// copy a read's bytes.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_pending_is_ready(
    pending: *mut VkbufPending,
    ready: *mut VkBool32,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("is_ready", || unsafe {
        let ready = output(ready, "ready", 0)?;
        *ready = VkBool32::from(match &borrow(pending, "pending")?.work {
            Work::Map(map) => map.is_ready(),
            Work::Read(read, _) => read.is_ready(),
            Work::Submit(submission) => submission.is_ready(),
        });
        Ok(())
    })
}

/// Waits for the result, and gives it, or VKBUF_TIMEOUT. A timeout of 0 only checks, and UINT64_MAX
/// has no end. It may be repeated.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_pending_wait(
    pending: *mut VkbufPending,
    timeout_ns: u64,
) -> VkbufStatus {
    let mut timed_out = false;
    let status = call("wait", || {
        let timeout = Duration::from_nanos(timeout_ns);
        // SAFETY: the pointer rule.
        timed_out = match &unsafe { borrow(pending, "pending") }?.work {
            // Any wait for a read that is not yet submitted is an error, but a check is not.
            Work::Read(read, _) if timeout.is_zero() && !read.is_ready() => true,
            Work::Map(map) => map.wait_timeout(timeout)?.is_none(),
            Work::Read(read, _) => read.wait_timeout(timeout)?.is_none(),
            Work::Submit(submission) => submission.wait_timeout(timeout)?.is_none(),
        };
        Ok(())
    });
    if timed_out { VKBUF_TIMEOUT } else { status }
}

/// Arranges for `callback` to run exactly once, even if `pending` is released first. If this call
/// fails it never runs. A second one on the same handle gives VKBUF_ERROR_OPERATION. Until it has run,
/// it keeps the device alive; vkbuf_device_destroy runs all that are left.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_pending_on_ready(
    pending: *mut VkbufPending,
    callback: VkbufReadyCallback,
    user_data: *mut c_void,
) -> VkbufStatus {
    call("on_ready", || {
        let callback = required(callback, "callback")?;
        // SAFETY: the pointer rule.
        let pending = unsafe { handle::share(pending, "pending") }?;
        if pending.has_callback.swap(true, Relaxed) {
            return Err(Failure::new(VKBUF_ERROR_OPERATION, "pending already has a callback"));
        }
        let user_data = UserData(user_data);
        Arc::new(Notice { pending, callback, user_data, delivered: false.into() }).wake();
        Ok(())
    })
}

/// Waits for a read, and gives its bytes. They start at a multiple of 16, and last as long as this
/// handle, even after the device is destroyed.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_pending_get_bytes(
    pending: *mut VkbufPending,
    data: *mut *const c_void,
    size: *mut usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_bytes", || unsafe {
        let (data, size) = (output(data, "data", ptr::null())?, output(size, "size", 0)?);
        let (read, kept) = borrow(pending, "pending")?.read()?;
        let bytes = read.wait()?;
        let bytes = kept.get_or_init(|| bytes);
        (*data, *size) = (bytes.as_ptr().cast(), bytes.len());
        Ok(())
    })
}

/// Waits for a read, and copies its bytes straight to `data`. After vkbuf_pending_is_ready has said so,
/// it does not block. A `size` other than the read's gives VKBUF_ERROR_OPERATION. It may be repeated.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_pending_wait_into(
    pending: *mut VkbufPending,
    data: *mut c_void,
    size: usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("wait_into", || unsafe {
        let (read, _) = borrow(pending, "pending")?.read()?;
        Ok(read.wait_into(bytes_to_fill(data, size)?)?)
    })
}

/// Gives the timeline semaphore, and its value, that mark the end of a submit or a flush, for another
/// queue to wait on. Never signal it, and stop using it before the device is destroyed.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_pending_get_semaphore(
    pending: *mut VkbufPending,
    semaphore: *mut VkSemaphore,
    value: *mut u64,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_semaphore", || unsafe {
        let semaphore = output(semaphore, "semaphore", VkSemaphore::null())?;
        let value = output(value, "value", 0)?;
        let submission = borrow(pending, "pending")?.submission()?;
        (*semaphore, *value) = (submission.semaphore(), submission.value());
        Ok(())
    })
}

/// Adds a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_pending_retain(pending: *mut VkbufPending) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe { handle::retain(pending) }
}

/// Drops a reference. The work goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_pending_release(pending: *mut VkbufPending) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(pending) }
}
