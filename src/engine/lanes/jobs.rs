//! Work on part of a buffer that one thread does under no lock. Only calls on those bytes have to follow it.

use std::sync::{Arc, OnceLock};

use crate::engine::write_list::WriteList;
use crate::plan::{Extent, Footprint};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Task {
    /// It copies or zeroes in the buffer's own memory, so it is sure to end soon.
    Copy,
    /// It submits: the pieces of a long write or read, or an upload. That takes a queue lock, which the
    /// caller of a write or a share may be holding. So those line up behind it, and the next flush waits.
    Submit,
}

/// A [`Task`] that other threads can wait for.
#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) task: Task,
    ended: Arc<OnceLock<()>>,
}

impl Job {
    pub(crate) fn wait(&self) {
        self.ended.wait();
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.ended, &other.ended)
    }
}

/// The jobs of one buffer, of which there is at least one.
#[derive(Default)]
pub(super) struct Jobs {
    running: Vec<(Footprint, Job)>,
    /// The writes that have lined up, in order. While there are any, all use of the buffer is behind them.
    pub(super) behind: Vec<WriteList>,
    /// The buffer was shared during a job that submits.
    pub(super) shared_meanwhile: bool,
}

impl Jobs {
    pub(super) fn begin(&mut self, bytes: Footprint, task: Task) -> Job {
        let job = Job { task, ended: Arc::default() };
        self.running.push((bytes, job.clone()));
        job
    }

    pub(super) fn end(&mut self, job: &Job) {
        self.running.retain(|(_, other)| !other.is(job));
        let _ = job.ended.set(());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub(super) fn submitting(&self) -> impl Iterator<Item = &Job> {
        self.running.iter().map(|(_, job)| job).filter(|job| job.task == Task::Submit)
    }

    /// A job that comes before any use of `extents`: a copy, if there is one.
    pub(super) fn on(&self, extents: impl Iterator<Item = Extent> + Clone) -> Option<&Job> {
        let touches = |bytes: &Footprint| extents.clone().any(|extent| bytes.overlaps(extent));
        let touching = self.running.iter().filter(|(bytes, _)| touches(bytes)).map(|(_, job)| job);
        (touching.min_by_key(|job| job.task == Task::Submit))
            .or_else(|| self.submitting().next().filter(|_| !self.behind.is_empty()))
    }
}
