//! Memory stays bounded, however long a program runs and whatever it asks for.

use vkbuf::ErrorKind::{Range, Validation};
use vkbuf::*;

use crate::common::*;
use crate::heap;
use crate::sim::Profile;
use crate::support::*;

fn staged() -> DeviceOptions {
    DeviceOptions::new().direct_writes(false)
}

#[test]
fn ten_gibibytes_written_with_no_submit_stay_within_the_staging_budget() {
    const WRITES: u64 = 10 << 10;
    let gpu = Gpu::unchecked(staged());
    let (buffer, budget) = (gpu.buffer(256 * MIB, RW), gpu.limits().staging_budget);
    let heap = heap::measure(|| {
        for index in 0..WRITES {
            gpu.queue.write_buffer(&buffer, index % 256 * MIB, sample(index, MIB)).unwrap();
        }
    });
    let report = gpu.memory_report();
    assert_eq!(gpu.stats().bytes_staged, 10 << 30);
    assert!(report.peak_staging_bytes <= budget, "{report:?}");
    assert!(report.peak_allocated_bytes <= buffer.size() + budget, "{report:?}");
    assert!(heap.peak < 2 * MIB as isize, "{heap:?}");
    let last = gpu.queue.read_buffer(&buffer, 255 * MIB..).unwrap().wait().unwrap();
    assert_bytes(&last, sample(WRITES - 1, MIB));
}

#[test]
fn the_bookkeeping_of_millions_of_small_writes_stays_within_the_staging_budget() {
    const BUDGET: u64 = 8 * MIB;
    let gpu = Gpu::unchecked(staged().staging_budget(BUDGET));
    let (buffer, mut expected) = (gpu.buffer(4 * MIB, RW), vec![0u32; MIB as usize]);
    let mut rng = fastrand::Rng::with_seed(0);
    let heap = heap::measure(|| {
        for value in 0..2_000_000 {
            let word = rng.usize(..expected.len());
            gpu.queue.write_buffer(&buffer, 4 * word as u64, &[value]).unwrap();
            expected[word] = value;
        }
    });
    assert!(gpu.memory_report().peak_staging_bytes <= BUDGET);
    assert!(heap.peak as u64 <= BUDGET, "{heap:?}");
    assert_bytes(&gpu.read(&buffer), bytemuck::cast_slice(&expected));
}

#[test]
fn between_flushes_a_write_makes_no_vulkan_call_and_no_heap_allocation() {
    for profile in [Profile::NO_BAR, Profile::UNIFIED] {
        let (gpu, sim) = Gpu::simulated(profile, DeviceOptions::new());
        let buffer = gpu.buffer(MIB, RW);
        let write = |index: u64| gpu.queue.write_buffer(&buffer, 64 * index, &[index]).unwrap();
        (0..10_000).for_each(write);
        gpu.finish();
        let calls = sim.calls();
        assert_eq!(heap::measure(|| (0..10_000).for_each(write)).allocations, 0);
        assert_eq!(sim.calls(), calls);
    }
}

/// Runs frames with two in flight. Each makes, fills, reads and drops buffers.
fn run_frames(gpu: &Gpu, count: u64) {
    let (uniforms, mut last) = (gpu.buffer(4096, RW), None);
    for frame in 0..count {
        let transient = gpu.buffer(64 << (frame % 4), RW);
        gpu.queue.write_buffer(&uniforms, frame % 64 * 64, &[frame]).unwrap();
        let submitted = gpu.run(|encoder| {
            encoder.copy_buffer_to_buffer(&uniforms, frame % 64 * 64, &transient, 0, Some(8))?;
            encoder.write_buffer(&transient, 8, &[!frame])
        });
        submitted.unwrap();
        let read = gpu.queue.read_buffer(&transient, ..16).unwrap();
        if let Some((frame, read)) = last.replace((frame, read)) {
            assert_eq!(*read.wait().unwrap(), *bytemuck::bytes_of(&[frame, !frame]));
        }
    }
    gpu.finish();
}

