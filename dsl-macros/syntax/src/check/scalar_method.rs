//! Lists the methods of Rust's number types that a kernel may call, and checks such calls.

use syn::Ident;
use tilewright_ir::{DType, MapOp, Operands};

use super::Checker;
use super::method::{map_method, usage};
use super::operator::class_of;
use crate::spans::Tokens;
use crate::tree::{Bits, Expr, Math, Operation};
use crate::types::{Class, Elem, Ty};

/// The type of a method's argument or result.
#[derive(Clone, Copy)]
enum Of {
    Receiver,
    Fixed(DType),
    /// Two of the receiver's type.
    Pair,
    /// The unsigned type as wide as the receiver.
    Unsigned,
}

struct Method {
    operation: Operation,
    class: Class,
    params: &'static [Of],
    result: Of,
}

fn method(name: &str) -> Option<Method> {
    use Class::{Float, Integer, Number};
    const SAME: Of = Of::Receiver;
    const TRUTH: Of = Of::Fixed(DType::Bool);
    const COUNT: Of = Of::Fixed(DType::U32);
    let (math, class, params, result): (_, _, &[Of], _) = match name {
        "abs_diff" => (Math::AbsDiff, Integer, &[SAME], Of::Unsigned),
        "acosh" => (Math::Acosh, Float, &[], SAME),
        "asinh" => (Math::Asinh, Float, &[], SAME),
        "atanh" => (Math::Atanh, Float, &[], SAME),
        "clamp" => (Math::Clamp, Number, &[SAME, SAME], SAME),
        "count_ones" => (Math::Bits(Bits::CountOnes), Integer, &[], COUNT),
        "div_ceil" => (Math::DivCeil, Integer, &[SAME], SAME),
        "div_euclid" => (Math::DivEuclid, Number, &[SAME], SAME),
        "fract" => (Math::Fract, Float, &[], SAME),
        "ilog2" => (Math::Bits(Bits::Ilog2), Integer, &[], COUNT),
        "is_finite" => (Math::IsFinite, Float, &[], TRUTH),
        "is_infinite" => (Math::IsInfinite, Float, &[], TRUTH),
        "is_multiple_of" => (Math::IsMultipleOf, Integer, &[SAME], TRUTH),
        "is_nan" => (Math::IsNan, Float, &[], TRUTH),
        "is_negative" => (Math::IsNegative, Integer, &[], TRUTH),
        "is_positive" => (Math::IsPositive, Integer, &[], TRUTH),
        "is_power_of_two" => (Math::IsPowerOfTwo, Integer, &[], TRUTH),
        "is_sign_negative" => (Math::IsSignNegative, Float, &[], TRUTH),
        "is_sign_positive" => (Math::IsSignPositive, Float, &[], TRUTH),
        "leading_zeros" => (Math::Bits(Bits::LeadingZeros), Integer, &[], COUNT),
        "log" => (Math::Log, Float, &[SAME], SAME),
        "next_multiple_of" => (Math::NextMultipleOf, Integer, &[SAME], SAME),
        "next_power_of_two" => (Math::Bits(Bits::NextPowerOfTwo), Integer, &[], SAME),
        "pow" => (Math::Power, Integer, &[COUNT], SAME),
        "powi" => (Math::Power, Float, &[Of::Fixed(DType::I32)], SAME),
        "recip" => (Math::Recip, Float, &[], SAME),
        "rem_euclid" => (Math::RemEuclid, Number, &[SAME], SAME),
        "rotate_left" => (Math::Bits(Bits::RotateLeft), Integer, &[COUNT], SAME),
        "rotate_right" => (Math::Bits(Bits::RotateRight), Integer, &[COUNT], SAME),
        "round_ties_even" => (Math::RoundTiesEven, Float, &[], SAME),
        "saturating_add" => (Math::SaturatingAdd, Integer, &[SAME], SAME),
        "saturating_sub" => (Math::SaturatingSub, Integer, &[SAME], SAME),
        "signum" => (Math::Signum, Number, &[], SAME),
        "sin_cos" => (Math::SinCos, Float, &[], Of::Pair),
        "to_degrees" => (Math::ToDegrees, Float, &[], SAME),
        "to_radians" => (Math::ToRadians, Float, &[], SAME),
        "trailing_zeros" => (Math::Bits(Bits::TrailingZeros), Integer, &[], COUNT),
        "unsigned_abs" => (Math::UnsignedAbs, Integer, &[], Of::Unsigned),
        "wrapping_add" => (Math::Wrapping(MapOp::Add), Integer, &[SAME], SAME),
        "wrapping_mul" => (Math::Wrapping(MapOp::Mul), Integer, &[SAME], SAME),
        "wrapping_neg" => (Math::Wrapping(MapOp::Neg), Integer, &[], SAME),
        "wrapping_shl" => (Math::Wrapping(MapOp::Shl), Integer, &[COUNT], SAME),
        "wrapping_shr" => (Math::Wrapping(MapOp::Shr), Integer, &[COUNT], SAME),
        "wrapping_sub" => (Math::Wrapping(MapOp::Sub), Integer, &[SAME], SAME),
        _ => return single_operation(name),
    };
    Some(Method { operation: Operation::Math(math), class, params, result })
}

