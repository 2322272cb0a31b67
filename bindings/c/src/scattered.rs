//! Many records of one size, each written at its own index.

use std::ffi::c_void;

use crate::arguments::{array, borrow};
use crate::buffer::VkbufBuffer;
use crate::commands::VkbufCommandEncoder;
use crate::encoder::record;
use crate::queue::VkbufQueue;
use crate::status::{Failure, Outcome, VkbufStatus, call};

/// `records` must obey the pointer rule.
unsafe fn bytes_of<'a>(records: *const c_void, count: usize, size: usize) -> Outcome<&'a [u8]> {
    let too_long = || Failure::argument(format!("there cannot be {count} records of {size} bytes"));
    // SAFETY: the pointer rule.
    unsafe { array(records.cast(), count.checked_mul(size).ok_or_else(too_long)?, "records") }
}

/// Writes record i at byte `indices[i] * record_size`, for each i. It is the fastest way to make many
/// small writes. The counts are equal, and `record_size` is a multiple of 4. It writes all the records
/// or none, and the later of two equal indices wins. They are copied before the call returns. It may
/// submit and wait, to get memory back.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_write_scattered(
    queue: *mut VkbufQueue,
    buffer: *mut VkbufBuffer,
    indices: *const u32,
    index_count: usize,
    records: *const c_void,
    record_count: usize,
    record_size: usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("write_scattered", || unsafe {
        let (queue, buffer) = (borrow(queue, "queue")?, borrow(buffer, "buffer")?);
        let indices = array(indices, index_count, "indices")?;
        let data = bytes_of(records, record_count, record_size)?;
        Ok(queue.inner.write_scattered_bytes(
            &buffer.inner,
            indices,
            data,
            record_count,
            record_size,
        )?)
    })
}

/// As vkbuf_queue_write_scattered, in order among this encoder's commands.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_encoder_write_scattered(
    encoder: *mut VkbufCommandEncoder,
    buffer: *mut VkbufBuffer,
    indices: *const u32,
    index_count: usize,
    records: *const c_void,
    record_count: usize,
    record_size: usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        record("write_scattered", encoder, |encoder| {
            let buffer = &borrow(buffer, "buffer")?.inner;
            let indices = array(indices, index_count, "indices")?;
            let data = bytes_of(records, record_count, record_size)?;
            Ok(encoder.write_scattered_bytes(buffer, indices, data, record_count, record_size)?)
        })
    }
}
