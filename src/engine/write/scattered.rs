//! Many records of one size, each to its own index in a buffer, in one call that writes all or nothing.

use std::iter;

use bytemuck::NoUninit;

use super::count_direct;
use super::list::{Supply, commit};
use crate::engine::May;
use crate::engine::buffer::BufferInner;
use crate::engine::write_list::{SHORT, WriteList};
use crate::error::{Outcome, Reason};
use crate::flags::Location;
use crate::plan::{Extent, Home};
use crate::util::short_copy;
use crate::validate::{self, Argument, Span};
use crate::vulkan::{HostBytes, Lease, Live, Purpose, Wish};

/// From this many bytes on, the records go to the GPU's own memory through the BAR, in one burst.
const MIN_BURST: u64 = 16 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Scattered<'a> {
    indices: &'a [u32],
    /// The bytes of `count` records of `size` bytes.
    data: &'a [u8],
    count: usize,
    size: u64,
}

impl<'a> Scattered<'a> {
    #[inline]
    pub(crate) fn of<T: NoUninit>(indices: &'a [u32], records: &'a [T]) -> Self {
        let data = if size_of::<T>() == 0 { &[] } else { bytemuck::cast_slice(records) };
        Self { indices, data, count: records.len(), size: size_of::<T>() as u64 }
    }

    pub(crate) fn of_bytes(indices: &'a [u32], data: &'a [u8], count: usize, size: usize) -> Self {
        assert_eq!(count.checked_mul(size), Some(data.len()));
        Self { indices, data, count, size: size as u64 }
    }

    /// Returns a span that holds every destination.
    pub(crate) fn check(self, buffer: Argument) -> Outcome<Span> {
        validate::scattered(buffer, self.indices, self.count, self.size)
    }

    /// Gives the records their place among the queue's writes. `hull` is from [`check`](Self::check).
    pub(crate) fn write(self, buffer: &BufferInner, hull: Span) -> Outcome {
        if self.write_directly(buffer, buffer.at(hull))? {
            return Ok(());
        }
        let mut list = WriteList::default();
        list.records = buffer.take_spare_records()?;
        Supply { buffer, may: May::Submit }.push_scattered(&mut list, self)?;
        list.belt.flush(buffer.core.gpu.pin()?.live())?;
        commit(buffer, &mut list)?;
        buffer.keep_spare_records(&mut list.records);
        Ok(())
    }

    /// Copies each record to its place, if the buffer is idle and in cached memory.
    fn write_directly(self, buffer: &BufferInner, hull: Extent) -> Outcome<bool> {
        let is_cached = buffer.region.host().is_some_and(|block| block.cached && block.coherent);
        if !is_cached || !buffer.core.settings.direct_writes {
            return Ok(false);
        }
        let (mut lane, is_behind) = buffer.lock_unless(iter::once(hull), |_| true)?;
        let mut entry = lane.entry(buffer.slot);
        validate::available(entry.status())?;
        if is_behind || entry.has_gaps() || !entry.is_idle(buffer.core.queue.progress().reusable())
        {
            return Ok(false);
        }
        let (len, size) = (self.data.len() as u64, self.size as usize);
        count_direct(&mut entry, self.count as u64, len);
        let copy = |bytes: HostBytes<'_>, _: Live<'_>| {
            for (&index, record) in self.indices.iter().zip(self.data.chunks_exact(size.max(1))) {
                // SAFETY: `bytes` is the hull, which starts with the buffer and holds the largest index.
                unsafe {
                    short_copy(record.as_ptr(), bytes.pointer().add(index as usize * size), size)
                };
            }
        };
        // SAFETY: the buffer is idle and unmapped, and has no gaps and no job on the hull.
        unsafe { buffer.work_on_host(lane, &[], (hull, len), copy) }.map(|()| true)
    }
}

impl Supply<'_> {
    /// Adds records that have been checked to `list`, all or none.
    pub(in crate::engine) fn push_scattered(
        self,
        list: &mut WriteList,
        records: Scattered<'_>,
    ) -> Outcome {
        let (Scattered { indices, data, count, size }, core) = (records, &self.buffer.core);
        if data.is_empty() {
            list.count_writes(count as i64);
            return Ok(());
        }
        let (region, len) = (self.buffer.region.extent, data.len() as u64);
        (list.records.reserve_scattered(region, count))
            .map_err(|_| Reason::HostExhausted { what: "more writes" })?;
        let source = if data.len() <= SHORT {
            let packed = Extent::new(region.start, len);
            let lease = self.lease_unless_room(list, packed)?;
            let pin = core.gpu.pin()?;
            lease.into_iter().for_each(|lease| list.add_lease(lease, pin.live()));
            list.append(packed, data, &core.copier, pin.live())
        } else {
            let (mut lease, pin) = (self.lease_for_a_burst(len)?, core.gpu.pin()?);
            let packed = lease.prefix(len);
            let mut bytes = lease.bytes(packed, pin.live());
            bytes.write(data, &core.copier);
            bytes.flush()?;
            list.belt.add_full(lease);
            packed.start
        };
        list.records.scatter(source, region, size, indices);
        Ok(())
    }

    fn lease_for_a_burst(self, len: u64) -> Outcome<Lease> {
        let (core, wish) = (&self.buffer.core, Wish::new(Purpose::Writes, len));
        // The commit to a buffer with a pointer may read the records back.
        if len >= MIN_BURST && core.store.has_whole_bar() && !self.buffer.has_host_pointer {
            core.backlog(self.may).admit(len)?;
            let wish = Wish { home: Home::At(Location::DeviceMapped), ..wish };
            match core.backlog(May::Nothing).lease(&wish) {
                Err(reason) if reason.is_out_of_memory() => {}
                lease => return lease,
            }
        }
        core.backlog(self.may).lease(&wish)
    }
}
