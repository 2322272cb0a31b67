//! Cuts the driver's allocations, called chunks, into the memory of blocks, and decides how large the
//! next chunk is and which empty ones to keep.
//!
//! A cut takes constant time within a chunk, and the chunk is found in a tree. Small and large cuts
//! go to different chunks, so that a slab which lives long does not pin a scene's large buffers'.
//! A chunk that becomes empty is *kept*, up to a limit and for a while, for whatever is needed next.

use std::collections::{BTreeMap, BTreeSet};

use offset_allocator::{Allocation, Allocator, ext::min_allocator_size};
use slab::Slab;

use super::{ALIGNMENT, Serial};

/// The largest small cut, which is also the largest slab.
const SMALL: u64 = 2 << 20;

/// The usual sizes of a chunk. They start small, so that a program with three buffers stays small, and
/// double. On random traces of sizes up to 64 MiB, larger limits wasted more.
const MIN_CHUNK: u64 = 8 << 20;
const MAX_SMALL_CHUNK: u64 = 32 << 20;
const MAX_CHUNK: u64 = 128 << 20;

/// Bounds the bookkeeping of one chunk, which takes 32 bytes for each cut and each hole.
const MAX_NODES: u64 = 1 << 15;

/// Kept memory goes back after this many submits: several seconds of frames.
pub(crate) const KEPT_SUBMITS: u64 = 1000;

/// Chunks that can stand in for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Kind {
    pub(crate) memory_type: u32,
    /// The host may touch the memory, so the GPU's writes to it end in a barrier to the host.
    pub(crate) for_host: bool,
}

/// Memory for one block. Its holder gives it back once.
pub(crate) struct Cut {
    pub(crate) chunk: usize,
    pub(crate) offset: u64,
    /// `None` if it is the whole chunk.
    allocation: Option<Allocation>,
}

pub(crate) struct Chunks {
    chunks: Slab<Chunk>,
    pools: BTreeMap<Kind, Pool>,
    /// The most that may be kept, and what is.
    kept_limit: u64,
    kept_bytes: u64,
    born: u64,
    /// The last finished submit, which is the clock that kept chunks age by.
    now: Serial,
}

#[derive(Default)]
struct Pool {
    /// For small and for large cuts: the chunks in use, by their longest free range.
    in_use: [BTreeSet<(u64, usize)>; 2],
    /// Likewise, the bytes added since a kept chunk last had to go. New chunks grow with this.
    grown: [u64; 2],
    /// The empty chunks, oldest first. Taking them in that order makes a repeated pattern of cuts
    /// land as it did the first time, and so fit.
    kept: BTreeMap<u64, usize>,
    /// They serve cuts of any size, and stay when they are empty.
    reserved: Vec<usize>,
}

struct Chunk {
    kind: Kind,
    size: u64,
    born: u64,
    /// Whether it serves small cuts, and large ones. It is made for one kind, and also serves the other
    /// if that takes it from among the kept.
    serves: [bool; 2],
    made_for: usize,
    reserved: bool,
    cutter: Option<Cutter>,
    cuts: usize,
    /// The longest cut that it is sure to serve.
    room: u64,
    emptied: Serial,
}

struct Cutter {
    allocator: Allocator,
    nodes: u64,
}

fn class_of(size: u64) -> usize {
    usize::from(size > SMALL)
}

/// The allocator files free ranges under sizes with four significant bits. Rounding each cut to one
/// costs at most an eighth, and lets a hole serve the next cut of the same size.
fn rounded(size: u64) -> u64 {
    u64::from(min_allocator_size(size.div_ceil(ALIGNMENT) as u32)) * ALIGNMENT
}

impl Chunk {
    /// `size` is at most the chunk's if that is empty, and otherwise at most its room once rounded.
    fn cut(&mut self, id: usize, size: u64) -> Option<Cut> {
        if self.cuts == 0 && rounded(size) >= self.size {
            (self.cuts, self.room) = (1, 0);
            return Some(Cut { chunk: id, offset: 0, allocation: None });
        }
        let least = if self.reserved {
            ALIGNMENT
        } else if size > SMALL {
            SMALL
        } else {
            size.min(16 << 10)
        };
        let nodes = (2 * self.size / least).min(MAX_NODES) + 4;
        if self.cuts == 0 && self.cutter.as_ref().is_none_or(|cutter| cutter.nodes < nodes) {
            let allocator =
                Allocator::with_max_allocs((self.size / ALIGNMENT) as u32, nodes as u32);
            self.cutter = Some(Cutter { allocator, nodes });
        }
        let allocation =
            self.cutter.as_mut()?.allocator.allocate((rounded(size) / ALIGNMENT) as u32)?;
        self.cuts += 1;
        self.measure();
        let offset = u64::from(allocation.offset) * ALIGNMENT;
        Some(Cut { chunk: id, offset, allocation: Some(allocation) })
    }

