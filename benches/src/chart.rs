//! vkbuf's speed-ups as an SVG bar chart, with a panel for each peer. The panels share one
//! logarithmic scale and the bars start at parity, so a row that is behind points left, in another
//! colour.

use anyhow::{Result, ensure};

use crate::name;
use crate::report::{Report, Row, figure, is_loss};
use crate::sides::{Peer, Side};
use crate::svg::{WIDTH, close, open, text};

/// The first panel's left edge. Names go to its left.
const LEFT: f64 = 165.0;
/// What a panel has after its longest bar, for that bar's figure.
const GUTTER: f64 = 70.0;
/// A panel reaches at least this speed-up, which leaves room for its heading.
const LEAST_REACH: f64 = 10.0;
const TOP: f64 = 94.0;
const ROW: f64 = 22.0;

/// One peer's bars.
struct Panel {
    peer: Peer,
    /// One for each line of the chart.
    speed_ups: Vec<Option<f64>>,
    /// The speed-ups at its edges.
    least: f64,
    most: f64,
}

pub(crate) fn render(report: &Report) -> Result<String> {
    // The default options are left out: on most rows they skip the GPU, which wgpu's sides cannot.
    let sides = || Side::VKBUF.iter().copied().filter(|&side| side != Side::Default);
    let lines = report.rows.iter().flat_map(|row| sides().map(move |side| (row, side)));
    let lines = Vec::from_iter(lines.filter(|&(row, side)| row.time(side).is_some()));
    let panels = Vec::from_iter(Peer::ALL.into_iter().filter_map(|peer| Panel::new(peer, &lines)));
    ensure!(!panels.is_empty(), "--svg needs times of the side staged and of wgpu");
    let bottom = TOP + ROW * lines.len() as f64;
    let mut svg = open("vkbuf's speed-up (staged path, log scale)", report, bottom + 34.0);
    for (index, &(row, side)) in lines.iter().enumerate() {
        let y = TOP + ROW * index as f64;
        if index % 2 == 0 {
            let width = WIDTH - 2.0;
            svg.push(format!(
                r#"<rect class="stripe" x="1" y="{y}" width="{width}" height="{ROW}"/>"#
            ));
        }
        let (class, label) = match side {
            Side::Staged => ("name", name(row.workload)),
            Side::Writer => ("note", "with BufferWriter".into()),
            Side::Encoder => ("note", "with an encoder".into()),
            _ => ("note", "with write_scattered".into()),
        };
        svg.push(text(class, "end", LEFT - 10.0, y + 15.5, &label));
    }
    let room = WIDTH - LEFT - GUTTER * panels.len() as f64;
    let decade = room / panels.iter().map(Panel::decades).sum::<f64>();
    let mut left = LEFT;
    for panel in &panels {
        panel.draw(&mut svg, left, decade, bottom);
        left += panel.decades() * decade + GUTTER;
    }
    Ok(close(&svg))
}

impl Panel {
    /// `None` if nothing was compared with the peer.
    fn new(peer: Peer, lines: &[(&Row, Side)]) -> Option<Self> {
        let speed_ups = Vec::from_iter(lines.iter().map(|(row, side)| row.speed_up(*side, peer)));
        let known = || speed_ups.iter().flatten().copied();
        let least = known().reduce(f64::min)?.min(1.0);
        let most = known().fold(LEAST_REACH, f64::max);
        Some(Self { peer, speed_ups, least, most })
    }

    fn decades(&self) -> f64 {
        (self.most / self.least).log10()
    }

