//! What a failed call returns: an operation, a label and a typed [`Reason`] that holds the numbers.

use std::fmt;
use std::sync::Arc;

use ash::vk;

use crate::flags::{BufferUsages, MapState};

/// The result of a vkbuf call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call. Unless the call's own page says otherwise, it has changed nothing.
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
}

impl Error {
    #[cold]
    pub(crate) fn new(operation: &'static str, label: Option<&Arc<str>>, reason: Reason) -> Self {
        let label = label.cloned();
        let error = Self(Arc::new(Details { operation, label, reason }));
        tracing::debug!(%error);
        error
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.reason.kind()
    }

    /// The name of the method that failed.
    pub fn operation(&self) -> &'static str {
        self.0.operation
    }

    /// The whole label of the buffer or encoder at fault. The message shows only its start.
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

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(f)?;
        // The alternate form is for users of other interfaces, who have none of these calls.
        self.way_out().filter(|_| !f.alternate()).map_or(Ok(()), |advice| write!(f, "; {advice}"))
    }
}

impl Error {
    /// What to do instead, where vkbuf has a call that WebGPU lacks.
    fn way_out(&self) -> Option<&'static str> {
        use Reason::{BadUsage, DataMisaligned, Misaligned, SameBuffer};
        Some(match (self.0.operation, &self.0.reason) {
            (_, DataMisaligned { .. })
            | ("write_buffer" | "try_write_buffer", Misaligned { .. }) => {
                "pad the data, or use Queue::write_bytes, which takes any offset and length"
            }
            ("copy_buffer_to_buffer", Misaligned { .. } | SameBuffer) => {
                "copy_bytes takes any alignment, and two ranges of one buffer"
            }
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
        let Details { operation, label, reason } = &*self.0;
        let Some(label) = label.as_deref().filter(|label| !label.is_empty()) else {
            return write!(f, "{operation}: {reason}");
        };
        let shown = shorten(label);
        let more = if shown.len() < label.len() { "…" } else { "" };
        // The label stands in for the words "the buffer", where the reason has them.
        let reason = reason.to_string();
        match reason.split_once("the buffer") {
            Some((before, after)) => write!(f, "{operation}: {before}{shown:?}{more}{after}"),
            None => write!(f, "{operation}: {reason} (in {shown:?}{more})"),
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
    /// Host or device memory ran out (`GPUOutOfMemoryError`). Free some and try again.
    OutOfMemory,
    /// The driver failed in some other way (`GPUInternalError`).
    Internal,
    /// A mapping at creation has an impossible size (`RangeError`).
    Range,
    /// A view, a mapping, the data to write or the queue lock is misused (`OperationError`).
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

/// What was wrong with a call. Offsets and sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Reason {
    /// A usage is empty, has unknown bits, or joins a map usage to one that it excludes.
    #[error("the buffer cannot have usage {}: {rule}", if usage.is_empty() { "0".into() } else { usage.to_string() })]
    #[non_exhaustive]
    BadUsage {
        /// The usage asked for.
        usage: BufferUsages,
        /// The rule that it breaks.
        rule: &'static str,
    },
    /// A size is past [`Limits::max_buffer_size`](crate::Limits::max_buffer_size).
    #[error("the buffer would have {size} bytes, and the limit is {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// The size asked for.
        size: u64,
        /// The largest size allowed.
        limit: u64,
    },
    /// A size does not suit a mapping at creation.
    #[error(
        "the buffer is mapped at creation, so its size ({size}) must be a multiple of 4 and at most {limit}"
    )]
    #[non_exhaustive]
    BadMappedSize {
        /// The size asked for.
        size: u64,
        /// The largest size allowed.
        limit: u64,
    },
    /// The buffer was not created for this use.
    #[error("the buffer needs usage {needed} and has {usage}")]
    #[non_exhaustive]
    MissingUsage {
        /// Any one of these would do.
        needed: BufferUsages,
        /// The buffer's usage.
        usage: BufferUsages,
    },
    /// An offset or a size is not aligned.
    #[error("{what} {value} in the buffer is not a multiple of {alignment}")]
    #[non_exhaustive]
    Misaligned {
        /// `"offset"` or `"size"`.
        what: &'static str,
        /// Its value.
        value: u64,
        /// What it must be a multiple of.
        alignment: u64,
    },
    /// The data to write is not a whole number of 4-byte words.
    #[error("the data for the buffer has {size} bytes, not a multiple of 4")]
    #[non_exhaustive]
    DataMisaligned {
        /// The length of the data.
        size: u64,
    },
    /// A range does not fit the buffer.
    #[error("bytes {start}..{end} run past the end of the buffer ({size} bytes)")]
    #[non_exhaustive]
    OutOfRange {
        /// The start of the range.
        start: u128,
        /// Its end, which may be past 2^64.
        end: u128,
        /// The buffer's size.
        size: u64,
    },
    /// A range ends before it starts.
    #[error("bytes {start}..{end} of the buffer end before they start")]
    #[non_exhaustive]
    Reversed {
        /// The start of the range.
        start: u128,
        /// Its end.
        end: u128,
    },
    /// `copy_buffer_to_buffer` was given one buffer twice.
    #[error("the buffer is both source and destination")]
    SameBuffer,
    /// `copy_bytes` was given overlapping ranges of one buffer.
    #[error(
        "{size} bytes from {source_offset} overlap those from {destination_offset} in the buffer"
    )]
    #[non_exhaustive]
    CopyOverlaps {
        /// Where the copy reads.
        source_offset: u64,
        /// Where it writes.
        destination_offset: u64,
        /// Its length.
        size: u64,
    },
    /// A buffer or a command buffer comes from another device.
    #[error("{what} belongs to another device")]
    #[non_exhaustive]
    WrongDevice {
        /// `"the buffer"` or `"the command buffer"`.
        what: &'static str,
    },
    /// The buffer is destroyed.
    #[error("the buffer is destroyed")]
    BufferDestroyed,
    /// The buffer must be unmapped for this call.
    #[error("the buffer {}", if *state == MapState::Pending { "has a map pending" } else { "is mapped" })]
    #[non_exhaustive]
    NotUnmapped {
        /// The state that it is in.
        state: MapState,
    },
    /// `map_async` was called while an earlier map is pending.
    #[error("the buffer already has a map pending")]
    MapPending,
    /// `unmap`, `destroy` or the loss of the device came before the map completed.
    #[error("the map of the buffer was cancelled by unmap, destroy or device loss")]
    MapAborted,
    /// A view was refused.
    #[error("bytes {start}..{end} of the buffer cannot be viewed: {rule}")]
    #[non_exhaustive]
    BadView {
        /// The start of the view.
        start: u128,
        /// Its end.
        end: u128,
        /// The rule that it breaks, with the mapped range where that matters.
        rule: String,
    },
    /// A view was asked of a buffer that is not mapped.
    #[error("the buffer is not mapped")]
    NotMapped,
    /// Views of the buffer are still alive.
    #[error("the buffer has {views} live view(s); drop them first")]
    #[non_exhaustive]
    LiveViews {
        /// How many.
        views: usize,
    },
    /// `Device::destroy` was called while a `record_raw` closure runs.
    #[error("a record_raw closure is still running")]
    StillRecording,
    /// `Device::destroy` was called while something lives that writes vkbuf's memory with no lock.
    #[error("{what} is still alive; drop it first")]
    #[non_exhaustive]
    StillWriting {
        /// Its type, such as `"an Arena"`.
        what: &'static str,
    },
    /// An option or an argument has a value that it can never have.
    #[error("{what} is {value}: {rule}")]
    #[non_exhaustive]
    BadArgument {
        /// Its name.
        what: &'static str,
        /// Its value.
        value: u64,
        /// The rule that it breaks.
        rule: &'static str,
    },
    /// An arena was asked for in a location that the host may not be able to write.
    #[error("an arena's location must be Host or DeviceMapped")]
    NotHostWritable,
    /// An arena's budget is taken by frames that cannot be waited for.
    #[error(
        "no room for {size} bytes within the arena's budget of {budget}: end the frame and recycle earlier ones"
    )]
    #[non_exhaustive]
    ArenaFull {
        /// The size asked for.
        size: u64,
        /// The arena's budget.
        budget: u64,
    },
    /// One allocation is past an arena's whole budget, or the adapter's largest buffer.
    #[error("{size} bytes can never fit the arena, whose limit is {limit}")]
    #[non_exhaustive]
    TooLargeForArena {
        /// The size asked for.
        size: u64,
        /// The lower of the two limits.
        limit: u64,
    },
    /// An encoder's read was waited for before its commands were submitted.
    #[error("the read of the buffer has not been submitted yet")]
    NotSubmitted,
    /// An encoder's read ended with its commands, which were dropped or refused.
    #[error("the commands that read the buffer were dropped without being submitted")]
    ReadAborted,
    /// A declared use names no access that a buffer can have.
    #[error("access {access:#x} to the buffer is not valid: {rule}")]
    #[non_exhaustive]
    BadAccess {
        /// The `VkAccessFlags2` given.
        access: u64,
        /// The rule that they break.
        rule: &'static str,
    },
    /// `pop_debug_group` found no open group.
    #[error("no debug group is open")]
    NoDebugGroup,
    /// `finish` found debug groups still open.
    #[error("{open} debug group(s) are still open")]
    #[non_exhaustive]
    OpenDebugGroups {
        /// How many.
        open: usize,
    },
    /// A call that may submit was made inside [`QueueLock::with`](crate::QueueLock::with).
    #[error("this thread holds the queue lock; release it before calling vkbuf")]
    QueueLockHeld,
    /// The staging budget has no room at the moment.
    #[error("no room to stage {size} bytes for the buffer within the budget of {budget}")]
    #[non_exhaustive]
    StagingFull {
        /// The length of the write.
        size: u64,
        /// The staging budget.
        budget: u64,
    },
    /// A write that may not go in chunks is longer than the whole staging budget.
    #[error(
        "{size} bytes for the buffer can never fit the staging budget of {budget}; use write_buffer"
    )]
    #[non_exhaustive]
    TooLargeToStage {
        /// The length of the write.
        size: u64,
        /// The staging budget.
        budget: u64,
    },
    /// The writes of one encoder are together longer than the adapter's largest buffer.
    #[error("the encoder's writes would total {size} bytes, and the limit is {limit}")]
    #[non_exhaustive]
    EncoderFull {
        /// The total, with this write.
        size: u64,
        /// [`AdapterInfo::max_buffer_size`](crate::AdapterInfo::max_buffer_size).
        limit: u64,
    },
    /// The process's heap or the system's supply of threads ran out.
    #[error("the host could not allocate {what}")]
    #[non_exhaustive]
    HostExhausted {
        /// What was needed.
        what: &'static str,
    },
    /// More memory would pass [`DeviceOptions::memory_budget`](crate::DeviceOptions::memory_budget), or
    /// what the driver allows in a heap.
    #[error(
        "no vkAllocateMemory of {size} bytes fits {}, which is {budget} with {used} in use",
        heap.map_or("the memory budget".into(), |heap| format!("the budget of heap {heap}"))
    )]
    #[non_exhaustive]
    OverBudget {
        /// The bytes that were needed.
        size: u64,
        /// What counts against the budget already.
        used: u64,
        /// The budget.
        budget: u64,
        /// An index into [`Device::heaps`](crate::Device::heaps), if the budget is a heap's.
        heap: Option<usize>,
    },
    /// vkbuf holds its share of the driver's `maxMemoryAllocationCount`.
    #[error("vkbuf holds {count} allocations, which is its share of maxMemoryAllocationCount")]
    #[non_exhaustive]
    TooManyAllocations {
        /// How many.
        count: u64,
    },
    /// An imported `VkBuffer` was not created for one of the descriptor's usages.
    #[error("the buffer has usage {usage}, so its VkBuffer needs {flag}")]
    #[non_exhaustive]
    MissingVulkanUsage {
        /// The descriptor's usage that cannot be served.
        usage: BufferUsages,
        /// The name of the missing flag.
        flag: &'static str,
    },
    /// An import has a map usage, or is mapped at creation.
    #[error("the buffer is an import, which cannot be mapped")]
    MappedImport,
    /// An import overlaps another that is alive.
    #[error("the buffer overlaps the import of bytes {start}..{end} of its VkBuffer")]
    #[non_exhaustive]
    ImportOverlaps {
        /// The other import's offset.
        start: u64,
        /// Its end.
        end: u64,
    },
    /// A Vulkan call failed.
    #[error("{call} failed with {result:?}")]
    #[non_exhaustive]
    Vulkan {
        /// The function's name.
        call: &'static str,
        /// What it returned.
        result: vk::Result,
    },
    /// The device was lost or destroyed earlier.
    #[error("the device {}", if *reason == LostReason::Destroyed { "is destroyed" } else { "is lost" })]
    #[non_exhaustive]
    DeviceLost {
        /// Which of the two.
        reason: LostReason,
    },
    /// A device cannot be created as asked, or lacks what a call needs.
    #[error("{message}")]
    #[non_exhaustive]
    Unsupported {
        /// What is missing, and what to install or change.
        message: String,
    },
}

