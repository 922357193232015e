//! The types of elements, by what can be done with them.

use std::fmt::{Debug, Display};
use std::ops::{
    Add, AddAssign, BitAnd, BitOr, BitXor, Div, DivAssign, Mul, MulAssign, Neg, Not, Rem,
    RemAssign, Shl, Shr, Sub, SubAssign,
};

use tilewright_cpu::scalar::{self, Scalar, bf16, f16, raw};
use tilewright_ir::{DType, MapOp};

use super::Tile;
use super::closed::Closed;
use super::heap::Variable;

pub(super) mod sealed {
    /// An element or a `usize`, as bits. It has no padding, and all zeros is one of its values.
    pub trait Raw: Copy + 'static {
        const DTYPE: super::DType;
        fn to_raw(self) -> u64;
        fn from_raw(raw: u64) -> Self;
    }
}
use sealed::Raw;

impl<T: Raw> Variable for T {}

/// What a tensor or tile may hold: `f32 f64 f16 bf16 i8 u8 i32 u32 i64 bool`.
pub trait Element: Raw + PartialOrd + Default + Debug + Display + Send + Sync {
    /// 0, or `false`.
    const ZERO: Self;
    /// 1, or `true`.
    const ONE: Self;
}

/// A float or an integer element.
pub trait Number:
    Element
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + RemAssign
    + Add<Tile<Self>, Output = Tile<Self>>
    + Sub<Tile<Self>, Output = Tile<Self>>
    + Mul<Tile<Self>, Output = Tile<Self>>
    + Div<Tile<Self>, Output = Tile<Self>>
    + Rem<Tile<Self>, Output = Tile<Self>>
{
    /// The least finite value.
    const MIN: Self;
    /// The greatest finite value.
    const MAX: Self;
}

/// An integer or `bool` element.
pub trait Bits:
    Element
    + Not<Output = Self>
    + BitAnd<Output = Self>
    + BitAnd<Tile<Self>, Output = Tile<Self>>
    + BitOr<Output = Self>
    + BitOr<Tile<Self>, Output = Tile<Self>>
    + BitXor<Output = Self>
    + BitXor<Tile<Self>, Output = Tile<Self>>
{
}

/// An integer element.
pub trait Integer:
    Number
    + Bits
    + Whole
    + Ord
    + Shl<Output = Self>
    + Shl<Tile<Self>, Output = Tile<Self>>
    + Shr<Output = Self>
    + Shr<Tile<Self>, Output = Tile<Self>>
{
}

/// A whole number: an integer element or a `usize`.
pub trait Whole: Raw {}

impl<I: Whole> Closed for I {}

/// The same bits that `as i64` gives.
pub(super) fn position_of<I: Whole>(value: I) -> i64 {
    raw::cast(I::DTYPE, DType::I64)(value.to_raw(), 0, 0) as i64
}

macro_rules! implement {
    ($trait:ident $items:tt: $($type:ty)*) => {$(impl $trait for $type $items)*};
}

implement!(Element { const ZERO: Self = 0.0; const ONE: Self = 1.0; }: f32 f64);
implement!(Element { const ZERO: Self = Self::ZERO; const ONE: Self = Self::ONE; }: f16 bf16);
implement!(Element { const ZERO: Self = 0; const ONE: Self = 1; }: i8 u8 i32 u32 i64);
implement!(Element { const ZERO: Self = false; const ONE: Self = true; }: bool);
implement!(Number { const MIN: Self = Self::MIN; const MAX: Self = Self::MAX; }:
    f32 f64 f16 bf16 i8 u8 i32 u32 i64);
implement!(Bits {}: i8 u8 i32 u32 i64 bool);
implement!(Integer {}: i8 u8 i32 u32 i64);
implement!(Whole {}: i8 u8 i32 u32 i64 usize);

macro_rules! raw {
    ($($type:ty)*) => {$(
        impl Raw for $type {
            const DTYPE: DType = <Self as Scalar>::DTYPE;

            #[inline]
            fn to_raw(self) -> u64 {
                Scalar::to_raw(self)
            }
            #[inline]
            fn from_raw(raw: u64) -> Self {
                Scalar::from_raw(raw)
            }
        }
    )*};
}

raw!(f32 f64 f16 bf16 i8 u8 i32 u32 i64 bool usize);

