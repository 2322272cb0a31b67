//! The same buffers with the WebGPU specification's own error model.
//!
//! Where the rest of the crate returns `Err`, a call here raises a [`GpuError`], which goes to an
//! error scope or to the uncaptured-error handler, and returns an invalid object that makes later
//! calls fail in turn. Only what the specification throws comes back as an [`Exception`]. After
//! the device is lost, calls appear to succeed. Argument lists are the specification's too.
//!
//! The module is a layer over [`crate::Device`], which decides every rule that the two share.
//!
//! ```
//! use vkbuf::webgpu::{self, AdapterOptions, ErrorFilter, MAP_MODE_READ};
//! use vkbuf::{BufferDescriptor, BufferUsages};
//!
//! let adapter = webgpu::request_adapter(AdapterOptions::default())?;
//! let device = adapter.request_device(&[], &[])?;
//! let buffer = device.create_buffer(&BufferDescriptor {
//!     label: Some("heights"),
//!     size: 8,
//!     usage: BufferUsages::MAP_READ | BufferUsages::COPY_DST,
//!     mapped_at_creation: false,
//! })?;
//!
//! let heights = [1.0f32, 2.0, 3.0];
//! device.push_error_scope(ErrorFilter::Validation);
//! device.queue().write_buffer(&buffer, 0, &heights, 0, None)?; // 12 bytes do not fit
//! assert!(device.pop_error_scope()?.is_some());
//! device.queue().write_buffer(&buffer, 0, &heights, 1, Some(2))?;
//!
//! buffer.map_async(MAP_MODE_READ, 0, None)?.wait()?;
//! let mut read = [0.0f32; 2];
//! buffer.get_mapped_range(0, None)?.read(0, &mut read)?;
//! buffer.unmap();
//! assert_eq!(read, [2.0, 3.0]);
//! # Ok::<(), webgpu::Exception>(())
//! ```

mod adapter;
mod buffer;
mod device;
mod encoder;
mod error;
mod label;
mod limits;
mod mapping;
mod promise;
mod queue;
mod scopes;

pub use adapter::{Adapter, AdapterInfo, AdapterOptions, request_adapter};
pub use buffer::{Buffer, MAP_MODE_READ, MAP_MODE_WRITE};
pub use device::Device;
pub use encoder::{CommandBuffer, CommandEncoder};
pub use error::{ErrorFilter, Exception, ExceptionKind, GpuError};
pub use limits::Limits;
pub use mapping::MappedRange;
pub use promise::Promise;
pub use queue::Queue;
