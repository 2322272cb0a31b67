//! Writes that are prepared with no lock, and take their place in order when they are finished.

use std::ffi::c_void;
use std::ptr;

use vkbuf::{BufferWriter, WriteView};

use crate::arguments::{borrow, bytes, output};
use crate::buffer::VkbufBuffer;
use crate::exclusive::Exclusive;
use crate::handle;
use crate::queue::VkbufQueue;
use crate::status::{Outcome, VkbufStatus, call};
use crate::vulkan::VkDeviceSize;

/// A write whose bytes are produced in place. Only vkbuf_write_view_finish makes the write.
pub struct VkbufWriteView {
    inner: Exclusive<WriteView>,
}

/// Many writes to one buffer. Only vkbuf_buffer_writer_finish makes them.
pub struct VkbufBufferWriter {
    inner: Exclusive<BufferWriter>,
}

/// Runs the body of a function that gives a view and its bytes. Both places must obey the pointer rule.
pub(crate) unsafe fn create_view(
    data: *mut *mut c_void,
    view: *mut *mut VkbufWriteView,
    body: impl FnOnce() -> Outcome<WriteView>,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("write_buffer_with", view, || {
            let data = output(data, "data", ptr::null_mut())?;
            let mut view = body()?;
            *data = view.as_mut_ptr().cast();
            Ok(VkbufWriteView { inner: Exclusive::new("view", view) })
        })
    }
}

/// Points `data` at `size` zeroed, cached bytes that the GPU will copy from, which saves the copy
/// that vkbuf_queue_write_buffer makes. They start at a multiple of 16, and are valid until `view` is
/// used up or released. `offset` and `size` need no alignment. It may submit and wait, to get memory
/// back.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_write_buffer_with(
    queue: *mut VkbufQueue,
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    size: VkDeviceSize,
    data: *mut *mut c_void,
    view: *mut *mut VkbufWriteView,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        create_view(data, view, || {
            let (queue, buffer) = (borrow(queue, "queue")?, borrow(buffer, "buffer")?);
            Ok(queue.inner.write_buffer_with(&buffer.inner, offset, size)?)
        })
    }
}

/// Makes the write, after all earlier submits and before all later ones, or adds it to its uploader's
/// batch. Even if it fails the view is used up.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_write_view_finish(view: *mut VkbufWriteView) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("finish", || Ok(unsafe { borrow(view, "view") }?.inner.take()?.finish()?))
}

/// Uses the view up. It writes nothing, and logs no warning.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_write_view_discard(view: *mut VkbufWriteView) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("discard", || unsafe { borrow(view, "view") }?.inner.take().map(WriteView::discard))
}

/// Frees the handle. A view that was neither finished nor discarded writes nothing, and logs a warning.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_write_view_release(view: *mut VkbufWriteView) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(view) }
}

/// Collects many writes to one COPY_DST buffer, at less cost for each than vkbuf_queue_write_buffer.
/// Its writes may submit and wait, to get memory back.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_writer(
    queue: *mut VkbufQueue,
    buffer: *mut VkbufBuffer,
    writer: *mut *mut VkbufBufferWriter,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("writer", writer, || {
            let (queue, buffer) = (borrow(queue, "queue")?, borrow(buffer, "buffer")?);
            let writer = queue.inner.writer(&buffer.inner)?;
            Ok(VkbufBufferWriter { inner: Exclusive::new("writer", writer) })
        })
    }
}

/// Adds a write, with no lock. `data` is copied before the call returns, and `offset` and `size` are
/// multiples of 4. Where writes overlap, the later wins. One that fails is left out, and the rest stay.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_buffer_writer_write(
    writer: *mut VkbufBufferWriter,
    offset: VkDeviceSize,
    data: *const c_void,
    size: usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("write", || unsafe {
        Ok(borrow(writer, "writer")?.inner.get()?.write(offset, bytes(data, size)?)?)
    })
}

/// Makes the writes, after all earlier submits and before all later ones. Even if it fails the writer
/// is used up.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_buffer_writer_finish(writer: *mut VkbufBufferWriter) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("finish", || Ok(unsafe { borrow(writer, "writer") }?.inner.take()?.finish()?))
}

/// Uses the writer up. It writes nothing, and logs no warning.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_buffer_writer_discard(
    writer: *mut VkbufBufferWriter,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("discard", || unsafe { borrow(writer, "writer") }?.inner.take().map(BufferWriter::discard))
}

/// Frees the handle. A writer that was neither finished nor discarded writes nothing, and logs a
/// warning.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_buffer_writer_release(writer: *mut VkbufBufferWriter) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(writer) }
}
