//! Sharing a buffer with an engine that submits for itself. vkbuf cannot see that work, so while a
//! guard lives it assumes that anything on the queue may be using the buffer, at the guard's stages.

use std::iter;
use std::ptr::NonNull;
use std::thread::panicking;

use ash::vk;

use super::Buffer;
use crate::engine::lanes::Access;
use crate::error::Outcome;
use crate::plan::{Neighbours, Serial, Stages};
use crate::validate::{self, Request};
use crate::vulkan::LastUse;

/// How the engine uses a shared buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EngineUse {
    pub(crate) stages: vk::PipelineStageFlags2,
    pub(crate) access: validate::Access,
    pub(crate) overwrites: bool,
}

/// One guard. Its holder has the buffer, and must [`end`](Self::end) it once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    engine: Neighbours,
    /// The last submit before it began.
    since: Serial,
}

impl Share {
    /// With no `declared` use, the engine may do anything.
    pub(crate) fn begin(buffer: &Buffer, declared: Option<EngineUse>) -> Outcome<Self> {
        let (core, region) = (&buffer.core, buffer.region.extent);
        let (mut lane, _) = buffer.lock_unless(iter::once(region), |_| true)?;
        let mut entry = lane.entry(buffer.slot);
        validate::available(entry.status())?;
        let mut engine = Neighbours::engine(Stages::ALL, true);
        if let Some(EngineUse { stages, access, overwrites }) = declared {
            let (argument, whole) = (buffer.argument(core), Request::new(0, None));
            let span = access.check(argument, buffer.has_extra_usage, whole, overwrites)?;
            engine = Neighbours::engine(Stages::covering(stages, access), access.writes());
            if overwrites && !entry.has_jobs() {
                entry.zero_for(Access::Overwrite, buffer.at(span), drop);
            }
        }
        if buffer.shape.usage().is_mappable() {
            engine |= Neighbours::READER;
        }
        entry.zero_for(Access::Read, region, drop);
        entry.begin_share(engine, region, core.queue.progress().reusable());
        Ok(Self { engine, since: core.queue.progress().submitted() })
    }

    /// The buffer's first byte, if its location promises a pointer and the device has not been lost.
    pub(crate) fn host_pointer(buffer: &Buffer) -> Option<NonNull<u8>> {
        let promised = buffer.has_host_pointer && buffer.core.gpu.lost().is_none();
        NonNull::new(
            buffer.region.host().filter(|_| promised)?.pointer_to(buffer.region.extent.start),
        )
    }

    /// Makes vkbuf's later use of the buffer wait for `point`. It gives that as a last use, if it can be one.
    ///
    /// # Safety
    ///
    /// That of [`SharedBuffer::release_after`](crate::SharedBuffer::release_after).
    pub(crate) unsafe fn claim(buffer: &Buffer, point: (vk::Semaphore, u64)) -> Option<LastUse> {
        // SAFETY: the caller's contract.
        let (until, queue) = (unsafe { buffer.core.last_use_at(point) }?, &buffer.core.queue);
        let claim = until.points.first().cloned().or_else(|| queue.point(until.serial));
        let mut lane = buffer.lock();
        claim.inspect(|claim| queue.claims().add([buffer.region.extent], claim));
        lane.entry(buffer.slot).note_use_elsewhere(&until);
        Some(until)
    }

    /// The engine's work is over at `until`, or else with the next submit.
    pub(crate) fn end(self, buffer: &Buffer, until: Option<&LastUse>) {
        buffer.change(|entry| entry.end_share(self.engine, until));
        let (core, is_excused) =
            (&buffer.core, until.is_some() || buffer.has_host_pointer || panicking());
        if !is_excused
            && core.queue.progress().submitted() == self.since
            && core.gpu.lost().is_none()
        {
            tracing::warn!(
                "a guard on {buffer:?} was dropped with no submit in its life; \
                 hold it until the engine's work on the buffer has been submitted"
            );
        }
    }
}
