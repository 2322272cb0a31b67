//! A write whose bytes the user produces in place, in memory that the GPU then copies from.

use std::fmt;
use std::sync::Weak;

use crate::engine::lanes::MappedBytes;
use crate::engine::upload::Batch;
use crate::engine::write_list::WriteList;
use crate::engine::{Buffer, May};
use crate::error::Outcome;
use crate::validate::Span;
use crate::vulkan::{Hold, Purpose, Wish};

pub(crate) struct StagedBytes {
    /// The first of the zeroed, cached bytes in `bytes`.
    start: *mut u8,
    bytes: MappedBytes,
    span: Span,
    hold: Hold,
    buffer: Buffer,
    /// The uploader's batch that the write joins, if it has one and that is still open.
    batch: Weak<Batch>,
}

// SAFETY: it stands for a `Box<[u8]>`, which is both `Send` and `Sync`.
unsafe impl Send for StagedBytes {}
// SAFETY: as above.
unsafe impl Sync for StagedBytes {}

impl StagedBytes {
    /// Zeros, for a write to `span`. The commit checks the buffer's state again.
    pub(crate) fn for_queue(buffer: &Buffer, span: Span) -> Outcome<Self> {
        Self::new(buffer, span, Weak::new())
    }

    pub(in crate::engine) fn new(buffer: &Buffer, span: Span, batch: Weak<Batch>) -> Outcome<Self> {
        let core = &buffer.core;
        buffer.check_available()?;
        let lease = core.backlog(May::Submit).lease(&Wish::new(Purpose::Writes, span.len()))?;
        let mut bytes = MappedBytes::of_upload(lease, span.len());
        let hold = core.gpu.hold("a WriteView", buffer.label())?;
        let start = bytes.show_zeros(&core.held, hold.live())?;
        Ok(Self { start, bytes, span, hold, buffer: buffer.clone(), batch })
    }

    pub(crate) fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the bytes are initialised and this value's alone, and the hold keeps them mapped.
        unsafe { std::slice::from_raw_parts(self.start, self.span.len() as usize) }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `bytes`.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.span.len() as usize) }
    }

    /// Gives the write its place among its uploader's, or else among the queue's.
    pub(crate) fn commit(mut self) -> Outcome {
        self.bytes.write_back(&self.buffer.core.copier, self.hold.live())?;
        let mut lease = self.bytes.take_upload();
        let (buffer, destination) = (&self.buffer, self.buffer.at(self.span));
        if let Some(batch) = self.batch.upgrade() {
            batch.join(buffer, destination, &mut lease)?;
        }
        lease.map_or(Ok(()), |it| super::commit(buffer, &mut WriteList::of_lease(it, destination)))
    }
}

impl Drop for StagedBytes {
    fn drop(&mut self) {
        self.bytes.discard(self.hold.live());
    }
}

impl fmt::Debug for StagedBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{} of {:?}", self.span.start(), self.span.end(), self.buffer)
    }
}
