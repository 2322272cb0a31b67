//! Moving buffers. The Rust API needs `&mut` of a buffer's last handle, and all of C's references share
//! one Rust handle. So a buffer is passed on only if the caller's reference is its only one.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{Ordering::Acquire, fence};

use vkbuf::{Movable, SharedBuffer};

use crate::arguments::{array, array_start, borrow, output};
use crate::buffer::VkbufBuffer;
use crate::handle;
use crate::queue::VkbufQueue;
use crate::sharing::VkbufSharedBuffer;
use crate::status::{VkbufStatus, call};
use crate::vulkan::VkDeviceSize;

/// A handle's buffer, for as long as nothing else can reach it.
trait Loan<'a>: Sized {
    type Handle: 'a;
    type Inside: Movable;

    fn of(handle: &'a mut Self::Handle) -> Option<Self>;
    fn inside(&mut self) -> &mut Self::Inside;
}

impl<'a> Loan<'a> for &'a mut VkbufBuffer {
    type Handle = VkbufBuffer;
    type Inside = vkbuf::Buffer;

    fn of(handle: Self) -> Option<Self> {
        Some(handle)
    }

    fn inside(&mut self) -> &mut vkbuf::Buffer {
        &mut self.inner
    }
}

/// A guard whose `VkbufBuffer` has given up its Rust handle, which would keep the buffer from moving.
/// Dropping this gives it a new one, in a panic too.
struct SoleGuard<'a> {
    guard: &'a mut SharedBuffer,
    emptied: *mut vkbuf::Buffer,
}

impl<'a> Loan<'a> for SoleGuard<'a> {
    type Handle = VkbufSharedBuffer;
    type Inside = SharedBuffer;

    fn of(VkbufSharedBuffer { inner, buffer }: &'a mut VkbufSharedBuffer) -> Option<Self> {
        let emptied = &raw mut Arc::get_mut(buffer)?.inner;
        // SAFETY: nothing can reach the field for 'a, and `drop` fills it again before that ends.
        unsafe { ptr::drop_in_place(emptied) };
        Some(Self { guard: inner, emptied })
    }

    fn inside(&mut self) -> &mut SharedBuffer {
        self.guard
    }
}

impl Drop for SoleGuard<'_> {
    fn drop(&mut self) {
        // SAFETY: `of` emptied the field, which is still borrowed.
        unsafe { self.emptied.write(self.guard.buffer().clone()) };
    }
}

/// The body of both functions, with their contract.
unsafe fn defragment<'a, L: Loan<'a>>(
    queue: *mut VkbufQueue,
    (handles, count): (*const *mut L::Handle, usize),
    max_bytes: u64,
    (moved, moved_count): (*mut usize, *mut usize),
) -> VkbufStatus {
    // SAFETY: the pointer rule, which gives `moved` room for `count` positions.
    call("defragment", || unsafe {
        let moved_count = output(moved_count, "moved_count", 0)?;
        let (queue, moved) = (borrow(queue, "queue")?, array_start(moved, count, "moved")?);
        // Each entry adds a reference, so a handle that is listed twice does not pass for the only one.
        let handles = array(handles, count, "buffers")?.iter();
        let held = Vec::from_iter(handles.map(|&handle| handle::share(handle, "a buffer").ok()));
        let loans = held.iter().enumerate().filter_map(|(position, handle)| {
            let handle = handle.as_ref().filter(|handle| Arc::strong_count(handle) == 2)?;
            // It orders this after the last use by a thread that has just released its reference.
            fence(Acquire);
            // SAFETY: the references are this function's and the caller's, which nothing else is using.
            Some((position, L::of(&mut *Arc::as_ptr(handle).cast_mut())?))
        });
        let mut loans = Vec::from_iter(loans);
        let buffers = loans.iter_mut().map(|(_, loan)| loan.inside());
        for loan in queue.inner.defragment(buffers, max_bytes)? {
            moved.add(*moved_count).write(loans[loan].0);
            *moved_count += 1;
        }
        Ok(())
    })
}

/// Moves some of `buffers`, where that helps to empty an allocation or a pool's block, or to join free
/// space. `moved` has room for `count` entries, and receives the positions of those, in order. Their
/// VkbufRawBuffer has changed, and nothing else has. If the call fails, none has moved.
///
/// It moves at most `max_bytes`, or one buffer if that is longer. It allocates no device memory, and never
/// submits or waits. Each copy takes its place in order as a write does, and the old bytes stay until its
/// submit has finished. So an engine calls this between one frame's submit and the next one's recording.
/// Repeating it ends with nothing moved.
///
/// It skips a null entry, and a buffer that is listed twice, is mapped, destroyed or imported, has a host
/// pointer, or has another reference. Guards, views, writers, unsubmitted commands and unsent uploads
/// count as references.
///
/// The listed references are this call's alone until it returns: another thread or a callback that uses
/// one of these buffers meanwhile must have retained it beforehand.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_defragment(
    queue: *mut VkbufQueue,
    buffers: *const *mut VkbufBuffer,
    count: usize,
    max_bytes: VkDeviceSize,
    moved: *mut usize,
    moved_count: *mut usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches that nothing else uses its references.
    unsafe {
        defragment::<&mut VkbufBuffer>(queue, (buffers, count), max_bytes, (moved, moved_count))
    }
}

/// As vkbuf_queue_defragment, for buffers that stay shared. A buffer moves only if its guard has one
/// reference, and holds the only one to the buffer. So release the VkbufBuffer once it is shared, and
/// reach it through vkbuf_shared_buffer_get_buffer.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_defragment_shared(
    queue: *mut VkbufQueue,
    buffers: *const *mut VkbufSharedBuffer,
    count: usize,
    max_bytes: VkDeviceSize,
    moved: *mut usize,
    moved_count: *mut usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches that nothing else uses its references.
    unsafe { defragment::<SoleGuard<'_>>(queue, (buffers, count), max_bytes, (moved, moved_count)) }
}
