//! Collects what the Khronos layer says about a device that vkbuf created.

use std::ffi::c_void;
use std::sync::Arc;

use ash::vk;

use crate::util::Mutex;

/// Messages kept until they are taken. All are logged, however many there are.
const KEPT: usize = 1000;

#[derive(Debug, Default)]
pub(crate) struct Messages(Mutex<Vec<String>>);

impl Messages {
    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }

    /// `self` must outlive the messenger that is made from this.
    pub(super) fn messenger(self: &Arc<Self>) -> vk::DebugUtilsMessengerCreateInfoEXT<'static> {
        use vk::{
            DebugUtilsMessageSeverityFlagsEXT as Severity, DebugUtilsMessageTypeFlagsEXT as Type,
        };
        vk::DebugUtilsMessengerCreateInfoEXT::default()
            .message_severity(Severity::WARNING | Severity::ERROR)
            .message_type(Type::VALIDATION | Type::PERFORMANCE)
            .pfn_user_callback(Some(collect))
            .user_data(Arc::as_ptr(self).cast_mut().cast())
    }
}

unsafe extern "system" fn collect(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    messages: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: Vulkan passes valid data, and the pointer that `messenger` gave it.
    let (name, text, messages) = unsafe {
        (
            (*data).message_id_name_as_c_str(),
            (*data).message_as_c_str(),
            &*messages.cast::<Messages>(),
        )
    };
    let [name, text] = [name, text].map(|text| text.unwrap_or_default().to_string_lossy());
    let message = format!("{name}: {text}");
    tracing::error!(target: "vkbuf::validation", "{message}");
    let mut messages = messages.0.lock();
    if messages.len() < KEPT {
        messages.push(message);
    }
    vk::FALSE
}
