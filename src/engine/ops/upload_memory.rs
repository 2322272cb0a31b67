//! The host memory that one uploader's writes come from: blocks that it fills from the front and reuses
//! in turn, and the memory of its finished views.
//!
//! The uploader numbers its pieces. Each source remembers the last piece that reads it, and learns its last
//! use when that piece is sent. A view's memory then goes back to the store, which frees it after that use.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::engine::Engine;
use crate::error::Outcome;
use crate::flags::Location;
use crate::plan::{ALIGNMENT, Extent, Home};
use crate::util::Held;
use crate::vulkan::{LastUse, Lease, Placement, Region};

struct Source {
    lease: Lease,
    last_piece: u64,
    /// `None` until that piece has been sent.
    last_use: Option<LastUse>,
    _held: Held,
}

/// Sources in the order of their last pieces, and their total size.
#[derive(Default)]
struct Sources {
    list: VecDeque<Source>,
    bytes: u64,
}

impl Sources {
    fn push(&mut self, source: Source) {
        self.bytes += source.lease.extent().len();
        self.list.push_back(source);
    }

    /// The oldest, if it is `due`.
    fn pop_if(&mut self, due: impl FnOnce(&Source) -> bool) -> Option<Source> {
        let source = due(self.list.front()?).then(|| self.list.pop_front())??;
        self.bytes -= source.lease.extent().len();
        Some(source)
    }

    /// The oldest, if the GPU has finished with it.
    fn pop_idle(&mut self, engine: &Engine) -> Option<Source> {
        let reached = engine.queue.progress().reusable();
        self.pop_if(|source| source.last_use.as_ref().is_some_and(|it| it.has_passed(reached)))
    }
}

/// Why there is no room: the budget is taken, first by something with this last use. That is `None` if it
/// has not been sent.
pub(super) struct Full(pub(super) Option<LastUse>);

pub(super) struct UploadMemory {
    blocks: Sources,
    /// The unused end of the last block.
    room: Extent,
    unsent_views: Sources,
    /// The size and the last use of each view that has been sent, and their total size.
    sent_views: VecDeque<(u64, LastUse)>,
    sent_view_bytes: u64,
    budget: u64,
    block_size: u64,
    label: Option<Arc<str>>,
    engine: Arc<Engine>,
}

impl UploadMemory {
    /// `budget` and `block_size` are multiples of [`ALIGNMENT`].
    pub(super) fn new(
        engine: &Arc<Engine>,
        budget: u64,
        block_size: u64,
        label: Option<Arc<str>>,
    ) -> Self {
        let (blocks, room, unsent_views, sent_views, sent_view_bytes) = Default::default();
        let engine = Arc::clone(engine);
        Self {
            blocks,
            room,
            unsent_views,
            sent_views,
            sent_view_bytes,
            budget,
            block_size,
            label,
            engine,
        }
    }

    pub(super) fn budget(&self) -> u64 {
        self.budget
    }

    pub(super) fn block_size(&self) -> u64 {
        self.block_size
    }

    /// How many bytes at a multiple of `alignment` are left in the last block.
    pub(super) fn room(&self, alignment: u64) -> u64 {
        self.room.fit(0, alignment).map_or(0, |first| self.room.end - first.start)
    }

    /// Copies `data`, which fits the budget, to an offset that is a multiple of `alignment`.
    pub(super) fn stage(&mut self, data: &[u8], alignment: u64) -> Outcome<Result<Region, Full>> {
        let size = data.len() as u64;
        loop {
            let fit = self.room.fit(size, alignment).filter(|_| !self.room.is_empty());
            if let Some((extent, block)) = fit.zip(self.blocks.list.back_mut()) {
                let pin = self.engine.gpu.pin()?;
                block.lease.bytes(extent, pin.live()).write(data, &self.engine.copier);
                self.room.start = extent.end;
                return Ok(Ok(block.lease.region().at(extent)));
            }
            if let Err(full) = self.open_block(size.next_multiple_of(ALIGNMENT))? {
                return Ok(Err(full));
            }
        }
    }

