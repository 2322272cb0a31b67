//! The guard under which an engine's own commands use a buffer.

use super::{Buffer, RawBuffer};

/// Lets the engine's own commands use a [`Buffer`], and keeps its memory alive even after
/// [`Buffer::destroy`].
///
/// Hold it until the last `vkQueueSubmit` that uses the buffer has returned. It need not outlive
/// that work: the memory is freed only after a later [`flush`](crate::Queue::flush) has finished.
#[derive(Debug)]
#[must_use = "the engine may use the buffer only while this guard lives"]
pub struct SharedBuffer(pub(super) Buffer);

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
        self.0.0.end_share();
    }
}
