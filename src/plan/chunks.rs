//! Cuts the driver's allocations, called *chunks*, and decides how large the next one is and which empty
//! ones to keep.
//!
//! Small, medium and large cuts go to different chunks, so that a small buffer which lives long does not pin
//! a scene's large ones. A chunk of small buffers is a *slab*. A chunk that becomes empty is *kept*, up to a
//! limit and for a while, for whatever is needed next. Chunks are known by their block numbers.

use std::collections::{BTreeMap, HashMap};

use super::cutter::Cutter;
use super::{Extent, Place, Serial, block_of};

/// The largest small cut, and the largest medium one.
pub(crate) const MAX_IN_SLAB: u64 = 128 << 10;
const MAX_MEDIUM: u64 = 2 << 20;

/// The least and the greatest usual size of a chunk, by class. They start small, so that a program with three
/// buffers stays small, and double. On random traces of sizes up to 64 MiB, larger limits wasted more.
const SIZES: [(u64, u64); 3] = [(2 << 20, 32 << 20), (8 << 20, 32 << 20), (8 << 20, 128 << 20)];
const MEDIUM: usize = 1;
const LARGE: usize = 2;
/// Reserved chunks serve cuts of any size.
const RESERVED: usize = 3;

/// Kept memory goes back after this many submits: several seconds of frames.
pub(crate) const KEPT_SUBMITS: u64 = 1000;

/// Chunks that can stand in for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kind {
    pub(crate) memory_type: u32,
    /// The host may touch the memory, so the GPU's writes to it end in a barrier to the host.
    pub(crate) for_host: bool,
    pub(crate) role: Role,
    /// A bit for each queue family that uses it, beyond those that use all memory.
    pub(crate) families: u64,
}

/// What some memory is for. Each role has its own chunks, even where the memory type is the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Device,
    /// Buffers that the host reaches, and the targets of reads.
    Host,
    /// What the GPU only reads. It lies apart so that no dispatch binds it for writing.
    Source,
}

/// Names a cut. Its holder gives it back once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Cut {
    shelf: u16,
    class: u8,
    pub(crate) node: u32,
}

/// Each cut holds a `T`.
pub(crate) struct Chunks<T> {
    shelves: Vec<Shelf<T>>,
    chunks: HashMap<usize, Chunk>,
    /// The most that may be kept, and how much more of it if that is for sources.
    kept_limit: u64,
    spare_sources: u64,
    born: u64,
    /// The last finished submit, which is the clock that kept chunks age by.
    now: Serial,
}

/// The chunks of one kind.
struct Shelf<T> {
    kind: Kind,
    /// By class.
    cutters: [Cutter<T>; 4],
    /// Likewise, the bytes added since a kept chunk last had to go. New chunks grow with this.
    grown: [u64; 3],
    /// The empty chunks and when each became so, oldest first. Taking them in that order makes a repeated
    /// pattern of cuts land as it did the first time, and so fit.
    kept: BTreeMap<u64, (Extent, Serial)>,
    kept_bytes: u64,
    /// Its reserved chunks stay when they are empty. A trim ends that, until the next reservation.
    is_reserving: bool,
}

struct Chunk {
    born: u64,
    size: u64,
}

impl Kind {
    #[inline]
    fn is_source(self) -> bool {
        self.role == Role::Source
    }

    /// Sources live briefly whatever their size, so they have one class.
    #[inline]
    fn class_of(self, size: u64) -> usize {
        match self.role {
            Role::Source => MEDIUM,
            _ => usize::from(size > MAX_IN_SLAB) + usize::from(size > MAX_MEDIUM),
        }
    }

    /// Whether cuts of these two sizes go to the same chunks.
    pub(crate) fn shares_chunks(self, size: u64, other: u64) -> bool {
        self.class_of(size) == self.class_of(other)
    }
}

impl<T> Chunks<T> {
    pub(crate) fn new(kept_limit: u64, spare_sources: u64) -> Self {
        let (shelves, chunks, born, now) = Default::default();
        Self { shelves, chunks, kept_limit, spare_sources, born, now }
    }

