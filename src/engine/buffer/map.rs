//! Mapping a buffer, viewing its bytes, and unmapping it.

use std::sync::Arc;
use std::{fmt, ptr};

use super::{Buffer, BufferInner, Spares};
use crate::engine::lanes::{Access, LaneGuard, MapRequest, MappedBytes, Mapping, Task, Use};
use crate::engine::queue::{Awaited, Ticket};
use crate::engine::write_list::WriteList;
use crate::engine::{Core, May, Notice, Work};
use crate::error::{Outcome, Reason};
use crate::plan::{Extent, Footprint};
use crate::validate::{self, MapMode, MapState, Request, Span};
use crate::vulkan::{Hold, Purpose, Wish};

impl MapRequest for Ticket {
    fn outcome(&self) -> Option<&Outcome> {
        self.outcome()
    }

    fn cancel(&self) {
        self.settle(Err(Reason::MapAborted));
    }

    fn wake(&self) {
        self.wake();
    }
}

impl BufferInner {
    /// Maps all of a buffer that no other thread has yet.
    pub(super) fn map_at_creation(&self) -> Outcome {
        let (core, whole) = (&*self.core, self.shape.whole());
        let writable = self
            .region
            .host()
            .is_some_and(|block| self.shape.usage().is_mappable() || block.coherent);
        let mut bytes = if writable {
            // SAFETY: the buffer is new, and keeps its memory for as long as it has a mapping.
            unsafe { MappedBytes::of_buffer(self.region, self.at(whole), MapMode::Write) }
        } else {
            let lease =
                core.backlog(May::Submit).lease(&Wish::new(Purpose::Writes, whole.len()))?;
            MappedBytes::of_upload(lease, whole.len())
        };
        bytes.show_zeros(&core.held, core.gpu.pin()?.live())?;

        let mut lane = self.lock_live()?;
        let mut entry = lane.entry(self.slot);
        entry.stats().bytes_zeroed += whole.len();
        entry.zero_for(Access::Overwrite, self.at(whole), drop);
        *entry.mapping() = Some(Mapping::new(whole, None, bytes));
        Ok(())
    }

    pub(crate) fn request_map(&self, mode: MapMode, request: Request) -> Outcome<Notice> {
        let core = &self.core;
        let mut lane = self.lock_for(self.region.extent)?;
        let mut entry = lane.entry(self.slot);
        let span = validate::map(self.argument(core), entry.status(), mode, request)?;
        let extent = self.at(span);

        // The GPU zeroes other kinds of memory faster than the host does, and needs no flush.
        let ordinary = self.region.host().is_some_and(|block| block.coherent && block.cached);
        let gaps = if ordinary && entry.is_idle(core.queue.progress().reusable()) {
            entry.take_gaps(Access::Read, extent, drop)
        } else {
            entry.zero_for(Access::Read, extent, drop);
            Vec::new()
        };
        // Only a new submit can wait for the engine's work.
        if entry.is_shared() {
            entry.note_use(Use::ReadBack);
        }
        let busy_until = entry.busy_until();
        let (serial, ticket) = (busy_until.serial, Ticket::new(Awaited::Map, busy_until));
        let request: Arc<dyn MapRequest> = Arc::clone(&ticket) as _;
        // SAFETY: the bytes are reached only once the ticket has succeeded, from when the queue may not
        // use the buffer. It keeps its memory for as long as it has a mapping.
        let bytes = unsafe { MappedBytes::of_buffer(self.region, extent, mode) };
        let mapping = Mapping::new(span, Some(Arc::clone(&request)), bytes);
        let earlier = entry.mapping().replace(mapping);
        entry.stats().maps += 1;
        // SAFETY: there are gaps only if the buffer is idle, and it has no view yet.
        unsafe { self.work_on_host(lane, &gaps, (Extent::new(extent.start, 0), 0), |_, _| {}) }?;
        drop(earlier);

        if let Err(refusal) = Work::through(serial).submit(core) {
            self.lock().entry(self.slot).mapping().take_if(|mapping| mapping.is_for(&request));
            return Err(refusal.into());
        }
        Ok(Notice::new(core, ticket))
    }

