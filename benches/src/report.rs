//! A run's results, in the shape of the JSON file. Times are nanoseconds per operation.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use crate::engine::Outcome;
use crate::name;
use crate::sides::{Entrant, Peer, Side, Variant};
use crate::sweep::Sweep;
use crate::workloads::Workload;

/// The fields of `vkbuf::Stats`, for one round.
pub(crate) type Counters = BTreeMap<String, u64>;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(expecting = "an object with device, driver and rows")]
pub(crate) struct Report {
    pub(crate) device: String,
    pub(crate) driver: String,
    pub(crate) rows: Vec<Row>,
    #[serde(default)]
    pub(crate) engine: Vec<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sweep: Option<Sweep>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(expecting = "an object with a workload and its results")]
pub(crate) struct Row {
    pub(crate) workload: Workload,
    /// The median of each side that was timed. In the JSON each is a field of the row.
    #[serde(flatten, deserialize_with = "times")]
    pub(crate) times: BTreeMap<Side, f64>,
    /// The better of wgpu's queue and its belt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) wgpu: Option<f64>,
    /// The variant that gave the batched side's time, where it has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) batched_variant: Option<Variant>,
    /// The queue that vkbuf's uploader took, in words, if the workload has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) uploader_queue: Option<String>,
    /// The first and third quartile of each side's turns.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) quartiles: BTreeMap<Side, [f64; 2]>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) peak_bytes: BTreeMap<Side, Memory>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) counters: BTreeMap<Side, Counters>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Memory {
    /// `VkDeviceMemory` of every type, used or not.
    pub(crate) device: u64,
    /// The process's resident set, where the system reports it.
    pub(crate) resident: Option<u64>,
}

impl Memory {
    /// The higher of each peak.
    pub(crate) fn max(self, other: Self) -> Self {
        Self { device: self.device.max(other.device), resident: self.resident.max(other.resident) }
    }
}

/// Takes the fields that name a side. Others are ignored, as they are elsewhere in the file.
fn times<'de, D: Deserializer<'de>>(fields: D) -> Result<BTreeMap<Side, f64>, D::Error> {
    let mut times = BTreeMap::new();
    for (key, value) in BTreeMap::<String, Value>::deserialize(fields)? {
        if let Ok(side) = Side::deserialize(Value::from(key)) {
            let time = Option::<f64>::deserialize(value).map_err(de::Error::custom)?;
            times.extend(time.map(|time| (side, time)));
        }
    }
    Ok(times)
}

impl Report {
    /// Reads a file from `--json`, to be used as `purpose`.
    pub(crate) fn read(path: &Path, purpose: &str) -> Result<Self> {
        let text = fs::read_to_string(path).map_err(anyhow::Error::from);
        text.and_then(|text| Self::parse(&text)).with_context(|| {
            format!("cannot use {} as {purpose}, which is a file from --json", path.display())
        })
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        let report: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        let rows = report.rows.len() + report.engine.len();
        ensure!(rows > 0 || report.sweep.is_some(), "it has no rows");
        for (index, row) in report.rows.iter().enumerate() {
            let repeated = report.rows[..index].iter().any(|other| other.workload == row.workload);
            ensure!(!repeated, "{} has two rows", name(row.workload));
            row.check().with_context(|| format!("in the row {}", name(row.workload)))?;
        }
        for (index, outcome) in report.engine.iter().enumerate() {
            let (scenario, earlier) = (outcome.scenario, &report.engine[..index]);
            let repeated = earlier.iter().any(|other| other.scenario == scenario);
            ensure!(!repeated, "{} has two rows", name(scenario));
            outcome.check().with_context(|| format!("in the row {}", name(scenario)))?;
        }
        report.sweep.as_ref().map_or(Ok(()), Sweep::check).context("in the sweep")?;
        Ok(report)
    }
}

impl Row {
    pub(crate) fn new(workload: Workload) -> Self {
        let (times, quartiles, peak_bytes, counters) = Default::default();
        let (wgpu, batched_variant, uploader_queue) = Default::default();
        Self {
            workload,
            times,
            wgpu,
            batched_variant,
            uploader_queue,
            quartiles,
            peak_bytes,
            counters,
        }
    }

    /// Takes the time of each of an entrant's turns, unless its side has a better result already.
    pub(crate) fn add_times(&mut self, Entrant { side, variant }: Entrant, turns: &mut [f64]) {
        let [low, median, high] =
            [0.25, 0.5, 0.75].map(|share| (quantile(turns, share) * 100.0).round() / 100.0);
        if self.time(side).is_some_and(|best| best <= median) {
            return;
        }
        self.times.insert(side, median);
        self.quartiles.insert(side, [low, high]);
        self.batched_variant = variant.or(self.batched_variant);
        let call_for_call = [Side::WgpuQueue, Side::WgpuBelt].map(|side| self.time(side));
        self.wgpu = call_for_call.into_iter().flatten().reduce(f64::min);
    }

