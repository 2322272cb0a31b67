//! Each test asks for a transfer queue, and so uses one wherever the device or the profile has it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use vkbuf::ErrorKind::{Operation, Validation};
use vkbuf::ash::vk;
use vkbuf::*;

use crate::common::*;

fn open() -> Gpu {
    let gpu = Gpu::with(DeviceOptions::new().transfer_queue(true));
    println!("the transfer queue's family is {:?}", gpu.limits().transfer_queue_family);
    gpu
}

fn uploader(gpu: &Gpu, budget: u64) -> Uploader {
    gpu.create_uploader(UploaderOptions::new().label("loader").budget(budget)).unwrap()
}

#[test]
fn a_write_takes_its_place_when_its_batch_is_sent() {
    let gpu = open();
    let (buffer, mut uploader) = (gpu.filled(RW, &[1; 16]), uploader(&gpu, 1 << 20));
    uploader.write_buffer(&buffer, 0, &[2u8; 12]).unwrap();
    uploader.write_buffer(&buffer, 4, &[3u8; 4]).unwrap();
    assert_eq!(gpu.read(&buffer), [1; 16]);
    gpu.queue.write_buffer(&buffer, 0, &[4u8; 16]).unwrap();
    let upload = uploader.flush().unwrap();
    gpu.queue.write_buffer(&buffer, 8, &[5u8; 4]).unwrap();
    assert_eq!(gpu.read(&buffer), [[2; 4], [3; 4], [5; 4], [4; 4]].concat());
    upload.wait().unwrap();
}

#[test]
fn far_more_than_the_budget_streams_through_it_and_takes_none_of_the_frames_staging() {
    let gpu = open();
    let (buffer, data) = (gpu.buffer(24 << 20, RW), noise(20 << 20, 1));
    let mut uploader = uploader(&gpu, 2 << 20);
    for (at, part) in (0..).step_by(5 << 20).zip(data.chunks(5 << 20)) {
        uploader.write_buffer(&buffer, 4 + at, part).unwrap();
        let report = gpu.memory_report();
        assert!(report.held_bytes <= 2 << 20 && report.staging_bytes == 0, "{report:?}");
    }
    uploader.flush().unwrap().wait().unwrap();
    drop(uploader);
    assert_eq!(gpu.memory_report().held_bytes, 0);
    assert!(gpu.read(&buffer) == [&[0; 4], &*data, &vec![0; (4 << 20) - 4]].concat());
}

#[test]
fn a_steady_stream_allocates_nothing() {
    let gpu = open();
    let (buffer, data) = (gpu.buffer(1 << 20, RW), noise(1 << 20, 1));
    let mut uploader = uploader(&gpu, 256 << 10);
    let mut stream = || {
        uploader.write_buffer(&buffer, 0, &data).unwrap();
        uploader.flush().unwrap().wait().unwrap();
    };
    stream();
    assert_eq!(gpu.cost(|| (0..10).for_each(|_| stream())).driver_allocations, 0);
}

#[test]
fn a_view_joins_the_batch_or_the_queue_if_its_uploader_has_gone() {
    let gpu = open();
    let (buffer, mut uploader) = (gpu.filled(RW, &[1; 12]), uploader(&gpu, 1024));
    let [mut first, mut second] =
        [0, 4].map(|at| uploader.write_buffer_with(&buffer, at, 4).unwrap());
    first.fill(2);
    first.finish().unwrap();
    assert_eq!(gpu.read(&buffer), [1; 12]);
    drop(uploader);
    assert_eq!(gpu.read(&buffer), [[2; 4], [1; 4], [1; 4]].concat());
    second[0] = 3;
    second.finish().unwrap();
    assert_eq!(gpu.read(&buffer), [[2; 4], [3, 0, 0, 0], [1; 4]].concat());
}

