//! Slices of bytes that the host may read: of a mapped buffer, or from a read.

use std::fmt;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use crate::engine::View;
use crate::util::HeapBytes;

/// Mapped bytes to read. It derefs to `[u8]`, in cached memory, and stays readable even after the buffer is
/// destroyed or the device is lost. While it lives, [`unmap`](crate::Buffer::unmap) and
/// [`Device::destroy`](crate::Device::destroy) are refused.
#[derive(Debug)]
pub struct BufferView(pub(super) View);

/// Mapped bytes to read and write, like a [`BufferView`]. It starts with the buffer's contents.
#[derive(Debug)]
pub struct BufferViewMut(pub(super) View);

impl Deref for BufferView {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl Deref for BufferViewMut {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl DerefMut for BufferViewMut {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.0.bytes_mut()
    }
}

impl AsRef<[u8]> for BufferView {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsRef<[u8]> for BufferViewMut {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for BufferViewMut {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

/// The result of [`Queue::read_buffer`](crate::Queue::read_buffer). It derefs to `[u8]`, starts at a multiple of 16 in memory,
/// and is independent of the device. Clones share the bytes.
#[derive(Clone)]
pub struct ReadBytes {
    pub(super) block: Arc<HeapBytes>,
    pub(super) range: Range<usize>,
}

impl Deref for ReadBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.block.bytes()[self.range.clone()]
    }
}

impl AsRef<[u8]> for ReadBytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for ReadBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadBytes").field("len", &self.len()).finish()
    }
}
