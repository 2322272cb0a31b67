//! Plays a script on one side, round after round, and then checks the bytes against the model.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::model::Model;
use crate::report::quantile;
use crate::script::{Pool, Script, Step, Transfer, Writes, initial_bytes, pieces};
use crate::sides::Backend;

pub(crate) struct Player<'a, B> {
    pub(crate) backend: B,
    script: &'a Script,
    pool: &'a Pool,
    /// What the last round read.
    output: Vec<u8>,
    rounds: usize,
    /// It is made for the first verification, so that it does not show in a side's peak memory.
    model: Option<Model>,
}

impl<'a, B: Backend> Player<'a, B> {
    /// Fills the buffers, which `backend` has created.
    pub(crate) fn new(mut backend: B, script: &'a Script, pool: &'a Pool) -> Result<Self> {
        // On lavapipe, what first touches a buffer's pages sets how fast they are from then on. With
        // each side's own way of writing, the same `vkCmdFillBuffer` took up to twice as long.
        backend.clear(&Vec::from_iter(pieces(&script.sizes)))?;
        backend.submit()?;
        backend.wait()?;
        for to in pieces(&script.sizes) {
            backend.write(&Writes::from_iter([Transfer { from: 0, to }]), &initial_bytes(to))?;
            backend.submit()?;
            backend.wait()?;
        }
        let mut player = Self { backend, script, pool, output: Vec::new(), rounds: 0, model: None };
        player.switch_to(script);
        Ok(player)
    }

    /// Goes on with another script for the same buffers. Any rounds so far must have been verified.
    pub(crate) fn switch_to(&mut self, script: &'a Script) {
        self.script = script;
        self.output = vec![0; script.round.iter().map(Step::output_len).sum()];
    }

    /// Plays rounds for `length`, and gives their median in nanoseconds per operation. The first fifth,
    /// and at least one round, is not timed: another side has just had the caches and the GPU.
    pub(crate) fn turn(&mut self, length: Duration) -> Result<f64> {
        let mut rounds_for = |length| {
            let (start, mut times) = (Instant::now(), Vec::new());
            while times.is_empty() || start.elapsed() < length {
                times.push(self.round()?.as_nanos() as f64);
            }
            anyhow::Ok(times)
        };
        rounds_for(length / 5)?;
        let median = quantile(&mut rounds_for(length - length / 5)?, 0.5);
        Ok(median / f64::from(self.script.operations))
    }

    /// Plays a round and gives its time.
    pub(crate) fn round(&mut self) -> Result<Duration> {
        self.prepare()?;
        let start = Instant::now();
        self.play(&self.script.round, |_| {})?;
        Ok(start.elapsed())
    }

    /// Starts the next round, whose steps the caller then plays.
    pub(crate) fn prepare(&mut self) -> Result<()> {
        self.rounds += 1;
        self.output.fill(0);
        self.play(&self.script.prepare, |_| {})
    }

    pub(crate) fn play(&mut self, steps: &[Step], mut after_step: impl FnMut(&B)) -> Result<()> {
        let (backend, data) = (&mut self.backend, self.pool.window(self.rounds));
        let mut rest = &mut self.output[..];
        for step in steps {
            let output;
            (output, rest) = rest.split_at_mut(step.output_len());
            match step {
                Step::Write(writes) => backend.write(writes, data),
                Step::WriteOnThreads(lists) => backend.write_on_threads(lists, data),
                Step::Copy(source, copies) => backend.copy(*source, copies),
                Step::Clear(spans) => backend.clear(spans),
                Step::Renew(buffer) => backend.renew(*buffer),
                Step::CreateAndDrop(count) => backend.create_and_drop(*count),
                Step::Submit => backend.submit(),
                Step::Wait => backend.wait(),
                Step::Read(span) => backend.read(*span, output),
                Step::ReadMany(spans) => backend.read_many(spans, output),
                Step::SubmitAndRead(span) => backend.submit_and_read(*span),
                Step::Collect(_) => backend.collect(output),
            }?;
            after_step(backend);
        }
        Ok(())
    }

