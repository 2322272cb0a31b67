//! Simulated memory types over the driver's one, and what the host sees of them.
//!
//! Every allocation has its own part of one address space, so a [`Span`] names bytes whichever
//! buffer reaches them. Non-coherent memory is mapped as a separate cache, which meets the real
//! bytes only in a flush or an invalidate. Device writes stay *unseen* until a barrier shows them
//! to the host: an invalidate skips them, and in coherent system memory they read as [`WITHHELD`].
//! They stay *unreleased* until a barrier lets the host write them, and must not change meanwhile.
//!
//! A real cache may write a dirty line back at any time. This one picks the worst: just after the
//! device has written the same line.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;

use ash::vk::{self, MemoryPropertyFlags as Flags};
use rangemap::RangeSet;

use super::state::{Object, State, array, call, try_call};
use super::{Check, Profile};

pub(super) type Span = Range<u64>;

/// What new memory holds, and what a new cache holds.
const FRESH: u8 = 0xa5;
const STALE: u8 = 0x5c;
const WITHHELD: u8 = 0xd7;

/// A cache's unit, aligned as `minMemoryMapAlignment` demands.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([u8; 64]);

/// Host memory that the device's user may be writing, so it is reached by pointer alone.
#[derive(Clone, Copy)]
struct Mapping(*mut u8);

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for Mapping {}

struct Allocation {
    handle: vk::DeviceMemory,
    span: Span,
    flags: Flags,
    heap: usize,
    real: Mapping,
    /// What `vkMapMemory` gives: `real`, or the start of `cache`.
    host: Mapping,
    cache: Vec<Line>,
    /// What the cache held at its last flush or invalidate. A line that differs is dirty.
    clean: Vec<u8>,
    /// What the device left in the unreleased bytes. It is empty until there are some.
    left: Vec<u8>,
}

struct Buffer {
    size: u64,
    /// The address of its first byte, once bound.
    start: u64,
}

pub(super) struct Memory {
    /// By first address. Addresses are never reused.
    allocations: BTreeMap<u64, Allocation>,
    starts: BTreeMap<vk::DeviceMemory, u64>,
    next_address: u64,
    buffers: BTreeMap<vk::Buffer, Buffer>,
    pub heap_usage: Vec<u64>,
    pub out_of_addresses: bool,
    /// Kept for non-coherent and system memory. In the rest the host may write over device
    /// writes, and a withheld byte can't be told from one that the host set to the same value.
    unseen: RangeSet<u64>,
    /// The true contents of the unseen bytes of coherent memory.
    withheld: Vec<(Span, Vec<u8>)>,
    unreleased: RangeSet<u64>,
}

impl Memory {
    pub fn new(profile: &Profile) -> Self {
        Self {
            allocations: BTreeMap::new(),
            starts: BTreeMap::new(),
            next_address: 1 << 32,
            buffers: BTreeMap::new(),
            heap_usage: vec![0; profile.heaps.len()],
            out_of_addresses: false,
            unseen: RangeSet::new(),
            withheld: Vec::new(),
            unreleased: RangeSet::new(),
        }
    }

    pub fn flags(&self) -> impl Iterator<Item = Flags> {
        self.allocations.values().map(|allocation| allocation.flags)
    }

    pub fn add_buffer(&mut self, buffer: vk::Buffer, size: u64) {
        self.buffers.insert(buffer, Buffer { size, start: 0 });
    }

    pub fn remove_buffer(&mut self, buffer: vk::Buffer) {
        self.buffers.remove(&buffer);
    }

    /// A buffer's bytes. `size` may be `WHOLE_SIZE`.
    pub fn span(&self, buffer: vk::Buffer, offset: u64, size: u64) -> Span {
        let buffer = self.buffers.get(&buffer).expect("the buffer is alive");
        buffer.start + offset..buffer.start + offset.saturating_add(size).min(buffer.size)
    }

    fn find(&self, span: &Span) -> Option<&Allocation> {
        let (_, allocation) = self.allocations.range(..=span.start).next_back()?;
        (span.end <= allocation.span.end).then_some(allocation)
    }

    pub fn owner(&self, span: &Span) -> Option<vk::DeviceMemory> {
        self.find(span).map(|allocation| allocation.handle)
    }

