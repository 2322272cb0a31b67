//! The frames in flight. Each has a `Submission`, which says when it has finished, so they need
//! no fences.

use std::slice;

use ash::vk;
use vkbuf::Submission;

use super::pass::Target;
use super::{Engine, Example, Result};

pub(crate) const FRAMES_IN_FLIGHT: usize = 2;

pub(crate) struct Frames {
    /// Each command buffer, with the submit that it was last in.
    slots: Vec<(vk::CommandBuffer, Option<Submission>)>,
    /// How many frames have been submitted.
    pub(crate) drawn: usize,
}

/// One frame, for an example to record and submit.
pub(crate) struct Frame<'a> {
    /// It counts from 0. The frame [`FRAMES_IN_FLIGHT`] before this one has finished.
    pub(crate) number: usize,
    pub(crate) target: &'a Target,
    commands: vk::CommandBuffer,
    semaphores: vk::SubmitInfo<'a>,
}

impl Frames {
    pub(crate) fn new(engine: &Engine) -> Result<Self> {
        let slots = (0..FRAMES_IN_FLIGHT).map(|_| Ok((engine.command_buffer()?, None)));
        Ok(Self { slots: slots.collect::<Result<_>>()?, drawn: 0 })
    }

    /// Waits until the next frame's slot is free, and gives its index.
    pub(crate) fn wait(&self) -> Result<usize> {
        let slot = self.drawn % FRAMES_IN_FLIGHT;
        if let Some(earlier) = &self.slots[slot].1 {
            earlier.wait()?;
        }
        Ok(slot)
    }

    /// Has `example` draw the next frame.
    ///
    /// # Safety
    ///
    /// `target` is of the example's pass. A batch may draw to it if it has the waits and signals of
    /// `semaphores`.
    pub(crate) unsafe fn draw(
        &mut self,
        engine: &Engine,
        example: &mut impl Example,
        target: &Target,
        semaphores: vk::SubmitInfo<'_>,
    ) -> Result {
        let slot = self.wait()?;
        let frame = Frame { number: self.drawn, target, commands: self.slots[slot].0, semaphores };
        self.slots[slot].1 = Some(example.draw(engine, &frame)?);
        self.drawn += 1;
        Ok(())
    }
}

impl Frame<'_> {
    /// Records the frame's commands, and gives the batch to submit.
    ///
    /// # Safety
    ///
    /// The frame has not been submitted.
    pub(crate) unsafe fn record(
        &self,
        device: &ash::Device,
        record: impl FnOnce(vk::CommandBuffer),
    ) -> Result<vk::SubmitInfo<'_>> {
        // SAFETY: the command buffer's last submit has finished.
        unsafe {
            device.begin_command_buffer(self.commands, &Default::default())?;
            record(self.commands);
            device.end_command_buffer(self.commands)?;
        }
        Ok(self.semaphores.command_buffers(slice::from_ref(&self.commands)))
    }
}
