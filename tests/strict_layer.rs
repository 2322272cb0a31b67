//! Proves that the layer under `make test-strict` is the recent one, with shader accesses checked.
//! Debian's layer misses the first hazard, and the recent one misses the second by default.

mod common;
#[path = "../examples/common/compute.rs"]
mod compute;

use vkbuf::ash::vk;
use vkbuf::*;

use common::{Gpu, RW};
use compute::{Compute, GROUP_SIZE};

/// Submits commands that vkbuf is told touch nothing, so that it adds no barrier.
fn submit_undeclared(gpu: &Gpu, record: impl FnOnce(vk::CommandBuffer)) {
    // SAFETY: the contract is broken on purpose, by races on bytes that nothing reads.
    gpu.run(|encoder| unsafe { encoder.record_raw(&[], |raw| record(raw.command_buffer())) })
        .unwrap();
}

fn fill(gpu: &Gpu, commands: vk::CommandBuffer, buffer: RawBuffer) {
    // SAFETY: the buffer is alive.
    unsafe {
        gpu.ash_device().cmd_fill_buffer(commands, buffer.handle, buffer.offset, buffer.size, 1)
    };
}

#[track_caller]
fn assert_hazard(gpu: &Gpu, call: &str) {
    gpu.finish();
    let messages = gpu.take_validation_messages();
    let caught =
        messages.iter().any(|message| message.contains("SYNC-HAZARD") && message.contains(call));
    assert!(caught, "the layer missed a planted hazard, so it is not the strict one: {messages:?}");
}

#[test]
fn the_layer_catches_a_hazard_across_submits() {
    // Otherwise the second submit might first see that the other has finished.
    let gpu = Gpu::plain(DeviceOptions::new().deterministic(true));
    let buffer = gpu.buffer(256, RW);
    (0..2).for_each(|_| submit_undeclared(&gpu, |commands| fill(&gpu, commands, buffer.raw())));
    assert_hazard(&gpu, "vkQueueSubmit");
}

#[test]
fn the_layer_catches_a_hazard_through_a_descriptor() {
    let gpu = Gpu::plain(DeviceOptions::new());
    let buffer = gpu.buffer(u64::from(GROUP_SIZE) * 4, BufferUsages::STORAGE | RW);
    // SAFETY: it is dropped after the queue has finished.
    let shader = unsafe {
        Compute::new(
            gpu.ash_device(),
            include_bytes!("../shaders/squares.spv"),
            &[buffer.raw().descriptor()],
        )
    }
    .unwrap();
    submit_undeclared(&gpu, |commands| {
        fill(&gpu, commands, buffer.raw());
        // SAFETY: the queue has compute.
        unsafe { shader.dispatch(commands, GROUP_SIZE) };
    });
    assert_hazard(&gpu, "vkCmdDispatch");
}
