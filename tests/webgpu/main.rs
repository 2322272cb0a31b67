//! `vkbuf::webgpu`: the specification's error model, on a real driver under the Khronos layer.

mod adapters;
mod commands;
mod errors;
mod mapping;
mod programs;
mod support;
