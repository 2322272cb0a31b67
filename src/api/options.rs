//! A device's options, their environment variables, and the limits that follow from them.

use std::{env, thread};

use crate::error::{Outcome, Reason};
use crate::plan::MIN_STAGING_BUDGET;
use crate::validate::MAX_MAPPED_AT_CREATION;

/// Eight threads copy at 38 GB/s where one does 7.5, which is close to what PCIe 5 can carry.
const DEFAULT_COPY_THREADS: usize = 8;
const MAX_COPY_THREADS: usize = 64;

/// How to set a [`Device`](crate::Device) up.
///
/// Where a setter names an environment variable, the variable overrides it, so that a CI job needs
/// no rebuild. A switch takes `0` or `1`, and an empty variable counts as unset.
///
/// ```
/// # use vkbuf::*;
/// let device = Device::new(DeviceOptions::new().staging_budget(16 << 20).deterministic(true))?;
/// assert_eq!(device.limits().staging_budget, 16 << 20);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DeviceOptions {
    pub(crate) adapter: Option<String>,
    pub(crate) vulkan_validation: bool,
    pub(crate) direct_writes: bool,
    pub(crate) slabs: bool,
    pub(crate) deterministic: bool,
    pub(crate) max_buffer_size: Option<u64>,
    pub(crate) staging_budget: u64,
    pub(crate) copy_threads: usize,
    pub(crate) completion_thread: bool,
}

impl Default for DeviceOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl DeviceOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            adapter: None,
            vulkan_validation: false,
            direct_writes: true,
            slabs: true,
            deterministic: false,
            max_buffer_size: None,
            staging_budget: 64 << 20,
            copy_threads: thread::available_parallelism()
                .map_or(1, |cores| cores.get().min(DEFAULT_COPY_THREADS)),
            completion_thread: true,
        }
    }

    /// Picks an adapter by its index in [`Device::adapters`](crate::Device::adapters), or by part of
    /// its name in any case (`VKBUF_ADAPTER`). The default is the best GPU, else a CPU driver.
    /// `from_raw` ignores it.
    pub fn adapter(self, index_or_name: impl Into<String>) -> Self {
        Self { adapter: Some(index_or_name.into()), ..self }
    }

    /// Loads the Khronos layer, with synchronization validation (`VKBUF_VULKAN_VALIDATION`; off by
    /// default). vkbuf's own validation is always on. `from_raw` ignores it: the instance is yours.
    pub fn vulkan_validation(self, vulkan_validation: bool) -> Self {
        Self { vulkan_validation, ..self }
    }

    /// Lets a write to an idle, unshared buffer in host-visible memory be a plain memcpy
    /// (`VKBUF_DIRECT_WRITES`; on by default). Off, every write is staged.
    pub fn direct_writes(self, direct_writes: bool) -> Self {
        Self { direct_writes, ..self }
    }

    /// Lets buffers of up to 128 KiB share a `VkBuffer` (`VKBUF_SLABS`; on by default). Off, each
    /// has its own, so that the Khronos layer sees an engine's overruns.
    pub fn slabs(self, slabs: bool) -> Self {
        Self { slabs, ..self }
    }

    /// Makes [`Stats`](crate::Stats) independent of timing (`VKBUF_DETERMINISTIC`; off by default).
    /// Work then counts as finished only once the program has seen its result, so wait for results
    /// rather than check them. Every call that submits first waits for the submit sixteen before.
    pub fn deterministic(self, deterministic: bool) -> Self {
        Self { deterministic, ..self }
    }

    /// Lowers the largest size of a buffer from what the adapter allows.
    pub fn max_buffer_size(self, bytes: u64) -> Self {
        Self { max_buffer_size: Some(bytes), ..self }
    }

    /// Caps staging memory: 64 MiB by default, and at least 1 KiB. It is allocated as needed.
    pub fn staging_budget(self, bytes: u64) -> Self {
        Self { staging_budget: bytes, ..self }
    }

    /// How many threads share a large memcpy, the caller's included: 1 to 64. The default is one a
    /// core, up to 8. They start on first need.
    pub fn copy_threads(self, copy_threads: usize) -> Self {
        Self { copy_threads, ..self }
    }

    /// Lets a thread, started on first need, wake futures (on by default). Off, the program must
    /// call [`Device::poll`](crate::Device::poll) for an `.await` to end.
    pub fn completion_thread(self, completion_thread: bool) -> Self {
        Self { completion_thread, ..self }
    }

    /// Applies the environment, and checks what can be checked with no device.
    pub(crate) fn resolve(mut self) -> Outcome<Self> {
        self.adapter = variable("VKBUF_ADAPTER").or(self.adapter);
        for (name, switch) in [
            ("VKBUF_VULKAN_VALIDATION", &mut self.vulkan_validation),
            ("VKBUF_DIRECT_WRITES", &mut self.direct_writes),
            ("VKBUF_SLABS", &mut self.slabs),
            ("VKBUF_DETERMINISTIC", &mut self.deterministic),
        ] {
            match variable(name).as_deref() {
                None => {}
                Some("0") => *switch = false,
                Some("1") => *switch = true,
                Some(other) => {
                    return Err(Reason::unsupported(format!(
                        "{name} is {other:?}; it must be 0 or 1"
                    )));
                }
            }
        }
        let Self { staging_budget: budget, copy_threads: threads, .. } = self;
        if budget < MIN_STAGING_BUDGET {
            return Err(Reason::unsupported(format!(
                "staging_budget is {budget}; the least is {MIN_STAGING_BUDGET}"
            )));
        }
        if !(1..=MAX_COPY_THREADS).contains(&threads) {
            return Err(Reason::unsupported(format!(
                "copy_threads is {threads}; it must be 1 to {MAX_COPY_THREADS}"
            )));
        }
        Ok(self)
    }

    pub(super) fn limits(&self, adapter_limit: u64, staging_budget: u64) -> Outcome<Limits> {
        let max_buffer_size = self.max_buffer_size.unwrap_or(adapter_limit);
        if max_buffer_size > adapter_limit {
            let message =
                format!("max_buffer_size is {max_buffer_size}; the adapter allows {adapter_limit}");
            return Err(Reason::unsupported(message));
        }
        Ok(Limits {
            max_buffer_size,
            max_mapped_at_creation: MAX_MAPPED_AT_CREATION,
            staging_budget,
        })
    }
}

fn variable(name: &str) -> Option<String> {
    env::var_os(name)
        .map(|value| value.to_string_lossy().into_owned())
        .filter(|value| !value.is_empty())
}

/// A device's limits, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The largest buffer.
    pub max_buffer_size: u64,
    /// A buffer that is mapped at creation must be within this too.
    pub max_mapped_at_creation: u64,
    /// The most staging memory that the device holds: the option, rounded down to whole blocks.
    pub staging_budget: u64,
}
