//! `unroll(r)`, `unroll(k = 4)`: before, a loop runs one iteration at a time; after, it is marked
//! for the backends to write out all of its iterations, or that many, as straight code.

use tilewright_ir::limits::{MAX_NODES, MAX_UNROLL};
use tilewright_ir::{Diagnostic, Kernel, Loop, LoopVar, NodeId, StepArg, StepCall, Unroll, words};

use super::{Candidate, Candidates, Draft, EVERY_MACHINE, Scope, Step, arguments};
use crate::Scheduled;

pub(super) static STEP: Step = Step {
    name: "unroll",
    example: "unroll(r, k = 4)",
    effect: "Writes out every iteration of a loop, or a given number at a time, as straight code.",
    refused: "A loop is not sequential, a full unroll has an unknown count, or there would be more than 64 copies.",
    machines: EVERY_MACHINE,
    keywords: &[],
    repeats: true,
    loses_accuracy: false,
    candidates: Candidates::new(candidates),
    apply,
    check,
};

fn candidates(scope: &Scope<'_>) -> Vec<Candidate> {
    STEP.offer(scope.sequential_loops().into_iter().flat_map(|(name, var)| {
        let is_known = scope.kernel.longest_span(var, &[]).is_some_and(|span| span <= MAX_UNROLL);
        // An iteration over a range does little, so many must overlap to hide a load's latency.
        let counts = match var {
            _ if is_known => vec![None],
            LoopVar::Range(_) => [2, 4, 8, 16, 32].map(Some).into(),
            LoopVar::Tiles(_) => vec![Some(2), Some(4)],
        };
        counts.into_iter().map(move |count| (vec![(name, count)], false))
    }))
}

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    let kernel = &mut *draft.kernel;
    for arg in STEP.args(call)? {
        let named = arguments::sequential_loops(kernel, arg)?;
        let named: Vec<NodeId> = named.into_iter().map(|(node, _)| node).collect();
        if named.is_empty() {
            let message = format!(
                "`{}` is a variable of `blocks`, whose iterations run in parallel",
                arg.name
            );
            return Err(Diagnostic::new(arg.pos, message)
                .help("unroll a sequential loop, or use a larger `tile`"));
        }
        for node in named {
            let unroll = match arg.value {
                Some(_) => Unroll::By(STEP.count(arg, MAX_UNROLL)?),
                None => Unroll::Fully(iterations(kernel, node, arg)?),
            };
            kernel.loop_at_mut(node).unroll = unroll;
        }
        check_growth(kernel, arg)?;
    }
    Ok(())
}

fn iterations(kernel: &Kernel, node: NodeId, arg: &StepArg) -> Result<u32, Diagnostic> {
    let name = &arg.name;
    let Loop { var, lo, hi, .. } = *kernel.loop_at(node);
    let refuse = |message: String, first_fix: &str| {
        Diagnostic::new(arg.pos, message)
            .help(format!("{first_fix}unroll in part, as in `unroll({name} = 4)`"))
    };
    let (Some(lo), Some(hi)) = (kernel.int_constant(lo), kernel.int_constant(hi)) else {
        let message =
            format!("`{name}` cannot be unrolled fully: its count is not known until run time");
        return Err(refuse(message, "`specialize` its extent, or "));
    };
    let step = match var {
        LoopVar::Range(_) => Some(1),
        LoopVar::Tiles(axis) => kernel.axes[axis].size,
    };
    let Some(step) = step else {
        let message = format!("`{name}` cannot be unrolled fully: it has no tile size yet");
        return Err(refuse(message, &format!("put `tile({name} = ..)` before this step, or ")));
    };
    let count = if hi > lo { hi.abs_diff(lo).div_ceil(step.into()) } else { 0 };
    if count > MAX_UNROLL {
        return Err(refuse(
            format!("`{name}` has {count} iterations, but at most {MAX_UNROLL} can be unrolled"),
            "",
        ));
    }
    Ok(count as u32)
}

/// Unrolled loops multiply when they nest.
fn check_growth(kernel: &Kernel, arg: &StepArg) -> Result<(), Diagnostic> {
    let copies: Vec<u64> = kernel.unrolled_copies().into_iter().map(|(_, count)| count).collect();
    let (most, total) = (
        copies.iter().copied().max().unwrap_or(0),
        copies.into_iter().fold(0, u64::saturating_add),
    );
    let message = if most > MAX_UNROLL {
        format!(
            "nested unrolling makes {most} copies of a statement, but the limit is {MAX_UNROLL}"
        )
    } else if total > MAX_NODES as u64 {
        format!("unrolling makes {total} operations, but the limit is {MAX_NODES}")
    } else {
        return Ok(());
    };
    Err(Diagnostic::new(arg.pos, message).help("unroll fewer loops, or fewer iterations of each"))
}

fn check(_: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    let loops = call.args.iter().map(|arg| match arg.value {
        Some(count) => format!("each {count} iterations of `{}`", arg.name),
        None => format!("all iterations of `{}`", arg.name),
    });
    Ok(format!("Straight code is written for {}.", words::list(loops)))
}