    /// Checks what the last round read, and every byte of every buffer.
    pub(crate) fn verify(&mut self) -> Result<()> {
        self.play(&self.script.last, |_| {})?;
        self.compare_with(self.script)
    }

    fn compare_with(&mut self, script: &Script) -> Result<()> {
        let model = self.model.get_or_insert_with(|| Model::new(&script.sizes));
        model.play(script, self.pool.window(self.rounds));
        compare(&self.output, &model.output, 0).context("wrong bytes were read")?;
        for piece in pieces(&script.sizes) {
            let mut bytes = vec![0xa5; piece.len as usize];
            self.backend.read(piece, &mut bytes)?;
            compare(&bytes, &model.buffers[piece.buffer][piece.range()], piece.range().start)
                .with_context(|| format!("wrong bytes in buffer {}", piece.buffer))?;
        }
        Ok(())
    }
}

/// The error names the first byte that differs, counting from `offset`.
pub(crate) fn compare(found: &[u8], expected: &[u8], offset: usize) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    match (offset..).zip(found.iter().zip(expected)).find(|(_, (a, b))| a != b) {
        Some((at, (found, expected))) => bail!("byte {at} is {found:#04x}, not {expected:#04x}"),
        None => bail!("there are {} bytes, not {}", found.len(), expected.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sides::{Vkbuf, Way};
    use crate::workloads::Workload;

    /// Plays a sound round and then one that `spoil` has changed, and verifies as if it had not.
    fn verdict(workload: Workload, spoil: impl FnOnce(&mut Script)) -> Result<()> {
        let script = workload.script();
        let mut spoiled = script.clone();
        spoil(&mut spoiled);
        let pool = Pool::new([&script]);
        let device = vkbuf::Device::new(vkbuf::DeviceOptions::new()).unwrap();
        let backend = Vkbuf::new(device, &script, Way::Queue).unwrap();
        let mut player = Player::new(backend, &script, &pool).unwrap();
        player.round().unwrap();
        player.script = &spoiled;
        player.round().unwrap();
        player.play(&spoiled.last, |_| {}).unwrap();
        player.compare_with(&script)
    }

    fn assert_caught(workload: Workload, message: &str, spoil: impl FnOnce(&mut Script)) {
        verdict(workload, |_| {}).unwrap();
        let error = verdict(workload, spoil).expect_err(&format!("{workload:?} passed"));
        assert!(error.to_string().contains(message), "{workload:?}: {error:#}");
    }

    #[test]
    fn a_round_that_does_nothing_is_caught_in_every_workload() {
        for &workload in <Workload as clap::ValueEnum>::value_variants() {
            assert_caught(workload, "wrong bytes", |script| {
                script.round.clear();
                script.last.clear();
            });
        }
    }

    #[test]
    fn one_lost_write_among_ten_thousand_is_caught() {
        assert_caught(Workload::WriteScattered, "in buffer 0", |script| {
            let Step::Write(writes) = &mut script.round[0] else { unreachable!() };
            *writes = writes[..5000].iter().chain(&writes[5001..]).copied().collect();
        });
    }

    #[test]
    fn an_earlier_write_that_wins_over_a_later_one_is_caught() {
        assert_caught(Workload::WriteRepeats, "in buffer 0", |script| {
            let Step::Write(writes) = &mut script.round[0] else { unreachable!() };
            *writes = writes.iter().rev().copied().collect();
        });
    }

    #[test]
    fn a_clear_that_goes_one_word_too_far_is_caught() {
        assert_caught(Workload::ClearSmall, "in buffer 0", |script| {
            let Step::Clear(spans) = &mut script.round[0] else { unreachable!() };
            spans[9999].len += 4;
        });
    }

    #[test]
    fn a_new_buffer_that_is_not_zeroed_is_caught() {
        assert_caught(Workload::WriteFresh, "in buffer 0", |script| {
            script.round.retain(|step| !matches!(step, Step::Renew(_)));
        });
    }

    #[test]
    fn a_frame_that_reads_another_frames_data_is_caught() {
        assert_caught(Workload::Frame, "were read", |script| script.round.swap(0, 4));
    }
}
