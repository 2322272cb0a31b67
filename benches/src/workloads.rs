//! The workloads. docs/benchmark.md describes each in words.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::script::{RECORD, Script, Span, Step, THREADS, Transfer, Writes};

const KIB: u32 = 1 << 10;
const MIB: u32 = 1 << 20;
/// A small write, and the distance between two that are scattered.
const SMALL: u32 = RECORD as u32;
const STRIDE: u32 = 256;
const WRITES: u32 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[value(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub(crate) enum Workload {
    WriteSequential,
    WriteScattered,
    WriteFresh,
    WriteManyBuffers,
    WriteThreads,
    WriteSubmit,
    #[value(name = "upload_1m")]
    #[serde(rename = "upload_1m")]
    Upload1m,
    #[value(name = "upload_16m")]
    #[serde(rename = "upload_16m")]
    Upload16m,
    #[value(name = "upload_256m")]
    #[serde(rename = "upload_256m")]
    Upload256m,
    #[value(name = "read_4b")]
    #[serde(rename = "read_4b")]
    Read4b,
    #[value(name = "read_256m")]
    #[serde(rename = "read_256m")]
    Read256m,
    CreateDrop,
    ClearSmall,
    ClearLarge,
    CopySmall,
    Frame,
    WriteRepeats,
    WriteSpread,
    WriteMixed,
    UploadSmall,
    ReadSmall,
}

impl Workload {
    /// Whether it is an ordinary shape of work on which a library that was tuned for the others may be
    /// many times slower. It runs with direct writes off.
    pub(crate) fn is_cliff(self) -> bool {
        use Workload::{ReadSmall, UploadSmall, WriteMixed, WriteRepeats, WriteSpread};
        matches!(self, WriteRepeats | WriteSpread | WriteMixed | UploadSmall | ReadSmall)
    }

    pub(crate) fn script(self) -> Script {
        match self {
            Self::WriteSequential => {
                let spans = (0..WRITES).map(|i| Span::new(0, i * SMALL, SMALL));
                batch(vec![WRITES * SMALL], WRITES, [Step::Write(packed(0, spans))])
            }
            Self::WriteScattered => {
                batch(vec![WRITES * STRIDE], WRITES, [Step::Write(packed(0, scattered(0, WRITES)))])
            }
            Self::WriteFresh => write_fresh(),
            Self::WriteManyBuffers => {
                let spans = (0..1000).map(|buffer| Span::new(buffer, 0, SMALL));
                batch(vec![STRIDE; 1000], 1000, [Step::Write(packed(0, spans))])
            }
            Self::WriteThreads => {
                let each = WRITES / THREADS as u32;
                let list = |thread| packed(thread as u32 * each * SMALL, scattered(thread, each));
                let step = Step::WriteOnThreads(Box::new(std::array::from_fn(list)));
                batch(vec![each * STRIDE; THREADS], WRITES, [step])
            }
            Self::WriteSubmit => {
                let writes = packed(0, scattered(0, 30));
                let alone = |&write| Step::Write(Writes::from_iter([write]));
                let steps = writes.iter().flat_map(|write| [alone(write), Step::Submit]);
                plain(vec![30 * STRIDE], 30, steps.chain([Step::Wait]))
            }
            Self::Upload1m => upload(MIB),
            Self::Upload16m => upload(16 * MIB),
            Self::Upload256m => upload(256 * MIB),
            Self::Read4b => plain(vec![4 * KIB], 1, [Step::Read(Span::new(0, 0, 4))]),
            Self::Read256m => plain(vec![256 * MIB], 1, [Step::Read(Span::new(0, 0, 256 * MIB))]),
            // The round leaves no bytes, so the check is that one more new buffer reads as zeros.
            Self::CreateDrop => Script {
                last: vec![Step::Renew(0)],
                ..plain(vec![4 * KIB], 100, [Step::CreateAndDrop(100)])
            },
            Self::ClearSmall => {
                clear(10_000 * 512, (0..10_000).map(|i| Span::new(0, i * 512, 256)).collect())
            }
            Self::ClearLarge => clear(256 * MIB, vec![Span::new(0, 0, 256 * MIB)]),
            Self::CopySmall => copy_small(),
            Self::Frame => frames(),
            Self::WriteRepeats => write_repeats(),
            Self::WriteSpread => write_spread(),
            Self::WriteMixed => write_mixed(),
            Self::UploadSmall => Script { uploader: true, ..Self::WriteScattered.script() },
            Self::ReadSmall => Script {
                prepare: finished([Step::Write(whole(0, WRITES * STRIDE))]),
                ..plain(vec![WRITES * STRIDE], WRITES, [Step::ReadMany(scattered(0, WRITES))])
            },
        }
    }
}

pub(crate) fn plain(
    sizes: Vec<u32>,
    operations: u32,
    round: impl IntoIterator<Item = Step>,
) -> Script {
    Script { sizes, operations, round: round.into_iter().collect(), ..Script::default() }
}

/// A round of `steps`, one submit and one wait.
pub(crate) fn batch(
    sizes: Vec<u32>,
    operations: u32,
    steps: impl IntoIterator<Item = Step>,
) -> Script {
    plain(sizes, operations, finished(steps))
}

fn finished(steps: impl IntoIterator<Item = Step>) -> Vec<Step> {
    steps.into_iter().chain([Step::Submit, Step::Wait]).collect()
}

/// Small spans at the stride, in a random order that depends on the buffer.
fn scattered(buffer: usize, count: u32) -> Vec<Span> {
    let mut spans = Vec::from_iter((0..count).map(|i| Span::new(buffer, i * STRIDE, SMALL)));
    fastrand::Rng::with_seed(buffer as u64).shuffle(&mut spans);
    spans
}

/// Fills `spans` from consecutive bytes of the source.
pub(crate) fn packed(mut from: u32, spans: impl IntoIterator<Item = Span>) -> Writes {
    let next = |to: Span| {
        from += to.len;
        Transfer { from: from - to.len, to }
    };
    spans.into_iter().map(next).collect()
}

fn whole<T: FromIterator<Transfer>>(buffer: usize, size: u32) -> T {
    T::from_iter([Transfer { from: 0, to: Span::new(buffer, 0, size) }])
}

fn upload(size: u32) -> Script {
    batch(vec![size], 1, [Step::Write(whole(0, size))])
}

/// The old buffer is filled before it is dropped, so that memory which comes back needs zeroing.
fn write_fresh() -> Script {
    let size = WRITES * STRIDE;
    let writes = Step::Write(packed(0, scattered(0, WRITES)));
    Script {
        prepare: finished([Step::Copy(2, whole(0, size))]),
        ..batch(vec![size; 3], WRITES, [Step::Renew(0), writes, Step::Copy(0, whole(1, size))])
    }
}

/// Every round clears bytes that hold data: they are copied in again from a second buffer.
fn clear(size: u32, spans: Vec<Span>) -> Script {
    let sizes = vec![size, MIB];
    let refill = crate::script::pieces(&sizes[..1]).map(|to| Transfer { from: 0, to }).collect();
    Script {
        prepare: finished([Step::Copy(1, refill)]),
        ..batch(sizes, spans.len() as u32, [Step::Clear(spans)])
    }
}

fn copy_small() -> Script {
    let size = 1000 * STRIDE;
    let pairs = scattered(0, 1000).into_iter().zip(scattered(1, 1000));
    let copies = pairs.map(|(from, to)| Transfer { from: from.offset, to }).collect();
    Script {
        prepare: finished([Step::Write(whole(0, size))]),
        ..batch(vec![size; 2], 1000, [Step::Copy(0, copies)])
    }
}

/// Each frame's data differs from the last one's, and its read is of what it has just written, so
/// a write that overtakes an earlier frame shows in the output.
fn frames() -> Script {
    const FRAMES: u32 = 30;
    const IN_FLIGHT: u32 = 2;
    const READ: u32 = 256;
    let [objects, stream, counters, first_material] = [0, 1, 2, 3];
    let mut sizes = vec![2000 * STRIDE, 4 * MIB, 64 * KIB];
    sizes.extend([KIB; 200]);
    let materials = (first_material..sizes.len()).map(|buffer| Span::new(buffer, 0, KIB));
    let small = Vec::from_iter(scattered(objects, 2000).into_iter().chain(materials));
    let mut round = Vec::new();
    for frame in 0..FRAMES {
        let spans = small.iter().copied().chain([Span::new(stream, 0, 4 * MIB)]);
        round.extend((frame >= IN_FLIGHT).then_some(Step::Collect(READ)));
        round.extend([
            Step::Write(packed(frame * SMALL, spans)),
            Step::CreateAndDrop(20),
            Step::Clear(vec![Span::new(counters, 0, 64 * KIB)]),
            Step::SubmitAndRead(Span::new(stream, 0, READ)),
        ]);
    }
    round.extend((0..IN_FLIGHT).map(|_| Step::Collect(READ)));
    Script { shared: true, ..plain(sizes, FRAMES, round) }
}

fn write_repeats() -> Script {
    const PLACES: u32 = 16_384;
    let mut random = fastrand::Rng::with_seed(8);
    let spans = (0..WRITES).map(|_| Span::new(0, random.u32(..PLACES) * SMALL, SMALL));
    batch(vec![PLACES * SMALL], WRITES, [Step::Write(packed(0, spans).with_repeats(PLACES))])
}

/// Each buffer gets five writes, one at random in each fifth, and all come in one random order.
fn write_spread() -> Script {
    const BUFFERS: u32 = 2000;
    const SIZE: u32 = 200 * KIB;
    const PART: u32 = SIZE / (WRITES / BUFFERS);
    let mut random = fastrand::Rng::with_seed(9);
    let mut spans = Vec::from_iter((0..WRITES).map(|i| {
        let offset = i / BUFFERS * PART + random.u32(..PART / STRIDE) * STRIDE;
        Span::new((i % BUFFERS) as usize, offset, SMALL)
    }));
    random.shuffle(&mut spans);
    batch(vec![SIZE; BUFFERS as usize], WRITES, [Step::Write(packed(0, spans))])
}

/// Even the longest write has a gap after it.
fn write_mixed() -> Script {
    const COUNT: u32 = 1000;
    const DISTANCE: u32 = 33 * KIB;
    let mut random = fastrand::Rng::with_seed(10);
    let span = |i| Span::new(0, i * DISTANCE, 4 * random.u32(KIB / 4..=32 * KIB / 4));
    let mut spans = Vec::from_iter((0..COUNT).map(span));
    random.shuffle(&mut spans);
    batch(vec![COUNT * DISTANCE], COUNT, [Step::Write(packed(0, spans))])
}
