//! WebGPU's buffer model on Vulkan: validated calls, zero-initialised memory, ordered writes,
//! asynchronous mapping and no use-after-free, on a device that vkbuf creates or on your own.
//!
//! ```
//! use vkbuf::{BufferDescriptor, BufferUsages, Device, DeviceOptions};
//!
//! let device = Device::new(DeviceOptions::default())?;
//! let queue = device.queue();
//! let buffer = device.create_buffer(&BufferDescriptor {
//!     label: Some("particles"),
//!     size: 4096,
//!     usage: BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
//!     mapped_at_creation: false,
//! })?;
//! queue.write_buffer(&buffer, 4, &[1u8, 2, 3, 4])?;
//! assert_eq!(*queue.read_buffer(&buffer, 2..8)?.wait()?, [0, 0, 1, 2, 3, 4]);
//! # Ok::<(), vkbuf::Error>(())
//! ```
//!
//! Start at [`Device`], or at [`Device::from_raw`] if your engine owns the `VkDevice`. Every call
//! that returns a [`Result`] fails with [`ErrorKind::DeviceLost`] once the device is lost or
//! destroyed, and one that may submit fails with [`ErrorKind::Operation`] inside [`QueueLock::with`].
//! The pages here list each call's other errors.

mod api;
mod engine;
mod error;
mod flags;
#[forbid(unsafe_code)]
mod memory_map;
#[forbid(unsafe_code)]
mod plan;
mod stats;
mod util;
#[forbid(unsafe_code)]
mod validate;
mod vulkan;
#[forbid(unsafe_code)]
pub mod webgpu;

/// The version of ash whose handle types appear in this API.
pub use ash;
/// The version of bytemuck whose traits say what data can be written.
pub use bytemuck;

pub use api::{
    Arena, ArenaFrame, ArenaOptions, ArenaSlice, Buffer, BufferDescriptor, BufferOptions,
    BufferUse, BufferView, BufferViewMut, BufferWriter, CommandBuffer, CommandEncoder, Device,
    DeviceOptions, ImportOptions, Limits, Movable, Pending, Pool, PoolOptions, Queue, RawBuffer,
    RawRecorder, ReadBytes, ShareOptions, SharedBuffer, Step, Submission, SubmitOptions, Uploader,
    UploaderOptions, WriteView,
};
pub use error::{Error, ErrorKind, LostReason, Reason, Result};
pub use flags::{BufferUsages, Location, MapMode, MapState};
pub use memory_map::{MemoryAllocation, MemoryMap, MemoryPart, MemoryUse};
pub use stats::{Heap, MemoryReport, Stats};
pub use vulkan::{AdapterInfo, QueueLock, RawDevice, RawFeatures};

/// The programs in the manual run as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/operations.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/recipes.md")]
#[doc = include_str!("../docs/streaming.md")]
#[doc = include_str!("../docs/memory.md")]
#[doc = include_str!("../docs/performance.md")]
struct Manual;
