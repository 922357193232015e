//! The schedules that a search may reach: the menu's candidates, as a set of choices.

use std::collections::BTreeMap;

use tilewright_ir::{AxisKind, Machine, Pos, StepCall, words};
use tilewright_schedule::steps::{self, MENU, Scope, Step};

use super::task::{TILE, Task};

/// Positions from here on stand for choices, so that a refusal says which one it blames.
const FIRST_POS: u32 = 1 << 30;

#[derive(Clone)]
pub struct Space {
    pub choices: Vec<Choice>,
}

/// A step, or for one that repeats, that step on one loop or tensor. A schedule takes at most one
/// of its options.
#[derive(Clone)]
pub struct Choice {
    pub step: &'static Step,
    pub subject: Option<String>,
    pub options: Vec<Use>,
    /// Whether leaving it out only lets the compiler pick one of the options.
    pub is_required: bool,
}

#[derive(Clone)]
pub struct Use {
    pub call: StepCall,
    pub is_main: bool,
}

/// One schedule.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    /// The option of each choice that is taken.
    pub picks: BTreeMap<usize, usize>,
    /// Places in the menu, in the order in which their steps apply.
    pub order: Vec<u8>,
}

/// A choice, with the option that it gets.
pub type Edit = (usize, Option<usize>);

impl Default for Point {
    fn default() -> Self {
        Self { picks: BTreeMap::new(), order: (0..MENU.len() as u8).collect() }
    }
}

impl Point {
    pub fn pick(&self, choice: usize) -> Option<usize> {
        self.picks.get(&choice).copied()
    }

    pub fn set(&mut self, (choice, option): Edit) {
        match option {
            Some(option) => self.picks.insert(choice, option),
            None => self.picks.remove(&choice),
        };
    }

    pub fn with(&self, edits: &[Edit]) -> Self {
        let mut edited = self.clone();
        edits.iter().for_each(|&edit| edited.set(edit));
        edited
    }

    /// What turns `earlier` into this, but for the order.
    pub fn edits_from(&self, earlier: &Self) -> Vec<Edit> {
        let dropped = earlier.picks.keys().filter(|&&it| self.pick(it).is_none());
        let changed = self.picks.iter().filter(|&(&it, &option)| earlier.pick(it) != Some(option));
        dropped.map(|&it| (it, None)).chain(changed.map(|(&it, &to)| (it, Some(to)))).collect()
    }

    pub fn rank(&self, step: &Step) -> usize {
        self.order.iter().position(|&it| MENU[it as usize].name == step.name).unwrap_or(0)
    }

    /// Makes `step` follow `other` directly, if it now comes before it.
    pub fn delay(&mut self, step: &Step, other: &Step) {
        let (from, to) = (self.rank(step), self.rank(other));
        if from < to {
            self.order[from..=to].rotate_left(1);
        }
    }
}

impl Choice {
    pub fn is_main(&self) -> bool {
        self.options.iter().any(|it| it.is_main)
    }

    /// Whether it is only taken or left.
    pub fn is_switch(&self) -> bool {
        self.options.len() == 1 && self.number_names().is_empty()
    }

    /// The arguments to which some option gives a number.
    pub fn number_names(&self) -> Vec<&str> {
        let args = self.options.iter().flat_map(|it| &it.call.args);
        words::distinct(args.filter(|arg| arg.value.is_some()).map(|arg| arg.name.as_str()))
    }

    /// The base-2 logarithm of what `option` gives `name`; 0 if it gives nothing.
    pub fn octave(&self, option: usize, name: &str) -> f64 {
        let mut args = self.options[option].call.args.iter().filter(|arg| arg.name == name);
        args.find_map(|arg| arg.value).map_or(0.0, |value| (value.max(1) as f64).log2())
    }

    /// The doublings and halvings between two options.
    pub fn distance(&self, one: usize, other: usize) -> f64 {
        let names = self.number_names().into_iter();
        names.map(|name| (self.octave(one, name) - self.octave(other, name)).abs()).sum()
    }

    /// The option that a step which needs this one starts with.
    pub fn usual(&self) -> usize {
        self.options.iter().position(|it| it.is_main).unwrap_or(0)
    }
}

impl Space {
    pub fn new(task: &Task, may_lose_accuracy: bool) -> Self {
        let scope = Scope::new(task.kernel(), task.target, task.problem.launch());
        let mut space = Self { choices: Vec::new() };
        for step in MENU.iter().filter(|step| may_lose_accuracy || !step.loses_accuracy) {
            for candidate in step.candidates_in(&scope) {
                space.add(step, Use { call: candidate.call, is_main: candidate.is_main });
            }
        }
        let is_fitted = |name: &String| {
            let mut axes = task.kernel().axes.iter().map(|(_, axis)| axis);
            task.target.machine() == Machine::Cpu
                && axes.any(|axis| axis.name == *name && axis.kind == AxisKind::Block)
        };
        for choice in space.choices.iter_mut().filter(|choice| choice.step.name == TILE) {
            choice.is_required = !choice.subject.as_ref().is_some_and(is_fitted);
        }
        space
    }

