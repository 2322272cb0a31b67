//! Turns writes in call order into disjoint runs in address order, where the later write wins.

use super::range_set::RangeSet;
use super::sort::sort;
use super::{Extent, Transfer};

/// Fills `runs`, which must be empty.
pub(super) fn resolve(writes: &[Transfer], runs: &mut Vec<Transfer>, scratch: &mut Vec<Transfer>) {
    runs.extend_from_slice(writes);
    if !ascend(runs) {
        sort(runs, scratch, |run| run.destination.start);
        if !ascend(runs) {
            runs.clear();
            keep_visible_parts(writes, runs);
            sort(runs, scratch, |run| run.destination.start);
        }
    }
    runs.dedup_by(|next, run| run.absorb(*next));
}

/// Whether each write lies wholly after the one before.
pub(super) fn ascend(writes: &[Transfer]) -> bool {
    writes.is_sorted_by(|a, b| a.destination.end <= b.destination.start)
}

/// Whether any of `runs`, as `resolve` left them, writes part of `extent`.
#[inline]
pub(super) fn overlaps(runs: &[Transfer], extent: Extent) -> bool {
    let ends_before = |run: &Transfer| run.destination.end <= extent.start;
    let starts_before_end = |run: &Transfer| run.destination.start < extent.end;
    runs.first().is_some_and(starts_before_end)
        && !runs.last().is_some_and(ends_before)
        && starts_before_end(&runs[runs.partition_point(ends_before)])
}

/// Walks backwards, keeping of each write what no later one has covered.
fn keep_visible_parts(writes: &[Transfer], parts: &mut Vec<Transfer>) {
    let mut covered = RangeSet::default();
    for write in writes.iter().rev() {
        covered.insert(write.destination, |destination| {
            let source = write.source + (destination.start - write.destination.start);
            parts.push(Transfer { source, destination });
        });
    }
}
