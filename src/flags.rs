//! Flags and states: the specification's, and where memory is.

use std::fmt;

bitflags::bitflags! {
    /// What a buffer may be used for. The bits are those of WebGPU's `GPUBufferUsage`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct BufferUsages: u32 {
        /// Mapping to read. Combines only with `COPY_DST`.
        const MAP_READ = 0x1;
        /// Mapping to write. Combines only with `COPY_SRC`.
        const MAP_WRITE = 0x2;
        /// The source of a copy or a read.
        const COPY_SRC = 0x4;
        /// The destination of a write, a copy or a clear.
        const COPY_DST = 0x8;
        /// An index buffer.
        const INDEX = 0x10;
        /// A vertex buffer.
        const VERTEX = 0x20;
        /// A uniform buffer.
        const UNIFORM = 0x40;
        /// A storage buffer.
        const STORAGE = 0x80;
        /// Arguments of an indirect draw or dispatch.
        const INDIRECT = 0x100;
        /// The destination of query results.
        const QUERY_RESOLVE = 0x200;
    }
}

impl BufferUsages {
    #[inline]
    pub(crate) fn is_mappable(self) -> bool {
        self.intersects(Self::MAP_READ | Self::MAP_WRITE)
    }
}

impl fmt::Display for BufferUsages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bitflags::parser::to_writer(self, f)
    }
}

/// What a mapping is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MapMode {
    /// Reading. Needs [`BufferUsages::MAP_READ`].
    Read,
    /// Reading and writing. Needs [`BufferUsages::MAP_WRITE`].
    Write,
}

/// Whether the host or the queue has a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MapState {
    /// The queue may use the buffer, unless it is destroyed.
    Unmapped,
    /// A map is requested and has not completed.
    Pending,
    /// The host may take views.
    Mapped,
}

/// The kind of memory that a buffer or an arena is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Location {
    /// The GPU's own memory, which on an integrated GPU is any heap. A buffer that can be mapped goes to
    /// the host's instead.
    #[default]
    Device,
    /// As `Device`, and the host's memory once that is full.
    DeviceOrHost,
    /// The host's memory: coherent, and cached if possible.
    Host,
    /// Coherent memory of the GPU's that the host can write, through a BAR or because it is unified.
    /// Where there is none, or it is full, this is `Host`. Reading it on the host can be very slow.
    DeviceMapped,
}
