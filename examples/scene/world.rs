//! What is drawn: an island of square columns, a golden wave that circles it, and the shadows of clouds.
//! All of it follows from the time, and none of it involves vkbuf. A column is one unit wide, and y is up.

use std::f32::consts::TAU;

use ash::vk;

/// The centre of a column's top, and its colour.
pub(crate) type Column = [[f32; 3]; 2];
/// The rows of the matrix that takes the world to clip space.
pub(crate) type Camera = [[f32; 4]; 4];

/// The shader makes each column from this many: two triangles for its top, and two for each side.
pub(crate) const VERTICES: u32 = 30;
pub(crate) const TEXTURE_SIDE: usize = 64;
pub(crate) const SKY: [f32; 4] = [0.006, 0.01, 0.028, 1.0];
/// The radius of the sea, which the shader knows too.
pub(crate) const RADIUS: i32 = 40;

/// The colour of the ground at some heights, lowest first. The sea's surface is at 0.
const GROUND: [(f32, [f32; 3]); 8] = [
    (-5.0, [0.01, 0.09, 0.32]),
    (-1.5, [0.02, 0.3, 0.52]),
    (0.0, [0.16, 0.68, 0.66]),
    (0.2, [0.92, 0.76, 0.42]),
    (1.6, [0.3, 0.56, 0.12]),
    (6.0, [0.05, 0.25, 0.09]),
    (9.0, [0.36, 0.3, 0.27]),
    (12.0, [0.95, 0.95, 1.0]),
];
const FOAM: [f32; 3] = [0.8, 1.0, 0.75];
const GOLD: [f32; 3] = [1.0, 0.55, 0.04];

pub(crate) struct World {
    /// The columns with no wave.
    calm: Vec<Column>,
    columns: Vec<Column>,
}

impl World {
    pub(crate) fn new() -> Self {
        let grid = (-RADIUS..=RADIUS).flat_map(|x| (-RADIUS..=RADIUS).map(move |z| (x, z)));
        let disc = grid.filter(|(x, z)| x * x + z * z < RADIUS * RADIUS);
        let calm = Vec::from_iter(disc.map(|(x, z)| terrain(x as f32, z as f32)));
        Self { columns: calm.clone(), calm }
    }

    pub(crate) fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Moves the wave to where it is at that time, and gives each column that changes, with its index.
    pub(crate) fn advance(&mut self, seconds: f32) -> impl Iterator<Item = (u32, Column)> {
        let (sin, cos) = (seconds * 0.9 - 0.4).sin_cos();
        let pairs = (0..).zip(self.columns.iter_mut().zip(&self.calm));
        pairs.filter_map(move |(index, (column, &[[x, y, z], colour]))| {
            let distance = (x - 32.0 * sin).hypot(z - 32.0 * cos);
            let lift = (1.0 - (distance / 6.0).powi(2)).max(0.0).powi(2);
            let new = [[x, y + 4.0 * lift, z], mix(mix(colour, FOAM, lift.sqrt()), GOLD, lift)];
            (std::mem::replace(column, new) != new).then_some((index, new))
        })
    }
}

/// The time of a frame. It does not come from a clock, so every run draws the same pictures.
pub(crate) fn seconds(frame: usize) -> f32 {
    frame as f32 / 60.0
}

/// A camera that circles the island, looking down at it.
pub(crate) fn camera(seconds: f32, extent: vk::Extent2D) -> Camera {
    let (distance, near, far) = (115.0, 60.0, 170.0);
    let ((sin, cos), (down, level)) = ((seconds * -0.2 - 0.5).sin_cos(), 0.5f32.sin_cos());
    let right = [cos, 0.0, -sin, 0.0];
    let up = [-sin * down, level, -cos * down, 4.0];
    let ahead = [-sin * level, -down, -cos * level, distance];
    let mut depth = ahead.map(|term| term * far / (far - near));
    depth[3] -= near * far / (far - near);
    let aspect = extent.width as f32 / extent.height as f32;
    let zoom = f32::min(4.1, 2.6 * aspect);
    [right.map(|term| term * zoom / aspect), up.map(|term| term * zoom), depth, ahead]
}

/// Two patterns, each of which tiles. The first is the bevel on a column's faces. The second is the
/// sunlight between the drifting clouds, and covers the whole sea.
pub(crate) fn texture(seconds: f32) -> Vec<[u8; 2]> {
    Vec::from_iter((0..TEXTURE_SIDE * TEXTURE_SIDE).map(|index| {
        let [u, v] = [index % TEXTURE_SIDE, index / TEXTURE_SIDE]
            .map(|at| (at as f32 + 0.5) / TEXTURE_SIDE as f32);
        let edge = (u - 0.5).abs().max((v - 0.5).abs());
        let bevel = 1.0 - 0.45 * ((edge - 0.3) * 5.0).max(0.0);
        [bevel, sunlight(seconds, u, v)].map(|value| (value * 255.0).round() as u8)
    }))
}

/// How much light passes the clouds at a place in the texture, from 0 to 1.
pub(crate) fn sunlight(seconds: f32, u: f32, v: f32) -> f32 {
    let (u, v) = (u * TAU + seconds * 0.8, v * TAU);
    let clear = (2.0 * u + (3.0 * v).sin()).sin() + (2.0 * v - u + (2.0 * u).cos()).sin();
    (0.95 + 0.35 * clear).clamp(0.5, 1.0)
}

fn terrain(x: f32, z: f32) -> Column {
    let peak =
        |at_x: f32, at_z: f32, width: f32| (-((x - at_x).hypot(z - at_z) / width).powi(2)).exp();
    let land =
        13.0 * peak(0.0, -2.0, 23.0) + 10.0 * peak(-7.0, -7.0, 7.5) + 6.0 * peak(12.0, -5.0, 6.0)
            - 6.0 * peak(-3.0, 14.0, 8.0);
    let hills = 1.5 * (x * 0.23 + (z * 0.19).sin() * 2.0).sin() * (z * 0.27).cos()
        + 0.45 * (x * 0.9 + z * 0.4).sin() * (z * 0.8 - x * 0.3).sin();
    let height = land + hills - 5.0;
    let upper = GROUND.partition_point(|&(at, _)| at < height).clamp(1, GROUND.len() - 1);
    let ((low, below), (high, above)) = (GROUND[upper - 1], GROUND[upper]);
    [[x, height.max(0.0), z], mix(below, above, ((height - low) / (high - low)).clamp(0.0, 1.0))]
}

fn mix(from: [f32; 3], to: [f32; 3], part: f32) -> [f32; 3] {
    [0, 1, 2].map(|channel| from[channel] + (to[channel] - from[channel]) * part)
}
