//! Seeded random programs against the model, on each profile. A failure is shrunk, and the
//! shortest program found is run again with each call printed.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use vkbuf::{Buffer, Device, DeviceOptions, Stats};

use crate::common::{Gpu, setting};
use crate::model::{Model, Step};
use crate::sim::Profile;
use crate::support::{GENERAL, name, profiles};

#[derive(Clone, Debug)]
struct Setup {
    staging_budget: u64,
    kept_memory: u64,
    staged_only: bool,
    no_slabs: bool,
    deterministic: bool,
    faulty: bool,
}

fn programs() -> impl Strategy<Value = (Setup, Vec<Step>)> {
    let budget = proptest::sample::select(&[1 << 20, 64 << 20, 65_536, 5000, 1024]);
    let sometimes = || proptest::bool::weighted(0.3);
    let setup = (
        budget,
        proptest::sample::select(&[256 << 20, 8 << 20, 0]),
        sometimes(),
        sometimes(),
        sometimes(),
        sometimes(),
    )
        .prop_map(
            |(staging_budget, kept_memory, staged_only, no_slabs, deterministic, faulty)| Setup {
                staging_budget,
                kept_memory,
                staged_only,
                no_slabs,
                deterministic,
                faulty,
            },
        );
    (setup, proptest::collection::vec(any::<Step>().no_shrink(), 0..2000))
}

#[derive(Clone, Copy, Default)]
struct Tally {
    programs: u64,
    calls: u64,
    refusals: u64,
    stats: Stats,
}

fn run(
    profile: Option<Profile>,
    foreign: &Buffer,
    (setup, steps): &(Setup, Vec<Step>),
    trace: bool,
    mut tally: Tally,
) -> Tally {
    let options = DeviceOptions::new()
        .transfer_queue(true)
        .staging_budget(setup.staging_budget)
        .kept_memory(setup.kept_memory)
        .direct_writes(!setup.staged_only)
        .slabs(!setup.no_slabs)
        .deterministic(setup.deterministic);
    let gpu = Gpu::on(profile, options);
    let mut model = Model::new(&gpu, foreign);
    (model.trace, model.faulty) = (trace, setup.faulty && profile.is_some());
    steps.iter().for_each(|&step| model.step(step));
    model.conclude();
    tally.programs += 1;
    tally.calls += model.calls;
    tally.refusals += model.refusals;
    tally.stats += gpu.stats();
    tally
}

#[test]
fn random_programs_agree_with_the_model() {
    let (calls, seed) = (setting("VKBUF_TEST_CALLS", 100_000), setting("VKBUF_TEST_SEED", 0));
    // This device outlives every program, so it must have no watchdog.
    let other = Device::new(DeviceOptions::new()).unwrap();
    let foreign = other.create_buffer_init(None, GENERAL, &[0u8; 4096]).unwrap();
    let (profiles, tally) = (profiles(), Cell::new(Tally::default()));
    for (round, &profile) in (0..).zip(profiles.iter().cycle()) {
        if tally.get().calls >= calls && round >= profiles.len() as u64 {
            break;
        }
        let mut runner = TestRunner::new(Config {
            cases: 1,
            rng_seed: RngSeed::Fixed(seed << 32 | round),
            max_shrink_iters: 10_000,
            max_shrink_time: 120_000,
            failure_persistence: None,
            ..Config::default()
        });
        let outcome = runner.run(&programs(), |program| {
            tally.set(run(profile, &foreign, &program, false, tally.get()));
            Ok(())
        });
        if let Err(TestError::Fail(reason, program)) = &outcome {
            println!(
                "seed {seed}, round {round}, on {} with {:?}: {reason}",
                name(profile),
                program.0
            );
            run(profile, &foreign, program, true, Tally::default());
        }
        assert!(
            outcome.is_ok(),
            "the shrunk program passed when run again, so it depends on timing"
        );
    }

    let Tally { programs, calls, refusals, stats } = tally.get();
    println!("{programs} programs made {calls} calls, of which {refusals} were refused: {stats:?}");
    assert!((calls / 50..calls / 4).contains(&refusals), "most calls must be valid, and some not");
    if profiles.len() > 1 && setting("VKBUF_DIRECT_WRITES", 1) == 1 {
        stats.counters().for_each(|(name, count)| assert!(count > 0, "no program reached {name}"));
    }
}

#[test]
#[should_panic(expected = "from byte")]
fn the_model_notices_a_write_that_it_did_not_make() {
    let (gpu, _) = Gpu::simulated(Profile::UNIFIED, DeviceOptions::new());
    let (other, _) = Gpu::simulated(Profile::UNIFIED, DeviceOptions::new());
    let mut model = Model::new(&gpu, &other.buffer(4096, GENERAL));
    (0..200).for_each(|step| model.step(step));
    model.buffers().for_each(|buffer| drop(gpu.queue.write_bytes(buffer, 0, &[1, 2, 3])));
    model.conclude();
}
