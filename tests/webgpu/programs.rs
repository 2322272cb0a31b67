//! The first things that anyone does with WebGPU's buffers.

use vkbuf::webgpu::MAP_MODE_READ;
use vkbuf::{BufferUsages as Usages, MapState};

use crate::support::Fixture;

#[test]
fn part_of_an_array_of_vertices_is_written_counted_in_elements() {
    let gpu = Fixture::new();
    let triangle = [0.0f32, 0.5, -0.5, -0.5, 0.5, -0.5];
    let vertices = gpu.buffer(24, Usages::VERTEX | Usages::COPY_DST | Usages::COPY_SRC);
    gpu.queue().write_buffer(&vertices, 4, &triangle, 1, Some(3)).unwrap();
    assert_eq!(gpu.contents::<f32>(&vertices), [0.0, 0.5, -0.5, -0.5, 0.0, 0.0]);
}

#[test]
fn a_storage_buffer_and_its_readback_buffer_start_as_zeros() {
    let gpu = Fixture::new();
    let results = gpu.buffer(1000, Usages::STORAGE | Usages::COPY_SRC);
    let readback = gpu.readable(1000);
    assert_eq!((results.size(), results.usage()), (1000, Usages::STORAGE | Usages::COPY_SRC));
    assert_eq!(gpu.contents::<u8>(&readback), [0; 1000]);

    gpu.queue().write_buffer(&readback, 0, &[1u8; 1000], 0, None).unwrap();
    gpu.run(|encoder| encoder.copy_buffer_to_buffer(&results, 0, &readback, 0, None));
    assert_eq!(gpu.contents::<u8>(&readback), [0; 1000]);
}

#[test]
fn a_buffer_is_mapped_read_and_unmapped() {
    let gpu = Fixture::new();
    let buffer = gpu.readable(16);
    gpu.queue().write_buffer(&buffer, 0, &[2u32, 3, 5, 7], 0, None).unwrap();

    let mapped = buffer.map_async(MAP_MODE_READ, 8, Some(8)).unwrap();
    assert_eq!(buffer.map_state(), MapState::Pending);
    pollster::block_on(mapped).unwrap();
    assert_eq!(buffer.map_state(), MapState::Mapped);
    let mut primes = [0u32; 2];
    buffer.get_mapped_range(8, Some(8)).unwrap().read(0, &mut primes).unwrap();
    buffer.unmap();

    assert_eq!(buffer.map_state(), MapState::Unmapped);
    assert_eq!(primes, [5, 7]);
}

#[test]
fn each_argument_list_of_clear_buffer_clears_its_range() {
    let gpu = Fixture::new();
    for (offset, size, words) in
        [(0, None, [0, 0, 0, 0]), (8, None, [9, 9, 0, 0]), (4, Some(8), [9, 0, 0, 9])]
    {
        let buffer = gpu.filled(&[9; 4]);
        gpu.run(|encoder| encoder.clear_buffer(&buffer, offset, size));
        assert_eq!(gpu.contents::<u32>(&buffer), words);
    }
}
