//! The library's invariants on simulated hardware, against a model, under faults and threads, and
//! at scale. docs/testing.md says how to run each part.

#[path = "../common/mod.rs"]
mod common;

mod arrival;
mod backlog;
mod bounds;
mod callbacks;
mod checks;
mod drivers;
mod engine;
mod failures;
mod frames;
mod growth;
mod heap;
mod known_faults;
mod memory;
mod model;
mod panics;
mod pools;
mod random;
mod refusals;
mod steps;
mod support;
mod threads;
mod two_queues;
mod uploads;
mod whole_steps;

use common::sim;
