//! The C interface: a function for each call of the Rust API, and no rule about buffers.
//!
//! Every function runs its body in [`status::call`], and turns its pointers into Rust values with
//! [`arguments`], [`structs`] and [`handle`]. The doc comments of public items become `vkbuf.h`.
//!
//! # Safety
//!
//! All functions share one contract, *the pointer rule*, stated at the top of the header: a pointer
//! is null, or valid until the call returns; a handle came from this library and still has a
//! reference; a struct is as long as its `struct_size`; a callback returns; no two threads use a
//! handle that has one owner at once.

#![allow(unreachable_pub, reason = "cbindgen exports only `pub` items")]
#![allow(clippy::missing_safety_doc, reason = "the pointer rule is every function's contract")]

#[cfg(panic = "abort")]
compile_error!("the C interface turns a panic into a status, so it needs panic = \"unwind\"");

mod abandon;
mod arguments;
mod exclusive;
mod handle;
mod status;
mod strings;
mod structs;
/// cbindgen:ignore
mod vulkan;

// In the order of the header. The blank lines keep rustfmt from sorting them.
mod device;

mod log;

mod reports;

mod memory;

mod buffer;

mod import;

mod mapping;

mod queue;

mod writes;

mod commands;

mod encoder;

mod scattered;

mod pending;

mod embedding;

mod raw_buffer;

mod sharing;

mod frame;

mod semaphores;

mod arena;

mod uploader;

mod pool;

mod defragment;

mod memory_map;
