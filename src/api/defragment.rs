//! Winning memory back from between the buffers that stay.

use super::{Buffer, Queue, SharedBuffer};
use crate::engine;
use crate::error::Result;

/// What [`Queue::defragment`] can move: a [`Buffer`] or a [`SharedBuffer`].
pub trait Movable: Sealed {}

impl Movable for Buffer {}
impl Movable for SharedBuffer {}

/// No other crate can name these two, so none can reach the buffer inside a guard.
mod sealed {
    pub struct Inside<'a>(pub(in crate::api) &'a mut crate::engine::Buffer);

    pub trait Sealed {
        fn inside(&mut self) -> Inside<'_>;
    }
}
use sealed::{Inside, Sealed};

impl Sealed for Buffer {
    fn inside(&mut self) -> Inside<'_> {
        Inside(&mut self.0)
    }
}

impl Sealed for SharedBuffer {
    fn inside(&mut self) -> Inside<'_> {
        self.buffer.inside()
    }
}

impl Queue {
    /// Moves some of `buffers`, where that helps to empty an allocation or a pool's block, or to join free space. It
    /// returns the positions of those, in order. Their [`raw`](Buffer::raw) has changed, and nothing else has.
    ///
    /// It moves at most `max_bytes`, or one buffer if that is longer. It allocates no device memory, and never
    /// submits or waits. Each copy takes its place in order as a write does, and the old bytes stay until its submit
    /// has finished. So an engine calls this between one frame's submit and the next one's recording. Repeating it
    /// ends in an empty result.
    ///
    /// A buffer stays where it is if it has another handle, is mapped, destroyed or imported, or has a host pointer.
    /// Clones, views, writers, unsubmitted commands and an uploader's unsent writes are all handles.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// let pool = device.create_pool(PoolOptions::new(BufferUsages::VERTEX).block_size(4096).budget(4096))?;
    /// let mut meshes = (0..4).map(|_| pool.create_buffer(None, 1024, 4)).collect::<Result<Vec<_>>>()?;
    /// drop((meshes.remove(2), meshes.remove(0)));
    /// assert!(pool.create_buffer(None, 2048, 4).is_err());
    /// for moved in device.queue().defragment(&mut meshes, 8 << 20)? {
    ///     println!("mesh {moved} now starts at {}", meshes[moved].raw().offset);
    /// }
    /// pool.create_buffer(None, 2048, 4)?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Every buffer stays where it was.
    /// - `Validation`: a buffer is another device's.
    /// - `OutOfMemory`: the driver could not create a `VkBuffer`.
    pub fn defragment<'a, B: Movable + 'a>(
        &self,
        buffers: impl IntoIterator<Item = &'a mut B>,
        max_bytes: u64,
    ) -> Result<Vec<usize>> {
        let buffers = Vec::from_iter(buffers.into_iter().map(|buffer| Some(buffer.inside().0)));
        engine::defragment(&self.core, buffers, max_bytes)
            .map_err(|refusal| self.core.refuse("defragment", refusal))
    }
}
