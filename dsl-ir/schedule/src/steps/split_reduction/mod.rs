//! `split_reduction(k = 4)`: before, one block sums over all of `k`. After, a team of four blocks
//! each sums a part of it and stores that in the workspace. The last to arrive adds the four, always
//! in the same order, and alone runs what follows the loop.

mod rewrite;
mod sums;

use tilewright_ir::limits::{MAX_GRID_RANK, MAX_RANK};
use tilewright_ir::{Diagnostic, Kernel, NodeId, Op, Region, StepArg, StepCall, words};

use self::sums::Obstacle;
use super::{Candidate, Candidates, Draft, EVERY_MACHINE, Scope, Step, arguments};
use crate::Scheduled;

const MOST_PARTS: u32 = 1024;

pub(super) static STEP: Step = Step {
    name: "split_reduction",
    example: "split_reduction(k = 4)",
    effect: "Shares a loop's sums among several blocks. The last to finish adds their parts in a fixed order, and runs the rest once.",
    refused: "The loop carries anything but plain sums, it or what precedes it writes or prints, or it lies in an `if` or in a loop that does other work.",
    machines: EVERY_MACHINE,
    keywords: &[],
    repeats: false,
    loses_accuracy: false,
    candidates: Candidates::new(candidates),
    apply,
    check,
};

fn candidates(scope: &Scope<'_>) -> Vec<Candidate> {
    let (kernel, nesting) = (&scope.kernel, scope.kernel.nesting());
    let splits = kernel.loops().into_iter().filter(|&(node, _)| {
        let nest = [nesting.ancestors(node), vec![node]].concat();
        sums::check(kernel, &nest).and_then(|()| check_effects(kernel, nest[0])).is_ok()
    });
    let loops = scope.named(splits.map(|(_, looped)| looped.var));
    STEP.offer(loops.into_iter().flat_map(|(name, var)| {
        let parts = [2, 3, 4, 8, 16, 32, 64].into_iter().filter(move |&it| it <= scope.span(var));
        parts.map(move |parts| (vec![(name, Some(parts))], false))
    }))
}

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    let [arg] = STEP.args(call)? else {
        return Err(STEP.misused(call.args[1].pos, "`split_reduction` takes one loop".to_owned()));
    };
    let kernel = &mut *draft.kernel;
    let (split, parts) = (named_loop(kernel, arg)?, parts(arg)?);
    let mut nest = kernel.nesting().ancestors(split);
    nest.push(split);
    sums::check(kernel, &nest)
        .and_then(|()| check_effects(kernel, nest[0]))
        .and_then(|()| check_ranks(kernel, nest[0]))
        .map_err(|(reason, fix)| {
            Diagnostic::new(arg.pos, format!("`{}` cannot be split: {reason}", arg.name)).help(fix)
        })?;
    draft.choices.block_order.push(kernel.grid.len());
    rewrite::split(kernel, nest[0], split, parts);
    Ok(())
}

fn parts(arg: &StepArg) -> Result<u32, Diagnostic> {
    if arg.value.is_some_and(|parts| !(2..=MOST_PARTS.into()).contains(&parts)) {
        return Err(Diagnostic::new(arg.pos, format!("a sum cannot be split as `{arg}`"))
            .help(format!("choose from 2 to {MOST_PARTS} parts")));
    }
    STEP.count(arg, MOST_PARTS.into())
}

fn named_loop(kernel: &Kernel, arg: &StepArg) -> Result<NodeId, Diagnostic> {
    let (name, named) = (&arg.name, arguments::sequential_loops(kernel, arg)?);
    match named[..] {
        [(node, _)] => Ok(node),
        [] => {
            let message = format!("`{name}` is a variable of `blocks`, which already share it");
            Err(Diagnostic::new(arg.pos, message).help("name the sequential loop that sums"))
        }
        _ => {
            let message =
                format!("{} loops are called `{name}`, but only one can be split", named.len());
            Err(Diagnostic::new(arg.pos, message)
                .help("give that one a name of its own, and put this step before any `peel`"))
        }
    }
}

/// Every block of a team runs all up to the end of the `outermost` loop, in no order.
fn check_effects(kernel: &Kernel, outermost: NodeId) -> Result<(), Obstacle> {
    let effect = |nodes: Vec<NodeId>| {
        let within = kernel.walk(&Region { nodes, ..Region::default() });
        within.into_iter().find_map(|node| match &kernel.nodes[node].op {
            Op::Write { access, .. } => {
                Some(format!("writes `{}`", kernel.signature.params[access.tensor].name))
            }
            Op::Print(_) => Some("prints".to_owned()),
            _ => None,
        })
    };
    if let Some(effect) = effect(vec![outermost]) {
        return Err((
            format!("the loop also {effect}"),
            "do that after the loop, or remove this step",
        ));
    }
    match effect(kernel.body.nodes.iter().copied().take_while(|&it| it != outermost).collect()) {
        Some(effect) => Err((
            format!("the block {effect} before the loop, which each part would do again"),
            "move that after the loop",
        )),
        None => Ok(()),
    }
}

/// The parts take a variable of `blocks`, and an axis of the workspace.
fn check_ranks(kernel: &Kernel, outermost: NodeId) -> Result<(), Obstacle> {
    if kernel.grid.len() == MAX_GRID_RANK {
        let reason = format!("`blocks` already has {MAX_GRID_RANK} variables, which is the limit");
        return Err((reason, "make one of them a sequential loop"));
    }
    if kernel.nodes[outermost].results.iter().any(|&sum| kernel.ty(sum).axes.len() >= MAX_RANK) {
        let reason = format!("a sum has {MAX_RANK} axes, but the limit is {}", MAX_RANK - 1);
        return Err((reason, "make one of them a range"));
    }
    Ok(())
}

fn check(scheduled: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    let (kernel, arg) = (&scheduled.kernel, &call.args[0]);
    let partials = kernel.split.iter().flat_map(|split| &split.partials);
    let bytes = partials.map(|(_, ty)| kernel.bytes(ty)).fold(0, u64::saturating_add);
    Ok(format!(
        "{} blocks each sum a part of `{}` into {} of workspace. The last to finish adds the parts \
         in order, and alone runs what follows the loop.",
        parts(arg)?,
        arg.name,
        words::bytes(bytes),
    ))
}
