//! A worker: this same program, started for one task. Requests and answers are lines of JSON.

use std::env;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{crossovers, engine, sweep, worker};

/// Starts each answer. Drivers and layers print to standard output too.
const ANSWER: &str = "vkbuf-bench answers: ";

#[derive(Serialize, Deserialize)]
pub(crate) enum Task {
    Workload(worker::Job),
    /// Each of these has one answer, which [`Process::run`] takes.
    Scenario(engine::Job),
    Crossovers(crossovers::Job),
    Sweep(sweep::Job),
}

/// What a worker does, given its `Task` as JSON.
pub(crate) fn work(task: &str) -> Result<()> {
    match serde_json::from_str(task)? {
        Task::Workload(job) => worker::run(job),
        Task::Scenario(job) => answer_once(engine::play(&job)),
        Task::Crossovers(job) => answer_once(crossovers::sweep(&job)),
        Task::Sweep(job) => answer_once(sweep::run(&job)),
    }
}

fn answer_once(result: Result<impl Serialize>) -> Result<()> {
    answer(&result.map_err(|error| format!("{error:#}")))
}

pub(crate) fn answer(value: &impl Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{ANSWER}{}", serde_json::to_string(value)?)?)
}

/// The variables that would change what a side measures. Workers do not get them.
pub(crate) fn vkbuf_variables() -> impl Iterator<Item = OsString> {
    let names = env::vars_os().map(|(name, _)| name);
    names.filter(|name| name.to_string_lossy().to_uppercase().starts_with("VKBUF_"))
}

/// A running worker, as the process that started it sees it.
pub(crate) struct Process {
    title: String,
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Process {
    /// The title names it in errors.
    pub(crate) fn start(title: String, task: &Task) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("--worker").arg(serde_json::to_string(task)?);
        for variable in vkbuf_variables() {
            command.env_remove(variable);
        }
        Self::spawn(title, &mut command)
    }

    /// Carries out a task that has one answer.
    pub(crate) fn run<T: DeserializeOwned>(
        title: String,
        task: &Task,
        limit: Duration,
    ) -> Result<T> {
        let answer: Result<T, String> = Self::start(title, task)?.receive_within(limit)?;
        answer.map_err(anyhow::Error::msg)
    }

    fn spawn(title: String, command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot start {title}"))?;
        let requests = child.stdin.take().expect("it is piped");
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        Ok(Self { title, child, requests, answers })
    }

    pub(crate) fn send(&mut self, request: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(request)? + "\n";
        self.requests.write_all(line.as_bytes()).with_context(|| format!("{} stopped", self.title))
    }

    pub(crate) fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let answer = next_answer(&mut self.answers)?;
        self.parse(answer)
    }

    /// Ends the worker if its answer takes longer than `limit`.
    fn receive_within<T: DeserializeOwned>(&mut self, limit: Duration) -> Result<T> {
        let (sender, receiver) = mpsc::channel();
        let answer = thread::scope(|scope| {
            let answers = &mut self.answers;
            scope.spawn(move || sender.send(next_answer(answers)));
            // The worker's end closes its output, which ends the reading thread.
            receiver.recv_timeout(limit).inspect_err(|_| _ = self.child.kill())
        });
        if matches!(answer, Err(RecvTimeoutError::Timeout)) {
            bail!("{} gave no result within {limit:.0?}", self.title);
        }
        self.parse(answer??)
    }

    fn parse<T: DeserializeOwned>(&mut self, answer: Option<String>) -> Result<T> {
        match answer {
            Some(answer) => Ok(serde_json::from_str(&answer)?),
            None => bail!("{} failed ({})", self.title, self.child.wait()?),
        }
    }
}

/// Passes other lines on to standard error. `None` means that the worker has ended.
fn next_answer(output: &mut impl BufRead) -> io::Result<Option<String>> {
    for line in output.split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        match line.split_once(ANSWER) {
            Some((_, answer)) => return Ok(Some(answer.into())),
            None => eprintln!("{line}"),
        }
    }
    Ok(None)
}

impl Drop for Process {
    /// A worker that has answered has nothing left to do, and one that has not is not needed.
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn receive(script: &str, limit: Duration) -> Result<u32, String> {
        let process = Process::spawn("it".into(), Command::new("sh").args(["-c", script]));
        process.unwrap().receive_within(limit).map_err(|error| error.to_string())
    }

    #[test]
    fn a_worker_answers_fails_or_is_ended_for_hanging() {
        assert_eq!(receive(&format!("echo noise; echo '{ANSWER}7'"), Duration::MAX), Ok(7));
        assert_eq!(receive("exit 3", Duration::MAX).unwrap_err(), "it failed (exit status: 3)");
        let hung = receive("read -r never", Duration::ZERO);
        assert_eq!(hung.unwrap_err(), "it gave no result within 0ns");
    }
}
