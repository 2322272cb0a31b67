//! A bump allocator over leases, for the bytes of writes. Adding a short one takes one comparison.
//!
//! The leases go back to the store when the belt is dropped, and are reused once their last use is over.
//! Dirty cache lines are flushed first, even if the writes were never wanted.

use std::ptr;

use smallvec::SmallVec;

use super::Lease;
use crate::error::Outcome;
use crate::plan::Extent;
use crate::util::{Copier, drain_stores, prefetch, short_copy};
use crate::vulkan::{LastUse, Live};

/// The size of a relay. It stays in the first-level cache.
const RELAY: usize = 16 << 10;

pub(crate) struct Belt {
    /// Where the next short write goes, and the end of the room for such: in the last lease, or the relay.
    next: *mut u8,
    end: *mut u8,
    /// How far from `next` the line lies that a short write readies for later: in the lease, either way.
    ahead: usize,
    /// The address that `end` stands for.
    end_address: u64,
    leases: SmallVec<[Lease; 1]>,
    /// Leases that came with their bytes, flushed.
    full: Vec<Lease>,
    full_bytes: u64,
    /// Where short writes gather, if the owner cannot keep the device open for each. Otherwise it is empty.
    relay: Vec<u8>,
    is_flushed: bool,
}

// SAFETY: the pointers lead into memory that it owns, and are used only through `&mut self`.
unsafe impl Send for Belt {}
// SAFETY: as above.
unsafe impl Sync for Belt {}

impl Default for Belt {
    fn default() -> Self {
        let (next, end, leases) = (ptr::null_mut(), ptr::null_mut(), SmallVec::new());
        Self {
            next,
            end,
            ahead: 0,
            end_address: 0,
            leases,
            full: Vec::new(),
            full_bytes: 0,
            relay: Vec::new(),
            is_flushed: true,
        }
    }
}

impl Belt {
    /// Has short writes gather on the heap, and reach the leases a few thousand bytes at a time. It comes
    /// before the first lease.
    #[inline]
    pub(crate) fn use_relay(&mut self) {
        if self.relay.is_empty() {
            assert!(self.leases.is_empty());
            self.relay = vec![0; RELAY];
        }
    }

    /// The address that the next byte will have.
    #[inline(always)]
    pub(crate) fn position(&self) -> u64 {
        self.end_address - self.short_room() as u64
    }

    /// How much [`append_short`](Self::append_short) can take.
    #[inline(always)]
    pub(crate) fn short_room(&self) -> usize {
        self.end.addr() - self.next.addr()
    }

    /// The unused end of the last lease.
    pub(crate) fn room(&self) -> Extent {
        Extent { start: self.position(), end: self.leases.last().map_or(0, |it| it.extent().end) }
    }

    /// The bytes of the leases that it has filled itself.
    pub(crate) fn capacity(&self) -> u64 {
        self.leases.iter().map(|lease| lease.extent().len()).sum()
    }

    /// How many leases came full, and their bytes.
    pub(crate) fn full_size(&self) -> (usize, u64) {
        (self.full.len(), self.full_bytes)
    }

    pub(crate) fn last_lease(&self) -> Option<&Lease> {
        self.leases.last()
    }

    /// # Safety
    ///
    /// The bytes at `extent` have been added to this belt, and flushed. `live` is of its device.
    pub(crate) unsafe fn written<'a>(&'a self, extent: Extent, _: Live<'a>) -> &'a [u8] {
        let first = self.leases.iter().chain(&self.full).find(|it| it.extent().overlaps(extent));
        let block =
            first.and_then(|lease| lease.region().host()).expect("the bytes are the belt's");
        // SAFETY: by the contract above. Bytes that pass from one lease to the next lie in one block.
        unsafe { std::slice::from_raw_parts(block.pointer_to(extent.start), extent.len() as usize) }
    }

    /// Adds `data`, which must fit the short room and not be empty.
    ///
    /// # Safety
    ///
    /// The belt has a relay, or its device is not closed during the call.
    #[inline(always)]
    pub(crate) unsafe fn append_short(&mut self, data: &[u8]) {
        assert!(data.len().wrapping_sub(1) < self.short_room());
        let to = self.next;
        // A later store that misses the cache holds up the next lock, for about 10 ns on a Xeon.
        prefetch(to, self.ahead);
        // SAFETY: the bytes lie in the relay or in the last lease, which is mapped and is this belt's alone.
        unsafe {
            self.next = to.add(data.len());
            short_copy(data.as_ptr(), to, data.len());
        }
    }

