//! A frame goes on while another thread is in the middle of a long copy, or of long zeroing.

use vkbuf::*;

use crate::common::sim::Profile;
use crate::common::*;
use crate::frame::*;

const SIZE: usize = 2 * MIB;

#[test]
fn during_a_write_of_any_length_over_64_kib() {
    for profile in PROFILES {
        let rig = Rig::with(profile, DeviceOptions::new().staging_budget(16 << 20));
        // One copy, one shared with the helpers, several chunks, and more than the budget.
        for size in [128 << 10, SIZE, 12 * MIB, 20 * MIB] {
            let (buffer, data) = (rig.gpu.buffer(size as u64, RW), asset(size));
            rig.frame_during(&*data, || rig.gpu.queue.write_buffer(&buffer, 0, &data)).unwrap();
            assert_same(&rig.gpu.read(&buffer), &data);
        }
    }
}

#[test]
fn during_each_other_call_that_copies_the_callers_bytes() {
    type Load = fn(&Gpu, &[u8]) -> Result<Buffer>;
    let loads: [Load; 4] = [
        |gpu, data| gpu.create_buffer_init(None, RW, data),
        |gpu, data| {
            let buffer = gpu.buffer(SIZE as u64, RW);
            gpu.queue.try_write_buffer(&buffer, 0, data).map(|()| buffer)
        },
        |gpu, data| {
            let buffer = gpu.buffer(SIZE as u64, RW);
            gpu.queue.write_bytes(&buffer, 0, &data[..1])?;
            gpu.queue.write_bytes(&buffer, 1, &data[1..]).map(|()| buffer)
        },
        |gpu, data| {
            let buffer = gpu.buffer(SIZE as u64, RW);
            gpu.run(|encoder| encoder.write_buffer(&buffer, 0, data)).map(|_| buffer)
        },
    ];
    for profile in PROFILES {
        let (rig, data) = (Rig::new(profile), asset(SIZE));
        for load in loads {
            let buffer = rig.frame_during(&*data, || load(&rig.gpu, &data)).unwrap();
            assert_same(&rig.gpu.read(&buffer), &data);
        }
    }
}

#[test]
fn during_an_uploaders_write() {
    for profile in [Profile::UNIFIED, Profile::NO_BAR, Profile::TRANSFER_QUEUE] {
        let rig = Rig::with(profile, DeviceOptions::new().transfer_queue(true));
        let (buffer, data) = (rig.gpu.buffer(12 << 20, RW), asset(12 * MIB));
        rig.frame_during(&*data, || {
            let mut uploader = rig.gpu.create_uploader(UploaderOptions::new()).unwrap();
            uploader.write_buffer(&buffer, 0, &data).unwrap();
            uploader.flush().unwrap().wait().unwrap();
        });
        assert_same(&rig.gpu.read(&buffer), &data);
    }
}

#[test]
fn during_a_read_into_the_callers_bytes() {
    for profile in PROFILES {
        let (rig, data, mut read) = (Rig::new(profile), asset(SIZE), vec![0; SIZE]);
        let buffer = rig.gpu.filled(RW, &data);
        rig.frame_during(&raw const *read, || {
            rig.gpu.queue.read_buffer_into(&buffer, 0, &mut read)
        })
        .unwrap();
        assert_same(&read, &data);
    }
}

/// Dirties a mapping and frees it. The next of the same size and kind gets the same memory.
fn kept_mapping(gpu: &Gpu, usage: BufferUsages) -> *const [u8] {
    let buffer = gpu.try_buffer(SIZE as u64, usage, true).unwrap();
    let mut view = buffer.get_mapped_range_mut(..).unwrap();
    view.fill(1);
    &raw const *view
}

#[test]
fn during_the_zeroing_of_a_buffer_that_is_mapped_at_creation() {
    for profile in [Profile::UNIFIED, Profile::NO_BAR] {
        for usage in [RW, UPLOAD] {
            let rig = Rig::new(profile);
            let memory = kept_mapping(&rig.gpu, usage);
            let buffer = rig.frame_during(memory, || rig.gpu.try_buffer(SIZE as u64, usage, true));
            assert_same(&buffer.unwrap().get_mapped_range(..).unwrap(), &vec![0; SIZE]);
        }
    }
}

#[test]
fn during_the_zeroing_that_a_first_map_needs() {
    let rig = Rig::new(Profile::NO_BAR);
    let memory = kept_mapping(&rig.gpu, READBACK);
    let buffer = rig.gpu.buffer(SIZE as u64, READBACK);
    assert_same(&rig.frame_during(memory, || rig.gpu.read(&buffer)), &vec![0; SIZE]);
}

#[test]
fn during_the_zeroing_of_a_write_view_or_of_a_buffer_in_host_memory() {
    let rig = Rig::new(Profile::NO_BAR);
    let buffer = rig.gpu.buffer(SIZE as u64, RW);
    let memory = kept_mapping(&rig.gpu, RW);
    let view =
        rig.frame_during(memory, || rig.gpu.queue.write_buffer_with(&buffer, 0, SIZE as u64));
    assert_same(&view.unwrap(), &vec![0; SIZE]);
    rig.gpu.finish();

    let descriptor =
        BufferDescriptor { label: None, size: SIZE as u64, usage: RW, mapped_at_creation: false };
    let memory = kept_mapping(&rig.gpu, READBACK);
    let buffer = rig.frame_during(memory, || rig.gpu.create_buffer_in(Location::Host, &descriptor));
    assert_same(&rig.gpu.read(&buffer.unwrap()), &vec![0; SIZE]);
}
