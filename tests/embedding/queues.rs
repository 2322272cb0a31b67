//! Semaphores, fences and the device's other queues. lavapipe has one queue, so there the "other"
//! queue is vkbuf's own; a GPU runs each test on every queue that the engine has.

use std::time::Duration;

use vkbuf::ash::vk;
use vkbuf::*;

use crate::common::{Gate, READBACK, RW, noise};
use crate::engine::{Engine, adopt};

#[test]
fn vkbuf_runs_on_every_queue_that_can_transfer() {
    let engine = Engine::new();
    for &queue in &engine.queues {
        println!("vkbuf on {queue:?}");
        // SAFETY: it is dropped before the engine.
        let device = unsafe {
            Device::from_raw(engine.raw_on(queue), DeviceOptions::new().direct_writes(false))
        };
        let gpu = crate::common::Gpu::adopt(device.unwrap(), None);
        let (buffer, readback) = (gpu.buffer(1 << 20, RW), gpu.buffer(1 << 20, READBACK));
        let mut expected = vec![0; 1 << 20];
        let scattered = (0..500).map(|index| (index * 64, 16));
        for (offset, len) in scattered.chain([(100_001, 3), (200_000, 300_000)]) {
            let bytes = noise(len, offset as u64);
            gpu.queue.write_bytes(&buffer, offset as u64, &bytes).unwrap();
            expected[offset..offset + len].copy_from_slice(&bytes);
        }
        gpu.run(|encoder| {
            encoder.clear_buffer(&buffer, 250_000, Some(4096))?;
            encoder.copy_buffer_to_buffer(&buffer, 0, &readback, 0, None)
        })
        .unwrap();
        expected[250_000..][..4096].fill(0);
        assert!(gpu.read(&readback) == expected);
        assert_eq!(
            gpu.stats().scatter_dispatches > 0,
            queue.flags.contains(vk::QueueFlags::COMPUTE)
        );
    }
}

#[test]
fn another_queue_reads_after_a_flush_and_hands_its_writes_back_with_wait_for() {
    let engine = Engine::new();
    for &other in &engine.queues {
        println!("the engine on {other:?}");
        let gpu = adopt(engine.raw().other_queue_families(&[other.family]));
        let (input, output) =
            (gpu.buffer(4096, RW).share().unwrap(), gpu.buffer(4096, RW).share().unwrap());
        assert_eq!(input.raw().handle, output.raw().handle);
        let done = Gate::new(&gpu);
        gpu.queue.write_buffer(input.buffer(), 0, &noise(2048, 1)).unwrap();
        let flushed = gpu.queue.flush().unwrap();

        let (wait, signal) = ((flushed.semaphore(), flushed.value()), (done.semaphore, 1));
        engine.submit_on(other, Some(wait), Some(signal), |commands| {
            engine.copy(commands, input.raw(), output.raw())
        });
        // SAFETY: the submit above signals it, and the read below outwaits the wait.
        unsafe { gpu.queue.wait_for(done.semaphore, 1) }.unwrap();
        gpu.queue.write_buffer(input.buffer(), 0, &noise(4096, 2)).unwrap();
        drop(input);
        assert_eq!(gpu.read(output.buffer()), [noise(2048, 1), vec![0; 2048]].concat());
        engine.wait_idle();
    }
}

#[test]
fn wait_for_holds_back_maps_direct_writes_and_frees() {
    let engine = Engine::new();
    let gpu = engine.lend();
    let [mapped, written, freed] = [READBACK, RW, RW].map(|usage| gpu.filled(usage, &[1; 256]));
    let (gate, direct) = (Gate::new(&gpu), gpu.stats().bytes_direct);
    // SAFETY: the gate is opened below, or by its drop.
    unsafe { gpu.queue.wait_for(gate.semaphore, 1) }.unwrap();

    let map = mapped.map_async(MapMode::Read, ..).unwrap();
    assert!(map.wait_timeout(Duration::from_millis(30)).unwrap().is_none());
    gpu.queue.write_buffer(&written, 0, &[2u8; 256]).unwrap();
    assert_eq!(gpu.stats().bytes_direct, direct);
    drop(freed);
    gpu.trim();
    assert_eq!(gpu.memory_report().pending_free_bytes, 256);

    gate.open();
    map.wait().unwrap();
    assert_eq!(gpu.read(&written), [2; 256]);
}

