//! What vkbuf logs when a program ends a handle in a way that is probably a mistake. A process has one logger, so this
//! is a binary of its own.

mod common;

use std::fmt::Debug;
use std::sync::Mutex;

use common::*;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Logger;

impl Subscriber for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::WARN
    }
    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &_, text: &dyn Debug| {
            WARNINGS.lock().unwrap().push(format!("{text:?}"))
        });
    }
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn only_a_view_or_a_writer_that_is_dropped_and_a_guard_with_no_submit_are_warned_of() {
    tracing::subscriber::set_global_default(Logger).unwrap();
    let gpu = Gpu::new();
    let buffer = gpu.buffer(8, RW);
    let view = || gpu.queue.write_buffer_with(&buffer, 0, 8).unwrap();
    let writer = || gpu.queue.writer(&buffer).unwrap();
    WARNINGS.lock().unwrap().clear();

    view().discard();
    writer().discard();
    view().finish().and(writer().finish()).unwrap();
    let guard = buffer.share().unwrap();
    gpu.finish();
    drop(guard);
    assert_eq!(*WARNINGS.lock().unwrap(), [""; 0]);

    drop((view(), writer(), buffer.share().unwrap()));
    let warnings = WARNINGS.lock().unwrap().clone();
    assert_eq!(warnings.len(), 3, "{warnings:?}");
    for (warning, words) in warnings.iter().zip(["WriteView", "BufferWriter", "no submit"]) {
        assert!(warning.contains(words) && warning.contains(r#""test""#), "{warning}");
    }
}
