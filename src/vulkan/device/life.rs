//! Whether a device still works, and what keeps teardown from freeing objects that are in use.
//!
//! Teardown has two steps. First the device is *lost*, so that no new call begins. Then it is
//! *closed*, and its objects are destroyed. Touching an object or mapped memory takes a [`Live`]
//! token, which proves that the second step cannot happen meanwhile. There are three sources:
//!
//! | Source | Lasts | Teardown |
//! |---|---|---|
//! | a lane's lock | one call | waits for it |
//! | a [`Pin`] | one call | waits for it |
//! | a [`Hold`] | as long as the user likes | is refused, and changes nothing |

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use slab::Slab;

use super::Gpu;
use crate::error::{ErrorKind, LostReason, Outcome, Reason, Refusal};
use crate::util::{Gate, Mutex, Pass};

#[derive(Default)]
pub(super) struct Life {
    lost: OnceLock<LostReason>,
    /// The driver has reported a loss, so nothing that it says about progress holds.
    broken: AtomicBool,
    pins: Gate,
    /// For each hold, the error that teardown gives.
    holds: Mutex<Slab<Refusal>>,
}

/// Proof that the device's objects and mapped memory are not destroyed during `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Live<'a>(&'a Gpu);

impl<'a> Live<'a> {
    /// # Safety
    ///
    /// The device is not closed before `'a` ends.
    #[inline]
    pub(crate) unsafe fn assume(gpu: &'a Gpu) -> Self {
        Self(gpu)
    }

    #[inline]
    pub(crate) fn gpu(self) -> &'a Gpu {
        self.0
    }
}

/// Makes teardown wait. No code of the user's runs while one lives, but for a logger and the drop of a value that
/// may use the device.
pub(crate) struct Pin<'a> {
    gpu: &'a Gpu,
    _pass: Pass<'a>,
}

impl Pin<'_> {
    pub(crate) fn live(&self) -> Live<'_> {
        Live(self.gpu)
    }
}

/// Makes teardown fail.
pub(crate) struct Hold {
    gpu: Arc<Gpu>,
    key: usize,
}

impl Hold {
    #[inline]
    pub(crate) fn live(&self) -> Live<'_> {
        Live(&self.gpu)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.gpu.life.holds.lock().remove(self.key);
    }
}

impl Gpu {
    #[inline]
    pub(crate) fn lost(&self) -> Option<LostReason> {
        self.life.lost.get().copied()
    }

    #[inline]
    pub(crate) fn check(&self) -> Outcome {
        self.lost().map_or(Ok(()), |reason| Err(Reason::DeviceLost { reason }))
    }

    /// The first reason stands. The caller must then complete the pending results.
    pub(crate) fn lose(&self, reason: LostReason) {
        if self.life.lost.set(reason).is_ok() && reason == LostReason::Unknown {
            tracing::error!("the device is lost");
        }
    }

    /// Remembers a loss that the driver reported, and ignores any other failure.
    pub(crate) fn latch(&self, reason: &Reason) {
        if matches!(reason, Reason::Vulkan { .. }) && reason.kind() == ErrorKind::DeviceLost {
            self.lose(LostReason::Unknown);
            self.life.broken.store(true, SeqCst);
        }
    }

    /// Whether the driver has reported a loss.
    pub(crate) fn is_broken(&self) -> bool {
        self.life.broken.load(SeqCst)
    }

    /// It succeeds on a lost device too, until that is closed.
    pub(crate) fn pin(&self) -> Outcome<Pin<'_>> {
        let closed = Reason::DeviceLost { reason: LostReason::Destroyed };
        Ok(Pin { gpu: self, _pass: self.life.pins.enter().ok_or(closed)? })
    }

    /// Until the result is dropped, teardown is refused. Its error names `what`, and the label of its object.
    pub(crate) fn hold(
        self: &Arc<Self>,
        what: &'static str,
        label: Option<&Arc<str>>,
    ) -> Outcome<Hold> {
        let refusal = Refusal::of(label, Reason::StillInUse { what });
        let mut holds = self.life.holds.lock();
        self.check()?;
        Ok(Hold { gpu: Arc::clone(self), key: holds.insert(refusal) })
    }

    /// Runs `then` unless there is a hold, and lets none begin meanwhile.
    pub(crate) fn if_unheld(&self, then: impl FnOnce()) -> Result<(), Refusal> {
        let holds = self.life.holds.lock();
        holds.iter().next().map_or(Ok(()), |(_, refusal)| Err(refusal.clone()))?;
        then();
        Ok(())
    }

    /// Waits for the pins, and refuses new ones.
    pub(crate) fn close(&self) {
        self.life.pins.close();
    }
}
