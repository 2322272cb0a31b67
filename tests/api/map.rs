use vkbuf::ErrorKind::{Abort, Operation, Validation};
use vkbuf::MapMode::{Read, Write};
use vkbuf::*;

use crate::common::*;

#[test]
fn a_map_goes_from_pending_to_mapped_to_unmapped() {
    let gpu = Gpu::new();
    let buffer = gpu.filled(READBACK, &noise(32, 1));
    assert_eq!(buffer.map_state(), MapState::Unmapped);
    assert_fails(buffer.get_mapped_range(..), Operation, "is not mapped");
    let map = buffer.map_async(Read, ..).unwrap();
    assert_eq!(buffer.map_state(), MapState::Pending);
    assert_fails(buffer.get_mapped_range(..), Operation, "is not mapped");
    assert_fails(buffer.map_async(Read, ..), Operation, "already has a map pending");
    map.wait().unwrap();
    assert_eq!(buffer.map_state(), MapState::Mapped);
    assert_fails(buffer.map_async(Read, ..), Validation, "is mapped");
    assert_eq!(*buffer.get_mapped_range(..).unwrap(), noise(32, 1));
    buffer.unmap().unwrap();
    buffer.unmap().unwrap();
    assert_eq!(buffer.map_state(), MapState::Unmapped);
}

#[test]
fn a_map_needs_the_usage_of_its_mode_and_an_aligned_range_that_fits() {
    let gpu = Gpu::new();
    let buffer = gpu.buffer(30, READBACK);
    assert_fails(buffer.map_async(Write, ..8), Validation, "MAP_WRITE");
    assert_fails(gpu.buffer(8, UPLOAD).map_async(Read, ..), Validation, "MAP_READ");
    assert_fails(buffer.map_async(Read, 4..8), Validation, "multiple of 8");
    assert_fails(buffer.map_async(Read, ..), Validation, "size 30");
    assert_fails(buffer.map_async(Read, 24..32), Validation, "past the end");
    assert_fails(buffer.map_async(Read, 32..), Validation, "32..32");
    assert_fails(buffer.map_async(Read, 0..=u64::MAX), Validation, "18446744073709551616");
    assert_fails(
        buffer.map_async(Read, std::ops::Range { start: 16, end: 8 }),
        Validation,
        "end before they start",
    );
    assert_eq!(buffer.map_state(), MapState::Unmapped);
    for range in [24..28, 8..8] {
        buffer.map_async(Read, range).unwrap().wait().unwrap();
        buffer.unmap().unwrap();
    }
    buffer.destroy();
    assert_fails(buffer.map_async(Read, ..8), Validation, "destroyed");
}

#[test]
fn a_view_lies_inside_the_mapping_and_counts_from_the_start_of_the_buffer() {
    let gpu = Gpu::new();
    let data = noise(64, 2);
    let buffer = gpu.filled(READBACK, &data);
    buffer.map_async(Read, 16..44).unwrap().wait().unwrap();
    let view = |range: std::ops::Range<u64>| buffer.get_mapped_range(range);
    assert_eq!(*buffer.get_mapped_range(..).unwrap(), data[16..44]);
    assert_eq!(*buffer.get_mapped_range(24..).unwrap(), data[24..44]);
    assert_eq!(*view(40..44).unwrap(), data[40..44]);
    assert!(view(16..16).unwrap().is_empty());
    assert_fails(view(8..24), Operation, "mapped bytes 16..44");
    assert_fails(view(40..48), Operation, "mapped bytes 16..44");
    assert_fails(view(20..24), Operation, "multiple of 8");
    assert_fails(view(24..26), Operation, "size of 4");
    assert_fails(buffer.get_mapped_range_mut(..), Operation, "no mutable view");
}

