//! The boundary. A call's failure, or its panic, becomes a status here, and its message waits in
//! the calling thread until that thread's next failure.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use vkbuf::ErrorKind;

use crate::strings::c_string;
use crate::vulkan::VkResult;

/// What a call returns. Errors are negative; a later version may add some.
pub type VkbufStatus = i32;
/// The call did what was asked.
pub const VKBUF_SUCCESS: VkbufStatus = 0;
/// vkbuf_pending_wait ran out of time. It is not an error.
pub const VKBUF_TIMEOUT: VkbufStatus = 1;
/// A null pointer, an unknown enum value or name, a bad struct_size or an impossible length.
pub const VKBUF_ERROR_INVALID_ARGUMENT: VkbufStatus = -1;
/// The call breaks one of WebGPU's rules.
pub const VKBUF_ERROR_VALIDATION: VkbufStatus = -2;
/// Host or device memory ran out. Free some and try again.
pub const VKBUF_ERROR_OUT_OF_MEMORY: VkbufStatus = -3;
/// The driver failed in some other way.
pub const VKBUF_ERROR_INTERNAL: VkbufStatus = -4;
/// A mapping at creation has an impossible size.
pub const VKBUF_ERROR_RANGE: VkbufStatus = -5;
/// A view, a mapping, the data to write, a busy or used-up handle or the queue lock is misused.
pub const VKBUF_ERROR_OPERATION: VkbufStatus = -6;
/// Unmapping, destruction or device loss came before a map completed, a read's commands were
/// never submitted, or an upload's callback dropped its commands.
pub const VKBUF_ERROR_ABORT: VkbufStatus = -7;
/// The device is lost or destroyed.
pub const VKBUF_ERROR_DEVICE_LOST: VkbufStatus = -8;
/// vkbuf_queue_try_write_buffer found no room, or an arena's budget is all in unrecycled frames.
pub const VKBUF_ERROR_WOULD_BLOCK: VkbufStatus = -9;
/// The machine, the device or an option rules the call out.
pub const VKBUF_ERROR_UNSUPPORTED: VkbufStatus = -10;
/// A bug in vkbuf stopped the call. Destroy the device, and please report the message.
pub const VKBUF_ERROR_PANIC: VkbufStatus = -11;

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Clone)]
pub(crate) struct Failure {
    pub(crate) status: VkbufStatus,
    text: String,
    /// The Rust API's messages name their operation; the binding's own get it from `of`.
    is_named: bool,
    vk_result: VkResult,
}

impl Failure {
    pub(crate) fn new(status: VkbufStatus, text: impl Into<String>) -> Self {
        Self { status, text: text.into(), is_named: false, vk_result: VkResult::SUCCESS }
    }

    pub(crate) fn argument(text: impl Into<String>) -> Self {
        Self::new(VKBUF_ERROR_INVALID_ARGUMENT, text)
    }

    /// Names the operation that failed, unless one is named already.
    pub(crate) fn of(self, operation: &str) -> Self {
        let text = if self.is_named { self.text } else { format!("{operation}: {}", self.text) };
        Self { text, is_named: true, ..self }
    }

    pub(crate) fn message(&self) -> CString {
        c_string(&self.text)
    }
}

impl From<vkbuf::Error> for Failure {
    fn from(error: vkbuf::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Validation => VKBUF_ERROR_VALIDATION,
            ErrorKind::OutOfMemory => VKBUF_ERROR_OUT_OF_MEMORY,
            ErrorKind::Range => VKBUF_ERROR_RANGE,
            ErrorKind::Operation => VKBUF_ERROR_OPERATION,
            ErrorKind::Abort => VKBUF_ERROR_ABORT,
            ErrorKind::DeviceLost => VKBUF_ERROR_DEVICE_LOST,
            ErrorKind::WouldBlock => VKBUF_ERROR_WOULD_BLOCK,
            ErrorKind::Unsupported => VKBUF_ERROR_UNSUPPORTED,
            _ => VKBUF_ERROR_INTERNAL,
        };
        let vk_result = error.vk_result().unwrap_or_default();
        Self { status, text: error.to_string(), is_named: true, vk_result }
    }
}

