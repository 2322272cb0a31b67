//! Costs at the usual size and at ten times it. CI compares counts and memory, which do not depend
//! on the machine's load; an ignored test prints the times.

use std::time::{Duration, Instant};

use fastrand::Rng;
use vkbuf::*;

use crate::common::*;
use crate::heap::{self, Heap};
use crate::support::*;

const USUAL: u64 = 10_000;

struct Cost {
    time: Duration,
    heap: Heap,
    stats: Stats,
}

fn measure(gpu: &Gpu, work: impl FnOnce()) -> Cost {
    let (before, start) = (gpu.stats(), Instant::now());
    let heap = heap::measure(|| {
        work();
        gpu.finish();
    });
    Cost { time: start.elapsed(), heap, stats: gpu.stats() - before }
}

/// Makes `count` operations with that many objects about, and checks the bytes.
type Scenario = fn(gpu: &Gpu, count: u64) -> Cost;

fn run(scenario: Scenario, count: u64) -> Cost {
    let options =
        DeviceOptions::new().direct_writes(false).deterministic(true).transfer_queue(true);
    scenario(&Gpu::unchecked(options), count)
}

/// Each operation replaces a buffer and writes to the new one, among as many holes as buffers.
fn live_buffers(gpu: &Gpu, count: u64) -> Cost {
    let mut rng = Rng::with_seed(0);
    let create = |rng: &mut Rng| gpu.buffer(rng.u64(8..=1024), RW);
    let mut buffers = Vec::from_iter((0..2 * count).map(|_| create(&mut rng)));
    rng.shuffle(&mut buffers);
    buffers.truncate(count as usize);
    let cost = measure(gpu, || {
        for (index, buffer) in (0u64..).zip(&mut buffers) {
            *buffer = create(&mut rng);
            gpu.queue.write_buffer(buffer, 0, &[index]).unwrap();
            if index % 1000 == 0 {
                gpu.finish();
            }
        }
    });
    assert_eq!(gpu.read(&buffers[777])[..8], 777u64.to_ne_bytes());
    cost
}

/// The same with buffers too large for a slab, of which there are a tenth as many.
fn large_buffers(gpu: &Gpu, count: u64) -> Cost {
    let mut rng = Rng::with_seed(0);
    let create = |rng: &mut Rng| gpu.buffer(rng.u64(129 << 10..=160 << 10), RW);
    let mut buffers = Vec::from_iter((0..count / 10).map(|_| create(&mut rng)));
    let cost = measure(gpu, || {
        for _ in 0..count {
            let index = rng.usize(..buffers.len());
            buffers[index] = create(&mut rng);
        }
    });
    assert_eq!(gpu.read(&buffers[777])[..8], [0; 8]);
    cost
}

/// The multiples of 32 below `32 * count`, in no order.
fn scattered(count: u64) -> Vec<u64> {
    let mut offsets = Vec::from_iter((0..count).map(|index| 32 * index));
    Rng::with_seed(0).shuffle(&mut offsets);
    offsets
}

fn encoder_commands(gpu: &Gpu, count: u64) -> Cost {
    let (source, offsets) = (gpu.filled(RW, sample(1, 16)), scattered(count));
    let target = gpu.filled(RW, &vec![0; 32 * count as usize]);
    let record = |encoder: &mut CommandEncoder| {
        offsets.iter().try_for_each(|&at| match at / 32 % 3 {
            0 => encoder.copy_buffer_to_buffer(&source, 0, &target, at, None),
            1 => encoder.write_buffer(&target, at, sample(1, 16)),
            _ => encoder.fill_buffer(&target, at, Some(16), u32::MAX),
        })
    };
    let cost = measure(gpu, || drop(gpu.run(record).unwrap()));
    let three = [sample(1, 16), sample(1, 16), &[255; 16]].map(|data| [data, &[0; 16]].concat());
    assert_bytes(&gpu.read(&target), &three.concat().repeat(count as usize)[..32 * count as usize]);
    cost
}

/// Each write covers part of its neighbour.
fn writes_between_flushes(gpu: &Gpu, count: u64) -> Cost {
    let (mut expected, offsets) = (vec![0; 32 * count as usize + 8], scattered(count));
    let buffer = gpu.filled(RW, &expected);
    let cost = measure(gpu, || {
        offsets.iter().for_each(|&at| gpu.queue.write_buffer(&buffer, at, sample(at, 40)).unwrap());
    });
    offsets.iter().for_each(|&at| expected[at as usize..][..40].copy_from_slice(sample(at, 40)));
    assert_bytes(&gpu.read(&buffer), &expected);
    cost
}

