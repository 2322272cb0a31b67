//! The life of an encoder and of its command buffer. Rust's types make sure that each is used by one
//! call at a time, and used up once; C's handles can be copied, so here that is checked.

use std::ffi::c_char;
use std::sync::{Mutex, PoisonError};

use vkbuf::{CommandBuffer, CommandEncoder};

use crate::arguments::{array, borrow, text};
use crate::device::VkbufDevice;
use crate::handle;
use crate::status::{Failure, Outcome, VKBUF_ERROR_OPERATION, VKBUF_ERROR_VALIDATION, VkbufStatus};

/// Records commands. After one fails, every later command and the finish give that first error.
pub struct VkbufCommandEncoder {
    /// The error is what every further call gives.
    state: Mutex<Outcome<CommandEncoder>>,
}

/// Finished commands, good for one submit.
pub struct VkbufCommandBuffer {
    unsubmitted: Mutex<Option<CommandBuffer>>,
}

impl VkbufCommandEncoder {
    /// It does not wait for the lock: the holder may be a callback's caller, on this very thread.
    fn with<T>(&self, work: impl FnOnce(&mut Outcome<CommandEncoder>) -> Outcome<T>) -> Outcome<T> {
        let busy = |_| Failure::new(VKBUF_ERROR_OPERATION, "another call is using the encoder");
        work(&mut *self.state.try_lock().map_err(busy)?)
    }

    /// A bad argument spoils the encoder as a broken rule does, so that no command is lost unseen.
    pub(crate) fn record(&self, command: impl FnOnce(&mut CommandEncoder) -> Outcome) -> Outcome {
        self.with(|state| {
            let encoder = state.as_mut().map_err(|failure| failure.clone())?;
            command(encoder).inspect_err(|failure| *state = Err(failure.clone()))
        })
    }
}

/// Takes the commands out of every handle in an array, which must obey the pointer rule.
pub(crate) unsafe fn use_up(
    handles: *const *mut VkbufCommandBuffer,
    count: usize,
) -> Outcome<Vec<CommandBuffer>> {
    // SAFETY: the pointer rule.
    let handles: Vec<_> = unsafe {
        let handles = array(handles, count, "command_buffers")?.iter();
        handles.map(|&handle| borrow(handle, "a command buffer")).collect::<Outcome<_>>()?
    };
    let taken =
        Vec::from_iter(handles.iter().map(|handle| {
            handle.unsubmitted.lock().unwrap_or_else(PoisonError::into_inner).take()
        }));
    let used = |index| {
        let text = format!("command buffer {index} was already given to a submit");
        Failure::new(VKBUF_ERROR_VALIDATION, text)
    };
    taken.into_iter().enumerate().map(|(index, taken)| taken.ok_or_else(|| used(index))).collect()
}

/// Starts recording commands.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_device_create_command_encoder(
    device: *mut VkbufDevice,
    label: *const c_char,
    encoder: *mut *mut VkbufCommandEncoder,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("create_command_encoder", encoder, || {
            let encoder =
                borrow(device, "device")?.inner.create_command_encoder(text(label).as_deref());
            Ok(VkbufCommandEncoder { state: Mutex::new(Ok(encoder)) })
        })
    }
}

/// Ends the recording. The encoder takes no further call.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn vkbuf_command_encoder_finish(
    encoder: *mut VkbufCommandEncoder,
    command_buffer: *mut *mut VkbufCommandBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe {
        handle::create("finish", command_buffer, || {
            let finished = Err(Failure::new(VKBUF_ERROR_VALIDATION, "the encoder is finished"));
            let encoder =
                borrow(encoder, "encoder")?.with(|state| std::mem::replace(state, finished))?;
            Ok(VkbufCommandBuffer { unsubmitted: Mutex::new(Some(encoder.finish()?)) })
        })
    }
}

/// Adds a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_encoder_retain(
    encoder: *mut VkbufCommandEncoder,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe { handle::retain(encoder) }
}

/// Drops a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_encoder_release(encoder: *mut VkbufCommandEncoder) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(encoder) }
}

/// Adds a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_buffer_retain(
    command_buffer: *mut VkbufCommandBuffer,
) -> VkbufStatus {
    // SAFETY: the pointer rule.
    unsafe { handle::retain(command_buffer) }
}

/// Drops a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_command_buffer_release(command_buffer: *mut VkbufCommandBuffer) {
    // SAFETY: the pointer rule.
    unsafe { handle::release(command_buffer) }
}
