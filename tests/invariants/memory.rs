//! What vkbuf asks of the driver's allocator, and where buffers land.

use ash::vk::MemoryPropertyFlags as Flags;
use fastrand::Rng;
use vkbuf::ErrorKind::OutOfMemory;
use vkbuf::*;

use crate::common::*;
use crate::heap;
use crate::sim::Profile;
use crate::support::*;

const KIB: u64 = 1 << 10;

fn options() -> DeviceOptions {
    DeviceOptions::new().deterministic(true)
}

fn buffers(gpu: &Gpu, count: usize, size: u64) -> Vec<Buffer> {
    (0..count).map(|_| gpu.buffer(size, RW)).collect()
}

fn allocated(gpu: &Gpu) -> u64 {
    gpu.memory_report().allocated_bytes
}

mod reuse {
    use super::*;

    /// The driver's allocations and frees in the frames that follow a few first ones.
    fn steady_cost(gpu: &Gpu, mut frame: impl FnMut()) -> (u64, u64) {
        let mut run = |count| {
            gpu.cost(|| {
                (0..count).for_each(|_| {
                    frame();
                    gpu.finish();
                })
            })
        };
        run(5);
        let cost = run(10);
        (cost.driver_allocations, cost.driver_frees)
    }

    #[test]
    fn buffers_that_are_replaced_each_frame_allocate_nothing_at_any_fill_of_the_chunks() {
        let gpu = Gpu::unchecked(options());
        let mut ballast = Vec::new();
        for (count, size) in
            [(1, 9 * MIB), (12, MIB), (300, 100 * KIB), (3, 50 * MIB), (1, 250 * MIB)]
        {
            for _ in 0..4 {
                ballast.extend([3 * MIB + 7, 700 * KIB].map(|size| gpu.buffer(size, RW)));
                assert_eq!(
                    steady_cost(&gpu, || drop(buffers(&gpu, count, size))),
                    (0, 0),
                    "{count} of {size}"
                );
            }
        }
    }

    #[test]
    fn reads_mappings_views_and_encoders_data_allocate_nothing() {
        let gpu = Gpu::unchecked(options().direct_writes(false));
        for size in [200 * KIB, 20 * MIB] {
            let (buffer, data) = (gpu.buffer(size, RW), vec![1u8; size as usize]);
            let cost = steady_cost(&gpu, || {
                gpu.try_buffer(size, RW, true).unwrap().unmap().unwrap();
                gpu.queue.write_buffer_with(&buffer, 0, size).unwrap().finish().unwrap();
                gpu.run(|encoder| encoder.write_buffer(&buffer, 0, &data)).unwrap();
                assert!(gpu.read(&buffer) == data);
            });
            assert_eq!(cost, (0, 0), "{size}");
        }
    }

    #[test]
    fn a_small_allowance_serves_churn_that_fits_it_beside_a_large_scene() {
        let gpu = Gpu::unchecked(options().kept_memory(24 * MIB));
        let _scene = buffers(&gpu, 64, 8 * MIB);
        for count in [1, 2, 5, 10] {
            let _more = buffers(&gpu, count, 8 * MIB);
            assert_eq!(steady_cost(&gpu, || drop(buffers(&gpu, 2, 9 * MIB))), (0, 0));
        }
    }

    #[test]
    fn ever_larger_requests_do_not_pile_up() {
        let gpu = Gpu::unchecked(options());
        (10..60).for_each(|size| drop(gpu.buffer(size * MIB, RW)));
        assert!(gpu.memory_report().peak_allocated_bytes <= 256 * MIB, "{:?}", gpu.memory_report());
    }

    #[test]
    fn a_closed_scenes_memory_goes_back_at_once_past_the_limit_and_in_time_below_it() {
        let gpu = Gpu::unchecked(options());
        let (scene, _lasting): (Vec<_>, Vec<_>) = (0..100)
            .map(|_| {
                ([9 * MIB, 60 * KIB].map(|size| gpu.buffer(size, RW)), gpu.buffer(2 * KIB, RW))
            })
            .unzip();
        drop(scene);
        let report = gpu.memory_report();
        assert!((1..=256 * MIB).contains(&report.kept_bytes), "{report:?}");
        (0..2100).for_each(|_| drop(gpu.run(|_| Ok(())).unwrap()));
        assert!(gpu.memory_report().kept_bytes == 0 && allocated(&gpu) <= 8 * MIB);
    }

