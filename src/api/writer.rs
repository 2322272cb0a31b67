//! Thousands of writes to one buffer.

use bytemuck::NoUninit;

use crate::engine::Writer;
use crate::error::Result;
use crate::util::out_of_line;

/// Writes to one buffer that take no lock, from [`Queue::writer`](crate::Queue::writer). Among them, the
/// later wins. Their bytes count as held memory, outside the staging budget.
///
/// Only [`finish`](Self::finish) makes the writes, which then take their place in order together. A writer that
/// is dropped, as by an early `?`, writes nothing and logs a warning. While a writer lives,
/// [`Device::destroy`](crate::Device::destroy) is refused.
#[derive(Debug)]
#[must_use = "a writer writes nothing until it is finished"]
pub struct BufferWriter(pub(super) Option<Writer>);

impl BufferWriter {
    /// Adds a write of `data` at byte `offset`. The data is copied before the call returns.
    ///
    /// # Errors
    ///
    /// This write is left out, and the others stay.
    /// - `Operation`: the data's length in bytes is not a multiple of 4.
    /// - `Validation`: the offset is not a multiple of 4, or the range does not fit.
    /// - `OutOfMemory`.
    ///
    /// The loss of the device may show only at [`finish`](Self::finish).
    #[inline(always)]
    pub fn write<T: NoUninit>(&mut self, offset: u64, data: &[T]) -> Result<()> {
        let (Some(writer), data) = (&mut self.0, bytemuck::cast_slice(data)) else {
            unreachable!("only finishing takes the writer");
        };
        if writer.write_simply(offset, data) {
            return Ok(());
        }
        out_of_line(move || {
            writer.write(offset, data).map_err(|reason| writer.buffer().fail("write", reason))
        })
    }

    /// Makes the writes, after all earlier submits and before all later ones.
    ///
    /// # Errors
    ///
    /// Nothing is written.
    /// - `Validation`: the buffer has been mapped or destroyed meanwhile.
    /// - `OutOfMemory`.
    pub fn finish(mut self) -> Result<()> {
        let Some(writer) = self.0.take() else { return Ok(()) };
        let buffer = writer.buffer().clone();
        writer.commit().map_err(|reason| buffer.fail("writer", reason))
    }

    /// Ends the writer with no write and no warning.
    pub fn discard(mut self) {
        self.0 = None;
    }
}

impl Drop for BufferWriter {
    fn drop(&mut self) {
        if let Some(writer) = self.0.take() {
            tracing::warn!(
                "a BufferWriter was dropped with no `finish`, and makes none of its {writer:?}"
            );
        }
    }
}
