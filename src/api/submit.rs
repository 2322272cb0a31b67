//! A submit: lock every lane, validate, seal what is pending under the next serial, unlock, and
//! only then plan, record and call Vulkan. Writes on other threads wait for the first part alone.
//!
//! If Vulkan refuses, the sealed writes stay in the submitter and go first next time, under the same
//! serial. So the buffers that were marked busy need no unmarking: their work is merely late.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::core::Core;
use super::lane::{LANES, Lane};
use super::recording::Recording;
use crate::error::{LostReason, Outcome, Reason};
use crate::plan::{Batch, Extent, Planner, Tuning};
use crate::quick_lock::Guard;
use crate::validate;
use crate::vulkan::{Garbage, HostRange, Placement, Recorder, Signals};

/// In deterministic mode a submit waits for the one this many before it, so that a program that
/// never waits still gets its memory back.
const DETERMINISTIC_LAG: u64 = 16;

pub(super) struct Submitter {
    /// `None` after teardown.
    pub(super) recorder: Option<Recorder>,
    pub(super) planner: Planner,
    /// Sealed, and not yet accepted by Vulkan.
    pub(super) batch: Batch,
    unflushed: Vec<HostRange>,
}

impl Submitter {
    pub(super) fn new(recorder: Recorder, tuning: Tuning) -> Self {
        Self {
            recorder: Some(recorder),
            planner: Planner::new(tuning),
            batch: Batch::default(),
            unflushed: Vec::new(),
        }
    }
}

/// What to submit after the pending writes. The default submits those alone, if there are any.
#[derive(Default)]
pub(super) struct Work<'a> {
    pub(super) recordings: &'a mut [Recording],
    pub(super) signals: Option<&'a Signals>,
    /// All later maps and frees wait for this submit.
    pub(super) is_floor: bool,
    /// The engine's earlier work counts as a reason to submit.
    pub(super) covers_engine: bool,
    /// Makes the call a request that this serial be submitted, and nothing if it has been.
    through: Option<u64>,
}

impl Work<'_> {
    pub(super) fn through(serial: u64) -> Self {
        Self { through: Some(serial), ..Self::default() }
    }
}

impl<'a> Work<'a> {
    pub(super) fn of(recordings: &'a mut [Recording]) -> Self {
        Self { recordings, ..Self::default() }
    }
}

/// Why a submit failed, and the label of the buffer at fault.
pub(super) struct Refusal(pub(super) Reason, pub(super) Option<Arc<str>>);

impl From<Reason> for Refusal {
    fn from(reason: Reason) -> Self {
        Self(reason, None)
    }
}

impl From<Refusal> for Reason {
    fn from(refusal: Refusal) -> Self {
        refusal.0
    }
}

impl Core {
    /// Returns the last serial submitted. Must run under no lock.
    pub(super) fn submit(&self, mut work: Work<'_>) -> Result<u64, Refusal> {
        // A serial that was handed out during a refused submit is two ahead, so this may repeat.
        loop {
            let submitted = self.progress.submitted();
            if work.through.is_some_and(|serial| serial <= submitted) {
                return Ok(submitted);
            }
            self.prepare(&mut work, submitted)?;
            let serial = self.submit_once(&mut self.submitter.lock(), &mut work)?;
            if work.through.is_none() {
                return Ok(serial);
            }
        }
    }

    /// The part that may wait, and so holds no lock.
    fn prepare(&self, work: &mut Work<'_>, submitted: u64) -> Outcome {
        self.progress.check()?;
        if self.gpu.raw.lock.is_held_here() {
            return Err(Reason::QueueLockHeld);
        }
        if self.options.deterministic {
            self.wait(submitted.saturating_sub(DETERMINISTIC_LAG))?;
        } else {
            self.progress.refresh();
            self.reclaim();
        }
        for recording in work.recordings.iter_mut().filter(|recording| !recording.data.is_empty()) {
            let placement = Placement::Shared { label: Some("vkbuf encoder data") };
            let range =
                self.allocate(|store| store.allocate_host(recording.data.len() as u64, placement))?;
            recording.garbage.push(Garbage::Region(range.extent));
            recording.uploaded = Some(range);
        }
        Ok(())
    }

