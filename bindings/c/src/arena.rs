//! Memory for data that lives one frame.

use std::ffi::{c_char, c_void};
use std::ptr;

use vkbuf::{Arena, ArenaFrame, ArenaOptions};

use crate::arguments::{borrow, bytes, not_null, output, text};
use crate::device::VkbufDevice;
use crate::exclusive::Exclusive;
use crate::handle;
use crate::memory::{VkbufLocation, read_location};
use crate::pending::VkbufPending;
use crate::raw_buffer::VkbufRawBuffer;
use crate::status::{Outcome, VkbufStatus, call};
use crate::structs::{self, SizedStruct};
use crate::vulkan::{VkBuffer, VkBufferUsageFlags, VkDeviceSize, VkSemaphore};

/// Memory for data that lives one frame. The GPU reads it in place, and must not write it, so it
/// costs no lock, submit, barrier or copy. vkbuf_device_destroy is refused while its open frame has
/// bytes in it.
pub struct VkbufArena {
    inner: Exclusive<Arena>,
}

/// All that an arena has handed out for one frame.
pub struct VkbufArenaFrame {
    inner: Exclusive<ArenaFrame>,
}

/// How to set an arena up.
#[repr(C)]
pub struct VkbufArenaOptions {
    pub struct_size: usize,
    /// Names the arena in errors and debuggers.
    pub label: *const c_char,
    /// The size of the first block, and the least size of later ones. 0: 4 MiB.
    pub block_size: VkDeviceSize,
    /// The most that the blocks take in all. 0: 256 MiB.
    pub budget: VkDeviceSize,
    /// HOST, the default, or DEVICE_MAPPED for data that the GPU reads many times a frame.
    pub location: VkbufLocation,
    /// Usage beyond transfer, uniform, storage, index, vertex and indirect. It must be valid on the
    /// device.
    pub extra_usage: VkBufferUsageFlags,
}

// SAFETY: it is integers and a pointer.
unsafe impl SizedStruct for VkbufArenaOptions {}

/// Creates an arena, with its first block. `options` may be null. It may submit, to get memory back.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_create_arena(
    device: *mut VkbufDevice,
    options: *const VkbufArenaOptions,
    arena: *mut *mut VkbufArena,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the extra usage.
    unsafe {
        handle::create("create_arena", arena, || {
            let device = &borrow(device, "device")?.inner;
            let given = structs::read_optional(options, "options")?;
            let mut options = ArenaOptions::new().extra_usage(given.extra_usage);
            if let Some(label) = text(given.label) {
                options = options.label(&label);
            }
            if given.block_size != 0 {
                options = options.block_size(given.block_size);
            }
            if given.budget != 0 {
                options = options.budget(given.budget);
            }
            if let Some(location) = read_location(given.location)? {
                options = options.location(location);
            }
            Ok(VkbufArena { inner: Exclusive::new("arena", device.create_arena(options)?) })
        })
    }
}

/// Copies `data` into the open frame, at an offset that suits any kind of binding. It waits and
/// fails as vkbuf_arena_alloc does.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_arena_push(
    arena: *mut VkbufArena,
    data: *const c_void,
    size: usize,
    raw: *mut VkbufRawBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("push", || unsafe {
        structs::check_size(raw, "raw")?;
        let pushed = borrow(arena, "arena")?.inner.get()?.push(bytes(data, size)?)?;
        structs::write(raw, "raw", pushed.into())
    })
}

/// Takes `size` bytes for the open frame, at an offset that is a multiple of `align`, which need not
/// be a power of two. Write them through `data` before the frame ends. They may be write-combined,
/// which makes reading them slow. Unwritten bytes are zero, or this arena's earlier ones.
///
/// At the budget it waits for frames that were recycled, and flushes for those that were only released.
/// If they are too few it gives VKBUF_ERROR_WOULD_BLOCK, or VKBUF_ERROR_OPERATION if `size` is past
/// the whole budget.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_arena_alloc(
    arena: *mut VkbufArena,
    size: VkDeviceSize,
    align: VkDeviceSize,
    data: *mut *mut c_void,
    raw: *mut VkbufRawBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("alloc", || unsafe {
        let data = output(data, "data", ptr::null_mut())?;
        structs::check_size(raw, "raw")?;
        let mut arena = borrow(arena, "arena")?.inner.get()?;
        let mut slice = arena.alloc(size, align)?;
        *data = slice.as_mut_ptr().cast();
        structs::write(raw, "raw", slice.raw().into())
    })
}

/// Gives the VkBuffer of the first block, for a descriptor with dynamic offsets. If the budget equals
/// the block size, every allocation lies in it, and it never changes. Otherwise an allocation that fits
/// no block may, at the budget, replace the idle blocks and so destroy this one.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_arena_get_handle(
    arena: *mut VkbufArena,
    handle: *mut VkBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_handle", || unsafe {
        let handle = output(handle, "handle", VkBuffer::null())?;
        *handle = borrow(arena, "arena")?.inner.get()?.handle();
        Ok(())
    })
}

/// Closes the open frame, and opens the next. Call it before the submit that reads the frame, and
/// keep `frame` until that submit has returned.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_arena_end_frame(
    arena: *mut VkbufArena,
    frame: *mut *mut VkbufArenaFrame,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("end_frame", frame, || {
            let frame = borrow(arena, "arena")?.inner.get()?.end_frame();
            Ok(VkbufArenaFrame { inner: Exclusive::new("frame", frame) })
        })
    }
}

/// Uses the frame up only if both handles, which must obey the pointer rule, are good.
unsafe fn give_back(
    arena: *mut VkbufArena,
    frame: *mut VkbufArenaFrame,
    recycle: impl FnOnce(&mut Arena, ArenaFrame),
) -> Outcome {
    // SAFETY: the pointer rule.
    let (arena, frame) = unsafe { (borrow(arena, "arena")?, borrow(frame, "frame")?) };
    recycle(&mut *arena.inner.get()?, frame.inner.take()?);
    Ok(())
}

/// Gives back a frame that the GPU has finished with, such as one whose fence has been waited for.
/// The frame is used up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_arena_recycle(
    arena: *mut VkbufArena,
    frame: *mut VkbufArenaFrame,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("recycle", || unsafe { give_back(arena, frame, Arena::recycle) })
}

/// As vkbuf_arena_recycle, for a frame that the GPU has finished with once a submit has completed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_arena_recycle_with(
    arena: *mut VkbufArena,
    frame: *mut VkbufArenaFrame,
    pending: *mut VkbufPending,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("recycle_with", || unsafe {
        let submission = borrow(pending, "pending")?.submission()?;
        give_back(arena, frame, |arena, frame| arena.recycle_with(frame, submission))
    })
}

/// As vkbuf_arena_recycle, for a frame that the GPU has finished with once a timeline semaphore has
/// reached `value`. The semaphore is as for vkbuf_shared_buffer_release_after.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_arena_recycle_after(
    arena: *mut VkbufArena,
    frame: *mut VkbufArenaFrame,
    semaphore: VkSemaphore,
    value: u64,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the semaphore.
    call("recycle_after", || unsafe {
        let semaphore = not_null(semaphore)?;
        give_back(arena, frame, |arena, frame| arena.recycle_after(frame, semaphore, value))
    })
}

/// Frees the handle. A frame that was not recycled comes back once a later flush has finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_arena_frame_release(frame: *mut VkbufArenaFrame) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(frame) }
}

/// Frees the handle. The memory is freed after the arena's frames, and after a later flush.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_arena_release(arena: *mut VkbufArena) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(arena) }
}
