//! Device memory: the driver's allocations, the regions cut from them, and the host's access to those.

mod allocation;
mod belt;
mod buffer;
mod chunk;
mod host;
mod import;
mod lease;
mod map_check;
mod moves;
mod pool;
mod region;
mod reserve;
mod store;
mod supply;
mod survey;

pub(crate) use belt::Belt;
pub(crate) use host::{HostBlock, HostBytes};
pub(crate) use import::{Import, Owner};
pub(crate) use lease::Lease;
pub(crate) use region::{Origin, Purpose, Region, Wish};
pub(crate) use store::{MemorySettings, Store};
