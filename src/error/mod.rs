//! What a failed call returns: an operation, a label and a typed [`Reason`] that holds the numbers.

mod reason;

use std::fmt;
use std::sync::Arc;

use ash::vk;

pub use reason::Reason;

use crate::flags::BufferUsages;

/// The result of a vkbuf call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call. Unless the call's own page says otherwise, it has changed nothing.
///
/// Its message may end with advice on which call to use instead. `{:#}` leaves that out.
///
/// ```
/// # use vkbuf::*;
/// # let device = Device::new(DeviceOptions::default())?;
/// let buffer = device.create_buffer_init(Some("particles"), BufferUsages::COPY_DST, &[0u8; 4096])?;
/// let error = device.queue().write_buffer(&buffer, 4080, &[0u8; 32]).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Validation);
/// assert_eq!(
///     error.to_string(),
///     r#"write_buffer: bytes 4080..4112 run past the end of "particles" (4096 bytes)"#,
/// );
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Error(Arc<Details>);

#[derive(Debug)]
struct Details {
    operation: &'static str,
    label: Option<Arc<str>>,
    reason: Reason,
    /// When device memory has run out: the labels that hold the most.
    holders: Option<String>,
}

impl Error {
    #[cold]
    pub(crate) fn new(operation: &'static str, label: Option<&Arc<str>>, reason: Reason) -> Self {
        Self::with_holders(operation, label, reason, None)
    }

    pub(crate) fn with_holders(
        operation: &'static str,
        label: Option<&Arc<str>>,
        reason: Reason,
        holders: Option<String>,
    ) -> Self {
        let error = Self(Arc::new(Details { operation, label: label.cloned(), reason, holders }));
        tracing::debug!(%error);
        error
    }

    /// The same error under another label.
    pub(crate) fn relabel(&self, label: Option<&Arc<str>>) -> Self {
        Self::with_holders(self.0.operation, label, self.0.reason.clone(), self.0.holders.clone())
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.reason.kind()
    }

    /// The name of the method that failed.
    pub fn operation(&self) -> &'static str {
        self.0.operation
    }

    /// The whole label of the buffer, encoder, arena, pool or uploader at fault. The message shows only its start.
    pub fn label(&self) -> Option<&str> {
        self.0.label.as_deref()
    }

    /// What was wrong, with the offending numbers.
    pub fn reason(&self) -> &Reason {
        &self.0.reason
    }

    /// What the driver returned, if the failure is the driver's.
    pub fn vk_result(&self) -> Option<vk::Result> {
        match self.0.reason {
            Reason::Vulkan { result, .. } => Some(result),
            _ => None,
        }
    }
}

/// Characters of a label that a message or a debugger shows.
const LABEL_SHOWN: usize = 200;

/// The start of a label, so that the cost of showing one has a bound.
pub(crate) fn shorten(label: &str) -> &str {
    label.char_indices().nth(LABEL_SHOWN).map_or(label, |(end, _)| &label[..end])
}

/// The start of a label as a message shows it: in quotes, and with "…" if there is more.
pub(crate) fn quoted(label: &str) -> String {
    let shown = shorten(label);
    format!("{shown:?}{}", if shown.len() < label.len() { "…" } else { "" })
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(f)?;
        self.0.holders.iter().try_for_each(|it| write!(f, "; the most memory is in {it}"))?;
        // The alternate form is for users of other interfaces, who have none of these calls.
        self.way_out().filter(|_| !f.alternate()).map_or(Ok(()), |advice| write!(f, "; {advice}"))
    }
}