    /// The bytes of the empty chunks, and the free bytes of the reserved ones.
    pub(crate) fn kept_bytes(&self) -> u64 {
        let reserving = self.shelves.iter().filter(|it| it.is_reserving);
        let reserved = reserving.map(|it| it.cutters[RESERVED].free_bytes());
        self.shelves.iter().map(|it| it.kept_bytes).chain(reserved).sum()
    }

    #[inline]
    fn shelf(&mut self, kind: Kind) -> usize {
        self.shelves.iter().position(|shelf| shelf.kind == kind).unwrap_or_else(|| {
            let (cutters, grown, kept, kept_bytes, is_reserving) = Default::default();
            self.shelves.push(Shelf { kind, cutters, grown, kept, kept_bytes, is_reserving });
            self.shelves.len() - 1
        })
    }

    /// `size` bytes from a chunk that exists. Sizes and alignments are multiples of 256.
    #[inline]
    pub(crate) fn cut(
        &mut self,
        kind: Kind,
        (size, alignment): (u64, u64),
        value: impl FnOnce() -> T,
    ) -> Option<(Cut, Extent)> {
        let (mut shelf, mut class) = (self.shelf(kind), kind.class_of(size));
        let mut found = self.shelves[shelf].cutters[class].find(size, alignment);
        if found.is_none() || kind.is_source() {
            (shelf, class, found) = self.look_further((shelf, class, found), size, alignment);
        }
        let found @ (_, bytes) = found?;
        let node = self.shelves[shelf].cutters[class].cut(found, value());
        Some((Cut { shelf: shelf as u16, class: class as u8, node }, bytes))
    }

    /// Tries the reserved chunks, and then the kept. Sources prefer a smaller kept chunk to what they have
    /// `found`, or a few small writes in each frame would keep a loader's large chunk from ever emptying.
    #[inline(never)]
    fn look_further(
        &mut self,
        (index, class, found): (usize, usize, Option<Place>),
        size: u64,
        alignment: u64,
    ) -> (usize, usize, Option<Place>) {
        let kind = self.shelves[index].kind;
        let role = if kind.role == Role::Source { Role::Host } else { kind.role };
        let lender = self.shelves.iter().position(|shelf| shelf.kind == Kind { role, ..kind });
        if let Some(lender) = lender.filter(|_| found.is_none())
            && let Some(found) = self.shelves[lender].cutters[RESERVED].find(size, alignment)
        {
            return (lender, RESERVED, Some(found));
        }
        let shelf = &mut self.shelves[index];
        let largest = match found {
            _ if shelf.kept.is_empty() => return (index, class, found),
            Some((_, bytes)) => self.chunks[&block_of(bytes.start)].size - 1,
            None if class == LARGE || kind.is_source() => u64::MAX,
            None => SIZES[class].1,
        };
        let fits = |chunk: Extent| (size..=largest).contains(&chunk.len());
        let kept = shelf.kept.iter().find(|(_, (chunk, _))| fits(*chunk)).map(|(&born, _)| born);
        let Some((chunk, _)) = kept.and_then(|born| shelf.kept.remove(&born)) else {
            return (index, class, found);
        };
        shelf.kept_bytes -= chunk.len();
        (index, class, Some(shelf.cutters[class].add(chunk).front(size)))
    }

    /// The cutter that `cut` is in.
    #[inline]
    pub(crate) fn cutter(&mut self, cut: Cut) -> &mut Cutter<T> {
        &mut self.shelves[usize::from(cut.shelf)].cutters[usize::from(cut.class)]
    }

    pub(crate) fn kind(&self, cut: Cut) -> Kind {
        self.shelves[usize::from(cut.shelf)].kind
    }

    pub(crate) fn cutters(&self) -> impl Iterator<Item = &Cutter<T>> {
        self.shelves.iter().flat_map(|shelf| &shelf.cutters)
    }

    /// As [`cut`](Self::cut), from a chunk of any class. It is for when no new chunk can be had.
    pub(crate) fn cut_anywhere(
        &mut self,
        kind: Kind,
        (size, alignment): (u64, u64),
        value: T,
    ) -> Option<(Cut, Extent)> {
        let shelf = self.shelf(kind);
        let mut cutters = (0..).zip(&mut self.shelves[shelf].cutters);
        let (class, found, cutter) =
            cutters.find_map(|(class, it)| Some((class, it.find(size, alignment)?, it)))?;
        Some((Cut { shelf: shelf as u16, class, node: cutter.cut(found, value) }, found.1))
    }

