//! Faults that have been reported against other implementations of WebGPU, on every profile.

use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use ash::vk::{self, AccessFlags2 as Access, MemoryPropertyFlags as Flags};
use vkbuf::ErrorKind::{Abort, Operation, OutOfMemory, Validation};
use vkbuf::*;

use crate::common::*;
use crate::engine::Engine;
use crate::sim::{Fault, Profile};
use crate::support::*;

fn copy(gpu: &Gpu, source: &Buffer, target: &Buffer) -> Submission {
    gpu.run(|encoder| encoder.copy_buffer_to_buffer(source, 0, target, 0, None)).unwrap()
}

/// Records the caller's own commands, which write the start of `target` and read only `source`.
fn record_own(
    gpu: &Gpu,
    (source, target): (Option<&Buffer>, &Buffer),
    record: impl FnOnce(vk::CommandBuffer),
) {
    let declare =
        |buffer, access| BufferUse::new(buffer, vk::PipelineStageFlags2::TRANSFER, access);
    let mut uses = vec![declare(target, Access::TRANSFER_WRITE)];
    uses.extend(source.map(|source| declare(source, Access::TRANSFER_READ)));
    // SAFETY: the callers stay within these buffers and their padding.
    gpu.run(|encoder| unsafe { encoder.record_raw(&uses, |raw| record(raw.command_buffer())) })
        .unwrap();
}

mod order {
    use super::*;

    #[test]
    fn what_is_written_at_creation_can_be_mapped_with_no_submit() {
        everywhere(|gpu| {
            let buffer = gpu.try_buffer(1000, READBACK, true).unwrap();
            buffer.get_mapped_range_mut(..).unwrap().copy_from_slice(sample(1, 1000));
            buffer.unmap().unwrap();
            assert_bytes(&gpu.read(&buffer), sample(1, 1000));
        });
    }

    #[test]
    fn of_two_copies_to_the_same_bytes_the_later_wins() {
        everywhere(|gpu| {
            let [first, second, target] = [1, 2, 3].map(|seed| gpu.filled(RW, sample(seed, 256)));
            let cost = gpu.cost(|| {
                let submitted = gpu.run(|encoder| {
                    encoder.copy_buffer_to_buffer(&first, 0, &target, 0, None)?;
                    encoder.copy_buffer_to_buffer(&second, 0, &target, 0, None)
                });
                submitted.unwrap();
            });
            // A second one, to the host, follows where the target could be written directly.
            let direct =
                gpu.cost(|| gpu.queue.write_buffer(&first, 0, &[0u32]).unwrap()).bytes_direct;
            assert_eq!(cost.barriers, 1 + u64::from(direct > 0));
            assert_bytes(&gpu.read(&target), sample(2, 256));
        });
    }

    #[test]
    fn a_map_shows_what_the_gpu_wrote() {
        everywhere(|gpu| {
            let (source, target) = (gpu.filled(RW, sample(1, 512)), gpu.buffer(512, READBACK));
            assert_bytes(&gpu.read(&target), &[0; 512]);
            assert_eq!(gpu.cost(|| drop(copy(gpu, &source, &target))).barriers, 1);
            assert_bytes(&gpu.read(&target), sample(1, 512));
        });
    }

    #[test]
    fn a_running_submit_does_not_see_a_later_write() {
        everywhere(|gpu| {
            let (source, target) = (gpu.filled(RW, sample(1, 512)), gpu.buffer(512, RW));
            let gate = gpu.hold();
            copy(gpu, &source, &target);
            gpu.queue.write_buffer(&source, 0, sample(2, 512)).unwrap();
            drop(gate);
            assert_bytes(&gpu.read(&target), sample(1, 512));
            assert_bytes(&gpu.read(&source), sample(2, 512));
        });
    }

