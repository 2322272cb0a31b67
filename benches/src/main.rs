//! Measures vkbuf beside wgpu and plain Vulkan. docs/benchmark.md is the manual.
//!
//! A workload is a `script` of steps, which a `player` carries out on one of the `sides` and checks
//! against a `model`. Each side runs in a `worker`: this same program, started by `measure`.
//! The scenarios of `engine`, the `sweep` and the `crossovers` run in such a `process` too.

mod adapter;
mod bare;
mod baseline;
mod chart;
mod compute;
mod crossovers;
mod engine;
mod measure;
mod memory;
mod model;
mod options;
mod player;
mod process;
mod report;
mod script;
mod sides;
mod svg;
mod sweep;
mod table;
mod worker;
mod workloads;

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, ValueEnum};

use adapter::Adapter;
use baseline::Baseline;
use options::Options;
use report::Report;
use sides::Side;

fn main() -> ExitCode {
    let options = Options::parse();
    let result = match &options.worker {
        Some(task) => process::work(task).map(|()| ExitCode::SUCCESS),
        None if options.crossovers => find_crossovers(&options).map(|()| ExitCode::SUCCESS),
        None => run(&options),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn run(options: &Options) -> Result<ExitCode> {
    let has = |side| options.sides().contains(&side);
    ensure!(
        options.svg.is_none() || has(Side::Staged) && has(Side::WgpuQueue) && has(Side::WgpuBelt),
        "--svg needs the sides staged, wgpu_queue and wgpu_belt"
    );
    ensure!(options.svg.is_none() || !options.workloads().is_empty(), "--svg needs a workload");
    ensure!(
        options.frames_svg.is_none() || !options.scenarios().is_empty(),
        "--frames-svg needs --scenarios"
    );
    ensure!(
        options.sweep_svg.is_none() || options.sweep || options.from.is_some(),
        "--sweep-svg needs --sweep"
    );
    let baseline = options.baseline.as_deref().map(|path| Report::read(path, "a baseline"));
    let baseline = baseline.transpose()?.map(Baseline);
    let report = match &options.from {
        Some(path) => Report::read(path, "a run's results")?,
        None => measure_all(options)?,
    };

    // A failure to write one output must not cost the others.
    let printed = io::stdout().write_all(table::render(&report).as_bytes());
    let json = save(options.json.as_deref(), || Ok(serde_json::to_string_pretty(&report)? + "\n"));
    let svg = save(options.svg.as_deref(), || chart::render(&report));
    let frames = save(options.frames_svg.as_deref(), || engine::chart::render(&report));
    let sweep = save(options.sweep_svg.as_deref(), || sweep::chart::render(&report));
    json.and(svg).and(frames).and(sweep).and(printed.context("cannot print the table"))?;
    let failed = report.engine.iter().filter(|outcome| outcome.error.is_some());
    let failed = Vec::from_iter(failed.map(|outcome| name(outcome.scenario)));
    ensure!(failed.is_empty(), "these scenarios failed: {}", failed.join(", "));
    if let Some(error) = report.sweep.as_ref().and_then(|sweep| sweep.error.as_ref()) {
        bail!("the sweep failed: {error}");
    }
    baseline.map_or(Ok(ExitCode::SUCCESS), |baseline| gate(&baseline, &report, options.tolerance))
}

fn find_crossovers(options: &Options) -> Result<()> {
    let tables = measure::measure_crossovers(&choose_adapter(options)?, options)?;
    io::stdout().write_all(tables.as_bytes()).context("cannot print the table")
}

/// It also warns of whatever would make a run misleading.
fn choose_adapter(options: &Options) -> Result<Adapter> {
    if cfg!(debug_assertions) && !options.quick {
        eprintln!("warning: this is a debug build, so its times mean nothing; use --release");
    }
    for variable in process::vkbuf_variables() {
        if variable != "VKBUF_ADAPTER" && variable != "VKBUF_TOOLS" {
            eprintln!("warning: {} is ignored: each side sets its own options", variable.display());
        }
    }
    let adapter = Adapter::choose()?;
    eprintln!("Running on {}", adapter.name);
    Ok(adapter)
}

fn measure_all(options: &Options) -> Result<Report> {
    let (start, adapter) = (Instant::now(), choose_adapter(options)?);
    let (workloads, scenarios) = (options.workloads(), options.scenarios());
    let (mut started, total) = (0, workloads.len() + scenarios.len() + usize::from(options.sweep));
    let mut announce = |name| {
        started += 1;
        eprintln!("[{started:2}/{total}] {name}");
    };
    let mut rows = Vec::new();
    for workload in workloads {
        announce(name(workload));
        rows.push(measure::measure(workload, &adapter, options)?);
    }
    let mut engine = Vec::new();
    for scenario in scenarios {
        announce(name(scenario));
        let outcome = measure::measure_scenario(scenario, &adapter, options);
        if let Some(error) = &outcome.error {
            eprintln!("error: {error}");
        } else if let Some(summary) = outcome.summary() {
            eprintln!("        {summary}");
        }
        engine.push(outcome);
    }
    let sweep = options.sweep.then(|| {
        announce("the sweep".into());
        measure::measure_sweep(&adapter, options)
    });
    let sweep_error = sweep.as_ref().and_then(|sweep| sweep.error.as_ref());
    sweep_error.inspect(|error| eprintln!("error: {error}"));
    let is_right = sweep_error.is_none() && engine.iter().all(|outcome| outcome.error.is_none());
    let verdict = if is_right { "the right bytes on every side" } else { "failures" };
    eprintln!("Finished in {:.0?}, with {verdict}\n", start.elapsed());
    Ok(Report { device: adapter.name, driver: adapter.driver, rows, engine, sweep })
}

fn save(path: Option<&Path>, text: impl FnOnce() -> Result<String>) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    fs::write(path, text()?).with_context(|| format!("cannot write {}", path.display()))
}

fn gate(baseline: &Baseline, report: &Report, tolerance: u8) -> Result<ExitCode> {
    let (verdict, Baseline(old)) = (baseline.judge(report, tolerance)?, baseline);
    eprintln!();
    if (&old.device, &old.driver) != (&report.device, &report.driver) {
        eprintln!("warning: the baseline is from {:?}, {:?}", old.device, old.driver);
    }
    if !verdict.unchecked.is_empty() {
        eprintln!("warning: the baseline has nothing for {}", verdict.unchecked.join(", "));
    }
    for regression in &verdict.regressions {
        eprintln!("regression: {regression}");
    }
    let worse = verdict.regressions.len();
    eprintln!(
        "Compared {} counters and {} speed-ups with the baseline: {worse} worse",
        verdict.counters, verdict.speed_ups
    );
    Ok(ExitCode::from(u8::from(worse > 0)))
}

/// The name of a workload, a side or a scenario, as the command line and the JSON spell it.
fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().to_owned()
}
