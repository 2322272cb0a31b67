//! vkbuf on Mesa's hardware drivers, with a shim in place of the GPU. The limits, memory types and
//! shader compilers are real, but no command executes, so these tests read no bytes. The layer
//! checks every call. `tests/platforms/shims` runs them, and names the GPU in `VKBUF_ADAPTER`.

#[path = "../common/mod.rs"]
mod common;
mod spy;

use vkbuf::ash::vk::{self, MemoryPropertyFlags as Memory};
use vkbuf::*;

use common::*;
use spy::Spied;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

const COHERENT: u32 = Memory::HOST_VISIBLE.as_raw() | Memory::HOST_COHERENT.as_raw();
const VRAM: Memory = Memory::DEVICE_LOCAL;
const BAR: Memory = Memory::from_raw(VRAM.as_raw() | COHERENT);
const SYSTEM: Memory = Memory::from_raw(Memory::HOST_CACHED.as_raw() | COHERENT);
const UNIFIED: Memory = Memory::from_raw(VRAM.as_raw() | SYSTEM.as_raw());

/// The GPUs, in the order of the columns of each test's table: an APU, a card with a small BAR and
/// one with a full BAR on RADV, then NVK and Turnip.
const GPUS: [&str; 5] = ["vangogh", "navi21", "navi31", "nvk", "turnip"];

fn open() -> Spied {
    Spied::new(DeviceOptions::new())
}

/// The value in the column of the GPU that is being tested.
fn expected<T: Copy>(row: [T; GPUS.len()]) -> T {
    let name = std::env::var("VKBUF_ADAPTER").expect("tests/platforms/shims names the GPU");
    row[GPUS.iter().position(|gpu| *gpu == name).expect("the GPU has a column")]
}

#[test]
fn the_driver_opens_as_the_kind_of_gpu_that_it_is() {
    let (shared, card) =
        (vk::PhysicalDeviceType::INTEGRATED_GPU, vk::PhysicalDeviceType::DISCRETE_GPU);
    let info = open().info().clone();
    assert_eq!(info.device_type, expected([shared, card, card, card, shared]), "{info:?}");
    assert_eq!(info.vendor_id, expected([0x1002, 0x1002, 0x1002, 0x10de, 0x5143]), "{info:?}");
}

#[test]
fn each_kind_of_buffer_gets_the_right_memory_type() {
    let check = |kind: &str, row, create: &dyn Fn(&Gpu) -> Buffer| {
        assert_eq!(spy::memory_of(create), expected(row), "{kind}");
    };
    check("unmappable", [BAR, VRAM, BAR, BAR, UNIFIED], &|gpu| gpu.buffer(16 * MIB, RW));
    let host = [SYSTEM, SYSTEM, SYSTEM, SYSTEM, UNIFIED];
    check("MAP_READ", host, &|gpu| gpu.buffer(16 * MIB, READBACK));
    check("MAP_WRITE", host, &|gpu| gpu.buffer(16 * MIB, UPLOAD));
}

#[test]
fn each_location_gets_the_right_memory_type() {
    let device = [BAR, VRAM, BAR, BAR, UNIFIED];
    for (location, row) in [
        (Location::Device, device),
        (Location::DeviceOrHost, device),
        (Location::Host, [SYSTEM, SYSTEM, SYSTEM, SYSTEM, UNIFIED]),
        (Location::DeviceMapped, [BAR, BAR, BAR, BAR, UNIFIED]),
    ] {
        let wanted =
            BufferDescriptor { label: None, size: 16 * MIB, usage: RW, mapped_at_creation: false };
        let memory = spy::memory_of(|gpu| gpu.create_buffer_in(location, &wanted).unwrap());
        assert_eq!(memory, expected(row), "{location:?}");
    }
}