    fn add(&mut self, step: &'static Step, mut new: Use) -> Edit {
        let subject = new.call.args.first().filter(|_| step.repeats).map(|arg| arg.name.clone());
        let is_it = |it: &Choice| it.step.name == step.name && it.subject == subject;
        let place = self.choices.iter().position(is_it).unwrap_or(self.choices.len());
        if place == self.choices.len() {
            self.choices.push(Choice { step, subject, options: Vec::new(), is_required: false });
        }
        let pos = Pos(FIRST_POS + place as u32);
        new.call.pos = pos;
        new.call.args.iter_mut().for_each(|arg| arg.pos = pos);
        let options = &mut self.choices[place].options;
        let option = options.iter().position(|it| it.call == new.call).unwrap_or(options.len());
        if option == options.len() {
            options.push(new);
        }
        (place, Some(option))
    }

    /// The options that make up `steps`. Those that the menu did not offer are added.
    pub fn absorb(&mut self, steps: &[StepCall]) -> Result<Vec<Edit>, String> {
        let mut edits = Vec::new();
        for call in steps {
            let step = find_step(call)?;
            let (keywords, subjects): (Vec<_>, Vec<_>) = (call.args.iter().cloned())
                .partition(|arg| arg.value.is_some() && step.keywords.contains(&arg.name.as_str()));
            let parts = match step.repeats && !subjects.is_empty() {
                true => {
                    subjects.into_iter().map(|it| [vec![it], keywords.clone()].concat()).collect()
                }
                false => vec![call.args.clone()],
            };
            for args in parts {
                let call = StepCall { args, ..call.clone() };
                edits.push(self.add(step, Use { call, is_main: false }));
            }
        }
        Ok(edits)
    }

    /// The schedule at `point`.
    pub fn steps(&self, point: &Point) -> Vec<StepCall> {
        let mut picks =
            Vec::from_iter(point.picks.iter().map(|(&it, &to)| (&self.choices[it], to)));
        picks.sort_by_cached_key(|(choice, _)| point.rank(choice.step));
        let mut steps: Vec<StepCall> = Vec::new();
        for (choice, option) in picks {
            let call = &choice.options[option].call;
            match steps.last_mut() {
                Some(last) if last.name == call.name && choice.step.keywords.is_empty() => {
                    last.args.extend(call.args.iter().cloned());
                }
                _ => steps.push(call.clone()),
            }
        }
        steps
    }

    /// The choice that a refusal at `pos` blames.
    pub fn blamed(&self, pos: Pos) -> Option<usize> {
        pos.0.checked_sub(FIRST_POS).map(|place| place as usize)
    }

    pub fn of_step<'a>(&'a self, name: &'a str) -> impl Iterator<Item = usize> + 'a {
        (0..self.choices.len()).filter(move |&it| self.choices[it].step.name == name)
    }

    /// The steps that have a choice.
    pub fn step_names(&self) -> Vec<&'static str> {
        words::distinct(self.choices.iter().map(|choice| choice.step.name))
    }

    /// The choices of the step `name` that bear on `choice`: the one with its subject, or else all.
    fn related(&self, choice: usize, name: &str) -> Vec<usize> {
        let subject = &self.choices[choice].subject;
        let same = self.of_step(name).find(|&it| self.choices[it].subject == *subject);
        same.map_or_else(|| self.of_step(name).collect(), |same| vec![same])
    }

    /// Whether `point` has what `choice` needs, and nothing that it excludes.
    pub fn allows(&self, point: &Point, choice: usize) -> bool {
        let candidates = &self.choices[choice].step.candidates;
        let has =
            |name: &&str| self.related(choice, name).iter().any(|&it| point.pick(it).is_some());
        candidates.needs.iter().all(has) && !candidates.excludes.iter().any(has)
    }

    /// Gives each of the `wanted` choices what it needs and clears its way, and then leaves out
    /// whatever lacks its own needs.
    pub fn settle(&self, point: &mut Point, wanted: &[usize]) {
        let mut open = wanted.to_vec();
        while let Some(choice) = open.pop() {
            if point.pick(choice).is_none() {
                continue;
            }
            let candidates = &self.choices[choice].step.candidates;
            for mut needed in candidates.needs.iter().map(|name| self.related(choice, name)) {
                if needed.iter().all(|&it| point.pick(it).is_none()) {
                    if needed.iter().any(|&it| self.choices[it].is_main()) {
                        needed.retain(|&it| self.choices[it].is_main());
                    }
                    needed.iter().for_each(|&it| point.set((it, Some(self.choices[it].usual()))));
                    open.extend(needed);
                }
            }
            let excluded = candidates.excludes.iter().flat_map(|name| self.related(choice, name));
            excluded.for_each(|it| point.set((it, None)));
        }
        while let Some(&unmet) = point.picks.keys().find(|&&it| !self.allows(point, it)) {
            point.set((unmet, None));
        }
    }
}

pub fn loses_accuracy(call: &StepCall) -> bool {
    find_step(call).is_ok_and(|step| step.loses_accuracy)
}

pub fn find_step(call: &StepCall) -> Result<&'static Step, String> {
    steps::find(call).map_err(|refusal| refusal.to_string())
}
