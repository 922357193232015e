//! Element types, constants and elementwise operations, with Rust's meaning.

use tilewright_ir::{DType, Literal, MapOp, Operands, ValueId};

use super::expr::C;
use crate::analysis::Facts;

pub fn c_type(dtype: DType) -> &'static str {
    match dtype {
        DType::F32 => "float",
        DType::F64 => "double",
        DType::F16 => "tw::f16",
        DType::BF16 => "tw::bf16",
        DType::I32 => "int",
        DType::U64 => "u64",
        DType::I8 | DType::U8 | DType::U32 | DType::I64 | DType::Bool => dtype.name(),
    }
}

/// The type in which operations on `dtype` are done.
pub fn working_type(dtype: DType) -> DType {
    if dtype.is_half() { DType::F32 } else { dtype }
}

/// An integer constant, as an `int` if a 64-bit one is that small.
fn integer(value: i128, dtype: DType) -> C {
    match dtype {
        DType::I8 | DType::U8 => C::atom(value).cast(c_type(dtype)),
        DType::U32 => C::atom(format!("{value}u")),
        _ if value == i32::MIN.into() => C::atom("(-2147483647 - 1)"),
        _ if value == i64::MIN.into() => C::atom("(-9223372036854775807ll - 1)"),
        _ if i32::try_from(value).is_ok() => C::atom(value),
        DType::U64 => C::atom(format!("{value}ull")),
        _ => C::atom(format!("{value}ll")),
    }
}

pub fn float(value: f64, dtype: DType) -> C {
    match dtype {
        DType::F16 | DType::BF16 if value.to_bits() == 0 => {
            C::atom(format!("{}{{}}", c_type(dtype)))
        }
        DType::F16 | DType::BF16 => cast(float(value, DType::F32), DType::F32, dtype),
        DType::F32 if value.is_finite() => C::atom(format!("{:?}f", value as f32)),
        DType::F32 => C::atom(format!("__uint_as_float({:#x})", (value as f32).to_bits())),
        _ if value.is_finite() => C::atom(format!("{value:?}")),
        _ => C::atom(format!("__longlong_as_double((i64){:#x}ull)", value.to_bits())),
    }
}

pub fn literal(literal: Literal, dtype: DType) -> C {
    match literal {
        Literal::Float(bits) => float(f64::from_bits(bits), dtype),
        Literal::Int(bits) if dtype == DType::U64 => integer((bits as u64).into(), dtype),
        Literal::Int(value) => integer(value.into(), dtype),
        Literal::Bool(value) => C::atom(value),
    }
}

pub fn zero(dtype: DType) -> C {
    match dtype {
        DType::Bool => C::atom(false),
        _ if dtype.is_float() => float(0.0, dtype),
        _ => integer(0, dtype),
    }
}

/// The least and the greatest value of a type.
pub fn extremes(dtype: DType) -> [C; 2] {
    match dtype.int_range() {
        Some((least, most)) => [least, most].map(|value| integer(value, dtype)),
        None if dtype == DType::Bool => [false, true].map(C::atom),
        None => [f64::NEG_INFINITY, f64::INFINITY].map(|value| float(value, dtype)),
    }
}

/// Rust's `as`.
pub fn cast(value: C, from: DType, to: DType) -> C {
    if from == to {
        return value;
    }
    if from.is_half() {
        return cast(C::call(format!("tw::from_{from}"), [value]), DType::F32, to);
    }
    if to.is_half() {
        let single = match from {
            DType::F32 | DType::I8 | DType::U8 | DType::Bool => cast(value, from, DType::F32),
            DType::F64 => C::call("tw::round_to_odd", [value]),
            DType::U64 => C::call("tw::round_to_odd", [value.cast("u64")]),
            _ => C::call("tw::round_to_odd", [value.cast("i64")]),
        };
        return C::call(format!("tw::to_{to}"), [single]);
    }
    match to {
        DType::Bool => value.binary("!=", &zero(from)),
        _ if from.is_float() && to.is_int() => C::call(
            format!("tw::saturate<{}>", c_type(to)),
            [value].into_iter().chain(extremes(to)),
        ),
        _ => value.cast(c_type(to)),
    }
}

