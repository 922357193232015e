//! Decodes integer arithmetic, logic and bit manipulation.

use super::Decoded;
use super::operands::{Decoder, formula};
use crate::program::{Op, Slot};
use crate::types::{Type, Width};

fn integer_type(d: &mut Decoder) -> Decoded<Type> {
    d.ty_where(|ty| ty.is_integer() && ty.bits() >= 16)
}

/// A binary operation on one integer or on both halves of a pair.
fn elementwise(
    d: &mut Decoder,
    ty: Type,
    f: impl Fn(Width, u64, u64) -> u64 + Send + Sync + 'static,
) -> Decoded<Op> {
    let Type::ShortPair { signed } = ty else {
        let width = ty.width();
        return d.compute([ty; 2], move |[a, b]| f(width, a, b));
    };
    let half = Width::new(16, signed);
    d.compute([ty; 2], move |[a, b]| f(half, a, b) & 0xffff | f(half, a >> 16, b >> 16) << 16)
}

fn single_or_pair(d: &mut Decoder) -> Decoded<Type> {
    d.ty_where(|ty| (ty.is_integer() && ty.bits() >= 16) || matches!(ty, Type::ShortPair { .. }))
}

/// An instruction that reads or writes the carry flag. `f` gives a result one bit wider than `ty`.
fn with_carry(
    d: &mut Decoder,
    ty: Type,
    (target, [a, b, c]): (Slot, [Slot; 3]),
    f: impl Fn([u64; 3], u128) -> u128 + Copy + Send + Sync + 'static,
) -> Op {
    let carry = d.linker.carry();
    let carry_in = if d.name.ends_with('c') { carry } else { d.linker.constant(0) };
    let (slots, bits) = ([a, b, c, carry_in], ty.bits());
    let wide = move |[a, b, c, carry]: [u64; 4]| f([a, b, c], u128::from(carry & 1));
    let mut results = vec![(target, formula(slots, move |x| wide(x) as u64))];
    if d.flag("cc") {
        results.push((carry, formula(slots, move |x| (wide(x) >> bits) as u64)));
    }
    Op::ComputeMany(results)
}

pub(super) fn add(d: &mut Decoder) -> Decoded<Op> {
    let (ty, subtracts) = (single_or_pair(d)?, d.name.starts_with("sub"));
    if d.name.ends_with('c') || d.has("cc") {
        let (target, [a, b], mask) = (d.target()?, d.sources([ty; 2])?, ty.width().mask);
        return Ok(with_carry(d, ty, (target, [a, b, b]), move |[a, b, _], carry| {
            let (a, b) = (u128::from(a & mask), u128::from(b & mask) + carry);
            if subtracts { a.wrapping_sub(b) } else { a + b }
        }));
    }
    match (d.flag("sat"), subtracts) {
        (false, false) => elementwise(d, ty, |_, a, b| a.wrapping_add(b)),
        (false, true) => elementwise(d, ty, |_, a, b| a.wrapping_sub(b)),
        (true, false) => elementwise(d, ty, |w, a, b| w.saturate(w.value(a) + w.value(b))),
        (true, true) => elementwise(d, ty, |w, a, b| w.saturate(w.value(a) - w.value(b))),
    }
}

pub(super) fn multiply(d: &mut Decoder) -> Decoded<Op> {
    let (ty, is_24) = (integer_type(d)?, d.name.ends_with("24"));
    let part = d.one_of(&["lo", "hi", "wide"]).ok_or("`.lo`, `.hi` or `.wide` is missing")?;
    let (target, [a, b]) = (d.target()?, d.sources([ty; 2])?);
    let c = if d.name.starts_with("mad") { d.source(ty)? } else { d.linker.constant(0) };
    let (slots, width) = ([a, b, c], ty.width());
    let factor = if is_24 { Width::new(24, matches!(ty, Type::Signed(_))) } else { width };
    let shift = match part {
        "hi" if is_24 => 16,
        "hi" => ty.bits(),
        _ => 0,
    };
    let product = move |a, b| (factor.value(a).wrapping_mul(factor.value(b)) >> shift) as u64;
    if d.name == "madc" || d.has("cc") {
        return Ok(with_carry(d, ty, (target, slots), move |[a, b, c], carry| {
            u128::from(product(a, b) & width.mask) + u128::from(c & width.mask) + carry
        }));
    }
    let formula = if d.flag("sat") {
        formula(slots, move |[a, b, c]| width.saturate(width.value(product(a, b)) + width.value(c)))
    } else if shift == 0 {
        formula(slots, move |[a, b, c]| {
            factor.extend(a).wrapping_mul(factor.extend(b)).wrapping_add(c)
        })
    } else {
        formula(slots, move |[a, b, c]| product(a, b).wrapping_add(c))
    };
    Ok(Op::Compute(target, formula))
}

