//! Lowers the methods of Rust's number types to the IR's elementwise operations.

use std::f64::consts::PI;

use tilewright_ir::MapOp::{
    self, Abs, Add, And, Copysign, Cos, Div, Eq, Gt, Ln, Lt, Max, Min, Mul, Ne, Neg, Powf, Rem,
    Round, Select, Shl, Shr, Sin, Sub, Trunc,
};
use tilewright_ir::{DType, Diagnostic, Literal, Op, ValueId};

use super::builder::Builder;
use super::{Lowered, Val};
use crate::tree::Math;

fn is_unsigned(dtype: DType) -> bool {
    dtype.is_int() && !dtype.is_signed()
}

impl Builder {
    /// An operation on scalars, with what Rust would panic on left for the proofs to rule out.
    pub fn scalar_map(&mut self, op: MapOp, operands: &[ValueId]) -> Lowered<ValueId> {
        let dtype = self.dtype(operands[0]);
        Ok(match op {
            Neg | Abs => {
                self.require_sign(dtype, true)?;
                self.map(op, operands)
            }
            Shl | Shr => self.wrapping(op, operands),
            Div | Rem => self.divide(op, operands[0], operands[1]),
            _ => {
                let result = self.map(op, operands);
                if dtype == DType::U64 && matches!(self.kernel.op_of(result), Some(Op::Map(Sub, _)))
                {
                    self.claims.differences.extend(self.kernel.values[result].node);
                }
                result
            }
        })
    }

    fn require_sign(&self, dtype: DType, signed: bool) -> Lowered<()> {
        if is_unsigned(dtype) != signed {
            return Ok(());
        }
        let (needed, example) = if signed { ("a signed", "i64") } else { ("an unsigned", "usize") };
        let message = format!("this needs {needed} number, but it has `{dtype}`");
        Err(Diagnostic::new(self.pos, message).help(format!("convert it with `as {example}`")))
    }

    fn wrapping(&mut self, op: MapOp, operands: &[ValueId]) -> ValueId {
        let dtype = self.dtype(operands[0]);
        let operands: Vec<ValueId> = operands.iter().map(|&it| self.cast(it, dtype)).collect();
        self.map(op, &operands)
    }

    fn divide(&mut self, op: MapOp, dividend: ValueId, divisor: ValueId) -> ValueId {
        let result = self.map(op, &[dividend, divisor]);
        if self.dtype(divisor).is_int() && self.integer(divisor).is_none_or(|value| value == 0) {
            self.claims.divisions.extend(self.kernel.values[result].node);
        }
        result
    }

    /// `x op number`.
    fn with(&mut self, op: MapOp, x: ValueId, number: i8) -> ValueId {
        let number = self.number(number, self.dtype(x));
        self.map(op, &[x, number])
    }

    /// `x op value`.
    fn with_float(&mut self, op: MapOp, x: ValueId, value: f64) -> ValueId {
        let value = self.float(value, self.dtype(x));
        self.map(op, &[x, value])
    }

    /// A method of `operands[0]`. One that changes the type gives a `result`.
    pub fn math(&mut self, math: Math, operands: &[ValueId], result: DType) -> Lowered<Val> {
        let (x, y) = (operands[0], operands[operands.len() - 1]);
        if math.needs_signed() || math.needs_unsigned() {
            self.require_sign(self.dtype(x), math.needs_signed())?;
        }
        Ok(Val::Data(match math {
            Math::AbsDiff => {
                let ordered = [self.map(Max, operands), self.map(Min, operands)];
                let difference = self.map(Sub, &ordered);
                self.cast(difference, result)
            }
            Math::Acosh => self.acosh(x),
            Math::Asinh => self.asinh(x),
            Math::Atanh => self.atanh(x),
            Math::Bits(method) => self.bits(method, operands, result),
            Math::Clamp => self.clamp(x, operands[1], y),
            Math::DivCeil => self.div_ceil(x, y),
            Math::DivEuclid => self.div_euclid(x, y),
            Math::Fract => self.fract(x),
            Math::IsFinite | Math::IsInfinite => {
                let size = self.map(Abs, &[x]);
                self.with_float(if math == Math::IsFinite { Lt } else { Eq }, size, f64::INFINITY)
            }
            Math::IsMultipleOf => {
                let rest = self.map(Rem, operands);
                self.with(Eq, rest, 0)
            }
            Math::IsNan => self.map(Ne, &[x, x]),
            Math::IsNegative => self.with(Lt, x, 0),
            Math::IsPositive => self.with(Gt, x, 0),
            Math::IsPowerOfTwo => self.is_power_of_two(x),
            Math::IsSignNegative | Math::IsSignPositive => {
                let sign = self.sign(x);
                self.with(if math == Math::IsSignNegative { Lt } else { Gt }, sign, 0)
            }
            Math::Log => {
                let logarithms = [self.map(Ln, &[x]), self.map(Ln, &[y])];
                self.map(Div, &logarithms)
            }
            Math::NextMultipleOf => {
                let count = self.div_ceil(x, y);
                self.map(Mul, &[count, y])
            }
            Math::Power => self.power(x, y),
            Math::Recip => self.recip(x),
            Math::RemEuclid => self.rem_euclid(x, y),
            Math::RoundTiesEven => self.round_ties_even(x),
            Math::SaturatingAdd => self.saturating(Add, x, y),
            Math::SaturatingSub => self.saturating(Sub, x, y),
            Math::Signum => self.signum(x),
            Math::SinCos => {
                return Ok(Val::Tuple([Sin, Cos].map(|op| Val::Data(self.map(op, &[x]))).into()));
            }
            Math::ToDegrees => self.with_float(Mul, x, 180.0 / PI),
            Math::ToRadians => self.with_float(Mul, x, PI / 180.0),
            Math::UnsignedAbs => {
                let size = self.map(Abs, &[x]);
                self.cast(size, result)
            }
            Math::Wrapping(op) => self.wrapping(op, operands),
        }))
    }

