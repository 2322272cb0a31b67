//! Each structure against the most naive model of it, on seeded random operations.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;

use super::overlaps::Overlaps;
use super::range_set::RangeSet;
use super::survey::Survey;
use super::*;
use crate::Location;

const TUNING: Tuning = Tuning {
    scatter_max: 16 << 10,
    scatter_min_uploads: 64,
    scatter_min_copies: 4,
    update_max: 4 << 10,
    read_piece: 4 << 20,
    align_long_fills: false,
};

fn seeds() -> impl Iterator<Item = Rng> {
    (0..60).map(Rng::with_seed)
}

fn extent(random: &mut Rng, space: u64, longest: u64) -> Extent {
    let start = random.u64(0..space);
    Extent::new(start, random.u64(1..=longest.min(space - start)))
}

fn cells(extent: Extent) -> std::ops::Range<usize> {
    extent.start as usize..extent.end as usize
}

#[test]
fn a_range_set_is_a_vector_of_booleans() {
    for mut random in seeds() {
        let (mut set, mut model) = (RangeSet::default(), vec![false; 20_000]);
        for step in 0..1500 {
            let new = extent(&mut random, 20_000, if step % 300 == 299 { 4000 } else { 8 });
            assert_eq!(set.intersects(new), model[cells(new)].contains(&true));
            let mut added = Vec::new();
            set.insert(new, |part| added.extend(cells(part)));
            assert_eq!(added, Vec::from_iter(cells(new).filter(|&cell| !model[cell])));
            model[cells(new)].fill(true);
        }
    }
}

#[test]
fn resolved_writes_are_disjoint_and_the_later_one_wins() {
    let sources = |list: &[Transfer]| {
        Vec::from_iter(
            list.iter().flat_map(|it| cells(it.destination).zip(cells(it.source_extent()))),
        )
    };
    let mut overlaps = Overlaps::default();
    for mut random in seeds() {
        let (space, unit) = (1 << random.u32(6..18), random.u64(1..=12));
        let (longest, count) = ([1, 8, 300][random.usize(..3)], random.u64(1..200));
        let list = Vec::from_iter((0..count).map(|index| {
            let Extent { start, end } = extent(&mut random, space, longest);
            Transfer {
                source: index << 16,
                destination: Extent { start: start * unit, end: end * unit },
            }
        }));
        let mut visible = list.clone();
        overlaps.resolve(&mut visible, &Survey::of(&list).unwrap());
        let (found, model) = (sources(&visible), HashMap::<_, _>::from_iter(sources(&list)));
        assert_eq!((found.len(), HashMap::from_iter(found)), (model.len(), model));
    }
}

#[test]
fn transfers_are_grouped_by_block_however_they_interleave() {
    for stretch in [1, 100, 1000] {
        let write = |index: u64| Transfer {
            source: Extent::of_block(9, 0).start + index * 4,
            destination: Extent::new(
                Extent::of_block(2 - (index / stretch % 3) as usize, 0).start + index * 8,
                4,
            ),
        };
        let mut planner = Planner::new(TUNING);
        let ops = &plan(&mut planner, (0..3000).map(write), (&[], &Records::default())).ops;
        assert_eq!(dispatches(ops), [1000; 3]);
        assert_eq!(ops.len(), 4, "dispatches to different blocks need no barrier");
    }
}

#[test]
fn every_unwritten_byte_is_zeroed_once_before_it_is_read_and_no_written_one_is() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Byte {
        Garbage,
        Valid,
    }
    for mut random in seeds() {
        let (mut gaps, mut model) = (Unzeroed::default(), [Byte::Garbage; 2048]);
        gaps.start_again(Extent::new(0, 2048));
        for _ in 0..200 {
            let (access, overwrites) = (extent(&mut random, 2048, 40), random.bool());
            let mut zero = |gap: Extent| {
                assert!(
                    gap.is_word_aligned()
                        && !gap.is_empty()
                        && !model[cells(gap)].contains(&Byte::Valid)
                );
                model[cells(gap)].fill(Byte::Valid);
            };
            if overwrites {
                gaps.overwrite(access, &mut zero, &mut |spared| {
                    assert!(access.start <= spared.start && spared.end <= access.end)
                });
                model[cells(access)].fill(Byte::Valid);
            } else {
                gaps.read(access, &mut zero);
            }
            assert!(!model[cells(access)].contains(&Byte::Garbage));
            assert_eq!(gaps.is_empty(), !model.contains(&Byte::Garbage));
        }
    }
}

