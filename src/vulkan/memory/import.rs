//! Ranges of the engine's own `VkBuffer`s, each adopted as a block.

use std::any::Any;
use std::sync::Arc;

use ash::vk;

use super::buffer::{USAGE, device_address};
use super::region::Origin;
use super::store::{Block, Source};
use super::{Region, Store};
use crate::error::{Outcome, Reason};
use crate::plan::Extent;
use crate::vulkan::LastUse;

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
        if let Some((&(_, start), &(end, _))) = before.filter(|(_, it)| it.0 > offset && size > 0) {
            return Err(Reason::ImportOverlaps { start, end });
        }
        if size > 0 {
            state.imports.insert((handle, offset), (offset + size, None));
        }
        let mut extent = Extent::of_block(state.blocks.vacant_key(), size);
        if !usage.contains(vk::BufferUsageFlags::STORAGE_BUFFER) {
            extent = extent.hidden_from_shaders();
        }
        let (host, heap, origin) = (None, None, Origin::Block);
        let whole = Region { extent, handle, shift: offset, base_address, host, heap, origin };
        state.blocks.insert(Block { whole, source: Source::Import(import.owner.clone()) });
        state.has_imported = true;
        Ok(whole)
    }

    /// When the earlier imports of these bytes are free, unless one of them is still alive.
    pub(crate) fn end_of_imports(&self, import: &Import, size: u64) -> Option<LastUse> {
        let (&Import { handle, offset, .. }, state) = (import, self.state.lock());
        let earlier = state.imports.range((handle, 0)..(handle, offset + size)).rev();
        let mut overlapping = earlier.map(|(_, it)| it).take_while(|(end, _)| *end > offset);
        overlapping.try_fold(LastUse::default(), |mut all, (_, last_use)| {
            all.extend(last_use.as_ref()?);
            Some(all)
        })
    }

    /// Whether vkbuf has had memory whose contents outlive the device.
    pub(crate) fn has_imported(&self) -> bool {
        self.state.lock().has_imported
    }
}
