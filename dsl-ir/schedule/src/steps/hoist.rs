//! `hoist(w)`: before, each iteration of a loop loads the same tile of `w`; after, the load and what
//! computes its index come before the outermost loop that does not change it.

use tilewright_ir::{Access, Diagnostic, Kernel, Op, ParamId, StepArg, StepCall};

use super::motion::{move_before, needed_by};
use super::{Candidate, Candidates, Draft, EVERY_MACHINE, Scope, Step, arguments, is_load};
use crate::Scheduled;

pub(super) static STEP: Step = Step {
    name: "hoist",
    example: "hoist(w)",
    effect: "Loads a tile once, before the loops that do not change it, and keeps it on chip.",
    refused: "No loop loads the tensor, its tile varies with the loop, or the loop writes it.",
    machines: EVERY_MACHINE,
    keywords: &[],
    repeats: true,
    loses_accuracy: false,
    candidates: Candidates::new(candidates),
    apply,
    check,
};

fn candidates(scope: &Scope<'_>) -> Vec<Candidate> {
    let moves = |op: &Op, access: &Access| {
        let arg = StepArg { name: String::new(), value: None, pos: tilewright_ir::Pos::default() };
        is_load(op) && hoist(&mut scope.kernel.clone(), access.tensor, &arg).is_ok()
    };
    STEP.offer_each(scope.tensors(moves), true)
}

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    for arg in STEP.args(call)? {
        let tensor = STEP.tensor(draft.kernel, arg)?;
        hoist(draft.kernel, tensor, arg)?;
        draft.choices.hoisted.push(tensor);
    }
    Ok(())
}

/// Moves each load of `tensor` as far as it can go. At least one must move.
fn hoist(kernel: &mut Kernel, tensor: ParamId, arg: &StepArg) -> Result<(), Diagnostic> {
    let (name, mut loads) = (&arg.name, kernel.walk(&kernel.body));
    loads.retain(|&node| match &kernel.nodes[node].op {
        Op::Load { access, .. } => access.tensor == tensor,
        Op::Staged(buffer) => kernel.buffers[*buffer].tensor == tensor,
        _ => false,
    });
    let remove = format!("remove `{name}` from this step");
    let mut refusal =
        Diagnostic::new(arg.pos, format!("there is nothing to hoist: no loop loads `{name}`"))
            .help(remove.clone());
    let mut has_moved = false;
    // Moving a load leaves the loops where they are.
    let nesting = kernel.nesting();
    for load in loads {
        for around in nesting.ancestors(load) {
            // It may have left with an earlier load, as its index.
            if !kernel.walk_from(around).contains(&load) {
                continue;
            }
            let Op::For(looped) = &kernel.nodes[around].op else { continue };
            match needed_by(kernel, &[load], &[], around) {
                Ok(needed) => {
                    move_before(kernel, &needed, nesting.parent(around), around);
                    has_moved = true;
                    break;
                }
                Err((reason, fix)) => {
                    let looped = kernel.loop_name(looped.var);
                    let message = format!("`{name}` cannot be hoisted out of `{looped}`: {reason}");
                    refusal = Diagnostic::new(arg.pos, message).help(fix.unwrap_or(&remove));
                }
            }
        }
    }
    if has_moved { Ok(()) } else { Err(refusal) }
}

fn check(_: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    Ok(format!(
        "A tile of {} that a loop does not change is loaded once, before that loop, and kept.",
        arguments::named(call)
    ))
}
