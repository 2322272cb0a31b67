//! Everything that calls Vulkan: opening a device, memory, and carrying plans out.

mod adapter;
mod gpu;
mod host;
mod labels;
mod map_check;
mod memory;
mod messages;
mod owned;
mod queue_lock;
mod raw;
mod recorder;
mod scatter;
mod store;
mod timeline;

pub use adapter::AdapterInfo;
pub use queue_lock::QueueLock;
pub use raw::{RawDevice, RawFeatures};

pub(crate) use gpu::Gpu;
pub(crate) use host::HostRange;
pub(crate) use memory::{Placement, Region};
pub(crate) use messages::Messages;
pub(crate) use owned::{adapters, choose_adapter, open};
pub(crate) use recorder::{Recorder, Signals};
pub(crate) use store::{CommandList, Garbage, Store};
pub(crate) use timeline::Timeline;

use ash::vk;

use crate::error::Reason;

/// For `map_err`: names the function that failed.
fn failed(call: &'static str) -> impl Fn(vk::Result) -> Reason {
    move |result| Reason::Vulkan { call, result }
}
