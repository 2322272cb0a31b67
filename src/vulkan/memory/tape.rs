//! Leases that the host fills from the front, with one comparison for each addition.

use std::ptr;

use super::Lease;
use crate::error::Outcome;
use crate::plan::Extent;
use crate::util::{Copier, drain_stores, prefetch, short_copy};
use crate::vulkan::Live;

pub(crate) struct Tape {
    leases: Vec<Lease>,
    /// Where the unused end of the last lease is mapped.
    next: *mut u8,
    end: *mut u8,
    /// The address that `end` stands for.
    end_address: u64,
}

// SAFETY: the pointers lead into a lease that it owns, and are used only through `&mut self`.
unsafe impl Send for Tape {}
// SAFETY: as above.
unsafe impl Sync for Tape {}

impl Tape {
    pub(crate) fn new() -> Self {
        Self { leases: Vec::new(), next: ptr::null_mut(), end: ptr::null_mut(), end_address: 0 }
    }

    /// Later bytes go to `lease`. The rest of the one before stays unused.
    pub(crate) fn add(&mut self, lease: Lease) {
        let block = lease.region().host().expect("a lease is of host-visible memory");
        let Extent { start, end } = lease.extent();
        (self.next, self.end, self.end_address) =
            (block.pointer_to(start), block.pointer_to(end), end);
        self.leases.push(lease);
    }

    #[inline(always)]
    pub(crate) fn room(&self) -> usize {
        self.end.addr() - self.next.addr()
    }

    /// The address that the next byte will have.
    #[inline(always)]
    pub(crate) fn position(&self) -> u64 {
        self.end_address - self.room() as u64
    }

    /// Adds `data`, which must fit and not be empty. With a `copier`, a long copy is shared among threads.
    /// `live` is of the leases' device.
    #[inline(always)]
    pub(crate) fn append(&mut self, data: &[u8], copier: Option<&Copier>, _: Live<'_>) {
        assert!(data.len().wrapping_sub(1) < self.room());
        let (from, to) = (data.as_ptr(), self.next);
        prefetch(to, 2 << 10);
        // SAFETY: the bytes lie in the last lease, which is mapped and is this tape's alone.
        unsafe {
            self.next = to.add(data.len());
            match copier {
                Some(copier) => copier.copy(from, to, data.len()),
                None => short_copy(from, to, data.len()),
            }
        }
    }

    /// Makes the bytes available to the device, and gives up the leases.
    pub(crate) fn finish(mut self, live: Live<'_>) -> Outcome<Vec<Lease>> {
        drain_stores();
        self.leases.iter_mut().try_for_each(|lease| lease.bytes(lease.extent(), live).flush())?;
        Ok(self.leases)
    }
}
