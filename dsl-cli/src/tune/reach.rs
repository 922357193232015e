//! Finds how far beyond the tuned launch a winner stays good: the cost model is asked about other
//! shapes and later cards. The answer becomes the attribute's `when` and `target`.

use tilewright_ir::{ScheduleTarget, Target, words};
use tilewright_model::{Problem, predict};
use tilewright_schedule::Scheduled;

use super::task::{Task, Values};

/// The winner suits a launch where it takes at most this many times as long as what it displaces.
pub const SUITS: f64 = 1.1;
/// An extent is probed up to this many times itself, and at least up to `FAR`.
const GROWTH: i64 = 64;
const FAR: i64 = 1 << 15;

/// The time of `one` over that of `other`.
pub fn slowdown(one: &Scheduled, other: &Scheduled, problem: &Problem) -> Option<f64> {
    Some(predict(one, problem).ok()?.seconds / predict(other, problem).ok()?.seconds)
}

/// Guards that leave out the launches that the winner `loses`. Extents are halved and doubled each
/// alone, all but one together, and all together, since a small tile loses only when all are large.
pub fn guards(task: &Task, loses: &dyn Fn(&Problem) -> bool) -> Vec<String> {
    let names = task.open_extents();
    let but = |one: &&str| Vec::from_iter(names.iter().copied().filter(|name| name != one));
    let alone = names.iter().map(|&name| vec![name]);
    let groups = words::distinct(alone.chain(names.iter().map(but)).chain([names.clone()]));
    let [least, most] = [false, true].map(|grows| {
        let mut bounds = Values::new();
        for group in &groups {
            let mut suited = task.values.clone();
            loop {
                let mut next = suited.clone();
                for &name in group {
                    let (now, farthest) =
                        (suited[name], task.values[name].saturating_mul(GROWTH).max(FAR));
                    let to = if grows { now.saturating_mul(2) } else { now / 2 };
                    if bounds.get(name) != Some(&now) && (1..=farthest).contains(&to) {
                        next.insert(name.to_owned(), to);
                    }
                }
                if next == suited {
                    break;
                } else if task.problem_at(&next).is_some_and(|problem| loses(&problem)) {
                    bounds.extend(suited.into_iter().filter(|(name, value)| next[name] != *value));
                    break;
                }
                suited = next;
            }
        }
        bounds
    });
    let guards = names.iter().flat_map(|&name| {
        let tests = match (least.get(name), most.get(name)) {
            (least, most) if least == most => vec![("==", least)],
            (least, most) => vec![(">=", least), ("<=", most)],
        };
        tests.into_iter().filter_map(move |(test, bound)| Some(format!("{name} {test} {}", bound?)))
    });
    guards.collect()
}

/// Whether naming the architecture would also give `winner` to a later card that it does not suit.
pub fn harms_later_cards(task: &Task, winner: &Scheduled) -> bool {
    let ScheduleTarget::Sm(own) = task.target.family() else { return false };
    let harms = |target: Target| {
        let later = Task { target, ..task.clone() };
        let current = later.current()?;
        let written =
            task.definition.schedules.iter().find(|it| Some(it.pos) == current.written_at);
        match written.and_then(|it| it.target.as_ref()) {
            Some(ScheduleTarget::Named(_)) => None,
            Some(&ScheduleTarget::Sm(nearer)) if nearer > own => None,
            _ => Some(
                slowdown(&later.apply(winner.steps.clone()).ok()?, &current, &task.problem)?
                    > SUITS,
            ),
        }
    };
    let later = Target::ALL.iter().filter(|it| it.gpu().is_some_and(|gpu| gpu.architecture > own));
    later.copied().any(|target| harms(target) == Some(true))
}
