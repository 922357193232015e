//! Runs the statements of one block, a subgroup at a time.

use std::slice::Iter;

use tilewright_cpu::scalar::raw;
use tilewright_gpu::ir::{Expr, Kind, Stmt};
use tilewright_ir::MapOp;

use crate::clock::Knowledge;
use crate::hazard::{Checked, Hazard};
use crate::instructions::Outcome;
use crate::memory::Memory;
use crate::subgroup::{Place, Subgroup};
use crate::value::{Mask, Value};

/// A list of statements that some lanes are running.
struct Frame<'a> {
    rest: Iter<'a, Stmt>,
    mask: Mask,
    /// The loop whose body it is.
    looped: Option<&'a Stmt>,
}

/// A subgroup, with where it has come to.
struct Runner<'a> {
    subgroup: Subgroup<'a>,
    frames: Vec<Frame<'a>>,
    outcome: Outcome,
}

pub fn run<'a>(place: Place<'a>, memory: &mut Memory<'_>) -> Checked {
    memory.begin_block();
    let runners = Subgroup::all(place).map(|subgroup| {
        let frames = vec![Frame {
            rest: place.function.body.iter(),
            mask: subgroup.all_lanes(),
            looped: None,
        }];
        Runner { subgroup, frames, outcome: Outcome::Done }
    });
    let mut runners = Vec::from_iter(runners);
    let located = |runner: &Runner<'_>, hazard: Hazard| Hazard {
        pos: runner.subgroup.pos,
        message: format!("{}, in block {}", hazard.message, place.number),
        ..hazard
    };
    while let Some(unfinished) = runners.iter().position(|runner| !runner.frames.is_empty()) {
        let mut has_moved = pass_barrier(&mut runners);
        for runner in runners.iter_mut().filter(|it| !matches!(it.outcome, Outcome::AtBarrier(_))) {
            has_moved |= runner.resume(memory).map_err(|hazard| located(runner, hazard))?;
        }
        if !has_moved {
            let stuck = &runners[unfinished];
            return Err(located(
                stuck,
                format!("thread {} waits for what no thread will do", stuck.subgroup.first).into(),
            ));
        }
    }
    Ok(())
}

/// Lets the first subgroups go on, if all that their barrier waits for have come to it.
fn pass_barrier(runners: &mut [Runner<'_>]) -> bool {
    let barrier @ Outcome::AtBarrier(threads) = runners[0].outcome else { return false };
    let count = runners.partition_point(|runner| runner.subgroup.first < threads);
    if runners[..count].iter().any(|runner| runner.outcome != barrier) {
        return false;
    }
    let mut all = Knowledge::default();
    for runner in &mut runners[..count] {
        runner.subgroup.clock.synchronize();
        all.join(&runner.subgroup.clock.knowledge);
    }
    for runner in &mut runners[..count] {
        (runner.subgroup.clock.knowledge, runner.outcome) = (all.clone(), Outcome::Done);
    }
    true
}

impl<'a> Runner<'a> {
    /// Runs until it ends or must wait, and says whether it got any further.
    fn resume(&mut self, memory: &mut Memory<'_>) -> Checked<bool> {
        let mut has_moved = false;
        while let Some(frame) = self.frames.last_mut() {
            let (before, mask) = (frame.rest.clone(), frame.mask);
            self.outcome = Outcome::Done;
            match (frame.rest.next(), frame.looped) {
                (Some(stmt), _) => self.stmt(stmt, mask, memory)?,
                (None, looped) => {
                    self.frames.pop();
                    looped.into_iter().try_for_each(|looped| self.repeat(looped, mask, memory))?;
                }
            }
            match self.outcome {
                Outcome::Done => has_moved = true,
                Outcome::AtBarrier(_) => return Ok(true),
                Outcome::Blocked => {
                    self.frames.last_mut().expect("it is the instruction's").rest = before;
                    break;
                }
            }
        }
        Ok(has_moved)
    }

    fn enter(&mut self, body: &'a [Stmt], mask: Mask, looped: Option<&'a Stmt>) {
        self.frames.extend((mask != 0).then(|| Frame { rest: body.iter(), mask, looped }));
    }

    fn stmt(&mut self, stmt: &'a Stmt, mask: Mask, memory: &mut Memory<'_>) -> Checked {
        let subgroup = &mut self.subgroup;
        subgroup.pos = stmt.pos.or(subgroup.pos);
        match &stmt.kind {
            Kind::Let(var, value) | Kind::Declare(var, Some(value)) => {
                let value = subgroup.evaluate(value, mask, memory)?;
                subgroup.declare(var, value);
            }
            Kind::Declare(var, None) => subgroup.declare(var, Value::poison(var.ty.dtype)),
            Kind::Assign(place, value) => {
                let value = subgroup.evaluate(value, mask, memory)?;
                subgroup.assign(place, value, mask)?;
            }
            Kind::Do { instruction, results, operands } => {
                self.outcome = subgroup.run(instruction, (results, operands), mask, memory)?
            }
            Kind::Each(counter, body) => {
                subgroup.counters.push((counter, 0));
                self.enter(body, mask, Some(stmt));
            }
            Kind::For(looped) => return self.count(stmt, &looped.start, mask, memory),
            Kind::While(..) => return self.repeat(stmt, mask, memory),
            Kind::If { condition, then, otherwise, .. } => {
                let holds = subgroup.evaluate(condition, mask, memory)?.holds_in(mask);
                self.enter(otherwise, mask & !holds, None);
                self.enter(then, holds, None);
            }
        }
        Ok(())
    }

    /// Starts the loop's next iteration, in those lanes of `mask` that have one.
    fn repeat(&mut self, stmt: &'a Stmt, mask: Mask, memory: &mut Memory<'_>) -> Checked {
        match &stmt.kind {
            Kind::Each(counter, body) => {
                let next = self.subgroup.counters.pop().map(|(_, value)| value + counter.step);
                if let Some(next) = next.filter(|&next| next < counter.end) {
                    self.subgroup.counters.push((counter, next));
                    self.enter(body, mask, Some(stmt));
                }
            }
            Kind::For(looped) => return self.count(stmt, &looped.next, mask, memory),
            Kind::While(condition, body) => {
                let holds = self.subgroup.evaluate(condition, mask, memory)?.holds_in(mask);
                self.enter(body, holds, Some(stmt));
            }
            _ => unreachable!("nothing else repeats"),
        }
        Ok(())
    }

    /// Gives the variable of a `For` a `value`, and goes on in the lanes where that is below the end.
    fn count(
        &mut self,
        stmt: &'a Stmt,
        value: &'a Expr,
        mask: Mask,
        memory: &mut Memory<'_>,
    ) -> Checked {
        let Kind::For(looped) = &stmt.kind else { unreachable!("nothing else counts") };
        let (value, end) = (
            self.subgroup.evaluate(value, mask, memory)?,
            self.subgroup.evaluate(&looped.end, mask, memory)?,
        );
        let below = raw::function(MapOp::Lt, looped.var.ty.dtype);
        let holds =
            Value::from_fn(self.subgroup.lanes, |lane| below(value.at(lane), end.at(lane), 0))
                .holds_in(mask);
        self.subgroup.declare(&looped.var, value);
        self.enter(&looped.body, holds, Some(stmt));
        Ok(())
    }
}
