//! Moves what a loop does not change to before it.
//!
//! The proof that a load is in bounds may rest on the loop having an iteration, or on an `if`. So a
//! load that moves gets a fill, which shows only where the tile is never used.

use std::collections::HashSet;

use tilewright_ir::{AxisId, AxisKind, Kernel, Literal, LoopVar, MapOp, NodeId, Op, Pos, ValueId};

use super::builder::Builder;
use super::inside::Inside;

/// Why a load cannot leave a loop, and a fix if there is one.
pub(crate) type Obstacle = (String, Option<&'static str>);

/// The nodes in the loop at `around` that are `nodes`, or that these or `values` depend on, in
/// program order.
pub(crate) fn needed_by(
    kernel: &Kernel,
    nodes: &[NodeId],
    values: &[ValueId],
    around: NodeId,
) -> Result<Vec<NodeId>, Obstacle> {
    let inside = Inside::of(kernel, around);
    let ops = || inside.nodes.iter().map(|&node| &kernel.nodes[node].op);
    let pipelines = ops().filter(|op| matches!(op, Op::Pipelined { .. }));
    let pipelined: HashSet<_> = pipelines.flat_map(|op| &op.regions()[0].nodes).collect();
    let varies = |name: &str| (format!("its tile varies with `{name}`"), None);
    let sources = |values: &[ValueId]| {
        let own =
            values.iter().filter(|it| inside.values.contains(it)).map(|&it| &kernel.values[it]);
        own.map(|it| it.node.ok_or_else(|| varies(it.name.as_deref().unwrap_or("_"))))
            .collect::<Result<Vec<_>, _>>()
    };
    let (mut needed, mut open) = (HashSet::new(), [nodes, &sources(values)?].concat());
    while let Some(id) = open.pop() {
        if !needed.insert(id) {
            continue;
        }
        let node = &kernel.nodes[id];
        let mut axes: Vec<AxisId> = kernel.axes_of(&node.results);
        match &node.op {
            Op::Bound(axis, _) => axes.push(*axis),
            Op::Staged(buffer) => {
                open.extend(kernel.stages.get(buffer).filter(|it| inside.nodes.contains(it)))
            }
            Op::Load { access, .. } | Op::Stage { access, .. } => {
                let writes = |op: &Op| matches!(op, Op::Write { access: it, .. } if it.tensor == access.tensor);
                if ops().any(writes) {
                    let name = &kernel.signature.params[access.tensor].name;
                    return Err((format!("the loop writes `{name}`"), None));
                }
                if pipelined.contains(&id) {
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
            match kernel.axes[axis].kind {
                AxisKind::Whole => open.push(kernel.binders[&LoopVar::Tiles(axis)]),
                _ => return Err(varies(&kernel.axes[axis].name)),
            }
        }
        open.extend(sources(&node.op.operands())?);
    }
    Ok(inside.nodes.iter().copied().filter(|node| needed.contains(node)).collect())
}

/// Moves `nodes` out of `looped`, which lies directly in `parent`.
pub(crate) fn move_before(
    kernel: &mut Kernel,
    nodes: &[NodeId],
    parent: Option<NodeId>,
    looped: NodeId,
) {
    kernel
        .rewrite_within(looped, &mut |_, region| region.nodes.retain(|node| !nodes.contains(node)));
    let mut before = Builder::new(kernel, Pos::default());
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
    before.insert_before(parent, looped);
}