    /// `ln_1p(t + sqrt(t) * sqrt(x + 1))` for `t = x - 1`, which keeps its accuracy near 1.
    fn acosh(&mut self, x: ValueId) -> ValueId {
        let (below, above) = (self.with(Sub, x, 1), self.with(Add, x, 1));
        let roots = [below, above].map(|side| self.map(MapOp::Sqrt, &[side]));
        let sum = self.map(MapOp::MulAdd, &[roots[0], roots[1], below]);
        self.map(MapOp::Ln1p, &[sum])
    }

    /// `ln_1p(a + a / (hypot(1, 1 / a) + 1 / a))` for `a = |x|`, with the sign of `x`.
    fn asinh(&mut self, x: ValueId) -> ValueId {
        let size = self.map(Abs, &[x]);
        let inverse = self.recip(size);
        let length = self.with(MapOp::Hypot, inverse, 1);
        let divisor = self.map(Add, &[length, inverse]);
        let excess = self.map(Div, &[size, divisor]);
        let sum = self.map(Add, &[size, excess]);
        let result = self.map(MapOp::Ln1p, &[sum]);
        self.map(Copysign, &[result, x])
    }

    /// `(ln_1p(x) - ln_1p(-x)) / 2`.
    fn atanh(&mut self, x: ValueId) -> ValueId {
        let sides = [x, self.map(Neg, &[x])].map(|side| self.map(MapOp::Ln1p, &[side]));
        let difference = self.map(Sub, &sides);
        self.with_float(Mul, difference, 0.5)
    }

    fn clamp(&mut self, x: ValueId, least: ValueId, most: ValueId) -> ValueId {
        if self.dtype(x).is_int() {
            let raised = self.map(Max, &[x, least]);
            return self.map(Min, &[raised, most]);
        }
        // Unlike `max` and `min`, `clamp` keeps NaN.
        let below = self.map(Lt, &[x, least]);
        let raised = self.map(Select, &[below, least, x]);
        let above = self.map(Gt, &[raised, most]);
        self.map(Select, &[above, most, raised])
    }

    /// Not `(x + y - 1) / y`, which could wrap.
    fn div_ceil(&mut self, x: ValueId, y: ValueId) -> ValueId {
        let (quotient, rest) = (self.divide(Div, x, y), self.map(Rem, &[x, y]));
        let extra = self.with(Min, rest, 1);
        self.map(Add, &[quotient, extra])
    }

    fn div_euclid(&mut self, x: ValueId, y: ValueId) -> ValueId {
        let mut quotient = self.divide(Div, x, y);
        if is_unsigned(self.dtype(x)) {
            return quotient;
        } else if self.dtype(x).is_float() {
            quotient = self.map(Trunc, &[quotient]);
        }
        let rest = self.map(Rem, &[x, y]);
        let (overshot, step) = (self.with(Lt, rest, 0), self.signum(y));
        let corrected = self.map(Sub, &[quotient, step]);
        self.map(Select, &[overshot, corrected, quotient])
    }

    fn rem_euclid(&mut self, x: ValueId, y: ValueId) -> ValueId {
        let rest = self.divide(Rem, x, y);
        if is_unsigned(self.dtype(x)) {
            return rest;
        }
        let (negative, size) = (self.with(Lt, rest, 0), self.map(Abs, &[y]));
        let raised = self.map(Add, &[rest, size]);
        self.map(Select, &[negative, raised, rest])
    }

