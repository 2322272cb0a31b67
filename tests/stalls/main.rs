//! No call holds up another thread's frame. Each test holds a copy or a driver call still, and then
//! runs a frame to its end. None uses a clock: a frame that waits hangs, and the watchdog says so.

// Holding a copy still takes a signal handler for the whole process, so these tests have their own.
#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;

mod copies;
mod driver;
mod frame;
mod overlaps;
mod staging;
mod threads;
mod trap;
