//! Error scopes, uncaptured errors, and a destroyed device.

use std::fmt::{self, Write};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Waker};
use std::thread;

use vkbuf::webgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
use vkbuf::webgpu::ExceptionKind::{Abort, Operation, Range};
use vkbuf::webgpu::{Device, MAP_MODE_READ};
use vkbuf::{BufferDescriptor, BufferUsages as Usages, LostReason};

use crate::support::{Fixture, adapter, descriptor, thrown};

/// Raises a validation error that mentions `label`.
fn fail(device: &Device, label: &str) {
    let label = Some(label);
    device
        .create_buffer(&BufferDescriptor { label, ..descriptor(4, Usages::empty(), false) })
        .unwrap();
}

fn pop(device: &Device) -> String {
    device.pop_error_scope().unwrap().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn the_innermost_scope_of_its_class_takes_an_error_and_keeps_the_first() {
    let gpu = Fixture::new();
    for filter in [Validation, Validation, Internal, OutOfMemory] {
        gpu.push_error_scope(filter);
    }
    fail(&gpu, "first");
    fail(&gpu, "second");
    assert_eq!([pop(&gpu), pop(&gpu)], ["", ""]);
    assert!(pop(&gpu).contains("first"));
    assert_eq!(pop(&gpu), "");
    assert_eq!(thrown(gpu.pop_error_scope()), Some(Operation));
}

#[test]
fn scopes_nest_to_any_depth() {
    let gpu = Fixture::new();
    gpu.push_error_scope(Validation);
    for _ in 0..100_000 {
        gpu.push_error_scope(Internal);
        fail(&gpu, "deep");
    }
    assert!((0..100_000).all(|_| pop(&gpu).is_empty()));
    assert!(pop(&gpu).contains("deep"));
}

#[test]
fn each_thread_has_its_own_scopes() {
    let gpu = Fixture::new();
    let device: &Device = &gpu;
    device.push_error_scope(Validation);
    thread::scope(|scope| {
        scope.spawn(|| {
            assert_eq!(thrown(device.pop_error_scope()), Some(Operation));
            fail(device, "stray");
            device.push_error_scope(Validation);
            fail(device, "caught");
            assert!(pop(device).contains("caught"));
        });
    });
    assert_eq!(pop(device), "");
    assert!(gpu.uncaptured.try_recv().unwrap().to_string().contains("stray"));
}

#[test]
fn the_handler_may_call_the_device() {
    let gpu = Fixture::new();
    let (buffer, (sender, receiver)) = (gpu.readable(4), mpsc::channel());
    let (device, own) = (Device::clone(&gpu), buffer.clone());
    gpu.on_uncaptured_error(move |error| {
        own.unmap();
        device.on_uncaptured_error(drop);
        device.push_error_scope(Validation);
        fail(&device, "nested");
        sender.send((error.filter(), pop(&device).contains("nested"))).unwrap();
    });
    let mapped = buffer.map_async(0, 0, None).unwrap();
    assert_eq!(receiver.try_recv(), Ok((Validation, true)));
    assert_eq!(thrown(mapped.wait()), Some(Abort));
}

/// Collects the text of the events at level `ERROR`.
#[derive(Default)]
struct Log(Mutex<String>);

impl tracing::Subscriber for Log {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        *metadata.level() == tracing::Level::ERROR
    }
    fn event(&self, event: &tracing::Event<'_>) {
        let mut text = self.0.lock().unwrap();
        event.record(&mut |_: &_, value: &dyn fmt::Debug| write!(text, "{value:?}").unwrap());
    }
    fn new_span(&self, _: &tracing::span::Attributes<'_>) -> tracing::Id {
        tracing::Id::from_u64(1)
    }
    fn record(&self, _: &tracing::Id, _: &tracing::span::Record<'_>) {}
    fn record_follows_from(&self, _: &tracing::Id, _: &tracing::Id) {}
    fn enter(&self, _: &tracing::Id) {}
    fn exit(&self, _: &tracing::Id) {}
}

#[test]
fn an_error_is_logged_only_if_there_is_no_handler() {
    let (device, log) = (adapter().request_device(&[], &[]).unwrap(), Arc::new(Log::default()));
    tracing::subscriber::with_default(Arc::clone(&log), || {
        fail(&device, "logged");
        device.on_uncaptured_error(drop);
        fail(&device, "handled");
    });
    let text = log.0.lock().unwrap();
    assert!(text.contains("logged") && !text.contains("handled"), "{text}");
}

#[test]
fn a_destroyed_device_settles_everything_and_raises_nothing() {
    let gpu = Fixture::new();
    let mut lost = Box::pin(gpu.lost());
    assert!(lost.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    let lost = thread::spawn(|| pollster::block_on(lost));
    let buffer = gpu.readable(16);
    gpu.run(|encoder| encoder.clear_buffer(&buffer, 0, None));
    let done = gpu.queue().on_submitted_work_done();
    gpu.push_error_scope(Validation);
    fail(&gpu, "earlier");
    gpu.destroy();

    assert_eq!([lost.join().unwrap(), pollster::block_on(gpu.lost())], [LostReason::Destroyed; 2]);
    assert_eq!([pop(&gpu), pop(&gpu)], ["", ""]);
    fail(&gpu, "later");
    gpu.queue().write_buffer(&buffer, 1, &[0u32], 0, None).unwrap();
    gpu.run(|encoder| encoder.pop_debug_group());
    assert_eq!(thrown(buffer.map_async(MAP_MODE_READ, 0, None).unwrap().wait()), Some(Abort));
    done.wait();
    gpu.queue().on_submitted_work_done().wait();
}

#[test]
fn a_destroyed_device_still_throws_and_still_maps_at_creation() {
    let gpu = Fixture::new();
    gpu.destroy();
    assert_eq!(thrown(gpu.create_buffer(&descriptor(6, Usages::COPY_DST, true))), Some(Range));
    let buffer = gpu.filled(&[1, 2]);
    assert_eq!(thrown(gpu.queue().write_buffer(&buffer, 0, &[0u8], 0, None)), Some(Operation));
}

#[test]
fn destroy_frees_the_memory_of_mapped_buffers() {
    let gpu = Fixture::new();
    let buffer = gpu.create_buffer(&descriptor(1 << 20, Usages::VERTEX, true)).unwrap();
    let _range = buffer.get_mapped_range(0, None).unwrap();
    assert!(gpu.inner().memory_report().allocated_bytes >= 1 << 20);
    gpu.destroy();
    assert_eq!(gpu.inner().memory_report().allocated_bytes, 0);
}

#[test]
fn a_buffer_that_had_no_label_can_be_given_one() {
    let device = adapter().request_device(&[], &[]).unwrap();
    let usage = Usages::COPY_SRC;
    let descriptor = BufferDescriptor { label: None, size: 4, usage, mapped_at_creation: false };
    let buffer = device.create_buffer(&descriptor).unwrap();
    let message = || {
        device.push_error_scope(Validation);
        device.queue().write_buffer(&buffer, 0, &[0u32], 0, None).unwrap();
        device.pop_error_scope().unwrap().unwrap().to_string()
    };
    assert!(!message().contains('"'), "{}", message());
    buffer.set_label("late");
    assert!(message().contains(r#""late""#), "{}", message());
}
