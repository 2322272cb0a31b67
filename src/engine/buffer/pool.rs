//! A pool's handle: it takes regions from the store's pool of that number, and adds blocks within a budget.

use std::fmt;
use std::sync::Arc;

use ash::vk;

use super::{Buffer, BufferSettings, Description};
use crate::engine::backlog::Need;
use crate::engine::{Core, May};
use crate::error::{Outcome, Reason};
use crate::plan::Home;
use crate::util::Mutex;
use crate::validate::{self, BufferUsages};
use crate::vulkan::{LastUse, Purpose, Region, Wish};

/// The size of a block, unless the options or an eighth of the memory budget say less.
const BLOCK_SIZE: u64 = 64 << 20;

/// [`PoolOptions`](crate::PoolOptions) describes each field.
#[derive(Clone, Debug)]
pub(crate) struct PoolSettings {
    pub(crate) label: Option<Arc<str>>,
    pub(crate) usage: BufferUsages,
    pub(crate) buffers: BufferSettings,
    pub(crate) block_size: Option<u64>,
    pub(crate) budget: u64,
}

pub(crate) struct Pool {
    core: Arc<Core>,
    number: usize,
    settings: PoolSettings,
    /// The usual size of a block and the greatest, in whole words.
    block_size: u64,
    largest: u64,
    first_handle: vk::Buffer,
    /// Whoever adds a block holds this, so that threads which run out of room together add one.
    growing: Mutex<()>,
}

impl Pool {
    pub(crate) fn new(core: &Arc<Core>, settings: PoolSettings) -> Outcome<Self> {
        core.gpu.check()?;
        let usual = BLOCK_SIZE.min(core.settings.memory_budget / 8).max(4);
        let block_size = settings.block_size.unwrap_or(usual);
        validate::pool(settings.usage, block_size, settings.budget)?;
        settings.buffers.check(core)?;
        let largest = settings.budget.min(core.gpu.info.max_buffer_size) & !3;
        let block_size = block_size.min(largest).next_multiple_of(4);
        let (core, number, (first_handle, growing)) =
            (Arc::clone(core), core.store.open_pool(), Default::default());
        let mut pool = Self { core, number, settings, block_size, largest, first_handle, growing };
        let first = pool.core.backlog(May::Submit).admit(block_size).and_then(|()| {
            pool.core.backlog(May::Submit).allocate(block_size, || pool.add_block(block_size))
        });
        pool.first_handle = first?.handle;
        Ok(pool)
    }

    pub(crate) fn core(&self) -> &Core {
        &self.core
    }

    pub(crate) fn label(&self) -> Option<&Arc<str>> {
        self.settings.label.as_ref()
    }

    pub(crate) fn first_handle(&self) -> vk::Buffer {
        self.first_handle
    }

    pub(crate) fn create(
        &self,
        label: Option<Arc<str>>,
        size: u64,
        alignment: u64,
    ) -> Outcome<Buffer> {
        let (core, PoolSettings { usage, buffers, .. }) = (&self.core, &self.settings);
        core.gpu.check()?;
        let shape =
            validate::create_buffer(size, *usage, false, self.largest.min(core.max_buffer_size()))?;
        let alignment = validate::word_alignment(alignment, core.gpu.info.max_buffer_size)?;
        let wish = Wish { label: label.as_ref(), ..Wish::new(Purpose::Buffer, size) };
        let take = || core.store.take_from_pool(self.number, &wish, alignment);
        let region = take().map_or_else(|| self.make_room(size, take), Ok)?;
        let (has_extra_usage, home) = (!buffers.extra_usage.is_empty(), Home::At(buffers.location));
        let description = Description { label, size, usage: *usage, mapped: false };
        description.add(core, (shape, region), has_extra_usage, home.is_coherent())
    }

    /// Has `take` succeed: with what the GPU has finished with, or in a new block, or else after a wait for the
    /// buffers that have been dropped.
    fn make_room(&self, size: u64, take: impl Fn() -> Option<Region>) -> Outcome<Region> {
        let (core, backlog, budget) =
            (&self.core, self.core.backlog(May::Submit), self.settings.budget);
        let (store, least) = (&core.store, size.max(1).next_multiple_of(4));
        let take_or_grow = || {
            let _alone = self.growing.lock();
            loop {
                if let Some(region) = take() {
                    return Ok(Some(region));
                }
                if budget - store.pool_use(self.number).0 < least {
                    store.shed_pools(Some(self.number), true);
                }
                let room = (budget - store.pool_use(self.number).0) & !3;
                if room < least {
                    return Ok(None);
                }
                self.add_block(self.block_size.max(least).min(room))?;
            }
        };
        backlog.admit(self.block_size)?;
        loop {
            let (_, last_free) = store.pool_use(self.number);
            let is_settled = last_free.has_passed(core.queue.progress().reusable());
            if let Some(region) = backlog.allocate(self.block_size.max(least), take_or_grow)? {
                return Ok(region);
            }
            // The oldest frees come first, so that a pool which is always full does not drain the queue.
            let oldest = store
                .first_serial_to_free()
                .filter(|&first| first < last_free.serial)
                .map(LastUse::at);
            if is_settled || !backlog.make_way(Need::Until(&oldest.unwrap_or(last_free)))? {
                return Err(Reason::PoolFull { size, budget });
            }
        }
    }

    fn add_block(&self, size: u64) -> Outcome<Region> {
        let BufferSettings { location, extra_usage, other_families: families, .. } =
            self.settings.buffers;
        let (home, label, own_buffer) = (Home::At(location), self.label(), Some(extra_usage));
        let wish = Wish { size, home, purpose: Purpose::Pool, label, own_buffer, families };
        self.core
            .store
            .allocate(&wish)
            .inspect(|&block| self.core.store.add_to_pool(self.number, block, size))
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.core.store.close_pool(self.number, self.core.after_the_engines_work());
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bytes, _) = self.core.store.pool_use(self.number);
        f.debug_struct("Pool").field("label", &self.settings.label).field("bytes", &bytes).finish()
    }
}
