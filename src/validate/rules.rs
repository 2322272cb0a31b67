//! One function for each operation, each a flat list of its rules.

use ash::vk::BufferUsageFlags as Vulkan;

use super::{BufferUsages as Usages, MapMode, MapState, Request, Span};
use crate::error::{Outcome, Reason};

/// The largest mapping at creation. A system that overcommits would grant far more than it has.
pub(crate) const MAX_MAPPED_AT_CREATION: u64 = 4 << 30;

/// A size and a usage that a buffer may have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    size: u64,
    usage: Usages,
}

impl Shape {
    #[inline]
    pub(crate) fn size(self) -> u64 {
        self.size
    }

    #[inline]
    pub(crate) fn usage(self) -> Usages {
        self.usage
    }

    pub(crate) fn whole(self) -> Span {
        Span::whole(self.size)
    }
}

/// A buffer as an argument of a call: what never changes about it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Argument {
    pub(crate) shape: Shape,
    /// Whether it belongs to the device that is called.
    pub(crate) ours: bool,
}

impl Argument {
    #[inline]
    pub(super) fn needs(self, needed: Usages) -> Outcome {
        let usage = self.shape.usage;
        if !self.ours {
            return Err(Reason::WrongDevice { what: "the buffer" });
        }
        if !usage.intersects(needed) {
            return Err(Reason::MissingUsage { needed, usage });
        }
        Ok(())
    }

    #[inline]
    pub(super) fn span(self, needed: Usages, request: Request, unit: Unit) -> Outcome<Span> {
        self.needs(needed)?;
        match unit {
            Unit::Word => Span::check(request, self.shape.size, (4, 4)),
            Unit::Byte => Span::check(request, self.shape.size, (1, 1)),
        }
    }
}

/// What offsets and sizes must be multiples of: the specification's calls count in words of four
/// bytes, and vkbuf's `*_bytes` calls in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Word,
    Byte,
}

/// What changes about a buffer. It is read under the buffer's lock, at the last moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Status {
    pub(crate) destroyed: bool,
    pub(crate) map_state: MapState,
}

pub(crate) fn mapped_at_creation(size: u64) -> Outcome {
    let limit = MAX_MAPPED_AT_CREATION;
    if !size.is_multiple_of(4) || size > limit {
        return Err(Reason::BadMappedSize { size, limit });
    }
    Ok(())
}

pub(crate) fn create_buffer(size: u64, usage: Usages, mapped: bool, limit: u64) -> Outcome<Shape> {
    let bad = |rule| Err(Reason::BadUsage { usage, rule });
    if mapped {
        mapped_at_creation(size)?;
    }
    if usage.is_empty() {
        return bad("it needs at least one");
    }
    if !Usages::all().contains(usage) {
        return bad("some bits are unknown");
    }
    if usage.contains(Usages::MAP_READ) && !(Usages::MAP_READ | Usages::COPY_DST).contains(usage) {
        return bad("MAP_READ combines only with COPY_DST");
    }
    if usage.contains(Usages::MAP_WRITE) && !(Usages::MAP_WRITE | Usages::COPY_SRC).contains(usage)
    {
        return bad("MAP_WRITE combines only with COPY_SRC");
    }
    if size > limit {
        return Err(Reason::TooLarge { size, limit });
    }
    Ok(Shape { size, usage })
}

#[inline]
pub(crate) fn alive(status: Status) -> Outcome {
    if status.destroyed { Err(Reason::BufferDestroyed) } else { Ok(()) }
}

/// The queue may use the buffer now: the rule of every write, read, submit and `share`.
#[inline]
pub(crate) fn available(status: Status) -> Outcome {
    alive(status)?;
    match status.map_state {
        MapState::Unmapped => Ok(()),
        state => Err(Reason::NotUnmapped { state }),
    }
}

/// The rule on a write's data, which comes before those on its buffer.
#[inline]
pub(crate) fn write_data(size: u64, unit: Unit) -> Outcome {
    if unit == Unit::Word && !size.is_multiple_of(4) {
        return Err(Reason::DataMisaligned { size });
    }
    Ok(())
}

#[inline]
pub(crate) fn write(buffer: Argument, offset: u64, size: u64, unit: Unit) -> Outcome<Span> {
    write_data(size, unit)?;
    destination(buffer, Request::new(offset, Some(size)), unit)
}

/// The size of a buffer that has been found fit for writes, so that each needs only its range checked.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Writable(u64);

