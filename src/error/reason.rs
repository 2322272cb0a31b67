//! Every way in which a call can fail, with its message and its class.

use ash::vk;

use super::{ErrorKind, LostReason};
use crate::flags::{BufferUsages, MapState};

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
    /// The records of `write_scattered` are not whole 4-byte words.
    #[error("each record for the buffer has {size} bytes, not a multiple of 4")]
    #[non_exhaustive]
    BadRecordSize {
        /// The size of one record.
        size: u64,
    },
    /// `write_scattered` was not given one index for each record.
    #[error("there are {indices} indices for {records} records of the buffer")]
    #[non_exhaustive]
    UnequalLengths {
        /// How many indices there are.
        indices: usize,
        /// How many records there are.
        records: usize,
    },
    /// An index of `write_scattered` is past the end of the buffer.
    #[error("indices[{position}] is {index}, and the buffer has room for {places} records")]
    #[non_exhaustive]
    IndexOutOfRange {
        /// Where the first such index is in its slice.
        position: usize,
        /// Its value.
        index: u32,
        /// How many whole records the buffer holds.
        places: u64,
    },
    /// A frame has both a `Raw` and a `Raw2` step, which no one Vulkan call takes.
    #[error("one frame cannot have both Raw and Raw2 steps")]
    MixedSteps,
    /// The memory given to `wait_into` is not as long as the read.
    #[error("the read of the buffer has {size} bytes, and the memory for it has {given}")]
    #[non_exhaustive]
    WrongLength {
        /// The length of the read.
        size: u64,
        /// The length of the memory.
        given: u64,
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
    /// `Device::destroy` was called while the program reaches vkbuf's memory or commands with no lock.
    #[error("{what} is still in use; end it first")]
    #[non_exhaustive]
    StillInUse {
        /// What it is, such as `"a WriteView"`.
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
    /// A pool has reached its budget, and has no hole that is long enough.
    #[error("no hole has {size} bytes for the buffer, in a pool with a budget of {budget}")]
    #[non_exhaustive]
    PoolFull {
        /// The size asked for.
        size: u64,
        /// The pool's budget.
        budget: u64,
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
    /// The data of a `try_write_buffer` is longer than the staging budget, or that of a `record_raw` than
    /// the largest buffer.
    #[error("{size} bytes can never fit the staging budget of {budget}")]
    #[non_exhaustive]
    TooLargeToStage {
        /// The length of the write.
        size: u64,
        /// The staging budget.
        budget: u64,
    },
    /// An uploader was given a buffer that has a map usage.
    #[error("the buffer can be mapped, so only the queue may write it")]
    MappableUpload,
    /// The process's heap or the system's supply of threads ran out.
    #[error("the host could not allocate {what}")]
    #[non_exhaustive]
    HostExhausted {
        /// What was needed.
        what: &'static str,
    },
    /// More memory would pass [`DeviceOptions::memory_budget`](crate::DeviceOptions::memory_budget), or
    /// a reservation would pass the size of its heap.
    #[error(
        "no vkAllocateMemory of {size} bytes fits {}, which is {budget} with {used} in use",
        heap.map_or("the memory budget".into(), |heap| format!("heap {heap}"))
    )]
    #[non_exhaustive]
    OverBudget {
        /// The bytes that were needed.
        size: u64,
        /// What counts against the budget already.
        used: u64,
        /// The budget.
        budget: u64,
        /// An index into [`Device::heaps`](crate::Device::heaps), if the limit is a heap's size.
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
    MappableImport,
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
            | Self::BadRecordSize { .. }
            | Self::WrongLength { .. }
            | Self::MapPending
            | Self::BadView { .. }
            | Self::NotMapped
            | Self::LiveViews { .. }
            | Self::StillInUse { .. }
            | Self::TooLargeForArena { .. }
            | Self::NotSubmitted
            | Self::QueueLockHeld
            | Self::TooLargeToStage { .. } => ErrorKind::Operation,
            Self::MapAborted | Self::ReadAborted => ErrorKind::Abort,
            Self::StagingFull { .. } | Self::ArenaFull { .. } => ErrorKind::WouldBlock,
            Self::HostExhausted { .. }
            | Self::PoolFull { .. }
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
            | Self::UnequalLengths { .. }
            | Self::IndexOutOfRange { .. }
            | Self::MixedSteps
            | Self::SameBuffer
            | Self::CopyOverlaps { .. }
            | Self::WrongDevice { .. }
            | Self::BufferDestroyed
            | Self::NotUnmapped { .. }
            | Self::BadAccess { .. }
            | Self::BadArgument { .. }
            | Self::NotHostWritable
            | Self::MissingVulkanUsage { .. }
            | Self::MappableImport
            | Self::MappableUpload
            | Self::ImportOverlaps { .. }
            | Self::NoDebugGroup
            | Self::OpenDebugGroups { .. } => ErrorKind::Validation,
        }
    }

    pub(crate) fn is_out_of_memory(&self) -> bool {
        self.kind() == ErrorKind::OutOfMemory
    }

    /// Whether it is Vulkan's memory that has run out, and not the heap.
    pub(crate) fn is_out_of_device_memory(&self) -> bool {
        let host = vk::Result::ERROR_OUT_OF_HOST_MEMORY;
        self.is_out_of_memory()
            && !matches!(self, Self::HostExhausted { .. })
            && !matches!(self, Self::Vulkan { result, .. } if *result == host)
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::Unsupported { message: message.into() }
    }
}
