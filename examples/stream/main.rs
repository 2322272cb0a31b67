//! A loader thread streams a file into a shared pool through an `Uploader`, while a frame loop runs.
//!
//! `cargo run --release --example stream -- [FILE] [--mib N]`. `--mib` repeats or cuts the file to that
//! size, and the default is this program, repeated to 512 MiB. Set `VKBUF_VULKAN_VALIDATION=1` for the
//! Khronos layer.

mod frames;
mod loader;
#[path = "../compute/pipeline.rs"]
mod pipeline;
mod source;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};
use std::{env, thread};

use ash::vk::{AccessFlags2, PipelineStageFlags2};
use vkbuf::{
    Buffer, BufferDescriptor, BufferUsages, Device, DeviceOptions, Location, ShareOptions,
    SharedBuffer, UploaderOptions,
};

use frames::Frames;
use loader::Asset;
use source::Source;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The most that the loader has on its way to the pool.
const BUDGET: u64 = 32 << 20;
const WARM_UP_FRAMES: usize = 50;
/// The frames that are timed with no loader.
const QUIET_FRAMES: usize = 200;

fn main() -> ExitCode {
    let Err(error) = source().and_then(|source| run(DeviceOptions::new(), &source)) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("stream: {error}");
    ExitCode::FAILURE
}

fn source() -> Result<Source> {
    let mut arguments = pico_args::Arguments::from_env();
    let size = arguments.opt_value_from_str("--mib")?.map(|mib: u32| u64::from(mib) << 20);
    match &arguments.finish()[..] {
        [] => Source::new(env::current_exe()?, size.or(Some(512 << 20))),
        [path] if !path.as_encoded_bytes().starts_with(b"-") => {
            Source::new(PathBuf::from(path), size)
        }
        _ => Err("usage: stream [FILE] [--mib N]".into()),
    }
}

fn run(options: DeviceOptions, source: &Source) -> Result {
    let device = Device::new(options.transfer_queue(true))?;
    let has_transfer_queue = device.limits().transfer_queue_family.is_some();
    let queue = if has_transfer_queue { "a transfer queue" } else { "the main queue" };
    println!("device       {}, uploading on {queue}", device.info().name);
    println!("source       {source}");

    // On some drivers an allocation holds up every thread's submits, so the loader's is made now.
    device.reserve(Location::Host, 2 * BUDGET)?;
    let pool = create(&device, "pool", source.padded_size())?;
    let read = ShareOptions::new(PipelineStageFlags2::TRANSFER, AccessFlags2::TRANSFER_READ);
    // SAFETY: a frame only copies from the pool, and only from assets that have arrived.
    let pool = unsafe { pool.share_with(read) }?;
    let mut frames = Frames::new(&device, source.assets().count())?;

    // The first frames do not count: they zero the pool, and raise the GPU's clock.
    let quiet = (0..WARM_UP_FRAMES + QUIET_FRAMES).map(|_| frames.draw(&pool, &[]));
    let quiet = quiet.collect::<Result<Vec<_>>>()?.split_off(WARM_UP_FRAMES);

    let uploader = device.create_uploader(UploaderOptions::new().label("assets").budget(BUDGET))?;
    let before = device.stats();
    let (start, (sender, assets)) = (Instant::now(), mpsc::channel());
    let busy = thread::scope(|scope| {
        let buffer = pool.buffer();
        let loader = scope.spawn(move || loader::load(uploader, source, buffer, &sender));
        let busy = draw_while_loading(&mut frames, &pool, assets, source.padded_size());
        loader.join().expect("the loader does not panic").and(busy)
    })?;
    let seconds = start.elapsed().as_secs_f64();
    let speed = source.padded_size() as f64 / seconds / 1e9;
    println!(
        "loaded       in {:.0} ms, at {speed:.2} GB/s from the file to the pool",
        seconds * 1e3
    );
    println!("allocated    {} times meanwhile", (device.stats() - before).driver_allocations);
    report("no loader", quiet);
    report("with loader", busy);

    source.verify(&device.queue(), pool.buffer(), &frames.finish()?)?;
    device.destroy()?;
    if let Some(message) = device.take_validation_messages().first() {
        return Err(format!("the validation layer said: {message}").into());
    }
    println!("every byte matches");
    Ok(())
}

/// Draws frames until the loader has finished and each asset has been used, and gives their times. It
/// never waits for an asset: each goes to the first frame that finds its upload complete.
fn draw_while_loading(
    frames: &mut Frames,
    pool: &SharedBuffer,
    assets: Receiver<Asset>,
    size: u64,
) -> Result<Vec<Duration>> {
    let (mut times, mut on_the_way, mut tenths_shown) = (Vec::new(), Vec::new(), 0);
    let mut is_loading = true;
    while is_loading || !on_the_way.is_empty() {
        loop {
            match assets.try_recv() {
                Ok(asset) => on_the_way.push(asset),
                Err(cause) => break is_loading = cause == TryRecvError::Empty,
            }
        }
        let ready = on_the_way.iter().take_while(|asset| asset.upload.is_ready()).count();
        let arrived = Vec::from_iter(on_the_way.drain(..ready));
        times.push(frames.draw(pool, &arrived)?);

        let tenths = arrived.last().map_or(0, |asset| 10 * asset.range.end / size);
        if tenths > tenths_shown {
            println!("progress     {:3}% at frame {}", 10 * tenths, times.len());
            tenths_shown = tenths;
        }
    }
    Ok(times)
}

fn create(device: &Device, label: &str, size: u64) -> vkbuf::Result<Buffer> {
    let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    let label = Some(label);
    device.create_buffer(&BufferDescriptor { label, size, usage, mapped_at_creation: false })
}

fn report(name: &str, mut times: Vec<Duration>) {
    times.sort();
    let (count, total) = (times.len(), times.iter().sum::<Duration>());
    let [mean, p99, longest] = [total / count as u32, times[count * 99 / 100], times[count - 1]]
        .map(|time| time.as_secs_f64() * 1e3);
    println!(
        "{name:<12} {count} frames: mean {mean:.2} ms, p99 {p99:.2} ms, longest {longest:.2} ms"
    );
}

#[test]
fn several_assets_and_an_odd_tail_arrive_and_the_layer_is_silent() {
    let source = Source::new(file!().into(), Some((20 << 20) + 3)).unwrap();
    run(DeviceOptions::new().vulkan_validation(true), &source).unwrap();
}