    /// Takes a cut back. `surplus` gets the chunks that must now go back to the driver.
    #[inline]
    pub(crate) fn give(&mut self, cut: Cut, surplus: &mut Vec<usize>) {
        let (shelf, class) = (usize::from(cut.shelf), usize::from(cut.class));
        if let Some(span) = self.shelves[shelf].cutters[class].give(cut.node)
            && !(class == RESERVED && self.shelves[shelf].is_reserving)
        {
            let chunk = span.extent;
            self.shelves[shelf].cutters[class].remove(span);
            self.keep(shelf, chunk);
            self.evict_surplus(surplus);
        }
    }

    /// How large a new chunk for `size` bytes should be, if there is no shortage. With `few`, the
    /// driver allows few more allocations.
    pub(crate) fn next_size(&mut self, kind: Kind, size: u64, few: bool) -> u64 {
        let (shelf, class) = (self.shelf(kind), kind.class_of(size));
        let (least, most) = SIZES[class];
        if few { 2 * SIZES[LARGE].1 } else { self.shelves[shelf].grown[class].clamp(least, most) }
    }

    /// Adds a new chunk, and cuts `size` bytes from its front.
    pub(crate) fn add(&mut self, kind: Kind, chunk: Extent, size: u64, value: T) -> Cut {
        let (index, class) = (self.shelf(kind), kind.class_of(size));
        self.register(chunk);
        let shelf = &mut self.shelves[index];
        shelf.grown[class] += chunk.len();
        let front = shelf.cutters[class].add(chunk).front(size);
        Cut {
            shelf: index as u16,
            class: class as u8,
            node: shelf.cutters[class].cut(front, value),
        }
    }

    fn register(&mut self, chunk: Extent) {
        self.born += 1;
        let about = Chunk { born: self.born, size: chunk.len() };
        self.chunks.insert(block_of(chunk.start), about);
    }

    /// Has the reserved chunks stay, if they have `total` free bytes, `together` of them in one piece. It returns
    /// whether they do.
    pub(crate) fn renew_reserved(&mut self, kind: Kind, total: u64, together: u64) -> bool {
        let shelf = self.shelf(kind);
        let Shelf { cutters, is_reserving, .. } = &mut self.shelves[shelf];
        let cutter = &cutters[RESERVED];
        let is_enough =
            total == 0 || cutter.free_bytes() >= total && cutter.find(together, 1).is_some();
        *is_reserving |= is_enough && total > 0;
        is_enough
    }

    /// Takes a kept chunk of at least `bytes`, for [`reserve`](Self::reserve).
    pub(crate) fn take_kept(&mut self, kind: Kind, bytes: u64) -> Option<Extent> {
        let shelf = self.shelf(kind);
        let kept = self.kept().find(|it| it.shelf == shelf && it.chunk.len() >= bytes)?;
        self.remove(kept, &mut Vec::new());
        Some(kept.chunk)
    }

    /// Adds a chunk that stays until it is unreserved.
    pub(crate) fn reserve(&mut self, kind: Kind, chunk: Extent) {
        let shelf = self.shelf(kind);
        self.register(chunk);
        self.shelves[shelf].is_reserving = true;
        self.shelves[shelf].cutters[RESERVED].add(chunk);
    }

    /// Makes ordinary the empty reserved chunks that are `unwanted`.
    pub(crate) fn unreserve(
        &mut self,
        unwanted: impl Fn(Kind, Extent) -> bool,
        surplus: &mut Vec<usize>,
    ) {
        for index in 0..self.shelves.len() {
            let Shelf { kind, cutters, .. } = &self.shelves[index];
            let spans = cutters[RESERVED].empty_spans().filter(|span| unwanted(*kind, span.extent));
            for span in Vec::from_iter(spans) {
                let chunk = span.extent;
                self.shelves[index].cutters[RESERVED].remove(span);
                self.register(chunk);
                self.keep(index, chunk);
            }
        }
        self.evict_surplus(surplus);
    }

