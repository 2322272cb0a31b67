//! A workload as plain data, so that every side and the verifier do exactly the same thing.
//!
//! Writes take their bytes from one pool of random data, through a window that moves every round.
//! Every round writes the same places, so the last round alone decides what the buffers hold, and
//! a round that did nothing leaves the wrong bytes.

mod writes;

use std::ops::Range;
use std::sync::LazyLock;

pub(crate) use writes::{Group, Writes};

/// The length of a small write. Sides that can, copy it with that length known to the compiler.
pub(crate) const RECORD: usize = 64;
/// The size of each buffer of [`Step::CreateAndDrop`].
pub(crate) const TRANSIENT_SIZE: u32 = 4096;
/// The number of threads in [`Step::WriteOnThreads`].
pub(crate) const THREADS: usize = 4;

/// The window moves by a cache line, so its alignment never changes, and comes back after a page.
const WINDOW_STEP: usize = 64;
const WINDOWS: usize = 64;
pub(crate) const WINDOW_RANGE: usize = WINDOWS * WINDOW_STEP;
const PIECE: u32 = 1 << 20;

/// Bytes of one buffer, which is named by its index in [`Script::sizes`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub(crate) buffer: usize,
    pub(crate) offset: u32,
    pub(crate) len: u32,
}

impl Span {
    pub(crate) fn new(buffer: usize, offset: u32, len: u32) -> Self {
        Self { buffer, offset, len }
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.offset as usize..(self.offset + self.len) as usize
    }
}

/// A write or a copy. `from` is an offset in the window, or in the step's source buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    pub(crate) from: u32,
    pub(crate) to: Span,
}

impl Transfer {
    #[inline]
    pub(crate) fn bytes(self, source: &[u8]) -> &[u8] {
        &source[self.from as usize..][..self.to.len as usize]
    }
}

/// Between two submits, writes come before copies and clears, as they do in WebGPU. No two items
/// of one step overlap, unless it is a list of writes [with repeats](Writes::with_repeats).
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Write(Writes),
    /// Each list goes to a buffer of its own.
    WriteOnThreads(Box<[Writes; THREADS]>),
    /// Copies from this buffer.
    Copy(usize, Vec<Transfer>),
    Clear(Vec<Span>),
    /// Drops this buffer, which is idle, and creates a new one in its place.
    Renew(usize),
    /// Creates this many buffers, then drops them.
    CreateAndDrop(usize),
    Submit,
    /// Waits for the last submit.
    Wait,
    /// Reads into the output, and blocks.
    Read(Span),
    /// Reads each span into the output, with one submit for all, and blocks.
    ReadMany(Vec<Span>),
    /// Submits, with a read after everything else.
    SubmitAndRead(Span),
    /// Waits for the oldest such read, of this length, and adds it to the output.
    Collect(u32),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Script {
    /// The buffers. Each starts out full of random bytes.
    pub(crate) sizes: Vec<u32>,
    /// Whether an engine's own commands may be using the buffers.
    pub(crate) shared: bool,
    /// Whether vkbuf writes through an `Uploader`.
    pub(crate) uploader: bool,
    /// Before every round, untimed.
    pub(crate) prepare: Vec<Step>,
    /// The timed part. It leaves the device idle.
    pub(crate) round: Vec<Step>,
    /// Once, before the bytes are verified.
    pub(crate) last: Vec<Step>,
    /// What a round's time is divided by.
    pub(crate) operations: u32,
}

impl Step {
    /// Its writes, by thread.
    pub(crate) fn write_lists(&self) -> &[Writes] {
        match self {
            Self::Write(writes) => std::slice::from_ref(writes),
            Self::WriteOnThreads(lists) => &lists[..],
            _ => &[],
        }
    }

    pub(crate) fn writes(&self) -> impl Iterator<Item = &Transfer> {
        self.write_lists().iter().flat_map(|list| list.iter())
    }

    /// How many bytes the step adds to the output.
    pub(crate) fn output_len(&self) -> usize {
        match *self {
            Self::Read(Span { len, .. }) | Self::Collect(len) => len as usize,
            Self::ReadMany(ref spans) => spans.iter().map(|span| span.len as usize).sum(),
            _ => 0,
        }
    }
}

impl Script {
    /// The lists of writes in a round.
    pub(crate) fn write_lists(&self) -> impl Iterator<Item = &Writes> {
        self.round.iter().flat_map(Step::write_lists)
    }

    /// The bytes that a round writes before its first submit.
    pub(crate) fn bytes_per_submit(&self) -> u64 {
        let submits = |step: &&Step| matches!(step, Step::Submit | Step::SubmitAndRead(_));
        let steps = self.round.iter().take_while(|step| !submits(step));
        steps.flat_map(Step::writes).map(|write| u64::from(write.to.len)).sum()
    }
}

/// The random bytes behind some scripts. They are the same in every process.
pub(crate) struct Pool(Vec<u8>);

impl Pool {
    pub(crate) fn new<'a>(scripts: impl IntoIterator<Item = &'a Script>) -> Self {
        let steps =
            scripts.into_iter().flat_map(|script| script.prepare.iter().chain(&script.round));
        let writes = steps.flat_map(Step::writes);
        let len = writes.map(|write| write.from + write.to.len).max().unwrap_or(0);
        let mut bytes = vec![0; len as usize + WINDOW_RANGE];
        let noise = Noise::new(1);
        (0..).zip(bytes.chunks_mut(PIECE as usize)).for_each(|(index, to)| noise.fill(index, to));
        Self(bytes)
    }

    pub(crate) fn window(&self, round: usize) -> &[u8] {
        &self.0[round % WINDOWS * WINDOW_STEP..]
    }
}

/// Cuts buffers into pieces that are small enough not to show in a side's peak memory.
pub(crate) fn pieces(sizes: &[u32]) -> impl Iterator<Item = Span> {
    sizes.iter().enumerate().flat_map(|(buffer, &size)| {
        let piece = move |offset| Span::new(buffer, offset, PIECE.min(size - offset));
        (0..size).step_by(PIECE as usize).map(piece)
    })
}

/// What one of [`pieces`] holds before the first round.
pub(crate) fn initial_bytes(piece: Span) -> Vec<u8> {
    static NOISE: LazyLock<Noise> = LazyLock::new(|| Noise::new(2));
    let mut bytes = vec![0; piece.len as usize];
    // A buffer of more than 256 pieces is its script's only one.
    NOISE.fill(piece.buffer * 256 + (piece.offset / PIECE) as usize, &mut bytes);
    bytes
}

/// One piece of random bytes, whose rotations serve as many. A debug build would take seconds to
/// generate 256 MiB afresh, in every process.
struct Noise(Vec<u8>);

impl Noise {
    fn new(seed: u64) -> Self {
        let mut bytes = vec![0; PIECE as usize];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        Self(bytes)
    }

    /// The step is odd, so each of the first 2^20 indices has a rotation of its own.
    fn fill(&self, index: usize, to: &mut [u8]) {
        let (end, start) = self.0.split_at(index * 4099 % self.0.len());
        let (first, second) = to.split_at_mut(start.len().min(to.len()));
        first.copy_from_slice(&start[..first.len()]);
        second.copy_from_slice(&end[..second.len()]);
    }
}
