//! The process that runs one workload on one side. It sleeps on its standard input, and answers
//! each [`Request`] with a line of JSON, so that only one side runs at any moment.

use std::io;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use vkbuf::{Device, DeviceOptions};
use wgpu::MemoryHints;

use crate::adapter::Adapter;
use crate::player::Player;
use crate::process::answer;
use crate::report::{Counters, Memory, counters};
use crate::script::{Pool, Script};
use crate::sides::{
    Backend, Batched, Entrant, Plain, Side, Vkbuf, Wgpu, WgpuDevice, uploader_queue,
};
use crate::workloads::Workload;

/// Pools and pipelines have settled after this many rounds.
const WARM_UP_ROUNDS: usize = 2;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) workload: Workload,
    pub(crate) entrant: Entrant,
    pub(crate) adapter: Adapter,
    /// Whether a side of vkbuf's takes its counters too.
    pub(crate) counts: bool,
    /// Whether a side of wgpu's asks it to save memory, and not time.
    pub(crate) frugal: bool,
}

/// Before the first request the worker sets up, warms up and answers `null`.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Plays rounds for this long. The answer is their median, in nanoseconds per operation.
    Turn(Duration),
    /// Verifies the bytes, answers with [`Findings`] and exits.
    Finish,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Findings {
    pub(crate) memory: Memory,
    pub(crate) counters: Option<Counters>,
    pub(crate) uploader_queue: Option<String>,
}

pub(crate) fn run(Job { workload, entrant, adapter, counts, frugal }: Job) -> Result<()> {
    let Entrant { side, variant } = entrant;
    let hints = if frugal { MemoryHints::MemoryUsage } else { MemoryHints::Performance };
    let script = &workload.script();
    let pool = &Pool::new([script]);
    let mut queue = None;
    let (memory, counters) = match side {
        Side::Default | Side::Staged | Side::Writer | Side::Encoder | Side::Bulk => {
            let options = DeviceOptions::new().adapter(adapter.index.to_string());
            let mut options = options.transfer_queue(script.uploader);
            if side != Side::Default {
                options = options.direct_writes(false);
            }
            let device = Device::new(options.clone())?;
            queue = script.uploader.then(|| uploader_queue(&device));
            let memory =
                serve(Vkbuf::new(device.clone(), script, side.way(script))?, script, pool)?;
            (memory, counts.then(|| count(&device, options, side, script, pool)).transpose()?)
        }
        Side::WgpuQueue | Side::WgpuBelt => {
            let backend =
                Wgpu::new(WgpuDevice::new(&adapter, hints)?, script, side == Side::WgpuBelt);
            (serve(backend, script, pool)?, None)
        }
        Side::Batched => {
            let backend = Batched::new(WgpuDevice::new(&adapter, hints)?, script, variant)?;
            (serve(backend, script, pool)?, None)
        }
        Side::Vulkan => (serve(Plain::new(&adapter, script)?, script, pool)?, None),
    };
    answer(&Findings { memory, counters, uploader_queue: queue })
}

fn serve<B: Backend>(backend: B, script: &Script, pool: &Pool) -> Result<Memory> {
    let mut player = Player::new(backend, script, pool)?;
    // wgpu keeps no peak, and asking is slow, so it is asked after each step of the untimed rounds.
    let mut peak = 0;
    for _ in 0..WARM_UP_ROUNDS {
        player.prepare()?;
        player.play(&script.round, |backend| peak = backend.device_bytes().max(peak))?;
    }
    answer(&())?;
    for line in io::stdin().lines() {
        match serde_json::from_str(&line?)? {
            Request::Turn(length) => answer(&player.turn(length)?)?,
            Request::Finish => {
                let device = player.backend.device_bytes().max(peak);
                let memory = Memory { device, resident: peak_resident_bytes() };
                player.verify()?;
                return Ok(memory);
            }
        }
    }
    bail!("the benchmark was stopped")
}

/// The counters of one warm round on a new, deterministic device. It borrows `host`'s `VkDevice`,
/// which can take a second to create.
fn count(
    host: &Device,
    options: DeviceOptions,
    side: Side,
    script: &Script,
    pool: &Pool,
) -> Result<Counters> {
    host.queue().flush()?.wait()?;
    host.trim();
    // SAFETY: `host` outlives this device, whose handles all drop here, and they share a queue lock.
    let device = unsafe { Device::from_raw(host.raw(), options.deterministic(true)) }?;
    let mut backend = Vkbuf::new(device.clone(), script, side.way(script))?;
    backend.threaded = false;
    let mut player = Player::new(backend, script, pool)?;
    for _ in 0..WARM_UP_ROUNDS {
        player.round()?;
    }
    player.prepare()?;
    let before = device.stats();
    player.play(&script.round, |_| {})?;
    Ok(counters(device.stats() - before))
}

/// Linux alone reports it.
fn peak_resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let figure = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(figure.trim_end_matches("kB").trim().parse::<u64>().ok()? * 1024)
}