pub(crate) fn writable(buffer: Argument) -> Outcome<Writable> {
    buffer.needs(Usages::COPY_DST).map(|()| Writable(buffer.shape.size))
}

impl Writable {
    /// As [`write`], with no reason for a refusal.
    #[inline(always)]
    pub(crate) fn span(self, offset: u64, size: u64, unit: Unit) -> Option<Span> {
        let is_aligned = unit == Unit::Byte || (offset | size).is_multiple_of(4);
        Span::fitting(offset, size, self.0).filter(|_| is_aligned)
    }
}

/// `count` records of `size` bytes, each to its index. The span runs from the buffer's start to the end of the
/// last.
pub(crate) fn scattered(
    buffer: Argument,
    indices: &[u32],
    count: usize,
    size: u64,
) -> Outcome<Span> {
    writable(buffer)?;
    if !size.is_multiple_of(4) {
        return Err(Reason::BadRecordSize { size });
    }
    if indices.len() != count {
        return Err(Reason::UnequalLengths { indices: indices.len(), records: count });
    }
    // SSE2 compares only signed numbers.
    let last = indices.iter().map(|&index| (index ^ 1 << 31) as i32).max();
    let used = last.map_or(0, |last| u64::from(last as u32 ^ 1 << 31) + 1);
    write(buffer, 0, used.saturating_mul(size), Unit::Word).map_err(|_| {
        let places = buffer.shape.size / size.max(4);
        let position = indices.iter().position(|&index| u64::from(index) >= places).unwrap_or(0);
        Reason::IndexOutOfRange { position, index: indices[position], places }
    })
}

/// A write by an uploader. It is sent later, and by then nothing may have mapped the buffer.
#[inline]
pub(crate) fn upload(buffer: Argument, offset: u64, size: u64, unit: Unit) -> Outcome<Span> {
    let span = write(buffer, offset, size, unit)?;
    if buffer.shape.usage.is_mappable() { Err(Reason::MappableUpload) } else { Ok(span) }
}

/// What a write, a clear, a fill or a copy changes.
#[inline]
pub(crate) fn destination(buffer: Argument, request: Request, unit: Unit) -> Outcome<Span> {
    buffer.span(Usages::COPY_DST, request, unit)
}

/// What a read or a copy takes its bytes from.
#[inline]
pub(crate) fn source(buffer: Argument, request: Request, unit: Unit) -> Outcome<Span> {
    buffer.span(Usages::COPY_SRC, request, unit)
}

/// A copy whose source and destination are one buffer.
pub(crate) fn copy_within(source: Span, destination: Span, unit: Unit) -> Outcome {
    if unit == Unit::Word {
        return Err(Reason::SameBuffer);
    }
    if source.overlaps(destination) {
        return Err(Reason::CopyOverlaps {
            source_offset: source.start(),
            destination_offset: destination.start(),
            size: source.len(),
        });
    }
    Ok(())
}

pub(crate) fn map(
    buffer: Argument,
    status: Status,
    mode: MapMode,
    request: Request,
) -> Outcome<Span> {
    if status.map_state == MapState::Pending {
        return Err(Reason::MapPending);
    }
    available(status)?;
    buffer.needs(match mode {
        MapMode::Read => Usages::MAP_READ,
        MapMode::Write => Usages::MAP_WRITE,
    })?;
    Span::check(request, buffer.shape.size, (8, 4))
}

/// Returns how many groups stay open.
pub(crate) fn pop_debug_group(open: usize) -> Outcome<usize> {
    open.checked_sub(1).ok_or(Reason::NoDebugGroup)
}

pub(crate) fn finish(open: usize) -> Outcome {
    match open {
        0 => Ok(()),
        open => Err(Reason::OpenDebugGroups { open }),
    }
}

/// A command buffer is submitted to the device that recorded it.
pub(crate) fn submit(ours: bool) -> Outcome {
    ours.then_some(()).ok_or(Reason::WrongDevice { what: "the command buffer" })
}

/// A part of something that has `size` bytes, at any alignment.
#[inline]
pub(crate) fn within(request: Request, size: u64) -> Outcome<Span> {
    Span::check(request, size, (1, 1))
}

fn argument(what: &'static str, value: u64, holds: bool, rule: &'static str) -> Outcome {
    if holds { Ok(()) } else { Err(Reason::BadArgument { what, value, rule }) }
}

