//! Giving up a recording half done, as C++ must when an exception passes. The Rust API does that only
//! if its closure unwinds, so this unwinds a few frames. That runs no panic hook, and prints nothing.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

struct Abandoned;

/// Leaves the innermost [`unless_abandoned`].
pub(crate) fn abandon() -> ! {
    resume_unwind(Box::new(Abandoned))
}

/// Gives `None` if `work` called [`abandon`]. A real panic goes on to the boundary.
pub(crate) fn unless_abandoned<T>(work: impl FnOnce() -> T) -> Option<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Err(panic) if !panic.is::<Abandoned>() => resume_unwind(panic),
        outcome => outcome.ok(),
    }
}
