//! Turns writes in call order into disjoint runs in address order, where the later write wins.

use super::Transfer;
use super::range_set::RangeSet;
use super::sort::sort;

/// Fills `runs`, which must be empty.
pub(super) fn resolve(writes: &[Transfer], runs: &mut Vec<Transfer>, scratch: &mut Vec<Transfer>) {
    let ascending =
        |list: &[Transfer]| list.is_sorted_by(|a, b| a.destination.end <= b.destination.start);
    runs.extend_from_slice(writes);
    if !ascending(runs) {
        sort(runs, scratch, |run| run.destination.start);
        if !ascending(runs) {
            runs.clear();
            keep_visible_parts(writes, runs);
            sort(runs, scratch, |run| run.destination.start);
        }
    }
    runs.dedup_by(|next, run| run.absorb(*next));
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
