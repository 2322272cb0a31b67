//! Picks a path for each of a set of transfers that do not conflict: the scatter shader for many
//! small ones, `vkCmdUpdateBuffer` for a few small uploads, and `vkCmdCopyBuffer` for the rest.

use smallvec::SmallVec;

use super::extent::{shaders_can_bind, window_of};
use super::ops::binding;
use super::overlaps::Overlaps;
use super::survey::Survey;
use super::{ALIGNMENT, Extent, Op, Plan, Scatter, Size, Stretch, Transfer};

/// With 16 invocations an entry, this many fill the 65,535 groups that Vulkan guarantees.
pub(super) const MAX_ENTRIES: usize = 65_535 * 4;
/// A longer transfer becomes several entries, so that they are copied in parallel.
const ENTRY_BYTES: u64 = 1 << 10;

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
    /// How much of a long read one submit carries.
    pub(crate) read_piece: u64,
    /// NVIDIA's driver can fill the wrong range when a fill of 4,096 bytes or more starts at an
    /// offset that is not a multiple of 16.
    pub(crate) align_long_fills: bool,
}

impl Tuning {
    /// The most memory that the tables for these transfers should need; 0 if they get no dispatch.
    pub(crate) fn table_bytes(&self, Size { writes, copies, bytes }: Size) -> u64 {
        if self.scatter_max == 0
            || writes < self.scatter_min_uploads && copies < self.scatter_min_copies
        {
            return 0;
        }
        let (count, least) = ((writes + copies) as u64, self.scatter_min_copies as u64);
        let entries = count + bytes.min(count * self.scatter_max) / ENTRY_BYTES;
        // A write that a later one cuts in two has two entries, and each dispatch has some padding.
        16 * entries + ALIGNMENT * (count / least + 1).min(64 + count / 64)
    }
}

/// Says whether a dispatch may bind an extent, which is more than it touches.
pub(super) type MayBind<'a> = &'a dyn Fn(Extent) -> bool;

pub(super) struct Paths<'a> {
    pub(super) tuning: &'a Tuning,
    pub(super) may_bind: MayBind<'a>,
    pub(super) plan: &'a mut Plan,
    /// Dispatches go here, and the ops that need no barrier of their own go straight to the plan.
    pub(super) scatters: SmallVec<[Scatter; 2]>,
}

