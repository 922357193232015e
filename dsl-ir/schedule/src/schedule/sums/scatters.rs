//! Sums that blocks share through `scatter_add`.
//!
//! An atomic addition keeps no total, so very many blocks that add to one element drift. In such a
//! launch a block takes the place of many neighbours: it runs their bodies in a loop, carries the sum,
//! and adds that once.

use std::collections::HashSet;

use tilewright_ir::limits::MAX_TILE_SIZE;
use tilewright_ir::{
    Axis, AxisBound, AxisKind, DType, Expr, ExprOp, Kernel, Literal, Loop, LoopVar, Machine, MapOp,
    NodeId, Op, Region, Unroll, ValueId, WriteMode, verify,
};

use super::length::steps;
use super::{RUN, SHORT};
use crate::Scheduled;
use crate::schedule::barriers::place_barriers;
use crate::steps::Builder;

/// How many blocks become one on a GPU, unless that still leaves too many. Hundreds remain.
const FEW: u64 = 64;

impl Scheduled {
    /// This program with fewer blocks, for launches in which too many would add to one element. Each
    /// has a further guard, and they come in the order in which a launch tries them.
    pub fn with_fewer_blocks(&self) -> Vec<Self> {
        let kernel = &self.kernel;
        let shared_by = |node: NodeId| {
            let places = 0..kernel.grid.len();
            Vec::from_iter(
                places.filter(|&at| destination(kernel, node, kernel.grid[at]).is_some()),
            )
        };
        let shared = kernel.body.nodes.iter().map(|&node| shared_by(node));
        let places = shared.max_by_key(Vec::len).filter(|_| kernel.split.is_none());
        let vars = Vec::from_iter(places.into_iter().flatten().map(|place| kernel.grid[place]));
        let most = vars.iter().try_fold(1u64, |most, &var| {
            most.checked_mul(kernel.longest_span(var, &self.guards)?.div_ceil(kernel.step(var)))
        });
        let blocks = |var: &LoopVar| {
            let span = kernel.span(*var).expect("a launch knows the range of `blocks`");
            steps(span, kernel.step(*var))
        };
        let all = vars.iter().map(blocks).reduce(|all, one| Expr::binary(ExprOp::Mul, all, one));
        let Some(all) = all else { return Vec::new() };

        // The CPU fits the new blocks to its cores, so they cannot be too few.
        let tiers: &[(i64, u64)] = match self.target.machine() {
            Machine::Cpu => &[(SHORT, RUN)],
            _ => &[(SHORT * FEW as i64, RUN), (SHORT, FEW)],
        };
        let mut found = Vec::new();
        for &(above, count) in tiers.iter().filter(|it| most.is_none_or(|most| most > it.0 as u64))
        {
            for (place, var) in vars.iter().enumerate() {
                // The variable with the most blocks gives them up.
                let leads = |other| Expr::binary(ExprOp::Ge, blocks(var), blocks(other));
                let mut fewer = self.merge_blocks(*var, count);
                fewer.guards.push(Expr::binary(ExprOp::Gt, all.clone(), Expr::Const(above)));
                fewer.guards.extend(vars[place + 1..].iter().map(leads));
                found.push(fewer);
            }
        }
        found
    }

