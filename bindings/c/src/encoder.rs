//! The commands that an encoder records.

use std::ffi::{c_char, c_void};

use vkbuf::CommandEncoder;

use crate::arguments::{borrow, bytes, range, text, unless_whole};
use crate::buffer::VkbufBuffer;
use crate::commands::VkbufCommandEncoder;
use crate::handle;
use crate::pending::VkbufPending;
use crate::status::{Outcome, VkbufStatus, call};
use crate::vulkan::VkDeviceSize;

/// Runs the body of a function that records a command. `encoder` must obey the pointer rule.
pub(crate) unsafe fn record(
    operation: &str,
    encoder: *mut VkbufCommandEncoder,
    command: impl FnOnce(&mut CommandEncoder) -> Outcome,
) -> VkbufStatus {
    let command = |encoder: &mut _| command(encoder).map_err(|failure| failure.of(operation));
    // SAFETY: the pointer rule.
    call(operation, || unsafe { borrow(encoder, "encoder") }?.record(command))
}

/// Zeroes a range of a COPY_DST buffer. `offset` and `size` are multiples of 4, or `size` is
/// VK_WHOLE_SIZE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_encoder_clear_buffer(
    encoder: *mut VkbufCommandEncoder,
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    size: VkDeviceSize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        record("clear_buffer", encoder, |encoder| {
            Ok(encoder.clear_buffer(
                &borrow(buffer, "buffer")?.inner,
                offset,
                unless_whole(size),
            )?)
        })
    }
}

/// As vkbuf_command_encoder_clear_buffer, with `value` in each 4 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_encoder_fill_buffer(
    encoder: *mut VkbufCommandEncoder,
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    size: VkDeviceSize,
    value: u32,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        record("fill_buffer", encoder, |encoder| {
            let buffer = &borrow(buffer, "buffer")?.inner;
            Ok(encoder.fill_buffer(buffer, offset, unless_whole(size), value)?)
        })
    }
}

/// Copies between two buffers. The offsets and `size` are multiples of 4, or `size` is
/// VK_WHOLE_SIZE for the rest of the source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_encoder_copy_buffer_to_buffer(
    encoder: *mut VkbufCommandEncoder,
    source: *mut VkbufBuffer,
    source_offset: VkDeviceSize,
    destination: *mut VkbufBuffer,
    destination_offset: VkDeviceSize,
    size: VkDeviceSize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        record("copy_buffer_to_buffer", encoder, |encoder| {
            let (from, to) = (borrow(source, "source")?, borrow(destination, "destination")?);
            let (from, to, size) = (&from.inner, &to.inner, unless_whole(size));
            Ok(encoder.copy_buffer_to_buffer(from, source_offset, to, destination_offset, size)?)
        })
    }
}

/// As vkbuf_command_encoder_copy_buffer_to_buffer, at any alignment, and also between ranges of one buffer
/// that do not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_encoder_copy_bytes(
    encoder: *mut VkbufCommandEncoder,
    source: *mut VkbufBuffer,
    source_offset: VkDeviceSize,
    destination: *mut VkbufBuffer,
    destination_offset: VkDeviceSize,
    size: VkDeviceSize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        record("copy_bytes", encoder, |encoder| {
            let (from, to) = (borrow(source, "source")?, borrow(destination, "destination")?);
            let (from, to, size) = (&from.inner, &to.inner, unless_whole(size));
            Ok(encoder.copy_bytes(from, source_offset, to, destination_offset, size)?)
        })
    }
}

/// Writes `data` in order among this encoder's commands. It is copied before the call returns.
/// `offset` and `size` are multiples of 4.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_encoder_write_buffer(
    encoder: *mut VkbufCommandEncoder,
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    data: *const c_void,
    size: usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        record("write_buffer", encoder, |encoder| {
            Ok(encoder.write_buffer(
                &borrow(buffer, "buffer")?.inner,
                offset,
                bytes(data, size)?,
            )?)
        })
    }
}

/// As vkbuf_command_encoder_write_buffer, at any offset and of any size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_encoder_write_bytes(
    encoder: *mut VkbufCommandEncoder,
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    data: *const c_void,
    size: usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        record("write_bytes", encoder, |encoder| {
            Ok(encoder.write_bytes(&borrow(buffer, "buffer")?.inner, offset, bytes(data, size)?)?)
        })
    }
}

/// Reads a range of a COPY_SRC buffer, at any alignment, as it is at this point among the commands.
/// `size` may be VK_WHOLE_SIZE. Any number of reads share one submit. Until that submit, a blocking
/// wait gives VKBUF_ERROR_OPERATION; if it never comes, the read ends with VKBUF_ERROR_ABORT.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_command_encoder_read_buffer(
    encoder: *mut VkbufCommandEncoder,
    buffer: *mut VkbufBuffer,
    offset: VkDeviceSize,
    size: VkDeviceSize,
    pending: *mut *mut VkbufPending,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        let pending = handle::place(pending);
        record("read_buffer", encoder, |encoder| {
            let (pending, buffer) = (pending?, &borrow(buffer, "buffer")?.inner);
            *pending = handle::new(encoder.read_buffer(buffer, range(offset, size))?.into());
            Ok(())
        })
    }
}

/// Opens a group of commands for debuggers. Groups nest, and must be closed before the finish.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_encoder_push_debug_group(
    encoder: *mut VkbufCommandEncoder,
    label: *const c_char,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        record("push_debug_group", encoder, |encoder| {
            Ok(encoder.push_debug_group(&text(label).unwrap_or_default())?)
        })
    }
}

/// Closes the innermost group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_encoder_pop_debug_group(
    encoder: *mut VkbufCommandEncoder,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe { record("pop_debug_group", encoder, |encoder| Ok(encoder.pop_debug_group()?)) }
}

/// Marks this point for debuggers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_encoder_insert_debug_marker(
    encoder: *mut VkbufCommandEncoder,
    label: *const c_char,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        record("insert_debug_marker", encoder, |encoder| {
            Ok(encoder.insert_debug_marker(&text(label).unwrap_or_default())?)
        })
    }
}