    /// Gives up kept chunks of `kind` that are too small for `size`, before a larger one is added. A few
    /// stay if the limit is generous, since a pattern of cuts repeats exactly only on the same chunks.
    pub(crate) fn make_way(&mut self, kind: Kind, size: u64, surplus: &mut Vec<usize>) {
        let (shelf, mut spared) =
            (self.shelf(kind), (self.kept_limit / 16).min(2 * SIZES[LARGE].1));
        for kept @ Kept { chunk, .. } in Vec::from_iter(self.kept()) {
            match spared.checked_sub(chunk.len()) {
                _ if kept.shelf != shelf || chunk.len() >= size || kind.is_source() => {}
                Some(left) => spared = left,
                None => self.remove(kept, surplus),
            }
        }
    }

    /// Gives up every kept chunk.
    pub(crate) fn give_up(&mut self, surplus: &mut Vec<usize>) {
        Vec::from_iter(self.kept()).into_iter().for_each(|kept| self.remove(kept, surplus));
    }

    /// Gives up every empty chunk, and every reservation.
    pub(crate) fn trim(&mut self, surplus: &mut Vec<usize>) {
        self.unreserve(|_, _| true, surplus);
        self.give_up(surplus);
        for shelf in &mut self.shelves {
            (shelf.grown, shelf.is_reserving) = ([0; 3], false);
            shelf.cutters.iter_mut().for_each(Cutter::trim);
        }
    }

    /// The submit `now` has finished. It gives up at most one chunk for each submit, since freeing
    /// memory can hold up every thread's submits.
    pub(crate) fn age(&mut self, now: Serial, surplus: &mut Vec<usize>) {
        if now > self.now {
            self.now = now;
            let stale = self.kept().find(|it| it.emptied < now.before(KEPT_SUBMITS));
            stale.into_iter().for_each(|kept| self.evict(kept, surplus));
        }
    }

    /// Gives up the values of all cuts.
    pub(crate) fn into_values(self) -> impl Iterator<Item = T> {
        self.shelves.into_iter().flat_map(|shelf| shelf.cutters).flat_map(Cutter::into_values)
    }

    fn keep(&mut self, shelf: usize, chunk: Extent) {
        let (shelf, born) = (&mut self.shelves[shelf], self.chunks[&block_of(chunk.start)].born);
        shelf.kept.insert(born, (chunk, self.now));
        shelf.kept_bytes += chunk.len();
    }

    fn kept(&self) -> impl Iterator<Item = Kept> {
        self.shelves.iter().enumerate().flat_map(|(index, shelf)| {
            shelf.kept.iter().map(move |(&born, &(chunk, emptied))| Kept {
                shelf: index,
                born,
                chunk,
                emptied,
            })
        })
    }

    /// The largest go first. The chunks that replace them start small again, so a program whose churn
    /// fits the limit ends up with chunks that fit it too.
    fn evict_surplus(&mut self, surplus: &mut Vec<usize>) {
        loop {
            let bytes = |sources: bool| {
                let shelves = self.shelves.iter().filter(|shelf| shelf.kind.is_source() == sources);
                shelves.map(|shelf| shelf.kept_bytes).sum::<u64>()
            };
            let of_sources = bytes(true).saturating_sub(self.spare_sources);
            if bytes(false) + of_sources <= self.kept_limit {
                return;
            }
            let counts = |it: &Kept| of_sources > 0 || !self.shelves[it.shelf].kind.is_source();
            let largest = self.kept().filter(counts).max_by_key(|it| (it.chunk.len(), it.born));
            self.evict(largest.expect("the surplus is in some chunk"), surplus);
        }
    }

    fn evict(&mut self, kept: Kept, surplus: &mut Vec<usize>) {
        self.shelves[kept.shelf].grown = [0; 3];
        self.remove(kept, surplus);
    }

    fn remove(&mut self, Kept { shelf, born, chunk, .. }: Kept, surplus: &mut Vec<usize>) {
        self.shelves[shelf].kept.remove(&born);
        self.shelves[shelf].kept_bytes -= chunk.len();
        self.chunks.remove(&block_of(chunk.start));
        surplus.push(block_of(chunk.start));
    }
}

/// An empty chunk.
#[derive(Clone, Copy)]
struct Kept {
    shelf: usize,
    born: u64,
    chunk: Extent,
    emptied: Serial,
}
