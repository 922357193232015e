//! Beam search. In each round every member gets a few moves from a menu of which a part is hidden,
//! and the best that differ enough make the next beam.

use std::collections::HashMap;

use super::moves::Mover;
use crate::tune::space::Edit;
use crate::tune::trials::{Origin, Trials};

/// The moves that each member gets in a round, best member first.
const MOVES: [usize; 5] = [4, 1, 1, 1, 1];
/// The main choices in which any two members differ.
const APART: usize = 2;
/// The chance that a step is hidden from a member for a round.
const DROPOUT: f64 = 0.3;
/// The moves among which experience picks one.
const DRAWS: usize = 6;
/// A change of time below this share is none.
const NO_CHANGE: f64 = 0.002;

/// What moves have done so far.
#[derive(Default)]
struct Experience {
    /// By how much an edit, and any edit of a choice, is likelier to be tried than at first.
    of_edit: HashMap<Edit, f64>,
    of_choice: HashMap<usize, f64>,
    /// Moves that gained, and that the best member has yet to try.
    gains: Vec<Vec<Edit>>,
}

pub fn run(trials: &mut Trials<'_>, mover: &mut Mover) -> Result<(), String> {
    let mut experience = Experience::default();
    let mut idle_rounds = 0;
    while trials.left() > 0 && idle_rounds < 3 {
        let (beam, mut batch) = (trials.varied_best(MOVES.len(), APART), Vec::new());
        let best = &trials.all[beam[0]].point;
        let mut replays = Vec::from_iter(experience.gains.drain(..).map(|edits| best.with(&edits)));
        while let Some(point) = replays.pop().filter(|_| batch.len() < MOVES[0] / 2) {
            mover.offer(trials, beam[0], point, &mut batch);
        }
        let mut wanted = 0;
        for (&member, moves) in beam.iter().cycle().zip(MOVES) {
            let mut hidden = trials.space.step_names();
            hidden.retain(|_| mover.rng.f64() < DROPOUT);
            wanted = (wanted + moves).min(trials.left());
            for _ in 0..10 * moves {
                if batch.len() >= wanted {
                    break;
                }
                let draws = (0..DRAWS).map(|_| mover.neighbour(trials, member, &hidden));
                let draws = draws.filter(|point| !trials.has_met(point)).map(|point| {
                    let weight = experience.weight(&point.edits_from(&trials.all[member].point));
                    (point, weight)
                });
                let draws = Vec::from_iter(draws);
                if let Some(point) = mover.weighted(draws) {
                    mover.offer(trials, member, point, &mut batch);
                }
            }
        }
        idle_rounds = if batch.is_empty() { idle_rounds + 1 } else { 0 };
        let first = trials.all.len();
        trials.score(batch)?;
        (first..trials.all.len()).for_each(|place| experience.learn(trials, place));
    }
    Ok(())
}

impl Experience {
    fn weight(&self, edits: &[Edit]) -> f64 {
        let of = |edit: &Edit| {
            self.of_edit.get(edit).unwrap_or(&1.0) * self.of_choice.get(&edit.0).unwrap_or(&1.0)
        };
        edits.iter().map(of).product::<f64>().powf(1.0 / edits.len().max(1) as f64)
    }

    fn learn(&mut self, trials: &Trials<'_>, place: usize) {
        let Origin::From(parent) = trials.all[place].origin else { return };
        let edits = trials.all[place].point.edits_from(&trials.all[parent].point);
        let change = trials.seconds(place) / trials.seconds(parent) - 1.0;
        let (for_edit, for_choice): (f64, f64) = match change {
            _ if change.abs() < NO_CHANGE => (0.3, 0.6),
            ..0.0 => (2.0, 1.3),
            ..0.15 => (0.6, 1.0),
            _ => (0.25, 1.0),
        };
        let share = 1.0 / edits.len() as f64;
        let scale =
            |weight: &mut f64, by: f64| *weight = (*weight * by.powf(share)).clamp(0.05, 3.0);
        for &edit in &edits {
            scale(self.of_edit.entry(edit).or_insert(1.0), for_edit);
            scale(self.of_choice.entry(edit.0).or_insert(1.0), for_choice);
        }
        if change < -NO_CHANGE {
            self.gains.push(edits);
        }
    }
}
