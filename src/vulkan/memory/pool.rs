//! A pool: a few regions with a `VkBuffer` each, called its *blocks*, which are cut up again for buffers.
//!
//! Its cutter has addresses of its own, made of a block's number and an offset in that `VkBuffer`.

use slab::Slab;

use super::region::{Holding, Origin};
use super::store::State;
use super::{Region, Store, Wish};
use crate::plan::{Cutter, EmptySpan, Extent, Place, Serial, block_of, offset_of};
use crate::vulkan::LastUse;

#[derive(Default)]
pub(super) struct Pool {
    pub(super) cutter: Cutter<Holding>,
    /// Block 0 stays for as long as the pool is open.
    blocks: Slab<Block>,
    /// When all the buffers that have been dropped so far are free.
    last_free: LastUse,
    /// Once it is closed, the submit that follows the engine's last use of its `VkBuffer`s.
    closed_at: Option<Serial>,
}

struct Block {
    region: Region,
    size: u64,
    empty: Option<EmptySpan>,
    /// Whether it has had a buffer since the last [`Store::shed_pools`].
    is_used: bool,
}

impl Pool {
    /// The region of the cut `origin`, which lies at `bytes` of the pool's own addresses.
    pub(super) fn region(&self, origin: Origin, bytes: Extent) -> Region {
        let block = &self.blocks[block_of(bytes.start)].region;
        Region {
            origin,
            ..block.at(Extent::new(block.extent.start + offset_of(bytes.start), bytes.len()))
        }
    }

    /// The region of the new cut `origin`.
    #[inline]
    pub(super) fn note_cut(&mut self, origin: Origin, bytes: Extent) -> Region {
        let block = &mut self.blocks[block_of(bytes.start)];
        (block.empty, block.is_used) = (None, true);
        self.region(origin, bytes)
    }

    /// All of block 0, if that is empty.
    pub(super) fn spare(&self) -> Option<Place> {
        self.blocks.get(0)?.empty.as_ref().map(|span| span.front(span.extent.len()))
    }

    pub(super) fn note_leaving(&mut self, last_use: &LastUse) {
        self.last_free.extend(last_use);
    }
}

impl Store {
    /// A pool with no block. The caller must [`close_pool`](Self::close_pool) it.
    pub(crate) fn open_pool(&self) -> usize {
        let mut pool = Pool::default();
        pool.cutter.lasting = Some(0);
        self.state.lock().pools.insert(pool)
    }

    /// The size of the pool's blocks, and when the buffers that have been dropped from it are free.
    pub(crate) fn pool_use(&self, pool: usize) -> (u64, LastUse) {
        self.state
            .lock()
            .pools
            .get(pool)
            .map(|it| (it.blocks.iter().map(|(_, block)| block.size).sum(), it.last_free.clone()))
            .unwrap_or_default()
    }

    /// Gives the pool a new region with a `VkBuffer` of its own, of which it may use `size` bytes.
    pub(crate) fn add_to_pool(&self, pool: usize, region: Region, size: u64) {
        if let Some(pool) = self.state.lock().pools.get_mut(pool) {
            let empty = Some(pool.cutter.add(Extent::of_block(pool.blocks.vacant_key(), size)));
            pool.blocks.insert(Block { region, size, empty, is_used: true });
        }
    }

    /// A region of whole words, whose offset is a multiple of `alignment`. The caller must
    /// [`retire`](Self::retire) it once.
    #[inline]
    pub(crate) fn take_from_pool(
        &self,
        number: usize,
        wish: &Wish<'_>,
        alignment: u64,
    ) -> Option<Region> {
        let mut state = self.state.lock();
        let pool = state.pools.get_mut(number)?;
        let found @ (_, bytes) =
            pool.cutter.find(wish.size.max(1).next_multiple_of(4), alignment)?;
        let cut = pool.cutter.cut(found, Holding::of(wish, alignment));
        Some(pool.note_cut(Origin::Pool(number as u32, cut), bytes))
    }

    /// Each block goes back once it is empty, and `serial` has finished.
    pub(crate) fn close_pool(&self, number: usize, serial: Serial) {
        let mut state = self.state.lock();
        if let Some(pool) = state.pools.get_mut(number) {
            (pool.closed_at, pool.cutter.lasting) = (Some(serial), None);
            state.shed_pool(number, true);
        }
    }

    /// Gives back the empty blocks of one pool or of every one: those unused since the last call, or `all`.
    pub(crate) fn shed_pools(&self, only: Option<usize>, all: bool) {
        let mut state = self.state.lock();
        let numbers = state.pools.iter().map(|(number, _)| number);
        for number in Vec::from_iter(numbers.filter(|&it| only.is_none_or(|only| it == only))) {
            state.shed_pool(number, all);
        }
    }
}

impl State {
    pub(super) fn free_in_pool(&mut self, number: usize, cut: u32) {
        let pool = &mut self.pools[number];
        if let Some(span) = pool.cutter.give(cut) {
            let block = &mut pool.blocks[block_of(span.extent.start)];
            (block.empty, block.is_used) = (Some(span), true);
            if pool.closed_at.is_some() {
                self.shed_pool(number, true);
            }
        }
    }

    fn shed_pool(&mut self, number: usize, all: bool) {
        let (Pool { cutter, blocks, closed_at, .. }, mut gone) =
            (&mut self.pools[number], Vec::new());
        blocks.retain(|index, block| {
            let is_idle = !std::mem::take(&mut block.is_used) || all;
            let Some(span) = block.empty.take_if(|_| is_idle && (index > 0 || closed_at.is_some()))
            else {
                return true;
            };
            cutter.remove(span);
            gone.push(block.region);
            false
        });
        let until = LastUse::at(closed_at.unwrap_or_default());
        if closed_at.is_some() && blocks.is_empty() {
            self.pools.remove(number);
        }
        gone.iter().for_each(|region| self.retire(region, &until));
    }
}
