//! A whole frame in one submit: vkbuf's commands and the engine's batches, in any order.

use ash::vk::{self, AccessFlags2 as Access, PipelineStageFlags2 as Stage};
use vkbuf::ErrorKind::{Abort, Validation};
use vkbuf::*;

use crate::common::*;
use crate::engine::{Engine, READ_WRITE};
use crate::sim::{Check, Profile};
use crate::support::*;

fn share(buffer: Buffer) -> SharedBuffer {
    let options =
        ShareOptions::new(Stage::TRANSFER, Access::TRANSFER_READ | Access::TRANSFER_WRITE);
    // SAFETY: the tests' engine only copies and fills.
    unsafe { buffer.share_with(options) }.unwrap()
}

/// A command buffer of the engine's that copies the start of `source` over all of `target`. It can be replayed.
fn copier(engine: &Engine, source: RawBuffer, target: RawBuffer) -> [vk::CommandBuffer; 1] {
    [engine.record_replayable(|commands| {
        engine.barrier(commands, READ_WRITE, READ_WRITE);
        engine.copy(
            commands,
            source.handle,
            target.handle,
            &[[source.offset, target.offset, target.size]],
        );
    })]
}

fn batch(commands: &[vk::CommandBuffer]) -> [vk::SubmitInfo<'_>; 1] {
    [vk::SubmitInfo::default().command_buffers(commands)]
}

fn step<'a>(gpu: &Gpu, record: impl FnOnce(&mut CommandEncoder) -> Result<()>) -> Step<'a> {
    Step::Commands(gpu.encode(record).unwrap())
}

fn read_step<'a>(gpu: &Gpu, buffer: &Buffer) -> (Step<'a>, Pending<ReadBytes>) {
    let mut encoder = gpu.create_command_encoder(None);
    let read = encoder.read_buffer(buffer, ..).unwrap();
    (Step::Commands(encoder.finish().unwrap()), read)
}

fn frame<'a>(gpu: &Gpu, steps: impl IntoIterator<Item = Step<'a>>) -> Result<Submission> {
    // SAFETY: the callers hold guards on what their batches use, unless the simulated device is to catch that.
    unsafe { gpu.queue.submit_frame(steps, vk::Fence::null()) }
}

#[test]
fn a_steady_frame_recorded_two_ahead_is_one_submit_with_no_allocation_and_sees_its_own_updates() {
    const RECORDS: u32 = 400;
    everywhere_with(DeviceOptions::new().deterministic(true), |gpu| {
        let engine = Engine::beside(gpu);
        let (objects, seen) =
            (share(gpu.buffer(64 * u64::from(RECORDS), RW)), share(gpu.buffer(128, RW)));
        let (draw, indices) =
            (copier(&engine, objects.raw(), seen.raw()), Vec::from_iter((0..RECORDS).rev()));
        let updates = |number: u32| {
            step(gpu, |encoder| {
                encoder.write_scattered(
                    objects.buffer(),
                    &indices,
                    &[[number; 16]; RECORDS as usize],
                )?;
                encoder.clear_buffer(objects.buffer(), 64, Some(64))
            })
        };
        let (mut ahead, mut bytes) =
            (std::collections::VecDeque::from([0, 1].map(updates)), [0u32; 32]);
        let draw = batch(&draw);
        let calls = || {
            gpu.sim.as_ref().map(|sim| {
                ["vkAllocateMemory", "vkCreateBuffer", "vkQueueSubmit"].map(|it| sim.calls_to(it))
            })
        };
        for number in 0..12 {
            let (before, called) = (gpu.stats(), calls());
            ahead.push_back(updates(number + 2));
            let (after, read) = read_step(gpu, seen.buffer());
            frame(gpu, [ahead.pop_front().unwrap(), Step::Raw(&draw), after]).unwrap();
            read.wait_into(bytemuck::cast_slice_mut(&mut bytes)).unwrap();
            assert_eq!(bytes[..], [[number; 16], [0; 16]].concat());
            let cost = gpu.stats() - before;
            if number > 1 {
                assert_eq!((cost.driver_allocations, cost.allocations, cost.submits), (0, 0, 1));
                assert_eq!(
                    calls(),
                    called.map(|[memory, buffers, submits]| [memory, buffers, submits + 1])
                );
            }
        }
    });
}

