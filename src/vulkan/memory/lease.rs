//! Temporary host memory with one owner: staging, the target of a read, an encoder's data, a table.

use std::sync::Arc;

use super::host::HostBlock;
use super::{HostBytes, Region};
use crate::plan::{Extent, Serial};
use crate::vulkan::Live;

/// Where a [`Lease`] goes back to.
pub(crate) trait Lender: Send + Sync {
    /// The GPU may use `extent` until `last_use`. It takes the lender's own lock, and no other.
    fn take_back(&self, extent: Extent, last_use: Serial);
}

/// Host-visible memory that goes back to its lender when it is dropped, to be reused once the last
/// submit that was named to [`use_until`](Self::use_until) has finished.
pub(crate) struct Lease {
    extent: Extent,
    block: HostBlock,
    last_use: Serial,
    lender: Arc<dyn Lender>,
}

impl Lease {
    /// # Safety
    ///
    /// The region is host-visible. `lender` keeps it alive, and lends it to nobody else, until it is
    /// taken back or the device is closed.
    pub(super) unsafe fn new(region: Region, lender: Arc<dyn Lender>) -> Self {
        let block = *region.host().expect("a lease is of host-visible memory");
        Self { extent: region.extent, block, last_use: Serial::default(), lender }
    }

    /// Lends `extent`, a part of this lease, on behalf of `lender`.
    ///
    /// # Safety
    ///
    /// `lender` owns this lease, and keeps the promise of [`new`](Self::new) for the part.
    pub(crate) unsafe fn sublet(&self, extent: Extent, lender: Arc<dyn Lender>) -> Self {
        assert!(self.extent.start <= extent.start && extent.end <= self.extent.end);
        Self { extent, block: self.block, last_use: Serial::default(), lender }
    }

    /// At least as long as was asked for.
    #[inline]
    pub(crate) fn extent(&self) -> Extent {
        self.extent
    }

    /// The first `len` bytes of the extent.
    pub(crate) fn prefix(&self, len: u64) -> Extent {
        Extent::new(self.extent.start, len)
    }

    /// The bytes at `extent`, which must lie inside. `live` is of the lender's device.
    #[inline(always)]
    pub(crate) fn bytes<'a>(&'a mut self, extent: Extent, live: Live<'a>) -> HostBytes<'a> {
        assert!(self.extent.start <= extent.start && extent.end <= self.extent.end);
        // SAFETY: the lender keeps the memory alive for this lease alone, and the borrow is exclusive.
        unsafe { HostBytes::new(&self.block, extent, live) }
    }

    pub(crate) fn use_until(&mut self, serial: Serial) {
        self.last_use = self.last_use.max(serial);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.lender.take_back(self.extent, self.last_use);
    }
}
