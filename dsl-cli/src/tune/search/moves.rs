//! The random moves that searches make: from one schedule to a neighbour, and from a refused
//! schedule to a legal one.

use fastrand::Rng;

use crate::tune::space::{Edit, Point, Space};
use crate::tune::trials::{Origin, Ready, Trials};

/// How often a refused schedule is mended before it is given up.
const REPAIRS: usize = 4;

pub struct Mover {
    pub rng: Rng,
    /// The user's own steps.
    pub bundles: Vec<Vec<Edit>>,
}

impl Mover {
    /// One of `items`, each as likely as its weight.
    pub fn weighted<T>(&mut self, items: impl IntoIterator<Item = (T, f64)>) -> Option<T> {
        let (mut total, mut chosen) = (0.0, None);
        for (item, weight) in items {
            total += weight;
            if self.rng.f64() * total < weight {
                chosen = Some(item);
            }
        }
        chosen
    }

    /// A neighbour of the trial at `parent`, which may be refused. It changes no `hidden` step
    /// unless another needs that.
    pub fn neighbour(&mut self, trials: &Trials<'_>, parent: usize, hidden: &[&str]) -> Point {
        let (space, point) = (&trials.space, &trials.all[parent].point);
        let mut shown = Vec::from_iter(0..space.choices.len());
        shown.retain(|&it| !hidden.contains(&space.choices[it].step.name));
        let mut moved = match self.rng.f64() {
            ..0.08 if !self.bundles.is_empty() => {
                point.with(&self.bundles[self.rng.usize(..self.bundles.len())])
            }
            ..0.50 => self.change(space, point, &shown, 1),
            ..0.80 => {
                // Sizes go together: a wider tile may pay only if it is shallower, or has more warps.
                shown.retain(|&it| space.choices[it].is_main() && !space.choices[it].is_switch());
                let count = if self.rng.f64() < 0.7 { 2 } else { 3 };
                self.change(space, point, &shown, count)
            }
            ..0.88 => self.switch_step(space, point, &shown),
            ..0.92 => self.with_main_steps(space, point, 0.6),
            ..0.98 => {
                let others = trials.ranking().into_iter().zip(1..).take(30);
                let other = self.weighted(others.map(|(it, rank)| (it, 1.0 / f64::from(rank))));
                let mut edits = trials.all[other.unwrap_or(parent)].point.edits_from(point);
                edits.retain(|_| self.rng.bool());
                point.with(&edits)
            }
            _ => self.reorder(space, point),
        };
        let wanted = Vec::from_iter(moved.edits_from(point).into_iter().map(|(choice, _)| choice));
        space.settle(&mut moved, &wanted);
        moved
    }

    /// Changes `count` of the choices `among`.
    fn change(&mut self, space: &Space, point: &Point, among: &[usize], count: usize) -> Point {
        let mut moved = point.clone();
        for _ in 0..count {
            let open = among.iter().copied().filter(|&it| moved.pick(it) == point.pick(it));
            let weights = open.map(|it| match &space.choices[it] {
                choice if choice.is_required => (it, 4.0),
                choice if choice.is_main() => (it, if choice.is_switch() { 1.5 } else { 3.0 }),
                // A step with many subjects is no likelier to matter for that.
                choice => (it, 1.0 / space.of_step(choice.step.name).count() as f64),
            });
            if let Some(choice) = self.weighted(weights) {
                moved.set(self.other_option(space, point, choice));
            }
        }
        moved
    }

    /// Near options are likelier than far ones.
    fn other_option(&mut self, space: &Space, point: &Point, place: usize) -> Edit {
        let (choice, now) = (&space.choices[place], point.pick(place));
        let others = (0..choice.options.len()).filter(|&it| Some(it) != now).map(|it| {
            let distance = now.map_or(1.0, |now| choice.distance(now, it).max(1.0));
            (Some(it), if choice.options[it].is_main { 1.0 } else { 0.4 } / distance.powi(2))
        });
        let none = (now.is_some() && !choice.is_required).then_some((None, 0.6));
        (place, self.weighted(others.chain(none)).unwrap_or(now))
    }

