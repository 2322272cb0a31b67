//! What changes about each buffer, and the locks that guard it.

mod entry;
mod footprint;
mod lane;
mod mapping;
mod shares;

pub(super) use entry::{Access, BufferEntry, HostJob, Released, Task, Use};
pub(super) use footprint::Footprint;
pub(super) use lane::{LANES, LaneGuard, Lanes, LiveLane};
pub(super) use mapping::{MapRequest, MappedBytes, Mapping};
