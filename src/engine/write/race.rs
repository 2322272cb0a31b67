//! Chooses between the BAR and staging for a very long write to an idle buffer, by timing both.
//!
//! Neither always wins. On two hosts where the BAR carried 32 GB/s, staging reached 43 and 26.

use std::time::Instant;

use super::{Write, direct_memory};
use crate::engine::May;
use crate::error::Outcome;

/// A staged write returns while its last pieces are in flight, which flatters a shorter one too much.
pub(super) const MIN_RACED: u64 = 128 << 20;
/// The slower way is tried again once in this many writes.
const RETRY: u64 = 16;

#[derive(Default)]
pub(in crate::engine) struct Race {
    /// The best bytes a second so far: staged, and through the BAR.
    rates: [f64; 2],
    writes: u64,
}

impl Race {
    /// Whether the next write goes through the BAR. Each way is tried twice first, since it may begin with an allocation.
    fn next(&mut self) -> bool {
        self.writes += 1;
        match self.writes {
            ..=4 => self.writes % 2 == 1,
            count => (self.rates[1] >= self.rates[0]) != count.is_multiple_of(RETRY),
        }
    }

    fn note(&mut self, is_direct: bool, rate: f64) {
        let best = &mut self.rates[usize::from(is_direct)];
        *best = best.max(rate);
    }
}

/// Makes a write of at least [`MIN_RACED`] bytes.
pub(super) fn make(write: Write<'_>, may: May) -> Outcome {
    let (Write { buffer, destination, .. }, core) = (write, &write.buffer.core);
    let block = direct_memory(buffer, &mut buffer.lock_live()?.entry(buffer.slot), destination);
    // Staging would take the queue from another thread's frames, and would need the queue lock.
    let has_choice = block.is_some_and(|block| !block.cached)
        && !buffer.has_host_pointer
        && !core.settings.deterministic
        && may == May::Submit
        && !core.pace.lock().has_rival(core.queue.progress().submitted())
        && core.may_take_queues(Default::default()) == Some(true);
    if !has_choice {
        return write.make_as(may, true);
    }
    let (is_direct, start) = (core.race.lock().next(), Instant::now());
    write.make_as(may, is_direct)?;
    core.race.lock().note(is_direct, destination.len() as f64 / start.elapsed().as_secs_f64());
    Ok(())
}

#[test]
fn the_faster_way_takes_all_but_a_few_writes() {
    for rates in [[43.0, 32.0], [26.0, 32.0]] {
        let (mut race, mut taken) = (Race::default(), [0; 2]);
        for _ in 0..100 {
            let is_direct = race.next();
            race.note(is_direct, rates[usize::from(is_direct)]);
            taken[usize::from(is_direct)] += 1;
        }
        assert_eq!(taken, if rates[0] > rates[1] { [92, 8] } else { [8, 92] });
    }
}
