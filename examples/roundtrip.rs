//! Uploads a file in shuffled pieces, clears a range, maps it back and compares every byte.
//!
//! `cargo run --release --example roundtrip -- [FILE]`; the default file is this program. Set
//! `VKBUF_DIRECT_WRITES=0` to see the staged paths, and `VKBUF_VULKAN_VALIDATION=1` for the layer.

use std::error::Error;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use vkbuf::{BufferDescriptor, BufferUsages, Device, DeviceOptions, MapMode};

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("roundtrip: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<(), Box<dyn Error>> {
    let path =
        env::args_os().nth(1).map_or_else(env::current_exe, |path| Ok(PathBuf::from(path)))?;
    let mut bytes = fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    let device = Device::new(DeviceOptions::default())?;
    let queue = device.queue();
    println!("device    {} ({})", device.info().name, device.info().driver);
    println!("file      {} bytes", bytes.len());

    // Copies and maps take whole words. The padding is never written, so it must come back as zeros.
    let size = bytes.len().next_multiple_of(4);
    let create = |label, usage| {
        device.create_buffer(&BufferDescriptor {
            label: Some(label),
            size: size as u64,
            usage,
            mapped_at_creation: false,
        })
    };
    let buffer =
        create("file", BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)?;
    let readback = create("readback", BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;

    let batches = shuffled_batches(bytes.len());
    let start = Instant::now();
    for batch in &batches {
        for piece in batch {
            let (offset, data) = (piece.start as u64, &bytes[piece.clone()]);
            match data.len() % 4 {
                0 => queue.write_buffer(&buffer, offset, data)?,
                _ => queue.write_bytes(&buffer, offset, data)?,
            }
        }
        queue.flush()?;
    }
    queue.flush()?.wait()?;
    report("upload", bytes.len(), start);

    let cleared = size / 12 * 4..size / 8 * 4;
    let start = Instant::now();
    let mut encoder = device.create_command_encoder(Some("read back"));
    encoder.clear_buffer(&buffer, cleared.start as u64, Some(cleared.len() as u64))?;
    encoder.copy_buffer_to_buffer(&buffer, 0, &readback, 0, None)?;
    queue.submit([encoder.finish()?])?;
    readback.map_async(MapMode::Read, ..)?.wait()?;
    let view = readback.get_mapped_range(..)?;
    report("readback", size, start);

    bytes.resize(size, 0);
    bytes[cleared].fill(0);
    if *view != *bytes {
        let at = view.iter().zip(&bytes).position(|(got, wanted)| got != wanted).unwrap_or(0);
        return Err(format!("byte {at} came back as {}, not {}", view[at], bytes[at]).into());
    }
    drop(view);
    readback.unmap()?;

    let (stats, peak) = (device.stats(), device.memory_report().peak_staging_bytes);
    println!(
        "writes    {} in {} submits, with {} stalls and {} barriers",
        stats.writes, stats.submits, stats.stalls, stats.barriers
    );
    println!("direct    {} bytes", stats.bytes_direct);
    println!(
        "staged    {} bytes; peak {peak} of a budget of {}",
        stats.bytes_staged,
        device.limits().staging_budget
    );
    println!("copy      {} regions in {} commands", stats.copy_regions, stats.copy_commands);
    println!("update    {} commands", stats.update_commands);
    println!(
        "scatter   {} entries in {} dispatches",
        stats.scatter_entries, stats.scatter_dispatches
    );
    println!(
        "fill      {} commands; {} bytes zeroed lazily",
        stats.fill_commands, stats.bytes_zeroed
    );
    device.destroy()?;
    if let Some(message) = device.take_validation_messages().first() {
        return Err(format!("the validation layer said: {message}").into());
    }
    println!("every byte matches");
    Ok(())
}

/// Cuts `0..len` into pieces of 4 B to 8 MiB, most of them small, and deals them at random into
/// three flushes, as frames would be: a few pieces, a good part, and the rest.
fn shuffled_batches(len: usize) -> [Vec<Range<usize>>; 3] {
    let mut random = fastrand::Rng::with_seed(1);
    let mut pieces = Vec::new();
    let mut start = 0;
    while start < len {
        let most_words = match pieces.len() % 2000 {
            0..1900 => 16,
            1900..1995 => 1 << 10,
            _ => (len / 16).clamp(1, 2 << 20),
        };
        let end = len.min(start + 4 * random.usize(1..=most_words));
        pieces.push(start..end);
        start = end;
    }
    random.shuffle(&mut pieces);
    let rest = pieces.split_off(pieces.len() / 3);
    let middle = pieces.split_off(pieces.len().min(10));
    [pieces, middle, rest]
}

fn report(name: &str, bytes: usize, start: Instant) {
    let seconds = start.elapsed().as_secs_f64();
    println!("{name:<9} {:.1} ms, {:.2} GB/s", seconds * 1e3, bytes as f64 / seconds / 1e9);
}
