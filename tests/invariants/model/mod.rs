//! The whole Rust API against plain byte arrays.
//!
//! A program is a list of [`Step`]s. Each draws its arguments from its own seed, mostly valid and
//! sometimes not, so that removing a step while shrinking leaves the others much as they were. The
//! model works out each call's verdict from the rules alone, and applies the call to its own bytes
//! only if it succeeds.

mod arguments;
mod batches;
mod buffers;
mod encoders;
mod frames;
mod mapping;
mod pools;
mod transfers;

use std::fmt::Arguments;

use ash::vk;
use fastrand::Rng;
use vkbuf::{Buffer, BufferUsages as Usages, CommandBuffer, ErrorKind, Pending, ReadBytes};
use vkbuf::{Location, Submission, WriteView};

use crate::common::Gpu;
use crate::engine::Engine;
use crate::sim::Fault;

const SLOTS: usize = 10;
const ENCODERS: usize = 3;

type Action = fn(&mut Model<'_>);

/// What a step can do, and how often.
const ACTIONS: [(u32, Action); 34] = [
    (50, |model| model.create()),
    (10, |model| model.destroy()),
    (10, |model| model.drop_buffer()),
    (190, |model| model.write()),
    (3, |model| model.write_many()),
    (25, |model| model.write_scattered()),
    (25, |model| model.defragment()),
    (25, |model| model.read()),
    (25, |model| model.collect_read()),
    (15, |model| model.read_into()),
    (190, |model| model.encode()),
    (3, |model| model.copy_many()),
    (45, |model| model.finish()),
    (40, |model| model.submit()),
    (35, |model| model.map()),
    (25, |model| model.await_map()),
    (60, |model| model.view()),
    (30, |model| model.drop_view()),
    (70, |model| model.unmap()),
    (15, |model| model.share()),
    (13, |model| model.unshare()),
    (40, |model| model.run_engine()),
    (40, |model| model.use_arena()),
    (10, |model| model.use_host_pointer()),
    (20, |model| model.begin_write_view()),
    (20, |model| model.end_write_view()),
    (15, |model| model.use_writer()),
    (20, |model| model.upload_at_once()),
    (20, |model| model.upload_later()),
    (15, |model| model.flush()),
    (10, |model| model.await_submission()),
    (15, |model| model.housekeep()),
    (5, |model| model.inspect()),
    (15, |model| model.inject()),
];

/// The seed of one action and its arguments.
pub(crate) type Step = u64;

/// The class of error that a call must give, if any.
type Verdict = Result<(), ErrorKind>;

fn require(rule: bool, kind: ErrorKind) -> Verdict {
    if rule { Ok(()) } else { Err(kind) }
}

fn valid(rule: bool) -> Verdict {
    require(rule, ErrorKind::Validation)
}

/// What the model knows of a buffer.
struct Shadow {
    bytes: Vec<u8>,
    usage: Usages,
    foreign: bool,
    destroyed: bool,
    /// Its location promises a host pointer.
    has_pointer: bool,
    /// What its offset is a multiple of.
    alignment: u64,
    mapping: Option<mapping::Mapping>,
}

impl Shadow {
    fn new(bytes: Vec<u8>, usage: Usages) -> Self {
        Self {
            bytes,
            usage,
            foreign: false,
            destroyed: false,
            has_pointer: false,
            alignment: 256,
            mapping: None,
        }
    }

    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// The queue may use it.
    fn available(&self) -> bool {
        !self.destroyed && self.mapping.is_none()
    }

    fn allows(&self, usage: Usages) -> bool {
        !self.foreign && self.usage.contains(usage)
    }

    fn at(&mut self, offset: u64, len: u64) -> &mut [u8] {
        &mut self.bytes[offset as usize..][..len as usize]
    }
}

/// A buffer, and the index of its shadow.
#[derive(Clone)]
struct Handle {
    id: usize,
    buffer: Buffer,
}

pub(crate) struct Model<'a> {
    gpu: &'a Gpu,
    engine: Engine,
    rng: Rng,
    /// Prints each call.
    pub trace: bool,
    /// Lets steps inject out-of-memory faults, and accepts that error from any call after one.
    pub faulty: bool,
    /// The fallible calls made, and how many of them were refused.
    pub calls: u64,
    pub refusals: u64,
    shadows: Vec<Shadow>,
    slots: [Option<Handle>; SLOTS],
    /// A buffer of another device.
    foreign: Handle,
    encoders: [Option<encoders::Encoder>; ENCODERS],
    finished: Vec<(CommandBuffer, encoders::Script)>,
    views: Vec<mapping::View>,
    reads: Vec<(Pending<ReadBytes>, Vec<u8>)>,
    submissions: Vec<Submission>,
    /// Each with its buffer, its offset and what it holds.
    write_views: Vec<(WriteView, usize, u64, Vec<u8>)>,
    batches: batches::Batches,
    pool: Option<vkbuf::Pool>,
    guards: Vec<frames::Guard>,
    frames: Option<frames::Frames>,
    /// The buffers that the engine has used since its last barrier.
    engine_used: Vec<usize>,
}

