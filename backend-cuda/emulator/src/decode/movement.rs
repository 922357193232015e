//! Decodes moves, address conversions, comparisons and selections.

use std::cmp::Ordering;

use super::Decoded;
use super::operands::{Decoder, formula, holds};
use crate::memory::Region;
use crate::number::Format;
use crate::program::{Formula, Op, SINK, Slot};
use crate::ptx::ast::Operand;
use crate::types::{Space, Type, Width};

const CLOCKS: [&str; 4] = ["%clock", "%clock64", "%globaltimer", "%globaltimer_lo"];

pub(super) fn mov(d: &mut Decoder) -> Decoded<Op> {
    let ty = d.ty()?;
    let part = |parts: &[Operand]| match (parts.len(), ty) {
        (count @ (1 | 2 | 4), Type::Bits(bits @ 16..)) => Ok(bits / count as u32),
        _ => Err("only a bit type can be packed, from 2 or 4 parts"),
    };
    match d.remaining() {
        [Operand::Vector(parts), _] => {
            let (bits, targets) = (part(parts)?, d.target_vector(parts.len())?);
            let whole = d.source(ty)?;
            let unpack = |(i, target)| (target, formula([whole], move |[x]| x >> (i * bits)));
            Ok(Op::ComputeMany((0..).zip(targets).map(unpack).collect()))
        }
        [_, Operand::Vector(parts)] => {
            let (bits, target) = (part(parts)?, d.target()?);
            let mut sources = d.source_vector(parts.len(), Type::Bits(bits))?;
            sources.resize(4, d.linker.constant(0));
            let mask = Width::new(bits, false).mask;
            let pack = move |parts: [u64; 4]| {
                parts.iter().rev().fold(0, |all: u64, part| all.wrapping_shl(bits) | part & mask)
            };
            Ok(Op::Compute(target, formula(std::array::from_fn(|i| sources[i]), pack)))
        }
        [_, Operand::Name(name, 0)] if CLOCKS.contains(name) => {
            let target = d.target()?;
            d.operand().map(|_| Op::Clock(target))
        }
        _ => {
            let (target, (source, offset)) = (d.target()?, value_or_address(d, ty)?);
            Ok(Op::Compute(target, formula([source], move |[x]| x.wrapping_add(offset))))
        }
    }
}

fn value_or_address(d: &mut Decoder, ty: Type) -> Decoded<(Slot, u64)> {
    match d.operand()? {
        Operand::Name(name, offset) => d.based(name, *offset).map(|found| (found.0, found.1)),
        operand => Ok((d.read(operand, ty)?, 0)),
    }
}

pub(super) fn cvta(d: &mut Decoder) -> Decoded<Op> {
    let (to_space, space) = (d.flag("to"), d.space().ok_or("a state space is missing")?);
    d.require(&["u64"])?;
    let (target, (source, offset)) = (d.target()?, value_or_address(d, Type::B64)?);
    // Addresses within a window are 32 bits wide.
    let mask = if space == Space::Global { u64::MAX } else { u32::MAX.into() };
    let convert = move |[x, window]: [u64; 2]| match to_space {
        true => x.wrapping_add(offset).wrapping_sub(window),
        false => (x.wrapping_add(offset) & mask).wrapping_add(window),
    };
    Ok(Op::Compute(target, formula([source, d.window(space)], convert)))
}

pub(super) fn isspacep(d: &mut Decoder) -> Decoded<Op> {
    let space = d.space().ok_or("a state space is missing")?;
    let slots = [d.target()?, d.source(Type::B64)?, d.window(Space::Const)];
    let test = move |[address, constants]: [u64; 2]| {
        let region = Region::of(address);
        let found = if region == Region::of(constants) { Space::Const } else { region.space() };
        u64::from(found == space)
    };
    Ok(Op::Compute(slots[0], formula([slots[1], slots[2]], test)))
}

