//! Queues that run work as late as they may, so that "in flight" lasts and can be checked.
//!
//! A submit is analysed at once and then held. It reaches the driver, and finishes there, when a
//! thread waits for it, after a few polls, or when too many are held. Meanwhile the host-visible
//! bytes that it uses are watched against a copy. The driver's one queue serves both families.

use std::collections::{BTreeSet, VecDeque};

use ash::prelude::VkResult;
use ash::vk::{self, Handle};
use rangemap::RangeSet;

use super::commands::Command;
use super::hazards::{Access, Hazards};
use super::memory::Span;
use super::order::{Footprint, Known, Order};
use super::state::{Object, State};
use super::{Check, Family};

/// Few enough that a loop of polls ends, and enough that a single poll finds the device busy.
const POLLS_PER_SUBMIT: u32 = 4;
const MAX_HELD: usize = 12;

pub(super) enum Effect {
    Wrote(Span),
    /// A barrier has made written bytes ready for this access by the host.
    Shown(Access, Span),
}

#[derive(Default)]
pub(super) struct Submit {
    pub family: Family,
    /// Counts the submits of both queues, from 1.
    pub number: u64,
    /// The submits that it was known to follow when it was made.
    pub after: Known,
    /// Semaphores with their values, 0 for a binary one.
    pub waits: Vec<(vk::Semaphore, u64)>,
    pub wait_stages: Vec<vk::PipelineStageFlags>,
    pub signals: Vec<(vk::Semaphore, u64)>,
    pub command_buffers: Vec<vk::CommandBuffer>,
    pub fence: vk::Fence,
    pub objects: BTreeSet<Object>,
    pub effects: Vec<Effect>,
    pub footprint: Footprint,
    /// The host-visible bytes that it uses, and what they should hold.
    pub watched: Vec<(Span, Vec<u8>)>,
}

impl Submit {
    /// Whether it brings `semaphore` to `value` or beyond.
    pub fn signals(&self, semaphore: vk::Semaphore, value: u64) -> bool {
        self.signals.iter().any(|&(signal, to)| signal == semaphore && to >= value)
    }
}

#[derive(Default)]
pub(super) struct Queue {
    /// Those of both families, oldest first.
    pub held: VecDeque<Submit>,
    submits: u64,
    /// By family, as are `after` and `stalls`.
    polls: [u32; 2],
    /// That of the last submit.
    after: [Known; 2],
    pub hazards: Hazards,
    pub order: Order,
    pub stalls: [usize; 2],
    pub waiters: usize,
    pub lost: bool,
    loss_reported: bool,
    pub loss_is_silent: bool,
}

impl Queue {
    pub fn lose(&mut self) {
        self.lost = true;
        self.held.clear();
    }

    /// No wait and no poll will report this loss.
    pub fn lose_silently(&mut self) {
        self.lose();
        self.loss_is_silent = true;
    }

    /// Fails for a lost device, except in a wait that comes after the loss was reported.
    pub fn check_loss(&mut self, waiting: bool) -> VkResult<()> {
        let reports = self.lost && !self.loss_is_silent;
        match reports && !(std::mem::replace(&mut self.loss_reported, true) && waiting) {
            true => Err(vk::Result::ERROR_DEVICE_LOST),
            false => Ok(()),
        }
    }

    /// The first held submit that would satisfy a wait.
    fn signaller(&self, (semaphore, value): (vk::Semaphore, u64)) -> Option<&Submit> {
        self.held.iter().find(|submit| submit.signals(semaphore, value))
    }

    /// Numbers a new submit, and works out what it follows.
    fn place(&mut self, submit: &mut Submit) {
        self.submits += 1;
        let mut after = self.after[submit.family as usize];
        after.learn(self.order.host);
        for earlier in submit.waits.iter().filter_map(|&wait| self.signaller(wait)) {
            after.learn(earlier.after.with(earlier.family, earlier.number));
        }
        if !submit.waits.is_empty() {
            self.hazards.finish(submit.family, after.last(submit.family));
        }
        self.after[submit.family as usize] = after;
        (submit.number, submit.after) = (self.submits, after);
    }
}

impl State {
    /// Reports if unfinished work needs `object`, and then gets that work out of harm's way.
    pub fn require_idle(&mut self, object: Object, name: &str) {
        if self.queue.held.iter().any(|submit| submit.objects.contains(&object)) {
            self.report(Check::InUse, format!("{name} on {object:?}, which is in flight"));
            while self.run_next() {}
            self.queue.held.clear();
        }
    }

