//! Ordering vkbuf's submits against the engine's batches, other queues and the host.

use vkbuf::SubmitOptions;

use crate::arguments::{array, borrow, not_null};
use crate::commands::{VkbufCommandBuffer, use_up};
use crate::handle;
use crate::pending::VkbufPending;
use crate::queue::VkbufQueue;
use crate::status::VkbufStatus;
use crate::structs::{self, SizedStruct};
use crate::vulkan::{VkFence, VkSemaphore, VkSubmitInfo, VkSubmitInfo2};

/// A semaphore, and a value that a binary one ignores.
#[repr(C)]
pub struct VkbufSemaphoreValue {
    pub semaphore: VkSemaphore,
    pub value: u64,
}

/// The semaphores and the fence of one submit.
#[repr(C)]
pub struct VkbufSubmitOptions {
    pub struct_size: usize,
    /// The submit's command buffers wait for these, at every stage.
    pub waits: *const VkbufSemaphoreValue,
    pub wait_count: usize,
    /// Signalled when the submit has finished.
    pub signals: *const VkbufSemaphoreValue,
    pub signal_count: usize,
    /// Likewise. It may be VK_NULL_HANDLE.
    pub fence: VkFence,
}

// SAFETY: it is integers and pointers.
unsafe impl SizedStruct for VkbufSubmitOptions {}

/// As vkbuf_queue_submit, with semaphores and a fence. They must be valid for a vkQueueSubmit, and
/// live until it has finished. The signal for each wait must be already submitted, or come from the
/// host with no further vkbuf call. Wait on the fence itself before you reset or destroy it.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_submit_with(
    queue: *mut VkbufQueue,
    command_buffers: *const *mut VkbufCommandBuffer,
    count: usize,
    options: *const VkbufSubmitOptions,
    pending: *mut *mut VkbufPending,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the semaphores and the fence.
    unsafe {
        handle::create_if_wanted("submit_with", pending, || {
            let (queue, given) = (borrow(queue, "queue")?, structs::read(options, "options")?);
            let mut options = SubmitOptions::new().fence(given.fence);
            for wait in array(given.waits, given.wait_count, "waits")? {
                options = options.wait(not_null(wait.semaphore)?, wait.value);
            }
            for signal in array(given.signals, given.signal_count, "signals")? {
                options = options.signal(not_null(signal.semaphore)?, signal.value);
            }
            Ok(queue.inner.submit_with(use_up(command_buffers, count)?, &options)?.into())
        })
    }
}

/// As vkbuf_queue_submit_frame, with one VKBUF_STEP_RAW. With nothing pending, vkbuf adds no command
/// buffer.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_submit_raw(
    queue: *mut VkbufQueue,
    batches: *const VkSubmitInfo,
    count: usize,
    fence: VkFence,
    pending: *mut *mut VkbufPending,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the batches and the fence.
    unsafe {
        handle::create_if_wanted("submit_raw", pending, || {
            let queue = &borrow(queue, "queue")?.inner;
            Ok(queue.submit_raw(array(batches, count, "batches")?, fence)?.into())
        })
    }
}

/// As vkbuf_queue_submit_raw, with vkQueueSubmit2. It needs VKBUF_RAW_FEATURE_SYNCHRONIZATION_2.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_submit_raw2(
    queue: *mut VkbufQueue,
    batches: *const VkSubmitInfo2,
    count: usize,
    fence: VkFence,
    pending: *mut *mut VkbufPending,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the batches and the fence.
    unsafe {
        handle::create_if_wanted("submit_raw2", pending, || {
            let queue = &borrow(queue, "queue")?.inner;
            Ok(queue.submit_raw2(array(batches, count, "batches")?, fence)?.into())
        })
    }
}

/// Orders all of vkbuf's later work, maps and frees after `semaphore` reaches `value`: the way to take
/// buffers back from another queue. It submits, and does not block. The signal must be already
/// submitted, or come from the host with no further vkbuf call. The semaphore must live until
/// `pending`, which may be null, has completed.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_wait_for(
    queue: *mut VkbufQueue,
    semaphore: VkSemaphore,
    value: u64,
    pending: *mut *mut VkbufPending,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the semaphore.
    unsafe {
        handle::create_if_wanted("wait_for", pending, || {
            Ok(borrow(queue, "queue")?.inner.wait_for(not_null(semaphore)?, value)?.into())
        })
    }
}
