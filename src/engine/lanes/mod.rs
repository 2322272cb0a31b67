//! What changes about each buffer, and the locks that guard it.

mod entry;
mod jobs;
mod lane;
mod ledger;
mod mapping;
mod shares;

pub(super) use entry::{Access, BufferEntry, Released, Use};
pub(super) use jobs::{Job, Task};
pub(super) use lane::{LANES, Lane, LaneGuard, Lanes, LiveLane};
pub(super) use mapping::{MapRequest, MappedBytes, Mapping};
