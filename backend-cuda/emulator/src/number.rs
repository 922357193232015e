//! Describes the floating-point formats, and does their arithmetic in each of PTX's rounding modes.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    E4M3,
    E5M2,
    F16,
    BF16,
    /// An `f32` whose 13 low bits do not count.
    TF32,
    F32,
    F64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rounding {
    NearestEven,
    NearestAway,
    Zero,
    Down,
    Up,
}

impl Rounding {
    pub fn to_integer(self, value: f64) -> f64 {
        match self {
            Rounding::NearestEven => value.round_ties_even(),
            Rounding::NearestAway => value.round(),
            Rounding::Zero => value.trunc(),
            Rounding::Down => value.floor(),
            Rounding::Up => value.ceil(),
        }
    }

    /// Whether this is a directed mode that rounds a value of this sign away from zero.
    fn is_outward(self, negative: bool) -> bool {
        self == if negative { Rounding::Down } else { Rounding::Up }
    }

    fn is_nearest(self) -> bool {
        matches!(self, Rounding::NearestEven | Rounding::NearestAway)
    }
}

/// A real number as the nearest `f64` and the sign of what is left over: enough to round it
/// correctly to any format in any mode.
#[derive(Clone, Copy)]
pub(crate) struct Real {
    pub nearest: f64,
    excess: f64,
}

impl From<f64> for Real {
    #[inline]
    fn from(nearest: f64) -> Real {
        Real { nearest, excess: 0.0 }
    }
}

#[inline]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

impl Real {
    #[inline]
    fn new(nearest: f64, excess: f64, finite_inputs: bool) -> Real {
        let excess = match (finite_inputs, nearest.is_infinite()) {
            (true, true) => -nearest,
            (true, false) if !excess.is_nan() => excess,
            _ => 0.0,
        };
        Real { nearest, excess }
    }

    pub fn integer(value: i128) -> Real {
        let nearest = value as f64;
        Real { nearest, excess: (value - nearest as i128) as f64 }
    }

    #[inline]
    pub fn sum(a: f64, b: f64, rounding: Rounding) -> Real {
        let (nearest, excess) = two_sum(a, b);
        // Terms that cancel give -0 when rounding down.
        let nearest = if rounding == Rounding::Down { -(-a - b) } else { nearest };
        Real::new(nearest, excess, a.is_finite() && b.is_finite())
    }

    pub fn product(a: f64, b: f64) -> Real {
        let nearest = a * b;
        // The residue of a tiny product would underflow, so scale it up first.
        let scale = if nearest.abs() < 1e-280 { 2f64.powi(600) } else { 1.0 };
        let (small, large) = if a.abs() < b.abs() { (a, b) } else { (b, a) };
        let excess = match nearest == 0.0 && small != 0.0 {
            true => nearest.signum(),
            false => (small * scale).mul_add(large, -nearest * scale),
        };
        Real::new(nearest, excess, a.is_finite() && b.is_finite())
    }

    /// `a * b + c`, by Boldo and Muller's exact error of the fused operation.
    pub fn fused(a: f64, b: f64, c: f64, rounding: Rounding) -> Real {
        let nearest = match rounding {
            Rounding::Down => -(-a).mul_add(b, -c),
            _ => a.mul_add(b, c),
        };
        let high = a * b;
        let (partial, rest) = two_sum(c, a.mul_add(b, -high));
        let (total, low) = two_sum(high, partial);
        let excess = (total - nearest) + low + rest;
        Real::new(nearest, excess, a.is_finite() && b.is_finite() && c.is_finite())
    }

    pub fn quotient(a: f64, b: f64) -> Real {
        let nearest = a / b;
        let scale = if a.abs() < 1e-280 { 2f64.powi(200) } else { 1.0 };
        let excess = (-nearest * scale).mul_add(b, a * scale) * b.signum();
        Real::new(nearest, excess, a.is_finite() && b.is_finite() && b != 0.0)
    }

