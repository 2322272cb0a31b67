//! A scenario's results, in the shape of the JSON file. Times are nanoseconds.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Scenario;
use crate::report::{Counters, check_counters, check_time, figure, quantile};

const PERCENTILES: [f64; 11] = [1.0, 10.0, 25.0, 50.0, 75.0, 90.0, 95.0, 98.0, 99.0, 99.5, 99.9];

#[derive(Debug, Serialize, Deserialize)]
#[serde(expecting = "an object with a scenario and its results")]
pub(crate) struct Outcome {
    pub(crate) scenario: Scenario,
    /// Why it has no results, if it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
    /// The subject's figures divided by the reference's.
    pub(crate) mean: Option<f64>,
    pub(crate) p99: Option<f64>,
    pub(crate) cpu: Option<f64>,
    pub(crate) gb_per_s: Option<f64>,
    /// vkbuf's mean number of submits for each of the subject's frames.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) submits: Option<f64>,
    /// What `defragment` moved in each of those frames, as means.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) moved_bytes: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) moved_buffers: Option<f64>,
    /// The ring's memory, the uploader's queue or the number of meshes replaced, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) setup: Option<String>,
    /// How long the shader spun, on both sides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) loops: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) subject: Option<Times>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reference: Option<Times>,
    /// vkbuf's counters over all of the subject's turns. They depend on timing.
    #[serde(default, skip_serializing_if = "Counters::is_empty")]
    pub(crate) totals: Counters,
    /// vkbuf's counters for one steady frame and one asset. They are the same in every run.
    #[serde(default, skip_serializing_if = "Counters::is_empty")]
    pub(crate) counters: Counters,
}

/// All the timed frames of one side.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Times {
    pub(crate) frames: usize,
    pub(crate) mean: f64,
    pub(crate) p99: f64,
    /// The render thread's mean time outside its wait.
    pub(crate) cpu: f64,
    /// Each is a percentage of the frames, and the time that they were within.
    pub(crate) percentiles: Vec<[f64; 2]>,
}

/// The nanoseconds from a frame's start to the next one's, and those in which the thread was busy.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) frame: f64,
    pub(crate) busy: f64,
}

impl Times {
    /// There must be at least one sample.
    pub(crate) fn of(samples: &[Sample]) -> Self {
        let mean = |of: fn(&Sample) -> f64| {
            (samples.iter().map(of).sum::<f64>() / samples.len() as f64).round()
        };
        let mut times = Vec::from_iter(samples.iter().map(|sample| sample.frame));
        let mut within = |percent: f64| quantile(&mut times, percent / 100.0).round();
        Self {
            frames: samples.len(),
            mean: mean(|sample| sample.frame),
            p99: within(99.0),
            cpu: mean(|sample| sample.busy),
            percentiles: PERCENTILES.map(|percent| [percent, within(percent)]).into(),
        }
    }
}

impl Outcome {
    pub(crate) fn new(scenario: Scenario) -> Self {
        let (error, mean, p99, cpu, gb_per_s, submits, setup, loops) = Default::default();
        let (moved_bytes, moved_buffers, subject, reference, totals, counters) = Default::default();
        Self {
            scenario,
            error,
            mean,
            p99,
            cpu,
            gb_per_s,
            submits,
            moved_bytes,
            moved_buffers,
            setup,
            loops,
            subject,
            reference,
            totals,
            counters,
        }
    }

    pub(crate) fn set_times(&mut self, subject: Times, reference: Times) {
        let ratio = |of: fn(&Times) -> f64| Some(rounded(of(&subject) / of(&reference)));
        (self.mean, self.p99, self.cpu) = (ratio(|t| t.mean), ratio(|t| t.p99), ratio(|t| t.cpu));
        (self.subject, self.reference) = (Some(subject), Some(reference));
    }

    /// The subject's and the reference's, if they were timed.
    pub(crate) fn times(&self) -> Option<[&Times; 2]> {
        Some([self.subject.as_ref()?, self.reference.as_ref()?])
    }

    pub(crate) fn moved_mib(&self) -> Option<f64> {
        Some(self.moved_bytes? / f64::from(1 << 20))
    }

    /// The ratios and the loader's speed or the bytes moved in a line, if they were timed.
    pub(crate) fn summary(&self) -> Option<String> {
        let [mean, p99] = [self.mean?, self.p99?].map(figure);
        let last = match (self.gb_per_s, self.moved_mib()) {
            (Some(speed), _) => format!("{} GB/s", figure(speed)),
            (_, Some(mib)) => format!("{} MiB moved", figure(mib)),
            _ => format!("CPU {}×", figure(self.cpu?)),
        };
        Some(format!("mean {mean}×, p99 {p99}×, {last}"))
    }

    /// Refuses what could not be charted or compared.
    pub(crate) fn check(&self) -> Result<()> {
        for times in [&self.subject, &self.reference].into_iter().flatten() {
            ensure!(!times.percentiles.is_empty(), "a side has no percentiles");
            for &[percent, time] in &times.percentiles {
                ensure!((0.0..=99.9).contains(&percent), "{percent} is not from 0 to 99.9");
                check_time(time)?;
            }
        }
        check_counters(&self.counters)
    }
}

/// To four decimals, which a file holds exactly.
pub(super) fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_slow_frames_move_the_percentile_far_more_than_the_mean() {
        let side = |slow: f64, busy| {
            let frame = |index| if index % 50 == 0 { slow } else { 100.0 };
            Times::of(&Vec::from_iter((0..1000).map(|index| Sample { frame: frame(index), busy })))
        };
        let mut outcome = Outcome::new(Scenario::Stream16m);
        outcome.set_times(side(600.0, 30.0), side(100.0, 20.0));
        assert_eq!([outcome.mean, outcome.p99, outcome.cpu], [1.1, 6.0, 1.5].map(Some));
        assert!(outcome.subject.unwrap().percentiles.contains(&[95.0, 100.0]));
    }
}
