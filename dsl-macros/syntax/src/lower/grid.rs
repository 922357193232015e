//! Lowers the `blocks` loop, which becomes the grid. The host evaluates its bounds at launch.

use std::ops::Not;

use tilewright_ir::limits::MAX_OPERATORS;
use tilewright_ir::{
    AxisKind, DType, Diagnostic, Expr, ExprOp, GridRange, Literal, MapOp, Op, Requirement, ValueId,
};

use super::builder::Builder;
use super::{Lowered, Lowerer, Val};
use crate::tree::{self, BlocksLoop};

impl Lowerer<'_> {
    pub(super) fn blocks_loop(&mut self, blocks: &BlocksLoop) -> Lowered<Val> {
        for range in &blocks.ranges {
            let (lo, hi) = self.bounds(range)?;
            let var = self.loop_var(range, AxisKind::Block);
            let (lo, hi) = (self.launch_bound(lo, &range.lo)?, self.launch_bound(hi, &range.hi)?);

            self.builder.kernel.grid.push(var);
            self.builder.kernel.signature.grid.push(GridRange { lo, hi });
        }
        self.builder.claims.nodes_before_blocks = self.builder.nodes.len();
        self.builder.in_blocks = true;
        let vars = self.builder.kernel.grid.clone();
        let mut values: Vec<Val> = blocks
            .ranges
            .iter()
            .zip(vars)
            .map(|(range, var)| self.loop_value(range, var))
            .collect();
        self.bind(
            &blocks.pattern,
            if blocks.tupled { Val::Tuple(values) } else { values.remove(0) },
        );
        self.expr(&blocks.body)
    }

    fn launch_bound(&mut self, value: ValueId, written: &tree::Expr) -> Lowered<Expr> {
        let pos = self.spans.pos(written.site.value());
        let mut host = HostExpr { builder: &self.builder, parts: 0, assumed: Vec::new() };
        let Some(bound) = host.of(value) else {
            let message = "the host sizes the launch, and cannot work out this bound of `blocks`";
            return Err(Diagnostic::new(pos, message).help(
                "use integer arithmetic on extents and scalar arguments; for a bound that is \
                 loaded, cover the largest range and skip the rest with `if`",
            ));
        };
        let assumed = host.assumed.into_iter().map(|holds| Requirement { holds, pos });
        self.builder.kernel.signature.requires.extend(assumed);
        Ok(bound)
    }
}

/// Rewrites scalar arithmetic of the IR as an expression for the host.
struct HostExpr<'a> {
    builder: &'a Builder,
    parts: usize,
    /// The host's arithmetic is exact, so it checks that no cast or operation would wrap.
    assumed: Vec<Expr>,
}