#[test]
fn finished_views_stay_within_the_budget() {
    let gpu = open();
    let (buffer, data) = (gpu.buffer(4 << 20, RW), noise(4 << 20, 1));
    let mut uploader = uploader(&gpu, 512 << 10);
    for (at, part) in (0..).step_by(256 << 10).zip(data.chunks(256 << 10)) {
        let mut view = uploader.write_buffer_with(&buffer, at, part.len() as u64).unwrap();
        view.copy_from_slice(part);
        // Where the memory is uncached, the view's own bytes are a copy on the heap.
        let report = gpu.memory_report();
        assert!(report.held_bytes + report.pending_free_bytes <= 768 << 10, "{report:?}");
        view.finish().unwrap();
    }
    drop(uploader);
    assert!(gpu.read(&buffer) == data);
}

#[test]
fn raw_commands_read_bytes_staged_at_any_alignment() {
    let gpu = open();
    let mut uploader = uploader(&gpu, 1024);
    let family = gpu.limits().transfer_queue_family.unwrap_or(gpu.raw().queue_family);
    assert_eq!(uploader.queue_family(), family);
    let shared = gpu.buffer(6000, RW).share().unwrap();
    gpu.finish();
    let (target, data) = (shared.raw(), noise(6000, 1));
    for (at, part) in (0..).step_by(300).zip(data.chunks(300)) {
        // SAFETY: the commands only read the staged bytes, and write what nothing else is using.
        let recorded = unsafe {
            uploader.record_raw(part, 12, |recorder, source| {
                let (device, commands) = (recorder.ash_device(), recorder.command_buffer());
                let (src_offset, dst_offset) = (source.offset, target.offset + at);
                let region = vk::BufferCopy { src_offset, dst_offset, size: source.size };
                device.cmd_copy_buffer(commands, source.handle, target.handle, &[region]);
                (source.offset % 12, source.size)
            })
        };
        assert_eq!(recorded.unwrap(), (0, 300));
    }
    let upload = uploader.flush().unwrap();
    // SAFETY: the semaphore is vkbuf's, at a submitted value.
    unsafe { gpu.queue.wait_for(upload.semaphore(), upload.value()) }.unwrap();
    assert!(gpu.read(shared.buffer()) == data);
}

#[test]
fn bad_input_is_refused_and_the_batch_stays() {
    let (gpu, other) = (open(), Gpu::new());
    assert_fails(gpu.create_uploader(UploaderOptions::new().budget(1023)), Validation, "1024");
    let (buffer, mut uploader) = (gpu.buffer(8, RW), uploader(&gpu, 1024));
    uploader.write_buffer(&buffer, 0, &[1u8; 4]).unwrap();
    let mut write = |buffer: &Buffer, at, len| uploader.write_buffer(buffer, at, &[9u8; 8][..len]);
    assert_fails(write(&buffer, 0, 6), Operation, "6 bytes");
    assert_fails(write(&buffer, 2, 4), Validation, "offset 2");
    assert_fails(write(&buffer, 4, 8), Validation, "past the end");
    assert_fails(write(&gpu.buffer(4, READBACK), 0, 4), Validation, "map");
    assert_fails(write(&gpu.buffer(4, BufferUsages::VERTEX), 0, 4), Validation, "COPY_DST");
    assert_fails(write(&other.buffer(4, RW), 0, 4), Validation, "another device");
    assert_fails(write(&gpu.try_buffer(4, RW, true).unwrap(), 0, 4), Validation, "is mapped");
    write(&buffer, 8, 0).unwrap();
    // SAFETY: the closure does not run.
    let unaligned = unsafe { uploader.record_raw(&[1u8], 0, |_, _| panic!()) };
    assert_fails::<()>(unaligned, Validation, "loader");
    assert_fails(gpu.raw().lock.with(|| uploader.flush()), Operation, "lock");
    uploader.flush().unwrap().wait().unwrap();
    assert_eq!(gpu.read(&buffer), [[1; 4], [0; 4]].concat());
}

#[test]
fn a_buffer_may_be_destroyed_before_its_upload_is_sent() {
    let gpu = open();
    let (buffer, mut uploader) = (gpu.buffer(1 << 20, RW), uploader(&gpu, 8 << 20));
    uploader.write_buffer(&buffer, 0, &noise(1 << 20, 1)).unwrap();
    buffer.destroy();
    assert_fails(uploader.write_buffer(&buffer, 0, &[1u32]), Validation, "is destroyed");
    let next = gpu.filled(RW, &[2; 1 << 20]);
    uploader.flush().unwrap().wait().unwrap();
    assert!(gpu.read(&next) == [2; 1 << 20]);
    assert_eq!(gpu.memory_report().buffers, 1);
}

