//! loom explores the interleavings of the library's threads, on a real driver. docs/testing.md says what
//! that shows.

#![allow(dead_code, reason = "the models use a part of the library's files")]

mod driver;
mod hand_over;
mod locks;

// These are private to the library, so they are built again here.
#[path = "../../src/util/counted.rs"]
mod counted;
#[path = "../../src/util/gate.rs"]
mod gate;
#[path = "../../src/util/mutex.rs"]
mod mutex;
#[path = "../../src/util/quick_lock.rs"]
mod quick_lock;

use mutex::{Mutex, sleep_while};
