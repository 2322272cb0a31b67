//! A write that returned `Ok` arrives, one that was not finished does not, and no result is stale.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ash::vk;
use vkbuf::*;

use crate::common::*;
use crate::engine::Engine;
use crate::sim::{Fault, Profile, Sim};
use crate::support::*;

/// Either side of each length at which a write takes another way.
const SIZES: [usize; 4] = [4, 4096, 100_000, 5 << 20];

/// Writes all of a buffer, in one of the ways that need no submit from the caller.
type Write = fn(&Device, &Buffer, &[u8]);

const WRITES: [Write; 4] = [
    |device, buffer, data| device.queue().write_buffer(buffer, 0, data).unwrap(),
    |device, buffer, data| device.queue().try_write_buffer(buffer, 0, data).unwrap(),
    |device, buffer, data| {
        let mut view = device.queue().write_buffer_with(buffer, 0, data.len() as u64).unwrap();
        view.copy_from_slice(data);
        view.finish().unwrap();
    },
    |device, buffer, data| {
        let mut writer = device.queue().writer(buffer).unwrap();
        for (index, part) in (0..).zip(data.chunks(1024)) {
            writer.write(index * 1024, part).unwrap();
        }
        writer.finish().unwrap();
    },
];

#[test]
fn a_view_or_a_writer_that_is_not_finished_writes_nothing() {
    let gpu = Gpu::new();
    let mut uploader = gpu.create_uploader(UploaderOptions::new()).unwrap();
    for size in SIZES {
        let data = noise(size, 1);
        let buffer = gpu.filled(RW, &data);
        let mut writer = gpu.queue.writer(&buffer).unwrap();
        writer.write(0, &vec![2u8; size]).unwrap();
        let mut views = [
            gpu.queue.write_buffer_with(&buffer, 0, size as u64).unwrap(),
            uploader.write_buffer_with(&buffer, 0, size as u64).unwrap(),
        ];
        views.iter_mut().for_each(|view| view[..size / 4].fill(2));
        drop((writer, views));
        uploader.flush().unwrap();
        assert_bytes(&gpu.read(&buffer), &data);
    }
}

#[test]
fn the_dirty_cache_lines_of_an_abandoned_write_land_on_no_later_read() {
    let abandon: [fn(&Gpu, &Buffer); 3] = [
        |gpu, buffer| {
            let mut writer = gpu.queue.writer(buffer).unwrap();
            writer.write(0, &[2u8; 4096]).unwrap();
            writer.discard();
        },
        |gpu, buffer| {
            let mut view = gpu.queue.write_buffer_with(buffer, 0, 4096).unwrap();
            view.fill(2);
            view.discard();
        },
        |gpu, buffer| drop(gpu.encode(|encoder| encoder.write_buffer(buffer, 0, &[2u8; 4096]))),
    ];
    for abandon in abandon {
        let (gpu, _) = Gpu::simulated(Profile::LOWEST_LIMITS, DeviceOptions::new());
        let data = noise(4096, 1);
        let buffer = gpu.filled(RW, &data);
        abandon(&gpu, &buffer);
        assert_bytes(&gpu.read(&buffer), &data);
    }
}

/// Imports a buffer of zeros for `work`, which gets the last handles, and gives the bytes that it leaves.
fn left_by(profile: Profile, size: usize, work: impl FnOnce(Device, Buffer)) -> Vec<u8> {
    let sim = Sim::new(profile);
    let device = sim.open(DeviceOptions::new()).unwrap();
    let memory = EngineBuffer::new(&device, TRANSFER, &vec![0; size]);
    let descriptor =
        BufferDescriptor { label: None, size: size as u64, usage: RW, mapped_at_creation: false };
    // SAFETY: `memory` outlives the device, and nothing else uses it.
    let buffer = unsafe { device.import_buffer(&descriptor, memory.options(0)) }.unwrap();
    work(device, buffer);
    memory.bytes()
}

#[test]
fn a_write_to_an_import_arrives_when_the_last_handle_is_dropped() {
    for (write, size) in WRITES.into_iter().flat_map(|write| SIZES.map(|size| (write, size))) {
        let data = noise(size, 1);
        let work = |device, buffer| write(&device, &buffer, &data);
        assert_bytes(&left_by(Profile::NO_BAR, size, work), &data);
    }
}

#[test]
fn an_uploaders_batch_arrives_however_the_uploader_ends() {
    let endings: [fn(&Device, Uploader); 4] = [
        |_, uploader| drop(uploader),
        |device, _uploader| device.destroy().unwrap(),
        |device, uploader| device.raw().lock.with(|| drop(uploader)),
        |_, uploader| {
            let fail = AssertUnwindSafe(move || panic!("with {uploader:?} alive"));
            catch_unwind(fail).unwrap_err();
        },
    ];
    for profile in [Profile::NO_BAR, Profile::TRANSFER_QUEUE] {
        for (end, size) in endings.into_iter().flat_map(|end| [(end, 4096), (end, 5 << 20)]) {
            let data = noise(size, 1);
            let work = |device: Device, buffer| {
                let mut uploader = device.create_uploader(UploaderOptions::new()).unwrap();
                uploader.write_buffer(&buffer, 0, &data).unwrap();
                end(&device, uploader);
            };
            assert_bytes(&left_by(profile, size, work), &data);
        }
    }
}

