//! The frame loop to copy: an island of thousands of textured columns, at one `vkQueueSubmit` a frame.
//!
//! | Data | Tool |
//! |---|---|
//! | the camera and the texture, new each frame | an `Arena` |
//! | the columns, of which a few change each frame | `write_buffer`, to a buffer under `share_with` |
//! | the picture, read back two frames later | `release_after` and a map, in `readback` |
//!
//! `cargo run --release --example scene` opens a window, and `-- --png FILE` saves a picture instead.
//! The Vulkan set-up is in `../common` and `bindings`, and `world` says what is drawn.

mod bindings;
#[path = "../common/mod.rs"]
mod common;
mod readback;
#[cfg(test)]
mod tests;
mod world;

use std::process::ExitCode;

use ash::vk::{self, AccessFlags2 as Access, PipelineStageFlags2 as Stage};
use vkbuf::{Arena, ArenaOptions, BufferUsages, ShareOptions, SharedBuffer, Submission};

use bindings::Bindings;
use common::{Engine, Example, Frame, Pass, Pipeline, Result};
use readback::Readback;
use world::{Column, World};

/// Room for the cameras and textures of all frames in flight.
const ARENA_SIZE: u64 = 64 << 10;

struct Scene {
    world: World,
    arena: Arena,
    /// One buffer serves all frames in flight: a write never lands under an earlier submit.
    columns: SharedBuffer,
    readback: Readback,
    bindings: Bindings,
    pipeline: Pipeline,
}

fn main() -> ExitCode {
    common::main::<Scene>()
}

impl Example for Scene {
    const PICTURE: vk::Extent2D = vk::Extent2D { width: 1024, height: 512 };
    const PICTURE_FRAME: usize = 24;
    const TARGET_USAGE: vk::ImageUsageFlags = vk::ImageUsageFlags::from_raw(
        vk::ImageUsageFlags::COLOR_ATTACHMENT.as_raw() | vk::ImageUsageFlags::TRANSFER_SRC.as_raw(),
    );

    fn new(engine: &Engine, pass: &Pass) -> Result<Self> {
        // An arena whose budget is one block has one `VkBuffer`, so one descriptor serves every camera.
        let options = ArenaOptions::new().label("frame").block_size(ARENA_SIZE).budget(ARENA_SIZE);
        let arena = engine.buffers.create_arena(options)?;
        let bindings = Bindings::new(engine, arena.handle())?;

        // The columns are loaded before they are shared, which spares the zeroing.
        let world = World::new();
        let usage = BufferUsages::VERTEX | BufferUsages::COPY_DST;
        let columns = engine.buffers.create_buffer_init(Some("columns"), usage, world.columns())?;
        let drawn = ShareOptions::new(Stage::VERTEX_INPUT, Access::VERTEX_ATTRIBUTE_READ);
        // SAFETY: `draw` uses the columns as a vertex buffer, and in no other way.
        let columns = unsafe { columns.share_with(drawn) }?;

        let spirv = include_bytes!("../../shaders/scene.spv");
        let rate = vk::VertexInputRate::INSTANCE;
        // SAFETY: build.rs has validated the shader, which takes a `Column` and uses the bindings.
        let pipeline =
            unsafe { Pipeline::new(&engine.device, pass, spirv, rate, &[bindings.layout]) }?;
        Ok(Self { world, arena, columns, readback: Readback::default(), bindings, pipeline })
    }

    fn draw(&mut self, engine: &Engine, frame: &Frame<'_>) -> Result<Submission> {
        let (device, queue, target) = (&engine.device, engine.buffers.queue(), frame.target);
        let seconds = world::seconds(frame.number);

        // The GPU reads these where they are put, so they cost no submit, barrier or copy of vkbuf's.
        let camera = self.arena.push(&world::camera(seconds, target.extent))?;
        let texels = self.arena.push(&world::texture(seconds))?;

        // These writes are batched, between one pair of barriers that name the vertex stage.
        for (index, column) in self.world.advance(seconds) {
            let offset = (index * size_of::<Column>()) as u64;
            queue.write_buffer(self.columns.buffer(), offset, &column)?;
        }

        let picture = self.readback.begin(&engine.buffers, target.size())?;
        let columns = self.columns.raw();
        // SAFETY: the frame is recorded and submitted once. The arena's frame and both guards are held
        // until then, and the two that are given back name the end of that submit.
        unsafe {
            let batch = frame.record(device, |commands| {
                self.bindings.upload_texture(device, commands, texels);
                target.begin_pass(device, commands, &self.pipeline, world::SKY);
                self.bindings.bind(device, commands, &self.pipeline, camera);
                device.cmd_bind_vertex_buffers(commands, 0, &[columns.handle], &[columns.offset]);
                device.cmd_draw(commands, world::VERTICES, self.world.columns().len() as u32, 0, 0);
                device.cmd_end_render_pass(commands);
                readback::record_copy(device, commands, target, picture.raw());
            })?;
            let used = self.arena.end_frame();
            let done = queue.submit_raw(&[batch], vk::Fence::null())?;
            self.arena.recycle_with(used, &done);
            self.readback.end(picture, &done)?;
            Ok(done)
        }
    }

    unsafe fn destroy(self, device: &ash::Device) {
        println!("read back {} pictures", self.readback.received);
        // SAFETY: the caller has made the queue idle.
        unsafe {
            self.pipeline.destroy(device);
            self.bindings.destroy(device);
        }
    }
}
