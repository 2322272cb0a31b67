//! Holds one Vulkan call still on its thread, as a slow driver would.

use std::sync::{Arc, Condvar, Mutex};

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Armed,
    Entered,
    Released,
}

#[derive(Default)]
pub(super) struct Turnstile {
    phase: Mutex<Phase>,
    changed: Condvar,
}

impl Turnstile {
    pub fn is_released(&self) -> bool {
        *self.phase.lock().unwrap() == Phase::Released
    }

    /// Blocks the calling thread until the pause is dropped.
    pub fn enter(&self) {
        let mut phase = self.phase.lock().unwrap();
        if *phase == Phase::Armed {
            *phase = Phase::Entered;
            self.changed.notify_all();
        }
        drop(self.changed.wait_while(phase, |phase| *phase != Phase::Released).unwrap());
    }
}

/// From [`Sim::pause`](super::Sim::pause). Dropping it lets the call go on, so make it inside the
/// scope of the thread that it holds.
#[must_use]
pub struct Pause(pub(super) Arc<Turnstile>);

impl Pause {
    pub fn is_entered(&self) -> bool {
        *self.0.phase.lock().unwrap() == Phase::Entered
    }

    /// Returns once a thread is held in the call. If none comes, the device's watchdog ends the test.
    pub fn wait_until_entered(&self) {
        let phase = self.0.phase.lock().unwrap();
        drop(self.0.changed.wait_while(phase, |phase| *phase == Phase::Armed).unwrap());
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        *self.0.phase.lock().unwrap() = Phase::Released;
        self.0.changed.notify_all();
    }
}