    #[test]
    fn vkbuf_does_not_submit_while_the_engine_has_the_queue() {
        everywhere(|gpu| {
            let (engine, buffer) = (Engine::beside(gpu), gpu.filled(RW, &[1; 4]));
            // The read of a shared buffer is sure to need the queue.
            let _guard = buffer.share().unwrap();
            thread::scope(|scope| {
                gpu.raw().lock.with(|| {
                    let reader = scope.spawn(|| assert_eq!(gpu.read(&buffer), [1; 4]));
                    for _ in 0..20 {
                        engine.submit(|_| ());
                        thread::sleep(Duration::from_millis(1));
                    }
                    assert!(!reader.is_finished());
                });
            });
        });
    }
}

mod zeroing {
    use super::*;

    /// tests/embedding does the same with a shader.
    #[test]
    fn what_raw_commands_write_to_a_fresh_buffer_is_not_zeroed_later() {
        everywhere(|gpu| {
            let (fresh, target) = (gpu.buffer(8, GENERAL), gpu.buffer(8, READBACK));
            let (engine, raw) = (Engine::beside(gpu), fresh.raw());
            record_own(gpu, (None, &fresh), |list| {
                engine.fill(list, raw.handle, raw.offset, 4, !0)
            });
            copy(gpu, &fresh, &target);
            assert_eq!(gpu.read(&target), [255, 255, 255, 255, 0, 0, 0, 0]);
        });
    }

    #[test]
    fn a_buffer_of_31_bytes_reads_as_zeros() {
        everywhere(|gpu| {
            drop(gpu.filled(RW, sample(1, 256)));
            assert_eq!(gpu.read(&gpu.buffer(31, RW)), [0; 31]);
        });
    }

    #[test]
    fn the_padding_that_a_shader_can_reach_is_zero() {
        everywhere(|gpu| {
            // Zeroing a fresh target would bring a barrier of its own.
            let (engine, target) = (Engine::beside(gpu), gpu.filled(RW, &[1; 256]));
            for shared in [false, true] {
                drop(gpu.filled(GENERAL, sample(1, 256)));
                let buffer = gpu.filled(GENERAL, sample(2, 31));
                let _guard = shared.then(|| buffer.share().unwrap());
                gpu.queue.flush().unwrap();
                let (from, to) = (buffer.raw(), target.raw());
                record_own(gpu, (Some(&buffer).filter(|_| !shared), &target), |list| {
                    engine.copy(list, from.handle, to.handle, &[[from.offset, to.offset, 256]]);
                });
                assert_bytes(&gpu.read(&target), &[sample(2, 31), &[0; 225]].concat());
            }
        });
    }
}

mod ranges {
    use super::*;

    #[test]
    fn a_clear_of_the_rest_from_beyond_the_end_is_refused() {
        let gpu = Gpu::new();
        let buffer = gpu.buffer(16, RW);
        assert_fails(gpu.run(|e| e.clear_buffer(&buffer, 20, None)), Validation, "bytes 20..20");
    }

    #[test]
    fn offsets_and_sizes_near_the_largest_integer_are_out_of_range() {
        const HUGE: u64 = u64::MAX - 7;
        let gpu = Gpu::new();
        let [a, b, mappable] = [RW, RW, READBACK].map(|usage| gpu.buffer(16, usage));
        for (offset, size) in [(HUGE, 8), (HUGE, 16), (8, HUGE), (16, HUGE), (HUGE, HUGE)] {
            let words = format!("..{} run past the end", u128::from(offset) + u128::from(size));
            let refused = |result: Result<Submission>| assert_fails(result, Validation, &words);
            refused(gpu.run(|e| e.clear_buffer(&a, offset, Some(size))));
            refused(gpu.run(|e| e.copy_buffer_to_buffer(&a, offset, &b, 0, Some(size))));
            refused(gpu.run(|e| e.copy_bytes(&a, offset, &b, 0, Some(size))));
        }
        let words = "18446744073709551616 run past the end";
        assert_fails(gpu.run(|e| e.copy_bytes(&a, 0, &b, HUGE, Some(8))), Validation, words);
        assert_fails(gpu.run(|e| e.write_buffer(&a, HUGE, &[0u64])), Validation, words);
        assert_fails(gpu.queue.write_buffer(&a, HUGE, &[0u64]), Validation, words);
        assert_fails(gpu.queue.read_buffer_into(&a, HUGE, &mut [0; 8]), Validation, words);
        assert_fails(gpu.queue.read_buffer(&a, ..=u64::MAX), Validation, words);
        assert_fails(mappable.map_async(MapMode::Read, HUGE..=u64::MAX), Validation, words);
        mappable.map_async(MapMode::Read, ..).unwrap().wait().unwrap();
        assert_fails(mappable.get_mapped_range(HUGE..=u64::MAX), Operation, "not within");
    }