#[test]
fn a_serial_queue_is_a_stably_sorted_list() {
    for mut random in seeds() {
        let (mut queue, mut model) = (SerialQueue::default(), BTreeSet::new());
        for item in 0..300 {
            let serial = Serial::from_value(random.u64(0..20));
            if random.u8(0..3) > 0 {
                queue.push(serial, item);
                model.insert((serial, item));
            } else {
                let due = model.first().is_some_and(|&(first, _)| first <= serial);
                assert_eq!(queue.pop(serial), due.then(|| model.pop_first().unwrap().1));
            }
            assert_eq!(queue.first_serial(), model.first().map(|first| first.0));
        }
    }
}

#[test]
fn cuts_never_overlap_and_holes_join_up_again() {
    for mut random in seeds() {
        let (mut cutter, mut taken, mut cuts) = (Cutter::default(), [false; 8192], Vec::new());
        cutter.add(Extent::new(0, 8192));
        for _ in 0..400 {
            let (size, alignment) = (random.u64(1..600), random.u64(1..40));
            if let Some(found @ (_, bytes)) = cutter.find(size, alignment) {
                assert!(bytes.len() == size && bytes.start.is_multiple_of(alignment));
                assert!(!taken[cells(bytes)].contains(&true));
                taken[cells(bytes)].fill(true);
                cuts.push((cutter.cut(found, ()), bytes));
            } else {
                let longest = taken.split(|&taken| taken).map(<[_]>::len).max().unwrap() as u64;
                assert!(
                    longest < (size + alignment + 8) * 9 / 8,
                    "{size} bytes would fit {longest}"
                );
            }
            while !cuts.is_empty() && random.u8(..5) < 2 {
                let (cut, bytes) = cuts.swap_remove(random.usize(..cuts.len()));
                let emptied = cutter.give(cut);
                taken[cells(bytes)].fill(false);
                assert_eq!(emptied.map(|span| span.extent.len()), cuts.is_empty().then_some(8192));
            }
        }
    }
}

#[test]
fn memory_types_keep_device_buffers_out_of_host_memory_and_a_small_bar() {
    let kind = |index, flags: &str, heap: u32, heap_size| MemoryType {
        index,
        device_local: flags.contains('D'),
        visible: flags.contains('V'),
        coherent: flags.contains('O'),
        cached: flags.contains('C'),
        heap,
        heap_size,
    };
    let choose = |types: &[MemoryType], home, direct| {
        Vec::from_iter(choose_memory_types(types, home, direct, false).iter().map(|t| t.index))
    };
    let small_bar = [
        kind(0, "D", 0, 8000),
        kind(1, "VO", 1, 16000),
        kind(2, "VOC", 1, 16000),
        kind(3, "DVO", 2, 256),
    ];
    assert_eq!(choose(&small_bar, Home::At(Location::Device), true), [0]);
    assert_eq!(choose(&small_bar, Home::Mappable, true), [2, 1]);
    let full_bar = [small_bar[0], small_bar[1], small_bar[2], kind(3, "DVO", 0, 8000)];
    assert_eq!(choose(&full_bar, Home::At(Location::Device), true), [3, 0]);
    assert_eq!(choose(&full_bar, Home::At(Location::Device), false), [0, 3]);
    let integrated = [kind(0, "D", 0, 4000), kind(1, "DVO", 0, 4000), kind(2, "DVC", 0, 4000)];
    assert_eq!(choose(&integrated, Home::Mappable, true), [2, 1]);
}