impl<'a> Model<'a> {
    pub(crate) fn new(gpu: &'a Gpu, foreign: &Buffer) -> Self {
        let shadow = Shadow {
            foreign: true,
            ..Shadow::new(vec![0; foreign.size() as usize], foreign.usage())
        };
        Self {
            gpu,
            engine: Engine::beside(gpu),
            rng: Rng::with_seed(0),
            trace: false,
            faulty: false,
            calls: 0,
            refusals: 0,
            shadows: vec![shadow],
            slots: Default::default(),
            foreign: Handle { id: 0, buffer: foreign.clone() },
            encoders: Default::default(),
            finished: Vec::new(),
            views: Vec::new(),
            reads: Vec::new(),
            submissions: Vec::new(),
            write_views: Vec::new(),
            batches: Default::default(),
            pool: None,
            guards: Vec::new(),
            frames: None,
            engine_used: Vec::new(),
        }
    }

    pub(crate) fn step(&mut self, step: Step) {
        self.rng = Rng::with_seed(step);
        let mut draw = self.rng.u32(..ACTIONS.iter().map(|(weight, _)| weight).sum::<u32>());
        for (weight, action) in ACTIONS {
            match draw.checked_sub(weight) {
                Some(rest) => draw = rest,
                None => return action(self),
            }
        }
    }

    /// Completes all that is pending, and compares every buffer that can be read.
    pub(crate) fn conclude(&mut self) {
        self.heal();
        self.faulty = false;
        while !self.views.is_empty() {
            self.drop_view();
        }
        while !self.write_views.is_empty() {
            self.end_write_view();
        }
        self.end_batches();
        while !self.reads.is_empty() {
            self.collect_read();
        }
        for handle in self.slots.clone().into_iter().flatten() {
            self.unmap_buffer(&handle);
            self.compare(&handle);
        }
        let (report, limits) = (self.gpu.memory_report(), self.gpu.limits());
        assert!(report.peak_staging_bytes <= limits.staging_budget, "{report:?}");
    }

    /// The buffers that the program holds.
    pub(crate) fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.slots.iter().flatten().map(|handle| &handle.buffer)
    }

    fn note(&self, what: Arguments<'_>) {
        if self.trace {
            println!("{what}");
        }
    }

    /// Compares a call's result with its verdict, and gives its value if it succeeded.
    #[track_caller]
    fn judge<T>(
        &mut self,
        call: Arguments<'_>,
        result: vkbuf::Result<T>,
        verdict: Verdict,
    ) -> Option<T> {
        self.calls += 1;
        self.refusals += u64::from(result.is_err());
        let error = result.as_ref().err();
        self.note(format_args!("{call}: {:?}", error.map(vkbuf::Error::kind)));
        if !self.ran_out(&result) {
            assert_eq!(error.map(vkbuf::Error::kind), verdict.err(), "{call} gave {error:?}");
        }
        result.ok()
    }

    /// Whether an injected fault explains the result.
    fn ran_out<T>(&self, result: &vkbuf::Result<T>) -> bool {
        self.faulty && result.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory)
    }

    /// Makes a call, and if an injected fault stops it, makes it again with none.
    fn insist<T>(&self, mut call: impl FnMut() -> vkbuf::Result<T>) -> vkbuf::Result<T> {
        let first = call();
        if !self.ran_out(&first) {
            return first;
        }
        self.heal();
        call().inspect_err(|error| assert_ne!(error.kind(), ErrorKind::OutOfMemory, "{error}"))
    }

    fn heal(&self) {
        self.gpu.sim.iter().for_each(|sim| sim.heal());
    }

    fn inject(&mut self) {
        let Some(sim) = self.gpu.sim.as_ref().filter(|_| self.faulty) else { return };
        let results =
            [vk::Result::ERROR_OUT_OF_HOST_MEMORY, vk::Result::ERROR_OUT_OF_DEVICE_MEMORY];
        let (skip, result) = (self.rng.u64(..12), results[self.rng.usize(..2)]);
        let fault = if self.rarely(4) { Fault::Lasting(result) } else { Fault::Once(result) };
        self.note(format_args!("inject({skip}, {fault:?})"));
        sim.inject(skip, fault);
    }

    fn housekeep(&mut self) {
        match self.rng.u8(..6) {
            4 => self.gpu.queue.drop_later(self.pool.take()),
            5 => self.check_memory_map(),
            0 => drop(self.judge(format_args!("poll()"), self.gpu.poll(), Ok(()))),
            3 => {
                let location = self.one_of(&[Location::Device, Location::Host]);
                let bytes = self.one_of(&[0, 1000, 3 << 20, u64::MAX]);
                let verdict = require(bytes < u64::MAX, ErrorKind::OutOfMemory);
                let result = self.gpu.reserve(location, bytes);
                self.judge(format_args!("reserve({location:?}, {bytes})"), result, verdict);
            }
            1 => {
                self.note(format_args!("trim()"));
                self.gpu.trim();
            }
            _ => {
                self.note(format_args!("the device catches up"));
                self.gpu.sim.iter().for_each(|sim| sim.catch_up());
            }
        }
    }
}

impl Drop for Model<'_> {
    /// vkbuf may use the engine's semaphore until a flush has finished.
    fn drop(&mut self) {
        self.heal();
        self.engine.wait_idle();
        let _ = self.gpu.queue.flush().and_then(|flushed| flushed.wait());
    }
}