/// Invokes `$each` with the maths functions that floats have, both as scalars and in tiles.
macro_rules! float_functions {
    ($each:ident) => {
        $each! {
            /// `e` to this power.
            exp() Exp;
            /// 2 to this power.
            exp2() Exp2;
            /// `exp() - 1`, accurate near 0.
            exp_m1() ExpM1;
            /// The natural logarithm.
            ln() Ln;
            /// The natural logarithm of 1 more than this, accurate near 0.
            ln_1p() Ln1p;
            /// The logarithm to base 2.
            log2() Log2;
            /// The logarithm to base 10.
            log10() Log10;
            /// The square root.
            sqrt() Sqrt;
            /// The reciprocal of the square root.
            rsqrt() Rsqrt;
            /// The cube root.
            cbrt() Cbrt;
            /// The error function.
            erf() Erf;
            /// `1 / (1 + exp(-x))`.
            sigmoid() Sigmoid;
            /// The sine.
            sin() Sin;
            /// The cosine.
            cos() Cos;
            /// The tangent.
            tan() Tan;
            /// The arcsine.
            asin() Asin;
            /// The arccosine.
            acos() Acos;
            /// The arctangent.
            atan() Atan;
            /// The hyperbolic sine.
            sinh() Sinh;
            /// The hyperbolic cosine.
            cosh() Cosh;
            /// The hyperbolic tangent.
            tanh() Tanh;
            /// Rounds down.
            floor() Floor;
            /// Rounds up.
            ceil() Ceil;
            /// Rounds to the nearest integer, and halves away from zero.
            round() Round;
            /// Rounds towards zero.
            trunc() Trunc;
            /// This to the power `exponent`.
            powf(exponent) Powf;
            /// The angle of the point `(x, self)`.
            atan2(x) Atan2;
            /// The length of the vector `(self, other)`.
            hypot(other) Hypot;
            /// This with the sign of `sign`.
            copysign(sign) Copysign;
        }
    };
}
pub(super) use float_functions;

macro_rules! scalar_methods {
    ($($(#[$doc:meta])* $method:ident($($operand:ident),*) $op:ident;)*) => {$(
        $(#[$doc])*
        #[must_use]
        fn $method(self $(, $operand: Self)*) -> Self {
            apply(MapOp::$op, &[self $(, $operand)*])
        }
    )*};
}

fn apply<T: Raw>(op: MapOp, operands: &[T]) -> T {
    let operand = |place: usize| operands.get(place).map_or(0, |operand| operand.to_raw());
    T::from_raw(raw::function(op, T::DTYPE)(operand(0), operand(1), operand(2)))
}

/// A floating-point element: the bound of a kernel's generic types.
pub trait Float: Number + Neg<Output = Self> {
    /// The type in which sums, means, scans and dots accumulate: `f64` for `f64`, else `f32`.
    type Acc: Float<Acc = Self::Acc>;

    /// The least positive normal value.
    const MIN_POSITIVE: Self;
    /// The gap between 1 and the next value.
    const EPSILON: Self;
    /// Positive infinity.
    const INFINITY: Self;
    /// Negative infinity.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;

    /// The nearest value to an `f32`.
    fn from_f32(value: f32) -> Self {
        Self::from_f64(value.into())
    }

    /// The nearest value to an `f64`.
    fn from_f64(value: f64) -> Self;

    /// The nearest `f32`.
    fn to_f32(self) -> f32 {
        self.to_f64() as f32
    }

    /// The same value as an `f64`.
    fn to_f64(self) -> f64;

    /// Whether this is not a number.
    fn is_nan(self) -> bool {
        self.to_f64().is_nan()
    }

    /// Whether this is neither infinite nor NaN.
    fn is_finite(self) -> bool {
        self.to_f64().is_finite()
    }

    /// Whether this is positive or negative infinity.
    fn is_infinite(self) -> bool {
        self.to_f64().is_infinite()
    }

    float_functions!(scalar_methods);
    scalar_methods! {
        /// The magnitude.
        abs() Abs;
        /// The lesser of the two, ignoring NaN.
        min(other) Min;
        /// The greater of the two, ignoring NaN.
        max(other) Max;
        /// `self * factor + term`.
        mul_add(factor, term) MulAdd;
    }
}

macro_rules! floats {
    ($($type:ident => $acc:ident),*) => {$(
        impl Float for $type {
            type Acc = $acc;

            const MIN_POSITIVE: Self = Self::MIN_POSITIVE;
            const EPSILON: Self = Self::EPSILON;
            const INFINITY: Self = Self::INFINITY;
            const NEG_INFINITY: Self = Self::NEG_INFINITY;
            const NAN: Self = Self::NAN;

            #[inline]
            fn from_f64(value: f64) -> Self {
                scalar::cast(value)
            }
            #[inline]
            fn to_f64(self) -> f64 {
                self.into()
            }
        }
    )*};
}

floats!(f32 => f32, f64 => f64, f16 => f32, bf16 => f32);
