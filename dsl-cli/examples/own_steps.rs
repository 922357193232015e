//! `cargo tilewright` with two steps that are not on the menu:
//!
//! ```sh
//! cargo run --example own_steps --features unstable-ir -- tune \
//!     examples/kernels/src/softmaxes.rs online_softmax --target a100 --set M=4096,N=5120
//! ```

use std::process::ExitCode;

use cargo_tilewright::ir::{DType, Kernel, Literal, MapOp, Op, Type};
use cargo_tilewright::{OwnStep, Subject};

/// The menu offers no tile sizes that are multiples of five.
fn fifths(subject: &Subject<'_>) -> Vec<String> {
    let Some(name) = subject.loops().pop() else { return Vec::new() };
    [640, 1280, 2560].map(|size| format!("tile({name} = {size})")).into()
}

/// Turns `tile / shared` into `tile * (1 / shared)`, where `shared` has fewer axes.
fn reciprocals(kernel: &mut Kernel) -> Result<(), String> {
    let mut changed = false;
    kernel.rewrite_regions(&mut |kernel, region| {
        for node in std::mem::take(&mut region.nodes) {
            if let Op::Map(MapOp::Div, operands) = &kernel.nodes[node].op
                && let [tile, shared] = operands[..]
                && kernel.ty(tile).dtype == DType::F32
                && kernel.ty(shared).axes.len() < kernel.ty(tile).axes.len()
            {
                let (pos, ty) = (kernel.nodes[node].pos, kernel.ty(shared).clone());
                let mut add = |op, ty| {
                    let added = kernel.add_node(op, [ty], pos);
                    region.nodes.push(added);
                    kernel.nodes[added].results[0]
                };
                let one = add(Op::Const(Literal::float(1.0)), Type::scalar(DType::F32));
                let reciprocal = add(Op::Map(MapOp::Div, vec![one, shared]), ty);
                kernel.nodes[node].op = Op::Map(MapOp::Mul, vec![tile, reciprocal]);
                changed = true;
            }
            region.nodes.push(node);
        }
    });
    if changed { Ok(()) } else { Err("no tile is divided by a shared value".to_owned()) }
}

fn main() -> ExitCode {
    let steps =
        vec![OwnStep::expanding("fifths", fifths), OwnStep::rewriting("reciprocals", reciprocals)];
    cargo_tilewright::main(std::env::args_os(), steps)
}
