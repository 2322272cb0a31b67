//! Where drivers differ: what they get wrong, what they lack, and what is fast on each.

use vkbuf::ash::vk::DriverId;
use vkbuf::*;

use crate::common::*;
use crate::sim::Profile;
use crate::support::everywhere;

#[test]
fn each_command_buffer_begins_and_ends_the_debug_groups_that_it_lies_in() {
    everywhere(|gpu| {
        let buffer = gpu.buffer(8, RW);
        let raw = |encoder: &mut CommandEncoder, depth: usize| {
            let check = |recorder: &RawRecorder<'_>| {
                if let Some(sim) = &gpu.sim {
                    let groups = sim.groups(recorder.command_buffer());
                    // A transfer queue may have none.
                    assert_eq!(groups.len(), if gpu.has_compute() { depth.min(32) } else { 0 });
                    assert!(groups.first().is_none_or(|outermost| outermost == "commands"));
                }
            };
            // SAFETY: it records nothing.
            unsafe { encoder.record_raw(&[], check) }
        };
        let submitted = gpu.run(|encoder| {
            for depth in 1..40 {
                raw(encoder, depth)?;
                encoder.push_debug_group("group")?;
                encoder.fill_buffer(&buffer, 0, Some(4), 0x0101_0101)?;
            }
            for depth in (1..40).rev() {
                encoder.insert_debug_marker("marker")?;
                encoder.pop_debug_group()?;
                raw(encoder, depth)?;
            }
            encoder.fill_buffer(&buffer, 4, None, 0x0202_0202)
        });
        submitted.unwrap();
        assert_eq!(gpu.read(&buffer), [1, 1, 1, 1, 2, 2, 2, 2]);
        if let Some(sim) = &gpu.sim {
            let begun = sim.calls_to("vkCmdBeginDebugUtilsLabelEXT");
            assert_eq!(sim.calls_to("vkCmdEndDebugUtilsLabelEXT"), begun);
        }
    });
}

#[test]
fn a_mapping_that_succeeds_with_no_address_is_out_of_memory() {
    let (gpu, sim) = Gpu::simulated(Profile::UNIFIED, DeviceOptions::new());
    sim.exhaust_addresses(true);
    for size in [4, 16 << 20] {
        assert_fails(gpu.try_buffer(size, READBACK, false), ErrorKind::OutOfMemory, "vkMapMemory");
    }
    assert_eq!(sim.heap_usage(), [0]);
    sim.exhaust_addresses(false);
    assert_eq!(gpu.read(&gpu.filled(READBACK, &[1; 4])), [1; 4]);
}

fn on_driver(driver: DriverId) -> Gpu {
    Gpu::on(Some(Profile { driver, ..Profile::NO_BAR }), DeviceOptions::new())
}

#[test]
fn only_lavapipe_is_held_under_two_gibibytes() {
    let largest = |driver| on_driver(driver).limits().max_buffer_size;
    assert_eq!(largest(DriverId::MESA_LLVMPIPE), (2 << 30) - 256);
    assert_eq!(largest(DriverId::NVIDIA_PROPRIETARY), Profile::NO_BAR.max_allocation());
    for driver in [DriverId::MESA_RADV, DriverId::INTEL_OPEN_SOURCE_MESA, DriverId::MESA_TURNIP] {
        assert_eq!(largest(driver), (4 << 30) - 256, "{driver:?}");
    }
}

#[test]
fn a_driver_that_may_pad_a_buffer_is_left_room_in_its_largest_allocation() {
    let profile = Profile { driver: DriverId::GOOGLE_SWIFTSHADER, ..Profile::LOWEST_LIMITS };
    let gpu = Gpu::on(Some(profile), DeviceOptions::new());
    assert_eq!(gpu.limits().max_buffer_size, profile.max_allocation() - 256);
}

