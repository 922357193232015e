//! The scalar operations on integers and `bool`. All of them are total: they wrap, and never panic.

use tilewright_ir::DType;

use super::convert::exact_as;
use super::sealed::Sealed;
use super::{Bits, Exact, Integer, Number, Scalar};

macro_rules! methods {
    ($($method:ident($($operand:ident),*) = $body:expr;)*) => {$(
        #[inline(always)]
        fn $method($($operand: Self),*) -> Self {
            $body
        }
    )*};
}
pub(super) use methods;

macro_rules! bits {
    ($type:ty) => {
        impl Sealed for $type {}

        impl Bits for $type {
            methods! {
                and_of(a, b) = a & b;
                or_of(a, b) = a | b;
                xor_of(a, b) = a ^ b;
                complement_of(a) = !a;
            }
        }
    };
}

macro_rules! integers {
    ($($type:ident $dtype:ident $unsigned:ident $exact:ident;)*) => {$(
        bits!($type);

        impl Scalar for $type {
            const DTYPE: DType = DType::$dtype;
            const ZERO: Self = 0;
            const LEAST: Self = Self::MIN;
            const GREATEST: Self = Self::MAX;

            #[inline(always)]
            fn to_raw(self) -> u64 {
                self as $unsigned as u64
            }
            #[inline(always)]
            fn from_raw(raw: u64) -> Self {
                raw as Self
            }
            #[inline(always)]
            fn to_exact(self) -> Exact {
                Exact::$exact(self as _)
            }
            #[inline(always)]
            fn from_exact(value: Exact) -> Self {
                exact_as!(value, Self)
            }
            #[inline(always)]
            fn lesser(self, other: Self) -> Self {
                self.min(other)
            }
            #[inline(always)]
            fn greater(self, other: Self) -> Self {
                self.max(other)
            }
        }

        impl Number for $type {
            methods! {
                sum_of(a, b) = a.wrapping_add(b);
                difference_of(a, b) = a.wrapping_sub(b);
                product_of(a, b) = a.wrapping_mul(b);
                quotient_of(a, b) = if b == 0 { 0 } else { a.wrapping_div(b) };
                remainder_of(a, b) = if b == 0 { a } else { a.wrapping_rem(b) };
                negation_of(a) = a.wrapping_neg();
                magnitude_of(a) = if a < Self::ZERO { a.wrapping_neg() } else { a };
                product_and_sum_of(a, b, c) = a.wrapping_mul(b).wrapping_add(c);
            }
        }

        impl Integer for $type {
            methods! {
                left_shift_of(a, count) = a.wrapping_shl(count as u32);
                right_shift_of(a, count) = a.wrapping_shr(count as u32);
            }
        }
    )*};
}

integers! {
    i8 I8 u8 Small;
    u8 U8 u8 Small;
    i32 I32 u32 Signed;
    u32 U32 u32 Signed;
    i64 I64 u64 Signed;
    u64 U64 u64 Unsigned;
    usize U64 usize Unsigned;
}

bits!(bool);

impl Scalar for bool {
    const DTYPE: DType = DType::Bool;
    const ZERO: Self = false;
    const LEAST: Self = false;
    const GREATEST: Self = true;

    #[inline(always)]
    fn to_raw(self) -> u64 {
        u64::from(self)
    }
    #[inline(always)]
    fn from_raw(raw: u64) -> Self {
        raw as u8 != 0
    }
    #[inline(always)]
    fn to_exact(self) -> Exact {
        Exact::Small(i16::from(self))
    }
    #[inline(always)]
    fn from_exact(value: Exact) -> Self {
        match value {
            Exact::F32(value) => value != 0.0,
            Exact::F64(value) => value != 0.0,
            Exact::Small(value) => value != 0,
            Exact::Signed(value) => value != 0,
            Exact::Unsigned(value) => value != 0,
        }
    }
    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        self & other
    }
    #[inline(always)]
    fn greater(self, other: Self) -> Self {
        self | other
    }
}

#[cfg(test)]
mod tests {
    use crate::scalar::{abs, div, rem, shl, shr};

    #[test]
    fn integer_operations_are_total() {
        assert_eq!([div(-7, 2), div(7, 0), div(i32::MIN, -1)], [-3, 0, i32::MIN]);
        assert_eq!([rem(-7, 2), rem(7, 0), rem(i32::MIN, -1)], [-1, 7, 0]);
        assert_eq!([shl(1u8, 9), shr(128u8, 15)], [2, 1]);
        assert_eq!([shr(-128i8, -1), abs(i8::MIN)], [-1, i8::MIN]);
    }
}
