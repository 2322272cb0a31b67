//! The sweep's results, in the shape of the JSON file, and as tables with the cliffs marked.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::shapes::{Axis, Shape};
use crate::report::{check_time, duration, figure};
use crate::table::{column, table};

/// A point is a cliff if it costs this many times a neighbour, both for each operation and for each byte.
/// Either alone would mark what is natural: short operations are dear by the byte, and long ones dear each.
pub(super) const CLIFF: f64 = 3.0;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(expecting = "an object with the sweep's points")]
pub(crate) struct Sweep {
    /// Why it ended early, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) uploader_queue: Option<String>,
    pub(super) points: Vec<Point>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Point {
    pub(super) axis: Axis,
    #[serde(flatten)]
    pub(super) shape: Shape,
    /// The median, in nanoseconds per operation.
    pub(super) times: BTreeMap<Route, f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Route {
    Queue,
    Encoder,
    Uploader,
    Reads,
}

impl Route {
    pub(super) const ALL: [Self; 4] = [Self::Queue, Self::Encoder, Self::Uploader, Self::Reads];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Encoder => "encoder",
            Self::Uploader => "uploader",
            Self::Reads => "reads",
        }
    }
}

/// A point, with those on either side of it on its axis.
pub(super) struct Placed<'a> {
    pub(super) point: &'a Point,
    neighbours: [Option<&'a Point>; 2],
}

impl Placed<'_> {
    pub(super) fn label(&self) -> String {
        self.point.axis.label(&self.point.shape)
    }

    /// If it is a cliff, how many times its cheaper neighbour it costs.
    pub(super) fn cliff(&self, route: Route) -> Option<f64> {
        let over = |neighbour: &Point| {
            let each = self.point.times.get(&route)? / neighbour.times.get(&route)?;
            Some(each.min(each * neighbour.shape.mean_length() / self.point.shape.mean_length()))
        };
        let factors = self.neighbours.into_iter().flatten().filter_map(over);
        factors.reduce(f64::max).filter(|&factor| factor >= CLIFF)
    }

    fn cell(&self, route: Route) -> Option<String> {
        let Point { axis, shape, times } = self.point;
        let time = *times.get(&route)?;
        let mut text = duration(time);
        if *axis == Axis::Length {
            text += &format!(", {} GB/s", figure(shape.mean_length() / time));
        }
        Some(match self.cliff(route) {
            Some(factor) => format!("**{text} ({}×)**", figure(factor)),
            None => text,
        })
    }
}

impl Sweep {
    pub(crate) fn failed(error: &anyhow::Error) -> Self {
        Self { error: Some(format!("{error:#}")), ..Self::default() }
    }

    pub(super) fn along(&self, axis: Axis) -> Vec<Placed<'_>> {
        let points = Vec::from_iter(self.points.iter().filter(|point| point.axis == axis));
        let placed = |(index, &point): (usize, _)| Placed {
            point,
            neighbours: [points[..index].last(), points.get(index + 1)].map(Option::<&_>::copied),
        };
        points.iter().enumerate().map(placed).collect()
    }

    /// A table for each axis, and a line that counts the cliffs.
    pub(crate) fn tables(&self) -> String {
        let (mut text, mut cliffs) = (String::new(), 0);
        for axis in Axis::ALL {
            let rows = self.along(axis);
            cliffs += rows
                .iter()
                .flat_map(|row| Route::ALL.map(|route| row.cliff(route)))
                .flatten()
                .count();
            let count = column("operations", |row: &Placed<'_>| {
                Some(row.point.shape.operations.to_string())
            });
            let times = Route::ALL
                .map(|route| column(route.name(), move |row: &Placed<'_>| row.cell(route)));
            let label = column("point", |row: &Placed<'_>| Some(row.label()));
            let title = format!("{}: time per operation", axis.title());
            text += &table(&title, &rows, &label, [count].into_iter().chain(times));
        }
        text += &format!(
            "\nCliffs, in bold: {cliffs}. A cliff costs at least {CLIFF}× a neighbour, per operation and per byte.\n"
        );
        text.extend(
            self.uploader_queue.iter().map(|queue| format!("The uploader took the {queue}.\n")),
        );
        text
    }

    /// Refuses what could not be charted or compared.
    pub(crate) fn check(&self) -> Result<()> {
        for Point { shape, times, .. } in &self.points {
            ensure!(shape.lengths[0] > 0, "a length is 0");
            times.values().copied().try_for_each(check_time)?;
        }
        Ok(())
    }
}

#[cfg(test)]
impl Sweep {
    /// The queue's times at these lengths.
    pub(super) fn of_lengths(points: &[(u32, f64)]) -> Self {
        let point = |&(len, time)| Point {
            axis: Axis::Length,
            shape: Shape {
                operations: 1,
                lengths: [len; 2],
                buffers: 1,
                buffer_size: len,
                repeats: 0,
            },
            times: [(Route::Queue, time)].into(),
        };
        Self { points: points.iter().map(point).collect(), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cliffs(points: &[(u32, f64)]) -> Vec<Option<f64>> {
        let sweep = Sweep::of_lengths(points);
        sweep.along(Axis::Length).iter().map(|placed| placed.cliff(Route::Queue)).collect()
    }

    #[test]
    fn a_constant_cost_for_each_operation_or_for_each_byte_is_no_cliff() {
        assert_eq!(cliffs(&[(4, 20.0), (64, 20.0), (1024, 320.0)]), [None; 3]);
    }

    #[test]
    fn a_point_that_is_dear_both_ways_is_marked_beside_either_neighbour() {
        assert_eq!(cliffs(&[(32, 100.0), (64, 20.0), (128, 160.0)]), [Some(5.0), None, Some(4.0)]);
        assert_eq!(cliffs(&[(32, 59.0), (64, 20.0), (128, 119.0)]), [None; 3]);
        let text = Sweep::of_lengths(&[(32, 100.0), (64, 20.0)]).tables();
        assert!(text.contains("| **100 ns, 0.32 GB/s (5.00×)** |"), "{text}");
        assert!(text.contains("Cliffs, in bold: 1."), "{text}");
    }
}
