//! A driver that fails, by way of the simulated device.

use ash::vk;
use vkbuf::webgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
use vkbuf::webgpu::ExceptionKind::{Abort, Type};
use vkbuf::webgpu::MAP_MODE_READ;
use vkbuf::{BufferDescriptor, BufferUsages as Usages, DeviceOptions, LostReason, MapState};

use crate::sim::{Fault, Profile, Sim};
use crate::support::{Fixture, descriptor, thrown};

fn simulated() -> (Fixture, Sim) {
    let sim = Sim::new(Profile::NO_BAR);
    (Fixture::of(sim.open(DeviceOptions::default()).unwrap().into()), sim)
}

#[test]
fn running_out_of_memory_names_the_labels_that_hold_the_most() {
    let (gpu, sim) = simulated();
    let trees =
        BufferDescriptor { label: Some("trees"), ..descriptor(1 << 20, Usages::VERTEX, false) };
    let _trees = gpu.create_buffer(&trees).unwrap();
    gpu.push_error_scope(OutOfMemory);
    sim.inject(0, Fault::Lasting(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY));
    gpu.readable(64 << 20);
    let message = gpu.pop_error_scope().unwrap().unwrap().to_string();
    assert!(message.contains(r#"the most memory is in "trees" (1.0 MiB)"#), "{message}");
}

#[test]
fn a_failed_allocation_reaches_the_scope_of_its_class_and_gives_an_invalid_buffer() {
    let cases = [
        (vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, OutOfMemory),
        (vk::Result::ERROR_OUT_OF_HOST_MEMORY, OutOfMemory),
        (vk::Result::ERROR_UNKNOWN, Internal),
    ];
    for (result, class) in cases {
        let (gpu, sim) = simulated();
        gpu.push_error_scope(class);
        gpu.push_error_scope(Validation);
        sim.inject(0, Fault::Lasting(result));
        let buffer = gpu.readable(1 << 20);
        sim.heal();
        assert!(gpu.pop_error_scope().unwrap().is_none());
        assert_eq!(gpu.pop_error_scope().unwrap().map(|error| error.filter()), Some(class));

        gpu.refuses("invalid", || gpu.queue().write_buffer(&buffer, 0, &[1u32], 0, None).unwrap());
        assert_eq!(gpu.contents::<u32>(&gpu.filled(&[1, 2])), [1, 2]);
    }
}

#[test]
fn a_drivers_loss_settles_everything_and_leaves_ranges_attached_until_unmap() {
    let (gpu, sim) = simulated();
    let held = gpu.create_buffer(&descriptor(4, Usages::COPY_SRC, true)).unwrap();
    let mut range = held.get_mapped_range(0, None).unwrap();
    range.write(0, &[7u32]).unwrap();
    let buffer = gpu.readable(4);
    let stall = sim.stall();
    gpu.run(|encoder| encoder.clear_buffer(&buffer, 0, None));
    let map = buffer.map_async(MAP_MODE_READ, 0, None).unwrap();
    let done = gpu.queue().on_submitted_work_done();

    sim.inject(0, Fault::Loss);
    drop(stall);
    assert_eq!(thrown(map.wait()), Some(Abort));
    done.wait();
    assert_eq!(pollster::block_on(gpu.lost()), LostReason::Unknown);
    gpu.buffer(4, Usages::empty());
    assert!(gpu.pop_error_scope().unwrap().is_none());

    let mut word = [0u32];
    range.read(0, &mut word).unwrap();
    assert_eq!((word, held.map_state()), ([7], MapState::Mapped));
    held.unmap();
    assert_eq!(thrown(range.read(0, &mut word)), Some(Type));
}
