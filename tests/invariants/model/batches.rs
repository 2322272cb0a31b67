//! Steps that collect writes and give them their place later: writers and uploaders.

use vkbuf::{BufferUsages as Usages, BufferWriter, Uploader, UploaderOptions};

use super::transfers::{writable, write_verdict};
use super::{Handle, Model, Shadow, valid};
use crate::support::sample;

/// A buffer, an offset and the data.
type Write = (usize, u64, &'static [u8]);

#[derive(Default)]
pub(super) struct Batches {
    writer: Option<(BufferWriter, usize, Vec<Write>)>,
    /// Its budget is so small that any call may send, so each step ends with a flush.
    tight: Option<Uploader>,
    /// It never fills its budget, so its batch stays open while other steps run.
    roomy: Option<(Uploader, Vec<Write>)>,
}

fn uploadable(shadow: &Shadow) -> bool {
    writable(shadow) && !shadow.usage.contains(Usages::MAP_READ)
}

impl Model<'_> {
    fn apply(&mut self, writes: Vec<Write>) {
        for (id, offset, data) in writes {
            self.shadows[id].at(offset, data.len() as u64).copy_from_slice(data);
        }
    }

    pub(super) fn use_writer(&mut self) {
        let begun = self.batches.writer.take().or_else(|| {
            let Handle { id, buffer } = self.pick(writable)?;
            let (result, verdict) = (self.gpu.queue.writer(&buffer), writable(&self.shadows[id]));
            Some((self.judge(format_args!("writer(#{id})"), result, valid(verdict))?, id, vec![]))
        });
        let Some((mut writer, id, mut writes)) = begun else { return };
        let (size, count) = (self.shadows[id].size(), self.one_of(&[0, 1, 1, 3, 3, 10, 10, 300]));
        for _ in 0..count {
            let (offset, len) = match count > 10 && size >= 64 {
                true => (self.rng.u64(..=size - 16) & !3, self.one_of(&[4, 16])),
                false => self.slice_request(size, 4),
            };
            let data = sample(self.rng.u64(..), len);
            let (result, verdict) =
                (writer.write(offset, data), write_verdict(size, (offset, len), 4, true));
            let written = self.judge(format_args!("write({offset}, {len} bytes)"), result, verdict);
            writes.extend(written.map(|()| (id, offset, data)));
        }
        self.batches.writer = Some((writer, id, writes));
        if self.rarely(2) {
            self.finish_writer();
        }
    }

    fn finish_writer(&mut self) {
        let Some((writer, id, writes)) = self.batches.writer.take() else { return };
        if self.rarely(5) {
            self.note(format_args!("give_up(writer of #{id})"));
            return if self.rarely(2) { writer.discard() } else { drop(writer) };
        }
        let verdict = valid(self.shadows[id].available());
        if self.judge(format_args!("finish(writer of #{id})"), writer.finish(), verdict).is_some() {
            self.apply(writes);
        }
    }

    fn create_uploader(&mut self, budget: u64) -> Option<Uploader> {
        let result = self.gpu.create_uploader(UploaderOptions::new().budget(budget));
        self.judge(format_args!("create_uploader({budget})"), result, valid(budget >= 1024))
    }

    pub(super) fn upload_at_once(&mut self) {
        let budget = self.one_of(&[0, 1024, 5000, 5000, 100_000, 100_000]);
        let Some(mut uploader) = self.batches.tight.take().or_else(|| self.create_uploader(budget))
        else {
            return;
        };
        self.outwait_the_engine();
        let writes = (0..self.rng.u8(1..4)).filter_map(|_| self.upload(&mut uploader, 20_000));
        let writes = writes.collect();
        self.send(&mut uploader, writes);
        self.batches.tight = Some(uploader).filter(|_| !self.rarely(5));
    }

    pub(super) fn upload_later(&mut self) {
        let begun = self.batches.roomy.take();
        let Some((mut uploader, mut writes)) =
            begun.or_else(|| Some((self.create_uploader(16 << 20)?, vec![])))
        else {
            return;
        };
        // Running out of memory would send the batch.
        self.heal();
        writes.extend(self.upload(&mut uploader, u64::MAX));
        let is_long = writes.len() > 8;
        self.batches.roomy = Some((uploader, writes));
        if is_long || self.rarely(3) {
            self.send_open_batch();
        }
    }

    fn send_open_batch(&mut self) {
        if let Some((mut uploader, writes)) = self.batches.roomy.take() {
            self.outwait_the_engine();
            if writes.iter().any(|&(id, ..)| self.is_shared(id)) || !self.rarely(3) {
                return self.send(&mut uploader, writes);
            }
            // Where it cannot submit, its writes become the queue's.
            self.note(format_args!("drop(uploader)"));
            match self.rarely(2) {
                true => drop(uploader),
                false => self.gpu.raw().lock.with(|| drop(uploader)),
            }
            self.apply(writes);
        }
    }

    pub(super) fn end_batches(&mut self) {
        self.finish_writer();
        self.send_open_batch();
    }

    fn upload(&mut self, uploader: &mut Uploader, most: u64) -> Option<Write> {
        let Handle { id, buffer } = self.pick(uploadable)?;
        let (unit, in_place) = self.one_of(&[(4, false), (4, false), (1, false), (1, true)]);
        let (offset, len) = self.slice_request(buffer.size(), unit);
        let data = sample(self.rng.u64(..), len.min(most));
        let len = data.len() as u64;
        let verdict =
            write_verdict(buffer.size(), (offset, len), unit, uploadable(&self.shadows[id]));
        // A long write may fail with a prefix in the batch.
        let result = self.insist(|| match in_place {
            true => uploader.write_buffer_with(&buffer, offset, len).and_then(|mut view| {
                view.copy_from_slice(data);
                view.finish()
            }),
            false if unit == 1 => uploader.write_bytes(&buffer, offset, data),
            false => uploader.write_buffer(&buffer, offset, data),
        });
        let call = format_args!("upload(#{id}, {offset}, {len} bytes, in place: {in_place})");
        self.judge(call, result, verdict).map(|()| (id, offset, data))
    }

    /// An upload to a shared buffer comes after the engine's earlier work has finished.
    fn outwait_the_engine(&mut self) {
        if !self.guards.is_empty() {
            self.heal();
            self.gpu.raw().lock.with(|| self.engine.wait_idle());
        }
    }

    fn send(&mut self, uploader: &mut Uploader, writes: Vec<Write>) {
        let result = self.insist(|| uploader.flush());
        let sent = self.judge(format_args!("flush(uploader)"), result, Ok(())).unwrap();
        // The engine leaves a shared buffer alone until then.
        if writes.iter().any(|&(id, ..)| self.is_shared(id)) || self.rarely(5) {
            let result = self.insist(|| sent.wait());
            self.judge(format_args!("wait(upload)"), result, Ok(()));
        }
        self.apply(writes);
    }
}
