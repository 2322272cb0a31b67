//! Creating a buffer: validate, find memory, and give it a slot in a lane.

use std::sync::Arc;

use ash::vk;

use super::Buffer;
use super::buffer::BufferInner;
use crate::engine::Engine;
use crate::error::Outcome;
use crate::flags::Location;
use crate::plan::Home;
use crate::util::Counted;
use crate::validate::{self, BufferUsages, Shape};
use crate::vulkan::{LastUse, Placement, Region};

/// [`BufferOptions`](crate::BufferOptions) describes each field.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BufferSettings {
    pub(crate) extra_usage: vk::BufferUsageFlags,
    pub(crate) dedicated: bool,
    /// A bit for each of the first 64 families that is named, and the highest that is.
    pub(crate) other_families: u64,
    pub(crate) highest_family: Option<u32>,
}

impl Engine {
    #[inline]
    pub(crate) fn create_buffer(
        self: &Arc<Self>,
        label: &Option<Arc<str>>,
        (size, usage, mapped): (u64, BufferUsages, bool),
        settings: BufferSettings,
    ) -> Outcome<Buffer> {
        self.gpu.check()?;
        let shape = validate::create_buffer(size, usage, mapped, self.max_buffer_size())?;
        let region = self.find_memory(shape, label.as_deref(), settings)?;

        let index = self.lanes.deal();
        let mut lane = (self.lanes.lock_live(index, &self.gpu))
            .inspect_err(|_| self.store.retire(region.extent, LastUse::default()))?;
        let (slot, spare) = (lane.insert(shape, region.extent), lane.extra().spare_handles.pop());
        drop(lane);
        let buffer = BufferInner {
            engine: Arc::clone(self),
            lane: index,
            slot,
            shape,
            region,
            label: label.clone(),
            has_extra_usage: !settings.extra_usage.is_empty(),
        };
        let buffer = Counted::new(spare, buffer);
        if mapped {
            buffer.map_at_creation()?;
        }
        Ok(buffer)
    }

    #[inline]
    fn find_memory(
        &self,
        shape: Shape,
        label: Option<&str>,
        settings: BufferSettings,
    ) -> Outcome<Region> {
        let BufferSettings { extra_usage, dedicated, other_families: families, .. } = settings;
        if let Some(family) = settings.highest_family {
            validate::queue_family(family, self.gpu.family_count)?;
        }
        self.flush_garbage()?;
        let home =
            if shape.usage().is_mappable() { Home::Mappable } else { Home::At(Location::Device) };
        // A dispatch binds a whole slab, which no other queue may be using then.
        let one_queue = self.gpu.raw.other_queue_families.is_empty() && families == 0;
        let placement = if self.settings.slabs && one_queue && !dedicated && extra_usage.is_empty()
        {
            if let Some(region) = self.store.take_slot(shape.size(), home) {
                return Ok(region);
            }
            Placement::Shared { label }
        } else {
            Placement::OwnBuffer { label, extra_usage, families }
        };
        self.allocate(|| self.store.allocate(shape.size(), home, placement))
    }
}