fn pending_maps(gpu: &Gpu, count: u64) -> Cost {
    let buffers = Vec::from_iter((0..count).map(|_| gpu.buffer(8, READBACK)));
    let gate = gpu.hold();
    (0u64..).zip(&buffers).for_each(|(n, buffer)| gpu.queue.write_buffer(buffer, 0, &[n]).unwrap());
    measure(gpu, || {
        let map = |buffer: &Buffer| buffer.map_async(MapMode::Read, ..).unwrap();
        let mut maps = Vec::from_iter(buffers.iter().map(map));
        let wakes = Vec::from_iter(maps.iter_mut().map(Wakes::of));
        assert!(wakes.iter().all(|wakes| wakes.count() == 0));
        gate.open();
        for ((index, buffer), map) in (0u64..).zip(&buffers).zip(maps) {
            map.wait().unwrap();
            assert_eq!(*buffer.get_mapped_range(..).unwrap(), index.to_ne_bytes());
        }
    })
}

/// Each operation replaces a buffer of a pool, among as many holes as buffers.
fn pool_buffers(gpu: &Gpu, count: u64) -> Cost {
    let (pool, mut rng) = (gpu.create_pool(PoolOptions::new(RW)).unwrap(), Rng::with_seed(0));
    let create = |rng: &mut Rng| pool.create_buffer(None, 36 * rng.u64(1..20), 36).unwrap();
    let mut buffers = Vec::from_iter((0..2 * count).map(|_| create(&mut rng)));
    rng.shuffle(&mut buffers);
    buffers.truncate(count as usize);
    buffers.sort_by_key(|buffer| buffer.raw().offset);
    let cost = measure(gpu, || buffers.iter_mut().for_each(|buffer| *buffer = create(&mut rng)));
    assert_eq!(gpu.read(&buffers[777])[..8], [0; 8]);
    cost
}

/// One call is given that many buffers, of which many move.
fn defragmented_buffers(gpu: &Gpu, count: u64) -> Cost {
    let all = Vec::from_iter(
        (0..2 * count).map(|index| gpu.create_buffer_init(None, RW, &[index]).unwrap()),
    );
    let mut buffers = Vec::from_iter(all.into_iter().step_by(2));
    gpu.finish();
    let cost =
        measure(gpu, || assert!(gpu.queue.defragment(&mut buffers, u64::MAX).unwrap().len() > 999));
    assert_eq!(gpu.read(&buffers[777]), 1554u64.to_ne_bytes());
    cost
}

/// That many frames of an arena are recycled with no other call, and each takes a block.
fn arena_frames(gpu: &Gpu, count: u64) -> Cost {
    let (gate, mut arena) =
        (Gate::new(gpu), gpu.create_arena(ArenaOptions::new().block_size(2560)).unwrap());
    measure(gpu, || {
        for _ in 0..count {
            assert_eq!(arena.push(&[1u8; 256]).unwrap().size, 256);
            let frame = arena.end_frame();
            // SAFETY: the gate is opened below, and outlives a later flush.
            unsafe { arena.recycle_after(frame, gate.semaphore, 1) };
        }
        gate.open();
    })
}

/// A tenth as many buffers are released, each after a semaphore of its own.
fn semaphores(gpu: &Gpu, count: u64) -> Cost {
    let gates = Vec::from_iter((0..count / 10).map(|_| Gate::new(gpu)));
    measure(gpu, || {
        // SAFETY: the gates are opened below, and outlive a later flush.
        let release = |gate: &Gate| unsafe {
            gpu.buffer(4, RW).share().unwrap().release_after(gate.semaphore, 1)
        };
        let buffers = Vec::from_iter(gates.iter().map(release));
        gates.iter().for_each(Gate::open);
        assert_eq!(gpu.read(&buffers[777]), [0; 4]);
    })
}

/// An uploader writes to as many shared buffers as have writes pending.
fn uploads_beside_writes(gpu: &Gpu, count: u64) -> Cost {
    let guards = Vec::from_iter((0..count).map(|_| gpu.buffer(8, RW).share().unwrap()));
    let mut uploader = gpu.create_uploader(UploaderOptions::new()).unwrap();
    let cost = measure(gpu, || {
        guards.iter().for_each(|it| gpu.queue.write_buffer(it.buffer(), 0, &[1u8; 4]).unwrap());
        guards.iter().for_each(|it| uploader.write_buffer(it.buffer(), 4, &[2u8; 4]).unwrap());
        uploader.flush().unwrap().wait().unwrap();
    });
    assert_eq!(gpu.read(guards[777].buffer()), [[1; 4], [2; 4]].concat());
    cost
}

