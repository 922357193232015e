//! `group(m = 8)`: before, blocks sweep all of `n` for one `m`; after, they sweep all of `n` for
//! eight neighbouring `m` together. The last group may be smaller.

use tilewright_ir::{Diagnostic, StepCall};

use super::{Candidate, Candidates, Draft, EVERY_MACHINE, Scope, Step, arguments};
use crate::Scheduled;

const LARGEST_GROUP: u64 = 1 << 16;

pub(super) static STEP: Step = Step {
    name: "group",
    example: "group(m = 8)",
    effect: "Runs neighbouring blocks together, so that they share what they load in cache.",
    refused: "It does not name exactly one variable of `blocks`, or `blocks` has no other.",
    machines: EVERY_MACHINE,
    keywords: &[],
    repeats: false,
    loses_accuracy: false,
    candidates: Candidates::new(candidates),
    apply,
    check,
};

fn candidates(scope: &Scope<'_>) -> Vec<Candidate> {
    let mut loops = scope.block_loops();
    // Neighbours along the last already run together.
    loops.pop();
    let counts = |(name, _)| [4, 8, 16].map(|count| (vec![(name, Some(count))], false));
    STEP.offer(loops.into_iter().flat_map(counts))
}

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    let [arg] = STEP.args(call)? else {
        return Err(STEP.misused(call.args[1].pos, "`group` takes one variable".to_owned()));
    };
    let place = arguments::block_loop(draft.kernel, arg)?;
    let count = STEP.count(arg, LARGEST_GROUP)?;
    if draft.kernel.grid.len() < 2 {
        let message =
            format!("there is nothing to group: `{}` is the only variable of `blocks`", arg.name);
        return Err(Diagnostic::new(arg.pos, message).help("remove this step"));
    }
    draft.choices.group = Some((place, count));
    Ok(())
}

fn check(_: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    let (name, count) = (&call.args[0].name, call.args[0].value.unwrap_or(0));
    Ok(format!(
        "Each {count} neighbouring blocks along `{name}` run together, sharing loads in cache."
    ))
}
