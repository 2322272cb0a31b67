//! A snapshot of what lies where in a device's memory, as plain data, and its totals by label.

mod svg;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use ash::vk;

use crate::error::quoted;

/// What fills a device's memory, from [`Device::memory_map`](crate::Device::memory_map). `Display` gives a table by
/// label, largest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryMap {
    /// Every `VkDeviceMemory` that vkbuf holds.
    pub allocations: Vec<MemoryAllocation>,
}

/// One `VkDeviceMemory`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryAllocation {
    /// An index into [`Device::heaps`](crate::Device::heaps).
    pub heap: usize,
    /// Its size in bytes.
    pub size: u64,
    /// They cover it, in order.
    pub parts: Vec<MemoryPart>,
}

/// Some bytes of an allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryPart {
    /// What they are for.
    pub usage: MemoryUse,
    /// Where they start in the allocation.
    pub start: u64,
    /// Where they end, after any padding.
    pub end: u64,
    /// The size without the padding: for a buffer, [`Buffer::size`](crate::Buffer::size).
    pub size: u64,
    /// That of the buffer, the arena or the pool.
    pub label: Option<Arc<str>>,
    /// The `VkBuffer` that they lie in, as in [`RawBuffer`](crate::RawBuffer). It is null for a
    /// [`Hole`](MemoryUse::Hole).
    pub handle: vk::Buffer,
    /// Where they start in that.
    pub offset: u64,
}

/// What a [`MemoryPart`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum MemoryUse {
    /// A live buffer.
    Buffer,
    /// A block of an arena.
    Arena,
    /// The bytes of writes on their way to a buffer.
    Writes,
    /// The results of reads.
    Reads,
    /// It has been dropped or moved, and is free once the GPU has finished with it.
    PendingFree,
    /// It is free for the buffers of one pool.
    PoolHole,
    /// It is free.
    Hole,
}

impl MemoryPart {
    /// Another part of the same hole.
    fn between(&self, start: u64, end: u64) -> Self {
        let offset =
            if self.usage == MemoryUse::Hole { 0 } else { self.offset + (start - self.start) };
        Self { start, end, size: end - start, offset, ..self.clone() }
    }

    fn group(&self) -> Group {
        let is_named =
            matches!(self.usage, MemoryUse::Buffer | MemoryUse::Arena | MemoryUse::PoolHole);
        (self.usage, self.label.clone().filter(|label| is_named && !label.is_empty()))
    }
}

/// The parts that make one row of the table.
type Group = (MemoryUse, Option<Arc<str>>);

/// The bytes and the number of parts in each group.
#[derive(Default)]
pub(crate) struct Totals(HashMap<Group, (u64, u64)>);

impl Totals {
    pub(crate) fn add(&mut self, part: &MemoryPart) {
        let (bytes, count) = self.0.entry(part.group()).or_default();
        (*bytes, *count) = (*bytes + part.end - part.start, *count + 1);
    }

    fn largest_first(self) -> Vec<(Group, (u64, u64))> {
        let mut rows = Vec::from_iter(self.0);
        rows.sort_unstable_by(|a, b| (Reverse(a.1.0), &a.0).cmp(&(Reverse(b.1.0), &b.0)));
        rows
    }

    /// Names the three labels whose buffers or arenas hold the most, if there are any.
    pub(crate) fn largest_holders(mut self) -> Option<String> {
        self.0.retain(|(usage, _), _| matches!(usage, MemoryUse::Buffer | MemoryUse::Arena));
        let rows = self.largest_first().into_iter().take(3);
        let names = Vec::from_iter(
            rows.map(|(group, (bytes, _))| format!("{} ({})", name(&group), Bytes(bytes))),
        );
        (!names.is_empty()).then(|| names.join(", "))
    }
}

fn name((usage, label): &Group) -> String {
    match (usage, label.as_deref().map(quoted)) {
        (MemoryUse::Buffer, label) => label.unwrap_or("buffers with no label".into()),
        (MemoryUse::Arena, Some(label)) => format!("the arena {label}"),
        (MemoryUse::Arena, None) => "arenas with no label".into(),
        (MemoryUse::Writes, _) => "writes on their way".into(),
        (MemoryUse::Reads, _) => "results of reads".into(),
        (MemoryUse::PendingFree, _) => "waiting to be freed".into(),
        (MemoryUse::PoolHole, Some(label)) => format!("free in the pool {label}"),
        (MemoryUse::PoolHole, None) => "free in pools with no label".into(),
        (MemoryUse::Hole, _) => "free".into(),
    }
}

struct Bytes(u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10).min(3);
        let (scaled, unit) = (
            self.0 as f64 / f64::from(1 << (10 * power)),
            ["B", "KiB", "MiB", "GiB"][power as usize],
        );
        f.pad(&format!("{scaled:.*} {unit}", usize::from(power > 0)))
    }
}

impl MemoryMap {
    /// The parts are the cuts, in any order. Those that other threads were changing may overlap, and are left out.
    pub(crate) fn of_cuts(mut allocations: Vec<MemoryAllocation>) -> Self {
        for MemoryAllocation { size, parts, .. } in &mut allocations {
            let (usage, handle) = (MemoryUse::Hole, vk::Buffer::null());
            let whole = MemoryPart {
                usage,
                start: 0,
                end: *size,
                size: *size,
                label: None,
                handle,
                offset: 0,
            };
            let is_block = |part: &MemoryPart| part.usage == MemoryUse::PoolHole;
            let mut cuts = std::mem::take(parts);
            cuts.sort_unstable_by_key(|cut| (cut.start, !is_block(cut)));
            cuts.retain(|cut| cut.end <= *size);
            cuts.push(whole.between(*size, *size));
            let (mut next, mut block) = (0, whole.between(0, 0));
            for cut in cuts {
                let in_block = cut.start.min(block.end);
                parts.extend((next < in_block).then(|| block.between(next, in_block)));
                next = next.max(in_block);
                parts.extend((next < cut.start).then(|| whole.between(next, cut.start)));
                if cut.start >= next && is_block(&cut) {
                    (next, block) = (cut.start, cut);
                } else if cut.start >= next && cut.start < cut.end {
                    next = cut.end;
                    parts.push(cut);
                }
            }
        }
        Self { allocations }
    }

    fn rows(&self) -> Vec<(Group, (u64, u64))> {
        let mut totals = Totals::default();
        self.allocations.iter().flat_map(|it| &it.parts).for_each(|part| totals.add(part));
        totals.largest_first()
    }

    fn heading(&self) -> String {
        let (bytes, count) =
            (self.allocations.iter().map(|it| it.size).sum(), self.allocations.len());
        format!("{} in {count} allocation{}", Bytes(bytes), if count == 1 { "" } else { "s" })
    }
}

impl fmt::Display for MemoryMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n{:>10} {:>7}  what", self.heading(), "size", "parts")?;
        (self.rows().iter()).try_for_each(|(group, (bytes, count))| {
            writeln!(f, "{:>10} {count:>7}  {}", Bytes(*bytes), name(group))
        })
    }
}
