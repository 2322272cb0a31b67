//! The sides: each carries out a script's steps in the best way that its API offers.
//!
//! A new side needs a variant of [`Side`] and an arm in `worker::run`. One of vkbuf's goes in
//! [`Side::VKBUF`] too, and one that suits only some scripts in [`Side::plays`]. The JSON, the
//! tables, the chart and the baseline follow from those.

mod batched;
mod ours;
mod peer;
mod plain;
mod wgpu_device;

use std::collections::VecDeque;
use std::sync::LazyLock;

use anyhow::Result;
use clap::ValueEnum;
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::{Deserialize, Serialize};

pub(crate) use batched::{Batched, Variant};
pub(crate) use ours::{Vkbuf, Way, create_buffer, uploader_queue};
pub(crate) use peer::Wgpu;
pub(crate) use plain::Plain;
pub(crate) use wgpu_device::WgpuDevice;

use crate::script::{RECORD, Script, Span, THREADS, Transfer, Writes};
use crate::workloads::Workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[value(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub(crate) enum Side {
    /// vkbuf with its default options
    Default,
    /// vkbuf with direct writes off
    Staged,
    /// vkbuf with direct writes off, and a BufferWriter for each long run of writes to one buffer
    Writer,
    /// vkbuf with direct writes off, and CommandEncoder::write_buffer for each write
    Encoder,
    /// vkbuf with direct writes off, and one Queue::write_scattered for the records of each buffer
    Bulk,
    /// wgpu, writing with Queue::write_buffer
    WgpuQueue,
    /// wgpu, writing with a StagingBelt
    WgpuBelt,
    /// wgpu batched by hand: the faster of its variants
    Batched,
    /// Plain Vulkan, with no validation, tracking or shader
    // Users have stored files in which it has this name.
    #[serde(rename = "floor")]
    Vulkan,
}

impl Side {
    /// vkbuf's sides, which have counters and speed-ups. The first is the headline.
    pub(crate) const VKBUF: &[Self] =
        &[Self::Staged, Self::Writer, Self::Encoder, Self::Bulk, Self::Default];

    pub(crate) fn is_wgpu(self) -> bool {
        matches!(self, Self::WgpuQueue | Self::WgpuBelt | Self::Batched)
    }

    /// What takes its writes, if it is one of vkbuf's.
    pub(crate) fn way(self, script: &Script) -> Way {
        match self {
            _ if script.uploader => Way::Uploader,
            Self::Writer => Way::Writer,
            Self::Encoder => Way::Encoder,
            Self::Bulk => Way::Bulk,
            _ => Way::Queue,
        }
    }

    /// Whether it has anything to show on the workload, whose script this is, in a run of `sides`.
    pub(crate) fn plays(self, workload: Workload, script: &Script, sides: &[Self]) -> bool {
        match self {
            Self::Default => !workload.is_cliff(),
            // They have no uploader, and the peers that the row needs are wgpu's.
            Self::Writer | Self::Encoder | Self::Bulk | Self::Vulkan if script.uploader => false,
            // With nothing to write, it is the same code as the queue's side.
            Self::WgpuBelt => script.bytes_per_submit() > 0 || !sides.contains(&Self::WgpuQueue),
            // They are for many small writes. With no long run, the writer's is the staged side's code.
            Self::Writer | Self::Encoder => ours::has_long_run(script),
            Self::Bulk => ours::has_many_records(script),
            _ => true,
        }
    }

    /// The ways in which it can play this script. Its result is that of the fastest.
    pub(crate) fn entrants(self, script: &Script) -> Vec<Entrant> {
        let variants = if self == Self::Batched { Variant::all_for(script) } else { None };
        let entrant = |variant| Entrant { side: self, variant: Some(variant) };
        variants.map_or(vec![self.into()], |variants| variants.map(entrant).into())
    }
}

/// What one process plays: a side, in one of its variants if it has several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Entrant {
    pub(crate) side: Side,
    pub(crate) variant: Option<Variant>,
}

impl From<Side> for Entrant {
    fn from(side: Side) -> Self {
        Self { side, variant: None }
    }
}

/// What vkbuf's speed-ups are over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Peer {
    /// The better of wgpu's queue and its belt.
    CallForCall,
    Batched,
}

