use vkbuf::ErrorKind::{Abort, DeviceLost, Operation, Unsupported};
use vkbuf::*;

use crate::common::*;

#[test]
fn handles_cross_threads() {
    use std::panic::{RefUnwindSafe, UnwindSafe};
    fn owned<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    fn shared<T: Clone + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    let _ = [
        shared::<Device>,
        shared::<Queue>,
        shared::<Buffer>,
        shared::<Submission>,
        shared::<Error>,
        shared::<ReadBytes>,
        shared::<QueueLock>,
        shared::<ArenaOptions>,
        shared::<ShareOptions>,
        shared::<UploaderOptions>,
    ];
    let _ = [
        owned::<CommandEncoder>,
        owned::<CommandBuffer>,
        owned::<Pending<ReadBytes>>,
        owned::<BufferView>,
        owned::<BufferViewMut>,
        owned::<SharedBuffer>,
        owned::<Arena>,
        owned::<ArenaFrame>,
        owned::<BufferWriter>,
        owned::<Uploader>,
        owned::<WriteView>,
    ];
    // No signature shows these auto traits.
    fn unnamed<T: Send + Sync>(_: T) {}
    let _ = |device: webgpu::Device, stats: Stats| {
        unnamed((stats.counters(), device.limits().iter(), device.lost()));
    };
    let _ = (unnamed::<ArenaSlice<'_>>, unnamed::<ImportOptions>);
    let gpu = Gpu::new();
    let buffer = gpu.buffer(4, RW);
    let commands = std::thread::scope(|scope| {
        scope.spawn(|| gpu.encode(|e| e.fill_buffer(&buffer, 0, None, !0))).join()
    });
    gpu.queue.submit(commands.unwrap()).unwrap();
    assert_eq!(gpu.read(&buffer), [255; 4]);
}

#[test]
fn an_adapter_is_picked_by_index_or_name() {
    let first = Device::adapters().unwrap().remove(0);
    for wanted in ["0".to_owned(), first.name[..4].to_uppercase()] {
        assert_eq!(*Gpu::plain(DeviceOptions::new().adapter(wanted)).info(), first);
    }
    for wanted in ["99", "no such card"] {
        assert_fails(
            Device::new(DeviceOptions::new().adapter(wanted)),
            Unsupported,
            &format!("0: {}", first.name),
        );
    }
}

#[test]
fn an_option_that_cannot_be_honoured_is_an_error() {
    let new = DeviceOptions::new;
    assert_fails(Device::new(new().staging_budget(1023)), Unsupported, "the least is 1024");
    assert_fails(Device::new(new().copy_threads(0)), Unsupported, "1 to 64");
    assert_fails(Device::new(new().max_buffer_size(u64::MAX)), Unsupported, "the adapter allows");
}

#[test]
fn the_largest_staging_budget_takes_only_what_is_needed() {
    let gpu = Gpu::with(DeviceOptions::new().staging_budget(u64::MAX).direct_writes(false));
    assert_eq!(gpu.read(&gpu.filled(RW, &[1; 4])), [1; 4]);
    assert!(gpu.memory_report().staging_bytes <= 64 << 20);
}

#[test]
fn after_destroy_pending_results_have_completed_and_calls_fail() {
    let gpu = Gpu::new();
    let (buffer, mappable, mapped) =
        (gpu.buffer(8, RW), gpu.buffer(8, READBACK), gpu.try_buffer(8, RW, true).unwrap());
    let commands = gpu.encode(|e| e.clear_buffer(&buffer, 0, None)).unwrap();
    let done = gpu.run(|e| e.clear_buffer(&mappable, 0, None)).unwrap();
    let map = mappable.map_async(MapMode::Read, ..).unwrap();
    assert_eq!(gpu.lost(), None);
    gpu.destroy().unwrap();
    assert_eq!((gpu.lost(), mapped.map_state()), (Some(LostReason::Destroyed), MapState::Unmapped));
    done.wait().unwrap();
    assert_fails(map.wait(), Abort, "map_async");
    assert_fails(gpu.try_buffer(8, RW, false), DeviceLost, "is destroyed");
    assert_fails(gpu.queue.write_buffer(&buffer, 0, &[1u32]), DeviceLost, "write_buffer");
    assert_fails(gpu.queue.read_buffer(&buffer, ..), DeviceLost, "read_buffer");
    assert_fails(gpu.queue.submit([commands]), DeviceLost, "submit");
    assert_fails(mappable.map_async(MapMode::Read, ..), DeviceLost, "map_async");
    assert_fails(gpu.encode(|_| Ok(())), DeviceLost, "finish");
    assert_fails(gpu.poll(), DeviceLost, "poll");
    assert_eq!((gpu.memory_report().allocated_bytes, gpu.memory_report().staging_bytes), (0, 0));
}

#[test]
fn a_live_view_holds_off_destroy_and_is_named() {
    let gpu = Gpu::new();
    let buffer = gpu.try_buffer(8, RW, true).unwrap();
    let mut view = buffer.get_mapped_range_mut(..).unwrap();
    assert_fails(gpu.destroy(), Operation, r#"destroy: a view of "test" is still in use"#);
    assert_eq!(gpu.lost(), None);
    view.fill(1);
    assert_eq!(*view, [1; 8]);
    drop(view);
    gpu.destroy().unwrap();
}

#[test]
fn trim_gives_back_everything_that_is_idle() {
    let gpu = Gpu::staged();
    let buffers = [100, 1 << 20].map(|size| gpu.filled(RW, &noise(size, 1)));
    let report = gpu.memory_report();
    assert_eq!((report.buffers, report.buffer_bytes), (2, 100 + (1 << 20)));
    assert!(
        report.kept_bytes > 0 && report.allocated_bytes >= report.kept_bytes + report.buffer_bytes
    );
    gpu.trim();
    assert_eq!((gpu.memory_report().kept_bytes, gpu.read(&buffers[0])), (0, noise(100, 1)));
    drop(buffers);
    gpu.trim();
    assert_eq!(gpu.memory_report().allocated_bytes, 0);
    assert_eq!(gpu.read(&gpu.filled(RW, &[2; 4])), [2; 4]);
}

/// NVIDIA's driver crashes at the exit of such a thread if it has been unloaded meanwhile.
#[test]
fn threads_open_and_close_devices_and_then_exit() {
    let closed = std::sync::Barrier::new(3);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let opened = Device::new(DeviceOptions::new()).map(|device| device.destroy());
                closed.wait();
                opened.unwrap().unwrap();
            });
        }
    });
}
