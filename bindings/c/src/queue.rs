//! The queue: writes, reads and submits.

use std::ffi::c_void;

use vkbuf::{Buffer, Queue};

use crate::arguments::{borrow, bytes, bytes_to_fill, range};
use crate::buffer::VkbufBuffer;
use crate::commands::{VkbufCommandBuffer, use_up};
use crate::device::VkbufDevice;
use crate::handle;
use crate::pending::VkbufPending;
use crate::status::{Outcome, VkbufStatus, call};
use crate::vulkan::VkDeviceSize;

/// Runs writes, reads and command buffers in the order that they were given.
pub struct VkbufQueue {
    pub(crate) inner: Queue,
}

/// Runs the body of a function on a queue and a buffer, which must obey the pointer rule.
unsafe fn transfer(
    operation: &str,
    queue: *mut VkbufQueue,
    buffer: *mut VkbufBuffer,
    body: impl FnOnce(&Queue, &Buffer) -> Outcome,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call(operation, || unsafe {
        body(&borrow(queue, "queue")?.inner, &borrow(buffer, "buffer")?.inner)
    })
}

/// Gives a new handle to the device's main queue.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_get_queue(
    device: *mut VkbufDevice,
    queue: *mut *mut VkbufQueue,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("get_queue", queue, || {
            Ok(VkbufQueue { inner: borrow(device, "device")?.inner.queue() })
        })
    }
}

/// Writes `data` after all earlier submits and before all later ones. It is copied before the call
/// returns. `offset` and `size` are multiples of 4. At any length it is one step: no other call and no
/// frame sees a part of it. When the staging budget is used up, the call submits and waits for room.
/// It also submits the pieces of a write of over 4 MiB to a buffer that is not shared.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_write_buffer(
    queue: *mut VkbufQueue,
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    data: *const c_void,
    size: usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        transfer("write_buffer", queue, buffer, |queue, buffer| {
            Ok(queue.write_buffer(buffer, offset, bytes(data, size)?)?)
        })
    }
}

/// As vkbuf_queue_write_buffer, but it never submits or waits: with no room it writes nothing and
/// gives VKBUF_ERROR_WOULD_BLOCK, or VKBUF_ERROR_OPERATION if the whole budget is too small.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_try_write_buffer(
    queue: *mut VkbufQueue,
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    data: *const c_void,
    size: usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        transfer("try_write_buffer", queue, buffer, |queue, buffer| {
            Ok(queue.try_write_buffer(buffer, offset, bytes(data, size)?)?)
        })
    }
}

/// As vkbuf_queue_write_buffer, at any offset and of any size.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_write_bytes(
    queue: *mut VkbufQueue,
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    data: *const c_void,
    size: usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        transfer("write_bytes", queue, buffer, |queue, buffer| {
            Ok(queue.write_bytes(buffer, offset, bytes(data, size)?)?)
        })
    }
}

/// Starts reading a range of a COPY_SRC buffer, at any alignment. `size` may be VK_WHOLE_SIZE. It
/// submits, unless the buffer is idle and can be read in place, and does not block.
/// vkbuf_pending_get_bytes or vkbuf_pending_wait_into gives the result.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_read_buffer(
    queue: *mut VkbufQueue,
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    size: VkDeviceSize,
    pending: *mut *mut VkbufPending,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("read_buffer", pending, || {
            let (queue, buffer) = (borrow(queue, "queue")?, borrow(buffer, "buffer")?);
            Ok(queue.inner.read_buffer(&buffer.inner, range(offset, size))?.into())
        })
    }
}

/// Fills `data` from a COPY_SRC buffer, at any alignment, and blocks until it has. It may submit. At
/// any length it sees all of another thread's write, or none.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_read_buffer_into(
    queue: *mut VkbufQueue,
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    data: *mut c_void,
    size: usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        transfer("read_buffer_into", queue, buffer, |queue, buffer| {
            Ok(queue.read_buffer_into(buffer, offset, bytes_to_fill(data, size)?)?)
        })
    }
}

/// Submits the pending writes, and then the command buffers in order. If it fails, none runs. Unless
/// an argument is invalid they are all used up. `pending` may be null.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_submit(
    queue: *mut VkbufQueue,
    command_buffers: *const *mut VkbufCommandBuffer,
    count: usize,
    pending: *mut *mut VkbufPending,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create_if_wanted("submit", pending, || {
            Ok(borrow(queue, "queue")?.inner.submit(use_up(command_buffers, count)?)?.into())
        })
    }
}

/// Submits the pending writes. Call it before each vkQueueSubmit of your own that uses a shared buffer.
/// `pending` may be null; it completes with all work so far, like WebGPU's onSubmittedWorkDone.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_flush(
    queue: *mut VkbufQueue,
    pending: *mut *mut VkbufPending,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create_if_wanted("flush", pending, || {
            Ok(borrow(queue, "queue")?.inner.flush()?.into())
        })
    }
}

/// Adds a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_queue_retain(queue: *mut VkbufQueue) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe { handle::retain(queue) }
}

/// Drops a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_queue_release(queue: *mut VkbufQueue) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(queue) }
}
