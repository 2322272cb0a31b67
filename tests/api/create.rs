use vkbuf::ErrorKind::{Range, Validation};
use vkbuf::{BufferUsages as Usages, *};

use crate::common::*;

#[test]
fn every_usage_is_accepted_or_refused_as_the_specification_says() {
    let gpu = Gpu::new();
    for bits in 0..0x800 {
        let legal = bits != 0
            && bits < 0x400
            && (bits & 1 == 0 || bits & !0x9 == 0)
            && (bits & 2 == 0 || bits & !0x6 == 0);
        match gpu.try_buffer(4, Usages::from_bits_retain(bits), false) {
            Ok(buffer) => assert!(legal && buffer.usage().bits() == bits, "{bits:#x}"),
            Err(error) => assert!(!legal && error.kind() == Validation, "{bits:#x}: {error}"),
        }
    }
}

#[test]
fn a_size_may_reach_the_limit_and_not_pass_it() {
    let gpu = Gpu::with(DeviceOptions::new().max_buffer_size(1000));
    assert_eq!(gpu.buffer(1000, RW).size(), 1000);
    assert_fails(
        gpu.try_buffer(1001, RW, false),
        Validation,
        r#""test" would have 1001 bytes, and the limit is 1000"#,
    );
    assert_fails(gpu.try_buffer(1004, RW, true), Validation, "limit");
    assert_fails(gpu.try_buffer(u64::MAX, RW, false), Validation, "limit");
    assert_eq!(gpu.memory_report().buffers, 0);
}

#[test]
fn buffers_of_any_size_start_as_zeros_even_in_used_memory() {
    let gpu = Gpu::new();
    for size in [0, 1, 31, 256, 257, 128 << 10, (128 << 10) + 1, 3 << 20] {
        drop(gpu.filled(RW, &noise(size, 1)));
        assert_eq!(gpu.read(&gpu.buffer(size as u64, RW)), vec![0; size]);
        let size = size / 4 * 4;
        drop(gpu.filled(READBACK, &noise(size, 2)));
        assert_eq!(gpu.read(&gpu.buffer(size as u64, READBACK)), vec![0; size]);
    }
}

#[test]
fn a_mapping_at_creation_shows_zeros_and_keeps_changes_for_any_usage() {
    let gpu = Gpu::new();
    for usage in [Usages::COPY_SRC | Usages::VERTEX, UPLOAD, Usages::MAP_READ] {
        for size in [0, 4, 4000, 1 << 20] {
            let buffer = gpu.try_buffer(size as u64, usage, true).unwrap();
            assert_eq!(buffer.map_state(), MapState::Mapped);
            let mut expected = noise(size / 2, 3);
            let mut view = buffer.get_mapped_range_mut(..).unwrap();
            assert_eq!(*view, vec![0; size]);
            view[..size / 2].copy_from_slice(&expected);
            drop(view);
            buffer.unmap().unwrap();
            expected.resize(size, 0);
            assert_eq!(gpu.read(&buffer), expected);
        }
    }
    assert_eq!(gpu.memory_report().held_bytes, 0);
}

#[test]
fn a_bad_size_for_a_mapping_at_creation_is_a_range_error_before_any_other() {
    let gpu = Gpu::new();
    let cap = gpu.limits().max_mapped_at_creation;
    for size in [2, 6, cap + 4, 128 << 30, u64::MAX - 3] {
        assert_fails(gpu.try_buffer(size, Usages::empty(), true), Range, &size.to_string());
    }
    assert_fails(gpu.try_buffer(cap, Usages::empty(), true), Validation, "usage");
}

#[test]
fn create_buffer_init_takes_any_length_and_usage() {
    let gpu = Gpu::new();
    for (usage, len) in
        [(Usages::COPY_SRC, 0), (Usages::COPY_SRC, 7), (UPLOAD, 1001), (Usages::MAP_READ, 64)]
    {
        let data = noise(len, 4);
        assert_eq!(gpu.read(&gpu.create_buffer_init(None, usage, &data).unwrap()), data);
    }
    assert_fails(
        gpu.create_buffer_init(None, Usages::empty(), &[1u8]),
        Validation,
        "create_buffer_init",
    );
}

#[test]
fn small_buffers_share_a_vulkan_buffer_unless_asked_not_to() {
    let gpu = Gpu::new();
    let [a, b] = [100, 100].map(|size| gpu.buffer(size, RW));
    assert_eq!((a.raw().handle, b.raw().offset % 256, b.raw().size), (b.raw().handle, 0, 100));
    let descriptor =
        BufferDescriptor { label: None, size: 100, usage: RW, mapped_at_creation: false };
    // SAFETY: it adds no usage.
    let own = unsafe { gpu.create_buffer_with(&descriptor, BufferOptions::new().dedicated(true)) }
        .unwrap();
    assert!(own.raw().handle != a.raw().handle && own.raw().offset == 0);

    let gpu = Gpu::with(DeviceOptions::new().slabs(false));
    let [a, b] = [100, 100].map(|size| gpu.buffer(size, RW));
    assert_ne!(a.raw().handle, b.raw().handle);
}

#[test]
fn buffers_that_are_written_and_dropped_without_a_submit_do_not_pile_up() {
    let gpu = Gpu::staged();
    for _ in 0..200 {
        gpu.queue.write_buffer(&gpu.buffer(1 << 20, RW), 0, &[1u32]).unwrap();
    }
    assert_eq!(gpu.stats().submits, 3);
}

#[test]
fn labels_stay_text() {
    let gpu = Gpu::new();
    let label = format!("a\0\"\n🦀{}", "é".repeat(1 << 20));
    let buffer = gpu.create_buffer_init(Some(&label), RW, &vec![0u8; 1 << 20]).unwrap();
    assert_eq!(buffer.label(), Some(&*label));
    let error = gpu.queue.write_buffer(&buffer, 1, &[0u32]).unwrap_err();
    assert_eq!(error.label(), Some(&*label));
    let message = error.to_string();
    assert!(message.contains(r#""a\0\"\n🦀é"#) && message.len() < 600, "{message}");
}
