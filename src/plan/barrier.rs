//! Pipeline stages, and the barriers between them.

use std::ops::{BitOr, BitOrAssign};

use crate::validate::Access;

/// Pipeline stages, with the bits of `VkPipelineStageFlags`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stages(u32);

impl Stages {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const COMPUTE: Self = Self(0x800);
    pub(crate) const TRANSFER: Self = Self(0x1000);
    pub(crate) const HOST: Self = Self(0x4000);
    pub(crate) const ALL: Self = Self(0x1_0000);
    const DRAW_INDIRECT: Self = Self(0x2);
    const VERTEX_INPUT: Self = Self(0x4);
    /// The five of graphics, and compute.
    const SHADERS: Self = Self(0xf8 | 0x800);
    const ALL_GRAPHICS: Self = Self(0x8000);
    /// No stage, but a mark that the work may have an extension's access, such as a ray query's.
    const ANY_ACCESS: Self = Self(1 << 31);

    /// The stages of `vkCmdPipelineBarrier` that cover work at these `VkPipelineStageFlags2`, which has
    /// this `access`. Whatever has no such form, or names no work on a queue, becomes `ALL`.
    pub(crate) fn covering(flags2: u64, access: Access) -> Self {
        /// Bits 0 to 25 mean the same in both. Among them, TOP_OF_PIPE, BOTTOM_OF_PIPE and HOST have
        /// no access that a barrier could order.
        const COMMON: u64 = (1 << 26) - 1 - 0x1 - 0x2000 - 0x4000;
        /// COPY, RESOLVE, BLIT and CLEAR; INDEX_INPUT and VERTEX_ATTRIBUTE_INPUT; PRE_RASTERIZATION_SHADERS.
        const FINER: [(u64, Stages); 3] = [
            (0xf << 32, Stages::TRANSFER),
            (3 << 36, Stages::VERTEX_INPUT),
            (1 << 38, Stages::ALL_GRAPHICS),
        ];
        let (mut stages, mut rest) = (Self((flags2 & COMMON) as u32), flags2 & !COMMON);
        for (bits, coarser) in FINER.into_iter().filter(|(bits, _)| flags2 & bits != 0) {
            (stages, rest) = (stages | coarser, rest & !bits);
        }
        let stages = if rest != 0 || stages == Self::NONE { Self::ALL } else { stages };
        if access.is_core() { stages } else { stages | Self::ANY_ACCESS }
    }

    /// As `VkPipelineStageFlags`.
    pub(crate) fn flags(self) -> u32 {
        self.0 & !Self::ANY_ACCESS.0
    }

    /// The `VkAccessFlags` of all that work at these stages can do to a buffer.
    fn accesses(self) -> u32 {
        const KNOWN: [(Stages, u32); 5] = [
            // INDIRECT_COMMAND_READ.
            (Stages::DRAW_INDIRECT, 0x1),
            // INDEX_READ and VERTEX_ATTRIBUTE_READ.
            (Stages::VERTEX_INPUT, 0x2 | 0x4),
            // UNIFORM_READ, SHADER_READ and SHADER_WRITE.
            (Stages::SHADERS, 0x8 | 0x20 | 0x40),
            // The reads and the writes of these two.
            (Stages::TRANSFER, 0x800 | 0x1000),
            (Stages::HOST, 0x2000 | 0x4000),
        ];
        let (mut accesses, mut rest) = (0, self.0);
        for (stages, access) in KNOWN.into_iter().filter(|(stages, _)| self.0 & stages.0 != 0) {
            (accesses, rest) = (accesses | access, rest & !stages.0);
        }
        // MEMORY_READ and MEMORY_WRITE.
        if rest == 0 { accesses } else { accesses | 0x8000 | 0x1_0000 }
    }

    pub(crate) fn contains(self, other: Self) -> bool {
        self.0 & Self::ALL.0 != 0 || self.0 & other.0 == other.0
    }
}

impl BitOr for Stages {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Stages {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// A global memory barrier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Barrier {
    /// Earlier work at these stages finishes first.
    pub(crate) after: Stages,
    /// That work may have written, so this is more than an execution dependency.
    pub(crate) after_writes: bool,
    /// Later reads and writes at these stages wait.
    pub(crate) before: Stages,
}

impl Barrier {
    /// The source's and the destination's `VkAccessFlags`. They are as narrow as the stages allow, since
    /// on an H200 two barriers that name all memory cost a frame 7 µs more.
    pub(crate) fn accesses(self) -> (u32, u32) {
        /// SHADER_WRITE, TRANSFER_WRITE and MEMORY_WRITE.
        const WRITES: u32 = 0x40 | 0x1000 | 0x1_0000;
        match self.after_writes {
            true => (self.after.accesses() & WRITES, self.before.accesses()),
            false => (0, 0),
        }
    }
}

impl BitOrAssign for Barrier {
    fn bitor_assign(&mut self, other: Self) {
        self.after |= other.after;
        self.after_writes |= other.after_writes;
        self.before |= other.before;
    }
}

/// Who else touches the memory of a submit, and so needs a barrier. It is one word, so that a write
/// adds its buffer's neighbours to the batch's with one instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Neighbours(u64);

impl Neighbours {
    /// The host, which reads or overwrites what the submit, or the engine before it, has written.
    pub(crate) const HOST: Self = Self(1 << 32);
    const ENGINE_WRITES: u64 = 1 << 33;

    /// The engine's work on the same queue, before and after the submit. `stages` is not empty.
    pub(crate) fn engine(stages: Stages, writes: bool) -> Self {
        Self(u64::from(stages.0) | if writes { Self::ENGINE_WRITES } else { 0 })
    }

    pub(super) fn engine_stages(self) -> Stages {
        Stages(self.0 as u32)
    }

    pub(super) fn engine_writes(self) -> bool {
        self.0 & Self::ENGINE_WRITES != 0
    }

    pub(crate) fn includes_engine(self) -> bool {
        self.engine_stages() != Stages::NONE
    }

    pub(crate) fn includes_host(self) -> bool {
        self.0 & Self::HOST.0 != 0
    }

    #[inline]
    pub(crate) fn only_engine(self) -> Self {
        Self(self.0 & !Self::HOST.0)
    }

    pub(crate) fn only_host(self) -> Self {
        Self(self.0 & Self::HOST.0)
    }
}

impl BitOr for Neighbours {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Neighbours {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[test]
fn a_barrier_names_all_memory_only_for_stages_or_accesses_that_it_does_not_know() {
    let to = |flags2, access| {
        let before = Stages::covering(flags2, Access::from_bits_retain(access));
        let barrier = Barrier { after: Stages::TRANSFER, after_writes: true, before };
        (before.flags(), barrier.accesses())
    };
    let (compute, index_input, conditional_rendering) = (0x800, 1 << 36, 0x4_0000);
    assert_eq!(to(compute, 0x20), (0x800, (0x1000, 0x68)));
    assert_eq!(to(index_input, 0x2), (0x4, (0x1000, 0x6)));
    assert_eq!(to(compute, 0x20_0000), (0x800, (0x1000, 0x1_8068)));
    assert_eq!(to(conditional_rendering, 0x10_0000), (0x4_0000, (0x1000, 0x1_8000)));
}
