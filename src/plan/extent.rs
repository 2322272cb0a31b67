//! The address space. A block is one `VkBuffer` that vkbuf's own commands name: the one that spans a
//! chunk, or an import. An address is the block's number in its high bits
//! and an offset in the low ones. Sorting by address therefore groups by block, and no range that
//! is merged from neighbours can cross from one block to the next.

use crate::validate::Span;

const OFFSET_BITS: u32 = 40;

/// Half of a block's addresses, so that the end of one never meets the start of the next.
pub(crate) const MAX_BLOCK_SIZE: u64 = 1 << (OFFSET_BITS - 1);

/// Buffers and staging ranges start at multiples of this and are padded to one. It is the most
/// that Vulkan may ask for a descriptor's offset or a non-coherent atom.
pub(crate) const ALIGNMENT: u64 = 256;

/// A dispatch binds part of one aligned window of this many bytes on each side. It is the least
/// `maxStorageBufferRange` that Vulkan allows.
pub(super) const WINDOW: u64 = 1 << 27;

#[inline]
pub(super) fn window_of(address: u64) -> u64 {
    address / WINDOW
}

/// Set in every address of a block that cannot be bound as a storage buffer.
const NO_SHADER: u64 = 1 << 63;

#[inline]
pub(super) fn shaders_can_bind(address: u64) -> bool {
    address & NO_SHADER == 0
}

#[inline]
pub(crate) fn block_of(address: u64) -> usize {
    ((address & !NO_SHADER) >> OFFSET_BITS) as usize
}

#[inline]
pub(crate) fn offset_of(address: u64) -> u64 {
    address & ((1 << OFFSET_BITS) - 1)
}

/// A half-open range of addresses within one block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) start: u64,
    pub(crate) end: u64,
}

impl Extent {
    #[inline]
    pub(crate) fn new(start: u64, len: u64) -> Self {
        Self { start, end: start + len }
    }

    pub(crate) fn of_block(block: usize, len: u64) -> Self {
        Self::new((block as u64) << OFFSET_BITS, len)
    }

    /// Marks a whole block, before any of its addresses is used.
    pub(crate) fn hidden_from_shaders(self) -> Self {
        Self { start: self.start | NO_SHADER, end: self.end | NO_SHADER }
    }

    /// The addresses of a checked span of the buffer that lies at `self`.
    #[inline]
    pub(crate) fn at(self, span: Span) -> Self {
        Self::new(self.start + span.start(), span.len())
    }

    #[inline]
    pub(crate) fn len(self) -> u64 {
        self.end - self.start
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.start == self.end
    }

    #[inline]
    pub(crate) fn is_word_aligned(self) -> bool {
        (self.start | self.end).is_multiple_of(4)
    }

    #[inline]
    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    #[inline]
    pub(crate) fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub(crate) fn range(self) -> std::ops::Range<u64> {
        self.start..self.end
    }

    /// The shortest extent that holds both.
    #[inline]
    pub(crate) fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// Whether it lies in one window. It is not empty.
    #[inline]
    pub(super) fn is_in_one_window(self) -> bool {
        window_of(self.start) == window_of(self.end - 1)
    }

    /// The first `size` bytes in it whose offset in the block is a multiple of `alignment`.
    #[inline(always)]
    pub(crate) fn fit(self, size: u64, alignment: u64) -> Option<Self> {
        let offset = offset_of(self.start);
        let skipped = match alignment.is_power_of_two() {
            true => offset.wrapping_neg() & (alignment - 1),
            false => offset.checked_next_multiple_of(alignment)? - offset,
        };
        (skipped.checked_add(size)? <= self.len()).then(|| Self::new(self.start + skipped, size))
    }

    /// Removes the first `len` bytes at most, and returns them.
    #[inline]
    pub(crate) fn take(&mut self, len: u64) -> Self {
        let taken = Self::new(self.start, len.min(self.len()));
        self.start = taken.end;
        taken
    }
}

/// Bytes to move from one address to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Transfer {
    pub(crate) source: u64,
    pub(crate) destination: Extent,
}

impl Transfer {
    #[inline]
    pub(crate) fn source_extent(self) -> Extent {
        Extent::new(self.source, self.destination.len())
    }

    /// The part of it that fills `destination`, which lies inside its own.
    #[inline]
    pub(super) fn part(self, destination: Extent) -> Self {
        Self { source: self.source + (destination.start - self.destination.start), destination }
    }

    /// Grows by `next` if that continues both the source and the destination.
    #[inline]
    pub(crate) fn absorb(&mut self, next: Self) -> bool {
        let continues = self.destination.end == next.destination.start
            && self.source + self.destination.len() == next.source;
        if continues {
            self.destination.end = next.destination.end;
        }
        continues
    }

    /// Appends to `list`, as part of its last run if possible.
    #[inline(always)]
    pub(crate) fn append_to(self, list: &mut Vec<Self>) {
        if !list.last_mut().is_some_and(|last| last.absorb(self)) {
            list.push(self);
        }
    }
}