    #[test]
    fn a_copy_of_no_bytes_succeeds_with_no_vulkan_command() {
        let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new());
        let [source, target] = [16, 16].map(|size| gpu.buffer(size, RW));
        let submitted = gpu.run(|e| e.copy_buffer_to_buffer(&source, 16, &target, 4, Some(0)));
        submitted.unwrap().wait().unwrap();
        assert_eq!(sim.calls().into_keys().find(|name| name.starts_with("vkCmd")), None);
    }

    #[test]
    fn an_empty_buffer_maps_and_an_empty_range_has_a_view() {
        everywhere(|gpu| {
            for size in [0, 16] {
                let buffer = gpu.try_buffer(size, READBACK, true).unwrap();
                assert!(buffer.get_mapped_range_mut(size..).unwrap().is_empty());
                buffer.unmap().unwrap();
                buffer.map_async(MapMode::Read, size..).unwrap().wait().unwrap();
                assert_eq!(buffer.map_state(), MapState::Mapped);
                assert!(buffer.get_mapped_range(..).unwrap().is_empty());
            }
        });
    }

    #[test]
    fn a_size_past_two_gibibytes_works_or_is_past_the_stated_limit() {
        let gpu = Gpu::plain(DeviceOptions::new().direct_writes(false));
        let (wanted, limit) = ((1 << 31) + 8192, gpu.limits().max_buffer_size);
        if wanted > limit {
            assert_fails(gpu.try_buffer(wanted, RW, false), Validation, &limit.to_string());
        }
        let end = wanted.min(limit);
        let buffer = gpu.buffer(end, RW);
        gpu.queue.write_buffer(&buffer, end - 16, &[1u8; 16]).unwrap();
        gpu.run(|encoder| encoder.fill_buffer(&buffer, end - 4, None, !0)).unwrap();
        let tail = gpu.queue.read_buffer(&buffer, end - 24..).unwrap().wait().unwrap();
        assert_bytes(&tail, &[&[0; 8][..], &[1; 12], &[255; 4]].concat());
    }
}

mod mapping {
    use super::*;

    #[test]
    fn unmap_aborts_a_pending_map_once_and_the_buffer_stays_usable() {
        everywhere(|gpu| {
            let (source, buffer) = (gpu.filled(RW, sample(1, 64)), gpu.buffer(64, READBACK));
            let gate = gpu.hold();
            copy(gpu, &source, &buffer);
            let mut map = buffer.map_async(MapMode::Read, ..).unwrap();
            let wakes = Wakes::of(&mut map);
            buffer.unmap().unwrap();
            assert_eq!(wakes.count(), 1);
            drop(gate);
            assert_bytes(&gpu.read(&buffer), sample(1, 64));
            assert_fails(map.wait(), Abort, "cancelled");
            assert_eq!(wakes.count(), 1);
        });
    }

    #[test]
    fn a_map_of_an_invalid_buffer_completes() {
        let device = webgpu_device();
        device.push_error_scope(webgpu::ErrorFilter::Validation);
        let usage = BufferUsages::all();
        let descriptor =
            BufferDescriptor { label: None, size: 4, usage, mapped_at_creation: false };
        let invalid = device.create_buffer(&descriptor).unwrap();
        let map = invalid.map_async(webgpu::MAP_MODE_READ, 0, None).unwrap();
        assert_eq!(map.wait().unwrap_err().kind(), webgpu::ExceptionKind::Operation);
        assert!(device.pop_error_scope().unwrap().is_some());
    }