    /// `decade` is the width of a factor of ten.
    fn draw(&self, svg: &mut Vec<String>, left: f64, decade: f64, bottom: f64) {
        let x = |value: f64| left + decade * (value / self.least).log10();
        let heading = format!("Over {}", self.peer.description());
        svg.push(text("peer", "start", left, TOP - 10.0, &heading));
        let digits: &[f64] = if decade < 150.0 { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let ticks = (-2..4).flat_map(|power| digits.iter().map(move |d| d * 10f64.powi(power)));
        for tick in ticks.filter(|tick| (self.least..=self.most).contains(tick)) {
            let class = if tick == 1.0 { "parity" } else { "grid" };
            svg.push(format!(r#"<path class="{class}" d="M{:.1} {TOP}V{bottom}"/>"#, x(tick)));
            svg.push(text("note", "middle", x(tick), bottom + 18.0, &format!("{tick}×")));
        }
        for (index, &speed_up) in self.speed_ups.iter().enumerate() {
            let Some(speed_up) = speed_up else { continue };
            let y = TOP + ROW * index as f64;
            let (start, end) = (x(speed_up.min(1.0)), x(speed_up.max(1.0)));
            let (bar, class, words) = if is_loss(speed_up) {
                ("behind", "loss", " (slower)")
            } else {
                ("ahead", "value", "")
            };
            svg.push(format!(
                r#"<rect class="{bar}" x="{start:.1}" y="{}" width="{:.1}" height="14"/>"#,
                y + 4.0,
                end - start
            ));
            svg.push(text(
                class,
                "start",
                end + 6.0,
                y + 15.5,
                &format!("{}×{words}", figure(speed_up)),
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workloads::Workload;

    /// A chart of one row, in which the staged side takes 1 ns.
    fn chart(device: &str, peers: &[(Side, f64)]) -> Result<String> {
        let mut row = Row::new(Workload::Frame);
        for &(side, time) in peers.iter().chain(&[(Side::Staged, 1.0)]) {
            row.add_times(side.into(), &mut [time]);
        }
        render(&Report {
            device: device.into(),
            driver: "1".into(),
            rows: vec![row],
            ..Report::default()
        })
    }

    #[test]
    fn bars_run_either_way_from_parity_on_one_log_scale() {
        let svg = chart("GPU", &[(Side::WgpuBelt, 1000.0), (Side::Batched, 0.1)]).unwrap();
        assert!(svg.contains(r#"<rect class="ahead" x="165.0" y="98" width="333.0""#), "{svg}");
        assert!(svg.contains(r#"<rect class="behind" x="568.0" y="98" width="111.0""#), "{svg}");
        assert!(svg.contains(">1000×<") && svg.contains(">0.10× (slower)<"), "{svg}");
    }

    #[test]
    fn a_writer_gets_a_line_of_its_own_in_both_panels() {
        let svg =
            chart("GPU", &[(Side::WgpuBelt, 10.0), (Side::Batched, 0.6), (Side::Writer, 0.5)])
                .unwrap();
        for words in
            [">frame<", ">10.0×<", ">0.60× (slower)<", ">with BufferWriter<", ">20.0×<", ">1.20×<"]
        {
            assert!(svg.contains(words), "{words} is not in {svg}");
        }
    }

    #[test]
    fn an_encoder_and_a_bulk_write_get_lines_below_the_workloads_own() {
        let sides = [(Side::WgpuBelt, 10.0), (Side::Bulk, 0.25), (Side::Encoder, 0.5)];
        let svg = chart("GPU", &sides).unwrap();
        for (y, label, speed_up) in [
            (109.5, "frame", "10.0×"),
            (131.5, "with an encoder", "20.0×"),
            (153.5, "with write_scattered", "40.0×"),
        ] {
            let has = |words| svg.contains(&format!(r#"y="{y}">{words}<"#));
            assert!(has(label) && has(speed_up), "{label}: {svg}");
        }
    }

    #[test]
    fn only_a_peer_that_ran_gets_a_panel() {
        let svg = chart("GPU", &[(Side::WgpuQueue, 2.0)]).unwrap();
        assert!(svg.contains("call for call") && !svg.contains("batched"), "{svg}");
        assert!(chart("GPU", &[]).is_err());
    }

    #[test]
    fn a_devices_name_stays_text() {
        let svg = chart("<b>R&D\u{1}</b>", &[(Side::WgpuQueue, 2.0)]).unwrap();
        assert!(svg.contains(">&lt;b&gt;R&amp;D &lt;/b&gt;, 1<") && !svg.contains("<b>"), "{svg}");
    }
}
