//! Sharing a buffer with an engine that submits for itself. vkbuf cannot see that work, so while a
//! guard lives it assumes that anything on the queue may be using the buffer.

use super::buffer::BufferInner;
use crate::engine::buffers::Access;
use crate::error::Outcome;

impl BufferInner {
    /// The caller must call [`end_share`](Self::end_share) once.
    pub(crate) fn begin_share(&self) -> Outcome {
        let mut lane = self.lock_available(self.region.extent)?;
        let mut entry = lane.entry(self.slot);
        entry.zero_for(Access::Read, self.region.extent, drop);
        entry.begin_share();
        Ok(())
    }

    pub(crate) fn end_share(&self) {
        self.change(|entry| entry.end_share());
    }
}
