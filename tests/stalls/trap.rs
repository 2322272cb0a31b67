//! Holds a copy still: some of its pages are made unreachable, and the thread that touches them
//! sleeps in the handler of that fault until they are given back.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, Once};
use std::thread::{self, ScopedJoinHandle};

use crate::threads::nice;

struct Pages {
    addresses: Range<usize>,
    /// The nice value of each thread that has been caught.
    caught: Vec<i32>,
}

static TRAPS: Mutex<Vec<Pages>> = Mutex::new(Vec::new());
static CHANGED: Condvar = Condvar::new();
/// How many traps have been lifted.
static LIFTED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The last fault in no trap, and `LIFTED` then. It is tried again, since its trap may just have gone.
    static RETRIED: Cell<(usize, u64)> = const { Cell::new((0, 0)) };
}

/// Make it inside the scope of the thread that it holds, so that a panic lets that thread go.
pub(crate) struct Trap(Range<usize>);

impl Trap {
    /// Covers the whole pages of `bytes`.
    ///
    /// # Safety
    ///
    /// The bytes are writable memory that stays mapped while the trap lives.
    pub(crate) unsafe fn new(bytes: *const [u8]) -> Self {
        static INSTALL: Once = Once::new();
        // SAFETY: the handler has the signature that SA_SIGINFO asks for.
        INSTALL.call_once(|| unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (on_fault as *const () as _, libc::SA_SIGINFO);
            assert_eq!(libc::sigaction(libc::SIGSEGV, &action, std::ptr::null_mut()), 0);
        });
        let (start, page) = (bytes.addr(), page_size());
        let addresses = start.next_multiple_of(page)..(start + bytes.len()) / page * page;
        assert!(!addresses.is_empty());
        TRAPS.lock().unwrap().push(Pages { addresses: addresses.clone(), caught: Vec::new() });
        let trap = Self(addresses);
        trap.protect(libc::PROT_NONE);
        trap
    }

    /// Covers pages in the middle of `bytes`.
    ///
    /// # Safety
    ///
    /// As for `new`.
    pub(crate) unsafe fn halfway(bytes: *const [u8]) -> Self {
        let middle = bytes.cast::<u8>().wrapping_add(bytes.len() / 2);
        // SAFETY: the caller's contract.
        unsafe { Self::new(std::ptr::slice_from_raw_parts(middle, 2 * page_size())) }
    }

    fn protect(&self, access: c_int) {
        // SAFETY: the pages are mapped, and the handler deals with every access to them.
        assert_eq!(unsafe { libc::mprotect(self.0.start as _, self.0.len(), access) }, 0);
    }

    /// The nice value of each thread that is held.
    pub(crate) fn caught(&self) -> Vec<i32> {
        TRAPS.lock().unwrap().iter().find(|pages| pages.addresses == self.0).unwrap().caught.clone()
    }

    /// Returns once the work of `thread` is held here, and fails if it ends instead.
    #[track_caller]
    pub(crate) fn wait_for<T>(&self, thread: &ScopedJoinHandle<'_, T>) {
        while self.caught().is_empty() {
            assert!(!thread.is_finished(), "the call never touched the trap");
            thread::yield_now();
        }
    }
}

impl Drop for Trap {
    fn drop(&mut self) {
        let mut traps = TRAPS.lock().unwrap();
        self.protect(libc::PROT_READ | libc::PROT_WRITE);
        traps.retain(|pages| pages.addresses != self.0);
        LIFTED.fetch_add(1, SeqCst);
        CHANGED.notify_all();
    }
}

pub(crate) fn page_size() -> usize {
    // SAFETY: it takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The fault is the thread's own, in the middle of a copy, so the handler may take a lock.
unsafe extern "C" fn on_fault(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel has filled in the address.
    let address = unsafe { (*info).si_addr() }.addr();
    let holds = |pages: &Pages| pages.addresses.contains(&address);
    let mut traps = TRAPS.lock().unwrap();
    if let Some(pages) = traps.iter_mut().find(|pages| holds(pages)) {
        pages.caught.push(nice());
        drop(CHANGED.wait_while(traps, |traps| traps.iter().any(holds)));
        return;
    }
    let attempt = (address, LIFTED.load(SeqCst));
    if RETRIED.replace(attempt) == attempt {
        // SAFETY: it takes no pointer. The next attempt ends the process, as a real fault should.
        unsafe { libc::signal(libc::SIGSEGV, libc::SIG_DFL) };
    }
}
