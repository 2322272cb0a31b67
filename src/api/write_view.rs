//! A write whose bytes are produced in place.

use std::ops::{Deref, DerefMut};

use crate::engine::StagedBytes;
use crate::error::Result;

/// The bytes of a write from [`Queue::write_buffer_with`](crate::Queue::write_buffer_with) or
/// [`Uploader::write_buffer_with`](crate::Uploader::write_buffer_with). It derefs to `[u8]`, which starts
/// as zeros, in cached memory, at a multiple of 16.
///
/// Only [`finish`](Self::finish) makes the write. A view that is dropped, as by an early `?`, writes nothing and
/// logs a warning. While a view lives, [`Device::destroy`](crate::Device::destroy) is refused.
#[derive(Debug)]
#[must_use = "a view writes nothing until it is finished"]
pub struct WriteView(pub(super) Option<StagedBytes>);

impl WriteView {
    /// Makes the write, after all earlier submits and before all later ones. An uploader's view joins
    /// that uploader's batch instead, if the uploader is still alive.
    ///
    /// # Errors
    ///
    /// Nothing is written.
    /// - `Validation`: the buffer has been mapped or destroyed meanwhile.
    /// - `OutOfMemory`.
    pub fn finish(mut self) -> Result<()> {
        let Some(bytes) = self.0.take() else { return Ok(()) };
        let buffer = bytes.buffer().clone();
        bytes.commit().map_err(|reason| buffer.fail("write_buffer_with", reason))
    }

    /// Ends the view with no write and no warning.
    pub fn discard(mut self) {
        self.0 = None;
    }
}

impl Drop for WriteView {
    fn drop(&mut self) {
        if let Some(bytes) = self.0.take() {
            tracing::warn!(
                "a WriteView was dropped with no `finish`, and writes nothing to {bytes:?}"
            );
        }
    }
}

impl Deref for WriteView {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], StagedBytes::bytes)
    }
}

impl DerefMut for WriteView {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.0.as_mut().map_or(&mut [], StagedBytes::bytes_mut)
    }
}

impl AsRef<[u8]> for WriteView {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for WriteView {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}
