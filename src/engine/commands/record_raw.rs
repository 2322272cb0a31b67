//! The caller's own Vulkan commands among an encoder's, with the ranges that they use declared.

use ash::vk::{self, Handle};

use super::{Commands, blame};
use crate::engine::Buffer;
use crate::engine::buffer::Retained;
use crate::engine::lanes::{Access, Use};
use crate::error::Refusal;
use crate::plan::{Command, Extent, RawCommands, Stages};
use crate::validate::{self, Request};

/// One range that the commands touch, and how.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeclaredUse<'a> {
    pub(crate) buffer: &'a Buffer,
    pub(crate) range: Request,
    pub(crate) stages: vk::PipelineStageFlags2,
    pub(crate) access: validate::Access,
    pub(crate) overwrites: bool,
}

impl Commands {
    /// # Safety
    ///
    /// That of [`CommandEncoder::record_raw`](crate::CommandEncoder::record_raw).
    pub(crate) unsafe fn record_raw<'a, R>(
        &mut self,
        uses: impl Iterator<Item = DeclaredUse<'a>>,
        record: impl FnOnce(&ash::Device, vk::CommandBuffer) -> R,
    ) -> Result<R, Refusal> {
        let check = |used: DeclaredUse<'a>| {
            let DeclaredUse { buffer, range, access, overwrites, .. } = used;
            let argument = buffer.argument(&self.core);
            let span = access.check(argument, buffer.has_extra_usage, range, overwrites);
            Ok((used, buffer.at(span.map_err(blame(buffer))?)))
        };
        let mut uses = uses.map(check).collect::<Result<Vec<_>, Refusal>>()?;

        self.make_room(2 * uses.len())?;
        let hold = self.core.gpu.hold("a record_raw closure", None)?;
        let retain = |buffer| Retained::new(buffer, validate::alive).map_err(blame(buffer));
        let handles =
            uses.iter().map(|(used, _)| retain(used.buffer)).collect::<Result<Vec<_>, _>>()?;
        let list = self.core.queue_of(self.route).begin_list(self.shown_groups(), hold.live())?;
        let value = record(&self.core.gpu.device, list.handle());
        // SAFETY: the closure has left the list recording, and has closed what it opened.
        unsafe { list.end(self.shown_groups().len(), hold.live()) }?;
        drop((handles, hold));

        let handle = list.handle().as_raw();
        let mut raw = RawCommands { handle, stages: Stages::default(), accesses: Vec::new() };
        // Within one command buffer a read may come before an overwrite of the same bytes.
        uses.sort_by_key(|(used, _)| used.overwrites);
        for (used @ DeclaredUse { buffer, .. }, extent) in uses {
            let writes = used.access.writes();
            let access = if used.overwrites { Access::Overwrite } else { Access::Read };
            self.touch(buffer, extent, access, Use::Ordinary);
            // Robust access may round a descriptor's range up, into the padding.
            let (region, mut reach) = (buffer.region.extent, extent);
            if extent.end == region.start + buffer.shape.size() {
                self.touch(
                    buffer,
                    Extent { start: extent.end, ..region },
                    Access::Read,
                    Use::Ordinary,
                );
                reach.end = region.end;
            }
            raw.stages |= Stages::covering(used.stages, used.access);
            raw.accesses.extend((!extent.is_empty()).then_some((reach, writes)));
        }
        self.end_writes();
        self.list.push(Command::Raw(Box::new(raw)));
        self.raw_lists.push(list);
        Ok(value)
    }
}
