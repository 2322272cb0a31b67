//! The engine's own command buffers and submits, on buffers that it has shared.

use std::thread;
use std::time::Duration;

use vkbuf::ash::vk;
use vkbuf::*;

use crate::common::{Gate, READBACK, RW, assert_fails, noise};
use crate::compute::{Compute, GROUP_SIZE};
use crate::engine::{Engine, squares};

const A_WHILE: Duration = Duration::from_millis(30);

#[test]
fn what_a_shader_writes_to_a_fresh_buffer_survives_and_the_rest_is_zero() {
    let engine = Engine::new();
    let gpu = engine.lend();
    for words in [1000, 100_000] {
        let size = u64::from(words) * 4;
        // The next buffer gets this one's memory.
        drop(gpu.filled(RW, &noise(size as usize, 1)));
        let shared = gpu.buffer(size, BufferUsages::STORAGE | RW).share().unwrap();
        gpu.queue.flush().unwrap();
        // SAFETY: the read below outwaits the dispatch.
        let shader = unsafe {
            Compute::new(
                &engine.device,
                include_bytes!("../../shaders/squares.spv"),
                &[shared.raw().descriptor()],
            )
        }
        .unwrap();
        // SAFETY: the guard lives, and the queue has compute.
        engine.submit(None, |commands| unsafe { shader.dispatch(commands, 3 * GROUP_SIZE) });
        assert_eq!(gpu.read(shared.buffer()), squares(3 * GROUP_SIZE, words));
    }
}

#[test]
fn a_frame_in_flight_sees_the_old_bytes_and_the_next_frame_the_new() {
    let engine = Engine::new();
    let gpu = engine.lend();
    // One write becomes an update or a copy, and many a dispatch.
    for (size, piece) in [(64, 64), (1 << 20, 1 << 20), (16 << 10, 16)] {
        let (old, new) = (noise(size, 1), noise(size, 2));
        let uniforms = gpu.filled(RW, &old).share().unwrap();
        let frames = [(); 2].map(|()| gpu.buffer(size as u64, RW).share().unwrap());
        let gate = Gate::new(&gpu);
        gpu.finish();
        let direct = gpu.stats().bytes_direct;

        engine.submit(Some((gate.semaphore, 1)), |commands| {
            engine.copy(commands, uniforms.raw(), frames[0].raw())
        });
        for (index, bytes) in new.chunks(piece).enumerate().rev() {
            gpu.queue.write_buffer(uniforms.buffer(), (index * piece) as u64, bytes).unwrap();
        }
        gpu.queue.flush().unwrap();
        engine.submit(None, |commands| engine.copy(commands, uniforms.raw(), frames[1].raw()));
        gate.open();

        assert!(gpu.read(frames[0].buffer()) == old && gpu.read(frames[1].buffer()) == new);
        assert_eq!(gpu.stats().bytes_direct, direct);
    }
}

#[test]
fn a_write_after_the_guard_has_gone_still_waits_for_the_frame() {
    let engine = Engine::new();
    let gpu = engine.lend();
    let (source, frame) = (gpu.filled(RW, &[1; 64]), gpu.buffer(64, RW).share().unwrap());
    let (guard, gate) = (source.share().unwrap(), Gate::new(&gpu));
    gpu.finish();
    engine.submit(Some((gate.semaphore, 1)), |commands| {
        engine.copy(commands, guard.raw(), frame.raw())
    });
    drop(guard);
    gpu.queue.write_buffer(&source, 0, &[2u8; 64]).unwrap();
    gate.open();
    assert_eq!((gpu.read(frame.buffer()), gpu.read(&source)), (vec![1; 64], vec![2; 64]));
}

