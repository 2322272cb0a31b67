use vkbuf::*;

use crate::common::*;

/// `count` buffers of `size` bytes, with a hole as long before each.
fn among_holes(count: usize, create: impl Fn() -> Buffer) -> Vec<Buffer> {
    let mut all = Vec::from_iter((0..2 * count).map(|_| create())).into_iter();
    Vec::from_iter(std::iter::from_fn(|| all.nth(1)))
}

fn in_a_pool(gpu: &Gpu, count: usize, size: u64) -> Vec<Buffer> {
    let pool = gpu.create_pool(PoolOptions::new(RW).block_size(2 * count as u64 * size)).unwrap();
    among_holes(count, || pool.create_buffer(Some("mesh"), size, 36).unwrap())
}

#[test]
fn a_move_keeps_earlier_writes_later_writes_and_unwritten_zeros() {
    for size in [720, 200 << 10] {
        let gpu = Gpu::new();
        drop(among_holes(40, || gpu.filled(RW, &noise(size, 0))));
        let mut buffers = among_holes(20, || gpu.buffer(size as u64, RW));
        let mut expected = vec![vec![0; size]; 20];
        let mut write = |buffers: &[Buffer], at: usize, seed| {
            for (index, buffer) in buffers.iter().enumerate().filter(|(index, _)| index % 4 > 0) {
                let data = noise(101, seed + index as u64);
                gpu.queue.write_bytes(buffer, at as u64, &data).unwrap();
                expected[index][at..][..101].copy_from_slice(&data);
            }
        };
        write(&buffers, 50, 100);
        let before = Vec::from_iter(buffers.iter().map(Buffer::raw));
        let cost = gpu.stats();
        let moved = gpu.queue.defragment(&mut buffers, u64::MAX).unwrap();
        let cost = gpu.stats() - cost;
        assert_eq!((cost.submits, cost.driver_allocations, moved.is_empty()), (0, 0, false));
        assert_eq!(
            moved,
            Vec::from_iter((0..20).filter(|&index| buffers[index].raw() != before[index]))
        );
        write(&buffers, 120, 200);
        gpu.queue.defragment(&mut buffers, u64::MAX).unwrap();
        write(&buffers, 200, 300);
        assert!(Vec::from_iter(buffers.iter().map(|it| gpu.read(it))) == expected);
    }
}

#[test]
fn it_keeps_to_its_bytes_and_ends_with_one_hole() {
    let gpu = Gpu::new();
    let (mut buffers, mut calls) = (in_a_pool(&gpu, 100, 360), 0);
    assert_eq!(gpu.queue.defragment(&mut buffers, 0).unwrap().len(), 1);
    loop {
        gpu.finish();
        match gpu.queue.defragment(&mut buffers, 1500).unwrap().len() {
            0 => break,
            moved => assert!(moved <= 4 && calls < 100),
        }
        calls += 1;
    }
    assert!(buffers.iter().all(|it| it.raw().offset % 36 == 0));
    let map = gpu.memory_map();
    let holes = map
        .allocations
        .iter()
        .flat_map(|it| &it.parts)
        .filter(|it| it.usage == MemoryUse::PoolHole);
    assert_eq!(holes.map(|hole| hole.size).max(), Some(36_000));
}

#[test]
fn a_buffer_with_another_handle_a_mapping_or_a_pointer_stays() {
    let gpu = Gpu::new();
    let stay = |mut buffers: Vec<Buffer>| {
        assert_eq!(gpu.queue.defragment(&mut buffers, u64::MAX).unwrap(), [])
    };
    let plain = || among_holes(4, || gpu.buffer(256, RW));
    let held = plain();
    stay(held.clone());
    let writers = Vec::from_iter(held.iter().map(|it| gpu.queue.writer(it).unwrap()));
    stay(held);
    writers.into_iter().for_each(BufferWriter::discard);
    stay(among_holes(4, || gpu.try_buffer(256, RW, true).unwrap()));
    stay(Vec::from_iter(plain().into_iter().inspect(Buffer::destroy)));
    let descriptor =
        BufferDescriptor { label: None, size: 256, usage: RW, mapped_at_creation: false };
    stay(among_holes(4, || gpu.create_buffer_in(Location::Host, &descriptor).unwrap()));
    let usage = ash::vk::BufferUsageFlags::TRANSFER_SRC;
    stay(vec![
        EngineBuffer::new(&gpu, usage, &[1; 4]).import(&gpu, BufferUsages::COPY_SRC).unwrap(),
    ]);
    stay(Vec::new());
}

#[test]
fn another_devices_buffer_stops_every_move() {
    let (gpu, other) = (Gpu::new(), Gpu::new());
    let mut buffers = in_a_pool(&gpu, 10, 360);
    buffers.push(other.buffer(4, RW));
    let before = Vec::from_iter(buffers.iter().map(Buffer::raw));
    assert_fails(gpu.queue.defragment(&mut buffers, 400), ErrorKind::Validation, "another device");
    assert_eq!(Vec::from_iter(buffers.iter().map(Buffer::raw)), before);
}
