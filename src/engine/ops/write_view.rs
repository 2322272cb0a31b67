//! A write whose bytes the user produces in place, in memory that the GPU then copies from.

use std::fmt;

use super::Buffer;
use super::buffer::Kept;
use super::uploader::Inbox;
use crate::engine::buffers::{Access, MappedBytes};
use crate::error::{Outcome, Reason, Refusal};
use crate::plan::Transfer;
use crate::util::Held;
use crate::validate::{self, Span};
use crate::vulkan::{Hold, Lease};

pub(crate) struct StagedBytes {
    /// The first of the zeroed, cached bytes in `bytes`.
    start: *mut u8,
    bytes: MappedBytes,
    span: Span,
    hold: Hold,
    buffer: Buffer,
    /// The batch that the write joins, if that is an uploader's.
    inbox: Option<Inbox>,
}

// SAFETY: it stands for a `Box<[u8]>`, which is both `Send` and `Sync`.
unsafe impl Send for StagedBytes {}
// SAFETY: as above.
unsafe impl Sync for StagedBytes {}

impl StagedBytes {
    /// Zeros, for a write to `span`. The commit checks the buffer's state again.
    pub(crate) fn for_queue(buffer: &Buffer, span: Span) -> Outcome<Self> {
        Self::new(buffer, span, None)
    }

    pub(super) fn new(buffer: &Buffer, span: Span, inbox: Option<Inbox>) -> Outcome<Self> {
        let engine = &buffer.engine;
        validate::available(buffer.lock_live()?.entry(buffer.slot).status())?;
        engine.flush_garbage()?;
        let lease = engine.lease(span.len(), "vkbuf write view")?;
        let mut bytes = MappedBytes::of_upload(lease, span.len(), &engine.held);
        let refusal = Refusal::of(buffer.label(), Reason::StillWriting { what: "a WriteView" });
        let hold = engine.gpu.hold(refusal)?;
        let start = bytes.show_zeros(&engine.held, hold.live())?;
        Ok(Self { start, bytes, span, hold, buffer: buffer.clone(), inbox })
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

    /// Makes the bytes available to the device, and gives the write that takes them to the buffer.
    fn into_write(mut self) -> Outcome<(Buffer, Transfer, Lease)> {
        self.bytes.write_back(&self.buffer.engine.copier, self.hold.live())?;
        let lease = self.bytes.take_upload().expect("the bytes are an upload");
        let write =
            Transfer { source: lease.extent().start, destination: self.buffer.at(self.span) };
        Ok((self.buffer.clone(), write, lease))
    }

    /// Gives the write its place among its uploader's, or else among the queue's.
    pub(crate) fn commit(mut self) -> Outcome {
        let inbox = self.inbox.take();
        let (buffer, write, mut lease) = self.into_write()?;
        if let Some(inbox) = inbox {
            let kept = Kept::new(&buffer, validate::available)?;
            if let Some(views) = &mut *inbox.lock() {
                let held = Held::new(&buffer.engine.held, lease.extent().len());
                views.push((kept, write, lease, held));
                return Ok(());
            }
        }
        let mut lane = buffer.lock_available(write.destination)?;
        let sealed = lane.sealed();
        let mut entry = lane.entry(buffer.slot);
        entry.count_write(write.destination.len(), true);
        if !write.destination.is_empty() {
            entry.zero_for(Access::Overwrite, write.destination, drop);
            let serial = entry.stage(write);
            lease.use_until(serial);
            buffer.engine.count_garbage(lease.extent().len(), serial, sealed);
        }
        Ok(())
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
