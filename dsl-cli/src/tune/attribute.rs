//! The winner as an attribute: its `when`, and its place among the kernel's other schedules.

use std::iter::successors;

use tilewright_ir::{Schedule, ScheduleTarget, Scheduled};
use tilewright_model::{Problem, predict};

use super::spelling::spell;
use super::task::Task;

/// The winner suits a shape where the model expects it to take at most this many times as long as
/// what would run otherwise.
const SUITS: f64 = 1.1;
/// How many doublings of an extent are probed. Halvings go on down to 1.
const DOUBLINGS: usize = 6;
const LINE_WIDTH: usize = 100;

#[derive(Clone)]
pub struct Attribute {
    target: ScheduleTarget,
    variants: Vec<String>,
    guards: Vec<String>,
    steps: Vec<String>,
    /// How many of the written schedules come before it.
    pub place: usize,
    /// Whether the one now at that place would be of no more use.
    pub replaces: bool,
}

impl Attribute {
    pub fn new(task: &Task, winner: &Scheduled) -> Self {
        let (written, programs) = (&task.definition.schedules, task.programs());
        let place_of =
            |it: &Scheduled| written.iter().position(|own| Some(own.pos) == it.written_at);
        let current = task.current();
        let now = current.as_ref().and_then(place_of);
        // A target's name outranks its architecture.
        let target = match now.and_then(|place| written[place].target.clone()) {
            Some(named @ ScheduleTarget::Named(_)) => named,
            _ => task.target.family(),
        };
        let is_rival = |place: &usize| written[*place].target.as_ref() == Some(&target);
        let rival = now.filter(is_rival);
        let place = rival.unwrap_or(written.len());

        let slowdown = |other: &Scheduled, problem: &Problem| {
            Some(predict(winner, problem).ok()?.seconds / predict(other, problem).ok()?.seconds)
        };
        // A measured winner has beaten the current schedule here, whatever the model makes of it.
        let misjudged = current.as_ref().and_then(|it| slowdown(it, &task.problem));
        let most = SUITS * misjudged.unwrap_or(1.0).max(1.0);
        // What would run at that extent, if it is clearly faster and this would displace it.
        let beaten_by = |name: &str, extent: i64| {
            let mut values = task.values.clone();
            values.insert(name.to_owned(), extent);
            let problem = task.problem_at(&values)?;
            let other = programs.iter().find(|it| problem.satisfies(&it.guards))?;
            let keeps_its_turn = place_of(other).filter(is_rival).is_some_and(|it| it < place);
            (!keeps_its_turn && slowdown(other, &problem)? > most).then_some(other)
        };
        let (mut guards, mut loses_to_rival) = (Vec::new(), false);
        for name in task.open_extents() {
            let tuned = Some(task.values[name]);
            let halvings = successors(tuned, |&it| (it > 1).then_some(it / 2)).collect();
            let doublings = successors(tuned, |it| it.checked_mul(2)).take(DOUBLINGS + 1).collect();
            let [least, most] = [halvings, doublings].map(|extents: Vec<i64>| {
                let loss = |pair: &[i64]| Some((pair[0], beaten_by(name, pair[1])?));
                let losses = Vec::from_iter(extents.windows(2).filter_map(loss));
                loses_to_rival |= losses.iter().any(|(_, other)| place_of(other) == rival);
                losses.first().map(|&(last_suited, _)| last_suited)
            });
            let tests = match least == most {
                true => vec![("==", least)],
                false => vec![(">=", least), ("<=", most)],
            };
            guards.extend(
                tests.iter().filter_map(|&(test, it)| Some(format!("{name} {test} {}", it?))),
            );
        }
        let signature = &task.kernel().signature;
        let shown = |schedule: &Schedule| {
            Vec::from_iter(schedule.guards.iter().map(|it| signature.show(it)))
        };
        let replaced = rival.map(|place| &written[place]).filter(|schedule| {
            is_only_for_this_variant(task, schedule)
                && (!loses_to_rival || shown(schedule) == guards)
        });
        let bindings = task.variant.bindings.iter().filter(|&binding| {
            task.definition.variants.iter().any(|other| !other.bindings.contains(binding))
        });
        Self {
            variants: bindings.map(|(name, value)| format!("{name} = [{value}]")).collect(),
            guards: replaced.map_or(guards, shown),
            steps: winner.steps.iter().map(spell).collect(),
            replaces: replaced.is_some(),
            target,
            place,
        }
    }

    /// With `32 >= M` for `M <= 32`. The compiler takes no hint for unsaid sizes from that form.
    pub fn with_bounds_turned(mut self) -> Self {
        for guard in &mut self.guards {
            *guard = match Vec::from_iter(guard.split(' '))[..] {
                [extent, "<=", bound] => format!("{bound} >= {extent}"),
                [extent, "==", bound] => format!("{bound} == {extent}"),
                _ => continue,
            };
        }
        self
    }

    /// Its text, for a line that starts with `indent` and ends with `newline`.
    pub fn text(&self, indent: &str, newline: &str) -> String {
        let conditions = [&self.variants[..], &self.guards].concat();
        let when = (!conditions.is_empty()).then(|| format!("when({})", conditions.join(", ")));
        let opening = "#[schedule(";
        let mut lines = vec![format!("{opening}target = {}", self.target)];
        for part in when.iter().chain(&self.steps) {
            let line = lines.len() - 1;
            if indent.len() + lines[line].len() + part.len() + ", )]".len() > LINE_WIDTH {
                lines[line].push(',');
                lines.push(" ".repeat(opening.len()) + part);
            } else {
                lines[line] += &format!(", {part}");
            }
        }
        lines.join(&format!("{newline}{indent}")) + ")]"
    }
}

fn is_only_for_this_variant(task: &Task, schedule: &Schedule) -> bool {
    let mut others =
        task.definition.variants.iter().filter(|it| it.bindings != task.variant.bindings);
    others.all(|other| {
        let rules_out = |(name, value): &(String, _)| {
            schedule
                .variants
                .iter()
                .any(|(tested, values)| tested == name && !values.contains(value))
        };
        other.bindings.iter().any(rules_out)
    })
}
