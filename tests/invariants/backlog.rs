//! With default options, memory is bounded for every producer, and what lies idle goes back.

use std::sync::Barrier;
use std::thread;

use ash::vk;
use vkbuf::*;

use crate::common::*;
use crate::heap;
use crate::support::*;

const BOUND: u64 = 400 * MIB;

fn open() -> Gpu {
    Gpu::unchecked(DeviceOptions::new())
}

/// Leaves 4 MiB for the GPU to finish with.
type Producer = fn(&Gpu, &Buffer, &[u8]);

const PRODUCERS: [(&str, Producer); 8] = [
    ("views", |gpu, to, _| gpu.queue.write_buffer_with(to, 0, 4 * MIB).unwrap().finish().unwrap()),
    ("writers", |gpu, to, data| {
        let mut writer = gpu.queue.writer(to).unwrap();
        writer.write(0, data).and_then(|()| writer.finish()).unwrap();
    }),
    ("encoders", |gpu, to, data| _ = gpu.run(|encoder| encoder.write_buffer(to, 0, data)).unwrap()),
    ("reads", |gpu, from, _| drop(gpu.queue.read_buffer(from, ..).unwrap())),
    ("uploaders", |gpu, to, data| {
        gpu.create_uploader(UploaderOptions::new()).unwrap().write_buffer(to, 0, data).unwrap();
    }),
    ("arenas", |gpu, _, _| drop(gpu.create_arena(ArenaOptions::new()).unwrap())),
    ("shared buffers", |gpu, _, _| drop(gpu.buffer(4 * MIB, RW).share().unwrap())),
    ("mappings", |gpu, _, _| {
        let buffer = gpu.try_buffer(4 * MIB, RW, true).unwrap();
        buffer.unmap().and_then(|()| buffer.share()).map(drop).unwrap();
    }),
];

#[test]
fn every_producer_waits_for_a_gpu_that_is_held() {
    let data = vec![1; 4 << 20];
    for (name, produce) in PRODUCERS {
        let gpu = open();
        let buffer = gpu.buffer(4 * MIB, RW).share().unwrap();
        let gate = gpu.hold();
        thread::scope(|scope| {
            let producer =
                scope.spawn(|| (0..110).for_each(|_| produce(&gpu, buffer.buffer(), &data)));
            until(|| gpu.stats().stalls > 0 || producer.is_finished());
            gate.open();
        });
        let (stalls, peak) = (gpu.stats().stalls, gpu.memory_report().peak_allocated_bytes);
        assert!(stalls > 0 && peak < BOUND, "{name}: {stalls} stalls, {} MiB", peak / MIB);
    }
}

#[test]
fn dropped_imports_are_bounded_too() {
    let (gpu, usage) = (open(), vk::BufferUsageFlags::TRANSFER_DST);
    for _ in 0..30 {
        let memory = EngineBuffer::new(&gpu, usage, &vec![0; 16 << 20]);
        let import = memory.import(&gpu, BufferUsages::COPY_DST).unwrap();
        gpu.queue.write_buffer(&import, 0, &[1u32]).unwrap();
        assert!(gpu.memory_report().pending_free_bytes < BOUND);
    }
}

#[test]
fn an_uploaders_unsent_writes_do_not_pin_dropped_buffers() {
    let gpu = open();
    let mut uploader = gpu.create_uploader(UploaderOptions::new()).unwrap();
    let mut write = |buffer: Buffer| uploader.write_buffer(&buffer, 0, &[7u8; 4]).map(|()| buffer);
    let kept = write(gpu.buffer(4, RW)).unwrap();
    (0..250).for_each(|_| drop(write(gpu.buffer(2 * MIB, RW)).unwrap()));
    assert!(gpu.memory_report().peak_allocated_bytes < BOUND);
    drop(Vec::from_iter((0..50).map(|_| write(gpu.buffer(2 * MIB, RW)).unwrap())));
    gpu.trim();
    assert!(gpu.memory_report().allocated_bytes <= 48 * MIB, "{:?}", gpu.memory_report());
    assert_eq!(gpu.read(&kept), [0; 4]);
    uploader.flush().unwrap();
    assert_eq!(gpu.read(&kept), [7; 4]);
}

#[test]
fn threads_that_run_out_of_room_together_share_their_allocations() {
    let (gpu, start) = (open(), Barrier::new(8));
    let buffers = std::sync::Mutex::new(Vec::from_iter((0..32).map(|_| gpu.buffer(4 * MIB, RW))));
    on_threads(8, |_| {
        start.wait();
        let mine = Vec::from_iter((0..4).map(|_| gpu.buffer(4 * MIB, RW)));
        buffers.lock().unwrap().extend(mine);
    });
    assert!(gpu.memory_report().peak_allocated_bytes <= 256 * MIB, "{:?}", gpu.memory_report());
}

#[test]
fn what_idle_uploaders_arenas_and_staging_have_used_goes_back_with_time_or_at_a_trim() {
    for trim in [false, true] {
        let (gpu, data) = (Gpu::unchecked(DeviceOptions::new().direct_writes(false)), [1u8; 4096]);
        let buffer = gpu.buffer(4096, RW);
        let mut arena = gpu.create_arena(ArenaOptions::new()).unwrap();
        let mut uploaders = [(); 3].map(|()| gpu.create_uploader(UploaderOptions::new()).unwrap());
        for _ in 0..7000 {
            arena.push(&[data; 2]).and(gpu.queue.write_buffer(&buffer, 0, &data)).unwrap();
            uploaders.iter_mut().for_each(|it| it.write_buffer(&buffer, 0, &data).unwrap());
        }
        uploaders.iter_mut().for_each(|uploader| uploader.flush().unwrap().wait().unwrap());
        let frame = arena.end_frame();
        arena.recycle(frame);
        for _ in 0..if trim { 1 } else { 5000 } {
            gpu.queue.write_buffer(&buffer, 0, &[1u32]).unwrap();
            gpu.finish();
        }
        if trim {
            gpu.trim();
        }
        assert!(gpu.memory_report().allocated_bytes <= 48 * MIB, "{:?}", gpu.memory_report());
    }
}

