//! `reorder(n, m)`: before, consecutive blocks differ in the last variable of `blocks`; after, the
//! named variables trade places so that they come in the order given.

use tilewright_ir::{Diagnostic, StepCall};

use super::{Candidate, Candidates, Draft, EVERY_MACHINE, Scope, Step, arguments};
use crate::Scheduled;

pub(super) static STEP: Step = Step {
    name: "reorder",
    example: "reorder(n, m)",
    effect: "Sets the order in which blocks start, from the variable that changes slowest.",
    refused: "It names fewer than two variables, or one that is not of `blocks`.",
    machines: EVERY_MACHINE,
    keywords: &[],
    repeats: false,
    loses_accuracy: false,
    candidates: Candidates::new(candidates),
    apply,
    check,
};

/// Each variable in turn changes fastest.
fn candidates(scope: &Scope<'_>) -> Vec<Candidate> {
    let loops = scope.block_loops();
    STEP.offer((1..loops.len()).map(|place| {
        let mut args = Vec::from_iter(loops.iter().map(|&(name, _)| (name, None)));
        args[place - 1..].rotate_left(1);
        (args, false)
    }))
}

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    let mut named = Vec::new();
    for arg in STEP.args(call)? {
        STEP.bare(arg)?;
        named.push(arguments::block_loop(draft.kernel, arg)?);
    }
    if named.len() < 2 {
        return Err(STEP.misused(call.pos, "`reorder` needs at least two variables".to_owned()));
    }
    let places = draft.choices.block_order.iter_mut().filter(|place| named.contains(place));
    places.zip(&named).for_each(|(place, &var)| *place = var);
    Ok(())
}

fn check(scheduled: &Scheduled, _: &StepCall) -> Result<String, Diagnostic> {
    let kernel = &scheduled.kernel;
    let order =
        scheduled.choices.block_order.iter().map(|&place| kernel.loop_name(kernel.grid[place]));
    let order: Vec<String> = order.map(|name| format!("`{name}`")).collect();
    Ok(format!("Blocks start in the order {}, with the last changing fastest.", order.join(", ")))
}
