//! A memcpy on several threads, since one core cannot fill a PCIe link.
//!
//! The caller queues the pieces of its copy and works through the queue with the helpers, so a
//! copy finishes even if no helper can start.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Condvar};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{Mutex, sleep_while};

/// A shorter copy ends before a helper has woken.
const MIN_SHARED: usize = 512 << 10;
const PIECE: usize = 64 << 10;

/// A helper stays awake this long, which bridges the submit between two chunks of a large write.
const LINGER: Duration = Duration::from_micros(100);

pub(crate) struct Copier {
    threads: usize,
    board: Arc<Board>,
}

#[derive(Default)]
struct Board {
    state: Mutex<State>,
    posted: Condvar,
    /// The length of `State::jobs`, for helpers that are awake.
    open_jobs: AtomicUsize,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Arc<Job>>,
    helpers: Vec<JoinHandle<()>>,
    stopped: bool,
}

struct Job {
    from: *const u8,
    to: *mut u8,
    len: usize,
    /// The offset of the next piece to take, and how many bytes have been copied.
    next: AtomicUsize,
    done: AtomicUsize,
}

// SAFETY: the pointers are used only for disjoint pieces, and `copy` outwaits every such use.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

impl Copier {
    pub(crate) fn new(threads: usize) -> Self {
        Self { threads, board: Arc::default() }
    }

    /// # Safety
    ///
    /// That of [`std::ptr::copy_nonoverlapping`].
    #[inline]
    pub(crate) unsafe fn copy(&self, from: *const u8, to: *mut u8, len: usize) {
        if len < MIN_SHARED || self.threads == 1 {
            // SAFETY: the caller's contract.
            unsafe { to.copy_from_nonoverlapping(from, len) };
        } else {
            self.share(Job { from, to, len, next: AtomicUsize::new(0), done: AtomicUsize::new(0) });
        }
    }

    fn share(&self, job: Job) {
        let job = Arc::new(job);
        let mut state = self.board.state.lock();
        while state.helpers.len() + 1 < self.threads && !state.stopped {
            let board = Arc::clone(&self.board);
            let Ok(helper) =
                thread::Builder::new().name("vkbuf copy".into()).spawn(move || board.help())
            else {
                break;
            };
            state.helpers.push(helper);
        }
        state.jobs.push_back(Arc::clone(&job));
        self.board.open_jobs.store(state.jobs.len(), Relaxed);
        drop(state);
        self.board.posted.notify_all();
        self.board.work(&job);
        while job.done.load(Acquire) < job.len {
            thread::yield_now();
        }
    }

    pub(crate) fn stop(&self) {
        let mut state = self.board.state.lock();
        state.stopped = true;
        let helpers = std::mem::take(&mut state.helpers);
        drop(state);
        self.board.posted.notify_all();
        for helper in helpers {
            let _ = helper.join();
        }
    }
}

impl Board {
    /// Copies pieces until none is left to take.
    fn work(&self, job: &Arc<Job>) {
        loop {
            let offset = job.next.fetch_add(PIECE, Relaxed);
            if offset >= job.len {
                break;
            }
            let len = PIECE.min(job.len - offset);
            // SAFETY: this piece is ours alone, and `share` does not return until it is done.
            unsafe { job.to.add(offset).copy_from_nonoverlapping(job.from.add(offset), len) };
            job.done.fetch_add(len, Release);
        }
        let mut state = self.state.lock();
        state.jobs.retain(|other| !Arc::ptr_eq(other, job));
        self.open_jobs.store(state.jobs.len(), Relaxed);
    }

    fn help(&self) {
        loop {
            let state = sleep_while(&self.posted, self.state.lock(), |state| {
                state.jobs.is_empty() && !state.stopped
            });
            let Some(job) = state.jobs.front().cloned() else { return };
            drop(state);
            self.work(&job);
            let finished = Instant::now();
            while self.open_jobs.load(Relaxed) == 0 && finished.elapsed() < LINGER {
                thread::yield_now();
            }
        }
    }
}
