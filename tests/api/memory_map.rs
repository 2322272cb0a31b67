use vkbuf::*;

use crate::common::*;

fn labelled(gpu: &Gpu, label: &str, size: u64) -> Result<Buffer> {
    gpu.create_buffer(&BufferDescriptor {
        label: Some(label),
        size,
        usage: RW,
        mapped_at_creation: false,
    })
}

#[test]
fn the_parts_cover_each_allocation_and_show_every_buffer_where_it_is() {
    let gpu = Gpu::staged();
    let pool = gpu.create_pool(PoolOptions::new(RW).label("meshes").block_size(1 << 20)).unwrap();
    let in_pool = |size| pool.create_buffer(Some("rock"), size, 36);
    let buffers =
        [in_pool(101), in_pool(72), labelled(&gpu, "small", 5), labelled(&gpu, "large", 3 << 20)]
            .map(Result::unwrap);
    let _arena = gpu.create_arena(ArenaOptions::new().label("ui")).unwrap();
    gpu.queue.write_buffer(&labelled(&gpu, "gone", 1024).unwrap(), 0, &[1u32]).unwrap();

    let map = gpu.memory_map();
    assert_eq!(
        map.allocations.iter().map(|it| it.size).sum::<u64>(),
        gpu.memory_report().allocated_bytes
    );
    for MemoryAllocation { size, parts, .. } in &map.allocations {
        assert_eq!(
            parts
                .iter()
                .try_fold(0, |next, it| (it.start == next && it.end > next).then_some(it.end)),
            Some(*size)
        );
    }
    let parts = || map.allocations.iter().flat_map(|it| &it.parts);
    let mut found = Vec::from_iter(
        parts()
            .filter(|it| it.usage == MemoryUse::Buffer)
            .map(|it| (it.label.as_deref(), it.size, it.handle, it.offset)),
    );
    let mut expected =
        buffers.each_ref().map(|it| (it.label(), it.size(), it.raw().handle, it.raw().offset));
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
    for usage in [MemoryUse::Writes, MemoryUse::PendingFree] {
        assert!(parts().any(|it| it.usage == usage), "{usage:?}");
    }
    let table = map.to_string();
    let rows = [
        "the arena \"ui\"",
        "3.0 MiB       1  \"large\"",
        "free in the pool \"meshes\"",
        "176 B       2  \"rock\"",
    ];
    assert!(rows.map(|row| table.find(row).expect(row)).is_sorted(), "{table}");
}

#[test]
fn the_picture_of_a_hundred_thousand_buffers_is_small_and_keeps_labels_as_text() {
    let (gpu, mut random) = (Gpu::unchecked(DeviceOptions::new()), fastrand::Rng::with_seed(1));
    let hostile = "</text><script>alert(1)</script>&\0\n\u{ffff}]]>".repeat(1000);
    let label = |index: usize| {
        if index.is_multiple_of(3) {
            hostile[..90].into()
        } else {
            format!("mesh {}", index % 5000)
        }
    };
    let mut buffers = Vec::from_iter(
        (0..150_000).map(|index| labelled(&gpu, &label(index), random.u64(..3000)).unwrap()),
    );
    buffers.push(labelled(&gpu, &hostile, 9 << 20).unwrap());
    buffers.retain(|it| it.size() % 3 > 0 || it.size() > 3000);
    let svg = gpu.memory_map().to_svg();
    assert!(buffers.len() > 99_000 && svg.len() < 100_000, "{} bytes", svg.len());
    assert!(svg.contains("&lt;/text&gt;&lt;script&gt;") && svg.contains("other labels"));
    let is_markup = |tag: &str| {
        ["svg", "rect", "text", "path"].iter().any(|it| tag.trim_start_matches('/').starts_with(it))
    };
    assert!(svg.split('<').skip(1).all(is_markup) && !svg.contains(['\0', '\u{ffff}']));
    assert_eq!(svg.matches("<text").count(), svg.matches("</text>").count());
}

#[test]
fn an_empty_device_has_an_empty_map() {
    let gpu = Gpu::new();
    assert!(gpu.memory_map().to_svg().contains("0 B in 0 allocations"));
    let _buffer = gpu.buffer(4, RW);
    gpu.destroy().unwrap();
    assert_eq!(gpu.memory_map(), MemoryMap::default());
}

#[test]
fn running_out_of_memory_names_the_three_labels_that_hold_the_most() {
    let gpu = Gpu::with(DeviceOptions::new().memory_budget(64 << 20));
    let sizes = [("trees", 4), ("rocks", 7), ("sky", 3), ("trees", 4), ("grass", 5)];
    let _buffers = sizes.map(|(label, size)| labelled(&gpu, label, size << 20).unwrap());
    let words = r#"the most memory is in "trees" (8.0 MiB), "rocks" (7.0 MiB), "grass" (5.0 MiB)"#;
    assert_fails(labelled(&gpu, "city", 60 << 20), ErrorKind::OutOfMemory, words);
}
