//! A snapshot of what lies where in a device's memory.

use std::collections::HashMap;
use std::ffi::{CString, c_char};
use std::ptr;
use std::sync::{Arc, OnceLock};

use vkbuf::{MemoryMap, MemoryPart, MemoryUse};

use crate::arguments::{borrow, output};
use crate::device::VkbufDevice;
use crate::handle;
use crate::status::{VkbufStatus, call};
use crate::strings::c_string;
use crate::vulkan::{VkBuffer, VkDeviceSize};

/// A snapshot of what fills a device's memory. All that it gives lasts as long as this handle.
pub struct VkbufMemoryMap {
    inner: MemoryMap,
    allocations: Vec<VkbufMemoryAllocation>,
    /// The allocations point into these, and these into the labels.
    _parts: Vec<Vec<VkbufMemoryPart>>,
    _labels: Labels,
    table: OnceLock<CString>,
    svg: OnceLock<CString>,
}

// SAFETY: its pointers lead to memory that it owns and never changes.
unsafe impl Send for VkbufMemoryMap {}
// SAFETY: as above.
unsafe impl Sync for VkbufMemoryMap {}

/// Each text ends in NUL.
type Labels = HashMap<Arc<str>, Vec<u8>>;

/// What a part of an allocation is for. A later version may add some.
pub type VkbufMemoryUse = u32;
/// A live buffer.
pub const VKBUF_MEMORY_USE_BUFFER: VkbufMemoryUse = 0;
/// A block of an arena.
pub const VKBUF_MEMORY_USE_ARENA: VkbufMemoryUse = 1;
/// The bytes of writes on their way to a buffer.
pub const VKBUF_MEMORY_USE_WRITES: VkbufMemoryUse = 2;
/// The results of reads.
pub const VKBUF_MEMORY_USE_READS: VkbufMemoryUse = 3;
/// It has been released or moved, and is free once the GPU has finished with it.
pub const VKBUF_MEMORY_USE_PENDING_FREE: VkbufMemoryUse = 4;
/// It is free for the buffers of one pool.
pub const VKBUF_MEMORY_USE_POOL_HOLE: VkbufMemoryUse = 5;
/// It is free.
pub const VKBUF_MEMORY_USE_HOLE: VkbufMemoryUse = 6;

/// Some bytes of an allocation.
#[repr(C)]
pub struct VkbufMemoryPart {
    pub struct_size: usize,
    pub usage: VkbufMemoryUse,
    /// Where they start in the allocation.
    pub start: VkDeviceSize,
    /// Where they end, after any padding.
    pub end: VkDeviceSize,
    /// The size without the padding.
    pub size: VkDeviceSize,
    /// That of the buffer, the arena or the pool. Null if it has none.
    pub label: *const c_char,
    /// The VkBuffer that they lie in. It is VK_NULL_HANDLE for VKBUF_MEMORY_USE_HOLE.
    pub handle: VkBuffer,
    /// Where they start in that.
    pub offset: VkDeviceSize,
}

impl VkbufMemoryPart {
    /// The result points into `labels`.
    fn new(part: &MemoryPart, labels: &mut Labels) -> Self {
        let label = part.label.as_ref().map_or(ptr::null(), |label| {
            let text = labels.entry(Arc::clone(label));
            text.or_insert_with(|| c_string(label).into_bytes_with_nul()).as_ptr().cast()
        });
        let usage = match part.usage {
            MemoryUse::Buffer => VKBUF_MEMORY_USE_BUFFER,
            MemoryUse::Arena => VKBUF_MEMORY_USE_ARENA,
            MemoryUse::Writes => VKBUF_MEMORY_USE_WRITES,
            MemoryUse::Reads => VKBUF_MEMORY_USE_READS,
            MemoryUse::PendingFree => VKBUF_MEMORY_USE_PENDING_FREE,
            MemoryUse::PoolHole => VKBUF_MEMORY_USE_POOL_HOLE,
            MemoryUse::Hole => VKBUF_MEMORY_USE_HOLE,
            _ => VkbufMemoryUse::MAX,
        };
        let &MemoryPart { start, end, size, handle, offset, .. } = part;
        Self { struct_size: size_of::<Self>(), usage, start, end, size, label, handle, offset }
    }
}

/// One VkDeviceMemory.
#[repr(C)]
pub struct VkbufMemoryAllocation {
    pub struct_size: usize,
    /// Its heap, in the order of vkbuf_device_list_heaps.
    pub heap: u32,
    pub size: VkDeviceSize,
    /// They cover it, in order.
    pub parts: *const VkbufMemoryPart,
    pub part_count: usize,
}

impl From<MemoryMap> for VkbufMemoryMap {
    fn from(inner: MemoryMap) -> Self {
        let mut labels = Labels::new();
        let parts = Vec::from_iter(inner.allocations.iter().map(|allocation| {
            Vec::from_iter(
                allocation.parts.iter().map(|part| VkbufMemoryPart::new(part, &mut labels)),
            )
        }));
        let allocations =
            inner.allocations.iter().zip(&parts).map(|(allocation, parts)| VkbufMemoryAllocation {
                struct_size: size_of::<VkbufMemoryAllocation>(),
                heap: allocation.heap as u32,
                size: allocation.size,
                parts: parts.as_ptr(),
                part_count: parts.len(),
            });
        let (allocations, table, svg) = (allocations.collect(), OnceLock::new(), OnceLock::new());
        Self { inner, allocations, _parts: parts, _labels: labels, table, svg }
    }
}

/// Takes a snapshot of each allocation, and what lies where in it. That takes time for each buffer, and
/// holds up no other thread. A part that another thread changes meanwhile may be missing.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_get_memory_map(
    device: *mut VkbufDevice,
    map: *mut *mut VkbufMemoryMap,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("get_memory_map", map, || {
            Ok(borrow(device, "device")?.inner.memory_map().into())
        })
    }
}

/// Gives an array of every VkDeviceMemory that vkbuf held. It is null if there was none.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_memory_map_get_allocations(
    map: *mut VkbufMemoryMap,
    allocations: *mut *const VkbufMemoryAllocation,
    count: *mut usize,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_allocations", || unsafe {
        let allocations = output(allocations, "allocations", ptr::null())?;
        let count = output(count, "count", 0)?;
        let all = &borrow(map, "map")?.allocations;
        (*allocations, *count) = (all.first().map_or(ptr::null(), |_| all.as_ptr()), all.len());
        Ok(())
    })
}

/// Gives a table of the totals by label, largest first.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_memory_map_to_string(
    map: *mut VkbufMemoryMap,
    text: *mut *const c_char,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("to_string", || unsafe {
        let (text, map) = (output(text, "text", ptr::null())?, borrow(map, "map")?);
        *text = map.table.get_or_init(|| c_string(&map.inner.to_string())).as_ptr();
        Ok(())
    })
}

/// Gives a picture of each allocation, as the text of an SVG file.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_memory_map_to_svg(
    map: *mut VkbufMemoryMap,
    text: *mut *const c_char,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("to_svg", || unsafe {
        let (text, map) = (output(text, "text", ptr::null())?, borrow(map, "map")?);
        *text = map.svg.get_or_init(|| c_string(&map.inner.to_svg())).as_ptr();
        Ok(())
    })
}

/// Adds a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_memory_map_retain(map: *mut VkbufMemoryMap) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe { handle::retain(map) }
}

/// Drops a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_memory_map_release(map: *mut VkbufMemoryMap) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(map) }
}
