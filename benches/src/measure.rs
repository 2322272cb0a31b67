//! Measures a workload, a scenario, the sweep or the crossovers. Each run of a workload starts a worker
//! for each side, and gives them turns in rotation.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use crate::adapter::Adapter;
use crate::engine::{self, Outcome, Scenario, Timing};
use crate::options::Options;
use crate::process::{Process, Task};
use crate::report::{Counters, Memory, Row};
use crate::sides::Entrant;
use crate::sweep::{self, Sweep};
use crate::worker::{Findings, Job, Request};
use crate::workloads::Workload;
use crate::{crossovers, name};

/// A scenario's turn is this many times a workload's. By default a side then draws over 1,000 long
/// frames, which a 99th percentile needs.
const SCENARIO_TURN: u32 = 6;
/// Each way is timed at each point of the crossovers for a fifth of a turn. There are fewer
/// than 300 such times.
const POINTS_IN_A_TURN: u32 = 5;
const CROSSOVER_POINTS: u32 = 300;
/// What the sweep may plan for filling and verifying its 3 GiB of buffers.
const SWEEP_BYTES_TIME: Duration = Duration::from_secs(15);
/// What a task on a GPU may take, besides four times its timed parts.
const SETUP_LIMIT: Duration = Duration::from_secs(15);

/// What an entrant's runs have found.
#[derive(Default)]
struct Results {
    /// Nanoseconds per operation.
    turns: Vec<f64>,
    memory: Option<Memory>,
    counters: Option<Counters>,
    uploader_queue: Option<String>,
}

pub(crate) fn measure(workload: Workload, adapter: &Adapter, options: &Options) -> Result<Row> {
    let (script, sides) = (workload.script(), options.sides());
    let playing = sides.iter().filter(|side| side.plays(workload, &script, &sides));
    let mut entrants = Vec::from_iter(playing.flat_map(|side| side.entrants(&script)));
    if entrants.is_empty() {
        return Ok(Row::new(workload));
    }
    let job =
        |entrant| Job { workload, entrant, adapter: adapter.clone(), counts: false, frugal: false };

    let (runs, turns) = if options.quick { (1, 0) } else { (options.runs, options.turns) };
    let mut results = BTreeMap::new();
    // Where a process's memory lands can move its times far more than one turn differs from the next.
    for run in 0..runs {
        let jobs = entrants.iter().map(|&entrant| Job { counts: run == 0, ..job(entrant) });
        play(&Vec::from_iter(jobs), turns, options, &mut results)?;
        entrants.rotate_left(1);
    }
    let mut row = Row::new(workload);
    for (entrant, found) in &mut results {
        row.counters.extend(found.counters.take().map(|counters| (entrant.side, counters)));
        row.uploader_queue = found.uploader_queue.take().or(row.uploader_queue);
    }
    if options.quick {
        return Ok(row);
    }
    results.iter_mut().for_each(|(&entrant, found)| row.add_times(entrant, &mut found.turns));
    results.retain(|entrant, _| entrant.variant.is_none_or(|v| row.batched_variant == Some(v)));

    // wgpu is timed with its fastest allocator, and weighed with its thriftiest, in a run of its own.
    let wgpu = results.keys().filter(|entrant| entrant.side.is_wgpu());
    let jobs = Vec::from_iter(wgpu.map(|&entrant| Job { frugal: true, ..job(entrant) }));
    results.retain(|entrant, _| !entrant.side.is_wgpu());
    play(&jobs, 0, options, &mut results)?;
    row.peak_bytes.extend(results.iter().filter_map(|(e, found)| Some((e.side, found.memory?))));
    Ok(row)
}

/// Does one run of each job, and adds what it finds to `results`.
fn play(
    jobs: &[Job],
    turns: u32,
    options: &Options,
    results: &mut BTreeMap<Entrant, Results>,
) -> Result<()> {
    let together = if options.alone || options.quick { 1 } else { jobs.len().max(1) };
    for group in jobs.chunks(together) {
        let mut workers = group.iter().map(start).collect::<Result<Vec<_>>>()?;
        workers.iter_mut().try_for_each(|(_, worker)| worker.receive::<()>())?;
        for _ in 0..turns {
            for (entrant, worker) in &mut workers {
                worker.send(&Request::Turn(Duration::from_millis(options.turn_ms.into())))?;
                results.entry(*entrant).or_default().turns.push(worker.receive()?);
            }
            workers.rotate_left(1);
        }
        workers.iter_mut().try_for_each(|(_, worker)| worker.send(&Request::Finish))?;
        for (entrant, worker) in &mut workers {
            let Findings { memory, counters, uploader_queue } = worker.receive()?;
            let found = results.entry(*entrant).or_default();
            found.memory = Some(found.memory.map_or(memory, |earlier| earlier.max(memory)));
            found.counters = found.counters.take().or(counters);
            found.uploader_queue = uploader_queue;
        }
    }
    Ok(())
}

fn start(job: &Job) -> Result<(Entrant, Process)> {
    let Entrant { side, variant } = job.entrant;
    let variant = variant.map_or(String::new(), |variant| format!(" ({})", name(variant)));
    let title = format!("{} on the side {}{variant}", name(job.workload), name(side));
    Ok((job.entrant, Process::start(title, &Task::Workload(job.clone()))?))
}

/// Plays a scenario in a process of its own. A failure or a hang is part of the outcome, so that it
/// costs no other result.
pub(crate) fn measure_scenario(
    scenario: Scenario,
    adapter: &Adapter,
    options: &Options,
) -> Outcome {
    let length = Duration::from_millis(options.turn_ms.into()) * SCENARIO_TURN;
    let timing = (!options.quick).then_some(Timing { turns: options.turns, length });
    let limit = limit(adapter, length.saturating_mul(options.turns).saturating_mul(2));
    let task = Task::Scenario(engine::Job { scenario, adapter: adapter.clone(), timing });
    let failed = |error| Outcome { error: Some(format!("{error:#}")), ..Outcome::new(scenario) };
    Process::run(name(scenario), &task, limit).unwrap_or_else(failed)
}

/// Sweeps the crossovers in a process of its own, and gives the tables.
pub(crate) fn measure_crossovers(adapter: &Adapter, options: &Options) -> Result<String> {
    let length = Duration::from_millis(options.turn_ms.into()) / POINTS_IN_A_TURN;
    let task = Task::Crossovers(crossovers::Job { adapter: adapter.clone(), length });
    Process::run("the crossovers".into(), &task, limit(adapter, length * CROSSOVER_POINTS))
}

/// Runs the sweep in a process of its own. As with a scenario, a failure costs no other result.
pub(crate) fn measure_sweep(adapter: &Adapter, options: &Options) -> Sweep {
    let length = (!options.quick).then(|| Duration::from_millis(options.turn_ms.into()) / 2);
    let job = sweep::Job { adapter: adapter.clone(), length };
    let limit = limit(adapter, job.planned() + SWEEP_BYTES_TIME);
    let sweep = Process::run("the sweep".into(), &Task::Sweep(job), limit);
    sweep.unwrap_or_else(|error| Sweep::failed(&error))
}

/// The time after which a task counts as hung, if it plans to time things for `planned`.
fn limit(adapter: &Adapter, planned: Duration) -> Duration {
    let is_slow = adapter.is_cpu || cfg!(debug_assertions);
    let setup = if is_slow { 20 * SETUP_LIMIT } else { SETUP_LIMIT };
    setup.saturating_add(planned.saturating_mul(4))
}
