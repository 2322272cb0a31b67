use std::sync::Arc;

use vkbuf::ErrorKind::Validation;
use vkbuf::ash::vk::{self, BufferUsageFlags as Usage};
use vkbuf::*;

use crate::common::*;

const TRANSFER: Usage =
    Usage::from_raw(Usage::TRANSFER_SRC.as_raw() | Usage::TRANSFER_DST.as_raw());

fn import(gpu: &Gpu, options: ImportOptions, size: u64, usage: BufferUsages) -> Result<Buffer> {
    let descriptor =
        BufferDescriptor { label: Some("mesh"), size, usage, mapped_at_creation: false };
    // SAFETY: the tests keep their buffers until a last flush has finished.
    unsafe { gpu.import_buffer(&descriptor, options) }
}

#[test]
fn an_import_keeps_its_contents_and_takes_only_the_paths_that_its_usage_allows() {
    for (usage, may_dispatch) in [(TRANSFER, false), (TRANSFER | Usage::STORAGE_BUFFER, true)] {
        let (gpu, mut expected) = (Gpu::staged(), noise(10_001, 1));
        let buffer = EngineBuffer::new(&gpu, usage, &expected).import(&gpu, RW).unwrap();
        assert_eq!(
            (buffer.raw().offset, buffer.heap(), gpu.read(&buffer)),
            (256, None, expected.clone())
        );
        for offset in (0..10_000).step_by(16) {
            gpu.queue.write_buffer(&buffer, offset as u64, &[0u8; 4]).unwrap();
            expected[offset..][..4].fill(0);
        }
        gpu.queue.write_bytes(&buffer, 10_000, &[7]).unwrap();
        gpu.run(|encoder| encoder.clear_buffer(&buffer, 9000, Some(1000))).unwrap();
        expected[9000..].fill(0);
        expected[10_000] = 7;
        drop(buffer.share().unwrap());
        assert!(gpu.read(&buffer) == expected);
        let stats = gpu.stats();
        assert_eq!(
            (stats.scatter_dispatches > 0, stats.bytes_zeroed),
            (may_dispatch && gpu.has_compute(), 0)
        );
    }
}

#[test]
fn an_import_that_cannot_serve_its_descriptor_is_refused() {
    let gpu = Gpu::new();
    let (engines, owner) = (EngineBuffer::new(&gpu, Usage::TRANSFER_SRC, &[1; 1024]), Arc::new(()));
    let refused = |options: ImportOptions, usage, words| {
        assert_fails(
            import(&gpu, options.owner(Arc::clone(&owner)), 512, usage),
            Validation,
            words,
        );
        assert_eq!(Arc::strong_count(&owner), 1);
    };
    let source = BufferUsages::COPY_SRC;
    refused(
        engines.options(0),
        RW,
        "COPY_DST, so its VkBuffer needs VK_BUFFER_USAGE_TRANSFER_DST_BIT",
    );
    refused(engines.options(0), source | BufferUsages::INDEX, "VK_BUFFER_USAGE_INDEX_BUFFER_BIT");
    refused(engines.options(0), UPLOAD, "cannot be mapped");
    refused(engines.options(4), source, "offset is 260");
    refused(engines.options(u64::MAX - 511), source, "past 2^64");
    refused(ImportOptions::new(vk::Buffer::null(), 0, TRANSFER), source, "needs a VkBuffer");

    let middle = import(&gpu, engines.options(256), 257, source).unwrap();
    refused(engines.options(0), source, "overlaps the import of bytes 512..769");
    refused(engines.options(512), source, "overlaps");
    assert_fails(middle.map_async(MapMode::Read, ..), Validation, "MAP_READ");
    for (offset, size) in [(0, 256), (768, 256), (256, 0)] {
        assert_eq!(
            gpu.read(&import(&gpu, engines.options(offset), size, source).unwrap()),
            vec![1; size as usize]
        );
    }
}

#[test]
fn the_owner_goes_after_the_last_use_and_its_bytes_can_then_be_imported_again() {
    let gpu = Gpu::new();
    let owner = Arc::new(EngineBuffer::new(&gpu, TRANSFER, &[1; 4]));
    let again = || import(&gpu, owner.options(0).owner(Arc::clone(&owner)), 4, RW).unwrap();
    let (buffer, gate) = (again(), gpu.hold());
    gpu.queue.write_buffer(&buffer, 0, &[2u8; 4]).unwrap();
    drop(buffer);
    gpu.queue.flush().unwrap();
    assert_eq!(Arc::strong_count(&owner), 2);
    drop(gate);
    gpu.finish();
    assert_eq!(Arc::strong_count(&owner), 1);

    gpu.queue.write_buffer(&again(), 0, &[3u8; 4]).unwrap();
    let last = again();
    assert_eq!((gpu.read(&last), Arc::strong_count(&owner)), (vec![3; 4], 2));
    let watched = Arc::downgrade(&owner);
    drop(owner);
    gpu.destroy().unwrap();
    assert_eq!(watched.strong_count(), 0);
}

#[test]
fn an_owner_may_call_vkbuf_as_it_goes() {
    struct Caller(Device, Arc<()>);
    impl Drop for Caller {
        fn drop(&mut self) {
            self.0.trim();
            let buffer =
                self.0.create_buffer_init(None, RW, &[Arc::strong_count(&self.1)]).unwrap();
            self.0.queue().read_buffer(&buffer, ..).unwrap().wait().unwrap();
        }
    }
    let gpu = Gpu::new();
    let (engines, alive) = (EngineBuffer::new(&gpu, TRANSFER, &[1; 4]), Arc::new(()));
    let options = engines.options(0).owner(Caller(gpu.device.clone(), Arc::clone(&alive)));
    gpu.queue.write_buffer(&import(&gpu, options, 4, RW).unwrap(), 0, &[2u8; 4]).unwrap();
    gpu.finish();
    assert_eq!(Arc::strong_count(&alive), 1);
}

#[test]
#[should_panic = "outside the imported range"]
fn a_write_past_an_import_fails_its_test() {
    let gpu = Gpu::new();
    let engines = EngineBuffer::new(&gpu, TRANSFER, &[1; 4]);
    gpu.queue.write_buffer(&import(&gpu, engines.options(0), 8, RW).unwrap(), 4, &[0u32]).unwrap();
    gpu.finish();
}
