//! A memcpy on several threads, since one core cannot fill a PCIe link.
//!
//! The caller queues the pieces of its copy and works through the queue with the helpers, so a
//! copy finishes even if no helper can start. It must outwait the pieces that helpers have begun, and a
//! helper has the priority of the thread that started it. So each priority has a crew of its own.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Condvar};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{Mutex, Priority, drain_stores, sleep_while};

/// A shorter copy ends before a helper has woken.
const MIN_SHARED: usize = 512 << 10;
/// A copy has this many pieces for each thread, within these lengths. Long pieces matter on an AMD EPYC, where
/// glibc's memcpy of under 1 MiB is three times as slow if the destination is 16 bytes further into its page than the
/// source, as a large `Vec` is.
const PIECES_EACH: usize = 4;
const PIECE_LENGTHS: (usize, usize) = (64 << 10, 2 << 20);

/// Callers of any further priority copy alone.
const MAX_CREWS: usize = 4;

/// A thread stays awake this long, which bridges the submit between two chunks of a large write.
const LINGER: Duration = Duration::from_micros(100);

pub(crate) struct Copier {
    threads: usize,
    /// `None` once it has stopped.
    crews: Mutex<Option<Vec<Crew>>>,
}

struct Crew {
    priority: Priority,
    board: Arc<Board>,
    helpers: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Board {
    state: Mutex<State>,
    posted: Condvar,
    finished: Condvar,
    /// The length of `State::jobs`, for helpers that are awake.
    open_jobs: AtomicUsize,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Arc<Job>>,
    sleeping_callers: usize,
    stopped: bool,
}

struct Job {
    from: *const u8,
    to: *mut u8,
    len: usize,
    piece: usize,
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
        Self { threads, crews: Mutex::new(Some(Vec::new())) }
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
            let piece = (len / (PIECES_EACH * self.threads))
                .next_power_of_two()
                .clamp(PIECE_LENGTHS.0, PIECE_LENGTHS.1);
            self.share(Job {
                from,
                to,
                len,
                piece,
                next: AtomicUsize::new(0),
                done: AtomicUsize::new(0),
            });
        }
    }

    fn share(&self, job: Job) {
        let (job, board) = (Arc::new(job), self.board().unwrap_or_default());
        let mut state = board.state.lock();
        state.jobs.push_back(Arc::clone(&job));
        board.open_jobs.store(state.jobs.len(), Relaxed);
        drop(state);
        board.posted.notify_all();
        board.work(&job);

        let unfinished = || job.done.load(Acquire) < job.len;
        linger_while(unfinished);
        if unfinished() {
            let mut state = board.state.lock();
            state.sleeping_callers += 1;
            sleep_while(&board.finished, state, |_| unfinished()).sleeping_callers -= 1;
        }
    }

    /// The board of the calling thread's crew, which this starts if need be.
    fn board(&self) -> Option<Arc<Board>> {
        let (priority, mut crews) = (Priority::current(), self.crews.lock());
        let crews = crews.as_mut()?;
        if crews.len() < MAX_CREWS && crews.iter().all(|crew| crew.priority != priority) {
            crews.push(Crew { priority, board: Arc::default(), helpers: Vec::new() });
        }
        let crew = crews.iter_mut().find(|crew| crew.priority == priority)?;
        while crew.helpers.len() + 1 < self.threads && !Priority::is_pinned() {
            let (board, helper) = (Arc::clone(&crew.board), thread::Builder::new());
            let Ok(helper) = helper.name("vkbuf copy".into()).spawn(move || board.help()) else {
                break;
            };
            crew.helpers.push(helper);
        }
        Some(Arc::clone(&crew.board))
    }

    pub(crate) fn stop(&self) {
        let crews = self.crews.lock().take();
        for Crew { board, helpers, .. } in crews.into_iter().flatten() {
            board.state.lock().stopped = true;
            board.posted.notify_all();
            helpers.into_iter().for_each(|helper| _ = helper.join());
        }
    }
}

fn linger_while(waiting: impl Fn() -> bool) {
    let start = Instant::now();
    while waiting() && start.elapsed() < LINGER {
        thread::yield_now();
    }
}

impl Board {
    /// Copies pieces until none is left to take.
    fn work(&self, job: &Arc<Job>) {
        loop {
            let offset = job.next.fetch_add(job.piece, Relaxed);
            if offset >= job.len {
                break;
            }
            let len = job.piece.min(job.len - offset);
            // SAFETY: this piece is ours alone, and `share` does not return until it is done.
            unsafe { job.to.add(offset).copy_from_nonoverlapping(job.from.add(offset), len) };
            drain_stores();
            job.done.fetch_add(len, Release);
        }
        let mut state = self.state.lock();
        state.jobs.retain(|other| !Arc::ptr_eq(other, job));
        self.open_jobs.store(state.jobs.len(), Relaxed);
        if state.sleeping_callers > 0 {
            self.finished.notify_all();
        }
    }

    fn help(&self) {
        loop {
            let state = sleep_while(&self.posted, self.state.lock(), |state| {
                state.jobs.is_empty() && !state.stopped
            });
            let Some(job) = state.jobs.front().cloned() else { return };
            drop(state);
            self.work(&job);
            linger_while(|| self.open_jobs.load(Relaxed) == 0);
        }
    }
}
