//! The staged side's speed-ups as an SVG bar chart. The scale is logarithmic and the bars start at
//! parity, so a row that is behind wgpu points left. The chart has a background of its own, which
//! keeps it legible on any page.

use crate::name;
use crate::report::{Report, figure};
use crate::sides::Side;

const WIDTH: f64 = 720.0;
const MARGIN: f64 = 20.0;
/// The plot's edges. Names go to its left, and the longest bar's figure to its right.
const LEFT: f64 = 165.0;
const RIGHT: f64 = WIDTH - 65.0;
const TOP: f64 = 68.0;
const ROW: f64 = 22.0;

const STYLE: &str = "\
text{font:13px system-ui,'Segoe UI',Helvetica,Arial,sans-serif;fill:#1f2328}\
.title{font-size:16px;font-weight:600}.note{font-size:12px;fill:#59636e}\
.card{fill:#fff;stroke:#d1d9e0}.grid{stroke:#e4e8ec}.parity{stroke:#59636e}\
.ahead{fill:#2f7bd9}.behind{fill:#d1701c}\
@media(prefers-color-scheme:dark){text{fill:#f0f6fc}.note{fill:#9198a1}\
.card{fill:#0d1117;stroke:#3d444d}.grid{stroke:#262c36}.parity{stroke:#9198a1}}";

pub(crate) fn render(report: &Report) -> String {
    let rows =
        report.rows.iter().filter_map(|r| Some((name(r.workload), r.speed_up(Side::Staged)?)));
    let rows = Vec::from_iter(rows);
    let speed_ups = || rows.iter().map(|&(_, speed_up)| speed_up);
    let (least, most) = (speed_ups().fold(1.0, f64::min), speed_ups().fold(2.0, f64::max));
    let x = |value: f64| LEFT + (RIGHT - LEFT) * (value / least).ln() / (most / least).ln();
    let bottom = TOP + ROW * rows.len() as f64;
    let height = bottom + 34.0;

    let title = "vkbuf's speed-up over wgpu (staged path, log scale)";
    let device = escape(&format!("{}, {}", report.device, report.driver));
    let mut svg = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img">"#
        ),
        format!("<title>{title} on {device}</title>"),
        format!("<style>{STYLE}</style>"),
        format!(
            r#"<rect class="card" x="0.5" y="0.5" width="{}" height="{}" rx="6"/>"#,
            WIDTH - 1.0,
            height - 1.0
        ),
        text("title", "start", MARGIN, 30.0, title),
        text("note", "start", MARGIN, 50.0, &device),
    ];
    let ticks = (-2..4).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
    for tick in ticks.filter(|tick| (least..=most).contains(tick)) {
        let (class, label) =
            if tick == 1.0 { ("parity", "wgpu".into()) } else { ("grid", format!("{tick}×")) };
        svg.push(format!(r#"<path class="{class}" d="M{:.1} {TOP}V{bottom}"/>"#, x(tick)));
        svg.push(text("note", "middle", x(tick), bottom + 18.0, &label));
    }
    for (index, (workload, speed_up)) in rows.iter().enumerate() {
        let y = TOP + ROW * index as f64;
        let (start, end) = (x(speed_up.min(1.0)), x(speed_up.max(1.0)));
        let class = if *speed_up < 1.0 { "behind" } else { "ahead" };
        svg.push(text("name", "end", LEFT - 10.0, y + 15.5, workload));
        svg.push(format!(
            r#"<rect class="{class}" x="{start:.1}" y="{}" width="{:.1}" height="14"/>"#,
            y + 4.0,
            end - start
        ));
        svg.push(text("value", "start", end + 6.0, y + 15.5, &format!("{}×", figure(*speed_up))));
    }
    svg.join("\n") + "\n</svg>\n"
}

fn text(class: &str, anchor: &str, x: f64, y: f64, markup: &str) -> String {
    format!(r#"<text class="{class}" text-anchor="{anchor}" x="{x:.1}" y="{y}">{markup}</text>"#)
}

/// For an element's content. XML has no way to write most control characters.
fn escape(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Row;
    use crate::workloads::Workload;

    fn chart(device: &str, speed_ups: &[f64]) -> String {
        let row = |&speed_up| Row {
            staged: Some(1.0),
            wgpu: Some(speed_up),
            ..Row::new(Workload::Frame)
        };
        let rows = speed_ups.iter().map(row).collect();
        render(&Report { device: device.into(), driver: "1".into(), rows })
    }

    #[test]
    fn bars_run_either_way_from_parity_on_a_log_scale() {
        let svg = chart("GPU", &[8.0, 0.25]);
        assert!(svg.contains(r#"<rect class="ahead" x="361.0" y="72" width="294.0""#), "{svg}");
        assert!(svg.contains(r#"<rect class="behind" x="165.0" y="94" width="196.0""#), "{svg}");
        assert!(svg.contains(">8.00×<") && svg.contains(">0.25×<"), "{svg}");
    }

    #[test]
    fn a_devices_name_stays_text() {
        let svg = chart("<b>R&D\u{1}</b>", &[2.0]);
        assert!(svg.contains(">&lt;b&gt;R&amp;D &lt;/b&gt;, 1<") && !svg.contains("<b>"), "{svg}");
    }
}
