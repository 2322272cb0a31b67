//! The report as text: times, peak memory and counters, each a Markdown table with aligned columns.

use crate::name;
use crate::report::{Report, Row, figure};
use crate::sides::Side;

type Cells = Vec<Option<String>>;

pub(crate) fn render(report: &Report) -> String {
    let sides = <Side as clap::ValueEnum>::value_variants();
    let names = || sides.iter().map(|&side| name(side));
    let compared = [Side::Staged, Side::Default];
    let times = table(
        "Time per operation (median ± half the interquartile range), and speed-up over wgpu's better way",
        compared.iter().map(|&side| format!("{} ×", name(side))).chain(names()).collect(),
        report.rows.iter().map(|row| {
            let speed_ups = compared.iter().map(|&side| row.speed_up(side).map(figure));
            (name(row.workload), speed_ups.chain(sides.iter().map(|&s| time(row, s))).collect())
        }),
    );
    let memory = table(
        "Peak MiB: device memory allocated / process resident",
        names().collect(),
        report
            .rows
            .iter()
            .map(|row| (name(row.workload), sides.iter().map(|&side| memory(row, side)).collect())),
    );
    let counters = [Side::Staged, Side::Default].map(|side| {
        table(
            &format!("vkbuf's counters for one round, {}", name(side)),
            COSTS.iter().map(|(heading, _)| heading.to_string()).collect(),
            report.rows.iter().map(|row| {
                let count = |counter| Some(row.counters.get(&side)?.get(counter)?.to_string());
                (name(row.workload), COSTS.iter().map(|&(_, counter)| count(counter)).collect())
            }),
        )
    });
    format!("{}, {}\n{times}{memory}{}", report.device, report.driver, counters.concat())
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
    let (median, [low, high]) = (row.time(side)?, row.quartiles.get(&side)?);
    let (scale, unit) = match median {
        ..1e4 => (1.0, "ns"),
        ..1e7 => (1e3, "µs"),
        _ => (1e6, "ms"),
    };
    Some(format!("{} {unit} ±{:2.0}%", figure(median / scale), 50.0 * (high - low) / median))
}

fn memory(row: &Row, side: Side) -> Option<String> {
    let peak = row.peak_bytes.get(&side)?;
    let mib = |bytes: u64| bytes.div_ceil(1 << 20).to_string();
    Some(format!("{} / {:>3}", mib(peak.device), peak.resident.map_or("?".into(), mib)))
}

/// Leaves out each column that has no value, and the whole table if that is all of them.
fn table(
    title: &str,
    headings: Vec<String>,
    rows: impl Iterator<Item = (String, Cells)>,
) -> String {
    let mut rows = Vec::from_iter(rows);
    let has_value = |column: &usize| rows.iter().any(|(_, cells)| cells[*column].is_some());
    let columns = Vec::from_iter((0..headings.len()).filter(has_value));
    if columns.is_empty() {
        return String::new();
    }
    rows.insert(0, ("workload".into(), headings.into_iter().map(Some).collect()));
    let first = rows.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    let mut lines = Vec::from_iter(rows.iter().map(|(label, _)| format!("| {label:first$} |")));
    let mut rule = format!("|-{:-<first$}-|", "");
    for column in columns {
        let cells = rows.iter().map(|(_, cells)| cells[column].as_deref().unwrap_or(""));
        let width = cells.clone().map(|cell| cell.chars().count()).max().unwrap_or(0);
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
    fn only_what_was_measured_gets_a_column() {
        let mut row = Row::new(Workload::Frame);
        row.add_times(Side::Staged, &mut [40.0, 50.0, 60.0]);
        row.add_times(Side::WgpuBelt, &mut [25_000.0]);
        let text = render(&Report { device: "GPU".into(), driver: "1".into(), rows: vec![row] });
        let expected = [
            "| workload | staged × |       staged |    wgpu_belt |",
            "|----------|---------:|-------------:|-------------:|",
            "| frame    |      500 | 50.0 ns ±10% | 25.0 µs ± 0% |",
        ];
        assert_eq!(Vec::from_iter(text.lines().skip(4)), expected);
    }
}