    fn measure(&mut self) {
        let longest =
            self.cutter.as_ref().map(|it| it.allocator.storage_report().largest_free_region);
        self.room = u64::from(longest.unwrap_or(0)) * ALIGNMENT;
    }

    fn fits(&self, size: u64) -> bool {
        if self.cuts == 0 { size <= self.size } else { rounded(size) <= self.room }
    }

    fn free_bytes(&self) -> u64 {
        match &self.cutter {
            _ if self.cuts == 0 => self.size,
            Some(cutter) if self.room > 0 => {
                u64::from(cutter.allocator.storage_report().total_free_space) * ALIGNMENT
            }
            _ => 0,
        }
    }
}

impl Chunks {
    pub(crate) fn new(kept_limit: u64) -> Self {
        let (chunks, pools, now) = Default::default();
        Self { chunks, pools, kept_limit, kept_bytes: 0, born: 0, now }
    }

    /// The bytes of the empty chunks, and the free bytes of the reserved ones.
    pub(crate) fn kept_bytes(&self) -> u64 {
        self.kept_bytes + self.pools.keys().map(|&kind| self.reserved_bytes(kind)).sum::<u64>()
    }

    /// The free bytes of the reserved chunks.
    pub(crate) fn reserved_bytes(&self, kind: Kind) -> u64 {
        let reserved = self.pools.get(&kind).into_iter().flat_map(|pool| &pool.reserved);
        reserved.map(|&id| self.chunks[id].free_bytes()).sum()
    }

    /// `size` bytes, a multiple of [`ALIGNMENT`], from a chunk that exists.
    pub(crate) fn cut(&mut self, kind: Kind, size: u64) -> Option<Cut> {
        let (pool, class) = (self.pools.get_mut(&kind)?, class_of(size));
        let fits = |id: &&usize| self.chunks[**id].fits(size);
        let in_use = pool.in_use[class].range((rounded(size), 0)..).next().map(|(_, id)| id);
        let id = *(in_use.or_else(|| pool.reserved.iter().find(fits)))
            .or_else(|| pool.kept.values().find(fits))?;
        self.cut_from(id, size)
    }

    fn cut_from(&mut self, id: usize, size: u64) -> Option<Cut> {
        self.unfile(id);
        let chunk = &mut self.chunks[id];
        chunk.serves[class_of(size)] = true;
        let cut = chunk.cut(id, size);
        self.file(id);
        cut
    }

    /// Takes a cut back. It returns the chunks that must now go back to the driver.
    pub(crate) fn give(&mut self, cut: Cut) -> Vec<usize> {
        self.unfile(cut.chunk);
        let chunk = &mut self.chunks[cut.chunk];
        if let Some((cutter, allocation)) = chunk.cutter.as_mut().zip(cut.allocation) {
            cutter.allocator.free(allocation);
        }
        chunk.cuts -= 1;
        chunk.measure();
        self.file(cut.chunk);
        self.surplus()
    }

    /// How large a new chunk for `size` bytes should be, if there is no shortage. With `few`, the
    /// driver allows few more allocations.
    pub(crate) fn next_size(&self, kind: Kind, size: u64, few: bool) -> u64 {
        let class = class_of(size);
        let grown = self.pools.get(&kind).map_or(0, |pool| pool.grown[class]);
        let usual = grown.clamp(MIN_CHUNK, [MAX_SMALL_CHUNK, MAX_CHUNK][class]);
        if few { 2 * MAX_CHUNK } else { usual }.min(size.saturating_mul(MAX_NODES / 2))
    }

    /// The size of a chunk of at most `wanted` bytes, or else of `size`, that cuts of `size` would fill.
    pub(crate) fn whole_cuts(size: u64, wanted: u64) -> u64 {
        match wanted / rounded(size) {
            0 | 1 => size,
            count => count * rounded(size),
        }
    }

    /// Adds a new chunk of `bytes`, and cuts `size` from it.
    pub(crate) fn add(&mut self, kind: Kind, bytes: u64, size: u64) -> Cut {
        self.pools.entry(kind).or_default().grown[class_of(size)] += bytes;
        let id = self.insert(kind, bytes, class_of(size), false);
        self.cut_from(id, size).expect("an empty chunk serves any cut up to its size")
    }

    /// Adds a new chunk that stays until [`trim`](Self::trim).
    pub(crate) fn add_reserved(&mut self, kind: Kind, bytes: u64) -> usize {
        self.pools.entry(kind).or_default();
        self.insert(kind, bytes, 1, true)
    }

    /// Reserves a kept chunk of at least `bytes`, if there is one.
    pub(crate) fn reserve_kept(&mut self, kind: Kind, bytes: u64) -> Option<usize> {
        let id =
            *self.pools.get(&kind)?.kept.values().find(|&&id| self.chunks[id].size >= bytes)?;
        self.set_reserved(id, true);
        Some(id)
    }

