//! Which commands a workload becomes, through `stats()`.

use vkbuf::*;

use crate::common::*;

/// Writes `count` pieces of `len` bytes at a stride, in random order unless they are adjacent.
fn write_pieces(gpu: &Gpu, count: usize, len: usize, stride: usize) -> Stats {
    let mut expected = noise(count * stride, 1);
    let buffer = gpu.filled(RW, &expected);
    let mut order = Vec::from_iter(0..count);
    if stride != len {
        fastrand::Rng::with_seed(2).shuffle(&mut order);
    }
    let cost = gpu.cost(|| {
        for index in order {
            let data = noise(len, index as u64);
            gpu.queue.write_bytes(&buffer, (index * stride) as u64, &data).unwrap();
            expected[index * stride..][..len].copy_from_slice(&data);
        }
    });
    assert!(gpu.read(&buffer) == expected);
    assert_eq!(
        (cost.writes, cost.bytes_staged, cost.submits),
        (count as u64, (count * len) as u64, 1)
    );
    cost
}

fn commands(cost: Stats) -> (u64, u64, u64) {
    (cost.copy_regions, cost.update_commands, cost.scatter_entries)
}

#[test]
fn adjacent_writes_merge_into_one_copy() {
    let cost = write_pieces(&Gpu::staged(), 10_000, 64, 64);
    assert_eq!((commands(cost), cost.barriers), ((1, 0, 0), 0));
    // No write lies in two leases, and each lease doubles the staging.
    assert_eq!(commands(write_pieces(&Gpu::staged(), 10_000, 7, 7)), (5, 0, 0));
}

#[test]
fn a_few_small_writes_are_updates_where_the_driver_gains_by_it() {
    let gpu = Gpu::staged();
    let cost = write_pieces(&gpu, 10, 64, 256);
    let expected = if gpu.uses_updates() { (0, 10, 0) } else { (10, 0, 0) };
    assert_eq!((commands(cost), cost.barriers), (expected, 0));
}

#[test]
fn long_or_unaligned_writes_are_regions_of_one_copy() {
    for len in [5, 100_000] {
        let cost = write_pieces(&Gpu::staged(), 10, len, len * 2);
        assert_eq!((commands(cost), cost.copy_commands), ((10, 0, 0), 1));
    }
}

#[test]
fn many_small_writes_are_one_dispatch() {
    let gpu = Gpu::staged();
    let cost = write_pieces(&gpu, 5000, 64, 256);
    let expected = if gpu.has_compute() { ((0, 0, 5000), 1) } else { ((0, 5000, 0), 0) };
    assert_eq!((commands(cost), cost.scatter_dispatches), expected);
}

#[test]
fn many_small_copies_are_one_dispatch() {
    let gpu = Gpu::staged();
    let data = noise(64_000, 3);
    let (from, to) = (gpu.filled(RW, &data), gpu.filled(RW, &data));
    let reverse = |e: &mut CommandEncoder| {
        (0..1000)
            .try_for_each(|i| e.copy_buffer_to_buffer(&from, i * 64, &to, (999 - i) * 64, Some(64)))
    };
    let cost = gpu.cost(|| drop(gpu.run(reverse).unwrap()));
    assert_eq!(commands(cost), if gpu.has_compute() { (0, 0, 1000) } else { (1000, 0, 0) });
    assert_eq!(gpu.read(&to), Vec::from_iter(data.chunks(64).rev().flatten().copied()));
}

#[test]
fn the_shader_reaches_past_the_range_of_one_descriptor() {
    let gpu = Gpu::staged();
    let start = (1 << 27) - 40_000;
    let (buffer, mut expected) = (gpu.buffer(start + 80_000, RW), vec![0; 80_000]);
    gpu.run(|e| e.clear_buffer(&buffer, 0, None)).unwrap();
    for offset in (24..79_000).step_by(64) {
        gpu.queue.write_buffer(&buffer, start + offset as u64, &noise(48, 4)).unwrap();
        expected[offset..][..48].copy_from_slice(&noise(48, 4));
    }
    assert!(*gpu.queue.read_buffer(&buffer, start..).unwrap().wait().unwrap() == expected);
    assert_eq!(gpu.stats().scatter_dispatches, if gpu.has_compute() { 2 } else { 0 });
}

