//! The scenarios' frame times as an SVG chart, with a panel for each. A line gives the time that each
//! share of a side's frames was within. The scale of shares is stretched towards the slowest frames,
//! so that a stall shows as a line that turns upwards on the right.

use anyhow::{Result, ensure};

use super::{Outcome, Times};
use crate::name;
use crate::report::Report;
use crate::svg::{MARGIN, WIDTH, close, open, text};

const COLUMNS: usize = 3;
const TOP: f64 = 68.0;
const PANEL_WIDTH: f64 = (WIDTH - MARGIN) / COLUMNS as f64;
const PANEL_HEIGHT: f64 = 256.0;
/// The plot's place in its panel, and its size.
const PLOT_LEFT: f64 = 52.0;
const PLOT_TOP: f64 = 50.0;
const PLOT_WIDTH: f64 = 196.0;
const PLOT_HEIGHT: f64 = 150.0;
const CLASSES: [&str; 2] = ["subject", "reference"];

pub(crate) fn render(report: &Report) -> Result<String> {
    let timed = report.engine.iter().filter_map(|outcome| Some((outcome, outcome.times()?)));
    let timed = Vec::from_iter(timed);
    ensure!(!timed.is_empty(), "--frames-svg needs the times of a scenario");
    let height = TOP + PANEL_HEIGHT * timed.len().div_ceil(COLUMNS) as f64;
    let mut svg = open("Frame time by percentile (lower is better)", report, height);
    for (index, (outcome, times)) in timed.into_iter().enumerate() {
        let left = MARGIN + PANEL_WIDTH * (index % COLUMNS) as f64;
        let top = TOP + PANEL_HEIGHT * (index / COLUMNS) as f64;
        panel(&mut svg, outcome, times, left, top);
    }
    Ok(close(&svg))
}

fn panel(svg: &mut Vec<String>, outcome: &Outcome, times: [&Times; 2], left: f64, top: f64) {
    svg.push(text("peer", "start", left, top + 16.0, &name(outcome.scenario)));
    svg.push(text("note", "start", left, top + 34.0, &outcome.summary().unwrap_or_default()));

    let (left, top) = (left + PLOT_LEFT, top + PLOT_TOP);
    let (right, bottom) = (left + PLOT_WIDTH, top + PLOT_HEIGHT);
    let points = times.iter().flat_map(|times| &times.percentiles);
    let longest = points.fold(1e3, |longest, &[_, time]| time.max(longest));
    let step = round_step(longest / 5.0);
    let steps = (longest / step).ceil();
    let x = |percent: f64| left - PLOT_WIDTH * (1.0 - percent / 100.0).log10() / 3.0;
    let y = |time: f64| bottom - PLOT_HEIGHT * time / (step * steps);
    let (scale, unit) = if step < 1e5 { (1e3, "µs") } else { (1e6, "ms") };
    for time in (0..=steps as u32).map(|index| f64::from(index) * step) {
        let (class, y) = (if time == 0.0 { "parity" } else { "grid" }, y(time).round());
        svg.push(format!(r#"<path class="{class}" d="M{left} {y}H{right}"/>"#));
        svg.push(text("note", "end", left - 6.0, y + 4.0, &format!("{} {unit}", time / scale)));
    }
    for percent in [50.0, 90.0, 99.0, 99.9] {
        svg.push(format!(r#"<path class="grid" d="M{:.1} {top}V{bottom}"/>"#, x(percent)));
        svg.push(text("note", "middle", x(percent), bottom + 16.0, &format!("{percent}%")));
    }

    // The reference comes last, so that its dashes show where the two lines coincide.
    for (side, label) in outcome.scenario.sides().into_iter().enumerate() {
        let point = |&[percent, time]: &[f64; 2]| format!("{:.1},{:.1}", x(percent), y(time));
        let points = Vec::from_iter(times[side].percentiles.iter().map(point)).join(" ");
        let (class, key_left) = (CLASSES[side], left + 8.0 + 84.0 * side as f64);
        svg.push(format!(r#"<polyline class="{class}" points="{points}"/>"#));
        svg.push(format!(r#"<path class="{class}" d="M{key_left} {}h21"/>"#, bottom + 31.0));
        svg.push(text("note", "start", key_left + 26.0, bottom + 35.0, label));
    }
}

/// The first of 1, 2 and 5 times a power of ten that reaches `least`.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    power * [1.0, 2.0, 5.0].into_iter().find(|digit| digit * power >= least).unwrap_or(10.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Scenario;

    fn chart(outcome: Outcome) -> Result<String> {
        render(&Report { engine: vec![outcome], ..Report::default() })
    }

    #[test]
    fn each_side_is_a_line_on_one_scale_from_zero() {
        let side = |slowest| {
            let percentiles = vec![[0.0, 1e6], [99.9, slowest]];
            Times { frames: 2, mean: 1e6, p99: slowest, cpu: 1e5, percentiles }
        };
        let mut outcome = Outcome { gb_per_s: Some(30.0), ..Outcome::new(Scenario::Stream16m) };
        outcome.set_times(side(5e6), side(2e6));
        let svg = chart(outcome).unwrap();
        for part in [
            r#"class="subject" points="72.0,238.0 268.0,118.0""#,
            r#"class="reference" points="72.0,238.0 268.0,208.0""#,
            ">5 ms<",
            ">mean 1.00×, p99 2.50×, 30.0 GB/s<",
        ] {
            assert!(svg.contains(part), "{part} is not in {svg}");
        }
    }

    #[test]
    fn a_scenario_with_no_times_gets_no_panel() {
        assert!(chart(Outcome::new(Scenario::EngineArena)).is_err());
    }
}
