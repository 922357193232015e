//! What `fast_math` does on a GPU to a tile that is scaled, as the scores of a softmax are.
//!
//! `max(t * c)` becomes `max(t) * c` for a positive constant, which rounds to the same number. It runs
//! after all steps, because `peel` uncovers such tiles.

use tilewright_ir::{DType, Kernel, Literal, MapOp, Op, ReduceOp, ValueId};

use crate::steps::Builder;

/// How deep into a constant's arithmetic the search goes.
const DEPTH: u32 = 6;

pub(super) fn fold_scales(kernel: &mut Kernel) {
    Builder::before_each(kernel, |code, id| {
        let (kernel, node) = (&*code.kernel, &code.kernel.nodes[id]);
        if let Op::Reduce { op: op @ (ReduceOp::Max | ReduceOp::Min), axis, value } = node.op
            && let Some((tile, scale)) = kernel.scaled_tile(value)
            && estimate(kernel, scale, DEPTH).is_some_and(|it| it.is_normal() && it > 0.0)
        {
            let ty = kernel.ty(node.results[0]).clone();
            let unscaled = code.tile(Op::Reduce { op, axis, value: tile }, ty);
            code.kernel.nodes[id].op = Op::Map(MapOp::Mul, vec![unscaled, scale]);
        }
    });
}

/// Roughly the value of a scalar that is computed from constants.
fn estimate(kernel: &Kernel, value: ValueId, depth: u32) -> Option<f32> {
    let operand = |value: &ValueId| estimate(kernel, *value, depth.checked_sub(1)?);
    match kernel.op_of(value)? {
        Op::Const(Literal::Float(bits)) => Some(f64::from_bits(*bits) as f32),
        Op::Const(Literal::Int(constant)) if *constant >= 0 => Some(*constant as f32),
        Op::Map(op, operands) if kernel.ty(value).dtype == DType::F32 => {
            match (op, &operands[..]) {
                (MapOp::Cast, [a]) => operand(a),
                (MapOp::Sqrt, [a]) => Some(operand(a)?.sqrt()),
                (MapOp::Rsqrt, [a]) => Some(operand(a)?.sqrt().recip()),
                (MapOp::Mul, [a, b]) => Some(operand(a)? * operand(b)?),
                (MapOp::Div, [a, b]) => Some(operand(a)? / operand(b)?),
                _ => None,
            }
        }
        _ => None,
    }
}
