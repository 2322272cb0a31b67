//! Mapped memory, as the host reaches it.

use std::ptr::NonNull;

use ash::vk;

use crate::error::Outcome;
use crate::plan::{ALIGNMENT, Extent, offset_of};
use crate::util::{Copier, drain_stores, short_copy};
use crate::vulkan::{Live, failed};

/// Where a host-visible chunk is mapped.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostBlock {
    pub(super) pointer: NonNull<u8>,
    pub(super) memory: vk::DeviceMemory,
    pub(crate) coherent: bool,
    /// Reading uncached memory can be a hundred times slower than writing it.
    pub(crate) cached: bool,
}

// SAFETY: it is only an address; each use of the pointer is unsafe and says why it is sound.
unsafe impl Send for HostBlock {}
// SAFETY: as above.
unsafe impl Sync for HostBlock {}

impl HostBlock {
    /// Where an address of the block is mapped.
    #[inline]
    pub(crate) fn pointer_to(&self, address: u64) -> *mut u8 {
        self.pointer.as_ptr().wrapping_add(offset_of(address) as usize)
    }
}

/// Mapped bytes that this thread has to itself during `'a`. Every access checks its bounds.
pub(crate) struct HostBytes<'a> {
    block: &'a HostBlock,
    extent: Extent,
    live: Live<'a>,
}

impl<'a> HostBytes<'a> {
    /// # Safety
    ///
    /// `extent` lies in `block`, which is on the device of `live`. During `'a` it is not freed, and no
    /// other thread or slice uses the bytes that are accessed through the result.
    #[inline]
    pub(crate) unsafe fn new(block: &'a HostBlock, extent: Extent, live: Live<'a>) -> Self {
        Self { block, extent, live }
    }

    /// Narrows it to `extent`, which must lie inside.
    #[inline]
    pub(crate) fn part(&mut self, extent: Extent) -> HostBytes<'_> {
        assert!(self.extent.contains(extent));
        HostBytes { extent, ..*self }
    }

    #[inline]
    pub(crate) fn pointer(&self) -> *mut u8 {
        self.block.pointer_to(self.extent.start)
    }

    pub(crate) fn is_cached(&self) -> bool {
        self.block.cached
    }

    /// Fills it with `data`, on this thread alone.
    #[inline(always)]
    pub(crate) fn write_short(&mut self, data: &[u8]) {
        assert_eq!(data.len() as u64, self.extent.len());
        // SAFETY: the lengths agree, and no slice aliases these bytes.
        unsafe { short_copy(data.as_ptr(), self.pointer(), data.len()) };
        self.drain();
    }

    /// Fills it with `data`.
    pub(crate) fn write(&mut self, data: &[u8], copier: &Copier) {
        self.write_undrained(data, copier);
        self.drain();
    }

    /// Uncached memory may be write-combined, and the submit that reads it may be another thread's.
    #[inline(always)]
    fn drain(&self) {
        if !self.block.cached {
            drain_stores();
        }
    }

    /// As [`write`](Self::write), for a caller that calls [`drain_stores`] after many.
    #[inline(always)]
    pub(crate) fn write_undrained(&mut self, data: &[u8], copier: &Copier) {
        assert_eq!(data.len() as u64, self.extent.len());
        // SAFETY: as in `write_short`.
        unsafe { copier.copy(data.as_ptr(), self.pointer(), data.len()) };
    }

    /// Fills `bytes` with what the device has written.
    pub(crate) fn read(&mut self, bytes: &mut [u8], copier: &Copier) -> Outcome {
        assert_eq!(bytes.len() as u64, self.extent.len());
        self.invalidate()?;
        // SAFETY: as in `write_short`.
        unsafe { copier.copy(self.pointer(), bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    pub(crate) fn zero(&mut self) {
        // SAFETY: the bytes are mapped, and this thread's alone.
        unsafe { self.pointer().write_bytes(0, self.extent.len() as usize) };
        self.drain();
    }

    /// Makes the host's writes available to the device, in whole units of 256 bytes.
    pub(crate) fn flush(&mut self) -> Outcome {
        let device = &self.live.gpu().device;
        // SAFETY: whole atoms of mapped memory (VUID-VkMappedMemoryRange-offset-00687, -size-01390).
        let flush = |atoms| unsafe { device.flush_mapped_memory_ranges(&[atoms]) };
        self.atoms().map_or(Ok(()), flush).map_err(failed("vkFlushMappedMemoryRanges"))
    }

    /// Makes the device's writes visible to the host, in whole units of 256 bytes. Any write of the
    /// host's to those units that was not flushed may be lost.
    pub(crate) fn invalidate(&mut self) -> Outcome {
        let device = &self.live.gpu().device;
        // SAFETY: as in `flush`.
        let invalidate = |atoms| unsafe { device.invalidate_mapped_memory_ranges(&[atoms]) };
        self.atoms().map_or(Ok(()), invalidate).map_err(failed("vkInvalidateMappedMemoryRanges"))
    }

    /// `None` where there is nothing to do.
    fn atoms(&self) -> Option<vk::MappedMemoryRange<'static>> {
        let start = offset_of(self.extent.start) / ALIGNMENT * ALIGNMENT;
        let end = offset_of(self.extent.end).next_multiple_of(ALIGNMENT);
        let atoms = vk::MappedMemoryRange::default().memory(self.block.memory).offset(start);
        (!self.block.coherent && !self.extent.is_empty()).then_some(atoms.size(end - start))
    }
}
