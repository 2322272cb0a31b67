//! The sides: each carries out a script's steps in the best way that its API offers.

mod bare;
mod floor;
mod ours;
mod peer;

use std::sync::LazyLock;

use anyhow::Result;
use clap::ValueEnum;
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::{Deserialize, Serialize};

pub(crate) use floor::Floor;
pub(crate) use ours::Vkbuf;
pub(crate) use peer::Wgpu;

use crate::script::{Span, THREADS, Transfer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[value(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub(crate) enum Side {
    /// vkbuf with its default options
    Default,
    /// vkbuf with direct writes off
    Staged,
    /// wgpu, writing with Queue::write_buffer
    WgpuQueue,
    /// wgpu, writing with a StagingBelt
    WgpuBelt,
    /// Bare Vulkan, with no validation or tracking
    Floor,
}

/// A device with a script's buffers. Each method is the [`Step`](crate::script::Step) of its name.
pub(crate) trait Backend {
    fn write(&mut self, writes: &[Transfer], data: &[u8]) -> Result<()>;
    fn write_on_threads(&mut self, lists: &[Vec<Transfer>; THREADS], data: &[u8]) -> Result<()>;
    fn copy(&mut self, source: usize, copies: &[Transfer]) -> Result<()>;
    fn clear(&mut self, spans: &[Span]) -> Result<()>;
    fn renew(&mut self, buffer: usize) -> Result<()>;
    fn create_and_drop(&mut self, count: usize) -> Result<()>;
    fn submit(&mut self) -> Result<()>;
    fn wait(&mut self) -> Result<()>;
    fn read(&mut self, span: Span, output: &mut [u8]) -> Result<()>;
    fn submit_and_read(&mut self, span: Span) -> Result<()>;
    fn collect(&mut self, output: &mut [u8]) -> Result<()>;

    /// The most `VkDeviceMemory` that the side has held, or if it keeps no peak, what it holds now.
    fn device_bytes(&self) -> u64;
}

/// Runs `job` once on each of the writing threads. They outlive the rounds, as an engine's would:
/// starting them takes about as long as the fastest side's writes.
fn on_threads<T: Send>(job: impl Fn(usize) -> T + Sync) -> Vec<T> {
    static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
        ThreadPoolBuilder::new().num_threads(THREADS).build().expect("threads can be started")
    });
    POOL.broadcast(|thread| job(thread.index()))
}
