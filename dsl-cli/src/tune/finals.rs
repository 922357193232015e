//! Picks the winner among a search's best candidates. Each must pass its checks, and those that do
//! are timed again beside the current schedule.

use tilewright_ir::words;
use tilewright_schedule::Scheduled;

use super::checks::{Failed, compare};
use super::score::Stopwatch;
use super::spills::assemble;
use super::task::Task;
use super::trials::Trials;
use crate::spelling::spell_all;

/// The finalists that are timed again.
const RETIMED: usize = 4;
const NOT_COMPARED: &str = "Results were NOT compared: no launch is small enough for `Sim`.";

pub struct Finalist {
    /// Among the trials.
    pub place: usize,
    pub scheduled: Scheduled,
    pub seconds: f64,
    /// What it passed, in sentences.
    pub checks: Vec<String>,
    pub is_compared: bool,
}

pub struct Finals {
    /// `None` if every finalist was dropped.
    pub winner: Option<Finalist>,
    /// The seconds of the schedule that the source has now, if one fits.
    pub before: Option<f64>,
    /// The steps of each finalist that failed, and why.
    pub dropped: Vec<(String, String)>,
}

/// The best in order. Later ones differ more, so that one fault is unlikely to drop them all.
pub fn finalists(trials: &Trials<'_>) -> Result<Vec<Finalist>, String> {
    let (near, far) = (trials.varied_best(RETIMED, 1), trials.varied_best(3 * RETIMED, 3));
    let starts = trials.ranking().into_iter().filter(|&it| trials.all[it].is_start());
    let mut places = words::distinct(near.into_iter().chain(far).chain(starts));
    places.sort_by(|&a, &b| trials.all[a].cost.total_cmp(&trials.all[b].cost));
    let finalist = |place| {
        let scheduled = trials.task.apply(trials.steps(place)).map_err(|it| it.to_string())?;
        Ok(Finalist {
            place,
            scheduled,
            seconds: trials.seconds(place),
            checks: Vec::new(),
            is_compared: false,
        })
    };
    places.into_iter().map(finalist).collect()
}

/// Checks `finalists` against the kernel of `task`, and times again those that pass.
pub fn hold(
    task: &Task,
    finalists: Vec<Finalist>,
    mut stopwatch: Option<&mut Stopwatch>,
) -> Result<Finals, String> {
    let (mut passed, mut dropped) = (Vec::new(), Vec::new());
    for mut finalist in finalists {
        let checked = compare(task, &finalist.scheduled, stopwatch.as_deref_mut())
            .and_then(|results| Ok((results, assemble(task, &finalist.scheduled)?)));
        match checked {
            Ok((results, registers)) => {
                finalist.is_compared = results.is_some();
                finalist.checks.push(results.unwrap_or(NOT_COMPARED.to_owned()));
                finalist.checks.extend(registers);
                passed.push(finalist);
            }
            Err(Failed::Finalist(reason)) => {
                dropped.push((spell_all(&finalist.scheduled.steps), reason))
            }
            Err(Failed::Search(reason)) => return Err(reason),
        }
        if passed.len() == if stopwatch.is_some() { RETIMED } else { 1 } {
            break;
        }
    }
    let current = task.current();
    let before = match stopwatch {
        None => current.and_then(|it| task.predict(&it).ok()),
        Some(stopwatch) => {
            let programs = Vec::from_iter(passed.iter().map(|it| &it.scheduled).chain(&current));
            let seconds = stopwatch.compare(&programs)?;
            passed.iter_mut().zip(&seconds).for_each(|(it, &seconds)| it.seconds = seconds);
            seconds.get(passed.len()).copied()
        }
    };
    let winner = passed.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Ok(Finals { winner, before, dropped })
}
