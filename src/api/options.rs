//! A device's options, and the limits that follow from them.

use crate::engine::Settings;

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
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DeviceOptions(pub(crate) Settings);

impl DeviceOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Picks an adapter by its index in [`Device::adapters`](crate::Device::adapters), or by part of
    /// its name in any case (`VKBUF_ADAPTER`). The default is the best GPU, else a CPU driver.
    /// `from_raw` ignores it.
    pub fn adapter(self, index_or_name: impl Into<String>) -> Self {
        Self(Settings { adapter: Some(index_or_name.into()), ..self.0 })
    }

    /// Loads the Khronos layer, with synchronization validation (`VKBUF_VULKAN_VALIDATION`; off by
    /// default). vkbuf's own validation is always on. `from_raw` ignores it: the instance is yours.
    pub fn vulkan_validation(self, vulkan_validation: bool) -> Self {
        Self(Settings { vulkan_validation, ..self.0 })
    }

    /// Asks for a second queue, for uploaders (off by default). A device that has no other family to
    /// spare opens without one: see [`Limits::transfer_queue_family`]. `from_raw` ignores it, and takes
    /// [`RawDevice::transfer_queue`](crate::RawDevice::transfer_queue()).
    pub fn transfer_queue(self, transfer_queue: bool) -> Self {
        Self(Settings { transfer_queue, ..self.0 })
    }

    /// Lets a write to an idle, unshared buffer in host-visible memory be a plain memcpy
    /// (`VKBUF_DIRECT_WRITES`; on by default). Off, every write is staged.
    pub fn direct_writes(self, direct_writes: bool) -> Self {
        Self(Settings { direct_writes, ..self.0 })
    }

    /// Lets buffers of up to 128 KiB share a `VkBuffer` (`VKBUF_SLABS`; on by default). Off, each
    /// has its own, so that the Khronos layer sees an engine's overruns.
    pub fn slabs(self, slabs: bool) -> Self {
        Self(Settings { slabs, ..self.0 })
    }

    /// Makes [`Stats`](crate::Stats) independent of timing (`VKBUF_DETERMINISTIC`; off by default).
    /// Work then counts as finished only once the program has seen its result, so wait for results
    /// rather than check them. Every call that submits first waits for the submit sixteen before.
    pub fn deterministic(self, deterministic: bool) -> Self {
        Self(Settings { deterministic, ..self.0 })
    }

    /// Lowers the largest size of a buffer from what the adapter allows.
    pub fn max_buffer_size(self, bytes: u64) -> Self {
        Self(Settings { max_buffer_size: Some(bytes), ..self.0 })
    }

    /// Caps staging memory: 64 MiB by default, and at least 1 KiB. It is allocated as needed.
    pub fn staging_budget(self, bytes: u64) -> Self {
        Self(Settings { staging_budget: bytes, ..self.0 })
    }

    /// Caps all the `VkDeviceMemory` that vkbuf holds (`VKBUF_MEMORY_BUDGET`; no cap by default). Past it, a
    /// call fails with `OutOfMemory`. A staging budget is lowered to at most a quarter of it.
    pub fn memory_budget(self, bytes: u64) -> Self {
        Self(Settings { memory_budget: bytes, ..self.0 })
    }

    /// How much freed memory is kept for reuse, so that a steady program allocates none: 256 MiB by
    /// default. What is not used for 1,000 submits goes back.
    pub fn kept_memory(self, bytes: u64) -> Self {
        Self(Settings { kept_memory: bytes, ..self.0 })
    }

    /// How many threads share a large memcpy, the caller's included: 1 to 64. The default is one a
    /// core, up to 8. They start on first need.
    pub fn copy_threads(self, copy_threads: usize) -> Self {
        Self(Settings { copy_threads, ..self.0 })
    }

    /// Lets a thread, started on first need, wake futures (on by default). Off, the program must
    /// call [`Device::poll`](crate::Device::poll) for an `.await` to end.
    pub fn completion_thread(self, completion_thread: bool) -> Self {
        Self(Settings { completion_thread, ..self.0 })
    }
}

/// A device's limits. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The largest buffer.
    pub max_buffer_size: u64,
    /// A buffer that is mapped at creation must be within this too.
    pub max_mapped_at_creation: u64,
    /// The most staging memory that the device holds: the option, rounded down to a multiple of 256.
    pub staging_budget: u64,
    /// The family of the queue that uploaders have to themselves. With `None`, they use the main queue.
    pub transfer_queue_family: Option<u32>,
}
