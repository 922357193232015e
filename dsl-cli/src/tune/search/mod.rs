//! The searches. Each starts from the same schedules, and ends by dropping steps that gain nothing.

mod bayes;
mod beam;
mod grid;
mod moves;
mod surrogate;

use clap::ValueEnum;
use fastrand::Rng;
use tilewright_ir::StepCall;

use self::moves::Mover;
use super::llm::Conversation;
use super::space::{Edit, Point, Space};
use super::trials::{Origin, Trials};

/// The candidates that are scored at once. It is fixed, so that no result hangs on the cores.
const BATCH: usize = 8;
/// The most candidates that are kept back for dropping steps.
const MOST_TIDYING: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Search {
    /// Improve five schedules side by side
    Beam,
    /// Cross the main choices exhaustively, and polish the best
    Grid,
    /// Follow a Gaussian process fitted to the scores so far
    Bayes,
    /// Let a language model plan and pick steps
    Llm,
    /// Draw schedules at random, as a yardstick
    Random,
}

/// Schedules or parts of them, each with the words that say where it is from.
pub type Named = Vec<(String, Vec<StepCall>)>;

/// All that steers one search.
pub struct Course<'a> {
    pub search: Search,
    pub seed: u64,
    pub starts: Named,
    /// What a user's own steps expand to.
    pub bundles: &'a Named,
    pub conversation: Option<&'a mut Conversation>,
}

impl Search {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// Fills `trials`. Whatever stops it early, they keep what was found.
pub fn run(trials: &mut Trials<'_>, course: Course<'_>) -> Result<(), String> {
    let (mut batch, mut refusal) = (Vec::new(), None);
    for (name, steps) in course.starts {
        match trials.prepare_steps(steps, Origin::Start(name.clone())) {
            Ok(ready) => _ = trials.admit(ready, &mut batch),
            Err(reason) => _ = refusal.get_or_insert(format!("{name} is refused: {reason}")),
        }
    }
    trials.score(batch)?;
    let Some(start) = trials.best() else {
        let unscored = trials.all.iter().find_map(|it| it.seconds.clone().err());
        return Err(refusal
            .or(unscored)
            .unwrap_or("the search was stopped before it began".into()));
    };
    let bundles = course.bundles.iter().map(|(name, steps)| {
        trials.space.absorb(steps).map_err(|reason| format!("in the step `{name}`: {reason}"))
    });
    let bundles = bundles.collect::<Result<_, _>>()?;
    let mut mover = Mover { rng: Rng::with_seed(course.seed), bundles };

    let budget = trials.budget;
    trials.budget -= (budget / 10).min(MOST_TIDYING);
    let searched = match (course.search, course.conversation) {
        (Search::Llm, Some(conversation)) => conversation.run(trials),
        (Search::Random, _) => draw(trials, &mut mover, budget, start),
        (search, _) => open(trials, &mut mover, start).and_then(|()| match search {
            Search::Grid => grid::run(trials, &mut mover, start),
            Search::Bayes => bayes::run(trials, &mut mover),
            _ => beam::run(trials, &mut mover),
        }),
    };
    trials.budget = budget;
    searched.and_then(|()| tidy(trials))
}

/// `point` with a main step for a tensor in place of another, as `stream(y)` for `prefetch(y)`.
fn swaps(space: &Space, point: &Point) -> Vec<Point> {
    let switches = (0..space.choices.len()).filter(|&it| {
        let choice = &space.choices[it];
        choice.is_main()
            && choice.is_switch()
            && choice.subject.is_some()
            && choice.step.candidates.needs.is_empty()
    });
    let (taken, left): (Vec<usize>, Vec<usize>) =
        switches.partition(|&it| point.pick(it).is_some());
    let pairs = taken.iter().flat_map(|&old| left.iter().map(move |&new| (old, new)));
    let rivals =
        pairs.filter(|&(old, new)| space.choices[old].subject == space.choices[new].subject);
    rivals.map(|(old, new)| point.with(&[(old, None), (new, Some(0))])).collect()
}

/// Tries the user's own steps, every main step at once, swaps, and a few schedules from far away.
fn open(trials: &mut Trials<'_>, mover: &mut Mover, start: usize) -> Result<(), String> {
    let point = trials.all[start].point.clone();
    let mut points = Vec::from_iter(mover.bundles.iter().map(|edits| point.with(edits)));
    points.push(mover.with_main_steps(&trials.space, &point, 1.0));
    points.extend(swaps(&trials.space, &point));
    let mut batch = Vec::new();
    for point in points {
        mover.offer(trials, start, point, &mut batch);
    }
    trials.score(batch)?;
    draw(trials, mover, (trials.budget / 20).min(BATCH), start)
}

/// Scores up to `count` schedules drawn at random.
fn draw(
    trials: &mut Trials<'_>,
    mover: &mut Mover,
    count: usize,
    start: usize,
) -> Result<(), String> {
    let end = trials.all.len().saturating_add(count);
    loop {
        let (mut batch, wanted) =
            (Vec::new(), BATCH.min(trials.left()).min(end - trials.all.len()));
        for _ in 0..100 * wanted {
            if batch.len() < wanted {
                let point = mover.random(&trials.space);
                mover.offer(trials, start, point, &mut batch);
            }
        }
        if batch.is_empty() {
            return Ok(());
        }
        trials.score(batch)?;
    }
}

/// Tries the best without each of its steps, and then without all that it did not miss.
fn tidy(trials: &mut Trials<'_>) -> Result<(), String> {
    let Some(best) = trials.best() else { return Ok(()) };
    let point = trials.all[best].point.clone();
    let without = |trials: &mut Trials<'_>, edits: &[Edit], batch: &mut Vec<_>| {
        let mut fewer = point.with(edits);
        trials.space.settle(&mut fewer, &[]);
        let ready = trials.prepare(fewer, Origin::From(best)).ok()?;
        let program = ready.program;
        trials.admit(ready, batch);
        Some(program)
    };
    let mut optional = Vec::from_iter(point.picks.keys().copied());
    optional.retain(|&it| !trials.space.choices[it].is_required);
    optional.sort_by_key(|&it| trials.space.choices[it].is_main());
    let (mut batch, budget) = (Vec::new(), trials.budget);
    trials.budget = budget.saturating_sub(1);
    let programs =
        Vec::from_iter(optional.iter().map(|&it| without(trials, &[(it, None)], &mut batch)));
    trials.budget = budget;
    trials.score(batch)?;
    let is_no_worse = |program| {
        trials.all.iter().any(|it| Some(it.program) == program && it.cost <= trials.all[best].cost)
    };
    let idle = optional.iter().zip(programs).filter(|&(_, program)| is_no_worse(program));
    let (idle, mut batch) = (Vec::from_iter(idle.map(|(&it, _)| (it, None))), Vec::new());
    without(trials, &idle, &mut batch);
    trials.score(batch)
}
