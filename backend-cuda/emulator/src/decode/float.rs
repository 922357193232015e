//! Decodes floating-point arithmetic. Results are correctly rounded, even where the ISA allows an
//! approximation.

use super::Decoded;
use super::operands::Decoder;
use crate::number::{Format, Real, Rounding, extremum, f32_bits, f32_of};
use crate::program::{Formula, Op, Slot};
use crate::types::Type;

/// The modifiers that say how operands are read and a result is stored.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub rounding: Rounding,
    flush: bool,
    saturate: bool,
    relu: bool,
    pub finite: bool,
}

impl Style {
    pub fn parse(d: &mut Decoder) -> Style {
        Style {
            rounding: d.rounding().unwrap_or(Rounding::NearestEven),
            flush: d.flag("ftz"),
            saturate: d.flag("sat"),
            relu: d.flag("relu"),
            finite: false,
        }
    }

    /// The same, flushing subnormals only if `flushes`.
    pub fn flushing_if(self, flushes: bool) -> Style {
        Style { flush: self.flush && flushes, ..self }
    }

    fn is_plain(self) -> bool {
        self.rounding == Rounding::NearestEven && !(self.flush || self.saturate || self.relu)
    }

    #[inline]
    pub fn read(self, format: Format, bits: u64) -> f64 {
        format.decode(format.flush_if(self.flush, bits))
    }

    pub fn write(self, format: Format, mut real: Real) -> u64 {
        let value = real.nearest;
        if (self.saturate && value.is_nan()) || ((self.saturate || self.relu) && value <= 0.0) {
            return 0;
        }
        if self.saturate && value > 1.0 {
            real = 1.0.into();
        }
        let bits = format.encode(real, self.rounding, self.finite);
        format.flush_if(self.flush, bits)
    }
}

fn float_type(d: &mut Decoder) -> Decoded<(Type, Format)> {
    use Format::*;
    let ty = d.ty()?;
    match ty.format() {
        Some(format @ (F16 | BF16 | F32 | F64)) => Ok((ty, format)),
        _ => d.unsupported(),
    }
}