impl Error {
    /// What to do instead, where vkbuf has a call that WebGPU lacks.
    fn way_out(&self) -> Option<&'static str> {
        use Reason::{BadUsage, DataMisaligned, Misaligned, SameBuffer, TooLargeToStage};
        Some(match (self.0.operation, &self.0.reason) {
            ("write", DataMisaligned { .. }) => "pad the data, or use an encoder's write_bytes",
            (_, DataMisaligned { .. })
            | ("write_buffer" | "try_write_buffer", Misaligned { .. }) => {
                "pad the data, or use write_bytes, which takes any offset and length"
            }
            ("copy_buffer_to_buffer", Misaligned { .. } | SameBuffer) => {
                "copy_bytes takes any alignment, and two ranges of one buffer"
            }
            ("try_write_buffer", TooLargeToStage { .. }) => "use write_buffer",
            ("record_raw", TooLargeToStage { .. }) => "copy it in parts",
            (_, BadUsage { usage, .. }) if usage.contains(BufferUsages::MAP_WRITE) => {
                "use COPY_DST and write_buffer instead, or an Arena for one frame's data"
            }
            (_, BadUsage { usage, .. }) if usage.contains(BufferUsages::MAP_READ) => {
                "use COPY_SRC and read_buffer instead"
            }
            _ => return None,
        })
    }

    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { operation, label, reason, .. } = &*self.0;
        let Some(label) = label.as_deref().filter(|label| !label.is_empty()) else {
            return write!(f, "{operation}: {reason}");
        };
        let shown = quoted(label);
        // The label stands in for the words "the buffer", where the reason has them.
        let reason = reason.to_string();
        match reason.split_once("the buffer") {
            Some((before, after)) => write!(f, "{operation}: {before}{shown}{after}"),
            None => write!(f, "{operation}: {reason} (in {shown})"),
        }
    }
}

impl std::error::Error for Error {}

/// The class of an [`Error`]. All but the last three are the WebGPU specification's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call breaks a rule (`GPUValidationError`).
    Validation,
    /// Host or device memory, or a budget for it, ran out (`GPUOutOfMemoryError`). Free some and try again.
    OutOfMemory,
    /// The driver failed in some other way (`GPUInternalError`).
    Internal,
    /// A mapping at creation has an impossible size (`RangeError`).
    Range,
    /// A view, a mapping, a read, the data to write or the queue lock is misused, or data can never fit a
    /// budget (`OperationError`).
    Operation,
    /// A pending map or read was cancelled (`AbortError`).
    Abort,
    /// The device is lost or destroyed.
    DeviceLost,
    /// [`Queue::try_write_buffer`](crate::Queue::try_write_buffer) or an [`Arena`](crate::Arena) found no room.
    WouldBlock,
    /// The machine, the device or an option rules out creating a [`Device`](crate::Device), or the call.
    Unsupported,
}

/// Why a device stopped working.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LostReason {
    /// [`Device::destroy`](crate::Device::destroy) was called.
    Destroyed,
    /// The driver returned `VK_ERROR_DEVICE_LOST`.
    Unknown,
}

/// The result of an inner step, before the operation and the label are added.
pub(crate) type Outcome<T = ()> = std::result::Result<T, Reason>;

/// The failure of a call that has several buffers or none.
#[derive(Clone)]
pub(crate) struct Refusal {
    pub(crate) reason: Reason,
    /// `None` if no one object is at fault; otherwise its label, if it has one.
    culprit: Option<Option<Arc<str>>>,
}

impl Refusal {
    /// A failure that is the fault of an object with this label.
    #[cold]
    pub(crate) fn of(label: Option<&Arc<str>>, reason: Reason) -> Self {
        Self { reason, culprit: Some(label.cloned()) }
    }

    /// Puts the fault on an object with this label, unless it lies with another.
    pub(crate) fn or_blame(self, label: Option<&Arc<str>>) -> Self {
        if self.culprit.is_some() { self } else { Self::of(label, self.reason) }
    }

    pub(crate) fn label(&self) -> Option<&Arc<str>> {
        self.culprit.as_ref()?.as_ref()
    }
}

impl From<Reason> for Refusal {
    fn from(reason: Reason) -> Self {
        Self { reason, culprit: None }
    }
}

impl From<Refusal> for Reason {
    fn from(refusal: Refusal) -> Self {
        refusal.reason
    }
}
