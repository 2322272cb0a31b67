//! A write whose bytes are produced in place.

use std::ops::{Deref, DerefMut};
use std::thread;

use crate::engine::StagedBytes;
use crate::error::Result;

/// The bytes of a write from [`Queue::write_buffer_with`](crate::Queue::write_buffer_with) or
/// [`Uploader::write_buffer_with`](crate::Uploader::write_buffer_with). It derefs to `[u8]`, which starts
/// as zeros, in cached memory, at a multiple of 16.
///
/// The write takes its place in order at [`finish`](Self::finish). Dropping the view does the same, but
/// can only log an error, and in a panic it discards the write. So an early return, as by `?`, writes
/// the whole range, with zeros where it is not yet filled: call [`discard`](Self::discard) first. While a
/// view lives, [`Device::destroy`](crate::Device::destroy) fails.
#[derive(Debug)]
#[must_use = "dropping the view writes its bytes, which start as zeros"]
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
        self.commit()
    }

    /// Ends the view and writes nothing, as after a failure to produce its bytes.
    pub fn discard(mut self) {
        self.0 = None;
    }

    fn commit(&mut self) -> Result<()> {
        let Some(bytes) = self.0.take() else { return Ok(()) };
        let buffer = bytes.buffer().clone();
        bytes.commit().map_err(|reason| buffer.fail("write_buffer_with", reason))
    }
}

impl Drop for WriteView {
    fn drop(&mut self) {
        if !thread::panicking()
            && let Err(error) = self.commit()
        {
            tracing::error!("a dropped view's write is discarded: {error}");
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
