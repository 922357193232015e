//! `exp(dot * scale - top)` under `fast_math`, as `exp2(dot * (scale * log2 e) - top * log2 e)`.
//!
//! That is one multiply-add for each element, in place of three operations. But it does not round the
//! product as the maximum did, and the difference stays in the exponent. So a row with a large `top`
//! takes a branch that subtracts as the kernel is written.

use std::f64::consts::LOG2_E;

use tilewright_ir::{DType, MapOp, ValueId};

use super::arithmetic::scaled;
use super::builder::Builder;
use crate::analysis::Exponential;
use crate::ir::{Expr, Kind, Mode};

/// Below this, the exponent is off by less than 2^-14.
const LARGE_TOP: f64 = 256.0;

impl Builder<'_> {
    pub fn exponential(&mut self, Exponential { dot, scale, top }: Exponential, result: ValueId) {
        let (kernel, layout, label) =
            (self.cx.kernel, self.layouts.of(result), self.cx.label(result));
        [dot, scale, top].into_iter().for_each(|operand| self.prepare(operand, &layout));
        let others = Vec::from_iter(
            kernel.ty(dot).axes.iter().copied().filter(|&axis| !kernel.ty(top).has(axis)),
        );
        let (rows, columns) = (layout.restrict(&kernel.ty(top).axes), layout.restrict(&others));
        let (number, scale) = (|value| Expr::float(value, DType::F32), self.scalar(scale));

        let array = self.define(&label, &layout, |this, point| this.element(dot, point));
        let factors = self.define(&format!("{label}_factor"), &rows, |_, _| scaled(&scale, LOG2_E));
        let terms = self.define(&format!("{label}_term"), &rows, |this, row| {
            scaled(&this.element(top, row), -LOG2_E)
        });
        let [each_row, each_column, each] =
            [&rows, &columns, &layout].map(|layout| self.runs(layout, None));
        let ([element, factor, term], top) = (
            [&array, &factors, &terms].map(|it| it.at(&each.first)),
            self.element(top, &each.first),
        );
        let is_large = Expr::map(MapOp::Abs, [top.clone()]).with(MapOp::Ge, number(LARGE_TOP));
        let as_written =
            Expr::map(MapOp::Sub, [Expr::map(MapOp::Mul, [element.clone(), scale]), top]);

        let any = self.variable(&format!("{label}_has_large_top"), Expr::zero(DType::Bool));
        self.each(&each_row.loops, |this| {
            this.assign(&any, Expr::map(MapOp::Or, [is_large.clone(), any.clone()]))
        });
        let (then, ()) = self.capture(|this| {
            this.each(&each_row.loops, |this| {
                this.when([is_large], |this| {
                    this.each(&each_column.loops, |this| this.assign(&element, as_written));
                    this.assign(&factor, number(LOG2_E));
                    this.assign(&term, number(0.0));
                });
            });
        });
        self.push(Kind::If { condition: any, then, otherwise: Vec::new(), is_rare: true });
        let exponent = Expr::map(MapOp::MulAdd, [element.clone(), factor, term]);
        self.each(&each.loops, |this| {
            this.assign(&element, Expr::map_in(Mode::Approximate, MapOp::Exp2, vec![exponent]))
        });
        self.hold(result, array);
    }
}