thread_local! {
    /// Gone by the time that C++ destroys its statics, so it is only ever reached by `try_with`.
    static LAST_ERROR: RefCell<(CString, VkResult)> = RefCell::default();
}

/// Runs the body of an exported function.
pub(crate) fn call(operation: &str, body: impl FnOnce() -> Outcome) -> VkbufStatus {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(Failure::new(VKBUF_ERROR_PANIC, format!("vkbuf has a bug: {text}")))
    });
    let Err(failure) = outcome.map_err(|failure| failure.of(operation)) else {
        return VKBUF_SUCCESS;
    };
    let _ = LAST_ERROR.try_with(|last| last.replace((failure.message(), failure.vk_result)));
    failure.status
}

/// The full message of this thread's latest error, or "". It is never null. It stays valid until
/// another vkbuf call fails on this thread, or the thread ends; a call that succeeds leaves it.
#[unsafe(no_mangle)]
pub extern "C" fn vkbuf_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().0.as_ptr()).unwrap_or(c"".as_ptr())
}

/// What the driver returned, if this thread's latest error was the driver's; else VK_SUCCESS.
#[unsafe(no_mangle)]
pub extern "C" fn vkbuf_last_vk_result() -> VkResult {
    LAST_ERROR.try_with(|last| last.borrow().1).unwrap_or_default()
}

/// A status as its constant is spelt, such as "VKBUF_ERROR_VALIDATION", or else "an unknown status".
/// The text lasts as long as the library.
#[unsafe(no_mangle)]
pub extern "C" fn vkbuf_status_name(status: VkbufStatus) -> *const c_char {
    let name = match status {
        VKBUF_SUCCESS => c"VKBUF_SUCCESS",
        VKBUF_TIMEOUT => c"VKBUF_TIMEOUT",
        VKBUF_ERROR_INVALID_ARGUMENT => c"VKBUF_ERROR_INVALID_ARGUMENT",
        VKBUF_ERROR_VALIDATION => c"VKBUF_ERROR_VALIDATION",
        VKBUF_ERROR_OUT_OF_MEMORY => c"VKBUF_ERROR_OUT_OF_MEMORY",
        VKBUF_ERROR_INTERNAL => c"VKBUF_ERROR_INTERNAL",
        VKBUF_ERROR_RANGE => c"VKBUF_ERROR_RANGE",
        VKBUF_ERROR_OPERATION => c"VKBUF_ERROR_OPERATION",
        VKBUF_ERROR_ABORT => c"VKBUF_ERROR_ABORT",
        VKBUF_ERROR_DEVICE_LOST => c"VKBUF_ERROR_DEVICE_LOST",
        VKBUF_ERROR_WOULD_BLOCK => c"VKBUF_ERROR_WOULD_BLOCK",
        VKBUF_ERROR_UNSUPPORTED => c"VKBUF_ERROR_UNSUPPORTED",
        VKBUF_ERROR_PANIC => c"VKBUF_ERROR_PANIC",
        _ => c"an unknown status",
    };
    name.as_ptr()
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        let bodies: [(fn() -> _, _); 3] = [
            (|| panic!("plain"), c"flush: vkbuf has a bug: plain"),
            (|| panic!("{}", String::from("a\0b")), c"flush: vkbuf has a bug: a\u{fffd}b"),
            (|| std::panic::panic_any(7), c"flush: vkbuf has a bug: "),
        ];
        for (body, message) in bodies {
            assert_eq!(call("flush", body), VKBUF_ERROR_PANIC);
            // SAFETY: the message is valid until this thread's next failure.
            assert_eq!(unsafe { CStr::from_ptr(vkbuf_last_error()) }, message);
        }
    }
}