fn single_operation(name: &str) -> Option<Method> {
    let (op, result) = match name {
        "to_f32" => (MapOp::Cast, Of::Fixed(DType::F32)),
        "to_f64" => (MapOp::Cast, Of::Fixed(DType::F64)),
        _ => (map_method(name).filter(|op| op.operands() != Operands::Compared)?, Of::Receiver),
    };
    let params = &[Of::Receiver; 2][..op.arity() - 1];
    Some(Method { operation: Operation::Map(op), class: class_of(op), params, result })
}

impl Checker<'_> {
    /// A method of the scalar `args[0]`.
    pub(super) fn scalar_method(
        &mut self,
        name: &Ident,
        args: Vec<Expr>,
        at: Tokens,
    ) -> syn::Result<Expr> {
        let written = name.to_string();
        let Some(method) = method(&written) else {
            return Err(self.no_method(name, &args[0], scalar_hint(&written)));
        };
        let elem = self.require(&args[0], method.class, &format!("`{name}`"), at)?;
        if let Operation::Math(math) = method.operation
            && (math.needs_unsigned() || math == Math::SaturatingSub)
        {
            self.counts.push(elem);
        }
        if matches!(method.result, Of::Unsigned) {
            self.types.decide(elem);
        }
        Self::arity(&args[1..], method.params.len(), name, &usage(name, method.params.len()))?;
        for (arg, &param) in args[1..].iter().zip(method.params) {
            if matches!(arg.ty, Ty::Tile(_)) {
                let message = format!("a scalar's `{name}` cannot take a tile");
                let help = format!("call it on the tile, or on `full((), x)`: `tile.{name}(..)`");
                return Err(arg.site.whole.refuse(message, help));
            }
            self.expect(arg, &self.type_of(param, elem), "this argument")?;
        }
        let result = self.type_of(method.result, elem);
        Ok(self.apply(method.operation, args, result, at))
    }

    fn type_of(&self, of: Of, receiver: Elem) -> Ty {
        Ty::Scalar(match (of, self.types.settled(receiver)) {
            (Of::Fixed(dtype), _) => Elem::Known(dtype),
            (Of::Pair, _) => return Ty::Tuple(vec![Ty::Scalar(receiver); 2]),
            (Of::Unsigned, Elem::Known(DType::I8)) => Elem::Known(DType::U8),
            (Of::Unsigned, Elem::Known(DType::I32)) => Elem::Known(DType::U32),
            (Of::Unsigned, Elem::Known(DType::I64)) => Elem::Known(DType::U64),
            _ => receiver,
        })
    }
}

/// What to write instead of a method that scalars lack.
fn scalar_hint(method: &str) -> &'static str {
    match method {
        "lt" | "le" | "gt" | "ge" | "eq" | "ne" => "compare scalars with `<`, `==` and so on",
        "select" => "choose on a scalar with `if`",
        "scalar" => "it is a scalar already; remove the call",
        "into" | "try_into" => "convert with `as`, or with `f32::from(x)`",
        "index" | "start" | "end" | "len" => {
            "a range gives a scalar index; only `tiles` and `whole` give an axis"
        }
        _ if method.ends_with("_over") || method == "dot" => "only a tile has axes to combine",
        _ if method.starts_with("checked_") => "a kernel has no `Option`; test first with `if`",
        _ => {
            "scalars have Rust's usual maths, such as `sqrt`, `powi`, `min`, `clamp` and `div_ceil`"
        }
    }
}
