//! Measures one workload. Each run starts a worker for each side, and gives them turns in rotation.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;

use crate::adapter::Adapter;
use crate::name;
use crate::options::Options;
use crate::report::{Counters, Memory, Row};
use crate::sides::Entrant;
use crate::worker::{ANSWER, Findings, Job, Request};
use crate::workloads::Workload;

/// What an entrant's runs have found.
#[derive(Default)]
struct Results {
    /// Nanoseconds per operation.
    turns: Vec<f64>,
    memory: Option<Memory>,
    counters: Option<Counters>,
}

pub(crate) fn measure(workload: Workload, adapter: &Adapter, options: &Options) -> Result<Row> {
    let (script, sides) = (workload.script(), options.sides());
    let playing = sides.iter().filter(|side| side.plays(&script, &sides));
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
        let mut workers = group.iter().map(Worker::start).collect::<Result<Vec<_>>>()?;
        workers.iter_mut().try_for_each(Worker::receive::<()>)?;
        for _ in 0..turns {
            for worker in &mut workers {
                worker.send(&Request::Turn(Duration::from_millis(options.turn_ms.into())))?;
                results.entry(worker.entrant).or_default().turns.push(worker.receive()?);
            }
            workers.rotate_left(1);
        }
        workers.iter_mut().try_for_each(|worker| worker.send(&Request::Finish))?;
        for worker in &mut workers {
            let Findings { memory, counters } = worker.receive()?;
            let found = results.entry(worker.entrant).or_default();
            found.memory = Some(found.memory.map_or(memory, |earlier| earlier.max(memory)));
            found.counters = found.counters.take().or(counters);
        }
    }
    Ok(())
}

/// The variables that would change what a side measures. Workers do not get them.
pub(crate) fn vkbuf_variables() -> impl Iterator<Item = OsString> {
    let names = env::vars_os().map(|(name, _)| name);
    names.filter(|name| name.to_string_lossy().to_uppercase().starts_with("VKBUF_"))
}

struct Worker {
    entrant: Entrant,
    title: String,
    process: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    fn start(job: &Job) -> Result<Self> {
        let Entrant { side, variant } = job.entrant;
        let variant = variant.map_or(String::new(), |variant| format!(" ({})", name(variant)));
        let title = format!("{} on the side {}{variant}", name(job.workload), name(side));
        let mut command = Command::new(env::current_exe()?);
        command.arg("--worker").arg(serde_json::to_string(job)?);
        for variable in vkbuf_variables() {
            command.env_remove(variable);
        }
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = process.with_context(|| format!("cannot start {title}"))?;
        let requests = process.stdin.take().expect("it is piped");
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        Ok(Self { entrant: job.entrant, title, process, requests, answers })
    }

    fn send(&mut self, request: &Request) -> Result<()> {
        let line = serde_json::to_string(request)? + "\n";
        self.requests.write_all(line.as_bytes()).with_context(|| format!("{} stopped", self.title))
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        for line in (&mut self.answers).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            match line.split_once(ANSWER) {
                Some((_, answer)) => return Ok(serde_json::from_str(answer)?),
                None => eprintln!("{line}"),
            }
        }
        bail!("{} failed ({})", self.title, self.process.wait()?)
    }
}

impl Drop for Worker {
    /// A worker that has answered has nothing left to do, and one that has not is not needed.
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