    fn fract(&mut self, x: ValueId) -> ValueId {
        let whole = self.map(Trunc, &[x]);
        self.map(Sub, &[x, whole])
    }

    fn is_power_of_two(&mut self, x: ValueId) -> ValueId {
        let below = self.with(Sub, x, 1);
        let other_bits = self.map(And, &[x, below]);
        let tests = [self.with(Ne, x, 0), self.with(Eq, other_bits, 0)];
        self.map(And, &tests)
    }

    /// 1 with the sign of the float `x`.
    fn sign(&mut self, x: ValueId) -> ValueId {
        let one = self.number(1, self.dtype(x));
        self.map(Copysign, &[one, x])
    }

    fn signum(&mut self, x: ValueId) -> ValueId {
        if self.dtype(x).is_int() {
            let raised = self.with(Max, x, -1);
            return self.with(Min, raised, 1);
        }
        let (is_nan, sign) = (self.map(Ne, &[x, x]), self.sign(x));
        self.map(Select, &[is_nan, x, sign])
    }

    fn recip(&mut self, x: ValueId) -> ValueId {
        let one = self.number(1, self.dtype(x));
        self.map(Div, &[one, x])
    }

    fn round_ties_even(&mut self, x: ValueId) -> ValueId {
        let fraction = self.fract(x);
        let distance = self.map(Abs, &[fraction]);
        let is_tie = self.with_float(Eq, distance, 0.5);
        let half = self.with_float(Mul, x, 0.5);
        let rounded_half = self.map(Round, &[half]);
        let (even, nearest) = (self.with(Mul, rounded_half, 2), self.map(Round, &[x]));
        self.map(Select, &[is_tie, even, nearest])
    }

    /// `x op y`, with `y` first limited to what keeps the result in range.
    fn saturating(&mut self, op: MapOp, x: ValueId, y: ValueId) -> ValueId {
        let dtype = self.dtype(x);
        let (least, most) = dtype.int_range().unwrap_or_default();
        let limit = |builder: &mut Self, clamp: MapOp, end: i128| {
            let end = builder.constant(Literal::Int(end as i64), dtype);
            if op == Add {
                let start = builder.with(clamp, x, 0);
                builder.map(Sub, &[end, start])
            } else {
                let start = builder.with(clamp, x, -1);
                builder.map(Sub, &[start, end])
            }
        };
        let step = if !is_unsigned(dtype) {
            let (rise, fall) = (limit(self, Max, most), limit(self, Min, least));
            if op == Add { self.clamp(y, fall, rise) } else { self.clamp(y, rise, fall) }
        } else {
            let room = if op == Add { limit(self, Max, most) } else { x };
            self.map(Min, &[y, room])
        };
        self.map(op, &[x, step])
    }

    /// By repeated squaring, as Rust does it, unless a float's exponent is a run-time value.
    fn power(&mut self, x: ValueId, exponent: ValueId) -> ValueId {
        let dtype = self.dtype(x);
        let Some(count) = self.integer(exponent) else {
            return match dtype.is_float() {
                true => {
                    let exponent = self.cast(exponent, dtype);
                    self.map(Powf, &[x, exponent])
                }
                false => self.integer_power(x, exponent),
            };
        };
        let (mut product, mut square, mut bits) = (None, x, count.unsigned_abs());
        while bits != 0 {
            if bits & 1 == 1 {
                product = Some(product.map_or(square, |so_far| self.map(Mul, &[so_far, square])));
            }
            bits >>= 1;
            if bits != 0 {
                square = self.map(Mul, &[square, square]);
            }
        }
        let product = product.unwrap_or_else(|| self.number(1, dtype));
        if count < 0 { self.recip(product) } else { product }
    }

    /// Six bits of the exponent are enough: a larger one overflows, unless `x` is -1, 0 or 1, and
    /// then only its lowest bit matters.
    fn integer_power(&mut self, x: ValueId, exponent: ValueId) -> ValueId {
        let parity = self.with(And, exponent, 1);
        let largest = self.with(Add, parity, 62);
        let exponent = self.map(Min, &[exponent, largest]);
        let (mut product, mut square) = (self.number(1, self.dtype(x)), x);
        for bit in 0..6 {
            let masked = self.with(And, exponent, 1 << bit);
            let (is_set, larger) = (self.with(Ne, masked, 0), self.map(Mul, &[product, square]));
            product = self.map(Select, &[is_set, larger, product]);
            square = self.map(Mul, &[square, square]);
        }
        product
    }
}