pub(super) fn select(d: &mut Decoder) -> Decoded<Op> {
    let ty = d.ty()?;
    if d.name == "selp" {
        let (target, [a, b], (c, wanted)) = (d.target()?, d.sources([ty; 2])?, d.condition()?);
        let pick = move |[a, b, c]: [u64; 3]| if holds(c, wanted) { a } else { b };
        return Ok(Op::Compute(target, formula([a, b, c], pick)));
    }
    let sign_type = d.ty_where(|ty| matches!(ty, Type::F32 | Type::Signed(32)))?;
    let order = ordering(sign_type, d.flag("ftz"));
    d.compute(
        [ty, ty, sign_type],
        move |[a, b, c]| {
            if order(c, 0).is_some_and(Ordering::is_ge) { a } else { b }
        },
    )
}

fn ordering(ty: Type, flush: bool) -> impl Fn(u64, u64) -> Option<Ordering> + Copy {
    let (format, width) = (ty.format(), ty.width());
    move |a, b| match format {
        None => Some(width.rank(a).cmp(&width.rank(b))),
        Some(f) if flush => f.decode(f.flush(a)).partial_cmp(&f.decode(f.flush(b))),
        Some(f) => f.decode(a).partial_cmp(&f.decode(b)),
    }
}

/// Each comparison as the outcomes that satisfy it: less, equal, greater, unordered, from bit 0.
const COMPARISONS: [(&str, u64); 18] = [
    ("lt", 0b0001),
    ("eq", 0b0010),
    ("le", 0b0011),
    ("gt", 0b0100),
    ("ne", 0b0101),
    ("ge", 0b0110),
    ("num", 0b0111),
    ("nan", 0b1000),
    ("ltu", 0b1001),
    ("equ", 0b1010),
    ("leu", 0b1011),
    ("gtu", 0b1100),
    ("neu", 0b1101),
    ("geu", 0b1110),
    ("lo", 0b0001),
    ("ls", 0b0011),
    ("hi", 0b0100),
    ("hs", 0b0110),
];

/// `setp` and `set`.
pub(super) fn compare(d: &mut Decoder) -> Decoded<Op> {
    let outcomes = d.required_choice(&COMPARISONS)?;
    // Truth tables, indexed by the comparison plus twice the third operand.
    let combination = d.choice(&[("and", 0b1000u64), ("or", 0b1110), ("xor", 0b0110)]);
    let result = if d.name == "set" { d.ty()? } else { Type::Pred };
    let ty = d.ty_where(|ty| ty.is_integer() || ty.format().is_some())?;
    let order = ordering(ty, d.flag("ftz"));
    let ([first, second], [a, b]) = (d.target_pair()?, d.sources([ty; 2])?);
    let test = move |a, b| outcomes >> order(a, b).map_or(3, |o| o as i32 + 1) & 1;
    if (result, second, combination) == (Type::Pred, SINK, None) && ty.is_integer() {
        let width = ty.width();
        let test = move |[a, b]: [u64; 2]| {
            let (a, b) = (width.rank(a), width.rank(b));
            outcomes >> (u32::from(a >= b) + u32::from(a > b)) & 1
        };
        return Ok(Op::Compute(first, formula([a, b], test)));
    }
    let (c, wanted) = if combination.is_some() { d.condition()? } else { (SINK, true) };
    let table = combination.unwrap_or(0b1010);
    let combine = move |bit: u64, c| table >> (bit + 2 * u64::from(holds(c, wanted))) & 1;
    let is_pair = matches!(ty, Type::FloatPair(_));
    let low = move |[a, b, c]: [u64; 3]| combine(test(a, b), c);
    let high = move |[a, b, c]: [u64; 3]| match is_pair {
        true => combine(test(a >> 16, b >> 16), c),
        false => combine(test(a, b) ^ 1, c),
    };
    if result == Type::Pred {
        let mut results: Vec<(Slot, Formula)> = vec![(first, formula([a, b, c], low))];
        results.extend((second != SINK).then(|| (second, formula([a, b, c], high))));
        return Ok(Op::ComputeMany(results));
    }
    let all_ones = if is_pair { 0xffff } else { u64::MAX };
    let truth = result.format().map_or(all_ones, |format: Format| format.nearest(1.0));
    let set = move |x| match is_pair {
        true => (low(x) * truth) | (high(x) * truth) << 16,
        false => low(x) * truth,
    };
    Ok(Op::Compute(first, formula([a, b, c], set)))
}