    pub(crate) fn time(&self, side: Side) -> Option<f64> {
        self.times.get(&side).copied()
    }

    /// How many times as fast as the peer the side is.
    pub(crate) fn speed_up(&self, side: Side, peer: Peer) -> Option<f64> {
        let theirs = match peer {
            Peer::CallForCall => self.wgpu,
            Peer::Batched => self.time(Side::Batched),
        };
        Some(theirs? / self.time(side)?)
    }

    /// Refuses what would otherwise switch a comparison off unseen.
    fn check(&self) -> Result<()> {
        self.times.values().chain(&self.wgpu).copied().try_for_each(check_time)?;
        for (side, counters) in &self.counters {
            ensure!(Side::VKBUF.contains(side), "{} has no counters", name(*side));
            check_counters(counters)?;
        }
        Ok(())
    }
}

pub(crate) fn counters(stats: vkbuf::Stats) -> Counters {
    stats.counters().map(|(name, count)| (name.to_owned(), count)).collect()
}

pub(crate) fn check_time(time: f64) -> Result<()> {
    ensure!(time > 0.0, "a time is {time}; it must be above 0");
    Ok(())
}

/// Refuses a name that is not one of vkbuf's counters.
pub(crate) fn check_counters(found: &Counters) -> Result<()> {
    let known = counters(vkbuf::Stats::default());
    for counter in found.keys() {
        ensure!(known.contains_key(counter), "vkbuf has no counter {counter:?}");
    }
    Ok(())
}

/// Nanoseconds, in a unit that suits them.
pub(crate) fn duration(nanoseconds: f64) -> String {
    let (scale, unit) = match nanoseconds {
        ..1e4 => (1.0, "ns"),
        ..1e7 => (1e3, "µs"),
        _ => (1e6, "ms"),
    };
    format!("{} {unit}", figure(nanoseconds / scale))
}

/// Whether a speed-up, as [`figure`] writes it, is under 1.
pub(crate) fn is_loss(speed_up: f64) -> bool {
    figure(speed_up).starts_with('0')
}

/// Interpolates between the two nearest values. There must be at least one.
pub(crate) fn quantile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let place = share * (values.len() - 1) as f64;
    let (below, above) = (values[place.floor() as usize], values[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

/// Three significant digits, or all of the whole part.
pub(crate) fn figure(value: f64) -> String {
    let decimals = [99.95, 9.995].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_holds_medians_and_compares_with_the_better_wgpu() {
        let mut row = Row::new(Workload::Frame);
        row.add_times(Side::Staged.into(), &mut [900.0, 10.0, 20.0, 40.0, 30.0]);
        assert_eq!(
            (row.time(Side::Staged), row.quartiles[&Side::Staged]),
            (Some(30.0), [20.0, 40.0])
        );
        assert_eq!(row.speed_up(Side::Staged, Peer::CallForCall), None);
        row.add_times(Side::WgpuBelt.into(), &mut [100.0, 200.0]);
        row.add_times(Side::WgpuQueue.into(), &mut [600.0]);
        assert_eq!(Peer::ALL.map(|peer| row.speed_up(Side::Staged, peer)), [Some(5.0), None]);
    }

    #[test]
    fn the_batched_side_is_its_better_variant_whichever_comes_first() {
        for (gather, best, variant) in
            [(10.0, 10.0, Variant::Gather), (30.0, 20.0, Variant::Scatter)]
        {
            let mut row = Row::new(Workload::Frame);
            row.add_times(Side::Staged.into(), &mut [40.0]);
            for (variant, time) in [(Variant::Scatter, 20.0), (Variant::Gather, gather)] {
                row.add_times(Entrant { side: Side::Batched, variant: Some(variant) }, &mut [time]);
            }
            row.add_times(Side::Vulkan.into(), &mut [1.0]);
            assert_eq!(row.speed_up(Side::Staged, Peer::Batched), Some(best / 40.0));
            assert_eq!(
                (row.batched_variant, row.quartiles[&Side::Batched]),
                (Some(variant), [best; 2])
            );
        }
    }

    #[test]
    fn a_file_may_have_fields_of_its_own_but_no_time_that_is_not_a_number() {
        let parse = |fields: &str| {
            let row = format!(r#"{{"workload": "frame", {fields}}}"#);
            Report::parse(&format!(r#"{{"device": "", "driver": "", "rows": [{row}]}}"#))
        };
        let report = parse(r#""floor": 2, "staged": null, "note": "mine""#).unwrap();
        assert_eq!(report.rows[0].times, BTreeMap::from([(Side::Vulkan, 2.0)]));
        assert!(parse(r#""batched": "2""#).unwrap_err().to_string().contains("expected f64"));
    }

    #[test]
    fn figures_have_three_digits() {
        let figures = [0.954, 9.996, 12.34, 99.96, 1234.4].map(figure);
        assert_eq!(figures, ["0.95", "10.0", "12.3", "100", "1234"]);
    }
}