#[test]
fn only_immutable_views_overlap_and_a_dropped_view_frees_its_range() {
    let gpu = Gpu::new();
    let buffer = gpu.try_buffer(64, RW, true).unwrap();
    let readers = [0..32, 8..16, 8..16].map(|range| buffer.get_mapped_range(range).unwrap());
    assert_fails(buffer.get_mapped_range_mut(24..40), Operation, "overlap the view of 0..32");
    let writer = buffer.get_mapped_range_mut(32..48).unwrap();
    assert_fails(buffer.get_mapped_range(40..64), Operation, "overlap");
    assert_fails(buffer.get_mapped_range_mut(40..40), Operation, "overlap");
    let neighbours =
        [48..48, 48..48, 48..64].map(|range| buffer.get_mapped_range_mut(range).unwrap());
    assert_fails(buffer.unmap(), Operation, "7 live view");
    assert_eq!(buffer.map_state(), MapState::Mapped);
    drop((readers, writer, neighbours));
    buffer.get_mapped_range_mut(..).unwrap().fill(5);
    buffer.unmap().unwrap();
    assert_eq!(gpu.read(&buffer), [5; 64]);
}

#[test]
fn a_write_mapping_shows_the_current_contents_and_keeps_changes() {
    let gpu = Gpu::new();
    let buffer = gpu.buffer(600, UPLOAD);
    let mut expected = vec![0; 600];
    for (range, value) in [(256..300, 1), (8..280, 2), (0..600, 3)] {
        buffer.map_async(Write, range.start as u64..range.end as u64).unwrap().wait().unwrap();
        let mut view = buffer.get_mapped_range_mut(..).unwrap();
        assert_eq!(*view, expected[range.clone()]);
        view[4..].fill(value);
        expected[range][4..].fill(value);
        drop(view);
        buffer.unmap().unwrap();
        assert_eq!(gpu.read(&buffer), expected);
    }
}

#[test]
fn a_map_waits_for_earlier_work_on_its_own_buffer_alone() {
    let gpu = Gpu::new();
    let (source, busy, idle) =
        (gpu.filled(RW, &[6; 8]), gpu.buffer(16, READBACK), gpu.filled(READBACK, &[7; 8]));
    let gate = gpu.hold();
    gpu.run(|e| e.copy_buffer_to_buffer(&source, 0, &busy, 0, None)).unwrap();
    let map = busy.map_async(Read, ..).unwrap();
    assert_eq!(gpu.read(&idle), [7; 8]);
    assert!(!map.is_ready());
    drop(gate);
    map.wait().unwrap();
    assert_eq!(*busy.get_mapped_range(..).unwrap(), [[6; 8], [0; 8]].concat());
}

#[test]
fn unmap_and_destroy_abort_a_pending_map() {
    let gpu = Gpu::new();
    let buffer = gpu.filled(READBACK, &[1; 8]);
    let first = buffer.map_async(Read, ..).unwrap();
    buffer.unmap().unwrap();
    assert_eq!(gpu.read(&buffer), [1; 8]);
    assert_fails(first.wait(), Abort, "map_async");
    let second = buffer.map_async(Read, ..).unwrap();
    buffer.destroy();
    buffer.destroy();
    assert_fails(second.wait(), Abort, "cancelled");
    buffer.unmap().unwrap();
}

#[test]
fn a_view_keeps_the_memory_of_a_destroyed_buffer() {
    let gpu = Gpu::new();
    let buffer = gpu.filled(READBACK, &[4; 256]);
    buffer.map_async(Read, ..).unwrap().wait().unwrap();
    let view = buffer.get_mapped_range(..).unwrap();
    buffer.destroy();
    assert_eq!(buffer.map_state(), MapState::Unmapped);
    assert_fails(buffer.get_mapped_range(..), Operation, "not mapped");
    drop(gpu.filled(READBACK, &[9; 256]));
    assert_eq!((&*view, gpu.memory_report().buffers), (&[4; 256][..], 1));
    drop(view);
    assert_eq!(gpu.memory_report().buffers, 0);
}
