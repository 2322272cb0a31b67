//! The frame that must go on, and the devices that it runs on.

use std::thread;

use vkbuf::*;

use crate::common::sim::{Profile, Sim};
use crate::common::*;
use crate::trap::Trap;

pub(crate) const MIB: usize = 1 << 20;

/// Long writes are direct on the first, staged on the second, and through a BAR on the third.
pub(crate) const PROFILES: [Profile; 3] = [Profile::UNIFIED, Profile::NO_BAR, Profile::FULL_BAR];

/// A device on which one frame has run already.
pub(crate) struct Rig {
    /// Two for each lane, so that a frame needs every lane's lock.
    buffers: Vec<Buffer>,
    readback: Buffer,
    pub gpu: Gpu,
    pub sim: Sim,
}

impl Rig {
    pub(crate) fn new(profile: Profile) -> Self {
        Self::with(profile, DeviceOptions::new())
    }

    pub(crate) fn with(profile: Profile, options: DeviceOptions) -> Self {
        println!("on {}", profile.name);
        let (gpu, sim) = Gpu::simulated(profile, options);
        let buffers = Vec::from_iter((0..16).map(|_| gpu.buffer(64, RW)));
        let rig = Self { buffers, readback: gpu.buffer(16 * 64, READBACK), gpu, sim };
        rig.frame();
        rig
    }

    /// Small writes of both kinds, a create and a drop. It gives the bytes written.
    pub(crate) fn write(&self) -> Vec<u8> {
        let (queue, data) = (&self.gpu.queue, noise(16 * 64, fastrand::u64(..)));
        for (buffer, data) in self.buffers.iter().zip(data.chunks(64)) {
            queue.write_buffer(buffer, 0, &data[..32]).unwrap();
            queue.try_write_buffer(buffer, 32, &data[32..]).unwrap();
        }
        drop(self.gpu.buffer(64, RW));
        data
    }

    /// A flush, a submit and a map, which must show `written`.
    pub(crate) fn check(&self, written: &[u8]) {
        self.gpu.finish();
        let gather = |encoder: &mut CommandEncoder| {
            (0..).zip(&self.buffers).try_for_each(|(index, buffer)| {
                encoder.copy_buffer_to_buffer(buffer, 0, &self.readback, 64 * index, None)
            })
        };
        self.gpu.run(gather).unwrap();
        assert_eq!(self.gpu.read(&self.readback), written);
    }

    pub(crate) fn frame(&self) {
        self.check(&self.write());
    }

    /// Holds `call` halfway through `bytes` on another thread, runs `meanwhile`, and lets it finish.
    /// `bytes` must outlive this, whatever `call` frees.
    pub(crate) fn hold<T: Send, U>(
        &self,
        bytes: *const [u8],
        call: impl FnOnce() -> T + Send,
        meanwhile: impl FnOnce() -> U,
    ) -> (T, U) {
        thread::scope(|scope| {
            // SAFETY: each test keeps the bytes, or has vkbuf keep the memory that they lie in.
            let trap = unsafe { Trap::halfway(bytes) };
            let loader = scope.spawn(call);
            trap.wait_for(&loader);
            let result = meanwhile();
            assert!(!loader.is_finished());
            drop(trap);
            (loader.join().unwrap(), result)
        })
    }

    /// As `hold`, with a frame meanwhile.
    pub(crate) fn frame_during<T: Send>(
        &self,
        bytes: *const [u8],
        call: impl FnOnce() -> T + Send,
    ) -> T {
        self.hold(bytes, call, || self.frame()).0
    }
}

/// Compares without printing megabytes.
#[track_caller]
pub(crate) fn assert_same(actual: &[u8], expected: &[u8]) {
    assert!(actual == expected, "the bytes differ");
}

/// As [`noise`], and quick to make in a build that is not optimised.
pub(crate) fn asset(len: usize) -> Vec<u8> {
    let mut bytes = noise(4099, len as u64).repeat(len.div_ceil(4099));
    bytes.truncate(len);
    bytes
}
