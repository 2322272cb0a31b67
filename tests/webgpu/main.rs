//! `vkbuf::webgpu`: the specification's error model, on a real driver under the Khronos layer.

mod adapters;
mod commands;
mod errors;
mod faults;
mod mapping;
mod programs;
#[path = "../sim/mod.rs"]
mod sim;
mod support;
