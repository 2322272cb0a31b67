//! Everything that calls Vulkan: the device, its memory, and encoding and submitting plans.

mod command_lists;
mod deferred;
mod device;
mod encode;
mod engine_timelines;
mod memory;
mod scatter;
mod submit;
mod timeline;

pub use device::{AdapterInfo, QueueLock, RawDevice, RawFeatures};

pub(crate) use command_lists::{CommandList, CommandPools, Receipt};
pub(crate) use deferred::{Deferred, LastUse};
pub(crate) use device::{Gpu, Hold, Live, Messages, adapters, choose_adapter, open};
pub(crate) use encode::{CommandBuffers, Encoder};
pub(crate) use engine_timelines::EngineTimelines;
pub(crate) use memory::{
    Belt, HostBlock, HostBytes, Import, Lease, MemorySettings, Origin, Owner, Purpose, Region,
    Store, Wish,
};
pub(crate) use submit::{Batches, RawQueue, Semaphores, Signals};
pub(crate) use timeline::{Mark, SyncPoint, Timeline};

use ash::vk;

use crate::error::Reason;

/// For `map_err`: names the function that failed.
fn failed(call: &'static str) -> impl Fn(vk::Result) -> Reason {
    move |result| Reason::Vulkan { call, result }
}
