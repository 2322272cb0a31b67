//! Eight threads at once, and wakers and handlers that call back in. The device's watchdog turns a
//! deadlock into a failure. tests/run-valgrind runs these too.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, mpsc};

use fastrand::Rng;
use vkbuf::ErrorKind::{Aborted, DeviceLost, Operation, Validation};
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
    DeviceOptions::new().staging_budget(16 << 10)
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
        for _ in 0..rounds {
            self.steps.fetch_add(1, SeqCst);
            self.use_stripe(&mut rng, thread * STRIPE, &mut stripe)?;
            self.use_own_buffers(&mut rng)?;
            if let Err(error) = self.use_victim(&mut rng) {
                match error.kind() {
                    Validation | Operation | Aborted => {}
                    _ => return Err(error),
                }
            }
        }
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
                assert_bytes(&pollster::block_on(read)?, expected);
            }
            1 => {
                let mut bytes = [0; STRIPE as usize];
                queue.read_buffer_into(&self.striped, start, &mut bytes)?;
                assert_bytes(&bytes, expected);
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
        gpu.run(|encoder| encoder.copy_buffer_to_buffer(&source, 0, &target, 8, None))?;
        drop(source);
        let map = target.map_async(MapMode::Read, ..)?;
        if rng.bool() { map.wait() } else { pollster::block_on(map) }?;
        let view = target.get_mapped_range(..)?;
        target.destroy();
        assert_bytes(&view, &[&[0; 8], data].concat());
        Ok(())
    }

    fn use_victim(&self, rng: &mut Rng) -> Result<()> {
        let (gpu, slot) = (self.gpu, &self.victims[rng.usize(..4)]);
        let victim = slot.lock().unwrap().clone();
        let check = |bytes: &[u8]| assert!(bytes.iter().all(|&byte| byte <= 1), "{bytes:?}");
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
            assert!(matches!(error.kind(), DeviceLost | Aborted), "{error}");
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
        // It is refused for as long as some thread has a view.
        Crowd::new(&gpu).interrupt(after % 50, || until(|| gpu.destroy().is_ok()));
        assert_eq!(gpu.memory_report().allocated_bytes, 0);
    }
}