impl Peer {
    pub(crate) const ALL: [Self; 2] = [Self::CallForCall, Self::Batched];

    /// Its name in the JSON and in the tables' headings.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::CallForCall => "wgpu",
            Self::Batched => "batched",
        }
    }

    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::CallForCall => "wgpu, call for call",
            Self::Batched => "wgpu, batched by hand",
        }
    }
}

/// A device with a script's buffers. Each method is the [`Step`](crate::script::Step) of its name.
pub(crate) trait Backend {
    fn write(&mut self, writes: &Writes, data: &[u8]) -> Result<()>;
    fn write_on_threads(&mut self, lists: &[Writes; THREADS], data: &[u8]) -> Result<()>;
    fn copy(&mut self, source: usize, copies: &[Transfer]) -> Result<()>;
    fn clear(&mut self, spans: &[Span]) -> Result<()>;
    fn renew(&mut self, buffer: usize) -> Result<()>;
    fn create_and_drop(&mut self, count: usize) -> Result<()>;
    fn submit(&mut self) -> Result<()>;
    fn wait(&mut self) -> Result<()>;
    fn read(&mut self, span: Span, output: &mut [u8]) -> Result<()>;
    /// Only vkbuf gets spans that are not records of one buffer.
    fn read_many(&mut self, spans: &[Span], output: &mut [u8]) -> Result<()>;
    fn submit_and_read(&mut self, span: Span) -> Result<()>;
    fn collect(&mut self, output: &mut [u8]) -> Result<()>;

    /// The most `VkDeviceMemory` that the side has held, or if it keeps no peak, what it holds now.
    fn device_bytes(&self) -> u64;
}

/// The piece in which a large transfer crosses the bus, on the sides that cut it up.
const CHUNK: usize = 8 << 20;

/// Reads with three chunks in flight, so that the device copies one while the host copies another.
fn read_in_chunks(backend: &mut impl Backend, span: Span, output: &mut [u8]) -> Result<()> {
    let mut in_flight = VecDeque::new();
    for (offset, bytes) in (span.offset..).step_by(CHUNK).zip(output.chunks_mut(CHUNK)) {
        backend.submit_and_read(Span::new(span.buffer, offset, bytes.len() as u32))?;
        in_flight.push_back(bytes);
        if in_flight.len() == 3 {
            in_flight.pop_front().map_or(Ok(()), |bytes| backend.collect(bytes))?;
        }
    }
    in_flight.into_iter().try_for_each(|bytes| backend.collect(bytes))
}

/// The range from the first of these records to the last, gaps and all.
fn covering(records: &[Span]) -> Span {
    let ends = |(low, high): (u32, u32), span: &Span| (low.min(span.offset), high.max(span.offset));
    let (low, high) = records.iter().fold((u32::MAX, 0), ends);
    Span::new(records[0].buffer, low, high - low + RECORD as u32)
}

/// Takes the records out of `bytes`, which were read from the range `covering` them.
fn pick(records: &[Span], covering: Span, bytes: &[u8], output: &mut [u8]) {
    for (span, record) in records.iter().zip(output.as_chunks_mut::<RECORD>().0) {
        record.copy_from_slice(&bytes[(span.offset - covering.offset) as usize..][..RECORD]);
    }
}

/// Runs `job` once on each of the writing threads. They outlive the rounds, as an engine's would:
/// starting them takes about as long as the fastest side's writes.
fn on_threads<T: Send>(job: impl Fn(usize) -> T + Sync) -> Vec<T> {
    static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
        ThreadPoolBuilder::new().num_threads(THREADS).build().expect("threads can be started")
    });
    POOL.broadcast(|thread| job(thread.index()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workloads::Workload::*;

    fn played_by(side: Side) -> Vec<Workload> {
        let all = Workload::value_variants().iter().copied();
        all.filter(|workload| side.plays(*workload, &workload.script(), &[])).collect()
    }

    #[test]
    fn the_sides_for_small_writes_play_where_one_buffer_gets_many_in_a_row() {
        let records =
            [WriteSequential, WriteScattered, WriteFresh, WriteThreads, Frame, WriteRepeats];
        assert_eq!(played_by(Side::Bulk), records);
        for side in [Side::Writer, Side::Encoder] {
            assert_eq!(played_by(side), [&records[..], &[WriteMixed]].concat());
        }
    }
}
