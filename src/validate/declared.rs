//! The rules of a range that the caller's own commands use.

use super::{Argument, BufferUsages as Usages, Request, Span, Unit};
use crate::error::{Outcome, Reason};

bitflags::bitflags! {
    /// The bits of `VkAccessFlags2` that have a rule. A mask may hold others.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct Access: u64 {
        const INDIRECT_COMMAND_READ = 0x1;
        const INDEX_READ = 0x2;
        const VERTEX_ATTRIBUTE_READ = 0x4;
        const UNIFORM_READ = 0x8;
        const SHADER_READ = 0x20;
        const SHADER_WRITE = 0x40;
        const TRANSFER_READ = 0x800;
        const TRANSFER_WRITE = 0x1000;
        const MEMORY_READ = 0x8000;
        const ACCELERATION_STRUCTURE_READ = 0x20_0000;
        const SHADER_SAMPLED_READ = 0x1_0000_0000;
        const SHADER_STORAGE_READ = 0x2_0000_0000;
        const SHADER_STORAGE_WRITE = 0x4_0000_0000;
    }
}

/// Each kind of access, the usages of which it needs one, and whether extra Vulkan usage, such as a
/// texel buffer's, can stand in for them. Other accesses need no WebGPU usage.
const NEEDS: [(Access, Usages, bool); 10] = [
    (Access::INDIRECT_COMMAND_READ, Usages::INDIRECT, false),
    (Access::INDEX_READ, Usages::INDEX, false),
    (Access::VERTEX_ATTRIBUTE_READ, Usages::VERTEX, false),
    (Access::UNIFORM_READ, Usages::UNIFORM, false),
    (Access::TRANSFER_READ, Usages::COPY_SRC, false),
    (Access::TRANSFER_WRITE, Usages::COPY_DST.union(Usages::QUERY_RESOLVE), false),
    (Access::SHADER_READ, Usages::STORAGE.union(Usages::UNIFORM), true),
    (Access::SHADER_WRITE, Usages::STORAGE, true),
    (Access::SHADER_STORAGE_READ, Usages::STORAGE, true),
    (Access::SHADER_STORAGE_WRITE, Usages::STORAGE, true),
];

impl Access {
    /// An unknown bit counts as a write, which at worst costs a barrier.
    pub(crate) fn writes(self) -> bool {
        let reads =
            Self::all() - Self::SHADER_WRITE - Self::TRANSFER_WRITE - Self::SHADER_STORAGE_WRITE;
        !(self - reads).is_empty()
    }

    /// Whether each bit is one particular access of core Vulkan.
    pub(crate) fn is_core(self) -> bool {
        (Self::all() - Self::MEMORY_READ - Self::ACCELERATION_STRUCTURE_READ).contains(self)
    }

    pub(crate) fn check(
        self,
        buffer: Argument,
        has_extra_usage: bool,
        request: Request,
        overwrites: bool,
    ) -> Outcome<Span> {
        let bad = |rule| Err(Reason::BadAccess { access: self.bits(), rule });
        if self.is_empty() {
            return bad("it names no access");
        }
        if overwrites && !self.writes() {
            return bad("only a write can overwrite its range");
        }
        for (access, needed, waived) in NEEDS {
            if self.contains(access) && !(waived && has_extra_usage) {
                buffer.needs(needed)?;
            }
        }
        buffer.span(Usages::all(), request, Unit::Byte)
    }
}
