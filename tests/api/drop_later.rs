use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use vkbuf::*;

use crate::common::*;

/// Runs its closure when it is dropped.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

fn counted(queue: &Queue) -> Arc<AtomicU32> {
    let drops = Arc::new(AtomicU32::new(0));
    let own = Arc::clone(&drops);
    queue.drop_later(OnDrop(move || _ = own.fetch_add(1, SeqCst)));
    drops
}

#[test]
fn a_value_waits_for_the_programs_next_submit_and_not_for_one_of_vkbufs_own() {
    let gpu = Gpu::staged();
    let (buffer, drops) = (gpu.filled(RW, &[1; 4]), counted(&gpu.queue));
    gpu.read(&buffer);
    gpu.trim();
    let gate = gpu.hold();
    gpu.poll().unwrap();
    assert_eq!(drops.load(SeqCst), 0);
    gate.open();
    gpu.finish();
    assert_eq!(drops.load(SeqCst), 1);
}

#[test]
fn a_refused_submit_is_not_the_next() {
    let gpu = Gpu::new();
    let (mapped, drops) = (gpu.try_buffer(4, RW, true).unwrap(), counted(&gpu.queue));
    gpu.run(|encoder| encoder.clear_buffer(&mapped, 0, None)).unwrap_err();
    gpu.trim();
    assert_eq!(drops.load(SeqCst), 0);
    gpu.finish();
    assert_eq!(drops.load(SeqCst), 1);
}

#[test]
fn the_end_of_the_device_drops_every_value_once() {
    let gpu = Gpu::new();
    let before = counted(&gpu.queue);
    gpu.destroy().unwrap();
    assert_eq!([before, counted(&gpu.queue)].map(|drops| drops.load(SeqCst)), [1, 1]);
    let by_drop = counted(&Device::new(DeviceOptions::new()).unwrap().queue());
    assert_eq!(by_drop.load(SeqCst), 1);
}

#[test]
fn a_drop_may_use_the_buffer_of_a_long_write_that_was_under_way() {
    let gpu = Gpu::with(DeviceOptions::new().direct_writes(false).staging_budget(4096));
    let (buffer, data) = (gpu.buffer(100_000, RW), noise(100_000, 1));
    let (queue, same, seen) = (gpu.queue.clone(), buffer.clone(), Arc::new(AtomicU32::new(0)));
    let own = Arc::clone(&seen);
    gpu.queue.drop_later(OnDrop(move || {
        own.store(queue.read_buffer(&same, ..).unwrap().wait().unwrap().len() as u32, SeqCst);
        queue.drop_later(());
    }));
    gpu.queue.flush().unwrap();
    gpu.queue.write_buffer(&buffer, 0, &data).unwrap();
    gpu.finish();
    assert_eq!((seen.load(SeqCst), gpu.read(&buffer) == data), (100_000, true));
}

#[test]
fn destroying_the_device_is_refused_inside_a_drop() {
    let (gpu, (sender, results)) = (Gpu::new(), std::sync::mpsc::channel());
    let device = gpu.device.clone();
    gpu.queue.drop_later(OnDrop(move || sender.send(device.destroy()).unwrap()));
    gpu.finish();
    assert_fails(results.try_recv().unwrap(), ErrorKind::Operation, "destroy");
    gpu.destroy().unwrap();
}
