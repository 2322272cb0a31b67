//! `vkbuf::webgpu` for Node: a class for each of its objects, and a method for each call.
//!
//! Nothing is decided here. The JavaScript in `lib/` converts every argument first, so a size is
//! a whole number below 2^53. `lib/native.d.ts` describes these exports.

#![allow(unreachable_pub, reason = "napi exports only `pub` methods and fields")]
#![cfg_attr(test, allow(dead_code, reason = "napi registers no export in a test build"))]

mod adapter;
mod buffer;
mod device;
mod encoder;
mod held;
mod task;

use napi_derive::napi;
use vkbuf::webgpu::{self, Exception, ExceptionKind};

/// The error carries the name of the exception to throw, as its `code`.
type Result<T, E = napi::Error<&'static str>> = std::result::Result<T, E>;

fn throw(exception: Exception) -> napi::Error<&'static str> {
    let name = match exception.kind() {
        ExceptionKind::Type => "TypeError",
        ExceptionKind::Range => "RangeError",
        ExceptionKind::Abort => "AbortError",
        _ => "OperationError",
    };
    napi::Error::new(name, exception)
}

fn type_error(message: String) -> napi::Error<&'static str> {
    napi::Error::new("TypeError", message)
}

fn optional(size: Option<f64>) -> Option<u64> {
    size.map(|size| size as u64)
}

/// A limit or a flag.
#[napi(object)]
struct Entry {
    pub name: String,
    pub value: f64,
}

fn entries(pairs: impl IntoIterator<Item = (&'static str, u64)>) -> Vec<Entry> {
    let entry = |(name, value): (&str, u64)| Entry { name: name.into(), value: value as f64 };
    pairs.into_iter().map(entry).collect()
}

#[napi]
fn buffer_usages() -> Vec<Entry> {
    let usages = vkbuf::BufferUsages::all().iter_names();
    entries(usages.map(|(name, usage)| (name, usage.bits().into())))
}

#[napi]
fn map_modes() -> Vec<Entry> {
    entries([("READ", webgpu::MAP_MODE_READ.into()), ("WRITE", webgpu::MAP_MODE_WRITE.into())])
}

#[napi]
fn default_limits() -> Vec<Entry> {
    entries(webgpu::Limits::default().iter())
}
