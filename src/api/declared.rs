//! The caller's own Vulkan commands among an encoder's, with the ranges that they use declared.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use ash::vk::{self, Handle};

use super::core::Core;
use super::encoder::{Fault, blame};
use super::recording::Recording;
use super::{Buffer, CommandEncoder};
use crate::error::{Outcome, Reason, Result};
use crate::plan::{Command, Extent, RawCommands, Stages};
use crate::validate::{Access, Request};
use crate::vulkan::Garbage;

/// One range that the commands of a [`CommandEncoder::record_raw`] touch, and how.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BufferUse<'a> {
    buffer: &'a Buffer,
    range: Request,
    stages: vk::PipelineStageFlags2,
    access: Access,
    overwrites: bool,
}

impl<'a> BufferUse<'a> {
    /// A use of the whole buffer. The device needs no `synchronization2` for these flags.
    pub fn new(
        buffer: &'a Buffer,
        stages: vk::PipelineStageFlags2,
        access: vk::AccessFlags2,
    ) -> Self {
        let access = Access::from_bits_retain(access.as_raw());
        Self { buffer, range: Request::new(0, None), stages, access, overwrites: false }
    }

    /// Narrows the use to `range`, at any alignment.
    pub fn range(self, range: impl RangeBounds<u64>) -> Self {
        Self { range: Request::from_bounds(range), ..self }
    }

    /// Promises that the commands write every byte of the range before reading any, so that it
    /// need not be zeroed first.
    pub fn overwrites(self) -> Self {
        Self { overwrites: true, ..self }
    }

    fn check(&self, recording: &Recording) -> Outcome<Extent> {
        let buffer = &*self.buffer.0;
        let argument = buffer.argument(&recording.core);
        let span =
            self.access.check(argument, buffer.has_extra_usage, self.range, self.overwrites)?;
        Ok(buffer.at(span))
    }

    fn stages(&self) -> Stages {
        let on_the_queue =
            !self.stages.is_empty() && !self.stages.contains(vk::PipelineStageFlags2::HOST);
        if on_the_queue { Stages(self.stages.as_raw()) } else { Stages::ALL }
    }
}

/// What the closure of [`CommandEncoder::record_raw`] records with.
pub struct RawRecorder<'a> {
    device: &'a ash::Device,
    command_buffer: vk::CommandBuffer,
}

impl RawRecorder<'_> {
    /// The device's functions.
    pub fn ash_device(&self) -> &ash::Device {
        self.device
    }

    /// A primary command buffer that has begun, with no state bound. vkbuf ends it.
    pub fn command_buffer(&self) -> vk::CommandBuffer {
        self.command_buffer
    }
}

impl fmt::Debug for RawRecorder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RawRecorder").field(&self.command_buffer).finish()
    }
}

impl CommandEncoder {
    /// Runs `record` at once, on a command buffer of its own that will run at this point among the
    /// encoder's commands. vkbuf zeroes the declared ranges if they need it, puts barriers round them
    /// where they conflict, and makes maps and frees wait for the submit.
    ///
    /// # Errors
    ///
    /// The closure does not run, unless it is ending the command buffer that fails.
    /// - `Validation`: a buffer lacks the usage for an access, is destroyed or is another device's; a
    ///   range does not fit; an access is empty, or overwrites without writing.
    /// - `OutOfMemory`.
    ///
    /// # Safety
    ///
    /// - The commands are valid for vkbuf's queue, and so are the declared stages.
    /// - They touch no vkbuf memory but the declared ranges, at the declared stages and accesses.
    ///   Hazards among themselves, and on other resources, are the caller's.
    /// - The closure does not end, reset or keep the command buffer, and closes what it opens.
    /// - Whatever else they use lives until the submit has finished.
    pub unsafe fn record_raw<R>(
        &mut self,
        uses: &[BufferUse<'_>],
        record: impl FnOnce(&RawRecorder<'_>) -> R,
    ) -> Result<R> {
        self.record("record_raw", |Self { recording, .. }| {
            let extents = uses.iter().map(|used| used.check(recording).map_err(blame(used.buffer)));
            let extents = extents.collect::<Result<Vec<_>, _>>()?;
            let core = &*recording.core;
            let no_buffer = |reason| (reason, None);

            let guard = Underway::begin(core, uses)?;
            let list = core.store.lock().take_command_list().map_err(no_buffer)?;
            recording.garbage.push(Garbage::Commands(list));
            // SAFETY: the list is ours, and `guard` holds off teardown.
            unsafe {
                list.begin(&core.gpu).map_err(no_buffer)?;
                core.gpu.begin_groups(list.handle, recording.shown_groups());
            }
            let value =
                record(&RawRecorder { device: &core.gpu.device, command_buffer: list.handle });
            // SAFETY: as above; the closure has left it recording.
            unsafe {
                core.gpu.end_groups(list.handle, recording.shown_groups().len());
                list.end(&core.gpu).map_err(no_buffer)?;
            }
            drop(guard);

            let mut raw = RawCommands {
                handle: list.handle.as_raw(),
                stages: Stages::default(),
                accesses: Vec::new(),
            };
            // Within one command buffer a read may come before an overwrite of the same bytes.
            let in_order = [false, true].into_iter().flat_map(|last| {
                uses.iter().zip(&extents).filter(move |(used, _)| used.overwrites == last)
            });
            for (used, &extent) in in_order {
                recording.touch(used.buffer, extent, used.overwrites);
                let region = used.buffer.0.region.extent;
                // Robust access may round a descriptor's range up, into the padding.
                let mut reach = extent;
                if extent.end == region.start + used.buffer.size() {
                    recording.touch(used.buffer, Extent { start: extent.end, ..region }, false);
                    reach.end = region.end;
                }
                recording.meets_host |= used.access.writes() && used.buffer.usage().is_mappable();
                raw.stages |= used.stages();
                raw.accesses.extend((!extent.is_empty()).then_some((reach, used.access.writes())));
            }
            recording.commands.push(Command::Raw(Box::new(raw)));
            Ok(value)
        })
    }
}

/// Keeps the device and the declared buffers' handles valid while a closure records with them.
struct Underway<'a> {
    core: &'a Core,
    pinned: Vec<&'a Buffer>,
}

impl<'a> Underway<'a> {
    fn begin<'u: 'a>(core: &'a Core, uses: &[BufferUse<'u>]) -> Result<Self, Fault<'u>> {
        // Teardown loses the device and then reads the count, so one of the two sees the other.
        core.recordings.fetch_add(1, SeqCst);
        fence(SeqCst);
        let mut underway = Self { core, pinned: Vec::new() };
        core.progress.check().map_err(|reason| (reason, None))?;
        for &BufferUse { buffer, .. } in uses {
            let mut lane = buffer.0.lock_live().map_err(blame(buffer))?;
            let state = &mut lane.buffers[buffer.0.slot];
            if state.destroyed {
                return Err((Reason::BufferDestroyed, Some(buffer)));
            }
            state.recordings += 1;
            underway.pinned.push(buffer);
        }
        Ok(underway)
    }
}

impl Drop for Underway<'_> {
    fn drop(&mut self) {
        for Buffer(buffer) in &self.pinned {
            let mut lane = buffer.lock();
            lane.buffers[buffer.slot].recordings -= 1;
            lane.release(buffer.slot, self.core);
        }
        self.core.recordings.fetch_sub(1, SeqCst);
    }
}
