//! Plays one scenario: gives its two sides turns, and sums up what they took.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use vkbuf::{DeviceOptions, Stats};

use super::Scenario;
use super::loader::Loaded;
use super::outcome::{Outcome, Times, rounded};
use super::stage::{SHRINK, Side, Stage};
use crate::adapter::Adapter;
use crate::report::counters;

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) scenario: Scenario,
    pub(crate) adapter: Adapter,
    /// Without it, the scenario is played small, for its bytes and its counters.
    pub(crate) timing: Option<Timing>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Timing {
    /// How many turns each side gets, and how long the timed part of each is.
    pub(crate) turns: u32,
    pub(crate) length: Duration,
}

pub(crate) fn play(Job { scenario, adapter, timing }: &Job) -> Result<Outcome> {
    let options = DeviceOptions::new().adapter(adapter.index.to_string());
    match timing {
        Some(timing) => time(*scenario, options, *timing),
        None => check(*scenario, options),
    }
}

fn time(scenario: Scenario, options: DeviceOptions, timing: Timing) -> Result<Outcome> {
    let mut stage = Stage::new(scenario, options, 1, timing.length)?;
    stage.turn(Side::Subject, timing.length, true)?;

    let (mut subject, mut reference) = (Vec::new(), Vec::new());
    let (mut all, mut totals) = (Loaded::default(), Stats::default());
    let (mut frames, moved) = (0, stage.moved());
    let mut order = [Side::Reference, Side::Subject];
    for _ in 0..timing.turns {
        for side in order {
            let (before, drawn) = (stage.device.stats(), stage.renderer.frames);
            let (samples, loaded) = stage.turn(side, timing.length, false)?;
            if side == Side::Reference {
                reference.extend(samples);
                continue;
            }
            subject.extend(samples);
            frames += stage.renderer.frames - drawn;
            totals += stage.device.stats() - before;
            all = Loaded { bytes: all.bytes + loaded.bytes, time: all.time + loaded.time };
        }
        // Neither side always comes first, so that a steady drift cancels.
        order.reverse();
    }
    let mut outcome = stage.finish()?;
    outcome.set_times(Times::of(&subject), Times::of(&reference));
    outcome.gb_per_s =
        (all.bytes > 0).then(|| rounded(all.bytes as f64 / all.time.as_nanos() as f64));
    let each_frame = |total: u64| rounded(total as f64 / frames as f64);
    outcome.submits = Some(each_frame(totals.submits));
    if let Some((before, after)) = moved.zip(stage.moved()) {
        outcome.moved_bytes = Some(each_frame(after.bytes - before.bytes));
        outcome.moved_buffers = Some(each_frame(after.buffers - before.buffers));
    }
    (outcome.loops, outcome.totals) = (Some(stage.renderer.loops), counters(totals));
    Ok(outcome)
}

/// Gives each side a short turn, and then takes the counters on a deterministic device.
fn check(scenario: Scenario, options: DeviceOptions) -> Result<Outcome> {
    let mut stage = Stage::new(scenario, options.clone(), SHRINK, Duration::ZERO)?;
    stage.turn(Side::Subject, Duration::ZERO, true)?;
    stage.turn(Side::Reference, Duration::ZERO, false)?;
    let mut outcome = stage.finish()?;
    let options = options.deterministic(true);
    outcome.counters = Stage::new(scenario, options, SHRINK, Duration::ZERO)?.count()?;
    Ok(outcome)
}
