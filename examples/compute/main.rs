//! Runs a compute shader among vkbuf's commands, and awaits the result.
//!
//! `cargo run --example compute`; set `VKBUF_VULKAN_VALIDATION=1` for the Khronos layer.

#[path = "../common/compute.rs"]
mod compute;

use std::error::Error;

use ash::vk;
use vkbuf::{BufferDescriptor, BufferUsages, BufferUse, Device, DeviceOptions, MapMode};

use compute::Compute;

const COUNT: u32 = 10_000;

fn main() -> Result<(), Box<dyn Error>> {
    pollster::block_on(run(DeviceOptions::default()))
}

async fn run(options: DeviceOptions) -> Result<(), Box<dyn Error>> {
    let device = Device::new(options)?;
    let create = |label, usage| {
        let size = u64::from(COUNT) * 4;
        device.create_buffer(&BufferDescriptor { label, size, usage, mapped_at_creation: false })
    };
    let values = create(Some("values"), BufferUsages::STORAGE | BufferUsages::COPY_SRC)?;
    let readback = create(Some("readback"), BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
    let spirv = include_bytes!("../../shaders/squares.spv");
    // SAFETY: it is dropped below, after the map has waited for its work.
    let squares =
        unsafe { Compute::new(device.ash_device(), spirv, &[values.raw().descriptor()]) }?;

    // The declared use gives vkbuf the barrier before the copy, and tells it to skip the zeroing.
    let (stage, access) = (vk::PipelineStageFlags2::COMPUTE_SHADER, vk::AccessFlags2::SHADER_WRITE);
    let uses = [BufferUse::new(&values, stage, access).overwrites()];
    let mut encoder = device.create_command_encoder(Some("squares"));
    // SAFETY: the shader writes every element of `values`, and touches nothing else.
    unsafe {
        encoder.record_raw(&uses, |recorder| {
            squares.dispatch(recorder.command_buffer(), COUNT);
        })
    }?;
    encoder.copy_buffer_to_buffer(&values, 0, &readback, 0, None)?;
    device.queue().submit([encoder.finish()?])?;

    readback.map_async(MapMode::Read, ..)?.await?;
    let view = readback.get_mapped_range(..)?;
    let right = bytemuck::cast_slice::<u8, u32>(&view)
        .iter()
        .zip(0..)
        .filter(|&(&value, i)| value == i * i + 1)
        .count();
    drop(view);
    readback.unmap()?;

    drop(squares);
    device.destroy()?;
    println!("{right} of {COUNT} values are right on {}", device.info().name);
    match device.take_validation_messages().first() {
        Some(message) => Err(format!("the validation layer said: {message}").into()),
        None if right != COUNT as usize => Err("the shader's values did not arrive".into()),
        None => Ok(()),
    }
}

#[test]
fn the_values_are_right_and_the_layer_is_silent() {
    pollster::block_on(run(DeviceOptions::new().vulkan_validation(true))).unwrap();
}