    #[test]
    fn a_view_stays_readable_while_another_thread_destroys_the_device() {
        everywhere(|gpu| {
            let buffer = gpu.filled(READBACK, sample(1, 4096));
            buffer.map_async(MapMode::Read, ..).unwrap().wait().unwrap();
            let view = buffer.get_mapped_range(..).unwrap();
            let destroyed = thread::scope(|scope| scope.spawn(|| gpu.destroy()).join().unwrap());
            assert_fails(destroyed, Operation, r#"a view of "test" is still in use"#);
            gpu.poll().unwrap();
            assert_bytes(&view, sample(1, 4096));
        });
    }
}

mod threads {
    use super::*;

    #[test]
    fn a_completion_handler_can_take_the_view_and_submit() {
        everywhere(|gpu| {
            let (source, buffer) = (gpu.filled(RW, sample(1, 64)), gpu.buffer(64, READBACK));
            let gate = gpu.hold();
            copy(gpu, &source, &buffer);
            let mut map = buffer.map_async(MapMode::Read, ..).unwrap();
            let (queue, (sender, seen)) = (gpu.queue.clone(), mpsc::channel());
            assert!(on_wake(&mut map, move || {
                let mapped = buffer.get_mapped_range(..).unwrap().to_vec();
                let read = queue.read_buffer(&source, ..).unwrap().wait().unwrap();
                sender.send([mapped, read.to_vec()]).unwrap();
            }));
            gate.open();
            assert_eq!(seen.recv().unwrap(), [sample(1, 64); 2]);
        });
    }

    #[test]
    fn a_thread_submits_and_destroys_while_another_waits() {
        everywhere(|gpu| {
            let gate = gpu.hold();
            let held = gpu.queue.flush().unwrap();
            thread::scope(|scope| {
                let waiter = scope.spawn(|| held.wait().unwrap());
                until(|| gpu.sim.as_ref().is_none_or(|sim| sim.waiters() > 0));
                let [source, target] = [1, 2].map(|_| gpu.buffer(MIB, RW));
                gpu.queue.write_buffer(&source, 0, sample(1, 64)).unwrap();
                copy(gpu, &source, &target);
                source.destroy();
                assert!(!waiter.is_finished());
                gate.open();
                assert_bytes(&gpu.read(&target)[..64], sample(1, 64));
            });
        });
    }

    #[test]
    fn two_threads_poll_at_once_and_each_future_is_woken_once() {
        everywhere_with(DeviceOptions::new().completion_thread(false), |gpu| {
            let (buffer, gate, start) = (gpu.buffer(4, RW), gpu.hold(), Barrier::new(2));
            let mut reads = [(); 20].map(|()| gpu.queue.read_buffer(&buffer, ..).unwrap());
            let wakes = reads.each_mut().map(Wakes::of);
            gate.open();
            on_threads(2, |_| {
                start.wait();
                until(|| gpu.poll().is_ok() && wakes.iter().all(|wakes| wakes.count() > 0));
            });
            assert_eq!(wakes.map(|wakes| wakes.count()), [1; 20]);
        });
    }
}

mod teardown {
    use super::*;

    #[test]
    fn a_write_that_is_never_submitted_does_not_trouble_teardown() {
        for by_drop in [false, true] {
            let sim = crate::sim::Sim::new(Profile::NO_BAR);
            let device = sim.open(DeviceOptions::new()).unwrap();
            let buffer = device.create_buffer_init(None, RW, &[0u8; 64]).unwrap();
            device.queue().write_buffer(&buffer, 0, sample(1, 64)).unwrap();
            match by_drop {
                true => drop((device, buffer)),
                false => device.destroy().unwrap(),
            }
            assert_eq!(sim.live_objects(), 0);
        }
    }