/// Nothing that can be counted costs more than twice as much per operation at ten times the size, unless it
/// stays rare.
fn assert_linear(scenario: Scenario) {
    let [usual, tenfold] = [USUAL, 10 * USUAL].map(|count| {
        let Cost { heap, stats, .. } = run(scenario, count);
        let heap = [("heap allocations", heap.allocations), ("heap peak", heap.peak as u64)];
        Vec::from_iter(stats.counters().chain(heap))
    });
    for ((name, usual), (_, tenfold)) in usual.into_iter().zip(tenfold) {
        assert!(tenfold <= 20 * usual.max(USUAL / 100), "{name} grew from {usual} to {tenfold}");
    }
}

#[test]
fn a_buffers_cost_does_not_grow_with_the_number_alive() {
    assert_linear(live_buffers);
    assert_linear(large_buffers);
}

#[test]
fn a_commands_cost_does_not_grow_with_its_encoder() {
    assert_linear(encoder_commands);
}

#[test]
fn a_writes_cost_does_not_grow_with_the_number_pending() {
    assert_linear(writes_between_flushes);
}

#[test]
fn a_maps_cost_does_not_grow_with_the_number_pending() {
    assert_linear(pending_maps);
}

#[test]
fn a_pools_cost_and_a_moves_do_not_grow_with_the_number_of_buffers() {
    assert_linear(pool_buffers);
    assert_linear(defragmented_buffers);
}

#[test]
fn costs_do_not_grow_with_the_number_of_frames_blocks_semaphores_or_pending_buffers() {
    [arena_frames, semaphores, uploads_beside_writes].into_iter().for_each(assert_linear);
}

#[test]
#[should_panic(expected = "grew from")]
fn quadratic_growth_is_noticed() {
    assert_linear(|gpu, count| {
        measure(gpu, || drop(std::hint::black_box(vec![0u8; (count * count / 1000) as usize])))
    });
}

#[test]
#[ignore = "a measurement, for an optimised build on an idle machine"]
fn print_times() {
    let scenarios: [(&str, Scenario); 9] = [
        ("live buffers", live_buffers),
        ("commands in an encoder", encoder_commands),
        ("writes between flushes", writes_between_flushes),
        ("pending maps", pending_maps),
        ("buffers in a pool", pool_buffers),
        ("defragmented buffers", defragmented_buffers),
        ("frames and blocks of an arena", arena_frames),
        ("semaphores", semaphores),
        ("uploads beside pending writes", uploads_beside_writes),
    ];
    for (name, scenario) in scenarios {
        let [usual, tenfold] = [USUAL, 10 * USUAL].map(|count| {
            let best = (0..9).map(|_| run(scenario, count).time).min().unwrap();
            best.as_nanos() as f64 / count as f64
        });
        println!("{name}: {usual:.0} ns, then {tenfold:.0} ns: {:.2} times", tenfold / usual);
    }
}

#[test]
#[ignore = "a measurement, for an optimised build on an idle machine"]
fn print_times_of_replacing_a_buffer() {
    for (name, sizes, in_pool, counts) in [
        ("in slabs", 256..16 << 10, false, [1000, 25_000]),
        ("too large for slabs", 129 << 10..200 << 10, false, [1000, 25_000]),
        ("in a pool", 256..16 << 10, true, [1000, 100_000]),
    ] {
        let times = counts.map(|count| {
            let (gpu, mut rng) = (Gpu::unchecked(DeviceOptions::new()), Rng::with_seed(0));
            let pool = in_pool.then(|| gpu.create_pool(PoolOptions::new(RW)).unwrap());
            let create = |rng: &mut Rng| match (&pool, rng.u64(sizes.clone())) {
                (Some(pool), size) => pool.create_buffer(None, size, 36).unwrap(),
                (None, size) => gpu.buffer(size, RW),
            };
            let mut buffers = Vec::from_iter((0..count).map(|_| create(&mut rng)));
            let mut replace = |_| buffers[rng.usize(..count)] = create(&mut rng);
            (0..9)
                .map(|_| measure(&gpu, || (0..50_000).for_each(&mut replace)).time / 50_000)
                .min()
                .unwrap()
        });
        println!("{name}, among {counts:?}: {times:?}");
    }
}