impl Paths<'_> {
    fn allows(&self, source: Extent, destination: Extent) -> bool {
        let allows = |extent: Extent| shaders_can_bind(extent.start) && (self.may_bind)(extent);
        allows(binding(source)) && allows(binding(destination))
    }

    /// Whether `stretch`, with this `hull`, could be one dispatch as it is.
    pub(super) fn can_pack(tuning: &Tuning, stretch: Stretch<'_>, hull: Extent) -> bool {
        let Stretch { source, base, len, places } = stretch;
        let adjacent = |(a, b): (&u32, &u32)| u32::from(b.wrapping_sub(*a) == (len / 4) as u32);
        // Long runs of adjacent records are better off as copies. The first few show whether there are any.
        let runs = || places.iter().zip(&places[1..]).take(64).map(adjacent).sum::<u32>();
        len <= tuning.scatter_max.min(ENTRY_BYTES)
            && (source | base | len).is_multiple_of(4)
            && hull.is_in_one_window()
            && Extent::new(source, len * places.len() as u64).is_in_one_window()
            && runs() < 56
    }

    /// Makes one dispatch of a stretch that [`can_pack`](Self::can_pack), unless it may not be bound. Records
    /// that show only in part go to `rest`.
    pub(super) fn pack(
        &mut self,
        (stretch, hull): (Stretch<'_>, Extent),
        overlaps: &mut Overlaps,
        rest: &mut Vec<Transfer>,
    ) -> bool {
        let source = Extent::new(stretch.source, stretch.len * stretch.places.len() as u64);
        if !self.allows(source, hull) {
            return false;
        }
        let (table, destination) = (&mut self.plan.table, binding(hull));
        let first = table.len();
        let edges = overlaps.resolve_packed((stretch, hull), destination.start, table, rest);
        self.scatters.push(Scatter {
            source: binding(source),
            destination,
            table: first..table.len(),
            packed_from: Some((source.start % ALIGNMENT / 4) as u32),
            words: (stretch.len / 4) as u32,
            in_vectors: (source.start | edges).is_multiple_of(16),
        });
        true
    }

    /// `uploads` says that the host wrote the sources. It reorders `transfers`, which `survey` holds for.
    pub(super) fn choose(&mut self, transfers: &mut [Transfer], survey: &Survey, uploads: bool) {
        let most = MAX_ENTRIES
            / survey.longest.min(self.tuning.scatter_max).div_ceil(ENTRY_BYTES).max(1) as usize;
        if survey.is_in_one_window() && transfers.len() <= most {
            return self.choose_together(transfers, survey, uploads);
        }
        let windows = |it: &Transfer| (window_of(it.destination.start), window_of(it.source));
        transfers.sort_unstable_by_key(windows);
        for group in
            transfers.chunk_by(|a, b| windows(a) == windows(b)).flat_map(|it| it.chunks(most))
        {
            Survey::of(group).inspect(|survey| self.choose_together(group, survey, uploads));
        }
    }

    /// The transfers all start in one window on each side.
    fn choose_together(&mut self, group: &[Transfer], survey: &Survey, uploads: bool) {
        let tuning @ &Tuning {
            scatter_min_uploads,
            scatter_min_copies,
            scatter_max,
            update_max,
            ..
        } = self.tuning;
        let least = if uploads { scatter_min_uploads } else { scatter_min_copies };
        let all_suit =
            survey.longest <= scatter_max && survey.is_in_units_of(4) && survey.is_in_one_window();
        let suitable = group.iter().filter(|&&it| suits_shader(tuning, it));
        let scattered = match group.len() >= least {
            true if all_suit && self.scatter(group.iter(), survey) => return,
            true if !all_suit => Survey::of(suitable.clone())
                .is_some_and(|it| it.count >= least && self.scatter(suitable, &it)),
            _ => false,
        };
        let first_region = self.plan.regions.len();
        for &transfer in group.iter().filter(|&&it| !scattered || !suits_shader(tuning, it)) {
            let to = transfer.destination;
            match uploads && to.len() <= update_max && to.is_word_aligned() {
                true => self.plan.ops.push(Op::Update(transfer)),
                false => self.plan.regions.push(transfer),
            }
        }
        if self.plan.regions.len() > first_region {
            self.plan.ops.push(Op::Copy(first_region..self.plan.regions.len()));
        }
    }

    /// Makes one dispatch of transfers that suit the shader, unless they may not be bound.
    #[inline]
    fn scatter<'t>(
        &mut self,
        transfers: impl Iterator<Item = &'t Transfer>,
        survey: &Survey,
    ) -> bool {
        if !self.allows(survey.source, survey.destination) {
            return false;
        }
        let (source, destination) = (binding(survey.source), binding(survey.destination));
        let entry = |it: Transfer| {
            let bytes = [
                it.source - source.start,
                it.destination.start - destination.start,
                it.destination.len(),
            ];
            bytes.map(|bytes| (bytes / 4) as u32)
        };
        let table = &mut self.plan.table;
        let first = table.len();
        for &transfer in transfers {
            let mut rest = transfer.destination;
            while rest.len() > ENTRY_BYTES {
                table.extend(entry(transfer.part(rest.take(ENTRY_BYTES))));
            }
            table.extend(entry(transfer.part(rest)));
        }
        self.scatters.push(Scatter {
            source,
            destination,
            table: first..table.len(),
            packed_from: None,
            words: (survey.longest.min(ENTRY_BYTES) / 4) as u32,
            in_vectors: survey.is_in_units_of(16),
        });
        true
    }

    pub(super) fn fill(&mut self, mut destination: Extent, value: u32) {
        if self.tuning.align_long_fills
            && destination.len() >= 4096
            && !destination.start.is_multiple_of(16)
        {
            let head = destination.take(16 - destination.start % 16);
            self.plan.ops.push(Op::Fill { destination: head, value });
        }
        self.plan.ops.push(Op::Fill { destination, value });
    }
}

#[inline(always)]
fn suits_shader(tuning: &Tuning, transfer: Transfer) -> bool {
    let Transfer { source, destination: to } = transfer;
    (to.len() <= tuning.scatter_max)
        & (source | to.start | to.end).is_multiple_of(4)
        & to.is_in_one_window()
        & transfer.source_extent().is_in_one_window()
}
