//! An allocator that counts each thread's use of the heap. The driver's own heap is not Rust's, and
//! is not counted.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Heap {
    pub allocations: u64,
    /// The bytes allocated less the bytes freed, now and at the most.
    pub bytes: isize,
    pub peak: isize,
}

thread_local! {
    static HEAP: Cell<Heap> = const { Cell::new(Heap { allocations: 0, bytes: 0, peak: 0 }) };
    static LARGEST: Cell<u64> = const { Cell::new(u64::MAX) };
}

/// What `work` does to the heap on this thread. Calls do not nest.
pub(crate) fn measure(work: impl FnOnce()) -> Heap {
    HEAP.take();
    work();
    HEAP.get()
}

/// Runs `work` with every allocation of more than `largest` bytes failing, on this thread.
pub(crate) fn limited<T>(largest: u64, work: impl FnOnce() -> T) -> T {
    LARGEST.set(largest);
    let result = work();
    LARGEST.set(u64::MAX);
    result
}

fn count(allocations: u64, bytes: isize) {
    let heap = HEAP.get();
    let (allocations, bytes) = (heap.allocations + allocations, heap.bytes + bytes);
    HEAP.set(Heap { allocations, bytes, peak: heap.peak.max(bytes) });
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes on to the system's allocator, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() as u64 > LARGEST.get() {
            return std::ptr::null_mut();
        }
        count(1, layout.size() as isize);
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(1, layout.size() as isize);
        // SAFETY: the caller's contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if size as u64 > LARGEST.get() {
            return std::ptr::null_mut();
        }
        count(1, size as isize - layout.size() as isize);
        // SAFETY: the caller's contract.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(0, -(layout.size() as isize));
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn the_heap_is_counted() {
    let heap = measure(|| {
        drop(std::hint::black_box(vec![0u8; 1000]));
        std::hint::black_box(vec![1u8; 10]).leak();
    });
    assert_eq!((heap.allocations, heap.bytes, heap.peak), (2, 10, 1000));
}
