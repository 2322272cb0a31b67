//! What waits for what between the main queue and the transfer queue, with one of them held still.

use vkbuf::*;

use crate::common::*;
use crate::sim::{Family, Profile, Sim};
use crate::support::*;

const SIZE: u64 = 256 << 10;

fn open() -> (Gpu, Sim, Uploader) {
    let (gpu, sim) = Gpu::simulated(Profile::TRANSFER_QUEUE, DeviceOptions::new());
    assert_eq!(gpu.limits().transfer_queue_family, Some(Family::Transfer as u32));
    let uploader = gpu.create_uploader(UploaderOptions::new()).unwrap();
    (gpu, sim, uploader)
}

fn upload(uploader: &mut Uploader, buffer: &Buffer, offset: u64, data: &[u8]) -> Submission {
    uploader.write_buffer(buffer, offset, data).unwrap();
    uploader.flush().unwrap()
}

#[test]
fn only_work_on_the_uploaded_bytes_waits_for_the_upload() {
    let (gpu, sim, mut uploader) = open();
    let pool = gpu.filled(RW, sample(1, SIZE));
    let stall = sim.stall_queue(Family::Transfer);
    let sent = upload(&mut uploader, &pool, 4096, sample(2, 4096));

    // These would take a dispatch, which would bind the uploaded bytes between them too.
    let cost = gpu.cost(|| {
        for at in (0..300).map(|index| index % 2 * 8192 + index / 2 * 8) {
            gpu.queue.write_buffer(&pool, at, &[7u8; 4]).unwrap();
        }
    });
    assert_eq!((cost.submits, cost.scatter_dispatches, cost.bytes_direct), (1, 0, 0));
    assert_eq!(*gpu.queue.read_buffer(&pool, 8192..8196).unwrap().wait().unwrap(), [7; 4]);

    let read = gpu.queue.read_buffer(&pool, 4096..8192).unwrap();
    sim.catch_up();
    assert!(!read.is_ready() && !sent.is_ready());
    drop(stall);
    assert_bytes(&read.wait().unwrap(), sample(2, 4096));
}

#[test]
fn an_upload_follows_the_main_queues_work_on_its_bytes_and_needs_no_further_call() {
    let (gpu, sim, mut uploader) = open();
    let (pool, stall) = (gpu.buffer(SIZE, RW), sim.stall_queue(Family::Main));
    let shared = pool.share().unwrap();
    let sent = upload(&mut uploader, &pool, 4, sample(1, 8));
    sim.catch_up();
    assert_eq!(Family::BOTH.map(|family| sim.in_flight(family)), [1, 1]);
    drop(stall);
    sim.catch_up();
    assert!(sent.is_ready());
    assert_bytes(&gpu.read(shared.buffer())[..16], &[&[0; 4], sample(1, 8), &[0; 4]].concat());
}

#[test]
fn an_upload_to_a_shared_pool_leaves_the_frames_writes_for_the_frames_submit() {
    let (gpu, _, mut uploader) = open();
    let pool = gpu.buffer(SIZE, RW);
    let _shared = pool.share().unwrap();
    let cost = gpu.cost(|| {
        gpu.queue.write_buffer(&pool, 4, &[1u32]).unwrap();
        let before = gpu.stats().submits;
        uploader.write_buffer(&pool, 0, &[2u32]).unwrap();
        upload(&mut uploader, &pool, 4096, sample(1, 4096)).wait().unwrap();
        assert_eq!(gpu.stats().submits, before + 1);
    });
    assert_eq!(cost.submits, 2);
}

#[test]
fn a_share_hands_the_engine_a_buffer_only_after_its_upload() {
    let (gpu, sim, mut uploader) = open();
    let (mesh, stall) = (gpu.buffer(SIZE, RW), sim.stall_queue(Family::Transfer));
    upload(&mut uploader, &mesh, 0, sample(1, SIZE));
    let (_shared, frame) = (mesh.share().unwrap(), gpu.queue.flush().unwrap());
    sim.catch_up();
    assert!(!frame.is_ready());
    drop(stall);
    frame.wait().unwrap();
}

#[test]
fn a_dropped_buffer_keeps_its_memory_until_its_upload_has_finished() {
    let (gpu, sim, mut uploader) = open();
    let (mesh, stall) = (gpu.buffer(SIZE, RW), sim.stall_queue(Family::Transfer));
    let sent = upload(&mut uploader, &mesh, 0, sample(1, SIZE));
    drop(mesh);
    gpu.finish();
    gpu.trim();
    assert_eq!(gpu.memory_report().pending_free_bytes, 2 * SIZE, "the buffer, and its source");
    drop(stall);
    sent.wait().unwrap();
    gpu.poll().unwrap();
    assert_eq!(gpu.memory_report().pending_free_bytes, 0);
}

