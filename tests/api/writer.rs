use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use vkbuf::ErrorKind::{Operation, Validation};
use vkbuf::*;

use crate::common::*;

#[test]
fn the_later_write_wins_and_all_take_their_place_when_the_writer_is_finished() {
    let gpu = Gpu::new();
    let buffer = gpu.filled(RW, &[1; 16]);
    let mut writer = gpu.queue.writer(&buffer).unwrap();
    writer.write(0, &[2u8; 12]).unwrap();
    writer.write(4, &[3u8; 4]).unwrap();
    gpu.queue.write_buffer(&buffer, 0, &[4u8; 16]).unwrap();
    assert_eq!(gpu.read(&buffer), [4; 16]);
    writer.finish().unwrap();
    gpu.queue.write_buffer(&buffer, 8, &[5u8; 4]).unwrap();
    assert_eq!(gpu.read(&buffer), [[2; 4], [3; 4], [5; 4], [4; 4]].concat());
}

#[test]
fn scattered_writes_to_a_fresh_buffer_leave_zeros_between_them_and_take_one_dispatch() {
    const COUNT: usize = 3000;
    let gpu = Gpu::new();
    drop(gpu.filled(RW, &noise(COUNT * 256, 1)));
    let (buffer, data) = (gpu.buffer(COUNT as u64 * 256, RW), noise(COUNT * 64, 2));
    let mut expected = vec![0; COUNT * 256];
    let cost = gpu.cost(|| {
        let mut writer = gpu.queue.writer(&buffer).unwrap();
        for (index, bytes) in data.chunks(64).enumerate() {
            let at = index * 7 % COUNT * 256;
            writer.write(at as u64, bytes).unwrap();
            expected[at..at + 64].copy_from_slice(bytes);
        }
        writer.finish().unwrap();
    });
    assert_eq!((cost.writes, cost.bytes_written, cost.submits), (3000, 192_000, 1));
    assert_eq!(cost.scatter_dispatches, u64::from(gpu.has_compute()));
    assert!(gpu.read(&buffer) == expected);
}

#[test]
fn adjacent_writes_become_one_copy_and_spare_the_zeroing() {
    let gpu = Gpu::new();
    let (buffer, data) = (gpu.buffer(64_000, RW), noise(64_000, 1));
    let cost = gpu.cost(|| {
        let mut writer = gpu.queue.writer(&buffer).unwrap();
        (0..).zip(data.chunks(64)).for_each(|(at, bytes)| writer.write(at * 64, bytes).unwrap());
        writer.finish().unwrap();
    });
    assert_eq!((cost.copy_regions, cost.bytes_zeroed), (1, 0));
    assert!(gpu.read(&buffer) == data);
}

#[test]
fn a_writer_grows_outside_the_staging_budget() {
    let gpu = Gpu::with(DeviceOptions::new().staging_budget(1024));
    let (buffer, mut expected) = (gpu.buffer(100_000, RW), vec![0; 100_000]);
    for round in 0..2 {
        let (mut writer, mut total) = (gpu.queue.writer(&buffer).unwrap(), 0);
        for (seed, len) in (round..).zip([4, 3000, 100_000, 0, 64, 70_000, 70_000, 8]) {
            let (at, data) = ((100_000 - len) / 8 * 4, noise(len, seed));
            writer.write(at as u64, &data).unwrap();
            expected[at..at + len].copy_from_slice(&data);
            total += len as u64;
        }
        assert!((total..3 * total).contains(&gpu.memory_report().held_bytes));
        writer.finish().unwrap();
        assert_eq!((gpu.memory_report().held_bytes, gpu.memory_report().staging_bytes), (0, 0));
    }
    assert!(gpu.read(&buffer) == expected);
}

#[test]
fn a_bad_write_is_refused_and_the_others_stay() {
    let gpu = Gpu::new();
    let buffer = gpu.buffer(8, RW);
    let mut writer = gpu.queue.writer(&buffer).unwrap();
    writer.write(0, &[1u8; 4]).unwrap();
    assert_fails(writer.write(0, &[9u8; 6]), Operation, "6 bytes");
    assert_fails(writer.write(2, &[9u8; 4]), Validation, "offset 2");
    assert_fails(writer.write(8, &[9u8; 4]), Validation, "past the end");
    assert_fails(writer.write(u64::MAX - 3, &[9u8; 4]), Validation, "past the end");
    writer.write::<u8>(8, &[]).unwrap();
    writer.write(4, &[2u8; 4]).unwrap();
    writer.finish().unwrap();
    assert_eq!(gpu.read(&buffer), [[1; 4], [2; 4]].concat());
}

#[test]
fn a_writer_has_the_rules_of_a_write_at_its_start_and_at_its_end() {
    let (gpu, other) = (Gpu::new(), Gpu::new());
    assert_fails(gpu.queue.writer(&gpu.buffer(4, UPLOAD)), Validation, "COPY_DST");
    assert_fails(gpu.queue.writer(&other.buffer(4, RW)), Validation, "another device");
    assert_fails(gpu.queue.writer(&gpu.try_buffer(4, RW, true).unwrap()), Validation, "is mapped");
    let buffer = gpu.filled(READBACK, &[1; 4]);
    assert_eq!(gpu.cost(|| gpu.queue.writer(&buffer).unwrap().finish().unwrap()).submits, 0);

    let [mut first, mut last] = [(); 2].map(|()| gpu.queue.writer(&buffer).unwrap());
    buffer.map_async(MapMode::Read, ..).unwrap().wait().unwrap();
    first.write(0, &[2u32]).unwrap();
    assert_fails(first.finish(), Validation, r#"writer: "test" is mapped"#);
    buffer.unmap().unwrap();
    assert_eq!(gpu.read(&buffer), [1; 4]);
    buffer.destroy();
    last.write(0, &[3u32]).unwrap();
    assert_fails(last.finish(), Validation, "is destroyed");
}

#[test]
fn discard_and_a_panic_write_nothing() {
    let gpu = Gpu::new();
    let buffer = gpu.filled(RW, &[1; 4]);
    let mut writer = gpu.queue.writer(&buffer).unwrap();
    writer.write(0, &[2u32]).unwrap();
    writer.discard();
    let mut writer = gpu.queue.writer(&buffer).unwrap();
    writer.write(0, &[3u32]).unwrap();
    let unwound = catch_unwind(AssertUnwindSafe(move || {
        let _writer = writer;
        resume_unwind(Box::new(()))
    }));
    assert!(unwound.is_err());
    assert_eq!(gpu.read(&buffer), [1; 4]);
}

#[test]
fn a_writer_holds_off_destroy() {
    let gpu = Gpu::new();
    let mut writer = gpu.queue.writer(&gpu.buffer(8, RW)).unwrap();
    writer.write(0, &[1u32]).unwrap();
    assert_fails(gpu.destroy(), Operation, "a BufferWriter is still in use");
    writer.write(4, &[2u32]).unwrap();
    writer.finish().unwrap();
    gpu.destroy().unwrap();
}

#[test]
fn finished_writers_do_not_pile_up_without_a_flush() {
    let gpu = Gpu::with(DeviceOptions::new().deterministic(true));
    let (buffer, data) = (gpu.buffer(8 << 20, RW), vec![1u8; 8 << 20]);
    for _ in 0..10 {
        let mut writer = gpu.queue.writer(&buffer).unwrap();
        writer.write(0, &data).and_then(|()| writer.finish()).unwrap();
    }
    assert_eq!(gpu.stats().submits, 1);
}
