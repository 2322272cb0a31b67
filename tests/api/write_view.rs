use std::panic::{catch_unwind, resume_unwind};

use vkbuf::ErrorKind::{Operation, Validation};
use vkbuf::*;

use crate::common::*;

#[test]
fn a_view_starts_as_zeros_and_takes_its_place_when_it_is_finished() {
    let gpu = Gpu::new();
    let buffer = gpu.filled(RW, &[1; 16]);
    for _ in 0..2 {
        let mut view = gpu.queue.write_buffer_with(&buffer, 4, 8).unwrap();
        assert_eq!((&*view, view.as_ptr().addr() % 16), (&[0; 8][..], 0));
        view[..4].fill(2);
        gpu.queue.write_buffer(&buffer, 0, &[3u8; 16]).unwrap();
        assert_eq!(gpu.read(&buffer), [3; 16]);
        view.finish().unwrap();
        gpu.queue.write_buffer(&buffer, 8, &[4u8; 4]).unwrap();
        assert_eq!(gpu.read(&buffer), [[3; 4], [2; 4], [4; 4], [3; 4]].concat());
    }
}

#[test]
fn a_view_is_held_memory_outside_the_staging_budget() {
    let gpu = Gpu::with(DeviceOptions::new().staging_budget(1024));
    let (buffer, data) = (gpu.buffer(1 << 20, RW), noise(1 << 20, 1));
    let mut view = gpu.queue.write_buffer_with(&buffer, 0, 1 << 20).unwrap();
    view.copy_from_slice(&data);
    assert!(gpu.memory_report().held_bytes >= 1 << 20);
    let cost = gpu.cost(|| view.finish().unwrap());
    assert_eq!((cost.writes, cost.submits, cost.bytes_zeroed), (1, 1, 0));
    assert_eq!((gpu.memory_report().held_bytes, gpu.memory_report().staging_bytes), (0, 0));
    assert!(gpu.read(&buffer) == data);
}

#[test]
fn a_view_has_the_rules_of_a_write() {
    let (gpu, other) = (Gpu::new(), Gpu::new());
    let buffer = gpu.buffer(16, RW);
    let view = |buffer: &Buffer, offset, size| gpu.queue.write_buffer_with(buffer, offset, size);
    assert_fails(view(&buffer, 8, u64::MAX - 3), Validation, "past the end");
    assert_fails(view(&gpu.buffer(4, UPLOAD), 0, 4), Validation, "COPY_DST");
    assert_fails(view(&other.buffer(4, RW), 0, 4), Validation, "another device");
    assert_fails(view(&gpu.try_buffer(4, RW, true).unwrap(), 0, 4), Validation, "is mapped");
    assert_eq!(gpu.cost(|| view(&buffer, 16, 0).unwrap().finish().unwrap()).submits, 0);
}

#[test]
fn a_view_stays_usable_when_its_buffer_is_mapped_or_destroyed_and_then_writes_nothing() {
    let gpu = Gpu::new();
    let buffer = gpu.filled(READBACK, &[1; 4]);
    let [mut first, dropped, mut last] =
        [(); 3].map(|()| gpu.queue.write_buffer_with(&buffer, 0, 4).unwrap());
    buffer.map_async(MapMode::Read, ..).unwrap().wait().unwrap();
    first.fill(2);
    assert_fails(first.finish(), Validation, r#"write_buffer_with: "test" is mapped"#);
    drop(dropped);
    buffer.unmap().unwrap();
    assert_eq!(gpu.read(&buffer), [1; 4]);
    buffer.destroy();
    gpu.trim();
    last.fill(3);
    assert_fails(last.finish(), Validation, "is destroyed");
}

#[test]
fn a_discarded_view_writes_nothing() {
    let gpu = Gpu::new();
    let buffer = gpu.filled(RW, &[1; 4]);
    gpu.queue.write_buffer_with(&buffer, 0, 4).unwrap().discard();
    assert_eq!((gpu.read(&buffer), gpu.memory_report().held_bytes), (vec![1; 4], 0));
}

#[test]
fn a_panic_discards_a_view() {
    let gpu = Gpu::new();
    let buffer = gpu.filled(RW, &[1; 4]);
    let view = gpu.queue.write_buffer_with(&buffer, 0, 4).unwrap();
    let unwound = catch_unwind(move || {
        let _view = view;
        resume_unwind(Box::new(()))
    });
    assert!(unwound.is_err());
    assert_eq!(gpu.read(&buffer), [1; 4]);
}

#[test]
fn a_view_holds_off_destroy() {
    let gpu = Gpu::new();
    let mut view = gpu.queue.write_buffer_with(&gpu.buffer(4, RW), 0, 4).unwrap();
    assert_fails(
        gpu.destroy(),
        Operation,
        r#"a WriteView is still in use; end it first (in "test")"#,
    );
    view.fill(1);
    view.finish().unwrap();
    gpu.destroy().unwrap();
}

#[test]
fn finished_views_do_not_pile_up_without_a_flush() {
    let gpu = Gpu::with(DeviceOptions::new().deterministic(true));
    let buffer = gpu.buffer(8 << 20, RW);
    (0..10)
        .for_each(|_| gpu.queue.write_buffer_with(&buffer, 0, 8 << 20).unwrap().finish().unwrap());
    assert_eq!(gpu.stats().submits, 1);
}
