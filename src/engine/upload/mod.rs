//! Writes with a budget of their own, for a loader thread.

mod batch;
mod send;
mod stranded;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter};

use ash::vk;

pub(super) use batch::Batch;
pub(super) use stranded::{Stranded, with_stranded};

use super::buffer::Retained;
use super::write_list::WriteList;
use super::{Buffer, Core, Notice, Route, StagedBytes};
use crate::error::{Error, Outcome, Reason};
use crate::plan::{Command, Extent};
use crate::validate::{self, Span, Unit};
use crate::vulkan::Region;

/// How long an uploader waits to see the queue lock free, before it takes its own thread for the holder.
const PATIENCE: Duration = Duration::from_millis(50);

/// [`UploaderOptions`](crate::UploaderOptions) describes each field.
#[derive(Clone, Debug)]
pub(crate) struct UploaderSettings {
    pub(crate) label: Option<Arc<str>>,
    pub(crate) budget: u64,
}

pub(crate) struct Uploader {
    batch: Arc<Batch>,
    label: Option<Arc<str>>,
}

impl Uploader {
    pub(crate) fn new(core: &Arc<Core>, settings: UploaderSettings) -> Outcome<Self> {
        core.gpu.check()?;
        validate::uploader(settings.budget)?;
        Ok(Self {
            batch: core.uploads.add(Batch::new(core, settings.budget)),
            label: settings.label,
        })
    }

    pub(crate) fn queue_family(&self) -> u32 {
        self.batch.core.queue_of(Route::Transfer).family()
    }

    /// It names `buffer`, or else the uploader.
    #[cold]
    pub(crate) fn fail(
        &self,
        operation: &'static str,
        buffer: Option<&Buffer>,
        reason: Reason,
    ) -> Error {
        self.batch.core.fail(operation, buffer.map_or(self.label.as_ref(), |it| it.label()), reason)
    }

    pub(crate) fn write(
        &mut self,
        buffer: &Buffer,
        offset: u64,
        mut data: &[u8],
        unit: Unit,
    ) -> Outcome {
        let (span, batch) = (self.check(buffer, offset, data.len() as u64, unit)?, &*self.batch);
        let mut rest = buffer.at(span);
        if batch.write_simply(buffer, rest, data) {
            return Ok(());
        }
        let retained = Retained::new(buffer, validate::available)?;
        while !rest.is_empty() {
            let destination = WriteList::take_piece(&mut rest, batch.piece_size(Some(buffer)));
            let part;
            (part, data) = data.split_at(destination.len() as usize);
            let least = WriteList::lease_for(destination);
            let has_room = |list: &WriteList| list.has_room(destination);
            batch.add(Some(&retained), (destination.len(), least), has_room, |piece, live| {
                piece.writes.push(destination, part, &batch.core.copier, live);
            })?;
        }
        batch.count(span.len());
        Ok(())
    }

    /// A view whose write joins this batch. It waits while earlier writes take the budget.
    pub(crate) fn view(&mut self, buffer: &Buffer, offset: u64, size: u64) -> Outcome<StagedBytes> {
        let span = self.check(buffer, offset, size, Unit::Byte)?;
        buffer.check_available()?;
        self.batch.make_room(size)?;
        StagedBytes::new(buffer, span, Arc::downgrade(&self.batch))
    }

    /// # Safety
    ///
    /// That of [`Uploader::record_raw`](crate::Uploader::record_raw).
    pub(crate) unsafe fn record_raw<R>(
        &mut self,
        data: &[u8],
        alignment: u64,
        record: impl FnOnce(&ash::Device, vk::CommandBuffer, Region) -> R,
    ) -> Outcome<R> {
        let (batch, size) = (&*self.batch, data.len() as u64);
        let limit = batch.core.gpu.info.max_buffer_size;
        batch.core.gpu.check()?;
        // VUID-vkCmdCopyBufferToImage-commandBuffer-07737.
        let alignment = validate::word_alignment(alignment, limit)?;
        let least = size.max(1) + if 256u64.is_multiple_of(alignment) { 0 } else { alignment };
        validate::raw_upload(least, limit)?;
        // Teardown would otherwise send the piece that has the bytes before it has the commands. One that is
        // sending already has to end first.
        let _hold = batch.core.gpu.hold("a record_raw closure", None)?;
        drop(batch.turn()?);
        let place = |list: &WriteList| list.belt.room().fit(size.max(1), alignment);
        let source = batch.add(
            None,
            (size, least),
            |list| place(list).is_some(),
            |piece, live| {
                let start = place(&piece.writes).expect("the piece has room").start;
                piece.writes.belt.append(start, data, &batch.core.copier, live);
                piece.writes.belt.last_lease().map(|it| it.region().at(Extent::new(start, size)))
            },
        )?;
        let source = source.expect("the piece has a lease");
        let mut recorded = batch.new_commands(Route::Transfer);
        // SAFETY: the caller's contract, and the source stays until its piece has finished.
        let value = unsafe {
            recorded.record_raw(iter::empty(), |device, list| record(device, list, source))
        }?;
        batch.add_raw(&mut recorded);
        batch.core.stats.lock().bytes_staged += size;
        Ok(value)
    }

    /// Sends the batch. The result completes when all that this uploader has ever sent has.
    pub(crate) fn flush(&mut self) -> Outcome<Notice> {
        let core = &self.batch.core;
        core.gpu.check()?;
        core.check_queues_unlocked()?;
        let (route, serial) = self.batch.send_and_join()?;
        core.notify();
        Ok(Notice::of_submit(core, route, serial))
    }

    /// Forgets the batch.
    pub(crate) fn discard(&mut self) {
        self.discard_raw();
        self.batch.close(drop);
    }

    /// Forgets the raw commands of the batch, and keeps its writes.
    pub(crate) fn discard_raw(&mut self) {
        for piece in &mut self.batch.unsent.lock().pieces {
            piece.commands.list.retain(|command| !matches!(command, Command::Raw(_)));
            piece.commands.raw_lists.clear();
        }
    }

    fn check(&self, buffer: &Buffer, offset: u64, size: u64, unit: Unit) -> Outcome<Span> {
        self.batch.core.gpu.check()?;
        validate::upload(buffer.argument(&self.batch.core), offset, size, unit)
    }
}

impl Drop for Uploader {
    /// Sends the batch. What cannot be sent now goes with the next flush.
    fn drop(&mut self) {
        /// It does its work in a panic too.
        struct Closing<'a>(&'a Batch);

        impl Drop for Closing<'_> {
            fn drop(&mut self) {
                self.0.strand();
            }
        }

        // The unwinding may be destroying what raw commands use.
        if std::thread::panicking() {
            self.discard_raw();
        }
        let (batch, _closing) = (&self.batch, Closing(&self.batch));
        let may_send =
            || !std::thread::panicking() && batch.core.may_take_queues(PATIENCE) != Some(false);
        if batch.unsent_bytes().is_some() && may_send() {
            let _ = batch.send().map_err(|reason| self.fail("flush", None, reason));
        }
    }
}

impl fmt::Debug for Uploader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Uploader").field("label", &self.label))
            .field("unsent_bytes", &self.batch.unsent_bytes().unwrap_or(0))
            .finish()
    }
}
