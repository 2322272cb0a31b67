//! Creating a buffer: validate, find memory, and give it a slot in a lane.

use std::sync::Arc;

use ash::vk;

use super::Buffer;
use super::buffer::BufferInner;
use crate::engine::Engine;
use crate::error::Outcome;
use crate::plan::{Home, Serial};
use crate::util::Counted;
use crate::validate::{self, BufferUsages, Shape};
use crate::vulkan::{Placement, Region};

impl Engine {
    #[inline]
    pub(crate) fn create_buffer(
        self: &Arc<Self>,
        label: &Option<Arc<str>>,
        (size, usage, mapped): (u64, BufferUsages, bool),
        (extra_usage, dedicated): (vk::BufferUsageFlags, bool),
    ) -> Outcome<Buffer> {
        self.gpu.check()?;
        let shape = validate::create_buffer(size, usage, mapped, self.max_buffer_size())?;
        let region = self.find_memory(shape, label.as_deref(), extra_usage, dedicated)?;

        let index = self.lanes.deal();
        let mut lane = (self.lanes.lock_live(index, &self.gpu))
            .inspect_err(|_| self.store.retire(region.extent, Serial::default()))?;
        let (slot, spare) = (lane.insert(shape, region.extent), lane.extra().spare_handles.pop());
        drop(lane);
        let buffer = BufferInner {
            engine: Arc::clone(self),
            lane: index,
            slot,
            shape,
            region,
            label: label.clone(),
            has_extra_usage: !extra_usage.is_empty(),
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
        extra_usage: vk::BufferUsageFlags,
        dedicated: bool,
    ) -> Outcome<Region> {
        self.flush_garbage()?;
        let home = if shape.usage().is_mappable() { Home::Host } else { Home::Device };
        // A dispatch binds a whole slab, which no other queue may be using then.
        let one_queue = self.gpu.raw.other_queue_families.is_empty();
        let placement = if self.settings.slabs && one_queue && !dedicated && extra_usage.is_empty()
        {
            if let Some(region) = self.store.take_slot(shape.size(), home) {
                return Ok(region);
            }
            Placement::Shared { label }
        } else {
            Placement::OwnBuffer { label, extra_usage }
        };
        self.allocate(|| self.store.allocate(shape.size(), home, placement))
    }
}
