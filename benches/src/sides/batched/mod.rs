//! wgpu batched by hand: what its user writes who knows that wgpu's cost is per call. It is safe
//! code, validates nothing, and spins and copies on several threads as vkbuf does.
//!
//! Small buffers are ranges of one (`layout`), and adjacent writes become one write to a belt. A
//! write of 64 bytes that continues no other is a *record*. A `variant` decides how a step's records
//! travel: through a shader (`scatter`), or by way of a copy on the CPU (`mirror`).

#![deny(unsafe_code)]

mod layout;
mod mirror;
mod scatter;
mod threads;
mod variant;

use std::time::Duration;
use std::{mem, slice};

use anyhow::{Result, ensure};
use wgpu::util::StagingBelt;
use wgpu::{Buffer, BufferSize, BufferViewMut, WriteOnly};

use super::wgpu_device::{STORAGE, WgpuDevice};
use super::{Backend, covering, pick, read_in_chunks};
use crate::script::{RECORD, Script, Span, THREADS, Transfer, Writes};
use layout::{Layout, MAX_SMALL, Place, Run};
use mirror::Mirror;
use scatter::{Scatter, Source};
use threads::Threads;
pub(crate) use variant::Variant;

/// Fewer records than this take a copy command each.
const MIN_BATCH: usize = 8;
/// The table of the largest batch is within this.
const TABLE_ROOM: usize = 128 << 10;
/// vkbuf's spin on a GPU.
const SPIN: Duration = Duration::from_micros(100);

/// A write or a copy of `RECORD` bytes: its offset in the data or the bank, and in the bank.
#[derive(Clone, Copy)]
struct Record {
    from: u32,
    to: u32,
}

impl Record {
    #[inline]
    fn bytes(self, data: &[u8]) -> &[u8; RECORD] {
        data[self.from as usize..].first_chunk().expect("the data holds every write")
    }
}

pub(crate) struct Batched {
    gpu: WgpuDevice,
    layout: Layout,
    banks: Vec<Buffer>,
    belt: StagingBelt,
    threads: Threads,
    variant: Option<Variant>,
    /// A list for each bank. They are kept empty between steps, for their capacity.
    records: Vec<Vec<Record>>,
    /// `Some` if the gather variant writes records.
    mirror: Option<Mirror>,
    /// The shaders, each compiled when it is first needed.
    writer: Option<Scatter>,
    long_writer: Option<Scatter>,
    copier: Option<Scatter>,
    /// The last comes with the buffer into which it packs the records that it reads.
    reader: Option<(Scatter, Buffer)>,
}

impl Batched {
    pub(crate) fn new(
        mut gpu: WgpuDevice,
        script: &Script,
        variant: Option<Variant>,
    ) -> Result<Self> {
        // Like vkbuf, it leaves a CPU driver the core that a spin would take.
        gpu.spin = if gpu.is_cpu { Duration::ZERO } else { SPIN };
        let layout = Layout::new(script, gpu.device.limits().max_storage_buffer_binding_size);
        let mirrored = layout.scattered(script).filter(|_| variant == Some(Variant::Gather));
        let mirror = mirrored.map(|(bank, range)| Mirror::new(bank, range));
        // One chunk holds all that a submit stages, with room for a table or for the mirror.
        let written = script.bytes_per_submit() as usize;
        let extra = mirror.as_ref().map_or(TABLE_ROOM, |mirror| mirror.bytes.len());
        Ok(Self {
            banks: layout.bank_sizes.iter().map(|&n| gpu.create(n.into(), STORAGE)).collect(),
            belt: StagingBelt::new(gpu.device.clone(), (written + extra) as u64),
            threads: Threads::new()?,
            records: vec![Vec::new(); layout.bank_sizes.len()],
            writer: None,
            long_writer: None,
            copier: None,
            reader: None,
            variant,
            gpu,
            layout,
            mirror,
        })
    }

    /// Memory whose bytes the next submit copies to `place`.
    fn stage(&mut self, place: Place, len: u32) -> BufferViewMut {
        let bank = &self.banks[place.bank as usize];
        self.belt.write_buffer(self.gpu.encoder(), bank, place.offset.into(), size(len as usize))
    }

    fn write_lists(&mut self, lists: &[Writes], data: &[u8]) {
        let (mut records, mut bank) = (mem::take(&mut self.records[0]), 0);
        for mut writes in lists.iter().map(|list| &list[..]) {
            while let Some(run) = self.layout.take_run(&mut writes) {
                if !run.is_record() {
                    self.write_run(&run, data);
                    continue;
                }
                if run.start.bank != bank {
                    self.records[bank as usize] = records;
                    bank = run.start.bank;
                    records = mem::take(&mut self.records[bank as usize]);
                }
                records.push(Record { from: run.writes[0].from, to: run.start.offset });
            }
        }
        self.records[bank as usize] = records;
        (0..self.banks.len() as u32).for_each(|bank| self.write_records(bank, data));
    }