    fn open_block(&mut self, size: u64) -> Outcome<Result<(), Full>> {
        let (engine, size) = (&self.engine, size.max(self.block_size));
        self.room = Extent::default();
        engine.catch_up();
        let suits = |block: &Source| (size..=2 * size).contains(&block.lease.extent().len());
        let idle = std::iter::from_fn(|| self.blocks.pop_idle(engine)).find(suits);
        let (lease, _held) = match (idle, self.blocks.list.front()) {
            (Some(Source { lease, _held, .. }), _) => (lease, _held),
            (None, Some(oldest)) if self.blocks.bytes + size > self.budget => {
                return Ok(Err(Full(oldest.last_use.clone())));
            }
            (None, oldest) => {
                let label = Some(self.label.as_deref().unwrap_or("vkbuf uploader"));
                let placement =
                    Placement::OwnBuffer { label, extra_usage: Default::default(), families: 0 };
                let lease = || engine.store.lease(size, Home::At(Location::Host), placement);
                match (engine.allocate(lease), oldest) {
                    (Err(reason), Some(oldest)) if reason.is_out_of_memory() => {
                        return Ok(Err(Full(oldest.last_use.clone())));
                    }
                    (lease, _) => (lease?, Held::new(&engine.held, size)),
                }
            }
        };
        self.room = lease.extent();
        let last_piece = self.blocks.list.back().map_or(0, |last| last.last_piece);
        self.blocks.push(Source { lease, last_piece, last_use: Some(LastUse::default()), _held });
        Ok(Ok(()))
    }

    /// `piece` reads what was staged last.
    pub(super) fn use_in(&mut self, piece: u64) {
        if let Some(block) = self.blocks.list.back_mut() {
            (block.last_piece, block.last_use) = (piece, None);
        }
    }

    pub(super) fn add_view(&mut self, lease: Lease, _held: Held, last_piece: u64) {
        self.unsent_views.push(Source { lease, last_piece, last_use: None, _held });
    }

    /// Forgets the views that have arrived. Those that remain must leave `size` bytes of the budget.
    pub(super) fn fit_view(&mut self, size: u64) -> Result<(), Full> {
        let reached = self.engine.queue.progress().reusable();
        while let Some((bytes, _)) = self.sent_views.front().filter(|it| it.1.has_passed(reached)) {
            self.sent_view_bytes -= bytes;
            self.sent_views.pop_front();
        }
        let taken = self.sent_view_bytes + self.unsent_views.bytes;
        if taken == 0 || taken.saturating_add(size) <= self.budget {
            return Ok(());
        }
        Err(Full(self.sent_views.front().map(|(_, last_use)| last_use.clone())))
    }

    /// `piece` has been sent, and it and all earlier pieces are over at `last_use`.
    pub(super) fn sent(&mut self, piece: u64, last_use: &LastUse) {
        let first = self.blocks.list.partition_point(|block| block.last_piece < piece);
        let blocks = self.blocks.list.range_mut(first..);
        for block in blocks.take_while(|block| block.last_piece == piece) {
            block.last_use = Some(last_use.clone());
        }
        while let Some(mut view) = self.unsent_views.pop_if(|view| view.last_piece == piece) {
            view.lease.keep_until(last_use);
            self.sent_view_bytes += view.lease.extent().len();
            self.sent_views.push_back((view.lease.extent().len(), last_use.clone()));
        }
    }
}

impl Drop for UploadMemory {
    /// A source whose last piece is unsent may be read by earlier pieces that were sent.
    fn drop(&mut self) {
        let last_use = self.engine.all_submitted();
        for source in self.blocks.list.iter_mut().chain(&mut self.unsent_views.list) {
            source.lease.keep_until(source.last_use.as_ref().unwrap_or(&last_use));
        }
    }
}

impl Engine {
    /// The end of all that the queues have accepted.
    pub(super) fn all_submitted(&self) -> LastUse {
        let uploads = self.transfer.as_ref().and_then(|it| it.milestone(it.progress().submitted()));
        LastUse { serial: self.queue.progress().submitted(), ..LastUse::after(uploads) }
    }
}
