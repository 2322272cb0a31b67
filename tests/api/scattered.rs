use vkbuf::ErrorKind::{Operation, Validation};
use vkbuf::bytemuck::{Pod, cast_slice};
use vkbuf::*;

use crate::common::*;

/// Writes `count` records at random among `places`, through the queue and then an encoder.
fn scatter<T: Pod>(gpu: &Gpu, count: usize, places: u32) -> [Stats; 2] {
    let (size, mut random) = (size_of::<T>(), fastrand::Rng::with_seed(count as u64));
    let buffer = gpu.buffer(u64::from(places) * size as u64 + 2, RW);
    let mut expected = vec![0; buffer.size() as usize];
    [false, true].map(|in_order| {
        let indices = Vec::from_iter((0..count).map(|_| random.u32(..places)));
        let bytes = noise(count * size, random.u64(..));
        let records: &[T] = cast_slice(&bytes);
        for (&index, record) in indices.iter().zip(bytes.chunks(size)) {
            expected[index as usize * size..][..size].copy_from_slice(record);
        }
        let cost = gpu.cost(|| match in_order {
            true => drop(gpu.run(|it| it.write_scattered(&buffer, &indices, records)).unwrap()),
            false => gpu.queue.write_scattered(&buffer, &indices, records).unwrap(),
        });
        assert!(gpu.read(&buffer) == expected, "{count} records of {size} bytes");
        assert_eq!((cost.writes, cost.bytes_written), (count as u64, bytes.len() as u64));
        cost
    })
}

#[test]
fn each_record_goes_to_its_index_and_the_later_of_two_wins() {
    let gpu = Gpu::new();
    for (count, places) in [(0, 1), (1, 1), (3, 2), (70, 1000), (3000, 500), (3000, 20_000)] {
        scatter::<[u8; 4]>(&gpu, count, places);
        scatter::<[u8; 48]>(&gpu, count, places);
        scatter::<[u8; 64]>(&gpu, count, places);
    }
    scatter::<[u8; 2048]>(&gpu, 300, 200);
}

#[test]
fn many_records_with_repeats_are_one_dispatch() {
    let gpu = Gpu::staged();
    for cost in scatter::<[u8; 48]>(&gpu, 5000, 4000).into_iter().skip(1) {
        let expected =
            if gpu.has_compute() { (1, 0) } else { (0, cost.copy_regions + cost.update_commands) };
        assert_eq!((cost.scatter_dispatches, cost.copy_regions + cost.update_commands), expected);
    }
}

#[test]
fn records_take_their_place_among_other_writes() {
    let gpu = Gpu::new();
    let buffer = gpu.filled(RW, &[1; 12]);
    gpu.run(|encoder| {
        encoder.write_buffer(&buffer, 0, &[[2u8; 4]; 2])?;
        encoder.write_scattered(&buffer, &[2, 1], &[[3u8; 4], [4; 4]])?;
        encoder.write_buffer(&buffer, 8, &[5u8; 4])
    })
    .unwrap();
    gpu.queue.write_buffer(&buffer, 0, &[6u8; 4]).unwrap();
    gpu.queue.write_scattered(&buffer, &[0], &[[7u8; 4]]).unwrap();
    assert_eq!(gpu.read(&buffer), [[7; 4], [4; 4], [5; 4]].concat());
}

#[test]
fn bad_input_writes_nothing() {
    let (gpu, other) = (Gpu::new(), Gpu::new());
    let buffer = gpu.filled(RW, &[1; 18]);
    let refused = |buffer: &Buffer, indices: &[u32], kind, words| {
        assert_fails(gpu.queue.write_scattered(buffer, indices, &[9u64; 2]), kind, words);
        assert_fails(gpu.run(|it| it.write_scattered(buffer, indices, &[9u64; 2])), kind, words);
    };
    refused(&buffer, &[0], Validation, "1 indices for 2 records");
    refused(&buffer, &[0, 1, 0], Validation, "3 indices for 2 records");
    refused(&buffer, &[0, 2], Validation, r#"indices[1] is 2, and "test" has room for 2 records"#);
    refused(&buffer, &[u32::MAX, 0], Validation, "indices[0] is 4294967295");
    refused(&gpu.buffer(16, UPLOAD), &[0, 1], Validation, "COPY_DST");
    refused(&other.buffer(16, RW), &[0, 1], Validation, "another device");
    refused(&gpu.try_buffer(16, RW, true).unwrap(), &[0, 1], Validation, "is mapped");
    assert_fails(gpu.queue.write_scattered(&buffer, &[0], &[9u16]), Operation, "2 bytes");
    gpu.queue.write_scattered(&buffer, &[u32::MAX], &[[0u32; 0]]).unwrap();
    assert_eq!(gpu.read(&buffer), [1; 18]);
}
