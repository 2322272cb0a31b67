//! The sweep as an SVG chart, with a panel for each axis and a line for each route. The first panel has
//! the most points, so it takes a whole row. Times are on a logarithmic scale, and a cliff has a ring.

use anyhow::{Context, Result};

use super::results::{CLIFF, Placed, Route};
use super::shapes::Axis;
use crate::report::Report;
use crate::svg::{MARGIN, WIDTH, close, escape, open, text};

const KEY: f64 = 76.0;
const TOP: f64 = 92.0;
const PANEL_HEIGHT: f64 = 250.0;
/// The plot's place in its panel, and its height.
const PLOT_LEFT: f64 = 52.0;
const PLOT_TOP: f64 = 32.0;
const PLOT_HEIGHT: f64 = 176.0;

pub(crate) fn render(report: &Report) -> Result<String> {
    let sweep = report.sweep.as_ref().filter(|sweep| !sweep.points.is_empty());
    let sweep = sweep.context("--sweep-svg needs the times of a sweep")?;
    let panels = Axis::ALL.map(|axis| (axis, sweep.along(axis)));
    let panels = Vec::from_iter(panels.into_iter().filter(|(_, points)| !points.is_empty()));
    let height = TOP + PANEL_HEIGHT * (1 + panels.len() / 2) as f64;
    let mut svg = open("vkbuf's time per operation (log scale, lower is better)", report, height);

    let mut left = MARGIN;
    for route in Route::ALL {
        let label = match &sweep.uploader_queue {
            Some(queue) if route == Route::Uploader => format!("uploader ({queue})"),
            _ => route.name().into(),
        };
        svg.push(format!(r#"<path class="route {}" d="M{left} {}h24"/>"#, route.name(), KEY - 4.0));
        svg.push(text("note", "start", left + 30.0, KEY, &escape(&label)));
        left += 50.0 + 6.5 * label.chars().count() as f64;
    }
    svg.push(ring(left + 6.0, KEY - 4.0));
    svg.push(text("note", "start", left + 18.0, KEY, &format!("{CLIFF}× a neighbour, or more")));

    let whole = WIDTH - MARGIN;
    for (index, (axis, points)) in panels.iter().enumerate() {
        let width = if index == 0 { whole } else { whole / 2.0 };
        let left = MARGIN + if index > 0 && index % 2 == 0 { width } else { 0.0 };
        let top = TOP + PANEL_HEIGHT * index.div_ceil(2) as f64;
        svg.push(text("peer", "start", left, top + 18.0, axis.title()));
        plot(&mut svg, points, left + PLOT_LEFT, top + PLOT_TOP, width - PLOT_LEFT - MARGIN);
    }
    Ok(close(&svg))
}

fn plot(svg: &mut Vec<String>, points: &[Placed<'_>], left: f64, top: f64, width: f64) {
    let powers =
        || points.iter().flat_map(|placed| placed.point.times.values()).map(|time| time.log10());
    let low = powers().reduce(f64::min).unwrap_or(0.0).floor();
    let high = powers().fold(low + 1.0, f64::max).ceil();
    let bottom = top + PLOT_HEIGHT;
    let x = |index: usize| left + width * (index as f64 + 0.5) / points.len() as f64;
    let y = |power: f64| bottom - PLOT_HEIGHT * (power - low) / (high - low);
    for power in low as i32..=high as i32 {
        let (y, unit) = (y(power.into()).round(), (power / 3).clamp(0, 2));
        svg.push(format!(r#"<path class="grid" d="M{left} {y}h{width}"/>"#));
        let label =
            format!("{} {}", 10f64.powi(power - 3 * unit), ["ns", "µs", "ms"][unit as usize]);
        svg.push(text("note", "end", left - 6.0, y + 4.0, &label));
    }
    for (index, placed) in points.iter().enumerate() {
        // A range of lengths takes two lines.
        let label = placed.label().replace(" to ", "–\n");
        for (line, words) in (1..).zip(label.lines()) {
            svg.push(text(
                "tick",
                "middle",
                x(index),
                bottom + 3.0 + 13.0 * f64::from(line),
                words,
            ));
        }
    }
    let mut rings = Vec::new();
    for route in Route::ALL {
        let mut corners = Vec::new();
        for (index, placed) in points.iter().enumerate() {
            let Some(time) = placed.point.times.get(&route) else { continue };
            let (x, y) = (x(index), y(time.log10()));
            corners.push(format!("{x:.1},{y:.1}"));
            rings.extend(placed.cliff(route).map(|_| ring(x, y)));
        }
        let (class, corners) = (route.name(), corners.join(" "));
        svg.push(format!(r#"<polyline class="route {class}" points="{corners}"/>"#));
    }
    svg.extend(rings);
}

fn ring(x: f64, y: f64) -> String {
    format!(r#"<circle class="cliff" cx="{x:.1}" cy="{y:.1}" r="6"/>"#)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sweep::Sweep;

    fn chart(sweep: Sweep) -> Result<String> {
        render(&Report { sweep: Some(sweep), ..Report::default() })
    }

    #[test]
    fn a_route_is_a_line_on_a_log_scale_with_a_ring_on_each_cliff() {
        let svg = chart(Sweep::of_lengths(&[(32, 10.0), (48, 1000.0), (64, 100.0)])).unwrap();
        for part in [
            r#"class="route queue" points="200.0,300.0 456.0,124.0 712.0,212.0""#,
            r#"class="cliff" cx="456.0" cy="124.0""#,
            ">48 B<",
            ">1 µs<",
        ] {
            assert!(svg.contains(part), "{part} is not in {svg}");
        }
        // The other ring is the key's.
        assert_eq!(svg.matches("<circle").count(), 2);
    }

    #[test]
    fn a_files_words_stay_text_and_no_points_give_no_chart() {
        let uploader_queue = Some("<b>&".into());
        let svg = chart(Sweep { uploader_queue, ..Sweep::of_lengths(&[(4, 1.0)]) }).unwrap();
        assert!(svg.contains(">uploader (&lt;b&gt;&amp;)<"), "{svg}");
        assert!(chart(Sweep::default()).is_err());
    }
}
