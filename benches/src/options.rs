//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum, value_parser};

use crate::engine::Scenario;
use crate::sides::Side;
use crate::workloads::Workload;

/// Measures vkbuf beside wgpu and plain Vulkan, and verifies the bytes on every side.
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP)]
pub(crate) struct Options {
    /// The workloads to run [default: all]
    workloads: Vec<Workload>,

    /// The sides to run, with commas between [default: all]
    #[arg(long, value_delimiter = ',')]
    sides: Vec<Side>,

    /// Run these engine scenarios, with commas between, or all if none is named
    #[arg(long, value_name = "SCENARIOS", value_delimiter = ',', num_args = 0..=1)]
    scenarios: Option<Vec<Scenario>>,

    /// Time vkbuf over many lengths, buffer counts, spans and shares of repeats, and mark the cliffs
    #[arg(long, conflicts_with_all = ["crossovers", "from"])]
    pub(crate) sweep: bool,

    /// Instead, find where each of vkbuf's paths is the fastest, and print that beside vkbuf's choices
    #[arg(long, conflicts_with_all = ["workloads", "sides", "scenarios", "quick", "runs", "turns", "alone"])]
    #[arg(conflicts_with_all = ["from", "json", "svg", "frames_svg", "sweep_svg", "baseline"])]
    pub(crate) crossovers: bool,

    /// Check bytes and take counters, but time nothing. The sweep shrinks, and times one round
    #[arg(long, conflicts_with_all = ["svg", "frames_svg", "runs", "turns", "turn_ms", "tolerance"])]
    pub(crate) quick: bool,

    /// How many times each workload starts afresh, in new processes
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    pub(crate) runs: u32,

    /// How many turns each side gets in a run
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    pub(crate) turns: u32,

    /// How long a turn lasts, if its rounds are shorter. A scenario's turn is six times that
    #[arg(long, value_name = "MS", default_value_t = 50)]
    pub(crate) turn_ms: u32,

    /// Let each side finish its run and exit before the next starts
    #[arg(long)]
    pub(crate) alone: bool,

    /// Run nothing, and take the results from this file from --json
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["workloads", "sides", "scenarios", "quick", "runs", "turns", "turn_ms", "alone"])]
    pub(crate) from: Option<PathBuf>,

    /// Write the results as JSON
    #[arg(long, value_name = "FILE", value_parser = output_path)]
    pub(crate) json: Option<PathBuf>,

    /// Write a chart of the speed-ups over wgpu, call for call and batched by hand
    #[arg(long, value_name = "FILE", value_parser = output_path)]
    pub(crate) svg: Option<PathBuf>,

    /// Write a chart of the scenarios' frame times
    #[arg(long, value_name = "FILE", value_parser = output_path)]
    pub(crate) frames_svg: Option<PathBuf>,

    /// Write a chart of the sweep
    #[arg(long, value_name = "FILE", value_parser = output_path)]
    pub(crate) sweep_svg: Option<PathBuf>,

    /// Fail if a counter is higher, or a speed-up lower, than in this file from --json
    #[arg(long, value_name = "FILE")]
    pub(crate) baseline: Option<PathBuf>,

    /// How far a speed-up may fall below the baseline's
    #[arg(long, value_name = "PERCENT", default_value_t = 30, requires = "baseline")]
    #[arg(value_parser = value_parser!(u8).range(..=100))]
    pub(crate) tolerance: u8,

    /// A `Task` as JSON: the benchmark starts itself with this.
    #[arg(long, hide = true)]
    pub(crate) worker: Option<String>,
}

const AFTER_HELP: &str = "\
With no arguments it runs all workloads and scenarios. Name workloads or sides, or pass --scenarios or
--sweep, to run only those.
VKBUF_ADAPTER picks the adapter for every side, by index or by part of its name.
The exit status is 1 for a result worse than the baseline, and 2 for any other failure.";

impl Options {
    pub(crate) fn workloads(&self) -> Vec<Workload> {
        let runs = self.names_workloads() || (self.scenarios.is_none() && !self.sweep);
        if runs { picked(&self.workloads) } else { Vec::new() }
    }

    pub(crate) fn scenarios(&self) -> Vec<Scenario> {
        match &self.scenarios {
            None if self.names_workloads() || self.sweep => Vec::new(),
            asked => picked(asked.as_deref().unwrap_or_default()),
        }
    }

    fn names_workloads(&self) -> bool {
        !self.workloads.is_empty() || !self.sides.is_empty()
    }

    pub(crate) fn sides(&self) -> Vec<Side> {
        picked(&self.sides)
    }
}

/// Each value once, in the usual order.
fn picked<T: ValueEnum + PartialEq>(asked: &[T]) -> Vec<T> {
    let all = T::value_variants().iter();
    all.filter(|value| asked.is_empty() || asked.contains(value)).cloned().collect()
}

/// Finds the usual mistakes before the run, and not minutes later.
fn output_path(text: &str) -> Result<PathBuf, String> {
    let path = std::path::absolute(text).map_err(|error| error.to_string())?;
    match path.parent() {
        _ if path.is_dir() => Err("it is a folder".into()),
        Some(folder) if !folder.is_dir() => Err(format!("there is no folder {}", folder.display())),
        _ => Ok(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_named_runs_and_naming_nothing_runs_all_workloads_and_scenarios() {
        let all = Scenario::value_variants().len();
        for (arguments, workloads, scenarios) in [
            ("--quick", 21, all),
            ("frame", 1, 0),
            ("--sides staged", 21, 0),
            ("--scenarios", 0, all),
            ("--sweep", 0, 0),
            ("--sweep frame --scenarios", 1, all),
            ("--scenarios stream_16m,engine_arena", 0, 2),
            ("--scenarios stream_16m frame", 1, 1),
            ("--scenarios --sides staged", 21, all),
        ] {
            let options = Options::parse_from(["bench"].into_iter().chain(arguments.split(' ')));
            let counts = (options.workloads().len(), options.scenarios().len());
            assert_eq!(counts, (workloads, scenarios), "{arguments}");
        }
    }
}
