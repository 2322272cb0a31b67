//! Draws one frame into an image, which the engine's own command copies to a shared buffer.

use ash::vk;
use vkbuf::{BufferDescriptor, BufferUsages, MapMode};

use crate::Result;
use crate::engine::Engine;
use crate::scene::Scene;

pub(crate) const SIZE: u32 = 256;
const EXTENT: vk::Extent2D = vk::Extent2D { width: SIZE, height: SIZE };
const FORMAT: vk::Format = vk::Format::R8G8B8A8_SRGB;
const LAYOUT: vk::ImageLayout = vk::ImageLayout::TRANSFER_SRC_OPTIMAL;

/// Returns RGBA pixels, top row first.
pub(crate) fn render(validate: bool) -> Result<Vec<u8>> {
    let engine = Engine::new(validate, &[])?;
    let device = &engine.device;
    let scene = Scene::new(&engine, FORMAT, LAYOUT)?;
    let (image, memory) = create_image(device)?;
    let readback = engine.buffers.create_buffer(&BufferDescriptor {
        label: Some("picture"),
        size: u64::from(SIZE * SIZE * 4),
        usage: BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        mapped_at_creation: false,
    })?;
    let shared = readback.share()?;
    scene.update(&engine, 0.0)?;

    let colour = vk::ImageSubresourceLayers::default()
        .aspect_mask(vk::ImageAspectFlags::COLOR)
        .layer_count(1);
    let region = vk::BufferImageCopy::default()
        .buffer_offset(shared.raw().offset)
        .image_subresource(colour)
        .image_extent(EXTENT.into());
    let commands = engine.command_buffer()?;
    // SAFETY: the guard lives until the submit has returned, and `update` has flushed.
    let target = unsafe {
        let target = scene.target(device, image, FORMAT, EXTENT)?;
        device.begin_command_buffer(commands, &Default::default())?;
        scene.draw(device, commands, &target);
        device.cmd_copy_image_to_buffer(commands, image, LAYOUT, shared.raw().handle, &[region]);
        device.end_command_buffer(commands)?;
        let submit = vk::SubmitInfo::default().command_buffers(std::slice::from_ref(&commands));
        engine.lock.with(|| device.queue_submit(engine.queue, &[submit], vk::Fence::null()))?;
        target
    };
    drop(shared);

    // No fence and no barrier: the map waits for the engine's work, and makes it visible.
    readback.map_async(MapMode::Read, ..)?.wait()?;
    let pixels = readback.get_mapped_range(..)?.to_vec();

    engine.wait_idle()?;
    // SAFETY: the queue is idle, and the engine goes last.
    unsafe {
        target.destroy(device);
        scene.destroy(device);
        device.destroy_image(image, None);
        device.free_memory(memory, None);
        engine.destroy()?;
    }
    Ok(pixels)
}

fn create_image(device: &ash::Device) -> Result<(vk::Image, vk::DeviceMemory)> {
    let info = vk::ImageCreateInfo::default()
        .image_type(vk::ImageType::TYPE_2D)
        .format(FORMAT)
        .extent(EXTENT.into())
        .mip_levels(1)
        .array_layers(1)
        .samples(vk::SampleCountFlags::TYPE_1)
        .usage(vk::ImageUsageFlags::COLOR_ATTACHMENT | vk::ImageUsageFlags::TRANSFER_SRC);
    // SAFETY: every device can draw to this format, and the memory meets the image's needs.
    unsafe {
        let image = device.create_image(&info, None)?;
        let needs = device.get_image_memory_requirements(image);
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(needs.size)
            .memory_type_index(needs.memory_type_bits.trailing_zeros());
        let memory = device.allocate_memory(&info, None)?;
        device.bind_image_memory(image, memory, 0)?;
        Ok((image, memory))
    }
}

#[test]
fn the_picture_is_a_triangle_with_red_green_and_blue_corners() {
    let bytes = render(true).unwrap();
    let pixels: &[[u8; 4]] = bytemuck::cast_slice(&bytes);
    let at = |x: usize, y: usize| pixels[y * SIZE as usize + x];
    for (channel, pixel) in [at(128, 18), at(222, 183), at(33, 183)].into_iter().enumerate() {
        assert!(
            (0..3).all(|other| if other == channel {
                pixel[other] > 240
            } else {
                pixel[other] < 60
            }),
            "{pixel:?}"
        );
    }
    // A third of each, in sRGB.
    assert!(at(128, 128)[..3].iter().all(|value| value.abs_diff(156) <= 3), "{:?}", at(128, 128));
    // An equilateral triangle in a circle of radius r has an area of 1.299 r².
    let lit = pixels.iter().filter(|&&pixel| pixel != [0, 0, 0, 255]).count();
    assert!(lit.abs_diff((1.299 * 115.2 * 115.2) as usize) < 150, "{lit}");
}
