//! A device's options as plain data, and the environment variables that override them.

use std::{env, thread};

use crate::error::{Outcome, Reason};
use crate::vulkan::AdapterInfo;

/// Eight threads copy at 38 GB/s where one does 7.5, which is close to what PCIe 5 can carry.
const DEFAULT_COPY_THREADS: usize = 8;
const MAX_COPY_THREADS: usize = 64;
const MIN_STAGING_BUDGET: u64 = 1 << 10;

/// [`DeviceOptions`](crate::DeviceOptions) describes each field.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) adapter: Option<String>,
    pub(crate) vulkan_validation: bool,
    pub(crate) transfer_queue: bool,
    pub(crate) direct_writes: bool,
    pub(crate) slabs: bool,
    pub(crate) deterministic: bool,
    pub(crate) max_buffer_size: Option<u64>,
    pub(crate) staging_budget: u64,
    pub(crate) memory_budget: u64,
    pub(crate) kept_memory: u64,
    pub(crate) copy_threads: usize,
    pub(crate) completion_thread: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            adapter: None,
            vulkan_validation: false,
            transfer_queue: false,
            direct_writes: true,
            slabs: true,
            deterministic: false,
            max_buffer_size: None,
            staging_budget: 64 << 20,
            memory_budget: u64::MAX,
            kept_memory: 256 << 20,
            copy_threads: thread::available_parallelism()
                .map_or(1, |cores| cores.get().min(DEFAULT_COPY_THREADS)),
            completion_thread: true,
        }
    }
}

impl Settings {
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
        if let Some(text) = variable("VKBUF_MEMORY_BUDGET") {
            self.memory_budget = text.parse().map_err(|_| {
                Reason::unsupported(format!(
                    "VKBUF_MEMORY_BUDGET is {text:?}; it must be a whole number of bytes"
                ))
            })?;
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

    /// A staging budget, lowered if need be so that it leaves most of the memory budget to buffers.
    pub(super) fn staging_share(&self, budget: u64) -> u64 {
        budget.min((self.memory_budget / 4).max(MIN_STAGING_BUDGET))
    }

    pub(super) fn check_against(&self, adapter: &AdapterInfo) -> Outcome {
        let limit = adapter.max_buffer_size;
        match self.max_buffer_size {
            Some(size) if size > limit => Err(Reason::unsupported(format!(
                "max_buffer_size is {size}; the adapter allows {limit}"
            ))),
            _ => Ok(()),
        }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var_os(name)
        .map(|value| value.to_string_lossy().into_owned())
        .filter(|value| !value.is_empty())
}
