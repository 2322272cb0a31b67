//! Draws into an image, with no window, and reads the last frame back in the simplest way.

use ash::vk;
use vkbuf::{BufferDescriptor, BufferUsages, MapMode};

use super::frames::Frames;
use super::image::Image;
use super::pass::Target;
use super::{Engine, Example, Pass, Result};

const FORMAT: vk::Format = vk::Format::R8G8B8A8_SRGB;

/// Draws the frames up to number `last`, and gives that one's RGBA pixels, top row first. It calls
/// `inspect` after each frame's submit.
pub(crate) fn render<E: Example>(
    validate: bool,
    last: usize,
    mut inspect: impl FnMut(&Engine, &E),
) -> Result<Vec<[u8; 4]>> {
    let engine = Engine::new(validate, &[])?;
    let pass = Pass::new(&engine.device, FORMAT, vk::ImageLayout::TRANSFER_SRC_OPTIMAL)?;
    let (mut example, mut frames) = (E::new(&engine, &pass)?, Frames::new(&engine)?);
    let usage = vk::ImageUsageFlags::COLOR_ATTACHMENT | vk::ImageUsageFlags::TRANSFER_SRC;
    // SAFETY: every device can draw to this format and copy from it, with no semaphore. All is destroyed
    // once the queue is idle, and the engine goes last.
    unsafe {
        let image = Image::new(&engine, FORMAT, E::PICTURE, vk::SampleCountFlags::TYPE_1, usage)?;
        let target = Target::new(&engine, &pass, image.handle, E::PICTURE)?;
        for _ in 0..=last {
            frames.draw(&engine, &mut example, &target, vk::SubmitInfo::default())?;
            inspect(&engine, &example);
        }
        let pixels = read(&engine, &target)?;

        engine.wait_idle()?;
        example.destroy(&engine.device);
        target.destroy(&engine.device);
        image.destroy(&engine.device);
        pass.destroy(&engine.device);
        engine.destroy()?;
        Ok(pixels)
    }
}

/// # Safety
///
/// The target has been drawn, and can be copied from.
unsafe fn read(engine: &Engine, target: &Target) -> Result<Vec<[u8; 4]>> {
    let readback = engine.buffers.create_buffer(&BufferDescriptor {
        label: Some("picture"),
        size: target.size(),
        usage: BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        mapped_at_creation: false,
    })?;
    let (shared, commands) = (readback.share()?, [engine.command_buffer()?]);
    // SAFETY: the caller's contract, and the guard lives until the submit has returned.
    unsafe {
        engine.device.begin_command_buffer(commands[0], &Default::default())?;
        target.copy_to(&engine.device, commands[0], shared.raw());
        engine.device.end_command_buffer(commands[0])?;
        let batch = vk::SubmitInfo::default().command_buffers(&commands);
        engine.buffers.queue().submit_raw(&[batch], vk::Fence::null())?;
    }
    drop(shared);

    // This needs no fence and no barrier: the map waits for the engine's work, and makes it visible.
    readback.map_async(MapMode::Read, ..)?.wait()?;
    Ok(bytemuck::cast_slice(&readback.get_mapped_range(..)?).to_vec())
}
