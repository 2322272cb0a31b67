//! A buffer's mapping. All host-visible memory is mapped for life, so a map is a wait and a change
//! of state. What it takes to show the bytes, an invalidate or a heap copy, is left to the first view.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::error::Outcome;
use crate::plan::Extent;
use crate::util::{Copier, HeapBytes, Mutex};
use crate::validate::{MapMode, MapState, Span, Views};
use crate::vulkan::{HostBytes, Lease, Live, Region};

/// The pending result of a `map_async`.
pub(crate) trait MapRequest: Send + Sync {
    fn outcome(&self) -> Option<&Outcome>;
    /// Ends it with `Abort`, unless it has ended.
    fn cancel(&self);
    /// Wakes its future. It must run under no lock.
    fn wake(&self);
}

pub(crate) struct Mapping {
    views: Views,
    /// `None` for a mapping at creation.
    request: Option<Arc<dyn MapRequest>>,
    /// They have a lock of their own, so that copying them holds up nobody else in the lane.
    bytes: Arc<Mutex<MappedBytes>>,
}

impl Mapping {
    pub(crate) fn new(
        span: Span,
        request: Option<Arc<dyn MapRequest>>,
        bytes: MappedBytes,
    ) -> Box<Self> {
        let views = Views::new(span, bytes.mode);
        Box::new(Self { views, request, bytes: Arc::new(Mutex::new(bytes)) })
    }

    pub(super) fn state(&self) -> MapState {
        match self.request.as_ref().map(|request| request.outcome()) {
            None | Some(Some(Ok(()))) => MapState::Mapped,
            Some(None) => MapState::Pending,
            Some(Some(Err(_))) => MapState::Unmapped,
        }
    }

    /// Cancels the map if it is pending. The caller wakes the request, once the lane is unlocked.
    pub(crate) fn cancel(&self) -> Option<Arc<dyn MapRequest>> {
        self.request.clone().inspect(|request| request.cancel())
    }

    pub(crate) fn is_for(&self, request: &Arc<dyn MapRequest>) -> bool {
        self.request.as_ref().is_some_and(|own| Arc::ptr_eq(own, request))
    }

    pub(crate) fn views(&mut self) -> &mut Views {
        &mut self.views
    }

    pub(super) fn has_views(&self) -> bool {
        !self.views.is_empty()
    }

    pub(crate) fn bytes(&self) -> Arc<Mutex<MappedBytes>> {
        Arc::clone(&self.bytes)
    }
}

/// The bytes that views show, and the memory behind them.
pub(crate) struct MappedBytes {
    memory: Memory,
    /// Exactly the mapped bytes, in `memory`.
    extent: Extent,
    mode: MapMode,
    /// What views show where `memory` is uncached.
    heap: Option<HeapBytes>,
    /// The host sees the current bytes, and may have changed them.
    shown: bool,
}

enum Memory {
    /// The buffer's own.
    Buffer(Region),
    /// For a buffer that the host may not write: the source of a later write to it.
    Upload(Lease),
    /// The upload has been taken.
    Gone,
}

impl MappedBytes {
    /// The bytes at `extent` of a buffer in host-visible memory.
    ///
    /// # Safety
    ///
    /// Whenever a method is called that takes a [`Live`], the region is alive, and neither the GPU nor
    /// anything but this mapping's views uses `extent`.
    pub(crate) unsafe fn of_buffer(region: Region, extent: Extent, mode: MapMode) -> Self {
        Self { memory: Memory::Buffer(region), extent, mode, heap: None, shown: false }
    }

    /// The first `len` bytes of `lease`.
    pub(crate) fn of_upload(lease: Lease, len: u64) -> Self {
        let (extent, memory) = (lease.prefix(len), Memory::Upload(lease));
        Self { memory, extent, mode: MapMode::Write, heap: None, shown: false }
    }

    /// Shows zeros, whatever the memory holds. It returns where they start.
    pub(crate) fn show_zeros(&mut self, held: &Arc<AtomicU64>, live: Live<'_>) -> Outcome<*mut u8> {
        let mut bytes = self.memory.bytes(self.extent, live);
        let start = if bytes.is_cached() {
            bytes.zero();
            bytes.pointer()
        } else {
            self.heap.insert(HeapBytes::new(held, self.extent.len())?).pointer()
        };
        self.shown = true;
        Ok(start)
    }

    /// Shows the contents, and returns where they start.
    pub(crate) fn show(
        &mut self,
        held: &Arc<AtomicU64>,
        copier: &Copier,
        live: Live<'_>,
    ) -> Outcome<*mut u8> {
        let mut bytes = self.memory.bytes(self.extent, live);
        if !self.shown && bytes.is_cached() {
            bytes.invalidate()?;
        } else if !self.shown {
            let heap = self.heap.insert(HeapBytes::new(held, self.extent.len())?);
            bytes.read(heap.bytes_mut(), copier)?;
        }
        self.shown = true;
        Ok(self.heap.as_ref().map_or(bytes.pointer(), HeapBytes::pointer))
    }

    pub(crate) fn may_be_changed(&self) -> bool {
        self.shown && self.mode == MapMode::Write
    }

    /// Makes the host's changes available to the device. No view may be alive.
    pub(crate) fn write_back(&mut self, copier: &Copier, live: Live<'_>) -> Outcome {
        let mut bytes = self.memory.bytes(self.extent, live);
        self.heap.iter().for_each(|heap| bytes.write(heap.bytes(), copier));
        bytes.flush()
    }

    /// Ends a mapping whose changes are not wanted. No view may be alive.
    pub(crate) fn discard(&mut self, live: Live<'_>) {
        if self.may_be_changed() && !matches!(self.memory, Memory::Gone) {
            // Dirty cache lines would otherwise land on the memory's next owner.
            let flushed = self.memory.bytes(self.extent, live).flush();
            let _ = flushed.inspect_err(|reason| live.gpu().latch(reason));
        }
    }

    /// The lease of [`of_upload`](Self::of_upload), after which only `discard` may be called.
    pub(crate) fn take_upload(&mut self) -> Option<Lease> {
        match std::mem::replace(&mut self.memory, Memory::Gone) {
            Memory::Upload(lease) => Some(lease),
            _ => None,
        }
    }
}

impl Memory {
    fn bytes<'a>(&'a mut self, extent: Extent, live: Live<'a>) -> HostBytes<'a> {
        match self {
            // SAFETY: the contract of `MappedBytes::of_buffer`.
            Self::Buffer(region) => unsafe {
                HostBytes::new(region.host().expect("it is host-visible"), extent, live)
            },
            Self::Upload(lease) => lease.bytes(extent, live),
            Self::Gone => unreachable!("the mapping has ended"),
        }
    }
}
