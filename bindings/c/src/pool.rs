//! Buffers that share a few large `VkBuffer`s.

use std::ffi::c_char;

use vkbuf::{BufferUsages, Pool, PoolOptions};

use crate::arguments::{array, borrow, output, text};
use crate::buffer::{VkbufBuffer, VkbufBufferUsages};
use crate::device::VkbufDevice;
use crate::handle;
use crate::memory::{VkbufLocation, read_location};
use crate::status::{VkbufStatus, call};
use crate::structs::{self, SizedStruct};
use crate::vulkan::{VkBuffer, VkBufferUsageFlags, VkDeviceSize};

/// A few large VkBuffers, called blocks, that ordinary buffers are cut from. It serves meshes that are
/// drawn from one binding, and scratch buffers that are kept apart from lasting ones.
pub struct VkbufPool {
    inner: Pool,
}

/// How to set a pool up.
#[repr(C)]
pub struct VkbufPoolOptions {
    pub struct_size: usize,
    /// Names the pool in errors, debuggers and the memory map.
    pub label: *const c_char,
    /// That of every buffer in the pool. It cannot be a map usage.
    pub usage: VkbufBufferUsages,
    /// The size of each VkBuffer; a longer buffer gets a block of its own size. 0: 64 MiB, or an eighth
    /// of the device's memory_budget if that is less.
    pub block_size: VkDeviceSize,
    /// The most that the blocks take in all, at least 256 bytes. 0: no cap.
    pub budget: VkDeviceSize,
    /// This and the rest are as in a VkbufBufferDescriptor, for every buffer in the pool.
    pub location: VkbufLocation,
    pub extra_usage: VkBufferUsageFlags,
    pub other_queue_family_count: u32,
    pub other_queue_families: *const u32,
}

// SAFETY: it is integers and pointers.
unsafe impl SizedStruct for VkbufPoolOptions {}

/// Creates a pool, with its first block. It may submit, to get memory back.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_create_pool(
    device: *mut VkbufDevice,
    options: *const VkbufPoolOptions,
    pool: *mut *mut VkbufPool,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the extra usage.
    unsafe {
        handle::create("create_pool", pool, || {
            let device = &borrow(device, "device")?.inner;
            let given = structs::read(options, "options")?;
            let count = given.other_queue_family_count as usize;
            let families = array(given.other_queue_families, count, "other_queue_families")?;
            let mut options = PoolOptions::new(BufferUsages::from_bits_retain(given.usage))
                .location(read_location(given.location)?.unwrap_or_default())
                .extra_usage(given.extra_usage)
                .other_queue_families(families);
            if let Some(label) = text(given.label) {
                options = options.label(&label);
            }
            if given.block_size != 0 {
                options = options.block_size(given.block_size);
            }
            if given.budget != 0 {
                options = options.budget(given.budget);
            }
            Ok(VkbufPool { inner: device.create_pool(options)? })
        })
    }
}

/// Creates a buffer of zeros, whose offset in its block is a multiple of `align` and of 4. `align` need
/// not be a power of two. While a block has room, it takes constant time and makes no Vulkan call.
///
/// Otherwise it adds a block, or at the budget submits and waits for the buffers that were released. If
/// no hole is then long enough it gives VKBUF_ERROR_OUT_OF_MEMORY; vkbuf_queue_defragment joins them.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_pool_create_buffer(
    pool: *mut VkbufPool,
    label: *const c_char,
    size: VkDeviceSize,
    align: VkDeviceSize,
    buffer: *mut *mut VkbufBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("create_buffer", buffer, || {
            let pool = &borrow(pool, "pool")?.inner;
            Ok(pool.create_buffer(text(label).as_deref(), size, align)?.into())
        })
    }
}

/// Gives the VkBuffer of the first block, which is valid while the pool or any buffer in that block
/// lives. If the budget equals the block size, every buffer of the pool lies in it.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_pool_get_handle(
    pool: *mut VkbufPool,
    handle: *mut VkBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_handle", || unsafe {
        let handle = output(handle, "handle", VkBuffer::null())?;
        *handle = borrow(pool, "pool")?.inner.handle();
        Ok(())
    })
}

/// Adds a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_pool_retain(pool: *mut VkbufPool) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe { handle::retain(pool) }
}

/// Drops a reference. The pool's buffers may outlive it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_pool_release(pool: *mut VkbufPool) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(pool) }
}
