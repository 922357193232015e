//! `stream(y)`: before, a store to `y` first reads each line into cache; after, it goes straight
//! to memory.

use tilewright_ir::{Diagnostic, StepCall};

use super::{Candidate, Candidates, Draft, MachineKind, Scope, Step, arguments};
use crate::Scheduled;

pub(super) static STEP: Step = Step {
    name: "stream",
    example: "stream(y)",
    effect: "Stores a tensor past the cache, for outputs too large to stay there.",
    refused: "No tile is stored to the tensor at a linear index, or the kernel loads it too.",
    machines: &[MachineKind::Cpu, MachineKind::Gpu],
    keywords: &[],
    repeats: true,
    loses_accuracy: false,
    candidates: Candidates::new(candidates),
    apply,
    check,
};

fn candidates(scope: &Scope<'_>) -> Vec<Candidate> {
    let kernel = &scope.kernel;
    let stored = scope.tensors(|_, access| {
        kernel.stores_tile(access.tensor) && kernel.reads().all(|it| it.tensor != access.tensor)
    });
    STEP.offer_each(stored, scope.machine() == MachineKind::Cpu)
}

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    for arg in STEP.args(call)? {
        let (kernel, name) = (&*draft.kernel, &arg.name);
        let tensor = STEP.tensor(kernel, arg)?;
        let message = if !kernel.stores_tile(tensor) {
            format!("there is nothing to stream: no tile is stored to `{name}` at a linear index")
        } else if kernel.reads().any(|read| read.tensor == tensor) {
            format!("`{name}` cannot be stored past the cache, because the kernel loads it too")
        } else {
            draft.choices.streamed.push(tensor);
            continue;
        };
        return Err(arguments::unwanted(arg, message));
    }
    Ok(())
}

fn check(_: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    Ok(format!("Stores to {} go past the cache, where alignment allows.", arguments::named(call)))
}