    /// Leaves `len` bytes of the short room unused.
    #[inline]
    pub(crate) fn skip(&mut self, len: usize) {
        assert!(len <= self.short_room());
        self.next = self.next.wrapping_add(len);
    }

    /// Copies `data` to `at`, which lies in the room, and goes on from its end. `live` is of the leases' device.
    pub(crate) fn append(&mut self, at: u64, data: &[u8], copier: &Copier, live: Live<'_>) {
        let extent = Extent::new(at, data.len() as u64);
        assert!(self.room().contains(extent));
        self.empty_relay(live);
        if let Some(lease) = self.leases.last_mut() {
            lease.bytes(extent, live).write_undrained(data, copier);
        }
        self.go_to(extent.end);
    }

    /// Later bytes go to `lease`. The rest of the one before stays unused.
    pub(crate) fn add(&mut self, lease: Lease, live: Live<'_>) {
        self.empty_relay(live);
        let start = lease.extent().start;
        self.leases.push(lease);
        self.go_to(start);
    }

    /// Keeps a lease that has been filled and flushed. The room stays where it is.
    pub(crate) fn add_full(&mut self, lease: Lease) {
        self.full_bytes += lease.extent().len();
        self.full.push(lease);
    }

    fn empty_relay(&mut self, live: Live<'_>) {
        let position = self.position();
        if let Some(lease) = self.leases.last_mut().filter(|_| !self.relay.is_empty()) {
            let len = self.next.addr() - self.relay.as_ptr().addr();
            let extent = Extent { start: position - len as u64, end: position };
            lease.bytes(extent, live).write_short(&self.relay[..len]);
        }
    }

    /// Opens the short room at `position`, in the last lease. The relay holds nothing.
    fn go_to(&mut self, position: u64) {
        let Some(lease) = self.leases.last() else { return };
        let room = (lease.extent().end - position) as usize;
        let block = lease.region().host().expect("a lease is of host-visible memory");
        let (next, room) = match self.relay.is_empty() {
            true => (block.pointer_to(position), room),
            false => (self.relay.as_mut_ptr(), room.min(RELAY)),
        };
        let to_the_lease = block.pointer_to(position).addr().wrapping_sub(next.addr());
        (self.next, self.end) = (next, next.wrapping_add(room));
        self.ahead = if self.relay.is_empty() { 2 << 10 } else { to_the_lease };
        (self.end_address, self.is_flushed) = (position + room as u64, false);
    }

    /// Makes the bytes available to the device. More may be added after an [`append`](Self::append).
    pub(crate) fn flush(&mut self, live: Live<'_>) -> Outcome {
        if self.is_flushed {
            return Ok(());
        }
        self.empty_relay(live);
        let position = self.position();
        self.go_to(position);
        (self.end, self.end_address) = (self.next, position);
        drain_stores();
        self.leases.iter_mut().try_for_each(|lease| lease.bytes(lease.extent(), live).flush())?;
        self.is_flushed = true;
        Ok(())
    }

    /// Keeps the leases from being reused before `last_use`.
    pub(crate) fn keep_until(&mut self, last_use: &LastUse) {
        self.leases.iter_mut().chain(&mut self.full).for_each(|lease| lease.keep_until(last_use));
    }

    /// Gives up the leases, whose flush is then the caller's, and starts afresh.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Lease> {
        (self.next, self.end) = (ptr::null_mut(), ptr::null_mut());
        (self.end_address, self.full_bytes, self.is_flushed) = (0, 0, true);
        self.leases.drain(..).chain(self.full.drain(..))
    }

    /// Gives the leases back, and starts afresh.
    pub(crate) fn clear(&mut self) {
        let unflushed = self.leases.first().filter(|_| !self.is_flushed);
        if let Some(gpu) = unflushed.map(|lease| lease.store().gpu.clone())
            && let Ok(pin) = gpu.pin()
        {
            let _ = self.flush(pin.live()).inspect_err(|reason| gpu.latch(reason));
        }
        self.drain().for_each(drop);
    }
}

impl Drop for Belt {
    fn drop(&mut self) {
        self.clear();
    }
}
