//! Map requests, and ranges that last until `unmap`.

use std::thread;

use vkbuf::webgpu::ExceptionKind::{Abort, Operation, Range, Type};
use vkbuf::webgpu::{Buffer, Device, MAP_MODE_READ as READ, MAP_MODE_WRITE as WRITE};
use vkbuf::{BufferUsages as Usages, MapState};

use crate::support::{Fixture, descriptor, thrown};

/// The three ways to end a mapping.
const ENDINGS: [fn(&Device, &Buffer); 3] =
    [|_, buffer| buffer.unmap(), |_, buffer| buffer.destroy(), |device, _| device.destroy()];

fn map(buffer: &Buffer, mode: u32, offset: u64, size: Option<u64>) {
    buffer.map_async(mode, offset, size).unwrap().wait().unwrap();
}

#[test]
fn a_mapping_for_writing_shows_the_contents_and_keeps_changes() {
    let gpu = Fixture::new();
    let buffer = gpu.buffer(24, Usages::MAP_WRITE | Usages::COPY_SRC);
    map(&buffer, WRITE, 0, None);
    buffer.get_mapped_range(0, Some(4)).unwrap().write(0, &[1u32]).unwrap();
    buffer.get_mapped_range(16, None).unwrap().write(4, &[6u32]).unwrap();
    buffer.unmap();

    map(&buffer, WRITE, 8, None);
    let (mut range, mut words) = (buffer.get_mapped_range(16, None).unwrap(), [9u32; 2]);
    range.read(0, &mut words).unwrap();
    assert_eq!((range.keeps_changes(), words), (true, [0, 6]));
    range.write(0, &[5u32]).unwrap();
    buffer.unmap();
    assert_eq!(gpu.contents::<u32>(&buffer), [1, 0, 0, 0, 5, 6]);
}

#[test]
fn changes_to_a_mapping_for_reading_show_in_the_range_and_are_discarded() {
    let gpu = Fixture::new();
    let buffer = gpu.readable(20);
    gpu.queue().write_buffer(&buffer, 0, &[1u32, 2, 3, 4, 5], 0, None).unwrap();
    map(&buffer, READ, 0, None);
    let (mut range, mut words) = (buffer.get_mapped_range(8, None).unwrap(), [0u32; 3]);
    range.write(0, &[8u32]).unwrap();
    range.write(8, &[9u32]).unwrap();
    range.read(0, &mut words).unwrap();
    assert_eq!((range.keeps_changes(), words), (false, [8, 4, 9]));
    buffer.unmap();
    assert_eq!(gpu.contents::<u32>(&buffer), [1, 2, 3, 4, 5]);
}

#[test]
fn a_range_is_aligned_mapped_and_apart_from_all_earlier_ones() {
    let gpu = Fixture::new();
    let buffer = gpu.readable(64);
    assert_eq!(thrown(buffer.get_mapped_range(0, None)), Some(Operation));
    map(&buffer, READ, 8, Some(40));
    drop(buffer.get_mapped_range(16, Some(16)).unwrap());
    let sized = [(0, 8), (36, 4), (32, 2), (8, 12), (24, 0), (48, 4), (32, u64::MAX)];
    let open = [(32, None), (72, None), (u64::MAX, None)];
    for (offset, size) in sized.map(|(offset, size)| (offset, Some(size))).into_iter().chain(open) {
        assert_eq!(thrown(buffer.get_mapped_range(offset, size)), Some(Operation), "{offset}");
    }
    assert_eq!(buffer.get_mapped_range(32, Some(16)).unwrap().size(), 16);
    assert_eq!(buffer.get_mapped_range(16, Some(0)).unwrap().size(), 0);
}

#[test]
fn a_range_reaches_no_byte_outside_itself() {
    let gpu = Fixture::new();
    let buffer = gpu.create_buffer(&descriptor(16, Usages::COPY_SRC, true)).unwrap();
    let mut range = buffer.get_mapped_range(0, Some(8)).unwrap();
    for offset in [5, 9, usize::MAX] {
        assert_eq!(thrown(range.write(offset, &[1u32])), Some(Range));
        assert_eq!(thrown(range.read(offset, &mut [0u32])), Some(Range));
    }
    buffer.unmap();
    assert_eq!(gpu.contents::<u32>(&buffer), [0; 4]);
}

#[test]
fn every_ending_detaches_the_ranges_of_valid_and_invalid_buffers() {
    for end in ENDINGS {
        for valid in [true, false] {
            let gpu = Fixture::new();
            let make = || gpu.create_buffer(&descriptor(16, Usages::COPY_SRC, true)).unwrap();
            let buffer = if valid { make() } else { gpu.invalid(true) };
            let (mut range, mut words) = (buffer.get_mapped_range(0, None).unwrap(), [9u32; 4]);
            range.read(0, &mut words).unwrap();
            assert_eq!((buffer.map_state(), words), (MapState::Mapped, [0; 4]));
            end(&gpu, &buffer);
            assert_eq!(buffer.map_state(), MapState::Unmapped);
            assert_eq!(thrown(range.read(0, &mut words)), Some(Type));
            assert_eq!(thrown(range.write(0, &words)), Some(Type));
        }
    }
}

#[test]
fn a_range_stays_detached_when_its_buffer_is_mapped_again() {
    let gpu = Fixture::new();
    let buffer = gpu.create_buffer(&descriptor(8, Usages::MAP_WRITE, true)).unwrap();
    let mut stale = buffer.get_mapped_range(0, None).unwrap();
    buffer.unmap();
    map(&buffer, WRITE, 0, None);
    assert_eq!(thrown(stale.write(0, &[1u32])), Some(Type));
}

