//! A logger and the queue lock's function run in the middle of a submit, and either may panic.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};
use vkbuf::*;

use crate::common::*;
use crate::sim::{Profile, Sim};
use crate::support::*;

/// Lets this many of its calls pass, and panics in the next.
struct PanickingLogger(AtomicU8);

impl PanickingLogger {
    fn count(&self) {
        if self.0.fetch_sub(1, SeqCst) == 0 {
            resume_unwind(Box::new(()));
        }
    }
}

impl Subscriber for PanickingLogger {
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        self.count();
        Id::from_u64(1)
    }

    fn enter(&self, _: &Id) {
        self.count();
    }

    fn exit(&self, _: &Id) {
        self.count();
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_span()
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
}

/// Has `run` submit a fill of a fresh buffer behind a pending write, and returns the buffer's bytes.
fn after_a_panicking_submit(gpu: &Gpu, run: impl FnOnce(&dyn Fn())) -> Vec<u8> {
    let (fresh, written) = (gpu.buffer(64, RW), gpu.buffer(4, RW));
    gpu.queue.write_buffer(&written, 0, &[1u8; 4]).unwrap();
    let submit = || drop(gpu.run(|encoder| encoder.fill_buffer(&fresh, 0, None, !0)));
    assert!(catch_unwind(AssertUnwindSafe(|| run(&submit))).is_err());
    assert_eq!(gpu.read(&written), [1; 4]);
    gpu.read(&fresh)
}

#[test]
fn a_logger_that_panics_during_a_submit_leaves_zeros_unless_vulkan_has_had_it() {
    // With only one logger, `tracing` would let a thread that has none turn the span off for all.
    let _second = tracing::Dispatch::new(PanickingLogger(u8::MAX.into()));
    // The submit's span is made, entered and left.
    for (calls, byte) in [(0, 0), (1, 0), (2, 255)] {
        let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new());
        let bytes = after_a_panicking_submit(&gpu, |submit| {
            tracing::subscriber::with_default(PanickingLogger(calls.into()), submit)
        });
        assert_bytes(&bytes, &[byte; 64]);
        assert_eq!(gpu.queue.flush().unwrap().value(), sim.calls_to("vkQueueSubmit"));
    }
}

#[test]
fn a_queue_lock_that_panics_undoes_the_submit_only_if_vulkan_has_not_had_it() {
    const BEFORE: u8 = 1;
    const AFTER: u8 = 2;
    for (moment, byte) in [(BEFORE, 0), (AFTER, 255)] {
        let (sim, armed) = (Sim::new(Profile::NO_BAR), Arc::new(AtomicU8::new(0)));
        let trigger = Arc::clone(&armed);
        let section = move |work: &mut dyn FnMut()| {
            let moment = trigger.swap(0, SeqCst);
            if moment != BEFORE {
                work();
            }
            if moment != 0 {
                resume_unwind(Box::new(()));
            }
        };
        // SAFETY: one thread uses the queue, and the simulated device is described truly.
        let device = unsafe {
            Device::from_raw(
                sim.raw().queue_lock(QueueLock::from_fn(section)),
                DeviceOptions::new(),
            )
        };
        let gpu = Gpu::adopt(device.unwrap(), Some(sim));
        let bytes = after_a_panicking_submit(&gpu, |submit| {
            armed.store(moment, SeqCst);
            submit();
        });
        assert_bytes(&bytes, &[byte; 64]);
    }
}