#[test]
fn the_crossovers_go_by_driver() {
    // The updates among a write of 64 B and one of 2 KiB, and the dispatches for 8 short copies.
    for (driver, expected) in [
        (DriverId::NVIDIA_PROPRIETARY, (2, 1)),
        (DriverId::AMD_PROPRIETARY, (2, 1)),
        (DriverId::MESA_LLVMPIPE, (1, 0)),
        (DriverId::MESA_RADV, (1, 0)),
        (DriverId::MESA_TURNIP, (0, 1)),
    ] {
        let (gpu, data) = (on_driver(driver), noise(4096, 1));
        let [from, to] = [(); 2].map(|()| gpu.filled(RW, &[0; 4096]));
        let writes = gpu.cost(|| {
            gpu.queue.write_buffer(&from, 0, &data[..2048]).unwrap();
            gpu.queue.write_buffer(&from, 4032, &data[..64]).unwrap();
        });
        let gather = |encoder: &mut CommandEncoder| {
            (0..8)
                .try_for_each(|i| encoder.copy_buffer_to_buffer(&from, 64 * i, &to, i * 4, Some(4)))
        };
        let copies = gpu.cost(|| drop(gpu.run(gather).unwrap()));
        assert_eq!((writes.update_commands, copies.scatter_dispatches), expected, "{driver:?}");
        assert_eq!(gpu.read(&to)[28..32], data[448..452]);
    }
}

#[test]
fn vulkan_1_1_is_enough_with_the_extensions_for_timelines_and_addresses() {
    let (gpu, _sim) = Gpu::simulated(Profile::VULKAN_1_1, DeviceOptions::new());
    let raw = gpu.raw();
    for name in [c"vkWaitSemaphores", c"vkGetSemaphoreCounterValue", c"vkGetBufferDeviceAddress"] {
        // SAFETY: the handles are alive.
        let found = unsafe { functions(&raw).0.get_device_proc_addr(raw.device, name.as_ptr()) };
        assert!(found.is_none());
    }
    let buffer = gpu.filled(RW, &[1; 8]);
    gpu.run(|encoder| encoder.clear_buffer(&buffer, 4, None)).unwrap();
    assert_eq!(gpu.read(&buffer), [1, 1, 1, 1, 0, 0, 0, 0]);
    assert!(buffer.raw().device_address.is_some());
}

#[test]
fn a_driver_with_no_label_functions_works_without_labels() {
    let (gpu, sim) =
        Gpu::simulated(Profile { labels: false, ..Profile::NO_BAR }, DeviceOptions::new());
    assert!(sim.raw().features.contains(RawFeatures::DEBUG_UTILS));
    let buffer = gpu.buffer(1 << 20, RW);
    let submitted = gpu.run(|encoder| {
        encoder.push_debug_group("group")?;
        encoder.insert_debug_marker("marker")?;
        encoder.fill_buffer(&buffer, 0, None, !0)?;
        encoder.pop_debug_group()
    });
    submitted.unwrap();
    assert!(gpu.read(&buffer) == vec![255; 1 << 20]);
    assert_eq!(sim.calls_to("vkCmdBeginDebugUtilsLabelEXT"), 0);
}

/// The simulated device finds a host write that no barrier has ordered after the GPU's.
#[test]
fn a_direct_write_follows_a_barrier_after_the_gpu_has_filled_the_buffer_or_its_slot() {
    let on = u64::from(std::env::var("VKBUF_DIRECT_WRITES").as_deref() != Ok("0"));
    for profile in [Profile::UNIFIED, Profile::FULL_BAR] {
        for (size, replace) in [(64, false), (64, true), (1 << 20, false), (1 << 20, true)] {
            let gpu = Gpu::on(Some(profile), DeviceOptions::new());
            let mut buffer = gpu.buffer(size, RW);
            let fill = gpu.run(|encoder| encoder.fill_buffer(&buffer, 0, None, !0));
            fill.unwrap().wait().unwrap();
            if replace {
                let offset = buffer.raw().offset;
                drop(buffer);
                gpu.poll().unwrap();
                buffer = gpu.buffer(size, RW);
                assert_eq!(buffer.raw().offset, offset);
            }
            let cost = gpu.cost(|| gpu.queue.write_buffer(&buffer, 0, &[1u8; 64]).unwrap());
            assert_eq!((cost.bytes_direct, &gpu.read(&buffer)[..64]), (64 * on, &[1; 64][..]));
        }
    }
}
