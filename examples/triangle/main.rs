//! The smallest start: an ash program that lends its device to vkbuf, and writes a triangle's vertices
//! each frame.
//!
//! `cargo run --example triangle` opens a window, and `-- --png FILE` saves a picture instead. The
//! Vulkan set-up is in `../common`.

#[path = "../common/mod.rs"]
mod common;

use std::f32::consts::TAU;
use std::process::ExitCode;

use ash::vk;
use vkbuf::{BufferDescriptor, BufferUsages, SharedBuffer, Submission};

use common::{Engine, Example, Frame, Pass, Pipeline, Result};

/// A position and a colour.
type Vertex = [[f32; 3]; 2];

struct Triangle {
    /// One buffer serves all frames in flight: a write never lands under an earlier submit.
    vertices: SharedBuffer,
    pipeline: Pipeline,
}

fn main() -> ExitCode {
    common::main::<Triangle>()
}

impl Example for Triangle {
    const PICTURE: vk::Extent2D = vk::Extent2D { width: 256, height: 256 };
    const PICTURE_FRAME: usize = 0;

    fn new(engine: &Engine, pass: &Pass) -> Result<Self> {
        let vertices = engine.buffers.create_buffer(&BufferDescriptor {
            label: Some("vertices"),
            size: size_of::<[Vertex; 3]>() as u64,
            usage: BufferUsages::VERTEX | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        })?;
        let spirv = include_bytes!("../../shaders/triangle.spv");
        // SAFETY: the shader is valid. It takes a `Vertex` and uses no descriptor.
        let pipeline = unsafe {
            Pipeline::new(&engine.device, pass, spirv, vk::VertexInputRate::VERTEX, &[])
        }?;
        Ok(Self { vertices: vertices.share()?, pipeline })
    }

    fn draw(&mut self, engine: &Engine, frame: &Frame<'_>) -> Result<Submission> {
        let (device, queue) = (&engine.device, engine.buffers.queue());
        let corners: [Vertex; 3] = [0, 1, 2].map(|corner| {
            let (x, y) = (frame.number as f32 / 60.0 + corner as f32 * TAU / 3.0).sin_cos();
            [[x * 0.9, y * 0.9, 0.0], [0, 1, 2].map(|channel| f32::from(channel == corner))]
        });
        queue.write_buffer(self.vertices.buffer(), 0, &corners)?;

        let vertices = self.vertices.raw();
        // SAFETY: the frame is recorded and submitted once, and the guard outlives the submit.
        unsafe {
            let batch = frame.record(device, |commands| {
                frame.target.begin_pass(device, commands, &self.pipeline, [0.0, 0.0, 0.0, 1.0]);
                device.cmd_bind_vertex_buffers(commands, 0, &[vertices.handle], &[vertices.offset]);
                device.cmd_draw(commands, 3, 1, 0, 0);
                device.cmd_end_render_pass(commands);
            })?;
            // The write goes ahead of the batch, in the same `vkQueueSubmit`.
            Ok(queue.submit_raw(&[batch], vk::Fence::null())?)
        }
    }

    unsafe fn destroy(self, device: &ash::Device) {
        // SAFETY: the caller has made the queue idle.
        unsafe { self.pipeline.destroy(device) };
    }
}

#[test]
fn the_picture_is_a_triangle_with_red_green_and_blue_corners() {
    let pixels = common::offscreen::render::<Triangle>(true, 0, |engine, _| {
        assert_eq!(engine.buffers.stats().submits, 1);
    });
    let pixels = pixels.unwrap();
    let at = |x: usize, y: usize| pixels[y * Triangle::PICTURE.width as usize + x];
    for (channel, pixel) in [at(128, 18), at(222, 183), at(33, 183)].into_iter().enumerate() {
        let is_right =
            |other: usize| if other == channel { pixel[other] > 240 } else { pixel[other] < 60 };
        assert!((0..3).all(is_right), "{pixel:?}");
    }
    // A third of each, in sRGB.
    assert!(at(128, 128)[..3].iter().all(|value| value.abs_diff(156) <= 3), "{:?}", at(128, 128));
    // An equilateral triangle in a circle of radius r has an area of 1.299 r². Each of the 600 pixels along
    // its edges may be partly lit.
    let lit = pixels.iter().filter(|&&pixel| pixel != [0, 0, 0, 255]).count();
    let area = (1.299 * 115.2 * 115.2) as usize;
    assert!((area..area + 600).contains(&lit), "{lit}");
}
