//! The operations, which are the only code that holds two of the engine's locks at once.
//!
//! Each validates, does its work under the locks, and only after releasing them wakes a future, drops
//! a handle or copies more than [`BRIEF`] bytes.

mod arena;
mod buffer;
mod commands;
mod create;
mod map;
mod notice;
mod pace;
mod read;
mod reclaim;
mod record_raw;
mod share;
mod submit;
mod transfer;
mod upload_memory;
mod uploader;
mod write;
mod write_view;
mod writer;

pub(crate) use arena::{Arena, ArenaSettings, Frame};
pub(crate) use buffer::{Buffer, BufferInner};
pub(crate) use commands::Commands;
pub(crate) use create::{BufferSettings, Description};
pub(crate) use map::View;
pub(crate) use notice::Notice;
pub(crate) use read::Readback;
pub(crate) use record_raw::DeclaredUse;
pub(crate) use share::{EngineUse, Share};
pub(crate) use submit::Work;
pub(crate) use uploader::{Uploader, UploaderSettings};
pub(crate) use write_view::StagedBytes;
pub(crate) use writer::Writer;

pub(super) use buffer::LaneExtra;
pub(super) use commands::Lists;
pub(super) use pace::Pace;

/// The most bytes that one call copies or zeroes under a lane's lock: a few microseconds' worth.
const BRIEF: u64 = 64 << 10;
