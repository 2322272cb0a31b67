//! Stand-ins that submit work to a queue, and that wait for it or poll it.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use ash::vk::{self, Handle};

use super::queue::Submit;
use super::state::{Object, Shared, State, array, call, chained, try_call};
use super::{Check, Family};

/// Runs a call that needs the queue to itself.
fn exclusively(queue: vk::Queue, body: impl FnOnce(Family) -> vk::Result) -> vk::Result {
    let shared = Shared::of(queue);
    let family = if queue == shared.driver.queue { Family::Main } else { Family::Transfer };
    let users = &shared.queue_users[family as usize];
    if users.fetch_add(1, SeqCst) > 0 {
        shared.lock().report(Check::QueueRace, "two threads used the queue at once".into());
    }
    let result = body(family);
    users.fetch_sub(1, SeqCst);
    result
}

/// Runs the held submits that are `needed` until `done`, and blocks while none can run.
fn wait(
    handle: impl Handle + Copy,
    name: &'static str,
    nanoseconds: u64,
    needed: impl Fn(&Submit) -> bool,
    done: impl Fn(&mut State, &ash::Device) -> bool,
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
        if state.queue.lost || done(&mut state, &shared.driver.device) {
            return vk::Result::SUCCESS;
        }
        if state.families_of(&needed).into_iter().any(|family| state.advance(family)) {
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
    exclusively(queue, |family| {
        try_call(queue, name, |state, _| {
            state.queue.check_loss(false)?;
            batches.for_each(|batch| state.hold(Submit { family, ..batch }));
            if !fence.is_null() {
                let objects = BTreeSet::from([Object::of(fence)]);
                state.hold(Submit { family, fence, objects, ..Submit::default() });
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
    exclusively(queue, |family| wait_for_queues(queue, "vkQueueWaitIdle", &[family]))
}

fn wait_for_queues(handle: impl Handle + Copy, name: &'static str, all: &[Family]) -> vk::Result {
    let needed = |submit: &Submit| all.contains(&submit.family);
    wait(handle, name, u64::MAX, needed, |state, _| {
        let idle = !state.queue.held.iter().any(needed);
        if idle {
            all.iter().for_each(|&family| state.queue.order.host_saw_idle(family));
        }
        idle
    })
}

pub(super) unsafe extern "system" fn device_wait_idle(device: vk::Device) -> vk::Result {
    wait_for_queues(device, "vkDeviceWaitIdle", &Family::BOTH)
}

pub(super) unsafe extern "system" fn semaphore_value(
    device: vk::Device,
    semaphore: vk::Semaphore,
    out: *mut u64,
) -> vk::Result {
    try_call(device, "vkGetSemaphoreCounterValue", |state, real| {
        state.poll(|submit| submit.signals(semaphore, 0))?;
        assert!(state.objects.contains(&Object::of(semaphore)), "the semaphore is alive");
        *out = real.get_semaphore_counter_value(semaphore)?;
        state.queue.order.host_saw(Object::of(semaphore), *out);
        Ok(())
    })
}

pub(super) unsafe extern "system" fn signal_semaphore(
    device: vk::Device,
    info: *const vk::SemaphoreSignalInfo<'_>,
) -> vk::Result {
    try_call(device, "vkSignalSemaphore", |state, real| {
        state.queue.order.signal(Object::of((*info).semaphore), (*info).value, None);
        real.signal_semaphore(&*info)
    })
}

pub(super) unsafe extern "system" fn wait_semaphores(
    device: vk::Device,
    info: *const vk::SemaphoreWaitInfo<'_>,
    timeout: u64,
) -> vk::Result {
    let count = (*info).semaphore_count;
    let values = array((*info).p_values, count).iter().copied();
    let points = Vec::from_iter(array((*info).p_semaphores, count).iter().copied().zip(values));
    let needed = |submit: &Submit| points.iter().any(|&(at, value)| submit.signals(at, value));
    wait(device, "vkWaitSemaphores", timeout, needed, |state, real| {
        let done = real.wait_semaphores(&*info, 0).is_ok();
        // A wait for any of several does not say which was reached.
        if done && (count == 1 || !(*info).flags.contains(vk::SemaphoreWaitFlags::ANY)) {
            for &(semaphore, value) in &points {
                state.queue.order.host_saw(Object::of(semaphore), value);
            }
        }
        done
    })
}

pub(super) unsafe extern "system" fn event_status(
    device: vk::Device,
    event: vk::Event,
) -> vk::Result {
    try_call(device, "vkGetEventStatus", |state, real| {
        // Neither answer is `SUCCESS`.
        match (real.fp_v1_0().get_event_status)(device, event) {
            vk::Result::EVENT_RESET if state.queue.lost && !state.queue.loss_is_silent => {
                Err(vk::Result::ERROR_DEVICE_LOST)
            }
            status => Err(status),
        }
    })
}

pub(super) unsafe extern "system" fn fence_status(
    device: vk::Device,
    fence: vk::Fence,
) -> vk::Result {
    try_call(device, "vkGetFenceStatus", |state, real| {
        state.poll(|submit| submit.fence == fence)?;
        (real.fp_v1_0().get_fence_status)(device, fence).result()?;
        state.queue.order.host_saw(Object::of(fence), 0);
        Ok(())
    })
}

pub(super) unsafe extern "system" fn wait_for_fences(
    device: vk::Device,
    count: u32,
    fences: *const vk::Fence,
    all: vk::Bool32,
    timeout: u64,
) -> vk::Result {
    let (fences, all) = (array(fences, count), all == vk::TRUE);
    let needed = |submit: &Submit| fences.contains(&submit.fence);
    wait(device, "vkWaitForFences", timeout, needed, |state, real| {
        let done = real.wait_for_fences(fences, all, 0).is_ok();
        if done && (all || count == 1) {
            fences.iter().for_each(|&fence| state.queue.order.host_saw(Object::of(fence), 0));
        }
        done
    })
}

pub(super) unsafe extern "system" fn device_queue(
    device: vk::Device,
    family: u32,
    index: u32,
    out: *mut vk::Queue,
) {
    call(device, "vkGetDeviceQueue", |state, _| {
        state.check_limit("a queue's family", family.into(), state.profile.transfer_queue);
        state.check_limit("a queue's index", index.into(), 0u32);
        *out = if family == 0 { state.driver.queue } else { state.driver.transfer_queue() };
    });
}