/// Division by zero is unspecified and does not fault. It gives all ones here.
fn divide(width: Width, signed: bool, a: u64, b: u64) -> (u64, u64) {
    match (width.extend(a), width.extend(b)) {
        (_, 0) => (u64::MAX, u64::MAX),
        (a, b) if signed => {
            let (a, b) = (a as i64, b as i64);
            (a.wrapping_div(b) as u64, a.wrapping_rem(b) as u64)
        }
        (a, b) => (a / b, a % b),
    }
}

pub(super) fn other(d: &mut Decoder) -> Decoded<Op> {
    if let "min" | "max" = d.name {
        let (ty, largest, relu) = (single_or_pair(d)?, d.name == "max", d.flag("relu"));
        return elementwise(d, ty, move |w, a, b| {
            let chosen = if (w.rank(a) > w.rank(b)) == largest { a } else { b };
            if relu && w.rank(chosen) < w.rank(0) { 0 } else { chosen }
        });
    }
    let ty = integer_type(d)?;
    let (w, signed) = (ty.width(), matches!(ty, Type::Signed(_)));
    match d.name {
        "div" => d.compute([ty; 2], move |[a, b]| divide(w, signed, a, b).0),
        "rem" => d.compute([ty; 2], move |[a, b]| divide(w, signed, a, b).1),
        "abs" => d.compute([ty], move |[a]| (w.extend(a) as i64).unsigned_abs()),
        "neg" => d.compute([ty], |[a]| a.wrapping_neg()),
        _ => d.compute([ty; 3], move |[a, b, c]| w.rank(a).abs_diff(w.rank(b)).wrapping_add(c)),
    }
}

pub(super) fn dot_product(d: &mut Decoder) -> Decoded<Op> {
    let (terms, skipped) = match d.name {
        "dp4a" => (4, 0),
        _ => (2, d.required_choice(&[("lo", 0), ("hi", 16)])?),
    };
    let a_bits = 32 / terms;
    let mut width =
        |bits| d.required_choice(&[("s32", true), ("u32", false)]).map(|s| Width::new(bits, s));
    let (left, right) = (width(a_bits)?, width(8)?);
    d.compute([Type::B32; 3], move |[a, b, c]| {
        let term =
            |i| left.extend(a >> (i * a_bits)).wrapping_mul(right.extend(b >> (skipped + 8 * i)));
        (0..terms).map(term).fold(c, u64::wrapping_add)
    })
}

pub(super) fn logic(d: &mut Decoder) -> Decoded<Op> {
    let ty = d.ty_where(|ty| ty.is_integer() || ty == Type::Pred)?;
    let mask = ty.width().mask;
    match d.name {
        "and" => d.compute([ty; 2], |[a, b]| a & b),
        "or" => d.compute([ty; 2], |[a, b]| a | b),
        "xor" => d.compute([ty; 2], |[a, b]| a ^ b),
        "not" => d.compute([ty], |[a]| !a),
        "cnot" => d.compute([ty], move |[a]| (a & mask == 0).into()),
        _ => d.compute([ty; 4], |[a, b, c, table]| {
            let literal = |x: u64, wanted: u64| if wanted != 0 { x } else { !x };
            let minterm = |i: u64| literal(a, i & 4) & literal(b, i & 2) & literal(c, i & 1);
            (0..8).filter(|i| table >> i & 1 != 0).fold(0, |result, i| result | minterm(i))
        }),
    }
}

pub(super) fn shift(d: &mut Decoder) -> Decoded<Op> {
    let ty = integer_type(d)?;
    let w = ty.width();
    match (d.name, ty) {
        ("shl", _) => d.compute([ty; 2], |[a, n]| a.unbounded_shl(n as u32)),
        ("shr", Type::Signed(_)) => {
            d.compute([ty; 2], move |[a, n]| (w.extend(a) as i64 >> (n as u32).min(63)) as u64)
        }
        ("shr", _) => d.compute([ty; 2], move |[a, n]| (a & w.mask).unbounded_shr(n as u32)),
        (_, Type::B32) => {
            let (left, limit) = (d.required_choice(&[("l", true), ("r", false)])?, limiter(d)?);
            d.compute([ty; 3], move |[low, high, n]| {
                let both = high << 32 | low & w.mask;
                if left { both << limit(n) >> 32 } else { both >> limit(n) }
            })
        }
        _ => d.unsupported(),
    }
}

