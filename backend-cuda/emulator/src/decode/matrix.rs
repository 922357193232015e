//! Decodes the tensor cores' instructions: `ldmatrix`, `stmatrix`, `movmatrix`, `mma` and `wgmma`.

use super::Decoded;
use super::asynchronous::group_operation;
use super::operands::Decoder;
use crate::counters::InstructionKind;
use crate::number::Format::{BF16, E4M3, E5M2, F16, F32, F64, TF32};
use crate::program::{Fragment, LeftOperand, MatrixTransfer, Mma, Op, Queue, SharedMatrix, Wgmma};
use crate::ptx::ast::Operand;
use crate::types::Type::{self, Float, Signed, Unsigned};

pub(super) fn transfer(d: &mut Decoder) -> Decoded<Op> {
    d.require(&["sync", "aligned", "m8n8", "b16"])?;
    let count = d.required_choice(&[("x1", 1), ("x2", 2), ("x4", 4)])?;
    let (transpose, space, store) = (d.flag("trans"), d.space(), d.name == "stmatrix");
    let (pointer, registers) = if store {
        (d.pointer(space)?, d.source_vector(count, Type::B32)?)
    } else {
        let registers = d.target_vector(count)?;
        (d.pointer(space)?, registers)
    };
    Ok(Op::MatrixTransfer(MatrixTransfer { pointer, registers, transpose, store }))
}

pub(super) fn transpose(d: &mut Decoder) -> Decoded<Op> {
    d.require(&["sync", "aligned", "m8n8", "trans", "b16"])?;
    Ok(Op::TransposeMatrix { to: d.target()?, from: d.source(Type::B32)? })
}

fn shape(d: &mut Decoder) -> Decoded<[usize; 3]> {
    let parse = |name: &str| {
        let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
    };
    d.modifier(parse).ok_or_else(|| "the shape is missing".into())
}

/// Whether the ISA multiplies `a` by `b` into an accumulator of this type.
fn types_agree(a: Type, b: Type, accumulator: Type) -> bool {
    match (a, b, accumulator) {
        (Float(F16), Float(F16), Float(F16 | F32)) => true,
        (Float(E4M3 | E5M2), Float(E4M3 | E5M2), Float(F16 | F32)) => true,
        (Float(BF16 | TF32), _, Float(F32)) | (Float(F64), _, Float(F64)) => a == b,
        (Signed(bits) | Unsigned(bits), Signed(_) | Unsigned(_), Signed(32)) => {
            bits <= 8 && bits == b.bits()
        }
        _ => false,
    }
}

/// The registers that each thread needs for its share of a warp's `elements`.
fn register_count(ty: Type, elements: usize) -> usize {
    elements / 32 / (32 / ty.bits() as usize).max(1)
}

fn source_fragment(d: &mut Decoder, ty: Type, elements: usize) -> Decoded<Fragment> {
    Ok(Fragment { ty, registers: d.source_vector(register_count(ty, elements), ty)? })
}

fn target_fragment(d: &mut Decoder, ty: Type, elements: usize) -> Decoded<Fragment> {
    Ok(Fragment { ty, registers: d.target_vector(register_count(ty, elements))? })
}

pub(super) fn mma(d: &mut Decoder) -> Decoded<Op> {
    d.require(&["sync", "aligned"])?;
    let layouts = [d.one_of(&["row", "col"]), d.one_of(&["row", "col"])];
    let ([m, n, k], [result, a, b, addend]) = (shape(d)?, [d.ty()?, d.ty()?, d.ty()?, d.ty()?]);
    let is_known_shape = match (a, m, k.saturating_mul(a.bits() as usize)) {
        (Float(F64), _, _) => matches!((m, k), (8, 4) | (16, 4 | 8 | 16)),
        (Signed(_) | Unsigned(_), 8, 128) | (_, 16, 128 | 256) => true,
        _ => false,
    };
    let is_quad_pairs = (a, m, k) == (Float(F16), 8, 4) && !layouts.contains(&None);
    let is_known =
        n == 8 && (is_quad_pairs || (is_known_shape && layouts == [Some("row"), Some("col")]));
    let products = if is_quad_pairs { 4 } else { 1 };
    if !(is_known && types_agree(a, b, result) && types_agree(a, b, addend)) {
        return d.unsupported();
    }
    Ok(Op::Mma(Box::new(Mma {
        m,
        k,
        d: target_fragment(d, result, products * m * n)?,
        a: source_fragment(d, a, products * m * k)?,
        b: source_fragment(d, b, products * k * n)?,
        c: source_fragment(d, addend, products * m * n)?,
        saturate: a.is_integer() && d.flag("satfinite"),
        quad_pairs: is_quad_pairs.then(|| layouts.map(|layout| layout == Some("row"))),
    })))
}

pub(super) fn wgmma(d: &mut Decoder) -> Decoded<(Op, InstructionKind)> {
    d.require(&["sync", "aligned"])?;
    d.linker.program.uses_wgmma = true;
    if let Some(op) = group_operation(d, Queue::Wgmma)? {
        return Ok((op, InstructionKind::Sync));
    }
    if d.flag("fence") {
        return Ok((Op::WgmmaFence, InstructionKind::Sync));
    }
    d.require(&["mma_async"])?;
    Ok((Op::Wgmma(Box::new(multiply_async(d)?)), InstructionKind::Matrix))
}

fn multiply_async(d: &mut Decoder) -> Decoded<Wgmma> {
    let ([m, n, k], [result, a_type, b_type]) = (shape(d)?, [d.ty()?, d.ty()?, d.ty()?]);
    let n_step = if a_type.is_integer() && n > 32 { 16 } else { 8 };
    let is_known_shape = m == 64 && (8..=256).contains(&n) && n % n_step == 0;
    let fills_rows = matches!((k, a_type.bits()), (8, 32) | (16, 16) | (32, 8));
    if !(is_known_shape && fills_rows && types_agree(a_type, b_type, result)) {
        return d.unsupported();
    }
    // Each of the four warps holds 16 rows.
    let accumulator = target_fragment(d, result, 16 * n)?;
    let in_shared = |d: &mut Decoder, ty| {
        d.source(Type::B64).map(|descriptor| SharedMatrix { ty, descriptor, transposed: false })
    };
    let mut a = match d.remaining().first() {
        Some(Operand::Vector(_)) => LeftOperand::Registers(source_fragment(d, a_type, 16 * k)?),
        _ => LeftOperand::Shared(in_shared(d, a_type)?),
    };
    let (mut b, accumulate) = (in_shared(d, b_type)?, d.condition()?);
    let mut switch = |off: i64, on: i64| match d.immediate()? {
        value if value == off || value == on => Ok(value == on),
        value => Err(format!("expected {off} or {on}, found {value}")),
    };
    let negate = !a_type.is_integer() && switch(1, -1)? != switch(1, -1)?;
    if a_type.bits() == 16 {
        if let LeftOperand::Shared(a) = &mut a {
            a.transposed = switch(0, 1)?;
        }
        b.transposed = switch(0, 1)?;
    }
    let saturate = a_type.is_integer() && d.flag("satfinite");
    Ok(Wgmma { n, k, a, b, d: accumulator, accumulate, negate, saturate })
}