    pub fn square_root(a: f64) -> Real {
        let nearest = a.sqrt();
        let scale = if a < 1e-280 { 2f64.powi(100) } else { 1.0 };
        let excess = (-nearest * scale).mul_add(nearest * scale, a * scale * scale);
        Real::new(nearest, excess, a.is_finite())
    }

    /// The other `f64` that the number lies next to.
    fn neighbour(self) -> f64 {
        if self.excess > 0.0 { self.nearest.next_up() } else { self.nearest.next_down() }
    }

    fn to_f64(self, rounding: Rounding) -> f64 {
        let moves = match rounding {
            _ if self.excess == 0.0 => false,
            Rounding::NearestEven | Rounding::NearestAway => false,
            Rounding::Zero => self.nearest != 0.0 && (self.excess > 0.0) != (self.nearest > 0.0),
            Rounding::Down => self.excess < 0.0,
            Rounding::Up => self.excess > 0.0,
        };
        if moves { self.neighbour() } else { self.nearest }
    }

    /// Rounds to odd, after which rounding to a narrower format is as good as rounding once.
    #[inline]
    fn to_odd(self) -> f64 {
        let is_even = self.nearest.to_bits() & 1 == 0;
        if self.excess != 0.0 && is_even { self.neighbour() } else { self.nearest }
    }
}

