//! Orders one submit: zeroing, then the pending writes, then the command buffers.
//!
//! Work collects in a *phase* for as long as nothing in it conflicts, so within a phase it can be merged and
//! regrouped freely. A conflict closes the phase and records a barrier. The engine's batches cut a submit
//! into *segments*, each with its own barriers to and from the engine.
//!
//! A barrier names only the stages in play. Each makes later work wait at all the stages that vkbuf
//! itself uses, so any later barrier from one of those also covers what came before the earlier one.

use std::collections::TryReserveError;
use std::mem;

use rangemap::RangeSet;
use smallvec::SmallVec;

use super::hazards::Hazards;
use super::overlaps::Overlaps;
use super::paths::{MAX_ENTRIES, MayBind, Paths};
use super::survey::Survey;
use super::{
    Barrier, Batch, Command, CommandsOf, Extent, Neighbours, Op, Plan, Records, Scatter, Stages,
    Stretch, Transfer, Tuning,
};

/// Checking one copy against the hazards takes about 100 ns, and resolving it among many about 15.
const MIN_BULK: usize = 64;
/// The most transfers that are resolved together, which bounds the scratch memory.
const MAX_BULK: usize = 1 << 16;
/// The fewest records of a stretch that get a dispatch to themselves, and the fewest that get one even if
/// it needs a barrier. They are estimates, from a barrier at 2 µs and unpacking at 2 ns a record.
const MIN_PACKED: usize = 256;
const ALWAYS_PACKED: usize = 2048;
/// A shorter zeroing is not worth checking for writes that replace it.
const LONG_ZEROS: u64 = 256 << 10;

/// vkbuf's commands between two of the engine's batches.
pub(crate) struct Segment<'a, L> {
    /// The pending work, which goes first in the first segment.
    pub(crate) batch: Option<&'a Batch>,
    pub(crate) lists: L,
    /// Who else uses the buffers that the segment touches.
    pub(crate) neighbours: Neighbours,
    /// The engine's use of all shared buffers, whether or not the segment touches them.
    pub(crate) bystanders: Neighbours,
    pub(crate) may_bind: MayBind<'a>,
}

pub(crate) struct Planner {
    tuning: Tuning,
    hazards: Hazards,
    /// The stages of vkbuf's own commands, and of all raw commands so far.
    own_stages: Stages,
    /// A barrier has made `hazards` forget work that may still be running.
    forgot_work: bool,
    scratch: Scratch,
    plan: Plan,
}

#[derive(Default)]
struct Scratch {
    /// The open phase.
    fills: Vec<(Extent, u32)>,
    uploads: Vec<Transfer>,
    copies: Vec<Transfer>,
    /// Transfers in call order, which may overlap.
    unresolved: Vec<Transfer>,
    overlaps: Overlaps,
}

impl Planner {
    pub(crate) fn new(tuning: Tuning) -> Self {
        let shader = if tuning.scatter_max > 0 { Stages::COMPUTE } else { Stages::NONE };
        let (hazards, forgot_work, scratch, plan) = Default::default();
        Self { tuning, hazards, own_stages: Stages::TRANSFER | shader, forgot_work, scratch, plan }
    }

    /// The host has seen all earlier submits finish, so nothing conflicts with them.
    pub(crate) fn queue_is_idle(&mut self) {
        self.hazards.clear();
        self.forgot_work = false;
    }

    /// The last plan was not submitted, so its barriers protect nothing.
    pub(crate) fn plan_was_dropped(&mut self) {
        self.hazards.assume_anything(self.own_stages);
    }

    /// Gives back the scratch memory.
    pub(crate) fn trim(&mut self) {
        (self.scratch, self.plan) = Default::default();
    }

    /// Begins a plan for so many records and commands. If they are very many, it takes their heap memory
    /// now, which could otherwise run out where that cannot be reported.
    pub(crate) fn begin(&mut self, items: usize) -> Result<(), TryReserveError> {
        self.plan.clear();
        if items > 4 * MAX_BULK {
            self.plan.ops.try_reserve(2 * items + MAX_BULK)?;
            self.plan.regions.try_reserve(items + MAX_BULK)?;
            self.plan.table.try_reserve(3 * (items + MAX_BULK))?;
        }
        Ok(())
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Adds a segment to the plan.
    pub(crate) fn add<'a>(
        &mut self,
        segment: Segment<'a, impl Iterator<Item = CommandsOf<'a>> + Clone>,
    ) {
        let Segment { batch, lists, neighbours, bystanders, may_bind } = segment;
        let (start, engine) = (self.plan.ops.len(), neighbours.only_engine());
        let mut planning = Planning {
            planner: self,
            may_bind,
            start,
            engine,
            bystanders: bystanders.only_engine(),
        };
        if engine.includes_engine() {
            planning.barrier_after(engine);
        }
        for part in batch.into_iter().flat_map(Batch::parts) {
            let next = lists.clone().filter(|_| batch.is_some_and(|last| std::ptr::eq(part, last)));
            planning.zeros(part, next.flat_map(|(commands, _)| commands));
            planning.writes(part.own_writes());
            planning.commands((&part.moves, &Records::default()));
        }
        lists.for_each(|list| planning.commands(list));
        planning.close_phase();
        planning.end(neighbours);
    }
}