#[test]
fn clears_are_fills_and_adjacent_ones_merge() {
    let gpu = Gpu::staged();
    let buffer = gpu.filled(RW, &[1; 4096]);
    let clears = |stride| {
        gpu.cost(|| {
            drop(
                gpu.run(|e| {
                    (0..100u64).try_for_each(|i| e.clear_buffer(&buffer, i * stride, Some(16)))
                })
                .unwrap(),
            )
        })
    };
    let (adjacent, apart) = (clears(16), clears(32));
    assert_eq!((adjacent.clears, adjacent.fill_commands, adjacent.barriers), (100, 1, 0));
    assert_eq!((apart.bytes_cleared, apart.fill_commands, apart.barriers), (1600, 100, 0));
}

#[test]
fn a_barrier_appears_only_where_ranges_conflict() {
    let gpu = Gpu::staged();
    let [a, b, c] = [1, 2, 3].map(|byte| gpu.filled(RW, &[byte; 16]));
    let barriers = |copies: [(&Buffer, u64, &Buffer, u64); 2], submits: usize| {
        let encode = |(from, at, to, offset)| {
            gpu.encode(|e| e.copy_buffer_to_buffer(from, at, to, offset, Some(8))).unwrap()
        };
        let mut commands = copies.map(encode).into_iter();
        gpu.cost(|| {
            (0..submits)
                .for_each(|_| drop(gpu.queue.submit(commands.by_ref().take(2 / submits)).unwrap()))
        })
        .barriers
    };
    for submits in [1, 2] {
        assert_eq!(
            barriers([(&a, 0, &b, 0), (&a, 0, &b, 8)], submits),
            0,
            "two reads; adjacent writes"
        );
        assert_eq!(barriers([(&a, 0, &b, 0), (&c, 0, &b, 4)], submits), 1, "write after write");
        assert_eq!(barriers([(&a, 0, &b, 0), (&b, 4, &c, 0)], submits), 1, "read after write");
        assert_eq!(barriers([(&a, 0, &b, 0), (&c, 0, &a, 4)], submits), 1, "write after read");
    }
}

#[test]
fn only_what_is_read_before_it_is_written_is_zeroed() {
    let gpu = Gpu::staged();
    let zeroed = |written: usize| {
        let buffer = gpu.buffer(1000, RW);
        let cost = gpu.cost(|| {
            gpu.queue.write_buffer(&buffer, 0, &vec![1u8; written]).unwrap();
            assert_eq!(gpu.read(&buffer), [vec![1; written], vec![0; 1000 - written]].concat());
            gpu.read(&buffer);
        });
        cost.bytes_zeroed
    };
    assert_eq!((zeroed(1000), zeroed(600), zeroed(0)), (0, 400, 1000));
    assert_eq!(gpu.cost(|| drop(gpu.buffer(1 << 20, RW))).submits, 0);
}

#[test]
fn empty_commands_record_nothing() {
    let gpu = Gpu::staged();
    let (a, b) = (gpu.buffer(0, RW), gpu.buffer(8, RW));
    let cost = gpu.cost(|| {
        drop(
            gpu.run(|e| {
                e.copy_buffer_to_buffer(&a, 0, &b, 4, None)
                    .and_then(|()| e.clear_buffer(&b, 8, None))
            })
            .unwrap(),
        )
    });
    assert_eq!((commands(cost), cost.fill_commands, cost.barriers), ((0, 0, 0), 0, 0));
}

#[test]
fn a_write_is_direct_only_to_an_idle_unshared_buffer_with_nothing_staged() {
    // Every device has coherent memory for a mappable buffer.
    let gpu = Gpu::plain(DeviceOptions::new());
    let on = std::env::var("VKBUF_DIRECT_WRITES").as_deref() != Ok("0");
    let buffer = gpu.buffer(8, READBACK);
    let is_direct = |byte: u8| {
        let before = gpu.stats();
        gpu.queue.write_buffer(&buffer, 0, &[byte; 4]).unwrap();
        (gpu.stats() - before).bytes_direct == 4
    };
    assert_eq!(is_direct(1), on);
    let gate = gpu.hold();
    gpu.run(|e| e.clear_buffer(&buffer, 0, None)).unwrap();
    assert!(!is_direct(2), "busy");
    drop(gate);
    gpu.poll().unwrap();
    assert!(!is_direct(3), "staged");
    assert_eq!(gpu.read(&buffer), [[3; 4], [0; 4]].concat());
    assert_eq!(is_direct(4), on);
    let _shared = buffer.share().unwrap();
    gpu.finish();
    assert!(!is_direct(5), "shared");
}