    pub fn hold(&mut self, mut submit: Submit) {
        self.queue.place(&mut submit);
        let family = submit.family;
        let semaphores = submit.waits.iter().chain(&submit.signals);
        submit.objects.extend(semaphores.map(|&(semaphore, _)| Object::of(semaphore)));

        for handle in std::mem::take(&mut submit.command_buffers) {
            let recording = self.recordings.buffers[&handle].clone();
            let alive = |object: &Object| {
                let sets = &self.recordings.sets;
                self.objects.contains(object) || sets.keys().any(|&set| Object::of(set) == *object)
            };
            if !recording.ended || !recording.objects.iter().all(alive) {
                self.report(Check::InUse, format!("{handle:?} is unfinished or lost an object"));
                continue;
            }
            self.check_family(&recording, family);
            submit.command_buffers.push(handle);
            submit.objects.extend(recording.objects.into_iter().chain([Object::of(handle)]));
            for command in recording.commands {
                self.analyse(command, &mut submit);
            }
        }
        let copy = |span: &Span| Some((span.clone(), self.memory.bytes(span)?.to_vec()));
        submit.watched = submit.footprint.touched.iter().filter_map(copy).collect();
        self.queue.held.push_back(submit);
        if self.queue.held.iter().filter(|held| held.family == family).count() > MAX_HELD {
            self.advance(family);
        }
    }

    fn analyse(&mut self, command: Command, submit: &mut Submit) {
        let accesses = match command {
            Command::Touch(accesses) => accesses,
            Command::Scatter(bindings, shape) => self.decode_scatter(bindings, shape),
            Command::Barrier(source, target) => {
                let shown = self.queue.hazards.barrier(submit.family, submit.after, source, target);
                let effects = shown.into_iter().map(|(to, span)| Effect::Shown(to, span));
                return submit.effects.extend(effects);
            }
        };
        for (access, span) in &accesses {
            if let Some(earlier) = self.queue.hazards.conflict(submit.family, *access, span) {
                self.report(Check::Hazard, format!("{access:?} of {span:x?} after {earlier:?}"));
            }
        }
        for (access, span) in accesses {
            self.queue.hazards.record((submit.family, submit.number), access, &span);
            submit.footprint.add(access, &span);
            if access.writes() {
                submit.effects.push(Effect::Wrote(span));
            }
        }
    }

    /// The queues that hold a `needed` submit, or else the main one.
    pub fn families_of(&self, needed: impl Fn(&Submit) -> bool) -> Vec<Family> {
        let has = |family| self.queue.held.iter().any(|s| s.family == family && needed(s));
        let found = Vec::from_iter(Family::BOTH.into_iter().filter(|&family| has(family)));
        if found.is_empty() { vec![Family::Main] } else { found }
    }

    /// Runs one submit of either queue. False if none can run.
    pub fn run_next(&mut self) -> bool {
        Family::BOTH.into_iter().any(|family| self.run_oldest(family))
    }

    /// Runs the oldest submit of `family`, or that of the other queue if it waits for that queue.
    pub fn advance(&mut self, family: Family) -> bool {
        if self.run_oldest(family) {
            return true;
        }
        let oldest = self.queue.held.iter().find(|submit| submit.family == family);
        let mut waits = oldest.into_iter().flat_map(|submit| &submit.waits);
        let other = waits.find_map(|&wait| {
            let signaller = self.queue.signaller(wait).filter(|_| !self.is_reached(wait));
            signaller.map(|submit| submit.family).filter(|&other| other != family)
        });
        other.is_some_and(|other| self.run_oldest(other))
    }

    fn is_reached(&self, (semaphore, value): (vk::Semaphore, u64)) -> bool {
        // SAFETY: `require_idle` keeps the semaphores of held submits alive.
        value > 0
            && unsafe { self.driver.device.get_semaphore_counter_value(semaphore) }.unwrap()
                >= value
    }

