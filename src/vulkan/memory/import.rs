//! Ranges of the engine's own `VkBuffer`s, each adopted as a block.

use std::any::Any;
use std::sync::Arc;

use ash::vk;

use super::block::{USAGE, device_address};
use super::store::{Block, Source};
use super::{Region, Store};
use crate::error::{Outcome, Reason};
use crate::plan::Extent;

/// A value of the engine's that vkbuf drops after its last use of what that keeps alive.
pub(crate) type Owner = Arc<dyn Any + Send + Sync>;

/// [`ImportOptions`](crate::ImportOptions) describes each field.
#[derive(Clone)]
pub(crate) struct Import {
    pub(crate) handle: vk::Buffer,
    pub(crate) offset: u64,
    pub(crate) usage: vk::BufferUsageFlags,
    pub(crate) owner: Option<Owner>,
}

impl Import {
    /// Whether it has a usage that WebGPU has no name for.
    pub(crate) fn has_extra_usage(&self) -> bool {
        !(USAGE | vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS).contains(self.usage)
    }
}

impl Store {
    /// The caller must [`retire`](Self::retire) the region once. It fails with `ImportOverlaps` until
    /// an earlier import of any of the bytes has been freed.
    ///
    /// # Safety
    ///
    /// That of [`Device::import_buffer`](crate::Device::import_buffer), for `size` bytes.
    pub(crate) unsafe fn import(&self, import: &Import, size: u64) -> Outcome<Region> {
        let (&Import { handle, offset, usage, .. }, pin) = (import, self.gpu.pin()?);
        let has_address = usage.contains(vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS);
        // SAFETY: the buffer is bound, and has the usage.
        let base_address =
            has_address.then(|| unsafe { device_address(handle, pin.live()) }).flatten();

        let mut state = self.state.lock();
        let before = state.imports.range((handle, 0)..(handle, offset + size)).next_back();
        if let Some((&(_, start), &end)) = before.filter(|(_, end)| **end > offset && size > 0) {
            return Err(Reason::ImportOverlaps { start, end });
        }
        if size > 0 {
            state.imports.insert((handle, offset), offset + size);
        }
        let mut extent = Extent::of_block(state.blocks.vacant_key(), size);
        if !usage.contains(vk::BufferUsageFlags::STORAGE_BUFFER) {
            extent = extent.hidden_from_shaders();
        }
        let whole = Region { extent, handle, origin: offset, base_address, host: None, heap: None };
        state.blocks.insert(Block { whole, source: Source::Import(import.owner.clone()) });
        Ok(whole)
    }
}
