//! What debuggers show: the names of objects, and groups and markers in a command buffer.
//!
//! Vulkan lets a group span command buffers, but Mesa 22.3 corrupts its heap when one ends a group
//! that it did not begin. So each command buffer begins and ends all the groups that it lies in.

use std::ffi::CString;
use std::sync::Arc;

use ash::vk;

use super::Gpu;
use crate::error::shorten;

/// A label as Vulkan takes it. A NUL would end it early, so it shows as the symbol for one.
fn c_label(label: &str) -> CString {
    CString::new(shorten(label).replace('\0', "␀")).unwrap_or_default()
}

impl Gpu {
    /// Names a new object, and returns it. A failure costs only the name.
    pub(in crate::vulkan) fn name<T: vk::Handle + Copy>(&self, object: T, label: &str) -> T {
        if let Some(debug) = &self.debug {
            let label = c_label(label);
            let info = vk::DebugUtilsObjectNameInfoEXT::default();
            // SAFETY: the extension is enabled, and no other thread has the object yet.
            let _ = unsafe {
                debug.set_debug_utils_object_name(&info.object_handle(object).object_name(&label))
            };
        }
        object
    }

    /// # Safety
    ///
    /// `list` is recording, and is the caller's.
    pub(in crate::vulkan) unsafe fn begin_groups(
        &self,
        list: vk::CommandBuffer,
        names: &[Arc<str>],
    ) {
        let Some(debug) = &self.debug else { return };
        for name in names.iter().map(|name| c_label(name)) {
            let label = vk::DebugUtilsLabelEXT::default().label_name(&name);
            // SAFETY: the extension is enabled, and the rest is the caller's contract.
            unsafe { debug.cmd_begin_debug_utils_label(list, &label) };
        }
    }

    /// # Safety
    ///
    /// As for `begin_groups`, which has left at least `count` open in `list`.
    pub(in crate::vulkan) unsafe fn end_groups(&self, list: vk::CommandBuffer, count: usize) {
        let Some(debug) = &self.debug else { return };
        // SAFETY: as in `begin_groups`.
        (0..count).for_each(|_| unsafe { debug.cmd_end_debug_utils_label(list) });
    }

    /// # Safety
    ///
    /// As for `begin_groups`.
    pub(in crate::vulkan) unsafe fn insert_marker(&self, list: vk::CommandBuffer, name: &str) {
        let Some(debug) = &self.debug else { return };
        let name = c_label(name);
        let label = vk::DebugUtilsLabelEXT::default().label_name(&name);
        // SAFETY: as in `begin_groups`.
        unsafe { debug.cmd_insert_debug_utils_label(list, &label) };
    }
}