#[test]
fn the_device_may_be_lost_while_eight_threads_use_it() {
    // Only a simulated device can be lost at will.
    let profiles = Vec::from_iter(profiles().into_iter().flatten());
    let profiles = if profiles.is_empty() { vec![Profile::NO_BAR] } else { profiles };
    for (after, &profile) in (0..rounds() / 4).zip(profiles.iter().cycle()) {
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

/// Takes every lock that the device has, or would if it were not lost.
fn call_back(device: &Device) -> Result<()> {
    device.trim();
    assert!(device.stats().buffers_created >= device.memory_report().buffers);
    let buffer = device.create_buffer_init(None, RW, &[1u8; 4])?;
    device.queue().write_bytes(&buffer, 1, &[2])?;
    drop(device.queue().read_buffer(&buffer, ..)?);
    device.poll()
}

/// Starts a map that cannot complete before the gate opens, with `callback` as its waker.
fn held_map(gpu: &Gpu, callback: impl FnOnce() + Send + 'static) -> (Gate, Buffer, Pending<()>) {
    let (buffer, gate) = (gpu.buffer(16, READBACK), gpu.hold());
    gpu.run(|encoder| encoder.clear_buffer(&buffer, 0, None)).unwrap();
    let mut map = buffer.map_async(MapMode::Read, ..).unwrap();
    assert!(on_wake(&mut map, callback));
    (gate, buffer, map)
}

#[test]
fn a_waker_may_call_back_whichever_call_wakes_it() {
    type Trigger = fn(&Gpu, &Gate, Buffer, &Pending<()>);
    let triggers: [(&str, Trigger); 7] = [
        ("unmap", |_, _, buffer, _| buffer.unmap().unwrap()),
        ("destroy", |_, _, buffer, _| buffer.destroy()),
        ("drop", |_, _, buffer, _| drop(buffer)),
        ("wait", |_, gate, _buffer, map| {
            gate.open();
            map.wait().unwrap();
        }),
        ("poll", |gpu, gate, buffer, _| {
            gate.open();
            until(|| gpu.poll().is_ok() && buffer.map_state() == MapState::Mapped);
        }),
        ("flush", |gpu, gate, buffer, _| {
            gate.open();
            until(|| gpu.queue.flush().is_ok() && buffer.map_state() == MapState::Mapped);
        }),
        ("read", |gpu, gate, _buffer, _| {
            gate.open();
            gpu.queue.read_buffer_into(&gpu.buffer(4, RW), 0, &mut [0; 4]).unwrap();
        }),
    ];
    let gpu = Gpu::with(DeviceOptions::new().completion_thread(false));
    for (name, trigger) in triggers {
        let (device, (sender, called)) = (gpu.device.clone(), mpsc::channel());
        let (gate, buffer, map) = held_map(&gpu, move || sender.send(call_back(&device)).unwrap());
        trigger(&gpu, &gate, buffer, &map);
        assert!(matches!(called.try_recv(), Ok(Ok(()))), "{name}");
    }
}

#[test]
fn a_waker_may_call_back_and_destroy_during_teardown() {
    let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new());
    let (buffer, stall) = (gpu.buffer(16, READBACK), sim.stall());
    gpu.run(|encoder| encoder.clear_buffer(&buffer, 0, None)).unwrap();
    let mut map = buffer.map_async(MapMode::Read, ..).unwrap();
    let (device, (sender, called)) = (gpu.device.clone(), mpsc::channel());
    assert!(on_wake(&mut map, move || {
        drop(stall);
        sender.send((call_back(&device), device.destroy())).unwrap();
    }));
    gpu.destroy().unwrap();
    let (called, destroyed) = called.recv().unwrap();
    assert_fails(called, DeviceLost, "destroyed");
    destroyed.unwrap();
    assert_fails(map.wait(), Aborted, "cancelled");
}

#[test]
fn a_waker_on_the_completion_thread_may_end_the_device() {
    for by_drop in [false, true] {
        let (_watchdog, sim) = (Watchdog::start(), crate::sim::Sim::new(Profile::NO_BAR));
        let (device, stall) = (sim.open(DeviceOptions::new()).unwrap(), sim.stall());
        let buffer = device.create_buffer_init(None, RW, &[1u32]).unwrap();
        let mut flushed = device.queue().flush().unwrap();
        let ((give, take), (sender, ended)) = (mpsc::channel(), mpsc::channel());
        assert!(on_wake(&mut flushed, move || {
            let handles: (Device, Buffer, Submission) = take.recv().unwrap();
            match by_drop {
                true => drop(handles),
                false => handles.0.destroy().unwrap(),
            }
            sender.send(std::thread::current().name().map(String::from)).unwrap();
        }));
        give.send((device, buffer, flushed)).unwrap();
        drop(stall);
        assert_eq!(ended.recv().unwrap().as_deref(), Some("vkbuf completion"));
        assert_eq!(sim.live_objects(), 0);
    }
}

#[test]
fn a_waker_that_panics_does_not_keep_later_futures_asleep() {
    let gpu = Gpu::new();
    let (gate, _buffer, _map) = held_map(&gpu, || std::panic::resume_unwind(Box::new(())));
    let mut later = gpu.queue.flush().unwrap();
    let wakes = Wakes::of(&mut later);
    assert_eq!(wakes.count(), 0);
    gate.open();
    until(|| wakes.count() == 1);
}

#[test]
fn an_error_handler_may_call_back_on_eight_threads() {
    let (_watchdog, device) = (Watchdog::start(), webgpu_device());
    let (inner, (sender, handled)) = (device.clone(), mpsc::channel());
    device.on_uncaptured_error(move |_| {
        inner.push_error_scope(webgpu::ErrorFilter::Validation);
        inner.create_command_encoder(None).pop_debug_group();
        sender.send(inner.pop_error_scope().is_ok() && call_back(inner.inner()).is_ok()).unwrap();
    });
    let usage = BufferUsages::empty();
    let descriptor = BufferDescriptor { label: None, size: 4, usage, mapped_at_creation: false };
    on_threads(THREADS, |_| drop(device.create_buffer(&descriptor).unwrap()));
    assert_eq!(Vec::from_iter(handled.try_iter()), [true; THREADS as usize]);
    device.on_uncaptured_error(drop);
}
