//! wgpu batched by hand: what its user writes who knows that wgpu's cost is per call. It is safe
//! code, validates nothing, and spins and copies on several threads as vkbuf does.
//!
//! Small buffers are ranges of one (`layout`), and adjacent writes become one write to a belt. A
//! write of 64 bytes that continues no other is a *record*. The two variants differ in how a step's
//! records travel: through a shader (`scatter`), or by way of a copy on the CPU (`mirror`).

#![deny(unsafe_code)]

mod layout;
mod mirror;
mod scatter;

use std::time::Duration;
use std::{mem, slice, thread};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::{Deserialize, Serialize};
use wgpu::util::StagingBelt;
use wgpu::{Buffer, BufferSize, BufferViewMut, WriteOnly};

use super::wgpu_device::{STORAGE, WgpuDevice};
use super::{Backend, read_in_chunks};
use crate::script::{RECORD, Script, Span, THREADS, Transfer, Writes};
use layout::{Layout, Place, Run};
use mirror::Mirror;
use scatter::Scatter;

/// Fewer records than this take a copy command each.
const MIN_BATCH: usize = 8;
/// The table of the largest batch is within this.
const TABLE_ROOM: usize = 128 << 10;
/// vkbuf's spin on a GPU, and the most threads that it copies on by default.
const SPIN: Duration = Duration::from_micros(100);
const COPY_THREADS: usize = 8;
/// A copy longer than the first goes to the threads, in pieces of the second.
const MAX_UNSHARED: usize = 1 << 20;
const PIECE: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Variant {
    Scatter,
    Gather,
}

impl Variant {
    /// On any other script the two are the same code.
    pub(super) fn differ_on(script: &Script) -> bool {
        Layout::new(script).scattered(script).is_some()
    }
}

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
    threads: ThreadPool,
    /// Kept empty between steps, for its capacity.
    records: Vec<Record>,
    /// `Some` in the gather variant.
    mirror: Option<Mirror>,
    /// The shaders for writes and for copies, each compiled when it is first needed.
    writer: Option<Scatter>,
    copier: Option<Scatter>,
}

impl Batched {
    pub(crate) fn new(
        mut gpu: WgpuDevice,
        script: &Script,
        variant: Option<Variant>,
    ) -> Result<Self> {
        // Like vkbuf, it leaves a CPU driver the core that a spin would take.
        gpu.spin = if gpu.is_cpu { Duration::ZERO } else { SPIN };
        let layout = Layout::new(script);
        let mirrored = layout.scattered(script).filter(|_| variant == Some(Variant::Gather));
        let mirror = mirrored.map(|(bank, range)| Mirror::new(bank, range));
        // One chunk holds all that a submit stages, with room for a table or for the mirror.
        let written = script.bytes_per_submit() as usize;
        let extra = mirror.as_ref().map_or(TABLE_ROOM, |mirror| mirror.bytes.len());
        let threads = thread::available_parallelism()?.get().min(COPY_THREADS);
        Ok(Self {
            banks: layout.bank_sizes.iter().map(|&n| gpu.create(n.into(), STORAGE)).collect(),
            belt: StagingBelt::new(gpu.device.clone(), (written + extra) as u64),
            threads: ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build()?,
            records: Vec::new(),
            writer: None,
            copier: None,
            gpu,
            layout,
            mirror,
        })
    }

    /// Memory whose bytes the next submit copies to `place`.
    fn stage(&mut self, place: Place, len: u32) -> BufferViewMut {
        let size = BufferSize::new(len.into()).expect("no write is empty");
        let bank = &self.banks[place.bank as usize];
        self.belt.write_buffer(self.gpu.encoder(), bank, place.offset.into(), size)
    }

