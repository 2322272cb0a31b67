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
use crate::report::Row;
use crate::sides::Side;
use crate::worker::{ANSWER, Findings, Job, Request};
use crate::workloads::Workload;

pub(crate) fn measure(workload: Workload, adapter: &Adapter, options: &Options) -> Result<Row> {
    let mut sides = options.sides();
    // With nothing to write, wgpu's two sides are the same code.
    if workload.script().bytes_per_submit() == 0 && sides.contains(&Side::WgpuQueue) {
        sides.retain(|&side| side != Side::WgpuBelt);
    }
    let (runs, turns) = if options.quick { (1, 0) } else { (options.runs, options.turns) };
    let together = if options.alone || options.quick { 1 } else { sides.len() };
    let (mut row, mut times) = (Row::new(workload), BTreeMap::<Side, Vec<f64>>::new());
    // Where a process's memory lands can move its times far more than one turn differs from the next.
    for run in 0..runs {
        for group in sides.chunks(together) {
            let job = |side| Job { workload, side, adapter: adapter.clone(), counts: run == 0 };
            let workers = group.iter().map(|&side| Worker::start(&job(side)));
            let mut workers = workers.collect::<Result<Vec<_>>>()?;
            workers.iter_mut().try_for_each(Worker::receive::<()>)?;
            for _ in 0..turns {
                for worker in &mut workers {
                    worker.send(&Request::Turn(Duration::from_millis(options.turn_ms.into())))?;
                    times.entry(worker.side).or_default().push(worker.receive()?);
                }
                workers.rotate_left(1);
            }
            workers.iter_mut().try_for_each(|worker| worker.send(&Request::Finish))?;
            for worker in &mut workers {
                let Findings { memory, counters } = worker.receive()?;
                row.counters.extend(counters.map(|counters| (worker.side, counters)));
                if !options.quick {
                    row.add_memory(worker.side, memory);
                }
            }
        }
        sides.rotate_left(1);
    }
    times.iter_mut().for_each(|(&side, turns)| row.add_times(side, turns));
    Ok(row)
}

/// The variables that would change what a side measures. Workers do not get them.
pub(crate) fn vkbuf_variables() -> impl Iterator<Item = OsString> {
    let names = env::vars_os().map(|(name, _)| name);
    names.filter(|name| name.to_string_lossy().to_uppercase().starts_with("VKBUF_"))
}

struct Worker {
    side: Side,
    title: String,
    process: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    fn start(job: &Job) -> Result<Self> {
        let title = format!("{} on the side {}", name(job.workload), name(job.side));
        let mut command = Command::new(env::current_exe()?);
        command.arg("--worker").arg(serde_json::to_string(job)?);
        for variable in vkbuf_variables() {
            command.env_remove(variable);
        }
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = process.with_context(|| format!("cannot start {title}"))?;
        let requests = process.stdin.take().expect("it is piped");
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        Ok(Self { side: job.side, title, process, requests, answers })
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