#[test]
fn short_writes_go_through_the_bar_only_while_there_are_few_between_flushes() {
    let (gpu, _sim) = Gpu::simulated(sim::Profile::FULL_BAR, DeviceOptions::new());
    let on = u64::from(std::env::var("VKBUF_DIRECT_WRITES").as_deref() != Ok("0"));
    let buffer = gpu.filled(RW, &[0; 100 << 10]);
    let rounds = [(1020, 100, 16), (1020, 100, 0), (1020, 16, 0), (1020, 16, 16), (1024, 100, 100)];
    for (seed, (len, count, direct)) in (0..).zip(rounds) {
        let data = noise(len * count, seed);
        let cost = gpu.cost(|| {
            for (index, piece) in data.chunks(len).enumerate() {
                gpu.queue.write_buffer(&buffer, (index * len) as u64, piece).unwrap();
            }
        });
        assert_eq!(cost.bytes_direct, on * direct * len as u64);
        assert!(gpu.read(&buffer)[..data.len()] == data);
    }
}

#[test]
fn many_overlapping_writes_in_an_encoder_need_no_barrier() {
    let gpu = Gpu::staged();
    let buffer = gpu.filled(RW, &[0; 404]);
    let writes = |e: &mut CommandEncoder| {
        (0..100u8).try_for_each(|i| e.write_buffer(&buffer, u64::from(i) * 4, &[i; 8]))
    };
    assert!(gpu.cost(|| drop(gpu.run(writes).unwrap())).barriers <= 2, "those round a dispatch");
    assert_eq!(gpu.read(&buffer), Vec::from_iter((0..404).map(|byte| (byte / 4).min(99) as u8)));
}

#[test]
fn deterministic_uploads_that_never_wait_still_finish() {
    for always_flushes in [true, false] {
        let options = DeviceOptions::new().deterministic(true).direct_writes(false);
        let (gpu, data) = (Gpu::with(options.staging_budget(64 << 10)), noise(1 << 20, 5));
        let buffer = gpu.buffer(1 << 20, RW);
        let mut pieces = (0..).step_by(16 << 10).zip(data.chunks(16 << 10)).peekable();
        let (mut frames, mut refusals) = (0, 0);
        while let Some(&(offset, piece)) = pieces.peek() {
            let written = gpu.queue.try_write_buffer(&buffer, offset, piece);
            let accepted = written.is_ok();
            if accepted {
                pieces.next();
            } else {
                assert_fails(written, ErrorKind::WouldBlock, "no room");
                refusals += 1;
            }
            if accepted || always_flushes {
                gpu.queue.flush().unwrap();
            }
            gpu.poll().unwrap();
            frames += 1;
            assert!(!always_flushes || frames < 1000, "the upload is stuck at {offset}");
        }
        assert!(refusals > 0 && gpu.read(&buffer) == data);
    }
}

#[test]
fn deterministic_counts_do_not_depend_on_how_fast_the_gpu_is() {
    let counts = |pause: bool| {
        let gpu = Gpu::with(DeviceOptions::new().deterministic(true).staging_budget(64 << 10));
        let buffer = gpu.buffer(4096, RW);
        for frame in 0..60 {
            gpu.queue.write_buffer(&buffer, 0, &[frame as u8; 4096]).unwrap();
            gpu.run(|e| e.copy_buffer_to_buffer(&buffer, 0, &gpu.buffer(200_000, RW), 0, None))
                .unwrap();
            if pause {
                std::thread::sleep(std::time::Duration::from_millis(1));
                gpu.poll().unwrap();
            }
        }
        gpu.stats()
    };
    assert_eq!(counts(false), counts(true));
}