/// One segment that is being planned.
struct Planning<'a> {
    planner: &'a mut Planner,
    may_bind: MayBind<'a>,
    /// The index of its first op.
    start: usize,
    /// The engine's work that the segment is ordered against.
    engine: Neighbours,
    bystanders: Neighbours,
}

impl Planning<'_> {
    /// Zeroes what the pending writes and the first `commands` do not overwrite at once.
    fn zeros<'a>(&mut self, batch: &Batch, commands: impl Iterator<Item = &'a Command>) {
        let mut long = RangeSet::new();
        for &zeros in &batch.zeros {
            match zeros.len() < LONG_ZEROS {
                true => self.fill(zeros, 0),
                false => long.insert(zeros.range()),
            }
        }
        if long.is_empty() {
            return;
        }
        let commands = commands.filter(|command| !matches!(command, Command::Marker(_)));
        let fills = commands.map_while(|command| match *command {
            Command::Fill { destination, .. } => Some(destination),
            _ => None,
        });
        let writes = batch.own_writes().filter(|stretch| stretch.len >= LONG_ZEROS);
        let writes = writes.flat_map(Stretch::transfers).map(|write| write.destination);
        for replaced in writes.chain(fills).filter(|extent| extent.len() >= LONG_ZEROS) {
            long.remove(replaced.start.next_multiple_of(4)..replaced.end & !3);
        }
        long.into_iter()
            .for_each(|range| self.fill(Extent { start: range.start, end: range.end }, 0));
    }

    fn commands(&mut self, (commands, records): CommandsOf<'_>) {
        let both_copy = |a: &_, b: &_| matches!((a, b), (Command::Copy(_), Command::Copy(_)));
        for run in commands.chunk_by(both_copy).flat_map(|run| run.chunks(MAX_BULK)) {
            if run.len() >= MIN_BULK && self.copy_in_bulk(run) {
                continue;
            }
            for command in run {
                match *command {
                    Command::Fill { destination, value } => self.fill(destination, value),
                    Command::Copy(copy) => {
                        let accesses = [(copy.source_extent(), false), (copy.destination, true)];
                        self.access(&accesses, Stages::TRANSFER);
                        copy.append_to(&mut self.planner.scratch.copies);
                    }
                    Command::Writes(ref range) => self.writes(records.stretches(range.clone())),
                    Command::Raw(ref raw) => self.raw(raw.handle, &raw.accesses, raw.stages),
                    Command::Marker(ref marker) => {
                        self.close_phase();
                        self.planner.plan.ops.push(Op::Marker(marker.clone()));
                    }
                }
            }
        }
    }

    /// Plans writes from host memory, of which the later wins.
    fn writes<'a>(&mut self, stretches: impl Iterator<Item = Stretch<'a>>) {
        for stretch in stretches {
            if stretch.places.len() < MIN_PACKED {
                self.unpack(stretch);
                continue;
            }
            for stretch in stretch.chunks(MAX_ENTRIES) {
                if !self.pack(stretch) {
                    stretch.chunks(MAX_BULK).for_each(|stretch| self.unpack(stretch));
                }
            }
        }
        self.write_unresolved();
    }

    #[inline(always)]
    fn unpack(&mut self, stretch: Stretch<'_>) {
        let unresolved = &mut self.planner.scratch.unresolved;
        stretch.transfers().for_each(|write| write.append_to(unresolved));
        if unresolved.len() >= MAX_BULK {
            self.write_unresolved();
        }
    }

    /// Gives a stretch a dispatch to itself, unless that is ruled out or would cost more.
    fn pack(&mut self, stretch: Stretch<'_>) -> bool {
        let Planner { tuning, hazards, scratch, .. } = &*self.planner;
        let (hull, count) = (stretch.hull(), stretch.places.len());
        if count < tuning.scatter_min_uploads || !Paths::can_pack(tuning, stretch, hull) {
            return false;
        }
        let follows_others = scratch.unresolved.len() > 8 * count
            || scratch.unresolved.iter().any(|earlier| earlier.destination.overlaps(hull));
        if count < ALWAYS_PACKED && (follows_others || hazards.conflicts(hull, true)) {
            return false;
        }
        if follows_others {
            self.write_unresolved();
        }
        let (mut paths, scratch) = self.paths();
        let packed = paths.pack((stretch, hull), &mut scratch.overlaps, &mut scratch.unresolved);
        let scatters = paths.scatters;
        self.dispatch(scatters);
        packed
    }

    /// Takes what shows of the unresolved transfers. The caller puts the list back, empty.
    fn resolve(&mut self) -> Option<(Vec<Transfer>, Survey)> {
        let Scratch { unresolved, overlaps, .. } = &mut self.planner.scratch;
        let survey = Survey::of(&*unresolved)?;
        overlaps.resolve(unresolved, &survey);
        Some((mem::take(unresolved), survey))
    }

    fn write_unresolved(&mut self) {
        let Some((mut writes, survey)) = self.resolve() else { return };
        // A few join the phase, where those of several commands may add up to a dispatch.
        if writes.len() < MIN_BULK {
            for &write in &writes {
                self.access(&[(write.destination, true)], Stages::TRANSFER);
                write.append_to(&mut self.planner.scratch.uploads);
            }
        } else {
            self.transfer_in_bulk(&mut writes, &survey, true);
        }
        writes.clear();
        self.planner.scratch.unresolved = writes;
    }

    /// Resolves overlaps among many copies, after which they need no check against each other. It refuses,
    /// and plans nothing, if one reads what any writes.
    fn copy_in_bulk(&mut self, commands: &[Command]) -> bool {
        let all = commands.iter().filter_map(Command::as_copy);
        all.clone().for_each(|copy| copy.append_to(&mut self.planner.scratch.unresolved));
        let Some((mut copies, survey)) = self.resolve() else { return true };
        let independent = !survey.source.overlaps(survey.destination) || {
            copies.sort_unstable_by_key(|copy| copy.destination.start);
            all.map(Transfer::source_extent).all(|read| {
                let next = copies.partition_point(|copy| copy.destination.end <= read.start);
                copies.get(next).is_none_or(|copy| !copy.destination.overlaps(read))
            })
        };
        if independent {
            self.transfer_in_bulk(&mut copies, &survey, false);
        }
        copies.clear();
        self.planner.scratch.unresolved = copies;
        independent
    }

    /// Plans transfers that do not conflict with each other.
    fn transfer_in_bulk(&mut self, transfers: &mut [Transfer], survey: &Survey, uploads: bool) {
        let hazards = &self.planner.hazards;
        let conflict = |read, written| {
            hazards.conflicts(written, true) || !uploads && hazards.conflicts(read, false)
        };
        if conflict(survey.source, survey.destination)
            && transfers.iter().any(|it| conflict(it.source_extent(), it.destination))
        {
            self.barrier();
        }
        let first = self.planner.plan.ops.len();
        let mut paths = self.paths().0;
        paths.choose(transfers, survey, uploads);
        let scatters = paths.scatters;
        let Planner { hazards, plan, .. } = &mut *self.planner;
        for op in &plan.ops[first..] {
            let transfers = match op {
                Op::Copy(regions) => &plan.regions[regions.clone()],
                Op::Update(update) => std::slice::from_ref(update),
                _ => &[],
            };
            for transfer in transfers {
                hazards.add(transfer.destination, true, Stages::TRANSFER);
                if !uploads {
                    hazards.add(transfer.source_extent(), false, Stages::TRANSFER);
                }
            }
        }
        self.dispatch(scatters);
    }

    fn paths(&mut self) -> (Paths<'_>, &mut Scratch) {
        let (Planner { tuning, plan, scratch, .. }, may_bind) = (&mut *self.planner, self.may_bind);
        (Paths { tuning, may_bind, plan, scatters: SmallVec::new() }, scratch)
    }

    /// A dispatch binds more than it touches, and the Khronos layer goes by what is bound. So it conflicts
    /// with all work on those bytes, and with the engine's on any shared buffer.
    fn dispatch(&mut self, scatters: impl IntoIterator<Item = Scatter>) {
        for scatter in scatters {
            if self.engine | self.bystanders != self.engine {
                self.follow_the_bystanders();
            }
            // Copy regions stand in for the dispatch if its table cannot be allocated.
            let stages = Stages::COMPUTE | Stages::TRANSFER;
            self.access(&[(scatter.source, false), (scatter.destination, true)], stages);
            self.planner.plan.ops.push(Op::Scatter(scatter));
        }
    }

    /// Widens the segment's first barrier, if it has one, so that no second is needed.
    fn follow_the_bystanders(&mut self) {
        let (after, after_writes) =
            (self.bystanders.engine_stages(), self.bystanders.engine_writes());
        let barrier = Barrier { after, after_writes, before: self.planner.own_stages };
        match self.planner.plan.ops.get_mut(self.start) {
            Some(Op::Barrier(first)) => *first |= barrier,
            _ => self.push(barrier),
        }
        self.engine |= self.bystanders;
    }

    fn raw(&mut self, handle: u64, accesses: &[(Extent, bool)], stages: Stages) {
        self.close_phase();
        let planner = &mut *self.planner;
        if !planner.own_stages.contains(stages) {
            // Earlier barriers did not make these stages wait.
            if planner.forgot_work {
                planner.hazards.assume_anything(Stages::TRANSFER);
            }
            planner.own_stages |= stages;
        }
        self.access(accesses, stages);
        self.planner.plan.ops.push(Op::Raw(handle));
    }

    fn fill(&mut self, destination: Extent, value: u32) {
        self.access(&[(destination, true)], Stages::TRANSFER);
        let fills = &mut self.planner.scratch.fills;
        match fills.last_mut() {
            Some((last, same)) if *same == value && last.end == destination.start => {
                last.end = destination.end
            }
            Some((last, same)) if *same == value && last.start == destination.end => {
                last.start = destination.start
            }
            _ => fills.push((destination, value)),
        }
    }

    /// Records the accesses of one command, after a barrier if any of them conflicts.
    #[inline(always)]
    fn access(&mut self, accesses: &[(Extent, bool)], stages: Stages) {
        let conflict = |planner: &Planner| {
            accesses.iter().any(|&(extent, write)| planner.hazards.conflicts(extent, write))
        };
        if conflict(self.planner) {
            self.barrier();
        }
        accesses
            .iter()
            .for_each(|&(extent, write)| self.planner.hazards.add(extent, write, stages));
    }

    fn close_phase(&mut self) {
        let (mut paths, Scratch { fills, uploads, copies, .. }) = self.paths();
        fills.drain(..).for_each(|(destination, value)| paths.fill(destination, value));
        for (list, are_uploads) in [(uploads, true), (copies, false)] {
            Survey::of(&*list).inspect(|survey| paths.choose(list, survey, are_uploads));
            list.clear();
        }
        let scatters = paths.scatters;
        self.dispatch(scatters);
    }

    /// Orders the engine's later work, and the host's, after the segment.
    fn end(&mut self, neighbours: Neighbours) {
        let after = self.planner.hazards.stages() | Stages::TRANSFER;
        if self.engine.includes_engine() {
            self.planner.hazards.clear();
            self.planner.forgot_work = true;
            let before = self.planner.own_stages | self.engine.engine_stages();
            self.push(Barrier { after, after_writes: true, before });
        }
        if neighbours.includes_host() {
            self.push(Barrier { after, after_writes: true, before: Stages::HOST });
        }
        let ops = &mut self.planner.plan.ops;
        ops.extend(neighbours.includes_reader().then_some(Op::Receipt));
        ops.push(Op::EndOfSegment);
    }

    fn barrier(&mut self) {
        self.close_phase();
        self.barrier_after(Neighbours::default());
    }

    /// Orders vkbuf's later commands after its earlier ones, and after the engine's work as `engine`
    /// describes it.
    fn barrier_after(&mut self, engine: Neighbours) {
        let planner = &mut *self.planner;
        let after_writes = !planner.hazards.is_empty() || engine.engine_writes();
        let (after, before) =
            (planner.hazards.clear() | engine.engine_stages(), planner.own_stages);
        if after != Stages::NONE {
            planner.forgot_work = true;
            self.push(Barrier { after, after_writes, before });
        }
    }

    /// Two barriers in a row become one.
    fn push(&mut self, barrier: Barrier) {
        match self.planner.plan.ops.last_mut() {
            Some(Op::Barrier(last)) => *last |= barrier,
            _ => self.planner.plan.ops.push(Op::Barrier(barrier)),
        }
    }
}
