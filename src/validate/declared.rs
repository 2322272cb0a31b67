//! The rules of a range that the caller's own commands use.

use ash::vk::AccessFlags2 as Flags;

use super::{Argument, BufferUsages as Usages, Request, Span, Unit};
use crate::error::{Outcome, Reason};

/// What the caller's commands do to a buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access(pub(crate) Flags);

/// Each kind of access, the usages of which it needs one, and whether extra Vulkan usage, such as a
/// texel buffer's, can stand in for them. Other accesses need no WebGPU usage.
const NEEDS: [(Flags, Usages, bool); 10] = [
    (Flags::INDIRECT_COMMAND_READ, Usages::INDIRECT, false),
    (Flags::INDEX_READ, Usages::INDEX, false),
    (Flags::VERTEX_ATTRIBUTE_READ, Usages::VERTEX, false),
    (Flags::UNIFORM_READ, Usages::UNIFORM, false),
    (Flags::TRANSFER_READ, Usages::COPY_SRC, false),
    (Flags::TRANSFER_WRITE, Usages::COPY_DST.union(Usages::QUERY_RESOLVE), false),
    (Flags::SHADER_READ, Usages::STORAGE.union(Usages::UNIFORM), true),
    (Flags::SHADER_WRITE, Usages::STORAGE, true),
    (Flags::SHADER_STORAGE_READ, Usages::STORAGE, true),
    (Flags::SHADER_STORAGE_WRITE, Usages::STORAGE, true),
];

/// The particular accesses of core Vulkan that a buffer can have.
fn core_accesses() -> Flags {
    NEEDS.iter().fold(Flags::SHADER_SAMPLED_READ, |all, &(access, ..)| all | access)
}

impl Access {
    /// An unknown bit counts as a write, which at worst costs a barrier.
    pub(crate) fn writes(self) -> bool {
        let writes = Flags::SHADER_WRITE | Flags::TRANSFER_WRITE | Flags::SHADER_STORAGE_WRITE;
        let other_reads = Flags::MEMORY_READ | Flags::ACCELERATION_STRUCTURE_READ_KHR;
        !(core_accesses() & !writes | other_reads).contains(self.0)
    }

    /// Whether each bit is one particular access of core Vulkan.
    pub(crate) fn is_core(self) -> bool {
        core_accesses().contains(self.0)
    }

    pub(crate) fn check(
        self,
        buffer: Argument,
        has_extra_usage: bool,
        request: Request,
        overwrites: bool,
    ) -> Outcome<Span> {
        let bad = |rule| Err(Reason::BadAccess { access: self.0.as_raw(), rule });
        if self.0.is_empty() {
            return bad("it names no access");
        }
        if overwrites && !self.writes() {
            return bad("only a write can overwrite its range");
        }
        for (access, needed, waived) in NEEDS {
            if self.0.contains(access) && !(waived && has_extra_usage) {
                buffer.needs(needed)?;
            }
        }
        buffer.span(Usages::all(), request, Unit::Byte)
    }
}
