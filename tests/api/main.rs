//! The Rust API's rules, each on both sides of its boundary, and what each path costs.

#[path = "../common/mod.rs"]
mod common;

mod create;
mod device;
mod encode;
mod import;
mod map;
mod paths;
mod pending;
mod read;
mod submit;
mod uploader;
mod write;
mod write_view;
mod writer;
