//! `record_raw`: the engine's commands among vkbuf's.

use std::panic::{AssertUnwindSafe, catch_unwind};

use vkbuf::ash::vk::{AccessFlags2 as Access, PipelineStageFlags2 as Stage};
use vkbuf::*;

use crate::common::{READBACK, RW, assert_fails, noise};
use crate::compute::{Compute, GROUP_SIZE};
use crate::engine::{Engine, squares};

fn reads(buffer: &Buffer) -> BufferUse<'_> {
    BufferUse::new(buffer, Stage::TRANSFER, Access::TRANSFER_READ)
}

fn writes(buffer: &Buffer) -> BufferUse<'_> {
    BufferUse::new(buffer, Stage::TRANSFER, Access::TRANSFER_WRITE)
}

fn record(
    encoder: &mut CommandEncoder,
    uses: &[BufferUse<'_>],
    commands: impl FnOnce(ash::vk::CommandBuffer),
) -> Result<()> {
    // SAFETY: each test declares what it touches.
    unsafe { encoder.record_raw(uses, |recorder| commands(recorder.command_buffer())) }
}

#[test]
fn what_a_shader_writes_to_a_fresh_buffer_survives_and_the_rest_is_zero() {
    let engine = Engine::new();
    let gpu = engine.lend();
    for words in [1000, 100_000] {
        let size = u64::from(words) * 4;
        drop(gpu.filled(RW, &noise(size as usize, 1)));
        let buffer = gpu.buffer(size, BufferUsages::STORAGE | RW);
        // SAFETY: the read below outwaits the dispatch.
        let shader = unsafe {
            Compute::new(
                &engine.device,
                include_bytes!("../../shaders/squares.spv"),
                &[buffer.raw().descriptor()],
            )
        }
        .unwrap();
        let uses = [BufferUse::new(&buffer, Stage::COMPUTE_SHADER, Access::SHADER_WRITE)];
        // SAFETY: the queue has compute.
        let dispatch = |commands| unsafe { shader.dispatch(commands, 3 * GROUP_SIZE) };
        gpu.run(|encoder| record(encoder, &uses, dispatch)).unwrap();
        assert_eq!(gpu.read(&buffer), squares(3 * GROUP_SIZE, words));
    }
}

#[test]
fn a_range_is_zeroed_first_unless_the_use_overwrites_it() {
    let engine = Engine::new();
    let gpu = engine.lend();
    for (overwrites, zeroed) in [(false, 4096), (true, 0)] {
        let buffer = gpu.buffer(4096, RW);
        let used = if overwrites { writes(&buffer).overwrites() } else { writes(&buffer) };
        let cost = gpu.cost(|| {
            gpu.run(|encoder| {
                record(encoder, &[used], |commands| engine.fill(commands, buffer.raw(), 4096, 9))
            })
            .unwrap();
        });
        assert_eq!((cost.bytes_zeroed, gpu.read(&buffer)), (zeroed, vec![9; 4096]));
    }
}

#[test]
fn an_overwrite_that_is_never_submitted_leaves_zeros() {
    let engine = Engine::new();
    let gpu = engine.lend();
    drop(gpu.filled(RW, &noise(4096, 1)));
    let buffer = gpu.buffer(4096, RW);
    let uses = [writes(&buffer).overwrites()];
    drop(gpu.encode(|encoder| {
        record(encoder, &uses, |commands| engine.fill(commands, buffer.raw(), 4096, 9))
    }));
    assert_eq!(gpu.read(&buffer), [0; 4096]);
}

#[test]
fn raw_commands_run_in_order_among_vkbufs() {
    let engine = Engine::new();
    let gpu = engine.lend();
    let (a, b, readback) = (gpu.buffer(64, RW), gpu.buffer(64, RW), gpu.buffer(64, READBACK));
    gpu.run(|encoder| {
        encoder.write_buffer(&a, 0, &[1u8; 64])?;
        record(encoder, &[reads(&a), writes(&b)], |commands| {
            engine.copy(commands, a.raw(), b.raw())
        })?;
        encoder.clear_buffer(&a, 0, None)?;
        record(encoder, &[writes(&b).range(..16)], |commands| {
            engine.fill(commands, b.raw(), 16, 2)
        })?;
        encoder.clear_buffer(&b, 8, Some(16))?;
        record(encoder, &[reads(&b), writes(&readback)], |commands| {
            engine.copy(commands, b.raw(), readback.raw())
        })
    })
    .unwrap();
    assert_eq!(gpu.read(&readback), [&[2; 8][..], &[0; 16], &[1; 40]].concat());
    assert_eq!(gpu.read(&a), [0; 64]);
}

#[test]
fn only_uses_that_conflict_get_a_barrier() {
    let engine = Engine::new();
    let gpu = engine.lend();
    let buffer = gpu.filled(RW, &[1; 256]);
    let barriers = |uses: &[BufferUse<'_>]| {
        let work = |encoder: &mut CommandEncoder| {
            uses.iter().try_for_each(|&used| record(encoder, &[used], |_| {}))
        };
        gpu.cost(|| drop(gpu.run(work).unwrap())).barriers
    };
    let alone = barriers(&[writes(&buffer)]);
    assert_eq!(barriers(&[reads(&buffer), reads(&buffer)]), alone);
    assert_eq!(barriers(&[writes(&buffer).range(..128), reads(&buffer).range(128..)]), alone);
    assert_eq!(barriers(&[writes(&buffer).range(..129), reads(&buffer).range(128..)]), alone + 1);
}

/// Bits 26 to 30 are stages of `vkCmdPipelineBarrier2` alone, and the layer refuses them in the older call.
#[test]
fn a_use_at_a_stage_that_only_synchronization2_has_gets_a_valid_barrier() {
    let engine = Engine::new();
    let gpu = engine.lend();
    for bit in 26..=30 {
        let buffer = gpu.filled(RW | BufferUsages::STORAGE, &[1; 64]);
        let uses = [BufferUse::new(&buffer, Stage::from_raw(1 << bit), Access::SHADER_WRITE)];
        let commands = |encoder: &mut CommandEncoder| {
            record(encoder, &uses, |_| {})?;
            encoder.clear_buffer(&buffer, 0, None)
        };
        assert!(gpu.cost(|| drop(gpu.run(commands).unwrap())).barriers > 0);
        assert_eq!(gpu.read(&buffer), [0; 64]);
    }
}

#[test]
fn a_declared_use_is_validated_before_the_closure_runs() {
    let engine = Engine::new();
    let gpu = engine.lend();
    let (buffer, destroyed, foreign) =
        (gpu.buffer(64, BufferUsages::COPY_SRC), gpu.buffer(64, RW), engine.host.buffer(64, RW));
    destroyed.destroy();
    let attempt =
        |used| gpu.encode(|encoder| record(encoder, &[used], |_| panic!("the closure ran")));
    for (used, words) in [
        (writes(&buffer), "COPY_DST"),
        (BufferUse::new(&buffer, Stage::VERTEX_INPUT, Access::VERTEX_ATTRIBUTE_READ), "VERTEX"),
        (BufferUse::new(&buffer, Stage::COMPUTE_SHADER, Access::SHADER_WRITE), "STORAGE"),
        (BufferUse::new(&buffer, Stage::TRANSFER, Access::NONE), "access"),
        (reads(&buffer).overwrites(), "access"),
        (reads(&buffer).range(..65), "past the end"),
        (reads(&destroyed), "destroyed"),
        (reads(&foreign), "another device"),
    ] {
        assert_fails(attempt(used), ErrorKind::Validation, words);
    }
    gpu.run(|encoder| record(encoder, &[reads(&buffer).range(63..64)], |_| {})).unwrap();
}

#[test]
fn a_declared_buffer_must_be_unmapped_at_submit() {
    let engine = Engine::new();
    let gpu = engine.lend();
    let buffer = gpu.try_buffer(64, RW, true).unwrap();
    assert_fails(
        gpu.run(|encoder| record(encoder, &[reads(&buffer)], |_| {})),
        ErrorKind::Validation,
        "mapped",
    );
}

#[test]
fn a_closure_may_call_vkbuf_or_panic() {
    let engine = Engine::new();
    let gpu = engine.lend();
    let buffer = gpu.buffer(1 << 20, RW);
    let panicked = catch_unwind(AssertUnwindSafe(|| {
        gpu.encode(|encoder| {
            record(encoder, &[writes(&buffer)], |commands| {
                buffer.destroy();
                gpu.finish();
                gpu.trim();
                // The layer would report a handle that had been destroyed.
                engine.fill(commands, buffer.raw(), 64, 1);
                std::panic::resume_unwind(Box::new("on purpose"));
            })
        })
    }));
    assert_eq!(panicked.err().unwrap().downcast_ref(), Some(&"on purpose"));
    assert_eq!(gpu.memory_report().buffers, 0);
    assert_eq!(gpu.read(&gpu.filled(RW, &[3; 4])), [3; 4]);
}

#[test]
#[should_panic = "SYNC-HAZARD"]
fn a_hazard_inside_one_command_buffer_fails_its_test() {
    let engine = Engine::new();
    let gpu = engine.lend();
    let buffer = gpu.buffer(64, RW);
    let twice = |commands| (1..3).for_each(|byte| engine.fill(commands, buffer.raw(), 64, byte));
    gpu.run(|encoder| record(encoder, &[writes(&buffer)], twice)).unwrap();
}
