//! The batch of an uploader that was dropped where it could not submit: inside the queue lock, in a panic, or
//! with no memory. Its writes become the queue's own at once, and its raw commands go with the next flush.

use std::mem::{self, ManuallyDrop};

use ash::vk;

use super::batch::Piece;
use crate::engine::write_list::WriteList;
use crate::engine::{Core, Route, Work};
use crate::error::Refusal;
use crate::plan::Serial;
use crate::stats::Stats;
use crate::vulkan::{Batches, Belt, CommandList, LastUse};

/// What is left of one piece. It has no handle of the device, which may therefore be dropped meanwhile.
pub(in crate::engine) struct Stranded {
    raw: Vec<CommandList>,
    sources: Belt,
}

pub(super) fn strand(core: &Core, mut piece: Piece) {
    let commands = &mut *piece.commands;
    // Its belt is coherent, so this cannot fail on a device that works.
    let _ = commands.finish();
    let mut counted = Stats::default();
    for (buffer, bytes) in commands.uses.touches() {
        let (records, mut list) = (&commands.writes.records, WriteList::default());
        list.records.extend(records.stretches(bytes.stretches()));
        let Ok((mut lane, is_behind)) = buffer.lock_unless(bytes.extents(records), |_| true) else {
            return;
        };
        let mut entry = lane.entry(buffer.slot);
        counted += list.stats();
        if is_behind { entry.line_up(list) } else { entry.commit(&mut list) }
    }
    *core.counted_twice.lock() += counted;
    core.stranded.lock().push(Stranded {
        raw: mem::take(&mut commands.raw_lists),
        sources: mem::take(&mut commands.writes.belt),
    });
}

/// Submits the stranded raw commands, and then runs `flush`, which carries the stranded writes if no earlier
/// submit has.
#[inline]
pub(in crate::engine) fn with_stranded(
    core: &Core,
    flush: impl FnOnce() -> Result<Serial, Refusal>,
) -> Result<Serial, Refusal> {
    /// Puts back what is not done with, in a panic too.
    struct Taken<'a>(&'a Core, Vec<Stranded>);

    impl Drop for Taken<'_> {
        fn drop(&mut self) {
            if !self.1.is_empty() {
                self.0.stranded.lock().splice(..0, self.1.drain(..));
            }
        }
    }

    let mut taken = Taken(core, mem::take(&mut *core.stranded.lock()));
    for stranded in taken.1.iter_mut().filter(|stranded| !stranded.raw.is_empty()) {
        stranded.send_raw(core)?;
    }
    let serial = flush()?;
    taken.1.drain(..).for_each(|mut stranded| stranded.sources.keep_until(&LastUse::at(serial)));
    Ok(serial)
}

impl Stranded {
    fn send_raw(&mut self, core: &Core) -> Result<(), Refusal> {
        let handles = Vec::from_iter(self.raw.iter().map(CommandList::handle));
        let batch = [vk::SubmitInfo::default().command_buffers(&handles)];
        // After a panic Vulkan may have them, so they are neither sent again nor reused.
        let (mut lists, batches) =
            (ManuallyDrop::new(mem::take(&mut self.raw)), [Batches::Original(&batch)]);
        let work = match core.transfer {
            Some(_) => Work::transfer(&mut [], Serial::default()),
            None => Work::pending_writes(),
        };
        let sent = work.with_batches(&batches, &[0]).submit(core);
        self.raw = mem::take(&mut lists);
        let serial = sent?;
        self.raw.drain(..).for_each(|mut list| list.use_until(serial));
        self.sources.keep_until(&LastUse::after(core.queue_of(Route::Transfer).point(serial)));
        Ok(())
    }
}
