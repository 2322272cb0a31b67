//! A frame goes on while another thread is inside a slow call of the driver's.

use std::thread;

use vkbuf::*;

use crate::common::sim::Profile;
use crate::common::*;
use crate::frame::*;

/// More than any memory that a new device has at hand.
const SIZE: u64 = 20 << 20;

/// Holds `work` in its first call of `name`, and runs `meanwhile`.
fn during<T>(
    rig: &Rig,
    name: &'static str,
    work: impl FnOnce() + Send,
    meanwhile: impl FnOnce() -> T,
) -> T {
    thread::scope(|scope| {
        let pause = rig.sim.pause(name);
        let other = scope.spawn(work);
        while !pause.is_entered() {
            assert!(!other.is_finished(), "there was no call of {name}");
            thread::yield_now();
        }
        meanwhile()
    })
}

#[test]
fn during_each_call_that_makes_a_new_block() {
    let allocations: [fn(&Gpu); 5] = [
        |gpu| drop(gpu.buffer(SIZE, RW)),
        |gpu| drop(gpu.try_buffer(SIZE, UPLOAD, true).unwrap()),
        |gpu| gpu.reserve(Location::Host, SIZE).unwrap(),
        |gpu| drop(gpu.create_arena(ArenaOptions::new().block_size(SIZE)).unwrap()),
        |gpu| drop(gpu.create_buffer_init(None, RW, &vec![0u8; SIZE as usize]).unwrap()),
    ];
    // Every type is host-visible, so each block is mapped whether or not writes are direct.
    let profile = Profile { types: &Profile::FULL_BAR.types[1..], ..Profile::FULL_BAR };
    for allocate in allocations {
        for name in ["vkCreateBuffer", "vkAllocateMemory", "vkMapMemory"] {
            let rig = Rig::new(profile);
            during(&rig, name, || allocate(&rig.gpu), || rig.frame());
        }
    }
}

#[test]
fn while_staging_grows_for_a_long_write() {
    let (rig, data) = (Rig::new(Profile::NO_BAR), asset(SIZE as usize));
    let buffer = rig.gpu.buffer(SIZE, RW);
    let write = || rig.gpu.queue.try_write_buffer(&buffer, 0, &data).unwrap();
    during(&rig, "vkAllocateMemory", write, || rig.frame());
    assert_same(&rig.gpu.read(&buffer), &data);
}

#[test]
fn during_each_call_that_frees_a_block() {
    for name in ["vkDestroyBuffer", "vkFreeMemory"] {
        for kept in [0, 2 * SIZE] {
            let rig = Rig::with(Profile::NO_BAR, DeviceOptions::new().kept_memory(kept));
            let buffer = rig.gpu.buffer(SIZE, RW);
            let free = || {
                drop(buffer);
                rig.gpu.trim();
            };
            during(&rig, name, free, || rig.frame());
        }
    }
}

#[test]
fn during_a_wait_for_the_gpu() {
    let rig = Rig::new(Profile::NO_BAR);
    rig.write();
    let stall = rig.sim.stall();
    let frame = || {
        drop(stall);
        rig.frame();
    };
    during(&rig, "vkWaitSemaphores", || rig.gpu.finish(), frame);
}

#[test]
fn writes_go_on_during_a_submit_and_the_next_flush_has_them() {
    for name in ["vkBeginCommandBuffer", "vkQueueSubmit"] {
        let rig = Rig::new(Profile::NO_BAR);
        rig.write();
        rig.check(&during(&rig, name, || rig.gpu.finish(), || rig.write()));
    }
}
