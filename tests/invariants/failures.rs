//! One program that uses every feature, run once for each Vulkan call that can fail, with that call
//! failing. The simulated device finds any leak, and the watchdog any hang.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use ash::vk::{self, AccessFlags2 as Access};
use vkbuf::ErrorKind::{Abort, DeviceLost, OutOfMemory};
use vkbuf::*;

use crate::common::*;
use crate::sim::{Fault, Profile, Sim};
use crate::support::*;

const HOST: vk::Result = vk::Result::ERROR_OUT_OF_HOST_MEMORY;
const DEVICE: vk::Result = vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;
const BUDGET: u64 = 16 << 10;
/// Too large for a slab.
const LARGE: u64 = 160 << 10;

/// The device is lost, so the program ends early.
struct Lost;

struct Run {
    sim: Sim,
    fault: Fault,
    /// The calls that failed for lack of memory, and were made again.
    retries: Cell<u64>,
    /// One for each pending result.
    wakes: RefCell<Vec<Arc<Wakes>>>,
    submissions: RefCell<Vec<Submission>>,
}

impl Run {
    /// Makes a call. If it fails, the error must be the fault's; if memory ran out, a second attempt
    /// must succeed once there is some.
    #[track_caller]
    fn attempt<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T, Lost> {
        let error = match call() {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        assert!(self.sim.failed_call().is_some(), "with no fault: {error}");
        let (Fault::Once(result) | Fault::Lasting(result)) = self.fault else {
            assert!(matches!(error.kind(), DeviceLost | Abort), "{error}");
            return Err(Lost);
        };
        assert_eq!((error.kind(), error.vk_result()), (OutOfMemory, Some(result)), "{error}");
        self.sim.heal();
        self.retries.set(self.retries.get() + 1);
        Ok(call().unwrap_or_else(|again| panic!("{error}, and then {again}")))
    }

    fn await_result<T>(&self, request: impl FnMut() -> Result<Pending<T>>) -> Result<T, Lost> {
        let mut pending = self.attempt(request)?;
        let wakes = Wakes::of(&mut pending);
        let result = self.attempt(|| pending.wait());
        assert_eq!(wakes.count(), 1);
        result
    }

    /// Nobody waits for this submission, and yet it must complete.
    fn submit(&self, submit: impl FnMut() -> Result<Submission>) -> Result<(), Lost> {
        let mut submission = self.attempt(submit)?;
        self.wakes.borrow_mut().push(Wakes::of(&mut submission));
        self.submissions.borrow_mut().push(submission);
        Ok(())
    }

    fn program(&self, device: &Device) -> Result<(), Lost> {
        let queue = device.queue();
        let create = |size, usage, mapped_at_creation| {
            let descriptor = BufferDescriptor { label: Some("a"), size, usage, mapped_at_creation };
            self.attempt(|| device.create_buffer(&descriptor))
        };
        let encode = |record: &dyn Fn(&mut CommandEncoder) -> Result<()>| {
            self.submit(|| {
                let mut encoder = device.create_command_encoder(Some("commands"));
                record(&mut encoder)?;
                queue.submit([encoder.finish()?])
            })
        };
        let fill_mapping = |buffer: &Buffer, data| {
            self.attempt(|| buffer.get_mapped_range_mut(..))?.copy_from_slice(data);
            self.attempt(|| buffer.unmap())
        };

        // A few writes, then enough for the shader, then one in chunks.
        let early = self.attempt(|| device.create_buffer_init(None, RW, sample(1, 1000)))?;
        let large = create(LARGE, GENERAL, false)?;
        let mut expected = vec![0; LARGE as usize];
        let mut expect = |at: u64, data: &[u8]| {
            expected[at as usize..][..data.len()].copy_from_slice(data);
        };
        self.attempt(|| queue.write_bytes(&large, 1, sample(2, 6)))?;
        expect(1, sample(2, 6));
        self.submit(|| queue.flush())?;
        for at in (0..260).map(|index| 16 + 8 * index) {
            self.attempt(|| queue.try_write_buffer(&large, at, sample(at, 4)))?;
            expect(at, sample(at, 4));
        }
        self.attempt(|| queue.write_buffer(&large, 4096, sample(3, BUDGET + 4096)))?;
        expect(4096, sample(3, BUDGET + 4096));

        // Every kind of command, from both kinds of mapping for writing.
        let (born_mapped, upload) = (create(256, RW, true)?, create(256, UPLOAD, false)?);
        fill_mapping(&born_mapped, sample(4, 256))?;
        self.await_result(|| upload.map_async(MapMode::Write, ..))?;
        fill_mapping(&upload, sample(5, 256))?;
        let fresh = create(64, GENERAL, false)?;
        encode(&|encoder| {
            encoder.copy_buffer_to_buffer(&born_mapped, 0, &large, 2400, None)?;
            encoder.copy_bytes(&upload, 0, &large, 2001, None)?;
            encoder.write_buffer(&large, 3000, sample(6, 16))?;
            encoder.clear_buffer(&large, 3004, Some(4))?;
            let stage = vk::PipelineStageFlags2::TRANSFER;
            // SAFETY: it records nothing.
            unsafe {
                encoder.record_raw(&[BufferUse::new(&fresh, stage, Access::TRANSFER_READ)], |_| ())
            }?;
            encoder.fill_buffer(&large, 3100, Some(8), u32::MAX)
        })?;
        expect(2400, sample(4, 256));
        expect(2001, sample(5, 256));
        expect(3000, sample(6, 16));
        expect(3004, &[0; 4]);
        expect(3100, &[255; 8]);
        drop((born_mapped, upload));

        let guard = self.attempt(|| fresh.share())?;
        // SAFETY: it has no semaphore or fence.
        self.submit(|| unsafe { queue.submit_with([], &SubmitOptions::new()) })?;
        self.attempt(|| device.poll())?;
        device.trim();

        // A frame: an arena that grows, a view, both raw submits, and a share that ends at a value.
        let mut arena =
            self.attempt(|| device.create_arena(ArenaOptions::new().block_size(256)))?;
        self.attempt(|| arena.push(sample(7, 1000)))?;
        self.attempt(|| {
            let mut view = queue.write_buffer_with(&large, 3200, 8)?;
            view.copy_from_slice(sample(8, 8));
            view.finish()
        })?;
        expect(3200, sample(8, 8));
        let options = ShareOptions::new(vk::PipelineStageFlags2::TRANSFER, Access::TRANSFER_READ);
        // SAFETY: the engine submits no commands, and the semaphore is vkbuf's.
        unsafe {
            let (shared, frame) = (self.attempt(|| large.share_with(options))?, arena.end_frame());
            self.submit(|| queue.submit_raw2(&[Default::default()], vk::Fence::null()))?;
            let done =
                self.attempt(|| queue.submit_raw(&[Default::default()], vk::Fence::null()))?;
            shared.release_after(done.semaphore(), done.value());
            arena.recycle_after(frame, done.semaphore(), done.value());
        }
        drop(arena);

        // Memory ahead of need, at a location, and the engine's own.
        self.attempt(|| device.reserve(Location::DeviceOrHost, LARGE))?;
        let descriptor =
            BufferDescriptor { label: None, size: 8, usage: RW, mapped_at_creation: false };
        let located = self.attempt(|| device.create_buffer_in(Location::Host, &descriptor))?;
        let engines = self.sim.without_faults(|| {
            EngineBuffer::new(device, vk::BufferUsageFlags::TRANSFER_SRC, sample(9, 8))
        });
        let imported = engines.import(device, BufferUsages::COPY_SRC);
        let imported = self.attempt(|| imported.clone())?;
        encode(&|encoder| {
            encoder.copy_buffer_to_buffer(&imported, 0, &located, 0, None)?;
            encoder.copy_buffer_to_buffer(&located, 0, &large, 3300, None)
        })?;
        expect(3300, sample(9, 8));

        // A writer, and an uploader that runs out of budget, and is dropped with a write unsent.
        self.attempt(|| {
            let mut writer = queue.writer(&large)?;
            writer.write(3400, sample(10, 8))?;
            writer.finish()
        })?;
        expect(3400, sample(10, 8));
        let mut uploader =
            self.attempt(|| device.create_uploader(UploaderOptions::new().budget(1024)))?;
        self.attempt(|| uploader.write_buffer(&large, 40_000, sample(11, 1400)))?;
        expect(40_000, sample(11, 1400));
        self.attempt(|| {
            let mut view = uploader.write_buffer_with(&large, 3500, 8)?;
            view.copy_from_slice(sample(12, 8));
            view.finish()
        })?;
        expect(3500, sample(12, 8));
        // SAFETY: it records nothing.
        self.attempt(|| unsafe { uploader.record_raw(sample(13, 12), 12, |_, _| ()) })?;
        self.submit(|| uploader.flush())?;
        self.attempt(|| uploader.write_buffer(&located, 0, &[1u32]))?;

        // A pool that grows, scattered records, a move, and a frame of steps.
        let pool = self.attempt(|| device.create_pool(PoolOptions::new(RW).block_size(1024)))?;
        let mut meshes = Vec::new();
        for size in [400, 400, 400] {
            meshes.push(self.attempt(|| pool.create_buffer(Some("mesh"), size, 36))?);
        }
        meshes.remove(0);
        self.attempt(|| queue.write_scattered(&meshes[1], &[2, 0], &[1u32, 2]))?;
        assert_eq!(self.attempt(|| queue.defragment(&mut meshes, u64::MAX))?.len(), 1);
        queue.drop_later(String::from("an image"));
        let (framed, mut bytes) = (Cell::new(None), [0u32; 3]);
        self.submit(|| {
            let [mut before, mut after] = [(); 2].map(|()| device.create_command_encoder(None));
            before.write_scattered(&meshes[1], &[1], &[3u32])?;
            framed.set(Some(after.read_buffer(&meshes[1], ..12)?));
            let batches = [Default::default()];
            let steps = [
                Step::Commands(before.finish()?),
                Step::Raw(&batches),
                Step::Commands(after.finish()?),
            ];
            // SAFETY: the batch is empty, and the semaphore is vkbuf's.
            unsafe {
                let done = queue.submit_frame(steps, vk::Fence::null())?;
                guard.used_until(done.semaphore(), done.value());
                Ok(done)
            }
        })?;
        let framed = framed.take().unwrap();
        self.attempt(|| framed.wait_into(bytemuck::cast_slice_mut(&mut bytes)))?;
        assert_eq!(bytes, [2, 3, 1]);

        // Every way to read.
        let listed = self.await_result(|| {
            let mut encoder = device.create_command_encoder(None);
            let read = encoder.read_buffer(&large, 3200..3208)?;
            queue.submit([encoder.finish()?]).map(|_| read)
        });
        assert_bytes(&listed?, sample(8, 8));
        let readback = create(LARGE, READBACK, false)?;
        encode(&|encoder| encoder.copy_buffer_to_buffer(&large, 0, &readback, 0, None))?;
        large.destroy();
        self.await_result(|| readback.map_async(MapMode::Read, ..))?;
        assert_bytes(&self.attempt(|| readback.get_mapped_range(..))?, &expected);
        assert_bytes(&self.await_result(|| queue.read_buffer(guard.buffer(), ..))?, &[0; 64]);
        let mut bytes = [0; 1000];
        self.attempt(|| queue.read_buffer_into(&early, 0, &mut bytes))?;
        assert_bytes(&bytes, sample(1, 1000));

        // Teardown finds work in flight, a write pending, and the engine perhaps busy.
        encode(&|encoder| encoder.clear_buffer(&early, 0, None))?;
        self.attempt(|| queue.write_buffer(&early, 0, &[1u32]))
    }

    fn to_the_end(&self, by_drop: bool) {
        let options = DeviceOptions::new().staging_budget(BUDGET).completion_thread(false);
        let device = self.attempt(|| self.sim.open(options.clone()));
        let Ok(device) = device else { panic!("opening a device cannot lose it") };
        if self.program(&device).is_err() {
            assert_eq!(device.lost(), Some(LostReason::Unknown));
            assert_fails(device.queue().flush(), DeviceLost, "is lost");
            assert_fails(device.create_buffer_init(None, RW, &[1u8]), DeviceLost, "is lost");
            assert!(self.wakes.borrow().iter().all(|wakes| wakes.count() == 1));
        }
        if by_drop {
            drop((self.submissions.take(), device));
        } else {
            assert!(self.attempt(|| device.destroy()).is_ok());
            assert!(self.submissions.borrow().iter().all(Submission::is_ready));
            assert!(self.wakes.borrow().iter().all(|wakes| wakes.count() == 1));
        }
        assert_eq!(self.sim.live_objects(), 0);
    }
}

/// By default on the one profile that makes every kind of call, with or without a transfer queue.
fn fail_each_call(fault: Fault, by_drop: bool) {
    // On a GPU a wait spins at first, and then no two runs would make the same calls.
    let device_type = vk::PhysicalDeviceType::CPU;
    let usual = Profile { transfer_queue: !by_drop, ..Profile::LOWEST_LIMITS };
    let profile = Profile { device_type, ..Profile::from_env().unwrap_or(usual) };
    let run = |skip| {
        let (_watchdog, sim) = (Watchdog::start(), Sim::new(profile));
        sim.inject(skip, fault);
        let (wakes, submissions) = Default::default();
        let run = Run { sim, fault, retries: Cell::new(0), wakes, submissions };
        run.to_the_end(by_drop);
        run
    };
    let (mut failed, mut retries) = (Vec::new(), 0);
    let calls = run(u64::MAX).sim.fallible_calls();
    for skip in 0..calls {
        println!("call {skip} of {calls} fails");
        let run = run(skip);
        retries += run.retries.get();
        failed.push(run.sim.failed_call().expect("every run makes the same calls"));
    }
    assert_eq!(retries > 0, fault != Fault::Loss);
    if profile.name == Profile::LOWEST_LIMITS.name {
        let rarest = ["vkAllocateDescriptorSets", "vkInvalidateMappedMemoryRanges", "vkMapMemory"];
        assert!(rarest.iter().all(|name| failed.contains(name)), "{failed:?}");
    }
}

#[test]
fn any_one_call_may_run_out_of_host_memory() {
    fail_each_call(Fault::Once(HOST), false);
}

#[test]
fn any_one_call_may_run_out_of_device_memory() {
    fail_each_call(Fault::Once(DEVICE), true);
}

#[test]
fn memory_may_run_out_at_any_call_and_stay_out() {
    fail_each_call(Fault::Lasting(DEVICE), false);
}

#[test]
fn the_device_may_be_lost_at_any_call() {
    fail_each_call(Fault::Loss, false);
}

#[test]
fn a_full_heap_is_an_error_only_after_pending_frees_and_loses_no_data() {
    const SIZE: u64 = 12 << 20;
    let profile = Profile { heaps: &[40 << 20, 40 << 20], ..Profile::NO_BAR };
    let (gpu, _) = Gpu::simulated(profile, DeviceOptions::new());
    let create = |seed| {
        gpu.try_buffer(SIZE, RW, false).inspect(|buffer| {
            gpu.queue.write_buffer(buffer, 0, sample(seed, 64)).unwrap();
        })
    };
    let [first, second, third] = [1, 2, 3].map(|seed| create(seed).unwrap());
    assert_fails(create(4), OutOfMemory, "vkAllocateMemory");
    drop(second);
    let fourth = create(4).unwrap();
    for (buffer, seed) in [(first, 1), (third, 3), (fourth, 4)] {
        assert_bytes(
            &gpu.queue.read_buffer(&buffer, ..64).unwrap().wait().unwrap(),
            sample(seed, 64),
        );
    }
}

#[test]
fn a_write_makes_do_with_less_staging_than_its_budget() {
    let profile = Profile { heaps: &[1 << 30, 9 << 20], ..Profile::NO_BAR };
    let (gpu, _) = Gpu::simulated(profile, DeviceOptions::new());
    let data = sample(1, 1_000_000).repeat(30);
    let buffer = gpu.create_buffer_init(None, RW, &data).unwrap();
    let mut bytes = vec![0; data.len()];
    gpu.queue.read_buffer_into(&buffer, 0, &mut bytes).unwrap();
    assert_bytes(&bytes, &data);
}
