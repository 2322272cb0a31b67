//! A run's results, in the shape of the JSON file. Times are nanoseconds per operation.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::sides::Side;
use crate::workloads::Workload;

/// The fields of `vkbuf::Stats`, for one round.
pub(crate) type Counters = BTreeMap<String, u64>;

#[derive(Debug, Serialize, Deserialize)]
#[serde(expecting = "an object with device, driver and rows")]
pub(crate) struct Report {
    pub(crate) device: String,
    pub(crate) driver: String,
    pub(crate) rows: Vec<Row>,
}

/// A time is `None` for a side that was not timed.
#[derive(Debug, Serialize, Deserialize)]
#[serde(expecting = "an object with a workload and its results")]
pub(crate) struct Row {
    pub(crate) workload: Workload,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) default: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) staged: Option<f64>,
    /// The better of the next two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) wgpu: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) wgpu_queue: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) wgpu_belt: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) floor: Option<f64>,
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

impl Row {
    pub(crate) fn new(workload: Workload) -> Self {
        Self {
            workload,
            default: None,
            staged: None,
            wgpu: None,
            wgpu_queue: None,
            wgpu_belt: None,
            floor: None,
            quartiles: BTreeMap::new(),
            peak_bytes: BTreeMap::new(),
            counters: BTreeMap::new(),
        }
    }

    /// Takes the time of each of a side's turns.
    pub(crate) fn add_times(&mut self, side: Side, turns: &mut [f64]) {
        let [low, median, high] =
            [0.25, 0.5, 0.75].map(|share| (quantile(turns, share) * 100.0).round() / 100.0);
        self.quartiles.insert(side, [low, high]);
        *match side {
            Side::Default => &mut self.default,
            Side::Staged => &mut self.staged,
            Side::WgpuQueue => &mut self.wgpu_queue,
            Side::WgpuBelt => &mut self.wgpu_belt,
            Side::Floor => &mut self.floor,
        } = Some(median);
        self.wgpu = self.wgpu_queue.into_iter().chain(self.wgpu_belt).reduce(f64::min);
    }

    /// Keeps the highest peaks of a side's runs.
    pub(crate) fn add_memory(&mut self, side: Side, run: Memory) {
        let peak = self.peak_bytes.entry(side).or_insert(run);
        peak.device = peak.device.max(run.device);
        peak.resident = peak.resident.max(run.resident);
    }

    pub(crate) fn time(&self, side: Side) -> Option<f64> {
        match side {
            Side::Default => self.default,
            Side::Staged => self.staged,
            Side::WgpuQueue => self.wgpu_queue,
            Side::WgpuBelt => self.wgpu_belt,
            Side::Floor => self.floor,
        }
    }

    /// How many times as fast as wgpu's better way the side is.
    pub(crate) fn speed_up(&self, side: Side) -> Option<f64> {
        Some(self.wgpu? / self.time(side)?)
    }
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
        row.add_times(Side::Staged, &mut [900.0, 10.0, 20.0, 40.0, 30.0]);
        assert_eq!((row.staged, row.quartiles[&Side::Staged]), (Some(30.0), [20.0, 40.0]));
        assert_eq!(row.speed_up(Side::Staged), None);
        row.add_times(Side::WgpuBelt, &mut [100.0, 200.0]);
        row.add_times(Side::WgpuQueue, &mut [600.0]);
        assert_eq!((row.wgpu, row.speed_up(Side::Staged)), (Some(150.0), Some(5.0)));
    }

    #[test]
    fn figures_have_three_digits() {
        let figures = [0.954, 9.996, 12.34, 99.96, 1234.4].map(figure);
        assert_eq!(figures, ["0.95", "10.0", "12.3", "100", "1234"]);
    }
}
