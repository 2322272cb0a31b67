//! What orders work on one queue after work on the other, and the conflicts that nothing orders.
//!
//! Only two things do: a wait for a semaphore that the earlier work signals, and a submit made after
//! the host has seen that work finish. Having merely run earlier does not. Each submit is judged when
//! it runs, so a wait may be submitted before its signal.

use ash::vk;
use rangemap::RangeSet;

use super::Family;
use super::hazards::Access;
use super::memory::Span;
use super::state::Object;

/// For each queue, the number of the last submit that is known to have finished.
#[derive(Clone, Copy, Default)]
pub(super) struct Known([u64; 2]);

impl Known {
    pub fn covers(self, family: Family, submit: u64) -> bool {
        submit <= self.last(family)
    }

    pub fn last(self, family: Family) -> u64 {
        self.0[family as usize]
    }

    /// A signal covers all earlier submits on its queue, so one number stands for them.
    pub fn with(mut self, family: Family, submit: u64) -> Self {
        self.0[family as usize] = self.last(family).max(submit);
        self
    }

    pub fn learn(&mut self, other: Self) {
        self.0 = [0, 1].map(|index| self.0[index].max(other.0[index]));
    }

    fn common(self, other: Self) -> Self {
        Self([0, 1].map(|index| self.0[index].min(other.0[index])))
    }
}

/// The bytes that one submit uses.
#[derive(Default)]
pub(super) struct Footprint {
    pub touched: RangeSet<u64>,
    pub written: RangeSet<u64>,
}

impl Footprint {
    pub fn add(&mut self, access: Access, span: &Span) {
        self.touched.insert(span.clone());
        if access.writes() {
            self.written.insert(span.clone());
        }
    }

    fn conflict(&self, other: &Self) -> Option<Span> {
        let mut ours = self.written.intersection(&other.touched);
        ours.next().or_else(|| other.written.intersection(&self.touched).next())
    }
}

/// A semaphore or fence that has been signalled, and what a wait for it proves.
struct Signal {
    object: Object,
    /// 0 for a fence or a binary semaphore.
    value: u64,
    proves: Known,
}

#[derive(Default)]
pub(super) struct Order {
    /// What the host has seen, on any thread.
    pub host: Known,
    /// What the last submit to run on each queue proves by finishing.
    finished: [Known; 2],
    /// What the waits that have run on each queue prove for its later submits.
    waited: [Known; 2],
    signals: Vec<Signal>,
    /// The submits that have run, while a later one may still not know it.
    recent: Vec<(Family, u64, Footprint)>,
}

impl Order {
    /// Judges a submit that is about to run, and gives bytes over which it races with the other queue.
    pub fn run(
        &mut self,
        (family, number): (Family, u64),
        known: Known,
        waits: &[(vk::Semaphore, u64)],
        footprint: Footprint,
    ) -> Option<Span> {
        let waited = &mut self.waited[family as usize];
        waited.learn(known);
        for &(semaphore, value) in waits {
            let satisfies = |s: &Signal| s.object == Object::of(semaphore) && s.value >= value;
            if let Some(index) = self.signals.iter().position(satisfies) {
                waited.learn(self.signals[index].proves);
                if value == 0 {
                    self.signals.remove(index);
                }
            }
        }
        let race = (self.recent.iter())
            .filter(|&&(other, submit, _)| other != family && !waited.covers(other, submit))
            .find_map(|(.., earlier)| earlier.conflict(&footprint));
        self.finished[family as usize] = waited.with(family, number);
        self.recent.push((family, number, footprint));
        race
    }

    /// Notes a signal by the submit that has just run on `by`, or else by the host.
    pub fn signal(&mut self, object: Object, value: u64, by: Option<Family>) {
        let proves = by.map_or(self.host, |family| self.finished[family as usize]);
        self.signals.push(Signal { object, value, proves });
    }

    pub fn host_saw(&mut self, object: Object, value: u64) {
        for signal in self.signals.iter().filter(|s| s.object == object && s.value <= value) {
            self.host.learn(signal.proves);
        }
    }

    pub fn host_saw_idle(&mut self, family: Family) {
        self.host.learn(self.finished[family as usize]);
    }

    /// Drops the signals of an object that is destroyed or reset.
    pub fn forget(&mut self, object: Object) {
        self.signals.retain(|signal| signal.object != object);
    }

    /// Drops what the host and every held submit already know.
    pub fn prune(&mut self, held: impl Iterator<Item = Known>) {
        let all = held.fold(self.host, Known::common);
        self.recent.retain(|&(family, submit, _)| !all.covers(family, submit));
        self.signals.retain(|signal| signal.proves.common(all).0 != signal.proves.0);
    }
}