    #[test]
    fn a_write_that_fails_after_taking_staging_leaks_none() {
        let options = DeviceOptions::new().staging_budget(65_536);
        let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, options);
        let buffer = gpu.buffer(MIB, RW);
        sim.inject(12, Fault::Lasting(vk::Result::ERROR_OUT_OF_HOST_MEMORY));
        assert_fails(gpu.queue.write_buffer(&buffer, 0, sample(1, MIB)), OutOfMemory, "HOST");
        assert!(gpu.memory_report().staging_bytes > 0);
        sim.heal();
        drop(buffer);
        gpu.finish();
        gpu.trim();
        assert_eq!(sim.heap_usage(), [0, 0]);
    }
}

/// Writing for ever with no submit is in `bounds`.
mod memory {
    use super::*;

    #[test]
    fn one_write_of_544_megabytes_goes_in_chunks() {
        let gpu = Gpu::unchecked(DeviceOptions::new().direct_writes(false));
        let mut data = sample(1, 1_000_000).repeat(544);
        let buffer = gpu.buffer(data.len() as u64, RW);
        gpu.queue.write_buffer(&buffer, 0, &data).unwrap();
        data.rotate_left(1);
        gpu.queue.read_buffer_into(&buffer, 0, &mut data).unwrap();
        data.chunks(1_000_000).for_each(|chunk| assert_bytes(chunk, sample(1, 1_000_000)));
        assert!(gpu.memory_report().peak_staging_bytes <= gpu.limits().staging_budget);
    }

    #[test]
    fn every_host_write_to_non_coherent_memory_is_flushed_and_zeros_too() {
        let (gpu, _) = Gpu::simulated(Profile::NON_COHERENT, DeviceOptions::new());
        let expected = [&[0; 512], sample(1, 8), &[0; 504]].concat();
        for at_creation in [true, false] {
            let buffer = gpu.try_buffer(1024, UPLOAD, at_creation).unwrap();
            if !at_creation {
                buffer.map_async(MapMode::Write, ..).unwrap().wait().unwrap();
            }
            buffer.get_mapped_range_mut(512..520).unwrap().copy_from_slice(sample(1, 8));
            buffer.unmap().unwrap();
            assert_bytes(&gpu.read(&buffer), &expected);
        }
        let (buffer, data) = (gpu.buffer(16_384, READBACK), sample(2, 16_384));
        gpu.queue.write_buffer(&buffer, 0, &data[..8192]).unwrap();
        gpu.run(|encoder| encoder.write_buffer(&buffer, 8192, &data[8192..])).unwrap();
        assert_bytes(&gpu.read(&buffer), data);
    }

    #[test]
    fn readback_uses_cached_memory_even_if_it_is_not_coherent() {
        let (gpu, sim) = Gpu::simulated(Profile::LOWEST_LIMITS, DeviceOptions::new());
        assert_eq!(gpu.read(&gpu.buffer(64, READBACK)), [0; 64]);
        assert_eq!(sim.memory_in_use(), [Flags::HOST_VISIBLE | Flags::HOST_CACHED]);
    }

    #[test]
    fn a_large_device_buffer_is_created_when_a_small_host_visible_heap_is_full() {
        let full = Profile { heaps: &[8 << 30, 8 << 30, 0], ..Profile::SMALL_BAR };
        for profile in [full, Profile::SMALL_BAR] {
            let (gpu, sim) = Gpu::simulated(profile, DeviceOptions::new());
            let buffer = gpu.buffer(100 * MIB, RW);
            gpu.queue.write_buffer(&buffer, 0, sample(1, 64)).unwrap();
            assert_bytes(
                &gpu.queue.read_buffer(&buffer, ..64).unwrap().wait().unwrap(),
                sample(1, 64),
            );
            assert_eq!(sim.heap_usage()[2], 0);
        }
    }
}
