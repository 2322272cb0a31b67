use vkbuf::ErrorKind::{Operation, Validation};
use vkbuf::*;

use crate::common::*;

#[test]
fn a_clear_takes_a_range_the_rest_or_the_whole() {
    let gpu = Gpu::new();
    for (offset, size, cleared) in
        [(4, Some(8), 4..12), (8, None, 8..9000), (0, None, 0..9000), (9000, None, 0..0)]
    {
        let mut expected = noise(9000, 1);
        let buffer = gpu.filled(RW, &expected);
        gpu.run(|e| e.clear_buffer(&buffer, offset, size)).unwrap();
        expected[cleared].fill(0);
        assert_eq!(gpu.read(&buffer), expected);
    }
}

#[test]
fn a_clear_needs_copy_dst_and_an_aligned_range_that_fits() {
    let (gpu, other) = (Gpu::new(), Gpu::new());
    let buffer = gpu.buffer(18, RW);
    let clear =
        |buffer: &Buffer, offset, size| gpu.encode(|e| e.clear_buffer(buffer, offset, size));
    assert_fails(clear(&gpu.buffer(4, UPLOAD), 0, Some(0)), Validation, "COPY_DST");
    assert_fails(clear(&other.buffer(4, RW), 0, None), Validation, "another device");
    assert_fails(clear(&buffer, 2, Some(4)), Validation, "offset 2");
    assert_fails(clear(&buffer, 0, Some(6)), Validation, "size 6");
    assert_fails(clear(&buffer, 0, None), Validation, "size 18");
    assert_fails(clear(&buffer, 16, Some(4)), Validation, "16..20");
    assert_fails(clear(&buffer, 20, None), Validation, "20..20");
    assert_fails(clear(&buffer, 8, Some(u64::MAX - 3)), Validation, "past the end");
    assert_fails(gpu.encode(|e| e.fill_buffer(&buffer, 16, Some(4), 1)), Validation, "fill_buffer");
    assert!(clear(&buffer, 12, Some(4)).is_ok());
}

#[test]
fn a_copy_needs_two_buffers_their_usages_and_aligned_ranges_that_fit() {
    let gpu = Gpu::new();
    let (a, b) = (gpu.filled(RW, &noise(16, 2)), gpu.buffer(12, RW));
    let copy = |from: &Buffer, at, to: &Buffer, offset, size| {
        gpu.run(|e| e.copy_buffer_to_buffer(from, at, to, offset, size))
    };
    assert_fails(copy(&gpu.buffer(4, READBACK), 0, &b, 0, None), Validation, "COPY_SRC");
    assert_fails(copy(&a, 0, &gpu.buffer(16, UPLOAD), 0, None), Validation, "COPY_DST");
    assert_fails(copy(&a, 0, &a, 8, Some(0)), Validation, "both source and destination");
    assert_fails(copy(&a, 2, &b, 0, Some(4)), Validation, "offset 2");
    assert_fails(copy(&a, 0, &b, 6, Some(4)), Validation, "offset 6");
    assert_fails(copy(&a, 0, &b, 0, Some(3)), Validation, "size 3");
    assert_fails(copy(&a, 12, &b, 0, Some(8)), Validation, "(16 bytes)");
    assert_fails(copy(&a, 0, &b, 0, None), Validation, "(12 bytes)");
    assert_fails(copy(&a, 20, &b, 0, None), Validation, "20..20");
    copy(&a, 8, &b, 4, None).unwrap();
    assert_eq!(gpu.read(&b), [&[0; 4], &noise(16, 2)[8..]].concat());
}

#[test]
fn copy_bytes_takes_any_alignment_and_disjoint_ranges_of_one_buffer() {
    let gpu = Gpu::new();
    let (a, b) = (gpu.filled(RW, &[1, 2, 3, 4, 5, 6, 7]), gpu.buffer(7, RW));
    assert_fails(
        gpu.run(|e| e.copy_bytes(&a, 0, &a, 2, Some(3))),
        Validation,
        "3 bytes from 0 overlap those from 2",
    );
    gpu.run(|e| {
        e.copy_bytes(&a, 0, &a, 3, Some(3)).and_then(|()| e.copy_bytes(&a, 5, &b, 3, None))
    })
    .unwrap();
    assert_eq!(
        (gpu.read(&a), gpu.read(&b)),
        (vec![1, 2, 3, 1, 2, 3, 7], vec![0, 0, 0, 3, 7, 0, 0])
    );
}

