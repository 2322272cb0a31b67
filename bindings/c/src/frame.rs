//! A whole frame in one submit, and what waits for its end.

use std::ffi::c_void;

use vkbuf::Step;

use crate::arguments::{CallOnDrop, UserData, VkbufCallback, array, borrow, required};
use crate::commands::{VkbufCommandBuffer, use_up};
use crate::handle;
use crate::pending::VkbufPending;
use crate::queue::VkbufQueue;
use crate::status::{Failure, Outcome, VkbufStatus, call};
use crate::structs::{self, SizedStruct};
use crate::vulkan::{VkFence, VkSubmitInfo, VkSubmitInfo2};

/// What a step runs, and so which of its fields vkbuf reads.
pub type VkbufStepKind = u32;
/// vkbuf's commands, in `commands`.
pub const VKBUF_STEP_COMMANDS: VkbufStepKind = 0;
/// The engine's own batches, in `batches` and `batch_count`.
pub const VKBUF_STEP_RAW: VkbufStepKind = 1;
/// The same in `batches2` and `batch_count`. It needs VKBUF_RAW_FEATURE_SYNCHRONIZATION_2.
pub const VKBUF_STEP_RAW2: VkbufStepKind = 2;

/// One part of a frame.
#[repr(C)]
pub struct VkbufStep {
    pub struct_size: usize,
    pub kind: VkbufStepKind,
    pub commands: *mut VkbufCommandBuffer,
    pub batches: *const VkSubmitInfo,
    pub batches2: *const VkSubmitInfo2,
    pub batch_count: usize,
}

// SAFETY: it is integers and pointers.
unsafe impl SizedStruct for VkbufStep {}

/// Uses the command buffers up only if every step, which must obey the pointer rule, is well formed.
unsafe fn convert(given: &[VkbufStep]) -> Outcome<impl Iterator<Item = Step<'_>>> {
    let mut handles = Vec::new();
    // SAFETY: the pointer rule.
    let raw_steps = given.iter().map(|step| unsafe {
        Ok(match step.kind {
            VKBUF_STEP_COMMANDS => {
                handles.push(step.commands);
                None
            }
            VKBUF_STEP_RAW => Some(Step::Raw(array(step.batches, step.batch_count, "batches")?)),
            VKBUF_STEP_RAW2 => {
                Some(Step::Raw2(array(step.batches2, step.batch_count, "batches2")?))
            }
            kind => return Err(Failure::argument(format!("{kind} is no VkbufStepKind"))),
        })
    });
    let raw_steps = raw_steps.collect::<Outcome<Vec<_>>>()?;
    // SAFETY: the pointer rule.
    let mut commands = unsafe { use_up(handles.as_ptr(), handles.len()) }?.into_iter();
    Ok(raw_steps
        .into_iter()
        .filter_map(move |raw| raw.or_else(|| commands.next().map(Step::Commands))))
}

/// Submits the pending writes and then `steps`, in order, in one vkQueueSubmit under the queue's lock.
/// The engine's batches go unchanged, so it can replay its command buffers. vkbuf puts barriers between
/// them and its own commands where those use a shared buffer. RAW and RAW2 steps do not mix.
///
/// If it fails, nothing is submitted, and the pending writes stay pending. Unless an argument is invalid
/// the command buffers are all used up. `fence` and `pending` may be null. `pending` completes when every
/// step has, and `fence` a moment later, so wait on the fence itself before you reset or destroy it.
///
/// The batches must be valid for this queue. The signal for each of their waits must be already
/// submitted, come from an earlier batch of the frame, or come from the host with no further vkbuf call.
/// They use vkbuf's memory only while it is shared, or in an arena's frame that has not been recycled.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_queue_submit_frame(
    queue: *mut VkbufQueue,
    steps: *const VkbufStep,
    count: usize,
    fence: VkFence,
    pending: *mut *mut VkbufPending,
) -> VkbufStatus {
    // SAFETY: the pointer rule; the caller vouches for the batches and the fence.
    unsafe {
        handle::create_if_wanted("submit_frame", pending, || {
            let queue = &borrow(queue, "queue")?.inner;
            let steps = structs::read_array(steps, count, "steps")?;
            Ok(queue.submit_frame(convert(&steps)?, fence)?.into())
        })
    }
}

/// Runs `callback` once, when the program's next submit or flush has finished, and all that came before
/// it on either of vkbuf's queues. So an image that the frame in hand still uses needs no deletion queue.
///
/// It runs inside a later submit, wait or poll on any thread, and at the latest when the device shuts
/// down; on a destroyed device it runs at once. It may call vkbuf, but must not destroy the device. If
/// this call fails it never runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_queue_drop_later(
    queue: *mut VkbufQueue,
    callback: VkbufCallback,
    user_data: *mut c_void,
) -> VkbufStatus {
    call("drop_later", || {
        // SAFETY: the pointer rule.
        let queue = &unsafe { borrow(queue, "queue") }?.inner;
        required(callback, "callback")?;
        queue.drop_later(CallOnDrop(callback, UserData(user_data)));
        Ok(())
    })
}
