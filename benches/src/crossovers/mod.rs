//! `--crossovers`: where one way to move many records overtakes the others on this device, beside
//! where vkbuf changes over. The `rig` times each way in plain Vulkan, and a `probe` reads vkbuf's
//! choice from its counters, so no threshold of the library's is repeated here.

mod probe;
mod rig;

use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::adapter::Adapter;
use crate::report::duration;
use crate::table::{column, table};
use rig::Rig;

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) adapter: Adapter,
    /// How long each way is timed at each point.
    pub(crate) length: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    /// One dispatch of vkbuf's scatter shader.
    Shader,
    /// A region of one `vkCmdCopyBuffer` for each record.
    Regions,
    /// A `vkCmdUpdateBuffer` for each record.
    Updates,
    /// A memcpy into the device's own memory, and no submit.
    Direct,
}

/// Records of one size, which go in a random order to places with a gap after each.
#[derive(Clone, Copy, Debug)]
struct Load {
    /// Whether they come from the host, or from another buffer.
    is_upload: bool,
    count: usize,
    size: usize,
}

impl Load {
    /// The bytes of the destination that it spans.
    fn span(self) -> usize {
        2 * self.count * self.size
    }

    /// Each record's offset in the source and in the destination.
    fn offsets(self) -> Vec<(usize, usize)> {
        let mut places = Vec::from_iter((0..self.count).map(|index| 2 * index * self.size));
        fastrand::Rng::with_seed(6).shuffle(&mut places);
        (0..).step_by(self.size).zip(places).collect()
    }
}

/// No load spans more.
const MOST_SPAN: usize = 64 << 20;

#[derive(Clone, Copy)]
enum Axis {
    /// 1 to 4,096 records of this size.
    Count(usize),
    /// This many records of 16 B to 64 KiB.
    Size(usize),
}

/// The end of an axis at which a way is expected to win.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Low,
    High,
}

struct Sweep {
    /// The name of the library's constant.
    setting: &'static str,
    is_upload: bool,
    axis: Axis,
    /// The first is the one in question, and it races the best of the others.
    ways: &'static [Way],
    wins_at: End,
}

const SWEEPS: [Sweep; 7] = {
    use Axis::{Count, Size};
    use End::{High, Low};
    use Way::{Direct, Regions, Shader, Updates};
    const fn sweep(
        setting: &'static str,
        is_upload: bool,
        axis: Axis,
        ways: &'static [Way],
        wins_at: End,
    ) -> Sweep {
        Sweep { setting, is_upload, axis, ways, wins_at }
    }
    [
        sweep("scatter_min_uploads", true, Count(64), &[Shader, Updates, Regions], High),
        sweep("scatter_min_copies", false, Count(64), &[Shader, Regions], High),
        sweep("scatter_max", true, Size(512), &[Shader, Updates, Regions], Low),
        sweep("scatter_max", false, Size(512), &[Shader, Regions], Low),
        sweep("update_max", true, Size(16), &[Updates, Regions], Low),
        sweep("MIN_THROUGH_THE_BAR", true, Size(512), &[Direct, Shader, Updates, Regions], High),
        sweep("MAX_UNCACHED_WRITES", true, Count(64), &[Direct, Shader, Updates, Regions], Low),
    ]
};

/// One load of a sweep.
struct Point {
    load: Load,
    /// Whether vkbuf takes the way in question.
    is_taken: bool,
    /// The nanoseconds of each of the sweep's ways.
    times: Vec<f64>,
}

/// The results, as Markdown tables.
pub(crate) fn sweep(Job { adapter, length }: &Job) -> Result<String> {
    // The probe's devices are gone before the rig's is made, since a second one slows NVIDIA's submits.
    let choices = probe::choices(adapter, &SWEEPS)?;
    let mut rig = Rig::new(adapter)?;
    let mut results = Vec::new();
    for (sweep, choices) in SWEEPS.iter().zip(choices) {
        if !rig.has(sweep.ways[0]) {
            continue;
        }
        let mut points = Vec::new();
        for (load, is_taken) in sweep.loads().zip(choices) {
            let time = |&way| {
                rig.time(way, load, *length).with_context(|| format!("{way:?} failed on {load:?}"))
            };
            let times = sweep.ways.iter().map(time).collect::<Result<_>>()?;
            points.push(Point { load, is_taken, times });
        }
        results.push((sweep, points));
    }
    Ok(format!("{}, {}\n{}", adapter.name, adapter.driver, render(&results)))
}

