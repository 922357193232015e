//! `tune-bench`: how near each search comes to the grid's best, by the cost model.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::{Args, value_parser};
use serde_json::{Value, json};
use tilewright_ir::{StepCall, Target};

use super::memory::Memory;
use super::search::{self, Course, Search};
use super::space::Space;
use super::spelling::{duration, spell_all};
use super::task::Task;
use super::trials::Trials;
use super::{PREDICTED_CANDIDATES, known_schedules};
use crate::output::{Failure, Report};
use crate::selection::{KernelArgs, Selection};
use crate::target::TargetArg;

/// A time counts as reached at this many times itself.
const NEAR: f64 = 1.05;
/// Of the search that sets the goal for a neighbouring shape.
const LONG_BUDGET: usize = 3 * PREDICTED_CANDIDATES;
const COMPARED: [Search; 3] = [Search::Beam, Search::Bayes, Search::Random];
const HEADING: &str = "\
| Kernel | Target | Grid | Its best | Start | Beam | Bayes | Random | Seconds | Cold | Seeded |
| --- | --- | --- | --- | --- | --- | --- | --- | --- | --- | --- |\n";

#[derive(Args)]
pub struct BenchArgs {
    /// A case on each line: FILE, KERNEL, a `--set`, and the `--set` of a neighbouring shape
    cases: PathBuf,
    /// Only these kernels
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// The targets
    #[arg(long, value_delimiter = ',', default_value = "a100,h100,trainium", value_parser = TargetArg::parse)]
    target: Vec<TargetArg>,
    /// Each figure is a median over this many
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..))]
    seeds: u64,
}

pub fn run(arguments: &BenchArgs) -> Result<Report, Failure> {
    let (path, mut text, mut rows) = (&arguments.cases, HEADING.to_owned(), Vec::new());
    let cases = std::fs::read_to_string(path);
    let cases = cases.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let lines = cases.trim_start_matches('\u{feff}').lines().map(str::trim);
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let [file, kernel, set, neighbour] = Vec::from_iter(line.split_whitespace())[..] else {
            return Err(
                format!("a case has a file, a kernel and two shapes, unlike `{line}`").into()
            );
        };
        let is_wanted = arguments.only.is_empty() || arguments.only.iter().any(|it| it == kernel);
        for target in arguments.target.iter().filter(|_| is_wanted) {
            let task = |set: &str| {
                let file = path.parent().unwrap_or(Path::new("")).join(file);
                let (target, set) =
                    (Some(target.clone()), set.split(',').map(String::from).collect());
                let arguments = KernelArgs { file, kernel: kernel.to_owned(), target, set };
                Task::new(&Selection::new(&arguments, Target::CPU)?).map(|it| it.unscheduled())
            };
            let (line, row) = measure(&task(set)?, &task(neighbour)?, arguments.seeds)?;
            eprint!("{line}");
            text += &line;
            rows.push(row);
        }
    }
    if rows.is_empty() {
        return Err(format!("{} has no such case", path.display()).into());
    }
    Ok(Report::new(text, json!({ "cases": rows })))
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

fn least(trials: &Trials<'_>) -> f64 {
    (0..trials.all.len()).map(|place| trials.seconds(place)).fold(f64::INFINITY, f64::min)
}

/// Searches as `tune` does for a kernel with no schedule, but stops at a time that is `enough`.
fn search_for<'a>(
    task: &'a Task,
    search: Search,
    seed: u64,
    recalled: &[(String, Vec<StepCall>)],
    budget: usize,
    enough: f64,
) -> Result<Trials<'a>, String> {
    let (starts, bundles) = ([recalled, &known_schedules(task)].concat(), &Vec::new());
    let mut trials = Trials::new(task, Space::new(task, false), budget, None);
    trials.enough = enough;
    search::run(&mut trials, Course { search, seed, starts, bundles, conversation: None })?;
    Ok(trials)
}

/// A row of the table, as text and as JSON.
fn measure(task: &Task, neighbour: &Task, seeds: u64) -> Result<(String, Value), String> {
    let grid = search_for(task, Search::Grid, 0, &[], usize::MAX, 0.0)?;
    let (best, legal) = (least(&grid), grid.all.iter().filter(|it| it.seconds.is_ok()).count());
    let (mut ratios, mut seconds, mut recalled) = (Vec::new(), Vec::new(), Vec::new());
    for search in COMPARED {
        let (mut found, mut took) = (Vec::new(), Vec::new());
        for seed in 0..seeds {
            let started = Instant::now();
            let trials = search_for(task, search, seed, &[], PREDICTED_CANDIDATES, 0.0)?;
            took.push(started.elapsed().as_secs_f64());
            found.extend(trials.best().map(|winner| trials.seconds(winner) / best));
            if let Some(winner) = trials.best().filter(|_| search == Search::Beam) {
                let mut memory = Memory::default();
                memory.remember(task, &trials.steps(winner))?;
                recalled.push(memory.recall(neighbour, false));
            }
        }
        ratios.push(median(found));
        seconds.push(median(took));
    }
    let long = search_for(neighbour, Search::Beam, seeds, &recalled.concat(), LONG_BUDGET, 0.0)?;
    let goal = NEAR * least(&long);
    let (mut cold, mut seeded) = (Vec::new(), Vec::new());
    for (seed, recalled) in (0..).zip(&recalled) {
        for (needed, recalled) in [(&mut cold, &[][..]), (&mut seeded, recalled)] {
            let trials =
                search_for(neighbour, Search::Beam, seed, recalled, PREDICTED_CANDIDATES, goal)?;
            let reached = (0..trials.all.len()).position(|place| trials.seconds(place) <= goal);
            needed.push(reached.map_or(PREDICTED_CANDIDATES, |place| place + 1) as f64);
        }
    }
    let (cold, seeded) = (median(cold), median(seeded));
    let (kernel, target, start) =
        (&task.definition.name, task.target.name(), grid.seconds(0) / best);
    let ([beam, bayes, random], time) = ([0, 1, 2].map(|it| ratios[it]), duration(best));
    let text = format!(
        "| {kernel} | {target} | {legal} | {time} | {start:.2} | {beam:.3} | {bayes:.3} | {random:.3} \
         | {:.1}, {:.1} | {cold} | {seeded} |\n",
        seconds[0], seconds[1]
    );
    let row = json!({
        "kernel": kernel, "target": target, "grid": legal, "best_seconds": best, "start": start,
        "best_steps": grid.best().map(|place| spell_all(&grid.steps(place))),
        "beam": beam, "bayes": bayes, "random": random, "beam_seconds": seconds[0],
        "bayes_seconds": seconds[1], "cold": cold, "seeded": seeded,
    });
    Ok((text, row))
}
