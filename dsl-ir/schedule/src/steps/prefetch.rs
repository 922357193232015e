//! `prefetch(x)`: before, a tile of `x` leaves memory when it is loaded; after, the backend asks
//! for the next one while it computes on this one. On the CPU, the lines that a store will write
//! can be asked for too, as a store waits for them.

use tilewright_ir::{Diagnostic, Machine, StepCall};

use super::{Candidate, Candidates, Draft, MachineKind, Scope, Step, arguments, is_load};
use crate::Scheduled;

pub(super) static STEP: Step = Step {
    name: "prefetch",
    example: "prefetch(x)",
    effect: "Fetches a tensor's next tile into cache while the current one is computed; on the CPU, an output's too.",
    refused: "No tile of the tensor is loaded (or on the CPU stored) at a linear index.",
    machines: &[MachineKind::Cpu, MachineKind::Gpu],
    keywords: &[],
    repeats: true,
    loses_accuracy: false,
    candidates: Candidates::new(candidates),
    apply,
    check,
};

fn candidates(scope: &Scope<'_>) -> Vec<Candidate> {
    let on_cpu = scope.machine() == MachineKind::Cpu;
    let suits = |op: &_, access: &_| scope.kernel.is_regular(access) && (on_cpu || is_load(op));
    STEP.offer_each(scope.tensors(suits), on_cpu)
}

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    for arg in STEP.args(call)? {
        let kernel = &*draft.kernel;
        let named = STEP.tensor(kernel, arg)?;
        let is_stored = draft.target.machine() == Machine::Cpu && kernel.stores_tile(named);
        let tensor = if is_stored { named } else { STEP.loaded_tensor(kernel, arg)? };
        if !is_stored
            && !kernel.reads().any(|read| read.tensor == tensor && kernel.is_regular(read))
        {
            let message = format!(
                "the next tile of `{}` cannot be foreseen: its index is not linear",
                arg.name
            );
            return Err(arguments::unwanted(arg, message));
        }
        draft.choices.prefetched.push(tensor);
    }
    Ok(())
}

fn check(_: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    let tensors = arguments::named(call);
    Ok(format!("The next tile of {tensors} is fetched into cache while this one is computed."))
}