#[test]
fn commands_run_in_order_and_an_encoders_data_counts_as_held() {
    let gpu = Gpu::new();
    let (a, b) = (gpu.buffer(8, RW), gpu.buffer(16, RW));
    assert_fails(gpu.encode(|e| e.write_buffer(&a, 0, &[1u8])), Operation, "multiple of 4");
    assert_fails(gpu.encode(|e| e.write_buffer(&a, 8, &[1u32])), Validation, "past the end");
    let commands = gpu.encode(|e| {
        e.fill_buffer(&a, 0, None, 0x0101_0101)?;
        e.write_buffer(&a, 4, &[2u8; 4])?;
        e.copy_buffer_to_buffer(&a, 0, &b, 0, None)?;
        e.write_buffer(&a, 0, &[3u8; 4])?;
        e.copy_buffer_to_buffer(&a, 0, &b, 8, None)
    });
    assert_eq!(gpu.memory_report().held_bytes, 4096);
    gpu.queue.submit(commands).unwrap();
    assert_eq!(gpu.memory_report().held_bytes, 0);
    assert_eq!(gpu.read(&b), [[1; 4], [2; 4], [3; 4], [2; 4]].concat());
}

#[test]
fn an_encoder_that_failed_gives_its_first_error_from_then_on() {
    let gpu = Gpu::new();
    let buffer = gpu.buffer(8, RW);
    let mut encoder = gpu.create_command_encoder(None);
    assert_fails(encoder.clear_buffer(&buffer, 1, Some(4)), Validation, "offset 1");
    assert_fails(encoder.clear_buffer(&buffer, 0, None), Validation, "offset 1");
    assert_fails(encoder.finish(), Validation, "offset 1");
}

#[test]
fn debug_groups_must_balance() {
    let gpu = Gpu::new();
    assert_fails(
        gpu.encode(|e| e.pop_debug_group()),
        Validation,
        r#"no debug group is open (in "commands")"#,
    );
    assert_fails(gpu.encode(|e| e.push_debug_group("a")), Validation, "finish: 1 debug group");
    let nested = gpu.run(|e| {
        e.push_debug_group("")?;
        e.push_debug_group("a\0🦀")?;
        e.insert_debug_marker("\0")?;
        e.pop_debug_group()?;
        e.pop_debug_group()
    });
    nested.unwrap().wait().unwrap();
}

#[test]
fn writes_that_alternate_among_buffers_land_in_order_and_leave_zeros_between_them() {
    for (seed, longest_streak) in [(0, 1), (1, 5), (2, 40)] {
        let (gpu, mut rng) = (Gpu::new(), fastrand::Rng::with_seed(seed));
        let buffers = Vec::from_iter((0..12).map(|_| gpu.buffer(4096, RW)));
        let mut expected = vec![vec![0u8; 4096]; 12];
        let mut encoder = gpu.create_command_encoder(None);
        for round in 0..400 {
            let index = rng.usize(..12);
            for _ in 0..rng.usize(1..=longest_streak) {
                let (at, bytes) = (16 * rng.usize(..256), [rng.u8(1..); 16]);
                encoder.write_buffer(&buffers[index], at as u64, &bytes).unwrap();
                expected[index][at..at + 16].copy_from_slice(&bytes);
            }
            if round % 150 == 149 {
                encoder.clear_buffer(&buffers[index], 0, Some(2048)).unwrap();
                expected[index][..2048].fill(0);
            }
        }
        gpu.queue.submit([encoder.finish().unwrap()]).unwrap();
        buffers.iter().zip(expected).for_each(|(buffer, bytes)| assert!(gpu.read(buffer) == bytes));
    }
}
