//! `fast_math`: before, a float division divides; after, one by a value with fewer axes multiplies
//! by its reciprocal, and backends may use approximate functions.

use tilewright_ir::{DType, Diagnostic, Kernel, Literal, MapOp, Op, StepCall, Type};

use super::{Candidates, Draft, EVERY_MACHINE, Step};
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
    kernel.rewrite_regions(&mut |kernel, region| {
        for node in std::mem::take(&mut region.nodes) {
            if let Op::Map(MapOp::Div, operands) = &kernel.nodes[node].op {
                let (dividend, divisor, pos) = (operands[0], operands[1], kernel.nodes[node].pos);
                let ty = kernel.ty(divisor).clone();
                let is_shared = ty != *kernel.ty(kernel.nodes[node].results[0]);
                if is_shared && matches!(ty.dtype, DType::F32 | DType::F64) {
                    let one = kernel.add_node(
                        Op::Const(Literal::float(1.0)),
                        [Type::scalar(ty.dtype)],
                        pos,
                    );
                    let invert = Op::Map(MapOp::Div, vec![kernel.nodes[one].results[0], divisor]);
                    let reciprocal = kernel.add_node(invert, [ty], pos);
                    kernel.nodes[node].op =
                        Op::Map(MapOp::Mul, vec![dividend, kernel.nodes[reciprocal].results[0]]);
                    region.nodes.extend([one, reciprocal]);
                }
            }
            region.nodes.push(node);
        }
    });
}

fn check(_: &Scheduled, _: &StepCall) -> Result<String, Diagnostic> {
    Ok("**Loses accuracy.** Dividing many elements by one value multiplies by its reciprocal, and \
        functions may be approximate."
        .to_owned())
}
