//! A loader takes neither all of the staging budget nor all of the queue from a frame.

use std::thread;

use vkbuf::*;

use crate::common::sim::{Family, Profile};
use crate::common::*;
use crate::frame::*;
use crate::threads::until;

const BUDGET: usize = 16 * MIB;

fn open() -> Rig {
    Rig::with(Profile::NO_BAR, DeviceOptions::new().staging_budget(BUDGET as u64))
}

#[test]
fn small_writes_have_room_after_long_ones_have_been_refused() {
    for size in [16 << 10, MIB, 4 * MIB] {
        let (rig, data) = (open(), asset(size));
        let (buffer, stall) = (rig.gpu.buffer(size as u64, RW), rig.sim.stall());
        let mut attempts =
            std::iter::repeat_with(|| rig.gpu.queue.try_write_buffer(&buffer, 0, &data));
        assert_fails(attempts.find(Result::is_err).unwrap(), ErrorKind::WouldBlock, "no room");
        let written = rig.write();
        drop(stall);
        rig.check(&written);
    }
}

#[test]
fn small_writes_and_flushes_go_on_while_a_loader_waits_for_staging() {
    let (rig, data) = (open(), asset(4 * MIB));
    let buffer = rig.gpu.buffer(4 << 20, RW);
    let written = thread::scope(|scope| {
        let _stall = rig.sim.stall();
        scope.spawn(|| (0..8).for_each(|_| rig.gpu.queue.write_buffer(&buffer, 0, &data).unwrap()));
        until(|| rig.sim.waiters() > 0);
        for _ in 0..3 {
            rig.write();
            assert!(!rig.gpu.queue.flush().unwrap().is_ready());
        }
        rig.write()
    });
    rig.check(&written);
    assert_same(&rig.gpu.read(&buffer), &data);
}

#[test]
fn the_reserve_is_lent_when_staging_is_idle() {
    let (rig, data) = (open(), asset(BUDGET));
    let buffer = rig.gpu.buffer(BUDGET as u64, RW);
    rig.gpu.queue.try_write_buffer(&buffer, 0, &data).unwrap();
    assert_same(&rig.gpu.read(&buffer), &data);
}

#[test]
fn a_frame_finds_few_pieces_of_a_long_write_ahead_of_it_in_the_queue() {
    let (rig, data) = (Rig::new(Profile::NO_BAR), asset(48 * MIB));
    let buffer = rig.gpu.buffer(data.len() as u64, RW);
    let write = || rig.gpu.queue.write_buffer(&buffer, 0, &data).unwrap();
    let ((), ahead) = rig.hold(&data[44 * MIB..], write, || rig.sim.in_flight(Family::Main));
    assert!((1..=4).contains(&ahead), "{ahead} of the first 11 pieces are in flight");
    assert_same(&rig.gpu.read(&buffer), &data);
}