/// Brings a count of bits into range, as `.clamp` or `.wrap` asks.
fn limiter(d: &mut Decoder) -> Decoded<impl Fn(u64) -> u32 + Copy + use<>> {
    let clamps = d.required_choice(&[("clamp", true), ("wrap", false)])?;
    Ok(move |n: u64| if clamps { (n as u32).min(32) } else { n as u32 & 31 })
}

pub(super) fn scan_bits(d: &mut Decoder) -> Decoded<Op> {
    let ty = integer_type(d)?;
    let (w, bits) = (ty.width(), ty.bits());
    match d.name {
        "popc" => d.compute([ty], move |[a]| (a & w.mask).count_ones().into()),
        "clz" => d.compute([ty], move |[a]| ((a & w.mask).leading_zeros() + bits - 64).into()),
        "brev" => d.compute([ty], move |[a]| a.reverse_bits() >> (64 - bits)),
        "bfind" => {
            let as_shift = d.flag("shiftamt");
            d.compute([ty], move |[a]| {
                let magnitude = if w.value(a) < 0 { !a } else { a } & w.mask;
                let position = magnitude.checked_ilog2();
                position.map_or(u32::MAX, |p| if as_shift { bits - 1 - p } else { p }).into()
            })
        }
        _ => {
            d.compute([ty; 3], |[mask, base, offset]| nth_set_bit(mask, base as u32, offset as i32))
        }
    }
}

fn nth_set_bit(mask: u64, base: u32, offset: i32) -> u64 {
    let mut set = (0..32).filter(|&bit| mask >> bit & 1 != 0);
    let found = match offset {
        0 => set.find(|&bit| bit == base),
        1.. => set.filter(|&bit| bit >= base).nth(offset as usize - 1),
        _ => set.rev().filter(|&bit| bit <= base).nth(offset.unsigned_abs() as usize - 1),
    };
    found.unwrap_or(u32::MAX).into()
}

fn low_bits(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

/// The `length` bits from `start` of a value that is extended without end.
fn extract(value: i128, start: u32, length: u32, signed: bool) -> u64 {
    match length {
        0 => 0,
        _ => Width::new(length.min(64), signed).extend((value >> start.min(127)) as u64),
    }
}

pub(super) fn bit_field(d: &mut Decoder) -> Decoded<Op> {
    let ty = integer_type(d)?;
    let (w, signed) = (ty.width(), matches!(ty, Type::Signed(_)));
    let byte = |x: u64| u32::from(x as u8);
    match d.name {
        "bfe" => {
            d.compute([ty; 3], move |[a, at, n]| extract(w.value(a), byte(at), byte(n), signed))
        }
        "bfi" => d.compute([ty; 4], move |[field, into, at, n]| {
            let mask = low_bits(byte(n)).unbounded_shl(byte(at));
            into & !mask | field.unbounded_shl(byte(at)) & mask
        }),
        "bmsk" => {
            let limit = limiter(d)?;
            d.compute([ty; 2], move |[at, n]| low_bits(limit(n)) << limit(at))
        }
        _ => {
            let limit = limiter(d)?;
            d.compute([ty; 2], move |[a, n]| extract(w.value(a), 0, limit(n), signed))
        }
    }
}

pub(super) fn permute(d: &mut Decoder) -> Decoded<Op> {
    d.require(&["b32"])?;
    // Each named mode is four selectors, chosen by the operand's two low bits.
    let mode = d.choice(&[
        ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
        ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
        ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
        ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
        ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
        ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
    ]);
    d.compute([Type::B32; 3], move |[a, b, c]| {
        let bytes = (b << 32 | a & 0xffff_ffff).to_le_bytes();
        let selectors = mode.map_or(c, |mode: [u64; 4]| mode[c as usize & 3]);
        let pick = |i: usize| {
            let selector = selectors as usize >> (4 * i);
            let byte = bytes[selector & 7];
            if selector & 8 != 0 { (byte as i8 >> 7) as u8 } else { byte }
        };
        u32::from_le_bytes(std::array::from_fn(pick)).into()
    })
}