#[test]
fn a_hundred_thousand_frames_leave_memory_flat_and_trim_gives_it_back() {
    let gpu = Gpu::unchecked(staged().deterministic(true));
    run_frames(&gpu, 3000);
    let (report, stats) = (gpu.memory_report(), gpu.stats());
    let heap = heap::measure(|| run_frames(&gpu, 100_000));
    assert!(heap.peak < 64 << 10, "{heap:?}");
    assert_eq!(gpu.memory_report().peak_allocated_bytes, report.peak_allocated_bytes);
    assert!((gpu.stats() - stats).allocations < 10);
    gpu.trim();
    assert_eq!(gpu.memory_report().allocated_bytes, 0);
}

#[test]
fn frames_leave_no_vulkan_object_behind() {
    let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new());
    let at_first = sim.live_objects();
    // Enough to use up a staging block, after which two take turns.
    run_frames(&gpu, 300);
    let warm = sim.live_objects();
    run_frames(&gpu, 1000);
    assert_eq!(sim.live_objects(), warm);
    gpu.trim();
    assert_eq!(sim.live_objects(), at_first);
}

#[test]
fn results_that_nobody_waits_for_do_not_pile_up() {
    let gpu = Gpu::unchecked(staged());
    let (buffer, _gate) = (gpu.buffer(8, READBACK), gpu.hold());
    gpu.queue.write_buffer(&buffer, 0, &[1u64]).unwrap();
    gpu.queue.flush().unwrap();
    let heap = heap::measure(|| {
        for _ in 0..100_000 {
            drop((buffer.map_async(MapMode::Read, ..).unwrap(), gpu.queue.flush().unwrap()));
            buffer.unmap().unwrap();
        }
    });
    assert!(heap.peak < 64 << 10, "{heap:?}");
}

#[test]
fn absurd_sizes_are_refused_with_no_vulkan_call_and_no_memory() {
    let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new());
    let small = gpu.buffer(4, RW);
    let calls = sim.calls();
    let heap = heap::measure(|| {
        for size in [128 << 30, 1 << 50, 1 << 63, u64::MAX - 3] {
            assert_fails(gpu.try_buffer(size, RW, false), Validation, &size.to_string());
            assert_fails(gpu.try_buffer(size, READBACK, true), Range, &size.to_string());
            assert_fails(gpu.queue.read_buffer(&small, ..size), Validation, &size.to_string());
        }
    });
    assert!(heap.peak < 4096, "{heap:?}");
    assert_eq!(sim.calls(), calls);
}

#[test]
fn labels_with_nul_emoji_or_a_megabyte_of_text_are_harmless() {
    let gpu = Gpu::with(DeviceOptions::new().slabs(false));
    for label in ["\0".into(), "a\0b".into(), "%s%n🦀".into(), "🦀\0".repeat(MIB as usize / 5)]
    {
        let buffer = gpu.create_buffer_init(Some(&label), RW, &[1u8; 8]).unwrap();
        let mut encoder = gpu.create_command_encoder(Some(&label));
        let heap = heap::measure(|| {
            encoder.push_debug_group(&label).unwrap();
            encoder.insert_debug_marker(&label).unwrap();
            encoder.clear_buffer(&buffer, 4, None).unwrap();
            encoder.pop_debug_group().unwrap();
            let error = gpu.queue.write_buffer(&buffer, 8, &[0u32]).unwrap_err();
            assert!(error.label() == Some(&label) && !error.to_string().contains('\0'));
        });
        assert!(heap.peak < 8192, "{heap:?}");
        gpu.queue.submit([encoder.finish().unwrap()]).unwrap();
        assert_eq!(gpu.read(&buffer), [1, 1, 1, 1, 0, 0, 0, 0]);
    }
}

#[test]
fn abandoned_waits_for_device_loss_leave_nothing_behind() {
    let device = webgpu_device();
    let heap = heap::measure(|| {
        for _ in 0..100_000 {
            let context = &mut std::task::Context::from_waker(std::task::Waker::noop());
            assert!(std::pin::pin!(device.lost()).poll(context).is_pending());
        }
    });
    assert!(heap.peak < 64 << 10, "{heap:?}");
}