#[test]
fn uploads_replayed_batches_and_downloads_keep_their_order_in_one_submit() {
    everywhere(|gpu| {
        let (engine, [input, output]) =
            (Engine::beside(gpu), [(); 2].map(|()| share(gpu.buffer(64, RW))));
        let dispatch = copier(&engine, input.raw(), output.raw());
        let (dispatch, mut steps, mut reads) = (batch(&dispatch), Vec::new(), Vec::new());
        for seed in 0..3 {
            let (download, read) = read_step(gpu, output.buffer());
            let upload = step(gpu, |it| it.write_buffer(input.buffer(), 0, sample(seed, 64)));
            steps.extend([
                upload,
                Step::Raw(&[]),
                Step::Raw(&dispatch),
                step(gpu, |_| Ok(())),
                download,
            ]);
            reads.push(read);
        }
        assert_eq!(
            gpu.cost(|| drop(frame(gpu, steps).unwrap())).submits,
            2,
            "the frame, and the flush"
        );
        (0..)
            .zip(reads)
            .for_each(|(seed, read)| assert_bytes(&read.wait().unwrap(), sample(seed, 64)));
    });
}

#[test]
fn a_missing_barrier_on_either_side_of_a_raw_step_is_caught() {
    for (is_before, is_shared) in [(true, true), (false, true), (true, false), (false, false)] {
        let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new());
        let (engine, buffer) = (Engine::beside(&gpu), gpu.filled(RW, &[1; 64]));
        // With no guard, vkbuf puts no barrier round the engine's batch.
        let (_guard, RawBuffer { handle, offset, .. }) =
            (is_shared.then(|| share(buffer.clone())), buffer.raw());
        let fill = [engine.record(|commands| engine.fill(commands, handle, offset, 64, !0))];
        let fill = batch(&fill);
        let mut steps = [step(&gpu, |it| it.clear_buffer(&buffer, 0, None)), Step::Raw(&fill)];
        steps.rotate_left(usize::from(!is_before));
        frame(&gpu, steps).unwrap().wait().unwrap();
        let findings = sim.take_findings();
        assert_eq!(findings.iter().any(|it| it.check == Check::Hazard), !is_shared, "{findings:?}");
        assert!(findings.is_empty() || !is_shared, "{findings:?}");
    }
}

#[test]
fn only_commands_on_shared_buffers_get_barriers_and_adjacent_ones_share_them() {
    let (gpu, _sim) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new());
    let (own, shared) = (gpu.filled(RW, &[1; 8]), share(gpu.filled(RW, &[1; 8])));
    let barriers = |buffer: &Buffer| {
        let [first, second] =
            [0, 4].map(|at| step(&gpu, |it| it.clear_buffer(buffer, at, Some(4))));
        gpu.cost(|| drop(frame(&gpu, [Step::Raw(&[]), first, second, Step::Raw(&[])]).unwrap()))
            .barriers
    };
    assert_eq!((barriers(&own), barriers(shared.buffer())), (0, 2));
}

#[test]
fn a_refused_frame_submits_nothing_and_loses_no_write() {
    let ((gpu, sim), other) = (Gpu::simulated(Profile::NO_BAR, DeviceOptions::new()), Gpu::new());
    let (buffer, mapped) = (gpu.buffer(4, RW), gpu.try_buffer(4, RW, true).unwrap());
    gpu.queue.write_buffer(&buffer, 0, &[1u8; 4]).unwrap();
    let bad = [
        (Step::Raw2(&[]), "both Raw and Raw2"),
        (step(&other, |_| Ok(())), "another device"),
        (step(&gpu, |it| it.clear_buffer(&mapped, 0, None)), "is mapped"),
    ];
    for (last, words) in bad {
        let (reads, read) = read_step(&gpu, &buffer);
        let clear = step(&gpu, |it| it.clear_buffer(&buffer, 0, None));
        assert_fails(frame(&gpu, [clear, Step::Raw(&[]), reads, last]), Validation, words);
        assert_fails(read.wait(), Abort, "read_buffer");
    }
    assert_eq!((sim.calls_to("vkQueueSubmit"), gpu.read(&buffer)), (0, vec![1; 4]));
    frame(&gpu, []).unwrap().wait().unwrap();
    frame(&gpu, [Step::Raw2(&[]), step(&gpu, |_| Ok(())), Step::Raw2(&[])])
        .unwrap()
        .wait()
        .unwrap();
    assert_eq!((sim.calls_to("vkQueueSubmit"), sim.calls_to("vkQueueSubmit2")), (2, 1));
}

