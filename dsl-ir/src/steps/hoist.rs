//! `hoist(w)`: before, each iteration of a loop loads the same tile of `w`; after, the load and what
//! computes its index come before the outermost loop that does not change it.
//!
//! The proof that a load is in bounds may rest on the loop having an iteration, or on an `if`. So a
//! load that moves gets a fill, which shows only where the tile is never used.

use std::collections::HashSet;

use super::builder::Builder;
use super::inside::Inside;
use super::{Candidate, Candidates, EVERY_MACHINE, Scope, Step, arguments, is_load};
use crate::{
    Access, AxisId, Diagnostic, Kernel, Literal, MapOp, NodeId, Op, ParamId, Scheduled, StepArg,
    StepCall,
};

pub(super) static STEP: Step = Step {
    name: "hoist",
    example: "hoist(w)",
    effect: "Loads a tile once, before the loops that do not change it, and keeps it on chip.",
    refused: "No loop loads the tensor, its tile varies with the loop, or the loop writes it.",
    machines: EVERY_MACHINE,
    keywords: &[],
    repeats: true,
    loses_accuracy: false,
    candidates: Candidates::new(candidates),
    apply,
    check,
};

fn candidates(scope: &Scope<'_>) -> Vec<Candidate> {
    let moves = |op: &Op, access: &Access| {
        let arg = StepArg { name: String::new(), value: None, pos: crate::Pos::default() };
        is_load(op) && hoist(&mut scope.kernel.clone(), access.tensor, &arg).is_ok()
    };
    STEP.offer_each(scope.tensors(moves), true)
}

/// Why a load cannot leave a loop, and a fix if there is one.
type Obstacle = (String, Option<&'static str>);

fn apply(scheduled: &mut Scheduled, call: &StepCall) -> Result<(), Diagnostic> {
    for arg in STEP.args(call)? {
        let tensor = STEP.tensor(&scheduled.kernel, arg)?;
        hoist(&mut scheduled.kernel, tensor, arg)?;
        scheduled.hoisted.push(tensor);
    }
    Ok(())
}

/// Moves each load of `tensor` as far as it can go. At least one must move.
fn hoist(kernel: &mut Kernel, tensor: ParamId, arg: &StepArg) -> Result<(), Diagnostic> {
    let (name, mut loads) = (&arg.name, kernel.walk(&kernel.body));
    loads.retain(|&node| match &kernel.nodes[node].op {
        Op::Load { access, .. } => access.tensor == tensor,
        Op::Staged(buffer) => kernel.buffers[*buffer].tensor == tensor,
        _ => false,
    });
    let remove = format!("remove `{name}` from this step");
    let mut refusal =
        Diagnostic::new(arg.pos, format!("there is nothing to hoist: no loop loads `{name}`"))
            .help(remove.clone());
    let mut has_moved = false;
    for load in loads {
        for around in kernel.ancestors(load) {
            let Op::For(looped) = &kernel.nodes[around].op else { continue };
            match needed_by(kernel, load, around) {
                Ok(needed) => {
                    move_before(kernel, &needed, around);
                    has_moved = true;
                    break;
                }
                Err((reason, fix)) => {
                    let looped = kernel.loop_name(looped.var);
                    let message = format!("`{name}` cannot be hoisted out of `{looped}`: {reason}");
                    refusal = Diagnostic::new(arg.pos, message).help(fix.unwrap_or(&remove));
                }
            }
        }
    }
    if has_moved { Ok(()) } else { Err(refusal) }
}

/// The nodes in the loop at `around` that `load` is or depends on, in program order.
fn needed_by(kernel: &Kernel, load: NodeId, around: NodeId) -> Result<Vec<NodeId>, Obstacle> {
    let inside = Inside::of(kernel, around);
    let ops = || inside.nodes.iter().map(|&node| (node, &kernel.nodes[node].op));
    let find = |is_wanted: &dyn Fn(&Op) -> bool| ops().find(|(_, op)| is_wanted(op)).unzip().0;
    let varies = |name: &str| (format!("its tile varies with `{name}`"), None);
    let (mut needed, mut open) = (HashSet::new(), vec![load]);
    while let Some(id) = open.pop() {
        if !needed.insert(id) {
            continue;
        }
        let node = &kernel.nodes[id];
        let mut axes: Vec<AxisId> = kernel.axes_of(&node.results);
        match &node.op {
            Op::Bound(axis, _) => axes.push(*axis),
            Op::Staged(buffer) => {
                open.extend(find(&|op| matches!(op, Op::Stage { buffer: it, .. } if it == buffer)));
            }
            Op::Load { access, .. } | Op::Stage { access, .. } => {
                let tensor = access.tensor;
                if find(&|op| matches!(op, Op::Write { access, .. } if access.tensor == tensor))
                    .is_some()
                {
                    let name = &kernel.signature.params[tensor].name;
                    return Err((format!("the loop writes `{name}`"), None));
                }
                let is_pipeline =
                    |&it: &NodeId| matches!(kernel.nodes[it].op, Op::Pipelined { .. });
                if kernel.ancestors(id).iter().any(is_pipeline) {
                    let fix = "put this step before `pipeline`";
                    return Err(("its copies are already pipelined".to_owned(), Some(fix)));
                }
            }
            Op::For(_) | Op::If { .. } => {
                let fix = "compute the index above the loop";
                return Err(("its index comes from an inner loop or `if`".to_owned(), Some(fix)));
            }
            _ => {}
        }
        for axis in axes.into_iter().filter(|axis| inside.axes.contains(axis)) {
            let whole = find(&|op| matches!(op, Op::Whole { axis: it, .. } if *it == axis));
            open.push(whole.ok_or_else(|| varies(&kernel.axes[axis].name))?);
        }
        for operand in node.op.operands().into_iter().filter(|it| inside.values.contains(it)) {
            let value = &kernel.values[operand];
            open.push(value.node.ok_or_else(|| varies(value.name.as_deref().unwrap_or("_")))?);
        }
    }
    Ok(inside.nodes.iter().copied().filter(|node| needed.contains(node)).collect())
}

fn move_before(kernel: &mut Kernel, nodes: &[NodeId], looped: NodeId) {
    kernel.rewrite_regions(&mut |_, region| region.nodes.retain(|node| !nodes.contains(node)));
    let mut before = Builder::new(kernel, crate::Pos::default());
    for &id in nodes {
        let mut op = before.kernel.nodes[id].op.clone();
        before.pos = before.kernel.nodes[id].pos;
        match &mut op {
            Op::Load { access, fill: fill @ None }
            | Op::Stage { access, fill: fill @ None, .. } => {
                let dtype = before.kernel.signature.params[access.tensor].dtype;
                *fill = Some(before.scalar(Op::Const(Literal::zero(dtype)), dtype));
            }
            // The bound on its length may rest on the same facts as a load's.
            Op::Whole { axis, len } => {
                let size = i64::from(before.kernel.axes[*axis].size.unwrap_or(0));
                if before.kernel.int_constant(*len) != Some(size) {
                    let (least, most) = (before.constant(0), before.constant(size));
                    *len = before.map(MapOp::Min, *len, most);
                    *len = before.map(MapOp::Max, *len, least);
                }
            }
            _ => {}
        }
        before.kernel.nodes[id].op = op;
        before.nodes.push(id);
    }
    before.insert_before(looped);
}

fn check(_: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    Ok(format!(
        "A tile of {} that a loop does not change is loaded once, before that loop, and kept.",
        arguments::named(call)
    ))
}
