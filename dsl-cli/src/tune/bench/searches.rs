//! Measures, by the cost model, how near each search comes to the best schedule of a full grid.

use serde_json::json;

use super::case::{Case, Row};
use crate::output::Failure;
use crate::spelling::{duration, spell_all};
use crate::statistics::median;
use crate::tune::memory::Memory;
use crate::tune::search::{self, Course, Named, Search};
use crate::tune::space::Space;
use crate::tune::task::Task;
use crate::tune::trials::Trials;
use crate::tune::{PREDICTED_CANDIDATES, finals, known_schedules};

/// A time counts as reached at this many times itself.
const NEAR: f64 = 1.05;
/// Of the search that sets the goal for a neighbouring shape.
const LONG_BUDGET: usize = 3 * PREDICTED_CANDIDATES;
const COMPARED: [Search; 3] = [Search::Beam, Search::Bayes, Search::Random];

pub fn compare(case: Case<'_>, neighbour: &str, seeds: u64) -> Result<Row, Failure> {
    let task = &case.task()?.unscheduled();
    let neighbour = &Case { set: neighbour, ..case }.task()?.unscheduled();
    let grid = search_for(task, Search::Grid, 0, &Named::new(), usize::MAX, 0.0)?;
    let legal = grid.all.iter().filter(|it| it.seconds.is_ok()).count();
    let best = finals::hold(task, finals::finalists(&grid)?, None)?.winner;
    let best = best.ok_or("no finalist of the grid passed its checks")?;

    let (mut medians, mut recalled) = (Vec::new(), Vec::new());
    for search in COMPARED {
        let (mut found, mut took) = (Vec::new(), Vec::new());
        for seed in 0..seeds {
            let (name, seed) = (search.name(), seed.to_string());
            let tuned = case.tune(&["--from", "default", "--search", &name, "--seed", &seed])?;
            found.push(tuned.seconds / best.seconds);
            took.push(tuned.seconds_to_tune);
            if search == Search::Beam {
                let mut memory = Memory::default();
                memory.remember(task, &tuned.steps)?;
                recalled.push(memory.recall(neighbour, false));
            }
        }
        medians.push((median(found), median(took)));
    }
    let [(beam, beam_seconds), (bayes, bayes_seconds), (random, _)] =
        [0, 1, 2].map(|it| medians[it]);
    let [cold, seeded] = candidates_needed(neighbour, &recalled)?;
    let (Case { kernel, target, .. }, start) = (case, grid.seconds(0) / best.seconds);
    let text = format!(
        "| {kernel} | {target} | {legal} | {} | {start:.2} | {beam:.3} | {bayes:.3} | {random:.3} \
         | {beam_seconds:.1}, {bayes_seconds:.1} | {cold} | {seeded} |",
        duration(best.seconds)
    );
    let json = json!({
        "kernel": kernel, "target": target, "grid": legal, "best_seconds": best.seconds,
        "best_steps": spell_all(&best.scheduled.steps), "start": start, "beam": beam,
        "bayes": bayes, "random": random, "beam_seconds": beam_seconds,
        "bayes_seconds": bayes_seconds, "cold": cold, "seeded": seeded,
    });
    Ok((text, json))
}

/// The median candidates after which `beam` is near its goal: without what each seed `recalled`,
/// and with it.
fn candidates_needed(task: &Task, recalled: &[Named]) -> Result<[f64; 2], String> {
    let unused_seed = recalled.len() as u64;
    let long = search_for(task, Search::Beam, unused_seed, &recalled.concat(), LONG_BUDGET, 0.0)?;
    let times = (0..long.all.len()).map(|place| long.seconds(place));
    let goal = NEAR * times.fold(f64::INFINITY, f64::min);
    let mut needed = [Vec::new(), Vec::new()];
    for (seed, recalled) in (0..).zip(recalled) {
        for (needed, recalled) in needed.iter_mut().zip([&Named::new(), recalled]) {
            let trials =
                search_for(task, Search::Beam, seed, recalled, PREDICTED_CANDIDATES, goal)?;
            let reached = (0..trials.all.len()).position(|place| trials.seconds(place) <= goal);
            needed.push(reached.map_or(PREDICTED_CANDIDATES, |place| place + 1) as f64);
        }
    }
    Ok(needed.map(median))
}

/// Searches as `tune` does for a kernel with no schedule, but stops at a time that is `enough`.
fn search_for<'a>(
    task: &'a Task,
    search: Search,
    seed: u64,
    recalled: &Named,
    budget: usize,
    enough: f64,
) -> Result<Trials<'a>, String> {
    let (starts, bundles) = ([&recalled[..], &known_schedules(task)].concat(), &Vec::new());
    let mut trials = Trials::new(task, Space::new(task, false), budget, None);
    trials.enough = enough;
    search::run(&mut trials, Course { search, seed, starts, bundles, conversation: None })?;
    Ok(trials)
}
