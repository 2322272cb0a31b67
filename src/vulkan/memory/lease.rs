//! Temporary host memory with one owner: the bytes of writes, the target of a read, a table, an arena's block.

use std::sync::Arc;

use super::{HostBytes, Region, Store};
use crate::plan::{Extent, Serial};
use crate::vulkan::{LastUse, Live};

/// Host-visible memory that goes back to the store when it is dropped, to be reused once its last use is over.
pub(crate) struct Lease {
    region: Region,
    last_use: LastUse,
    store: Arc<Store>,
}

impl Lease {
    /// # Safety
    ///
    /// The region is new from `store`, and nothing else will retire it.
    pub(super) unsafe fn new(region: Region, store: &Arc<Store>) -> Self {
        assert!(region.host().is_some());
        Self { region, last_use: LastUse::default(), store: Arc::clone(store) }
    }

    /// At least as long as was asked for.
    #[inline]
    pub(crate) fn extent(&self) -> Extent {
        self.region.extent
    }

    #[inline]
    pub(crate) fn region(&self) -> &Region {
        &self.region
    }

    pub(super) fn store(&self) -> &Store {
        &self.store
    }

    /// The first `len` bytes of the extent.
    pub(crate) fn prefix(&self, len: u64) -> Extent {
        Extent::new(self.extent().start, len)
    }

    /// The bytes at `extent`, which must lie inside. `live` is of the store's device.
    #[inline(always)]
    pub(crate) fn bytes<'a>(&'a mut self, extent: Extent, live: Live<'a>) -> HostBytes<'a> {
        assert!(self.extent().contains(extent));
        let block = self.region.host().expect("a lease is of host-visible memory");
        // SAFETY: the store keeps the memory alive for this lease alone, and the borrow is exclusive.
        unsafe { HostBytes::new(block, extent, live) }
    }

    pub(crate) fn use_until(&mut self, serial: Serial) {
        self.last_use.serial = self.last_use.serial.max(serial);
    }

    pub(crate) fn keep_until(&mut self, last_use: &LastUse) {
        self.last_use.extend(last_use);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.store.retire(&self.region, &self.last_use);
    }
}
