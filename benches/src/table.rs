//! The report as text: speed-ups, times, peak memory and counters, each a Markdown table with
//! aligned columns.

use std::iter;

use crate::name;
use crate::report::{Report, Row, figure, is_loss};
use crate::sides::{Peer, Side};

struct Column {
    heading: String,
    cell: Cell,
}

/// A column's text for one row, if that was measured.
type Cell = Box<dyn Fn(&Row) -> Option<String>>;

fn column(heading: impl Into<String>, cell: impl Fn(&Row) -> Option<String> + 'static) -> Column {
    Column { heading: heading.into(), cell: Box::new(cell) }
}

pub(crate) fn render(report: &Report) -> String {
    let sides = <Side as clap::ValueEnum>::value_variants();
    let mut text = format!("{}, {}\n", report.device, report.driver);

    let pairs =
        Peer::ALL.iter().flat_map(|&peer| Side::VKBUF.iter().map(move |&side| (side, peer)));
    let speed_ups = pairs.map(|(side, peer)| {
        column(format!("{} vs {}", name(side), peer.name()), move |row| speed_up(row, side, peer))
    });
    let title =
        "vkbuf's speed-up over wgpu call for call, and over wgpu batched by hand (**slower**)";
    text += &table(title, report, speed_ups);

    let times = sides.iter().map(|&side| column(heading(side), move |row| time(row, side)));
    let variant = column("batched by", |row| row.batched_variant.map(name));
    let title = "Time per operation (median ± half the interquartile range)";
    text += &table(title, report, times.chain([variant]));

    let peaks = sides.iter().map(|&side| column(heading(side), move |row| memory(row, side)));
    let title = "Peak MiB: device memory allocated / process resident (wgpu with MemoryUsage)";
    text += &table(title, report, peaks);

    for side in Side::VKBUF {
        let counts = COSTS.map(|(heading, counter)| {
            column(heading, move |row| Some(row.counters.get(side)?.get(counter)?.to_string()))
        });
        text += &table(&format!("vkbuf's counters for one round, {}", name(*side)), report, counts);
    }
    text
}

fn heading(side: Side) -> String {
    if side == Side::Vulkan { "plain Vulkan".into() } else { name(side) }
}

fn speed_up(row: &Row, side: Side, peer: Peer) -> Option<String> {
    let speed_up = row.speed_up(side, peer)?;
    let emphasis = if is_loss(speed_up) { "**" } else { "" };
    Some(format!("{emphasis}{}×{emphasis}", figure(speed_up)))
}

/// The counters that say what a round cost, with their headings. The JSON has all of them.
const COSTS: [(&str, &str); 11] = [
    ("submits", "submits"),
    ("stalls", "stalls"),
    ("barriers", "barriers"),
    ("regions", "copy_regions"),
    ("updates", "update_commands"),
    ("fills", "fill_commands"),
    ("dispatches", "scatter_dispatches"),
    ("allocations", "allocations"),
    ("B staged", "bytes_staged"),
    ("B direct", "bytes_direct"),
    ("B zeroed", "bytes_zeroed"),
];

fn time(row: &Row, side: Side) -> Option<String> {
    let median = row.time(side)?;
    let (scale, unit) = match median {
        ..1e4 => (1.0, "ns"),
        ..1e7 => (1e3, "µs"),
        _ => (1e6, "ms"),
    };
    let spread = |[low, high]: &[f64; 2]| format!(" ±{:2.0}%", 50.0 * (high - low) / median);
    let spread = row.quartiles.get(&side).map(spread).unwrap_or_default();
    Some(format!("{} {unit}{spread}", figure(median / scale)))
}

fn memory(row: &Row, side: Side) -> Option<String> {
    let peak = row.peak_bytes.get(&side)?;
    let mib = |bytes: u64| bytes.div_ceil(1 << 20).to_string();
    Some(format!("{} / {:>3}", mib(peak.device), peak.resident.map_or("?".into(), mib)))
}

/// Leaves out each column that has no value, and the whole table if that is all of them.
fn table(title: &str, report: &Report, columns: impl IntoIterator<Item = Column>) -> String {
    let columns = columns.into_iter().filter_map(|Column { heading, cell }| {
        let cells = Vec::from_iter(report.rows.iter().map(cell));
        let has_value = cells.iter().any(Option::is_some);
        let cells = cells.into_iter().map(Option::unwrap_or_default);
        has_value.then(|| Vec::from_iter(iter::once(heading).chain(cells)))
    });
    let columns = Vec::from_iter(columns);
    if columns.is_empty() {
        return String::new();
    }
    let width = |cells: &[String]| cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
    let labels = report.rows.iter().map(|row| name(row.workload));
    let labels = Vec::from_iter(iter::once("workload".into()).chain(labels));
    let first = width(&labels);
    let mut lines = Vec::from_iter(labels.iter().map(|label| format!("| {label:first$} |")));
    let mut rule = format!("|-{:-<first$}-|", "");
    for cells in columns {
        let width = width(&cells);
        for (line, cell) in lines.iter_mut().zip(cells) {
            *line += &format!(" {cell:>width$} |");
        }
        rule += &format!("-{:-<width$}:|", "");
    }
    lines.insert(1, rule);
    format!("\n{title}\n\n{}\n", lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workloads::Workload;

    #[test]
    fn only_what_was_measured_gets_a_column_and_a_loss_is_bold() {
        let mut row = Row::new(Workload::Frame);
        row.add_times(Side::Staged.into(), &mut [40.0, 50.0, 60.0]);
        row.add_times(Side::WgpuBelt.into(), &mut [25_000.0]);
        row.add_times(Side::Batched.into(), &mut [20.0]);
        let text = render(&Report { device: "GPU".into(), driver: "1".into(), rows: vec![row] });
        let expected = [
            "| workload | staged vs wgpu | staged vs batched |",
            "|----------|---------------:|------------------:|",
            "| frame    |           500× |         **0.40×** |",
            "| workload |       staged |    wgpu_belt |      batched |",
            "|----------|-------------:|-------------:|-------------:|",
            "| frame    | 50.0 ns ±10% | 25.0 µs ± 0% | 20.0 ns ± 0% |",
        ];
        assert_eq!(Vec::from_iter(text.lines().filter(|line| line.starts_with('|'))), expected);
    }
}