    /// Makes reserved chunks ordinary. It returns the chunks that must now go back to the driver.
    pub(crate) fn unreserve(&mut self, wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        for id in Vec::from_iter(self.pools.values().flat_map(|pool| &pool.reserved).copied()) {
            if wanted(id) {
                self.set_reserved(id, false);
            }
        }
        self.surplus()
    }

    /// Gives up kept chunks of `kind` that have proved too small, before a larger one is added. A few
    /// stay if the limit is generous, since a pattern of cuts repeats exactly only on the same chunks.
    pub(crate) fn make_way(&mut self, kind: Kind) -> Vec<usize> {
        let mut spared = (self.kept_limit / 16).min(2 * MAX_CHUNK);
        let mut ids = Vec::from_iter(self.kept().filter(|&id| self.chunks[id].kind == kind));
        ids.retain(|&id| {
            spared.checked_sub(self.chunks[id].size).map(|left| spared = left).is_none()
        });
        ids.iter().for_each(|&id| self.remove(id));
        ids
    }

    /// Gives up every kept chunk.
    pub(crate) fn give_up(&mut self) -> Vec<usize> {
        let ids = Vec::from_iter(self.kept());
        ids.iter().for_each(|&id| self.remove(id));
        ids
    }

    /// Gives up every empty chunk, and every reservation.
    pub(crate) fn trim(&mut self) -> Vec<usize> {
        let ids = [self.unreserve(|_| true), self.give_up()].concat();
        self.pools.values_mut().for_each(|pool| pool.grown = [0; 2]);
        ids
    }

    /// The submit `now` has finished. It gives up at most one chunk for each submit, since freeing
    /// memory can hold up every thread's submits.
    pub(crate) fn age(&mut self, now: Serial) -> Option<usize> {
        if now <= self.now {
            return None;
        }
        self.now = now;
        let stale = |id: &usize| self.chunks[*id].emptied < now.before(KEPT_SUBMITS);
        let id = self.kept().find(stale)?;
        self.evict(id);
        Some(id)
    }

    fn kept(&self) -> impl Iterator<Item = usize> {
        self.pools.values().flat_map(|pool| pool.kept.values().copied())
    }

    /// The largest go first. The chunks that replace them start small again, so a program whose churn
    /// fits the limit ends up with chunks that fit it too.
    fn surplus(&mut self) -> Vec<usize> {
        let mut ids = Vec::new();
        while self.kept_bytes > self.kept_limit
            && let Some(id) = self.kept().max_by_key(|&id| (self.chunks[id].size, id))
        {
            self.evict(id);
            ids.push(id);
        }
        ids
    }

    fn evict(&mut self, id: usize) {
        self.pools.entry(self.chunks[id].kind).or_default().grown = [0; 2];
        self.remove(id);
    }

    fn insert(&mut self, kind: Kind, size: u64, made_for: usize, reserved: bool) -> usize {
        self.born += 1;
        let (born, emptied) = (self.born, self.now);
        let id = self.chunks.insert(Chunk {
            kind,
            size,
            born,
            serves: [false; 2],
            made_for,
            reserved,
            cutter: None,
            cuts: 0,
            room: 0,
            emptied,
        });
        self.file(id);
        id
    }

    fn remove(&mut self, id: usize) {
        self.unfile(id);
        self.chunks.remove(id);
    }

    fn set_reserved(&mut self, id: usize, reserved: bool) {
        self.unfile(id);
        self.chunks[id].reserved = reserved;
        self.file(id);
    }

    /// Puts a chunk in the list that its state calls for.
    fn file(&mut self, id: usize) {
        let chunk = &mut self.chunks[id];
        let pool = self.pools.entry(chunk.kind).or_default();
        if chunk.reserved {
            pool.reserved.insert(pool.reserved.partition_point(|&other| other < id), id);
        } else if chunk.cuts > 0 {
            for class in (0..2).filter(|&class| chunk.serves[class]) {
                pool.in_use[class].insert((chunk.room, id));
            }
        } else {
            (chunk.emptied, chunk.serves) = (self.now, [0, 1].map(|class| class == chunk.made_for));
            pool.kept.insert(chunk.born, id);
            self.kept_bytes += chunk.size;
        }
    }

    fn unfile(&mut self, id: usize) {
        let chunk = &self.chunks[id];
        let pool = self.pools.entry(chunk.kind).or_default();
        if chunk.reserved {
            pool.reserved.retain(|&other| other != id);
        } else if chunk.cuts > 0 {
            pool.in_use.iter_mut().for_each(|set| _ = set.remove(&(chunk.room, id)));
        } else {
            pool.kept.remove(&chunk.born);
            self.kept_bytes -= chunk.size;
        }
    }
}
