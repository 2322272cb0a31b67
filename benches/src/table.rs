//! The report as Markdown tables with aligned columns: the workloads' speed-ups, cliffs, times, peak
//! memory and counters, then the scenarios' ratios, times and counters, and then the sweep.

use std::iter;

use crate::engine::{Outcome, Times};
use crate::name;
use crate::report::{Counters, Report, Row, duration, figure, is_loss};
use crate::sides::{Peer, Side};
use crate::sweep::Sweep;
use crate::workloads::Workload;

pub(crate) struct Column<'a, R> {
    heading: String,
    cell: Cell<'a, R>,
}

/// A column's text for one row, if that was measured.
type Cell<'a, R> = Box<dyn Fn(&R) -> Option<String> + 'a>;

pub(crate) fn column<'a, R>(
    heading: impl Into<String>,
    cell: impl Fn(&R) -> Option<String> + 'a,
) -> Column<'a, R> {
    Column { heading: heading.into(), cell: Box::new(cell) }
}

pub(crate) fn render(report: &Report) -> String {
    let (workloads, scenarios) = (workloads(&report.rows), scenarios(&report.engine));
    let sweep = report.sweep.as_ref().map(Sweep::tables).unwrap_or_default();
    format!("{}, {}\n{workloads}{scenarios}{sweep}", report.device, report.driver)
}

fn workloads(rows: &[Row]) -> String {
    let sides = <Side as clap::ValueEnum>::value_variants();
    let label = &column("workload", |row: &Row| Some(name(row.workload)));
    let mut text = String::new();

    let pairs =
        Peer::ALL.iter().flat_map(|&peer| Side::VKBUF.iter().map(move |&side| (side, peer)));
    let speed_ups = pairs.map(|(side, peer)| {
        column(format!("{} vs {}", name(side), peer.name()), move |row| speed_up(row, side, peer))
    });
    let title =
        "vkbuf's speed-up over wgpu call for call, and over wgpu batched by hand (**slower**)";
    text += &table(title, rows, label, speed_ups);

    let scattered = rows.iter().find(|row| row.workload == Workload::WriteScattered);
    let unit = scattered.and_then(|row| row.time(Side::Batched));
    let multiples = Side::VKBUF.iter().map(|&side| {
        column(name(side), move |row: &Row| {
            Some(figure(row.time(side).filter(|_| row.workload.is_cliff())? / unit?) + "×")
        })
    });
    let title = "Cliffs, in multiples of the batched side's write_scattered (lower is better)";
    text += &table(title, rows, label, multiples);

    let times = sides.iter().map(|&side| column(heading(side), move |row| time(row, side)));
    let variant = column("batched by", |row: &Row| row.batched_variant.map(name));
    let queue = column("uploader on", |row: &Row| row.uploader_queue.clone());
    let title = "Time per operation (median ± half the interquartile range)";
    text += &table(title, rows, label, times.chain([variant, queue]));

    let peaks = sides.iter().map(|&side| column(heading(side), move |row| memory(row, side)));
    let title = "Peak MiB: device memory allocated / process resident (wgpu with MemoryUsage)";
    text += &table(title, rows, label, peaks);

    for side in Side::VKBUF {
        let title = format!("vkbuf's counters for one round, {}", name(*side));
        text += &table(&title, rows, label, costs(|row: &Row| row.counters.get(side)));
    }
    text
}

fn scenarios(rows: &[Outcome]) -> String {
    let label = &column("scenario", |row: &Outcome| Some(name(row.scenario)));
    let ratio = |heading, of: fn(&Outcome) -> Option<f64>| {
        column(heading, move |row| Some(figure(of(row)?) + "×"))
    };
    let ratios = [
        ratio("mean", |row| row.mean),
        ratio("p99", |row| row.p99),
        ratio("render thread", |row| row.cpu),
        column("loader, GB/s", |row: &Outcome| row.gb_per_s.map(figure)),
        column("submits a frame", |row: &Outcome| row.submits.map(figure)),
        column("moved a frame", |row: &Outcome| {
            Some(format!("{} MiB in {:.0} buffers", figure(row.moved_mib()?), row.moved_buffers?))
        }),
        column("compared with", |row: &Outcome| row.mean.map(|_| row.scenario.sides()[1].into())),
        column("error", |row: &Outcome| Some(row.error.as_ref()?.replace(['|', '\n'], " "))),
    ];
    let mut text = table("Frames in an engine, as ratios (lower is better)", rows, label, ratios);

    let pair = |heading, of: fn(&Times) -> f64| {
        column(heading, move |row: &Outcome| Some(row.times()?.map(of).map(duration).join(" / ")))
    };
    let times = [
        pair("mean", |times| times.mean),
        pair("p99", |times| times.p99),
        pair("render thread", |times| times.cpu),
        column("set-up", |row: &Outcome| row.times().and(row.setup.clone())),
    ];
    text += &table("Time per frame: the scenario / what it is compared with", rows, label, times);

    let title = "vkbuf's counters over all of a scenario's turns";
    text += &table(title, rows, label, costs(|row: &Outcome| Some(&row.totals)));
    let title = "vkbuf's counters for one frame and one small asset";
    text + &table(title, rows, label, costs(|row: &Outcome| Some(&row.counters)))
}

