//! Decodes loads, stores, atomics and fences.

use super::Decoded;
use super::operands::Decoder;
use crate::counters::InstructionKind;
use crate::number::{Format, Real, Rounding, extremum};
use crate::program::{Combine, Op, Reduction, SINK, Semantics, Transfer};
use crate::types::{Scope, Space, Type};

pub(super) const REDUCTIONS: [(&str, Reduction); 10] = [
    ("add", Reduction::Add),
    ("min", Reduction::Min),
    ("max", Reduction::Max),
    ("inc", Reduction::Increment),
    ("dec", Reduction::Decrement),
    ("and", Reduction::And),
    ("or", Reduction::Or),
    ("xor", Reduction::Xor),
    ("exch", Reduction::Exchange),
    ("cas", Reduction::CompareAndSwap),
];

pub(super) fn scope(d: &mut Decoder) -> Option<Scope> {
    use Scope::*;
    d.choice(&[
        ("cta", Block),
        ("cluster", Block),
        ("gpu", Device),
        ("sys", Device),
        ("gl", Device),
    ])
}

fn semantics(d: &mut Decoder) -> Semantics {
    let order = d.one_of(&["weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"]);
    let is_strong = !matches!(order, None | Some("weak"));
    Semantics {
        scope: scope(d).or(is_strong.then_some(Scope::Device)),
        acquire: matches!(order, Some("acquire" | "acq_rel" | "sc")),
        release: matches!(order, Some("release" | "acq_rel" | "sc")),
        non_coherent: d.name == "ld" && d.flag("nc"),
    }
}

/// The element type and the number of elements.
fn vector_type(d: &mut Decoder) -> Decoded<(Type, usize)> {
    let count = d.choice(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1);
    Ok((d.ty_where(|ty| ty.bits() >= 8 && ty.bytes() * count <= 32)?, count))
}

pub(super) fn load_or_store(d: &mut Decoder) -> Decoded<(Op, InstructionKind)> {
    let (semantics, space, has_policy) = (semantics(d), d.space(), d.cache_hints());
    let ((ty, count), stores) = (vector_type(d)?, d.name == "st");
    while d.one_of(&["ca", "cg", "cs", "lu", "cv", "wb", "wt", "mmio"]).is_some() {}
    let op = if stores {
        let (pointer, registers) = (d.pointer(space)?, d.source_vector(count, ty)?);
        Op::Store(Transfer { pointer, ty, semantics, registers })
    } else {
        let (registers, pointer) = (d.target_vector(count)?, d.pointer(space)?);
        Op::Load(Transfer { pointer, ty, semantics, registers }, d.used_bytes())
    };
    if has_policy {
        d.source(Type::B64)?;
    }
    let kind = match (space, stores) {
        (Some(Space::Param), _) => InstructionKind::Move,
        (Some(Space::Local), _) => InstructionKind::Local,
        (Some(Space::Shared), false) => InstructionKind::SharedLoad,
        (Some(Space::Shared), true) => InstructionKind::SharedStore,
        (_, false) => InstructionKind::GlobalLoad,
        (_, true) => InstructionKind::GlobalStore,
    };
    Ok((op, kind))
}

pub(super) fn atomic(d: &mut Decoder) -> Decoded<Op> {
    let (mut semantics, space, has_policy) = (semantics(d), d.space(), d.cache_hints());
    semantics.scope.get_or_insert(Scope::Device);
    let ((ty, count), reduction) = (vector_type(d)?, d.required_choice(&REDUCTIONS)?);
    // Only f32 in global memory loses its subnormals.
    let flush = !d.flag("noftz") && ty == Type::F32 && space != Some(Space::Shared);
    let combine = combiner(reduction, ty, flush).map_or_else(|| d.unsupported(), Ok)?;
    let registers = if d.name == "atom" { d.target_vector(count)? } else { vec![SINK; count] };
    // `red` reads nothing, so it cannot acquire.
    semantics.acquire &= d.name == "atom";
    let (pointer, first) = (d.pointer(space)?, d.source_vector(count, ty)?);
    let second = if reduction == Reduction::CompareAndSwap { d.source(ty)? } else { SINK };
    if has_policy {
        d.source(Type::B64)?;
    }
    let operands = first.into_iter().map(|first| [first, second]).collect();
    Ok(Op::Atomic { transfer: Transfer { pointer, ty, semantics, registers }, operands, combine })
}

/// The function that an atomic or a reduction applies, if the type has it.
pub(crate) fn combiner(reduction: Reduction, ty: Type, flush: bool) -> Option<Combine> {
    use Reduction::*;
    if let Some(format) = ty.format() {
        let element = float_combiner(reduction, format, flush)?;
        let bits = format.bits();
        return Some(match ty {
            Type::FloatPair(_) => {
                Box::new(move |a, b, _| element(a, b) | element(a >> bits, b >> bits) << bits)
            }
            _ => Box::new(move |a, b, _| element(a, b)),
        });
    }
    let w = ty.width();
    let combine = move |old: u64, b: u64, c: u64| match reduction {
        Add => old.wrapping_add(b),
        Min | Max if (w.rank(old) > w.rank(b)) == (reduction == Max) => old,
        Min | Max | Exchange => b,
        Increment if w.rank(old) >= w.rank(b) => 0,
        Increment => old.wrapping_add(1),
        Decrement if old & w.mask == 0 || w.rank(old) > w.rank(b) => b,
        Decrement => old.wrapping_sub(1),
        And => old & b,
        Or => old | b,
        Xor => old ^ b,
        CompareAndSwap if w.rank(old) == w.rank(b) => c,
        CompareAndSwap => old,
    };
    ty.is_integer().then(|| Box::new(combine) as Combine)
}

fn float_combiner(
    reduction: Reduction,
    format: Format,
    flush: bool,
) -> Option<impl Fn(u64, u64) -> u64> {
    let flushed = move |bits| format.flush_if(flush, bits);
    let combine = move |a, b| {
        let (a, b) = (format.decode(flushed(a)), format.decode(flushed(b)));
        let result = match reduction {
            Reduction::Add => Real::sum(a, b, Rounding::NearestEven),
            _ => extremum(a, b, reduction == Reduction::Max).into(),
        };
        flushed(format.encode(result, Rounding::NearestEven, false))
    };
    matches!(reduction, Reduction::Add | Reduction::Min | Reduction::Max).then_some(combine)
}

pub(super) fn fence(d: &mut Decoder) -> Decoded<Op> {
    if d.flag("proxy") {
        if d.flag("async") {
            return Ok(Op::ProxyFence(d.space()));
        }
        // Neither virtual aliases nor a cache of tensor maps is modelled.
        d.required_choice(&[("alias", ()), ("tensormap::generic", ())])?;
        d.ignore_rest();
        return Ok(Op::Hint);
    }
    // It makes an mbarrier visible to the rest of a cluster, which here is the block itself.
    if d.flag("mbarrier_init") {
        return d.require(&["release", "cluster"]).map(|()| Op::Hint);
    }
    let mut semantics = semantics(d);
    if !(semantics.acquire || semantics.release) {
        (semantics.acquire, semantics.release) = (true, true);
    }
    semantics.scope.ok_or("a scope is missing")?;
    Ok(Op::Fence(semantics))
}