    /// Takes or leaves one step for all of its tensors at once.
    fn switch_step(&mut self, space: &Space, point: &Point, among: &[usize]) -> Point {
        let switches = among.iter().map(|&it| &space.choices[it]).filter(|it| it.is_switch());
        let chosen =
            self.weighted(switches.map(|it| (it.step.name, if it.is_main() { 1.0 } else { 0.3 })));
        let all = Vec::from_iter(chosen.into_iter().flat_map(|name| space.of_step(name)));
        let is_taken = all.iter().any(|&it| point.pick(it).is_none()) && self.rng.f64() < 0.8;
        point.with(&Vec::from_iter(all.into_iter().map(|it| (it, is_taken.then_some(0)))))
    }

    /// Adds each main step with that `chance`, since many pay only together.
    pub fn with_main_steps(&mut self, space: &Space, point: &Point, chance: f64) -> Point {
        let mut moved = point.clone();
        for name in space.step_names() {
            let is_added = self.rng.f64() < chance;
            for place in space.of_step(name).filter(|&it| is_added && point.pick(it).is_none()) {
                let choice = &space.choices[place];
                // The compiler fits to the other steps what stands alone and takes numbers.
                let is_fitted = !choice.is_switch() && choice.step.candidates.needs.is_empty();
                if choice.is_main() && !is_fitted {
                    moved.set((place, Some(choice.usual())));
                }
            }
        }
        space.settle(&mut moved, &[]);
        moved
    }

    fn reorder(&mut self, space: &Space, point: &Point) -> Point {
        let taken = || point.picks.keys().map(|&it| (space.choices[it].step, 1.0));
        let mut moved = point.clone();
        if let (Some(step), Some(other)) = (self.weighted(taken()), self.weighted(taken())) {
            moved.delay(step, other);
        }
        moved
    }

    /// Each main choice is taken more often than not, and each other one seldom.
    pub fn random(&mut self, space: &Space) -> Point {
        let mut point = Point::default();
        for (place, choice) in space.choices.iter().enumerate() {
            if choice.is_required || self.rng.f64() < if choice.is_main() { 0.7 } else { 0.1 } {
                point.set(self.other_option(space, &point, place));
            }
        }
        space.settle(&mut point, &[]);
        point
    }

    /// Adds `point` to `batch`, mending it if it is refused. Says whether the batch grew.
    pub fn offer(
        &mut self,
        trials: &mut Trials<'_>,
        parent: usize,
        mut point: Point,
        batch: &mut Vec<Ready>,
    ) -> bool {
        let edits = point.edits_from(&trials.all[parent].point);
        let wanted = Vec::from_iter(edits.into_iter().map(|(choice, _)| choice));
        trials.space.settle(&mut point, &wanted);
        for _ in 0..=REPAIRS {
            if trials.has_met(&point) {
                return false;
            }
            match trials.prepare(point.clone(), Origin::From(parent)) {
                Ok(ready) => return trials.admit(ready, batch),
                Err(refusal) => {
                    let blamed = trials.space.blamed(refusal.pos);
                    self.mend(&trials.space, &mut point, blamed, &wanted);
                }
            }
        }
        false
    }

    /// Changes the choice that is `blamed`; or if that one is `wanted`, mostly a size in its way.
    fn mend(&mut self, space: &Space, point: &mut Point, blamed: Option<usize>, wanted: &[usize]) {
        let is_free = |it: &usize| !wanted.contains(it) && !space.choices[*it].is_switch();
        let sizes = point.picks.keys().copied().filter(is_free).map(|it| (it, 1.0));
        let size = self.weighted(sizes);
        let yields = |it: &usize| !wanted.contains(it) || size.is_none() || self.rng.f64() < 0.3;
        let Some(place) = blamed.filter(yields).or(size) else { return };
        let (choice, now) = (&space.choices[place], point.pick(place));
        let bulk =
            |it| choice.number_names().iter().map(|name| choice.octave(it, name)).sum::<f64>();
        // Most refusals are for want of room, so of a few draws a smaller option is taken.
        let draws = [(); 3].map(|()| self.other_option(space, point, place));
        let smaller = draws.into_iter().find(|(_, option)| option.map(bulk) < now.map(bulk));
        point.set(smaller.unwrap_or(draws[0]));
        space.settle(point, &[]);
    }
}
