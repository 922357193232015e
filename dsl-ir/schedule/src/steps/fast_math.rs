//! `fast_math`: before, a float division divides; after, one by a value with fewer axes multiplies
//! by its reciprocal, and backends may use approximate functions.

use tilewright_ir::{DType, Diagnostic, Kernel, Literal, MapOp, Op, StepCall};

use super::{Builder, Candidates, Draft, EVERY_MACHINE, Step};
use crate::Scheduled;

pub(super) static STEP: Step = Step {
    name: "fast_math",
    example: "fast_math",
    effect: "Allows approximate functions and reciprocals, flushed subnormals and reassociation.",
    refused: "The kernel has no floating-point arithmetic.",
    machines: EVERY_MACHINE,
    keywords: &[],
    repeats: false,
    loses_accuracy: true,
    candidates: Candidates::new(|_| STEP.offer_if(true, false)),
    apply,
    check,
};

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    STEP.no_args(call)?;
    let kernel = &mut *draft.kernel;
    let computes_floats = |op: &Op| {
        let computes =
            matches!(op, Op::Map(..) | Op::Reduce { .. } | Op::Scan { .. } | Op::Dot { .. });
        computes && op.operands().iter().any(|&operand| kernel.ty(operand).dtype.is_float())
    };
    if !kernel.ops().any(computes_floats) {
        let message =
            "there is nothing for `fast_math` to do: the kernel has no floating-point arithmetic";
        return Err(Diagnostic::new(call.pos, message).help("remove this step"));
    }
    use_reciprocals(kernel);
    draft.choices.fast_math = true;
    Ok(())
}

/// The reciprocal of a half would lose too much, so those keep dividing.
fn use_reciprocals(kernel: &mut Kernel) {
    Builder::before_each(kernel, |code, id| {
        let node = &code.kernel.nodes[id];
        let Op::Map(MapOp::Div, operands) = &node.op else { return };
        let (dividend, divisor, ty) = (operands[0], operands[1], code.kernel.ty(operands[1]));
        if ty != code.kernel.ty(node.results[0]) && matches!(ty.dtype, DType::F32 | DType::F64) {
            let one = code.scalar(Op::Const(Literal::float(1.0)), ty.dtype);
            let reciprocal = code.map(MapOp::Div, one, divisor);
            code.kernel.nodes[id].op = Op::Map(MapOp::Mul, vec![dividend, reciprocal]);
        }
    });
}

fn check(_: &Scheduled, _: &StepCall) -> Result<String, Diagnostic> {
    Ok("**Loses accuracy.** Dividing many elements by one value multiplies by its reciprocal, and \
        functions may be approximate."
        .to_owned())
}
