//! The host memory that reads arrive in. The short reads of one encoder share a few blocks, and one ticket.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::{Read, part};
use crate::engine::backlog::Backlog;
use crate::engine::queue::{Awaited, Ticket};
use crate::engine::{Core, Notice};
use crate::error::{Outcome, Reason};
use crate::plan::{Extent, Serial};
use crate::util::{HeapBytes, Mutex};
use crate::vulkan::{Lease, Purpose, Wish};

/// The largest block that reads share. A result that the program keeps holds on to all of its block.
const MAX_SHARED: u64 = 256 << 10;
/// Each result starts at a multiple of this, so that it can be cast to any vector type.
const ALIGNMENT: u64 = 16;

/// One block. Its bytes move to the heap when they are first asked for, so that a result which is kept does
/// not stand in the way of `Device::destroy`.
#[derive(Default)]
pub(super) struct Readback {
    /// With the length that is in use.
    lease: Mutex<Option<(Lease, usize)>>,
    heap: OnceLock<Arc<HeapBytes>>,
}

impl Readback {
    pub(super) fn of_heap(bytes: HeapBytes) -> Self {
        Self { lease: Mutex::default(), heap: Arc::new(bytes).into() }
    }

    /// The reads' notice must have succeeded.
    pub(super) fn on_the_heap(&self, core: &Core) -> Outcome<Arc<HeapBytes>> {
        if self.heap.get().is_none() {
            let mut lease = self.lease.lock();
            if let Some((block, len)) = &mut *lease {
                let mut heap = HeapBytes::new(&core.held, *len as u64)?;
                copy_out(block, 0, heap.bytes_mut(), core)?;
                (_, *lease) = (self.heap.set(Arc::new(heap)), None);
            }
        }
        Ok(Arc::clone(self.heap.get().expect("the bytes are in one place or the other")))
    }

    /// Fills `bytes` from `start` on. The reads' notice must have succeeded.
    pub(super) fn copy(&self, start: usize, bytes: &mut [u8], core: &Core) -> Outcome {
        if let Some((block, _)) = &mut *self.lease.lock() {
            return copy_out(block, start, bytes, core);
        }
        bytes.copy_from_slice(&self.on_the_heap(core)?.bytes()[start..][..bytes.len()]);
        Ok(())
    }
}

fn copy_out(lease: &mut Lease, start: usize, bytes: &mut [u8], core: &Core) -> Outcome {
    let pin = core.gpu.pin()?;
    lease.bytes(part(lease.extent(), start, bytes.len()), pin.live()).read(bytes, &core.copier)
}

/// The reads among some commands. If those are dropped before they are submitted, the reads end with `Abort`.
#[derive(Default)]
pub(in crate::engine) struct Reads {
    ticket: Option<Arc<Ticket>>,
    /// Each block, its addresses, and the length that is in use.
    blocks: SmallVec<[(Arc<Readback>, Extent, u64); 1]>,
}

impl Reads {
    /// Room for a read of `len` bytes.
    pub(super) fn take_room(&mut self, backlog: Backlog<'_>, len: u64) -> Outcome<(Extent, Read)> {
        let last = self
            .blocks
            .last()
            .map(|&(_, block, used)| (block.len(), used.next_multiple_of(ALIGNMENT)));
        if last.is_none_or(|(size, start)| start + len > size) {
            let shared =
                last.filter(|_| len <= MAX_SHARED / 4).map_or(0, |(size, _)| 4 * size.max(len));
            let lease =
                backlog.lease(&Wish::new(Purpose::Read, shared.min(MAX_SHARED).max(len)))?;
            let extent = lease.extent();
            let block = Readback { lease: Mutex::new(Some((lease, 0))), heap: OnceLock::new() };
            self.blocks.push((Arc::new(block), extent, 0));
        }
        let (block, extent, used) = self.blocks.last_mut().expect("there is a block");
        let start = used.next_multiple_of(ALIGNMENT) as usize;
        *used = start as u64 + len;
        let read = Read { block: Arc::clone(block), range: start..*used as usize };
        Ok((part(*extent, start, len as usize), read))
    }

    pub(super) fn notice(&mut self, core: &Arc<Core>) -> Notice {
        match &self.ticket {
            Some(ticket) => Notice::of_queued(core, Arc::clone(ticket)),
            None => Notice::new(
                core,
                Arc::clone(self.ticket.insert(Ticket::unsubmitted(Awaited::Work))),
            ),
        }
    }

    pub(in crate::engine) fn ticket(&self) -> Option<&Arc<Ticket>> {
        self.ticket.as_ref()
    }

    pub(in crate::engine) fn use_until(&self, serial: Serial) {
        for (block, _, used) in &self.blocks {
            if let Some((lease, len)) = &mut *block.lease.lock() {
                lease.use_until(serial);
                *len = *used as usize;
            }
        }
    }
}

impl Drop for Reads {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket.as_ref().filter(|ticket| ticket.serial().is_none()) {
            ticket.settle(Err(Reason::ReadAborted));
            ticket.wake();
        }
    }
}
