//! What another thread may do to a buffer in the middle of a long write to it.

use std::thread;

use vkbuf::*;

use crate::common::*;
use crate::frame::*;
use crate::threads::{Watched, until};
use crate::trap::Trap;

const SIZE: usize = 2 * MIB;

/// Starts `other` in the middle of a write of `data`, which goes on once `other` has ended or sleeps.
fn race<T: Send>(
    gpu: &Gpu,
    buffer: &Buffer,
    data: &[u8],
    other: impl FnOnce() -> T + Send,
) -> (Result<()>, T) {
    thread::scope(|scope| {
        // SAFETY: `data` outlives the scope.
        let trap = unsafe { Trap::halfway(data) };
        let writer = scope.spawn(|| gpu.queue.write_buffer(buffer, 0, data));
        trap.wait_for(&writer);
        let other = Watched::spawn(scope, other);
        until(|| other.thread.is_finished() || other.is_asleep());
        drop(trap);
        (writer.join().unwrap(), other.thread.join().unwrap())
    })
}

/// Runs `test` with writes that are direct, staged and through a BAR.
fn on_each_path(test: impl Fn(&Rig, &[u8])) {
    for profile in PROFILES {
        let direct = profile.name != "no-bar";
        test(&Rig::with(profile, DeviceOptions::new().direct_writes(direct)), &asset(SIZE));
    }
}

#[test]
fn a_destroyed_buffers_memory_is_not_reused_before_the_write_has_ended() {
    on_each_path(|rig, data| {
        let (gpu, ones) = (&rig.gpu, vec![1; SIZE]);
        let buffer = gpu.buffer(SIZE as u64, RW);
        let replace = || {
            buffer.destroy();
            rig.frame();
            gpu.trim();
            gpu.filled(RW, &ones)
        };
        let (written, successor) =
            rig.hold(data, || gpu.queue.write_buffer(&buffer, 0, data), replace);
        if written.is_err() {
            assert_fails(written, ErrorKind::Validation, "destroyed");
        }
        assert_same(&gpu.read(&successor), &ones);
        assert_eq!(gpu.memory_report().buffer_bytes, (SIZE + 2 * 16 * 64) as u64);
    });
}

#[test]
fn a_map_shows_all_of_the_write_or_makes_it_fail() {
    on_each_path(|rig, data| {
        let buffer = rig.gpu.buffer(SIZE as u64, READBACK);
        let (written, (view, at_first)) = race(&rig.gpu, &buffer, data, || {
            buffer.map_async(MapMode::Read, ..).unwrap().wait().unwrap();
            let view = buffer.get_mapped_range(..).unwrap();
            let copy = view.to_vec();
            (view, copy)
        });
        rig.frame();
        assert_same(&view, &at_first);
        if written.is_ok() {
            assert_same(&view, data);
        } else {
            assert_fails(written, ErrorKind::Validation, "map");
            assert_same(&view, &vec![0; SIZE]);
        }
    });
}

#[test]
fn a_shares_zeroing_does_not_erase_the_write() {
    on_each_path(|rig, data| {
        let buffer = rig.gpu.buffer(2 * SIZE as u64, RW);
        let (written, _shared) = race(&rig.gpu, &buffer, data, || {
            let shared = buffer.share().unwrap();
            rig.gpu.queue.flush().unwrap();
            shared
        });
        written.unwrap();
        assert_same(&rig.gpu.read(&buffer), &[data, &vec![0; SIZE]].concat());
    });
}

#[test]
fn a_read_sees_all_of_the_write_or_none() {
    on_each_path(|rig, data| {
        let buffer = rig.gpu.buffer(SIZE as u64, RW);
        let (written, read) = race(&rig.gpu, &buffer, data, || rig.gpu.read(&buffer));
        written.unwrap();
        assert!(read == data || read == vec![0; SIZE]);
        assert_same(&rig.gpu.read(&buffer), data);
    });
}

#[test]
fn other_bytes_of_the_buffer_are_written_and_read_meanwhile() {
    on_each_path(|rig, data| {
        let (buffer, queue) = (rig.gpu.filled(RW, &vec![0; SIZE + 64]), &rig.gpu.queue);
        let neighbour = || {
            queue.write_buffer(&buffer, SIZE as u64, &[7u8; 64]).unwrap();
            queue.read_buffer(&buffer, SIZE as u64..).unwrap().wait().unwrap().to_vec()
        };
        let ((), read) =
            rig.hold(data, || queue.write_buffer(&buffer, 0, data).unwrap(), neighbour);
        assert_eq!(read, [7; 64]);
        assert_same(&rig.gpu.read(&buffer), &[data, &read].concat());
    });
}

#[test]
fn destroying_the_device_outwaits_the_copy() {
    on_each_path(|rig, data| {
        let buffer = rig.gpu.buffer(SIZE as u64, RW);
        let (written, destroyed) = race(&rig.gpu, &buffer, data, || rig.gpu.destroy());
        destroyed.unwrap();
        if written.is_err() {
            assert_fails(written, ErrorKind::DeviceLost, "destroyed");
        }
        assert_eq!(rig.sim.live_objects(), 0);
    });
}
