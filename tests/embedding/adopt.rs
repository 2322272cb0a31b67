//! `from_raw`, `raw`, and what a `RawBuffer` promises.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use vkbuf::ash::vk;
use vkbuf::*;

use crate::common::{RW, assert_fails, noise};
use crate::engine::{Engine, adopt, try_adopt};

#[test]
fn a_device_that_lacks_something_is_refused_by_name() {
    let engine = Engine::new();
    type Spoil = fn(&mut RawDevice);
    let cases: [(Spoil, &str); 8] = [
        (|raw| raw.instance = vk::Instance::null(), "instance is null"),
        (|raw| raw.physical_device = vk::PhysicalDevice::null(), "physical_device is null"),
        (|raw| raw.device = vk::Device::null(), "::device is null"),
        (|raw| raw.queue = vk::Queue::null(), "queue is null"),
        (|raw| raw.api_version = vk::API_VERSION_1_0, "Vulkan 1.1 is needed"),
        (|raw| raw.features = RawFeatures::empty(), "timelineSemaphore"),
        (|raw| raw.queue_family = 77, "no queue family 77"),
        (|raw| raw.other_queue_families = vec![78], "no queue family 78"),
    ];
    for (spoil, words) in cases {
        let owner = Arc::new(());
        let mut raw = engine.raw().owner(Arc::clone(&owner));
        spoil(&mut raw);
        assert_fails(try_adopt(raw), ErrorKind::Unsupported, words);
        assert_eq!(Arc::strong_count(&owner), 1);
    }
}

#[test]
fn a_device_that_is_said_to_have_vulkan_1_1_needs_the_extension_for_timelines() {
    let engine = Engine::new();
    let mut raw = engine.raw();
    raw.api_version = vk::API_VERSION_1_1;
    // The engine enables it only where it must.
    if engine.host.info().api_version < vk::API_VERSION_1_2 {
        let gpu = adopt(raw);
        assert_eq!(gpu.read(&gpu.filled(RW, &[1; 4])), [1; 4]);
    } else {
        assert_fails(try_adopt(raw), ErrorKind::Unsupported, "vkWaitSemaphores");
    }
}

#[test]
fn raw_gives_back_the_handles_and_the_lock() {
    let engine = Engine::new();
    let gpu = engine.lend();
    let raw = gpu.raw();
    assert_eq!((raw.device, raw.queue), (engine.device.handle(), engine.queues[0].handle));
    assert_eq!(gpu.ash_device().handle(), raw.device);
    assert_fails(engine.lock.with(|| gpu.queue.flush()), ErrorKind::Operation, "queue lock");
    assert_fails(raw.lock.with(|| gpu.destroy()), ErrorKind::Operation, "queue lock");
    assert_eq!(gpu.lost(), None);
}

#[test]
fn offsets_and_addresses_are_multiples_of_256_and_do_not_overlap() {
    let engine = Engine::new();
    let gpu = engine.lend();
    let buffers = [1, 4, 4, 255, 257, 257, 5000, 128 << 10, (128 << 10) + 1, 3 << 20]
        .map(|size| gpu.buffer(size, RW));
    let mut raws = buffers.each_ref().map(Buffer::raw);
    assert_eq!(raws[1].handle, raws[2].handle, "small buffers share a VkBuffer");
    raws.sort_by_key(|raw| raw.device_address);
    for (raw, next) in raws.iter().zip(&raws[1..]) {
        let address = raw.device_address.unwrap();
        assert!(address + raw.size <= next.device_address.unwrap());
        assert_eq!((raw.offset % 256, address % 256), (0, 0));
        // SAFETY: the buffer is alive, and the feature is on.
        let base = unsafe {
            engine.device.get_buffer_device_address(
                &vk::BufferDeviceAddressInfo::default().buffer(raw.handle),
            )
        };
        assert_eq!(address, base + raw.offset);
    }
}

#[test]
fn there_is_no_address_unless_the_feature_is_declared() {
    let engine = Engine::new();
    let gpu = adopt(engine.raw().features(RawFeatures::TIMELINE_SEMAPHORE));
    assert_eq!(gpu.buffer(4, RW).raw().device_address, None);
}

#[test]
fn extra_usage_reaches_vulkan_and_dedicated_buffers_stand_alone() {
    let engine = Engine::new();
    let gpu = engine.lend();
    let descriptor =
        BufferDescriptor { label: Some("texels"), size: 64, usage: RW, mapped_at_creation: false };
    let texel = BufferOptions::new().extra_usage(vk::BufferUsageFlags::UNIFORM_TEXEL_BUFFER);
    let dedicated = BufferOptions::new().dedicated(true);
    // SAFETY: every device has texel buffers.
    let buffers = [texel, dedicated, dedicated]
        .map(|options| unsafe { gpu.create_buffer_with(&descriptor, options) }.unwrap());
    let raws = buffers.each_ref().map(Buffer::raw);
    assert_eq!(raws.map(|raw| raw.offset), [0; 3]);
    assert_ne!(raws[1].handle, raws[2].handle);

    // The layer objects to this view unless the usage is there.
    let info = vk::BufferViewCreateInfo::default()
        .buffer(raws[0].handle)
        .format(vk::Format::R32_UINT)
        .range(64);
    // SAFETY: the buffer is alive, and nothing uses the view.
    unsafe {
        engine
            .device
            .destroy_buffer_view(engine.device.create_buffer_view(&info, None).unwrap(), None)
    };
    for buffer in &buffers {
        gpu.queue.write_buffer(buffer, 0, &noise(64, 1)).unwrap();
        assert_eq!(gpu.read(buffer), noise(64, 1));
    }
}

#[test]
fn trim_does_not_wait_for_a_submit_that_waits_for_the_engines_mutex() {
    let (engine, mutex) = (Engine::new(), Arc::new(Mutex::new(())));
    let gpu = adopt(engine.raw().queue_lock(QueueLock::from_mutex(Arc::clone(&mutex))));
    let shared = gpu.buffer(64, RW).share().unwrap();
    thread::scope(|scope| {
        let held = mutex.lock().unwrap();
        let flushing = scope.spawn(|| gpu.finish());
        thread::sleep(Duration::from_millis(30));
        gpu.trim();
        assert!(!flushing.is_finished());
        drop(held);
    });
    assert_eq!(gpu.read(shared.buffer()), [0; 64]);
}
