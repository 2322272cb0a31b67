//! What an engine's frame costs, counted at Vulkan's function pointers, and what it waits for.

use std::time::Duration;

use ash::vk::{self, AccessFlags2 as Access, PipelineStageFlags2 as Stage};
use vkbuf::ErrorKind::{Operation, Unsupported, Validation, WouldBlock};
use vkbuf::*;

use crate::common::*;
use crate::engine::{Engine, HOST, WRITE};
use crate::sim::{Profile, Sim};
use crate::support::*;

fn discrete() -> (Gpu, Sim) {
    Gpu::simulated(Profile::NO_BAR, DeviceOptions::new())
}

fn share(buffer: &Buffer, access: Access) -> SharedBuffer {
    // SAFETY: the tests' engine only copies and fills.
    unsafe { buffer.share_with(ShareOptions::new(Stage::TRANSFER, access)) }.unwrap()
}

/// A frame that copies all of `source` to `target`, from `offset` on.
fn copy(
    gpu: &Gpu,
    engine: &Engine,
    source: RawBuffer,
    target: RawBuffer,
    offset: u64,
) -> Submission {
    let region = [source.offset, target.offset + offset, source.size];
    submit(gpu, engine, |commands| engine.copy(commands, source.handle, target.handle, &[region]))
}

fn recycle(arena: &mut Arena, frame: ArenaFrame, done: &Submission) {
    // SAFETY: the semaphore is vkbuf's, and the frame is part of that submit.
    arena.recycle_with(frame, done);
}