    fn write_lists(&mut self, lists: &[Writes], data: &[u8]) {
        let (mut records, mut bank) = (mem::take(&mut self.records), 0);
        for mut writes in lists.iter().map(|list| &list[..]) {
            while let Some(run) = self.layout.take_run(&mut writes) {
                if !run.is_record() {
                    self.write_run(&run, data);
                    continue;
                }
                if run.start.bank != bank {
                    self.write_records(bank, &mut records, data);
                    bank = run.start.bank;
                }
                records.push(Record { from: run.writes[0].from, to: run.start.offset });
            }
        }
        self.write_records(bank, &mut records, data);
        self.records = records;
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
                _ => copy(&self.threads, bytes, target),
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

    /// Empties `records`.
    fn write_records(&mut self, bank: u32, records: &mut Vec<Record>, data: &[u8]) {
        let (gpu, target) = (&mut self.gpu, &self.banks[bank as usize]);
        match &mut self.mirror {
            _ if records.is_empty() => {}
            Some(mirror) => {
                let (offset, dirty) = mirror.gather(records, data);
                let size = BufferSize::new(dirty.len() as u64).expect("there are records");
                let mut staged = self.belt.write_buffer(gpu.encoder(), target, offset.into(), size);
                copy(&self.threads, dirty, staged.slice(..));
            }
            None if records.len() >= MIN_BATCH => {
                let writer = self.writer.get_or_insert_with(|| Scatter::new(gpu, "from_scratch"));
                writer.run(gpu, &mut self.belt, target, records, Some(data));
            }
            // The queue's writes run before the encoder's commands. With none, it is the quicker way.
            None if gpu.encoder.is_none() => {
                for record in &*records {
                    gpu.queue.write_buffer(target, record.to.into(), record.bytes(data));
                }
            }
            None => {
                for record in &*records {
                    let place = Place { bank, offset: record.to };
                    self.stage(place, RECORD as u32).copy_from_slice(record.bytes(data));
                }
            }
        }
        records.clear();
    }

    fn close_belt(&mut self) {
        if let Some(encoder) = &self.gpu.encoder {
            self.belt.finish_and_recall_on_submit(encoder);
        }
    }
}

fn copy(threads: &ThreadPool, from: &[u8], mut to: WriteOnly<'_, [u8]>) {
    if from.len() <= MAX_UNSHARED {
        return to.copy_from_slice(from);
    }
    let piece = |from: &[u8]| to.split_off(..from.len()).expect("the two are of one length");
    let pieces = Vec::from_iter(from.chunks(PIECE).map(piece));
    let pieces = pieces.into_par_iter().zip(from.par_chunks(PIECE));
    threads.install(|| pieces.for_each(|(mut to, from)| to.copy_from_slice(from)));
}

impl Backend for Batched {
    fn write(&mut self, writes: &Writes, data: &[u8]) -> Result<()> {
        self.write_lists(slice::from_ref(writes), data);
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
        for copy in copies {
            let (from, to, len) = (source.offset + copy.from, self.layout.at(copy.to), copy.to.len);
            if to.bank == source.bank {
                // wgpu has no copy within one buffer.
                ensure!(layout::is_record(len, from | to.offset), "the shader cannot do {copy:?}");
                self.records.push(Record { from, to: to.offset });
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
        if !self.records.is_empty() {
            let copier = self.copier.get_or_insert_with(|| Scatter::new(gpu, "within_bank"));
            copier.run(gpu, &mut self.belt, bank, &self.records, None);
            self.records.clear();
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
        if place.bank == 0 {
            return self.clear(&[whole]);
        }
        self.writer.iter_mut().chain(&mut self.copier).for_each(Scatter::unbind);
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

    fn submit_and_read(&mut self, span: Span) -> Result<()> {
        self.close_belt();
        let place = self.layout.at(span);
        let bank = &self.banks[place.bank as usize];
        self.gpu.submit_and_read(bank, place.offset.into(), span.len.into());
        Ok(())
    }

    fn collect(&mut self, output: &mut [u8]) -> Result<()> {
        self.gpu.collect(|bytes| copy(&self.threads, bytes, output.into()))
    }

    fn device_bytes(&self) -> u64 {
        self.gpu.device_bytes()
    }
}
