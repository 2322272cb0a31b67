//! The text that C is given pointers to.

use std::ffi::CString;

use vkbuf::AdapterInfo;

/// A C string cannot hold NUL, so each one becomes U+FFFD.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// The strings that a `VkbufAdapterInfo` points at.
pub(crate) struct AdapterText {
    pub(crate) name: CString,
    pub(crate) driver: CString,
}

impl AdapterText {
    pub(crate) fn of(info: &AdapterInfo) -> Self {
        Self { name: c_string(&info.name), driver: c_string(&info.driver) }
    }
}
