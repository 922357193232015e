//! Decodes `cvt`, which converts between all the integer and float types.

use super::Decoded;
use super::float::Style;
use super::operands::Decoder;
use crate::number::{Format, Real, Rounding, f32_bits};
use crate::program::Op;
use crate::types::Type;

pub(super) fn cvt(d: &mut Decoder) -> Decoded<Op> {
    if d.flag("pack") {
        return pack(d);
    }
    let (to, from) = (d.ty()?, d.ty()?);
    let (to_width, from_width) = (to.width(), from.width());
    match (to, from) {
        _ if to.is_integer() && from.is_integer() => match d.flag("sat") {
            true => d.compute([from], move |[a]| to_width.saturate(from_width.value(a))),
            false => d.compute([from], move |[a]| to_width.extend(from_width.extend(a))),
        },
        (_, Type::Float(format)) if to.is_integer() => to_integer(d, to, format),
        (Type::Float(format), _) if from.is_integer() => {
            let style = style_for(d, format)?;
            d.compute([from], move |[a]| style.write(format, Real::integer(from_width.value(a))))
        }
        _ => between_floats(d, to, from),
    }
}

fn integer_rounding(d: &mut Decoder) -> Option<Rounding> {
    use Rounding::*;
    d.choice(&[("rni", NearestEven), ("rzi", Zero), ("rmi", Down), ("rpi", Up)])
}

fn style_for(d: &mut Decoder, target: Format) -> Decoded<Style> {
    let mut style = Style::parse(d);
    style.finite = d.flag("satfinite");
    if d.flag("rna") {
        style.rounding = Rounding::NearestAway;
    }
    if matches!(target, Format::E4M3 | Format::E5M2) && !style.finite {
        return Err("a conversion to an 8-bit float needs `.satfinite`".into());
    }
    Ok(style)
}

fn to_integer(d: &mut Decoder, to: Type, from: Format) -> Decoded<Op> {
    let rounding = integer_rounding(d).ok_or("an integer rounding mode is missing")?;
    let (style, width) = (Style::parse(d).flushing_if(from == Format::F32), to.width());
    // NaN gives zero, unless either type is 64 bits wide.
    let is_wide = from == Format::F64 || to.bits() == 64;
    let for_nan = if is_wide { width.extend(1 << (to.bits() - 1)) } else { 0 };
    d.compute([Type::Float(from)], move |[a]| match style.read(from, a) {
        value if value.is_nan() => for_nan,
        value => width.saturate(rounding.to_integer(value) as i128),
    })
}

fn between_floats(d: &mut Decoder, to_type: Type, from_type: Type) -> Decoded<Op> {
    let (Some(to), Some(from)) = (to_type.format(), from_type.format()) else {
        return d.unsupported();
    };
    let is_widening =
        to_type == Type::F32 && matches!(from_type, Type::Float(_)) && from.bits() == 16;
    if is_widening && !["ftz", "sat"].iter().any(|modifier| d.has(modifier)) {
        return d.compute([from_type], move |[a]| f32_bits(from.to_f32(a)));
    }
    let (integral, style) = (integer_rounding(d), style_for(d, to)?);
    // `.ftz` concerns f32 alone.
    let (input, output) =
        (style.flushing_if(from == Format::F32), style.flushing_if(to == Format::F32));
    let convert = move |bits| {
        let value = input.read(from, bits);
        output.write(to, integral.map_or(value, |rounding| rounding.to_integer(value)).into())
    };
    let (to_bits, from_bits) = (to.bits(), from.bits());
    match (to_type, from_type) {
        (Type::Float(_), Type::Float(_)) => d.compute([from_type], move |[a]| convert(a)),
        (Type::FloatPair(_), Type::Float(_)) => {
            d.compute([from_type; 2], move |[high, low]| convert(high) << to_bits | convert(low))
        }
        (Type::FloatPair(_), _) => {
            d.compute([from_type], move |[a]| convert(a >> from_bits) << to_bits | convert(a))
        }
        _ => d.unsupported(),
    }
}

/// `cvt.pack`: saturates two integers and shifts them into the low end of a third.
fn pack(d: &mut Decoder) -> Decoded<Op> {
    d.require(&["sat"])?;
    let to = d.ty_where(|ty| ty.is_integer() && ty.bits() <= 16)?;
    d.require(&["s32"])?;
    let (width, bits) = (to.width(), to.bits());
    let narrow = move |x: u64| width.saturate((x as i32).into()) & width.mask;
    let pair = move |a, b| narrow(a) << bits | narrow(b);
    match d.flag("b32") {
        true => d.compute([Type::B32; 3], move |[a, b, c]| c << (2 * bits) | pair(a, b)),
        false => d.compute([Type::B32; 2], move |[a, b]| pair(a, b)),
    }
}
