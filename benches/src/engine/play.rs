//! Plays one scenario: sets its two sides up on one device, and gives them turns.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use vkbuf::{Device, DeviceOptions, Location, Stats};

use super::Scenario;
use super::calibrate::loops_for;
use super::data::Data;
use super::feeds::{Pushes, Ring, Writes};
use super::loader::{Loaded, Loader};
use super::outcome::{Outcome, Sample, Times, rounded};
use super::renderer::{Feed, Renderer};
use crate::adapter::Adapter;
use crate::report::{Counters, counters};

/// How many bytes of assets a loader keeps alive.
const ALIVE: usize = 1 << 30;
/// With no timing, that and each asset are this many times smaller.
const SHRINK: usize = 16;
/// However short a turn is, it has this many untimed frames, and then this many timed ones.
const LEAST_FRAMES: usize = 4;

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
    let mut order = [Side::Reference, Side::Subject];
    for _ in 0..timing.turns {
        for side in order {
            let before = stage.device.stats();
            let (samples, loaded) = stage.turn(side, timing.length, false)?;
            if side == Side::Reference {
                reference.extend(samples);
                continue;
            }
            subject.extend(samples);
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Subject,
    Reference,
}

struct Stage {
    scenario: Scenario,
    device: Device,
    renderer: Renderer,
    /// The subject has `feed` and any `loader`. The reference has the `ring`, or else `feed` alone.
    feed: Box<dyn Feed>,
    loader: Option<Loader>,
    ring: Option<Ring>,
    setup: Option<String>,
}

impl Stage {
    /// It calibrates the shader and chooses the ring's memory, unless the `turn` has no length.
    fn new(
        scenario: Scenario,
        options: DeviceOptions,
        shrink: usize,
        turn: Duration,
    ) -> Result<Self> {
        let device = Device::new(match scenario {
            Scenario::StreamStaged => options.direct_writes(false),
            Scenario::StreamUploader => options.direct_writes(false).transfer_queue(true),
            _ => options,
        })?;
        let (items, has_pool) = (scenario.items(), scenario == Scenario::StreamUploader);
        let new_loader = if has_pool { Loader::of_pool } else { Loader::of_buffers };
        let loader = |size| new_loader(&device, size / shrink, ALIVE / shrink);
        let loader = scenario.asset_size().map(loader).transpose()?;
        let (assets, words) = loader.as_ref().and_then(|it| it.read_by_frames(items)).unzip();
        let data = Data::new(words.unwrap_or(vec![0; items]));
        // SAFETY: the loader keeps its pool shared for as long as the stage draws.
        let mut renderer = unsafe { Renderer::new(&device, data, assets) }?;

        let target = scenario.frame_time();
        let (feed, ring, setup): (Box<dyn Feed>, _, _) = if let Some(loader) = &loader {
            let mut feed = Writes::new(&device, &renderer, items)?;
            calibrate(&mut renderer, &mut feed, target, turn)?;
            (Box::new(feed), None, loader.setup())
        } else {
            let (ring, location) = best_ring(scenario, &mut renderer, turn)?;
            let feed: Box<dyn Feed> = match scenario {
                Scenario::EngineArena => {
                    Box::new(Pushes::new(&device, &renderer, items, location)?)
                }
                _ => Box::new(Writes::new(&device, &renderer, items)?),
            };
            (feed, Some(ring), Some(format!("ring at {location:?}")))
        };
        renderer.verify().context("while calibrating")?;
        Ok(Self { scenario, device, renderer, feed, loader, ring, setup })
    }

    /// Draws untimed frames for a fifth of `length`, and timed ones for all of it. A loader starts before
    /// them, and frames go on until it has finished. If it `warms_up`, it replaces every asset.
    fn turn(
        &mut self,
        side: Side,
        length: Duration,
        warms_up: bool,
    ) -> Result<(Vec<Sample>, Loaded)> {
        let (renderer, stop) = (&mut self.renderer, &AtomicBool::new(false));
        let (feed, loader): (&mut dyn Feed, _) = match (side, &mut self.ring) {
            (Side::Subject, _) => (&mut *self.feed, self.loader.as_mut()),
            (Side::Reference, Some(ring)) => (ring, None),
            (Side::Reference, None) => (&mut *self.feed, None),
        };
        let result = thread::scope(|scope| {
            let loading = loader.map(|loader| {
                let least = if warms_up { 2 * loader.places() } else { 0 };
                scope.spawn(move || loader.run(|assets| assets >= least && stop.load(Relaxed)))
            });
            let samples =
                draw_for(renderer, feed, length / 5).and_then(|_| draw_for(renderer, feed, length));
            stop.store(true, Relaxed);
            let samples = samples?;
            let Some(loading) = loading else { return Ok((samples, Loaded::default())) };
            while !loading.is_finished() {
                renderer.draw(feed)?;
            }
            anyhow::Ok((samples, loading.join().expect("the loader does not panic")?))
        })?;
        let name = self.scenario.sides()[side as usize];
        renderer.verify().with_context(|| format!("on the side \"{name}\""))?;
        Ok(result)
    }

    /// The counters of one steady frame. Here the render thread loads an asset before each.
    fn count(&mut self) -> Result<Counters> {
        let mut cost = Stats::default();
        for _ in 0..self.loader.as_ref().map_or(0, Loader::places) + LEAST_FRAMES {
            let before = self.device.stats();
            self.loader.as_mut().map(|loader| loader.run(|_| true)).transpose()?;
            self.renderer.draw(&mut *self.feed)?;
            cost = self.device.stats() - before;
        }
        self.renderer.verify()?;
        self.finish().map(|_| counters(cost))
    }

    /// Verifies what the loader has written.
    fn finish(&self) -> Result<Outcome> {
        self.loader.as_ref().map_or(Ok(()), Loader::verify)?;
        Ok(Outcome { setup: self.setup.clone(), ..Outcome::new(self.scenario) })
    }
}

fn draw_for(renderer: &mut Renderer, feed: &mut dyn Feed, length: Duration) -> Result<Vec<Sample>> {
    let (mut samples, mut last) = (Vec::new(), renderer.draw(feed)?);
    let end: Instant = last.start + length;
    while samples.len() < LEAST_FRAMES || last.start < end {
        let next = renderer.draw(feed)?;
        let [frame, busy] = [next.start - last.start, last.busy].map(|time| time.as_nanos() as f64);
        samples.push(Sample { frame, busy });
        last = next;
    }
    Ok(samples)
}

/// The mean frame in the best of three short stretches, so that one hiccup does not count.
fn frame_time(renderer: &mut Renderer, feed: &mut dyn Feed, turn: Duration) -> Result<Duration> {
    // The frames in flight are still those of the last setting.
    draw_for(renderer, feed, Duration::ZERO)?;
    let mut best = f64::MAX;
    for _ in 0..3 {
        best = best.min(Times::of(&draw_for(renderer, feed, turn / 20)?).mean);
    }
    Ok(Duration::from_nanos(best as u64))
}

fn calibrate(
    renderer: &mut Renderer,
    feed: &mut dyn Feed,
    target: Duration,
    turn: Duration,
) -> Result<()> {
    if !turn.is_zero() {
        // The GPU's clock rises under load.
        draw_for(renderer, feed, turn)?;
        renderer.loops = loops_for(target, |loops| {
            renderer.loops = loops;
            frame_time(renderer, feed, turn)
        })?;
    }
    Ok(())
}

/// The ring in whichever memory gives the shorter frames, with the shader calibrated on it.
fn best_ring(
    scenario: Scenario,
    renderer: &mut Renderer,
    turn: Duration,
) -> Result<(Ring, Location)> {
    let (items, lists_offsets) = (scenario.items(), scenario == Scenario::EngineArena);
    // SAFETY: a scenario with a ring has no loader, so one thread makes every submit.
    let mut ring = |location| unsafe { Ring::new(renderer, items, location, lists_offsets) };
    let (mut mapped, mut host) = (ring(Location::DeviceMapped)?, ring(Location::Host)?);
    calibrate(renderer, &mut mapped, scenario.frame_time(), turn)?;
    if turn.is_zero()
        || frame_time(renderer, &mut mapped, turn)? <= frame_time(renderer, &mut host, turn)?
    {
        return Ok((mapped, Location::DeviceMapped));
    }
    calibrate(renderer, &mut host, scenario.frame_time(), turn)?;
    Ok((host, Location::Host))
}

#[cfg(test)]
mod tests {
    use ash::vk;
    use clap::ValueEnum;

    use super::*;
    use crate::engine::data::Item;
    use crate::engine::renderer::{Placed, Submitted};

    fn small(scenario: Scenario, options: DeviceOptions) -> Stage {
        Stage::new(scenario, options, SHRINK, Duration::ZERO).unwrap()
    }

    #[test]
    fn the_layer_is_silent_on_both_sides_of_every_scenario() {
        for &scenario in Scenario::value_variants() {
            let mut stage = small(scenario, DeviceOptions::new().vulkan_validation(true));
            for side in [Side::Subject, Side::Reference, Side::Subject] {
                stage.turn(side, Duration::ZERO, false).unwrap();
            }
            stage.finish().unwrap();
            assert_eq!(stage.device.take_validation_messages(), [""; 0], "{scenario:?}");
        }
    }

    /// Flips one bit of the last item, in its second frame alone.
    struct Spoiled(Box<dyn Feed>, usize);

    impl Feed for Spoiled {
        fn write(&mut self, slot: usize, items: &[Item]) -> Result<Placed> {
            let mut items = items.to_vec();
            self.1 += 1;
            items.last_mut().unwrap()[7] ^= u32::from(self.1 == 2) << 31;
            self.0.write(slot, &items)
        }

        unsafe fn submit(&mut self, batch: vk::SubmitInfo<'_>) -> Result<Submitted> {
            // SAFETY: the caller's contract.
            unsafe { self.0.submit(batch) }
        }
    }

    #[test]
    fn one_wrong_bit_in_one_frame_is_caught_in_every_scenario() {
        for &scenario in Scenario::value_variants() {
            let mut stage = small(scenario, DeviceOptions::new());
            stage.feed = Box::new(Spoiled(stage.feed, 0));
            let error = stage.turn(Side::Subject, Duration::ZERO, false).err().unwrap();
            let words = format!("wrong bytes as item {}", scenario.items() - 1);
            assert!(format!("{error:#}").ends_with(&words), "{scenario:?}: {error:#}");
        }
    }
}
