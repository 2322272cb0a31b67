//! How the threads that wait, and the threads that help with a copy, are scheduled.

use std::sync::mpsc;
use std::thread::{self, Scope, ScopedJoinHandle};

use vkbuf::*;

use crate::common::sim::Profile;
use crate::common::*;
use crate::frame::*;
use crate::trap::{Trap, page_size};

/// The calling thread's.
pub(crate) fn nice() -> i32 {
    // SAFETY: it takes no pointer.
    unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) }
}

pub(crate) fn until(condition: impl Fn() -> bool) {
    while !condition() {
        thread::yield_now();
    }
}

/// A thread whose state the kernel can be asked for.
pub(crate) struct Watched<'scope, T> {
    pub thread: ScopedJoinHandle<'scope, T>,
    id: libc::pid_t,
}

impl<'scope, T: Send + 'scope> Watched<'scope, T> {
    pub(crate) fn spawn(
        scope: &'scope Scope<'scope, '_>,
        work: impl FnOnce() -> T + Send + 'scope,
    ) -> Self {
        let (sender, id) = mpsc::channel();
        let thread = scope.spawn(move || {
            // SAFETY: it takes no pointer.
            sender.send(unsafe { libc::gettid() }).unwrap();
            work()
        });
        Self { thread, id: id.recv().unwrap() }
    }

    /// A thread that spins or yields is never asleep.
    pub(crate) fn is_asleep(&self) -> bool {
        let status = std::fs::read_to_string(format!("/proc/self/task/{}/status", self.id));
        status.is_ok_and(|status| status.contains("(sleeping)"))
    }
}

/// This also shows that the traps can hold up a frame: a short write copies under its lane's lock.
#[test]
fn sixty_four_threads_and_a_flush_sleep_while_they_wait_for_a_lane() {
    let (rig, data) = (Rig::new(Profile::NO_BAR), asset(4 * page_size()));
    let (buffer, queue) = (&rig.gpu.buffer(1 << 20, RW), &rig.gpu.queue);
    thread::scope(|scope| {
        // SAFETY: `data` outlives the scope.
        let trap = unsafe { Trap::new(&*data) };
        trap.wait_for(
            &scope.spawn(|| queue.write_buffer(buffer, 256, &data[..2 * page_size()]).unwrap()),
        );
        let write = |index: u32| {
            move || queue.write_buffer(buffer, 4 * u64::from(index), &[index]).unwrap()
        };
        let mut waiting = Vec::from_iter((0..64).map(|index| Watched::spawn(scope, write(index))));
        waiting.push(Watched::spawn(scope, || rig.gpu.finish()));
        until(|| {
            assert!(!waiting.iter().any(|watched| watched.thread.is_finished()));
            waiting.iter().all(Watched::is_asleep)
        });
    });
    assert_eq!(rig.gpu.read(buffer)[..256], Vec::from_iter((0..64).flat_map(u32::to_ne_bytes)));
}

#[test]
fn a_copy_is_helped_only_by_threads_of_its_callers_priority() {
    let (rig, data) =
        (Rig::with(Profile::UNIFIED, DeviceOptions::new().copy_threads(3)), asset(2 * MIB));
    let buffer = rig.gpu.buffer(data.len() as u64, RW);
    // SAFETY: a set of zeros is valid, and the call writes no more than its size.
    let cores = unsafe {
        let mut cores = std::mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut cores), 0);
        libc::CPU_COUNT(&cores)
    };
    let copiers = if cores == 1 { 1 } else { 3 };
    for priority in [19, nice()] {
        thread::scope(|scope| {
            // SAFETY: `data` outlives the scope.
            let trap = unsafe { Trap::new(&*data) };
            scope.spawn(|| {
                // SAFETY: it takes no pointer, and changes this thread alone.
                assert_eq!(unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, priority) }, 0);
                rig.gpu.queue.write_buffer(&buffer, 0, &data).unwrap();
            });
            until(|| trap.caught().len() == copiers);
            assert_eq!(trap.caught(), vec![priority; copiers]);
        });
    }
    assert_same(&rig.gpu.read(&buffer), &data);
}
