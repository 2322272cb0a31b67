//! A queue that runs work as late as it may, so that "in flight" lasts and can be checked.
//!
//! A submit is analysed at once and then held. It reaches the driver, and finishes there, when a
//! thread waits for it, after a few polls, or when too many are held. Meanwhile the host-visible
//! bytes that it uses are watched against a copy.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use ash::prelude::VkResult;
use ash::vk::{self, Handle};
use rangemap::RangeSet;

use super::Check;
use super::commands::Command;
use super::hazards::Hazards;
use super::memory::Span;
use super::state::{Object, Shared, State, array, chained, try_call};

/// Few enough that a loop of polls ends, and enough that a single poll finds the device busy.
const POLLS_PER_SUBMIT: u32 = 4;
const MAX_HELD: usize = 12;

enum Effect {
    Wrote(Span),
    Shown(Span),
}

#[derive(Default)]
struct Submit {
    number: u64,
    /// Semaphores with their values, 0 for a binary one.
    waits: Vec<(vk::Semaphore, u64)>,
    wait_stages: Vec<vk::PipelineStageFlags>,
    signals: Vec<(vk::Semaphore, u64)>,
    command_buffers: Vec<vk::CommandBuffer>,
    fence: vk::Fence,
    objects: BTreeSet<Object>,
    effects: Vec<Effect>,
    /// The host-visible bytes that it uses, and what they should hold.
    watched: Vec<(Span, Vec<u8>)>,
}

#[derive(Default)]
pub(super) struct Queue {
    held: VecDeque<Submit>,
    submits: u64,
    polls: u32,
    pub hazards: Hazards,
    pub stalls: usize,
    pub waiters: usize,
    pub lost: bool,
    loss_reported: bool,
}

impl Queue {
    pub fn lose(&mut self) {
        self.lost = true;
        self.held.clear();
    }

    /// Fails for a lost device, except in a wait that comes after the loss was reported.
    fn check_loss(&mut self, waiting: bool) -> VkResult<()> {
        match self.lost && !(std::mem::replace(&mut self.loss_reported, true) && waiting) {
            true => Err(vk::Result::ERROR_DEVICE_LOST),
            false => Ok(()),
        }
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

    fn hold(&mut self, mut submit: Submit) {
        self.queue.submits += 1;
        submit.number = self.queue.submits;
        for &(semaphore, value) in &submit.waits {
            let satisfies = |&(signal, to): &(_, _)| signal == semaphore && to >= value;
            let mut held = self.queue.held.iter();
            if let Some(earlier) = held.find(|earlier| earlier.signals.iter().any(satisfies)) {
                self.queue.hazards.finish(earlier.number);
            }
        }
        let semaphores = submit.waits.iter().chain(&submit.signals);
        submit.objects.extend(semaphores.map(|&(semaphore, _)| Object::of(semaphore)));

        let mut touched = RangeSet::new();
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
            submit.command_buffers.push(handle);
            submit.objects.extend(recording.objects.into_iter().chain([Object::of(handle)]));
            for command in recording.commands {
                self.analyse(command, &mut submit, &mut touched);
            }
        }
        let copy = |span| Some((Span::clone(&span), self.memory.bytes(&span)?.to_vec()));
        submit.watched = touched.into_iter().filter_map(copy).collect();
        self.queue.held.push_back(submit);
        if self.queue.held.len() > MAX_HELD {
            self.run_next();
        }
    }

    fn analyse(&mut self, command: Command, submit: &mut Submit, touched: &mut RangeSet<u64>) {
        let accesses = match command {
            Command::Touch(accesses) => accesses,
            Command::Scatter(bindings) => self.decode_scatter(bindings),
            Command::Barrier(source, target) => {
                let shown = self.queue.hazards.barrier(source, target);
                return submit.effects.extend(shown.into_iter().map(Effect::Shown));
            }
        };
        for (access, span) in &accesses {
            if let Some(earlier) = self.queue.hazards.conflict(*access, span) {
                self.report(Check::Hazard, format!("{access:?} of {span:x?} after {earlier:?}"));
            }
        }
        for (access, span) in accesses {
            self.queue.hazards.record(submit.number, access, &span);
            touched.insert(span.clone());
            if access.writes() {
                submit.effects.push(Effect::Wrote(span));
            }
        }
    }

