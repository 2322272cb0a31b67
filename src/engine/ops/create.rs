//! Creating a buffer: validate, find or adopt memory, and give it a slot in a lane.

use std::sync::Arc;

use ash::vk;

use super::Buffer;
use super::buffer::BufferInner;
use crate::engine::Engine;
use crate::error::{Outcome, Reason};
use crate::flags::Location;
use crate::plan::{Extent, Home, Neighbours};
use crate::util::Counted;
use crate::validate::{self, BufferUsages, Shape};
use crate::vulkan::{HostBytes, Import, LastUse, Placement, Region};

/// A [`BufferDescriptor`](crate::BufferDescriptor), with its label in the form that errors take.
pub(crate) struct Description {
    pub(crate) label: Option<Arc<str>>,
    pub(crate) size: u64,
    pub(crate) usage: BufferUsages,
    pub(crate) mapped: bool,
}

/// [`BufferOptions`](crate::BufferOptions) describes each field.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BufferSettings {
    pub(crate) location: Location,
    pub(crate) extra_usage: vk::BufferUsageFlags,
    pub(crate) dedicated: bool,
    /// A bit for each of the first 64 families that is named, and the highest that is.
    pub(crate) other_families: u64,
    pub(crate) highest_family: Option<u32>,
}

/// What a new buffer's memory is like.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    pub(super) has_extra_usage: bool,
    /// Its location promises the engine a pointer.
    pub(super) has_host_pointer: bool,
}

impl Engine {
    #[inline]
    pub(crate) fn create_buffer(
        self: &Arc<Self>,
        wanted: &Description,
        settings: BufferSettings,
    ) -> Outcome<Buffer> {
        let shape = self.check_description(wanted)?;
        let located = Home::At(settings.location);
        let mappable = shape.usage().is_mappable();
        let home = if mappable && !located.is_coherent() { Home::Mappable } else { located };
        let region = self.find_memory(shape, home, wanted.label.as_deref(), settings)?;
        let traits = Traits {
            has_extra_usage: !settings.extra_usage.is_empty(),
            has_host_pointer: home.is_coherent(),
        };
        let buffer = self.add_buffer(wanted, shape, region, traits)?;
        if traits.has_host_pointer {
            buffer.zero_now()?;
        }
        if wanted.mapped {
            buffer.map_at_creation()?;
        }
        Ok(buffer)
    }

    /// # Safety
    ///
    /// That of [`Device::import_buffer`](crate::Device::import_buffer).
    pub(crate) unsafe fn import_buffer(
        self: &Arc<Self>,
        wanted: &Description,
        import: &Import,
    ) -> Outcome<Buffer> {
        let shape = self.check_description(wanted)?;
        let is_null = import.handle == vk::Buffer::null();
        validate::import(shape, wanted.mapped, is_null, import.offset, import.usage.as_raw())?;
        // SAFETY: the caller's contract.
        let adopt = || unsafe { self.store.import(import, shape.size()) };
        let region = match adopt() {
            // The earlier import may have been dropped, and be waiting for the GPU.
            Err(Reason::ImportOverlaps { .. }) => self.wait_for_frees().and_then(|()| adopt()),
            first => first,
        }?;
        let traits = Traits { has_extra_usage: import.has_extra_usage(), ..Traits::default() };
        self.add_buffer(wanted, shape, region, traits)
    }

    /// Allocates ahead, for buffers at `location`.
    pub(crate) fn reserve(&self, location: Location, bytes: u64) -> Outcome {
        self.gpu.check()?;
        self.allocate(|| self.store.reserve(Home::At(location), bytes))
    }

    #[inline]
    fn check_description(&self, wanted: &Description) -> Outcome<Shape> {
        self.gpu.check()?;
        validate::create_buffer(wanted.size, wanted.usage, wanted.mapped, self.max_buffer_size())
    }

    #[inline]
    fn find_memory(
        &self,
        shape: Shape,
        home: Home,
        label: Option<&str>,
        settings: BufferSettings,
    ) -> Outcome<Region> {
        let BufferSettings { extra_usage, dedicated, other_families: families, .. } = settings;
        if let Some(family) = settings.highest_family {
            validate::queue_family(family, self.gpu.family_count)?;
        }
        self.flush_garbage()?;
        // A dispatch binds a whole slab, which no queue of the engine's may be using then.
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

    #[inline(always)]
    fn add_buffer(
        self: &Arc<Self>,
        wanted: &Description,
        shape: Shape,
        region: Region,
        traits: Traits,
    ) -> Outcome<Buffer> {
        // The host may next touch this memory as another buffer's, or through the engine's own mapping.
        let host_may_touch = region.host().is_some() || region.is_imported();
        let neighbours = if host_may_touch { Neighbours::HOST } else { Neighbours::default() };
        let is_written = region.is_imported() || traits.has_host_pointer;
        let unzeroed = if is_written { Extent::default() } else { region.extent };

        let index = self.lanes.deal();
        let mut lane = (self.lanes.lock_live(index, &self.gpu))
            .inspect_err(|_| _ = self.store.retire(region.extent, LastUse::default()))?;
        let slot = lane.insert(shape.size(), neighbours, unzeroed);
        let spare = lane.extra().spare_handles.pop();
        drop(lane);
        let (engine, label) = (Arc::clone(self), wanted.label.clone());
        Ok(Counted::new(
            spare,
            BufferInner {
                engine,
                lane: index,
                slot,
                shape,
                region,
                label,
                traits,
                last_writer_bytes: 0.into(),
            },
        ))
    }
}

impl BufferInner {
    /// Zeroes a new buffer in coherent memory, where a later zeroing could erase what the engine writes.
    fn zero_now(&self) -> Outcome {
        let (pin, region) = (self.engine.gpu.pin()?, &self.region);
        let block = region.host().expect("the location is host-visible");
        // SAFETY: the memory is new, and no other thread has the buffer yet.
        unsafe { HostBytes::new(block, region.extent, pin.live()) }.zero();
        self.engine.stats.lock().bytes_zeroed += region.extent.len();
        Ok(())
    }
}
