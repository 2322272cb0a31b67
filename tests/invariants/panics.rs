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

const BEFORE: u8 = 1;
const AFTER: u8 = 2;

/// A device whose queue locks panic once, before or after their work, when that moment is stored.
fn with_panicking_locks(profile: Profile) -> (Gpu, Arc<AtomicU8>) {
    let (sim, armed) = (Sim::new(profile), Arc::new(AtomicU8::new(0)));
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
    // SAFETY: one thread uses the queues, and the simulated device is described truly.
    let device = unsafe {
        let mut raw = sim.raw().queue_lock(QueueLock::from_fn(section.clone()));
        if let Some((_, _, lock)) = &mut raw.transfer_queue {
            *lock = QueueLock::from_fn(section);
        }
        Device::from_raw(raw, DeviceOptions::new())
    };
    (Gpu::adopt(device.unwrap(), Some(sim)), armed)
}

#[test]
fn a_queue_lock_that_panics_undoes_the_submit_only_if_vulkan_has_not_had_it() {
    for (moment, byte) in [(BEFORE, 0), (AFTER, 255)] {
        let (gpu, armed) = with_panicking_locks(Profile::NO_BAR);
        let bytes = after_a_panicking_submit(&gpu, |submit| {
            armed.store(moment, SeqCst);
            submit();
        });
        assert_bytes(&bytes, &[byte; 64]);
    }
}

#[test]
fn an_uploader_goes_on_after_a_panic_in_its_send() {
    for profile in [Profile::NO_BAR, Profile::TRANSFER_QUEUE] {
        for moment in [BEFORE, AFTER] {
            let (gpu, armed) = with_panicking_locks(profile);
            let (first, second) = (gpu.buffer(256, RW), gpu.buffer(4096, RW));
            let mut uploader = gpu.create_uploader(UploaderOptions::new().budget(1024)).unwrap();
            uploader.write_buffer(&first, 0, &[255u8; 256]).unwrap();
            armed.store(moment, SeqCst);
            assert!(catch_unwind(AssertUnwindSafe(|| uploader.flush())).is_err());
            // This needs the staging that the interrupted submit had.
            uploader.write_buffer(&second, 0, sample(1, 4096)).unwrap();
            uploader.flush().unwrap().wait().unwrap();
            assert_bytes(&gpu.read(&first), &[255; 256]);
            assert_bytes(&gpu.read(&second), sample(1, 4096));
        }
    }
}
