//! Mapping a buffer. All host-visible memory is mapped for life, so a map is a wait and a change of
//! state; what it takes to show the bytes (an invalidate, a heap copy) is left to the first view.

use std::ops::RangeBounds;
use std::sync::Arc;

use super::buffer::BufferInner;
use super::core::Core;
use super::heap::{HeapBytes, Held};
use super::lane::Lane;
use super::progress::Ticket;
use super::submit::Work;
use super::{Buffer, Pending};
use crate::error::{Outcome, Result};
use crate::plan::{Extent, Transfer};
use crate::validate::{self, MapMode, MapState, Request, Span, Views};
use crate::vulkan::{Garbage, HostRange, Placement};

/// It lives under its lane's lock, and teardown removes it before freeing anything, so its memory
/// is alive whenever it is used.
pub(super) struct Mapping {
    pub(super) views: Views,
    /// `None` for a mapping at creation.
    ticket: Option<Arc<Ticket>>,
    /// Exactly the mapped bytes, in the buffer or in `upload`.
    memory: HostRange,
    /// For a buffer that the host may not write: a region that `unmap` sends to it.
    upload: Option<(Extent, Held)>,
    /// What views show where `memory` is uncached.
    heap: Option<HeapBytes>,
    /// The host sees the current bytes, and may have changed them.
    shown: bool,
}

impl Mapping {
    /// Maps all of a buffer that no other thread has yet.
    pub(super) fn at_creation(buffer: &BufferInner) -> Outcome {
        let (core, whole) = (&*buffer.core, buffer.shape.whole());
        let writable = |host: &HostRange| {
            buffer.shape.usage().is_mappable() || core.options.direct_writes && host.is_coherent()
        };
        let (memory, upload) = match buffer.region.host().filter(writable) {
            Some(own) => (own, None),
            None => {
                let placement = Placement::Shared { label: Some("vkbuf mapping") };
                let upload = core.allocate(|store| store.allocate_host(whole.len(), placement))?;
                (upload, Some((upload.extent, Held::new(&core.held, whole.len()))))
            }
        };
        let memory = memory.with(memory.extent.at(whole));
        let mut mapping = Self {
            views: Views::new(whole, MapMode::Write),
            ticket: None,
            memory,
            upload,
            heap: None,
            shown: false,
        };
        let heap =
            (!memory.is_cached()).then(|| HeapBytes::new(&core.held, whole.len())).transpose();
        let mut lane = match heap.map(|heap| mapping.heap = heap).and_then(|()| buffer.lock_live())
        {
            Ok(lane) => lane,
            Err(reason) => {
                mapping.discard(core);
                return Err(reason);
            }
        };
        if mapping.heap.is_none() {
            // SAFETY: the memory is new, and the lane of a live device is locked.
            unsafe { memory.zero() };
        }
        mapping.shown = true;
        lane.stats.bytes_zeroed += whole.len();
        lane.zero(buffer.slot, None, |unzeroed, mut zero| {
            unzeroed.overwrite(buffer.at(whole), &mut zero, &mut |_| {})
        });
        lane.buffers[buffer.slot].mapping = Some(Box::new(mapping));
        Ok(())
    }

    #[inline]
    pub(super) fn state(&self) -> MapState {
        match self.ticket.as_ref().map(|ticket| ticket.outcome()) {
            None | Some(Some(Ok(()))) => MapState::Mapped,
            Some(None) => MapState::Pending,
            Some(Some(Err(_))) => MapState::Unmapped,
        }
    }

    /// Cancels the map if it is pending. The caller wakes the ticket, once the lane is unlocked.
    pub(super) fn abort(&self) -> Option<Arc<Ticket>> {
        self.ticket.clone().inspect(|ticket| ticket.abort())
    }

    /// Where the host finds `span`, which is part of this mapping. The state must be `Mapped`.
    pub(super) fn show(&mut self, span: Span, core: &Core) -> Outcome<*mut u8> {
        if !self.shown {
            // SAFETY: the GPU has finished with the buffer, and the host has not written to it.
            unsafe { self.memory.invalidate(&core.gpu) }?;
            if !self.memory.is_cached() {
                let heap = self.heap.insert(HeapBytes::new(&core.held, self.memory.extent.len())?);
                // SAFETY: both are as long as the mapping, and no view exists yet.
                unsafe { core.copier.copy(self.memory.pointer(), heap.pointer(), heap.len()) };
            }
            self.shown = true;
        }
        let start = self.heap.as_ref().map_or(self.memory.pointer(), HeapBytes::pointer);
        Ok(start.wrapping_add((span.start() - self.views.mapped().start()) as usize))
    }

    fn may_be_changed(&self) -> bool {
        self.shown && self.views.mode() == MapMode::Write
    }

    /// Makes the host's changes available to the device. No view may be alive.
    fn write_back(&self, core: &Core) -> Outcome {
        if !self.may_be_changed() {
            return Ok(());
        }
        // SAFETY: the GPU is not using the memory, and the heap copy is as long as the mapping.
        unsafe {
            if let Some(heap) = &self.heap {
                core.copier.copy(heap.pointer(), self.memory.pointer(), heap.len());
            }
            self.memory.flush(&core.gpu)
        }
    }

