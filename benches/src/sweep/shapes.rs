//! The sweep's points. Each axis starts from 10,000 scattered operations of 64 B on one buffer, and
//! changes one thing.

use serde::{Deserialize, Serialize};

use crate::script::{RECORD, Span};

const KIB: u32 = 1 << 10;
const MIB: u32 = 1 << 20;
/// A point has this many operations, or fewer if they would move more than this many bytes.
const FULL: (u32, u32) = (10_000, 16 * MIB);
/// The same for `--quick`, which also leaves out the points with more buffers or bytes in them than this.
const QUICK: (u32, u32) = (500, MIB);
const QUICK_BUFFERS: (u32, u32) = (256, 16 * MIB);
/// Unless the axis asks for larger buffers, they have this many places for each operation.
const SPARSENESS: u32 = 4;
/// A buffer of this size is too large for a slab.
const LARGE: u32 = 200 * KIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Axis {
    Length,
    Buffers,
    LargeBuffers,
    Span,
    Repeats,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Shape {
    pub(super) operations: u32,
    /// The least and the greatest length of an operation. Each multiple of 4 between them is as likely.
    pub(super) lengths: [u32; 2],
    pub(super) buffers: u32,
    pub(super) buffer_size: u32,
    /// The percentage of the operations that go to the same place as another.
    pub(super) repeats: u32,
}

impl Axis {
    pub(super) const ALL: [Self; 5] =
        [Self::Length, Self::Buffers, Self::LargeBuffers, Self::Span, Self::Repeats];

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Length => "Length of an operation",
            Self::Buffers => "Number of buffers, with the same bytes in all",
            Self::LargeBuffers => "Number of buffers, each of at least 200 KiB",
            Self::Span => "Size of the one buffer",
            Self::Repeats => "Share of operations that repeat a place",
        }
    }

    /// Its points, in order.
    pub(super) fn shapes(self, is_quick: bool) -> Vec<Shape> {
        let (most_operations, most_bytes) = if is_quick { QUICK } else { FULL };
        let shape = |lengths: [u32; 2], buffers, least_size: u32| {
            let operations = most_operations.min(most_bytes / lengths[1]);
            let buffer_size =
                least_size.max(operations.div_ceil(buffers) * SPARSENESS * lengths[1]);
            Shape { operations, lengths, buffers, buffer_size, repeats: 0 }
        };
        let (record, counts) = ([RECORD as u32; 2], [1, 4, 16, 64, 256, 1000, 5000]);
        let mut shapes: Vec<Shape> = match self {
            Self::Length => {
                let mut all = Vec::from_iter((2..=16).map(|power| [1 << power; 2]));
                all.extend([[48; 2], [4, 256], [KIB, 32 * KIB]]);
                all.sort_by_key(|[least, greatest]| least + greatest);
                all.into_iter().map(|lengths| shape(lengths, 1, 0)).collect()
            }
            Self::Buffers => counts.map(|buffers| shape(record, buffers, 0)).into(),
            Self::LargeBuffers => counts.map(|buffers| shape(record, buffers, LARGE)).into(),
            Self::Span => [4, 16, 64, 256, 1024].map(|mib| shape(record, 1, mib * MIB)).into(),
            Self::Repeats => [0, 10, 25, 50, 75, 90, 99, 100]
                .map(|repeats| Shape { repeats, ..shape(record, 1, 0) })
                .into(),
        };
        let (buffers, bytes) = QUICK_BUFFERS;
        shapes.retain(|it| {
            !is_quick || it.buffers <= buffers && it.buffers * it.buffer_size <= bytes
        });
        shapes
    }

    /// Where the shape lies on this axis, in words.
    pub(super) fn label(self, shape: &Shape) -> String {
        match (self, shape.lengths) {
            (Self::Length, [least, greatest]) if least == greatest => size(least),
            (Self::Length, [least, greatest]) => format!("{} to {}", size(least), size(greatest)),
            (Self::Buffers | Self::LargeBuffers, _) => shape.buffers.to_string(),
            (Self::Span, _) => size(shape.buffer_size),
            (Self::Repeats, _) => format!("{}%", shape.repeats),
        }
    }
}

/// In the largest unit that divides it.
fn size(bytes: u32) -> String {
    let units = [(1 << 30, "GiB"), (MIB, "MiB"), (KIB, "KiB")];
    let unit = units.into_iter().find(|&(scale, _)| bytes.is_multiple_of(scale));
    let (scale, name) = unit.unwrap_or((1, "B"));
    format!("{} {name}", bytes / scale)
}

impl Shape {
    pub(super) fn mean_length(&self) -> f64 {
        self.lengths.map(f64::from).iter().sum::<f64>() / 2.0
    }

    /// The operations, in a random order. Each buffer is cut into equal parts, and each place is at
    /// random in a part of its own, with a gap after it.
    pub(super) fn spans(&self) -> Vec<Span> {
        let Self { operations, lengths: [least, greatest], buffers, buffer_size, repeats } = *self;
        let mut random = fastrand::Rng::with_seed(12);
        // It is counted in the greatest length, of which each offset is a multiple.
        let part = buffer_size / greatest / operations.div_ceil(buffers);
        let mut spans = Vec::from_iter((0..operations).map(|index| {
            let place = index / buffers * part + random.u32(..part - 1);
            let len = 4 * random.u32(least / 4..=greatest / 4);
            Span::new((index % buffers) as usize, place * greatest, len)
        }));
        random.shuffle(&mut spans);
        let distinct = (operations * (100 - repeats) / 100).max(1) as usize;
        for index in distinct..spans.len() {
            spans[index] = spans[random.usize(..distinct)];
        }
        random.shuffle(&mut spans);
        spans
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_shape_has_its_buffers_lengths_and_repeats_and_no_two_places_touch() {
        for shape in Axis::ALL.into_iter().flat_map(|axis| axis.shapes(false)) {
            let spans = shape.spans();
            let places = BTreeSet::from_iter(spans.iter().map(|it| (it.buffer, it.offset, it.len)));
            let repeated = 100.0 * (spans.len() - places.len()) as f64 / spans.len() as f64;
            assert_eq!(repeated.round(), f64::from(shape.repeats), "{shape:?}");
            let buffers = BTreeSet::from_iter(spans.iter().map(|span| span.buffer as u32));
            assert!(buffers.into_iter().eq(0..shape.buffers), "{shape:?}");
            let [least, greatest] = shape.lengths;
            assert!(spans.iter().all(|span| (least..=greatest).contains(&span.len)), "{shape:?}");
            for (a, b) in places.iter().zip(places.iter().skip(1)) {
                assert!((a.0, a.1 + a.2) < (b.0, b.1), "{shape:?}");
            }
            let end = spans.iter().map(|span| span.offset + span.len).max().unwrap();
            let reaches = shape.repeats == 100 || end > shape.buffer_size / 4 * 3;
            assert!(reaches && end < shape.buffer_size, "{shape:?}");
        }
    }
}
