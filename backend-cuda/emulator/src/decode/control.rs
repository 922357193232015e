//! Decodes branches, calls and barriers, and the instructions that the threads of a warp run
//! together.

use super::Decoded;
use super::memory::{REDUCTIONS, combiner};
use super::operands::Decoder;
use super::symbols::Symbol;
use crate::counters::InstructionKind;
use crate::program::{Barrier, Call, Callee, Collective, Op, Place, ShuffleMode, VoteMode};
use crate::ptx::ast::Operand;
use crate::types::Type;

pub(super) fn hint(d: &mut Decoder) -> Decoded<Op> {
    d.ignore_rest();
    Ok(Op::Hint)
}

pub(super) fn jump(d: &mut Decoder) -> Decoded<Op> {
    d.flag("uni");
    let scope = d.scope();
    Ok(match d.name {
        "bra" => {
            let label = d.name_operand()?;
            Op::Branch(d.linker.label(scope, label)?)
        }
        "brx" => {
            d.require(&["idx"])?;
            let (index, table) = (d.source(Type::B32)?, d.name_operand()?);
            Op::BranchTable { index, targets: d.linker.branch_table(scope, table)? }
        }
        "ret" if !d.linker.function.is_entry => Op::Return,
        "ret" | "exit" => Op::Exit,
        "nanosleep" => {
            d.require(&["u32"])?;
            d.source(Type::B32).map(|_| Op::Hint)?
        }
        _ => Op::Trap,
    })
}

/// A parenthesised list of arguments or results, if one comes next.
fn places(d: &mut Decoder, are_results: bool) -> Decoded<Vec<Place>> {
    let Some(Operand::List(items)) = d.remaining().first() else {
        return Ok(Vec::new());
    };
    d.operand()?;
    let scope = d.scope();
    let place = |item| match item {
        &Operand::Name(name, 0) if matches!(d.resolve(name)?, Symbol::Variable { .. }) => {
            d.linker.place(scope, name)
        }
        _ if are_results => d.write(item).map(Place::Register),
        _ => d.read(item, Type::B64).map(Place::Register),
    };
    items.iter().map(place).collect()
}

pub(super) fn call(d: &mut Decoder) -> Decoded<Op> {
    d.flag("uni");
    let results = places(d, true)?;
    let (callee, arity) = match d.name_operand()? {
        "vprintf" => (Callee::Printf, Some(2)),
        "__assertfail" => (Callee::AssertFail, Some(5)),
        name => (Callee::Function(d.based(name, 0)?.0), None),
    };
    let args = places(d, false)?;
    if arity.is_some_and(|arity| arity != args.len()) {
        return Err("the function takes another number of arguments".into());
    }
    // The prototype or the list of targets of an indirect call.
    if !d.remaining().is_empty() {
        d.name_operand()?;
    }
    Ok(Op::Call(Call { callee, args, results }))
}

pub(super) fn barrier(d: &mut Decoder) -> Decoded<(Op, InstructionKind)> {
    if d.flag("warp") {
        d.require(&["sync"])?;
        let op = Op::Collective { members: d.source(Type::B32)?, op: Collective::Sync };
        return Ok((op, InstructionKind::Sync));
    }
    d.flag("cta");
    let aligned = d.flag("aligned") || d.name == "bar";
    let Some(action) = d.one_of(&["sync", "arrive", "red"]) else {
        return d.unsupported();
    };
    let mut reduction = None;
    if action == "red" {
        let modes = [("popc", VoteMode::Count), ("and", VoteMode::All), ("or", VoteMode::Any)];
        d.ty()?;
        reduction = Some((d.required_choice(&modes)?, d.target()?));
    }
    let id = d.source(Type::B32)?;
    let has_count = action == "arrive" || d.remaining().len() > usize::from(action == "red");
    let threads = has_count.then(|| d.source(Type::B32)).transpose()?;
    let reduction = match reduction {
        Some((mode, target)) => Some((mode, target, d.condition()?)),
        None => None,
    };
    let barrier = Barrier { id, threads, waits: action != "arrive", aligned, reduction };
    Ok((Op::Barrier(barrier), InstructionKind::Barrier))
}

pub(super) fn active_mask(d: &mut Decoder) -> Decoded<Op> {
    d.require(&["b32"])?;
    d.target().map(Op::ActiveMask)
}

pub(super) fn collective(d: &mut Decoder) -> Decoded<Op> {
    d.require(&["sync"])?;
    let op = match d.name {
        "shfl" => {
            use ShuffleMode::*;
            let modes = [("up", Up), ("down", Down), ("bfly", Butterfly), ("idx", Index)];
            d.require(&["b32"])?;
            let (mode, to) = (d.required_choice(&modes)?, d.target_pair()?);
            let [value, lane, clamp] = d.sources([Type::B32; 3])?;
            Collective::Shuffle { mode, to, value, lane, clamp }
        }
        "vote" => {
            use VoteMode::*;
            let modes = [("all", All), ("any", Any), ("uni", Uniform), ("ballot", Ballot)];
            d.ty()?;
            let mode = d.required_choice(&modes)?;
            Collective::Vote { mode, to: d.target()?, condition: d.condition()? }
        }
        "match" => {
            let (all, ty) = (d.required_choice(&[("all", true), ("any", false)])?, d.ty()?);
            Collective::Match { all, to: d.target_pair()?, value: d.source(ty)?, ty }
        }
        "redux" => {
            let (reduction, ty) = (d.required_choice(&REDUCTIONS[..8])?, d.ty()?);
            let combine = combiner(reduction, ty, false).map_or_else(|| d.unsupported(), Ok)?;
            Collective::Reduce { to: d.target()?, value: d.source(ty)?, combine }
        }
        _ => Collective::Elect { to: d.target_pair()? },
    };
    Ok(Op::Collective { members: d.source(Type::B32)?, op })
}
