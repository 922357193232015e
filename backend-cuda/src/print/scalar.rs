//! Element types, constants and elementwise operations, with Rust's meaning.

use tilewright_gpu::ir::Mode;
use tilewright_ir::{DType, Literal, MapOp, Operands};

use super::prelude::Helpers;
use super::syntax::C;

pub fn c_type(dtype: DType, helpers: &mut Helpers) -> String {
    match dtype {
        DType::F32 => "float".to_owned(),
        DType::F64 => "double".to_owned(),
        DType::F16 | DType::BF16 => helpers.name(dtype.name()),
        DType::I32 => "int".to_owned(),
        DType::U64 => "u64".to_owned(),
        DType::I8 | DType::U8 | DType::U32 | DType::I64 | DType::Bool => dtype.name().to_owned(),
    }
}

fn integer(value: i128, dtype: DType) -> C {
    let with = |suffix: &str| C::number(format!("{value}{suffix}"), value < 0);
    match dtype {
        DType::I8 | DType::U8 => with("").cast(dtype.name()),
        DType::I32 if value == i32::MIN.into() => C::atom("(-2147483647 - 1)"),
        DType::I64 if value == i64::MIN.into() => C::atom("(-9223372036854775807ll - 1)"),
        DType::U32 => with("u"),
        DType::I64 => with("ll"),
        DType::U64 => with("ull"),
        _ => with(""),
    }
}

fn float(value: f64, dtype: DType, helpers: &mut Helpers) -> C {
    match dtype {
        DType::F16 | DType::BF16 if value.to_bits() == 0 => {
            C::atom(format!("{}{{}}", c_type(dtype, helpers)))
        }
        DType::F16 | DType::BF16 => {
            cast(float(value, DType::F32, helpers), DType::F32, dtype, helpers)
        }
        DType::F32 if value.is_finite() => {
            C::number(format!("{:?}f", value as f32), value.is_sign_negative())
        }
        DType::F32 => C::atom(format!("__uint_as_float({:#x})", (value as f32).to_bits())),
        _ if value.is_finite() => C::number(format!("{value:?}"), value.is_sign_negative()),
        _ => C::atom(format!("__longlong_as_double((i64){:#x}ull)", value.to_bits())),
    }
}

pub fn literal(literal: Literal, dtype: DType, helpers: &mut Helpers) -> C {
    match literal {
        Literal::Float(bits) => float(f64::from_bits(bits), dtype, helpers),
        Literal::Int(bits) if dtype == DType::U64 => integer((bits as u64).into(), dtype),
        Literal::Int(value) => integer(value.into(), dtype),
        Literal::Bool(value) => C::atom(value),
    }
}

/// Rust's `as`.
pub fn cast(value: C, from: DType, to: DType, helpers: &mut Helpers) -> C {
    if from == to {
        return value;
    }
    if from.is_half() {
        return cast(helpers.call(&format!("from_{from}"), &[], [value]), DType::F32, to, helpers);
    }
    if to.is_half() {
        let single = match from {
            DType::F32 | DType::I8 | DType::U8 | DType::Bool => {
                cast(value, from, DType::F32, helpers)
            }
            DType::F64 | DType::U64 => helpers.call("round_to_odd", &[], [value]),
            _ => helpers.call("round_to_odd", &[], [value.cast("i64")]),
        };
        return helpers.call(&format!("to_{to}"), &[], [single]);
    }
    let ty = c_type(to, helpers);
    match to.int_range() {
        _ if to == DType::Bool => value.binary("!=", &literal(Literal::zero(from), from, helpers)),
        Some((least, most)) if from.is_float() => {
            helpers.call("saturate", &[&ty], [value, integer(least, to), integer(most, to)])
        }
        _ => value.cast(&ty),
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
        MapOp::Shl => "<<",
        MapOp::Lt => "<",
        MapOp::Le => "<=",
        MapOp::Gt => ">",
        MapOp::Ge => ">=",
        MapOp::Eq => "==",
        MapOp::Ne => "!=",
        _ => return None,
    })
}

/// `op` on the operands `x`, which are of `dtype`. It is neither a cast nor a choice.
pub fn map(op: MapOp, mode: Mode, dtype: DType, x: Vec<C>, helpers: &mut Helpers) -> C {
    let is_plain = match dtype {
        _ if op.operands() == Operands::Compared => true,
        DType::F32 | DType::F64 => {
            matches!(op, MapOp::Add | MapOp::Sub | MapOp::Div) && mode == Mode::Defined
        }
        // Only these wrap in C++ as they do in Rust.
        DType::U32 | DType::U64 if matches!(op, MapOp::Add | MapOp::Sub | MapOp::Mul) => true,
        _ => mode == Mode::Exact || op.operands() == Operands::Bits,
    };
    let value = match (op, operator(op).filter(|_| is_plain)) {
        (MapOp::Not, _) if dtype == DType::Bool => x[0].prefix("!"),
        (MapOp::And, _) if dtype == DType::Bool => x[0].binary("&&", &x[1]),
        (MapOp::Or, _) if dtype == DType::Bool => x[0].binary("||", &x[1]),
        (MapOp::Xor, _) if dtype == DType::Bool => x[0].binary("!=", &x[1]),
        (MapOp::Not, _) => x[0].prefix("~"),
        (_, Some(operator)) => x[0].binary(operator, &x[1]),
        _ if mode == Mode::Approximate => helpers.call(&format!("fast_{}", op.name()), &[], x),
        (MapOp::Neg, _) if dtype.is_float() => x[0].prefix("-"),
        // Unlike `*`, these never fuse with an addition, whatever the compiler's options.
        (MapOp::Mul, _) if dtype.is_float() => {
            C::call(if dtype == DType::F32 { "__fmul_rn" } else { "__dmul_rn" }, x)
        }
        _ => match maths_function(op).filter(|_| dtype.is_float()) {
            Some(function) => {
                C::call(format!("{function}{}", if dtype == DType::F32 { "f" } else { "" }), x)
            }
            None => return helpers.call(op.name(), &[], x),
        },
    };
    // C++ widens small integers.
    let is_widened = matches!(dtype, DType::I8 | DType::U8) && op.operands() != Operands::Compared;
    if is_widened { value.cast(dtype.name()) } else { value }
}
