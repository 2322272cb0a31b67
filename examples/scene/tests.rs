//! Checks the picture against the CPU's idea of it. Only the middle of each column's top is compared,
//! where devices that rasterise and filter differently still agree.

use std::collections::HashMap;

use vkbuf::Stats;

use crate::Scene;
use crate::common::{Example, offscreen};
use crate::world::{self, Column, RADIUS, World};

const LAST: usize = Scene::PICTURE_FRAME;

fn columns_at(frame: usize) -> Vec<Column> {
    let mut world = World::new();
    world.advance(world::seconds(frame)).for_each(drop);
    world.columns().to_vec()
}

fn srgb(linear: f32) -> f32 {
    255.0 * f32::min(12.92 * linear, 1.055 * linear.max(0.0031308).powf(1.0 / 2.4) - 0.055)
}

/// For each column whose top can be seen: its index, and whether the picture shows it, given the frames
/// that the camera, the texture and the columns are taken from.
fn compare(pixels: &[[u8; 4]], [camera, texture, columns]: [usize; 3]) -> Vec<(usize, bool)> {
    let (extent, columns) = (Scene::PICTURE, columns_at(columns));
    let rows = world::camera(world::seconds(camera), extent);
    let cell = |x: f32, z: f32| (x.round() as i32, z.round() as i32);
    let heights: HashMap<_, _> = columns.iter().map(|&[[x, y, z], _]| (cell(x, z), y)).collect();
    let check = |&[[x, y, z], colour]: &Column| {
        let [right, up, _, ahead] = rows.map(|row| row[0] * x + row[1] * y + row[2] * z + row[3]);
        let (right, up) = (right / ahead, up / ahead);

        // The line of sight lies in these two planes. It must pass well above every other column.
        let [a, b] = [(0, right), (1, up)]
            .map(|(row, at)| [0, 1, 2].map(|i| rows[row][i] - at * rows[3][i]));
        let sight = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| a[i] * b[j] - a[j] * b[i]);
        let is_hidden = (1..100).map(|step| (step * step) as f32 * 0.002).any(|rise| {
            let [x, z] = [x + rise * sight[0] / sight[1], z + rise * sight[2] / sight[1]];
            let near = [(-0.2, -0.2), (-0.2, 0.2), (0.2, -0.2), (0.2, 0.2)];
            let mut near = near.iter().filter_map(|(dx, dz)| heights.get(&cell(x + dx, z + dz)));
            near.any(|&height| height > y + f32::max(0.0, rise - 0.1))
        });
        let column = ((1.0 + right) / 2.0 * extent.width as f32) as usize;
        let row = ((1.0 - up) / 2.0 * extent.height as f32) as usize;
        let pixel = pixels[row * extent.width as usize + column];
        let [u, v] = [x, z].map(|at| at / (2 * RADIUS) as f32 + 0.5);
        let sunlight = world::sunlight(world::seconds(texture), u, v);
        let is_right = |i: usize| (srgb(colour[i] * sunlight) - f32::from(pixel[i])).abs() < 5.0;
        (!is_hidden).then(|| (0..3).all(is_right))
    };
    columns.iter().enumerate().filter_map(|(index, column)| Some((index, check(column)?))).collect()
}

#[test]
fn the_picture_has_this_frames_camera_texture_and_columns() {
    let pixels = offscreen::render::<Scene>(true, LAST, |_, _| ()).unwrap();
    let (calm, first, last) = (World::new(), columns_at(0), columns_at(LAST));
    let any = |_| true;
    let written = |index: usize| [first[index], last[index]] != [calm.columns()[index]; 2];
    let percent_right = |frames, counts: &dyn Fn(usize) -> bool, at_least| {
        let mut seen = compare(&pixels, frames);
        seen.retain(|&(index, _)| counts(index));
        assert!(seen.len() >= at_least, "only {} columns can be seen", seen.len());
        100 * seen.iter().filter(|(_, is_right)| *is_right).count() / seen.len()
    };
    let right = [percent_right([LAST; 3], &any, 2500), percent_right([LAST; 3], &written, 100)];
    assert!(right.iter().all(|&percent| percent >= 95), "{right:?}");

    // The comparison would notice if any of the three had stayed behind, or if the columns had run ahead.
    let stale = [
        percent_right([LAST, LAST, LAST + 1], &written, 100),
        percent_right([0, LAST, LAST], &any, 2500),
        percent_right([LAST, 0, LAST], &any, 2500),
        percent_right([LAST, LAST, LAST - 2], &written, 100),
    ];
    assert!(stale.iter().all(|&percent| percent < 85), "{stale:?}");
    assert!((0..3).all(|i| (srgb(world::SKY[i]) - f32::from(pixels[0][i])).abs() < 2.0));
}

#[test]
fn each_frames_count_is_of_its_own_columns_and_arrives_two_frames_later() {
    let mut arrived = Vec::new();
    offscreen::render::<Scene>(true, LAST, |_, scene| arrived.push(scene.golden)).unwrap();
    let is_golden = |&&[_, [red, _, blue]]: &&Column| red > 0.93 && blue < 0.3;
    let count = |frame| columns_at(frame).iter().filter(is_golden).count() as u32;
    let expected = Vec::from_iter((0..=LAST).map(|frame| frame.checked_sub(2).map(count)));
    assert_eq!(arrived, expected);
    assert!(expected[2..].windows(2).filter(|pair| pair[0] != pair[1]).count() > 5, "{expected:?}");
}

#[test]
fn a_frame_with_a_clear_updates_and_a_read_is_one_submit() {
    let mut totals = vec![Stats::default()];
    offscreen::render::<Scene>(true, LAST, |engine, _| totals.push(engine.buffers.stats()))
        .unwrap();
    let costs = Vec::from_iter(totals.windows(2).map(|pair| pair[1] - pair[0]));
    assert!(costs.iter().all(|cost| cost.submits == 1 && cost.stalls == 0), "{costs:?}");
    for cost in &costs[2..] {
        assert_eq!((cost.clears, cost.allocations, cost.bytes_zeroed), (1, 0, 0), "{cost:?}");
        assert!((100..150).contains(&cost.writes), "{cost:?}");
    }
}
