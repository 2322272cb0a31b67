//! A world that streams. Meshes of four strides come and go in a pool under a budget. A loader thread fills them,
//! and each frame defragments a little and checks the bytes that it has drawn.
//!
//! `cargo run --release --example stream -- [--frames N] [--pictures FOLDER]`. At the end most of the world is left
//! behind, and `--pictures` draws the memory before and after the rest has been packed. Set
//! `VKBUF_VULKAN_VALIDATION=1` for the Khronos layer.

mod frames;
mod loader;
mod mesh;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{fs, thread};

use ash::vk::{AccessFlags2 as Access, PipelineStageFlags2 as Stage};
use vkbuf::{Buffer, BufferUsages, Device, DeviceOptions, MemoryUse, PoolOptions};
use vkbuf::{ShareOptions, Submission, UploaderOptions};

use frames::Frames;
use loader::Loaded;
use mesh::{Mesh, Resident};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const BLOCK_SIZE: u64 = 16 << 20;
const BUDGET: u64 = 4 * BLOCK_SIZE;
/// The world asks for meshes until they would take this much.
const WANTED: u64 = BUDGET / 8 * 7;
const MOVED_IN_A_FRAME: u64 = 1 << 20;

struct World {
    device: Device,
    random: fastrand::Rng,
    residents: Vec<Resident>,
    /// The meshes whose uploads are in flight, oldest first.
    arriving: VecDeque<(Mesh, Buffer, Submission)>,
    /// The bytes of all the meshes that are asked for, arriving or resident.
    wanted: u64,
    requests: Sender<Mesh>,
    answers: Receiver<vkbuf::Result<Loaded>>,
    /// How many meshes have been loaded, asked for again, and moved.
    counts: [usize; 3],
}

impl World {
    /// Takes in the meshes that have arrived, lets one go if the world is full, and asks for more. It never waits for
    /// the loader. It returns whether the world is full.
    fn stream(&mut self) -> Result<bool> {
        for answer in self.answers.try_iter() {
            match answer? {
                Loaded::Sent(mesh, buffer, upload) => {
                    self.arriving.push_back((mesh, buffer, upload))
                }
                Loaded::NoRoom(mesh) => {
                    self.counts[1] += 1;
                    self.requests.send(mesh)?;
                }
            }
        }
        let ready = self.arriving.iter().take_while(|(_, _, upload)| upload.is_ready()).count();
        for (mesh, buffer, _) in self.arriving.drain(..ready) {
            // SAFETY: a frame only copies from it.
            let buffer = unsafe {
                buffer.share_with(ShareOptions::new(Stage::TRANSFER, Access::TRANSFER_READ))
            }?;
            self.residents.push(Resident { mesh, buffer });
        }
        self.counts[0] += ready;

        // The frames in flight may still draw this one. Its memory is reused once they have finished.
        let earlier = self.residents.len() - ready;
        let resident: u64 = self.residents[..earlier].iter().map(|it| it.mesh.size()).sum();
        let is_full = resident > WANTED / 16 * 15;
        if is_full {
            self.wanted -= self.residents.swap_remove(self.random.usize(..earlier)).mesh.size();
        }
        while self.wanted < WANTED {
            let mesh = Mesh::new(&mut self.random);
            self.wanted += mesh.size();
            self.requests.send(mesh)?;
        }
        Ok(is_full)
    }

    /// Defragments a little, between the last frame's submit and this one's recording. The copies ride in this
    /// frame's submit. It returns whether anything has moved.
    fn frame(&mut self, frames: &mut Frames) -> Result<bool> {
        let buffers = self.residents.iter_mut().map(|resident| &mut resident.buffer);
        let moved = self.device.queue().defragment(buffers, MOVED_IN_A_FRAME)?;
        self.counts[2] += moved.len();
        frames.draw(&self.residents)?;
        Ok(!moved.is_empty())
    }

