//! A crate with each kind of item that vkbuf has, in which `check` plants changes.

mod inner {
    pub struct Handle(u8);

    impl Handle {
        pub fn write(&self, offset: u64) -> Option<Self> {
            None
        }
    }

    impl Drop for Handle {
        fn drop(&mut self) {}
    }

    #[derive(Clone, Copy)]
    pub struct Descriptor {
        pub size: u64,
    }

    #[non_exhaustive]
    pub struct Counters {
        pub writes: u64,
    }

    pub enum Mode {
        Read,
        Write,
    }

    #[non_exhaustive]
    pub enum Reason {
        Lost,
        Large { limit: u32 },
    }
}

pub use inner::{Counters, Descriptor, Handle, Mode, Reason};
