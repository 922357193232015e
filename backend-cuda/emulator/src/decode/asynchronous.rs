//! Decodes the copies that run while their thread goes on (`cp.async`, bulk and tensor copies), and
//! the `mbarrier` and `tensormap` instructions that go with them.

use super::Decoded;
use super::memory::{REDUCTIONS, scope};
use super::operands::Decoder;
use crate::counters::InstructionKind;
use crate::program::{BulkCopy, BulkExtent, MbarrierOp, Op, Pointer, Queue, Slot, SourceBytes};
use crate::ptx::ast::Operand;
use crate::tensor_map::MapField;
use crate::types::{Space, Type};

const SHARED: Option<Space> = Some(Space::Shared);
const GLOBAL: Option<Space> = Some(Space::Global);

pub(super) fn mbarrier(d: &mut Decoder) -> Decoded<Op> {
    d.require(&["b64"])?;
    scope(d);
    let (space, order) = (d.space(), d.one_of(&["acquire", "release", "relaxed"]));
    let orders = order != Some("relaxed");
    if let Some(drop) = d.choice(&[("arrive", false), ("arrive_drop", true)]) {
        d.flag("noComplete");
        let (state, pointer) = (d.target()?, d.pointer(space)?);
        let expect = d.flag("expect_tx").then(|| d.source(Type::B32)).transpose()?;
        let count = d.optional_source(Type::B32)?.unwrap_or_else(|| d.linker.constant(1));
        let op = MbarrierOp::Arrive { state, count, expect, drop, release: orders };
        return Ok(Op::Mbarrier(pointer, op));
    }
    if d.one_of(&["test_wait", "try_wait"]).is_some() {
        let (done, pointer, phase) = (d.target()?, d.pointer(space)?, d.source(Type::B64)?);
        // A time limit, which changes nothing that the program may rely on.
        d.optional_source(Type::B32)?;
        let op = MbarrierOp::Test { done, phase, by_parity: d.flag("parity"), acquire: orders };
        return Ok(Op::Mbarrier(pointer, op));
    }
    let action = d.one_of(&["init", "inval", "expect_tx", "complete_tx"]);
    let pointer = d.pointer(space)?;
    let op = match action {
        Some("init") => MbarrierOp::Init { count: d.source(Type::B32)? },
        Some("inval") => MbarrierOp::Invalidate,
        Some("expect_tx") => MbarrierOp::Transactions { bytes: d.source(Type::B32)?, sign: 1 },
        Some(_) => MbarrierOp::Transactions { bytes: d.source(Type::B32)?, sign: -1 },
        None => return d.unsupported(),
    };
    Ok(Op::Mbarrier(pointer, op))
}

/// `commit_group` or `wait_group`, if the instruction is one of them.
pub(super) fn group_operation(d: &mut Decoder, queue: Queue) -> Decoded<Option<Op>> {
    if d.flag("commit_group") {
        return Ok(Some(Op::Commit(queue)));
    }
    let commit = queue == Queue::Copy && d.flag("wait_all");
    if !commit && !d.flag("wait_group") {
        return Ok(None);
    }
    let pending = if commit { 0 } else { d.immediate()? };
    let pending = pending.try_into().map_err(|_| "the number of groups is negative")?;
    let reads_only = queue == Queue::Bulk && d.flag("read");
    Ok(Some(Op::Wait { queue, pending, commit, reads_only }))
}

pub(super) fn copy(d: &mut Decoder) -> Decoded<(Op, InstructionKind)> {
    d.require(&["async"])?;
    let queue = if d.flag("bulk") { Queue::Bulk } else { Queue::Copy };
    if let Some(op) = group_operation(d, queue)? {
        return Ok((op, InstructionKind::Sync));
    }
    if d.flag("mbarrier") {
        d.require(&["arrive", "b64"])?;
        let (space, op) = (d.space(), MbarrierOp::ArriveAfterCopies { counts: d.flag("noinc") });
        return Ok((Op::Mbarrier(d.pointer(space)?, op), InstructionKind::Sync));
    }
    if d.flag("prefetch") {
        d.ignore_rest();
        return Ok((Op::Hint, InstructionKind::Control));
    }
    let has_policy = d.cache_hints();
    let op = if queue == Queue::Bulk { bulk_copy(d)? } else { small_copy(d, has_policy)? };
    if has_policy {
        d.source(Type::B64)?;
    }
    Ok((op, InstructionKind::AsyncCopy))
}

