//! Creating a buffer: validate, find or adopt memory, and give it a slot in a lane.

use std::sync::Arc;

use ash::vk;

use super::{Buffer, BufferInner};
use crate::engine::backlog::Need;
use crate::engine::{Core, May};
use crate::error::{Outcome, Reason};
use crate::flags::Location;
use crate::plan::{Extent, Home, MAX_IN_SLAB, Neighbours};
use crate::util::{Counted, Spare};
use crate::validate::{self, BufferUsages, Shape};
use crate::vulkan::{HostBytes, Import, LastUse, Purpose, Region, Wish};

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

impl BufferSettings {
    #[inline]
    pub(super) fn check(&self, core: &Core) -> Outcome {
        self.highest_family
            .map_or(Ok(()), |family| validate::queue_family(family, core.gpu.family_count))
    }
}

impl Description {
    #[inline]
    pub(crate) fn create(&self, core: &Arc<Core>, settings: BufferSettings) -> Outcome<Buffer> {
        let BufferSettings { location, extra_usage, dedicated, other_families: families, .. } =
            settings;
        let (shape, backlog) = (self.check(core)?, core.backlog(May::Submit));
        settings.check(core)?;
        let (size, located) = (shape.size(), Home::At(location));
        let is_mappable = shape.usage().is_mappable() && !located.is_coherent();
        let home = if is_mappable { Home::Mappable } else { located };
        let in_slab =
            core.settings.slabs && size <= MAX_IN_SLAB && !dedicated && extra_usage.is_empty();
        let (label, own_buffer) = (self.label.as_ref(), (!in_slab).then_some(extra_usage));
        let wish = Wish { size, home, purpose: Purpose::Buffer, label, own_buffer, families };

        backlog.admit(size)?;
        let region = match in_slab.then(|| core.store.take(&wish)).flatten() {
            Some(region) => region,
            None => backlog.allocate(size, || core.store.allocate(&wish))?,
        };
        let buffer =
            self.add(core, (shape, region), !extra_usage.is_empty(), home.is_coherent())?;
        if self.mapped {
            buffer.map_at_creation()?;
        }
        Ok(buffer)
    }

    /// # Safety
    ///
    /// That of [`Device::import_buffer`](crate::Device::import_buffer).
    pub(crate) unsafe fn import(&self, core: &Arc<Core>, import: &Import) -> Outcome<Buffer> {
        let (shape, backlog) = (self.check(core)?, core.backlog(May::Submit));
        let is_null = import.handle == vk::Buffer::null();
        validate::import(shape, self.mapped, is_null, import.offset, import.usage)?;
        let earlier = core.store.end_of_imports(import, shape.size());
        if let Some(earlier) = earlier {
            // Imports of the same bytes that have been dropped may still be waiting for the GPU.
            if earlier != LastUse::default() {
                backlog.make_way(Need::Until(&earlier))?;
            }
            backlog.admit(shape.size())?;
        }
        // SAFETY: the caller's contract.
        let region = unsafe { core.store.import(import, shape.size()) }?;
        self.add(core, (shape, region), import.has_extra_usage(), false)
    }

    #[inline]
    pub(super) fn check(&self, core: &Core) -> Outcome<Shape> {
        core.gpu.check()?;
        validate::create_buffer(self.size, self.usage, self.mapped, core.max_buffer_size())
    }

    /// Makes a buffer of a new region, which goes back if that fails.
    #[inline(always)]
    pub(super) fn add(
        &self,
        core: &Arc<Core>,
        (shape, region): (Shape, Region),
        has_extra_usage: bool,
        has_host_pointer: bool,
    ) -> Outcome<Buffer> {
        // The host may next touch this memory as another buffer's, or through the engine's own mapping.
        let host = match region.host() {
            Some(block)
                if block.cached && core.settings.direct_writes || shape.usage().is_mappable() =>
            {
                Neighbours::HOST | Neighbours::READER
            }
            None if !region.is_imported() => Neighbours::default(),
            _ => Neighbours::HOST,
        };
        let is_written = region.is_imported() || has_host_pointer;
        let unzeroed = if is_written { Extent::default() } else { region.extent };
        let index = core.lanes.deal();
        let mut lane = (core.lanes.lock_live(index, &core.gpu))
            .inspect_err(|_: &Reason| _ = core.store.retire(&region, &LastUse::default()))?;
        let (spare, slot) =
            lane.extra().handles.pop().unwrap_or_else(|| (Spare::default(), lane.add_slot()));
        lane.entry(slot).begin(shape.size(), host, unzeroed);
        drop(lane);
        let (core, label) = (Arc::clone(core), self.label.clone());
        let buffer = Counted::new(
            spare,
            BufferInner {
                core,
                lane: index,
                slot,
                shape,
                region,
                label,
                has_extra_usage,
                has_host_pointer,
                last_list_bytes: 0.into(),
            },
        );
        if has_host_pointer {
            zero_now(&buffer)?;
        }
        Ok(buffer)
    }
}

/// Zeroes a new buffer in coherent memory, where a later zeroing could erase what the engine writes.
fn zero_now(BufferInner { core, region, .. }: &BufferInner) -> Outcome {
    let (pin, block) = (core.gpu.pin()?, region.host().expect("the location is host-visible"));
    // SAFETY: the memory is new, and no other thread has the buffer yet.
    unsafe { HostBytes::new(block, region.extent, pin.live()) }.zero();
    core.stats.lock().bytes_zeroed += region.extent.len();
    Ok(())
}
