//! How much memory `defragment` wins back, and that a move loses nothing whatever else is in flight.

use std::collections::HashSet;

use ash::vk;
use fastrand::Rng;
use vkbuf::*;

use crate::common::*;
use crate::engine::{Engine, READ_WRITE};
use crate::sim::{Family, Fault, Profile};
use crate::support::*;

/// Defragments until nothing moves.
fn settle(gpu: &Gpu, buffers: &mut [Buffer]) {
    for _ in 0..200 {
        gpu.finish();
        if gpu.queue.defragment(&mut *buffers, u64::MAX).unwrap().is_empty() {
            return;
        }
    }
    panic!("the moves do not end");
}

/// From `least` to `most`, with as many in each doubling.
fn size(rng: &mut Rng, least: u64, most: u64) -> u64 {
    (least as f64 * (most as f64 / least as f64).powf(rng.f64())) as u64 & !3
}

/// Eight buffers with a hole before each, which hold their own samples.
fn among_holes(gpu: &Gpu, size: u64) -> Vec<Buffer> {
    let all = Vec::from_iter(
        (0..16).map(|index| gpu.create_buffer_init(None, RW, sample(index / 2, size)).unwrap()),
    );
    let kept = all.into_iter().skip(1).step_by(2).collect();
    gpu.finish();
    kept
}

#[test]
fn packing_meshes_that_scratch_buffers_lay_between_leaves_a_quarter_more_and_64_mib() {
    for (seed, most) in [(0, MIB), (1, 4 * MIB), (2, 4 * MIB), (3, 16 * MIB)] {
        let (gpu, mut rng) = (Gpu::unchecked(DeviceOptions::new()), Rng::with_seed(seed));
        let (mut meshes, mut scratch, mut alive) = (Vec::new(), Vec::new(), 0);
        while alive < 205 * MIB {
            meshes.push(gpu.buffer(size(&mut rng, 16 << 10, most), RW));
            alive += meshes[meshes.len() - 1].size();
            scratch.extend([(); 3].map(|()| gpu.buffer(size(&mut rng, 16 << 10, most), RW)));
        }
        drop(scratch);
        let allocated = || {
            gpu.trim();
            gpu.memory_report().allocated_bytes
        };
        let before = allocated();
        gpu.queue.defragment(&mut meshes, u64::MAX).unwrap();
        gpu.finish();
        assert!(allocated() <= 2 * alive, "one call wins most of it");
        settle(&gpu, &mut meshes);
        println!("{} MiB alive keep {}, and then {}", alive / MIB, before / MIB, allocated() / MIB);
        assert!(before > 3 * alive && allocated() <= alive + alive / 4 + 64 * MIB);
    }
}

#[test]
fn packing_a_little_in_each_frame_ends_with_about_as_few_blocks_as_the_meshes_need() {
    const BLOCK: u64 = 4 * MIB;
    for seed in 0..20 {
        let (gpu, mut rng) = (Gpu::unchecked(DeviceOptions::new()), Rng::with_seed(seed));
        let pool = gpu.create_pool(PoolOptions::new(RW).block_size(BLOCK)).unwrap();
        let mut meshes = Vec::from_iter(
            (0..400).map(|_| pool.create_buffer(None, 36 * rng.u64(1..5000), 36).unwrap()),
        );
        meshes.retain(|_| rng.u64(..8) <= seed % 4);
        let moving = (0..1000).take_while(|_| {
            gpu.finish();
            !gpu.queue.defragment(&mut meshes, 128 << 10).unwrap().is_empty()
        });
        assert!(moving.count() < 1000, "the moves do not end");
        let blocks =
            HashSet::<_>::from_iter(meshes.iter().map(|it| it.raw().handle).chain([pool.handle()]));
        let bytes: u64 = meshes.iter().map(Buffer::size).sum();
        assert!(
            blocks.len() as u64 <= (bytes + bytes / 8).div_ceil(BLOCK),
            "{bytes} bytes in {} blocks",
            blocks.len()
        );
    }
}

