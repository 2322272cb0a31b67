//! Draws frames for a time, and uses that to set their length and to choose a ring's memory.

use std::time::{Duration, Instant};

use anyhow::Result;
use vkbuf::Location;

use super::calibrate::loops_for;
use super::outcome::{Sample, Times};
use super::renderer::{Feed, Renderer};

/// However short a turn is, it has this many untimed frames, and then this many timed ones.
pub(super) const LEAST_FRAMES: usize = 4;

pub(super) fn draw_for(
    renderer: &mut Renderer,
    feed: &mut dyn Feed,
    length: Duration,
) -> Result<Vec<Sample>> {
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

pub(super) fn calibrate(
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

/// The `ring` in whichever memory gives the shorter frames, with the shader calibrated on it.
pub(super) fn best_ring(
    renderer: &mut Renderer,
    target: Duration,
    turn: Duration,
    ring: impl Fn(&mut Renderer, Location) -> Result<Box<dyn Feed>>,
) -> Result<(Box<dyn Feed>, Location)> {
    let mut mapped = ring(renderer, Location::DeviceMapped)?;
    let mut host = ring(renderer, Location::Host)?;
    calibrate(renderer, &mut *mapped, target, turn)?;
    if turn.is_zero()
        || frame_time(renderer, &mut *mapped, turn)? <= frame_time(renderer, &mut *host, turn)?
    {
        return Ok((mapped, Location::DeviceMapped));
    }
    calibrate(renderer, &mut *host, target, turn)?;
    Ok((host, Location::Host))
}