    /// The mirror takes every record, in order. The shader keeps no order, so it gets only those
    /// that win.
    fn write_repeats(&mut self, writes: &Writes, data: &[u8]) {
        let start = self.layout.at(self.layout.whole(writes[0].to.buffer));
        let record =
            |write: &Transfer| Record { from: write.from, to: start.offset + write.to.offset };
        let records = &mut self.records[start.bank as usize];
        if self.mirror.is_none()
            && let Some(winners) = writes.winners()
        {
            // No branch depends on which write wins, since the processor could not predict it.
            records.resize(writes.len(), Record { from: 0, to: 0 });
            let mut kept = 0;
            for (write, wins) in winners {
                records[kept] = record(write);
                kept += usize::from(wins);
            }
            records.truncate(kept);
        } else {
            records.extend(writes.iter().map(record));
        }
        self.write_records(start.bank, data);
    }

    /// Long writes to one buffer are packed on all threads, and then moved by one dispatch or by a
    /// copy command each.
    fn write_long(&mut self, writes: &[Transfer], data: &[u8]) -> Result<()> {
        let start = self.layout.at(self.layout.whole(writes[0].to.buffer));
        let (gpu, bank) = (&mut self.gpu, &self.banks[start.bank as usize]);
        let pack = |to: WriteOnly<'_, [u8]>| {
            self.threads.pack(writes.iter().map(|write| write.bytes(data)), to)
        };
        let ranges = writes.iter().map(|write| (start.offset + write.to.offset, write.to.len));
        if self.variant != Some(Variant::Copies) {
            let shader = self.long_writer.get_or_insert_with(|| Scatter::new(gpu, "long_writes"));
            shader.run_long(gpu, &mut self.belt, bank, ranges, pack);
            return Ok(());
        }
        let size = size(ranges.clone().map(|(_, len)| len as usize).sum());
        let staged = self.belt.allocate(size, BufferSize::MIN);
        pack(staged.get_mapped_range_mut()?.slice(..));
        let (encoder, mut from) = (gpu.encoder(), staged.offset());
        for (to, len) in ranges {
            encoder.copy_buffer_to_buffer(staged.buffer(), from, bank, to.into(), u64::from(len));
            from += u64::from(len);
        }
        Ok(())
    }

    /// Each write is still copied by itself, since an application's would not lie end to end.
    fn write_run(&mut self, run: &Run<'_>, data: &[u8]) {
        let mut staged = self.stage(run.start, run.len);
        let mut rest = staged.slice(..);
        for write in run.writes {
            let (bytes, mut target);
            (bytes, (target, rest)) = (write.bytes(data), rest.split_at(write.to.len as usize));
            match bytes.len() {
                // With its length known, the copy is a few stores and no call.
                RECORD => target.copy_from_slice(&bytes[..RECORD]),
                _ => self.threads.copy(bytes, target),
            }
        }
        self.update_mirror(run.writes, data);
    }

    fn update_mirror(&mut self, writes: &[Transfer], data: &[u8]) {
        let Some(mirror) = &mut self.mirror else { return };
        for write in writes {
            if let Some((part, skipped)) = mirror.overlap(self.layout.at(write.to), write.to.len) {
                part.copy_from_slice(&write.bytes(data)[skipped..][..part.len()]);
            }
        }
    }

    /// Empties the bank's list.
    fn write_records(&mut self, bank: u32, data: &[u8]) {
        let mut records = mem::take(&mut self.records[bank as usize]);
        let (gpu, target) = (&mut self.gpu, &self.banks[bank as usize]);
        match &mut self.mirror {
            _ if records.is_empty() => {}
            Some(mirror) => {
                let (offset, dirty) = mirror.gather(&records, data);
                let size = size(dirty.len());
                let mut staged = self.belt.write_buffer(gpu.encoder(), target, offset.into(), size);
                self.threads.copy(dirty, staged.slice(..));
            }
            None if records.len() >= MIN_BATCH => {
                let writer = self.writer.get_or_insert_with(|| Scatter::new(gpu, "from_source"));
                writer.run(gpu, &mut self.belt, target, &records, Source::Host(data));
            }
            // The queue's writes run before the encoder's commands. With none, it is the quicker way.
            None if gpu.encoder.is_none() => {
                for record in &records {
                    gpu.queue.write_buffer(target, record.to.into(), record.bytes(data));
                }
            }
            None => {
                for record in &records {
                    let place = Place { bank, offset: record.to };
                    self.stage(place, RECORD as u32).copy_from_slice(record.bytes(data));
                }
            }
        }
        records.clear();
        self.records[bank as usize] = records;
    }

    fn close_belt(&mut self) {
        if let Some(encoder) = &self.gpu.encoder {
            self.belt.finish_and_recall_on_submit(encoder);
        }
    }
}

fn size(len: usize) -> BufferSize {
    BufferSize::new(len as u64).expect("nothing that is staged is empty")
}