#[test]
fn used_until_holds_up_only_the_steps_from_the_first_that_uses_the_buffer() {
    everywhere(|gpu| {
        let (gate, [busy, other]) =
            (Gate::new(gpu), [(); 2].map(|()| share(gpu.filled(RW, &[1; 4]))));
        gpu.finish();
        // SAFETY: the gate is opened below, and outlives a later flush.
        unsafe { busy.used_until(gate.semaphore, 1) };
        gpu.queue.write_buffer(other.buffer(), 0, &[2u8; 4]).unwrap();
        assert_eq!(gpu.read(other.buffer()), [2; 4]);
        let (reads, read) = read_step(gpu, busy.buffer());
        frame(gpu, [Step::Raw(&[]), reads]).unwrap();
        assert!(read.wait_timeout(std::time::Duration::from_millis(5)).unwrap().is_none());
        gate.open();
        assert_eq!(*read.wait().unwrap(), [1; 4]);
        gpu.finish();
    });
}

#[test]
fn small_buffers_for_two_families_share_a_slab_and_a_dispatch() {
    let (gpu, _sim) =
        Gpu::simulated(Profile::TRANSFER_QUEUE, DeviceOptions::new().direct_writes(false));
    let descriptor =
        BufferDescriptor { label: None, size: 256, usage: RW, mapped_at_creation: false };
    // SAFETY: it asks for no extra usage.
    let create = |_| unsafe {
        gpu.create_buffer_with(&descriptor, BufferOptions::new().other_queue_families(&[1]))
    };
    let buffers = Vec::from_iter((0..1000).map(create).map(Result::unwrap));
    assert_eq!(gpu.stats().allocations, 1);
    let cost = gpu
        .cost(|| buffers.iter().for_each(|it| gpu.queue.write_buffer(it, 0, &[7u8; 64]).unwrap()));
    assert_eq!(
        (cost.scatter_dispatches, cost.update_commands, gpu.read(&buffers[999])[63]),
        (1, 0, 7)
    );
}

#[test]
fn only_an_idle_unshared_buffer_in_cached_memory_is_read_with_no_submit() {
    let reads = |profile, options| {
        let (gpu, _sim) = Gpu::simulated(profile, options);
        let buffer = gpu.buffer(8, RW);
        let submits = |expected: [u8; 8]| {
            let (before, mut bytes) = (gpu.stats().submits, [9; 8]);
            assert_eq!(gpu.read(&buffer), expected);
            gpu.queue.read_buffer_into(&buffer, 0, &mut bytes).unwrap();
            assert_eq!(bytes, expected);
            gpu.stats().submits - before
        };
        let fresh = submits([0; 8]);
        gpu.run(|it| it.fill_buffer(&buffer, 0, None, !0)).unwrap();
        let busy = submits([255; 8]);
        let _guard = buffer.share().unwrap();
        [fresh, busy, submits([255; 8])]
    };
    if setting("VKBUF_DIRECT_WRITES", 1) == 1 {
        assert_eq!(reads(Profile::UNIFIED, DeviceOptions::new()), [0, 1, 2]);
    }
    assert_eq!(reads(Profile::UNIFIED, DeviceOptions::new().direct_writes(false)), [2; 3]);
    assert_eq!(reads(Profile::FULL_BAR, DeviceOptions::new()), [2; 3]);
}
