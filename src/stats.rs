//! Counters and memory figures, as plain data.

use std::ops::{AddAssign, Sub};

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a device has been asked to do, and what that cost. Two snapshots subtract.
        ///
        /// With [`DeviceOptions::deterministic`](crate::DeviceOptions::deterministic) on, a
        /// single-threaded program gives the same counts on every run on one kind of device.
        ///
        /// ```
        /// # use vkbuf::*;
        /// # let device = Device::new(DeviceOptions::default())?;
        /// # let buffer = device.create_buffer_init(None, BufferUsages::COPY_DST, &[0u8; 64])?;
        /// let before = device.stats();
        /// device.queue().write_buffer(&buffer, 0, &[1u32, 2])?;
        /// assert_eq!((device.stats() - before).bytes_written, 8);
        /// # Ok::<(), Error>(())
        /// ```
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Stats {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Stats {
            /// Every counter, with the name of its field.
            pub fn counters(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                [$((stringify!($name), self.$name),)*].into_iter()
            }
        }

        impl Sub for Stats {
            type Output = Self;

            /// A counter that is larger in `earlier` gives 0.
            fn sub(self, earlier: Self) -> Self {
                Self { $($name: self.$name.saturating_sub(earlier.$name),)* }
            }
        }

        impl AddAssign for Stats {
            fn add_assign(&mut self, other: Self) {
                $(self.$name = self.$name.saturating_add(other.$name);)*
            }
        }
    };
}

counters! {
    /// Buffers created.
    buffers_created,
    /// Writes asked of the queue or an uploader, of a writer that was then finished, or of an encoder that
    /// was then submitted.
    writes,
    /// Bytes in those writes.
    bytes_written,
    /// Clears and fills in submitted encoders.
    clears,
    /// Bytes in those clears and fills.
    bytes_cleared,
    /// Copies in submitted encoders.
    copies,
    /// Bytes in those copies.
    bytes_copied,
    /// Maps requested.
    maps,
    /// Reads requested.
    reads,
    /// Bytes in those reads.
    bytes_read,
    /// Calls of `vkQueueSubmit` or `vkQueueSubmit2`, on either queue.
    submits,
    /// Times that a call waited for the GPU because staging or memory was full.
    stalls,
    /// Calls of `vkCmdPipelineBarrier`.
    barriers,
    /// Calls of `vkCmdCopyBuffer`.
    copy_commands,
    /// Regions in those calls.
    copy_regions,
    /// Calls of `vkCmdUpdateBuffer`.
    update_commands,
    /// Calls of `vkCmdFillBuffer`.
    fill_commands,
    /// Dispatches of the scatter shader.
    scatter_dispatches,
    /// Table entries in those dispatches.
    scatter_entries,
    /// `VkBuffer`s created and given memory. `driver_allocations` counts the `VkDeviceMemory` behind them.
    allocations,
    /// Bytes that went through staging memory.
    bytes_staged,
    /// Bytes copied straight into a buffer's own memory.
    bytes_direct,
    /// Bytes zeroed because they could be read before they were written.
    bytes_zeroed,
    /// Successful calls of `vkAllocateMemory`.
    driver_allocations,
    /// Calls of `vkFreeMemory`.
    driver_frees,
}

/// Where a device's memory is, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryReport {
    /// Buffers that hold memory.
    pub buffers: u64,
    /// The sum of their sizes.
    pub buffer_bytes: u64,
    /// All `VkDeviceMemory` that vkbuf holds, used or not.
    pub allocated_bytes: u64,
    /// The most that `allocated_bytes` has been.
    pub peak_allocated_bytes: u64,
    /// Staging memory that the queue's writes have taken, and the GPU has yet to finish with. Never more than the
    /// staging budget.
    pub staging_bytes: u64,
    /// The most that `staging_bytes` has been.
    pub peak_staging_bytes: u64,
    /// Memory outside the staging budget that the program holds: arenas, uploaders, writers, write views, copies
    /// behind mappings, read results, and the data of encoders that are not yet submitted.
    pub held_bytes: u64,
    /// Memory that will be freed once the GPU has finished with it.
    pub pending_free_bytes: u64,
    /// The part of `allocated_bytes` that is kept for reuse, or reserved and not in use.
    pub kept_bytes: u64,
}

/// One of the device's memory heaps, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Heap {
    /// Its size.
    pub size: u64,
    /// Whether it is the GPU's own memory.
    pub device_local: bool,
    /// The `VkDeviceMemory` that vkbuf holds in it.
    pub allocated_bytes: u64,
    /// How much the driver lets this process use now, if it has `VK_EXT_memory_budget`.
    pub driver_budget: Option<u64>,
    /// How much the whole process uses, likewise.
    pub driver_usage: Option<u64>,
}