impl Backend for Batched {
    fn write(&mut self, writes: &Writes, data: &[u8]) -> Result<()> {
        if writes.are_long {
            self.write_long(writes, data)?;
        } else if writes.has_repeats() {
            self.write_repeats(writes, data);
        } else {
            self.write_lists(slice::from_ref(writes), data);
        }
        Ok(())
    }

    /// One batch on one thread is done before four threads would have woken.
    fn write_on_threads(&mut self, lists: &[Writes; THREADS], data: &[u8]) -> Result<()> {
        self.write_lists(lists, data);
        Ok(())
    }

    fn copy(&mut self, source: usize, copies: &[Transfer]) -> Result<()> {
        let source = self.layout.at(Span::new(source, 0, 0));
        let (gpu, bank) = (&mut self.gpu, &self.banks[source.bank as usize]);
        let records = &mut self.records[source.bank as usize];
        for copy in copies {
            let (from, to, len) = (source.offset + copy.from, self.layout.at(copy.to), copy.to.len);
            if to.bank == source.bank {
                // wgpu has no copy within one buffer.
                ensure!(layout::is_record(len, from | to.offset), "the shader cannot do {copy:?}");
                records.push(Record { from, to: to.offset });
            } else {
                let (target, offset) = (&self.banks[to.bank as usize], to.offset.into());
                gpu.encoder().copy_buffer_to_buffer(
                    bank,
                    from.into(),
                    target,
                    offset,
                    u64::from(len),
                );
            }
        }
        if !records.is_empty() {
            let copier = self.copier.get_or_insert_with(|| Scatter::new(gpu, "within_bank"));
            copier.run(gpu, &mut self.belt, bank, records, Source::Target);
            records.clear();
        }
        Ok(())
    }

    fn clear(&mut self, spans: &[Span]) -> Result<()> {
        let encoder = self.gpu.encoder();
        for &span in spans {
            let place = self.layout.at(span);
            let bank = &self.banks[place.bank as usize];
            encoder.clear_buffer(bank, place.offset.into(), Some(span.len.into()));
            if let Some(mirror) = &mut self.mirror {
                mirror.zero(place, span.len);
            }
        }
        Ok(())
    }

    /// A small buffer keeps its range, so only the zeroing is left to do.
    fn renew(&mut self, buffer: usize) -> Result<()> {
        let whole = self.layout.whole(buffer);
        let place = self.layout.at(whole);
        if whole.len <= MAX_SMALL {
            return self.clear(&[whole]);
        }
        let shaders = [&mut self.writer, &mut self.long_writer, &mut self.copier];
        let reader = self.reader.as_mut().map(|(shader, _)| shader);
        shaders.into_iter().flatten().chain(reader).for_each(Scatter::unbind);
        let size = self.banks.remove(place.bank as usize).size();
        self.banks.insert(place.bank as usize, self.gpu.create(size, STORAGE));
        if let Some(mirror) = &mut self.mirror {
            mirror.zero(place, whole.len);
        }
        Ok(())
    }

    fn create_and_drop(&mut self, count: usize) -> Result<()> {
        self.gpu.create_and_drop(count);
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        self.close_belt();
        self.gpu.submit([]);
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        self.gpu.wait()
    }

    fn read(&mut self, span: Span, output: &mut [u8]) -> Result<()> {
        read_in_chunks(self, span, output)
    }

    fn read_many(&mut self, spans: &[Span], output: &mut [u8]) -> Result<()> {
        if self.variant == Some(Variant::Gather) {
            let range = covering(spans);
            self.submit_and_read(range)?;
            return self.gpu.collect(|bytes| pick(spans, range, bytes, output));
        }
        let start = self.layout.at(self.layout.whole(spans[0].buffer));
        let (gpu, len) = (&mut self.gpu, output.len() as u64);
        let records = &mut self.records[start.bank as usize];
        let record = |(span, to): (&Span, u32)| Record { from: start.offset + span.offset, to };
        records.extend(spans.iter().zip((0..).step_by(RECORD)).map(record));
        let new = || (Scatter::new(gpu, "from_source"), gpu.create(len, STORAGE));
        let (shader, packed) = self.reader.get_or_insert_with(new);
        let bank = Source::Buffer(&self.banks[start.bank as usize]);
        shader.run(gpu, &mut self.belt, packed, records, bank);
        records.clear();
        self.belt.finish_and_recall_on_submit(gpu.encoder());
        gpu.submit_and_read(packed, 0, len);
        self.collect(output)
    }

    fn submit_and_read(&mut self, span: Span) -> Result<()> {
        self.close_belt();
        let place = self.layout.at(span);
        let bank = &self.banks[place.bank as usize];
        self.gpu.submit_and_read(bank, place.offset.into(), span.len.into());
        Ok(())
    }

    fn collect(&mut self, output: &mut [u8]) -> Result<()> {
        self.gpu.collect(|bytes| self.threads.copy(bytes, output.into()))
    }

    fn device_bytes(&self) -> u64 {
        self.gpu.device_bytes()
    }
}
