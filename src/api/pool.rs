//! Buffers that share a few large `VkBuffer`s.

use std::sync::Arc;

use ash::vk;

use super::{Buffer, BufferOptions};
use crate::engine::{self, PoolSettings};
use crate::error::Result;
use crate::flags::{BufferUsages, Location};

/// How to set a [`Pool`] up.
#[derive(Clone, Debug)]
#[must_use]
pub struct PoolOptions(pub(super) PoolSettings);

impl PoolOptions {
    /// The defaults. Every buffer of the pool has `usage`, which cannot be a map usage.
    pub fn new(usage: BufferUsages) -> Self {
        Self(PoolSettings {
            label: None,
            usage,
            buffers: Default::default(),
            block_size: None,
            budget: u64::MAX,
        })
    }

    /// Names the pool in errors, debuggers and the memory map.
    pub fn label(self, label: &str) -> Self {
        Self(PoolSettings { label: Some(label.into()), ..self.0 })
    }

    /// The kind of memory, as for [`Device::create_buffer_in`](crate::Device::create_buffer_in).
    pub fn location(self, location: Location) -> Self {
        self.with(|buffers| buffers.location(location))
    }

    /// The size of each `VkBuffer`: by default 64 MiB, or an eighth of the device's memory budget if that is less. A
    /// longer buffer gets a block of its own size.
    pub fn block_size(self, bytes: u64) -> Self {
        Self(PoolSettings { block_size: Some(bytes), ..self.0 })
    }

    /// Caps the blocks' total size: no cap by default, and at least 256 bytes. If it equals the block size, every
    /// buffer is in the pool's one [`handle`](Pool::handle).
    pub fn budget(self, bytes: u64) -> Self {
        Self(PoolSettings { budget: bytes, ..self.0 })
    }

    /// As [`BufferOptions::other_queue_families`], for every buffer of the pool.
    pub fn other_queue_families(self, families: &[u32]) -> Self {
        self.with(|buffers| buffers.other_queue_families(families))
    }

    /// Vulkan usage that WebGPU has no name for, such as texel buffers or acceleration structures.
    ///
    /// # Safety
    ///
    /// The usage is valid for a `VkBuffer` on the device that the pool is created on.
    pub unsafe fn extra_usage(self, extra_usage: vk::BufferUsageFlags) -> Self {
        self.with(|buffers| buffers.extra_usage(extra_usage))
    }

    fn with(self, change: impl FnOnce(BufferOptions) -> BufferOptions) -> Self {
        Self(PoolSettings { buffers: change(BufferOptions(self.0.buffers)).0, ..self.0 })
    }
}

/// A few large `VkBuffer`s, called blocks, that ordinary [`Buffer`]s are cut from. It serves meshes that are drawn
/// from one binding, and scratch buffers that should not lie among lasting ones. Clones are the same pool.
///
/// Its buffers may outlive it. A block other than the first goes back when it has been empty for a few hundred
/// submits, or at [`Device::trim`](crate::Device::trim).
///
/// ```
/// # use vkbuf::*;
/// # let device = Device::new(DeviceOptions::default())?;
/// let options = PoolOptions::new(BufferUsages::VERTEX | BufferUsages::COPY_DST).label("meshes");
/// let pool = device.create_pool(options.block_size(1 << 20))?;
/// let [tree, rock] = [500, 24].map(|vertices| pool.create_buffer(Some("mesh"), vertices * 36, 36));
/// let (_tree, rock) = (tree?, rock?);
/// // The rock is drawn from the pool's one binding, and this is its first vertex.
/// assert_eq!((rock.raw().handle, rock.raw().offset / 36), (pool.handle(), 500));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Pool(pub(super) Arc<engine::Pool>);

impl Pool {
    /// Creates a buffer of zeros, whose offset in its block is a multiple of `align` and of 4. While a block has room
    /// it takes constant time and makes no Vulkan call. Otherwise it adds a block, or at the budget submits and waits
    /// for the buffers that have been dropped.
    ///
    /// # Errors
    ///
    /// - `Validation`: `align` is 0; it or the size is past the largest buffer; the size is past the budget.
    /// - `OutOfMemory`, also when the pool is at its budget and has no hole that is long enough.
    ///   [`Queue::defragment`](crate::Queue::defragment) joins its holes.
    pub fn create_buffer(&self, label: Option<&str>, size: u64, align: u64) -> Result<Buffer> {
        self.0.create(label.map(Arc::from), size, align).map(Buffer).map_err(|reason| {
            let label = label.map(Arc::from).or_else(|| self.0.label().cloned());
            self.0.core().fail("create_buffer", label.as_ref(), reason)
        })
    }

    /// The `VkBuffer` of the first block, which is valid while the pool or any buffer in that block lives.
    pub fn handle(&self) -> vk::Buffer {
        self.0.first_handle()
    }
}
