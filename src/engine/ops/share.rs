//! Sharing a buffer with an engine that submits for itself. vkbuf cannot see that work, so while a
//! guard lives it assumes that anything on the queue may be using the buffer, at the guard's stages.

use std::ptr::NonNull;

use super::Buffer;
use crate::engine::Engine;
use crate::engine::buffers::Access;
use crate::error::Outcome;
use crate::plan::{Neighbours, Stages};
use crate::validate::{self, Request};
use crate::vulkan::{LastUse, Milestone, Point};

/// How the engine uses a shared buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EngineUse {
    /// As `VkPipelineStageFlags2`.
    pub(crate) stages: u64,
    pub(crate) access: validate::Access,
    pub(crate) overwrites: bool,
}

/// One guard.
#[derive(Debug)]
pub(crate) struct Share {
    buffer: Buffer,
    /// `None` once it has ended.
    engine: Option<Neighbours>,
}

impl Share {
    /// With no `declared` use, the engine may do anything.
    pub(crate) fn begin(buffer: &Buffer, declared: Option<EngineUse>) -> Outcome<Self> {
        let region = buffer.region.extent;
        let mut lane = buffer.lock_available(region)?;
        let mut entry = lane.entry(buffer.slot);
        let mut engine = Neighbours::engine(Stages::ALL, true);
        if let Some(EngineUse { stages, access, overwrites }) = declared {
            let (argument, whole) = (buffer.argument(&buffer.engine), Request::new(0, None));
            let span = access.check(argument, buffer.traits.has_extra_usage, whole, overwrites)?;
            engine = Neighbours::engine(Stages::covering(stages, access), access.writes());
            if overwrites {
                entry.zero_for(Access::Overwrite, buffer.at(span), drop);
            }
        }
        entry.zero_for(Access::Read, region, drop);
        let is_upload = |milestone: &Milestone| {
            buffer.engine.transfer.iter().any(|queue| queue.serial_at(milestone.point()).is_some())
                && !milestone.has_passed()
        };
        if !entry.is_shared() && entry.busy_until().milestones.iter().any(is_upload) {
            entry.hand_over(region);
        }
        entry.begin_share(engine, buffer.engine.queue.progress().reusable());
        Ok(Self { buffer: buffer.clone(), engine: Some(engine) })
    }

    /// The buffer's first byte, if its location promises a pointer and the device has not been lost.
    pub(crate) fn host_pointer(&self) -> Option<NonNull<u8>> {
        let Self { buffer, .. } = self;
        let promised = buffer.traits.has_host_pointer && buffer.engine.gpu.lost().is_none();
        NonNull::new(
            buffer.region.host().filter(|_| promised)?.pointer_to(buffer.region.extent.start),
        )
    }

    /// # Safety
    ///
    /// That of [`SharedBuffer::release_after`](crate::SharedBuffer::release_after).
    pub(crate) unsafe fn end_after(mut self, point: Point) {
        let (buffer, region) = (&self.buffer, self.buffer.region.extent);
        // SAFETY: the caller's contract.
        let Some(last_use) = (unsafe { buffer.engine.last_use_at(point) }) else { return };
        let Some(engine) = self.engine.take() else { return };
        let claim = last_use.milestones.first().cloned();
        let claim = claim.or_else(|| buffer.engine.queue.milestone(last_use.serial));
        buffer.change(|entry| {
            claim.inspect(|claim| buffer.engine.queue.claims().add([region], claim));
            entry.end_share(engine, Some(&last_use))
        });
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Some(engine) = self.engine {
            self.buffer.change(|entry| entry.end_share(engine, None));
        }
    }
}

impl Engine {
    /// The end of the engine's work, from a value of any timeline. It gives `None` for a value of
    /// vkbuf's own that has not been submitted, which nothing may wait for, and on a lost device.
    ///
    /// # Safety
    ///
    /// The semaphore is a timeline semaphore of this device. It lives until it has reached the value
    /// and a later submit has begun, or until the device is destroyed.
    pub(super) unsafe fn last_use_at(&self, point: Point) -> Option<LastUse> {
        let progress = self.queue.progress();
        self.gpu.check().ok()?;
        if let Some(serial) = self.queue.serial_at(point) {
            return (serial <= progress.submitted()).then(|| LastUse::at(serial));
        }
        if let Some(transfer) = &self.transfer
            && let Some(serial) = transfer.serial_at(point)
        {
            return (serial <= transfer.progress().submitted())
                .then(|| LastUse::after(transfer.milestone(serial)));
        }
        let named_at = self.settings.deterministic.then(|| progress.submitted());
        // SAFETY: every submit begins by refreshing the milestones.
        let milestone = unsafe { self.gpu.milestones.engines(point, named_at) };
        Some(LastUse::after([milestone]))
    }
}
