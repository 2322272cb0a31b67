//! Long copies on the CPU, shared among as many threads as vkbuf uses.

use std::thread;

use anyhow::Result;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use wgpu::WriteOnly;

/// The most threads that vkbuf copies on by default.
const MAX_THREADS: usize = 8;
/// A copy longer than the first goes to the threads, in pieces of the second.
const MAX_UNSHARED: usize = 1 << 20;
const PIECE: usize = 256 << 10;

pub(super) struct Threads(ThreadPool);

impl Threads {
    pub(super) fn new() -> Result<Self> {
        let count = thread::available_parallelism()?.get().min(MAX_THREADS);
        Ok(Self(ThreadPoolBuilder::new().num_threads(count).use_current_thread().build()?))
    }

    pub(super) fn copy(&self, from: &[u8], mut to: WriteOnly<'_, [u8]>) {
        if from.len() <= MAX_UNSHARED {
            return to.copy_from_slice(from);
        }
        self.pack(from.chunks(PIECE), to);
    }

    /// Lays the pieces end to end in `to`.
    pub(super) fn pack<'a>(
        &self,
        pieces: impl Iterator<Item = &'a [u8]>,
        mut to: WriteOnly<'_, [u8]>,
    ) {
        let pair = |from: &'a [u8]| (from, to.split_off(..from.len()).expect("all the pieces fit"));
        let pairs = Vec::from_iter(pieces.map(pair)).into_par_iter();
        self.0.install(|| pairs.for_each(|(from, mut to)| to.copy_from_slice(from)));
    }
}