/// Adds writes in stretches, as a list of writes does.
fn add(records: &mut Records, writes: impl IntoIterator<Item = Transfer>) {
    let mut position = None;
    for write in writes {
        records.reserve(1, 1).unwrap();
        if position != Some(write.source) || !records.extend_stretch(write.destination) {
            records.begin_stretch(write);
        }
        position = Some(write.source_extent().end);
    }
}

fn plan<'a>(
    planner: &'a mut Planner,
    writes: impl IntoIterator<Item = Transfer>,
    commands: CommandsOf<'_>,
) -> &'a Plan {
    let (mut batch, mut records) = (Batch::default(), Records::default());
    add(&mut records, writes);
    batch.take_writes(&mut records);
    let (batch, lists, (neighbours, bystanders)) =
        (Some(&batch), [commands].into_iter(), Default::default());
    planner.begin(0).unwrap();
    planner.add(Segment { batch, lists, neighbours, bystanders, may_bind: &|_| true });
    planner.plan()
}

/// How many entries each dispatch has.
fn dispatches(ops: &[Op]) -> Vec<usize> {
    Vec::from_iter(
        ops.iter()
            .filter_map(|op| if let Op::Scatter(it) = op { Some(it.entries()) } else { None }),
    )
}

/// Runs a plan on a map from address to byte, and fails on any conflict that lacks a barrier.
#[derive(Default)]
struct Machine {
    bytes: HashMap<u64, u8>,
    /// Since the last barrier: whether each address was written, or only read.
    touched: HashMap<u64, bool>,
}

impl Machine {
    fn get(&self, address: u64) -> u8 {
        self.bytes.get(&address).copied().unwrap_or((address % 251) as u8)
    }

    /// As after a barrier.
    fn alone(&mut self) -> &mut Self {
        self.touched.clear();
        self
    }

    fn write(&mut self, address: u64, byte: u8) {
        assert_eq!(self.touched.insert(address, true), None, "a write needs a barrier");
        self.bytes.insert(address, byte);
    }

    fn fill(&mut self, destination: Extent, value: u32) {
        (destination.start..destination.end).for_each(|address| self.write(address, value as u8));
    }

    fn copy(&mut self, transfer: Transfer) {
        for (from, to) in
            (transfer.source..).zip(transfer.destination.start..transfer.destination.end)
        {
            assert!(!*self.touched.entry(from).or_default(), "a read needs a barrier");
            self.write(to, self.get(from));
        }
    }

    fn run(&mut self, plan: &Plan) {
        for op in &plan.ops {
            match op {
                Op::Barrier(_) => self.touched.clear(),
                Op::Fill { destination, value } => self.fill(*destination, *value),
                Op::Update(update) => self.copy(*update),
                Op::Copy(regions) => {
                    plan.regions[regions.clone()].iter().for_each(|&copy| self.copy(copy))
                }
                Op::Scatter(scatter) => {
                    assert!(scatter.source.len().max(scatter.destination.len()) <= 1 << 27);
                    scatter.transfers(&plan.table).for_each(|copy| self.copy(copy));
                }
                _ => {}
            }
        }
    }
}

#[test]
#[should_panic = "a write needs a barrier"]
fn the_machine_notices_a_missing_barrier() {
    let fill = Op::Fill { destination: Extent::new(0, 4), value: 0 };
    Machine::default().run(&Plan { ops: vec![fill.clone(), fill], ..Plan::default() });
}

