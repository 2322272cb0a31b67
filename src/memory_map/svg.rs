//! Draws a [`MemoryMap`]: a bar for each allocation, and a legend.

use std::collections::HashMap;
use std::fmt::{self, Write};

use super::{Bytes, Group, MemoryAllocation, MemoryMap, MemoryUse, name};

/// In pixels: the picture, the text left of the bars, the longest bar and the shortest.
const WIDTH: u64 = 900;
const LEFT: u64 = 150;
const LONGEST: u64 = WIDTH - LEFT - 16;
const SHORTEST: u64 = 24;
/// More bars than this are thin, and have no text.
const MAX_NAMED: usize = 48;
/// The most steps along all the bars, which bounds the picture's size.
const MAX_STEPS: u64 = 12_000;
/// Characters of a legend's entry.
const NAME_SHOWN: usize = 48;

/// For the labels that hold the most.
const COLOURS: [&str; 9] = [
    "#2f6db5", "#e8842a", "#3a9a5b", "#c9413f", "#8462b3", "#d9b526", "#2aa7b3", "#d476b4",
    "#8a5a44",
];
/// For the rest.
const OTHERS: [(&str, &str); 5] = [
    ("#8fa6bf", "other labels"),
    ("#3d4450", "vkbuf's writes and reads"),
    ("#a8a29a", "waiting to be freed"),
    ("#f3e6c4", "free in a pool"),
    ("#e9ebee", "free"),
];
const INKS: usize = COLOURS.len() + OTHERS.len();

impl MemoryMap {
    /// A picture, with a bar for each allocation and a colour for each of the largest labels. Where many parts share
    /// a pixel, the colours keep their proportions along the bar.
    pub fn to_svg(&self) -> String {
        let mut svg = String::new();
        self.draw(&mut svg).expect("a String takes any text");
        svg
    }

    fn draw(&self, svg: &mut String) -> fmt::Result {
        let (mut inks, mut legend) = (HashMap::new(), [const { (0, None) }; INKS]);
        let mut colours = 0..COLOURS.len();
        for (group, (bytes, _)) in self.rows() {
            let ink = match group.0 {
                MemoryUse::Buffer | MemoryUse::Arena => colours.next().unwrap_or(COLOURS.len()),
                MemoryUse::Writes | MemoryUse::Reads => INKS - 4,
                MemoryUse::PendingFree => INKS - 3,
                MemoryUse::PoolHole => INKS - 2,
                MemoryUse::Hole => INKS - 1,
            };
            let other = ink.checked_sub(COLOURS.len()).map(|other| OTHERS[other].1.into());
            legend[ink] = (legend[ink].0 + bytes, other.or_else(|| Some(name(&group))));
            inks.insert(group, ink);
        }
        let colour =
            |ink: usize| COLOURS.get(ink).copied().unwrap_or_else(|| OTHERS[ink - COLOURS.len()].0);
        let legend = Vec::from_iter(
            (0..).zip(legend).filter_map(|(ink, (bytes, name))| Some((ink, bytes, name?))),
        );

        let (count, top) = (self.allocations.len(), 44 + 20 * legend.len().div_ceil(2) as u64);
        let (pitch, thickness) = if count <= MAX_NAMED { (20, 14) } else { (4, 3) };
        let height = top + pitch * count as u64 + 16;
        write!(
            svg,
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" "#
        )?;
        writeln!(svg, r##"font-family="sans-serif" font-size="12" fill="#222">"##)?;
        writeln!(svg, r##"<rect width="{WIDTH}" height="{height}" fill="#fff"/>"##)?;
        writeln!(
            svg,
            r#"<text x="16" y="24" font-size="15" font-weight="bold">{}</text>"#,
            self.heading()
        )?;
        for (index, (ink, bytes, name)) in (0..).zip(&legend) {
            let rows = legend.len().div_ceil(2) as u64;
            let (x, y) = (16 + index / rows * WIDTH / 2, 48 + index % rows * 20);
            writeln!(
                svg,
                r#"<rect x="{x}" y="{}" width="12" height="12" fill="{}"/>"#,
                y - 10,
                colour(*ink)
            )?;
            writeln!(
                svg,
                r#"<text x="{}" y="{y}" text-anchor="end">{}</text>"#,
                x + 84,
                Bytes(*bytes)
            )?;
            writeln!(svg, r#"<text x="{}" y="{y}">{}</text>"#, x + 94, escaped(name))?;
        }

        let mut bars = Vec::from_iter(&self.allocations);
        bars.sort_by_key(|it| (it.heap, std::cmp::Reverse(it.size)));
        let largest = bars.iter().map(|it| it.size).max().unwrap_or(1);
        let length = |it: &MemoryAllocation| (LONGEST * it.size / largest).max(SHORTEST);
        let step = bars.iter().map(|it| length(it)).sum::<u64>().div_ceil(MAX_STEPS);
        let mut paths = [const { String::new() }; INKS];
        for (row, allocation) in (0..).zip(bars) {
            let (y, mut x) = (top + pitch * row + pitch / 2, LEFT);
            if count <= MAX_NAMED {
                let (heap, size) = (allocation.heap, Bytes(allocation.size));
                writeln!(svg, r#"<text x="16" y="{}">heap {heap}, {size}</text>"#, y + 4)?;
            }
            for run in
                steps(allocation, length(allocation).div_ceil(step), &inks).chunk_by(|a, b| a == b)
            {
                let width = (step * run.len() as u64).min(LEFT + length(allocation) - x);
                write!(paths[run[0]], "M{x} {y}h{width}")?;
                x += width;
            }
        }
        for (ink, path) in paths.iter().enumerate().filter(|(_, path)| !path.is_empty()) {
            writeln!(
                svg,
                r#"<path stroke="{}" stroke-width="{thickness}" d="{path}"/>"#,
                colour(ink)
            )?;
        }
        writeln!(svg, "</svg>")
    }
}

/// The ink of each of `count` steps along a bar. Each goes to the ink that is owed the most bytes so far.
fn steps(allocation: &MemoryAllocation, count: u64, inks: &HashMap<Group, usize>) -> Vec<usize> {
    let mut parts = allocation.parts.iter().map(|part| (part.end, inks[&part.group()])).peekable();
    let (mut owed, mut at) = ([0i64; INKS], 0);
    Vec::from_iter((1..=count).map(|index| {
        let (start, end) = (at, allocation.size * index / count);
        while let Some(&(part_end, ink)) = parts.peek().filter(|_| at < end) {
            owed[ink] += part_end.min(end).saturating_sub(at) as i64;
            at = at.max(part_end.min(end));
            parts.next_if(|_| part_end <= end);
        }
        let ink = (0..INKS).max_by_key(|&ink| owed[ink]).unwrap_or_default();
        owed[ink] -= (at - start) as i64;
        ink
    }))
}

/// The start of a name, as text in XML. Its labels are quoted already, and so have no control character.
fn escaped(name: &str) -> String {
    let more = if name.chars().count() > NAME_SHOWN { "…" } else { "" };
    let start = String::from_iter(name.chars().take(NAME_SHOWN)) + more;
    start.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
