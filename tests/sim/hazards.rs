//! Vulkan's barrier rules, to the byte and across submits. lavapipe runs commands one after
//! another, so a missing barrier would never show in its results.
//!
//! Earlier accesses are kept in groups that the same barriers have followed. Every barrier counts
//! as global. Conflicts between two queues are left to `order`.

use ash::vk::{self, AccessFlags as Mask, PipelineStageFlags as Stages};
use rangemap::RangeSet;

use super::Family;
use super::memory::Span;
use super::order::Known;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    TransferRead,
    TransferWrite,
    ShaderRead,
    ShaderWrite,
    HostRead,
    HostWrite,
}

use Access::{HostRead, HostWrite, ShaderRead, ShaderWrite, TransferRead, TransferWrite};

const ACCESSES: [Access; 6] =
    [TransferRead, TransferWrite, ShaderRead, ShaderWrite, HostRead, HostWrite];
const DEVICE_STAGES: Stages = Stages::from_raw(!Stages::HOST.as_raw());

impl Access {
    pub fn writes(self) -> bool {
        matches!(self, TransferWrite | ShaderWrite)
    }

    fn stage(self) -> Stages {
        match self {
            TransferRead | TransferWrite => Stages::TRANSFER,
            ShaderRead | ShaderWrite => Stages::COMPUTE_SHADER,
            HostRead | HostWrite => Stages::HOST,
        }
    }

    fn mask(self) -> Mask {
        match self {
            TransferRead => Mask::TRANSFER_READ | Mask::MEMORY_READ,
            TransferWrite => Mask::TRANSFER_WRITE | Mask::MEMORY_WRITE,
            ShaderRead => Mask::SHADER_READ | Mask::MEMORY_READ,
            ShaderWrite => Mask::SHADER_WRITE | Mask::MEMORY_WRITE,
            HostRead => Mask::HOST_READ | Mask::MEMORY_READ,
            HostWrite => Mask::HOST_WRITE | Mask::MEMORY_WRITE,
        }
    }
}

/// One side of a barrier.
#[derive(Clone, Copy)]
pub(super) struct Scope(pub Stages, pub vk::AccessFlags);

impl Scope {
    /// Its stages, where `ALL_COMMANDS` and `also_all` stand for every one on the device.
    fn stages(self, also_all: Stages) -> Stages {
        match self.0.intersects(Stages::ALL_COMMANDS | also_all) {
            true => self.0 | DEVICE_STAGES,
            false => self.0,
        }
    }

    fn covers(self, access: Access) -> bool {
        self.stages(Stages::empty()).contains(access.stage()) && self.1.intersects(access.mask())
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Status {
    access: Access,
    family: Family,
    /// The submit that made these accesses, or 0 once it has finished.
    submit: u64,
    /// The stages that wait for them.
    followers: Stages,
    available: bool,
    /// For writes, whether each of `ACCESSES` sees them.
    visible: [bool; 6],
}

#[derive(Default)]
pub(super) struct Hazards {
    groups: Vec<(Status, RangeSet<u64>)>,
}

impl Hazards {
    /// An earlier access that `access` to `span` would race with.
    pub fn conflict(&self, family: Family, access: Access, span: &Span) -> Option<Access> {
        let races = |earlier: &Status| match earlier.access.writes() {
            true => !earlier.visible[access as usize],
            false => access.writes() && !earlier.followers.contains(access.stage()),
        };
        let mut groups = self.groups.iter().filter(|(earlier, _)| earlier.family == family);
        let found = groups.find(|(earlier, spans)| races(earlier) && spans.overlaps(span));
        found.map(|(earlier, _)| earlier.access)
    }

    pub fn record(&mut self, (family, submit): (Family, u64), access: Access, span: &Span) {
        if access.writes() {
            self.forget(span);
        }
        let status = Status {
            access,
            family,
            submit,
            followers: Stages::empty(),
            available: false,
            visible: [false; 6],
        };
        self.group(status).insert(span.clone());
    }

    pub fn forget(&mut self, span: &Span) {
        for (_, spans) in &mut self.groups {
            if spans.overlaps(span) {
                spans.remove(span.clone());
            }
        }
    }

    /// Applies a barrier in a submit on `family` that follows `after`, and gives the written bytes that
    /// it makes ready for each access by the host.
    pub fn barrier(
        &mut self,
        family: Family,
        after: Known,
        source: Scope,
        target: Scope,
    ) -> Vec<(Access, Span)> {
        let mut shown = Vec::new();
        self.update(|status, spans| {
            let waits_for = source.stages(Stages::BOTTOM_OF_PIPE);
            let (available, accesses) = if status.family != family {
                // A semaphore has made them available. The barrier does nothing for their own queue.
                let finished = after.covers(status.family, status.submit);
                (finished && status.access.writes(), &ACCESSES[HostRead as usize..])
            } else if waits_for.intersects(status.access.stage() | status.followers) {
                status.followers |= target.stages(Stages::TOP_OF_PIPE);
                status.available |= status.access.writes() && source.covers(status.access);
                (status.available, &ACCESSES[..])
            } else {
                return;
            };
            for &access in accesses {
                let visible = &mut status.visible[access as usize];
                if available && target.covers(access) && !*visible {
                    *visible = true;
                    if access.stage() == Stages::HOST {
                        shown.extend(spans.iter().map(|span| (access, span.clone())));
                    }
                }
            }
        });
        shown
    }

    /// Orders all later work on `family` after its submits up to `submit`, as a semaphore does.
    pub fn finish(&mut self, family: Family, submit: u64) {
        self.update(|status, _| {
            if status.family == family && status.submit <= submit {
                status.submit = 0;
                status.followers = DEVICE_STAGES;
                status.available = status.access.writes();
                status.visible[..HostRead as usize].fill(true);
            }
        });
    }

    /// Changes each group's status, merges the groups that then agree, and drops the harmless.
    fn update(&mut self, mut change: impl FnMut(&mut Status, &RangeSet<u64>)) {
        for (mut status, mut spans) in std::mem::take(&mut self.groups) {
            change(&mut status, &spans);
            let harmless = match status.access.writes() {
                true => status.visible == [true; 6],
                false => status.followers.contains(Stages::TRANSFER | Stages::COMPUTE_SHADER),
            };
            if !harmless && !spans.is_empty() {
                let group = self.group(status);
                if group.len() < spans.len() {
                    std::mem::swap(group, &mut spans);
                }
                group.extend(spans);
            }
        }
    }

    fn group(&mut self, status: Status) -> &mut RangeSet<u64> {
        let found = self.groups.iter().position(|(other, _)| *other == status);
        let index = found.unwrap_or_else(|| {
            self.groups.push((status, RangeSet::new()));
            self.groups.len() - 1
        });
        &mut self.groups[index].1
    }
}