#[test]
fn a_frame_goes_on_while_an_upload_is_inside_the_driver() {
    let (gpu, sim, mut uploader) = open();
    let pool = gpu.filled(RW, sample(1, SIZE));
    // The frame's bytes lie between two ranges of the upload.
    uploader.write_buffer(&pool, 0, &[2u8; 4]).unwrap();
    std::thread::scope(|scope| {
        let pause = sim.pause("vkQueueSubmit");
        scope.spawn(|| upload(&mut uploader, &pool, 4096, sample(2, 4096)));
        pause.wait_until_entered();
        gpu.queue.write_buffer(&pool, 4, &[7u8; 4]).unwrap();
        assert_eq!(*gpu.queue.read_buffer(&pool, 4..8).unwrap().wait().unwrap(), [7; 4]);
        drop(pause);
    });
    assert_bytes(&gpu.read(&pool)[..8], &[[2; 4], [7; 4]].concat());
    assert_bytes(&gpu.read(&pool)[4096..8192], sample(2, 4096));
}

#[test]
fn an_upload_follows_a_pending_write_to_any_of_its_ranges_in_a_shared_pool() {
    let (gpu, _, mut uploader) = open();
    let pool = gpu.buffer(SIZE, RW);
    let _shared = pool.share().unwrap();
    // The first two ranges overlap, and the first reaches further.
    for at in [0, 12, 32, 64] {
        gpu.finish();
        gpu.queue.write_buffer(&pool, at, &[1u8; 4]).unwrap();
        for (offset, len) in [(64, 4), (0, 16), (4, 4), (32, 4)] {
            uploader.write_buffer(&pool, offset, &[2u8; 16][..len]).unwrap();
        }
        uploader.flush().unwrap();
        assert_eq!(gpu.read(&pool)[at as usize], 2, "at {at}");
    }
}

#[test]
fn on_one_queue_an_upload_goes_in_pieces_of_four_mebibytes() {
    let (gpu, _) = Gpu::simulated(Profile::NO_BAR, DeviceOptions::new().transfer_queue(true));
    assert_eq!(gpu.limits().transfer_queue_family, None);
    let (buffer, data) = (gpu.buffer(12 << 20, RW), sample(1, 1 << 20).repeat(12));
    let mut uploader = gpu.create_uploader(UploaderOptions::new()).unwrap();
    assert_eq!(gpu.cost(|| drop(upload(&mut uploader, &buffer, 0, &data))).submits, 3);
    assert_bytes(&gpu.read(&buffer), &data);
}

#[test]
fn a_view_that_finishes_while_its_uploader_is_being_dropped_still_follows_the_batch() {
    for profile in [Profile::NO_BAR, Profile::TRANSFER_QUEUE] {
        let (gpu, sim) = Gpu::simulated(profile, DeviceOptions::new());
        let buffer = gpu.filled(RW, &[0; 512]);
        // At this budget a piece has 256 bytes, so the view overlaps the second of two.
        let mut uploader = gpu.create_uploader(UploaderOptions::new().budget(1024)).unwrap();
        uploader.write_buffer(&buffer, 0, &[1u8; 512]).unwrap();
        let mut view = uploader.write_buffer_with(&buffer, 508, 4).unwrap();
        view.fill(2);
        std::thread::scope(|scope| {
            let pause = sim.pause("vkQueueSubmit");
            scope.spawn(|| drop(uploader));
            pause.wait_until_entered();
            view.finish().unwrap();
        });
        assert_bytes(&gpu.read(&buffer)[504..], &[[1; 4], [2; 4]].concat());
    }
}

#[test]
fn a_views_memory_is_freed_after_its_upload_with_no_further_call_on_the_uploader() {
    let (gpu, sim, mut uploader) = open();
    let (buffer, stall) = (gpu.buffer(SIZE, RW), sim.stall_queue(Family::Transfer));
    let mut view = uploader.write_buffer_with(&buffer, 0, SIZE).unwrap();
    view.copy_from_slice(sample(1, SIZE));
    view.finish().unwrap();
    let in_use = || {
        gpu.trim();
        let report = gpu.memory_report();
        report.held_bytes + report.pending_free_bytes
    };
    assert_eq!(in_use(), SIZE);
    let sent = uploader.flush().unwrap();
    assert_eq!(in_use(), SIZE);
    drop(stall);
    sent.wait().unwrap();
    assert_eq!(in_use(), 0);
    assert_bytes(&gpu.read(&buffer), sample(1, SIZE));
}