#[test]
fn a_range_outlives_the_handle_of_its_buffer_until_the_device_is_destroyed() {
    let gpu = Fixture::new();
    let buffer = gpu.create_buffer(&descriptor(8, Usages::COPY_SRC, true)).unwrap();
    let mut range = buffer.get_mapped_range(0, None).unwrap();
    drop(buffer);
    range.write(0, &[1u64]).unwrap();
    gpu.destroy();
    assert_eq!(thrown(range.write(0, &[1u64])), Some(Type));
}

#[test]
fn every_ending_aborts_a_request_whose_result_has_not_been_taken() {
    for end in ENDINGS {
        let gpu = Fixture::new();
        let buffer = gpu.readable(16);
        let mapped = buffer.map_async(READ, 0, None).unwrap();
        gpu.queue().on_submitted_work_done().wait();
        assert_eq!(buffer.map_state(), MapState::Pending);
        assert_eq!(thrown(buffer.get_mapped_range(0, None)), Some(Operation));
        end(&gpu, &buffer);
        assert_eq!(thrown(mapped.wait()), Some(Abort));
    }
}

#[test]
fn an_aborted_request_does_not_disturb_the_next() {
    let gpu = Fixture::new();
    let buffer = gpu.readable(16);
    let [awaited, dropped] = [(); 2].map(|()| {
        let mapped = buffer.map_async(READ, 0, Some(8)).unwrap();
        buffer.unmap();
        mapped
    });
    let next = buffer.map_async(READ, 8, None).unwrap();
    assert_eq!(thrown(awaited.wait()), Some(Abort));
    drop(dropped);
    next.wait().unwrap();
    assert_eq!(buffer.get_mapped_range(8, None).unwrap().size(), 8);
}

#[test]
fn dropping_a_request_cancels_it_and_spares_an_earlier_mapping() {
    let gpu = Fixture::new();
    let buffer = gpu.readable(4);
    drop(buffer.map_async(READ, 0, None).unwrap());
    assert_eq!(buffer.map_state(), MapState::Unmapped);
    gpu.queue().write_buffer(&buffer, 0, &[1u32], 0, None).unwrap();

    map(&buffer, READ, 0, None);
    drop(gpu.refuses("is mapped", || buffer.map_async(READ, 0, None)));
    assert_eq!(buffer.get_mapped_range(0, None).unwrap().size(), 4);
}

#[test]
fn a_second_request_fails_at_once_and_raises_nothing() {
    let gpu = Fixture::new();
    let buffer = gpu.readable(16);
    let first = buffer.map_async(READ, 0, None).unwrap();
    assert_eq!(thrown(buffer.map_async(READ, 0, None)), Some(Operation));
    first.wait().unwrap();
}

#[test]
fn a_bad_request_raises_its_error_at_once_and_fails_later() {
    let gpu = Fixture::new();
    let (buffer, invalid, destroyed) = (gpu.readable(16), gpu.invalid(false), gpu.readable(16));
    destroyed.destroy();
    for (words, buffer, mode, offset) in [
        ("mode", &buffer, 0, 0),
        ("mode", &buffer, READ | WRITE, 0),
        ("mode", &buffer, READ | 4, 0),
        ("MAP_WRITE", &buffer, WRITE, 0),
        ("multiple of 8", &buffer, READ, 4),
        ("past the end", &buffer, READ, 24),
        ("invalid", &invalid, READ, 0),
        ("destroyed", &destroyed, READ, 0),
    ] {
        let mapped = gpu.refuses(words, || buffer.map_async(mode, offset, None)).unwrap();
        assert_eq!(buffer.map_state(), MapState::Pending);
        assert_eq!(thrown(mapped.wait()), Some(Operation));
        assert_eq!(buffer.map_state(), MapState::Unmapped);
    }
}

#[test]
fn a_request_on_a_mapped_buffer_leaves_it_mapped_and_unmap_turns_its_failure_into_an_abort() {
    let gpu = Fixture::new();
    let buffer = gpu.readable(16);
    map(&buffer, READ, 0, None);
    let request = || gpu.refuses("is mapped", || buffer.map_async(READ, 0, None)).unwrap();
    assert_eq!(thrown(request().wait()), Some(Operation));
    let mapped = request();
    assert_eq!(buffer.map_state(), MapState::Mapped);
    buffer.unmap();
    assert_eq!(thrown(mapped.wait()), Some(Abort));
}

#[test]
fn an_impossible_mapping_at_creation_throws_and_raises_nothing() {
    let gpu = Fixture::new();
    for size in [6, 128 << 30, u64::MAX - 7] {
        assert_eq!(
            thrown(gpu.create_buffer(&descriptor(size, Usages::empty(), true))),
            Some(Range)
        );
    }
}

#[test]
fn threads_that_map_and_unmap_one_buffer_leave_it_usable() {
    let gpu = Fixture::new();
    let buffer = gpu.readable(4);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..500 {
                    if buffer.map_async(READ, 0, None).is_ok_and(|mapped| mapped.wait().is_ok()) {
                        let _ = buffer.get_mapped_range(0, None).and_then(|mut r| r.write(0, &[9]));
                    }
                    buffer.unmap();
                }
            });
        }
    });
    // A thread may well have asked for a map of what another had mapped.
    gpu.uncaptured.try_iter().for_each(drop);
    gpu.queue().write_buffer(&buffer, 0, &[1u32], 0, None).unwrap();
    assert_eq!(gpu.contents::<u32>(&buffer), [1]);
}