#[test]
fn one_result_covers_writes_to_imports_and_to_other_buffers() {
    let gpu = open();
    let usage = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
    let imported = EngineBuffer::new(&gpu, usage, &[1; 8]).import(&gpu, RW).unwrap();
    let (ours, mut uploader) = (gpu.buffer(4, RW), uploader(&gpu, 1024));
    for (buffer, value) in [(&imported, 2u8), (&ours, 3), (&imported, 4)] {
        uploader.write_buffer(buffer, 0, &[value; 4]).unwrap();
    }
    uploader.flush().unwrap().wait().unwrap();
    assert_eq!([gpu.read(&imported), gpu.read(&ours)].concat(), [[4; 4], [1; 4], [3; 4]].concat());
}

#[test]
fn an_empty_flush_is_ready_and_a_panic_loses_no_write() {
    let gpu = open();
    let (buffer, mut uploader) = (gpu.filled(RW, &[1; 4]), uploader(&gpu, 1024));
    assert!(uploader.flush().unwrap().is_ready());
    uploader.write_buffer(&buffer, 0, &[2u32]).unwrap();
    let unwound = catch_unwind(AssertUnwindSafe(move || {
        let _uploader = uploader;
        resume_unwind(Box::new(()))
    }));
    assert!(unwound.is_err());
    assert_eq!(gpu.read(&buffer), 2u32.to_ne_bytes());
}

#[test]
fn discard_drops_the_batch_and_not_what_was_sent() {
    let gpu = open();
    let (buffer, mut uploader) = (gpu.filled(RW, &[1; 12]), uploader(&gpu, 1024));
    uploader.write_buffer(&buffer, 0, &[2u8; 4]).unwrap();
    uploader.flush().unwrap();
    uploader.write_buffer(&buffer, 4, &[3u8; 4]).unwrap();
    uploader.write_buffer_with(&buffer, 8, 4).unwrap().finish().unwrap();
    uploader.discard();
    assert_eq!(gpu.read(&buffer), [[2; 4], [1; 4], [1; 4]].concat());
    assert_eq!(gpu.memory_report().held_bytes, 0);
}

#[test]
fn the_device_may_be_destroyed_with_one_upload_in_flight_and_one_unsent() {
    let gpu = open();
    let (buffer, mut uploader) = (gpu.buffer(1 << 20, RW), uploader(&gpu, 8 << 20));
    uploader.write_buffer(&buffer, 0, &noise(1 << 20, 1)).unwrap();
    let upload = uploader.flush().unwrap();
    uploader.write_buffer(&buffer, 0, &[1u32]).unwrap();
    gpu.destroy().unwrap();
    assert!(upload.is_ready());
    assert_fails(uploader.flush(), ErrorKind::DeviceLost, "destroyed");
}

#[test]
fn frames_and_a_loader_share_one_pool() {
    const SLOT: usize = 1 << 20;
    let gpu = open();
    let (pool, data) = (gpu.buffer(9 * SLOT as u64, RW), noise(8 * SLOT, 1));
    let (_shared, mut uploader) = (pool.share().unwrap(), uploader(&gpu, 2 << 20));
    std::thread::scope(|scope| {
        let loader = scope.spawn(|| {
            for (slot, asset) in (1..).zip(data.chunks(SLOT)) {
                uploader.write_buffer(&pool, slot * SLOT as u64, asset).unwrap();
                uploader.flush().unwrap();
            }
        });
        for frame in (0..=u8::MAX).cycle().take_while(|&frame| frame < 4 || !loader.is_finished()) {
            (0..300).for_each(|at| gpu.queue.write_buffer(&pool, at * 64, &[frame; 16]).unwrap());
            let read = gpu.queue.read_buffer(&pool, 64..96).unwrap();
            assert_eq!(*read.wait().unwrap(), [[frame; 16], [0; 16]].concat());
        }
    });
    assert!(gpu.read(&pool)[SLOT..] == data);
}
