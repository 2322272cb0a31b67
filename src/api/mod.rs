//! The handles that users hold, and the locks behind them.
//!
//! Every handle shares one [`core::Core`], whose page gives the order of the locks. A public method
//! validates, does its work under those locks, and only after releasing them builds its error,
//! wakes a future or drops a handle.

mod buffer;
mod copier;
mod core;
mod create;
mod declared;
mod device;
mod encoder;
mod handle;
mod heap;
mod lane;
mod mapping;
mod options;
mod pending;
mod progress;
mod queue;
mod read;
mod recording;
mod room;
mod shared;
mod shutdown;
mod submit;
mod view;
mod write;

pub use buffer::{Buffer, RawBuffer};
pub use create::{BufferDescriptor, BufferOptions};
pub use declared::{BufferUse, RawRecorder};
pub use device::Device;
pub use encoder::{CommandBuffer, CommandEncoder};
pub use options::{DeviceOptions, Limits};
pub use pending::{Pending, Submission};
pub use queue::{Queue, SubmitOptions};
pub use read::ReadBytes;
pub use shared::SharedBuffer;
pub use view::{BufferView, BufferViewMut};
