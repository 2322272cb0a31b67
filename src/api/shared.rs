//! Sharing a buffer with an engine that submits for itself. vkbuf cannot see that work, so while a
//! guard lives it assumes that anything on the queue may be using the buffer.

use super::buffer::BufferInner;
use super::lane::Lane;
use super::{Buffer, RawBuffer};
use crate::error::Result;
use crate::validate;

/// Lets the engine's own commands use a [`Buffer`], and keeps its memory alive even after
/// [`Buffer::destroy`].
///
/// Hold it until the last `vkQueueSubmit` that uses the buffer has returned. It need not outlive
/// that work: the memory is freed only after a later [`flush`](crate::Queue::flush) has finished.
#[derive(Debug)]
#[must_use = "the engine may use the buffer only while this guard lives"]
pub struct SharedBuffer(Buffer);

impl Buffer {
    /// Shares the buffer with the engine's own command buffers on vkbuf's queue.
    ///
    /// Call [`Queue::flush`](crate::Queue::flush) before each submit of your own, and submit no work
    /// on the buffer while it is mapped. vkbuf then zeroes what is unwritten, puts a barrier either
    /// side of its own commands, and makes maps and frees wait for all earlier work on the queue. A
    /// write may reach the GPU at any time up to the next flush, but never under earlier work.
    ///
    /// # Errors
    ///
    /// `Validation`: the buffer is mapped, has a map pending or is destroyed.
    pub fn share(&self) -> Result<SharedBuffer> {
        let buffer = &*self.0;
        let shared = buffer.lock_live().and_then(|mut lane| {
            validate::available(lane.buffers[buffer.slot].status())?;
            lane.zero(buffer.slot, None, |unzeroed, mut zero| {
                unzeroed.read(buffer.region.extent, &mut zero)
            });
            lane.buffers[buffer.slot].guards += 1;
            lane.guards += 1;
            buffer.changes_hands(&mut lane);
            Ok(())
        });
        shared.map(|()| SharedBuffer(self.clone())).map_err(|reason| buffer.fail("share", reason))
    }
}

impl BufferInner {
    /// The next submit orders all that came before against all that comes after.
    fn changes_hands(&self, lane: &mut Lane) {
        lane.buffers[self.slot].last_use = lane.next_serial();
        lane.batch.meets_engine = true;
        lane.batch.meets_host |= self.shape.usage().is_mappable();
    }
}

impl SharedBuffer {
    /// The handle, offset and size for the engine's commands.
    pub fn raw(&self) -> RawBuffer {
        self.0.raw()
    }

    /// The buffer, for writes and vkbuf's other calls.
    pub fn buffer(&self) -> &Buffer {
        &self.0
    }
}

impl Drop for SharedBuffer {
    fn drop(&mut self) {
        let buffer = &*self.0.0;
        let mut lane = buffer.lock();
        lane.buffers[buffer.slot].guards -= 1;
        lane.guards -= 1;
        buffer.changes_hands(&mut lane);
        lane.release(buffer.slot, &buffer.core);
    }
}
