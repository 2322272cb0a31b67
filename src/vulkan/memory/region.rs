//! What is asked of the store, and what it gives.

use std::num::NonZeroU64;
use std::sync::Arc;

use ash::vk;

use super::HostBlock;
use crate::plan::{ALIGNMENT, Cut, Extent, Home, Role, offset_of};

/// Memory for one buffer or lease, padded to [`ALIGNMENT`] unless it is imported or in a pool. It is plain data, and its
/// holder retires it once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub(crate) extent: Extent,
    /// The `VkBuffer` that the engine sees it in. vkbuf's own commands use that of its block.
    pub(crate) handle: vk::Buffer,
    /// What turns an offset in the block into one in `handle`, by wrapping addition.
    pub(super) shift: u64,
    /// The device address of the first byte of `handle`.
    pub(super) base_address: Option<NonZeroU64>,
    /// `None` also for host-visible memory that the host never touches.
    pub(super) host: Option<HostBlock>,
    /// `None` for an import.
    pub(crate) heap: Option<u8>,
    pub(crate) origin: Origin,
}

/// Where a region goes back to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Origin {
    /// It is all of its block.
    Block,
    Chunk(Cut),
    /// A pool's number, and the cut's in that.
    Pool(u32, u32),
}

impl Origin {
    /// Another cut of the same cutter.
    pub(super) fn with(mut self, other: u32) -> Self {
        if let Self::Chunk(Cut { node, .. }) | Self::Pool(_, node) = &mut self {
            *node = other;
        }
        self
    }
}

impl Region {
    /// Whether the two lie in one heap, and the host reaches both in the same way.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let kind = |it: &Self| (it.heap, it.host.map(|host| (host.cached, host.coherent)));
        kind(self) == kind(other)
    }

    #[inline]
    pub(crate) fn host(&self) -> Option<&HostBlock> {
        self.host.as_ref()
    }

    pub(crate) fn is_imported(&self) -> bool {
        self.heap.is_none()
    }

    /// Another extent of the same block.
    #[inline]
    pub(crate) fn at(&self, extent: Extent) -> Self {
        Self { extent, ..*self }
    }

    /// Where an address of the same block is in `handle`.
    #[inline]
    pub(crate) fn offset_of(&self, address: u64) -> u64 {
        offset_of(address).wrapping_add(self.shift)
    }

    #[inline]
    pub(crate) fn offset(&self) -> u64 {
        self.offset_of(self.extent.start)
    }

    #[inline]
    pub(crate) fn device_address(&self) -> Option<vk::DeviceAddress> {
        self.base_address.map(|base| base.get() + self.offset())
    }
}

/// What a region is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Buffer,
    /// The bytes of queue writes, which count towards the staging budget.
    Staging,
    /// The bytes of other writes: those of views, writers, encoders, uploaders and mappings at creation.
    Writes,
    /// The entries of dispatches.
    Table,
    Arena,
    /// A block of a pool.
    Pool,
    /// The target of a read.
    Read,
}

impl Purpose {
    /// Whether the program decides how long it is in use.
    pub(super) fn is_held(self) -> bool {
        matches!(self, Self::Writes | Self::Arena | Self::Read)
    }
}

/// A request for a region.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wish<'a> {
    pub(crate) size: u64,
    pub(crate) home: Home,
    pub(crate) purpose: Purpose,
    pub(crate) label: Option<&'a Arc<str>>,
    /// It gets a `VkBuffer` of its own, with this usage beyond the usual.
    pub(crate) own_buffer: Option<vk::BufferUsageFlags>,
    /// A bit for each further queue family that uses it.
    pub(crate) families: u64,
}

impl Wish<'_> {
    /// For cached host memory of vkbuf's own.
    #[inline]
    pub(crate) fn new(purpose: Purpose, size: u64) -> Self {
        Self { size, home: Home::Mappable, purpose, label: None, own_buffer: None, families: 0 }
    }

    #[inline]
    pub(super) fn role(&self) -> Role {
        match self.purpose {
            Purpose::Buffer | Purpose::Pool
                if self.home != Home::Mappable && !self.home.is_coherent() =>
            {
                Role::Device
            }
            Purpose::Buffer | Purpose::Pool | Purpose::Read => Role::Host,
            Purpose::Staging | Purpose::Writes | Purpose::Table | Purpose::Arena => Role::Source,
        }
    }
}

/// What the store knows of one cut.
#[derive(Clone)]
pub(super) struct Holding {
    pub(super) purpose: Purpose,
    pub(super) label: Option<Arc<str>>,
    /// As they were asked for.
    pub(super) size: u64,
    pub(super) alignment: u64,
    /// The `VkBuffer` that shows it alone, or null, and its usage beyond the usual.
    pub(super) own_buffer: vk::Buffer,
    pub(super) extra_usage: vk::BufferUsageFlags,
}

impl Holding {
    #[inline]
    pub(super) fn of(wish: &Wish<'_>, alignment: u64) -> Self {
        let &Wish { purpose, size, .. } = wish;
        let (label, extra_usage) = (wish.label.cloned(), wish.own_buffer.unwrap_or_default());
        Self { purpose, label, size, alignment, own_buffer: vk::Buffer::null(), extra_usage }
    }
}

/// Vulkan has no empty buffers, so even those get a unit.
#[inline]
pub(super) fn padded(size: u64) -> u64 {
    size.max(1).next_multiple_of(ALIGNMENT)
}
