//! Chooses the values that the tensors hold before the search runs a kernel.

use tilewright_ir::DType;

use super::arithmetic::{Word, word, wrap};
use super::seeds::fraction;

/// One kind of input. Wide integers stay small, so that their sums do not wrap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Contents {
    /// Floats between 0 and 1, which suit any function, and integers that make good positions.
    Positive,
    /// Both signs, with tails, so that the greatest of many stands out.
    Signed,
    /// Few whole numbers, so that there are ties.
    Repeated,
    /// Larger whole numbers, and bytes of any value.
    Wide,
    /// Floats beside which an epsilon shows.
    Tiny,
    /// As `Positive`, but some integers are this length, in case they bound a loop.
    Lengths(i64),
    /// Some elements are this constant of the body, or just past it: a limit, or a special label.
    Around(f64),
}

impl Contents {
    pub const PLAIN: [Self; 5] =
        [Self::Positive, Self::Wide, Self::Repeated, Self::Signed, Self::Tiny];

    /// An element, from scrambled `bits`.
    pub fn element(self, dtype: DType, bits: u64) -> Word {
        let between = |least: i64, most: i64| least + (bits % (most - least + 1) as u64) as i64;
        if let Self::Around(constant) = self
            && bits >> 32 & 3 < 2
        {
            let value = constant + between(0, 2).min(1) as f64 * (between(0, 1) * 2 - 1) as f64;
            return if dtype.is_float() { word(value) } else { wrap(value as i128, dtype) };
        }
        if dtype.is_float() {
            return word(match self {
                Self::Positive | Self::Lengths(_) | Self::Around(_) => 0.05 + 0.9 * fraction(bits),
                Self::Signed => 0.7 * (1.0 / (1e-9 + 0.999_999 * fraction(bits)) - 1.0).ln(),
                Self::Repeated => between(-1, 2) as f64,
                Self::Wide => between(-8, 8) as f64,
                Self::Tiny => 1e-5 * (0.1 + fraction(bits)),
            });
        }
        let least = if matches!(dtype, DType::U8 | DType::U32) { 0 } else { -2 };
        let value = match self {
            Self::Wide if dtype.bytes() == 1 => between(0, 255),
            Self::Wide => between(least, 21),
            Self::Lengths(length) if bits >> 32 & 1 == 0 => length,
            Self::Lengths(_) => between(0, 2),
            Self::Positive | Self::Tiny | Self::Around(_) => between(0, 7),
            Self::Signed => between(least, 5),
            Self::Repeated => between(0, 2),
        };
        wrap(value as i128, dtype)
    }
}