    /// Makes one block of each `count` along `var`.
    fn merge_blocks(&self, var: LoopVar, count: u64) -> Self {
        let mut merged = self.clone();
        let kernel = &mut merged.kernel;
        let (name, step) = (kernel.loop_name(var).to_owned(), kernel.step(var));
        let size = count.min(MAX_TILE_SIZE / step) * step;
        let (mut before, mut scatters) = (HashSet::new(), Vec::new());
        for &node in &kernel.body.nodes {
            if let Some(needed) = destination(kernel, node, var) {
                before.extend(needed);
                scatters.push(node);
            }
        }
        let pos = kernel.nodes[scatters[0]].pos;
        let (kind, size) = (AxisKind::Block, Some(size as u32));
        let outer = kernel.axes.push(Axis { name: format!("{name}_run"), kind, size, pos });
        let place = kernel.grid.iter().position(|&other| other == var);
        kernel.grid[place.expect("the variable is of `blocks`")] = LoopVar::Tiles(outer);
        if let LoopVar::Tiles(axis) = var {
            kernel.axes[axis].kind = AxisKind::Loop;
        }

        let nodes = std::mem::take(&mut kernel.body.nodes).into_iter();
        let (before, inside) = nodes.partition(|node| before.contains(node));
        let mut code = Builder { kernel, pos, nodes: before };
        let [lo, hi] = [AxisBound::Start, AxisBound::End]
            .map(|bound| code.scalar(Op::Bound(outer, bound), DType::I64));
        let (body, inits) = carry_terms(&mut code, inside, &scatters);
        let types = Vec::from_iter(inits.iter().map(|&init| code.kernel.ty(init).clone()));
        let sums = code.node(Op::For(Loop { var, lo, hi, inits, body, unroll: Unroll::No }), types);
        for (&scatter, sum) in scatters.iter().zip(sums) {
            *term(code.kernel, scatter) = sum;
        }
        kernel.body.nodes = [code.nodes, scatters].concat();

        match self.target.machine() {
            Machine::Cpu => merged.unsaid.push(outer),
            Machine::Gpu(_) => place_barriers(kernel, self.gpu.warp_specialize),
            Machine::Trainium => {}
        }
        debug_assert_eq!(verify(&merged.kernel), Ok(()));
        merged.notes.push(format!(
            "A block loops over its part of `{name}` and then scatters its sums once, against drift."
        ));
        merged
    }
}

/// The body of a loop that runs `nodes`, but adds to carried sums in place of `scatters`; and the
/// values that these start from, which `code` computes.
fn carry_terms(
    code: &mut Builder<'_>,
    nodes: Vec<NodeId>,
    scatters: &[NodeId],
) -> (Region, Vec<ValueId>) {
    // Adding 0.0 would turn a sum of -0.0 into 0.0.
    let nothing = code.scalar(Op::Const(Literal::float(-0.0)), DType::F32);
    let (mut body, mut inits) = (Region::default(), Vec::new());
    for node in nodes {
        if !scatters.contains(&node) {
            body.nodes.push(node);
            continue;
        }
        let value = *term(code.kernel, node);
        let ty = code.kernel.ty(value).clone();
        let sum = code.kernel.add_param(ty.clone(), Some("scattered".to_owned()));
        let added =
            code.kernel.add_node(Op::Map(MapOp::Add, vec![sum, value]), [ty.clone()], code.pos);
        body.params.push(sum);
        body.nodes.push(added);
        body.yields.push(code.kernel.nodes[added].results[0]);
        inits.push(if ty.is_scalar() { nothing } else { code.tile(Op::Broadcast(nothing), ty) });
    }
    (body, inits)
}

fn term(kernel: &mut Kernel, scatter: NodeId) -> &mut ValueId {
    let Op::Write { value, .. } = &mut kernel.nodes[scatter].op else { unreachable!("it writes") };
    value
}

/// If `node` is an `f32` `scatter_add` whose index does not change with `var`: what computes that.
fn destination(kernel: &Kernel, node: NodeId, var: LoopVar) -> Option<HashSet<NodeId>> {
    let Op::Write { access, value, mode: WriteMode::ScatterAdd } = &kernel.nodes[node].op else {
        return None;
    };
    (kernel.ty(*value).dtype == DType::F32).then_some(())?;
    let (mut needed, mut open) = (HashSet::new(), access.index.clone());
    while let Some(value) = open.pop() {
        (LoopVar::Range(value) != var).then_some(())?;
        let Some(node) = kernel.values[value].node.filter(|&node| needed.insert(node)) else {
            continue;
        };
        let op = &kernel.nodes[node].op;
        let bounded = match *op {
            Op::Bound(axis, _) => Some(axis),
            Op::Const(_) | Op::Extent(_) | Op::Scalar(_) | Op::Index(_) => None,
            Op::Broadcast(_) | Op::Map(..) => None,
            Op::Load { ref access, .. } if !kernel.writes(access.tensor) => None,
            _ => return None,
        };
        open.extend(op.operands());
        for axis in kernel.ty(value).axes.iter().copied().chain(bounded) {
            (LoopVar::Tiles(axis) != var).then_some(())?;
            for &node in &kernel.body.nodes {
                match kernel.nodes[node].op {
                    Op::Whole { axis: it, len } if it == axis && needed.insert(node) => {
                        open.push(len)
                    }
                    _ => {}
                }
            }
        }
    }
    Some(needed)
}
