//! Device memory: blocks, the regions cut from them, and the host's access to those.

mod blocks;
mod host;
mod lease;
mod map_check;
mod store;

pub(crate) use blocks::{Placement, Region};
pub(crate) use host::{HostBlock, HostBytes, drain_stores};
pub(crate) use lease::{Lease, Lender};
pub(crate) use store::Store;