    #[test]
    fn reserved_memory_serves_every_size_and_stays_until_trim() {
        let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, options().kept_memory(0));
        (0..2).for_each(|_| gpu.reserve(Location::Device, 64 * MIB).unwrap());
        gpu.reserve(Location::Host, 0).unwrap();
        assert_eq!(
            (gpu.memory_report().kept_bytes, sim.heap_usage()),
            (64 * MIB, vec![64 * MIB, 0])
        );
        drop(gpu.buffer(64 * MIB, RW));
        drop([4, MIB, 30 * MIB, 30 * MIB].map(|size| gpu.buffer(size, RW)));
        (0..1100).for_each(|_| drop(gpu.run(|_| Ok(())).unwrap()));
        assert_eq!((sim.calls_to("vkAllocateMemory"), sim.calls_to("vkFreeMemory")), (1, 0));
        gpu.trim();
        assert_eq!(
            (gpu.stats().driver_allocations, gpu.stats().driver_frees, allocated(&gpu)),
            (1, 1, 0)
        );
        assert_fails(gpu.reserve(Location::Device, u64::MAX), OutOfMemory, "fits heap 0");
    }

    #[test]
    fn a_trim_ends_a_reservation_that_holds_a_buffer_and_a_later_one_lasts() {
        let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, options().kept_memory(0));
        gpu.reserve(Location::Device, 64 * MIB).unwrap();
        let buffer = gpu.buffer(MIB, RW);
        gpu.trim();
        let kept = gpu.memory_report().kept_bytes;
        gpu.reserve(Location::Device, 32 * MIB).unwrap();
        drop(buffer);
        gpu.finish();
        drop(gpu.buffer(32 * MIB, RW));
        assert_eq!((kept, sim.calls_to("vkAllocateMemory")), (0, 1));
    }

    /// Sizes from 256 B to 64 MiB, evenly over their logarithm. It returns the peak of the live bytes.
    fn replay(gpu: &Gpu, operations: u64) -> u64 {
        let (mut rng, mut live, mut peak, mut bytes) =
            (Rng::with_seed(setting("VKBUF_TEST_SEED", 0)), Vec::new(), 0, 0);
        for _ in 0..operations {
            if rng.usize(..800) < live.len() {
                let buffer: Buffer = live.swap_remove(rng.usize(..live.len()));
                bytes -= buffer.size();
            } else {
                live.push(gpu.buffer((8.0 + 18.0 * rng.f64()).exp2() as u64, RW));
                bytes += live[live.len() - 1].size();
                peak = bytes.max(peak);
            }
        }
        peak
    }

    #[test]
    fn a_million_creates_and_drops_stay_near_their_peak_and_a_replay_allocates_nothing() {
        let gpu = Gpu::unchecked(options().kept_memory(u64::MAX));
        let peak = replay(&gpu, 1_000_000);
        let report = gpu.memory_report();
        println!("live peak {peak}: {report:?}");
        assert!(report.peak_allocated_bytes <= peak + peak / 4 + 256 * MIB, "{peak}: {report:?}");
        assert_eq!(gpu.cost(|| _ = replay(&gpu, 1_000_000)).driver_allocations, 0);
    }
}

mod packing {
    use super::*;

    #[test]
    fn large_buffers_take_at_most_an_eighth_more_and_small_ones_a_quarter() {
        let cases = [
            (&[(64, MIB), (40, 37_014_733)][..], 8, 128 * MIB),
            (&[(30, 32 * MIB + 1)], 8, 128 * MIB),
            (&[(5000, 66 * KIB)], 4, 32 * MIB),
            (&[(50_000, 4 * KIB + 1)], 4, 32 * MIB),
        ];
        for (groups, fraction, chunk) in cases {
            let gpu = Gpu::unchecked(options());
            let _held =
                Vec::from_iter(groups.iter().map(|&(count, size)| buffers(&gpu, count, size)));
            let needed = gpu.memory_report().buffer_bytes;
            assert!(
                allocated(&gpu) <= needed + needed / fraction + chunk,
                "{groups:?}: {}",
                allocated(&gpu)
            );
        }
    }

    #[test]
    fn hundreds_of_large_buffers_take_dozens_of_allocations() {
        let gpu = Gpu::unchecked(options());
        let _held = buffers(&gpu, 455, 9 * MIB);
        assert!(gpu.stats().driver_allocations < 48, "{:?}", gpu.stats());
    }

