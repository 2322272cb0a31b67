//! What an encoder or a read has recorded, from the first command until the submit.

use std::collections::HashMap;
use std::sync::Arc;

use super::Buffer;
use super::core::Core;
use super::heap::Held;
use crate::error::{Outcome, Reason};
use crate::plan::{Command, Extent, Marker, Transfer};
use crate::stats::Stats;
use crate::validate;
use crate::vulkan::{Garbage, HostRange};

/// This many buffers are found by a scan, which is faster than hashing.
const SCANNED: usize = 8;

/// Each command buffer repeats the debug groups that it lies in, so deeper ones are not shown.
const SHOWN_GROUPS: usize = 32;

/// The longest lists that are kept for the next recording: 2 MiB in all.
const KEPT: usize = 1 << 15;

pub(super) struct Recording {
    pub(super) commands: Vec<Command>,
    /// The debug groups that are open, on a device that shows labels.
    groups: Vec<Arc<str>>,
    /// Each buffer that it names, once.
    pub(super) buffers: Vec<Buffer>,
    /// Where the buffers past the first few are in `buffers`, by address.
    indices: HashMap<usize, usize>,
    /// In order. A submit decides zeroing from these.
    pub(super) touches: Vec<Touch>,
    /// It writes memory that the host can read.
    pub(super) meets_host: bool,
    /// The bytes of its writes, and where the submit has put them.
    pub(super) data: Vec<u8>,
    pub(super) uploaded: Option<HostRange>,
    held: Option<Held>,
    /// What it must hand back, after `serial`. That is 0 until it is submitted.
    pub(super) garbage: Vec<Garbage>,
    pub(super) serial: u64,
    pub(super) stats: Stats,
    pub(super) core: Arc<Core>,
}

/// A finished recording's lists, emptied, for the next. Growing them afresh costs page faults.
#[derive(Default)]
pub(super) struct Lists(Vec<Command>, Vec<Touch>);

pub(super) struct Touch {
    /// An index into `Recording::buffers`.
    pub(super) buffer: usize,
    pub(super) extent: Extent,
    /// Every byte is written before any is read.
    pub(super) overwrites: bool,
}

impl Recording {
    pub(super) fn new(core: &Arc<Core>) -> Self {
        let Lists(commands, touches) = std::mem::take(&mut *core.spare_lists.lock());
        Self {
            commands,
            groups: Vec::new(),
            buffers: Vec::new(),
            indices: HashMap::new(),
            touches,
            meets_host: false,
            data: Vec::new(),
            uploaded: None,
            held: None,
            garbage: Vec::new(),
            serial: 0,
            stats: Stats::default(),
            core: Arc::clone(core),
        }
    }

    /// Notes a use of `buffer`. Even an empty one is checked at submit.
    #[inline(always)]
    pub(super) fn touch(&mut self, buffer: &Buffer, extent: Extent, overwrites: bool) {
        let count = self.buffers.len();
        let index = match self.buffers.iter().take(SCANNED).position(|known| known == buffer) {
            Some(index) => index,
            None if count < SCANNED => count,
            None => *self.indices.entry(std::ptr::from_ref(&*buffer.0).addr()).or_insert(count),
        };
        if index == count {
            self.buffers.push(buffer.clone());
        }
        self.touches.push(Touch { buffer: index, extent, overwrites });
    }

    /// Adds a command that writes all of `extent` of `buffer`, unless that is empty.
    #[inline(always)]
    pub(super) fn overwrite(&mut self, buffer: &Buffer, extent: Extent, command: Command) {
        self.touch(buffer, extent, true);
        if !extent.is_empty() {
            self.meets_host |= buffer.usage().is_mappable();
            self.commands.push(command);
        }
    }

    pub(super) fn mark(&mut self, marker: Marker) {
        let depth = self.shown_groups().len();
        match &marker {
            Marker::Push(name) => self.groups.push(Arc::clone(name)),
            Marker::Pop => drop(self.groups.pop()),
            Marker::Insert(_) => {}
        }
        if matches!(marker, Marker::Insert(_)) || self.shown_groups().len() != depth {
            self.commands.push(Command::Marker(marker));
        }
    }

    pub(super) fn shown_groups(&self) -> &[Arc<str>] {
        &self.groups[..self.groups.len().min(SHOWN_GROUPS)]
    }

    /// Keeps a copy of `data`, and adds a command that writes it to `destination`.
    pub(super) fn write(&mut self, buffer: &Buffer, destination: Extent, data: &[u8]) -> Outcome {
        validate::encoder_data(
            self.data.len() as u64 + destination.len(),
            self.core.gpu.info.max_buffer_size,
        )?;
        self.data
            .try_reserve(data.len())
            .map_err(|_| Reason::HostExhausted { what: "a copy of the data" })?;
        let source = self.data.len() as u64;
        self.data.extend_from_slice(data);
        self.held.get_or_insert_with(|| Held::new(&self.core.held, 0)).add(destination.len());
        self.overwrite(buffer, destination, Command::Write(Transfer { source, destination }));
        Ok(())
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if self.commands.capacity().max(self.touches.capacity()) <= KEPT {
            self.commands.clear();
            self.touches.clear();
            let lists =
                Lists(std::mem::take(&mut self.commands), std::mem::take(&mut self.touches));
            let mut spare = self.core.spare_lists.lock();
            if lists.0.capacity() > spare.0.capacity() {
                *spare = lists;
            }
        }
        for &garbage in &self.garbage {
            self.core.store.lock().retire(garbage, self.serial);
        }
    }
}
