//! Steps that map, view and unmap. Whether a requested map is still pending depends on timing, so
//! until it has been seen complete the model accepts either.

use std::ops::Range;

use vkbuf::{
    BufferUsages as Usages, BufferView, BufferViewMut, ErrorKind, MapMode, MapState, Pending,
};

use super::{Handle, Model, Shadow, require, valid};
use crate::support::{assert_bytes, sample};

const UNITS: (u64, u64) = (8, 4);

pub(super) struct Mapping {
    range: Range<u64>,
    mode: MapMode,
    /// The request, until it has been seen complete.
    pending: Option<Pending<()>>,
}

impl Mapping {
    pub(super) fn new(range: Range<u64>, mode: MapMode, pending: Option<Pending<()>>) -> Self {
        Self { range, mode, pending }
    }
}

pub(super) struct View {
    id: usize,
    range: Range<u64>,
    bytes: Bytes,
}

enum Bytes {
    Shared(BufferView),
    Mutable(BufferViewMut),
}

fn mapped(shadow: &Shadow) -> bool {
    shadow.mapping.is_some()
}

fn requested(shadow: &Shadow) -> bool {
    shadow.mapping.as_ref().is_some_and(|mapping| mapping.pending.is_some())
}

impl Model<'_> {
    pub(super) fn is_viewed(&self, id: usize) -> bool {
        self.views.iter().any(|view| view.id == id)
    }

    pub(super) fn map(&mut self) {
        let either = Usages::MAP_READ | Usages::MAP_WRITE;
        let Some(Handle { id, buffer }) = self.own(|s| s.available() && s.usage.intersects(either))
        else {
            return;
        };
        let (mode, usage) = match buffer.usage().contains(Usages::MAP_READ) != self.rarely(30) {
            true => (MapMode::Read, Usages::MAP_READ),
            false => (MapMode::Write, Usages::MAP_WRITE),
        };
        let request = self.request(0..buffer.size(), u64::MAX, UNITS);
        let range = request.check(0..buffer.size(), UNITS);
        let was_pending = buffer.map_state() == MapState::Pending;
        let result = buffer.map_async(mode, request.bounds());

        let shadow = &self.shadows[id];
        let says_pending = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Operation);
        let still_pending =
            was_pending && (says_pending || buffer.map_state() == MapState::Pending);
        let verdict = require(!(requested(shadow) && still_pending), ErrorKind::Operation)
            .and(valid(range.is_some() && shadow.available() && shadow.allows(usage)));
        if let Some(pending) =
            self.judge(format_args!("map(#{id}, {mode:?}, {request:?})"), result, verdict)
        {
            self.shadows[id].mapping = Some(Mapping::new(range.unwrap(), mode, Some(pending)));
        }
    }

    pub(super) fn await_map(&mut self) {
        if let Some(handle) = self.suitable(requested) {
            self.finish_map(&handle);
        }
    }

    fn finish_map(&mut self, Handle { id, buffer }: &Handle) {
        let pending = self.shadows[*id].mapping.as_mut().and_then(|mapping| mapping.pending.take());
        if let Some(mut pending) = pending {
            let result = self.complete(&mut pending);
            self.judge(format_args!("wait(map of #{id})"), result, Ok(()));
            assert_eq!(buffer.map_state(), MapState::Mapped);
        }
    }

    pub(super) fn view(&mut self) {
        let Some(handle) = self.own(mapped) else { return };
        if !self.rarely(4) {
            self.finish_map(&handle);
        }
        let Handle { id, buffer } = handle;
        let mapping = self.shadows[id].mapping.as_ref().map(|m| (m.range.clone(), m.mode));
        let (within, mode) = mapping.unwrap_or((0..buffer.size(), MapMode::Read));
        let mutable = if mode == MapMode::Write { !self.rarely(4) } else { self.rarely(30) };
        let request = self.request(within.clone(), u64::MAX, UNITS);
        let range = request.check(within, UNITS);
        let was_pending = buffer.map_state() == MapState::Pending;
        let result = match mutable {
            true => buffer.get_mapped_range_mut(request.bounds()).map(Bytes::Mutable),
            false => buffer.get_mapped_range(request.bounds()).map(Bytes::Shared),
        };

        let free = |range: &Range<u64>| {
            self.views.iter().all(|view| {
                let overlaps =
                    view.id == id && view.range.start < range.end && range.start < view.range.end;
                !overlaps || !mutable && matches!(view.bytes, Bytes::Shared(_))
            })
        };
        let shadow = &self.shadows[id];
        let still_pending =
            was_pending && (result.is_err() || buffer.map_state() == MapState::Pending);
        let allowed = mapped(shadow)
            && !(requested(shadow) && still_pending)
            && (mode == MapMode::Write || !mutable);
        let verdict = require(allowed && range.as_ref().is_some_and(free), ErrorKind::Operation);
        let call = format_args!("view(#{id}, {request:?}, mutable: {mutable})");
        let Some(bytes) = self.judge(call, result, verdict) else { return };

        let mut view = View { id, range: range.unwrap(), bytes };
        self.check_view(&view);
        if let Bytes::Mutable(bytes) = &mut view.bytes {
            let Range { start, end } = self.fitting(0..bytes.len() as u64, u64::MAX, (1, 1));
            let data = sample(self.rng.u64(..), end - start);
            bytes[start as usize..end as usize].copy_from_slice(data);
            self.shadows[id].at(view.range.start + start, end - start).copy_from_slice(data);
        }
        if self.rarely(3) {
            self.note(format_args!("the view is kept"));
            self.views.push(view);
        }
    }

    fn check_view(&mut self, View { id, range, bytes }: &View) {
        let bytes: &[u8] = match bytes {
            Bytes::Shared(bytes) => bytes,
            Bytes::Mutable(bytes) => bytes,
        };
        assert_bytes(bytes, self.shadows[*id].at(range.start, range.end - range.start));
    }

    /// A view still shows its bytes, whatever has happened to its buffer.
    pub(super) fn drop_view(&mut self) {
        if let Some(index) = self.index(self.views.len()) {
            let view = self.views.remove(index);
            self.note(format_args!("drop(view of #{} at {:?})", view.id, view.range));
            self.check_view(&view);
        }
    }

    pub(super) fn unmap(&mut self) {
        let impatient = self.rarely(4);
        if let Some(handle) = self.own(|shadow| mapped(shadow) && (impatient || !requested(shadow)))
        {
            self.unmap_buffer(&handle);
        }
    }

    pub(super) fn unmap_buffer(&mut self, Handle { id, buffer }: &Handle) {
        let verdict =
            require(!(mapped(&self.shadows[*id]) && self.is_viewed(*id)), ErrorKind::Operation);
        if self.judge(format_args!("unmap(#{id})"), buffer.unmap(), verdict).is_some() {
            self.end_mapping(*id);
        }
    }

    /// After an unmap or a destroy, a request has either completed or been aborted.
    pub(super) fn end_mapping(&mut self, id: usize) {
        if let Some(pending) = self.shadows[id].mapping.take().and_then(|mapping| mapping.pending) {
            assert!(pending.is_ready());
            let outcome = pending.wait().map_err(|error| error.kind());
            assert!(matches!(outcome, Ok(()) | Err(ErrorKind::Abort)), "{outcome:?}");
        }
    }
}