fn small_copy(d: &mut Decoder, has_policy: bool) -> Decoded<Op> {
    let smallest = d.required_choice(&[("ca", 4), ("cg", 16)])?;
    if (d.space(), d.space()) != (SHARED, GLOBAL) {
        return d.unsupported();
    }
    let (to, from, bytes) = (d.pointer(SHARED)?, d.pointer(GLOBAL)?, d.immediate()? as u64);
    if !matches!(bytes, 4 | 8 | 16) || bytes < smallest {
        return Err(format!("it cannot copy {bytes} bytes"));
    }
    let source_bytes = if d.remaining().len() <= usize::from(has_policy) {
        SourceBytes::Count(d.linker.constant(bytes))
    } else if d.predicate_is_next() {
        SourceBytes::NoneIf(d.condition()?)
    } else {
        SourceBytes::Count(d.source(Type::B32)?)
    };
    Ok(Op::CopyAsync { to, from, bytes, source_bytes })
}

fn bulk_copy(d: &mut Decoder) -> Decoded<Op> {
    let loads = match (d.space(), d.space()) {
        (SHARED, GLOBAL) => true,
        (GLOBAL, SHARED) => false,
        _ => return d.unsupported(),
    };
    d.require(&[if loads { "mbarrier::complete_tx::bytes" } else { "bulk_group" }])?;
    let reduces = !loads && d.flag("reduce");
    let reduction = reduces.then(|| d.required_choice(&REDUCTIONS[..8])).transpose()?;
    let ranks = [("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)];
    let rank = d.flag("tensor").then(|| d.required_choice(&ranks)).transpose()?;
    let (shared, (global, coordinates)) = if loads {
        (d.pointer(SHARED)?, global_side(d, rank)?)
    } else {
        let global = global_side(d, rank)?;
        (d.pointer(SHARED)?, global)
    };
    let extent = if rank.is_some() {
        d.flag("tile");
        BulkExtent::Tile { coordinates }
    } else {
        d.flag("noftz");
        let ty = if reduces { d.ty_where(|ty| ty.bits() >= 16)? } else { Type::Bits(8) };
        BulkExtent::Bytes { count: d.source(Type::B32)?, ty }
    };
    let mbarrier = loads.then(|| d.pointer(SHARED)).transpose()?;
    Ok(Op::Bulk(Box::new(BulkCopy { shared, global, extent, mbarrier, reduction })))
}

/// `[address]`, or for a tensor `[map, {coordinates}]`.
fn global_side(d: &mut Decoder, rank: Option<usize>) -> Decoded<(Pointer, Vec<Slot>)> {
    let Some(rank) = rank else {
        return Ok((d.pointer(GLOBAL)?, Vec::new()));
    };
    match d.pointer_with_extras(None)? {
        (map, [Operand::Vector(items)]) if items.len() == rank => {
            let coordinates = items.iter().map(|item| d.read(item, Type::B32));
            Ok((map, coordinates.collect::<Decoded<_>>()?))
        }
        _ => Err(format!("expected a tensor map and {rank} coordinates")),
    }
}

pub(super) fn tensor_map(d: &mut Decoder) -> Decoded<Op> {
    if d.flag("cp_fenceproxy") {
        d.require(&["global", "shared::cta", "tensormap::generic", "release", "sync", "aligned"])?;
        scope(d);
        let (to, from) = (d.pointer(GLOBAL)?, d.pointer(SHARED)?);
        return if d.immediate()? == 128 { Ok(Op::CopyMap { to, from }) } else { d.unsupported() };
    }
    d.require(&["replace", "tile", "b1024"])?;
    let (space, ty) = (d.space(), d.ty()?);
    let map = d.pointer(space)?;
    let whole = d.choice(&[
        ("global_address", MapField::Address),
        ("rank", MapField::Rank),
        ("elemtype", MapField::ElementType),
        ("interleave_layout", MapField::Interleave),
        ("swizzle_mode", MapField::Swizzle),
        ("fill_mode", MapField::Fill),
    ]);
    let field = match whole {
        Some(field) => field,
        None => {
            let field = d.required_choice::<fn(usize) -> MapField>(&[
                ("global_dim", MapField::GlobalDim),
                ("global_stride", MapField::GlobalStride),
                ("box_dim", MapField::BoxDim),
                ("element_stride", MapField::ElementStride),
            ])?;
            match d.immediate()? {
                dimension @ 0..5 => field(dimension as usize),
                _ => return Err("the dimension must be from 0 to 4".into()),
            }
        }
    };
    Ok(Op::ReplaceMapField { map, field, value: d.source(ty)? })
}
