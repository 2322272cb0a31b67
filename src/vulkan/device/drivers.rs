//! What vkbuf does differently on each driver: limits, workarounds and crossovers, in one table.
//!
//! Each row says where its numbers come from. `vkbuf-bench` has a sweep that measures the crossovers.

use ash::vk::{self, DriverId};

use crate::plan::{ALIGNMENT, Tuning};

#[derive(Clone, Copy)]
pub(super) struct Driver {
    /// The largest buffer that its commands handle, whatever it reports.
    pub(super) max_buffer_size: u64,
    /// How much more memory than its size a buffer may need, so that the largest still fits one allocation.
    pub(super) padding: u64,
    pub(super) tuning: Tuning,
}

/// Measured on an H100, where a copy region costs 2–3 µs, an update 0.1–0.2 µs and a table entry 0.02 µs.
const NVIDIA: Driver = Driver {
    max_buffer_size: u64::MAX,
    padding: 0,
    tuning: Tuning {
        // On an H200, writes of 1 to 32 KiB take 2.9 µs each with this, and 4.5 with 16 KiB.
        scatter_max: 64 << 10,
        scatter_min_uploads: 64,
        scatter_min_copies: 4,
        update_max: 4 << 10,
        // On an H200, 256 MiB is read in 12 ms with these, and in 18 with pieces of 1 MiB.
        read_piece: 4 << 20,
        align_long_fills: true,
    },
};

/// Measured. The shader's cost grows with the bytes, and an update is as fast from 1 KiB.
const LAVAPIPE: Driver = Driver {
    // Its copies hold sizes in 32 signed bits, and fault on larger buffers.
    max_buffer_size: i32::MAX as u64,
    padding: 0,
    tuning: Tuning {
        scatter_max: 512,
        scatter_min_uploads: 256,
        scatter_min_copies: 256,
        update_max: 1 << 10,
        // Each of two threads then copies 1 MiB at a time, which an AMD EPYC needs to be fast: see `util::copier`.
        read_piece: 8 << 20,
        align_long_fills: false,
    },
};

/// Unmeasured: lavapipe's crossovers. SwiftShader has been seen to pad its buffers.
const OTHER_CPU: Driver = Driver { padding: ALIGNMENT, ..LAVAPIPE };

/// Unmeasured: NVIDIA's crossovers, and the limits that the driver reports.
const OTHER_GPU: Driver = Driver {
    max_buffer_size: u64::MAX,
    padding: ALIGNMENT,
    tuning: Tuning { align_long_fills: false, ..NVIDIA.tuning },
};

/// Unmeasured. The fault in long fills may be the hardware's, so NVIDIA's workaround stays.
const NVK: Driver = Driver { tuning: NVIDIA.tuning, ..OTHER_GPU };

/// Unmeasured, from Mesa 26.1's source. Copies hold sizes in 32 bits. From 1,024 B an update is a memcpy
/// and then a copy, and short copies need no shader, so a dispatch does not pay for a few.
const RADV: Driver = Driver {
    max_buffer_size: u32::MAX as u64,
    tuning: Tuning { update_max: 1020, scatter_min_copies: 64, ..OTHER_GPU.tuning },
    ..OTHER_GPU
};

/// Unmeasured, from Mesa 26.1's source. Every update is a memcpy and then a copy, so it cannot beat a
/// region from staging.
const ANV_TURNIP_V3DV: Driver =
    Driver { tuning: Tuning { update_max: 0, ..OTHER_GPU.tuning }, ..OTHER_GPU };

impl Driver {
    /// `id` is 0 on a Vulkan 1.1 driver without `VK_KHR_driver_properties`.
    pub(super) fn of(id: DriverId, properties: &vk::PhysicalDeviceProperties) -> Self {
        match id {
            DriverId::MESA_LLVMPIPE => LAVAPIPE,
            DriverId::MESA_NVK => NVK,
            DriverId::MESA_RADV => RADV,
            DriverId::INTEL_OPEN_SOURCE_MESA | DriverId::MESA_TURNIP | DriverId::MESA_V3DV => {
                ANV_TURNIP_V3DV
            }
            _ if properties.vendor_id == 0x10de => NVIDIA,
            _ if properties.device_type == vk::PhysicalDeviceType::CPU => OTHER_CPU,
            _ => OTHER_GPU,
        }
    }
}
