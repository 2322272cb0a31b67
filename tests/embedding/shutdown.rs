//! After `Device::destroy` the engine may destroy its `VkDevice`, whatever handles survive.

use std::sync::Arc;
use std::thread;

use vkbuf::ash::vk;
use vkbuf::*;

use crate::common::sim::{Profile, Sim};
use crate::common::{READBACK, RW, UPLOAD, assert_fails, functions};
use crate::engine::{Engine, try_adopt};

/// Makes one of every kind of handle. The result calls each, and drops them all.
fn survivors(device: &Device) -> impl FnOnce() + use<> {
    let (device, queue) = (device.clone(), device.queue());
    let create = |size, usage, mapped_at_creation| {
        device
            .create_buffer(&BufferDescriptor { label: None, size, usage, mapped_at_creation })
            .unwrap()
    };
    let (small, large, mapped, readback) = (
        create(64, RW, false),
        create(1 << 20, RW, false),
        create(64, UPLOAD, true),
        create(64, READBACK, false),
    );
    let guard = large.share().unwrap();
    queue.write_buffer(&large, 0, &[7u8; 64]).unwrap();
    let collected = queue.read_buffer(&large, ..4).unwrap();
    let bytes = collected.wait().unwrap();
    let [mut encoder, finished] = [(); 2].map(|()| {
        let mut encoder = device.create_command_encoder(None);
        encoder.write_buffer(&small, 0, &[1u32]).unwrap();
        // SAFETY: it records nothing.
        unsafe { encoder.record_raw(&[], |_| {}) }.unwrap();
        encoder
    });
    let (commands, submission) = (finished.finish().unwrap(), queue.flush().unwrap());
    // Nothing waits for these two before the device is destroyed.
    let read = queue.read_buffer(&large, ..4).unwrap();
    let mut clear = device.create_command_encoder(None);
    clear.clear_buffer(&readback, 0, None).unwrap();
    queue.submit([clear.finish().unwrap()]).unwrap();
    let map = readback.map_async(MapMode::Read, ..).unwrap();
    // This write is still unsubmitted then.
    queue.write_buffer(&large, 0, &[8u8; 64]).unwrap();

    move || {
        let lost = |result: Result<()>| assert_fails(result, ErrorKind::DeviceLost, "destroyed");
        lost(queue.write_buffer(&small, 0, &[1u32]));
        lost(queue.read_buffer(&small, ..).map(drop));
        lost(queue.submit([commands]).map(drop));
        lost(queue.flush().map(drop));
        lost(small.share().map(drop));
        lost(mapped.get_mapped_range_mut(..).map(drop));
        lost(readback.map_async(MapMode::Read, ..).map(drop));
        // SAFETY: it records nothing.
        lost(unsafe { encoder.record_raw(&[], |_| {}) });
        lost(device.create_buffer_init(None, RW, &[1u8]).map(drop));
        lost(device.poll());
        assert!(map.is_ready() && read.is_ready());
        assert_fails(map.wait(), ErrorKind::Abort, "map_async");
        // Bytes that nobody had collected went with the device's memory.
        lost(read.wait().map(drop));
        assert_eq!(*collected.wait().unwrap(), [7; 4]);
        assert_eq!([&mapped, &readback].map(Buffer::map_state), [MapState::Unmapped; 2]);
        lost(mapped.unmap());
        drop(guard);
        submission.wait().unwrap();
        assert_eq!(*bytes, [7; 4]);
        large.destroy();
        device.trim();
        assert_eq!(device.memory_report().allocated_bytes, 0);
        device.destroy().unwrap();
    }
}

#[test]
fn the_engine_destroys_its_device_with_no_leak_and_handles_outlive_it() {
    let engine = Engine::new();
    let owner = Arc::new(());
    let device = try_adopt(engine.raw().owner(Arc::clone(&owner))).unwrap();
    let use_and_drop = survivors(&device);
    assert_eq!(Arc::strong_count(&owner), 2);
    device.destroy().unwrap();
    assert_eq!(Arc::strong_count(&owner), 1);
    drop(engine);
    use_and_drop();
}

#[test]
fn handles_that_survive_make_no_vulkan_call() {
    let sim = Sim::new(Profile::UNIFIED);
    let device = sim.open(DeviceOptions::new()).unwrap();
    let use_and_drop = survivors(&device);
    device.destroy().unwrap();
    let calls = sim.calls();
    use_and_drop();
    drop(device);
    assert_eq!((sim.calls(), sim.live_objects()), (calls, 0));
}

#[test]
fn dropping_the_last_handle_outwaits_the_engines_work_and_then_drops_the_owner() {
    let (sim, owner) = (Sim::new(Profile::UNIFIED), Arc::new(()));
    let device = try_adopt(sim.raw().owner(Arc::clone(&owner))).unwrap();
    let shared = device.create_buffer_init(None, RW, &[1u8; 64]).unwrap().share().unwrap();
    device.queue().flush().unwrap().wait().unwrap();
    drop(device);

    let (stall, (_, _, engine, queue)) = (sim.stall(), sim.ash());
    // SAFETY: no other thread is using the queue.
    unsafe { engine.queue_submit(queue, &[vk::SubmitInfo::default()], vk::Fence::null()) }.unwrap();
    let dropping = thread::spawn(|| drop(shared));
    while sim.waiters() == 0 && !dropping.is_finished() {
        thread::yield_now();
    }
    assert_eq!(Arc::strong_count(&owner), 2);
    drop(stall);
    dropping.join().unwrap();
    assert_eq!((Arc::strong_count(&owner), sim.live_objects()), (1, 0));
}

#[test]
#[should_panic = "has not been destroyed"]
fn a_leak_fails_its_test() {
    let engine = Engine::new();
    // SAFETY: the device is alive.
    unsafe { engine.device.create_semaphore(&vk::SemaphoreCreateInfo::default(), None) }.unwrap();
}

#[test]
#[should_panic = "3 forbidden calls"]
fn destroying_a_lent_handle_or_idling_the_device_fails_its_test() {
    let engine = Engine::new();
    let (instance, device) = functions(&engine.raw());
    // SAFETY: these are the traps, which do nothing.
    unsafe {
        device.device_wait_idle().unwrap();
        device.destroy_device(None);
        instance.destroy_instance(None);
    }
}
