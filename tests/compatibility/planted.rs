//! Today's library with breaks in it, to show that `check` can fail. An item defined here hides the
//! library's item of that name, so the library itself needs no second build.

pub use vkbuf::*;

/// It is private, so a program that names it does not compile.
#[cfg(feature = "removed")]
#[allow(dead_code, hidden_glob_reexports)]
struct DeviceOptions;

/// A program that reads values through this compiles, and gets zeros.
pub mod bytemuck {
    pub use vkbuf::bytemuck::*;

    pub fn pod_read_unaligned<T: AnyBitPattern>(_: &[u8]) -> T {
        T::zeroed()
    }
}
