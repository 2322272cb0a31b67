use vkbuf::ErrorKind::Validation;
use vkbuf::*;

use crate::common::*;

#[test]
fn a_read_takes_any_range_that_fits_a_live_unmapped_copy_source() {
    let gpu = Gpu::new();
    let data = noise(11, 1);
    let buffer = gpu.filled(RW, &data);
    let read =
        |buffer: &Buffer, range: std::ops::Range<u64>| gpu.queue.read_buffer(buffer, range)?.wait();
    assert_eq!(*read(&buffer, 3..11).unwrap(), data[3..]);
    assert!(read(&buffer, 11..11).unwrap().is_empty());
    assert_fails(read(&buffer, 3..12), Validation, "read_buffer: bytes 3..12");
    assert_fails(gpu.queue.read_buffer_into(&buffer, 12, &mut []), Validation, "read_buffer_into");
    assert_fails(read(&gpu.buffer(4, READBACK), 0..0), Validation, "COPY_SRC");
    assert_fails(read(&gpu.try_buffer(4, RW, true).unwrap(), 0..4), Validation, "mapped");
    buffer.destroy();
    assert_fails(gpu.queue.read_buffer_into(&buffer, 0, &mut []), Validation, "destroyed");
}

#[test]
fn a_read_sees_earlier_writes_and_not_later_ones() {
    let gpu = Gpu::new();
    let buffer = gpu.buffer(4, RW);
    let gate = gpu.hold();
    gpu.queue.write_buffer(&buffer, 0, &[1u8; 4]).unwrap();
    let read = gpu.queue.read_buffer(&buffer, ..).unwrap();
    gpu.queue.write_buffer(&buffer, 0, &[2u8; 4]).unwrap();
    drop(gate);
    assert_eq!(gpu.read(&buffer), [2; 4]);
    let bytes = read.wait().unwrap();
    assert_eq!((&*read.wait().unwrap(), gpu.memory_report().held_bytes), (&[1; 4][..], 4));
    gpu.destroy().unwrap();
    assert_eq!(*bytes, [1; 4]);
}

#[test]
fn a_blocking_read_stays_within_the_budget() {
    for budget in [1 << 10, 4 << 20] {
        let gpu = Gpu::with(DeviceOptions::new().staging_budget(budget));
        let data = noise(budget as usize * 3 + 5, 2);
        let buffer = gpu.filled(RW, &data);
        let mut bytes = vec![0; data.len() - 3];
        let cost = gpu.cost(|| gpu.queue.read_buffer_into(&buffer, 3, &mut bytes).unwrap());
        assert!(bytes == data[3..]);
        assert_eq!((cost.reads, cost.bytes_read), (1, bytes.len() as u64));
        assert!(gpu.memory_report().peak_staging_bytes <= budget);
    }
}

#[test]
fn reads_in_an_encoder_share_one_submit_and_see_the_commands_before_them() {
    let gpu = Gpu::staged();
    let data = noise(256 * 1024, 1);
    let (matrix, mut encoder) = (gpu.filled(RW, &data), gpu.create_command_encoder(None));
    let rows = Vec::from_iter(
        (0..256).map(|row| encoder.read_buffer(&matrix, row * 1024..row * 1024 + 99).unwrap()),
    );
    encoder.clear_buffer(&matrix, 0, None).unwrap();
    let [cleared, empty] = [3..9, 5..5].map(|range| encoder.read_buffer(&matrix, range).unwrap());
    let cost = gpu.cost(|| drop(gpu.queue.submit([encoder.finish().unwrap()]).unwrap()));
    assert_eq!((cost.submits, cost.reads, cost.barriers), (1, 258, 3));
    for (row, expected) in rows.iter().zip(data.chunks(1024)) {
        assert_eq!(*row.wait().unwrap(), expected[..99]);
    }
    assert_eq!((&*cleared.wait().unwrap(), empty.wait().unwrap().len()), (&[0; 6][..], 0));
}

#[test]
fn a_read_in_an_encoder_is_pending_until_its_submit_and_ends_with_its_commands() {
    use ErrorKind::{Abort, DeviceLost, Operation, Validation};
    let gpu = Gpu::new();
    let buffer = gpu.filled(RW, &[1; 4]);
    let start = || {
        let mut encoder = gpu.create_command_encoder(None);
        (encoder.read_buffer(&buffer, ..).unwrap(), encoder)
    };
    let (read, encoder) = start();
    assert_fails(read.wait(), Operation, r#"the read of "test" has not been submitted"#);
    assert!(!read.is_ready());
    std::thread::scope(|scope| {
        let awaited = scope.spawn(|| pollster::block_on(read));
        std::thread::sleep(std::time::Duration::from_millis(20));
        gpu.queue.submit([encoder.finish().unwrap()]).unwrap();
        assert_eq!(*awaited.join().unwrap().unwrap(), [1; 4]);
    });

    let (read, mut encoder) = start();
    assert_fails(encoder.read_buffer(&buffer, ..5), Validation, "past the end");
    assert!(encoder.finish().is_err());
    assert_fails(read.wait(), Abort, "dropped");

    let ((refused, encoder), (unsubmitted, _kept)) = (start(), start());
    buffer.destroy();
    assert_fails(gpu.queue.submit([encoder.finish().unwrap()]), Validation, "destroyed");
    assert_fails(refused.wait(), Abort, "dropped");
    gpu.destroy().unwrap();
    assert_fails(unsubmitted.wait(), DeviceLost, "destroyed");
}

#[test]
fn wait_into_fills_memory_of_the_right_length_and_takes_no_more() {
    let gpu = Gpu::staged();
    let (data, mut bytes) = (noise(8 << 20, 1), vec![0; 8 << 20]);
    let read = gpu.queue.read_buffer(&gpu.filled(RW, &data), ..).unwrap();
    assert_fails(
        read.wait_into(&mut bytes[1..]),
        ErrorKind::Operation,
        "the memory for it has 8388607",
    );
    let heap = gpu.memory_report().held_bytes;
    read.wait_into(&mut bytes).unwrap();
    assert!(bytes == data && gpu.memory_report().held_bytes == heap);
    assert!(*read.wait().unwrap() == data);
    bytes.fill(0);
    read.wait_into(&mut bytes).unwrap();
    assert!(bytes == data);
}
