//! Casts between scalar types. Each goes through one wide type that holds the value exactly, so that it
//! rounds only once.

/// Any scalar's value, unrounded. Once inlined, a cast through it is one conversion.
#[derive(Clone, Copy, Debug)]
pub enum Exact {
    /// An `f32`, `f16` or `bf16`.
    F32(f32),
    /// An `f64`.
    F64(f64),
    /// An integer of up to 16 bits, or a `bool`; `f32` holds all of these.
    Small(i16),
    /// Any other integer that `i64` holds.
    Signed(i64),
    /// A `u64` or a `usize`.
    Unsigned(u64),
}

/// `value as $type`, for an [`Exact`].
macro_rules! exact_as {
    ($value:expr, $type:ty) => {
        match $value {
            Exact::F32(value) => value as $type,
            Exact::F64(value) => value as $type,
            Exact::Small(value) => value as $type,
            Exact::Signed(value) => value as $type,
            Exact::Unsigned(value) => value as $type,
        }
    };
}
pub(super) use exact_as;

impl Exact {
    /// Rounds to odd: truncates, and sets the last bit if anything was lost. Rounding that again
    /// to `f16` or `bf16` gives what one rounding would have, which `half::f16::from_f64` does not.
    #[inline(always)]
    pub(super) fn to_odd_f32(self) -> f32 {
        match self {
            Self::F32(value) => value,
            Self::F64(value) => odd_from_float(value),
            Self::Small(value) => f32::from(value),
            Self::Signed(value) => odd_from_magnitude(value.unsigned_abs()).copysign(value as f32),
            Self::Unsigned(value) => odd_from_magnitude(value),
        }
    }
}

#[inline(always)]
fn odd_from_float(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || value.is_nan() {
        return nearest;
    }
    let rounded_away = f64::from(nearest).abs() > value.abs();
    f32::from_bits((nearest.to_bits() - u32::from(rounded_away)) | 1)
}

#[inline(always)]
fn odd_from_magnitude(value: u64) -> f32 {
    let lost_bits = (u64::BITS - value.leading_zeros()).saturating_sub(f32::MANTISSA_DIGITS);
    let kept = value >> lost_bits;
    ((kept | u64::from(kept << lost_bits != value)) << lost_bits) as f32
}

#[cfg(test)]
mod tests {
    use crate::scalar::{bf16, cast, f16};

    #[test]
    fn a_cast_to_a_half_rounds_once() {
        let above_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        assert_eq!(cast::<f64, f16>(above_a_tie).to_f64(), 1.0 + 2f64.powi(-10));
        assert_eq!(cast::<f64, f16>(1.0 + 2f64.powi(-11)), f16::ONE);
        let above_a_tie = (1i64 << 60) + (1 << 52) + 1;
        assert_eq!(cast::<i64, bf16>(-above_a_tie).to_f64(), -(2f64.powi(60) + 2f64.powi(53)));
        assert_eq!(cast::<f64, bf16>(1e300), bf16::INFINITY);
        assert_eq!(cast::<f64, f16>(-1e-300).to_bits(), f16::NEG_ZERO.to_bits());
    }

    #[test]
    fn casts_follow_as() {
        assert_eq!(cast::<f32, i8>(300.0), 127);
        assert_eq!(cast::<f16, u32>(f16::NAN), 0);
        assert_eq!(cast::<i32, u8>(-1), 255);
        assert_eq!(cast::<i8, u32>(-1), u32::MAX);
        assert_eq!(cast::<u8, f32>(200), 200.0);
        assert_eq!(cast::<usize, f64>(usize::MAX), usize::MAX as f64);
        assert!(cast::<f32, bool>(f32::NAN) && cast::<i64, bool>(1 << 40));
        assert!(!cast::<f64, bool>(-0.0) && cast::<f64, bool>(1e-300));
    }
}
