//! Rewrites an atomic addition of floats as a loop of compare-and-swaps, for a target that lacks it.

use tilewright_ir::{DType, Literal, MapOp};

use crate::ir::{AtomicOp, Expr, Function, Instruction, Kind, Stmt};

pub fn run(function: &mut Function) {
    if !function.gpu.has_float_atomics {
        let body = std::mem::take(&mut function.body);
        function.body = expand(function, body);
    }
}

fn expand(function: &mut Function, body: Vec<Stmt>) -> Vec<Stmt> {
    let mut expanded = Vec::new();
    for mut stmt in body {
        match &stmt.kind {
            Kind::Do { instruction: Instruction::Atomic(AtomicOp::Add), operands, .. }
                if operands[1].dtype().is_float() =>
            {
                expanded.extend(swap_until_added(function, &stmt, &operands[0], &operands[1]));
            }
            _ => {
                for inner in stmt.parts_mut().1 {
                    *inner = expand(function, std::mem::take(inner));
                }
                expanded.push(stmt);
            }
        }
    }
    expanded
}

/// The first guess at the place's bits is zero, and a swap that fails tells the next.
fn swap_until_added(function: &mut Function, add: &Stmt, address: &Expr, term: &Expr) -> Vec<Stmt> {
    let (dtype, stmt) = (term.dtype(), |kind| Stmt { kind, pos: add.pos, node: add.node });
    let bits = if dtype == DType::F32 { DType::U32 } else { DType::U64 };
    let [guess, found, goes_on] = [("guess", bits), ("found", bits), ("goes_on", DType::Bool)]
        .map(|(name, dtype)| function.new_var(name, dtype, &[]));
    let sum =
        Expr::map(MapOp::Add, [Expr::from(&guess).bitcast(dtype), term.clone()]).bitcast(bits);
    let attempt = [
        Kind::Declare(found.clone(), None),
        Kind::Do {
            instruction: Instruction::Atomic(AtomicOp::CompareExchange),
            results: vec![(&found).into()],
            operands: vec![address.clone(), (&guess).into(), sum],
        },
        Kind::Assign((&goes_on).into(), Expr::from(&found).with(MapOp::Ne, &guess)),
        Kind::Assign((&guess).into(), (&found).into()),
    ];
    let all = [
        Kind::Declare(guess, Some(Expr::zero(bits))),
        Kind::Declare(goes_on.clone(), Some(Expr::literal(Literal::Bool(true), DType::Bool))),
        Kind::While((&goes_on).into(), attempt.map(stmt).into()),
    ];
    all.map(stmt).into()
}
