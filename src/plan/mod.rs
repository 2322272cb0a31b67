//! Decides what the GPU must do, on plain integers.
//!
//! Every byte that vkbuf can reach has one 64-bit address ([`Extent`]), so a write, a hazard and a
//! gap that needs zeroing are all ranges of one space. [`Planner`] turns a [`Batch`] of pending
//! writes and the [`Command`]s of a submit into [`Step`]s, which `vulkan` records.

mod barrier;
mod batch;
mod chunks;
mod disjoint;
mod extent;
mod free_ranges;
mod hazards;
mod memory_types;
mod paths;
mod planner;
mod range_set;
mod serial;
mod slabs;
mod sort;
mod staging;
mod steps;
mod survey;
mod unzeroed;
mod writes;

#[cfg(test)]
mod tests;

pub(crate) use barrier::{Barrier, Neighbours, Stages};
pub(crate) use batch::{Batch, Command, KEPT_RECORDS, Marker, RawCommands};
pub(crate) use chunks::{Chunks, Cut, KEPT_SUBMITS, Kind};
pub(crate) use extent::{ALIGNMENT, Extent, MAX_BLOCK_SIZE, Transfer, block_of, offset_of};
pub(crate) use free_ranges::FreeRanges;
pub(crate) use memory_types::{Home, MemoryType, choose_memory_types};
pub(crate) use paths::Tuning;
pub(crate) use planner::Planner;
pub(crate) use serial::{Serial, SerialQueue};
pub(crate) use slabs::Slabs;
pub(crate) use staging::{MIN_STAGING_BUDGET, StagingBudget};
pub(crate) use steps::{Plan, Scatter, Step};
pub(crate) use unzeroed::Unzeroed;
