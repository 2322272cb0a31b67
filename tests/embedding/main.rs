//! vkbuf inside an engine that owns its `VkDevice`, under the Khronos layer.

mod adopt;
#[path = "../common/mod.rs"]
mod common;
#[path = "../../examples/common/compute.rs"]
mod compute;
mod declared;
mod engine;
mod queues;
mod shared;
mod shutdown;
mod traps;
