//! `pad(a)`: before, the rows of a staged tile start in the same banks of shared memory; after,
//! each is an odd number of 16-byte chunks long, so that eight rows start in different banks.

use tilewright_ir::{Diagnostic, StepCall, words};

use super::{Candidates, MachineKind, Step, arguments, pipeline, swizzle};
use crate::{Arrangement, Scheduled};

pub(super) static STEP: Step = Step {
    name: "pad",
    example: "pad(a, b)",
    effect: "Lengthens the rows of staged tiles so that shared memory has no bank conflicts.",
    refused: "The tensor is not staged or is swizzled, or the padded tiles exceed the target's capacity.",
    machines: &[MachineKind::Gpu],
    keywords: &[],
    repeats: true,
    loses_accuracy: false,
    candidates: Candidates::new(|scope| STEP.offer_each(scope.loaded_matrices(), false))
        .needing(&["stage"])
        .excluding(&["swizzle"]),
    apply: |draft, call| swizzle::arrange(&STEP, Arrangement::Padded, draft, call),
    check,
};

fn check(scheduled: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    if scheduled.step(pipeline::STEP.name).is_none() {
        pipeline::check_capacity(scheduled, call.pos)?;
    }
    let kernel = &scheduled.kernel;
    let buffers = call.args.iter().flat_map(|arg| swizzle::buffers(kernel, arg));
    let added = buffers.map(|id| scheduled.slot_bytes(id) - kernel.bytes(&kernel.buffers[id].ty));
    Ok(format!(
        "Each row of {} takes an odd number of 16-byte chunks, so that a column spans every bank \
         ({} more).",
        arguments::named(call),
        words::bytes(added.sum()),
    ))
}
