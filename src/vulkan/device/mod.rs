//! Opening or adopting a device, what it offers, and how long it lives.

mod adapter;
mod drivers;
mod functions;
mod gpu;
mod labels;
mod life;
mod loader;
mod messages;
mod owned;
mod queue_lock;
mod raw;

pub use adapter::AdapterInfo;
pub use queue_lock::QueueLock;
pub use raw::{RawDevice, RawFeatures};

pub(crate) use gpu::Gpu;
pub(crate) use life::{Hold, Live};
pub(crate) use messages::Messages;
pub(crate) use owned::{adapters, choose_adapter, open};