#[test]
fn packing_lets_a_streamer_within_four_fifths_of_its_budget_have_every_asset() {
    const BUDGET: u64 = 256 * MIB;
    let (gpu, mut rng) =
        (Gpu::unchecked(DeviceOptions::new().memory_budget(BUDGET)), Rng::with_seed(0));
    let (mut assets, mut alive, mut refusals) = (Vec::<Buffer>::new(), 0, 0);
    for _ in 0..6000 {
        let size = size(&mut rng, 64 << 10, BUDGET / 16);
        while alive + size > BUDGET / 5 * 4 {
            alive -= assets.swap_remove(rng.usize(..assets.len())).size();
        }
        let asset = gpu.try_buffer(size, RW, false).or_else(|_| {
            refusals += 1;
            settle(&gpu, &mut assets);
            gpu.try_buffer(size, RW, false)
        });
        assets.push(asset.unwrap_or_else(|error| panic!("{error}\n{}", gpu.memory_map())));
        alive += size;
    }
    println!("{refusals} first tries were refused");
    assert!(refusals > 0);
}

#[test]
fn a_frame_in_flight_keeps_the_old_place_and_its_writes_move_too() {
    everywhere(|gpu| {
        let (engine, seen) = (Engine::beside(gpu), gpu.buffer(8 * 512, RW).share().unwrap());
        let mut meshes =
            Vec::from_iter(among_holes(gpu, 512).into_iter().map(|it| it.share().unwrap()));
        let (gate, target) = (gpu.hold(), seen.raw());
        submit(gpu, &engine, |commands| {
            for (index, RawBuffer { handle, offset, .. }) in
                (0..).zip(meshes.iter().map(SharedBuffer::raw))
            {
                engine.copy(
                    commands,
                    handle,
                    target.handle,
                    &[[offset, target.offset + 512 * index, 512]],
                );
                engine.barrier(commands, READ_WRITE, READ_WRITE);
                engine.fill(commands, handle, offset, 4, !0);
            }
        });
        assert!(!gpu.queue.defragment(&mut meshes, u64::MAX).unwrap().is_empty());
        // These would land on the old places if those were free.
        let _newcomers =
            Vec::from_iter((0..16).map(|_| gpu.create_buffer_init(None, RW, &[9u8; 512]).unwrap()));
        gate.open();
        assert_bytes(
            &gpu.read(seen.buffer()),
            &Vec::from_iter((0..8).flat_map(|n| sample(n, 512)).copied()),
        );
        for (index, mesh) in (0..).zip(&meshes) {
            assert_bytes(&gpu.read(mesh.buffer()), &[&[255; 4], &sample(index, 512)[4..]].concat());
        }
    });
}

#[test]
fn an_upload_in_flight_arrives_before_the_move_and_a_later_one_after() {
    for is_shared in [false, true] {
        let (gpu, sim) = Gpu::simulated(Profile::TRANSFER_QUEUE, DeviceOptions::new());
        let (mut meshes, mut uploader) =
            (among_holes(&gpu, 512), gpu.create_uploader(UploaderOptions::new()).unwrap());
        let stall = sim.stall_queue(Family::Transfer);
        let mut upload = |meshes: &[Buffer], at, seed| {
            meshes.iter().for_each(|it| uploader.write_buffer(it, at, sample(seed, 256)).unwrap());
            uploader.flush().unwrap()
        };
        upload(&meshes, 0, 20);
        assert!(!gpu.queue.defragment(&mut meshes, u64::MAX).unwrap().is_empty());
        let _guards =
            Vec::from_iter(meshes.iter().filter(|_| is_shared).map(|it| it.share().unwrap()));
        upload(&meshes, 256, 21);
        gpu.queue.flush().unwrap();
        sim.catch_up();
        drop(stall);
        meshes.iter().for_each(|it| {
            assert_bytes(&gpu.read(it), &[sample(20, 256), sample(21, 256)].concat())
        });
    }
}

#[test]
fn a_buffer_keeps_its_heap_in_a_pool_that_has_overflowed_to_another() {
    let (gpu, _) = Gpu::simulated(
        Profile { heaps: &[32 * MIB, 8 << 30], ..Profile::NO_BAR },
        DeviceOptions::new(),
    );
    let options = PoolOptions::new(RW).location(Location::DeviceOrHost).block_size(8 * MIB);
    let (pool, mut meshes) = (gpu.create_pool(options).unwrap(), Vec::<Buffer>::new());
    while meshes.last().is_none_or(|last| last.heap() == Some(0)) {
        meshes.push(pool.create_buffer(None, MIB, 4).unwrap());
    }
    // The ninth is then alone in its block, and the only hole outside that is in host memory.
    meshes.drain(9..16);
    settle(&gpu, &mut meshes[8..9]);
    assert_eq!(meshes[8].heap(), Some(0));
}

