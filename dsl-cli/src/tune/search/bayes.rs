//! Bayesian search. A surrogate ranks many unscored neighbours of good schedules by the improvement
//! that it expects, and the first few are scored.

use super::moves::Mover;
use super::surrogate::Surrogate;
use crate::tune::space::{Point, Space};
use crate::tune::trials::Trials;

const BATCH: usize = 6;
/// The schedules that the surrogate ranks in a round.
const POOL: usize = 200;
/// The most scores that it is fitted to, as its work grows with their cube.
const MOST_SCORES: usize = 200;

pub fn run(trials: &mut Trials<'_>, mover: &mut Mover) -> Result<(), String> {
    let mut surrogate = Surrogate::default();
    let mut idle_rounds = 0;
    while trials.left() > 0 && idle_rounds < 3 {
        let ranking = trials.ranking();
        let least = trials.all[ranking[0]].cost;
        let mut known = Vec::from_iter(0..trials.all.len());
        if known.len() > MOST_SCORES {
            known.drain(..known.len() - MOST_SCORES / 2);
            known.extend(ranking.iter().take(MOST_SCORES / 2));
        }
        // The second logarithm spends the surrogate's accuracy on those near the best.
        let badness = |cost: f64| ((cost / least).ln().min(3.0) + 0.1).ln();
        let scores = known.iter().map(|&it| &trials.all[it]);
        surrogate
            .fit(scores.map(|it| (features(&trials.space, &it.point), badness(it.cost))).collect());

        let parents = trials.varied_best(8, 2);
        let mut pool = Vec::new();
        for _ in 0..POOL {
            let weights =
                parents.iter().zip(1..).map(|(&it, rank)| (it, f64::from(rank).powf(-1.5)));
            let parent = mover.weighted(weights).unwrap_or(ranking[0]);
            let point = mover.neighbour(trials, parent, &[]);
            if !trials.has_met(&point) {
                let features = features(&trials.space, &point);
                pool.push((surrogate.expected_improvement(&features), features, parent, point));
            }
        }
        let mut batch = Vec::new();
        while batch.len() < BATCH.min(trials.left()) {
            let top = (0..pool.len()).max_by(|&a, &b| pool[a].0.total_cmp(&pool[b].0));
            let Some((_, taken, parent, point)) = top.map(|it| pool.swap_remove(it)) else { break };
            if mover.offer(trials, parent, point, &mut batch) {
                // Its score will say much about those like it, so they can wait.
                for (hope, features, ..) in &mut pool {
                    *hope *= 1.0 - surrogate.likeness(features, &taken).powi(2);
                }
            }
        }
        idle_rounds = if batch.is_empty() { idle_rounds + 1 } else { 0 };
        trials.score(batch)?;
    }
    Ok(())
}

/// Whether each choice is taken, and the logarithm of each of its numbers. Each step also has the
/// sum of those, which stands for a tile's volume or a block's warps.
fn features(space: &Space, point: &Point) -> Vec<f64> {
    let mut features = vec![f64::from(!point.order.is_sorted())];
    for name in space.step_names() {
        let mut octaves = Vec::new();
        for place in space.of_step(name) {
            let (choice, pick) = (&space.choices[place], point.pick(place));
            let names = choice.number_names();
            if names.is_empty() {
                features.extend((0..choice.options.len()).map(|it| f64::from(pick == Some(it))));
            } else if !choice.is_required {
                features.push(f64::from(pick.is_some()));
            }
            octaves
                .extend(names.iter().map(|it| choice.octave(pick.unwrap_or(choice.usual()), it)));
        }
        features.extend((octaves.len() > 1).then(|| octaves.iter().sum::<f64>() / 2.0));
        features.extend(octaves.into_iter().map(|octave| octave / 2.0));
    }
    features
}