#[test]
fn a_texture_upload_arrives_though_its_buffer_is_dropped_before_the_submit() {
    const SIDE: u32 = 64;
    let engine = Engine::new();
    let (gpu, device) = (engine.lend(), &engine.device);
    let texels = noise((SIDE * SIDE * 4) as usize, 1);
    let size = texels.len() as u64;

    let upload = gpu.try_buffer(size, BufferUsages::COPY_SRC, true).unwrap();
    upload.get_mapped_range_mut(..).unwrap().copy_from_slice(&texels);
    upload.unmap().unwrap();
    let guard = upload.share().unwrap();
    upload.destroy();
    drop(upload);
    let readback = gpu.buffer(size, READBACK).share().unwrap();
    let gate = Gate::new(&gpu);
    gpu.finish();

    let extent = vk::Extent3D { width: SIDE, height: SIDE, depth: 1 };
    let info = vk::ImageCreateInfo::default()
        .image_type(vk::ImageType::TYPE_2D)
        .format(vk::Format::R8G8B8A8_UINT)
        .extent(extent)
        .mip_levels(1)
        .array_layers(1)
        .samples(vk::SampleCountFlags::TYPE_1)
        .usage(vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST);
    // SAFETY: the image's memory meets its needs, and the guards live until the submit has returned.
    let (image, memory) = unsafe {
        let image = device.create_image(&info, None).unwrap();
        let needs = device.get_image_memory_requirements(image);
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(needs.size)
            .memory_type_index(needs.memory_type_bits.trailing_zeros());
        let memory = device.allocate_memory(&info, None).unwrap();
        device.bind_image_memory(image, memory, 0).unwrap();
        engine.submit(Some((gate.semaphore, 1)), |commands| {
            use vk::ImageLayout as Layout;
            let (written, read) = (Layout::TRANSFER_DST_OPTIMAL, Layout::TRANSFER_SRC_OPTIMAL);
            let colour = vk::ImageAspectFlags::COLOR;
            let barrier = |old_layout, new_layout| {
                let barrier = vk::ImageMemoryBarrier::default()
                    .src_access_mask(vk::AccessFlags::TRANSFER_WRITE)
                    .dst_access_mask(
                        vk::AccessFlags::TRANSFER_READ | vk::AccessFlags::TRANSFER_WRITE,
                    )
                    .old_layout(old_layout)
                    .new_layout(new_layout)
                    .image(image)
                    .subresource_range(
                        vk::ImageSubresourceRange::default()
                            .aspect_mask(colour)
                            .level_count(1)
                            .layer_count(1),
                    );
                let stage = vk::PipelineStageFlags::TRANSFER;
                device.cmd_pipeline_barrier(
                    commands,
                    stage,
                    stage,
                    Default::default(),
                    &[],
                    &[],
                    &[barrier],
                );
            };
            let layers = vk::ImageSubresourceLayers::default().aspect_mask(colour).layer_count(1);
            let region = |raw: RawBuffer| {
                [vk::BufferImageCopy::default()
                    .buffer_offset(raw.offset)
                    .image_subresource(layers)
                    .image_extent(extent)]
            };
            barrier(Layout::UNDEFINED, written);
            device.cmd_copy_buffer_to_image(
                commands,
                guard.raw().handle,
                image,
                written,
                &region(guard.raw()),
            );
            barrier(written, read);
            device.cmd_copy_image_to_buffer(
                commands,
                image,
                read,
                readback.raw().handle,
                &region(readback.raw()),
            );
        });
        (image, memory)
    };
    let place = guard.raw();
    drop(guard);
    // If the memory came back now, these would overwrite it before the copy ran.
    gpu.queue.flush().unwrap();
    gpu.trim();
    let others =
        [(); 8].map(|()| gpu.create_buffer_init(None, RW, &vec![0u8; texels.len()]).unwrap());
    assert!(others.iter().all(|other| other.raw() != place));
    gate.open();

    assert_eq!(gpu.read(readback.buffer()), texels);
    // SAFETY: the map has outwaited the copies.
    unsafe {
        device.destroy_image(image, None);
        device.free_memory(memory, None);
    }
}

#[test]
fn a_map_waits_for_the_engines_earlier_work() {
    let engine = Engine::new();
    let gpu = engine.lend();
    let (shared, gate) = (gpu.buffer(64, READBACK).share().unwrap(), Gate::new(&gpu));
    gpu.finish();
    engine.submit(Some((gate.semaphore, 1)), |commands| engine.fill(commands, shared.raw(), 32, 7));
    let map = shared.buffer().map_async(MapMode::Read, ..).unwrap();
    assert!(map.wait_timeout(A_WHILE).unwrap().is_none());
    gate.open();
    map.wait().unwrap();
    assert_eq!(*shared.buffer().get_mapped_range(..).unwrap(), [[7; 32], [0; 32]].concat());
}

#[test]
fn a_guard_holds_off_the_free_until_a_later_flush_has_finished() {
    let engine = Engine::new();
    let gpu = engine.lend();
    let (shared, gate) = (gpu.buffer(1 << 20, RW).share().unwrap(), Gate::new(&gpu));
    shared.buffer().destroy();
    gpu.finish();
    gpu.trim();
    assert_eq!(gpu.memory_report().buffer_bytes, 1 << 20);

    engine.submit(Some((gate.semaphore, 1)), |commands| engine.fill(commands, shared.raw(), 64, 7));
    drop(shared);
    gpu.queue.flush().unwrap();
    gpu.trim();
    assert!(gpu.memory_report().pending_free_bytes >= 1 << 20);
    gate.open();
    gpu.finish();
    gpu.trim();
    assert_eq!(gpu.memory_report().allocated_bytes, 0);
}

#[test]
fn a_mapped_or_destroyed_buffer_cannot_be_shared() {
    let engine = Engine::new();
    let gpu = engine.lend();
    let buffer = gpu.try_buffer(64, RW, true).unwrap();
    assert_fails(buffer.share(), ErrorKind::Validation, "mapped");
    buffer.destroy();
    assert_fails(buffer.share(), ErrorKind::Validation, "destroyed");
}

/// The layer reports two threads that are in one queue at once.
#[test]
fn an_engine_thread_and_vkbuf_threads_submit_at_once_under_one_lock() {
    let engine = Engine::new();
    let gpu = engine.lend();
    thread::scope(|scope| {
        for seed in 0..3 {
            let gpu = &gpu;
            scope.spawn(move || {
                let buffer = gpu.buffer(256, RW);
                for round in 0..100 {
                    let bytes = noise(256, seed * 1000 + round);
                    gpu.run(|encoder| encoder.write_buffer(&buffer, 0, &bytes)).unwrap();
                    assert_eq!(gpu.read(&buffer), bytes);
                }
            });
        }
        let [input, output] = [(); 2].map(|()| gpu.buffer(256, RW).share().unwrap());
        for frame in 0..100u8 {
            gpu.queue.write_buffer(input.buffer(), 0, &[frame; 256]).unwrap();
            gpu.queue.flush().unwrap();
            engine.submit(None, |commands| engine.copy(commands, input.raw(), output.raw()));
            assert_eq!(gpu.read(output.buffer()), [frame; 256]);
        }
    });
}
