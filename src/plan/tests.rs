//! Each structure against the most naive model of it, on seeded random operations.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;

use super::disjoint::Marks;
use super::range_set::RangeSet;
use super::survey::Survey;
use super::*;
use crate::Location;

const TUNING: Tuning = Tuning {
    scatter_max: 16 << 10,
    scatter_min_uploads: 64,
    scatter_min_copies: 4,
    update_max: 4 << 10,
    staging_block: 4 << 20,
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
fn the_radix_sort_is_a_stable_sort() {
    for mut random in seeds() {
        let mask = random.u64(..) & random.u64(..) & u64::MAX >> random.u32(0..60);
        let transfer = |index: u64| Transfer {
            source: random.u64(..) & mask,
            destination: Extent::new(index, 1),
        };
        let mut list = Vec::from_iter((0..mask % 5000).map(transfer));
        let mut model = list.clone();
        model.sort_by_key(|transfer| transfer.source);
        sort::sort(&mut list, &mut Vec::new(), |transfer| transfer.source);
        assert_eq!(list, model);
    }
}

#[test]
fn resolved_writes_are_disjoint_and_the_later_one_wins() {
    let sources = |list: &[Transfer]| -> HashMap<usize, usize> {
        list.iter()
            .flat_map(|write| cells(write.destination).zip(cells(write.source_extent())))
            .collect()
    };
    for mut random in seeds() {
        let space = 1 << random.u32(6..22);
        let write = |index: u64| Transfer {
            source: index * 16,
            destination: extent(&mut random, space, 16),
        };
        let list = Vec::from_iter((0..300).map(write));
        let mut runs = Vec::new();
        writes::resolve(&list, &mut runs, &mut Vec::new());
        assert_eq!(sources(&runs), sources(&list));
        assert!(
            runs.is_sorted_by(
                |a, b| a.destination.end <= b.destination.start && !a.clone().absorb(*b)
            )
        );
    }
}

#[test]
fn marks_prove_short_writes_disjoint_exactly_when_they_are() {
    let (mut marks, mut verdicts) = (Marks::default(), [0; 2]);
    for mut random in (0..600).map(Rng::with_seed) {
        let (unit, space) = (1 << random.u32(0..9), 1 << random.u32(8..20));
        let longest = [2, 8, 500][random.usize(..3)];
        // Sometimes the writes lie either side of the end of a window.
        let base = if random.u8(..4) == 0 { (1 << 27) - space * unit / 2 } else { 0 };
        let writes = Vec::from_iter((0..random.usize(20..80)).map(|_| {
            let block = Extent::of_block(random.usize(0..3), 0).start;
            let start = block + base + random.u64(0..space) * unit;
            Transfer { source: 0, destination: Extent::new(start, random.u64(1..longest) * unit) }
        }));
        let apart = |a: Extent, b: Extent| a.end <= b.start || b.end <= a.start;
        let disjoint = writes
            .iter()
            .enumerate()
            .all(|(i, a)| writes[..i].iter().all(|b| apart(a.destination, b.destination)));
        for survey in [None, Survey::in_place(&writes)] {
            let proved = marks.proves_disjoint(&writes, survey.as_ref());
            assert!(proved == disjoint || disjoint && longest > 8);
            verdicts[usize::from(proved)] += 1;
        }
    }
    assert!(verdicts.iter().all(|&count| count > 60), "{verdicts:?}");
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
        let batch = Batch { writes: (0..3000).map(write).collect(), ..Batch::default() };
        let mut planner = Planner::new(TUNING, |_| true);
        let plan = planner.plan(&batch, [].into_iter());
        let dispatches = plan.steps.iter().filter(|step| matches!(step, Step::Scatter(_))).count();
        assert_eq!((dispatches, plan.table.len()), (3, 3000));
        assert_eq!(plan.steps.len(), 3, "dispatches to different blocks need no barrier");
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
        let (mut gaps, mut model) = (Unzeroed::new(Extent::new(0, 2048)), [Byte::Garbage; 2048]);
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
fn slots_never_overlap_and_empty_slabs_go_back() {
    for mut random in seeds().take(10) {
        let (mut slabs, mut blocks, mut live) =
            (Slabs::default(), BTreeSet::new(), Vec::<Extent>::new());
        let mut sizes = HashMap::new();
        for step in 0..3000 {
            if random.u8(0..10) < if step < 1500 { 7 } else { 2 } {
                let size = ALIGNMENT * random.u64(1..=512);
                let slot = slabs.take(size).unwrap_or_else(|| {
                    let block = (0..).find(|&block| blocks.insert(block)).unwrap();
                    let bytes = slabs.next_size(size);
                    sizes.insert(block, bytes);
                    slabs.add(Extent::of_block(block, bytes), size)
                });
                assert!(
                    blocks.contains(&block_of(slot.start))
                        && offset_of(slot.end) <= sizes[&block_of(slot.start)]
                );
                assert!(slot.len() == size && slot.start.is_multiple_of(ALIGNMENT));
                assert!(
                    live.iter().all(|other| other.end <= slot.start || slot.end <= other.start)
                );
                live.push(slot);
            } else if !live.is_empty()
                && let Some(block) = slabs.give(live.swap_remove(random.usize(..live.len())).start)
            {
                assert!(
                    blocks.remove(&block) && live.iter().all(|slot| block_of(slot.start) != block)
                );
            }
        }
        let mut returned = Vec::from_iter(live.iter().filter_map(|slot| slabs.give(slot.start)));
        returned.extend(slabs.age(true));
        returned.sort_unstable();
        assert_eq!(returned, Vec::from_iter(blocks));
    }
}

#[test]
fn staging_stays_in_budget_and_reuses_no_byte_before_its_flush_has_finished() {
    for mut random in seeds() {
        let budget = random.u64(MIN_STAGING_BUDGET..20_000);
        let mut staging = StagingBudget::new(budget, 1 << 20);
        let (mut next, mut finished, mut blocks) = (1, 0, 0);
        let (mut last_use, mut lent) = (HashMap::new(), Vec::<(usize, Vec<u64>)>::new());
        for _ in 0..500 {
            match random.u8(0..8) {
                0 => next += 1,
                1 => {
                    finished = random.u64(finished..next);
                    staging.reclaim(Serial::from_value(finished));
                }
                2 if staging.room_to_grow() > 0 => {
                    staging.begin_block();
                    staging.end_block(Some(blocks));
                    blocks += 1;
                }
                3..6 if !lent.is_empty() => {
                    let (block, units) = lent.swap_remove(random.usize(..lent.len()));
                    last_use.extend(units.into_iter().map(|unit| ((block, unit), next)));
                    staging.take_back(block, Serial::from_value(next));
                }
                _ => {
                    let room = staging.room();
                    let (block, offset, len) =
                        staging.lend(ALIGNMENT * random.u64(1..6)).unwrap_or_default();
                    assert_eq!((staging.room(), len > 0), (room - len, room > 0));
                    assert!(offset + len <= staging.block_size());
                    let units = Vec::from_iter((offset..offset + len).step_by(ALIGNMENT as usize));
                    for &unit in &units {
                        assert!(last_use.insert((block, unit), u64::MAX).unwrap_or(0) <= finished);
                    }
                    lent.extend((len > 0).then_some((block, units)));
                }
            }
            assert!(staging.bytes().1 <= budget);
        }
        lent.iter().for_each(|&(block, _)| staging.take_back(block, Serial::from_value(next)));
        staging.reclaim(Serial::from_value(next));
        assert_eq!(staging.trim().len(), blocks);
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
        for step in &plan.steps {
            match step {
                Step::Barrier(_) => self.touched.clear(),
                Step::Fill { destination, value } => self.fill(*destination, *value),
                Step::Update(update) => self.copy(*update),
                Step::Copy(regions) => {
                    plan.regions[regions.clone()].iter().for_each(|&copy| self.copy(copy))
                }
                Step::Scatter(scatter) => {
                    assert!(scatter.source.len().max(scatter.destination.len()) <= 1 << 27);
                    scatter.transfers(&plan.table).for_each(|copy| self.copy(copy));
                }
                Step::Raw(_) | Step::Marker(_) => unreachable!(),
            }
        }
    }
}

#[test]
#[should_panic = "a write needs a barrier"]
fn the_machine_notices_a_missing_barrier() {
    let fill = Step::Fill { destination: Extent::new(0, 4), value: 0 };
    Machine::default().run(&Plan { steps: vec![fill.clone(), fill], ..Plan::default() });
}

#[test]
fn plans_do_what_the_commands_would_do_one_at_a_time() {
    let tuning = Tuning { scatter_min_uploads: 6, update_max: 16, ..TUNING };
    for mut random in seeds() {
        let (mut planner, mut planned, mut model) =
            (Planner::new(tuning, |_| true), Machine::default(), Machine::default());
        let space = 1 << random.u32(7..13);
        // Blocks 0 and 1 are buffers, and the second straddles two windows. Block 2 is staging.
        let place = |random: &mut Rng, block: usize, unit: u64| {
            let base = Extent::of_block(block, 0).start
                + if block == 1 { (1 << 27) - space * 2 } else { 0 };
            base + random.u64(0..space) * 4 / unit * unit + random.u64(0..4) / unit
        };
        for _ in 0..5 {
            let transfer = |random: &mut Rng, source: usize| {
                let unit = if random.u8(0..5) == 0 { 1 } else { 4 };
                let block = if source == 2 { random.usize(0..2) } else { 1 - source };
                let destination = Extent::new(place(random, block, unit), unit * random.u64(1..12));
                Transfer { source: place(random, source, unit), destination }
            };
            let writes = Vec::from_iter((0..random.usize(0..80)).map(|_| transfer(&mut random, 2)));
            // Long stretches of one kind are planned in bulk, unless copies feed each other.
            let mut commands = Vec::new();
            for _ in 0..random.usize(0..30) {
                let (kind, count) =
                    (random.usize(0..5), if random.u8(0..15) == 0 { 70 } else { 1 });
                commands.extend((0..count).map(|_| match kind {
                    2 => Command::Write(transfer(&mut random, 2)),
                    3 => Command::Fill {
                        destination: Extent::new(place(&mut random, 0, 4), 8),
                        value: random.u32(0..2),
                    },
                    _ => {
                        let source = if kind == 4 { random.usize(0..2) } else { kind };
                        Command::Copy(transfer(&mut random, source))
                    }
                }));
            }
            for command in writes
                .iter()
                .map(|&write| Command::Write(write))
                .collect::<Vec<_>>()
                .iter()
                .chain(&commands)
            {
                model.touched.clear();
                match *command {
                    Command::Fill { destination, value } => model.fill(destination, value),
                    Command::Copy(transfer) | Command::Write(transfer) => model.copy(transfer),
                    _ => unreachable!(),
                }
            }
            planned.run(
                planner
                    .plan(&Batch { writes, ..Batch::default() }, [(&commands[..], 0)].into_iter()),
            );
            assert_eq!(planned.bytes, model.bytes);
        }
    }
}

#[test]
fn a_long_fill_starts_at_a_multiple_of_16_where_the_driver_needs_it() {
    let mut planner = Planner::new(Tuning { align_long_fills: true, ..TUNING }, |_| true);
    let commands = [Command::Fill { destination: Extent::new(4, 4096), value: 1 }];
    let plan = planner.plan(&Batch::default(), [(&commands[..], 0)].into_iter());
    let fill = |start, len| Step::Fill { destination: Extent::new(start, len), value: 1 };
    assert_eq!(plan.steps, [fill(4, 12), fill(16, 4084)]);
}

#[test]
fn a_dispatch_stays_within_the_least_group_count() {
    let write = |index: u64| Transfer {
        source: Extent::of_block(1, 0).start + index * 4,
        destination: Extent::new(index * 8, 4),
    };
    let batch = Batch { writes: (0..300_000).map(write).collect(), ..Batch::default() };
    let mut planner = Planner::new(TUNING, |_| true);
    let steps = &planner.plan(&batch, [].into_iter()).steps;
    let entries =
        Vec::from_iter(steps.iter().filter_map(|step| {
            if let Step::Scatter(s) = step { Some(s.entries.len()) } else { None }
        }));
    assert_eq!((entries.len(), entries.iter().sum()), (2, 300_000));
    assert!(entries.iter().all(|entries| (entries * 16).div_ceil(64) <= 65_535));
}

#[test]
fn free_ranges_are_a_vector_of_booleans() {
    for mut random in seeds() {
        let block = Extent::new(0, 4096);
        let (mut ranges, mut free, mut taken) = (FreeRanges::new(block), [true; 4096], Vec::new());
        for _ in 0..200 {
            let (size, alignment) = (random.u64(1..600), random.u64(1..40));
            let fits = |start: &u64| !free[cells(Extent::new(*start, size))].contains(&false);
            let expected = (0..=4096 - size).step_by(alignment as usize).find(fits);
            let range = ranges.take(size, alignment);
            let found = range.and_then(|range| range.fit(size, alignment));
            assert_eq!(found.map(|extent| extent.start), expected);
            if let Some((range, extent)) = range.zip(found) {
                ranges.give(Extent { end: extent.start, ..range });
                ranges.give(Extent { start: extent.end, ..range });
                free[cells(extent)].fill(false);
                taken.push(extent);
            }
            while !taken.is_empty() && random.u8(..5) < 2 {
                let extent = taken.swap_remove(random.usize(..taken.len()));
                free[cells(extent)].fill(true);
                ranges.give(extent);
            }
            assert_eq!(ranges.is(block), taken.is_empty());
        }
    }
}