    /// The real bytes of `span`, if the host can reach them.
    pub fn bytes(&mut self, span: &Span) -> Option<&mut [u8]> {
        let allocation =
            self.find(span).filter(|found| found.flags.contains(Flags::HOST_VISIBLE))?;
        let offset = (span.start - allocation.span.start) as usize;
        // SAFETY: the span lies in the mapping. The device runs only under the simulation's lock,
        // which the caller holds, and a host access meanwhile is the race being looked for.
        Some(unsafe {
            let first = allocation.real.0.add(offset);
            std::slice::from_raw_parts_mut(first, (span.end - span.start) as usize)
        })
    }

    pub fn device_wrote(&mut self, span: &Span) {
        let flags = self.find(span).map_or(Flags::empty(), |found| found.flags);
        let direct = flags.contains(Flags::DEVICE_LOCAL | Flags::HOST_COHERENT);
        if flags.contains(Flags::HOST_VISIBLE) {
            self.unreleased.insert(span.clone());
            if !direct {
                self.unseen.insert(span.clone());
            }
        }
    }

    /// Writes the dirty cache lines that overlap `span` back to the real bytes.
    pub fn evict(&mut self, span: &Span) {
        const LINE: u64 = size_of::<Line>() as u64;
        let Some(allocation) = self.find(span).filter(|found| !found.cache.is_empty()) else {
            return;
        };
        let (first, end) = (allocation.span.start, allocation.span.end);
        let allocation = self.allocations.get_mut(&first).unwrap();
        for start in (span.start / LINE * LINE..span.end).step_by(LINE as usize) {
            // SAFETY: the line lies in both mappings, and the device is not running.
            unsafe {
                let (cached, real, length) = allocation.locate(&(start..end.min(start + LINE)));
                let cached = std::slice::from_raw_parts(cached, length);
                let clean = &mut allocation.clean[(start - first) as usize..][..length];
                if cached != clean {
                    clean.copy_from_slice(cached);
                    real.copy_from_nonoverlapping(cached.as_ptr(), length);
                }
            }
        }
    }

    /// Notes that the cache agrees with the real bytes of `span`.
    unsafe fn mark_clean(&mut self, span: &Span) {
        let (first, allocation) = self.allocations.range_mut(..=span.start).next_back().unwrap();
        let (cached, _, length) = allocation.locate(span);
        let clean = &mut allocation.clean[(span.start - first) as usize..][..length];
        clean.as_mut_ptr().copy_from_nonoverlapping(cached, length);
    }

    pub fn release(&mut self, span: &Span) {
        self.unreleased.remove(span.clone());
    }

    fn unreleased_in(&self, span: &Span) -> Vec<Span> {
        let clip = |part: &Span| part.start.max(span.start)..part.end.min(span.end);
        self.unreleased.overlapping(span).map(clip).collect()
    }

    /// The real bytes of `span`, which is host-visible, and what the device left in them.
    fn now_and_left(&mut self, span: &Span) -> (&[u8], &mut [u8]) {
        let (_, allocation) = self.allocations.range_mut(..=span.start).next_back().unwrap();
        let Span { start, end } = allocation.span;
        if allocation.left.is_empty() {
            allocation.left = vec![0; (end - start) as usize];
        }
        // SAFETY: as in `bytes`.
        let now = unsafe {
            let (_, real, length) = allocation.locate(span);
            std::slice::from_raw_parts(real, length)
        };
        (now, &mut allocation.left[(span.start - start) as usize..][..now.len()])
    }

    /// Notes what the device has left in the unreleased bytes among `changes`.
    pub fn remember(&mut self, changes: &RangeSet<u64>) {
        for span in Vec::from_iter(changes.iter().flat_map(|span| self.unreleased_in(span))) {
            let (now, left) = self.now_and_left(&span);
            left.copy_from_slice(now);
        }
    }

    pub fn show(&mut self, span: &Span) {
        self.unseen.remove(span.clone());
    }

    /// Hides the unseen bytes of coherent memory from the host.
    pub fn withhold(&mut self) {
        for span in self.unseen.clone() {
            if self.find(&span).is_some_and(|found| found.cache.is_empty()) {
                let bytes = self.bytes(&span).unwrap();
                let contents = bytes.to_vec();
                bytes.fill(WITHHELD);
                self.withheld.push((span, contents));
            }
        }
    }

