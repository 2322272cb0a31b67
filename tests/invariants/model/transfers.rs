//! Steps on the queue: writes, reads, flushes and waits.

use std::time::Duration;

use ash::vk;
use vkbuf::{BufferUsages as Usages, ErrorKind, Pending};

use super::arguments::Request;
use super::{Handle, Model, Shadow, Verdict, require, valid};
use crate::support::{assert_bytes, sample};

pub(super) fn writable(shadow: &Shadow) -> bool {
    shadow.available() && shadow.allows(Usages::COPY_DST)
}

pub(super) fn write_verdict(
    size: u64,
    (offset, len): (u64, u64),
    unit: u64,
    usable: bool,
) -> Verdict {
    let fits = Request(offset, Some(len)).check(0..size, (unit, unit)).is_some();
    require(len.is_multiple_of(unit), ErrorKind::Operation).and(valid(fits && usable))
}

pub(super) fn readable(shadow: &Shadow) -> bool {
    shadow.available() && shadow.allows(Usages::COPY_SRC)
}

/// The size of a scattered record.
pub(super) const RECORD: u64 = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Write {
    Words,
    Bytes,
    Try,
}

impl Model<'_> {
    pub(super) fn write(&mut self) {
        let Some(handle) = self.pick(writable) else { return };
        let way =
            self.one_of(&[Write::Words, Write::Words, Write::Words, Write::Bytes, Write::Try]);
        let (offset, len) =
            self.slice_request(handle.buffer.size(), if way == Write::Bytes { 1 } else { 4 });
        self.write_at(&handle, way, offset, len);
    }

    /// Enough small writes for the scatter shader: adjacent, spread out, or on top of each other.
    pub(super) fn write_many(&mut self) {
        let roomy = |shadow: &Shadow| writable(shadow) && shadow.size() >= 2048;
        let (Some(first), Some(second)) = (self.suitable(roomy), self.suitable(roomy)) else {
            return;
        };
        let stride = self.one_of(&[None, None, Some(8), Some(16)]);
        for index in 0..self.one_of(&[80, 80, 80, 400]) {
            let handle = if self.rarely(4) { &second } else { &first };
            let len = if stride.is_some() { 8 } else { self.one_of(&[4, 4, 8, 20, 64, 260]) };
            let offset = stride.map_or_else(|| self.rng.u64(..), |stride| index * stride);
            self.write_at(handle, Write::Words, (offset % (handle.buffer.size() - len)) & !3, len);
        }
    }

    fn write_at(&mut self, Handle { id, buffer }: &Handle, way: Write, offset: u64, len: u64) {
        let (queue, data) = (&self.gpu.queue, sample(self.rng.u64(..), len));
        let unit = if way == Write::Bytes { 1 } else { 4 };
        let mut verdict =
            write_verdict(buffer.size(), (offset, len), unit, writable(&self.shadows[*id]));
        let write = || match way {
            Write::Words => queue.write_buffer(buffer, offset, data),
            Write::Bytes => queue.write_bytes(buffer, offset, data),
            Write::Try => queue.try_write_buffer(buffer, offset, data),
        };
        // A write that may go in chunks may fail with a prefix written.
        let budget = self.gpu.limits().staging_budget;
        let mut result =
            if way != Write::Try && len > budget / 16 { self.insist(write) } else { write() };

        let no_room = if len > budget { ErrorKind::Operation } else { ErrorKind::WouldBlock };
        let blocked = result.as_ref().is_err_and(|error| error.kind() == no_room);
        if blocked && way == Write::Try && verdict.is_ok() {
            if len <= budget / 2 && self.rarely(2) {
                self.insist(|| queue.flush()?.wait()).unwrap();
                result = write();
            } else {
                verdict = Err(no_room);
            }
        }
        if self
            .judge(format_args!("write {way:?}(#{id}, {offset}, {len} bytes)"), result, verdict)
            .is_some()
        {
            self.shadows[*id].at(offset, len).copy_from_slice(data);
        }
    }

    /// Indices and records for a buffer of `size` bytes, and whether they suit it.
    pub(super) fn records(
        &mut self,
        size: u64,
    ) -> (Vec<u32>, &'static [[u8; RECORD as usize]], bool) {
        let places = (size / RECORD) as u32;
        let count = if places == 0 {
            self.rarely(10).into()
        } else {
            self.one_of(&[0, 1, 3, 3, 20, 20, 400, 1500])
        };
        let mut indices = Vec::from_iter((0..count).map(|_| self.rng.u32(..places.max(1))));
        let records = sample(self.rng.u64(..), count * RECORD).as_chunks().0;
        match self.rng.u8(..40) {
            0 => indices.push(0),
            1 => indices.iter_mut().take(1).for_each(|index| *index = places),
            _ => {}
        }
        let fit = indices.len() == records.len() && indices.iter().all(|&index| index < places);
        (indices, records, fit)
    }

    pub(super) fn write_scattered(&mut self) {
        let Some(Handle { id, buffer }) = self.pick(writable) else { return };
        let (indices, records, fit) = self.records(buffer.size());
        let (result, verdict) = (
            self.gpu.queue.write_scattered(&buffer, &indices, records),
            valid(fit && writable(&self.shadows[id])),
        );
        if self
            .judge(format_args!("write_scattered(#{id}, {indices:?})"), result, verdict)
            .is_some()
        {
            for (&index, record) in indices.iter().zip(records) {
                self.shadows[id].at(u64::from(index) * RECORD, RECORD).copy_from_slice(record);
            }
        }
    }

    pub(super) fn begin_write_view(&mut self) {
        let Some(Handle { id, buffer }) = self.pick(writable) else { return };
        let unit = self.one_of(&[1, 4]);
        let (offset, len) = self.slice_request(buffer.size(), unit);
        let verdict = write_verdict(buffer.size(), (offset, len), 1, writable(&self.shadows[id]));
        let result = self.gpu.queue.write_buffer_with(&buffer, offset, len);
        let call = format_args!("write_buffer_with(#{id}, {offset}, {len})");
        let Some(mut view) = self.judge(call, result, verdict) else { return };
        let (mut bytes, part) = (vec![0; len as usize], self.fitting(0..len, len, (1, 1)));
        assert_bytes(&view, &bytes);
        let data = sample(self.rng.u64(..), part.end - part.start);
        for bytes in [&mut *view, &mut *bytes] {
            bytes[part.start as usize..part.end as usize].copy_from_slice(data);
        }
        self.write_views.push((view, id, offset, bytes));
    }

    pub(super) fn end_write_view(&mut self) {
        let Some(index) = self.index(self.write_views.len()) else { return };
        let (view, id, offset, bytes) = self.write_views.remove(index);
        let verdict = valid(self.shadows[id].available());
        if self.rarely(4) {
            self.note(format_args!("give_up(write view of #{id})"));
            return if self.rarely(2) { view.discard() } else { drop(view) };
        }
        let written =
            self.judge(format_args!("finish(write view of #{id})"), view.finish(), verdict);
        written
            .inspect(|()| self.shadows[id].at(offset, bytes.len() as u64).copy_from_slice(&bytes));
    }

    pub(super) fn read(&mut self) {
        let Some(Handle { id, buffer }) = self.pick(readable) else { return };
        let request = self.request(0..buffer.size(), u64::MAX, (1, 1));
        let range = request.check(0..buffer.size(), (1, 1));
        let verdict = valid(range.is_some() && readable(&self.shadows[id]));
        let result = self.gpu.queue.read_buffer(&buffer, request.bounds());
        if let Some(pending) = self.judge(format_args!("read(#{id}, {request:?})"), result, verdict)
        {
            let range = range.unwrap();
            self.reads.push((
                pending,
                self.shadows[id].at(range.start, range.end - range.start).to_vec(),
            ));
        }
    }

    pub(super) fn collect_read(&mut self) {
        let Some(index) = self.index(self.reads.len()) else { return };
        let (mut pending, expected) = self.reads.remove(index);
        if self.rarely(10) {
            return self.note(format_args!("drop(read {index})"));
        }
        if self.rarely(3) {
            let mut bytes = vec![0xee; expected.len()];
            let result = self.insist(|| pending.wait_into(&mut bytes));
            self.judge(format_args!("wait_into(read {index})"), result, Ok(()));
            return assert_bytes(&bytes, &expected);
        }
        let result = self.complete(&mut pending);
        let bytes = self.judge(format_args!("wait(read {index})"), result, Ok(()));
        assert_bytes(&bytes.unwrap(), &expected);
    }

    /// Waits for a result in one of the ways that there are.
    pub(super) fn complete<T>(&mut self, pending: &mut Pending<T>) -> vkbuf::Result<T> {
        let way = self.rng.u8(..4);
        if way < 2 {
            // Neither a future nor a poll reports that the driver can't be asked.
            self.heal();
        }
        self.insist(|| match way {
            0 => pollster::block_on(&mut *pending),
            1 => {
                while !pending.is_ready() {
                    std::thread::yield_now();
                }
                pending.wait_timeout(Duration::ZERO).map(Option::unwrap)
            }
            _ => pending.wait(),
        })
    }

    pub(super) fn read_into(&mut self) {
        let Some(Handle { id, buffer }) = self.pick(readable) else { return };
        let (offset, len) = self.slice_request(buffer.size(), 1);
        let fits = Request(offset, Some(len)).check(0..buffer.size(), (1, 1)).is_some();
        let verdict = valid(fits && readable(&self.shadows[id]));
        let mut bytes = vec![0xee; len as usize];
        let result = self.gpu.queue.read_buffer_into(&buffer, offset, &mut bytes);
        if self
            .judge(format_args!("read_into(#{id}, {offset}, {len} bytes)"), result, verdict)
            .is_some()
        {
            assert_bytes(&bytes, self.shadows[id].at(offset, len));
        }
    }

    /// Sometimes, a semaphore and a value to wait for.
    pub(super) fn earlier_work(&mut self) -> Option<(vk::Semaphore, u64)> {
        let index = self.index(self.submissions.len()).filter(|_| self.rarely(8))?;
        Some((self.submissions[index].semaphore(), self.submissions[index].value()))
    }

    pub(super) fn flush(&mut self) {
        let queue = &self.gpu.queue;
        let (name, result) = match self.earlier_work() {
            // SAFETY: the semaphore is the device's, and that work has been submitted.
            Some((semaphore, value)) => ("wait_for", unsafe { queue.wait_for(semaphore, value) }),
            None if self.rarely(2) => ("flush", queue.flush()),
            None => ("on_submitted_work_done", queue.on_submitted_work_done()),
        };
        let submission = self.judge(format_args!("{name}()"), result, Ok(()));
        self.submissions.extend(submission);
    }

    /// Waits for one submission, after which every earlier one must be complete.
    pub(super) fn await_submission(&mut self) {
        let Some(index) = self.index(self.submissions.len()) else { return };
        let result = self.insist(|| self.submissions[index].wait());
        self.judge(format_args!("wait(submission {index})"), result, Ok(()));
        assert!(self.submissions.drain(..=index).all(|earlier| earlier.is_ready()));
    }
}