#[test]
fn a_failure_at_any_call_leaves_every_buffer_where_it_was() {
    let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new());
    let mut meshes = among_holes(&gpu, 200 << 10);
    let (before, objects) = (Vec::from_iter(meshes.iter().map(Buffer::raw)), sim.live_objects());
    let failures = (0..).take_while(|&skip| {
        sim.inject(skip, Fault::Once(vk::Result::ERROR_OUT_OF_HOST_MEMORY));
        let failed = gpu.queue.defragment(&mut meshes, u64::MAX).is_err();
        sim.heal();
        gpu.poll().unwrap();
        assert_eq!(meshes.iter().map(Buffer::raw).eq(before.clone()), failed);
        assert_eq!(sim.live_objects() == objects, failed);
        failed
    });
    assert!(failures.count() >= 4);
    (0..)
        .zip(&meshes)
        .for_each(|(index, mesh)| assert_bytes(&gpu.read(mesh), sample(index, 200 << 10)));
}

#[test]
fn creating_and_dropping_in_a_pool_makes_no_vulkan_call() {
    let (gpu, sim) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new());
    let (pool, mut rng) =
        (gpu.create_pool(PoolOptions::new(RW).block_size(8 * MIB)).unwrap(), Rng::with_seed(0));
    let calls = sim.calls();
    let mut buffers = vec![None; 1000];
    (0..20_000).for_each(|_| {
        buffers[rng.usize(..1000)] = Some(pool.create_buffer(None, rng.u64(..5000), 36).unwrap())
    });
    assert_eq!(sim.calls(), calls);
}

#[test]
fn every_object_has_a_name_and_every_command_a_label() {
    let (gpu, sim) =
        Gpu::simulated(Profile::TRANSFER_QUEUE, DeviceOptions::new().direct_writes(false));
    let pool = gpu.create_pool(PoolOptions::new(RW).label("meshes").block_size(MIB)).unwrap();
    let (buffer, _large) = (pool.create_buffer(None, 4000, 4).unwrap(), gpu.buffer(MIB, RW));
    gpu.queue.write_scattered(&buffer, &Vec::from_iter((0..1000).rev()), &[1u32; 1000]).unwrap();
    gpu.read(&buffer);
    assert_eq!((sim.unnamed_objects(), sim.unlabelled_commands()), (Vec::new(), 0));
    assert_eq!(sim.name_of(pool.handle()).as_deref(), Some("meshes"));
    let engine = Engine::beside(&gpu);
    engine.record(|commands| engine.fill(commands, pool.handle(), 0, 4, 0));
    assert_eq!(
        (sim.unnamed_objects().len(), sim.unlabelled_commands()),
        (1, 1),
        "the engine's own"
    );
}

#[test]
fn threads_create_drop_write_and_defragment_in_one_pool() {
    everywhere(|gpu| {
        let pool = gpu.create_pool(PoolOptions::new(RW).block_size(64 << 10)).unwrap();
        on_threads(4, |thread| {
            let (mut rng, mut buffers, mut seeds) =
                (Rng::with_seed(thread), Vec::new(), Vec::new());
            for round in 0..setting("VKBUF_TEST_ROUNDS", 100) {
                let (size, seed) = (4 * rng.u64(1..1000), rng.u64(..));
                buffers.push(pool.create_buffer(None, size, 12).unwrap());
                seeds.push(seed);
                gpu.queue.write_buffer(&buffers[buffers.len() - 1], 0, sample(seed, size)).unwrap();
                if round % 3 == 0 {
                    gpu.queue.defragment(&mut buffers, 8000).unwrap();
                }
                if buffers.len() > 10 {
                    let index = rng.usize(..10);
                    let (buffer, seed) = (buffers.swap_remove(index), seeds.swap_remove(index));
                    assert_bytes(&gpu.read(&buffer), sample(seed, buffer.size()));
                }
                if round % 20 == thread {
                    let map = gpu.memory_map();
                    assert!(
                        map.allocations
                            .iter()
                            .all(|it| it.parts.is_sorted_by(|a, b| a.end == b.start))
                    );
                }
            }
        });
    });
}
