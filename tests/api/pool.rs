use std::collections::HashSet;

use vkbuf::ErrorKind::{OutOfMemory, Validation};
use vkbuf::*;

use crate::common::*;

fn fixed(gpu: &Gpu, size: u64) -> Pool {
    gpu.create_pool(PoolOptions::new(RW).label("meshes").block_size(size).budget(size)).unwrap()
}

#[test]
fn a_thousand_meshes_are_in_one_binding_and_on_their_stride() {
    let (gpu, mut random) = (Gpu::new(), fastrand::Rng::with_seed(1));
    let pool = gpu.create_pool(PoolOptions::new(RW).block_size(256 << 20)).unwrap();
    let before = gpu.stats();
    let meshes = Vec::from_iter(
        (0..1000).map(|_| pool.create_buffer(None, 36 * random.u64(1..10_000), 36).unwrap()),
    );
    assert!(
        meshes.iter().map(Buffer::raw).all(|it| it.handle == pool.handle() && it.offset % 36 == 0)
    );
    assert_eq!((gpu.stats() - before).allocations, 0);
}

#[test]
fn a_buffer_starts_as_zeros_and_never_changes_its_neighbours_at_any_alignment() {
    for location in [Location::Device, Location::Host] {
        let (gpu, mut random) = (Gpu::new(), fastrand::Rng::with_seed(2));
        let pool =
            gpu.create_pool(PoolOptions::new(RW).location(location).block_size(2048)).unwrap();
        let mut live = Vec::<(Buffer, Vec<u8>)>::new();
        for seed in 0..200 {
            let (size, align) =
                (random.usize(..70), random.choice([1, 2, 3, 4, 6, 36, 256]).unwrap());
            let (buffer, mut bytes) =
                (pool.create_buffer(None, size as u64, align).unwrap(), vec![0; size]);
            assert!(buffer.raw().offset % align == 0 && buffer.raw().offset % 4 == 0);
            let from = random.usize(..=size);
            bytes[from..].copy_from_slice(&noise(size - from, seed));
            gpu.queue.write_bytes(&buffer, from as u64, &bytes[from..]).unwrap();
            live.push((buffer, bytes));
            if live.len() > 20 {
                let (buffer, bytes) = live.swap_remove(random.usize(..20));
                assert_eq!(gpu.read(&buffer), bytes);
            }
        }
    }
}

#[test]
fn scratch_buffers_of_each_frame_need_no_vulkan_object() {
    let gpu = Gpu::staged();
    let pool = gpu.create_pool(PoolOptions::new(RW).block_size(4 << 20)).unwrap();
    let frame = || {
        let scratch = [(); 8].map(|()| pool.create_buffer(None, 1 << 20, 256).unwrap());
        let clear = |encoder: &mut CommandEncoder| {
            scratch.iter().try_for_each(|it| encoder.clear_buffer(it, 0, Some(4)))
        };
        gpu.run(clear).unwrap().wait().unwrap();
    };
    frame();
    assert_eq!(gpu.cost(|| (0..600).for_each(|_| frame())).allocations, 0);
}

#[test]
fn a_full_pool_waits_for_what_was_dropped_and_is_refused_only_then() {
    let gpu = Gpu::staged();
    let pool = fixed(&gpu, 1000);
    let [first, second] = [(); 2].map(|()| pool.create_buffer(Some("rock"), 500, 4).unwrap());
    gpu.queue.write_buffer(&first, 0, &[1u8; 500]).unwrap();
    gpu.queue.write_buffer(&second, 0, &[2u8; 500]).unwrap();
    let words = r#"no hole has 4 bytes for "meshes", in a pool with a budget of 1000; the most memory is in "rock" (1000 B)"#;
    assert_fails(pool.create_buffer(None, 4, 4), OutOfMemory, words);
    drop(first);
    let third = pool.create_buffer(None, 500, 4).unwrap();
    assert_eq!(
        (third.raw().handle, gpu.read(&third), gpu.read(&second)),
        (pool.handle(), vec![0; 500], vec![2; 500])
    );
}

#[test]
fn it_grows_by_blocks_which_go_back_when_they_are_empty() {
    let gpu = Gpu::new();
    let pool = gpu.create_pool(PoolOptions::new(RW).block_size(4096).budget(20_480)).unwrap();
    let buffers = [4000, 4000, 10_000].map(|size| pool.create_buffer(None, size, 4).unwrap());
    assert_eq!(HashSet::<_>::from_iter(buffers.iter().map(|it| it.raw().handle)).len(), 3);
    assert_fails(pool.create_buffer(None, 4000, 4), OutOfMemory, "budget of 20480");
    drop(buffers);
    assert_eq!(gpu.read(&pool.create_buffer(None, 16_000, 4).unwrap()), [0; 16_000]);
    gpu.finish();
    gpu.trim();
    assert_eq!(format!("{pool:?}"), "Pool(Pool { label: None, bytes: 4096 })");
}

#[test]
fn its_buffers_outlive_it_and_then_its_memory_goes_back() {
    let gpu = Gpu::new();
    let buffer = fixed(&gpu, 4096).create_buffer(None, 4, 4).unwrap();
    gpu.finish();
    gpu.trim();
    gpu.queue.write_buffer(&buffer, 0, &[1u8; 4]).unwrap();
    assert_eq!(gpu.read(&buffer), [1; 4]);
    drop(buffer);
    gpu.trim();
    assert_eq!(gpu.memory_report().allocated_bytes, 0);
}

#[test]
fn bad_input_is_refused() {
    let gpu = Gpu::new();
    let refused = |options, words| assert_fails(gpu.create_pool(options), Validation, words);
    refused(PoolOptions::new(READBACK), "cannot be mapped");
    refused(PoolOptions::new(BufferUsages::empty()), "usage 0");
    refused(PoolOptions::new(RW).block_size(0), "block_size is 0");
    refused(PoolOptions::new(RW).budget(255), "budget is 255");
    refused(PoolOptions::new(RW).other_queue_families(&[99]), "no such family");
    let pool = fixed(&gpu, 4096);
    assert_fails(
        pool.create_buffer(None, 4, 0),
        Validation,
        r#"align is 0: the least is 1 (in "meshes")"#,
    );
    assert_fails(pool.create_buffer(None, 4, u64::MAX), Validation, "past the largest buffer");
    assert_fails(
        pool.create_buffer(Some("rock"), 4097, 4),
        Validation,
        r#""rock" would have 4097 bytes, and the limit is 4096"#,
    );
    assert_fails(pool.create_buffer(None, u64::MAX, 4), Validation, "the limit is 4096");
    assert_eq!(pool.create_buffer(None, 4096, 1 << 20).unwrap().raw().offset, 0);
    gpu.destroy().unwrap();
    assert_fails(pool.create_buffer(None, 4, 4), ErrorKind::DeviceLost, "destroyed");
}
