//! Eight threads at once. The device's watchdog turns a deadlock into a failure.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use ash::vk;
use fastrand::Rng;
use vkbuf::ErrorKind::{Abort, DeviceLost, Operation, Validation};
use vkbuf::*;

use crate::common::*;
use crate::sim::{Fault, Profile};
use crate::support::*;

const THREADS: u64 = 8;
const STRIPE: u64 = 1024;

fn rounds() -> u64 {
    setting("VKBUF_TEST_ROUNDS", 100)
}

/// Threads wait for each other's staging.
fn tight() -> DeviceOptions {
    DeviceOptions::new().transfer_queue(true).staging_budget(16 << 10)
}

/// What the threads of one test work on.
struct Crowd<'a> {
    gpu: &'a Gpu,
    /// Each thread owns one stripe.
    striped: Buffer,
    /// Any thread does anything to these. Each holds nothing but 0s and 1s.
    victims: [Mutex<Buffer>; 4],
    steps: AtomicU64,
}

impl<'a> Crowd<'a> {
    fn new(gpu: &'a Gpu) -> Self {
        let victims = [RW, RW, READBACK, READBACK].map(|usage| gpu.buffer(256, usage).into());
        let striped = gpu.buffer(THREADS * STRIPE, RW);
        Self { gpu, striped, victims, steps: AtomicU64::new(0) }
    }

    /// One thread's part. It ends early only if the device is lost.
    fn work(&self, thread: u64, rounds: u64) -> Result<()> {
        let mut rng = Rng::with_seed(setting("VKBUF_TEST_SEED", 0) * THREADS + thread);
        let mut stripe = [0; STRIPE as usize];
        let mut uploader = self.gpu.create_uploader(UploaderOptions::new().budget(1024))?;
        for _ in 0..rounds {
            self.steps.fetch_add(1, SeqCst);
            self.batch_to_stripe(&mut rng, &mut uploader, thread * STRIPE, &mut stripe)?;
            self.use_stripe(&mut rng, thread * STRIPE, &mut stripe)?;
            self.use_own_buffers(&mut rng)?;
            if let Err(error) = self.use_victim(&mut rng) {
                match error.kind() {
                    Validation | Operation | Abort => {}
                    _ => return Err(error),
                }
            }
        }
        Ok(())
    }

    /// A wait on a lost device may succeed before any call has reported the loss to vkbuf.
    #[track_caller]
    fn check(&self, actual: &[u8], expected: &[u8]) {
        if !self.gpu.sim.as_ref().is_some_and(|sim| sim.is_lost()) {
            assert_bytes(actual, expected);
        }
    }

    fn batch_to_stripe(
        &self,
        rng: &mut Rng,
        uploader: &mut Uploader,
        start: u64,
        expected: &mut [u8],
    ) -> Result<()> {
        let at = rng.u64(..STRIPE) & !3;
        let data = sample(rng.u64(..), rng.u64(..=STRIPE - at) & !3);
        match rng.u8(..8) {
            0 => {
                uploader.write_buffer(&self.striped, start + at, data)?;
                uploader.flush()?;
            }
            1 => {
                let mut writer = self.gpu.queue.writer(&self.striped)?;
                writer.write(start + at, data)?;
                writer.finish()?;
            }
            _ => return Ok(()),
        }
        expected[at as usize..][..data.len()].copy_from_slice(data);
        Ok(())
    }

    fn use_stripe(&self, rng: &mut Rng, start: u64, expected: &mut [u8]) -> Result<()> {
        let (at, queue) = (rng.u64(..STRIPE), &self.gpu.queue);
        let data = sample(rng.u64(..), rng.u64(..=STRIPE - at));
        queue.write_bytes(&self.striped, start + at, data)?;
        expected[at as usize..][..data.len()].copy_from_slice(data);
        match rng.u8(..8) {
            0 => {
                let read = queue.read_buffer(&self.striped, start..start + STRIPE)?;
                self.check(&pollster::block_on(read)?, expected);
            }
            1 => {
                let mut bytes = [0; STRIPE as usize];
                queue.read_buffer_into(&self.striped, start, &mut bytes)?;
                self.check(&bytes, expected);
            }
            2 => self.gpu.trim(),
            3 => self.gpu.poll()?,
            _ => {}
        }
        Ok(())
    }

    /// Data takes a round trip through new buffers, which are dropped while they are busy.
    fn use_own_buffers(&self, rng: &mut Rng) -> Result<()> {
        let gpu = self.gpu;
        let data = sample(rng.u64(..), [16, 16, 16, 600, 5000, 20_000][rng.usize(..6)]);
        let source = gpu.try_buffer(data.len() as u64, RW, rng.bool())?;
        if source.map_state() == MapState::Mapped {
            source.get_mapped_range_mut(..)?.copy_from_slice(data);
            source.unmap()?;
        } else {
            gpu.queue.write_buffer(&source, 0, data)?;
        }
        if rng.bool() {
            return Ok(());
        }
        let target = gpu.try_buffer(source.size() + 8, READBACK, false)?;
        let (stage, access) = (vk::PipelineStageFlags2::TRANSFER, vk::AccessFlags2::TRANSFER_READ);
        gpu.run(|encoder| {
            // SAFETY: it records nothing.
            unsafe { encoder.record_raw(&[BufferUse::new(&source, stage, access)], |_| ()) }?;
            encoder.copy_buffer_to_buffer(&source, 0, &target, 8, None)
        })?;
        drop(source);
        let map = target.map_async(MapMode::Read, ..)?;
        if rng.bool() { map.wait() } else { pollster::block_on(map) }?;
        let view = target.get_mapped_range(..)?;
        target.destroy();
        self.check(&view, &[&[0; 8], data].concat());
        Ok(())
    }

