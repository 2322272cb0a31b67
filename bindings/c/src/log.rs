//! The crate's `tracing` events, as lines for a callback or for stderr.
//!
//! The subscriber is written here because `tracing-subscriber`'s keep thread-locals with destructors,
//! which a library that may be unloaded must not leave on its callers' threads.

use std::ffi::{c_char, c_void};
use std::fmt::{Debug, Write as _};
use std::io::Write as _;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Once, PoisonError, RwLock};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::arguments::UserData;
use crate::strings::c_string;

/// How much a message matters. As a limit, each level includes those before it.
pub type VkbufLogLevel = u32;
/// Nothing is logged.
pub const VKBUF_LOG_LEVEL_OFF: VkbufLogLevel = 0;
/// The Khronos layer's messages, a lost device, and failures that no call could return.
pub const VKBUF_LOG_LEVEL_ERROR: VkbufLogLevel = 1;
/// What may be a mistake.
pub const VKBUF_LOG_LEVEL_WARNING: VkbufLogLevel = 2;
/// Each device that is opened, with its options.
pub const VKBUF_LOG_LEVEL_INFO: VkbufLogLevel = 3;
/// The errors that calls return, other than for their C arguments.
pub const VKBUF_LOG_LEVEL_DEBUG: VkbufLogLevel = 4;

/// Runs on any thread, on several at once, and perhaps under vkbuf's locks, so it must not call
/// vkbuf. `message` lasts until it returns.
pub type VkbufLogCallback = Option<
    unsafe extern "C" fn(user_data: *mut c_void, level: VkbufLogLevel, message: *const c_char),
>;

static LIMIT: AtomicU32 = AtomicU32::new(VKBUF_LOG_LEVEL_WARNING);
/// Read for as long as the callback runs, so that replacing it waits for those calls.
static SINK: RwLock<(VkbufLogCallback, UserData)> =
    RwLock::new((None, UserData(std::ptr::null_mut())));

/// Starts listening. Each call that opens a device makes it first.
pub(crate) fn install() {
    static ONCE: Once = Once::new();
    // It fails only if Rust code that is linked with this crate has a subscriber, which then logs.
    ONCE.call_once(|| drop(tracing::subscriber::set_global_default(Lines)));
}

fn level_of(metadata: &Metadata<'_>) -> VkbufLogLevel {
    match *metadata.level() {
        Level::ERROR => VKBUF_LOG_LEVEL_ERROR,
        Level::WARN => VKBUF_LOG_LEVEL_WARNING,
        Level::INFO => VKBUF_LOG_LEVEL_INFO,
        _ => VKBUF_LOG_LEVEL_DEBUG,
    }
}

/// Takes events, and no spans.
struct Lines;

impl Subscriber for Lines {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && level_of(metadata) <= LIMIT.load(Relaxed)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        let is_off = LIMIT.load(Relaxed) == VKBUF_LOG_LEVEL_OFF;
        Some(if is_off { LevelFilter::OFF } else { LevelFilter::DEBUG })
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" | "error" => write!(text, " {value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        let text = text.trim_start();
        match *SINK.read().unwrap_or_else(PoisonError::into_inner) {
            // SAFETY: the caller of `vkbuf_set_log_callback` gave this function with this data.
            (Some(callback), user_data) => unsafe {
                callback(user_data.0, level_of(event.metadata()), c_string(text).as_ptr());
            },
            (None, _) => drop(std::io::stderr().write_all(format!("vkbuf: {text}\n").as_bytes())),
        }
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// Sends every device's messages up to `level` to `callback`, or to stderr if it is null. At the
/// start, errors and warnings go to stderr. Once it returns, the previous callback has stopped
/// running, so a plugin that sets one calls this again before it is unloaded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkbuf_set_log_callback(
    level: VkbufLogLevel,
    callback: VkbufLogCallback,
    user_data: *mut c_void,
) {
    let mut sink = SINK.write().unwrap_or_else(PoisonError::into_inner);
    *sink = (callback, UserData(user_data));
    LIMIT.store(level, Relaxed);
    tracing::callsite::rebuild_interest_cache();
}
