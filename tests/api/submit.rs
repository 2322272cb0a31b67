use vkbuf::ErrorKind::Validation;
use vkbuf::*;

use crate::common::*;

#[test]
fn a_buffers_state_is_checked_at_submit_and_not_when_encoding() {
    let gpu = Gpu::new();
    let buffer = gpu.try_buffer(8, READBACK, true).unwrap();
    let clear = || gpu.encode(|e| e.clear_buffer(&buffer, 0, Some(0))).unwrap();
    assert_fails(gpu.queue.submit([clear()]), Validation, r#"submit: "test" is mapped"#);
    let recorded_while_mapped = clear();
    buffer.unmap().unwrap();
    gpu.queue.submit([recorded_while_mapped]).unwrap();
    let gate = gpu.hold();
    gpu.queue.submit([clear()]).unwrap();
    let _map = buffer.map_async(MapMode::Read, ..).unwrap();
    assert_fails(gpu.queue.submit([clear()]), Validation, "map pending");
    drop(gate);
    buffer.destroy();
    assert_fails(gpu.queue.submit([clear()]), Validation, "destroyed");
}

#[test]
fn a_refused_submit_runs_nothing_loses_no_write_and_spends_no_value() {
    let (gpu, other) = (Gpu::staged(), Gpu::new());
    let (kept, fresh, destroyed) = (gpu.filled(RW, &[1; 8]), gpu.buffer(8, RW), gpu.buffer(8, RW));
    destroyed.destroy();
    let before = gpu.queue.flush().unwrap().value();
    gpu.queue.write_buffer(&kept, 4, &[2u8; 4]).unwrap();
    let fill = |buffer| gpu.encode(|e| e.fill_buffer(buffer, 0, None, !0)).unwrap();
    assert_fails(
        gpu.queue.submit([fill(&kept), fill(&fresh), fill(&destroyed)]),
        Validation,
        "destroyed",
    );
    assert_fails(
        gpu.queue.submit([fill(&kept), other.encode(|_| Ok(())).unwrap()]),
        Validation,
        "another device",
    );
    assert_eq!(gpu.queue.flush().unwrap().value(), before + 1);
    assert_eq!((gpu.read(&kept), gpu.read(&fresh)), ([[1; 4], [2; 4]].concat(), vec![0; 8]));
}

#[test]
fn zeroing_follows_the_order_of_submits_and_not_of_recording() {
    let gpu = Gpu::new();
    let (a, b) = (gpu.buffer(8, RW), gpu.buffer(8, RW));
    let copy = gpu.encode(|e| e.copy_buffer_to_buffer(&a, 0, &b, 0, None)).unwrap();
    let never_submitted = gpu.encode(|e| e.fill_buffer(&a, 0, None, !0)).unwrap();
    let fill = gpu.encode(|e| e.fill_buffer(&a, 4, None, 0x0505_0505)).unwrap();
    gpu.queue.submit([fill, copy]).unwrap();
    drop(never_submitted);
    assert_eq!(gpu.read(&b), [[0; 4], [5; 4]].concat());
}

#[test]
fn submitted_work_completes_after_its_buffer_is_destroyed() {
    let gpu = Gpu::new();
    let (source, copy) = (gpu.filled(RW, &[3; 256]), gpu.buffer(256, RW));
    let gate = gpu.hold();
    gpu.run(|e| e.copy_buffer_to_buffer(&source, 0, &copy, 0, None)).unwrap();
    source.destroy();
    let _would_reuse_it = gpu.create_buffer_init(None, RW, &[8u8; 256]).unwrap();
    assert_eq!(gpu.memory_report().pending_free_bytes, 256);
    drop(gate);
    assert_eq!(gpu.read(&copy), [3; 256]);
    assert_eq!(gpu.memory_report().pending_free_bytes, 0);
}

#[test]
fn work_done_settles_in_order_and_after_earlier_maps() {
    let gpu = Gpu::staged();
    let buffer = gpu.buffer(4, READBACK);
    let gate = gpu.hold();
    let first = gpu.queue.on_submitted_work_done().unwrap();
    gpu.queue.write_buffer(&buffer, 0, &[9u8; 4]).unwrap();
    drop(buffer.map_async(MapMode::Read, ..).unwrap());
    let second = gpu.queue.on_submitted_work_done().unwrap();
    assert!(!first.is_ready() && !second.is_ready());
    drop(gate);
    second.wait().unwrap();
    assert_eq!(*buffer.get_mapped_range(..).unwrap(), [9; 4]);
    assert!(first.is_ready());
}

#[test]
fn one_encoder_may_use_many_buffers() {
    let gpu = Gpu::new();
    let buffers = Vec::from_iter((0..30).map(|_| gpu.buffer(8, RW)));
    gpu.queue.write_buffer(&buffers[0], 0, &[1u8; 4]).unwrap();
    let chain = |e: &mut CommandEncoder| {
        buffers
            .windows(2)
            .try_for_each(|pair| e.copy_buffer_to_buffer(&pair[0], 0, &pair[1], 0, None))
    };
    gpu.run(chain).unwrap();
    assert_eq!(gpu.read(&buffers[29]), [[1; 4], [0; 4]].concat());
    buffers[20].destroy();
    assert_fails(gpu.run(chain), Validation, "destroyed");
}
