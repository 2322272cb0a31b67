//! Creating, describing and destroying buffers.

use std::ffi::{CString, c_char, c_void};

use vkbuf::{Buffer, BufferDescriptor, BufferOptions, BufferUsages, MapState};

use crate::arguments::{array, borrow, bytes, text};
use crate::device::VkbufDevice;
use crate::handle;
use crate::memory::{VKBUF_LOCATION_DEFAULT, VkbufLocation, read_location};
use crate::status::{VkbufStatus, call};
use crate::strings::c_string;
use crate::structs::{self, SizedStruct};
use crate::vulkan::{VkBool32, VkBufferUsageFlags, VkDeviceSize};

/// Zero-initialised bytes on the device.
pub struct VkbufBuffer {
    pub(crate) inner: Buffer,
    label: Option<CString>,
}

impl From<Buffer> for VkbufBuffer {
    fn from(inner: Buffer) -> Self {
        Self { label: inner.label().map(c_string), inner }
    }
}

/// What a buffer may be used for: the bits of WebGPU's GPUBufferUsage.
pub type VkbufBufferUsages = u32;
/// Mapping to read. It combines only with COPY_DST.
pub const VKBUF_BUFFER_USAGE_MAP_READ: VkbufBufferUsages = 0x1;
/// Mapping to write. It combines only with COPY_SRC.
pub const VKBUF_BUFFER_USAGE_MAP_WRITE: VkbufBufferUsages = 0x2;
/// The source of a copy or a read.
pub const VKBUF_BUFFER_USAGE_COPY_SRC: VkbufBufferUsages = 0x4;
/// The destination of a write, a copy or a clear.
pub const VKBUF_BUFFER_USAGE_COPY_DST: VkbufBufferUsages = 0x8;
/// An index buffer.
pub const VKBUF_BUFFER_USAGE_INDEX: VkbufBufferUsages = 0x10;
/// A vertex buffer.
pub const VKBUF_BUFFER_USAGE_VERTEX: VkbufBufferUsages = 0x20;
/// A uniform buffer.
pub const VKBUF_BUFFER_USAGE_UNIFORM: VkbufBufferUsages = 0x40;
/// A storage buffer.
pub const VKBUF_BUFFER_USAGE_STORAGE: VkbufBufferUsages = 0x80;
/// Arguments of an indirect draw or dispatch.
pub const VKBUF_BUFFER_USAGE_INDIRECT: VkbufBufferUsages = 0x100;
/// The destination of query results.
pub const VKBUF_BUFFER_USAGE_QUERY_RESOLVE: VkbufBufferUsages = 0x200;

// cbindgen needs literals, so their agreement with the Rust API is checked here.
const _: () = {
    assert!(VKBUF_BUFFER_USAGE_MAP_READ == BufferUsages::MAP_READ.bits());
    assert!(VKBUF_BUFFER_USAGE_MAP_WRITE == BufferUsages::MAP_WRITE.bits());
    assert!(VKBUF_BUFFER_USAGE_COPY_SRC == BufferUsages::COPY_SRC.bits());
    assert!(VKBUF_BUFFER_USAGE_COPY_DST == BufferUsages::COPY_DST.bits());
    assert!(VKBUF_BUFFER_USAGE_INDEX == BufferUsages::INDEX.bits());
    assert!(VKBUF_BUFFER_USAGE_VERTEX == BufferUsages::VERTEX.bits());
    assert!(VKBUF_BUFFER_USAGE_UNIFORM == BufferUsages::UNIFORM.bits());
    assert!(VKBUF_BUFFER_USAGE_STORAGE == BufferUsages::STORAGE.bits());
    assert!(VKBUF_BUFFER_USAGE_INDIRECT == BufferUsages::INDIRECT.bits());
    assert!(VKBUF_BUFFER_USAGE_QUERY_RESOLVE == BufferUsages::QUERY_RESOLVE.bits());
};

/// Whether the host or the queue has a buffer.
pub type VkbufMapState = u32;
/// The queue may use the buffer, unless it is destroyed.
pub const VKBUF_MAP_STATE_UNMAPPED: VkbufMapState = 0;
/// A map is requested, and no wait, poll or submit has yet seen it complete.
pub const VKBUF_MAP_STATE_PENDING: VkbufMapState = 1;
/// The host may take views.
pub const VKBUF_MAP_STATE_MAPPED: VkbufMapState = 2;

/// Describes a buffer to create.
#[repr(C)]
pub struct VkbufBufferDescriptor {
    pub struct_size: usize,
    /// Names the buffer in errors and debuggers.
    pub label: *const c_char,
    /// It may be 0 or odd.
    pub size: VkDeviceSize,
    pub usage: VkbufBufferUsages,
    /// Starts the buffer mapped for writing, whatever its usage. The size must be a multiple of 4.
    pub mapped_at_creation: VkBool32,
    /// Usage that WebGPU has no name for. It must be valid on the device, and implies `dedicated`.
    pub extra_usage: VkBufferUsageFlags,
    /// Gives the buffer a VkBuffer of its own, in which its offset is 0.
    pub dedicated: VkBool32,
    /// At HOST or DEVICE_MAPPED the buffer is zeroed at once, and has a host pointer while shared.
    pub location: VkbufLocation,
    pub other_queue_family_count: u32,
    /// The family of every other queue that uses this buffer, even if it is vkbuf's own family. It
    /// shares a VkBuffer only with buffers that name the same families.
    pub other_queue_families: *const u32,
}

