//! Mapping a buffer. A pointer into a mapping comes with a view, which keeps the bytes alive.

use std::ffi::c_void;
use std::ptr;

use vkbuf::MapMode;

use crate::arguments::{borrow, output, range};
use crate::buffer::VkbufBuffer;
use crate::handle;
use crate::pending::VkbufPending;
use crate::status::{Failure, VkbufStatus, call};
use crate::vulkan::VkDeviceSize;

/// Keeps mapped bytes valid, even after the buffer is destroyed or the device is lost.
pub struct VkbufView {
    size: usize,
    _view: Box<dyn Send + Sync>,
}

/// What a mapping is for: one of the bits of WebGPU's GPUMapMode.
pub type VkbufMapMode = u32;
/// Reading. It needs MAP_READ.
pub const VKBUF_MAP_MODE_READ: VkbufMapMode = 0x1;
/// Reading and writing. It needs MAP_WRITE.
pub const VKBUF_MAP_MODE_WRITE: VkbufMapMode = 0x2;

/// Asks for a range to be mapped once the queue has finished with the buffer. `offset` is a multiple
/// of 8, and `size` a multiple of 4 or VK_WHOLE_SIZE. It may submit. Releasing `pending` does not
/// cancel the map.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_buffer_map_async(
    buffer: *mut VkbufBuffer,
    mode: VkbufMapMode,
    offset: VkDeviceSize,
    size: VkDeviceSize,
    pending: *mut *mut VkbufPending,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("map_async", pending, || {
            let mode = match mode {
                VKBUF_MAP_MODE_READ => MapMode::Read,
                VKBUF_MAP_MODE_WRITE => MapMode::Write,
                _ => return Err(Failure::argument(format!("{mode} is no VkbufMapMode"))),
            };
            Ok(borrow(buffer, "buffer")?.inner.map_async(mode, range(offset, size))?.into())
        })
    }
}

/// Points `data` at mapped bytes, to read until `view` is released. `offset` counts from the start of
/// the buffer, and VK_WHOLE_SIZE runs to the end of the mapping. Such views may overlap each other.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_buffer_get_mapped_range(
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    size: VkDeviceSize,
    data: *mut *const c_void,
    view: *mut *mut VkbufView,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("get_mapped_range", view, || {
            let data = output(data, "data", ptr::null())?;
            let view = borrow(buffer, "buffer")?.inner.get_mapped_range(range(offset, size))?;
            *data = view.as_ptr().cast();
            Ok(VkbufView { size: view.len(), _view: Box::new(view) })
        })
    }
}

/// As vkbuf_buffer_get_mapped_range, to read and write. It may overlap no other view.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_buffer_get_mapped_range_mut(
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    size: VkDeviceSize,
    data: *mut *mut c_void,
    view: *mut *mut VkbufView,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("get_mapped_range_mut", view, || {
            let data = output(data, "data", ptr::null_mut())?;
            let buffer = &borrow(buffer, "buffer")?.inner;
            let mut view = buffer.get_mapped_range_mut(range(offset, size))?;
            *data = view.as_mut_ptr().cast();
            Ok(VkbufView { size: view.len(), _view: Box::new(view) })
        })
    }
}

/// Gives the buffer back to the queue, or cancels a pending map. With a live view it gives
/// VKBUF_ERROR_OPERATION and changes nothing.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_buffer_unmap(buffer: *mut VkbufBuffer) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("unmap", || Ok(unsafe { borrow(buffer, "buffer") }?.inner.unmap()?))
}

/// Gives the number of bytes in the view, as is needed after VK_WHOLE_SIZE.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_view_get_size(
    view: *mut VkbufView,
    size: *mut usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_size", || unsafe {
        let size = output(size, "size", 0)?;
        *size = borrow(view, "view")?.size;
        Ok(())
    })
}

/// Adds a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_view_retain(view: *mut VkbufView) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe { handle::retain(view) }
}

/// Drops a reference. After the last, the view's bytes must not be touched.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_view_release(view: *mut VkbufView) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(view) }
}