#[test]
fn submit_with_waits_and_then_signals_its_semaphore_and_fence() {
    let engine = Engine::new();
    let (gpu, device) = (engine.lend(), &engine.device);
    let buffer = gpu.buffer(64, RW);
    let (start, end) = (Gate::new(&gpu), Gate::new(&gpu));
    let commands = gpu.encode(|encoder| encoder.write_buffer(&buffer, 0, &[5u8; 64])).unwrap();
    // SAFETY: `start` is opened, and the fence and the semaphores outlive the submit.
    unsafe {
        let fence = device.create_fence(&Default::default(), None).unwrap();
        let options =
            SubmitOptions::new().wait(start.semaphore, 1).signal(end.semaphore, 9).fence(fence);
        let submission = gpu.queue.submit_with([commands], &options).unwrap();
        let state = || {
            (
                device.get_fence_status(fence).unwrap(),
                device.get_semaphore_counter_value(end.semaphore).unwrap(),
            )
        };
        assert!(submission.wait_timeout(Duration::from_millis(30)).unwrap().is_none());
        assert_eq!(state(), (false, 0));

        start.open();
        device.wait_for_fences(&[fence], true, u64::MAX).unwrap();
        // lavapipe shows a timeline's new value a moment after the fence of the same submit.
        let semaphores = [end.semaphore];
        let signalled = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&[9]);
        device.wait_semaphores(&signalled, u64::MAX).unwrap();
        assert_eq!(state(), (true, 9));
        device.destroy_fence(fence, None);
    }
    assert_eq!(gpu.read(&buffer), [5; 64]);
}

#[test]
fn a_frame_with_async_work_makes_the_engines_two_submits_and_no_more() {
    let engine = Engine::new();
    for &other in &engine.queues {
        println!("the async work on {other:?}");
        let gpu = engine.lend();
        let descriptor =
            BufferDescriptor { label: None, size: 4096, usage: RW, mapped_at_creation: false };
        let options = BufferOptions::new().other_queue_families(&[other.family]);
        let [input, output] = [(); 2].map(|()| {
            // SAFETY: it asks for no extra usage.
            unsafe { gpu.create_buffer_with(&descriptor, options) }.unwrap().share().unwrap()
        });
        let (updated, done, mut reads) = (Gate::new(&gpu), Gate::new(&gpu), Vec::new());
        for frame in 1..=8 {
            let mut encoder = gpu.create_command_encoder(None);
            reads.push(encoder.read_buffer(output.buffer(), ..).unwrap());
            encoder.write_buffer(input.buffer(), 0, &noise(4096, frame)).unwrap();
            let (semaphores, values) = ([updated.semaphore], [frame]);
            let mut values =
                vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
            let signal =
                [vk::SubmitInfo::default().signal_semaphores(&semaphores).push_next(&mut values)];
            let steps = [Step::Commands(encoder.finish().unwrap()), Step::Raw(&signal)];
            // SAFETY: the guards are held, each signal is submitted before its wait, and both semaphores outlive a flush.
            unsafe {
                gpu.queue.submit_frame(steps, vk::Fence::null()).unwrap();
                let (wait, signal) = ((updated.semaphore, frame), (done.semaphore, frame));
                engine.submit_on(other, Some(wait), Some(signal), |it| {
                    engine.copy(it, input.raw(), output.raw())
                });
                [&input, &output].into_iter().for_each(|it| it.used_until(done.semaphore, frame));
            }
        }
        assert_eq!(gpu.stats().submits, 8);
        (1..)
            .zip(&reads[1..])
            .for_each(|(frame, read)| assert!(*read.wait().unwrap() == noise(4096, frame)));
        engine.wait_idle();
        gpu.finish();
    }
}
