//! Exhaustive search. The whole menu makes billions of schedules, so the grid is a stated part:
//!
//! 1. Every combination of the main options, with a step taken for all of its tensors or for none.
//! 2. While that has too few legal schedules, one more choice is crossed with all of its options.
//! 3. From the best few, every change of one choice to any option, until none gains.

use super::moves::Mover;
use crate::tune::space::{Edit, Point, Space};
use crate::tune::trials::{Origin, Ready, Trials};
use crate::tune::workers;

/// The grid grows until it has this many legal schedules: for a kernel with no dot, and with one.
const LEAST_LEGAL: [usize; 2] = [1000, 5000];
const POLISHED: usize = 3;
const BATCH: usize = 128;

/// The ways to set one choice, or several that go together.
type Dimension = Vec<Vec<Edit>>;

pub fn run(trials: &mut Trials<'_>, mover: &mut Mover, start: usize) -> Result<(), String> {
    let least = LEAST_LEGAL[usize::from(!trials.task.kernel().dots().is_empty())];
    let mut narrow = Vec::from_iter(0..trials.space.choices.len());
    narrow.sort_by_key(|&it| !trials.space.choices[it].is_main());
    for wide in 0..=narrow.len() {
        let mut points = cross(&trials.space, &dimensions(&trials.space, &narrow[..wide]));
        // A budget then cuts off no particular corner.
        mover.rng.shuffle(&mut points);
        score_all(trials, points, start)?;
        if trials.left() == 0 || trials.all.iter().filter(|it| it.seconds.is_ok()).count() >= least
        {
            break;
        }
    }
    for mut best in trials.varied_best(POLISHED, 2) {
        loop {
            let (space, point, first) = (&trials.space, &trials.all[best].point, trials.all.len());
            let edits = (0..space.choices.len()).flat_map(|it| every_option(space, it, true));
            let changed = Vec::from_iter(edits.map(|edits| {
                let mut changed = point.with(&edits);
                space.settle(&mut changed, &[edits[0].0]);
                changed
            }));
            score_all(trials, changed, best)?;
            let gains = |it: &usize| *it >= first && trials.all[*it].cost < trials.all[best].cost;
            let Some(better) = trials.ranking().into_iter().find(gains) else { break };
            best = better;
        }
    }
    Ok(())
}

fn every_option(space: &Space, place: usize, is_wide: bool) -> Dimension {
    let choice = &space.choices[place];
    let options = (0..choice.options.len()).filter(|&it| is_wide || choice.options[it].is_main);
    let options = options.map(Some).chain((!choice.is_required).then_some(None));
    options.map(|option| vec![(place, option)]).collect()
}

fn dimensions(space: &Space, wide: &[usize]) -> Vec<Dimension> {
    let mut dimensions = Vec::new();
    for name in space.step_names() {
        let is_tied = |it: &usize| {
            space.choices[*it].is_switch() && space.choices[*it].is_main() && !wide.contains(it)
        };
        let (tied, apart): (Vec<usize>, Vec<usize>) = space.of_step(name).partition(is_tied);
        if !tied.is_empty() {
            dimensions.push(vec![Vec::new(), tied.into_iter().map(|it| (it, Some(0))).collect()]);
        }
        dimensions.extend(apart.into_iter().map(|it| every_option(space, it, wide.contains(&it))));
    }
    dimensions
}

fn cross(space: &Space, dimensions: &[Dimension]) -> Vec<Point> {
    let mut points = vec![Point::default()];
    for dimension in dimensions.iter().filter(|it| !it.is_empty()) {
        let extended = points.iter().flat_map(|point| {
            dimension.iter().filter_map(|edits| {
                // What a step needs comes before it in the menu.
                let allowed =
                    edits.iter().filter(|(it, to)| to.is_none() || space.allows(point, *it));
                let allowed = Vec::from_iter(allowed.copied());
                (edits.is_empty() || !allowed.is_empty()).then(|| point.with(&allowed))
            })
        });
        points = extended.collect();
    }
    points.retain(|point| point.picks.keys().all(|&it| space.allows(point, it)));
    points
}

fn score_all(trials: &mut Trials<'_>, mut points: Vec<Point>, parent: usize) -> Result<(), String> {
    points.retain(|point| trials.meet(point));
    for points in points.chunks(BATCH) {
        if trials.left() == 0 {
            break;
        }
        let (task, space, mut batch) = (trials.task, &trials.space, Vec::new());
        let prepare = |point: &Point| Ready::new(task, space, point.clone(), Origin::From(parent));
        for prepared in workers::map(points, prepare) {
            match prepared {
                Ok(ready) => _ = trials.admit(ready, &mut batch),
                Err(_) => trials.refused += 1,
            }
        }
        trials.score(batch)?;
    }
    Ok(())
}