    /// Runs the oldest submit of `family` to its end. False if there is none, or it must wait.
    fn run_oldest(&mut self, family: Family) -> bool {
        let held = &self.queue.held;
        let Some(index) = held.iter().position(|submit| submit.family == family) else {
            return false;
        };
        // A binary semaphore's signal is always submitted before its wait.
        let is_met = |&(semaphore, value): &(_, u64)| match value {
            0 => !held.range(..index).any(|earlier| earlier.signals(semaphore, 0)),
            _ => self.is_reached((semaphore, value)),
        };
        if self.queue.stalls[family as usize] > 0 || !held[index].waits.iter().all(is_met) {
            return false;
        }
        let mut submit = self.queue.held.remove(index).unwrap();
        for (span, expected) in &submit.watched {
            self.check_unchanged(span, expected);
        }
        // What this submit changes, later ones must expect to have changed.
        let mut later = std::mem::take(&mut self.queue.held);
        let changes: RangeSet<u64> = (submit.effects.iter())
            .map(|(Effect::Wrote(span) | Effect::Shown(_, span))| span.clone())
            .collect();
        let affected: Vec<_> = (later.iter_mut().flat_map(|submit| &mut submit.watched))
            .filter(|(span, _)| changes.overlaps(span))
            .collect();
        for (span, expected) in &affected {
            self.check_unchanged(span, expected);
        }

        self.memory.restore();
        changes.iter().for_each(|span| self.check_unreleased(span));
        self.execute(&submit);
        for effect in &submit.effects {
            match effect {
                Effect::Wrote(span) => {
                    self.memory.evict(span);
                    self.memory.device_wrote(span);
                }
                Effect::Shown(Access::HostRead, span) => self.memory.show(span),
                Effect::Shown(_, span) => self.memory.release(span),
            }
        }
        self.memory.remember(&changes);
        self.memory.withhold();

        for (span, expected) in affected {
            expected.copy_from_slice(self.memory.bytes(span).unwrap());
        }
        self.queue.held = later;
        self.queue.hazards.finish(family, submit.number);
        self.queue.polls[family as usize] = 0;
        if self.profile.transfer_queue {
            self.check_order(&mut submit);
        }
        true
    }

    fn check_order(&mut self, submit: &mut Submit) {
        let (Queue { order, held, .. }, family) = (&mut self.queue, submit.family);
        let footprint = std::mem::take(&mut submit.footprint);
        let race = order.run((family, submit.number), submit.after, &submit.waits, footprint);
        for &(semaphore, value) in &submit.signals {
            order.signal(Object::of(semaphore), value, Some(family));
        }
        if !submit.fence.is_null() {
            order.signal(Object::of(submit.fence), 0, Some(family));
        }
        order.prune(held.iter().map(|held| held.after));
        if let Some(span) = race {
            let detail = format!("{family:?} uses {span:x?} with no wait for the other queue");
            self.report(Check::Hazard, detail);
        }
    }

    fn check_unchanged(&mut self, span: &Span, expected: &[u8]) {
        if self.memory.bytes(span).is_some_and(|bytes| bytes != expected) {
            self.report(Check::HostWrite, format!("{span:x?} changed while in flight"));
        }
    }

    fn execute(&self, submit: &Submit) {
        let (waits, wait_values): (Vec<_>, Vec<_>) = submit.waits.iter().copied().unzip();
        let (signals, signal_values): (Vec<_>, Vec<_>) = submit.signals.iter().copied().unzip();
        let mut values = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&wait_values)
            .signal_semaphore_values(&signal_values);
        let info = vk::SubmitInfo::default()
            .wait_semaphores(&waits)
            .wait_dst_stage_mask(&submit.wait_stages)
            .command_buffers(&submit.command_buffers)
            .signal_semaphores(&signals)
            .push_next(&mut values);
        let (real, queue) = (&self.driver.device, self.driver.queue);
        // SAFETY: `require_idle` kept its objects alive, and the simulation's lock guards the queue.
        unsafe {
            real.queue_submit(queue, &[info], submit.fence).unwrap();
            real.queue_wait_idle(queue).unwrap();
        }
    }

    /// Counts a poll that the `needed` submits would answer.
    pub fn poll(&mut self, needed: impl Fn(&Submit) -> bool) -> VkResult<()> {
        self.queue.check_loss(false)?;
        for family in self.families_of(needed) {
            self.queue.polls[family as usize] += 1;
            if self.queue.polls[family as usize] >= POLLS_PER_SUBMIT {
                self.advance(family);
            }
        }
        Ok(())
    }
}
