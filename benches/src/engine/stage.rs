//! A scenario's two sides, set up on one device.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use vkbuf::{Device, DeviceOptions, Stats};

use super::Scenario;
use super::data::Data;
use super::feeds::{Pushes, Ring, Writes};
use super::loader::{Loaded, Loader};
use super::meshes::{Churn, Meshes, Moved};
use super::outcome::{Outcome, Sample};
use super::pace::{LEAST_FRAMES, best_ring, calibrate, draw_for};
use super::renderer::{Feed, Renderer};
use super::whole_frame::{ByHand, Encoders};
use crate::report::{Counters, counters};

/// How many bytes of assets a loader keeps alive.
const ALIVE: usize = 1 << 30;
/// With no timing, that, each asset and the meshes are this many times smaller.
pub(super) const SHRINK: usize = 16;
/// A dropped mesh leaves a hole only some frames later. After this many there are enough to fill.
const FRAMES_TO_FRAGMENT: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Subject,
    Reference,
}

pub(super) struct Stage {
    scenario: Scenario,
    pub(super) device: Device,
    pub(super) renderer: Renderer,
    /// The subject has `feed` and any `loader`. The reference has its own feed, or else `feed` alone.
    feed: Box<dyn Feed>,
    loader: Option<Loader>,
    reference: Option<Box<dyn Feed>>,
    meshes: Option<Rc<RefCell<Meshes>>>,
    setup: Option<String>,
}

impl Stage {
    /// It calibrates the shader and chooses the ring's memory, unless the `turn` has no length.
    pub(super) fn new(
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
        let data = match scenario {
            Scenario::EngineFrame => Data::scattered(items),
            _ => Data::new(words.unwrap_or(vec![0; items])),
        };
        // SAFETY: the loader keeps its pool shared for as long as the stage draws.
        let mut renderer = unsafe { Renderer::new(&device, data, assets) }?;

        let meshes = (scenario == Scenario::Defragment).then(|| Meshes::new(&device, shrink));
        let meshes = meshes.transpose()?.map(|meshes| Rc::new(RefCell::new(meshes)));

        let target = scenario.frame_time();
        let (feed, reference, setup): (Box<dyn Feed>, Option<Box<dyn Feed>>, _) =
            if let Some(loader) = &loader {
                let mut feed = Writes::new(&device, &renderer, items)?;
                calibrate(&mut renderer, &mut feed, target, turn)?;
                (Box::new(feed), None, loader.setup())
            } else if let Some(meshes) = &meshes {
                let mut feed = Churn::new(meshes, Writes::new(&device, &renderer, items)?, true);
                let mut reference =
                    Churn::new(meshes, Writes::new(&device, &renderer, items)?, false);
                feed.calibrate(&mut renderer, turn)?;
                calibrate(&mut renderer, &mut reference, target, turn)?;
                (Box::new(feed), Some(Box::new(reference)), Some(meshes.borrow().setup()))
            } else {
                let (ring, location) =
                    best_ring(&mut renderer, target, turn, |renderer, location| {
                        let lists_offsets = scenario == Scenario::EngineArena;
                        // SAFETY: there is no loader, so one thread makes every submit.
                        Ok(unsafe {
                            match scenario {
                                Scenario::EngineFrame => Box::new(ByHand::new(renderer, location)?),
                                _ => Box::new(Ring::new(renderer, items, location, lists_offsets)?),
                            }
                        })
                    })?;
                let feed: Box<dyn Feed> = match scenario {
                    Scenario::EngineArena => {
                        Box::new(Pushes::new(&device, &renderer, items, location)?)
                    }
                    Scenario::EngineFrame => Box::new(Encoders::new(&device, &renderer)?),
                    _ => Box::new(Writes::new(&device, &renderer, items)?),
                };
                (feed, Some(ring), Some(format!("ring at {location:?}")))
            };
        renderer.verify().context("while calibrating")?;
        Ok(Self { scenario, device, renderer, feed, loader, reference, meshes, setup })
    }

    /// Draws untimed frames for a fifth of `length`, and timed ones for all of it. A loader starts before
    /// them, and frames go on until it has finished. If it `warms_up`, it replaces every asset.
    pub(super) fn turn(
        &mut self,
        side: Side,
        length: Duration,
        warms_up: bool,
    ) -> Result<(Vec<Sample>, Loaded)> {
        let (renderer, stop) = (&mut self.renderer, &AtomicBool::new(false));
        let (feed, loader): (&mut dyn Feed, _) = match (side, &mut self.reference) {
            (Side::Subject, _) => (&mut *self.feed, self.loader.as_mut()),
            (Side::Reference, Some(feed)) => (&mut **feed, None),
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
        });
        let name = self.scenario.sides()[side as usize];
        let verified = result.and_then(|result| renderer.verify().map(|()| result));
        verified.with_context(|| format!("on the side \"{name}\""))
    }

    /// The counters of one steady frame. Here the render thread loads an asset before each.
    pub(super) fn count(&mut self) -> Result<Counters> {
        let mut cost = Stats::default();
        let settling = self.meshes.as_ref().map_or(0, |_| FRAMES_TO_FRAGMENT);
        for _ in 0..self.loader.as_ref().map_or(settling, Loader::places) + LEAST_FRAMES {
            let before = self.device.stats();
            self.loader.as_mut().map(|loader| loader.run(|_| true)).transpose()?;
            self.renderer.draw(&mut *self.feed)?;
            cost = self.device.stats() - before;
        }
        self.renderer.verify()?;
        self.finish().map(|_| counters(cost))
    }

    /// What `defragment` has moved so far, if the scenario calls it.
    pub(super) fn moved(&self) -> Option<Moved> {
        Some(self.meshes.as_ref()?.borrow().moved)
    }

    /// Verifies what the loader has written, and the meshes.
    pub(super) fn finish(&self) -> Result<Outcome> {
        self.loader.as_ref().map_or(Ok(()), Loader::verify)?;
        self.meshes.as_ref().map_or(Ok(()), |meshes| meshes.borrow().verify())?;
        Ok(Outcome { setup: self.setup.clone(), ..Outcome::new(self.scenario) })
    }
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