#[test]
fn plans_do_what_the_commands_would_do_one_at_a_time() {
    let (tuning, mut packed) = (Tuning { scatter_min_uploads: 6, update_max: 16, ..TUNING }, 0);
    for mut random in seeds() {
        let (mut planner, mut planned, mut model) =
            (Planner::new(tuning), Machine::default(), Machine::default());
        let space = 1 << random.u32(7..13);
        // Blocks 0 and 1 are buffers, and the second straddles two windows. Block 2 is staging.
        let place = |random: &mut Rng, block: usize, unit: u64| {
            let base = Extent::of_block(block, 0).start
                + if block == 1 { (1 << 27) - space * 2 } else { 0 };
            base + random.u64(0..space) * 4 / unit * unit + random.u64(0..4) / unit
        };
        let transfer = |random: &mut Rng, source: usize| {
            let unit = if random.u8(0..5) == 0 { 1 } else { 4 };
            let block = if source == 2 { random.usize(0..2) } else { 1 - source };
            let destination = Extent::new(place(random, block, unit), unit * random.u64(1..12));
            Transfer { source: place(random, source, unit), destination }
        };
        // Many of one length lie packed, on a grid of that length or overlapping in part.
        let writes = |random: &mut Rng, count: u64| {
            let (len, source) = ([4, 12, 16][random.usize(..3)], place(random, 2, 4));
            let unit = if random.bool() { len } else { 4 };
            Vec::from_iter((0..count).map(|index| match count {
                ..256 => transfer(random, 2),
                _ => Transfer {
                    source: source + index * len,
                    destination: Extent::new(place(random, 0, unit), len),
                },
            }))
        };
        for _ in 0..4 {
            let count = if random.u8(..3) == 0 { 300 } else { random.u64(0..80) };
            let pending = writes(&mut random, count);
            pending.iter().for_each(|&write| model.alone().copy(write));
            // Long runs of one kind are planned in bulk, unless copies feed each other.
            let (mut commands, mut records) = (Vec::new(), Records::default());
            for _ in 0..random.usize(0..30) {
                let (kind, count) =
                    (random.usize(0..5), if random.u8(0..15) == 0 { 70 } else { 1 });
                if kind == 2 {
                    let writes = writes(&mut random, count * 4);
                    writes.iter().for_each(|&write| model.alone().copy(write));
                    add(&mut records, writes);
                    commands.push(Command::Writes(records.fence()));
                    continue;
                }
                commands.extend((0..count).map(|_| {
                    if kind == 3 {
                        let (destination, value) =
                            (Extent::new(place(&mut random, 0, 4), 8), random.u32(0..2));
                        model.alone().fill(destination, value);
                        return Command::Fill { destination, value };
                    }
                    let source = if kind == 4 { random.usize(0..2) } else { kind };
                    let copy = transfer(&mut random, source);
                    model.alone().copy(copy);
                    Command::Copy(copy)
                }));
            }
            let plan = plan(&mut planner, pending, (&commands, &records));
            packed += plan
                .ops
                .iter()
                .filter(|op| matches!(op, Op::Scatter(it) if it.packed_from.is_some()))
                .count();
            planned.run(plan);
            assert_eq!(planned.bytes, model.bytes);
        }
    }
    assert!(packed > 20, "only {packed} dispatches were packed");
}

#[test]
fn a_long_fill_starts_at_a_multiple_of_16_where_the_driver_needs_it() {
    let mut planner = Planner::new(Tuning { align_long_fills: true, ..TUNING });
    let commands = [Command::Fill { destination: Extent::new(4, 4096), value: 1 }];
    let plan = plan(&mut planner, [], (&commands, &Records::default()));
    let fill = |start, len| Op::Fill { destination: Extent::new(start, len), value: 1 };
    assert_eq!(plan.ops, [fill(4, 12), fill(16, 4084), Op::EndOfSegment]);
}

#[test]
fn a_dispatch_stays_within_the_least_group_count() {
    let write = |index: u64| Transfer {
        source: Extent::of_block(1, 0).start + index * 4,
        destination: Extent::new(index * 8, 4),
    };
    let mut planner = Planner::new(TUNING);
    let entries =
        dispatches(&plan(&mut planner, (0..300_000).map(write), (&[], &Records::default())).ops);
    assert_eq!((entries.len(), entries.iter().sum()), (2, 300_000));
    assert!(entries.iter().all(|entries| (entries * 16).div_ceil(64) <= 65_535));
}