    /// Runs the oldest held submit to its end. False if there is none, or it must wait.
    pub fn run_next(&mut self) -> bool {
        let real = &self.driver.device;
        // SAFETY: `require_idle` keeps the semaphores of held submits alive.
        let reached = |&(semaphore, value): &(_, u64)| unsafe {
            value == 0 || real.get_semaphore_counter_value(semaphore).unwrap() >= value
        };
        let ready = |submit: &Submit| submit.waits.iter().all(reached);
        if self.queue.stalls > 0 || !self.queue.held.front().is_some_and(ready) {
            return false;
        }
        let submit = self.queue.held.pop_front().unwrap();
        for (span, expected) in &submit.watched {
            self.check_unchanged(span, expected);
        }
        // What this submit changes, later ones must expect to have changed.
        let mut later = std::mem::take(&mut self.queue.held);
        let changes: RangeSet<u64> = (submit.effects.iter())
            .map(|(Effect::Wrote(span) | Effect::Shown(span))| span.clone())
            .collect();
        let affected: Vec<_> = (later.iter_mut().flat_map(|submit| &mut submit.watched))
            .filter(|(span, _)| changes.overlaps(span))
            .collect();
        for (span, expected) in &affected {
            self.check_unchanged(span, expected);
        }

        self.memory.restore();
        self.execute(&submit);
        for effect in &submit.effects {
            match effect {
                Effect::Wrote(span) => self.memory.device_wrote(span),
                Effect::Shown(span) => self.memory.show(span),
            }
        }
        self.memory.withhold();

        for (span, expected) in affected {
            expected.copy_from_slice(self.memory.bytes(span).unwrap());
        }
        self.queue.held = later;
        self.queue.hazards.finish(submit.number);
        self.queue.polls = 0;
        true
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

    fn poll(&mut self) -> VkResult<()> {
        self.queue.check_loss(false)?;
        self.queue.polls += 1;
        if self.queue.polls >= POLLS_PER_SUBMIT {
            self.run_next();
        }
        Ok(())
    }
}

/// Runs a call that needs the queue to itself.
fn exclusively(queue: vk::Queue, body: impl FnOnce() -> vk::Result) -> vk::Result {
    let shared = Shared::of(queue);
    if shared.queue_users.fetch_add(1, SeqCst) > 0 {
        shared.lock().report(Check::QueueRace, "two threads used the queue at once".into());
    }
    let result = body();
    shared.queue_users.fetch_sub(1, SeqCst);
    result
}

/// Runs held work until `done`, and blocks while none can run.
fn wait(
    handle: impl Handle + Copy,
    name: &'static str,
    nanoseconds: u64,
    done: impl Fn(&State, &ash::Device) -> bool,
) -> vk::Result {
    let injected = try_call(handle, name, |_, _| Ok(()));
    if injected != vk::Result::SUCCESS {
        return injected;
    }
    let (shared, start) = (Shared::of(handle), Instant::now());
    let mut state = shared.lock();
    loop {
        if let Err(error) = state.queue.check_loss(true) {
            return error;
        }
        if state.queue.lost || done(&state, &shared.driver.device) {
            return vk::Result::SUCCESS;
        }
        if state.run_next() {
            shared.changed.notify_all();
            continue;
        }
        let Some(left) = Duration::from_nanos(nanoseconds).checked_sub(start.elapsed()) else {
            return vk::Result::TIMEOUT;
        };
        state.queue.waiters += 1;
        state = shared.changed.wait_timeout(state, left).unwrap().0;
        state.queue.waiters -= 1;
    }
}

unsafe fn copy_submit(info: &vk::SubmitInfo<'_>) -> Submit {
    let values = chained::<vk::TimelineSemaphoreSubmitInfo<'_>>(info.p_next);
    let values = values.as_ref().copied().unwrap_or_default();
    let pair = |semaphores: &[vk::Semaphore], values: &[u64]| {
        let values = values.iter().copied().chain(std::iter::repeat(0));
        semaphores.iter().copied().zip(values).collect()
    };
    Submit {
        waits: pair(
            array(info.p_wait_semaphores, info.wait_semaphore_count),
            array(values.p_wait_semaphore_values, values.wait_semaphore_value_count),
        ),
        signals: pair(
            array(info.p_signal_semaphores, info.signal_semaphore_count),
            array(values.p_signal_semaphore_values, values.signal_semaphore_value_count),
        ),
        wait_stages: array(info.p_wait_dst_stage_mask, info.wait_semaphore_count).to_vec(),
        command_buffers: array(info.p_command_buffers, info.command_buffer_count).to_vec(),
        ..Submit::default()
    }
}

/// The driver gets it through `vkQueueSubmit`, where every wait is at every stage.
unsafe fn copy_submit2(info: &vk::SubmitInfo2<'_>) -> Submit {
    let points = |infos: &[vk::SemaphoreSubmitInfo<'_>]| {
        Vec::from_iter(infos.iter().map(|info| (info.semaphore, info.value)))
    };
    let waits = points(array(info.p_wait_semaphore_infos, info.wait_semaphore_info_count));
    let commands = array(info.p_command_buffer_infos, info.command_buffer_info_count);
    Submit {
        wait_stages: vec![vk::PipelineStageFlags::ALL_COMMANDS; waits.len()],
        waits,
        signals: points(array(info.p_signal_semaphore_infos, info.signal_semaphore_info_count)),
        command_buffers: commands.iter().map(|info| info.command_buffer).collect(),
        ..Submit::default()
    }
}

fn accept(
    queue: vk::Queue,
    name: &'static str,
    batches: impl Iterator<Item = Submit>,
    fence: vk::Fence,
) -> vk::Result {
    exclusively(queue, || {
        try_call(queue, name, |state, _| {
            state.queue.check_loss(false)?;
            batches.for_each(|batch| state.hold(batch));
            if !fence.is_null() {
                let objects = BTreeSet::from([Object::of(fence)]);
                state.hold(Submit { fence, objects, ..Submit::default() });
            }
            Ok(())
        })
    })
}

pub(super) unsafe extern "system" fn submit(
    queue: vk::Queue,
    count: u32,
    infos: *const vk::SubmitInfo<'_>,
    fence: vk::Fence,
) -> vk::Result {
    accept(queue, "vkQueueSubmit", array(infos, count).iter().map(|info| copy_submit(info)), fence)
}

pub(super) unsafe extern "system" fn submit2(
    queue: vk::Queue,
    count: u32,
    infos: *const vk::SubmitInfo2<'_>,
    fence: vk::Fence,
) -> vk::Result {
    accept(
        queue,
        "vkQueueSubmit2",
        array(infos, count).iter().map(|info| copy_submit2(info)),
        fence,
    )
}

pub(super) unsafe extern "system" fn wait_idle(queue: vk::Queue) -> vk::Result {
    exclusively(queue, || {
        wait(queue, "vkQueueWaitIdle", u64::MAX, |state, _| state.queue.held.is_empty())
    })
}

pub(super) unsafe extern "system" fn device_wait_idle(device: vk::Device) -> vk::Result {
    wait(device, "vkDeviceWaitIdle", u64::MAX, |state, _| state.queue.held.is_empty())
}

pub(super) unsafe extern "system" fn semaphore_value(
    device: vk::Device,
    semaphore: vk::Semaphore,
    out: *mut u64,
) -> vk::Result {
    try_call(device, "vkGetSemaphoreCounterValue", |state, real| {
        state.poll()?;
        assert!(state.objects.contains(&Object::of(semaphore)), "the semaphore is alive");
        real.get_semaphore_counter_value(semaphore).map(|value| *out = value)
    })
}

pub(super) unsafe extern "system" fn signal_semaphore(
    device: vk::Device,
    info: *const vk::SemaphoreSignalInfo<'_>,
) -> vk::Result {
    try_call(device, "vkSignalSemaphore", |_, real| real.signal_semaphore(&*info))
}

pub(super) unsafe extern "system" fn wait_semaphores(
    device: vk::Device,
    info: *const vk::SemaphoreWaitInfo<'_>,
    timeout: u64,
) -> vk::Result {
    wait(device, "vkWaitSemaphores", timeout, |_, real| real.wait_semaphores(&*info, 0).is_ok())
}

pub(super) unsafe extern "system" fn fence_status(
    device: vk::Device,
    fence: vk::Fence,
) -> vk::Result {
    try_call(device, "vkGetFenceStatus", |state, real| {
        state.poll()?;
        (real.fp_v1_0().get_fence_status)(device, fence).result()
    })
}

pub(super) unsafe extern "system" fn wait_for_fences(
    device: vk::Device,
    count: u32,
    fences: *const vk::Fence,
    all: vk::Bool32,
    timeout: u64,
) -> vk::Result {
    wait(device, "vkWaitForFences", timeout, |_, real| {
        real.wait_for_fences(array(fences, count), all == vk::TRUE, 0).is_ok()
    })
}
