//! What `triangle` and `scene` have in common: a device, a render pass, and a loop that draws two
//! frames at a time into a window or an image.
//!
//! Most of it is plain ash. vkbuf appears in `engine` (adopting the device, shutting down), in
//! `frames` (waiting for a frame) and in `offscreen` (reading the last picture back).

mod engine;
pub(crate) mod frames;
pub(crate) mod image;
pub(crate) mod offscreen;
pub(crate) mod pass;
mod pipeline;
mod swapchain;
mod window;

use std::fs::File;
use std::process::ExitCode;

use ash::vk;

pub(crate) use engine::Engine;
pub(crate) use frames::Frame;
pub(crate) use pass::Pass;
pub(crate) use pipeline::Pipeline;

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const NAME: &str = env!("CARGO_CRATE_NAME");
const USAGE: &str = "[--validate] [--frames N | --png FILE]
  --validate   load the Khronos layer, and fail if it says anything
  --frames N   resize the window half-way, and exit after N frames
  --png FILE   save a picture, with no window";

/// The part that differs between the examples.
pub(crate) trait Example: Sized {
    /// The size of the picture that `--png` saves.
    const PICTURE: vk::Extent2D;
    /// The number of the frame that `--png` saves.
    const PICTURE_FRAME: usize;

    fn new(engine: &Engine, pass: &Pass) -> Result<Self>;

    /// Records `frame`, and submits it.
    fn draw(&mut self, engine: &Engine, frame: &Frame<'_>) -> Result<vkbuf::Submission>;

    /// # Safety
    ///
    /// The queue is idle.
    unsafe fn destroy(self, device: &ash::Device);
}

/// Runs the example as the command line says.
pub(crate) fn main<E: Example>() -> ExitCode {
    let Err(error) = run::<E>() else { return ExitCode::SUCCESS };
    eprintln!("{NAME}: {error}");
    ExitCode::FAILURE
}

fn run<E: Example>() -> Result {
    let mut arguments = pico_args::Arguments::from_env();
    let validate = arguments.contains("--validate");
    let frames = arguments.opt_value_from_str("--frames")?;
    let png: Option<String> = arguments.opt_value_from_str("--png")?;
    if !arguments.finish().is_empty() || frames.is_some() && png.is_some() {
        return Err(format!("usage: {NAME} {USAGE}").into());
    }
    let Some(path) = png else { return window::run::<E>(validate, frames) };
    let pixels = offscreen::render::<E>(validate, E::PICTURE_FRAME, |_, _| ())?;
    let file = File::create(&path).map_err(|error| format!("{path}: {error}"))?;
    let mut encoder = png::Encoder::new(file, E::PICTURE.width, E::PICTURE.height);
    encoder.set_color(png::ColorType::Rgba);
    encoder.write_header()?.write_image_data(pixels.as_flattened())?;
    println!("wrote {path}");
    Ok(())
}