    /// Ends the mapping of a destroyed buffer. No view may be alive.
    pub(super) fn discard(self, core: &Core) {
        if self.may_be_changed() {
            // Dirty cache lines would otherwise land on the memory's next owner.
            // SAFETY: the GPU is not using the memory.
            let _ = unsafe { self.memory.flush(&core.gpu) }
                .inspect_err(|reason| core.progress.latch(reason));
        }
        if let Some((upload, _)) = self.upload {
            core.store.lock().retire(Garbage::Region(upload), 0);
        }
    }
}

impl Buffer {
    /// Asks for `range` to be mapped once the queue has finished with the buffer. From now until
    /// [`unmap`](Self::unmap) the queue cannot use it. It submits the buffer's pending writes.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// let buffer = device.create_buffer_init(None, BufferUsages::MAP_READ, &[7u8; 16])?;
    /// buffer.map_async(MapMode::Read, ..)?.wait()?; // or .await
    /// assert_eq!(*buffer.get_mapped_range(8..12)?, [7; 4]);
    /// buffer.unmap()?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - `Operation`: a map is already pending.
    /// - `Validation`: the buffer is mapped or destroyed, or lacks the usage for `mode`; the range
    ///   does not fit, or its start is not a multiple of 8 or its length of 4.
    /// - `OutOfMemory`.
    pub fn map_async(&self, mode: MapMode, range: impl RangeBounds<u64>) -> Result<Pending<()>> {
        const OPERATION: &str = "map_async";
        let buffer = &*self.0;
        let ticket = buffer
            .request_map(mode, Request::from_bounds(range))
            .map_err(|reason| buffer.fail(OPERATION, reason))?;
        Ok(Pending::new(&buffer.core, ticket, OPERATION, buffer.label.as_ref(), || Ok(())))
    }

    /// Gives the buffer back to the queue, with the changes of a mapping for writing. It cancels a
    /// pending map, and does nothing to a buffer that is unmapped or destroyed. It never submits.
    ///
    /// # Errors
    ///
    /// The buffer stays mapped.
    /// - `Operation`: a view is still alive.
    /// - `OutOfMemory`.
    pub fn unmap(&self) -> Result<()> {
        let buffer = &*self.0;
        let ticket = buffer.lock_live().and_then(|mut lane| buffer.unmap(&mut lane));
        ticket.map_err(|reason| buffer.fail("unmap", reason))?.inspect(|ticket| ticket.wake());
        Ok(())
    }
}

impl BufferInner {
    fn request_map(&self, mode: MapMode, request: Request) -> Outcome<Arc<Ticket>> {
        let mut lane = self.lock_live()?;
        let span = validate::map(
            self.argument(&self.core),
            lane.buffers[self.slot].status(),
            mode,
            request,
        )?;
        let memory =
            self.region.host().expect("mappable buffers are host-visible").with(self.at(span));
        let idle = lane.is_idle(self.slot, &self.core);
        let zeros = lane.batch.zeros.len();
        lane.zero(self.slot, idle.then_some(memory), |unzeroed, mut zero| {
            unzeroed.read(memory.extent, &mut zero)
        });
        // Only a new submit can wait for the engine's work, or carry the zeroing.
        if lane.buffers[self.slot].guards > 0 || lane.batch.zeros.len() > zeros {
            lane.buffers[self.slot].last_use = lane.next_serial();
            lane.batch.meets_host = true;
        }
        let ticket = Ticket::new(lane.busy_until(self.slot), true);
        let views = Views::new(span, mode);
        let mapping = Mapping {
            views,
            ticket: Some(Arc::clone(&ticket)),
            memory,
            upload: None,
            heap: None,
            shown: false,
        };
        lane.buffers[self.slot].mapping = Some(Box::new(mapping));
        lane.stats.maps += 1;
        drop(lane);

        if let Err(refusal) = self.core.submit(Work::through(ticket.serial)) {
            let is_this_one = |mapping: &mut Box<Mapping>| {
                mapping.ticket.as_ref().is_some_and(|t| Arc::ptr_eq(t, &ticket))
            };
            self.lock().buffers[self.slot].mapping.take_if(is_this_one);
            return Err(refusal.into());
        }
        Ok(ticket)
    }

    fn unmap(&self, lane: &mut Lane) -> Outcome<Option<Arc<Ticket>>> {
        let serial = lane.next_serial();
        let state = &mut lane.buffers[self.slot];
        let Some(mapping) = state.mapping.as_deref().filter(|_| !state.destroyed) else {
            return Ok(None);
        };
        mapping.views.none_alive()?;
        mapping.write_back(&self.core)?;
        let ticket = mapping.abort();
        if let Some((upload, _)) = state.mapping.take().and_then(|mapping| mapping.upload) {
            let destination = self.at(self.shape.whole());
            if !destination.is_empty() {
                state.last_use = serial;
                lane.batch.writes.push(Transfer { source: upload.start, destination });
                lane.stats.bytes_staged += destination.len();
            }
            lane.retire(upload, lane.buffers[self.slot].last_use, &self.core);
        }
        Ok(ticket)
    }
}
