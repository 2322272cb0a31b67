//! `--sweep`: vkbuf's time for each operation, over many `shapes` of work and by each of four routes.
//! It looks for cliffs: points that cost several times as much as the next. Each point is a script, which
//! a `Player` times and verifies as it does a workload.

pub(crate) mod chart;
mod results;
mod shapes;

use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use vkbuf::{Device, DeviceOptions};

use crate::adapter::Adapter;
use crate::player::Player;
use crate::script::{Pool, Script, Step, WINDOW_RANGE};
use crate::sides::{Vkbuf, Way, uploader_queue};
use crate::workloads::{batch, packed, plain};
pub(crate) use results::Sweep;
use results::{Point, Route};
use shapes::{Axis, Shape};

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) adapter: Adapter,
    /// How long each route is timed at each point. Without it, fewer and smaller points get one timed round.
    pub(crate) length: Option<Duration>,
}

impl Job {
    /// How long its timed parts take together.
    pub(crate) fn planned(&self) -> Duration {
        let points = Axis::ALL.map(|axis| axis.shapes(false).len()).iter().sum::<usize>();
        self.length.unwrap_or_default() * (points * Route::ALL.len()) as u32
    }
}

/// A point that fails ends the sweep, and those before it are kept.
pub(crate) fn run(Job { adapter, length }: &Job) -> Result<Sweep> {
    let options = DeviceOptions::new().adapter(adapter.index.to_string());
    let device = Device::new(options.direct_writes(false).transfer_queue(true))?;
    let mut sweep = Sweep { uploader_queue: Some(uploader_queue(&device)), ..Sweep::default() };
    for axis in Axis::ALL {
        eprintln!("        {}", axis.title());
        for shape in axis.shapes(length.is_none()) {
            let point = measure(&device, axis, shape, length.unwrap_or_default());
            match point.with_context(|| format!("{}: {}", axis.title(), axis.label(&shape))) {
                Ok(point) => sweep.points.push(point),
                Err(error) => return Ok(Sweep { error: Some(format!("{error:#}")), ..sweep }),
            }
        }
    }
    Ok(sweep)
}

/// The routes take turns on one set of buffers, every byte of which is verified after each.
fn measure(device: &Device, axis: Axis, shape: Shape, length: Duration) -> Result<Point> {
    let scripts = Route::ALL.map(|route| script(shape, route));
    let pool = Pool::new(&scripts);
    let backend = Vkbuf::new(device.clone(), &scripts[0], Way::Queue)?;
    let mut player = Player::new(backend, &scripts[0], &pool)?;
    let mut point = Point { axis, shape, times: Default::default() };
    for (route, script) in Route::ALL.into_iter().zip(&scripts) {
        player.switch_to(script);
        player.backend.way = match route {
            Route::Queue | Route::Reads => Way::Queue,
            Route::Encoder => Way::Encoder,
            Route::Uploader => Way::Uploader,
        };
        let mut play = || {
            // With the turn's own untimed round, that makes two, as for a workload.
            player.round()?;
            let time = player.turn(length)?;
            player.verify().map(|()| time)
        };
        let time = play().with_context(|| format!("by the route \"{}\"", route.name()))?;
        point.times.insert(route, (time * 100.0).round() / 100.0);
    }
    Ok(point)
}

fn script(shape: Shape, route: Route) -> Script {
    let (sizes, spans) = (vec![shape.buffer_size; shape.buffers as usize], shape.spans());
    if route == Route::Reads {
        return plain(sizes, shape.operations, [Step::ReadMany(spans)]);
    }
    // Whichever window its last round has, a route writes other bytes than the one before.
    let from = route as u32 * WINDOW_RANGE as u32;
    batch(sizes, shape.operations, [Step::Write(packed(from, spans))])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_that_writes_nothing_is_caught_after_one_that_wrote_from_the_same_window() {
        let shape = Axis::Repeats.shapes(true)[0];
        let scripts = [Route::Queue, Route::Encoder].map(|route| script(shape, route));
        let (device, pool) = (Device::new(DeviceOptions::new()).unwrap(), Pool::new(&scripts));
        let backend = Vkbuf::new(device, &scripts[0], Way::Queue).unwrap();
        let mut player = Player::new(backend, &scripts[0], &pool).unwrap();
        player.round().unwrap();
        player.verify().unwrap();
        player.switch_to(&scripts[1]);
        assert_eq!(player.verify().unwrap_err().to_string(), "wrong bytes in buffer 0");
    }
}