    /// Undoes `withhold` so that the device can run, except where the host has written since.
    pub fn restore(&mut self) {
        for (span, contents) in std::mem::take(&mut self.withheld) {
            let mut overwritten = Vec::new();
            let bytes = self.bytes(&span).unwrap_or_default();
            for ((byte, content), address) in bytes.iter_mut().zip(contents).zip(span) {
                match *byte {
                    WITHHELD => *byte = content,
                    _ => overwritten.push(address),
                }
            }
            for address in overwritten {
                self.show(&(address..address + 1));
            }
        }
    }
}

pub(super) unsafe extern "system" fn allocate(
    device: vk::Device,
    info: *const vk::MemoryAllocateInfo<'_>,
    _: *const vk::AllocationCallbacks<'_>,
    out: *mut vk::DeviceMemory,
) -> vk::Result {
    try_call(device, "vkAllocateMemory", |state, real| {
        let size = (*info).allocation_size;
        let (flags, heap) = state.profile.types[(*info).memory_type_index as usize];
        let count = state.memory.allocations.len() as u64 + 1;
        state.check_limit("an allocation's size", size, state.profile.max_allocation());
        state.check_limit("the allocation count", count, state.limits.max_memory_allocation_count);
        if size > state.profile.heaps[heap] - state.memory.heap_usage[heap] {
            return Err(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
        }
        let info = (*info).memory_type_index(state.driver.memory_type);
        let handle = real.allocate_memory(&info, None)?;
        let mapped = real.map_memory(handle, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty());
        let real = Mapping(mapped.unwrap().cast());
        real.0.write_bytes(FRESH, size as usize);

        let mut cache = Vec::<Line>::new();
        let mut host = real;
        if flags.contains(Flags::HOST_VISIBLE) && !flags.contains(Flags::HOST_COHERENT) {
            let lines = size.div_ceil(size_of::<Line>() as u64) as usize;
            cache.reserve_exact(lines);
            cache.as_mut_ptr().write_bytes(STALE, lines);
            cache.set_len(lines);
            host = Mapping(cache.as_mut_ptr().cast());
        }

        let memory = &mut state.memory;
        let span = memory.next_address..memory.next_address + size;
        // The gap keeps the spans of two allocations from merging.
        memory.next_address = (span.end + 1).next_multiple_of(1 << 32);
        memory.heap_usage[heap] += size;
        memory.starts.insert(handle, span.start);
        let (clean, left) = (vec![STALE; size_of_val(&*cache)], Vec::new());
        let allocation = Allocation { handle, span, flags, heap, real, host, cache, clean, left };
        memory.allocations.insert(allocation.span.start, allocation);
        state.objects.insert(Object::of(handle));
        *out = handle;
        Ok(())
    })
}

pub(super) unsafe extern "system" fn free(
    device: vk::Device,
    handle: vk::DeviceMemory,
    _: *const vk::AllocationCallbacks<'_>,
) {
    call(device, "vkFreeMemory", |state, real| {
        state.require_idle(Object::of(handle), "vkFreeMemory");
        state.objects.remove(&Object::of(handle));
        if let Some(start) = state.memory.starts.remove(&handle) {
            state.check_host_writes(&state.memory.allocations[&start].span.clone());
            let Allocation { span, heap, .. } = state.memory.allocations.remove(&start).unwrap();
            state.memory.heap_usage[heap] -= span.end - span.start;
            state.memory.show(&span);
            state.memory.release(&span);
            state.queue.hazards.forget(&span);
        }
        real.free_memory(handle, None);
    });
}

impl State {
    /// Reports the unreleased bytes in `span` that the host has changed, while none are withheld.
    pub fn check_unreleased(&mut self, span: &Span) {
        for part in self.memory.unreleased_in(span) {
            let (now, left) = self.memory.now_and_left(&part);
            if now != left {
                self.memory.release(&part);
                let detail = format!("{part:x?} was written with no barrier to HOST_WRITE");
                self.report(Check::HostOverwrite, detail);
            }
        }
    }

    /// As `check_unreleased`, between submits.
    pub fn check_host_writes(&mut self, span: &Span) {
        if self.memory.unreleased.overlaps(span) {
            self.memory.restore();
            self.check_unreleased(span);
            self.memory.withhold();
        }
    }

    fn allocation(&self, handle: vk::DeviceMemory) -> &Allocation {
        &self.memory.allocations[&self.memory.starts[&handle]]
    }

    /// Checks a range to flush or invalidate. Gives its span, unless it is coherent.
    fn cached_span(&mut self, range: &vk::MappedMemoryRange<'_>) -> Option<Span> {
        let allocation = self.allocation(range.memory);
        let (whole, coherent) = (allocation.span.clone(), allocation.cache.is_empty());
        let size = whole.end - whole.start;
        let end = match range.size {
            vk::WHOLE_SIZE => size,
            length => range.offset + length,
        };
        let atom = self.limits.non_coherent_atom_size;
        self.check_limit("a mapped range's end", end, size);
        self.check_multiple("a mapped range's offset", range.offset, atom);
        if end != size {
            self.check_multiple("a mapped range's end", end, atom);
        }
        let span = whole.start + range.offset..whole.start + end.min(size);
        (!coherent && !span.is_empty()).then_some(span)
    }
}

impl Allocation {
    /// The cached and the real address of `span`, and its length.
    unsafe fn locate(&self, span: &Span) -> (*mut u8, *mut u8, usize) {
        let offset = (span.start - self.span.start) as usize;
        (self.host.0.add(offset), self.real.0.add(offset), (span.end - span.start) as usize)
    }
}

pub(super) unsafe extern "system" fn map(
    device: vk::Device,
    handle: vk::DeviceMemory,
    offset: u64,
    _size: u64,
    _: vk::MemoryMapFlags,
    out: *mut *mut c_void,
) -> vk::Result {
    try_call(device, "vkMapMemory", |state, _| {
        let Allocation { flags, host, .. } = *state.allocation(handle);
        if !flags.contains(Flags::HOST_VISIBLE) {
            state.report(Check::Limit, format!("{flags:?} memory was mapped"));
        }
        *out = match state.memory.out_of_addresses {
            true => std::ptr::without_provenance_mut(usize::MAX),
            false => host.0.add(offset as usize).cast(),
        };
        Ok(())
    })
}

pub(super) unsafe extern "system" fn unmap(device: vk::Device, _: vk::DeviceMemory) {
    call(device, "vkUnmapMemory", |_, _| ());
}

pub(super) unsafe extern "system" fn flush(
    device: vk::Device,
    count: u32,
    ranges: *const vk::MappedMemoryRange<'_>,
) -> vk::Result {
    try_call(device, "vkFlushMappedMemoryRanges", |state, _| {
        for range in array(ranges, count) {
            if let Some(span) = state.cached_span(range) {
                let (cached, real, length) = state.allocation(range.memory).locate(&span);
                real.copy_from_nonoverlapping(cached, length);
                state.memory.mark_clean(&span);
                state.memory.show(&span);
            }
        }
        Ok(())
    })
}

pub(super) unsafe extern "system" fn invalidate(
    device: vk::Device,
    count: u32,
    ranges: *const vk::MappedMemoryRange<'_>,
) -> vk::Result {
    try_call(device, "vkInvalidateMappedMemoryRanges", |state, _| {
        for range in array(ranges, count) {
            let Some(span) = state.cached_span(range) else { continue };
            if state.memory.unseen.overlaps(&span) {
                let detail = format!("{span:x?} was invalidated with no barrier to HOST_READ");
                state.report(Check::HostRead, detail);
            }
            for seen in Vec::from_iter(state.memory.unseen.gaps(&span)) {
                let (cached, real, length) = state.allocation(range.memory).locate(&seen);
                cached.copy_from_nonoverlapping(real, length);
                state.memory.mark_clean(&seen);
            }
        }
        Ok(())
    })
}

pub(super) unsafe extern "system" fn requirements(
    device: vk::Device,
    buffer: vk::Buffer,
    out: *mut vk::MemoryRequirements,
) {
    call(device, "vkGetBufferMemoryRequirements", |state, real| {
        *out = real.get_buffer_memory_requirements(buffer);
        (*out).memory_type_bits = (1 << state.profile.types.len()) - 1;
    });
}

pub(super) unsafe extern "system" fn bind(
    device: vk::Device,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    offset: u64,
) -> vk::Result {
    try_call(device, "vkBindBufferMemory", |state, real| {
        let start = state.allocation(memory).span.start + offset;
        state.memory.buffers.get_mut(&buffer).unwrap().start = start;
        real.bind_buffer_memory(buffer, memory, offset)
    })
}
