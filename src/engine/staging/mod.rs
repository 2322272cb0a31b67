//! Host memory that writes and reads pass through, under a hard budget.

mod cursor;
mod pool;

pub(super) use cursor::Cursor;
pub(super) use pool::{Need, Pool};
