//! Wakers and handlers that call back into the API, which deadlocks if one runs under a lock.

use std::sync::{Arc, Mutex, mpsc};

use vkbuf::ErrorKind::{Abort, DeviceLost};
use vkbuf::*;

use crate::common::*;
use crate::sim::{Profile, Sim};
use crate::support::*;

/// Takes every lock that the device has, or would if it were not lost.
fn call_back(device: &Device) -> Result<()> {
    device.trim();
    assert!(device.memory_report().buffers <= device.stats().buffers_created);
    let buffer = device.create_buffer_init(None, RW, &[1u8; 4])?;
    device.queue().write_bytes(&buffer, 1, &[2])?;
    drop(device.queue().read_buffer(&buffer, ..)?);
    device.poll()
}

/// Starts a map that cannot complete before the gate opens, with `callback` as its waker.
fn held_map(gpu: &Gpu, callback: impl FnOnce() + Send + 'static) -> (Gate, Buffer, Pending<()>) {
    let (buffer, gate) = (gpu.buffer(16, READBACK), gpu.hold());
    gpu.run(|encoder| encoder.clear_buffer(&buffer, 0, None)).unwrap();
    let mut map = buffer.map_async(MapMode::Read, ..).unwrap();
    assert!(on_wake(&mut map, callback));
    (gate, buffer, map)
}

#[test]
fn a_waker_may_call_back_whichever_call_wakes_it() {
    type Trigger = fn(&Gpu, &Gate, Buffer, &Pending<()>);
    let triggers: [(&str, Trigger); 7] = [
        ("unmap", |_, _, buffer, _| buffer.unmap().unwrap()),
        ("destroy", |_, _, buffer, _| buffer.destroy()),
        ("drop", |_, _, buffer, _| drop(buffer)),
        ("wait", |_, gate, _buffer, map| {
            gate.open();
            map.wait().unwrap();
        }),
        ("poll", |gpu, gate, buffer, _| {
            gate.open();
            until(|| gpu.poll().is_ok() && buffer.map_state() == MapState::Mapped);
        }),
        ("flush", |gpu, gate, buffer, _| {
            gate.open();
            until(|| gpu.queue.flush().is_ok() && buffer.map_state() == MapState::Mapped);
        }),
        ("read", |gpu, gate, _buffer, _| {
            gate.open();
            gpu.queue.read_buffer_into(&gpu.buffer(4, RW), 0, &mut [0; 4]).unwrap();
        }),
    ];
    let gpu = Gpu::with(DeviceOptions::new().completion_thread(false));
    for (name, trigger) in triggers {
        let (device, (sender, called)) = (gpu.device.clone(), mpsc::channel());
        let (gate, buffer, map) = held_map(&gpu, move || sender.send(call_back(&device)).unwrap());
        trigger(&gpu, &gate, buffer, &map);
        assert!(matches!(called.try_recv(), Ok(Ok(()))), "{name}");
    }
}

#[test]
fn a_waker_may_call_back_and_destroy_during_the_teardown_of_a_simulated_device() {
    let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new());
    let (buffer, stall) = (gpu.buffer(16, READBACK), sim.stall());
    gpu.run(|encoder| encoder.clear_buffer(&buffer, 0, None)).unwrap();
    let mut map = buffer.map_async(MapMode::Read, ..).unwrap();
    let (device, (sender, called)) = (gpu.device.clone(), mpsc::channel());
    assert!(on_wake(&mut map, move || {
        drop(stall);
        sender.send((call_back(&device), device.destroy())).unwrap();
    }));
    gpu.destroy().unwrap();
    let (called, destroyed) = called.recv().unwrap();
    assert_fails(called, DeviceLost, "destroyed");
    destroyed.unwrap();
    assert_fails(map.wait(), Abort, "cancelled");
}

#[test]
fn a_waker_on_the_completion_thread_may_end_a_simulated_device() {
    for by_drop in [false, true] {
        let (_watchdog, sim) = (Watchdog::start(), Sim::new(Profile::NO_BAR));
        let (device, stall) = (sim.open(DeviceOptions::new()).unwrap(), sim.stall());
        let buffer = device.create_buffer_init(None, RW, &[1u32]).unwrap();
        let mut flushed = device.queue().flush().unwrap();
        let ((give, take), (sender, ended)) = (mpsc::channel(), mpsc::channel());
        assert!(on_wake(&mut flushed, move || {
            let handles: (Device, Buffer, Submission) = take.recv().unwrap();
            match by_drop {
                true => drop(handles),
                false => handles.0.destroy().unwrap(),
            }
            sender.send(std::thread::current().name().map(String::from)).unwrap();
        }));
        give.send((device, buffer, flushed)).unwrap();
        drop(stall);
        assert_eq!(ended.recv().unwrap().as_deref(), Some("vkbuf completion"));
        assert_eq!(sim.live_objects(), 0);
    }
}

#[test]
fn an_executor_may_drop_a_simulated_devices_last_future_under_the_mutex_that_its_waker_takes() {
    for is_being_woken in [true, false] {
        let (_watchdog, sim) = (Watchdog::start(), Sim::new(Profile::NO_BAR));
        let device = sim.open(DeviceOptions::new().completion_thread(is_being_woken)).unwrap();
        let (stall, tasks) = (sim.stall(), Arc::new(Mutex::new(())));
        drop(device.create_buffer_init(None, RW, &[1u32]).unwrap());
        let mut flushed = device.queue().flush().unwrap();
        let (wakers, (sender, entered)) = (Arc::clone(&tasks), mpsc::channel());
        assert!(on_wake(&mut flushed, move || {
            sender.send(()).unwrap();
            drop(wakers.lock());
        }));
        drop(device);

        let _executor = tasks.lock().unwrap();
        drop(stall);
        if is_being_woken {
            entered.recv().unwrap();
        }
        assert_ne!(sim.live_objects(), 0);
        drop(flushed);
        assert_eq!(sim.live_objects(), 0);
    }
}

#[test]
fn a_waker_that_panics_does_not_keep_later_futures_asleep() {
    let gpu = Gpu::new();
    let (gate, _buffer, _map) = held_map(&gpu, || std::panic::resume_unwind(Box::new(())));
    let mut later = gpu.queue.flush().unwrap();
    let wakes = Wakes::of(&mut later);
    assert_eq!(wakes.count(), 0);
    gate.open();
    until(|| wakes.count() == 1);
}

#[test]
fn an_error_handler_may_call_back_on_eight_threads() {
    let (_watchdog, device) = (Watchdog::start(), webgpu_device());
    let (inner, (sender, handled)) = (device.clone(), mpsc::channel());
    device.on_uncaptured_error(move |_| {
        inner.push_error_scope(webgpu::ErrorFilter::Validation);
        inner.create_command_encoder(None).pop_debug_group();
        sender.send(inner.pop_error_scope().is_ok() && call_back(inner.inner()).is_ok()).unwrap();
    });
    let usage = BufferUsages::empty();
    let descriptor = BufferDescriptor { label: None, size: 4, usage, mapped_at_creation: false };
    on_threads(8, |_| drop(device.create_buffer(&descriptor).unwrap()));
    assert_eq!(Vec::from_iter(handled.try_iter()), [true; 8]);
    device.on_uncaptured_error(drop);
}