fn costs<'a, R>(
    counters: impl Fn(&R) -> Option<&Counters> + Copy + 'a,
) -> impl IntoIterator<Item = Column<'a, R>> {
    COSTS.map(|(heading, counter)| {
        column(heading, move |row| Some(counters(row)?.get(counter)?.to_string()))
    })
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
const COSTS: [(&str, &str); 12] = [
    ("submits", "submits"),
    ("stalls", "stalls"),
    ("barriers", "barriers"),
    ("regions", "copy_regions"),
    ("updates", "update_commands"),
    ("fills", "fill_commands"),
    ("dispatches", "scatter_dispatches"),
    ("allocations", "allocations"),
    ("driver allocations", "driver_allocations"),
    ("B staged", "bytes_staged"),
    ("B direct", "bytes_direct"),
    ("B zeroed", "bytes_zeroed"),
];

fn time(row: &Row, side: Side) -> Option<String> {
    let median = row.time(side)?;
    let spread = |[low, high]: &[f64; 2]| format!(" ±{:2.0}%", 50.0 * (high - low) / median);
    let spread = row.quartiles.get(&side).map(spread).unwrap_or_default();
    Some(duration(median) + &spread)
}

fn memory(row: &Row, side: Side) -> Option<String> {
    let peak = row.peak_bytes.get(&side)?;
    let mib = |bytes: u64| bytes.div_ceil(1 << 20).to_string();
    Some(format!("{} / {:>3}", mib(peak.device), peak.resident.map_or("?".into(), mib)))
}

/// Leaves out each row and column that has no value, and the whole table if that is all of them.
pub(crate) fn table<'a, R: 'a>(
    title: &str,
    rows: &[R],
    label: &Column<'_, R>,
    columns: impl IntoIterator<Item = Column<'a, R>>,
) -> String {
    let columns = Vec::from_iter(columns);
    let is_filled = |row: &&R| columns.iter().any(|column| (column.cell)(row).is_some());
    let rows = Vec::from_iter(rows.iter().filter(is_filled));
    let columns = columns.into_iter().filter_map(|Column { heading, cell }| {
        let cells = Vec::from_iter(rows.iter().copied().map(cell));
        let has_value = cells.iter().any(Option::is_some);
        let cells = cells.into_iter().map(Option::unwrap_or_default);
        has_value.then(|| Vec::from_iter(iter::once(heading).chain(cells)))
    });
    let columns = Vec::from_iter(columns);
    if columns.is_empty() {
        return String::new();
    }
    let width = |cells: &[String]| cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
    let labels = rows.iter().map(|row| (label.cell)(row).unwrap_or_default());
    let labels = Vec::from_iter(iter::once(label.heading.clone()).chain(labels));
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

    #[test]
    fn a_cliff_is_a_multiple_of_the_batched_scattered_write_if_that_ran() {
        let rows = [
            (Workload::WriteScattered, Side::Batched, 16.0),
            (Workload::Frame, Side::Staged, 1000.0),
            (Workload::ReadSmall, Side::Staged, 200.0),
        ];
        let rows = rows.map(|(workload, side, time)| {
            let mut row = Row::new(workload);
            row.add_times(side.into(), &mut [time]);
            row
        });
        let text = workloads(&rows);
        assert!(text.contains("|------------|-------:|\n| read_small |  12.5× |\n\n"), "{text}");
        assert!(!workloads(&rows[1..]).contains("Cliffs"));
    }

    #[test]
    fn only_what_was_measured_gets_a_row_and_a_column_and_a_loss_is_bold() {
        let mut row = Row::new(Workload::Frame);
        row.add_times(Side::Staged.into(), &mut [40.0, 50.0, 60.0]);
        row.add_times(Side::WgpuBelt.into(), &mut [25_000.0]);
        row.add_times(Side::Batched.into(), &mut [20.0]);
        let text = render(&Report {
            device: "GPU".into(),
            driver: "1".into(),
            rows: vec![row, Row::new(Workload::Read4b)],
            ..Report::default()
        });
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
