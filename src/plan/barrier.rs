//! Pipeline stages, and the barriers between them.

use std::ops::{BitOr, BitOrAssign};

/// Pipeline stages, as `VkPipelineStageFlags`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stages(pub(crate) u32);

impl Stages {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const COMPUTE: Self = Self(0x800);
    pub(crate) const TRANSFER: Self = Self(0x1000);
    pub(crate) const HOST: Self = Self(0x4000);
    pub(crate) const ALL: Self = Self(0x1_0000);
    const VERTEX_INPUT: Self = Self(0x4);
    const ALL_GRAPHICS: Self = Self(0x8000);

    /// The stages of `vkCmdPipelineBarrier` that cover work at these `VkPipelineStageFlags2`. Whatever
    /// has no such form, or names no work on a queue, becomes `ALL`.
    pub(crate) fn covering(flags2: u64) -> Self {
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
        if rest != 0 || stages == Self::NONE { Self::ALL } else { stages }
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
