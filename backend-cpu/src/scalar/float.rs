//! The scalar operations on floats, with their maths functions. Halves compute in `f32` and round once.

use half::{bf16, f16};
use tilewright_ir::DType;

use super::convert::exact_as;
use super::int::methods;
use super::sealed::Sealed;
use super::{Exact, Number, Scalar, cast};

macro_rules! maths {
    ($($(#[$doc:meta])* $function:ident($($operand:ident),*) = $body:expr;)*) => {
        /// `f32` or `f64`: a type that the processor computes in.
        pub trait Native: Number {
            $(
                $(#[$doc])*
                fn $function($($operand: Self),*) -> Self;
            )*
        }

        impl Native for f32 {
            methods!($($function($($operand),*) = $body;)*);
        }

        impl Native for f64 {
            methods!($($function($($operand),*) = $body;)*);
        }

        $(
            $(#[$doc])*
            #[inline(always)]
            pub fn $function<T: Real>($($operand: T),*) -> T {
                cast(<T::Wide as Native>::$function($(cast($operand)),*))
            }
        )*
    };
}

maths! {
    /// `e` to the power `x`.
    exp(x) = x.exp();
    /// 2 to the power `x`.
    exp2(x) = x.exp2();
    /// The natural logarithm.
    ln(x) = x.ln();
    /// The square root.
    sqrt(x) = x.sqrt();
    /// `1 / sqrt(x)`.
    rsqrt(x) = 1.0 / x.sqrt();
    /// The hyperbolic tangent.
    tanh(x) = x.tanh();
    /// The error function.
    erf(x) = libm::Libm::<Self>::erf(x);
    /// `1 / (1 + exp(-x))`.
    sigmoid(x) = 1.0 / (1.0 + (-x).exp());
    /// The sine.
    sin(x) = x.sin();
    /// The cosine.
    cos(x) = x.cos();
    /// Rounds down.
    floor(x) = x.floor();
    /// Rounds up.
    ceil(x) = x.ceil();
    /// Rounds to the nearest integer, and halves away from zero.
    round(x) = x.round();
    /// Rounds towards zero.
    trunc(x) = x.trunc();
    /// The tangent.
    tan(x) = x.tan();
    /// The arcsine.
    asin(x) = x.asin();
    /// The arccosine.
    acos(x) = x.acos();
    /// The arctangent.
    atan(x) = x.atan();
    /// The hyperbolic sine.
    sinh(x) = x.sinh();
    /// The hyperbolic cosine.
    cosh(x) = x.cosh();
    /// The logarithm to base 2.
    log2(x) = x.log2();
    /// The logarithm to base 10.
    log10(x) = x.log10();
    /// `ln(1 + x)`, accurate near 0.
    ln_1p(x) = x.ln_1p();
    /// `exp(x) - 1`, accurate near 0.
    exp_m1(x) = x.exp_m1();
    /// The cube root.
    cbrt(x) = x.cbrt();
    /// `x` to the power `y`.
    powf(x, y) = x.powf(y);
    /// The angle of the point `(x, y)`.
    atan2(y, x) = y.atan2(x);
    /// The length of the vector `(x, y)`.
    hypot(x, y) = x.hypot(y);
    /// `x` with the sign of `sign`.
    copysign(x, sign) = x.copysign(sign);
}

/// A floating-point type.
pub trait Real: Number {
    /// The type that its operations are computed in.
    type Wide: Native;
}

/// Implements the traits for a float that computes in `$wide`, and that `$round` makes.
macro_rules! float {
    ($type:ident $dtype:ident $zero:expr, $wide:ident $exact:ident, $round:expr) => {
        impl Sealed for $type {}

        impl Real for $type {
            type Wide = $wide;
        }

        impl Scalar for $type {
            const DTYPE: DType = DType::$dtype;
            const ZERO: Self = $zero;
            const LEAST: Self = Self::NEG_INFINITY;
            const GREATEST: Self = Self::INFINITY;

            #[inline(always)]
            fn to_raw(self) -> u64 {
                self.to_bits().into()
            }
            #[inline(always)]
            fn from_raw(raw: u64) -> Self {
                Self::from_bits(raw as _)
            }
            #[inline(always)]
            fn to_exact(self) -> Exact {
                Exact::$exact(self.into())
            }
            #[inline(always)]
            fn from_exact(value: Exact) -> Self {
                $round(value)
            }
            #[inline(always)]
            fn lesser(self, other: Self) -> Self {
                cast($wide::from(self).min(other.into()))
            }
            #[inline(always)]
            fn greater(self, other: Self) -> Self {
                cast($wide::from(self).max(other.into()))
            }
        }

        impl Number for $type {
            methods! {
                sum_of(a, b) = cast($wide::from(a) + $wide::from(b));
                difference_of(a, b) = cast($wide::from(a) - $wide::from(b));
                product_of(a, b) = cast($wide::from(a) * $wide::from(b));
                quotient_of(a, b) = cast($wide::from(a) / $wide::from(b));
                remainder_of(a, b) = cast($wide::from(a) % $wide::from(b));
                negation_of(a) = -a;
                magnitude_of(a) = cast($wide::from(a).abs());
                product_and_sum_of(a, b, c) = cast($wide::from(a).mul_add(b.into(), c.into()));
            }
        }
    };
}

float!(f32 F32 0.0, f32 F32, |value| exact_as!(value, f32));
float!(f64 F64 0.0, f64 F64, |value| exact_as!(value, f64));
float!(f16 F16 f16::from_bits(0), f32 F32, |value: Exact| f16::from_f32(value.to_odd_f32()));
float!(bf16 BF16 bf16::from_bits(0), f32 F32, |value: Exact| bf16::from_f32(value.to_odd_f32()));

#[cfg(test)]
mod tests {
    use crate::scalar::{add, f16, max, min, sigmoid};

    #[test]
    fn min_and_max_ignore_nan() {
        assert_eq!([max(1.0, f32::NAN), max(f32::NAN, 1.0), min(f32::NAN, 1.0)], [1.0; 3]);
        assert_eq!(max(f16::NAN, f16::ONE), f16::ONE);
    }

    #[test]
    fn each_half_operation_rounds() {
        assert_eq!(add(f16::from_f32(2048.0), f16::ONE).to_f32(), 2048.0);
    }

    #[test]
    fn sigmoid_reaches_its_limits() {
        assert_eq!([f32::NEG_INFINITY, 0.0, f32::INFINITY].map(sigmoid), [0.0, 0.5, 1.0]);
    }
}
