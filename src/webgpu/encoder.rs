//! Encoders and command buffers. An encoder keeps its first error until `finish` raises it, and
//! the command buffer that it then returns is invalid.

use std::mem;
use std::sync::Arc;

use super::label::{self, Label};
use super::{Buffer, Device, GpuError};
use crate::error::shorten;
use crate::util::Mutex;
use crate::{Error, Reason};

/// Records commands (`GPUCommandEncoder`).
///
/// A command that breaks a rule, or names an invalid buffer, makes the encoder invalid. A command
/// after [`finish`](Self::finish) raises a validation error at once.
#[derive(Debug)]
pub struct CommandEncoder {
    device: Device,
    state: State,
    label: Option<Arc<str>>,
    /// The labels of the buffers that its commands use.
    buffers: Vec<Arc<Label>>,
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
        Self { device: device.clone(), state, label: label.map(Arc::from), buffers: Vec::new() }
    }

    /// Changes what later errors call the encoder. Debuggers keep the first label.
    pub fn set_label(&mut self, label: &str) {
        self.label = Some(label.into());
    }

    /// Records a command whose errors are about the encoder itself.
    fn annotate(
        &mut self,
        operation: &str,
        command: impl FnOnce(&mut crate::CommandEncoder) -> crate::Result<()>,
    ) {
        let label = self.label.clone();
        self.record(operation, &[], |encoder, _| {
            command(encoder).map_err(|error| GpuError::of(error.relabel(label.as_ref())))
        });
    }

    fn record(
        &mut self,
        operation: &str,
        labels: &[&Arc<Label>],
        command: impl FnOnce(&mut crate::CommandEncoder, &str) -> Result<(), GpuError>,
    ) {
        match &mut self.state {
            State::Open(encoder) => match command(encoder, operation) {
                Ok(()) => self.buffers.extend(labels.iter().copied().cloned()),
                Err(error) => self.state = State::Invalid(error),
            },
            State::Invalid(_) => {}
            State::Finished => self.device.raise(already_finished(operation)),
        }
    }

    /// Zeroes `size` bytes from `offset`, or all the rest. The rules are those of
    /// [`crate::CommandEncoder::clear_buffer`].
    pub fn clear_buffer(&mut self, buffer: &Buffer, offset: u64, size: Option<u64>) {
        self.record("clear_buffer", &[buffer.current_label()], |encoder, operation| {
            let cleared = encoder.clear_buffer(buffer.valid(operation)?, offset, size);
            cleared.map_err(|error| buffer.error(error))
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
        let labels = [source.current_label(), destination.current_label()];
        self.record("copy_buffer_to_buffer", &labels, |encoder, operation| {
            let (source, destination) = (source.valid(operation)?, destination.valid(operation)?);
            encoder
                .copy_buffer_to_buffer(source, source_offset, destination, destination_offset, size)
                .map_err(|error| GpuError::of(label::update(error, labels)))
        });
    }

    /// Opens a named group of commands, for debuggers. It must be closed before `finish`.
    pub fn push_debug_group(&mut self, label: &str) {
        self.annotate("push_debug_group", |encoder| encoder.push_debug_group(label));
    }

    /// Closes the innermost group. With none open, the encoder becomes invalid.
    pub fn pop_debug_group(&mut self) {
        self.annotate("pop_debug_group", crate::CommandEncoder::pop_debug_group);
    }

    /// Names this point among the commands, for debuggers.
    pub fn insert_debug_marker(&mut self, label: &str) {
        self.annotate("insert_debug_marker", |encoder| encoder.insert_debug_marker(label));
    }

    /// Ends the recording. If the encoder is invalid, has a group open or is already finished,
    /// this raises the error and returns an invalid command buffer.
    pub fn finish(&mut self) -> CommandBuffer {
        let commands = match mem::replace(&mut self.state, State::Finished) {
            State::Open(encoder) => {
                encoder.finish().map_err(|error| GpuError::of(error.relabel(self.label.as_ref())))
            }
            State::Invalid(error) => Err(error),
            State::Finished => Err(already_finished("finish")),
        };
        if let Err(error) = &commands {
            self.device.raise(error.clone());
        }
        let (device, buffers) = (self.device.clone(), mem::take(&mut self.buffers));
        let commands = commands.map(|commands| (commands, Names { device, buffers, own: None }));
        CommandBuffer { commands: Mutex::new(Some(commands)), label: self.label.clone() }
    }
}

/// Finished commands, valid or not, good for one submit (`GPUCommandBuffer`).
#[derive(Debug)]
pub struct CommandBuffer {
    commands: Mutex<Option<Result<(crate::CommandBuffer, Names), GpuError>>>,
    label: Option<Arc<str>>,
}

impl CommandBuffer {
    /// Changes what errors call it. Until then it has its encoder's label.
    pub fn set_label(&mut self, label: &str) {
        self.label = Some(label.into());
    }

    /// Uses it up.
    pub(super) fn take(&self) -> Result<(crate::CommandBuffer, Names), GpuError> {
        let own = self.label.clone();
        let problem = match self.commands.lock().take() {
            Some(Ok((commands, names))) => return Ok((commands, Names { own, ..names })),
            Some(Err(cause)) => format!("is invalid ({cause})"),
            None => "was already submitted".to_owned(),
        };
        Err(GpuError::validation(match own.as_deref().map(shorten) {
            None | Some("") => format!("submit: a command buffer {problem}"),
            Some(label) => format!("submit: a command buffer {problem} (in {label:?})"),
        }))
    }
}

/// What a failed submit needs in order to name a command buffer, or a buffer that it uses.
#[derive(Debug)]
pub(super) struct Names {
    device: Device,
    own: Option<Arc<str>>,
    buffers: Vec<Arc<Label>>,
}

impl Names {
    /// Gives the error of a submit to `device` the present label of whatever is at fault.
    pub(super) fn blame(submitted: &[Self], device: &Device, error: Error) -> GpuError {
        let foreign = submitted.iter().find(|names| !names.device.is(device));
        GpuError::of(match (error.reason(), foreign) {
            (Reason::WrongDevice { .. }, Some(names)) => error.relabel(names.own.as_ref()),
            _ => label::update(error, submitted.iter().flat_map(|names| &names.buffers)),
        })
    }
}
