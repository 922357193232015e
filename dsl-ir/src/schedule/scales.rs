//! What `fast_math` does on a GPU to a tile that is scaled, as the scores of a softmax are.
//!
//! `max(t * c)` becomes `max(t) * c` for a positive constant, and for a dot `t`, `exp(t * c - y)` becomes
//! `exp2(t * (c * log2 e) - y * log2 e)`: one multiply-add for each element, in place of three
//! operations. It runs after all steps, because `peel` uncovers such tiles.

use crate::{DType, Kernel, Literal, MapOp, NodeId, Op, Pos, ReduceOp, Type, ValueId};

/// How deep into a constant's arithmetic the search goes.
const DEPTH: u32 = 6;

pub(super) fn fold_scales(kernel: &mut Kernel) {
    kernel.rewrite_regions(&mut |kernel, region| {
        for node in std::mem::take(&mut region.nodes) {
            let (op, pos) = (kernel.nodes[node].op.clone(), kernel.nodes[node].pos);
            let mut before = Before { kernel, nodes: &mut region.nodes, pos };
            if let Some(folded) = before.maximum(&op, node).or_else(|| before.exponential(&op)) {
                kernel.nodes[node].op = folded;
            }
            region.nodes.push(node);
        }
    });
}

/// The tile and the scalar of which the `f32` `value` is the product.
fn factors(kernel: &Kernel, value: ValueId) -> Option<(ValueId, ValueId)> {
    let Op::Map(MapOp::Mul, factors) = kernel.op_of(value)? else { return None };
    let scalar = factors.iter().position(|&factor| kernel.ty(factor).is_scalar())?;
    (kernel.ty(value).dtype == DType::F32).then_some((factors[1 - scalar], factors[scalar]))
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

/// Adds nodes before the one that is rewritten.
struct Before<'a> {
    kernel: &'a mut Kernel,
    nodes: &'a mut Vec<NodeId>,
    pos: Pos,
}

impl Before<'_> {
    fn add(&mut self, op: Op, ty: Type) -> ValueId {
        let node = self.kernel.add_node(op, [ty], self.pos);
        self.nodes.push(node);
        self.kernel.nodes[node].results[0]
    }

    fn constant(&mut self, value: f32) -> ValueId {
        self.add(Op::Const(Literal::float(value.into())), Type::scalar(DType::F32))
    }

    fn map(&mut self, op: MapOp, operands: &[ValueId]) -> ValueId {
        let dtype = if op == MapOp::Lt { DType::Bool } else { DType::F32 };
        self.add(Op::Map(op, operands.to_vec()), Type::new(dtype, self.kernel.axes_of(operands)))
    }

    fn maximum(&mut self, op: &Op, node: NodeId) -> Option<Op> {
        let &Op::Reduce { op: op @ (ReduceOp::Max | ReduceOp::Min), axis, value } = op else {
            return None;
        };
        let (tile, scale) = factors(self.kernel, value)?;
        estimate(self.kernel, scale, DEPTH).filter(|scale| scale.is_normal() && *scale > 0.0)?;
        let ty = self.kernel.ty(self.kernel.nodes[node].results[0]).clone();
        Some(Op::Map(MapOp::Mul, vec![self.add(Op::Reduce { op, axis, value: tile }, ty), scale]))
    }

    fn exponential(&mut self, op: &Op) -> Option<Op> {
        let Op::Map(MapOp::Exp, operand) = op else { return None };
        let Op::Map(MapOp::Sub, terms) = self.kernel.op_of(operand[0])? else { return None };
        let ((tile, scale), shift) = (factors(self.kernel, terms[0])?, terms[1]);
        // The shift's rounding error stays in the exponent, and would be huge beside a finite mask
        // such as -1e30. A dot's result has none.
        let is_scores = matches!(self.kernel.op_of(tile), Some(Op::Dot { acc: None, .. }));
        if !is_scores || self.kernel.ty(shift).axes.len() >= self.kernel.ty(tile).axes.len() {
            return None;
        }
        let (log2_e, least) = (self.constant(std::f32::consts::LOG2_E), self.constant(f32::MIN));
        let (scale, shift) =
            (self.map(MapOp::Mul, &[scale, log2_e]), self.map(MapOp::Mul, &[shift, log2_e]));
        // A running maximum starts at `f32::MIN` so that `-inf` minus it is no NaN; keep it finite.
        let overflowed = self.map(MapOp::Lt, &[shift, least]);
        let shift = self.map(MapOp::Select, &[overflowed, least, shift]);
        let shift = self.map(MapOp::Neg, &[shift]);
        Some(Op::Map(MapOp::Exp2, vec![self.map(MapOp::MulAdd, &[tile, scale, shift])]))
    }
}
