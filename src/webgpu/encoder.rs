//! Encoders and command buffers. An encoder keeps its first error until `finish` raises it, and
//! the command buffer that it then returns is invalid.

use std::mem;

use super::{Buffer, Device, GpuError};
use crate::util::Mutex;

/// Records commands (`GPUCommandEncoder`).
///
/// A command that breaks a rule, or names an invalid buffer, makes the encoder invalid. A command
/// after [`finish`](Self::finish) raises a validation error at once.
#[derive(Debug)]
pub struct CommandEncoder {
    device: Device,
    state: State,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "the large variant is the usual one")]
enum State {
    Open(crate::CommandEncoder),
    Invalid(GpuError),
    Finished,
}

fn already_finished(operation: &str) -> GpuError {
    GpuError::validation(format!("{operation}: the encoder is already finished"))
}

impl CommandEncoder {
    pub(super) fn new(device: &Device, label: Option<&str>) -> Self {
        let state = State::Open(device.inner().create_command_encoder(label));
        Self { device: device.clone(), state }
    }

    fn record(
        &mut self,
        operation: &str,
        command: impl FnOnce(&mut crate::CommandEncoder, &str) -> Result<(), GpuError>,
    ) {
        match &mut self.state {
            State::Open(encoder) => {
                if let Err(error) = command(encoder, operation) {
                    self.state = State::Invalid(error);
                }
            }
            State::Invalid(_) => {}
            State::Finished => self.device.raise(already_finished(operation)),
        }
    }

    /// Zeroes `size` bytes from `offset`, or all the rest. The rules are those of
    /// [`crate::CommandEncoder::clear_buffer`].
    pub fn clear_buffer(&mut self, buffer: &Buffer, offset: u64, size: Option<u64>) {
        self.record("clear_buffer", |encoder, operation| {
            encoder.clear_buffer(buffer.valid(operation)?, offset, size).map_err(GpuError::of)
        });
    }

    /// Copies `size` bytes, or the rest of the source. The rules are those of
    /// [`crate::CommandEncoder::copy_buffer_to_buffer`].
    pub fn copy_buffer_to_buffer(
        &mut self,
        source: &Buffer,
        source_offset: u64,
        destination: &Buffer,
        destination_offset: u64,
        size: Option<u64>,
    ) {
        self.record("copy_buffer_to_buffer", |encoder, operation| {
            let (source, destination) = (source.valid(operation)?, destination.valid(operation)?);
            encoder
                .copy_buffer_to_buffer(source, source_offset, destination, destination_offset, size)
                .map_err(GpuError::of)
        });
    }

    /// Opens a named group of commands, for debuggers. It must be closed before `finish`.
    pub fn push_debug_group(&mut self, label: &str) {
        self.record("push_debug_group", |encoder, _| {
            encoder.push_debug_group(label).map_err(GpuError::of)
        });
    }

    /// Closes the innermost group. With none open, the encoder becomes invalid.
    pub fn pop_debug_group(&mut self) {
        self.record("pop_debug_group", |encoder, _| {
            encoder.pop_debug_group().map_err(GpuError::of)
        });
    }

    /// Names this point among the commands, for debuggers.
    pub fn insert_debug_marker(&mut self, label: &str) {
        self.record("insert_debug_marker", |encoder, _| {
            encoder.insert_debug_marker(label).map_err(GpuError::of)
        });
    }

    /// Ends the recording. If the encoder is invalid, has a group open or is already finished,
    /// this raises the error and returns an invalid command buffer.
    pub fn finish(&mut self) -> CommandBuffer {
        let commands = match mem::replace(&mut self.state, State::Finished) {
            State::Open(encoder) => encoder.finish().map_err(GpuError::of),
            State::Invalid(error) => Err(error),
            State::Finished => Err(already_finished("finish")),
        };
        if let Err(error) = &commands {
            self.device.raise(error.clone());
        }
        CommandBuffer(Mutex::new(Some(commands)))
    }
}

/// Finished commands, valid or not, good for one submit (`GPUCommandBuffer`).
#[derive(Debug)]
pub struct CommandBuffer(Mutex<Option<Result<crate::CommandBuffer, GpuError>>>);

impl CommandBuffer {
    /// Uses it up.
    pub(super) fn take(&self) -> Result<crate::CommandBuffer, GpuError> {
        let problem = match self.0.lock().take() {
            Some(Ok(commands)) => return Ok(commands),
            Some(Err(cause)) => format!("is invalid ({cause})"),
            None => "was already submitted".to_owned(),
        };
        Err(GpuError::validation(format!("submit: a command buffer {problem}")))
    }
}
