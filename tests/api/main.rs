//! The Rust API's rules, each on both sides of its boundary, and what each path costs.

#[path = "../common/mod.rs"]
mod common;

mod create;
mod defragment;
mod device;
mod drop_later;
mod encode;
mod import;
mod map;
mod memory_map;
mod paths;
mod pending;
mod pool;
mod read;
mod scattered;
mod submit;
mod uploader;
mod write;
mod write_view;
mod writer;