    fn submit_once(&self, submitter: &mut Submitter, work: &mut Work<'_>) -> Result<u64, Refusal> {
        self.progress.check()?;
        let submitted = self.progress.submitted();
        let mut lanes = self.lanes.each_ref().map(|lane| lane.lock());
        lanes.iter_mut().for_each(|lane| lane.uncached_writes = 0);
        let pending = |lane: &Lane| !lane.batch.is_empty() || work.covers_engine && lane.guards > 0;
        let needed = match work.through {
            Some(serial) => serial > submitted,
            None if !work.recordings.is_empty() || work.signals.is_some() => true,
            None => !submitter.batch.is_empty() || lanes.iter().any(|lane| pending(lane)),
        };
        if !needed {
            return Ok(submitted);
        }
        for buffer in work.recordings.iter().flat_map(|recording| &recording.buffers) {
            let status = lanes[buffer.0.lane].buffers[buffer.0.slot].status();
            validate::available(status)
                .map_err(|reason| Refusal(reason, buffer.0.label.clone()))?;
        }

        let serial = submitted + 1;
        let spared = self.seal(&mut lanes, submitter, work, serial);
        drop(lanes);
        let _span =
            tracing::debug_span!("submit", serial, writes = submitter.batch.writes.len()).entered();
        if let Err(reason) = self.send(submitter, work, serial) {
            self.progress.latch(&reason);
            submitter.planner.plan_was_dropped();
            self.stats.lock().bytes_zeroed += spared.iter().map(|gap| gap.len()).sum::<u64>();
            submitter.batch.zeros.extend(spared);
            self.lanes.iter().for_each(|lane| lane.lock().sealed = submitted);
            return Err(reason.into());
        }
        self.progress.set_submitted(serial);
        submitter.batch.clear();
        Ok(serial)
    }

    /// Marks the buffers busy, decides zeroing, and takes the lanes' writes. Returns the gaps that
    /// are left unzeroed because a command overwrites them.
    fn seal(
        &self,
        lanes: &mut [Guard<'_, Lane>; LANES],
        submitter: &mut Submitter,
        work: &mut Work<'_>,
        serial: u64,
    ) -> Vec<Extent> {
        let mut spared = Vec::new();
        let batch = &mut submitter.batch;
        for recording in work.recordings.iter_mut() {
            recording.serial = serial;
            batch.meets_host |= recording.meets_host;
            let mut any_unzeroed = false;
            for buffer in &recording.buffers {
                let state = &mut lanes[buffer.0.lane].buffers[buffer.0.slot];
                state.last_use = serial;
                batch.meets_engine |= state.guards > 0;
                any_unzeroed |= !state.unzeroed.is_empty();
                batch.meets_host |= !state.unzeroed.is_empty() && buffer.usage().is_mappable();
            }
            // A gap is something that no earlier command has touched, so it can be zeroed first.
            for touch in recording.touches.iter().filter(|_| any_unzeroed) {
                let buffer = &recording.buffers[touch.buffer].0;
                lanes[buffer.lane].zero(buffer.slot, None, |unzeroed, mut zero| {
                    match touch.overwrites {
                        true => {
                            unzeroed.overwrite(touch.extent, &mut zero, &mut |gap| spared.push(gap))
                        }
                        false => unzeroed.read(touch.extent, &mut zero),
                    }
                });
            }
        }
        batch.meets_host |= work.is_floor;
        for lane in lanes {
            batch.append(&mut lane.batch);
            submitter.unflushed.append(&mut lane.unflushed);
            lane.room.clear();
            (lane.room_bytes, lane.taken_bytes, lane.max_records) = (0, 0, 0);
            lane.sealed = serial;
            if work.is_floor {
                lane.floor = serial;
            }
        }
        self.staging.lock().seal(serial);
        self.unflushed_garbage.store(0, Relaxed);
        spared
    }

    fn send(&self, submitter: &mut Submitter, work: &Work<'_>, serial: u64) -> Outcome {
        let recorder = submitter
            .recorder
            .as_ref()
            .ok_or(Reason::DeviceLost { reason: LostReason::Destroyed })?;
        for recording in work.recordings.iter() {
            if let Some(range) = recording.uploaded {
                // SAFETY: `prepare` allocated it for this data, and teardown waits for the submitter.
                unsafe {
                    self.copier.copy(
                        recording.data.as_ptr(),
                        range.pointer(),
                        recording.data.len(),
                    );
                    range.flush(&self.gpu)?;
                }
            }
        }
        // SAFETY: these staging ranges are sealed, so they are alive, and the GPU only reads them.
        submitter.unflushed.iter().try_for_each(|range| unsafe { range.flush(&self.gpu) })?;
        submitter.unflushed.clear();

        if self.progress.reusable() + 1 == serial {
            submitter.planner.queue_is_idle();
        }
        let lists = work
            .recordings
            .iter()
            .map(|r| (&r.commands[..], r.uploaded.map_or(0, |range| range.extent.start)));
        let plan = submitter.planner.plan(&submitter.batch, lists);
        let mut stats = recorder.submit(
            &self.store,
            plan,
            work.signals.unwrap_or(&Signals::default()),
            serial,
        )?;
        work.recordings.iter().for_each(|recording| stats += recording.stats);
        *self.stats.lock() += stats;
        Ok(())
    }
}