/// The function of `double`s that C's library has for `op`. With an `f` it takes `float`s.
fn maths_function(op: MapOp) -> Option<&'static str> {
    Some(match op {
        MapOp::Rem => "fmod",
        MapOp::Abs => "fabs",
        MapOp::Min => "fmin",
        MapOp::Max => "fmax",
        MapOp::MulAdd => "fma",
        MapOp::Ln => "log",
        MapOp::Ln1p => "log1p",
        MapOp::ExpM1 => "expm1",
        MapOp::Powf => "pow",
        MapOp::Sigmoid => return None,
        _ if op.operands() == Operands::Floats => op.name(),
        _ => return None,
    })
}

/// Whether a variable called `name` would hide a function that generated code calls.
pub fn is_maths_function(name: &str) -> bool {
    let mut functions = MapOp::ALL.iter().filter_map(|&op| maths_function(op));
    functions.any(|function| matches!(name.strip_prefix(function), Some("" | "f")))
}

fn operator(op: MapOp) -> Option<&'static str> {
    Some(match op {
        MapOp::Add => "+",
        MapOp::Sub => "-",
        MapOp::Mul => "*",
        MapOp::Div => "/",
        MapOp::Rem => "%",
        MapOp::And => "&",
        MapOp::Or => "|",
        MapOp::Xor => "^",
        MapOp::Lt => "<",
        MapOp::Le => "<=",
        MapOp::Gt => ">",
        MapOp::Ge => ">=",
        MapOp::Eq => "==",
        MapOp::Ne => "!=",
        _ => return None,
    })
}

/// `a * b`, rounded. Unlike `*`, it never fuses with an addition, whatever the compiler's options.
pub fn product(a: C, b: C, dtype: DType) -> C {
    C::call(if dtype == DType::F32 { "__fmul_rn" } else { "__dmul_rn" }, [a, b])
}

/// `op` on `float`s or `double`s.
fn float_map(op: MapOp, x: Vec<C>, dtype: DType) -> C {
    if let Some(function) = maths_function(op) {
        return C::call(format!("{function}{}", if dtype == DType::F32 { "f" } else { "" }), x);
    }
    match operator(op) {
        _ if op == MapOp::Mul => product(x[0].clone(), x[1].clone(), dtype),
        Some(operator) => x[0].binary(operator, &x[1]),
        None if op == MapOp::Neg => x[0].prefix("-"),
        None => {
            let (one, exp) =
                (float(1.0, dtype), float_map(MapOp::Exp, vec![x[0].prefix("-")], dtype));
            one.binary("/", &one.binary("+", &exp))
        }
    }
}

/// `op` on `float`s, if `fast_math` changes it.
fn approximate(op: MapOp, x: &[C]) -> Option<C> {
    let call = |name: &str, argument: C| C::call(format!("tw::fast_{name}"), [argument]);
    let times =
        |value: &C, constant: f64| product(value.clone(), float(constant, DType::F32), DType::F32);
    let one = float(1.0, DType::F32);
    Some(match op {
        MapOp::Exp => call("exp2", times(&x[0], std::f64::consts::LOG2_E)),
        MapOp::Ln => times(&call("log2", x[0].clone()), std::f64::consts::LN_2),
        MapOp::Exp2 | MapOp::Log2 | MapOp::Sqrt | MapOp::Rsqrt => call(op.name(), x[0].clone()),
        MapOp::Div => product(x[0].clone(), call("recip", x[1].clone()), DType::F32),
        MapOp::Sigmoid => {
            call("recip", one.binary("+", &approximate(MapOp::Exp, &[x[0].prefix("-")])?))
        }
        _ => return None,
    })
}