/// The calls since `before`, but for those that ask about progress or make the engine's commands.
fn calls_since(sim: &Sim, before: &[(&'static str, u64)], frames: u64) -> Vec<(&'static str, u64)> {
    let earlier = |name| before.iter().find(|(known, _)| *known == name).map_or(0, |(_, n)| *n);
    let mut calls =
        Vec::from_iter(sim.calls().into_iter().map(|(name, n)| (name, n - earlier(name))));
    calls.retain(|(name, count)| *count > 0 && !name.contains("Semaphore"));
    calls.into_iter().map(|(name, count)| (name, count.div_ceil(frames))).collect()
}

mod arena {
    use super::*;

    #[test]
    fn a_frame_is_one_submit_with_no_barrier_copy_or_allocation_of_vkbufs() {
        const FRAMES: u64 = 200;
        let (gpu, sim) = discrete();
        let (engine, target) = (Engine::beside(&gpu), gpu.buffer(64 * FRAMES, RW));
        let shared = share(&target, Access::TRANSFER_WRITE);
        let mut arena = gpu.create_arena(ArenaOptions::new().block_size(2048)).unwrap();
        gpu.finish();
        let (calls, stats) = (Vec::from_iter(sim.calls()), gpu.stats());
        let (mut in_flight, mut handles) = (Vec::new(), Vec::new());
        for index in 0..FRAMES {
            if let Some(earlier) = in_flight.len().checked_sub(2) {
                Submission::wait(&in_flight[earlier]).unwrap();
            }
            arena.push(sample(0, 500)).unwrap();
            let (data, frame) = (arena.push(sample(index, 64)).unwrap(), arena.end_frame());
            in_flight.push(copy(&gpu, &engine, data, shared.raw(), 64 * index));
            recycle(&mut arena, frame, &in_flight[index as usize]);
            handles.push(data.handle);
        }
        let engines = ["vkAllocateCommandBuffers", "vkBeginCommandBuffer", "vkCmdCopyBuffer"];
        let expected = engines.into_iter().chain(["vkEndCommandBuffer", "vkQueueSubmit"]);
        assert_eq!(
            calls_since(&sim, &calls, FRAMES),
            Vec::from_iter(expected.map(|name| (name, 1)))
        );
        let cost = gpu.stats() - stats;
        assert_eq!((cost.submits, cost.barriers, cost.stalls), (FRAMES, 0, 0));
        assert!(handles.iter().all(|&handle| handle == handles[0]));
        assert_bytes(
            &gpu.read(&target),
            &Vec::from_iter((0..FRAMES).flat_map(|n| sample(n, 64)).copied()),
        );
    }

    #[test]
    fn a_frame_that_is_recorded_before_the_last_is_submitted_keeps_its_own_bytes() {
        everywhere(|gpu| {
            let (engine, target) = (Engine::beside(gpu), gpu.buffer(300 * 20, RW).share().unwrap());
            let options = ArenaOptions::new().location(Location::DeviceMapped).budget(1024);
            let mut arena = gpu.create_arena(options).unwrap();
            let record = |arena: &mut Arena, index| {
                (arena.push(sample(index, 300)).unwrap(), arena.end_frame())
            };
            let mut recorded = record(&mut arena, 0);
            for index in 0..20 {
                let (data, frame) = std::mem::replace(&mut recorded, record(&mut arena, index + 1));
                let done = copy(gpu, &engine, data, target.raw(), 300 * index);
                recycle(&mut arena, frame, &done);
            }
            assert_bytes(
                &gpu.read(target.buffer()),
                &Vec::from_iter((0..20).flat_map(|n| sample(n, 300)).copied()),
            );
        });
    }

    #[test]
    fn texture_uploads_take_no_device_memory_and_after_the_first_no_allocation_or_zeroing() {
        let (gpu, sim) = discrete();
        let mut arena = gpu.create_arena(ArenaOptions::new().budget(24 * MIB)).unwrap();
        let mut upload = || {
            arena.alloc(16 * MIB, 4).unwrap().write(0, sample(1, MIB)).unwrap();
            let frame = arena.end_frame();
            // SAFETY: there is no batch.
            recycle(
                &mut arena,
                frame,
                &unsafe { gpu.queue.submit_raw(&[], vk::Fence::null()) }.unwrap(),
            );
        };
        upload();
        let cost = gpu.cost(|| (0..5).for_each(|_| upload()));
        assert_eq!((cost.allocations, cost.bytes_zeroed, cost.copy_commands), (0, 0, 0));
        assert_eq!((sim.heap_usage()[0], gpu.memory_report().held_bytes), (0, 20 * MIB));
    }

    #[test]
    fn every_offset_has_the_alignment_asked_for_and_pushes_suit_any_binding() {
        let (gpu, _sim) = Gpu::simulated(Profile::LOWEST_LIMITS, DeviceOptions::new());
        let mut arena = gpu.create_arena(ArenaOptions::new()).unwrap();
        for align in [12, 12, 1, 3, 256, 12, 4096, u64::MAX] {
            assert!(arena.alloc(300, align).unwrap().raw().offset.is_multiple_of(align));
            let pushed = arena.push(&[1u8]).unwrap();
            assert!(
                pushed.offset.is_multiple_of(256)
                    && pushed.device_address.unwrap().is_multiple_of(256)
            );
        }
    }

    #[test]
    fn bytes_that_are_not_written_are_zero() {
        everywhere(|gpu| {
            let (engine, target) = (Engine::beside(gpu), gpu.filled(RW, &[1; 16]).share().unwrap());
            let mut arena = gpu.create_arena(ArenaOptions::new().block_size(256)).unwrap();
            let mut slice = arena.alloc(16, 4).unwrap();
            slice.write(5, &[7u8; 2]).unwrap();
            let (data, _frame) = (slice.raw(), arena.end_frame());
            copy(gpu, &engine, data, target.raw(), 0);
            assert_eq!(gpu.read(target.buffer()), [0, 0, 0, 0, 0, 7, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
        });
    }

    #[test]
    fn bad_input_is_refused_and_the_frame_keeps_what_it_has() {
        let gpu = Gpu::new();
        let create = |options: ArenaOptions| gpu.create_arena(options.label("ui"));
        assert_fails(create(ArenaOptions::new().block_size(0)), Validation, "block_size is 0");
        assert_fails(create(ArenaOptions::new().budget(255)), Validation, "budget is 255");
        assert_fails(
            create(ArenaOptions::new().location(Location::Device)),
            Validation,
            "DeviceMapped",
        );

        let (engine, target) = (Engine::beside(&gpu), gpu.buffer(600, RW).share().unwrap());
        let mut arena = create(ArenaOptions::new().budget(1024)).unwrap();
        let data = arena.push(sample(1, 600)).unwrap();
        assert_fails(arena.alloc(4, 0), Validation, r#"align is 0: the least is 1 (in "ui")"#);
        assert_fails(arena.alloc(1025, 1), Operation, "can never fit");
        assert_fails(arena.alloc(u64::MAX, 12), Operation, "can never fit");
        assert_fails(arena.push(sample(2, 600)), WouldBlock, "budget of 1024");
        assert_fails(arena.alloc(8, 1).unwrap().write(5, &[0u32]), Validation, "bytes 5..9");
        assert_fails(
            arena.alloc(8, 1).unwrap().write(u64::MAX, &[0u8]),
            Validation,
            "past the end",
        );
        assert_eq!(arena.push::<u32>(&[]).unwrap().size, 0);
        let frame = arena.end_frame();
        assert_fails(arena.push(sample(2, 600)), WouldBlock, "recycle");

        recycle(&mut arena, frame, &copy(&gpu, &engine, data, target.raw(), 0));
        arena.push(sample(2, 1024)).unwrap();
        assert_bytes(&gpu.read(target.buffer()), sample(1, 600));
    }

    #[test]
    fn a_dropped_frame_comes_back_after_a_submit_of_its_own_and_a_recycled_one_at_once() {
        let gpu = Gpu::new();
        let [mut arena, mut other] =
            [(); 2].map(|()| gpu.create_arena(ArenaOptions::new().budget(256)).unwrap());
        arena.push(&[0u8; 256]).unwrap();
        drop(arena.end_frame());
        arena.push(&[0u8; 256]).unwrap();
        assert_eq!(gpu.stats().submits, 1);
        other.recycle(arena.end_frame());
        assert_eq!(gpu.cost(|| _ = arena.push(&[0u8; 256]).unwrap()).stalls, 0);
    }

    #[test]
    fn idle_blocks_make_way_for_a_larger_one_and_go_back_in_time() {
        let gpu = Gpu::new();
        let mut arena =
            gpu.create_arena(ArenaOptions::new().block_size(1024).budget(8192)).unwrap();
        let mut frame = |sizes: &[u64]| {
            sizes.iter().for_each(|&size| _ = arena.alloc(size, 1).unwrap());
            let frame = arena.end_frame();
            arena.recycle(frame);
            gpu.memory_report().held_bytes
        };
        assert_eq!(frame(&[1000; 5]), 5120);
        assert_eq!(frame(&[6144, 1000]), 7168);
        assert_eq!((0..300).map(|_| frame(&[100])).last(), Some(1024));
    }

    #[test]
    fn a_dropped_arena_is_freed_only_after_its_frames_values() {
        let (gpu, _sim) = discrete();
        let (gate, mut arena) = (Gate::new(&gpu), gpu.create_arena(ArenaOptions::new()).unwrap());
        arena.push(&[1u8]).unwrap();
        let frame = arena.end_frame();
        // SAFETY: the gate is opened below, and outlives a later flush.
        unsafe { arena.recycle_after(frame, gate.semaphore, 1) };
        drop(arena);
        gpu.finish();
        gpu.trim();
        assert_eq!(gpu.memory_report().pending_free_bytes, 4 * MIB);
        gate.open();
        gpu.finish();
        gpu.trim();
        assert_eq!(gpu.memory_report().allocated_bytes, 0);
    }

    #[test]
    fn destroy_fails_while_a_frame_is_open_and_outwaits_a_frame_that_is_still_out() {
        let (gpu, sim) = discrete();
        let (engine, target) = (Engine::beside(&gpu), gpu.buffer(4, RW).share().unwrap());
        let mut arena = gpu.create_arena(ArenaOptions::new().label("ui")).unwrap();
        arena.push(&[1u32]).unwrap();
        drop((engine, target));
        assert_fails(
            gpu.destroy(),
            Operation,
            r#"the open frame of an Arena is still in use; end it first (in "ui")"#,
        );
        let frame = arena.end_frame();
        gpu.destroy().unwrap();
        assert_fails(arena.push(&[1u32]), ErrorKind::DeviceLost, "destroyed");
        let calls = sim.calls();
        drop((frame, arena));
        assert_eq!((sim.calls(), sim.live_objects()), (calls, 0));
    }
}

mod submit_raw {
    use super::*;

    #[test]
    fn pending_writes_ride_in_the_engines_submit_behind_barriers_that_name_its_stages() {
        for (writes, commands) in [(4, "vkCmdUpdateBuffer"), (300, "vkCmdDispatch")] {
            let (gpu, sim) = discrete();
            let (engine, size) = (Engine::beside(&gpu), 32 * writes);
            let source = share(&gpu.buffer(size, RW), Access::TRANSFER_READ);
            let target = share(&gpu.buffer(size * 10, RW), Access::TRANSFER_WRITE);
            gpu.finish();
            let (submits, stats) = (sim.calls_to("vkQueueSubmit"), gpu.stats());
            let mut expected = Vec::new();
            for frame in 0..10 {
                for index in 0..writes {
                    let data = sample(frame * writes + index, 16);
                    gpu.queue.write_buffer(source.buffer(), 32 * index, data).unwrap();
                    expected.extend([data, &[0; 16]].concat());
                }
                copy(&gpu, &engine, source.raw(), target.raw(), size * frame);
            }
            assert_eq!(sim.calls_to("vkQueueSubmit") - submits, 10);
            assert_eq!(((gpu.stats() - stats).barriers, sim.calls_to(commands) > 0), (20, true));
            assert_bytes(&gpu.read(target.buffer()), &expected);
            assert!(!sim.barrier_stages().contains(vk::PipelineStageFlags::ALL_COMMANDS));

            drop(source.buffer().share().unwrap());
            gpu.finish();
            assert!(sim.barrier_stages().contains(vk::PipelineStageFlags::ALL_COMMANDS));
        }
    }

    #[test]
    fn the_second_form_needs_its_feature_and_a_refusal_loses_no_write() {
        let sim = Sim::new(Profile::NO_BAR);
        let raw = sim.raw().features(RawFeatures::TIMELINE_SEMAPHORE);
        // SAFETY: the simulated device has at least that feature.
        let gpu =
            Gpu::adopt(unsafe { Device::from_raw(raw, DeviceOptions::new()) }.unwrap(), Some(sim));
        let buffer = gpu.create_buffer_init(None, RW, &[1u8; 4]).unwrap();
        // SAFETY: there is no batch.
        let refused = unsafe { gpu.queue.submit_raw2(&[], vk::Fence::null()) };
        assert_fails(refused, Unsupported, "SYNCHRONIZATION_2");
        // SAFETY: as above.
        let locked =
            gpu.raw().lock.with(|| unsafe { gpu.queue.submit_raw(&[], vk::Fence::null()) });
        assert_fails(locked, Operation, "queue lock");
        assert_eq!(gpu.read(&buffer), [1; 4]);
    }

    #[test]
    fn stages_that_an_older_barrier_cannot_name_become_ones_that_it_can() {
        let (gpu, sim) = discrete();
        let buffer = gpu.filled(GENERAL, &[1; 4]);
        let newer = (26..31).chain([40]).map(|bit| Stage::from_raw(1 << bit));
        for stages in newer.chain([Stage::CLEAR, Stage::NONE, Stage::TOP_OF_PIPE, Stage::HOST]) {
            let written = BufferUse::new(&buffer, stages, Access::MEMORY_WRITE);
            let submitted = gpu.run(|encoder| {
                // SAFETY: it records nothing.
                unsafe { encoder.record_raw(&[written], |_| ()) }?;
                encoder.clear_buffer(&buffer, 0, None)
            });
            submitted.unwrap().wait().unwrap();
        }
        assert_eq!(sim.barrier_stages().as_raw() >> 26, 0);
        assert_eq!(gpu.read(&buffer), [0; 4]);
    }
}

mod sharing {
    use super::*;

    #[test]
    fn a_declared_use_is_validated_and_an_overwrite_spares_the_zeroing() {
        let gpu = Gpu::staged();
        let (engine, buffer) = (Engine::beside(&gpu), gpu.buffer(1000, RW));
        // SAFETY: the one that succeeds is followed by a fill of the whole buffer.
        let try_share = |options| unsafe { buffer.share_with(options) };
        let options = |access| ShareOptions::new(Stage::TRANSFER, access);
        assert_fails(try_share(options(Access::INDEX_READ)), Validation, "needs usage INDEX");
        assert_fails(try_share(options(Access::NONE)), Validation, "no access");
        assert_fails(
            try_share(options(Access::TRANSFER_READ).overwrites()),
            Validation,
            "only a write",
        );
        let cost = gpu.cost(|| {
            let shared = try_share(options(Access::TRANSFER_WRITE).overwrites()).unwrap();
            let raw = shared.raw();
            submit(&gpu, &engine, |commands| {
                engine.fill(commands, raw.handle, raw.offset, 1000, !0)
            });
        });
        assert_eq!(cost.bytes_zeroed, 24, "the padding");
        assert_eq!(gpu.read(&buffer), [255; 1000]);
    }

    #[test]
    fn a_map_after_release_after_waits_for_that_frame_alone_and_submits_nothing() {
        everywhere(|gpu| {
            let (engine, readback) = (Engine::beside(gpu), gpu.buffer(64, READBACK));
            let shared = share(&readback, Access::TRANSFER_WRITE);
            let raw = shared.raw();
            let done = submit(gpu, &engine, |commands| {
                engine.fill(commands, raw.handle, raw.offset, 64, !0);
                engine.barrier(commands, WRITE, HOST);
            });
            // SAFETY: the semaphore is vkbuf's, and the frame ends with a barrier to the host.
            unsafe { shared.release_after(done.semaphore(), done.value()) };
            let (_next_frame, submits) = (gpu.hold(), gpu.stats().submits);
            assert_eq!(gpu.read(&readback), [255; 64]);
            assert_eq!(gpu.stats().submits, submits);
        });
    }

    #[test]
    fn a_semaphore_that_is_not_signalled_holds_up_only_what_uses_the_buffer() {
        everywhere(|gpu| {
            let [held, other] = [1, 2].map(|byte| gpu.filled(READBACK, &[byte; 4096]));
            let (source, gate) = (gpu.filled(RW, &[3; 4096]), Gate::new(gpu));
            let shared = held.share().unwrap();
            gpu.finish();
            // SAFETY: the gate is opened below, and outlives a later flush.
            unsafe { shared.release_after(gate.semaphore, 1) };

            // Enough copies for a dispatch, which binds only a part of the slab that both buffers are in.
            let copies = |target: &Buffer| {
                gpu.run(|e| {
                    (0..300).try_for_each(|i| {
                        e.copy_buffer_to_buffer(&source, 0, target, i * 8, Some(4))
                    })
                })
            };
            copies(&other).unwrap().wait().unwrap();
            assert_eq!(gpu.read(&other)[..8], [3, 3, 3, 3, 2, 2, 2, 2]);

            let mut map = held.map_async(MapMode::Read, ..).unwrap();
            let wakes = Wakes::of(&mut map);
            assert!(map.wait_timeout(Duration::from_millis(5)).unwrap().is_none());
            held.unmap().unwrap();
            assert_eq!(wakes.count(), 1);
            let copied = copies(&held).unwrap();
            assert!(copied.wait_timeout(Duration::from_millis(5)).unwrap().is_none());
            gate.open();
            assert_eq!(gpu.read(&held)[..8], [3, 3, 3, 3, 1, 1, 1, 1]);
            gpu.finish();
        });
    }

    #[test]
    fn a_future_is_woken_when_the_engines_semaphore_is_signalled() {
        let gpu = Gpu::new();
        let (readback, gate) = (gpu.filled(READBACK, &[1; 4]), Gate::new(&gpu));
        let shared = readback.share().unwrap();
        gpu.finish();
        // SAFETY: the gate is opened below, and outlives a later flush.
        unsafe { shared.release_after(gate.semaphore, 1) };
        let mut map = readback.map_async(MapMode::Read, ..).unwrap();
        let wakes = Wakes::of(&mut map);
        gpu.finish();
        assert_eq!(wakes.count(), 0);
        gate.open();
        until(|| wakes.count() == 1);
        assert_eq!(*readback.get_mapped_range(..).unwrap(), [1; 4]);
        gpu.finish();
    }

    #[test]
    fn a_released_buffer_is_freed_at_its_value_and_the_semaphore_is_then_left_alone() {
        for deterministic in [false, true] {
            let (gpu, sim) =
                Gpu::simulated(Profile::NO_BAR, DeviceOptions::new().deterministic(deterministic));
            let (shared, gate) = (gpu.buffer(MIB, RW).share().unwrap(), Gate::new(&gpu));
            gpu.finish();
            // SAFETY: the gate is opened below, and outlives a later flush.
            unsafe { shared.release_after(gate.semaphore, 1) };
            gpu.poll().unwrap();
            assert_eq!(gpu.memory_report().pending_free_bytes, MIB);
            gate.open();
            let submits = sim.calls_to("vkQueueSubmit");
            gpu.finish();
            drop(gate);
            assert_eq!(sim.calls_to("vkQueueSubmit"), submits);
            for _ in 0..if deterministic { 20 } else { 0 } {
                gpu.run(|_| Ok(())).unwrap();
            }
            assert_eq!(gpu.memory_report().pending_free_bytes, 0);
        }
    }

    #[test]
    fn a_value_that_vkbuf_has_not_submitted_is_never_waited_for() {
        let gpu = Gpu::new();
        let (buffer, done) = (gpu.filled(RW, &[1; 4]), gpu.queue.flush().unwrap());
        // SAFETY: the engine has no work on the buffer.
        unsafe { buffer.share().unwrap().release_after(done.semaphore(), done.value() + 100) };
        assert_eq!(gpu.read(&buffer), [1; 4]);
    }

    #[test]
    fn one_buffer_for_other_queues_leaves_the_rest_their_slabs() {
        let gpu = Gpu::new();
        let descriptor =
            BufferDescriptor { label: None, size: 64, usage: RW, mapped_at_creation: false };
        // SAFETY: there is no extra usage.
        let create = |families: &[u32]| unsafe {
            gpu.create_buffer_with(&descriptor, BufferOptions::new().other_queue_families(families))
        };
        let [a, own, b] =
            [&[][..], &[gpu.raw().queue_family], &[]].map(|it| create(it).unwrap().raw().handle);
        assert!(a == b && own != a);
        assert_fails(create(&[0, 63]), Validation, "queue family is 63");
        assert_fails(create(&[u32::MAX]), Validation, "no such family");
    }
}
