//! Orders one submit: zeroing, then the pending writes, then the command buffers.
//!
//! Work collects in a phase for as long as nothing in it conflicts, so within a phase it can be
//! merged and regrouped freely. A conflict closes the phase and records a barrier.
//!
//! A barrier names only the stages in play. Each makes later work wait at all the stages that vkbuf
//! itself uses, so any later barrier from one of those also covers what came before the earlier one.

use std::collections::TryReserveError;
use std::mem::{self, discriminant};

use super::disjoint::Marks;
use super::hazards::Hazards;
use super::paths::Paths;
use super::survey::Survey;
use super::{
    Barrier, Batch, Command, Extent, Neighbours, Plan, Scatter, Stages, Step, Transfer, Tuning,
    writes,
};

/// Checking one copy against the hazards takes about 100 ns, and sorting it among many about 15.
const MIN_BULK: usize = 64;

/// Resolving overlaps among more than this costs more for each.
const MAX_BULK: usize = 1 << 18;

/// Each dispatch of a run with no barrier is checked against the earlier ones.
const MAX_RUN: usize = 16;

pub(crate) struct Planner {
    paths: Paths,
    hazards: Hazards,
    /// The stages of vkbuf's own commands, and of all raw commands so far.
    own_stages: Stages,
    /// A barrier has made `hazards` forget work that may still be running.
    forgot_work: bool,
    bystanders: Neighbours,
    /// The open phase.
    fills: Vec<(Extent, u32)>,
    uploads: Vec<Transfer>,
    copies: Vec<Transfer>,
    scatters: Vec<Scatter>,
    marks: Marks,
    resolved: Vec<Transfer>,
    scratch: [Vec<Transfer>; 2],
    plan: Plan,
}

impl Planner {
    /// A dispatch binds an extent only if `may_bind` has agreed.
    pub(crate) fn new(tuning: Tuning, may_bind: impl Fn(Extent) -> bool + Send + 'static) -> Self {
        Self {
            paths: Paths::new(tuning, may_bind),
            hazards: Hazards::default(),
            own_stages: Stages::TRANSFER
                | if tuning.scatter_max > 0 { Stages::COMPUTE } else { Stages::NONE },
            forgot_work: false,
            bystanders: Neighbours::default(),
            fills: Vec::new(),
            uploads: Vec::new(),
            copies: Vec::new(),
            scatters: Vec::new(),
            marks: Marks::default(),
            resolved: Vec::new(),
            scratch: Default::default(),
            plan: Plan::default(),
        }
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
        (self.fills, self.uploads, self.copies, self.marks) = Default::default();
        (self.resolved, self.scratch, self.plan) = Default::default();
    }

    /// Takes ahead the heap memory that a plan for very many `commands` needs, which could otherwise run
    /// out where that cannot be reported.
    pub(crate) fn make_room(&mut self, commands: usize) -> Result<(), TryReserveError> {
        if commands > MAX_BULK {
            self.plan.clear();
            self.plan.steps.try_reserve(2 * commands + MAX_BULK)?;
            self.plan.regions.try_reserve(commands + MAX_BULK)?;
            self.plan.table.try_reserve(commands + MAX_BULK)?;
        }
        Ok(())
    }

    /// Each list of commands comes with the address of its encoder's data.
    pub(crate) fn plan<'a>(
        &mut self,
        batch: &Batch,
        lists: impl Iterator<Item = (&'a [Command], u64)>,
    ) -> &Plan {
        self.plan.clear();
        self.bystanders = batch.bystanders | batch.neighbours.only_engine();
        if batch.neighbours.includes_engine() {
            self.barrier_after(batch.neighbours);
        }
        for &zeros in &batch.zeros {
            self.fill(zeros, 0);
        }
        self.bulk(&batch.writes, true);
        for (commands, data) in lists {
            let same_kind = |a: &Command, b: &Command| discriminant(a) == discriminant(b);
            commands
                .chunk_by(same_kind)
                .flat_map(|stretch| stretch.chunks(MAX_BULK))
                .for_each(|stretch| self.stretch(stretch, data));
        }
        self.close_phase();
        if batch.neighbours.includes_engine() {
            self.barrier_before(batch.neighbours);
        }
        if batch.neighbours.includes_host() {
            let after = self.hazards.stages() | Stages::TRANSFER;
            self.push(Barrier { after, after_writes: true, before: Stages::HOST });
        }
        &self.plan
    }

