//! Drawn kernels under drawn schedules give what they give as written.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use tilewright_draw::{
    Arguments, Drawn, Rng, Sizes, backend, draw_steps, parse, schedule, seeds, show_steps,
};
use tilewright_ir::MachineKind;
use tilewright_ir::{Definition, LoopVar, Target};
use tilewright_schedule::Scheduled;
use tilewright_schedule::steps::{MENU, Step};

use tilewright_tests::made_up_gpus;

use crate::trial::Trial;
use crate::{SEEDS, each_seed};

/// How many kernels a seed draws, at most, to find one that takes the step that it is after.
const ATTEMPTS: u32 = 12;

#[test]
fn on_the_simulator() {
    reaches_every_step(seeds(SEEDS, 150), &[Target::CPU, Target::TRAINIUM]);
}

#[test]
fn on_the_checker() {
    let built_in = Target::ALL.iter().copied().filter(|target| target.gpu().is_some());
    reaches_every_step(seeds(SEEDS, 300), &Vec::from_iter(built_in.chain(made_up_gpus())));
}

fn reaches_every_step(seeds: std::ops::Range<u64>, targets: &[Target]) {
    let counts = run_all(seeds.clone(), targets, false);
    // Or else the draw has lost its reach, or a new step needs kernels that the grammar lacks.
    for step in menu_of(targets).iter().filter(|_| seeds.end - seeds.start >= 150) {
        assert!(counts.contains_key(step.name), "no schedule had `{}`", step.name);
    }
}

/// The steps that some of `targets` take.
fn menu_of(targets: &[Target]) -> Vec<&'static Step> {
    let suits = |step: &&Step| targets.iter().any(|it| step.machines.contains(&it.chip().kind));
    MENU.iter().copied().filter(suits).collect()
}

#[test]
fn on_emulated_gpus() {
    run_all(seeds(SEEDS, 30), &[Target::GTX_1080, Target::A100, Target::H100], true);
}

/// Gives the number of schedules that had each step.
fn run_all(
    seeds: std::ops::Range<u64>,
    targets: &[Target],
    emulates: bool,
) -> BTreeMap<String, u32> {
    let counts = Mutex::new((0, BTreeMap::new()));
    each_seed(seeds.clone(), |seed| {
        let scheduled = run_one(seed, targets, emulates);
        let steps = scheduled.steps.iter().map(|step| step.name.as_str());
        let (passed, counts) = &mut *counts.lock().unwrap();
        for name in tilewright_ir::words::distinct(steps.chain([scheduled.target.name()])) {
            *counts.entry(name.to_owned()).or_insert(0) += 1;
        }
        *passed += 1;
        if *passed % 50 == 0 || *passed == seeds.end - seeds.start {
            println!("{passed} pairs have had no mismatch: {counts:?}");
        }
    });
    counts.into_inner().unwrap().1
}

fn run_one(seed: u64, targets: &[Target], emulates: bool) -> Scheduled {
    let rng = &mut Rng::with_seed(seed);
    let menu = menu_of(targets);
    let (drawn, definition, scheduled) = draw(rng, targets, menu[seed as usize % menu.len()]);
    let signature = &definition.variants[0].kernel.signature;
    let (kernel, tiled) = (&scheduled.kernel, scheduled.kernel.loop_vars());
    let has_tiny_tiles =
        tiled.iter().any(|var| matches!(*var, LoopVar::Tiles(it) if kernel.size(it) < 8));
    // On a GPU the two launches mostly have different facts.
    let launches = [true, false].map(|is_plain| {
        let budget = if is_plain { 80_000 } else { 15_000 } / if has_tiny_tiles { 10 } else { 1 };
        let extents = drawn.extents(rng, budget);
        (Arguments::new(rng, signature, &extents, is_plain), extents)
    });
    let failure = |scheduled: &Scheduled| {
        let trial = Trial::new(&definition, scheduled.clone(), emulates);
        launches.iter().find_map(|(arguments, extents)| {
            let outcome = catch_unwind(AssertUnwindSafe(|| trial.run(arguments)));
            let failure = outcome.unwrap_or_else(|_| Err("it panics".to_owned())).err()?;
            Some(format!("with {extents:?}, {failure}"))
        })
    };
    let Some(mut message) = failure(&scheduled) else { return scheduled };

    // The report leaves out the steps that the failure does not need.
    let (target, mut steps) = (scheduled.target, scheduled.steps);
    for place in (0..steps.len()).rev() {
        let fewer = [&steps[..place], &steps[place + 1..]].concat();
        let scheduled = schedule(&definition.variants[0].kernel, &fewer, target, &backend);
        if let Some(still) = scheduled.as_ref().and_then(failure) {
            (steps, message) = (fewer, still);
        }
    }
    panic!("{}\nOn {target} under [{}] {message}", drawn.source("drawn", &[]), show_steps(&steps));
}

fn draw(rng: &mut Rng, targets: &[Target], wanted: &Step) -> (Drawn, Definition, Scheduled) {
    let suits = |target: &&Target| wanted.machines.contains(&MachineKind::of(target.machine()));
    let targets = Vec::from_iter(targets.iter().filter(suits).copied());
    for attempt in 1.. {
        let drawn = Drawn::new(rng, Sizes::Any);
        let source = drawn.source("drawn", &[]);
        let (definition, target) = (parse(&source), targets[rng.usize(..targets.len())]);
        let wanted = Some(wanted).filter(|_| attempt <= ATTEMPTS);
        let drawing =
            catch_unwind(AssertUnwindSafe(|| draw_steps(rng, &definition, target, wanted)));
        let scheduled =
            drawing.unwrap_or_else(|_| panic!("{source}\nScheduling for {target} panics"));
        if let Some(scheduled) = scheduled {
            return (drawn, definition, scheduled);
        }
    }
    unreachable!("some kernel fits")
}
