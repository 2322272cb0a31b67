//! A write or a read of any length is one step: nothing sees a part of it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use vkbuf::*;

use crate::common::*;
use crate::engine::Engine;
use crate::sim::Profile;
use crate::support::*;

/// Sixteen times the staging budget, so a write or a read of it needs many submits.
const LONG: usize = 1 << 20;

fn tight() -> DeviceOptions {
    DeviceOptions::new().staging_budget(LONG as u64 / 16).direct_writes(false)
}

#[track_caller]
fn assert_uniform(bytes: &[u8]) {
    assert!(bytes == vec![bytes[0]; bytes.len()], "it shows parts of two writes");
}

/// Runs `check` many times while two threads each fill a buffer with a byte of their own, again and again.
fn beside_two_writers(check: impl Fn(&Gpu, &Buffer)) {
    for (options, shared) in [(tight(), false), (tight(), true), (DeviceOptions::new(), false)] {
        let gpu = Gpu::unchecked(options);
        let (buffer, done) = (gpu.buffer(LONG as u64, RW), AtomicBool::new(false));
        let _guard = shared.then(|| buffer.share().unwrap());
        thread::scope(|scope| {
            for byte in [1u8, 2] {
                let (gpu, buffer, done, data) = (&gpu, &buffer, &done, vec![byte; LONG]);
                scope.spawn(move || {
                    while !done.load(SeqCst) {
                        gpu.queue.write_buffer(buffer, 0, &data).unwrap();
                        gpu.finish();
                    }
                });
            }
            let rounds = setting("VKBUF_TEST_ROUNDS", 100) / 4;
            let (gpu, buffer, check) = (&gpu, &buffer, std::panic::AssertUnwindSafe(&check));
            let work =
                std::panic::AssertUnwindSafe(|| (0..rounds).for_each(|_| check(gpu, buffer)));
            let checked = std::panic::catch_unwind(work);
            done.store(true, SeqCst);
            checked.unwrap();
        });
        assert_uniform(&gpu.read(&buffer));
    }
}

#[test]
fn no_submit_sees_part_of_a_long_write() {
    beside_two_writers(|gpu, buffer| {
        let ends = gpu.buffer(8, RW);
        gpu.run(|encoder| {
            encoder.copy_buffer_to_buffer(buffer, 0, &ends, 0, Some(4))?;
            encoder.copy_buffer_to_buffer(buffer, LONG as u64 - 4, &ends, 4, Some(4))
        })
        .unwrap();
        assert_uniform(&gpu.read(&ends));
    });
}

#[test]
fn a_long_read_sees_all_of_a_write_or_none() {
    beside_two_writers(|gpu, buffer| {
        let mut bytes = vec![0; LONG];
        gpu.queue.read_buffer_into(buffer, 0, &mut bytes).unwrap();
        assert_uniform(&bytes);
    });
}

#[test]
fn a_long_write_inside_the_queue_lock_is_made_whole() {
    let (gpu, data) = (Gpu::with(tight()), noise(LONG, 1));
    let buffer = gpu.buffer(LONG as u64, RW);
    gpu.raw().lock.with(|| gpu.queue.write_buffer(&buffer, 0, &data)).unwrap();
    assert_bytes(&gpu.read(&buffer), &data);
}

#[test]
fn a_map_that_overtakes_a_long_write_shows_all_of_it() {
    let ((gpu, sim), data) = (Gpu::simulated(Profile::NO_BAR, tight()), noise(LONG, 1));
    let buffer = gpu.buffer(LONG as u64, READBACK);
    thread::scope(|scope| {
        let stall = sim.stall();
        let write = scope.spawn(|| gpu.queue.write_buffer(&buffer, 0, &data));
        until(|| sim.waiters() > 0);
        let read = scope.spawn(|| gpu.read(&buffer));
        (0..1000).for_each(|_| thread::yield_now());
        drop(stall);
        write.join().unwrap().unwrap();
        assert_bytes(&read.join().unwrap(), &data);
    });
}

/// The write needs the engine's mutex for its next piece, so no call under that mutex may wait for it.
#[test]
fn calls_under_the_engines_mutex_follow_a_long_write_without_waiting_for_it() {
    let ((gpu, sim, mutex), mut data) = (under_mutex(Profile::NO_BAR, tight()), noise(LONG, 1));
    let (buffer, seen) = (gpu.buffer(LONG as u64, RW), gpu.buffer(LONG as u64, RW));
    let (seen, engine) = (seen.share().unwrap(), Engine::beside(&gpu));
    thread::scope(|scope| {
        let stall = sim.stall();
        scope.spawn(|| gpu.queue.write_buffer(&buffer, 0, &data).unwrap());
        until(|| sim.waiters() > 0);
        let locked = mutex.lock().unwrap();
        drop(stall);
        let shared = buffer.share().unwrap();
        gpu.queue.try_write_buffer(&buffer, LONG as u64 - 4, &[0u8; 4]).unwrap();
        drop(locked);

        let (from, to) = (shared.raw(), seen.raw());
        let region = [[from.offset, to.offset, from.size]];
        submit(&gpu, &engine, |list| engine.copy(list, from.handle, to.handle, &region));
    });
    data[LONG - 4..].fill(0);
    assert_bytes(&gpu.read(seen.buffer()), &data);
}
