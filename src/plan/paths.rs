//! Picks a path for each of a set of transfers that do not conflict: the scatter shader for many
//! small ones, `vkCmdUpdateBuffer` for a few small uploads, and `vkCmdCopyBuffer` for the rest.

use super::extent::shaders_can_bind;
use super::survey::{self, Bounds, Stretch, Survey, WINDOW_BITS, window};
use super::{Extent, Plan, Scatter, Step, Transfer};

/// With 16 invocations an entry, this many fill the 65,535 groups that Vulkan guarantees.
const MAX_ENTRIES: usize = 65_535 * 4;

/// Longer transfers become several entries, so that they are copied in parallel.
const ENTRY_BYTES: u64 = 256;

/// Where the paths cross over on one driver. Sizes are in bytes. `vulkan/device/drivers.rs` has the values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    /// The longest transfer for the shader; 0 on a queue without compute.
    pub(crate) scatter_max: u64,
    /// The fewest uploads, and the fewest copies, that are worth a dispatch.
    pub(crate) scatter_min_uploads: usize,
    pub(crate) scatter_min_copies: usize,
    /// The longest upload for `vkCmdUpdateBuffer`.
    pub(crate) update_max: u64,
    /// The size of a staging block, at the default budget. Frames in flight pin whole blocks, but each
    /// block costs a copy command, and a read a submit.
    pub(crate) staging_block: u64,
    /// NVIDIA's driver can fill the wrong range when a fill of 4,096 bytes or more starts at an
    /// offset that is not a multiple of 16.
    pub(crate) align_long_fills: bool,
}

pub(super) struct Paths {
    tuning: Tuning,
    may_bind: Box<dyn Fn(Extent) -> bool + Send>,
}

impl Paths {
    pub(super) fn new(tuning: Tuning, may_bind: impl Fn(Extent) -> bool + Send + 'static) -> Self {
        Self { tuning, may_bind: Box::new(may_bind) }
    }

    /// Appends the steps that need no barrier to `plan`, and the dispatches to `scatters`. `uploads`
    /// says that the host wrote the sources.
    pub(super) fn choose(
        &self,
        transfers: &Survey<'_>,
        uploads: bool,
        plan: &mut Plan,
        scatters: &mut Vec<Scatter>,
    ) {
        let Self { tuning, may_bind } = self;
        let scatter_min =
            if uploads { tuning.scatter_min_uploads } else { tuning.scatter_min_copies };
        let scatter_max = tuning.scatter_max;
        let suits_shader = |&Transfer { source, destination: Extent { start, end } }: &Transfer| {
            let crossed = (start ^ (end - 1)) | (source ^ (source + (end - start) - 1));
            end - start <= scatter_max
                && ((source | start | end) % 4) | (crossed >> WINDOW_BITS) == 0
        };
        let allowed = |extent: Extent| shaders_can_bind(extent.start) && may_bind(extent);
        for group in transfers.0.chunk_by(|a, b| a.windows() == b.windows()) {
            let bounds = Bounds::of(group);
            let may_dispatch = bounds.count >= scatter_min
                && allowed(bounds.source)
                && allowed(bounds.destination_binding());
            if may_dispatch
                && let Some(scatter) = scatter_whole(group, &bounds, scatter_max, &mut plan.table)
            {
                scatters.push(scatter);
                continue;
            }
            let many = may_dispatch
                && survey::transfers(group).filter(suits_shader).nth(scatter_min - 1).is_some();
            let first_region = plan.regions.len();
            let mut scatter = empty_scatter(group[0].transfers[0], plan.table.len());
            for transfer in survey::transfers(group) {
                if many && suits_shader(&transfer) {
                    if scatter.entries.len() + (scatter_max / ENTRY_BYTES) as usize >= MAX_ENTRIES {
                        scatters.push(scatter);
                        scatter = empty_scatter(transfer, plan.table.len());
                    }
                    add_entries(&mut scatter, transfer, &mut plan.table);
                } else if uploads
                    && transfer.destination.len() <= tuning.update_max
                    && transfer.destination.is_word_aligned()
                {
                    plan.steps.push(Step::Update(transfer));
                } else {
                    plan.regions.push(transfer);
                }
            }
            if plan.regions.len() > first_region {
                plan.steps.push(Step::Copy(first_region..plan.regions.len()));
            }
            if many {
                scatters.push(scatter);
            }
        }
    }

    pub(super) fn fill(&self, mut destination: Extent, value: u32, plan: &mut Plan) {
        if self.tuning.align_long_fills
            && destination.len() >= 4096
            && !destination.start.is_multiple_of(16)
        {
            let head = destination.take(16 - destination.start % 16);
            plan.steps.push(Step::Fill { destination: head, value });
        }
        plan.steps.push(Step::Fill { destination, value });
    }
}

/// The usual group, in which each transfer is one entry, at under half the general cost.
fn scatter_whole(
    group: &[Stretch<'_>],
    bounds: &Bounds,
    scatter_max: u64,
    table: &mut Vec<[u32; 3]>,
) -> Option<Scatter> {
    let (source, destination, first) = (bounds.source, bounds.destination_binding(), table.len());
    let fits = (bounds.source_bits | bounds.destination_bits).is_multiple_of(4)
        && bounds.longest <= scatter_max.min(ENTRY_BYTES)
        && source.len().max(destination.len()) <= 1 << WINDOW_BITS
        && bounds.count <= MAX_ENTRIES;
    fits.then(|| {
        for stretch in group {
            table.extend(stretch.transfers.iter().map(|&transfer| entry(transfer)));
        }
        Scatter { source, destination, entries: first..table.len() }
    })
}

#[inline]
fn empty_scatter(transfer: Transfer, first_entry: usize) -> Scatter {
    Scatter {
        source: Extent::new(window(transfer.source), 0),
        destination: Extent::new(window(transfer.destination.start), 0),
        entries: first_entry..first_entry,
    }
}

#[inline(always)]
fn entry(transfer: Transfer) -> [u32; 3] {
    let words = |bytes: u64| bytes as u32 % (1 << WINDOW_BITS) / 4;
    [words(transfer.source), words(transfer.destination.start), words(transfer.destination.len())]
}

#[inline(always)]
fn add_entries(scatter: &mut Scatter, transfer: Transfer, table: &mut Vec<[u32; 3]>) {
    const ENTRY_WORDS: u32 = ENTRY_BYTES as u32 / 4;
    scatter.source.end = scatter.source.end.max(transfer.source_extent().end);
    scatter.destination.end = scatter.destination.end.max(transfer.destination.end);
    let mut entry = entry(transfer);
    while entry[2] > ENTRY_WORDS {
        table.push([entry[0], entry[1], ENTRY_WORDS]);
        entry = [entry[0] + ENTRY_WORDS, entry[1] + ENTRY_WORDS, entry[2] - ENTRY_WORDS];
    }
    table.push(entry);
    scatter.entries.end = table.len();
}