#[test]
fn a_dropped_uploader_that_cannot_submit_leaves_its_writes_and_commands_to_the_next_flush() {
    for (profile, locked) in [(Profile::NO_BAR, true), (Profile::TRANSFER_QUEUE, false)] {
        let (gpu, sim) = Gpu::simulated(profile, DeviceOptions::new());
        let (buffer, image) = (gpu.buffer(4, RW), EngineBuffer::new(&gpu, TRANSFER, &[0; 4]));
        let mut uploader = gpu.create_uploader(UploaderOptions::new()).unwrap();
        uploader.write_buffer(&buffer, 0, &[1u8; 4]).unwrap();
        // SAFETY: the copy reads the staged bytes, and `image` outlives it.
        unsafe { uploader.record_raw(&[2u8; 4], 4, |list, bytes| image.copy_from(list, bytes)) }
            .unwrap();
        if locked {
            gpu.raw().lock.with(|| drop(uploader));
        } else {
            sim.inject(0, Fault::Lasting(vk::Result::ERROR_OUT_OF_HOST_MEMORY));
            drop(uploader);
            sim.heal();
        }
        gpu.finish();
        sim.catch_up();
        assert_eq!((gpu.read(&buffer), image.bytes()), (vec![1; 4], vec![2; 4]));
    }
}

#[test]
fn a_host_pointer_shows_every_earlier_write_to_an_idle_buffer_and_none_overwrites_a_later_one() {
    for (profile, location) in
        [(Profile::NO_BAR, Location::Host), (Profile::FULL_BAR, Location::DeviceMapped)]
    {
        for direct in [true, false] {
            let (gpu, _) = Gpu::simulated(profile, DeviceOptions::new().direct_writes(direct));
            for (write, size) in WRITES.into_iter().flat_map(|write| SIZES.map(|it| (write, it))) {
                let mut data = noise(size, 1);
                let buffer = at(&gpu, location, size as u64, RW).unwrap();
                (0..if size == 4 { 40 } else { 1 }).for_each(|_| write(&gpu, &buffer, &data));
                let shared = buffer.share().unwrap();
                let pointer = shared.host_pointer().unwrap().as_ptr();
                // SAFETY: the guard lives, and the GPU has no work on the buffer.
                let bytes = unsafe { std::slice::from_raw_parts_mut(pointer, data.len()) };
                assert_bytes(bytes, &data);
                (bytes[0], data[0]) = (0, 0);
                assert_bytes(&gpu.read(&buffer), &data);
            }
        }
    }
}

#[test]
fn a_frame_waits_for_the_release_of_a_buffer_that_is_shared_again() {
    let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new());
    let (buffer, gate) = (gpu.filled(RW, &[1; 256]), Gate::new(&gpu));
    // SAFETY: the host signals the semaphore, which outlives a later flush.
    let _shared = unsafe { buffer.share().unwrap().release_after(gate.semaphore, 1) }.share();
    // SAFETY: there are no batches.
    let frame = unsafe { gpu.queue.submit_raw(&[], vk::Fence::null()) }.unwrap();
    sim.catch_up();
    assert!(!frame.is_ready());
    gate.open();
    frame.wait().unwrap();
    gpu.finish();
}

#[test]
fn a_loss_that_no_wait_reports_fails_a_read_and_a_map() {
    let open = |profile| Gpu::simulated(profile, DeviceOptions::new());
    for profile in [Profile::NO_BAR, Profile::UNIFIED] {
        let (gpu, sim) = open(profile);
        let buffer = gpu.buffer(64, RW);
        gpu.run(|encoder| encoder.fill_buffer(&buffer, 0, None, 1)).unwrap();
        let read = gpu.queue.read_buffer(&buffer, ..).unwrap();
        sim.lose_silently();
        assert_fails(read.wait(), ErrorKind::DeviceLost, "lost");

        let (gpu, sim) = open(profile);
        let buffer = gpu.buffer(64, READBACK);
        gpu.run(|encoder| encoder.fill_buffer(&buffer, 0, None, 1)).unwrap();
        let map = buffer.map_async(MapMode::Read, ..).unwrap();
        sim.lose_silently();
        assert_fails(map.wait(), ErrorKind::Abort, "cancelled");

        // The engine's own work fills the buffer, and vkbuf has no command in that submit.
        let (gpu, sim) = open(profile);
        let (shared, engine) = (gpu.buffer(64, READBACK).share().unwrap(), Engine::beside(&gpu));
        gpu.finish();
        let raw = shared.raw();
        let done = submit(&gpu, &engine, |list| engine.fill(list, raw.handle, raw.offset, 64, 1));
        // SAFETY: the value is that of the engine's last use.
        let buffer = unsafe { shared.release_after(done.semaphore(), done.value()) };
        let map = buffer.map_async(MapMode::Read, ..).unwrap();
        sim.lose_silently();
        assert_fails(map.wait(), ErrorKind::Abort, "cancelled");
    }
}

#[test]
fn the_write_of_an_uploader_that_could_not_submit_is_counted_once() {
    let gpu = Gpu::new();
    let (buffer, mut uploader) =
        (gpu.buffer(4096, RW), gpu.create_uploader(UploaderOptions::new()).unwrap());
    uploader.write_buffer(&buffer, 0, &[1u8; 4096]).unwrap();
    gpu.raw().lock.with(|| drop(uploader));
    gpu.finish();
    assert_eq!((gpu.stats().writes, gpu.stats().bytes_written), (1, 4096));
}
