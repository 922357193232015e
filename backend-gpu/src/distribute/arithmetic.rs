//! The kernel's elementwise operations, in the types in which threads hold their operands.

use std::f64::consts::{LN_2, LOG2_E};

use tilewright_ir::{DType, Literal, MapOp, Operands, ValueId};

use crate::analysis::Context;
use crate::ir::{Expr, Mode};

/// The type in which operations on `dtype` are done.
pub fn working_type(dtype: DType) -> DType {
    if dtype.is_half() { DType::F32 } else { dtype }
}

/// The least and the greatest value of a type.
pub fn extremes(dtype: DType) -> [Expr; 2] {
    let literals = match dtype.int_range() {
        Some((least, most)) => [least, most].map(|value| Literal::Int(value as i64)),
        None if dtype == DType::Bool => [false, true].map(Literal::Bool),
        None => [f64::NEG_INFINITY, f64::INFINITY].map(Literal::float),
    };
    literals.map(|literal| Expr::literal(literal, dtype))
}

/// What changes no sum. For floats that is -0.0, so the GPU's compiler can drop the addition.
pub fn nothing(dtype: DType) -> Expr {
    if dtype.is_float() { Expr::float(-0.0, dtype) } else { Expr::zero(dtype) }
}

pub fn add(a: &Expr, b: &Expr) -> Expr {
    Expr::map(MapOp::Add, [a.clone(), b.clone()])
}

/// `a` times a constant, rounded.
pub fn scaled(a: &Expr, by: f64) -> Expr {
    Expr::map(MapOp::Mul, [a.clone(), Expr::float(by, a.dtype())])
}

/// `op` on floats, in `mode` if it has an approximation.
fn float_map(op: MapOp, x: Vec<Expr>, mode: Mode) -> Expr {
    let (one, is_fast) = (Expr::float(1.0, x[0].dtype()), mode == Mode::Approximate);
    match op {
        MapOp::Sigmoid => {
            let exp = float_map(MapOp::Exp, vec![Expr::map(MapOp::Neg, x)], mode);
            float_map(MapOp::Div, vec![one.clone(), add(&one, &exp)], mode)
        }
        MapOp::Exp if is_fast => float_map(MapOp::Exp2, vec![scaled(&x[0], LOG2_E)], mode),
        MapOp::Ln if is_fast => scaled(&float_map(MapOp::Log2, x, mode), LN_2),
        MapOp::Exp2 | MapOp::Log2 | MapOp::Sqrt | MapOp::Rsqrt | MapOp::Div => {
            Expr::map_in(mode, op, x)
        }
        _ => Expr::map(op, x),
    }
}

impl Context<'_> {
    /// An element of `result`, which is `op` on `operands`, whose elements are `x`.
    pub(super) fn map(
        &self,
        op: MapOp,
        operands: &[ValueId],
        x: Vec<Expr>,
        result: ValueId,
    ) -> Expr {
        let (from, to) = (self.kernel.ty(operands[0]).dtype, self.type_of(result));
        let all_in = |dtype| Vec::from_iter(x.iter().map(|it| it.cast(dtype)));
        let value = match op {
            MapOp::Select => x[0].select(&x[1].cast(to), &x[2].cast(to)),
            MapOp::Cast => x[0].clone(),
            _ if from.is_float() => {
                // A scalar costs nothing beside a tile, and the compiler folds it if it is exact.
                let is_fast = self.scheduled.choices.fast_math
                    && !self.kernel.ty(result).is_scalar()
                    && from != DType::F64;
                float_map(
                    op,
                    all_in(working_type(from)),
                    if is_fast { Mode::Approximate } else { Mode::Defined },
                )
            }
            _ => {
                let are_narrow = x.iter().all(|it| it.dtype() == DType::I32);
                let stays_narrow =
                    are_narrow && (to == DType::I32 || op.operands() == Operands::Compared);
                let is_exact =
                    matches!(op, MapOp::Add | MapOp::Sub | MapOp::Mul | MapOp::Div | MapOp::Rem)
                        && self.ranges.is_exact(result);
                // Unsigned, a division by a power of two is one shift.
                let is_unsigned = is_exact
                    && are_narrow
                    && matches!(op, MapOp::Div | MapOp::Rem)
                    && self.ranges.of(self.kernel, operands[0]).0 >= 0;
                let working = if is_unsigned {
                    DType::U32
                } else if stays_narrow {
                    DType::I32
                } else {
                    from
                };
                Expr::map_in(
                    if is_exact { Mode::Exact } else { Mode::Defined },
                    op,
                    all_in(working),
                )
            }
        };
        value.cast(to)
    }
}