#[test]
fn the_largest_buffer_is_within_the_drivers_limits_and_three_gibibytes_can_be_made() {
    let gpu = open();
    let mut allocations = vk::PhysicalDeviceMaintenance3Properties::default();
    let mut buffers = vk::PhysicalDeviceMaintenance4Properties::default();
    let mut chain = vk::PhysicalDeviceProperties2::default()
        .push_next(&mut allocations)
        .push_next(&mut buffers);
    let raw = gpu.raw();
    // SAFETY: the handles are alive, and each of these drivers has Vulkan 1.3.
    unsafe { functions(&raw).0.get_physical_device_properties2(raw.physical_device, &mut chain) };

    let largest = gpu.limits().max_buffer_size;
    assert!(largest <= allocations.max_memory_allocation_size.min(buffers.max_buffer_size));
    // The shims refuse an allocation of 4 GiB.
    let buffer = gpu.buffer(largest.min(3 * GIB), RW);
    gpu.run(|encoder| encoder.clear_buffer(&buffer, 0, None)).unwrap();
    assert_fails(gpu.try_buffer(largest + 1, RW, false), ErrorKind::Validation, "create_buffer");
}

#[test]
fn only_nvk_limits_a_buffer_to_two_gibibytes() {
    let largest = open().limits().max_buffer_size;
    let least = expected([3 * GIB, 3 * GIB, 3 * GIB, 2 * GIB - MIB, 3 * GIB]);
    assert!(largest >= least, "max_buffer_size is {largest}, and should be {least} or more");
}

#[test]
fn the_commands_of_every_path_are_valid() {
    let gpu = Spied::new(DeviceOptions::new().direct_writes(false));
    let [source, target] = [(); 2].map(|()| gpu.buffer(16 * MIB, RW));
    let write = |count: u64, len: u64| {
        let data = noise(len as usize, 0);
        let write = |index| gpu.queue.write_bytes(&target, 2 * len * index, &data).unwrap();
        gpu.cost(|| (0..count).for_each(write))
    };
    assert!(write(2, MIB).copy_regions > 0);
    assert!(write(10, 5).copy_regions > 0);
    let few = write(2, 64);
    assert_eq!(
        (few.update_commands, few.copy_regions),
        expected([(2, 0), (2, 0), (2, 0), (2, 0), (0, 2)])
    );
    assert!(write(20_000, 64).scatter_dispatches > 0);

    let commands = gpu.cost(|| {
        let record = |encoder: &mut CommandEncoder| {
            encoder.push_debug_group("group")?;
            encoder.fill_buffer(&source, 4, Some(MIB), 7)?;
            encoder.write_buffer(&source, 8, &[1u32])?;
            encoder.insert_debug_marker("marker")?;
            encoder.copy_buffer_to_buffer(&source, 0, &target, 0, None)?;
            encoder.clear_buffer(&target, 0, Some(64))?;
            encoder.pop_debug_group()
        };
        gpu.run(record).unwrap();
    });
    assert!(commands.fill_commands > 0 && commands.barriers > 0 && commands.bytes_zeroed > 0);
    assert_eq!(gpu.read(&target).len() as u64, target.size());

    let readback = gpu.buffer(64, READBACK);
    gpu.run(|encoder| encoder.copy_buffer_to_buffer(&target, 0, &readback, 0, Some(64))).unwrap();
    assert_eq!(gpu.read(&readback).len(), 64);
    gpu.try_buffer(MIB, RW, true).unwrap().unmap().unwrap();
    drop(target.share().unwrap());
    gpu.finish();
}

#[test]
fn a_write_is_direct_where_the_host_can_reach_all_of_the_main_heap() {
    let gpu = open();
    let buffer = gpu.buffer(MIB, RW);
    let cost = gpu.cost(|| gpu.queue.write_buffer(&buffer, 0, &noise(4096, 0)).unwrap());
    assert_eq!(cost.bytes_direct, expected([4096, 0, 4096, 4096, 4096]));
}

#[test]
#[should_panic = "the layer said"]
fn the_layer_is_watching() {
    let gpu = open();
    let device = functions(&gpu.raw()).1;
    // SAFETY: the device is alive. The semaphore is leaked, which the layer must report.
    unsafe { device.create_semaphore(&vk::SemaphoreCreateInfo::default(), None) }.unwrap();
}