#[test]
fn a_push_that_keeps_growing_takes_few_blocks() {
    let gpu = open();
    let mut arena = gpu.create_arena(ArenaOptions::new()).unwrap();
    let (mut in_flight, mut most) = (std::collections::VecDeque::new(), 0);
    for frame in 1..=600 {
        drop(arena.alloc(12 * MIB * frame / 600, 16).unwrap());
        in_flight.push_back(arena.end_frame());
        if in_flight.len() > 2 {
            arena.recycle(in_flight.pop_front().unwrap());
        }
        most = most.max(gpu.memory_report().held_bytes);
    }
    let blocks = gpu.stats().allocations - gpu.stats().driver_allocations;
    assert!(most <= 72 * MIB && blocks <= 30, "{} MiB, {blocks} blocks", most / MIB);
}

#[test]
fn an_engine_that_never_flushes_may_drop_its_arenas_frames() {
    let gpu = open();
    let mut arena = gpu.create_arena(ArenaOptions::new()).unwrap();
    for _ in 0..1000 {
        drop(arena.alloc(MIB, 16).unwrap());
        drop(arena.end_frame());
    }
    assert!(gpu.memory_report().peak_allocated_bytes < BOUND);
}

#[test]
fn frames_that_are_recycled_after_a_semaphore_leave_nothing_behind() {
    for size in [0, 64] {
        let gpu = open();
        let (mut arena, gate) = (gpu.create_arena(ArenaOptions::new()).unwrap(), Gate::new(&gpu));
        let heap = heap::measure(|| {
            for value in 1..=40_000 {
                drop(arena.alloc(size, 16).unwrap());
                let (frame, info) = (arena.end_frame(), vk::SemaphoreSignalInfo::default());
                // SAFETY: the host signals the semaphore, which outlives a later flush.
                unsafe {
                    arena.recycle_after(frame, gate.semaphore, value);
                    let info = info.semaphore(gate.semaphore).value(value);
                    gpu.ash_device().signal_semaphore(&info).unwrap();
                }
            }
        });
        gpu.finish();
        assert!(heap.peak < 64 << 10, "{heap:?}");
    }
}

#[test]
fn a_writer_of_millions_of_words_is_submitted_or_refused_when_the_heap_is_short() {
    let (gpu, mut rng) = (open(), fastrand::Rng::with_seed(0));
    let buffer = gpu.buffer(64 * MIB, RW).share().unwrap();
    let mut writer = gpu.queue.writer(buffer.buffer()).unwrap();
    (0..1_000_000).for_each(|_| writer.write(4 * rng.u64(1..16 * MIB), &[1u32]).unwrap());
    writer.write(0, &[2u32]).and_then(|()| writer.finish()).unwrap();
    if let Err(error) = heap::limited(3 * MIB, || gpu.queue.flush()) {
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    }
    let first = gpu.queue.read_buffer(buffer.buffer(), ..4).unwrap().wait().unwrap();
    assert_eq!(*first, 2u32.to_ne_bytes());
}

#[test]
fn a_larger_reservation_serves_a_buffer_that_the_first_could_not() {
    let gpu = open();
    [32, 64].into_iter().for_each(|size| gpu.reserve(Location::Device, size * MIB).unwrap());
    let cost = gpu.cost(|| drop(gpu.buffer(40 * MIB, RW)));
    assert_eq!(cost.driver_allocations, 0);
}

#[test]
fn a_steady_frame_with_a_picture_a_writer_and_a_view_creates_no_vulkan_buffer() {
    let gpu = open();
    let picture = gpu.buffer(1280 * 720 * 4, RW).share().unwrap();
    let picture = picture.buffer();
    let frame = || {
        let mut writer = gpu.queue.writer(picture).unwrap();
        (0..2000).for_each(|index| writer.write(index * 256, &[1u8; 64]).unwrap());
        writer.finish().unwrap();
        gpu.queue.write_buffer_with(picture, MIB, MIB).unwrap().finish().unwrap();
        gpu.read(picture);
    };
    (0..3).for_each(|_| frame());
    let cost = gpu.cost(|| (0..20).for_each(|_| frame()));
    assert_eq!((cost.allocations, cost.driver_allocations), (0, 0));
}

#[test]
fn a_new_shared_buffer_that_is_overwritten_before_the_next_submit_is_not_zeroed_too() {
    let gpu = Gpu::new();
    let cleared = gpu.buffer(8 * MIB, RW).share().unwrap();
    let before = gpu.stats();
    gpu.run(|encoder| encoder.fill_buffer(cleared.buffer(), 0, None, 1)).unwrap();
    assert_eq!((gpu.stats() - before).fill_commands, 1);

    let (written, data) = (gpu.buffer(2 * MIB, RW).share().unwrap(), noise(2 << 20, 1));
    let before = gpu.stats();
    gpu.queue.write_buffer(written.buffer(), 0, &data).unwrap();
    assert_bytes(&gpu.read(written.buffer()), &data);
    assert_eq!((gpu.stats() - before).fill_commands, 0);
}