/// `a * b + c` in the type of a sum, with one rounding.
pub fn multiply_add(a: C, b: C, c: C, dtype: DType) -> C {
    if dtype.is_float() {
        return float_map(MapOp::MulAdd, vec![a, b, c], dtype);
    }
    C::call(format!("tw::mul_add<{}>", c_type(dtype)), [a, b, c])
}

impl Facts<'_> {
    /// The C++ type of the elements of `value`.
    pub(super) fn type_of(&self, value: ValueId) -> &'static str {
        let is_narrow = self.ranges.is_narrow(self.kernel, value);
        if is_narrow { "int" } else { c_type(self.kernel.ty(value).dtype) }
    }

    /// An element of `result`, which is `op` on `operands`, whose elements are `x`.
    pub(super) fn map(&self, op: MapOp, operands: &[ValueId], x: Vec<C>, result: ValueId) -> C {
        let (from, to) = (self.kernel.ty(operands[0]).dtype, self.kernel.ty(result).dtype);
        match op {
            MapOp::Select => self.retyped(x[0].choose(&x[1], &x[2]), &operands[1..], result),
            MapOp::Cast if !from.is_float() && to.is_int() => {
                self.retyped(x[0].clone(), operands, result)
            }
            MapOp::Cast => cast(x[0].clone(), from, to),
            _ if from.is_float() => {
                let working = working_type(from);
                let x: Vec<C> = x.into_iter().map(|it| cast(it, from, working)).collect();
                // A scalar costs nothing beside a tile, and the compiler folds it if it is exact.
                let is_fast =
                    self.scheduled.choices.fast_math && !self.kernel.ty(result).is_scalar();
                let fast = approximate(op, &x).filter(|_| is_fast && working == DType::F32);
                let value = fast.unwrap_or_else(|| float_map(op, x, working));
                if to == DType::Bool { value } else { cast(value, working, to) }
            }
            MapOp::Not if from == DType::Bool => x[0].prefix("!"),
            MapOp::And if from == DType::Bool => x[0].binary("&&", &x[1]),
            MapOp::Or if from == DType::Bool => x[0].binary("||", &x[1]),
            MapOp::Xor if from == DType::Bool => x[0].binary("!=", &x[1]),
            _ => self.integer_map(op, operands, x, result),
        }
    }

    /// `value`, computed from `operands`, in the C++ type of `result`.
    fn retyped(&self, value: C, operands: &[ValueId], result: ValueId) -> C {
        let ty = self.type_of(result);
        if operands.iter().all(|&it| self.type_of(it) == ty) { value } else { value.cast(ty) }
    }

    fn integer_map(&self, op: MapOp, operands: &[ValueId], x: Vec<C>, result: ValueId) -> C {
        let (ty, dtype) = (self.type_of(result), self.kernel.ty(operands[0]).dtype);
        let all_are = |ty: &str| operands.iter().all(|&it| self.type_of(it) == ty);
        let is_bitwise = op.operands() == Operands::Bits;
        let value = match operator(op) {
            Some(operator) if op.operands() == Operands::Compared => {
                return x[0].binary(operator, &x[1]);
            }
            Some(operator) if is_bitwise || self.ranges.is_exact(result) => {
                let least = self.ranges.of(self.kernel, operands[0]).0;
                if matches!(op, MapOp::Div | MapOp::Rem) && least >= 0 && all_are("int") {
                    // Unsigned, a division by a power of two is one shift.
                    return x[0].cast("u32").binary(operator, &x[1]).cast(ty);
                }
                let left = if all_are("int") && ty != "int" { x[0].cast(ty) } else { x[0].clone() };
                left.binary(operator, &x[1])
            }
            None if op == MapOp::Not => x[0].cast(ty).prefix("~"),
            _ if all_are(ty) => return C::call(format!("tw::{}<{ty}>", op.name()), x),
            _ => C::call(format!("tw::{}<{}>", op.name(), c_type(dtype)), x),
        };
        // C++ widens small integers, and the operands may be wider than the result.
        if dtype.bytes() == 1 || (ty == "int" && !all_are(ty)) { value.cast(ty) } else { value }
    }
}
