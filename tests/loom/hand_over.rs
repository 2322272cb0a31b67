//! A long write reserves its memory, copies under no lock, and commits. Each model runs another call
//! against one, on the direct path and on the staged one, and checks the bytes.

use std::collections::BTreeSet;
use std::real::cell::{Cell, RefCell};
use std::{explore, spawn};

use vkbuf::*;

use crate::driver;

/// Just too long to be copied under the lane's lock.
const SIZE: usize = 65 << 10;
const RW: BufferUsages = BufferUsages::COPY_SRC.union(BufferUsages::COPY_DST);

std::real::thread_local! {
    /// Whether writes are direct, and which of the two calls has been seen to come first.
    static RUN: RefCell<(bool, BTreeSet<bool>)> = RefCell::default();
    /// What the long write writes. It changes with each run, since new memory may hold the last run's.
    static BYTE: Cell<u8> = const { Cell::new(3) };
}

/// Explores `model` on both paths. It gives whether the write came first, and both answers must occur.
macro_rules! both_orders {
    ($model:expr) => {
        driver::raw();
        for direct in [true, false] {
            RUN.set((direct, BTreeSet::new()));
            let runs = explore(2, || {
                BYTE.set(BYTE.get().checked_add(1).unwrap_or(3));
                let write_came_first = $model(driver::open(RUN.with_borrow(|run| run.0)));
                RUN.with_borrow_mut(|run| run.1.insert(write_came_first));
            });
            println!("{runs} interleavings with direct writes {direct}");
            assert_eq!(RUN.take().1.len(), 2);
        }
    };
}

fn buffer(device: &Device, size: usize, usage: BufferUsages) -> Buffer {
    let size = size as u64;
    let wanted = BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
    device.create_buffer(&wanted).unwrap()
}

/// Writes `BYTE` while another thread runs `other`, and gives both results. The write starts first, so that
/// one preemption is enough to put all of `other` at any point of it.
fn race<T: Send + 'static>(
    device: &Device,
    buffer: &Buffer,
    other: fn(&Device, &Buffer) -> T,
) -> (Result<()>, T) {
    let (queue, handles) = (device.queue(), (device.clone(), buffer.clone()));
    let other = spawn(move || other(&handles.0, &handles.1));
    (queue.write_buffer(buffer, 0, &vec![BYTE.get(); SIZE]), other.join().unwrap())
}

fn read(device: &Device, buffer: &Buffer) -> Vec<u8> {
    device.queue().read_buffer(buffer, ..).unwrap().wait().unwrap().to_vec()
}

/// The value of every one of `bytes`.
#[track_caller]
fn only_byte(bytes: &[u8]) -> u8 {
    assert!(bytes[1..] == bytes[..bytes.len() - 1], "the bytes are mixed");
    bytes[0]
}

#[test]
fn a_read_sees_all_of_the_write_or_none_and_a_later_one_all() {
    both_orders!(|device: Device| {
        let buffer = buffer(&device, SIZE, RW);
        let (written, seen) =
            race(&device, &buffer, |device, buffer| only_byte(&read(device, buffer)));
        written.unwrap();
        assert!([0, BYTE.get()].contains(&seen));
        assert_eq!(only_byte(&read(&device, &buffer)), BYTE.get());
        seen != 0
    });
}

#[test]
fn a_map_shows_all_of_the_write_or_makes_it_fail() {
    fn mapped(buffer: &Buffer) -> u8 {
        only_byte(&buffer.get_mapped_range(..).unwrap())
    }
    both_orders!(|device: Device| {
        let buffer = buffer(&device, SIZE, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let (written, seen) = race(&device, &buffer, |_, buffer| {
            buffer.map_async(MapMode::Read, ..).unwrap().wait().unwrap();
            mapped(buffer)
        });
        device.queue().flush().unwrap().wait().unwrap();
        assert_eq!([seen, mapped(&buffer)], [u8::from(written.is_ok()) * BYTE.get(); 2]);
        written.is_ok()
    });
}

#[test]
fn a_shares_zeroing_does_not_erase_the_write() {
    both_orders!(|device: Device| {
        let buffer = buffer(&device, SIZE + 256, RW);
        let (written, _shared) = race(&device, &buffer, |device, buffer| {
            let shared = buffer.share().unwrap();
            device.queue().flush().unwrap();
            shared
        });
        written.unwrap();
        let bytes = read(&device, &buffer);
        assert_eq!((only_byte(&bytes[..SIZE]), only_byte(&bytes[SIZE..])), (BYTE.get(), 0));
        device.stats().bytes_zeroed < SIZE as u64
    });
}

#[test]
fn a_destroyed_buffers_successor_gets_none_of_the_write() {
    both_orders!(|device: Device| {
        let destroyed = buffer(&device, SIZE, RW);
        let (written, successor) = race(&device, &destroyed, |device, destroyed| {
            destroyed.destroy();
            device.create_buffer_init(None, RW, &vec![2u8; SIZE]).unwrap()
        });
        assert_eq!(only_byte(&read(&device, &successor)), 2);
        assert_eq!(device.memory_report().buffers, 1);
        written.is_ok()
    });
}

#[test]
fn destroying_the_device_outwaits_the_copy() {
    both_orders!(|device: Device| {
        let buffer = buffer(&device, SIZE, RW);
        let (written, destroyed) = race(&device, &buffer, |device, _| device.destroy());
        destroyed.unwrap();
        written.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::DeviceLost)).is_ok()
    });
}
