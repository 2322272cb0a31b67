//! The types that users hold, and their documentation. Each method hands its work to the engine, and
//! adds its own name and the label at fault to a failure.

mod arena;
mod buffer;
mod declared;
mod defragment;
mod descriptor;
mod device;
mod encoder;
mod options;
mod pending;
mod pool;
mod queue;
mod shared;
mod submit;
mod uploader;
mod view;
mod write_view;
mod writer;

pub use arena::{Arena, ArenaFrame, ArenaOptions, ArenaSlice};
pub use buffer::{Buffer, RawBuffer};
pub use declared::{BufferUse, RawRecorder};
pub use defragment::Movable;
pub use descriptor::{BufferDescriptor, BufferOptions, ImportOptions};
pub use device::Device;
pub use encoder::{CommandBuffer, CommandEncoder};
pub use options::{DeviceOptions, Limits};
pub use pending::{Pending, Submission};
pub use pool::{Pool, PoolOptions};
pub use queue::Queue;
pub use shared::{ShareOptions, SharedBuffer};
pub use submit::{Step, SubmitOptions};
pub use uploader::{Uploader, UploaderOptions};
pub use view::{BufferView, BufferViewMut, ReadBytes};
pub use write_view::WriteView;
pub use writer::BufferWriter;