pub(crate) fn arena(block_size: u64, budget: u64, is_coherent: bool) -> Outcome {
    argument("block_size", block_size, block_size > 0, "a block cannot be empty")?;
    argument("budget", budget, budget >= 256, "the least is 256")?;
    is_coherent.then_some(()).ok_or(Reason::NotHostWritable)
}

pub(crate) fn arena_slice(size: u64, alignment: u64, limit: u64) -> Outcome {
    argument("align", alignment, alignment > 0, "the least is 1")?;
    if size > limit { Err(Reason::TooLargeForArena { size, limit }) } else { Ok(()) }
}

pub(crate) fn pool(usage: Usages, block_size: u64, budget: u64) -> Outcome {
    if create_buffer(0, usage, false, 0)?.usage.is_mappable() {
        return Err(Reason::BadUsage { usage, rule: "a pool's buffers cannot be mapped" });
    }
    argument("block_size", block_size, block_size > 0, "a block cannot be empty")?;
    argument("budget", budget, budget >= 256, "the least is 256")
}

pub(crate) fn uploader(budget: u64) -> Outcome {
    argument("budget", budget, budget >= 1024, "the least is 1024")
}

/// An alignment that Vulkan's transfers need to be a multiple of 4 too. It returns the least that is both.
pub(crate) fn word_alignment(alignment: u64, limit: u64) -> Outcome<u64> {
    argument("align", alignment, alignment > 0, "the least is 1")?;
    argument("align", alignment, alignment <= limit, "it is past the largest buffer")?;
    Ok(alignment << 2u32.saturating_sub(alignment.trailing_zeros()))
}

/// The bytes of an uploader's `record_raw`, which are staged in one `VkBuffer` of at most `limit`.
pub(crate) fn raw_upload(size: u64, limit: u64) -> Outcome {
    if size > limit { Err(Reason::TooLargeToStage { size, budget: limit }) } else { Ok(()) }
}

/// `family` is the highest that a buffer names, and the device has `count`.
pub(crate) fn queue_family(family: u32, count: usize) -> Outcome {
    argument(
        "queue family",
        family.into(),
        (family as usize) < count.min(64),
        "the device has no such family",
    )
}

/// Each usage, and the Vulkan usage that serves it.
const VULKAN_USAGES: [(Usages, Vulkan, &str); 8] = [
    (Usages::COPY_SRC, Vulkan::TRANSFER_SRC, "VK_BUFFER_USAGE_TRANSFER_SRC_BIT"),
    (Usages::COPY_DST, Vulkan::TRANSFER_DST, "VK_BUFFER_USAGE_TRANSFER_DST_BIT"),
    (Usages::QUERY_RESOLVE, Vulkan::TRANSFER_DST, "VK_BUFFER_USAGE_TRANSFER_DST_BIT"),
    (Usages::UNIFORM, Vulkan::UNIFORM_BUFFER, "VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT"),
    (Usages::STORAGE, Vulkan::STORAGE_BUFFER, "VK_BUFFER_USAGE_STORAGE_BUFFER_BIT"),
    (Usages::INDEX, Vulkan::INDEX_BUFFER, "VK_BUFFER_USAGE_INDEX_BUFFER_BIT"),
    (Usages::VERTEX, Vulkan::VERTEX_BUFFER, "VK_BUFFER_USAGE_VERTEX_BUFFER_BIT"),
    (Usages::INDIRECT, Vulkan::INDIRECT_BUFFER, "VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT"),
];

/// A range of the engine's `VkBuffer`, which has `vulkan_usage`.
pub(crate) fn import(
    shape: Shape,
    mapped: bool,
    is_null: bool,
    offset: u64,
    vulkan_usage: Vulkan,
) -> Outcome {
    argument("the handle", 0, !is_null, "an import needs a VkBuffer")?;
    argument("offset", offset, offset.is_multiple_of(256), "it must be a multiple of 256")?;
    argument(
        "offset",
        offset,
        offset.checked_add(shape.size).is_some(),
        "the range ends past 2^64",
    )?;
    if mapped || shape.usage.is_mappable() {
        return Err(Reason::MappableImport);
    }
    let unserved = |&(usage, bit, _): &(Usages, Vulkan, _)| {
        shape.usage.contains(usage) && !vulkan_usage.contains(bit)
    };
    match VULKAN_USAGES.into_iter().find(unserved) {
        Some((usage, _, flag)) => Err(Reason::MissingVulkanUsage { usage, flag }),
        None => Ok(()),
    }
}
