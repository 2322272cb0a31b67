//! The frame loop to copy: an island of thousands of textured columns, with a game thread two frames ahead of the
//! render thread, at one `vkQueueSubmit` a frame.
//!
//! | Data | Tool |
//! |---|---|
//! | the columns, of which a few change each frame | `write_scattered`, in that frame's encoder: see `game` |
//! | a count of the golden columns, which a shader makes | `clear_buffer` before the engine's batch, and `read_buffer` after it |
//! | the camera and the texels, new each frame | an `Arena` |
//! | an image that is replaced while frames use it | `drop_later` |
//!
//! `cargo run --release --example scene` opens a window, and `-- --png FILE` saves a picture instead.
//! The Vulkan set-up is in `../common` and `bindings`, and `world` says what is drawn.

mod bindings;
#[path = "../common/mod.rs"]
mod common;
#[path = "../common/compute.rs"]
mod compute;
mod game;
#[cfg(test)]
mod tests;
mod world;

use std::collections::VecDeque;
use std::mem;
use std::process::ExitCode;

use ash::vk::{self, AccessFlags2 as Access, PipelineStageFlags2 as Stage};
use vkbuf::{Arena, ArenaOptions, BufferUsages, Pending, ReadBytes};
use vkbuf::{ShareOptions, SharedBuffer, Step, Submission};

use bindings::Bindings;
use common::frames::FRAMES_IN_FLIGHT;
use common::{Engine, Example, Frame, Pass, Pipeline, Result};
use compute::Compute;
use game::Game;
use world::{Column, World};

/// Room for the cameras and textures of all frames in flight.
const ARENA_SIZE: u64 = 64 << 10;
/// The texture gets a new image after this many frames, as it would when a streamer brought a sharper one.
const TEXTURE_LIFE: usize = 10;

struct Scene {
    game: Game,
    arena: Arena,
    /// One buffer serves all frames in flight: an update never lands under an earlier frame.
    columns: SharedBuffer,
    count: SharedBuffer,
    /// The counts of the frames in flight, oldest first.
    counts: VecDeque<Pending<ReadBytes>>,
    /// The last count that has arrived.
    golden: Option<u32>,
    bindings: Bindings,
    pipeline: Pipeline,
    counter: Compute,
}

fn main() -> ExitCode {
    common::main::<Scene>()
}

impl Example for Scene {
    const PICTURE: vk::Extent2D = vk::Extent2D { width: 1024, height: 512 };
    const PICTURE_FRAME: usize = 24;

    fn new(engine: &Engine, pass: &Pass) -> Result<Self> {
        let Engine { buffers, device, .. } = engine;
        // An arena whose budget is one block has one `VkBuffer`, so one descriptor serves every camera.
        let options = ArenaOptions::new().label("frame").block_size(ARENA_SIZE).budget(ARENA_SIZE);
        let arena = buffers.create_arena(options)?;
        let bindings = Bindings::new(engine, arena.handle())?;

        let (world, usage) = (World::new(), BufferUsages::STORAGE | BufferUsages::COPY_DST);
        let columns = buffers.create_buffer_init(
            Some("columns"),
            usage | BufferUsages::VERTEX,
            world.columns(),
        )?;
        let count =
            buffers.create_buffer_init(Some("count"), usage | BufferUsages::COPY_SRC, &[0u32])?;
        let game = Game::start(buffers.clone(), world, columns.clone(), count.clone());

        let stages = Stage::VERTEX_INPUT | Stage::COMPUTE_SHADER;
        let read = ShareOptions::new(stages, Access::VERTEX_ATTRIBUTE_READ | Access::SHADER_READ);
        let added =
            ShareOptions::new(Stage::COMPUTE_SHADER, Access::SHADER_READ | Access::SHADER_WRITE);
        let rate = vk::VertexInputRate::INSTANCE;
        // SAFETY: `draw` uses the two buffers as they are shared. The shaders are valid, and fit these bindings.
        unsafe {
            let (columns, count) = (columns.share_with(read)?, count.share_with(added)?);
            let spirv = include_bytes!("../../shaders/scene.spv");
            let pipeline = Pipeline::new(device, pass, spirv, rate, &[bindings.layout])?;
            let spirv = include_bytes!("../../shaders/golden.spv");
            let counter = Compute::new(
                device,
                spirv,
                &[columns.raw().descriptor(), count.raw().descriptor()],
            )?;
            let (counts, golden) = Default::default();
            Ok(Self { game, arena, columns, count, counts, golden, bindings, pipeline, counter })
        }
    }

    fn draw(&mut self, engine: &Engine, frame: &Frame<'_>) -> Result<Submission> {
        let (device, queue, target) = (&engine.device, engine.buffers.queue(), frame.target);
        if self.counts.len() == FRAMES_IN_FLIGHT
            && let Some(count) = self.counts.pop_front()
        {
            // The frame loop has waited for that frame already, so this does not block.
            count.wait_into(bytemuck::bytes_of_mut(self.golden.insert(0)))?;
        }
        if frame.number % TEXTURE_LIFE == TEXTURE_LIFE - 1 {
            // The frame before this one may still be sampling the old image.
            let new = Bindings::new(engine, self.arena.handle())?;
            queue.drop_later(mem::replace(&mut self.bindings, new));
        }

        // The GPU reads these where they are put, so they cost no barrier or copy of vkbuf's.
        let seconds = world::seconds(frame.number);
        let camera = self.arena.push(&world::camera(seconds, target.extent))?;
        let texels = self.arena.push(&world::texture(seconds))?;

        let updates = self.game.updates()?;
        let mut after = engine.buffers.create_command_encoder(Some("count"));
        self.counts.push_back(after.read_buffer(self.count.buffer(), ..)?);

        let columns = self.columns.raw();
        let instances = (columns.size / size_of::<Column>() as u64) as u32;
        // SAFETY: the frame is recorded and submitted once. The arena's frame and both guards are held until then.
        unsafe {
            let batch = frame.record(device, |commands| {
                self.counter.dispatch(commands, instances);
                self.bindings.upload_texture(commands, texels);
                target.begin_pass(device, commands, &self.pipeline, world::SKY);
                self.bindings.bind(commands, &self.pipeline, camera);
                device.cmd_bind_vertex_buffers(commands, 0, &[columns.handle], &[columns.offset]);
                device.cmd_draw(commands, world::VERTICES, instances, 0, 0);
                device.cmd_end_render_pass(commands);
            })?;
            let used = self.arena.end_frame();
            let steps =
                [Step::Commands(updates), Step::Raw(&[batch]), Step::Commands(after.finish()?)];
            let done = queue.submit_frame(steps, vk::Fence::null())?;
            self.arena.recycle_with(used, &done);
            Ok(done)
        }
    }

    unsafe fn destroy(self, device: &ash::Device) {
        println!("{} columns are golden", self.golden.unwrap_or(0));
        self.game.stop();
        // SAFETY: the caller has made the queue idle.
        unsafe { self.pipeline.destroy(device) };
    }
}