    /// Plans a stretch of commands of one kind, in bulk if there are many.
    fn stretch(&mut self, commands: &[Command], data: u64) {
        let transfer = |command: &Command| match *command {
            Command::Copy(copy) => Some(copy),
            Command::Write(write) => Some(Transfer { source: data + write.source, ..write }),
            _ => None,
        };
        if commands.len() >= MIN_BULK {
            let mut transfers = Vec::with_capacity(commands.len());
            commands.iter().map_while(transfer).for_each(|next| next.append_to(&mut transfers));
            if self.bulk(&transfers, matches!(commands[0], Command::Write(_))) {
                return;
            }
        }
        commands.iter().for_each(|command| self.command(command, data));
    }

    /// Resolves overlaps so that the later transfer wins, after which they need no check against
    /// each other. It refuses, and plans nothing, if there are none or one reads what any writes.
    fn bulk(&mut self, transfers: &[Transfer], uploads: bool) -> bool {
        if transfers.is_empty() {
            return false;
        }
        let survey = Survey::in_place(transfers);
        let independent = uploads || survey.as_ref().is_some_and(|it| !it.may_feed_itself());
        let disjoint = |marks: &mut Marks| {
            writes::ascend(transfers)
                || transfers.len() >= MIN_BULK && marks.proves_disjoint(transfers, survey.as_ref())
        };
        if independent && disjoint(&mut self.marks) {
            self.add_runs(transfers, survey, uploads);
            return true;
        }
        let mut runs = mem::take(&mut self.resolved);
        writes::resolve(transfers, &mut runs, &mut self.scratch[0]);
        let fits = independent
            || !transfers.iter().any(|copy| writes::overlaps(&runs, copy.source_extent()));
        if fits {
            self.add_runs(&runs, None, uploads);
        }
        runs.clear();
        self.resolved = runs;
        fits
    }

    /// Plans transfers that do not conflict with each other, and closes the phase.
    fn add_runs(&mut self, runs: &[Transfer], survey: Option<Survey<'_>>, uploads: bool) {
        let read = |copy: &Transfer| (!uploads).then(|| copy.source_extent());
        let conflicts = |run: &Transfer| {
            self.hazards.conflicts(run.destination, true)
                || read(run).is_some_and(|read| self.hazards.conflicts(read, false))
        };
        if !self.hazards.is_empty() && runs.iter().any(conflicts) {
            self.barrier();
        }
        let steps = self.plan.steps.len();
        let Self { paths, plan, scatters, scratch, .. } = self;
        match survey {
            Some(survey) => paths.choose(&survey, uploads, plan, scatters),
            None => paths.choose(&Survey::of(runs, scratch), uploads, plan, scatters),
        }
        // The barrier before a dispatch would forget these at once, so only their stage matters.
        if !self.scatters.is_empty() && self.plan.steps.len() > steps {
            self.hazards.assume_anything(Stages::TRANSFER);
        }
        for run in runs.iter().take_while(|_| self.scatters.is_empty()) {
            self.hazards.add(run.destination, true, Stages::TRANSFER);
            read(run).inspect(|&read| self.hazards.add(read, false, Stages::TRANSFER));
        }
        self.close_phase();
    }