/// Applies a function of bit patterns to a float, or to each float of a pair.
fn on_bits<const N: usize>(
    d: &mut Decoder,
    ty: Type,
    f: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Decoded<Op> {
    let Type::FloatPair(format) = ty else {
        return d.compute([ty; N], f);
    };
    let (bits, mask) = (format.bits(), Type::Float(format).width().mask);
    d.compute([ty; N], move |x| f(x) & mask | f(x.map(|pair| pair >> bits)) << bits)
}

fn on_values<const N: usize>(
    d: &mut Decoder,
    (ty, format): (Type, Format),
    style: Style,
    f: impl Fn([f64; N]) -> Real + Send + Sync + 'static,
) -> Decoded<Op> {
    on_bits(d, ty, move |x| style.write(format, f(x.map(|bits| style.read(format, bits)))))
}

/// The host's own arithmetic, for `f32` with no modifiers.
fn on_f32<const N: usize>(
    d: &mut Decoder,
    f: impl Fn([f32; N]) -> f32 + Send + Sync + 'static,
) -> Decoded<Op> {
    d.compute([Type::F32; N], move |x| f32_bits(f(std::array::from_fn(|i| f32_of(x[i])))))
}

pub(super) fn arithmetic(d: &mut Decoder) -> Decoded<Op> {
    let (ty, style) = (float_type(d)?, Style::parse(d));
    if ty.0 == Type::F32
        && let Some(narrow) = d.choice(&[("f16", Format::F16), ("bf16", Format::BF16)])
    {
        return mixed_precision(d, narrow, style);
    }
    let (is_plain_f32, rounding) = (ty.0 == Type::F32 && style.is_plain(), style.rounding);
    match d.name {
        "add" if is_plain_f32 => on_f32(d, |[a, b]| a + b),
        "sub" if is_plain_f32 => on_f32(d, |[a, b]| a - b),
        "mul" if is_plain_f32 => on_f32(d, |[a, b]| a * b),
        _ if is_plain_f32 => Ok(Op::Compute(d.target()?, fused_f32(d.sources([Type::F32; 3])?))),
        "add" => on_values(d, ty, style, move |[a, b]| Real::sum(a, b, rounding)),
        "sub" => on_values(d, ty, style, move |[a, b]| Real::sum(a, -b, rounding)),
        "mul" if ty.0 == Type::F64 => on_values(d, ty, style, |[a, b]| Real::product(a, b)),
        _ if ty.0 == Type::F64 => {
            on_values(d, ty, style, move |[a, b, c]| Real::fused(a, b, c, rounding))
        }
        // A product of narrower floats is exact in f64.
        "mul" => on_values(d, ty, style, |[a, b]| (a * b).into()),
        _ => on_values(d, ty, style, move |[a, b, c]| Real::sum(a * b, c, rounding)),
    }
}

/// `fma.rn.f32`. The host's `mul_add` is a call unless the build targets FMA, so this works in
/// `f64`, which vectorises. Rounding twice goes wrong only at a tie or for a subnormal result.
fn fused_f32(slots: [Slot; 3]) -> Formula {
    Box::new(move |registers| {
        let [a, b, c] = slots.map(|slot| &registers[slot]);
        let operands = |lane: usize| (f32_of(a[lane]), f32_of(b[lane]), f32_of(c[lane]));
        let (mut result, mut is_doubtful) = ([0; 32], false);
        for (lane, bits) in result.iter_mut().enumerate() {
            let (a, b, c) = operands(lane);
            let sum = f64::from(a) * f64::from(b) + f64::from(c);
            let is_normal = (sum.abs() >= f32::MIN_POSITIVE.into()) | (sum == 0.0);
            is_doubtful |= !is_normal | ((sum.to_bits() as u32) << 3 == 1 << 31);
            *bits = (sum as f32).to_bits().into();
        }
        if is_doubtful {
            result = std::array::from_fn(operands).map(|(a, b, c)| f32_bits(a.mul_add(b, c)));
        }
        result
    })
}

/// An `f32` sum whose first term is a narrower float, or the product of two.
fn mixed_precision(d: &mut Decoder, narrow: Format, style: Style) -> Decoded<Op> {
    let sum = move |a: f64, c: f64| style.write(Format::F32, Real::sum(a, c, style.rounding));
    let (ty, wide) = (Type::Float(narrow), |bits| Format::F32.decode(bits));
    match d.name {
        "add" => d.compute([ty, Type::F32], move |[a, c]| sum(narrow.decode(a), wide(c))),
        "sub" => d.compute([ty, Type::F32], move |[a, c]| sum(narrow.decode(a), -wide(c))),
        "fma" => d.compute([ty, ty, Type::F32], move |[a, b, c]| {
            sum(narrow.decode(a) * narrow.decode(b), wide(c))
        }),
        _ => d.unsupported(),
    }
}

pub(super) fn sign_and_class(d: &mut Decoder) -> Decoded<Op> {
    let ((ty, format), flush) = (float_type(d)?, d.flag("ftz"));
    let sign = format.sign_bit();
    let read = move |bits| format.flush_if(flush, bits);
    match d.name {
        "abs" => on_bits(d, ty, move |[a]| read(a) & !sign),
        "neg" => on_bits(d, ty, move |[a]| read(a) ^ sign),
        "copysign" => on_bits(d, ty, move |[a, b]| a & sign | b & !sign),
        _ => {
            // Sets of classes: zero or normal, subnormal, infinite, NaN, from bit 0.
            let classes = d.required_choice(&[
                ("normal", 0b0001u64),
                ("subnormal", 0b0010),
                ("finite", 0b0011),
                ("infinite", 0b0100),
                ("number", 0b0111),
                ("notanumber", 0b1000),
            ])?;
            d.compute([ty], move |[a]| {
                let class = match format.decode(a) {
                    value if value.is_nan() => 3,
                    value if value.is_infinite() => 2,
                    value => u32::from(value != format.decode(format.flush(a))),
                };
                classes >> class & 1
            })
        }
    }
}

pub(super) fn min_max(d: &mut Decoder) -> Decoded<Op> {
    let (ty, style, largest) = (float_type(d)?, Style::parse(d), d.name == "max");
    let (keeps_nan, xor_sign, absolute) = (d.flag("NaN"), d.flag("xorsign"), d.flag("abs"));
    let pick = move |a: f64, b: f64| {
        if keeps_nan && (a.is_nan() || b.is_nan()) {
            return f64::NAN;
        }
        let negates = xor_sign && a.is_sign_negative() != b.is_sign_negative();
        let (a, b) = if absolute { (a.abs(), b.abs()) } else { (a, b) };
        if negates { -extremum(a, b, largest) } else { extremum(a, b, largest) }
    };
    match d.remaining().len() {
        4 => on_values(d, ty, style, move |[a, b, c]| pick(pick(a, b), c).into()),
        _ if ty.0 == Type::F32 && style.is_plain() => {
            on_f32(d, move |[a, b]| pick(a.into(), b.into()) as f32)
        }
        _ => on_values(d, ty, style, move |[a, b]| pick(a, b).into()),
    }
}

pub(super) fn divide_or_root(d: &mut Decoder) -> Decoded<Op> {
    let (ty, style) = (float_type(d)?, Style::parse(d));
    let is_approximate = d.one_of(&["approx", "full"]) == Some("approx");
    match d.name {
        // It multiplies by a reciprocal, which underflows to zero for a huge divisor.
        "div" if is_approximate => on_values(d, ty, style, |[a, b]| match b.abs() {
            magnitude if magnitude > 2f64.powi(126) => (a * 0f64.copysign(b)).into(),
            _ => (a / b).into(),
        }),
        "div" if ty.0 == Type::F32 && style.is_plain() => on_f32(d, |[a, b]| a / b),
        "div" => on_values(d, ty, style, |[a, b]| Real::quotient(a, b)),
        "rcp" => on_values(d, ty, style, |[a]| Real::quotient(1.0, a)),
        _ => on_values(d, ty, style, |[a]| Real::square_root(a)),
    }
}

pub(super) fn approximate(d: &mut Decoder) -> Decoded<Op> {
    d.require(&["approx"])?;
    let (ty, style) = (float_type(d)?, Style::parse(d));
    let function: fn(f64) -> f64 = match d.name {
        "rsqrt" => |x| 1.0 / x.sqrt(),
        "sin" => f64::sin,
        "cos" => f64::cos,
        "lg2" => f64::log2,
        "ex2" => f64::exp2,
        _ => f64::tanh,
    };
    on_values(d, ty, style, move |[a]| function(a).into())
}
