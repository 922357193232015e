//! Works out the values of literals, and of the constants that Rust's number types name, such as
//! `f32::MAX`.

use std::f64::consts;

use tilewright_ir::{DType, Literal};

/// A constant whose type may differ from one variant to the next.
#[derive(Clone, Debug)]
pub(crate) enum Constant {
    Bool(bool),
    Int(i128),
    /// Decimal digits, kept as text so that they round only once.
    Decimal(String),
    /// A constant of the expression's own type, such as `MAX` or `PI`.
    Named(String),
}

impl Constant {
    /// Its value as a `dtype`, unless it is out of range. A half's value may still need rounding.
    pub fn value(&self, dtype: DType) -> Option<Literal> {
        match self {
            Self::Bool(value) => Some(Literal::Bool(*value)),
            Self::Int(value) => integer(*value, dtype),
            Self::Decimal(digits) => {
                let value = match dtype {
                    DType::F32 => f64::from(digits.parse::<f32>().ok()?),
                    _ => digits.parse().ok()?,
                };
                value.is_finite().then(|| Literal::float(value))
            }
            Self::Named(name) => named(name, dtype),
        }
    }
}

/// `value` as a constant of an integer type, if it fits.
pub(crate) fn integer(value: i128, dtype: DType) -> Option<Literal> {
    let (least, most) = dtype.int_range()?;
    (least..=most).contains(&value).then_some(Literal::Int(value as i64))
}

/// The constant `dtype::name`. A half's value may still need rounding.
pub(crate) fn named(name: &str, dtype: DType) -> Option<Literal> {
    if dtype.is_float() {
        let value = float_property(name, dtype).or_else(|| mathematical(name))?;
        return Some(Literal::float(if dtype == DType::F64 { value } else { value as f32 as f64 }));
    }
    match (name, dtype.int_range()) {
        ("ZERO" | "ONE", None) => Some(Literal::Bool(name == "ONE")),
        ("ZERO", _) => integer(0, dtype),
        ("ONE", _) => integer(1, dtype),
        ("MIN", Some((least, _))) => integer(least, dtype),
        ("MAX", Some((_, most))) => integer(most, dtype),
        _ => None,
    }
}

fn float_property(name: &str, dtype: DType) -> Option<f64> {
    let (fraction_bits, max_exponent) = match dtype {
        DType::F16 => (10, 15),
        DType::BF16 => (7, 127),
        DType::F32 => (23, 127),
        _ => (52, 1023),
    };
    let two_to_the = |exponent: i64| f64::from_bits(((1023 + exponent) as u64) << 52);
    let epsilon = two_to_the(-fraction_bits);
    let max = (2.0 - epsilon) * two_to_the(max_exponent);
    Some(match name {
        "ZERO" => 0.0,
        "NEG_ZERO" => -0.0,
        "ONE" => 1.0,
        "NEG_ONE" => -1.0,
        "INFINITY" => f64::INFINITY,
        "NEG_INFINITY" => f64::NEG_INFINITY,
        "NAN" => f64::NAN,
        "EPSILON" => epsilon,
        "MAX" => max,
        "MIN" => -max,
        "MIN_POSITIVE" => two_to_the(1 - max_exponent),
        _ => return None,
    })
}

/// The constant `std::f64::consts::name`.
pub(crate) fn mathematical(name: &str) -> Option<f64> {
    Some(match name {
        "E" => consts::E,
        "FRAC_1_PI" => consts::FRAC_1_PI,
        "FRAC_1_SQRT_2" => consts::FRAC_1_SQRT_2,
        "FRAC_2_PI" => consts::FRAC_2_PI,
        "FRAC_2_SQRT_PI" => consts::FRAC_2_SQRT_PI,
        "FRAC_PI_2" => consts::FRAC_PI_2,
        "FRAC_PI_3" => consts::FRAC_PI_3,
        "FRAC_PI_4" => consts::FRAC_PI_4,
        "FRAC_PI_6" => consts::FRAC_PI_6,
        "FRAC_PI_8" => consts::FRAC_PI_8,
        "LN_2" => consts::LN_2,
        "LN_10" => consts::LN_10,
        "LOG2_10" => consts::LOG2_10,
        "LOG2_E" => consts::LOG2_E,
        "LOG10_2" => consts::LOG10_2,
        "LOG10_E" => consts::LOG10_E,
        "PI" => consts::PI,
        "SQRT_2" => consts::SQRT_2,
        "TAU" => consts::TAU,
        _ => return None,
    })
}