    fn command(&mut self, command: &Command, data: u64) {
        match *command {
            Command::Fill { destination, value } => self.fill(destination, value),
            Command::Copy(copy) => {
                self.access(
                    &[(copy.source_extent(), false), (copy.destination, true)],
                    Stages::TRANSFER,
                );
                copy.append_to(&mut self.copies);
            }
            Command::Write(write) => {
                self.access(&[(write.destination, true)], Stages::TRANSFER);
                Transfer { source: data + write.source, ..write }.append_to(&mut self.uploads);
            }
            Command::Raw(ref raw) => {
                self.close_phase();
                if !self.own_stages.contains(raw.stages) {
                    // Earlier barriers did not make these stages wait.
                    if self.forgot_work {
                        self.hazards.assume_anything(Stages::TRANSFER);
                    }
                    self.own_stages |= raw.stages;
                }
                self.access(&raw.accesses, raw.stages);
                self.plan.steps.push(Step::Raw(raw.handle));
            }
            Command::Marker(ref marker) => {
                self.close_phase();
                self.plan.steps.push(Step::Marker(marker.clone()));
            }
        }
    }

    fn fill(&mut self, destination: Extent, value: u32) {
        self.access(&[(destination, true)], Stages::TRANSFER);
        match self.fills.last_mut() {
            Some((last, same)) if *same == value && last.end == destination.start => {
                last.end = destination.end
            }
            Some((last, same)) if *same == value && last.start == destination.end => {
                last.start = destination.start
            }
            _ => self.fills.push((destination, value)),
        }
    }

    /// Records the accesses of one command, after a barrier if any of them conflicts.
    #[inline(always)]
    fn access(&mut self, accesses: &[(Extent, bool)], stages: Stages) {
        if accesses.iter().any(|&(extent, write)| self.hazards.conflicts(extent, write)) {
            self.barrier();
        }
        accesses.iter().for_each(|&(extent, write)| self.hazards.add(extent, write, stages));
    }

    fn close_phase(&mut self) {
        for (destination, value) in self.fills.drain(..) {
            self.paths.fill(destination, value, &mut self.plan);
        }
        for (list, uploads) in [(&mut self.uploads, true), (&mut self.copies, false)] {
            if !list.is_empty() {
                let survey = Survey::of(list, &mut self.scratch);
                self.paths.choose(&survey, uploads, &mut self.plan, &mut self.scatters);
            }
            list.clear();
        }
        // A dispatch binds more than it touches, and the Khronos layer goes by what is bound.
        let mut scatters = mem::take(&mut self.scatters);
        let mut rest = &scatters[..];
        while !rest.is_empty() {
            let clashes = |&next: &usize| rest[..next].iter().any(|it| it.clashes(&rest[next]));
            let most = rest.len().min(MAX_RUN);
            let run;
            (run, rest) = rest.split_at((1..most).find(clashes).unwrap_or(most));
            self.barrier_after(self.bystanders);
            self.plan.steps.extend(run.iter().cloned().map(Step::Scatter));
            // Copy regions stand in for the dispatch if its table cannot be allocated.
            self.hazards.assume_anything(Stages::COMPUTE | Stages::TRANSFER);
            if self.bystanders.includes_engine() {
                self.barrier_before(self.bystanders);
            }
        }
        scatters.clear();
        self.scatters = scatters;
    }

    fn barrier(&mut self) {
        self.close_phase();
        self.barrier_after(Neighbours::default());
    }

    /// Orders vkbuf's later commands after its earlier ones, and after the engine's work as `engine`
    /// describes it.
    fn barrier_after(&mut self, engine: Neighbours) {
        let after_writes = !self.hazards.is_empty() || engine.engine_writes();
        let after = self.hazards.clear() | engine.engine_stages();
        if after != Stages::NONE {
            self.forgot_work = true;
            self.push(Barrier { after, after_writes, before: self.own_stages });
        }
    }

    /// Orders vkbuf's later commands, and the engine's later work, after vkbuf's earlier commands.
    fn barrier_before(&mut self, engine: Neighbours) {
        let after = self.hazards.clear() | Stages::TRANSFER;
        self.forgot_work = true;
        let before = self.own_stages | engine.engine_stages();
        self.push(Barrier { after, after_writes: true, before });
    }

    /// Two barriers in a row become one.
    fn push(&mut self, barrier: Barrier) {
        match self.plan.steps.last_mut() {
            Some(Step::Barrier(last)) => *last |= barrier,
            _ => self.plan.steps.push(Step::Barrier(barrier)),
        }
    }
}
