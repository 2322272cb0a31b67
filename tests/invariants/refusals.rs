//! Calls that must be neither refused nor left hanging, and refusals that must change nothing.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use ash::vk;
use vkbuf::*;

use crate::common::*;
use crate::sim::{Family, Profile, Sim};
use crate::support::*;

#[test]
fn a_heap_that_is_over_its_drivers_budget_refuses_nothing() {
    let profile = Profile { budgets: Some(&[0, 0]), ..Profile::NO_BAR };
    let (gpu, _) = Gpu::simulated(profile, DeviceOptions::new());
    for size in [4, 3 << 20] {
        let data = noise(size, 1);
        assert_bytes(&gpu.read(&gpu.filled(RW, &data)), &data);
    }
    gpu.reserve(Location::Device, MIB).unwrap();
}

#[test]
fn only_an_open_frame_with_bytes_in_it_holds_off_destroy() {
    let gpu = Gpu::new();
    let create = || gpu.create_arena(ArenaOptions::new()).unwrap();
    let (mut unused, mut arena) = (create(), create());
    unused.push::<u8>(&[]).unwrap();
    arena.push(&[1u32]).unwrap();
    assert_fails(gpu.destroy(), ErrorKind::Operation, "Arena");
    let frame = arena.end_frame();
    gpu.destroy().unwrap();
    assert_fails(arena.push(&[1u32]), ErrorKind::DeviceLost, "destroyed");
    arena.recycle(frame);
}

#[test]
fn a_destroy_that_is_refused_changes_nothing() {
    type Holder = fn(&Gpu, &Buffer) -> Box<dyn Send>;
    let holders: [Holder; 3] = [
        |gpu, buffer| Box::new(gpu.queue.writer(buffer).unwrap()),
        |gpu, buffer| Box::new(gpu.queue.write_buffer_with(buffer, 0, 4).unwrap()),
        |gpu, _| Box::new(gpu.try_buffer(4, RW, true).unwrap().get_mapped_range(..).unwrap()),
    ];
    let gpu = Gpu::staged();
    for hold in holders {
        let buffer = gpu.buffer(4, RW);
        gpu.queue.write_buffer(&buffer, 0, &[1u8; 4]).unwrap();
        let (_holder, before) = (hold(&gpu, &buffer), gpu.stats());
        assert_eq!(gpu.destroy().unwrap_err().kind(), ErrorKind::Operation);
        assert_eq!((gpu.lost(), gpu.stats()), (None, before));
        assert_eq!(gpu.read(&buffer), [1; 4]);
    }
}

#[test]
fn a_resize_under_the_queue_lock_leaves_the_garbage_for_later() {
    let (gpu, _, mutex) = under_mutex(Profile::NO_BAR, DeviceOptions::new());
    let resize = |old: SharedBuffer| {
        drop(old);
        gpu.buffer(66 * MIB, RW).share().unwrap()
    };
    let first = gpu.buffer(66 * MIB, RW).share().unwrap();
    let second = gpu.raw().lock.with(|| resize(first));
    let locked = mutex.lock().unwrap();
    let third = resize(second);
    gpu.queue.write_buffer_with(third.buffer(), 0, 4).unwrap().finish().unwrap();
    drop(locked);
    assert_eq!(gpu.stats().submits, 0);
}

#[test]
fn a_long_write_under_the_engines_own_guard_is_staged_whole() {
    let (gpu, _, mutex) = under_mutex(Profile::NO_BAR, DeviceOptions::new());
    let (buffer, bytes) = (gpu.buffer(9 * MIB, RW), noise(9 << 20, 1));
    let locked = mutex.lock().unwrap();
    gpu.queue.write_buffer(&buffer, 0, &bytes).unwrap();
    drop(locked);
    assert_eq!(gpu.stats().submits, 0);
    assert_bytes(&gpu.read(&buffer), &bytes);
}