    pub(crate) fn unmap(&self) -> Outcome {
        let (core, region) = (&*self.core, self.region.extent);
        let mut lane = self.lock_for(region)?;
        let mut entry = lane.entry(self.slot);
        let destroyed = entry.status().destroyed;
        let Some(mapping) = entry.mapping().as_mut().filter(|_| !destroyed) else { return Ok(()) };
        mapping.views().none_alive()?;
        let bytes = mapping.bytes();
        if !bytes.lock().may_be_changed() {
            self.remove_mapping(lane.into_guard());
            return Ok(());
        }

        let pin = core.gpu.pin()?;
        let _job = self.begin_job(lane, Footprint::new([region]), Task::Copy);
        let written = bytes.lock().write_back(&core.copier, pin.live());
        drop(pin);
        written?;
        let mut lane = self.lock_live()?;
        if !lane.entry(self.slot).status().destroyed {
            self.remove_mapping(lane.into_guard());
        }
        Ok(())
    }

    /// Gives the buffer back to the queue, once the changes to its mapping have been written back.
    fn remove_mapping(&self, mut lane: LaneGuard<'_, Spares>) {
        let mut entry = lane.entry(self.slot);
        let Some(mapping) = entry.mapping().take() else { return };
        let (request, upload) = (mapping.cancel(), mapping.bytes().lock().take_upload());
        if let Some(upload) = upload {
            let (mut list, stats) =
                (WriteList::of_lease(upload, self.at(self.shape.whole())), *entry.stats());
            entry.commit(&mut list);
            // It is staged, but it is none of the user's writes.
            (entry.stats().writes, entry.stats().bytes_written) =
                (stats.writes, stats.bytes_written);
        }
        drop(lane);
        request.inspect(|request| request.wake());
    }
}

/// Mapped bytes. A view keeps its memory alive, whatever happens to the buffer or the device, and its
/// mapping's [`Views`](crate::validate::Views) keep it from aliasing a mutable one.
pub(crate) struct View {
    buffer: Buffer,
    span: Span,
    exclusive: bool,
    pointer: *mut u8,
    hold: Hold,
}

// SAFETY: it stands for a `&[u8]` or a `&mut [u8]`, which are both `Send` and `Sync`.
unsafe impl Send for View {}
// SAFETY: as above.
unsafe impl Sync for View {}

impl View {
    pub(crate) fn new(buffer: &Buffer, request: Request, exclusive: bool) -> Outcome<Self> {
        let hold = buffer.core.gpu.hold("a view of the buffer", buffer.label())?;
        let mut lane = buffer.lock_for(buffer.region.extent)?;
        let mut entry = lane.entry(buffer.slot);
        let is_mapped = entry.status().map_state == MapState::Mapped;
        let mapping = entry.mapping().as_mut().filter(|_| is_mapped).ok_or(Reason::NotMapped)?;
        let span = mapping.views().add(request, exclusive)?;
        let (offset, bytes) = (span.start() - mapping.views().mapped().start(), mapping.bytes());
        drop(lane);

        let mut view =
            Self { buffer: buffer.clone(), span, exclusive, pointer: ptr::null_mut(), hold };
        let Core { held, copier, .. } = &*buffer.core;
        let start = bytes.lock().show(held, copier, view.hold.live())?;
        view.pointer = start.wrapping_add(offset as usize);
        Ok(view)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the bytes are initialised and stay mapped while this view is recorded; the queue
        // cannot use a mapped buffer; no other view that overlaps this one is mutable.
        unsafe { std::slice::from_raw_parts(self.pointer, self.span.len() as usize) }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        assert!(self.exclusive);
        // SAFETY: as for `bytes`, and no other view overlaps an exclusive one.
        unsafe { std::slice::from_raw_parts_mut(self.pointer, self.span.len() as usize) }
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.buffer.change(|entry| {
            if let Some(mapping) = entry.mapping() {
                mapping.views().remove(self.span, self.exclusive);
            }
            entry.release()
        });
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{} of {:?}", self.span.start(), self.span.end(), *self.buffer)
    }
}
