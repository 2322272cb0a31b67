//! Everything that calls Vulkan: the device, its memory, and encoding and submitting plans.

mod command_lists;
mod device;
mod encode;
mod memory;
mod milestone;
mod scatter;
mod submit;
mod timeline;

pub use device::{AdapterInfo, QueueLock, RawDevice, RawFeatures};

pub(crate) use command_lists::{CommandList, CommandPools};
pub(crate) use device::{Gpu, Hold, Live, Messages, adapters, choose_adapter, open};
pub(crate) use encode::{CommandBuffers, Encoder};
pub(crate) use memory::{
    HostBlock, HostBytes, Import, Lease, Lender, MemorySettings, Owner, Placement, Region, Store,
    Tape,
};
pub(crate) use milestone::{LastUse, Milestone, MilestoneQueue, Milestones};
pub(crate) use submit::{Batches, Point, RawQueue, Signals};
pub(crate) use timeline::Timeline;

use ash::vk;

use crate::error::Reason;

/// For `map_err`: names the function that failed.
fn failed(call: &'static str) -> impl Fn(vk::Result) -> Reason {
    move |result| Reason::Vulkan { call, result }
}