#[test]
fn a_share_under_the_engines_mutex_does_not_wait_for_an_upload_that_needs_that_mutex() {
    let sim = Sim::new(Profile::TRANSFER_QUEUE);
    // The lock says when the uploader has reached it.
    let (mutex, arrivals) = (Arc::new(Mutex::new(())), Arc::new(Mutex::new(0)));
    let (inner, counted) = (Arc::clone(&mutex), Arc::clone(&arrivals));
    // SAFETY: the closure calls `work` once, under the mutex.
    let lock = unsafe {
        QueueLock::from_fn(move |work| {
            *counted.lock().unwrap() += 1;
            let _locked = inner.lock().unwrap();
            work();
        })
    };
    let options = DeviceOptions::new().direct_writes(false);
    // SAFETY: `raw` describes the simulation truly.
    let device = unsafe { Device::from_raw(sim.raw().queue_lock(lock), options) }.unwrap();
    let gpu = Gpu::adopt(device, Some(sim.clone()));

    let buffer = gpu.buffer(8, RW);
    gpu.queue.write_buffer(&buffer, 0, &[1u8; 8]).unwrap();
    let mut uploader = gpu.create_uploader(UploaderOptions::new()).unwrap();
    uploader.write_buffer(&buffer, 0, &[2u8; 8]).unwrap();
    let stall = sim.stall_queue(Family::Transfer);
    let (_shared, frame) = thread::scope(|scope| {
        let locked = mutex.lock().unwrap();
        scope.spawn(|| uploader.flush().unwrap());
        until(|| *arrivals.lock().unwrap() > 0);
        let shared = buffer.share().unwrap();
        drop(locked);
        (shared, gpu.queue.flush().unwrap())
    });
    sim.catch_up();
    assert!(!frame.is_ready(), "the frame must wait for the upload");
    drop(stall);
    assert_eq!(gpu.read(&buffer), [2; 8]);
}

#[test]
fn threads_that_compete_for_a_memory_budget_are_not_refused_what_is_only_waiting_to_be_freed() {
    let gpu = Gpu::unchecked(DeviceOptions::new().memory_budget(64 * MIB));
    on_threads(4, |_| {
        let buffer = gpu.buffer(4 * MIB, RW);
        for _ in 0..3 * setting("VKBUF_TEST_ROUNDS", 100) {
            gpu.queue.write_buffer_with(&buffer, 0, 4 * MIB).unwrap().finish().unwrap();
        }
    });
    assert!(gpu.memory_report().peak_allocated_bytes <= 64 * MIB);
}

#[test]
fn the_engines_semaphore_may_reach_the_largest_value() {
    let gpu = Gpu::unchecked(DeviceOptions::new());
    let (buffer, gate) = (gpu.filled(RW, &[1; 4]), Gate::new(&gpu));
    // SAFETY: the host signals the semaphore, which outlives a later flush.
    unsafe {
        buffer.share().unwrap().release_after(gate.semaphore, 1);
        let info = vk::SemaphoreSignalInfo::default().semaphore(gate.semaphore).value(u64::MAX);
        gpu.ash_device().signal_semaphore(&info).unwrap();
    }
    gpu.finish();
    assert_eq!((gpu.read(&buffer), gpu.lost()), (vec![1; 4], None));
}

#[test]
fn an_import_that_overlaps_a_live_one_is_refused_with_no_submit_and_no_wait() {
    let gpu = Gpu::staged();
    let memory = EngineBuffer::new(&gpu, TRANSFER, &[0; 64]);
    let descriptor =
        BufferDescriptor { label: None, size: 64, usage: RW, mapped_at_creation: false };
    // SAFETY: `memory` outlives the imports and a later flush.
    let import = || unsafe { gpu.import_buffer(&descriptor, memory.options(0)) };
    let live = import().unwrap();
    drop(gpu.create_buffer_init(None, RW, &[1u8; 4]).unwrap());
    let before = gpu.stats();
    assert_fails(import(), ErrorKind::Validation, "overlaps");
    assert_eq!(gpu.stats(), before);
    drop(live);
    gpu.finish();
}

#[test]
fn one_raw_upload_may_pass_the_budget() {
    let (gpu, texels) = (Gpu::new(), vec![7u8; 4096 * 2160 * 4]);
    let image = EngineBuffer::new(&gpu, TRANSFER, &vec![0; texels.len()]);
    let mut uploader = gpu.create_uploader(UploaderOptions::new()).unwrap();
    // SAFETY: the copy reads the staged bytes, and `image` outlives it.
    unsafe { uploader.record_raw(&texels, 4, |list, bytes| image.copy_from(list, bytes)) }.unwrap();
    uploader.flush().unwrap().wait().unwrap();
    assert_bytes(&image.bytes(), &texels);
}

