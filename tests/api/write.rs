use vkbuf::ErrorKind::{Operation, Validation, WouldBlock};
use vkbuf::*;

use crate::common::*;

#[test]
fn a_write_changes_its_own_bytes_alone() {
    let gpu = Gpu::new();
    let mut expected = noise(64, 1);
    let buffer = gpu.filled(RW, &expected);
    gpu.queue.write_buffer(&buffer, 8, &[1.0f32, 2.0]).unwrap();
    gpu.queue.write_buffer(&buffer, 60, &[7u16, 8]).unwrap();
    gpu.queue.write_bytes(&buffer, 21, &[0, 0]).unwrap();
    expected[8..16].copy_from_slice(bytemuck::cast_slice(&[1.0f32, 2.0]));
    expected[60..].copy_from_slice(bytemuck::cast_slice(&[7u16, 8]));
    expected[21..23].fill(0);
    assert_eq!(gpu.read(&buffer), expected);
}

#[test]
fn a_bad_range_is_refused_with_its_numbers_and_changes_nothing() {
    let gpu = Gpu::new();
    let buffer = gpu.buffer(16, RW);
    let write = |offset, len| gpu.queue.write_buffer(&buffer, offset, &vec![1u8; len]);
    assert_fails(write(0, 6), Operation, "6 bytes, not a multiple of 4");
    assert_fails(write(2, 4), Validation, r#"offset 2 in "test" is not a multiple of 4"#);
    assert_fails(
        write(12, 8),
        Validation,
        r#"write_buffer: bytes 12..20 run past the end of "test" (16 bytes)"#,
    );
    assert_fails(write(u64::MAX - 3, 8), Validation, "18446744073709551612..18446744073709551620");
    assert_fails(write(20, 0), Validation, "past the end");
    assert_fails(write(2, 0), Validation, "multiple of 4");
    assert_fails(gpu.queue.write_bytes(&buffer, 16, &[1]), Validation, "write_bytes");
    let error = write(12, 8).unwrap_err();
    assert!(matches!(error.reason(), Reason::OutOfRange { start: 12, end: 20, size: 16, .. }));
    assert_eq!(
        (error.operation(), error.label(), error.vk_result()),
        ("write_buffer", Some("test"), None)
    );
    assert_eq!(gpu.cost(|| write(16, 0).unwrap()).submits, 0);
    assert_eq!(gpu.read(&buffer), [0; 16]);
    write(12, 4).unwrap();
}

#[test]
fn the_target_must_be_a_live_unmapped_copy_destination_of_this_device() {
    let (gpu, other) = (Gpu::new(), Gpu::new());
    let write = |buffer: &Buffer| gpu.queue.write_buffer::<u32>(buffer, 0, &[]);
    assert_fails(
        write(&gpu.buffer(4, BufferUsages::COPY_SRC)),
        Validation,
        "needs usage COPY_DST and has COPY_SRC",
    );
    assert_fails(write(&other.buffer(4, RW)), Validation, "another device");
    let buffer = gpu.buffer(4, READBACK);
    let map = buffer.map_async(MapMode::Read, ..).unwrap();
    assert_fails(write(&buffer), Validation, "has a map pending");
    map.wait().unwrap();
    assert_fails(write(&buffer), Validation, "is mapped");
    buffer.unmap().unwrap();
    write(&buffer).unwrap();
    buffer.destroy();
    assert_fails(write(&buffer), Validation, "is destroyed");
}

#[test]
fn a_write_runs_after_earlier_submits_and_before_later_ones() {
    let gpu = Gpu::new();
    let (source, before, after) = (gpu.filled(RW, &[1; 4]), gpu.buffer(4, RW), gpu.buffer(4, RW));
    let later = gpu.encode(|e| e.copy_buffer_to_buffer(&source, 0, &after, 0, None)).unwrap();
    let gate = gpu.hold();
    gpu.run(|e| e.copy_buffer_to_buffer(&source, 0, &before, 0, None)).unwrap();
    let mut data = [2u8; 4];
    gpu.queue.write_buffer(&source, 0, &data).unwrap();
    data.fill(3);
    gpu.queue.submit([later]).unwrap();
    drop(gate);
    assert_eq!((gpu.read(&before), gpu.read(&after)), (vec![1; 4], vec![2; 4]));
}

#[test]
fn of_overlapping_writes_the_later_wins_at_any_budget_and_alignment() {
    for budget in [1 << 10, 40_000, 64 << 20] {
        let gpu = Gpu::with(DeviceOptions::new().staging_budget(budget));
        let mut random = fastrand::Rng::with_seed(budget);
        let (buffer, mut expected) = (gpu.buffer(50_001, RW), vec![0; 50_001]);
        for step in 0..3000 {
            let unit = if step % 7 == 0 { 1 } else { 4 };
            let data = noise(unit * random.usize(0..if step % 100 == 0 { 2000 } else { 12 }), step);
            let offset = random.usize(..=expected.len() - data.len()) / unit * unit;
            gpu.queue.write_bytes(&buffer, offset as u64, &data).unwrap();
            expected[offset..][..data.len()].copy_from_slice(&data);
        }
        assert_eq!(gpu.read(&buffer), expected);
        assert!(gpu.memory_report().peak_staging_bytes <= budget);
    }
}

#[test]
fn a_write_larger_than_the_budget_goes_in_chunks() {
    let gpu = Gpu::with(
        DeviceOptions::new().direct_writes(false).staging_budget(4 << 20).copy_threads(3),
    );
    let data = noise((21 << 20) + 4, 5);
    let buffer = gpu.buffer(data.len() as u64, RW);
    let cost = gpu.cost(|| gpu.queue.write_buffer(&buffer, 0, &data).unwrap());
    assert_eq!((cost.writes, cost.bytes_written, cost.bytes_zeroed), (1, data.len() as u64, 0));
    assert!(gpu.memory_report().peak_staging_bytes <= 4 << 20);
    assert!(gpu.read(&buffer) == data);
}

#[test]
fn try_write_is_all_or_nothing_and_never_submits() {
    let gpu = Gpu::with(DeviceOptions::new().direct_writes(false).staging_budget(4096));
    let buffer = gpu.buffer(8192, RW);
    let gate = gpu.hold();
    let submits = gpu.stats().submits;
    assert_fails(gpu.queue.try_write_buffer(&buffer, 0, &[9u8; 4100]), Operation, "budget of 4096");
    gpu.queue.try_write_buffer(&buffer, 0, &[1u8; 3000]).unwrap();
    assert_fails(gpu.queue.try_write_buffer(&buffer, 3000, &[9u8; 2000]), WouldBlock, "2000 bytes");
    gpu.queue.try_write_buffer(&buffer, 3000, &[2u8; 1024]).unwrap();
    assert_eq!(gpu.stats().submits, submits);
    drop(gate);
    gpu.finish();
    gpu.queue.try_write_buffer(&buffer, 4096, &[3u8; 4096]).unwrap();
    assert_eq!(
        gpu.read(&buffer),
        [vec![1; 3000], vec![2; 1024], vec![0; 72], vec![3; 4096]].concat()
    );
}

#[test]
fn try_write_takes_all_that_the_limits_promise_whatever_the_budget() {
    for budget in [1027, 5000, (18 << 20) + 5000] {
        let gpu = Gpu::with(DeviceOptions::new().direct_writes(false).staging_budget(budget));
        let most = gpu.limits().staging_budget;
        assert!(most <= budget && most > budget / 4 * 3);
        let (buffer, data) = (gpu.buffer(most + 4, RW), noise(most as usize + 4, 1));
        assert_fails(gpu.queue.try_write_buffer(&buffer, 0, &data), Operation, "can never fit");
        gpu.queue.try_write_buffer(&buffer, 4, &data[4..]).unwrap();
        assert!(gpu.read(&buffer)[4..] == data[4..]);
    }
}

#[test]
fn an_error_names_the_flags_and_the_way_out() {
    use ErrorKind::{Operation, Validation};
    let gpu = Gpu::new();
    let (buffer, other) = (gpu.buffer(16, RW), gpu.buffer(16, RW));
    assert_fails(gpu.queue.write_buffer(&buffer, 0, &[0u16, 1, 2]), Operation, "write_bytes");
    assert_fails(gpu.queue.write_buffer(&buffer, 2, &[0u32]), Validation, "write_bytes");
    assert_fails(
        gpu.run(|e| e.copy_buffer_to_buffer(&buffer, 1, &other, 0, Some(4))),
        Validation,
        "copy_bytes",
    );
    let create = |usage| gpu.try_buffer(4, usage | BufferUsages::UNIFORM, false);
    assert_fails(create(BufferUsages::MAP_WRITE), Validation, "usage MAP_WRITE | UNIFORM");
    assert_fails(create(BufferUsages::MAP_WRITE), Validation, "Arena");
    assert_fails(create(BufferUsages::MAP_READ), Validation, "read_buffer");
}
