//! The queue: writes that select part of their data, and submits that use up what they are given.

use bytemuck::NoUninit;

use super::encoder::Names;
use super::promise::Source;
use super::{Buffer, CommandBuffer, Device, Exception, GpuError, Promise};
use crate::validate::{self, Unit};

/// A device's queue (`GPUQueue`). No error makes it unusable.
#[derive(Clone, Debug)]
pub struct Queue {
    pub(super) device: Device,
}

impl Queue {
    /// Writes `size` elements of `data` from element `data_offset`, or all the rest, to the buffer
    /// at byte `buffer_offset`. Breaking a rule of [`crate::Queue::write_buffer`] about the buffer
    /// raises a validation error.
    ///
    /// # Errors
    ///
    /// `Operation` if the elements are not all inside `data`, or their bytes are not a multiple of 4.
    pub fn write_buffer<T: NoUninit>(
        &self,
        buffer: &Buffer,
        buffer_offset: u64,
        data: &[T],
        data_offset: u64,
        size: Option<u64>,
    ) -> Result<(), Exception> {
        const OPERATION: &str = "write_buffer";
        let selected = select(data, data_offset, size).ok_or_else(|| {
            let count = size.map_or("the".to_owned(), |size| size.to_string());
            Exception::operation(format!(
                "{OPERATION}: {count} elements from {data_offset} are not among the data's {}",
                data.len()
            ))
        })?;
        validate::write_data(size_of_val(selected) as u64, Unit::Word)
            .map_err(|reason| buffer.exception(OPERATION, reason))?;
        self.device.check(buffer.valid(OPERATION).and_then(|inner| {
            let queue = self.device.inner().queue();
            queue.write_buffer(inner, buffer_offset, selected).map_err(|error| buffer.error(error))
        }));
        Ok(())
    }

    /// Runs the command buffers in order. If one is invalid or used up, or they break a rule of
    /// [`crate::Queue::submit`], this raises a validation error and none runs. Either way all are
    /// used up.
    pub fn submit<'a>(&self, command_buffers: impl IntoIterator<Item = &'a CommandBuffer>) {
        let taken: Vec<_> = command_buffers.into_iter().map(CommandBuffer::take).collect();
        let valid: Result<(Vec<_>, Vec<_>), _> = taken.into_iter().collect();
        self.device.check(valid.and_then(|(commands, names)| {
            let submitted = self.device.inner().queue().submit(commands);
            submitted.map(drop).map_err(|error| Names::blame(&names, &self.device, error))
        }));
    }

    /// Settles when the work and the writes so far have finished, or the device is lost. If
    /// memory runs out first, it raises that error and settles early.
    pub fn on_submitted_work_done(&self) -> Promise<()> {
        let device = self.device.clone();
        let work =
            device.check(device.inner().queue().on_submitted_work_done().map_err(GpuError::of));
        Promise::new(work.map_or(Source::Refused, Source::Work), move |outcome| {
            device.check(outcome.map_err(GpuError::of));
        })
    }
}

fn select<T>(data: &[T], offset: u64, size: Option<u64>) -> Option<&[T]> {
    let rest = data.get(usize::try_from(offset).ok()?..)?;
    match size {
        Some(size) => rest.get(..usize::try_from(size).ok()?),
        None => Some(rest),
    }
}
