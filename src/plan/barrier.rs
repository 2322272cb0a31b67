//! Pipeline stages, and the barriers between them.

use std::ops::{BitOr, BitOrAssign};

use ash::vk::{AccessFlags, PipelineStageFlags as Stage, PipelineStageFlags2 as Stage2};

use crate::validate::Access;

/// Pipeline stages, with the bits of `VkPipelineStageFlags`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stages(u32);

impl Stages {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const COMPUTE: Self = Self(Stage::COMPUTE_SHADER.as_raw());
    pub(crate) const TRANSFER: Self = Self(Stage::TRANSFER.as_raw());
    pub(crate) const HOST: Self = Self(Stage::HOST.as_raw());
    pub(crate) const ALL: Self = Self(Stage::ALL_COMMANDS.as_raw());
    /// No stage, but a mark that the work may have an extension's access, such as a ray query's.
    const ANY_ACCESS: Self = Self(1 << 31);

    /// The stages of `vkCmdPipelineBarrier` that cover work at `stages`, which has this `access`. Whatever
    /// has no such form, or names no work on a queue, becomes `ALL`.
    pub(crate) fn covering(stages: Stage2, access: Access) -> Self {
        // Bits 0 to 25 mean the same in both, but these three have no access that a barrier could order.
        let common = Stage2::from_raw((1 << 26) - 1)
            & !(Stage2::TOP_OF_PIPE | Stage2::BOTTOM_OF_PIPE | Stage2::HOST);
        let finer = [
            (Stage2::COPY | Stage2::RESOLVE | Stage2::BLIT | Stage2::CLEAR, Stage::TRANSFER),
            (Stage2::INDEX_INPUT | Stage2::VERTEX_ATTRIBUTE_INPUT, Stage::VERTEX_INPUT),
            (Stage2::PRE_RASTERIZATION_SHADERS, Stage::ALL_GRAPHICS),
        ];
        let (mut covered, mut rest) = (Self((stages & common).as_raw() as u32), stages & !common);
        for (bits, coarser) in finer.into_iter().filter(|&(bits, _)| stages.intersects(bits)) {
            (covered, rest) = (covered | Self(coarser.as_raw()), rest & !bits);
        }
        let covered = if !rest.is_empty() || covered == Self::NONE { Self::ALL } else { covered };
        if access.is_core() { covered } else { covered | Self::ANY_ACCESS }
    }

    pub(crate) fn flags(self) -> Stage {
        Stage::from_raw(self.0 & !Self::ANY_ACCESS.0)
    }

    /// All that work at these stages can do to a buffer.
    fn accesses(self) -> AccessFlags {
        use AccessFlags as A;
        let shaders = (Stage::VERTEX_SHADER | Stage::GEOMETRY_SHADER | Stage::FRAGMENT_SHADER)
            | (Stage::TESSELLATION_CONTROL_SHADER | Stage::TESSELLATION_EVALUATION_SHADER)
            | Stage::COMPUTE_SHADER;
        let known = [
            (Stage::DRAW_INDIRECT, A::INDIRECT_COMMAND_READ),
            (Stage::VERTEX_INPUT, A::INDEX_READ | A::VERTEX_ATTRIBUTE_READ),
            (shaders, A::UNIFORM_READ | A::SHADER_READ | A::SHADER_WRITE),
            (Stage::TRANSFER, A::TRANSFER_READ | A::TRANSFER_WRITE),
            (Stage::HOST, A::HOST_READ | A::HOST_WRITE),
        ];
        let (mut accesses, mut rest) = (A::empty(), Stage::from_raw(self.0));
        for (stages, access) in known {
            if rest.intersects(stages) {
                (accesses, rest) = (accesses | access, rest & !stages);
            }
        }
        if rest.is_empty() { accesses } else { accesses | A::MEMORY_READ | A::MEMORY_WRITE }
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
    /// The source's accesses, and the destination's. They are as narrow as the stages allow, since
    /// on an H200 two barriers that name all memory cost a frame 7 µs more.
    pub(crate) fn accesses(self) -> (AccessFlags, AccessFlags) {
        let writes =
            AccessFlags::SHADER_WRITE | AccessFlags::TRANSFER_WRITE | AccessFlags::MEMORY_WRITE;
        match self.after_writes {
            true => (self.after.accesses() & writes, self.before.accesses()),
            false => Default::default(),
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
    /// The host may take those bytes for a result, so the submit leaves proof that it has run.
    pub(crate) const READER: Self = Self(1 << 33);
    const ENGINE_WRITES: u64 = 1 << 34;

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

    pub(crate) fn includes_reader(self) -> bool {
        self.0 & Self::READER.0 != 0
    }

    #[inline]
    pub(crate) fn only_engine(self) -> Self {
        Self(self.0 & !(Self::HOST | Self::READER).0)
    }

    pub(crate) fn only_host(self) -> Self {
        Self(self.0 & Self::HOST.0)
    }

    pub(crate) fn only_reader(self) -> Self {
        Self(self.0 & Self::READER.0)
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
    use {AccessFlags as A, ash::vk::AccessFlags2 as A2};
    let to = |stages, access| {
        let before = Stages::covering(stages, Access(access));
        let barrier = Barrier { after: Stages::TRANSFER, after_writes: true, before };
        assert!(barrier.accesses().0 == A::TRANSFER_WRITE);
        (before.flags(), barrier.accesses().1)
    };
    let shader = A::UNIFORM_READ | A::SHADER_READ | A::SHADER_WRITE;
    let all = A::MEMORY_READ | A::MEMORY_WRITE;
    assert_eq!(to(Stage2::COMPUTE_SHADER, A2::SHADER_READ), (Stage::COMPUTE_SHADER, shader));
    assert_eq!(
        to(Stage2::INDEX_INPUT, A2::INDEX_READ),
        (Stage::VERTEX_INPUT, A::INDEX_READ | A::VERTEX_ATTRIBUTE_READ)
    );
    assert_eq!(
        to(Stage2::COMPUTE_SHADER, A2::ACCELERATION_STRUCTURE_READ_KHR),
        (Stage::COMPUTE_SHADER, shader | all)
    );
    assert_eq!(
        to(Stage2::CONDITIONAL_RENDERING_EXT, A2::CONDITIONAL_RENDERING_READ_EXT),
        (Stage::CONDITIONAL_RENDERING_EXT, all)
    );
}
