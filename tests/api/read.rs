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