// SAFETY: it is integers and pointers.
unsafe impl SizedStruct for VkbufBufferDescriptor {}

impl VkbufBufferDescriptor {
    /// WebGPU's fields. `label` is the text of `self.label`.
    pub(crate) fn convert<'a>(&self, label: Option<&'a str>) -> BufferDescriptor<'a> {
        BufferDescriptor {
            label,
            size: self.size,
            usage: BufferUsages::from_bits_retain(self.usage),
            mapped_at_creation: self.mapped_at_creation != 0,
        }
    }

    /// Whether any field but WebGPU's is set.
    pub(crate) fn has_options(&self) -> bool {
        !self.extra_usage.is_empty()
            || self.dedicated != 0
            || self.location != VKBUF_LOCATION_DEFAULT
            || self.other_queue_family_count != 0
    }
}

/// Describes a buffer that exists.
#[repr(C)]
pub struct VkbufBufferInfo {
    pub struct_size: usize,
    /// Null if it has none. It lasts as long as the buffer's handle.
    pub label: *const c_char,
    pub size: VkDeviceSize,
    pub usage: VkbufBufferUsages,
    pub map_state: VkbufMapState,
    /// Where its memory is, in the order of vkbuf_device_list_heaps, unless it is imported.
    pub heap: u32,
    pub imported: VkBool32,
}

// SAFETY: it is integers and a pointer.
unsafe impl SizedStruct for VkbufBufferInfo {}

/// Creates a buffer of zeros. It may submit, to get memory back.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_create_buffer(
    device: *mut VkbufDevice,
    descriptor: *const VkbufBufferDescriptor,
    buffer: *mut *mut VkbufBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the extra usage.
    unsafe {
        handle::create("create_buffer", buffer, || {
            let device = &borrow(device, "device")?.inner;
            let given = structs::read(descriptor, "descriptor")?;
            let label = text(given.label);
            let descriptor = given.convert(label.as_deref());
            // The two calls differ only in the name that their errors give.
            if !given.has_options() {
                return Ok(device.create_buffer(&descriptor)?.into());
            }
            let count = given.other_queue_family_count as usize;
            let families = array(given.other_queue_families, count, "other_queue_families")?;
            let options = BufferOptions::new()
                .extra_usage(given.extra_usage)
                .dedicated(given.dedicated != 0)
                .location(read_location(given.location)?.unwrap_or_default())
                .other_queue_families(families);
            Ok(device.create_buffer_with(&descriptor, options)?.into())
        })
    }
}

/// Creates a buffer that holds `data`, of any size and with any usage. It may submit and wait.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_create_buffer_init(
    device: *mut VkbufDevice,
    label: *const c_char,
    usage: VkbufBufferUsages,
    data: *const c_void,
    size: usize,
    buffer: *mut *mut VkbufBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("create_buffer_init", buffer, || {
            let device = &borrow(device, "device")?.inner;
            let usage = BufferUsages::from_bits_retain(usage);
            Ok(device.create_buffer_init(text(label).as_deref(), usage, bytes(data, size)?)?.into())
        })
    }
}

/// Describes the buffer. It does not ask the GPU.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_buffer_get_info(
    buffer: *mut VkbufBuffer,
    info: *mut VkbufBufferInfo,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("get_info", || unsafe {
        let VkbufBuffer { inner, label } = borrow(buffer, "buffer")?;
        let value = VkbufBufferInfo {
            struct_size: 0,
            label: label.as_ref().map_or(std::ptr::null(), |label| label.as_ptr()),
            size: inner.size(),
            usage: inner.usage().bits(),
            map_state: match inner.map_state() {
                MapState::Unmapped => VKBUF_MAP_STATE_UNMAPPED,
                MapState::Pending => VKBUF_MAP_STATE_PENDING,
                MapState::Mapped => VKBUF_MAP_STATE_MAPPED,
            },
            heap: inner.heap().unwrap_or(0) as u32,
            imported: inner.heap().is_none().into(),
        };
        structs::write(info, "info", value)
    })
}

/// Unmaps the buffer and refuses all further use. It may be repeated, and never blocks. The memory
/// is freed after submitted work, the last view and the last VkbufSharedBuffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_buffer_destroy(buffer: *mut VkbufBuffer) -> VkbufStatus {
    // SAFETY: the pointer rule.
    call("destroy", || unsafe { borrow(buffer, "buffer") }.map(|buffer| buffer.inner.destroy()))
}

/// Adds a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_buffer_retain(buffer: *mut VkbufBuffer) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe { handle::retain(buffer) }
}

/// Drops a reference. Whatever still uses the buffer keeps it alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_buffer_release(buffer: *mut VkbufBuffer) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(buffer) }
}