    /// Gives back what is idle, says what the pool holds, and draws the picture.
    fn report(&self, when: &str, pictures: Option<&Path>) -> Result {
        self.device.queue().flush()?.wait()?;
        self.device.trim();
        let map = self.device.memory_map();
        let parts = map.allocations.iter().flat_map(|allocation| &allocation.parts);
        let holes: u64 =
            parts.filter(|part| part.usage == MemoryUse::PoolHole).map(|part| part.size).sum();
        let meshes: u64 = self.residents.iter().map(|resident| resident.mesh.size()).sum();
        println!(
            "{when:<12} {} MiB of meshes, and {} MiB of holes among them",
            meshes >> 20,
            holes >> 20
        );
        if let Some(path) = pictures.map(|folder| folder.join(format!("memory-{when}.svg"))) {
            fs::write(&path, map.to_svg())
                .map_err(|error| format!("{}: {error}", path.display()))?;
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    let ran = arguments()
        .and_then(|(frames, pictures)| run(DeviceOptions::new(), frames, pictures.as_deref()));
    let Err(error) = ran else { return ExitCode::SUCCESS };
    eprintln!("stream: {error}");
    ExitCode::FAILURE
}

fn arguments() -> Result<(usize, Option<PathBuf>)> {
    let mut arguments = pico_args::Arguments::from_env();
    let frames = arguments.opt_value_from_str("--frames")?.unwrap_or(1000);
    let pictures = arguments.opt_value_from_str("--pictures")?;
    if !arguments.finish().is_empty() {
        return Err("usage: stream [--frames N] [--pictures FOLDER]".into());
    }
    Ok((frames, pictures))
}

fn run(options: DeviceOptions, count: usize, pictures: Option<&Path>) -> Result {
    let device = Device::new(options.transfer_queue(true))?;
    let has_transfer_queue = device.limits().transfer_queue_family.is_some();
    let queue = if has_transfer_queue { "a transfer queue" } else { "the main queue" };
    println!("device       {}, uploading on {queue}", device.info().name);

    let usage = BufferUsages::VERTEX | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    let pool = device.create_pool(
        PoolOptions::new(usage).label("meshes").block_size(BLOCK_SIZE).budget(BUDGET),
    )?;
    let uploader = device.create_uploader(UploaderOptions::new().label("loader"))?;
    let ((requests, asked), (answered, answers)) = (mpsc::channel(), mpsc::channel());
    let loader = thread::spawn(move || loader::serve(&pool, uploader, asked, answered));

    let (random, (residents, arriving, wanted, counts)) =
        (fastrand::Rng::with_seed(0), Default::default());
    let mut world = World {
        device: device.clone(),
        random,
        residents,
        arriving,
        wanted,
        requests,
        answers,
        counts,
    };
    let mut frames = Frames::new(&device)?;
    // These frames are far quicker than real ones, so those that find the loader behind do not count.
    let mut full_frames = 0;
    while full_frames < count {
        full_frames += usize::from(world.stream()?);
        world.frame(&mut frames)?;
    }
    let [loaded, asked_again, moved] = world.counts;
    println!("streamed     {loaded} meshes, with {moved} moves and {asked_again} refusals");

    // The player leaves, and two meshes in three go.
    world.requests = mpsc::channel().0;
    loader.join().expect("the loader does not panic");
    world.answers.try_iter().for_each(drop);
    world.arriving.drain(..).try_for_each(|(_, _, upload)| upload.wait())?;
    world.residents.retain(|_| world.random.u8(..3) == 0);
    world.report("before", pictures)?;
    // A move can make room for another once its frame has finished.
    while world.frame(&mut frames)? {
        frames.check_all_but(0)?;
    }
    world.report("after", pictures)?;

    frames.check_all_but(0)?;
    for Resident { mesh, buffer } in &world.residents {
        mesh.check(0, &device.queue().read_buffer(buffer.buffer(), ..)?.wait()?)?;
    }
    drop(frames);
    device.destroy()?;
    if let Some(message) = device.take_validation_messages().first() {
        return Err(format!("the validation layer said: {message}").into());
    }
    println!("every byte matches");
    Ok(())
}

#[test]
fn meshes_come_move_and_go_with_their_bytes_whole_and_the_layer_silent() {
    run(DeviceOptions::new().vulkan_validation(true), 100, None).unwrap();
}
