//! Mapped memory, as the host reaches it.

use std::ptr::NonNull;

use ash::vk;

use super::{Gpu, failed};
use crate::error::Outcome;
use crate::plan::{ALIGNMENT, Extent, offset_of};

/// Where a host-visible block is mapped.
#[derive(Clone, Copy, Debug)]
pub(super) struct HostBlock {
    pub(super) pointer: NonNull<u8>,
    pub(super) memory: vk::DeviceMemory,
    /// The block's offset in `memory`, a multiple of [`ALIGNMENT`].
    pub(super) offset: u64,
    pub(super) coherent: bool,
    pub(super) cached: bool,
}

// SAFETY: it is only an address; each use of the pointer is unsafe and says why it is sound.
unsafe impl Send for HostBlock {}
// SAFETY: as above.
unsafe impl Sync for HostBlock {}

/// Part of a host-visible block. It does not keep the block alive.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostRange {
    pub(crate) extent: Extent,
    pub(super) block: HostBlock,
}

impl HostRange {
    /// Another extent of the same block.
    #[inline]
    pub(crate) fn with(self, extent: Extent) -> Self {
        Self { extent, ..self }
    }

    #[inline]
    pub(crate) fn pointer(&self) -> *mut u8 {
        self.block.pointer.as_ptr().wrapping_add(offset_of(self.extent.start) as usize)
    }

    #[inline]
    pub(crate) fn is_coherent(&self) -> bool {
        self.block.coherent
    }

    /// Reading uncached memory can be a hundred times slower than writing it.
    #[inline]
    pub(crate) fn is_cached(&self) -> bool {
        self.block.cached
    }

    /// Readies the cache for as many bytes again, 4 KiB further on. Taking a lock waits for earlier
    /// stores and so for their cache misses, which cost a small write about 10 ns on a Xeon.
    #[inline(always)]
    pub(crate) fn prefetch_following(&self) {
        #[cfg(target_arch = "x86_64")]
        {
            let mut address = self.pointer().wrapping_add(4 << 10);
            let end = address.wrapping_add(self.extent.len() as usize);
            while address < end {
                // SAFETY: a prefetch changes no memory, and faults at no address.
                unsafe {
                    std::arch::asm!(
                        "prefetchw [{}]",
                        in(reg) address,
                        options(nostack, readonly, preserves_flags),
                    )
                };
                address = address.wrapping_add(64);
            }
        }
    }

    /// # Safety
    ///
    /// The block is alive, and neither the GPU nor another thread uses the range.
    pub(crate) unsafe fn zero(&self) {
        // SAFETY: the range is mapped and ours alone, by the contract above.
        unsafe { self.pointer().write_bytes(0, self.extent.len() as usize) };
    }

    /// Makes the host's writes available to the device.
    ///
    /// # Safety
    ///
    /// The block is alive, and the GPU is not writing the 256-byte units that the range touches.
    pub(crate) unsafe fn flush(&self, gpu: &Gpu) -> Outcome {
        // SAFETY: whole atoms of mapped memory (VUID-VkMappedMemoryRange-offset-00687, -size-01390).
        let flush = |atoms| unsafe { gpu.device.flush_mapped_memory_ranges(&[atoms]) };
        self.atoms().map_or(Ok(()), flush).map_err(failed("vkFlushMappedMemoryRanges"))
    }

    /// Makes the device's writes visible to the host.
    ///
    /// # Safety
    ///
    /// The block is alive, and the 256-byte units that the range touches hold no unflushed write.
    pub(crate) unsafe fn invalidate(&self, gpu: &Gpu) -> Outcome {
        // SAFETY: as for `flush`.
        let invalidate = |atoms| unsafe { gpu.device.invalidate_mapped_memory_ranges(&[atoms]) };
        self.atoms().map_or(Ok(()), invalidate).map_err(failed("vkInvalidateMappedMemoryRanges"))
    }

    /// `None` where there is nothing to do.
    fn atoms(&self) -> Option<vk::MappedMemoryRange<'static>> {
        let start = offset_of(self.extent.start) / ALIGNMENT * ALIGNMENT;
        let end = offset_of(self.extent.end).next_multiple_of(ALIGNMENT);
        let atoms = vk::MappedMemoryRange::default()
            .memory(self.block.memory)
            .offset(self.block.offset + start);
        (!self.block.coherent && !self.extent.is_empty()).then_some(atoms.size(end - start))
    }
}
