//! Preloaded by `caged.test.cjs`, to make Node refuse external `ArrayBuffer`s as Electron does.
//! Node's own exports come before a preloaded library's, but the addon finds them with `dlsym`, so
//! that is the function replaced. It needs glibc 2.34 or later.

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;

type Pointer = *const c_void;
type Lookup = unsafe extern "C" fn(Pointer, *const c_char) -> Pointer;

const RTLD_NEXT: Pointer = usize::MAX as Pointer;
const NO_EXTERNAL_BUFFERS_ALLOWED: i32 = 22;

unsafe extern "C" {
    fn dlvsym(library: Pointer, name: *const c_char, version: *const c_char) -> Pointer;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(library: Pointer, name: *const c_char) -> Pointer {
    // SAFETY: the caller keeps `dlsym`'s contract, and the function found is glibc's `dlsym`.
    unsafe {
        if CStr::from_ptr(name) == c"napi_create_external_arraybuffer" {
            return refuse as Pointer;
        }
        let real = dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.34".as_ptr());
        transmute::<Pointer, Lookup>(real)(library, name)
    }
}

extern "C" fn refuse(_: Pointer, _: Pointer, _: usize, _: Pointer, _: Pointer, _: Pointer) -> i32 {
    NO_EXTERNAL_BUFFERS_ALLOWED
}
