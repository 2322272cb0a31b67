//! Decides what the GPU must do, on plain integers.
//!
//! Every byte that vkbuf can reach has one 64-bit address ([`Extent`]), so a write, a hazard and an
//! uninitialised range are all ranges of one space. [`Planner`] turns a [`Batch`] of pending writes and
//! the [`Command`]s of a submit into [`Op`]s, which `vulkan` records.

mod barrier;
mod batch;
mod chunks;
mod cutter;
mod evacuation;
mod extent;
mod footprint;
mod hazards;
mod memory_types;
mod ops;
mod overlaps;
mod paths;
mod planner;
mod range_set;
mod records;
mod serial;
mod survey;
mod unzeroed;

#[cfg(test)]
mod tests;

pub(crate) use barrier::{Barrier, Neighbours, Stages};
pub(crate) use batch::{Batch, Command, CommandsOf, Marker, RawCommands, Size};
pub(crate) use chunks::{Chunks, Cut, KEPT_SUBMITS, Kind, MAX_IN_SLAB, Role};
pub(crate) use cutter::{Cutter, EmptySpan, Place};
pub(crate) use evacuation::{Resident, evacuate};
pub(crate) use extent::{ALIGNMENT, Extent, MAX_BLOCK_SIZE, Transfer, block_of, offset_of};
pub(crate) use footprint::Footprint;
pub(crate) use memory_types::{Home, MemoryType, choose_memory_types};
pub(crate) use ops::{Op, Plan, Scatter};
pub(crate) use paths::Tuning;
pub(crate) use planner::{Planner, Segment};
pub(crate) use records::{KEPT_RECORDS, Records, Stretch};
pub(crate) use serial::{Serial, SerialQueue};
pub(crate) use unzeroed::Unzeroed;
