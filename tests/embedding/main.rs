//! vkbuf inside an engine that owns its `VkDevice`, under the Khronos layer.

mod adopt;
#[path = "../common/mod.rs"]
mod common;
mod declared;
mod engine;
#[path = "../../examples/compute/pipeline.rs"]
mod pipeline;
mod queues;
mod shared;
mod shutdown;
mod traps;