    #[test]
    fn a_driver_that_allows_few_allocations_gets_larger_ones_and_then_out_of_memory() {
        let profile = Profile { max_allocations: Some(8), ..Profile::FEW_ALLOCATIONS };
        let (gpu, _sim) = Gpu::simulated(profile, options());
        let mut held = buffers(&gpu, 30, 9 * MIB);
        held.extend((0..8).map_while(|_| gpu.try_buffer(130 * MIB, RW, false).ok()));
        assert_fails(gpu.try_buffer(257 * MIB, RW, false), OutOfMemory, "holds 7 allocations");
        held.truncate(30);
        assert_eq!(gpu.read(&gpu.filled(RW, &[1; 4])), [1; 4]);
    }
}

mod budgets {
    use super::*;

    #[test]
    fn past_the_budget_is_out_of_memory_with_the_numbers_and_loses_nothing() {
        let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, options().memory_budget(32 * MIB));
        assert_eq!(gpu.limits().staging_budget, 8 * MIB);
        let held = [1, 2].map(|seed| {
            let buffer = gpu.buffer(12 * MIB, RW);
            gpu.queue.write_buffer(&buffer, 0, sample(seed, MIB)).unwrap();
            buffer
        });
        gpu.finish();
        let words =
            "of 12582912 bytes fits the memory budget, which is 33554432 with 25165824 in use";
        assert_fails(gpu.try_buffer(12 * MIB, RW, false), OutOfMemory, words);
        assert_fails(gpu.reserve(Location::Host, 9 * MIB), OutOfMemory, "memory budget");
        for (buffer, seed) in held.iter().zip(1..) {
            assert_bytes(
                &gpu.queue.read_buffer(buffer, ..MIB).unwrap().wait().unwrap(),
                sample(seed, MIB),
            );
        }
        assert!(gpu.memory_report().peak_allocated_bytes <= 32 * MIB);
        let heaps = gpu.heaps();
        assert_eq!(Vec::from_iter(heaps.iter().map(|heap| heap.allocated_bytes)), sim.heap_usage());
        assert_eq!(
            (heaps[0].device_local, heaps[1].device_local, heaps[0].driver_budget),
            (true, false, None)
        );
    }

    #[test]
    fn kept_and_reserved_memory_of_any_kind_is_given_up_before_out_of_memory() {
        let (gpu, _sim) = Gpu::simulated(Profile::NO_BAR, options().memory_budget(32 * MIB));
        drop(gpu.buffer(15 * MIB, READBACK));
        gpu.reserve(Location::Device, 15 * MIB).unwrap();
        assert_eq!(gpu.memory_report().kept_bytes, 30 * MIB);
        let _all = gpu.buffer(32 * MIB, RW);
    }

    #[test]
    fn a_heap_past_the_drivers_budget_comes_last_and_is_still_asked() {
        let profile = Profile { budgets: Some(&[30 * MIB, 1 << 30]), ..Profile::NO_BAR };
        let (gpu, _sim) = Gpu::simulated(profile, options());
        let _held = buffers(&gpu, 2, 12 * MIB);
        let heap = gpu.heaps()[0];
        assert_eq!((heap.driver_budget, heap.driver_usage), (Some(30 * MIB), Some(24 * MIB)));
        let spilled = at(&gpu, Location::DeviceOrHost, 12 * MIB, RW).unwrap();
        assert_eq!((spilled.heap(), gpu.buffer(12 * MIB, RW).heap()), (Some(1), Some(0)));
    }

    #[test]
    fn an_integrated_gpu_uses_its_other_heaps() {
        let (gpu, _sim) = Gpu::simulated(Profile::APU, options());
        let held = buffers(&gpu, 8, 12 * MIB);
        assert_eq!((held[0].heap(), held[7].heap()), (Some(0), Some(1)));
        assert!(gpu.limits().max_buffer_size > gpu.heaps()[0].size);
        gpu.queue.write_buffer(&held[7], 0, sample(1, 64)).unwrap();
        assert_bytes(&gpu.read(&held[7])[..64], sample(1, 64));
    }

    #[test]
    fn submits_that_nobody_waits_for_stop_piling_up() {
        let gpu = Gpu::unchecked(DeviceOptions::new());
        let gate = gpu.hold();
        std::thread::scope(|scope| {
            scope.spawn(|| (0..1100).for_each(|_| drop(gpu.run(|_| Ok(())).unwrap())));
            until(|| gpu.stats().stalls > 0);
            assert_eq!(gpu.stats().submits, 1024);
            gate.open();
        });
    }

    #[test]
    fn an_encoder_that_exhausts_the_heap_gives_out_of_memory() {
        let gpu = Gpu::unchecked(DeviceOptions::new());
        let (buffer, other) = (gpu.filled(RW, &[1; 4]), gpu.buffer(4, RW));
        type Command<'a> = &'a dyn Fn(&mut CommandEncoder) -> Result<()>;
        let commands: [Command<'_>; 3] = [
            &|encoder| encoder.write_buffer(&buffer, 0, &[2u8; 4]),
            &|encoder| encoder.clear_buffer(&buffer, 0, None),
            &|encoder| encoder.copy_buffer_to_buffer(&other, 0, &buffer, 0, None),
        ];
        for command in commands {
            let endless = || gpu.run(|encoder| (0..).try_for_each(|_| command(encoder)));
            assert_fails(heap::limited(MIB, endless), OutOfMemory, "could not allocate");
        }
        let many =
            gpu.encode(|encoder| (0..300_000).try_for_each(|_| commands[1](encoder))).unwrap();
        assert_fails(heap::limited(MIB, || gpu.queue.submit([many])), OutOfMemory, "a plan");
        assert_eq!(gpu.read(&buffer), [1; 4]);
    }

    #[test]
    fn trim_gives_back_the_heap_memory_of_dropped_buffers() {
        let gpu = Gpu::unchecked(DeviceOptions::new());
        let heap = heap::measure(|| {
            drop(buffers(&gpu, 300_000, 4));
            gpu.trim();
        });
        assert!(heap.peak > 30 << 20 && heap.bytes < 100 << 10, "{heap:?}");
    }
}