#[inline]
pub(crate) fn f32_of(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

/// The bits of a result. The GPU has one NaN, whatever the operands' payloads.
#[inline]
pub(crate) fn f32_bits(value: f32) -> u64 {
    u64::from(if value.is_nan() { 0x7fff_ffff } else { value.to_bits() })
}

#[inline]
pub(crate) fn f16_to_f32(bits: u64) -> f32 {
    let (sign, magnitude) = ((bits as u32 & 0x8000) << 16, (bits as u32 & 0x7fff) << 13);
    let value = match magnitude >> 23 {
        0 => (magnitude >> 13) as f32 / (1 << 24) as f32,
        31 => f32::from_bits(magnitude | 0x7f80_0000),
        _ => f32::from_bits(magnitude + (112 << 23)),
    };
    f32::from_bits(value.to_bits() | sign)
}

impl Format {
    pub fn named(name: &str) -> Option<Format> {
        Some(match name {
            "e4m3" => Format::E4M3,
            "e5m2" => Format::E5M2,
            "f16" => Format::F16,
            "bf16" => Format::BF16,
            "tf32" => Format::TF32,
            "f32" => Format::F32,
            "f64" => Format::F64,
            _ => return None,
        })
    }

    /// The bits of the exponent, of the fraction, and of the padding below it.
    #[inline]
    fn fields(self) -> (u32, u32, u32) {
        match self {
            Format::E4M3 => (4, 3, 0),
            Format::E5M2 => (5, 2, 0),
            Format::F16 => (5, 10, 0),
            Format::BF16 => (8, 7, 0),
            Format::TF32 => (8, 10, 13),
            Format::F32 => (8, 23, 0),
            Format::F64 => (11, 52, 0),
        }
    }

    #[inline]
    pub fn bits(self) -> u32 {
        let (exponent, fraction, padding) = self.fields();
        1 + exponent + fraction + padding
    }

    #[inline]
    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub fn nan(self) -> u64 {
        self.sign_bit() - 1
    }

    /// Replaces a subnormal by a zero of its sign.
    #[inline]
    pub fn flush(self, bits: u64) -> u64 {
        let (_, fraction, padding) = self.fields();
        let is_subnormal = (bits & (self.sign_bit() - 1)) >> (fraction + padding) == 0;
        if is_subnormal { bits & self.sign_bit() } else { bits }
    }

    #[inline]
    pub fn flush_if(self, flushes: bool, bits: u64) -> u64 {
        if flushes { self.flush(bits) } else { bits }
    }

    #[inline]
    pub fn to_f32(self, bits: u64) -> f32 {
        match self {
            Format::E4M3 if bits & 0x7f == 0x7f => f32::NAN,
            Format::E4M3 => f16_to_f32((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256.0,
            Format::E5M2 => f16_to_f32(bits << 8),
            Format::F16 => f16_to_f32(bits),
            Format::BF16 => f32_of(bits << 16),
            Format::TF32 => f32_of(bits & !0x1fff),
            Format::F32 => f32_of(bits),
            Format::F64 => f64::from_bits(bits) as f32,
        }
    }

    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Format::F64 => f64::from_bits(bits),
            _ => self.to_f32(bits).into(),
        }
    }

    pub fn nearest(self, value: f64) -> u64 {
        self.encode(value.into(), Rounding::NearestEven, false)
    }

    /// Rounds to this format. With `finite`, what is too large becomes the largest finite value.
    #[inline]
    pub fn encode(self, real: Real, rounding: Rounding, finite: bool) -> u64 {
        if real.nearest.is_nan() {
            return self.nan();
        }
        if self == Format::F64 {
            return real.to_f64(rounding).to_bits();
        }
        let value = real.to_odd();
        let negative = value.is_sign_negative();
        let (exponent_bits, fraction_bits, padding) = self.fields();
        let largest = match self {
            Format::E4M3 => 0x7e,
            _ => (((1 << exponent_bits) - 1) << fraction_bits) - 1,
        };
        let overflows = rounding.is_nearest() || rounding.is_outward(negative);
        let limit = largest + u64::from(!finite && (overflows || value.is_infinite()));
        let magnitude = self.round_magnitude(value, rounding).min(limit);
        (magnitude << padding) | (u64::from(negative) * self.sign_bit())
    }

    /// The exponent and fraction fields of `value`, as if the exponent had no upper bound.
    #[inline]
    fn round_magnitude(self, value: f64, rounding: Rounding) -> u64 {
        let (exponent_bits, fraction_bits, _) = self.fields();
        let bits = value.abs().to_bits();
        let significand = bits & ((1 << 52) - 1) | u64::from(bits >> 52 != 0) << 52;
        let exponent = (bits >> 52).max(1) as i64 - 1023;
        let above_subnormal = exponent - (2 - (1 << (exponent_bits - 1)));
        let shift = (i64::from(52 - fraction_bits) - above_subnormal.min(0)).min(63);
        let (kept, dropped) = (significand >> shift, significand & ((1 << shift) - 1));
        let half = 1 << (shift - 1);
        let up = match rounding {
            Rounding::NearestEven => dropped + (kept & 1) > half,
            Rounding::NearestAway => dropped >= half,
            _ => dropped != 0 && rounding.is_outward(value.is_sign_negative()),
        };
        ((above_subnormal.max(0) as u64) << fraction_bits) + kept + u64::from(up)
    }
}

/// The smaller or larger number, where -0 is below +0 and a NaN loses.
#[inline]
pub(crate) fn extremum(a: f64, b: f64, largest: bool) -> f64 {
    let keeps_a = b.is_nan() || (!a.is_nan() && a.total_cmp(&b).is_gt() == largest);
    if keeps_a { a } else { b }
}

/// The value of up to eight little-endian bytes.
#[inline]
pub(crate) fn from_bytes(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)),
    }
}

/// Stores the low bytes of `value`, and says whether that changed anything.
#[inline]
pub(crate) fn to_bytes(value: u64, bytes: &mut [u8]) -> bool {
    let before = from_bytes(bytes);
    match bytes.len() {
        2 => bytes.copy_from_slice(&(value as u16).to_le_bytes()),
        4 => bytes.copy_from_slice(&(value as u32).to_le_bytes()),
        length => bytes.copy_from_slice(&value.to_le_bytes()[..length]),
    }
    before != from_bytes(bytes)
}