#[test]
fn a_raw_upload_of_short_texels_starts_at_a_multiple_of_four_too() {
    let gpu = Gpu::new();
    let mut uploader = gpu.create_uploader(UploaderOptions::new()).unwrap();
    for texel in [1, 1, 3, 3, 6, 2] {
        // SAFETY: it records nothing.
        let offset = unsafe { uploader.record_raw(&[0u8; 17], texel, |_, bytes| bytes.offset) };
        assert_eq!(offset.map(|offset| (offset % texel, offset % 4)).unwrap(), (0, 0));
    }
}

/// One batch's semaphores are signalled in no order.
#[test]
fn the_engines_semaphores_are_signalled_in_a_batch_before_vkbufs() {
    let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new());
    let (gate, stall) = (Gate::new(&gpu), sim.stall());
    // SAFETY: the semaphore outlives the submit.
    let done =
        unsafe { gpu.queue.submit_with([], &SubmitOptions::new().signal(gate.semaphore, 1)) };
    assert_eq!(sim.in_flight(Family::Main), 2);
    drop(stall);
    done.unwrap().wait().unwrap();
}

/// An uploader with two pieces to send, the second of which has room.
fn with_two_pieces(gpu: &Gpu, buffer: &Buffer) -> Uploader {
    let mut uploader = gpu.create_uploader(UploaderOptions::new()).unwrap();
    uploader.write_buffer(buffer, 0, &noise(4 << 20, 0)).unwrap();
    uploader.write_buffer(buffer, 0, &[1u8; 4]).unwrap();
    uploader
}

#[test]
fn an_uploader_may_be_dropped_inside_the_queue_lock_that_a_destroy_is_waiting_for() {
    let (gpu, _) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new());
    let uploader = with_two_pieces(&gpu, &gpu.buffer(4 * MIB, RW));
    thread::scope(|scope| {
        let destroy = gpu.raw().lock.with(|| {
            let destroy = scope.spawn(|| gpu.destroy());
            thread::sleep(Duration::from_millis(200));
            drop(uploader);
            destroy
        });
        destroy.join().unwrap().unwrap();
    });
    assert_eq!(gpu.stats().bytes_written, 4 * MIB + 4);
    assert!(gpu.stats().submits > 0);
}

#[test]
fn a_raw_upload_that_meets_a_destroy_keeps_its_bytes_and_commands_together() {
    let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new());
    let buffer = gpu.buffer(4 * MIB, RW);
    let (mut uploader, pause) = (with_two_pieces(&gpu, &buffer), sim.pause("vkQueueSubmit"));
    thread::scope(|scope| {
        let destroy = scope.spawn(|| gpu.destroy());
        pause.wait_until_entered();
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(200));
            drop(pause);
        });
        // SAFETY: it records nothing.
        let refused =
            unsafe { uploader.record_raw(&[2u8; 4], 4, |_, _| destroy.join().unwrap().is_err()) };
        assert!(refused.unwrap_or_else(|error| error.kind() == ErrorKind::DeviceLost));
    });
}

#[test]
fn a_full_pool_does_not_wait_for_another_buffers_semaphore() {
    let gpu = Gpu::staged();
    let (gate, other) = (Gate::new(&gpu), gpu.buffer(1024, RW).share().unwrap());
    gpu.finish();
    // SAFETY: the gate is opened below, and outlives a later flush.
    drop(unsafe { other.release_after(gate.semaphore, 1) });
    let pool = gpu.create_pool(PoolOptions::new(RW).block_size(4096).budget(4096)).unwrap();
    gpu.queue.write_buffer(&pool.create_buffer(None, 4096, 4).unwrap(), 0, &[1u8; 4]).unwrap();
    assert_eq!(gpu.read(&pool.create_buffer(None, 4096, 4).unwrap()), [0; 4096]);
    gate.open();
    gpu.finish();
}