impl HostExpr<'_> {
    fn of(&mut self, value: ValueId) -> Option<Expr> {
        let kernel = &self.builder.kernel;
        self.parts += 1;
        if self.parts > MAX_OPERATORS || self.builder.dtype(value).is_float() {
            return None;
        }
        let node = &kernel.nodes[kernel.values[value].node?];
        match &node.op {
            Op::Const(Literal::Bool(truth)) => Some(Expr::Const(i64::from(*truth))),
            Op::Const(_) => self.builder.integer(value)?.try_into().ok().map(Expr::Const),
            Op::Extent(extent) => Some(Expr::Extent(*extent)),
            Op::Scalar(param) => Some(Expr::Scalar(*param)),
            Op::Map(op, operands) => {
                let expr = self.map(*op, operands, self.builder.dtype(value))?;
                self.assume_fits(&expr, self.builder.dtype(value), self.may_wrap(value));
                Some(expr)
            }
            Op::If { condition, then, otherwise } => {
                let place = node.results.iter().position(|&result| result == value)?;
                self.choice(*condition, then.yields[place], otherwise.yields[place])
            }
            _ => None,
        }
    }

    fn map(&mut self, op: MapOp, operands: &[ValueId], dtype: DType) -> Option<Expr> {
        let is_truth = dtype == DType::Bool;
        let op = match op {
            MapOp::Cast if !is_truth => return self.cast(operands[0], dtype),
            MapOp::Select => return self.choice(operands[0], operands[1], operands[2]),
            MapOp::Neg => {
                return Some(Expr::binary(ExprOp::Sub, Expr::Const(0), self.of(operands[0])?));
            }
            MapOp::Not if is_truth => return Some(self.of(operands[0])?.not()),
            MapOp::Shl | MapOp::Shr => return self.shift(op, operands, dtype),
            MapOp::Add => ExprOp::Add,
            MapOp::Sub => ExprOp::Sub,
            MapOp::Mul => ExprOp::Mul,
            MapOp::Div => ExprOp::Div,
            MapOp::Rem => ExprOp::Rem,
            MapOp::Min => ExprOp::Min,
            MapOp::Max => ExprOp::Max,
            MapOp::Lt => ExprOp::Lt,
            MapOp::Le => ExprOp::Le,
            MapOp::Gt => ExprOp::Gt,
            MapOp::Ge => ExprOp::Ge,
            MapOp::Eq => ExprOp::Eq,
            MapOp::Ne => ExprOp::Ne,
            MapOp::And | MapOp::Or if is_truth => {
                let (left, is_or) = (self.of(operands[0])?, op == MapOp::Or);
                let is_decided = if is_or { left.clone() } else { left.clone().not() };
                let right = self.unless(&is_decided, operands[1])?;
                return Some(Expr::binary(
                    if is_or { ExprOp::Or } else { ExprOp::And },
                    left,
                    right,
                ));
            }
            _ => return None,
        };
        Some(Expr::binary(op, self.of(operands[0])?, self.of(operands[1])?))
    }

    fn shift(&mut self, op: MapOp, operands: &[ValueId], dtype: DType) -> Option<Expr> {
        let counts = 0..(8 * i128::from(dtype.bytes())).min(63);
        let count = self.builder.integer(operands[1]).filter(|count| counts.contains(count))?;
        // A shift to the right rounds down, and the host's division towards zero.
        let op = match op {
            MapOp::Shl => ExprOp::Mul,
            _ if dtype.int_range()?.0 == 0 => ExprOp::Div,
            _ => return None,
        };
        Some(Expr::binary(op, self.of(operands[0])?, Expr::Const(1 << count)))
    }

    fn cast(&mut self, value: ValueId, to: DType) -> Option<Expr> {
        let expr = self.of(value)?;
        let (least, most) = to.int_range()?;
        let (own_least, own_most) = self.builder.dtype(value).int_range().unwrap_or((0, 1));
        self.assume_fits(&expr, to, (own_least < least, own_most > most));
        Some(expr)
    }

    /// Whether the exact result of the operation behind `value` may lie below its type, and above.
    fn may_wrap(&self, value: ValueId) -> (bool, bool) {
        let kernel = &self.builder.kernel;
        let Some(Op::Map(op, operands)) = kernel.op_of(value) else { return (false, false) };
        let is_signed = self.builder.dtype(value).is_signed();
        match op {
            MapOp::Add | MapOp::Mul | MapOp::Shl => (is_signed, true),
            MapOp::Div => (false, is_signed),
            MapOp::Sub if !is_signed => {
                let claimed = &self.builder.claims.differences;
                let is_proven = kernel.values[value].node.is_some_and(|it| claimed.contains(&it));
                (!is_proven && !kernel.saturates(operands), false)
            }
            MapOp::Sub | MapOp::Neg => (true, is_signed),
            _ => (false, false),
        }
    }

    /// The host itself fails on what does not fit `i64`.
    fn assume_fits(&mut self, expr: &Expr, dtype: DType, (below, above): (bool, bool)) {
        let Some((least, most)) = dtype.int_range() else { return };
        if below && least > i64::MIN.into() {
            self.assumed.push(Expr::binary(ExprOp::Ge, expr.clone(), Expr::Const(least as i64)));
        }
        if above && most < i64::MAX.into() {
            self.assumed.push(Expr::binary(ExprOp::Le, expr.clone(), Expr::Const(most as i64)));
        }
    }

    /// `value`, which may wrap where `is_unused` holds.
    fn unless(&mut self, is_unused: &Expr, value: ValueId) -> Option<Expr> {
        let outer = std::mem::take(&mut self.assumed);
        let expr = self.of(value)?;
        let inner = std::mem::replace(&mut self.assumed, outer).into_iter();
        let all = inner.reduce(|all, next| Expr::binary(ExprOp::And, all, next));
        self.assumed.extend(all.map(|all| Expr::binary(ExprOp::Or, is_unused.clone(), all)));
        Some(expr)
    }

    /// `c * a + (1 - c) * b`.
    fn choice(&mut self, condition: ValueId, first: ValueId, second: ValueId) -> Option<Expr> {
        // A second reading counts the second copy against the limit.
        let (holds, fails) = (self.of(condition)?, self.of(condition)?.not());
        let (first, second) = (self.unless(&fails, first)?, self.unless(&holds, second)?);
        let first = Expr::binary(ExprOp::Mul, holds, first);
        Some(Expr::binary(ExprOp::Add, first, Expr::binary(ExprOp::Mul, fails, second)))
    }
}