fn render(results: &[(&Sweep, Vec<Point>)]) -> String {
    type Row<'a> = (&'a Sweep, Vec<Point>);
    let crossover = |heading, lead: fn(&Point) -> f64| {
        column(heading, move |(sweep, points): &Row<'_>| {
            Some(sweep.crossover(&Vec::from_iter(points.iter().map(lead))))
        })
    };
    let columns = [
        column("way", |(sweep, _): &Row<'_>| Some(sweep.ways[0].name().into())),
        crossover("is fastest", |point| {
            (point.times[1..].iter().copied().fold(f64::MAX, f64::min) / point.times[0]).ln()
        }),
        crossover("vkbuf takes it", |point| if point.is_taken { 1.0 } else { -1.0 }),
        column("setting", |(sweep, _): &Row<'_>| Some(sweep.setting.into())),
    ];
    let label = column("records", |(sweep, _): &Row<'_>| Some(sweep.records()));
    let mut text = table("Crossovers, to a power of two", results, &label, columns);
    for (sweep, points) in results {
        let times = sweep.ways.iter().enumerate().map(|(index, way)| {
            column(way.name(), move |point: &Point| Some(duration(point.times[index])))
        });
        let label = column("records", |Point { load, .. }| {
            Some(format!("{} × {} B", load.count, load.size))
        });
        let title = format!("{}: median time of {}", sweep.setting, sweep.records());
        text += &table(&title, points, &label, times);
    }
    text
}

impl Way {
    fn name(self) -> &'static str {
        match self {
            Self::Shader => "shader",
            Self::Regions => "regions",
            Self::Updates => "updates",
            Self::Direct => "direct",
        }
    }
}

impl Sweep {
    fn loads(&self) -> impl Iterator<Item = Load> + use<> {
        let Self { is_upload, axis, .. } = *self;
        (0..13).map(move |power| match axis {
            Axis::Count(size) => Load { is_upload, count: 1 << power, size },
            Axis::Size(count) => Load { is_upload, count, size: 16 << power },
        })
    }

    fn records(&self) -> String {
        let kind = if self.is_upload { "writes" } else { "copies" };
        match self.axis {
            Axis::Count(size) => format!("{kind} of {size} B"),
            Axis::Size(count) => format!("{count} {kind}"),
        }
    }

    /// Says in words where the way should be taken. `leads` has its advantage at each load, and the best
    /// stretch is the one with the greatest sum, so that one noisy point does not move its end far.
    fn crossover(&self, leads: &[f64]) -> String {
        let mut points = Vec::from_iter(self.loads().zip(leads));
        if self.wins_at == End::High {
            points.reverse();
        }
        let (mut sum, mut best, mut length) = (0.0, 0.0, 0);
        for (index, &(_, lead)) in points.iter().enumerate() {
            sum += lead;
            if sum > best {
                (best, length) = (sum, index + 1);
            }
        }
        let Some((last, _)) = points[..length].last() else { return "never".into() };
        let words = if self.wins_at == End::High { "from" } else { "up to" };
        match self.axis {
            _ if length == points.len() => "always".into(),
            Axis::Count(_) => format!("{words} {}", last.count),
            Axis::Size(_) => format!("{words} {} B", last.size),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crossover_is_where_the_lead_changes_and_one_noisy_point_does_not_move_it() {
        let [by_count, _, by_size, ..] = &SWEEPS;
        let mut rising: [f64; 13] = std::array::from_fn(|power| power as f64 - 5.5);
        (rising[1], rising[10]) = (0.1, -0.1);
        assert_eq!(by_count.crossover(&rising), "from 64");
        assert_eq!(by_size.crossover(&rising.map(|lead| -lead)), "up to 512 B");
        assert_eq!([1.0, -1.0].map(|lead| by_size.crossover(&[lead; 13])), ["always", "never"]);
    }
}
