//! Device memory: the driver's allocations, the blocks bound to them, the regions cut from those, and
//! the host's access to regions.

mod allocation;
mod block;
mod host;
mod import;
mod lease;
mod map_check;
mod store;
mod supply;
mod tape;

pub(crate) use block::{Placement, Region};
pub(crate) use host::{HostBlock, HostBytes};
pub(crate) use import::{Import, Owner};
pub(crate) use lease::{Lease, Lender};
pub(crate) use store::{MemorySettings, Store};
pub(crate) use tape::Tape;
