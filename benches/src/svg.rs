//! What the charts share: their style, heading and text. A chart is a list of SVG elements on a
//! background of its own, which keeps it legible on any page.

use crate::report::Report;

pub(crate) const WIDTH: f64 = 860.0;
pub(crate) const MARGIN: f64 = 20.0;

const STYLE: &str = "\
text{font:13px system-ui,'Segoe UI',Helvetica,Arial,sans-serif;fill:#1f2328}\
.title{font-size:16px;font-weight:600}.peer{font-weight:600}.note{font-size:12px;fill:#59636e}\
.card{fill:#fff;stroke:#d1d9e0}.stripe{fill:#f6f8fa}.grid{stroke:#e4e8ec}.parity{stroke:#59636e}\
.ahead{fill:#2f7bd9}.behind{fill:#d1701c}.loss{fill:#b3540a;font-weight:600}\
.subject,.reference{fill:none;stroke-width:2;stroke-linejoin:round}\
.subject{stroke:#2f7bd9}.reference{stroke:#8c959f;stroke-dasharray:5 3}\
.tick{font-size:11px;fill:#59636e}.route,.cliff{fill:none;stroke-width:2;stroke-linejoin:round}\
.queue{stroke:#2f7bd9}.encoder{stroke:#2da44e;stroke-dasharray:7 3}.cliff{stroke:#e5484d}\
.uploader{stroke:#d1701c;stroke-dasharray:2 3}.reads{stroke:#a371f7;stroke-dasharray:9 3 2 3}\
@media(prefers-color-scheme:dark){text{fill:#f0f6fc}.note,.tick{fill:#9198a1}.loss{fill:#f0a35c}\
.card{fill:#0d1117;stroke:#3d444d}.stripe{fill:#151b23}.grid{stroke:#262c36}.parity{stroke:#9198a1}}";

/// The start of a chart: its background, its title and the device's name.
pub(crate) fn open(title: &str, report: &Report, height: f64) -> Vec<String> {
    let device = escape(&format!("{}, {}", report.device, report.driver));
    vec![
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
    ]
}

pub(crate) fn close(elements: &[String]) -> String {
    elements.join("\n") + "\n</svg>\n"
}

pub(crate) fn text(class: &str, anchor: &str, x: f64, y: f64, markup: &str) -> String {
    format!(r#"<text class="{class}" text-anchor="{anchor}" x="{x:.1}" y="{y}">{markup}</text>"#)
}

/// For an element's content. XML has no way to write most control characters.
pub(crate) fn escape(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
