//! `tf32`: before, `tensor_cores` leaves `f32` dots alone; after, it rounds their operands to ten
//! bits of mantissa and takes them too.

use tilewright_ir::{DType, Diagnostic, Gpu, Op, StepCall, Target};

use super::{Candidates, Draft, MachineKind, Step};
use crate::Scheduled;

pub(super) static STEP: Step = Step {
    name: "tf32",
    example: "tf32",
    effect: "Lets `tensor_cores` take f32 dots, with only ten bits of mantissa in their operands.",
    refused: "The target is before sm_80, `tensor_cores` is missing, or no dot multiplies two f32 matrices.",
    machines: &[MachineKind::Gpu],
    keywords: &[],
    repeats: false,
    loses_accuracy: true,
    candidates: Candidates::new(|scope| STEP.offer_if(scope.has_product(), true))
        .needing(&["tensor_cores"]),
    apply,
    check,
};

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    STEP.no_args(call)?;
    let has_tf32 = |gpu: &Gpu| gpu.matrix(DType::F32).is_some();
    if !draft.target.gpu().as_ref().is_some_and(has_tf32) {
        let message = format!("{} has no `tf32` instructions", draft.target.family());
        let first = Target::earliest(has_tf32).expect("a built-in GPU has them");
        return Err(
            Diagnostic::new(call.pos, message).help(format!("use `target = {first}` or later"))
        );
    }
    draft.gpu.tf32 = true;
    Ok(())
}

fn check(scheduled: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    let kernel = &scheduled.kernel;
    if !scheduled.gpu.tensor_cores {
        return Err(Diagnostic::new(call.pos, "`tf32` is a format of the tensor cores")
            .help("add `tensor_cores`"));
    }
    let rounds = |op: &Op| {
        matches!(op, Op::Dot { left, .. } if kernel.ty(*left).dtype == DType::F32)
            && scheduled.matrix_dot(op).is_some()
    };
    if !kernel.ops().any(rounds) {
        let message = "there is nothing for `tf32` to do: no dot multiplies two f32 matrices";
        return Err(Diagnostic::new(call.pos, message)
            .help("remove this step, or limit the schedule with `when(..)`"));
    }
    Ok("**Loses accuracy.** The operands of f32 dots are rounded to ten bits of mantissa, or cut to them if `wgmma` reads them from shared memory."
        .to_owned())
}
