//! A plain ash program that lends its device to vkbuf, and streams a triangle's vertices through it.
//!
//! vkbuf appears in `engine` (adopting the device, shutting down), in `scene` (the shared vertex
//! buffer, the write and the flush of each frame) and in `offscreen` (reading the image back).

mod engine;
mod offscreen;
mod scene;
mod swapchain;
mod window;

use std::fs::File;
use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "usage: triangle [--validate] [--frames N | --png FILE]
  --validate   load the Khronos layer, and fail if it says anything
  --frames N   resize the window half-way, and exit after N frames
  --png FILE   render one frame with no window";

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("triangle: {error}");
    ExitCode::FAILURE
}

fn run() -> Result {
    let mut arguments = pico_args::Arguments::from_env();
    let validate = arguments.contains("--validate");
    let frames = arguments.opt_value_from_str("--frames")?;
    let png: Option<String> = arguments.opt_value_from_str("--png")?;
    if !arguments.finish().is_empty() || frames.is_some() && png.is_some() {
        return Err(USAGE.into());
    }
    match png {
        Some(path) => save(&offscreen::render(validate)?, &path),
        None => window::run(validate, frames),
    }
}

fn save(pixels: &[u8], path: &str) -> Result {
    let file = File::create(path).map_err(|error| format!("{path}: {error}"))?;
    let mut encoder = png::Encoder::new(file, offscreen::SIZE, offscreen::SIZE);
    encoder.set_color(png::ColorType::Rgba);
    encoder.write_header()?.write_image_data(pixels)?;
    println!("wrote {path}");
    Ok(())
}