#[test]
fn each_location_lands_where_the_manual_says() {
    use Location::{Device, DeviceMapped, DeviceOrHost, Host};
    let (local, mapped) = (Flags::DEVICE_LOCAL, Flags::HOST_VISIBLE | Flags::HOST_COHERENT);
    let cached = mapped | Flags::HOST_CACHED;
    for (profile, expected) in [
        (Profile::NO_BAR, [local, local, cached, cached]),
        (Profile::SMALL_BAR, [local, local, cached, local | mapped]),
        (Profile::FULL_BAR, [local | mapped, local | mapped, cached, local | mapped]),
        (Profile::UNIFIED, [local | cached; 4]),
        (Profile::NON_COHERENT, [local | mapped; 4]),
        (Profile::APU, [local | mapped, local | mapped, cached, local | mapped]),
    ] {
        let mut expected = expected;
        if setting("VKBUF_DIRECT_WRITES", 1) == 0 {
            expected[..2].fill(local);
        }
        let (gpu, sim) = Gpu::simulated(profile, DeviceOptions::new());
        for (location, flags) in
            [Device, DeviceOrHost, Host, DeviceMapped].into_iter().zip(expected)
        {
            let buffer = at(&gpu, location, 64, RW).unwrap();
            assert_eq!(sim.memory_in_use(), [flags], "{location:?} on {}", profile.name);
            assert!(sim.heap_usage()[buffer.heap().unwrap()] > 0);
            drop(buffer);
            gpu.trim();
        }
    }
}

#[test]
fn a_host_pointer_shows_zeros_and_no_later_zeroing_erases_what_it_writes() {
    everywhere(|gpu| {
        for location in [Location::Host, Location::DeviceMapped] {
            let dirty = at(gpu, location, 64, RW).unwrap();
            gpu.queue.write_buffer(&dirty, 0, &[9u8; 64]).unwrap();
            gpu.finish();
            drop(dirty);
            let shared = at(gpu, location, 64, RW).unwrap().share().unwrap();
            // SAFETY: the guard lives, and the GPU has no work on the buffer while the slice is used.
            let bytes = || unsafe {
                std::slice::from_raw_parts_mut(shared.host_pointer().unwrap().as_ptr(), 64)
            };
            assert_eq!(bytes(), [0; 64]);
            bytes()[..4].fill(1);
            gpu.queue.write_buffer(shared.buffer(), 4, &[2u8; 4]).unwrap();
            assert_eq!(gpu.read(shared.buffer())[..12], [[1; 4], [2; 4], [0; 4]].concat());
            assert_eq!(bytes()[..12], [[1; 4], [2; 4], [0; 4]].concat());
        }
        assert!(gpu.buffer(64, RW).share().unwrap().host_pointer().is_none());
    });
}