impl Reason {
    pub(crate) fn kind(&self) -> ErrorKind {
        match self {
            Self::BadMappedSize { .. } => ErrorKind::Range,
            Self::DataMisaligned { .. }
            | Self::MapPending
            | Self::BadView { .. }
            | Self::NotMapped
            | Self::LiveViews { .. }
            | Self::StillRecording
            | Self::StillWriting { .. }
            | Self::TooLargeForArena { .. }
            | Self::NotSubmitted
            | Self::QueueLockHeld
            | Self::TooLargeToStage { .. } => ErrorKind::Operation,
            Self::MapAborted | Self::ReadAborted => ErrorKind::Abort,
            Self::StagingFull { .. } | Self::ArenaFull { .. } => ErrorKind::WouldBlock,
            Self::HostExhausted { .. }
            | Self::OverBudget { .. }
            | Self::TooManyAllocations { .. } => ErrorKind::OutOfMemory,
            Self::DeviceLost { .. } => ErrorKind::DeviceLost,
            Self::Unsupported { .. } => ErrorKind::Unsupported,
            Self::Vulkan { result, .. } => match *result {
                vk::Result::ERROR_OUT_OF_HOST_MEMORY
                | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY
                | vk::Result::ERROR_OUT_OF_POOL_MEMORY
                | vk::Result::ERROR_FRAGMENTATION
                | vk::Result::ERROR_TOO_MANY_OBJECTS
                | vk::Result::ERROR_MEMORY_MAP_FAILED => ErrorKind::OutOfMemory,
                vk::Result::ERROR_DEVICE_LOST => ErrorKind::DeviceLost,
                _ => ErrorKind::Internal,
            },
            Self::BadUsage { .. }
            | Self::TooLarge { .. }
            | Self::MissingUsage { .. }
            | Self::Misaligned { .. }
            | Self::OutOfRange { .. }
            | Self::Reversed { .. }
            | Self::SameBuffer
            | Self::CopyOverlaps { .. }
            | Self::WrongDevice { .. }
            | Self::BufferDestroyed
            | Self::NotUnmapped { .. }
            | Self::BadAccess { .. }
            | Self::BadArgument { .. }
            | Self::NotHostWritable
            | Self::MissingVulkanUsage { .. }
            | Self::MappedImport
            | Self::ImportOverlaps { .. }
            | Self::NoDebugGroup
            | Self::OpenDebugGroups { .. }
            | Self::EncoderFull { .. } => ErrorKind::Validation,
        }
    }

    pub(crate) fn is_out_of_memory(&self) -> bool {
        self.kind() == ErrorKind::OutOfMemory
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::Unsupported { message: message.into() }
    }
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
