//! Temporary host memory with one owner: staging, the target of a read, an encoder's data, a table.

use std::panic::RefUnwindSafe;
use std::sync::Arc;

use super::{HostBytes, Region};
use crate::plan::{Extent, Serial};
use crate::vulkan::{LastUse, Live};

/// Where a [`Lease`] goes back to.
pub(crate) trait Lender: Send + Sync + RefUnwindSafe {
    /// The GPU may use `extent` until `last_use`. It takes the lender's own lock, and no other.
    fn take_back(&self, extent: Extent, last_use: LastUse);
}

/// Host-visible memory that goes back to its lender when it is dropped, to be reused once the last
/// submit that was named to [`use_until`](Self::use_until) has finished.
pub(crate) struct Lease {
    region: Region,
    last_use: LastUse,
    lender: Arc<dyn Lender>,
}

impl Lease {
    /// # Safety
    ///
    /// The region is host-visible. `lender` keeps it alive, and lends it to nobody else, until it is
    /// taken back or the device is closed.
    pub(super) unsafe fn new(region: Region, lender: Arc<dyn Lender>) -> Self {
        Self { region, last_use: LastUse::default(), lender }
    }

    /// Lends `extent`, a part of this lease, on behalf of `lender`.
    ///
    /// # Safety
    ///
    /// `lender` owns this lease, and keeps the promise of [`new`](Self::new) for the part.
    pub(crate) unsafe fn sublet(&self, extent: Extent, lender: Arc<dyn Lender>) -> Self {
        assert!(self.extent().contains(extent));
        Self { region: self.region.at(extent), last_use: LastUse::default(), lender }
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

    /// The first `len` bytes of the extent.
    pub(crate) fn prefix(&self, len: u64) -> Extent {
        Extent::new(self.extent().start, len)
    }

    /// The bytes at `extent`, which must lie inside. `live` is of the lender's device.
    #[inline(always)]
    pub(crate) fn bytes<'a>(&'a mut self, extent: Extent, live: Live<'a>) -> HostBytes<'a> {
        assert!(self.extent().contains(extent));
        let block = self.region.host().expect("a lease is of host-visible memory");
        // SAFETY: the lender keeps the memory alive for this lease alone, and the borrow is exclusive.
        unsafe { HostBytes::new(block, extent, live) }
    }

    pub(crate) fn use_until(&mut self, serial: Serial) {
        self.last_use.serial = self.last_use.serial.max(serial);
    }

    /// As [`use_until`](Self::use_until), for a lease from the [`Store`](super::Store).
    pub(crate) fn keep_until(&mut self, last_use: &LastUse) {
        self.last_use.extend(last_use);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.lender.take_back(self.extent(), std::mem::take(&mut self.last_use));
    }
}