    fn use_victim(&self, rng: &mut Rng) -> Result<()> {
        let (gpu, slot) = (self.gpu, &self.victims[rng.usize(..4)]);
        let victim = slot.lock().unwrap().clone();
        let check = |bytes: &[u8]| self.check(bytes, &Vec::from_iter(bytes.iter().map(|b| b & 1)));
        match rng.u8(..12) {
            0..2 => gpu.queue.write_bytes(&victim, rng.u64(..200), &[1; 56])?,
            2 => drop(gpu.run(|encoder| encoder.clear_buffer(&victim, 64, None))?),
            3 => drop(gpu.run(|encoder| encoder.write_buffer(&victim, 32, &[1u8; 64]))?),
            4 => check(&gpu.queue.read_buffer(&victim, ..)?.wait()?),
            5..7 => {
                pollster::block_on(victim.map_async(MapMode::Read, ..)?)?;
                check(&victim.get_mapped_range(..)?);
            }
            7..9 => victim.unmap()?,
            9 => drop((victim.share()?, gpu.queue.flush()?)),
            _ => {
                if rng.bool() {
                    victim.destroy();
                }
                let new = gpu.try_buffer(256, victim.usage(), false)?;
                *slot.lock().unwrap() = new;
            }
        }
        Ok(())
    }

    /// Runs `end` in the thick of the work, after which every thread must see the loss.
    fn interrupt(&self, after: u64, end: impl Fn() + Sync) {
        on_threads(THREADS + 1, |thread| {
            if thread == THREADS {
                until(|| self.steps.load(SeqCst) >= THREADS + after);
                return end();
            }
            let error = self.work(thread, u64::MAX).unwrap_err();
            assert!(matches!(error.kind(), DeviceLost | Abort), "{error}");
            assert!(self.gpu.lost().is_some(), "{error}");
        });
    }
}

#[test]
fn eight_threads_write_map_submit_drop_and_destroy_at_once() {
    for options in [tight(), DeviceOptions::new()] {
        everywhere_with(options, |gpu| {
            let crowd = Crowd::new(gpu);
            on_threads(THREADS, |thread| crowd.work(thread, rounds()).unwrap());
            drop(crowd);
            gpu.finish();
            gpu.trim();
            let report = gpu.memory_report();
            assert_eq!((report.buffers, report.allocated_bytes, report.held_bytes), (0, 0, 0));
            assert!(report.peak_staging_bytes <= gpu.limits().staging_budget);
        });
    }
}

#[test]
fn the_device_may_be_destroyed_while_eight_threads_use_it() {
    let profiles = profiles();
    for (after, &profile) in (0..rounds() / 2).zip(profiles.iter().cycle()) {
        let gpu = Gpu::on(profile, tight());
        // It is refused for as long as some thread has a view or is recording.
        Crowd::new(&gpu).interrupt(after % 50, || until(|| gpu.destroy().is_ok()));
        assert_eq!(gpu.memory_report().allocated_bytes, 0);
    }
}

#[test]
fn a_simulated_device_may_be_lost_while_eight_threads_use_it() {
    for (after, &profile) in (0..rounds() / 4).zip(Profile::ALL.iter().cycle()) {
        let (gpu, sim) = Gpu::simulated(profile, tight());
        Crowd::new(&gpu).interrupt(after % 50, || sim.inject(0, Fault::Loss));
        assert_eq!(gpu.lost(), Some(LostReason::Unknown));
    }
}

#[test]
fn a_write_ordered_after_another_threads_wins() {
    everywhere_with(tight(), |gpu| {
        let (buffer, last) = (gpu.buffer(8, RW), Mutex::new(0u64));
        on_threads(THREADS, |thread| {
            for round in 0..rounds() {
                let mut last = last.lock().unwrap();
                let seen = (round % THREADS == thread).then(|| gpu.queue.read_buffer(&buffer, ..));
                let before = *last;
                *last += 1;
                gpu.queue.write_buffer(&buffer, 0, &[*last]).unwrap();
                drop(last);
                // These race with the next thread's write.
                match seen {
                    Some(read) => assert_eq!(*read.unwrap().wait().unwrap(), before.to_ne_bytes()),
                    None if round % 3 == 0 => drop(gpu.queue.flush().unwrap()),
                    None => {}
                }
            }
        });
        assert_eq!(gpu.read(&buffer), (THREADS * rounds()).to_ne_bytes());
    });
}

#[test]
fn threads_share_the_helpers_of_large_copies() {
    for direct in [false, true] {
        let gpu = Gpu::with(DeviceOptions::new().copy_threads(4).direct_writes(direct));
        on_threads(THREADS, |thread| {
            for round in 0..rounds().div_ceil(25) {
                let data = sample(thread + 100 * round, 700_001);
                assert_bytes(&gpu.read(&gpu.create_buffer_init(None, RW, data).unwrap()), data);
            }
        });
    }
}
