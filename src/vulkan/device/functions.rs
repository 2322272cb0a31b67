//! A device's function table. A function that the device has only through an extension goes by its
//! core name here, so the rest of vkbuf calls it in one way.

use std::ffi::{CStr, c_void};

use ash::vk;

use super::{RawDevice, RawFeatures};
use crate::error::{Outcome, Reason};

/// A function that an extension had before it was core.
struct Promoted {
    core: &'static CStr,
    extension: &'static CStr,
    since: u32,
    feature: RawFeatures,
}

const PROMOTED: [Promoted; 5] = {
    use RawFeatures as F;
    const fn promoted(
        core: &'static CStr,
        extension: &'static CStr,
        minor: u32,
        feature: F,
    ) -> Promoted {
        Promoted { core, extension, since: vk::make_api_version(0, 1, minor, 0), feature }
    }
    [
        promoted(c"vkWaitSemaphores", c"vkWaitSemaphoresKHR", 2, F::TIMELINE_SEMAPHORE),
        promoted(c"vkSignalSemaphore", c"vkSignalSemaphoreKHR", 2, F::TIMELINE_SEMAPHORE),
        promoted(
            c"vkGetSemaphoreCounterValue",
            c"vkGetSemaphoreCounterValueKHR",
            2,
            F::TIMELINE_SEMAPHORE,
        ),
        promoted(
            c"vkGetBufferDeviceAddress",
            c"vkGetBufferDeviceAddressKHR",
            2,
            F::BUFFER_DEVICE_ADDRESS,
        ),
        promoted(c"vkQueueSubmit2", c"vkQueueSubmit2KHR", 3, F::SYNCHRONIZATION_2),
    ]
};

/// Loads the table of a device that works at `version`, and says which of its features have their
/// functions. ash fills a missing function with one that aborts, so no other may be called.
///
/// # Safety
///
/// The handles in `raw` are valid, and `instance` is its instance.
pub(super) unsafe fn load(
    instance: &ash::Instance,
    raw: &RawDevice,
    version: u32,
) -> Outcome<(ash::Device, RawFeatures)> {
    let find = |name: &CStr| {
        let older = PROMOTED.iter().find(|known| known.core == name && version < known.since);
        let name = older.map_or(name, |known| known.extension);
        // SAFETY: the device is valid and the name is a C string.
        unsafe { instance.get_device_proc_addr(raw.device, name.as_ptr()) }
    };
    let labels = [c"vkCmdBeginDebugUtilsLabelEXT", c"vkSetDebugUtilsObjectNameEXT"];
    let mut features = raw.features;
    let all = PROMOTED.iter().map(|known| (known.core, known.feature));
    for (name, feature) in all.chain(labels.map(|name| (name, RawFeatures::DEBUG_UTILS))) {
        if features.contains(feature) && find(name).is_none() {
            // Without these two, vkbuf only lacks labels or `submit_raw2`.
            if !(RawFeatures::DEBUG_UTILS | RawFeatures::SYNCHRONIZATION_2).contains(feature) {
                return Err(Reason::unsupported(format!(
                    "the device has no {name:?}, in core or from an extension: check \
                     RawDevice::api_version and RawDevice::features"
                )));
            }
            features -= feature;
        }
    }
    let address = |name: &CStr| find(name).map_or(std::ptr::null(), |found| found as *const c_void);
    // SAFETY: each address is that of the function of that name, or of its alias.
    Ok((unsafe { ash::Device::load_with(address, raw.device) }, features))
}
